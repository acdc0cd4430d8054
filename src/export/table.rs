//! A row for each command, status change or pass.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::Arc;

use cmdsim_models::CommandId;
use cmdsim_sim::{Duration, Time};

use super::columns::{Cells, Columns};
use crate::analysis::response::Pass;
use crate::program::range::{RangeKind, source_line};
use crate::report::Ns;
use crate::trace::{Command, Status, StatusChange, Trace};

impl Trace {
    /// Writes a row for each command, in enqueue order. A stage never reached is empty, and so are the running
    /// intervals of a command that was never stopped.
    pub fn write_csv(&self, out: impl Write) -> io::Result<()> {
        self.command_columns().write_csv(out)
    }

    /// Writes a row for each pass of each [timed loop](Trace::timed_loops).
    pub fn write_passes_csv(&self, out: impl Write) -> io::Result<()> {
        self.pass_columns().write_csv(out)
    }

    pub(crate) fn command_columns<'t>(&'t self) -> Columns<'t> {
        let mut is_critical = vec![false; self.records.len()];
        self.critical_path()
            .iter()
            .filter_map(|segment| segment.command)
            .for_each(|id| is_critical[id.index()] = true);
        let slots = Vec::from_iter(self.records.driver_slots(&self.plan));
        let at = |row: usize| self.at(CommandId(row as u32));
        let text = |of: fn(Command<'t>) -> Option<&'t str>| {
            Cells::text(move |row| of(at(row)).map(Cow::from))
        };
        let time = |of: fn(&Command<'t>) -> Option<Time>| {
            Cells::time(move |row| of(&at(row)).map(Time::elapsed))
        };
        let integer = |of: fn(Command<'t>) -> Option<i64>| Cells::integer(move |row| of(at(row)));
        let innermost = move |row: usize, kind| {
            let range = self.program.innermost(at(row).record().step, kind)?;
            Some(self.program.range_name(range))
        };
        let around = |kind| Cells::text(move |row| innermost(row, kind).map(Cow::from));
        let line = move |row| innermost(row, RangeKind::Line).map(|own| source_line(own).into());
        let counter = self.spec().counter;
        let all = [
            ("name", Cells::text(move |row| Some(at(row).name().into()))),
            ("label", text(|own| own.label())),
            ("kind", text(|own| Some(own.kind().into()))),
            ("queue", text(|own| Some(own.queue()))),
            ("thread", text(|own| Some(own.thread()))),
            ("status", text(|own| Some(own.status().into()))),
            ("queued_ns", time(|own| Some(own.queued()))),
            ("flushed_ns", time(Command::flushed)),
            ("started_ns", time(Command::started)),
            ("finished_ns", time(Command::finished)),
            ("completed_ns", time(Command::completed)),
            ("start_ticks", Cells::unsigned(move |row| Some(counter.reading(at(row).started()?)))),
            ("end_ticks", Cells::unsigned(move |row| Some(at(row).ticks()?.end))),
            ("ticks", Cells::unsigned(move |row| Some(at(row).ticks()?.duration))),
            ("error", integer(error_code)),
            ("bytes", Cells::unsigned(move |row| at(row).bytes())),
            ("slot", Cells::integer(move |row| slots[row].map(i64::from))),
            ("makespan_ns", Cells::time(|_| Some(self.makespan()))),
            ("step", around(RangeKind::Step)),
            ("module", around(RangeKind::Module)),
            ("operator", around(RangeKind::Operator)),
            ("line", Cells::text(line)),
            ("correlation", Cells::unsigned(move |row| at(row).attributes().replay().correlation)),
            ("critical", Cells::flag(move |row| Some(is_critical[row]))),
            ("context", text(|own| own.context())),
            ("partition", text(|own| own.partition())),
            ("running_ns", Cells::time(move |row| running_time(at(row)))),
            ("running_intervals_ns", Cells::text(move |row| intervals(at(row)).map(Cow::from))),
            ("ready_ns", time(Command::ready)),
            ("pass", integer(|own| own.pass().map(i64::from))),
            ("deadline_ns", time(Command::deadline)),
            ("gpu", integer(|own| Some(own.gpu().into()))),
            ("peer_wait_ns", Cells::time(move |row| at(row).peer_wait())),
        ];
        Columns::new(self.records.len(), all)
    }

    pub(crate) fn pass_columns(&self) -> Columns<'_> {
        let loops = self.timed_loops();
        let passes = loops.iter().flat_map(|timed| {
            let name = Arc::<str>::from(&*timed.name);
            timed.passes.iter().map(move |pass| (name.clone(), pass.clone()))
        });
        let passes: Arc<[_]> = passes.collect();
        let time = |of: fn(&Pass) -> Option<Duration>| {
            let passes = passes.clone();
            Cells::time(move |row| of(&passes[row].1))
        };
        let flag = |of: fn(&Pass) -> bool| {
            let passes = passes.clone();
            Cells::flag(move |row| Some(of(&passes[row].1)))
        };
        let (names, indices) = (passes.clone(), passes.clone());
        let all = [
            ("loop", Cells::text(move |row| Some(names[row].0.to_string().into()))),
            ("pass", Cells::integer(move |row| Some(indices[row].1.index.into()))),
            ("release_ns", time(|own| Some(own.release.elapsed()))),
            ("deadline_ns", time(|own| own.deadline.map(Time::elapsed))),
            ("done_ns", time(|own| own.done.map(Time::elapsed))),
            ("response_ns", time(Pass::response)),
            ("missed", flag(|own| own.missed)),
            ("failed", flag(|own| own.failed)),
        ];
        Columns::new(passes.len(), all)
    }

    /// Writes a row for each [status change](Trace::status_changes), as a trace agent logs them.
    pub fn write_events_csv(&self, out: impl Write) -> io::Result<()> {
        self.event_columns().write_csv(out)
    }

    pub(crate) fn event_columns<'t>(&'t self) -> Columns<'t> {
        let changes: Arc<[_]> = self.status_changes().into();
        let at = || {
            let changes = changes.clone();
            move |row: usize| changes[row]
        };
        let text = |of: fn(&Self, StatusChange) -> String| {
            let at = at();
            Cells::text(move |row| Some(of(self, at(row)).into()))
        };
        let (status, host, device) = (at(), at(), at());
        let all = [
            ("handle", text(|_, own| format!("{:#x}", own.event.handle()))),
            ("name", text(|trace, own| trace.name_of(own.event))),
            ("status", text(|_, own| own.status.to_string())),
            (
                "opencl_status",
                Cells::integer(move |row| Some(status(row).status.opencl_code().into())),
            ),
            ("host_ns", Cells::time(move |row| Some(host(row).time.elapsed()))),
            ("device_ns", Cells::unsigned(move |row| device(row).device_ns.into())),
        ];
        Columns::new(changes.len(), all)
    }
}

fn error_code(command: Command<'_>) -> Option<i64> {
    let status = command.status();
    matches!(status, Status::Failed(_) | Status::Reset).then(|| status.opencl_code().into())
}

fn running_time(command: Command<'_>) -> Option<Duration> {
    command.run().map(|_| command.running_time())
}

fn intervals(command: Command<'_>) -> Option<String> {
    let each = |(start, end)| format!("{}..{}", Ns::from(start), Ns::from(end));
    command.was_stopped().then(|| command.intervals().map(each).collect::<Vec<_>>().join(" "))
}
