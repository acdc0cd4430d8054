//! Programs in which two sizes could multiply. The benchmark `growth` times them; here their answers are checked.

use cmdsim::{FindingKind, Import, ImportOptions};

use crate::support::*;

#[path = "../../benches/speed/products.rs"]
mod shapes;

#[test]
fn check_finds_no_fault_in_the_ordered_ones_and_the_race_in_each_when_its_order_is_gone() {
    for (name, text, order) in shapes::scenarios(3_000) {
        let faults = |text: &str| {
            let findings = text.parse::<cmdsim::Scenario>().unwrap().check().unwrap();
            findings
                .into_iter()
                .map(|finding| finding.kind)
                .filter(|kind| kind.is_fault())
                .collect::<Vec<_>>()
        };
        assert_eq!(faults(&text), [], "{name}");
        assert_eq!(faults(&text.replace(order.0, order.1)), [FindingKind::Race], "{name}");
    }
}

#[test]
fn traces_of_many_threads_or_streams_replay_exactly() {
    for (name, text) in shapes::traces(3_000) {
        let folder = Folder::new().with("t.json", text);
        let import = Import::load(folder.path("t.json"), &ImportOptions::default()).unwrap();
        // Each kernel takes 5 us, and they are launched 20 us apart.
        assert_eq!(import.scenario().run().unwrap().device_span(), us(20 * 2_999 + 5), "{name}");
        if name.contains("threads") {
            assert_has(&import.notes().join("\n"), &["inferred 2,999 hand-overs"]);
        }
    }
}
