//! Runs a scenario file: `cargo run --example run_file`.

fn main() -> Result<(), cmdsim::Error> {
    let scenario = cmdsim::Scenario::load("scenarios/blur.ron")?;
    let trace = scenario.run()?;
    println!("{}", trace.summary());
    Ok(())
}
