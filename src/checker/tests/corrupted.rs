//! The checker can fail: each invariant catches a trace that has been tampered with.

use cmdsim_models::{CommandId, Interruption};
use cmdsim_sim::{Duration, Time};

use crate::checker::{Invariant, verify};
use crate::scenario::Scenario;
use crate::trace::{Outcome, Record, Stamp, State, Trace};

fn us(us: u64) -> Time {
    Duration::from_us(us).into()
}

fn edit(trace: &mut Trace, id: u32, change: impl FnOnce(&mut Record)) {
    let mut record = trace.record(CommandId(id));
    change(&mut record);
    trace.records.overwrite(CommandId(id), &record);
}

/// Moves a command's whole run.
fn shift(trace: &mut Trace, id: u32, start: u64, end: u64) {
    edit(trace, id, |record| {
        (record.started, record.finished, record.completed) =
            (us(start).into(), us(end).into(), us(end).into());
    });
    for wave in trace.waves.iter_mut().filter(|wave| wave.command == CommandId(id)) {
        (wave.start, wave.end) = (us(start), us(end));
    }
    trace.end = trace.end.max(us(end));
}

#[track_caller]
fn caught(invariant: Invariant, fields: &str, corrupt: impl FnOnce(&mut Trace)) {
    let scenario: Scenario = format!("Scenario({fields})").parse().unwrap();
    let mut trace = scenario.with_details().run().unwrap();
    assert_eq!(verify(&scenario, &trace), []);
    corrupt(&mut trace);
    let violations = verify(&scenario, &trace);
    assert!(violations.iter().any(|violation| violation.invariant == invariant), "{violations:?}");
}

fn unordered(steps: &str) -> String {
    format!(r#"queues: [(name: "q", order: OutOfOrder)], host: [{steps}]"#)
}

const TWO_KERNELS: &str = r#"Kernel(name: "a", time: "2us"), Kernel(time: "2us")"#;
const TWO_WRITES: &str = r#"Write(time: "2us"), Write(time: "2us")"#;

#[test]
fn stages() {
    caught(Invariant::Stages, &unordered(TWO_KERNELS), |trace| {
        edit(trace, 0, |record| record.flushed = us(1).into())
    });
    caught(Invariant::Stages, &unordered(TWO_KERNELS), |trace| {
        edit(trace, 0, |record| record.state = State::Started)
    });
    caught(Invariant::Stages, &unordered(TWO_KERNELS), |trace| shift(trace, 1, 2, 3));
}

#[test]
fn wait_lists() {
    let steps = unordered(r#"Write(name: "a", time: "2us"), Kernel(time: "2us", after: "a")"#);
    caught(Invariant::WaitLists, &steps, |trace| shift(trace, 1, 1, 3));
    caught(Invariant::WaitLists, &steps, |trace| trace.edges = Default::default());
    let waits =
        unordered(r#"Write(name: "a", time: "2us"), Wait(events: "a"), Kernel(time: "2us")"#);
    caught(Invariant::HostTime, &waits, |trace| edit(trace, 1, |record| record.queued = us(1)));
}

#[test]
fn queue_order_barriers_and_the_legacy_queue() {
    caught(Invariant::QueueOrder, r#"host: [Write(time: "2us"), Kernel(time: "2us")]"#, |t| {
        shift(t, 1, 1, 3)
    });
    caught(
        Invariant::QueueOrder,
        &unordered(r#"Write(time: "2us"), Barrier(), Kernel(time: "2us")"#),
        |t| shift(t, 2, 1, 3),
    );
    let legacy = r#"queues: [(name: "a", legacy: true), (name: "b")],
        host: [Write(queue: "a", time: "2us"), Kernel(queue: "b", time: "2us")]"#;
    caught(Invariant::QueueOrder, legacy, |trace| shift(trace, 1, 1, 3));
}

#[test]
fn capacity_of_units_engines_and_windows() {
    caught(Invariant::Capacity, &unordered(TWO_KERNELS), |trace| shift(trace, 1, 1, 3));
    caught(Invariant::Capacity, &unordered(TWO_WRITES), |trace| shift(trace, 1, 1, 3));
    caught(
        Invariant::Capacity,
        &unordered(r#"Kernel(groups: 16, group_size: 2048, group_time: "1us")"#),
        |trace| {
            let spot = &mut trace.placed.as_mut().unwrap()[0];
            (spot.count, spot.groups) = (8, 2);
        },
    );
    let windowed = format!("flush: Window(1), {}", unordered(TWO_KERNELS));
    caught(Invariant::Capacity, &windowed, |trace| {
        edit(trace, 1, |record| record.flushed = us(1).into())
    });
}

#[test]
fn capacity_of_a_serial_channel() {
    let text = unordered(r#"Kernel(time: "2us", share: 0.5), Kernel(time: "2us", share: 0.5)"#);
    let shared: Scenario = format!("Scenario({text})").parse().unwrap();
    let shared = shared.with_details().with_device_field("channels", "1").unwrap();
    let serial = shared.with_device_field("serial_channels", "true").unwrap();
    assert_eq!(verify(&serial, &serial.run().unwrap()), []);
    assert_eq!(verify(&serial, &shared.run().unwrap())[0].invariant, Invariant::Capacity);
}

#[test]
fn idling() {
    caught(Invariant::NoIdling, &unordered(TWO_KERNELS), |trace| shift(trace, 1, 3, 5));
    caught(Invariant::NoIdling, &unordered(TWO_WRITES), |trace| shift(trace, 1, 3, 5));
    caught(Invariant::NoIdling, &unordered(TWO_KERNELS), |trace| {
        edit(trace, 1, |record| record.released = us(2).into())
    });
}

#[test]
fn dispatch_order() {
    for kind in ["Kernel", "Write"] {
        let steps = format!(r#"{kind}(time: "2us"), {kind}(time: "2us"), {kind}(time: "2us")"#);
        caught(Invariant::DispatchOrder, &unordered(&steps), |trace| {
            shift(trace, 1, 4, 6);
            shift(trace, 2, 2, 4);
        });
    }
}

#[test]
fn callbacks() {
    let steps = unordered(&format!(r#"{TWO_KERNELS}, Callback(event: "a", steps: [])"#));
    caught(Invariant::Callbacks, &steps, |trace| trace.firings.clear());
    caught(Invariant::Callbacks, &steps, |trace| trace.firings.push(trace.firings[0]));
    caught(Invariant::Callbacks, &steps, |trace| trace.firings[0].at = us(1));
}

#[test]
fn failures() {
    let steps =
        r#"Kernel(name: "a", time: "2us"), Write(time: "2us", after: "a"), Read(time: "2us")"#;
    let fields = format!(r#"faults: [(command: "a", error: -5)], {}"#, unordered(steps));
    caught(Invariant::Failures, &fields, |trace| {
        edit(trace, 1, |record| record.state = State::Finished);
        shift(trace, 1, 2, 4);
    });
    caught(Invariant::Failures, &fields, |trace| {
        edit(trace, 2, |record| (record.state, record.started) = (State::Failed, Stamp::NEVER));
        trace.failures.insert(CommandId(2), trace.failures[&CommandId(1)]);
    });
}

#[test]
fn ticks() {
    caught(Invariant::Ticks, &unordered(TWO_KERNELS), |trace| {
        trace.device.spec.counter.frequency += 1_000_000
    });
}

#[test]
fn deadlock() {
    let stuck = unordered(r#"UserEvent(name: "u"), Kernel(time: "2us", after: "u")"#);
    caught(Invariant::Deadlock, &stuck, |trace| {
        (trace.outcome, trace.deadlock) = (Outcome::Finished, None)
    });
    caught(Invariant::Deadlock, &unordered(TWO_KERNELS), |trace| trace.outcome = Outcome::Deadlock);
}

#[test]
fn a_trace_of_another_scenario() {
    let other: Scenario = r#"Scenario(host: [Kernel(time: "9us")])"#.parse().unwrap();
    caught(Invariant::Stages, r#"host: [Kernel(time: "1us")]"#, |trace| {
        *trace = other.with_details().run().unwrap()
    });
}

const TWO_CONTEXTS: &str = r#"contexts: [(name: "c", count: 2)], queues: [(name: "q", count: 2, context: "c{i}")],
    host: [Repeat(times: 2, steps: [Kernel(queue: "q{i}", time: "5ms", share: 0.5)])]"#;

#[test]
fn turns() {
    caught(Invariant::Turns, TWO_CONTEXTS, |trace| trace.sharing.runs[1].start = us(3_000));
    // The first context keeps the GPU to its end, while the other starves.
    caught(Invariant::Turns, TWO_CONTEXTS, |trace| {
        let turns = trace.sharing.turns.get_mut(&Default::default()).unwrap();
        turns.drain(1..5);
        (turns[1].start, turns[1].end) = (us(5_000), us(5_000));
        trace.sharing.runs.clear();
        shift(trace, 0, 0, 5_000);
        shift(trace, 1, 5_000, 10_000);
    });
}

#[test]
fn partitions() {
    let fields = r#"partitions: [(name: "p", units: 2)], queues: [(name: "q", partition: "p")], host: [Kernel(groups: 1, group_size: 1, group_time: "1us")]"#;
    caught(Invariant::Capacity, fields, |trace| trace.placed.as_mut().unwrap()[0].first.0 = 2);
    caught(Invariant::NoIdling, fields, |trace| shift(trace, 0, 1, 2));
}

#[test]
fn preemption() {
    let fields = r#"queues: [(name: "q", order: OutOfOrder, preemption: Instant)],
        host: [Kernel(time: "4us"), Work(time: "1us"), Kernel(time: "1us", priority: 1), Kernel(time: "1us")]"#;
    // It does a microsecond of its work twice.
    caught(Invariant::Preemption, fields, |trace| {
        trace.sharing.runs[1].end = us(6);
        shift(trace, 0, 0, 6);
    });
    caught(Invariant::Preemption, fields, |trace| {
        trace.sharing.runs[0].interruption =
            Some(Interruption::Preempted { by: Some(CommandId(2)), lost: None });
    });
}
