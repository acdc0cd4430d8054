//! Holds many generated scenarios against the checker and the reference simulator:
//! `cargo run --release --example soak 1000000`.

use cmdsim::testing::{Coverage, agrees_with_reference, for_all, invariants_hold};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cases = std::env::args().nth(1).map_or(Ok(10_000), |cases| cases.parse())?;
    for_all(0..cases, Coverage::Everything, |scenario| {
        invariants_hold(scenario).and_then(|()| agrees_with_reference(scenario))
    })?;
    println!("{cases} scenarios: no violation, and equal times from both simulators");
    Ok(())
}
