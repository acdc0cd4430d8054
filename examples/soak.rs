//! Checks the invariants on many generated scenarios: `cargo run --release --example soak 1000000`.

use std::error::Error;

use cmdsim::testing::{Coverage, for_all, invariants_hold};

fn main() -> Result<(), Box<dyn Error>> {
    let cases: u64 = std::env::args().nth(1).map_or(Ok(10_000), |count| count.parse())?;
    for_all(0..cases, Coverage::Everything, invariants_hold)?;
    println!("{cases} scenarios, no violation");
    Ok(())
}
