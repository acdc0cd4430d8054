use std::cell::RefCell;
use std::rc::Rc;

use cmdsim::opencl::{CommandType, Profiling};
use cmdsim::{
    CallError, Context, Event, KernelSpec, Operation, Outcome, QueueOptions, Stage, Status,
};

use crate::support::*;

pub type Log = Rc<RefCell<Vec<(&'static str, i32)>>>;

pub fn listen(context: &mut Context, log: &Log, event: Event, stage: Stage, name: &'static str) {
    let log = log.clone();
    context
        .add_callback(event, stage, move |_, _, status| {
            log.borrow_mut().push((name, status.opencl_code()))
        })
        .unwrap();
}

#[track_caller]
fn code<T: std::fmt::Debug>(result: Result<T, CallError>) -> i32 {
    result.unwrap_err().opencl_code().unwrap()
}

#[test]
fn cl_1_cl_4_cl_39_the_status_falls_and_a_gated_command_is_submitted() {
    let (mut context, queue) = context("ideal");
    let gate = context.create_user_event("u").unwrap();
    let gated = context.enqueue(queue, kernel(10).after([gate])).unwrap();
    let mut seen = Vec::new();
    for step in 0..3 {
        context.work(us(6)).unwrap();
        seen.push(context.status(gated).unwrap().opencl_code());
        if step == 0 {
            context.signal(gate, 0).unwrap();
        }
    }
    assert_eq!(seen, [2, 1, 0]);
}

#[test]
fn cl_5_cl_6_only_in_order_queues_and_wait_lists_order_commands() {
    let steps = r#"Write(name: "w", time: "3us"), Kernel(name: "k", time: "1us"), Read(name: "r", time: "1us", after: "w")"#;
    assert_eq!(runs(&run("", steps)), "w 0-3, k 3-4, r 4-5");
    assert_eq!(runs(&run(UNORDERED, steps)), "w 0-3, k 0-1, r 3-4");
}

#[test]
fn cl_2_cl_7_cl_8_cl_16_cl_20_cl_29_each_misuse_has_its_code() {
    let (mut context, queue) = context("ideal");
    let (mut other, _) = crate::support::context("ideal");
    let foreign_queue = other.create_queue(QueueOptions::new("second")).unwrap();
    let foreign_event = other.enqueue(foreign_queue, kernel(1)).unwrap();
    assert_eq!(code(context.enqueue(foreign_queue, kernel(1))), -36);
    assert_eq!(code(context.enqueue(queue, kernel(1).after([foreign_event]))), -57);
    assert_eq!(
        code(context.enqueue(queue, Operation::kernel(KernelSpec::groups(1, 4096, us(1))))),
        -54
    );
    assert_eq!(
        code(context.enqueue(queue, Operation::kernel(KernelSpec::share(us(1), f64::NAN)))),
        -30
    );
    assert_eq!((code(context.wait(&[])), code(context.wait(&[foreign_event]))), (-30, -58));
    let (user, command) =
        (context.create_user_event("u").unwrap(), context.enqueue(queue, kernel(1)).unwrap());
    assert_eq!((code(context.signal(user, 1)), code(context.signal(command, 0))), (-30, -58));
    context.signal(user, 0).unwrap();
    assert_eq!((code(context.signal(user, 0)), code(context.signal(user, -3))), (-59, -59));
    let inside = Rc::new(RefCell::new(0));
    let shared = inside.clone();
    context
        .add_callback(user, Stage::Finished, move |context, _, _| {
            *shared.borrow_mut() = code(context.finish(queue))
        })
        .unwrap();
    assert_eq!(*inside.borrow(), -59);
    assert_eq!(context.into_trace().commands().len(), 1, "a refused enqueue makes no event");
}

#[test]
fn cl_9_cu_11_priority_chooses_among_waiting_commands_and_preempts_nothing() {
    let queues = r#"queues: [(name: "a"), (name: "b"), (name: "high", priority: High)]"#;
    let steps = r#"Kernel(name: "a", queue: "a", time: "4us"), Kernel(name: "b", queue: "b", time: "4us"), Work(time: "1us"),
        Kernel(name: "h", queue: "high", time: "1us")"#;
    assert_eq!(runs(&run(queues, steps)), "a 0-4, b 5-9, h 4-5");
}

#[test]
fn cl_10_to_cl_14_markers_and_barriers() {
    let with = |middle: &str| {
        let steps = format!(
            r#"Write(name: "long", time: "9us"), Read(name: "short", time: "2us"), {middle}, Kernel(name: "k", time: "1us")"#
        );
        runs(&run(UNORDERED, &steps)).replace("long 0-9, short 0-2, ", "")
    };
    assert_eq!(with(r#"Marker(name: "m")"#), "m 9-9, k 0-1");
    assert_eq!(with(r#"Marker(name: "m", after: "short")"#), "m 2-2, k 0-1");
    assert_eq!(with(r#"Barrier(name: "b")"#), "b 9-9, k 9-10");
    assert_eq!(with(r#"Barrier(name: "b", after: "short")"#), "b 2-2, k 2-3");
    let other = r#"Write(name: "w", queue: "a", time: "9us"), Barrier(name: "b", queue: "a"), Kernel(name: "k", queue: "b", time: "1us")"#;
    assert_eq!(runs(&run(TWO_QUEUES, other)), "w 0-9, b 9-9, k 0-1");
}

#[test]
fn cl_15_cl_22_jo_5_event_queries() {
    let (mut context, queue) = context("ideal");
    let (user, map) = (
        context.create_user_event("u").unwrap(),
        context.enqueue(queue, Operation::map(10_000)).unwrap(),
    );
    assert_eq!((context.status(user), context.queue_of(user)), (Ok(Status::Flushed), Ok(None)));
    assert_eq!(
        [user, map].map(|event| context.command_type(event).unwrap().code()),
        [0x1204, 0x11FB]
    );
    assert_eq!((context.queue_of(map), context.retain(map)), (Ok(Some(queue)), Ok(2)));
    assert_ne!(user, map);
}

#[test]
fn cl_17_dc_5_a_failure_reaches_exactly_its_dependants() {
    let steps = r#"UserEvent(name: "u"), Kernel(name: "A", queue: "a", time: "1us", after: "u"), Kernel(name: "behind", queue: "a", time: "1us"),
        Write(name: "slow", queue: "b", time: "9us"), Kernel(name: "B", queue: "b", time: "1us", after: "A"),
        Work(time: "2us"), Signal(event: "u", error: -42), Kernel(name: "later", queue: "a", time: "1us"),
        Kernel(name: "lists", queue: "a", time: "1us", after: "u")"#;
    let trace = run(TWO_QUEUES, steps);
    let expected = "A -2 Failed(-14), behind -2 Failed(-14), slow 0-9, B -9 Failed(-14), later 2-3, lists -3 Failed(-14)";
    assert_eq!((runs(&trace).as_str(), trace.outcome()), (expected, Outcome::Failed));
    let origin = trace.command("A").unwrap().wait_list().next();
    assert_eq!(trace.command("B").unwrap().failure_origin(), origin);
}

#[test]
fn dc_5_an_empty_marker_fails_with_an_earlier_command_and_independent_ones_run() {
    let steps = r#"UserEvent(name: "u"), Kernel(name: "A", time: "1us", after: "u"), Kernel(name: "B", time: "5us"), Marker(name: "m"),
        Work(time: "1us"), Signal(event: "u", error: -42)"#;
    assert_eq!(runs(&run(UNORDERED, steps)), "A -1 Failed(-14), B 0-5, m -5 Failed(-14)");
}

#[test]
fn dc_6_in_order_commands_never_overtake_a_gated_one() {
    let steps = r#"UserEvent(name: "u"), UserEvent(name: "v"), Kernel(name: "A", time: "1us", after: "u"), Kernel(name: "B", time: "1us", after: "v"),
        Signal(event: "v", error: -42), Kernel(name: "D", time: "1us"), Work(time: "5us"), Signal(event: "u")"#;
    assert_eq!(runs(&run("", steps)), "A 5-6, B -6 Failed(-14), D -6 Failed(-14)");
}

#[test]
fn cl_19_cl_20_cl_35_waits_report_failure_only_when_all_have_ended() {
    let (mut context, queue) = context("ideal");
    let (failed, slow) =
        (context.create_user_event("u").unwrap(), context.enqueue(queue, kernel(9)).unwrap());
    context.signal(failed, -42).unwrap();
    assert_eq!((code(context.wait(&[failed, slow])), context.now()), (-14, at(9)));
    assert_eq!(code(context.enqueue(queue, Operation::read(100).after([failed]).blocking())), -14);
    let accepted = context.enqueue(queue, kernel(1).after([failed])).unwrap();
    assert_eq!(
        (context.finish(queue), context.status(accepted)),
        (Ok(()), Ok(Status::Failed(-14)))
    );
}

#[test]
fn cl_23_cl_24_cu_13_releasing_cancels_nothing_and_can_strand_a_command() {
    let (mut context, queue) = context("ideal");
    let first = context.enqueue(queue, kernel(5).name("first")).unwrap();
    let user = context.create_user_event("u").unwrap();
    context.enqueue(queue, kernel(1).name("stranded").after([user])).unwrap();
    assert_eq!((context.release(first), context.release(user)), (Ok(0), Ok(0)));
    assert_eq!(code(context.signal(user, 0)), -58);
    assert_has(
        &context.finish(queue).unwrap_err().to_string(),
        &["stranded, which waits for user event u, which nothing signals"],
    );
    assert_eq!(runs(&context.into_trace()), "first 0-5, stranded - Flushed");
}

#[test]
fn cl_25_to_cl_28_dc_7_callbacks_run_once_by_stage_then_registration() {
    let ((mut context, queue), log) = (context("ideal"), Log::default());
    let mut device = cmdsim::Device::default();
    device.set("flush", "OnDemand").unwrap();
    let mut lazy = Context::new(device);
    let lazy_queue = lazy.create_queue(QueueOptions::new("q")).unwrap();
    let event = lazy.enqueue(lazy_queue, kernel(1)).unwrap();
    let stages = [Stage::Finished, Stage::Started, Stage::Flushed].repeat(2);
    for (name, stage) in ["C1", "R1", "S1", "C2", "R2", "S2"].into_iter().zip(stages) {
        listen(&mut lazy, &log, event, stage, name);
    }
    assert_eq!(log.borrow().len(), 0);
    lazy.finish(lazy_queue).unwrap();
    assert_eq!(log.take(), [("S1", 2), ("S2", 2), ("R1", 1), ("R2", 1), ("C1", 0), ("C2", 0)]);

    let done = context.enqueue(queue, kernel(1).blocking()).unwrap();
    listen(&mut context, &log, done, Stage::Started, "late");
    assert_eq!(
        log.take(),
        [("late", 1)],
        "it runs before the call returns, given its registered status"
    );
}

#[test]
fn cl_27_cl_40_jo_4_a_failure_fires_every_pending_callback_with_its_code() {
    let ((mut context, queue), log) = (context("ideal"), Log::default());
    let user = context.create_user_event("u").unwrap();
    let gated = context.enqueue(queue, kernel(1).after([user])).unwrap();
    listen(&mut context, &log, gated, Stage::Finished, "gated done");
    listen(&mut context, &log, gated, Stage::Started, "gated started");
    listen(&mut context, &log, user, Stage::Finished, "user");
    context.signal(user, -42).unwrap();
    assert_eq!(log.take(), [("user", -42), ("gated started", -14), ("gated done", -14)]);
}

#[test]
fn cl_29_a_callback_may_enqueue_and_means_the_pass_that_registered_it() {
    let (mut context, queue) = context("ideal");
    let first = context.enqueue(queue, kernel(2).name("first")).unwrap();
    context
        .add_callback(first, Stage::Finished, move |context, _, _| {
            _ = context.enqueue(queue, kernel(3).name("chained"))
        })
        .unwrap();
    assert_eq!(runs(&context.into_trace()), "first 0-2, chained 2-5");

    let steps = r#"Repeat(times: 2, steps: [UserEvent(name: "u"), Write(name: "w", time: "4us"),
        Callback(event: "w", steps: [Signal(event: "u")]), Kernel(name: "k", time: "1us", after: "u")])"#;
    assert_eq!(runs(&run(UNORDERED, steps)), "w#0 0-4, k#0 4-5, w#1 4-8, k#1 8-9");
}

#[test]
fn cl_30_to_cl_32_dc_3_what_flushes_and_what_does_not() {
    let flushed = |step: &str| {
        let steps = format!(
            r#"Kernel(name: "k", time: "1us"), Work(time: "2us"), {step}, Work(time: "20us")"#
        );
        run("flush: OnDemand", &steps).command("k").unwrap().flushed().unwrap()
    };
    for step in [
        "Flush()",
        "Finish()",
        r#"Wait(events: "k")"#,
        r#"Read(time: "1us", blocking: true)"#,
        r#"Map(size: "1kB", blocking: true)"#,
    ] {
        assert_eq!(flushed(step), at(2), "{step}");
    }
    for step in
        ["Marker()", "Barrier()", r#"Callback(event: "k", steps: [])"#, r#"Read(time: "1us")"#]
    {
        assert_eq!(flushed(step), at(22), "{step}");
    }
    assert_eq!(
        run("flush: OnDemand", r#"Kernel(time: "5us"), Flush(), Work(time: "5us")"#).makespan(),
        us(5)
    );
}

#[test]
fn cl_33_dc_4_the_other_queue_must_be_flushed() {
    let report = deadlock(&checked(&example("missing-flush")));
    let chain =
        r#"main waits for fft, which waits for upload, whose queue "copy" was never flushed"#;
    assert_has(&report, &[chain, "missing-flush.ron:8:9", r#"add Flush(queue: "copy")"#]);
}

#[test]
fn dc_4_each_kind_of_stall_names_its_cause() {
    let late = r#"UserEvent(name: "u"), Read(name: "r", time: "1us", after: "u", blocking: true), Signal(event: "u")"#;
    assert_has(
        &deadlock(&run("", late)),
        &[
            "main waits for r, which waits for user event u, which is signalled only later by main",
            "move this Signal",
        ],
    );
    let shared = r#"UserEvent(name: "u"), Kernel(name: "gated", queue: "a", time: "1us", after: "u"), Kernel(name: "k", queue: "b", time: "1us"),
        Wait(events: "k"), Signal(event: "u")"#;
    assert_has(
        &deadlock(&run_on(TWO_QUEUES, shared, &["channels=1"])),
        &["k, which is stuck in a shared channel behind gated"],
    );
    let threads = r#"threads: [(name: "t", steps: [Repeat(times: 2, steps: [Kernel(name: "k", time: "1us")])])]"#;
    assert_has(
        &deadlock(&run(threads, r#"Wait(events: "k#5")"#)),
        &["main waits for k#5, which t never enqueued"],
    );
    let long = r#"UserEvent(name: "u"), Kernel(name: "head", time: "1us", after: "u"),
        Repeat(times: 999, steps: [Kernel(name: "k", time: "1us", after: ["k", "head"])]), Wait(events: "k")"#;
    assert_has(
        &deadlock(&run(UNORDERED, long)),
        &["k#998", "more waits depends on k#", "which nothing signals"],
    );
}

#[test]
fn cl_3_cl_36_to_cl_38_jo_3_profiling() {
    let (mut context, queue) = context("cm-gen9");
    let plain = context.create_queue(QueueOptions::new("plain").without_profiling()).unwrap();
    let unprofiled = context.enqueue(plain, kernel(2)).unwrap();
    context.work(us(1)).unwrap();
    let (event, failed) = (
        context.enqueue(queue, kernel(3)).unwrap(),
        context.enqueue(queue, kernel(1).failing(-5)).unwrap(),
    );
    let user = context.create_user_event("u").unwrap();
    assert_eq!(code(context.profiling(event, Profiling::Queued)), -7);
    context.signal(user, 0).unwrap();
    context.finish(queue).unwrap();
    let stamps = (0x1280..=0x1284)
        .map(|code| context.profiling(event, Profiling::from_code(code).unwrap()).unwrap());
    assert_eq!(stamps.collect::<Vec<_>>(), [1_000, 1_000, 2_000, 5_000, 5_000]);
    assert_eq!(
        [unprofiled, failed, user].map(|event| code(context.profiling(event, Profiling::End))),
        [-7; 3]
    );
    assert_eq!(Profiling::from_code(0x1285), None);
}

#[test]
fn cl_41_several_threads_wait_for_one_user_event() {
    let waiter = |name: &str| {
        format!(
            r#"(name: "{name}", steps: [Wait(events: "u"), Kernel(name: "{name}", time: "1us")])"#
        )
    };
    let trace = run(
        &format!("threads: [{}, {}]", waiter("x"), waiter("y")),
        r#"UserEvent(name: "u"), Work(time: "3us"), Signal(event: "u")"#,
    );
    assert_eq!(runs(&trace), "x 3-4, y 4-5");
}

#[test]
fn jo_1_jo_2_statuses_decode_and_keep_the_raw_code() {
    let expected = [
        None,
        Some(Status::Queued),
        Some(Status::Flushed),
        Some(Status::Started),
        Some(Status::Finished),
        Some(Status::Failed(-42)),
    ];
    assert_eq!([4, 3, 2, 1, 0, -42].map(Status::from_opencl_code), expected);
}

#[test]
fn jo_6_jo_7_command_types_convert_both_ways() {
    for code in (0x11F0..=0x120E).chain([0x200D]) {
        assert_eq!(CommandType::from_code(code).map(CommandType::code), Some(code));
    }
    assert_eq!([0x11EF, 0x120F].map(CommandType::from_code), [None, None]);
    let known = [
        CommandType::NdrangeKernel,
        CommandType::ReadBuffer,
        CommandType::Marker,
        CommandType::Barrier,
        CommandType::FillBuffer,
    ];
    assert_eq!(known.map(CommandType::code), [0x11F0, 0x11F3, 0x11FE, 0x1205, 0x1207]);
}

#[test]
fn a_callback_may_not_make_a_pageable_transfer_since_that_blocks() {
    let (mut context, queue) = context("ideal");
    let (first, answer) =
        (context.enqueue(queue, kernel(1)).unwrap(), std::rc::Rc::new(std::cell::Cell::new(None)));
    let kept = answer.clone();
    context
        .add_callback(first, Stage::Finished, move |context, _, _| {
            kept.set(context.enqueue(queue, Operation::write(1_000).pageable()).err());
        })
        .unwrap();
    context.finish(queue).unwrap();
    assert_eq!(answer.take(), Some(CallError::InvalidOperation));
}
