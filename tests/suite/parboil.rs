use cmdsim::parboil::TimerCategory::{Compute, Copy, CopyAsync, Driver, IO, Kernel};

use crate::support::*;

#[test]
fn pb_1_to_pb_11_pb_18_the_worked_example() {
    for (switch, expected, overlap, wall) in [
        (720, [100, 1010, 300, 20, 400], 420, 1410),
        (2000, [100, 1010, 300, 20, 1680], 1010, 2100),
    ] {
        let steps = format!(
            r#"Timer(category: IO), Work(time: "100us"), Timer(category: Copy), Work(time: "200us"), Timer(category: Kernel),
            Work(time: "10us"), Kernel(time: "1000us"), Work(time: "10us"), Timer(category: Compute), Work(time: "{}us"),
            Timer(category: Copy), Work(time: "100us"), Timer(category: None)"#,
            switch - 320
        );
        let trace = run("", &steps);
        let timers = trace.timers().unwrap();
        assert_eq!(
            [IO, Kernel, Copy, Driver, Compute].map(|category| timers.total(category)),
            expected.map(us)
        );
        assert_eq!((timers.estimated_overlap(), trace.makespan()), (us(overlap), us(wall)));
    }
}

#[test]
fn pb_12_dc_10_the_exact_overlap_stands_beside_the_estimate() {
    let timers = checked(&example("parboil")).timers().unwrap();
    assert_eq!((timers.estimated_overlap(), timers.exact_overlap()), (us(420), us(410)));
}

#[test]
fn pb_3_pb_9_pb_10_async_switches_keep_the_driver_running_and_retag_the_last_marker() {
    let steps = r#"Timer(category: CopyAsync), Write(time: "50us"), Work(time: "2us"), Timer(category: Kernel), Kernel(time: "100us"),
        Work(time: "3us"), Timer(category: Compute), Work(time: "10us"), Timer(category: Kernel), Kernel(time: "7us"), Timer(category: None)"#;
    let trace = run("", steps);
    let timers = trace.timers().unwrap();
    assert_eq!(
        [CopyAsync, Kernel, Driver, Compute].map(|category| timers.total(category)),
        [50, 107, 5, 10].map(us)
    );
    assert_eq!(trace.commands().len(), 3 + 4);
}

#[test]
fn pb_13_to_pb_17_the_report_lists_sub_timers_and_lacks_what_was_not_harvested() {
    let steps = r#"Timer(category: Compute, label: "a rather long one"), Work(time: "1500ns"), Timer(category: Compute, label: "idle"),
        Timer(category: IO), Work(time: "2s"), Timer(category: Kernel), Kernel(time: "5us")"#;
    let expected = "IO        : 2.000000\nCompute   : 0.000001\n -a rather long one: 0.000001\n -idle             : 0.000000\n\
        Timer Wall Time: 2.000006\n";
    assert_eq!(run("", steps).timers().unwrap().to_string(), expected);
}
