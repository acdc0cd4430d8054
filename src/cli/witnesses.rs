//! Witness files: written by `check --explore`, and read wherever a scenario is.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Args, CommandFactory, FromArgMatches};
use cmdsim_sim::{Duration, Time};

use super::charts::write_charts;
use super::load::{Options, open};
use super::output::{Format, Output};
use super::{Cli, terminal};
use crate::chart::{Chart, ChartStyle};
use crate::input::{Error, ErrorKind, Source};
use crate::scenario::Scenario;
use crate::study::explore::{Exploration, Witness};
use crate::trace::Trace;

const DEVICE: &str = "--device=";
/// The chart of a longer run shows only the stretch around the pass in question.
const COMMANDS_CHARTED: usize = 40;

pub(super) struct WitnessFolder {
    path: PathBuf,
    taken: BTreeSet<String>,
}

fn options_command() -> clap::Command {
    Options::augment_args(
        clap::Command::new("options").no_binary_name(true).disable_help_flag(true),
    )
}

impl WitnessFolder {
    pub fn new(path: &Path, inputs: &[PathBuf]) -> Result<Self, Error> {
        if let Some(input) = inputs.iter().find(|input| {
            input.as_os_str() == "-" || input.exists() && !input.is_file() && !input.is_dir()
        }) {
            return Err(Error::input(format!(
                "a witness names its scenario's file, and {} is none; save it first",
                input.display()
            )));
        }
        let is_chart = path.extension().is_some_and(|own| {
            ["svg", "png", "pdf", "html", "ron", "json"].iter().any(|known| own == *known)
        });
        match path.is_file() || is_chart && !path.is_dir() {
            true => Err(Error::input(format!(
                "-o {} names a file; give a folder for the witnesses",
                path.display()
            ))),
            false => Ok(Self { path: path.to_owned(), taken: BTreeSet::new() }),
        }
    }

    /// A file as it is reached from the folder.
    fn path_to(&self, file: &Path) -> Result<String, Error> {
        let real = |path: &Path| {
            path.canonicalize().map_err(|error| Error::reading(&path.to_string_lossy(), &error))
        };
        let (file, folder) = (real(file)?, real(&self.path)?);
        Ok(pathdiff::diff_paths(&file, folder).unwrap_or(file).to_string_lossy().into_owned())
    }

    /// Those of this process's flags that change the run.
    fn flags(&self) -> Result<Vec<String>, Error> {
        let (matches, mut flags) = (Cli::command().get_matches(), Vec::new());
        let Some((_, given)) = matches.subcommand() else { return Ok(flags) };
        for flag in options_command().get_arguments() {
            let (id, long) = (flag.get_id().as_str(), flag.get_long().unwrap_or_default());
            for value in given
                .get_raw(id)
                .into_iter()
                .flatten()
                .filter(|_| given.value_source(id) == Some(ValueSource::CommandLine))
            {
                flags.push(match id {
                    "device" if Path::new(value).is_file() => {
                        format!("{DEVICE}{}", self.path_to(Path::new(value))?)
                    }
                    _ if flag.get_action().takes_values() => {
                        format!("--{long}={}", value.to_string_lossy())
                    }
                    _ => format!("--{long}"),
                });
            }
        }
        Ok(flags)
    }

    /// Writes each hazard's witness and chart, then each worst case's, and returns the witnesses' paths.
    pub fn write(
        &mut self,
        file: &Path,
        scenario: &Scenario,
        found: &Exploration,
    ) -> Result<Vec<PathBuf>, Error> {
        std::fs::create_dir_all(&self.path).map_err(|error| {
            Error::of(ErrorKind::Io, format!("cannot make {}: {error}", self.path.display()))
        })?;
        let origin = (self.path_to(file)?, self.flags()?);
        let hazards = found
            .hazards()
            .iter()
            .map(|own| (<&str>::from(own.finding.kind).to_owned(), &own.witness, own.window));
        let cases = found.worst_cases().iter().map(|own| {
            (
                format!("worst_{}", own.name.as_deref().unwrap_or("makespan")),
                &own.witness,
                own.window,
            )
        });
        let write = |(what, witness, window): (String, &Witness, _)| {
            let (stem, mut witness) = (self.free_name(file, &what), witness.clone());
            witness.origin = Some(origin.clone());
            let outputs = Output::all(
                &["ron", "svg"].map(|end| self.path.join(format!("{stem}.{end}"))),
                &[Format::Ron, Format::Svg],
                &[file],
            )?;
            outputs[0].write(|out| write!(out, "{witness}"))?;
            write_charts(&outputs, &ChartStyle::default(), || {
                Ok(chart(&scenario.with_witness(&witness)?.run()?, window))
            })?;
            Ok(outputs[0].path.clone())
        };
        let written = hazards.chain(cases).map(write).collect();
        self.point_out_leftovers(file);
        written
    }

    fn point_out_leftovers(&self, file: &Path) {
        let prefix = format!("{}.", file.file_stem().unwrap_or_default().to_string_lossy());
        let paths: BTreeSet<_> = std::fs::read_dir(&self.path)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .collect();
        for path in paths
            .iter()
            .filter(|path| path.is_file() && path.extension().is_some_and(|own| own == "ron"))
        {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            if stem.starts_with(&prefix)
                && !self.taken.contains(&stem.to_lowercase())
                && Source::read(path).is_ok_and(|own| Witness::is_in(&own))
            {
                terminal::note(&format!(
                    "warning: {} is left from an earlier search",
                    path.display()
                ));
            }
        }
    }

    /// A loop's name may hold anything, so only its letters and digits are used.
    fn free_name(&mut self, file: &Path, what: &str) -> String {
        let what: String =
            what.chars().take(60).map(|c| if c.is_alphanumeric() { c } else { '-' }).collect();
        let name = format!("{}.{what}", file.file_stem().unwrap_or_default().to_string_lossy());
        let mut names =
            std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}-{number}")));
        names.find(|name| self.taken.insert(name.to_lowercase())).expect("the names are endless")
    }
}

fn chart(trace: &Trace, window: Option<[Time; 2]>) -> Chart {
    match window.filter(|[from, to]| from < to && trace.commands().len() > COMMANDS_CHARTED) {
        Some([from, to]) => {
            let margin: Duration = to.since(from);
            Chart::timeline(
                trace,
                (from - margin).elapsed()
                    ..=(to + margin.scaled(0.25)).elapsed().min(trace.makespan()),
            )
        }
        None => Chart::timeline(trace, ..),
    }
}

/// The scenario that a witness names, as it is to run.
pub(super) fn load(source: &Source) -> Result<Scenario, Error> {
    let witness = Witness::read(source)?;
    let Some((file, flags)) = &witness.origin else {
        return Err(Error::input(format!(
            "{} names no scenario; add `scenario: \"FILE\"`",
            source.name
        )));
    };
    let path = Path::new(&source.name).canonicalize().unwrap_or_default();
    let folder = path.parent().unwrap_or(Path::new(""));
    let from_here =
        |flag: &String| match flag.strip_prefix(DEVICE).map(|device| folder.join(device)) {
            Some(device) if device.is_file() => format!("{DEVICE}{}", device.display()),
            _ => flag.clone(),
        };
    let options = options_command()
        .try_get_matches_from(flags.iter().map(from_here))
        .and_then(|given| Options::from_arg_matches(&given));
    let options = options.map_err(|error| {
        let cause = error.to_string();
        Error::input(format!(
            "{}: in `options`, {}",
            source.name,
            cause.lines().next().unwrap_or_default().trim_start_matches("error: ")
        ))
    })?;
    let scenario =
        open(&folder.join(file)).and_then(|stream| options.load_named_by_witness(stream));
    scenario
        .and_then(|scenario| scenario.with_witness(&witness))
        .map_err(|error| error.within(&source.name))
}
