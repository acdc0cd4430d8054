//! Witness files: written by `check --explore`, and read wherever a scenario is.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cmdsim_sim::{Duration, Time};

use super::input::Contents;
use super::{Audience, CheckReport, Format, Input, Notice, Options, Output, parse_flags};
use crate::chart::Chart;
use crate::input::{Error, ErrorKind, Source};
use crate::scenario::Scenario;
use crate::study::explore::Witness;
use crate::trace::Trace;

const DEVICE: &str = "--device=";
/// The chart of a longer run shows only the stretch around the pass in question.
const COMMANDS_CHARTED: usize = 40;

pub struct WitnessFolder {
    path: PathBuf,
    taken: BTreeSet<String>,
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

    /// A flag as it is to be read from the folder.
    fn moved(&self, flag: &str) -> Result<String, Error> {
        Ok(match flag.strip_prefix(DEVICE).map(Path::new).filter(|device| device.is_file()) {
            Some(device) => format!("{DEVICE}{}", self.path_to(device)?),
            None => flag.to_owned(),
        })
    }

    /// Writes each hazard's witness and chart, then each worst case's, and returns the witnesses' paths. The
    /// report is of `file`, loaded with `flags`.
    pub fn write(
        &mut self,
        file: &Path,
        flags: &[String],
        report: &CheckReport,
        audience: Audience<'_>,
    ) -> Result<Vec<PathBuf>, Error> {
        let (scenario, Some(found)) = (&report.scenario, &report.exploration) else {
            return Err(Error::input("only a search has witnesses; add --explore"));
        };
        std::fs::create_dir_all(&self.path).map_err(|error| {
            Error::of(ErrorKind::Io, format!("cannot make {}: {error}", self.path.display()))
        })?;
        let origin: (_, Vec<_>) = (
            self.path_to(file)?,
            flags.iter().map(|flag| self.moved(flag)).collect::<Result<_, _>>()?,
        );
        let hazards = found
            .hazards()
            .iter()
            .map(|own| (<&str>::from(own.finding.kind).to_owned(), &own.witness, own.window));
        let cases = found.worst_cases().iter().map(|own| {
            (
                format!("worst_{}", own.loop_name.as_deref().unwrap_or("makespan")),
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
            outputs[0].write(audience, |out| write!(out, "{witness}"))?;
            let chart = chart(&scenario.with_witness(&witness)?.run()?, window);
            outputs[1].write(audience, |out| out.write_all(chart.to_svg().as_bytes()))?;
            Ok(outputs[0].path.clone())
        };
        let written = hazards.chain(cases).map(write).collect();
        self.point_out_leftovers(file, audience);
        written
    }

    fn point_out_leftovers(&self, file: &Path, audience: Audience<'_>) {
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
                audience(Notice::warning(format!(
                    "{} is left from an earlier search",
                    path.display()
                )));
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
pub(super) fn load(source: &Source, audience: Audience<'_>) -> Result<Scenario, Error> {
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
    let load = || {
        let options: Options = parse_flags(&Vec::from_iter(flags.iter().map(from_here)))
            .map_err(|error| Error::input(format!("in `options`, {}", error.first_message())))?;
        let input = Input::open(&folder.join(file), &options)?;
        if let Contents::Witness(_) = input.contents {
            return Err(Error::input(format!(
                "{} is a witness too; name the scenario",
                input.name
            )));
        }
        options.load(input, audience)?.with_what_ifs(audience)?.with_witness(&witness)
    };
    load().map_err(|error| error.within(&source.name))
}
