//! `cmdsim diff`.

use std::path::PathBuf;

use super::Verdict;
use super::load::{load, open};
use super::terminal::notice;
use crate::input::Error;
use crate::request::{
    DiffLevel, DiffReport, Format, Options, Output, Picture, PlotAxes, StyleArgs, save,
};

/// Say what changed between two traces or scenarios, and what each change cost
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  cmdsim diff before.json.gz after.json.gz -o diff.svg
  cmdsim diff before.json.gz after.json.gz --by module --json

What-ifs change only B. All other options change both.")]
pub(super) struct DiffArgs {
    /// A scenario, a profiler trace or a folder of ranks, before the change
    a: PathBuf,
    /// The same after it
    b: PathBuf,
    #[command(flatten)]
    level: DiffLevel,
    /// Draw each change's part as a bar (.svg, .png, .pdf), or write a page with both timelines (.html)
    #[arg(short, long, value_name = "PATH")]
    output: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    style: StyleArgs,
}

impl DiffArgs {
    pub fn execute(self) -> Result<Verdict, Error> {
        let outputs =
            Output::all(&self.output, &Format::charts_and(&[Format::Html]), &[&self.a, &self.b])?;
        let style = self.style.style(&PlotAxes::default(), Output::formats(&outputs), &notice)?;
        let (a, b) = (open(&self.a)?, open(&self.b)?);
        self.options.what_ifs()?;
        let sides = [load(a, &self.options.without_what_ifs())?, load(b, &self.options)?];
        let report = DiffReport::new(sides, self.level, &notice)?;
        save(&report, &outputs, &Picture { style, ..Picture::default() }, &notice)?;
        Verdict::print_report(&report, self.json)
    }
}
