//! Output files: each appears whole or not at all.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use cmdsim_sim::Duration;

use super::terminal;
use crate::chart::Chart;
use crate::input::{Error, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Format {
    Svg,
    Png,
    Csv,
    Json,
    Dot,
    Ron,
}

impl Format {
    pub const CHARTS: [Self; 2] = [Self::Svg, Self::Png];
}

/// A file to write, checked before any work is done.
#[derive(Clone, Debug)]
pub(super) struct Output {
    pub path: PathBuf,
    pub format: Format,
}

impl Output {
    pub fn new(path: &Path, allowed: &[Format], inputs: &[&Path]) -> Result<Self, Error> {
        let extension = path.extension().unwrap_or_default();
        let Some(&format) =
            allowed.iter().find(|format| extension.eq_ignore_ascii_case(format.to_string()))
        else {
            let known: Vec<_> = allowed.iter().map(|format| format!(".{format}")).collect();
            return Err(Error::input(format!(
                "cannot tell what to write to {}; end it in {}",
                path.display(),
                known.join(", ")
            )));
        };
        if let Ok(target) = path.canonicalize()
            && inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| input == target))
        {
            return Err(Error::input(format!(
                "{} is the input; write to another file",
                path.display()
            )));
        }
        Ok(Self { path: path.to_owned(), format })
    }

    pub fn all(
        paths: &[PathBuf],
        allowed: &[Format],
        inputs: &[&Path],
    ) -> Result<Vec<Self>, Error> {
        paths.iter().map(|path| Self::new(path, allowed, inputs)).collect()
    }

    pub fn is_chart(&self) -> bool {
        Format::CHARTS.contains(&self.format)
    }

    pub fn write(
        &self,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Error> {
        let attempt = || {
            fs::create_dir_all(self.path.parent().unwrap_or(Path::new("")))?;
            let mut file = BufWriter::with_capacity(1 << 16, AtomicWriteFile::open(&self.path)?);
            contents(&mut file)?;
            file.into_inner().map_err(io::IntoInnerError::into_error)?.commit()
        };
        attempt().map_err(|error| {
            Error::of(ErrorKind::Io, format!("cannot write {}: {error}", self.path.display()))
        })?;
        terminal::note(&format!("wrote {}", self.path.display()));
        Ok(())
    }
}

/// Writes the charts among `outputs`, drawing only if there are any.
pub(super) fn write_charts(
    outputs: &[Output],
    draw: impl FnOnce() -> Result<Chart, Error>,
) -> Result<(), Error> {
    if !outputs.iter().any(Output::is_chart) {
        return Ok(());
    }
    let chart = draw()?;
    outputs.iter().filter(|output| output.is_chart()).try_for_each(|output| {
        let bytes =
            if output.format == Format::Svg { chart.to_svg().into_bytes() } else { chart.to_png() };
        output.write(|out| out.write_all(&bytes))
    })
}

/// The part of a timeline to draw.
#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Chart")]
pub(super) struct Zoom {
    /// Start the chart at this time, such as 1.5ms
    #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    from: Option<Duration>,
    /// End the chart at this time
    #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    to: Option<Duration>,
}

/// A time on the command line, where zero needs no unit.
pub(super) fn time(text: &str) -> Result<Duration, cmdsim_sim::units::UnitError> {
    if text == "0" { Ok(Duration::ZERO) } else { text.parse() }
}

impl Zoom {
    pub fn window(
        self,
        makespan: Duration,
    ) -> Result<impl std::ops::RangeBounds<Duration> + Copy, Error> {
        use std::ops::Bound::{Included, Unbounded};
        match (self.from, self.to) {
            (from, Some(to)) if to <= from.unwrap_or_default() => {
                Err(Error::input("--to must be later than --from"))
            }
            (Some(from), _) if from > makespan => {
                Err(Error::input(format!("--from {from} is after the run's end at {makespan}")))
            }
            (from, to) => Ok((from.map_or(Unbounded, Included), to.map_or(Unbounded, Included))),
        }
    }
}
