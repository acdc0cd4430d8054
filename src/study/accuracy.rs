//! Many scenarios against their measurements, by family.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::analysis::compare::{Comparison, Score, family};
use crate::analysis::timeline::Timeline;
use crate::input::folder::paths_in;
use crate::input::{Error, count, shorten};
use crate::report::table;
use crate::scenario::Scenario;

/// A scenario and what it took on real hardware.
#[derive(Clone, Debug)]
pub(crate) struct Measured {
    pub scenario: Scenario,
    pub timeline: Timeline,
}

impl Measured {
    pub fn score(&self, scenario: &Scenario) -> Result<Score, Error> {
        let comparison = Comparison::new((&scenario.run()?).into(), self.timeline.clone())?;
        Ok(Score { name: self.timeline.name.clone(), ..comparison.score })
    }
}

/// Each name's scenario and measurement.
fn files(folder: &Path) -> Result<BTreeMap<String, [Option<PathBuf>; 2]>, Error> {
    let mut files = BTreeMap::<String, [Option<PathBuf>; 2]>::new();
    for path in paths_in(folder)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        match name.trim_end_matches(".gz").rsplit_once('.') {
            Some((stem, "ron")) => files.entry(stem.to_owned()).or_default()[0] = Some(path),
            Some((stem, "csv")) => files.entry(stem.to_owned()).or_default()[1] = Some(path),
            _ => {}
        }
    }
    Ok(files)
}

/// The files that [`read_folder`] passes over for want of the other of their pair.
#[cfg(feature = "cli")]
pub(crate) fn unpaired(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    Ok(files(folder)?.into_values().filter_map(|[ron, csv]| ron.xor(csv)).collect())
}

#[cfg(feature = "hardware")]
pub(crate) fn has_measurements(folder: &Path) -> Result<bool, Error> {
    Ok(files(folder)?.values().any(|pair| pair.iter().all(Option::is_some)))
}

/// Every `NAME.ron` that has a `NAME.csv` beside it, by name, but for some families. Either may be gzipped.
pub(crate) fn read_folder(
    folder: &Path,
    except: &[String],
    load: impl Fn(&Path) -> Result<Scenario, Error>,
) -> Result<Vec<Measured>, Error> {
    let pairs =
        files(folder)?.into_iter().filter_map(|(name, [ron, csv])| Some((name, ron?, csv?)));
    let wanted = pairs.filter(|(name, ..)| !except.iter().any(|left_out| left_out == family(name)));
    let measurements = wanted.map(|(name, ron, csv)| {
        Ok(Measured { scenario: load(&ron)?, timeline: Timeline { name, ..Timeline::load(csv)? } })
    });
    match measurements.collect::<Result<Vec<_>, Error>>()? {
        none if none.is_empty() => Err(Error::input(format!(
            "{} holds no NAME.ron with a NAME.csv beside it{}",
            folder.display(),
            if except.is_empty() { "" } else { " that --except leaves in" }
        ))),
        measurements => Ok(measurements),
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Accuracy {
    #[serde(flatten)]
    pub all: Errors,
    families: BTreeMap<String, Errors>,
    pub scenarios: Vec<Score>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Errors {
    count: usize,
    pub mean_makespan_error_pct: f64,
    pub max_makespan_error_pct: f64,
    pub mean_end_error_pct: f64,
    worst: String,
}

impl Errors {
    fn of(scores: &[&Score]) -> Self {
        let mean = |error: fn(&Score) -> f64| {
            scores.iter().map(|score| error(score)).sum::<f64>() / scores.len().max(1) as f64
        };
        let worst =
            scores.iter().max_by(|a, b| a.makespan_error_pct.total_cmp(&b.makespan_error_pct));
        Self {
            count: scores.len(),
            mean_makespan_error_pct: mean(|score| score.makespan_error_pct),
            max_makespan_error_pct: worst.map_or(0.0, |score| score.makespan_error_pct),
            mean_end_error_pct: mean(|score| score.end_error_pct),
            worst: worst.map(|score| score.name.clone()).unwrap_or_default(),
        }
    }
}

impl Accuracy {
    pub fn new(scenarios: Vec<Score>) -> Self {
        let mut families = BTreeMap::<&str, Vec<&Score>>::new();
        scenarios
            .iter()
            .for_each(|score| families.entry(family(&score.name)).or_default().push(score));
        let families = families
            .into_iter()
            .map(|(name, scores)| (name.to_owned(), Errors::of(&scores)))
            .collect();
        Self { all: Errors::of(&scenarios.iter().collect::<Vec<_>>()), families, scenarios }
    }
}

impl fmt::Display for Accuracy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![
            ["family", "scenarios", "makespan error", "end error", "worst makespan", ""]
                .map(String::from)
                .to_vec(),
        ];
        let families = self.families.iter().map(|(name, figures)| (name.as_str(), figures));
        rows.extend(families.chain([("all", &self.all)]).map(|(name, figures)| {
            let errors = [
                figures.mean_makespan_error_pct,
                figures.mean_end_error_pct,
                figures.max_makespan_error_pct,
            ];
            [
                &[shorten(name, 32), figures.count.to_string()],
                &errors.map(|error| format!("{error:.2}%"))[..],
                &[shorten(&figures.worst, 32)],
            ]
            .concat()
        }));
        table(f, "lrrrrl", &rows)?;
        let mut cut_off = self.scenarios.iter().filter(|score| score.cut_off);
        cut_off.next().map_or(Ok(()), |first| {
            let (runs, name) = (count(1 + cut_off.count(), "run"), shorten(&first.name, 32));
            writeln!(f, "warning: {runs} deadlocked or stopped early, such as {name}, so these errors mislead")
        })
    }
}
