//! `cmdsim explain`.

use std::path::PathBuf;

use super::Verdict;
use super::load::{load, open};
use super::terminal::notice;
use crate::input::Error;
use crate::request::{
    ExplainReport, ExplainSubject, Format, Options, Output, Picture, PlotAxes, StyleArgs, Zoom,
    save,
};

/// Say why a run took as long as it did, and what would help most
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  cmdsim explain trace.json.gz -o path.svg -o explore.html\n  cmdsim explain blur.ron --command fft"
)]
pub(super) struct ExplainArgs {
    /// A scenario, a profiler trace or a folder of ranks; - for standard input
    file: PathBuf,
    #[command(flatten)]
    subject: ExplainSubject,
    /// Draw the timeline with the critical path marked (.svg, .png, .pdf), or write a page to explore (.html) or the table of --by (.csv)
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

impl ExplainArgs {
    pub fn execute(self) -> Result<Verdict, Error> {
        let outputs = Output::all(
            &self.output,
            &Format::charts_and(&[Format::Html, Format::Csv]),
            &[&self.file],
        )?;
        if self.subject.by.is_none() && Output::formats(&outputs).any(|own| own == Format::Csv) {
            return Err(Error::input(
                "a .csv holds the table of --by; add one, such as --by operator",
            ));
        }
        let style = self.style.style(&PlotAxes::default(), Output::formats(&outputs), &notice)?;
        let report =
            ExplainReport::new(load(open(&self.file)?, &self.options)?, &self.subject, &notice)?;
        save(
            &report,
            &outputs,
            &Picture { zoom: self.zoom, style, ..Picture::default() },
            &notice,
        )?;
        Verdict::print_report(&report, self.json)
    }
}
