//! `cmdsim diff`.

use std::path::PathBuf;

use super::charts::{LogAxes, StyleArgs, write_charts, write_pages};
use super::load::{Options, changed, open};
use super::output::{Format, Output};
use super::replay::ReplayReport;
use super::{Verdict, terminal};
use crate::analysis::profile::Grouping;
use crate::chart::Chart;
use crate::input::Error;
use crate::page::Page;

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
    /// What to group by; by default operators if both have them, and else kernels
    #[arg(long, value_enum, value_name = "LEVEL")]
    by: Option<Grouping>,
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
        let style = self.style.style(LogAxes::default(), &outputs)?;
        let (a, b, what_ifs) = (open(&self.a)?, open(&self.b)?, self.options.what_ifs()?);
        let (a, b) = (self.options.read(a)?, self.options.read(b)?);
        let warnings =
            [("Before", a.replay), ("After", b.replay)].into_iter().flat_map(|(which, replay)| {
                replay
                    .iter()
                    .flat_map(ReplayReport::caveats)
                    .map(|own| format!("{which}: {own}"))
                    .collect::<Vec<_>>()
            });
        let (a, b) = (a.scenario, changed(&b.scenario, &what_ifs)?);
        let diff = a.diff(&b, self.by)?;
        write_charts(&outputs, &style, || Ok(Chart::diff(&diff)))?;
        write_pages(&outputs, &style, || {
            Ok(Page::diff(&diff, &a.explain()?, &b.explain()?).with_warnings(warnings))
        })?;
        terminal::print(if self.json { diff.to_json() } else { diff.to_string() })
            .map(|()| Verdict::Fine)
    }
}
