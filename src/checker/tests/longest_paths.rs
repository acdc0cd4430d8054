//! The two sweeps over a trace's task graph, held against each other.

use crate::checker::cases::property::for_all;
use crate::checker::cases::random_scenario::Coverage;
use crate::scenario::Scenario;

#[test]
fn both_find_the_same_longest_path() {
    let agree = |scenario: &Scenario| {
        let trace = scenario.run()?;
        assert_eq!(
            trace.longest_path(),
            trace.longest_paths().into_iter().max().unwrap_or_default()
        );
        Ok(())
    };
    for_all(0..3_000, Coverage::Everything, agree).unwrap();
}
