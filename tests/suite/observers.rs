//! The trace agent's view.

use cmdsim::{Outcome, Status, StatusChange};

use crate::support::*;

fn observed(scenario: &cmdsim::Scenario) -> (cmdsim::Trace, Vec<StatusChange>) {
    let mut changes = Vec::new();
    (scenario.run_observed(|change| changes.push(*change)).unwrap(), changes)
}

#[test]
fn tr_1_to_tr_5_every_change_arrives_and_device_times_map_to_the_hosts() {
    let steps = r#"Work(time: "5us"), Kernel(time: "4us"), Work(time: "2us")"#;
    let (trace, changes) = observed(&scenario("flush: OnDemand", steps, &["counter.start=100"]));
    let seen: Vec<_> =
        changes.iter().map(|change| (change.status.opencl_code(), change.device_ns)).collect();
    assert_eq!(seen, [(3, 5_100), (2, 7_100), (1, 7_100), (0, 11_100)]);
    for change in &changes {
        assert_eq!(
            change.time.elapsed().as_ns(),
            5_000 + (change.device_ns - changes[0].device_ns)
        );
    }
    assert_eq!(trace.status_changes(), changes);
}

#[test]
fn tr_6_dc_9_a_command_that_is_cut_off_shows_only_the_stages_it_reached() {
    let steps = r#"Kernel(name: "a", time: "2us"), Kernel(name: "b", time: "9us"), Kernel(name: "c", time: "1us")"#;
    let (trace, changes) = observed(&scenario("", steps, &[]).with_time_limit(us(5)));
    assert_eq!(
        (runs(&trace).as_str(), trace.outcome()),
        ("a 0-2, b 2- Started, c - Flushed", Outcome::Stopped)
    );
    assert_eq!((changes.len(), trace.makespan()), (4 + 3 + 2, us(5)));
    assert_eq!(
        scenario("", steps, &[]).with_time_limit(us(12)).run().unwrap().outcome(),
        Outcome::Finished
    );
}

#[test]
fn tr_9_tr_10_tr_12_tr_13_failures_and_user_events_are_in_the_exported_stream() {
    let steps = r#"UserEvent(name: "u"), Write(name: "w", size: "1kB", after: "u"), Work(time: "1us"), Signal(event: "u", error: -42)"#;
    let (trace, changes) = observed(&scenario("", steps, &[]));
    assert_eq!(changes.last().map(|change| change.status), Some(Status::Failed(-14)));
    let mut csv = Vec::new();
    trace.write_events_csv(&mut csv).unwrap();
    let expected = "handle,name,status,opencl_status,host_ns,device_ns\n0x80000000,u,flushed,2,0,0\n0x0,w,queued,3,0,0\n\
        0x0,w,flushed,2,0,0\n0x80000000,u,failed,-42,1000,1000\n0x0,w,failed,-14,1000,1000\n";
    assert_eq!(String::from_utf8(csv).unwrap(), expected);
}
