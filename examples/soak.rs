//! Holds many generated scenarios against the checker and the reference simulator, or against one of them:
//! `cargo run --release --example soak 1000000 [verify|reference]`.

use cmdsim::testing::{Coverage, agrees_with_reference, for_all, invariants_hold};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let cases = arguments.next().map_or(Ok(10_000), |cases| cases.parse())?;
    let (verifies, compares) = match arguments.next().as_deref() {
        None => (true, true),
        Some("verify") => (true, false),
        Some("reference") => (false, true),
        Some(other) => return Err(format!("{other} is no check; give verify or reference").into()),
    };
    for_all(0..cases, Coverage::Everything, |scenario| {
        if verifies {
            invariants_hold(scenario)?;
        }
        if compares { agrees_with_reference(scenario) } else { Ok(()) }
    })?;
    println!("{cases} scenarios passed");
    Ok(())
}
