//! `check --explore`, on programs whose worst cases are worked out by hand.

use cmdsim::policy::Ranked;
use cmdsim::{Budget, Duration, Exploration, Explorer, FindingKind, Scenario};

use crate::support::*;

fn explored(fields: &str, steps: &str, settings: &[&str]) -> Exploration {
    scenario(fields, steps, settings).explore().unwrap()
}

fn worst(found: &Exploration) -> Vec<Duration> {
    assert_eq!(found.caveats(), [""; 0]);
    found.worst_cases().iter().map(|own| own.worst).collect()
}

/// `ctl` is released at 20 µs, behind `B` of 10 µs if that has started.
fn control(deadline: &str) -> String {
    format!(
        r#"queues: [(name: "lo"), (name: "hi", priority: High)], threads: [(name: "t", steps: [
            Repeat(name: "ctl", times: 1, offset: "20us", deadline: "{deadline}", steps: [Kernel(queue: "hi", time: "1us")])])]"#
    )
}

const THREE_DRAWS: &str = r#"Repeat(times: 3, steps: [Kernel(name: "A", queue: "lo", time: "uniform(1us, 15us)")]), Kernel(name: "B", queue: "lo", time: "10us")"#;

#[test]
fn a_window_of_100_ns_that_takes_three_draws_is_found_and_a_deadline_just_met_is_proved() {
    let short = THREE_DRAWS.replace("15us", "9us");
    let found = explored(&control("10.9us"), &short, &[]);
    assert_eq!(worst(&found), [11, 38].map(us));
    assert_has(
        &found.hazards()[0].story,
        &["A#2 ends 1 ns before ctl is released, so B gets in first"],
    );
    assert!(explored(&control("11us"), &short, &[]).hazards().is_empty());
}

#[test]
fn each_kind_of_tie_can_go_the_other_way() {
    let ends_at_release = r#"Kernel(name: "A", queue: "lo", time: "20us"), Kernel(name: "B", queue: "lo", time: "10us")"#;
    assert_has(
        &explored(&control("3us"), ends_at_release, &[]).hazards()[0].story,
        &["A ends just as ctl is released", "tie at 20 µs"],
    );
    // Two kernels of one rank: if the short one goes first, the long chain ends later.
    let rivals = r#"Kernel(queue: "a", time: "2us"), Write(queue: "a", time: "9us"), Kernel(queue: "b", time: "3us")"#;
    assert_eq!(worst(&explored(TWO_QUEUES, rivals, &[])), [us(14)]);
    // A poll at the very end may miss it, and a timeout at the very end may come first.
    assert_eq!(
        worst(&explored(
            "",
            r#"Kernel(name: "k", time: "4us"), Poll(event: "k", every: "2us")"#,
            &[]
        )),
        [us(6)]
    );
    let timeout = r#"Kernel(name: "k", queue: "a", time: "4us", writes: "x"), Wait(events: "k", timeout: "4us"), Kernel(queue: "b", time: "1us", reads: "x")"#;
    assert_eq!(scenario(TWO_QUEUES, timeout, &[]).check().unwrap(), []);
    assert!(explored(TWO_QUEUES, timeout, &[]).has(FindingKind::Race));
    assert!(
        !explored(TWO_QUEUES, &timeout.replace("timeout: \"4us", "timeout: \"4.001us"), &[])
            .has(FindingKind::Race)
    );
}

#[test]
fn a_deadlock_that_one_run_in_twenty_has_is_found() {
    let steps = r#"Kernel(name: "k1", queue: "a", time: "uniform(1ms, 2.05ms)"), Work(time: "2ms"), Kernel(name: "k2", queue: "a", time: "1ms"),
        Kernel(name: "k3", queue: "b", time: "1ms", after: "k2"), Wait(events: "k3")"#;
    assert!(explored(TWO_QUEUES, steps, &["flush=Window(1)"]).has(FindingKind::Deadlock));
    let found = explored(TWO_QUEUES, &steps.replace("2.05ms", "1.999999ms"), &["flush=Window(1)"]);
    assert!(found.is_exhaustive() && found.hazards().is_empty());
}

#[test]
fn under_preemption_the_worst_responses_are_those_of_the_textbook_analysis() {
    // Burns and Wellings' task set D, whose last task ends just as the others are released again.
    let task = |period, time| {
        format!(
            r#"(name: "t{period}", steps: [Repeat(times: {}, every: "{period}us", deadline: "{period}us", steps: [
                Kernel(time: "uniform(1us, {time}us)", priority: -{period})])])"#,
            84 / period
        )
    };
    let fields =
        format!("{UNORDERED}, threads: [{}]", [task(7, 3), task(12, 3), task(20, 5)].join(","));
    let found = explored(&fields, "", &["preemption=instant"]);
    assert_eq!((&worst(&found)[..3], found.hazards().len()), (&[3, 6, 20].map(us)[..], 0));
}

#[test]
fn five_tasks_are_settled_and_the_most_urgent_waits_for_the_longest_job() {
    let found = example("explore/five-tasks").explore().unwrap();
    assert_eq!((worst(&found)[0], found.hazards().len()), (us(3_500 + 1_000), 0));
}

#[test]
fn grahams_tasks_take_longer_when_they_are_shorter() {
    // T9 is kept waiting until T5 to T8, which start by 3 ms, make room; then it takes 9 ms.
    let found = example("explore/graham").explore().unwrap();
    assert_eq!(
        (worst(&found)[0], found.worst_cases()[0].at_upper_bounds),
        (us(3_000 + 4_000 + 9_000), Some(us(12_000)))
    );
}

#[test]
fn it_says_why_it_was_not_exhaustive() {
    let why = |scenario: &Scenario| {
        let found = Explorer::new(scenario).budget(Budget::Steps(400)).run().unwrap();
        assert!(!found.is_exhaustive() && found.to_string().contains("not exhaustive"));
        found.caveats().join(" ")
    };
    let drawn = scenario(&control("10us"), THREE_DRAWS, &[]);
    let mut device = drawn.device().clone();
    device.set_policy("own", || Ranked::new(|command| command.priority));
    for (scenario, reason) in [
        (example("explore/five-tasks"), "--budget"),
        (drawn.with_device(device), "policy of your own"),
        (changed(&drawn, &["policy=random"]), "random policy"),
        (changed(&drawn, &["policy=critical-path"]), "critical-path"),
        (scenario("", r#"Kernel(time: "exponential(1ms)")"#, &[]), "no bounds"),
        (
            scenario("", r#"Kernel(time: "uniform(1ms, 2ms)", load: (compute: 0.5))"#, &[]),
            "not linear",
        ),
        (
            scenario(r#"draws: {"t": "uniform(1ms, 2ms)"}"#, r#"Kernel(time: "{t}")"#, &[]),
            "`draws`",
        ),
        (scenario("", r#"Repeat(times: 5001, steps: [Marker()])"#, &[]), "5,000 commands"),
    ] {
        assert_has(&why(&scenario), &[reason]);
    }
}

#[test]
fn the_guided_search_finds_a_window_that_seeds_do_not() {
    let scenario =
        scenario(&control("10.99us"), &THREE_DRAWS.replace("15us", "9us"), &["policy=random"]);
    let found = Explorer::new(&scenario).budget(Budget::Steps(200)).run().unwrap();
    let misses = |seed| {
        scenario.with_seed(seed).run().unwrap().timed_loops()[0].passes[0].response()
            >= Some(found.worst_cases()[0].worst)
    };
    assert!(found.has(FindingKind::MissedDeadline) && !(0..found.guided_runs()).any(misses));
}

#[test]
fn the_answer_is_the_same_on_any_number_of_threads() {
    for budget in [Budget::Steps(700), Budget::default()] {
        let answer = |threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let found = pool.install(|| {
                Explorer::new(&example("explore/five-tasks")).budget(budget).run().unwrap()
            });
            (
                found.to_json(),
                found.worst_cases().iter().map(|own| own.witness.to_string()).collect::<Vec<_>>(),
            )
        };
        assert_eq!(answer(1), answer(5));
    }
}

#[test]
fn a_witness_file_replays_with_the_flags_that_it_was_found_under() {
    let text =
        format!(r#"Scenario(params: {{"d": "20us"}}, {}, host: [{THREE_DRAWS}])"#, control("{d}"));
    let folder =
        Folder::new().with("in/a.ron", &text).with("d.ron", "Device(latency: (kernel: \"1ns\"))");
    assert_has(&folder.ok("check in/a.ron"), &["only the values of seed 0", "ok, 1 note"]);
    let found = folder
        .cmdsim("check --explore in/a.ron --param d=16us --device d.ron --scale B=2 -o out --json");
    let exploration = &json(&found.out)["exploration"];
    assert_eq!(
        (found.code, &exploration["exhaustive"], &exploration["worst_cases"][0]["worst_ns"]),
        (1, &true.into(), &21_001.into())
    );
    let witness = exploration["hazards"][0]["witness"].as_str().unwrap();
    assert_eq!(json(&folder.ok(&format!("run {witness} --json")))["deadline_misses"], 1);
    assert_eq!(json(&folder.ok("run out/a.worst-ctl.ron --json"))["max_response_ns"], 21_001);
    assert_has(
        &folder.ok(&format!("check {witness}")),
        &["note: ctl misses its deadline of 16 µs"],
    );
    assert_has(&folder.read("out/a.missed-deadline.svg"), &["<svg", "ctl"]);
    assert_has(&folder.refused(&format!("run {witness} --seed 3")), &["is a witness"]);
    assert_has(&folder.refused("check --explore in/a.ron --budget soon"), &["a number of steps"]);
    let folder = folder.with("in/a.ron", text.replace("\"A\"", "\"C\""));
    assert_has(&folder.refused(&format!("run {witness}")), &["does not fit", "explore it again"]);
}

#[test]
fn bounds_with_a_fraction_of_a_nanosecond_are_reached() {
    // The second pass waits for the first, and is released at the lower bound of the period.
    let steps =
        r#"Repeat(times: 2, every: "uniform(1ms, {10ms / 3})", steps: [Kernel(time: "2ms")])"#;
    assert_eq!(worst(&explored("", steps, &[]))[0], us(3_000));
}

#[test]
fn the_report_says_what_it_leaves_out_and_lists_each_race_of_its_witness() {
    let late = scenario(
        "",
        r#"Repeat(times: 1, deadline: "12ms", steps: [Kernel(time: "uniform(1ms, 20ms)"), Finish()])"#,
        &[],
    );
    let report = late.with_time_limit(us(10_000)).explore().unwrap().to_string();
    assert_has(
        &report,
        &["worst to end by 10 ms", "Nothing after 10 ms was searched", "--set flush=OnDemand"],
    );
    let steps = r#"Write(queue: "a", time: "1us", writes: "x"), Write(queue: "a", time: "1us", writes: "y"),
        Kernel(queue: "b", time: "1us", reads: "x"), Kernel(queue: "b", time: "1us", reads: "y")"#;
    assert_eq!(explored(TWO_QUEUES, steps, &[]).hazards().len(), 2);
}
