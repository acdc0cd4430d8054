use std::cell::Cell;
use std::rc::Rc;

use cmdsim::cm::{DEFAULT_TIMEOUT, Timestamp};
use cmdsim::{
    CallError, Context, Device, Duration, Event, KernelSpec, Operation, QueueId, QueueOptions,
    Status,
};

use crate::support::*;

const GEN9: &str = r#"device: "cm-gen9""#;

fn tasks(count: usize, time: u64) -> (Context, QueueId, Vec<Event>) {
    let (mut context, queue) = context("cm-gen9");
    let events = (0..count)
        .map(|_| context.enqueue(queue, Operation::task([us(time).into()])).unwrap())
        .collect();
    (context, queue, events)
}

fn cached(context: &mut Context, events: &[Event]) -> Vec<i32> {
    events.iter().map(|&event| context.cm_event(event).unwrap().cached_status().cm_code()).collect()
}

fn slots(trace: &cmdsim::Trace) -> String {
    let mut csv = Vec::new();
    trace.write_csv(&mut csv).unwrap();
    column(&String::from_utf8(csv).unwrap(), "slot").join(" ")
}

#[test]
fn cm_1_dc_1_status_numbers() {
    let life = [
        Status::Queued,
        Status::Flushed,
        Status::Started,
        Status::Finished,
        Status::Reset,
        Status::Failed(-42),
    ];
    assert_eq!(life.map(Status::cm_code), [0, 1, 3, 2, 4, 4]);
    assert_eq!(life.map(Status::opencl_code), [3, 2, 1, 0, -5, -42]);
}

#[test]
fn cm_2_cm_3_a_task_holds_1_to_16_concurrent_kernels_under_one_event() {
    let (mut context, queue) = context("cm-gen9");
    let task = |kernels| Operation::task(vec![KernelSpec::share(us(10), 0.125); kernels]);
    assert_eq!(context.enqueue(queue, task(0)).unwrap_err().cm_code(), -10);
    assert_eq!(context.enqueue(queue, task(17)).unwrap_err().cm_code(), -21);
    context.enqueue(queue, task(16).name("t")).unwrap();
    assert_eq!(runs(&context.into_trace()), "t 0-20");
}

#[test]
fn cm_4_to_cm_7_an_enqueue_flushes_while_the_window_has_room_and_never_blocks() {
    let (mut context, _, events) = tasks(6, 100);
    assert_eq!((cached(&mut context, &events), context.now()), (vec![1, 1, 1, 1, 0, 0], at(0)));
    assert_eq!(context.cm_event(events[4]).unwrap().driver_slot(), None);
    let wide = run_on(
        GEN9,
        r#"Repeat(times: 65, steps: [Kernel(time: "1us")]), Work(time: "1ms")"#,
        &["flush=Window(64)"],
    );
    assert_eq!(wide.commands().filter(|command| command.flushed() == Some(at(0))).count(), 64);
}

#[test]
fn cm_8_only_the_oldest_task_can_retire() {
    let steps = r#"Kernel(name: "slow", time: "10us", share: 0), Kernel(name: "fast", time: "1us", share: 0),
        Kernel(name: "next", time: "1us", share: 0), Finish()"#;
    assert_eq!(
        runs(&run(&format!("flush: Window(2), {UNORDERED}"), steps)),
        "slow 0-10, fast 0-1, next 10-11"
    );
}

#[test]
fn cm_9_cm_28_a_sleeping_host_starves_the_gpu_and_retires_late() {
    let trace = run(
        GEN9,
        r#"Repeat(times: 5, steps: [Kernel(name: "t", time: "10us")]), Work(time: "100us"), Finish()"#,
    );
    assert_eq!(runs(&trace), "t#0 0-10, t#1 10-20, t#2 20-30, t#3 30-40, t#4 100-110");
    assert_eq!(
        trace.commands().map(|c| c.completed().unwrap()).collect::<Vec<_>>(),
        [100, 100, 100, 100, 110].map(at)
    );
}

#[test]
fn cm_10_slots_go_round_robin_and_belong_to_the_device() {
    let trace = run(GEN9, r#"Repeat(times: 6, steps: [Kernel(time: "1us"), Finish()])"#);
    assert_eq!(slots(&trace), "0 1 2 3 0 1");
    let two = run(
        &format!("{GEN9}, {TWO_QUEUES}"),
        r#"Kernel(queue: "a", time: "1us"), Kernel(queue: "b", time: "1us")"#,
    );
    assert_eq!(slots(&two), "0 1");
}

#[test]
fn cm_12_cm_21_the_one_callback_runs_at_destruction_and_releasing_cancels_nothing() {
    let (mut context, queue, events) = tasks(2, 10);
    let calls = Rc::new(Cell::new(0));
    for (event, weight) in [(events[0], 100), (events[0], 1), (events[1], 10)] {
        let calls = calls.clone();
        context
            .cm_event(event)
            .unwrap()
            .set_release_callback(move || calls.set(calls.get() + weight));
    }
    context.release(events[0]).unwrap();
    assert_eq!(calls.get(), 0, "its queue still holds it");
    context.finish(queue).unwrap();
    assert_eq!(calls.get(), 1, "the second is finished, but not released");
    context.release(events[1]).unwrap();
    assert_eq!((calls.get(), context.now()), (11, at(20)));
}

#[test]
fn cm_13_to_cm_16_dc_2_the_status_is_what_the_host_last_saw() {
    let (mut context, _, events) = tasks(5, 100);
    context.work(us(150)).unwrap();
    assert_eq!(cached(&mut context, &events), [1, 1, 1, 1, 0]);
    assert_eq!(context.cm_event(events[1]).unwrap().status_no_flush(), Ok(Status::Started));
    assert_eq!(cached(&mut context, &events), [1, 3, 1, 1, 0], "a query does not pump");
    assert_eq!(context.cm_event(events[2]).unwrap().status(), Ok(Status::Flushed));
    assert_eq!((cached(&mut context, &events), context.now()), (vec![2, 3, 1, 1, 1], at(160)));
    context.work(us(35)).unwrap();
    assert_eq!(
        context.cm_event(events[1]).unwrap().status(),
        Ok(Status::Finished),
        "it ends within the 10 us"
    );
    assert_eq!(context.now(), at(200));
}

#[test]
fn cm_15_a_poll_pumps_the_window() {
    let steps = r#"Repeat(times: 2, steps: [Kernel(name: "t", time: "10us")]), Poll(event: "t", every: "4us")"#;
    let trace = run("flush: Window(1)", steps);
    assert_eq!((runs(&trace).as_str(), trace.makespan()), ("t#0 0-10, t#1 12-22", us(24)));
}

#[test]
fn cm_17_cm_18_the_timeout_starts_at_the_flush_and_cancels_nothing() {
    let (mut context, _, events) = tasks(6, 100);
    // The sixth is flushed when the second ends, at 200.
    assert_eq!(context.cm_event(events[5]).unwrap().wait(us(50)).unwrap_err().cm_code(), -26);
    assert_eq!(context.now(), at(250));
    assert_eq!(context.cm_event(events[5]).unwrap().wait(DEFAULT_TIMEOUT), Ok(()));
    assert_eq!(context.now(), at(600));
}

#[test]
fn cm_19_draining_allows_two_seconds_for_each_task_in_flight() {
    let (mut context, queue, _) = tasks(6, 1_500_000);
    assert_eq!((context.clean_queue(queue), context.now()), (Ok(()), at(9_000_000)));
    let (mut context, queue, _) = tasks(2, 2_500_000);
    assert_eq!(
        (context.clean_queue(queue), context.now()),
        (Err(CallError::TimedOut), at(4_000_000))
    );
}

#[test]
fn cm_20_those_behind_a_reset_survive_and_those_that_list_it_fail() {
    let fields = format!(r#"{TWO_QUEUES}, faults: [(command: "h", hang: true)]"#);
    let steps = r#"Kernel(name: "h", queue: "a", time: "1us"), Kernel(name: "behind", queue: "a", time: "1us"),
        Kernel(name: "lists", queue: "b", time: "1us", after: "h")"#;
    assert_eq!(
        runs(&run_on(&fields, steps, &["watchdog=50us"])),
        "h 0-50 Reset, behind 50-51, lists -50 Failed(-14)"
    );
    assert_has(
        &deadlock(&run(&fields, steps)),
        &["h hangs, and ideal has no watchdog", "--set watchdog"],
    );

    let (mut context, queue) = context("cm-gen9");
    let hung = context.enqueue(queue, kernel(1).hanging()).unwrap();
    let mut event = context.cm_event(hung).unwrap();
    assert_eq!(event.wait(us(5_000_000)), Err(CallError::TimedOut));
    assert_eq!(
        (event.cached_status(), event.execution_ns().unwrap_err().cm_code()),
        (Status::Reset, -1)
    );
}

#[test]
fn cm_22_to_cm_29_times_need_a_finished_task_and_map_to_the_hosts_clock() {
    let (mut context, queue) = context("cm-gen9");
    context.work(us(3)).unwrap();
    let task = context.enqueue(queue, Operation::kernel(Duration::from_ns(1_100))).unwrap();
    assert_eq!(
        context.cm_event(task).unwrap().timestamp(Timestamp::Enqueue).unwrap_err().cm_code(),
        -1
    );
    context.work(us(7)).unwrap();
    let mut event = context.cm_event(task).unwrap();
    // 1,100 ns is 13.2 ticks of 12 MHz, and 13 ticks are 1,083.3 ns.
    assert_eq!((event.execution_ticks(), event.execution_ns()), (Ok(13), Ok(1_083)));
    let stamps = [
        Timestamp::HardwareStart,
        Timestamp::HardwareEnd,
        Timestamp::Submit,
        Timestamp::Complete,
        Timestamp::Enqueue,
    ];
    assert_eq!(stamps.map(|stamp| stamp as u32), [0, 1, 2, 3, 4]);
    assert_eq!(
        stamps.map(|stamp| event.timestamp(stamp).unwrap().elapsed().as_ns()),
        [3_000, 4_083, 3_000, 0, 3_000]
    );
    event.status().unwrap();
    assert_eq!(event.timestamp(Timestamp::Complete), Ok(at(10)));
}

#[test]
fn cm_24_cm_31_cm_32_long_tasks_overflow_nothing_at_any_frequency() {
    for (frequency, ticks) in [("12MHz", 24_000_000_000), ("19.2MHz", 38_400_000_000)] {
        let mut device = Device::load("cm-gen9").unwrap();
        assert_eq!(device.get("counter.bits").unwrap(), "36");
        device.set("counter.frequency", frequency).unwrap();
        let mut context = Context::new(device);
        let queue = context.create_queue(QueueOptions::new("q")).unwrap();
        let task = context.enqueue(queue, kernel(2_000_000_000)).unwrap();
        context.finish(queue).unwrap();
        let mut event = context.cm_event(task).unwrap();
        assert_eq!(
            (event.execution_ticks(), event.execution_ns()),
            (Ok(ticks), Ok(2_000_000_000_000))
        );
    }
}

#[test]
fn cm_30_kernels_and_their_surfaces_can_be_read_in_any_state() {
    let (mut context, queue) = context("cm-gen9");
    let kernels =
        [KernelSpec::groups(6, 64, us(1)).name("luma").reads("frame").writes("y"), us(1).into()];
    let task = context.enqueue(queue, Operation::task(kernels)).unwrap();
    let event = context.cm_event(task).unwrap();
    let luma = event.kernel(0).unwrap();
    assert_eq!(
        (event.kernel_count(), luma.name.as_str(), luma.thread_space),
        (2, "luma", [64, 1, 6, 1])
    );
    assert_eq!((luma.reads, luma.writes), (vec!["frame".to_owned()], vec!["y".to_owned()]));
    assert_eq!(event.kernel(2).unwrap_err().cm_code(), -92);
    let chroma = &checked(&example("cm-window")).command("task#5").unwrap().kernel_info()[1];
    assert_eq!((chroma.name.as_str(), &chroma.writes[..]), ("chroma", &["uv".to_owned()][..]));
}
