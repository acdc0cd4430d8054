//! Prints a digest of every output of generated scenarios, to hold two builds against each other.
//!
//! `digests N` prints N cases. Without an argument it reads such cases, and uses only the API of the
//! first release, so that it builds at any later commit too. `.ci/same-as` does both.

use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};

use cmdsim::testing::{Case, Coverage};
use cmdsim::{Duration, Scenario, WhatIf};
use rayon::prelude::*;

const HEADER: &str = "// cmdsim run FILE";

fn digest(scenario: &Scenario) -> Result<u64, Box<dyn Error>> {
    let (trace, mut tables) = (scenario.run()?, Vec::new());
    trace.write_csv(&mut tables)?;
    trace.write_events_csv(&mut tables)?;
    trace.write_passes_csv(&mut tables)?;
    trace.write_perfetto(&mut tables)?;
    trace.write_dot(&mut tables)?;
    let (summary, mut hasher) = (trace.summary(), DefaultHasher::new());
    let reports = [summary.to_json(), summary.to_string(), format!("{:?}", trace.critical_path())];
    (tables, reports, trace.deadlock().map(ToString::to_string)).hash(&mut hasher);
    Ok(hasher.finish())
}

fn line(case: &str) -> Result<String, Box<dyn Error>> {
    let (flags, text) = case.split_once('\n').ok_or("a case has a header")?;
    let mut scenario: Scenario = text.parse()?;
    for (key, value) in flags.split('\'').filter_map(|setting| setting.split_once('=')) {
        scenario = scenario.with_device_field(key, value)?;
    }
    let variants = [
        Ok(scenario.clone()),
        Ok(scenario.with_seed(7).with_time_limit(Duration::from_us(9))),
        scenario.with_what_if(&WhatIf::scale_host(0.37)?),
        scenario.with_what_if(&WhatIf::drop_syncs()),
        scenario.with_what_if(&WhatIf::overlap("[25]$")?),
    ];
    let digests =
        variants.map(|variant| digest(&variant?)).map(|digest| digest.map_err(|e| e.to_string()));
    let mut findings = DefaultHasher::new();
    format!("{:?}", scenario.check()).hash(&mut findings);
    Ok(format!("{digests:x?} {:x}", findings.finish()))
}

fn main() -> Result<(), Box<dyn Error>> {
    if let Some(count) = std::env::args().nth(1) {
        (0..count.parse()?)
            .for_each(|seed| print!("{}", Case::generate(seed, Coverage::Everything)));
        return Ok(());
    }
    let input = std::io::read_to_string(std::io::stdin())?;
    let cases: Vec<&str> = input.split(HEADER).skip(1).collect();
    let lines =
        cases.par_iter().map(|case| line(case).unwrap_or_else(|error| format!("{error:?}")));
    for (seed, line) in lines.collect::<Vec<_>>().iter().enumerate() {
        println!("{seed} {line}");
    }
    Ok(())
}
