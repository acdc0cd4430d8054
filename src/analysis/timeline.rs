//! When each command ran, from a simulation or a measurement, in the one form that can be compared.

use std::path::Path;
use std::sync::Arc;

use cmdsim_sim::{Duration, Time};

use crate::input::table::Table;
use crate::input::{Error, Source};
use crate::program::command::CommandKind;
use crate::trace::Trace;

/// The commands of a run and their times: from a [`Trace`], a result CSV or a measured CSV.
#[derive(Clone, Debug)]
pub struct Timeline {
    pub(crate) name: String,
    pub(crate) is_measured: bool,
    /// Whether it is a measurement without the host's calls, which counts from the first start.
    pub(crate) is_device_only: bool,
    /// Whether its run deadlocked or was stopped, so that its makespan is not the program's.
    pub(crate) is_cut_off: bool,
    /// A time in its file that looks rounded.
    pub(crate) rounded: Option<Error>,
    pub(crate) makespan: Duration,
    pub(crate) items: Vec<Item>,
}

/// A command, or in a measurement any step.
#[derive(Clone, Debug, Default)]
pub(crate) struct Item {
    pub name: String,
    /// Shared, since a kernel's can be long and is the same in every launch.
    pub label: Option<Arc<str>>,
    /// `None` for a step that is no command.
    pub kind: Option<CommandKind>,
    pub queue: Option<Arc<str>>,
    /// The host's call and its return.
    pub call: Option<(Time, Time)>,
    pub run: Option<(Time, Time)>,
}

impl Timeline {
    /// Of a whole run on a real device, with the host's calls.
    #[cfg(any(feature = "import", feature = "hardware"))]
    pub(crate) fn measured(name: String, makespan: Duration, items: Vec<Item>) -> Self {
        Self {
            name,
            is_measured: true,
            is_device_only: false,
            is_cut_off: false,
            rounded: None,
            makespan,
            items,
        }
    }

    /// Reads a CSV that `run` or `measure` wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::parse(&Source::read(path.as_ref())?)
    }

    pub(crate) fn parse(source: &Source) -> Result<Self, Error> {
        let table = Table::new(source, &["name", "kind", "started_ns", "finished_ns"])?;
        let [name, label, kind, queue, status] =
            ["name", "label", "kind", "queue", "status"].map(|name| table.column(name));
        let times =
            ["call_ns", "return_ns", "started_ns", "finished_ns", "completed_ns", "makespan_ns"]
                .map(|name| table.column(name));
        let (mut items, mut end, mut commands) = (Vec::new(), Time::ZERO, 0);
        let (mut names, mut is_cut_off, mut rounded) = (foldhash::HashSet::default(), false, None);
        for row in table.rows() {
            let row = row?;
            let mut values = [None; 6];
            for (value, column) in values.iter_mut().zip(times) {
                *value = row.time(column)?;
                rounded = rounded.or_else(|| row.refuse_rounded(column).err());
            }
            let [called, returned, started, finished, ..] = values;
            let (text, kind) = (row.text(kind), CommandKind::named(row.text(kind)));
            if started.zip(finished).is_some_and(|(start, end)| end < start) {
                return Err(
                    row.error(row.text(times[3]), "finished_ns is before started_ns".to_owned())
                );
            }
            if kind.is_none() && (finished.is_some() || text.is_empty()) {
                return Err(row.error(text, format!("{text:?} is not a kind of command, such as Kernel; remove rows that are not steps")));
            }
            // A launch without a name is only a call.
            let kind =
                kind.filter(|&kind| kind != CommandKind::GraphLaunch || !row.text(name).is_empty());
            let name = match (row.text(name), kind) {
                ("", Some(kind)) => format!("{kind}@{commands}"),
                (name, _) => name.to_owned(),
            };
            if kind.is_some() && !names.insert(name.clone()) {
                return Err(
                    row.error(&name, format!("{name:?} has two rows; a file holds one run"))
                );
            }
            is_cut_off |= matches!(row.text(status), "queued" | "flushed" | "started");
            commands += usize::from(kind.is_some());
            end = values.into_iter().flatten().fold(end, Time::max);
            let [label, queue] = [label, queue].map(|column| {
                Some(row.text(column)).filter(|text| !text.is_empty()).map(Arc::from)
            });
            items.push(Item {
                name,
                label,
                kind,
                queue,
                call: called.zip(returned),
                run: started.zip(finished),
            });
        }
        Ok(Self {
            name: source.name.clone(),
            is_measured: times[0].is_some(),
            is_device_only: times[0].is_some() && items.iter().all(|item| item.call.is_none()),
            is_cut_off,
            rounded,
            makespan: end.elapsed(),
            items,
        })
    }

    /// When host and device were both done.
    pub fn makespan(&self) -> Duration {
        self.makespan
    }

    pub(crate) fn runs(&self) -> impl Iterator<Item = (&Item, CommandKind, (Time, Time))> {
        self.items
            .iter()
            .filter_map(|item| Some((item, item.kind.filter(|kind| !kind.is_marker())?, item.run?)))
    }

    pub(crate) fn device_span(&self) -> Duration {
        let (first, last) = self.device_window();
        last.since(first)
    }

    fn device_window(&self) -> (Time, Time) {
        let runs = self.runs().filter(|(_, kind, _)| kind.is_device_work()).map(|(.., run)| run);
        runs.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1))).unwrap_or_default()
    }

    /// As a measurement of the device alone has it: without the host, and from the first start.
    pub(crate) fn on_device_only(mut self) -> Self {
        let (first, last) = self.device_window();
        for item in &mut self.items {
            let from_first =
                |(start, end): (Time, Time)| (start.since(first).into(), end.since(first).into());
            (item.call, item.run) = (None, item.run.map(from_first));
        }
        Self { makespan: last.since(first), is_device_only: true, ..self }
    }
}

impl From<&Trace> for Timeline {
    fn from(trace: &Trace) -> Self {
        let items = trace.commands().map(|command| Item {
            name: command.name(),
            label: command.label().map(Arc::from),
            kind: Some(command.kind()),
            queue: Some(command.queue().into()),
            call: command.record().returned.get().map(|returned| (command.queued(), returned)),
            run: command.started().zip(command.finished()),
        });
        Self {
            name: [&[trace.name().to_owned()], &trace.program.what_ifs[..]].concat().join(" "),
            is_measured: false,
            is_device_only: false,
            rounded: None,
            is_cut_off: !trace.reached_its_end(),
            makespan: trace.makespan(),
            items: items.collect(),
        }
    }
}
