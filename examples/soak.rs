//! Holds many generated scenarios against the checker and the reference simulator, or against one of them:
//! `cargo run --release --example soak 1000000 [verify|reference]`. `FIRST..END` in place of the count gives the seeds.
//!
//! Half of the scenarios combine every feature. With both checks, each critical path must add up too, and with the
//! feature `charts` one scenario in a hundred goes through every report and chart.

use std::error::Error;

use cmdsim::testing::{Coverage, agrees_with_reference, for_all, invariants_hold};
use cmdsim::{Duration, Scenario};

type Property = fn(&Scenario) -> Result<(), Box<dyn Error>>;

fn all_checks_hold(scenario: &Scenario) -> Result<(), Box<dyn Error>> {
    invariants_hold(scenario)?;
    agrees_with_reference(scenario)?;
    let trace = scenario.run()?;
    let path = trace.critical_path();
    assert!(path.windows(2).all(|pair| pair[0].end == pair[1].start), "the path has a gap");
    assert_eq!(path.iter().map(|segment| segment.duration()).sum::<Duration>(), trace.makespan());
    Ok(())
}

#[cfg(feature = "charts")]
fn every_output_is_made(scenario: &Scenario) -> Result<(), Box<dyn Error>> {
    use std::io::sink;

    use cmdsim::{Chart, Comparison, Grouping, Page, Sweep, WhatIf};

    let slower = scenario.with_what_if(&WhatIf::scale_host(2.0)?)?;
    let (before, after, diff) =
        (scenario.explain()?, slower.explain()?, scenario.diff(&slower, None));
    let report: serde_json::Value = serde_json::from_str(&before.to_json())?;
    let parts = report["parts"].as_array().into_iter().flatten();
    let sum: f64 = parts.filter_map(|part| part["duration_ns"].as_f64()).sum();
    let trace = before.trace();
    assert!((sum - trace.makespan().as_ns_f64()).abs() < 1e-3, "the parts add up to {sum} ns");

    let comparison = Comparison::new(trace.into(), after.trace().into()).ok();
    let sweep = Sweep::new(scenario).vary("scale-host", [1, 2])?.run();
    let charts = [
        Some(Chart::timeline(trace, ..)),
        Some(Chart::critical_path(trace, ..)),
        Some(Chart::units(trace, ..)?),
        Some(Chart::before_and_after(trace, after.trace(), ..)),
        Some(Chart::sweep("sweep", &sweep)),
        Chart::response_times(trace).ok(),
        comparison.as_ref().map(|own| Chart::comparison(own, ..)),
        diff.as_ref().ok().map(Chart::diff),
    ];
    for chart in charts.into_iter().flatten() {
        roxmltree::Document::parse(&chart.to_svg())?;
        assert!(chart.to_pdf().starts_with(b"%PDF"));
    }
    _ = (
        before.to_string(),
        trace.summary().to_string(),
        trace.profile(Grouping::Kernel).to_string(),
    );
    _ = (Page::before_and_after(&before, &after, ..).to_html(), scenario.check_with_timing()?);
    Ok(trace.write_csv(sink()).and(trace.write_perfetto(sink())).and(trace.write_dot(sink()))?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let seeds = arguments.next().unwrap_or("10000".to_owned());
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    let (first, end): (u64, u64) = (first.parse()?, end.parse()?);
    let (property, sample): (Property, _) = match arguments.next().as_deref() {
        None => (all_checks_hold, 100),
        Some("verify") => (invariants_hold, u64::MAX),
        Some("reference") => (agrees_with_reference, u64::MAX),
        Some(other) => return Err(format!("{other} is no check; give verify or reference").into()),
    };
    let middle = first.midpoint(end);
    for (seeds, coverage) in
        [(first..middle, Coverage::Everything), (middle..end, Coverage::Combined)]
    {
        for_all(seeds.clone(), coverage, property)?;
        #[cfg(feature = "charts")]
        for_all(
            seeds.start..seeds.start + (seeds.end - seeds.start) / sample,
            coverage,
            every_output_is_made,
        )?;
    }
    println!("{} scenarios passed", end - first);
    Ok(())
}
