//! How long the exhaustive search takes on five periodic tasks, over one hyperperiod.

use cmdsim::{Budget, Explorer, Scenario};
use num_integer::lcm;

use crate::best_of;

const BUDGET: Budget = Budget::Time(std::time::Duration::from_secs(30));
const USUAL_PERIODS_MS: [u32; 5] = [5, 10, 20, 25, 50];

#[derive(Clone, Copy)]
enum Job {
    Kernel,
    /// An upload, a kernel on half the device and a download.
    WithTransfers,
}

/// Rate-monotonic tasks, whose kernels each take from 7.5% to 15% of their period.
fn task_set(periods_ms: [u32; 5], jitter_us: u32, job: Job) -> Scenario {
    let hyperperiod = periods_ms.into_iter().fold(1, lcm);
    let queues = periods_ms.map(|period| format!(r#"(name: "q{period}", priority: -{period})"#));
    let threads = periods_ms.map(|period| {
        let fields = |most_per_mille: u32| {
            let most = period * most_per_mille;
            format!(r#"queue: "q{period}", time: "uniform({}us, {most}us)""#, most / 2)
        };
        let (kernel, transfer) = (fields(150), fields(20));
        let steps = match job {
            Job::Kernel => format!("Kernel({kernel})"),
            Job::WithTransfers => {
                format!("Write({transfer}), Kernel({kernel}, share: 0.5), Read({transfer})")
            }
        };
        let jitter = (jitter_us > 0).then(|| format!(r#"jitter: "uniform(0us, {jitter_us}us)","#));
        format!(
            r#"(name: "t{period}", steps: [
                Repeat(times: {}, every: "{period}ms", deadline: "{period}ms", {} steps: [{steps}]),
            ])"#,
            hyperperiod / period,
            jitter.unwrap_or_default()
        )
    });
    let text =
        format!("Scenario(queues: [{}], threads: [{}])", queues.join(","), threads.join(","));
    text.parse().expect("the task set is valid")
}

pub fn task_sets() {
    let example = include_str!("../../scenarios/explore/five-tasks.ron");
    for (name, scenario) in [
        ("five-tasks.ron", example.parse().expect("the example is valid")),
        ("short periods", task_set([3, 4, 5, 7, 12], 0, Job::Kernel)),
        ("release jitter", task_set([7, 10, 14, 20, 35], 1_000, Job::Kernel)),
        ("transfers", task_set(USUAL_PERIODS_MS, 0, Job::WithTransfers)),
        ("transfers and jitter", task_set(USUAL_PERIODS_MS, 500, Job::WithTransfers)),
    ] {
        let commands = scenario.run().expect("it runs").commands().count();
        let (seconds, found) =
            best_of(1, || Explorer::new(&scenario).budget(BUDGET).run().expect("it runs"));
        let outcome = if found.is_exhaustive() { "settled" } else { "not settled" };
        println!(
            "  {name}: {commands} commands, {} states, {outcome} in {seconds:.1} s",
            found.states()
        );
    }
}
