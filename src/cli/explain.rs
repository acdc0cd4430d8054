//! `cmdsim explain`.

use std::path::PathBuf;

use cmdsim_models::nearest;

use super::charts::{LogAxes, StyleArgs, Zoom, write_charts, write_pages};
use super::load::{Loaded, Options, changed, open};
use super::output::{Format, Output};
use super::replay::ReplayReport;
use super::{Verdict, terminal};
use crate::analysis::delay::DelayFinder;
use crate::analysis::profile::Grouping;
use crate::analysis::report::json;
use crate::chart::Chart;
use crate::input::Error;
use crate::page::Page;
use crate::study::explain::Explanation;
use crate::trace::{Command, Trace};

/// Say why a run took as long as it did, and what would help most
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  cmdsim explain trace.json.gz -o path.svg -o explore.html\n  cmdsim explain blur.ron --command fft"
)]
pub(super) struct ExplainArgs {
    /// A scenario, a profiler trace or a folder of ranks; - for standard input
    file: PathBuf,
    /// Say instead where this command's time went between its enqueue and its start
    #[arg(long, value_name = "NAME")]
    command: Option<String>,
    /// Give instead a table of GPU time, host time and time on the critical path
    #[arg(long, value_enum, value_name = "LEVEL", conflicts_with = "command")]
    by: Option<Grouping>,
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
        let mut tables = outputs.iter().filter(|output| output.format == Format::Csv);
        if self.by.is_none() && tables.clone().next().is_some() {
            return Err(Error::input(
                "a .csv holds the table of --by; add one, such as --by operator",
            ));
        }
        let style = self.style.style(LogAxes::default(), &outputs)?;
        let Loaded { scenario, replay } = self.options.read(open(&self.file)?)?;
        let scenario = changed(&scenario, &self.options.what_ifs()?)?;
        let finish = |trace: &Trace, known: Option<&Explanation>, report: String| {
            let window = self.zoom.window(trace.makespan())?;
            write_charts(&outputs, &style, || Ok(Chart::critical_path(trace, window)))?;
            write_pages(&outputs, &style, || {
                let page = match known {
                    Some(explanation) => Page::new(explanation, window),
                    None => Page::new(&scenario.explain()?, window),
                };
                let page = page.with_warnings(replay.iter().flat_map(ReplayReport::caveats));
                Ok(page.with_chosen(self.command.as_deref().and_then(|name| trace.command(name))))
            })?;
            terminal::print(report).map(|()| Verdict::of(trace))
        };
        if let Some(by) = self.by {
            let trace = scenario.run()?;
            let profile = trace.profile(by);
            tables.try_for_each(|output| output.write(|out| profile.write_csv(out)))?;
            return finish(
                &trace,
                None,
                if self.json { profile.to_json() } else { profile.to_string() },
            );
        }
        if let Some(name) = &self.command {
            let trace = scenario.run()?;
            let delay = DelayFinder::new(&trace).of(find(&trace, name)?);
            return finish(&trace, None, if self.json { json(&delay) } else { delay.to_string() });
        }
        let explanation = scenario.explain()?;
        finish(
            explanation.trace(),
            Some(&explanation),
            if self.json { explanation.to_json() } else { explanation.to_string() },
        )
    }
}

fn find<'t>(trace: &'t Trace, name: &str) -> Result<Command<'t>, Error> {
    trace.command(name).ok_or_else(|| {
        let names: Vec<_> = trace.commands().take(100_000).map(|command| command.name()).collect();
        let is_its_group = |command: &Command<'_>| {
            command.group().contains(name.split('#').next().unwrap_or(name))
        };
        let meant = trace.commands().find(is_its_group).map(|command| command.name());
        let meant =
            meant.or_else(|| nearest(name, names.iter().map(String::as_str)).map(str::to_owned));
        let advice = meant.map_or("`cmdsim run -o FILE.csv` lists them".to_owned(), |meant| {
            format!("did you mean {meant:?}?")
        });
        Error::input(format!("no command {name:?}; {advice}"))
    })
}
