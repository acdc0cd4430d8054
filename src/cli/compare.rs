//! `cmdsim compare`.

use std::path::PathBuf;

use super::Verdict;
use super::load::{open, read};
use super::terminal::notice;
use crate::input::Error;
use crate::request::{
    AccuracyReport, ComparisonReport, Format, Options, Output, Picture, PlotAxes, Report, Side,
    StyleArgs, Zoom, save,
};

/// Set a prediction against a measurement, or any two runs against each other
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  cmdsim compare blur.ron measured.csv -o both.svg
  cmdsim compare trace.json trace.json        the replay against its own recording
  cmdsim compare measurements/ --device my-gpu.ron -o accuracy.svg

What-ifs change only A. All other options change each side that is simulated.")]
pub(super) struct CompareArgs {
    /// A scenario, a profiler trace, a result CSV or a measured CSV; or a folder of NAME.ron with NAME.csv
    a: PathBuf,
    /// The reference, unless only A is a measurement
    b: Option<PathBuf>,
    /// In a folder, leave out the scenarios whose names start with FAMILY-
    #[arg(long, value_name = "FAMILY", conflicts_with = "b")]
    except: Vec<String>,
    /// Draw both timelines, or for a folder predicted against measured (.svg, .png, .pdf, or .html to explore)
    #[arg(short, long, value_name = "PATH")]
    output: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    zoom: Zoom,
    #[command(flatten)]
    style: StyleArgs,
}

impl CompareArgs {
    pub fn execute(self) -> Result<Verdict, Error> {
        let outputs = Output::all(
            &self.output,
            &Format::charts_and(&[Format::Html]),
            &[&self.a, self.b.as_ref().unwrap_or(&self.a)],
        )?;
        let style = self.style.style(&PlotAxes::default(), Output::formats(&outputs), &notice)?;
        let side = |stream, options: &Options| {
            Side::new(read(stream, options)?, |input| options.load(input, &notice))
        };
        let report: Box<dyn Report> = match &self.b {
            Some(b) => {
                let (a, b) = (open(&self.a)?, open(b)?);
                let (a, b) = (side(a, &self.options)?, side(b, &self.options.without_what_ifs())?);
                Box::new(ComparisonReport::new(a, b, &notice)?)
            }
            None => Box::new(AccuracyReport::new(&self.a, &self.except, &self.options, &notice)?),
        };
        save(
            &*report,
            &outputs,
            &Picture { zoom: self.zoom, style, ..Picture::default() },
            &notice,
        )?;
        Verdict::print_report(&*report, self.json)
    }
}
