//! Logs written by hand, for what no driver at hand does. Times are in microseconds.

use cmdsim_layer::log::{
    ApiCall, Caller, EnqueueFunction, Enqueued, Entry, Handle, HostTime, Payload, QueueFacts,
    Serial, Stamps,
};

use super::*;

const MAIN: Caller = Caller::Thread { number: 0 };
const DEVICE_AHEAD: u64 = 77_000_000_000;

struct Written(Vec<Entry>);

fn at(us: u64) -> HostTime {
    HostTime(us * 1_000)
}

impl Written {
    /// With the queues 1 and 2, and the kernel 9.
    fn new() -> Self {
        let queue = QueueFacts {
            device: Handle(1),
            device_name: "a \"GPU\"".to_owned(),
            is_cpu: false,
            units: 4,
            largest_group: 256,
            out_of_order: false,
            profiling: true,
            priority: 0,
        };
        let queues = [1, 2].map(|own| Entry::Queue { handle: Handle(own), queue: queue.clone() });
        let kernel =
            Entry::Kernel { handle: Handle(9), name: "k".to_owned(), arguments: Vec::new() };
        Self(
            [Entry::Process { name: "/bin/{app}".to_owned() }, kernel]
                .into_iter()
                .chain(queues)
                .collect(),
        )
    }

    fn call(&mut self, begin: u64, end: Option<u64>, event: usize, call: ApiCall) -> Serial {
        let serial = Serial(self.0.len() as u64);
        self.0.push(Entry::Call { caller: MAIN, at: at(begin), call });
        self.0.extend(end.map(|end| Entry::Return {
            call: serial,
            at: at(end),
            status: 0,
            event: Handle(event),
            mapped: Handle(0),
        }));
        serial
    }

    /// Its call takes 2 µs.
    fn launch(&mut self, begin: u64, queue: usize, event: usize, after: &[usize]) -> Serial {
        let command = Enqueued {
            function: EnqueueFunction::NDRangeKernel,
            queue: Handle(queue),
            after: after.iter().copied().map(Handle).collect(),
            blocking: false,
            payload: Payload::Launch {
                kernel: Handle(9),
                global: vec![64],
                local: vec![8],
                has_offset: false,
            },
        };
        self.call(begin, Some(begin + 2), event, ApiCall::Enqueue { command })
    }

    /// It is seen to have ended 10 µs later.
    fn ran(&mut self, call: Serial, [queued, started, ended]: [u64; 3]) {
        let [queued, started, stamped] =
            [queued, started, ended].map(|us| us * 1_000 + DEVICE_AHEAD);
        let stamps = Stamps { queued, submitted: queued, started, ended: stamped };
        self.0.push(Entry::Progress { call, at: at(ended + 10), status: 0, stamps: Some(stamps) });
    }

    fn finish(&mut self, begin: u64, end: Option<u64>, queue: usize) {
        self.call(begin, end, 0, ApiCall::Finish { queue: Handle(queue) });
    }

    fn recorded(self, alive: u64, end: ProgramEnd) -> (Scenario, Trace, RecordedScenario) {
        let (log, alive) = CallLog::read(self.0.into_iter(), at(alive));
        let process = RecordedProcess { log, alive, stop: None, has_forked_user: false };
        let recorded = process.to_scenario("app.ron", end, true).unwrap();
        let scenario: Scenario = recorded.source.text.parse().unwrap();
        (scenario.clone(), scenario.run().unwrap(), recorded)
    }
}

fn run_of(trace: &Trace, name: &str) -> [u64; 2] {
    let command = trace.command(name).unwrap();
    [command.started(), command.finished()].map(|own| own.unwrap().elapsed().as_ns() / 1_000)
}

#[test]
fn waits_shrink_with_what_they_wait_for_and_a_handle_means_its_latest_event() {
    let mut log = Written::new();
    let first = log.launch(0, 1, 50, &[]);
    let second = log.launch(3, 1, 50, &[]);
    let third = log.launch(6, 2, 51, &[50]);
    log.ran(first, [0, 10, 110]);
    log.ran(second, [3, 111, 311]);
    log.ran(third, [6, 315, 355]);
    log.finish(9, Some(360), 2);
    let (scenario, trace, _) = log.recorded(400, ProgramEnd::Exited(0));
    assert_eq!([run_of(&trace, "k.1"), run_of(&trace, "k.2")], [[111, 311], [315, 355]]);
    assert_eq!(trace.makespan(), Duration::from_us(360));
    let faster = scenario.with_what_if(&crate::WhatIf::scale("k.1", 0.5).unwrap()).unwrap();
    assert_eq!(faster.run().unwrap().makespan(), Duration::from_us(260));
}

#[test]
fn a_command_that_is_stamped_as_queued_long_after_its_call_keeps_its_place() {
    let mut log = Written::new();
    log.call(0, Some(1), 40, ApiCall::CreateUserEvent);
    let (gated, behind) = (log.launch(2, 1, 50, &[40]), log.launch(5, 1, 51, &[]));
    log.call(90_000, Some(90_001), 0, ApiCall::SetUserEvent { event: Handle(40), status: 0 });
    let free = log.launch(90_002, 2, 52, &[]);
    log.ran(gated, [90_003, 90_010, 90_020]);
    log.ran(behind, [90_004, 90_021, 90_030]);
    log.ran(free, [90_002, 90_040, 90_050]);
    let (_, trace, _) = log.recorded(91_000, ProgramEnd::Exited(0));
    assert_eq!(
        [run_of(&trace, "k.0"), run_of(&trace, "k.1")],
        [[90_010, 90_020], [90_021, 90_030]]
    );
}

#[test]
fn a_transfer_that_was_never_stamped_as_queued_takes_no_time() {
    let mut log = Written::new();
    let command = Enqueued {
        function: EnqueueFunction::UnmapMemObject,
        queue: Handle(1),
        after: Vec::new(),
        blocking: false,
        payload: Payload::Nothing,
    };
    let unmap = log.call(0, Some(2), 50, ApiCall::Enqueue { command });
    let kernel = log.launch(3, 1, 51, &[]);
    let stamps = Some(Stamps { queued: 0, submitted: 0, started: 0, ended: 0 });
    log.0.push(Entry::Progress { call: unmap, at: at(900), status: 0, stamps });
    log.ran(kernel, [3, 10, 110]);
    let (_, trace, recorded) = log.recorded(1_000, ProgramEnd::Exited(0));
    assert_eq!((run_of(&trace, "k.1"), recorded.warnings), ([10, 110], vec![]));
}

#[test]
fn a_driver_that_waits_for_a_flush_is_replayed_so() {
    let mut log = Written::new();
    let kernel = log.launch(0, 1, 50, &[]);
    log.finish(50_000, Some(50_120), 1);
    log.ran(kernel, [0, 50_015, 50_115]);
    let (scenario, trace, _) = log.recorded(51_000, ProgramEnd::Exited(0));
    assert_eq!(run_of(&trace, "k.0"), [50_015, 50_115]);
    // The 50 ms are the host's, and no latency of the kernel's.
    let sooner =
        scenario.with_what_if(&crate::WhatIf::scale_work("application", 0.0).unwrap()).unwrap();
    assert_eq!(run_of(&sooner.run().unwrap(), "k.0"), [17, 117]);
}

#[test]
fn a_lucky_look_at_a_status_gets_a_note_unless_its_command_was_flushed() {
    for (flush, notes) in [("", 1), ("Flush(),", 0)] {
        let text = format!(
            r#"Scenario(host: [Kernel(name: "k", time: "1us"), {flush} Wait(events: "k", label: "status read")])"#
        );
        let found = text.parse::<Scenario>().unwrap().check().unwrap();
        assert_eq!(
            found.iter().filter(|own| own.diagnostic.message().contains("has not flushed")).count(),
            notes
        );
    }
}

#[test]
fn a_callback_that_ran_before_any_flush_gets_a_note() {
    // The callback is on k.1 in the queue 2, which waits for k.0 in the queue 1.
    for (early, late, lacking) in [
        (&[][..], None, Some("k.1")),
        (&[2], None, Some("k.0")),
        (&[1, 2], None, None),
        (&[1], Some(2), None),
    ] {
        let mut log = Written::new();
        let kernels = [log.launch(0, 1, 50, &[]), log.launch(3, 2, 51, &[50])];
        for &queue in early {
            log.call(
                5 + queue,
                Some(5 + queue),
                0,
                ApiCall::Flush { queue: Handle(queue as usize) },
            );
        }
        let registration =
            log.call(8, Some(9), 0, ApiCall::SetCallback { event: Handle(51), status: 0 });
        log.ran(kernels[0], [1, 10, 15]);
        log.ran(kernels[1], [4, 16, 20]);
        log.0.push(Entry::CallbackBegins { registration, at: at(31) });
        log.0.push(Entry::CallbackEnds { registration, at: at(32) });
        if let Some(queue) = late {
            log.call(400, Some(401), 0, ApiCall::Flush { queue: Handle(queue) });
        }
        log.finish(500, Some(501), 1);
        log.finish(502, Some(503), 2);
        let found = log.recorded(600, ProgramEnd::Exited(0)).0.check().unwrap();
        let named = found
            .iter()
            .find_map(|own| own.diagnostic.message().strip_prefix("A callback that needs "));
        assert_eq!(named.map(|rest| &rest[..3]), lacking, "{early:?}");
    }
}

#[test]
fn a_hang_on_such_a_driver_is_put_down_to_the_missing_flush() {
    let mut log = Written::new();
    log.launch(0, 1, 50, &[]);
    log.launch(3, 2, 51, &[50]);
    log.finish(6, None, 2);
    let (_, trace, recorded) =
        log.recorded(3_000_000, ProgramEnd::Stopped { timed_out: true, status: 143 });
    let story = trace.deadlock().unwrap().message();
    assert!(
        recorded.is_hung && story.contains("waits for k.0, whose queue \"q0\" was never flushed"),
        "{story}"
    );
}

#[test]
fn regular_passes_become_loops_around_one_that_stands_out() {
    let (mut log, mut now) = (Written::new(), 0);
    for pass in 0..61 {
        let (kernel, time) = (
            log.launch(now, 1, 100 + pass, &[]),
            if pass == 20 { 5_000 } else { 99 + 2 * (pass as u64 % 2) },
        );
        log.call(
            now + 3,
            Some(now + 15 + time),
            0,
            ApiCall::Wait { events: vec![Handle(100 + pass)] },
        );
        log.ran(kernel, [now, now + 10, now + 10 + time]);
        now += 20 + time;
    }
    let last = log.launch(now, 2, 50, &[130]);
    log.ran(last, [now, now + 10, now + 20]);
    let (_, trace, recorded) = log.recorded(now + 100, ProgramEnd::Exited(0));
    let text = &recorded.source.text;
    for part in [
        "Repeat(times: 20,",
        "Repeat(times: 40,",
        r#"name: "k.20", time: "5ms""#,
        r#"after: "k.21#9""#,
    ] {
        assert!(text.contains(part), "no {part} in {text}");
    }
    // 60 passes of 120 µs and one of 5,020, and then the last kernel's 20.
    assert_eq!(run_of(&trace, "k.61")[1], 60 * 120 + 5_020 + 20);
}

#[test]
fn what_a_wait_has_returned_from_has_ended_though_the_layer_never_saw_it() {
    let mut log = Written::new();
    log.launch(0, 1, 50, &[]);
    log.finish(3, Some(200), 1);
    log.launch(210, 1, 51, &[]);
    let (_, trace, recorded) = log.recorded(220, ProgramEnd::Signalled(11));
    assert_eq!(run_of(&trace, "k.0"), [0, 200]);
    let warnings = recorded.warnings.concat();
    assert!(
        warnings.contains("1 queued (k.1)") && warnings.contains("no times for 1 command"),
        "{warnings}"
    );
}

#[test]
fn a_signal_counts_though_the_process_ends_before_it_returns() {
    let mut log = Written::new();
    log.call(0, Some(1), 40, ApiCall::CreateUserEvent);
    let gated = log.launch(2, 1, 50, &[40]);
    log.call(100, None, 0, ApiCall::SetUserEvent { event: Handle(40), status: 0 });
    log.ran(gated, [2, 104, 120]);
    let (_, trace, recorded) = log.recorded(140, ProgramEnd::Exited(0));
    assert_eq!(
        (run_of(&trace, "k.0"), recorded.source.text.matches("Signal").count()),
        ([104, 120], 1)
    );
}

#[test]
fn a_first_launchs_delay_is_not_taken_for_the_usual_latency() {
    let mut log = Written::new();
    let first = log.launch(0, 1, 50, &[]);
    let second = log.launch(3, 1, 51, &[]);
    log.ran(first, [0, 140_000, 140_100]);
    log.ran(second, [3, 140_101, 140_201]);
    log.finish(6, Some(140_210), 1);
    let (scenario, ..) = log.recorded(140_300, ProgramEnd::Exited(0));
    let without = scenario.with_what_if(&crate::WhatIf::remove(r"^k\.0$").unwrap()).unwrap();
    let [_, end] = run_of(&without.run().unwrap(), "k.1");
    assert!((100..110).contains(&end), "{end}");
}
