//! Why a run took as long as it did: as a whole, by a level of its ranges, or for one command.

use std::io::{self, Write};

use cmdsim_models::nearest;
use cmdsim_sim::Duration;

use super::picture::Window;
use super::run::check_same;
use super::{Audience, Format, Loaded, Picture, Report, View};
use crate::analysis::delay::{Delay, DelayFinder};
use crate::analysis::profile::{Grouping, Profile};
use crate::chart::Chart;
use crate::input::{Diagnostic, Error, count};
use crate::page::Page;
use crate::report::json;
use crate::scenario::Scenario;
use crate::study::explain::Explanation;
use crate::trace::{Command, Trace};

#[derive(Clone, Debug, clap::Args)]
pub struct ExplainSubject {
    /// Say instead where this command's time went between its enqueue and its start
    #[arg(long, value_name = "NAME")]
    command: Option<String>,
    /// Give instead a table of GPU time, host time and time on the critical path
    #[arg(long, value_enum, value_name = "LEVEL", conflicts_with = "command")]
    pub by: Option<Grouping>,
}

pub struct ExplainReport {
    scenario: Scenario,
    caveats: Vec<String>,
    answer: Answer,
}

enum Answer {
    Whole(Box<Explanation>),
    By(Trace, Profile),
    /// With the command's name.
    Command(Trace, String, Delay),
}

impl ExplainReport {
    pub fn new(
        loaded: Loaded,
        subject: &ExplainSubject,
        audience: Audience<'_>,
    ) -> Result<Self, Error> {
        let (scenario, caveats) = (loaded.with_what_ifs(audience)?, loaded.caveats());
        drop(loaded);
        let answer = match (subject.by, &subject.command) {
            (Some(by), _) => {
                let trace = scenario.run()?;
                let profile = trace.profile(by);
                Answer::By(trace, profile)
            }
            (None, Some(name)) => {
                let trace = scenario.run()?;
                let delay = DelayFinder::new(&trace).of(find(&trace, name)?);
                Answer::Command(trace, name.clone(), delay)
            }
            (None, None) => Answer::Whole(scenario.explain()?.into()),
        };
        Ok(Self { scenario, caveats, answer })
    }

    fn trace(&self) -> &Trace {
        match &self.answer {
            Answer::Whole(explanation) => explanation.trace(),
            Answer::By(trace, _) | Answer::Command(trace, ..) => trace,
        }
    }
}

impl Report for ExplainReport {
    fn text(&self) -> String {
        match &self.answer {
            Answer::Whole(explanation) => explanation.to_string(),
            Answer::By(_, profile) => profile.to_string(),
            Answer::Command(.., delay) => delay.to_string(),
        }
    }

    fn json(&self) -> String {
        match &self.answer {
            Answer::Whole(explanation) => explanation.to_json(),
            Answer::By(_, profile) => profile.to_json(),
            Answer::Command(.., delay) => json(delay),
        }
    }

    fn formats(&self) -> Vec<Format> {
        let table = matches!(self.answer, Answer::By(..)).then_some(Format::Csv);
        Format::charts_and(&[Format::Html]).into_iter().chain(table).collect()
    }

    fn deadlocks(&self) -> Vec<&Diagnostic> {
        Vec::from_iter(self.trace().deadlock())
    }

    fn extent(&self) -> Option<Duration> {
        Some(self.trace().makespan())
    }

    fn chart(&self, _: View, window: Window) -> Result<Chart, Error> {
        Ok(Chart::critical_path(self.trace(), window))
    }

    fn page(&self, _: &Picture, window: Window) -> Result<Page, Error> {
        let page = match &self.answer {
            Answer::Whole(explanation) => Page::new(explanation, window),
            _ => {
                let explanation = self.scenario.explain()?;
                check_same(self.trace(), explanation.trace())?;
                Page::new(&explanation, window)
            }
        };
        let page = page.with_warnings(self.caveats.iter().cloned());
        Ok(match &self.answer {
            Answer::Command(trace, name, _) => page.with_chosen(trace.command(name)),
            _ => page,
        })
    }

    fn write(&self, _: Format, out: &mut dyn Write) -> io::Result<()> {
        let Answer::By(_, profile) = &self.answer else { unreachable!("only a level has a table") };
        profile.write_csv(out)
    }
}

fn find<'t>(trace: &'t Trace, name: &str) -> Result<Command<'t>, Error> {
    trace.command(name).ok_or_else(|| {
        let mut labelled = trace.commands().filter(|command| command.label() == Some(name));
        if let Some(first) = labelled.next() {
            return Error::input(format!(
                "{name:?} is the label of {}; give one's name, such as {:?}. `cmdsim run -o FILE.csv` lists them",
                count(1 + labelled.count(), "command"), first.name()
            ));
        }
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
