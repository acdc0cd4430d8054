//! CSV: a row for each command, status change or pass.

use std::io::{self, Write};

use cmdsim_sim::Time;

use crate::analysis::report::Ns;
use crate::input::escape_formula;
use crate::program::range::{RangeKind, source_line};
use crate::trace::{Status, Trace};

fn ns(time: Option<Time>) -> Option<Ns> {
    time.map(Ns::from)
}

impl Trace {
    /// Writes a row for each command, in enqueue order. A stage never reached is empty, and so are the running
    /// intervals of a command that was never stopped.
    pub fn write_csv(&self, out: impl Write) -> io::Result<()> {
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record(
            "name,label,kind,queue,thread,status,queued_ns,flushed_ns,started_ns,finished_ns,completed_ns,\
             start_ticks,end_ticks,ticks,error,bytes,slot,makespan_ns,step,module,operator,line,correlation,critical,\
             context,partition,running_ns,running_intervals_ns,ready_ns,pass,deadline_ns,gpu,peer_wait_ns"
                .split(','),
        )?;
        let (counter, program) = (self.spec().counter, &self.program);
        let mut is_critical = vec![false; self.records.len()];
        self.critical_path()
            .iter()
            .filter_map(|segment| segment.command)
            .for_each(|id| is_critical[id.index()] = true);
        for (command, slot) in self.commands().zip(self.records.driver_slots(&self.plan)) {
            let (status, ticks, name) = (command.status(), command.ticks(), command.name());
            let texts = [
                &name,
                command.label().unwrap_or_default(),
                command.kind().into(),
                command.queue(),
                command.thread(),
                status.into(),
            ];
            let times = [
                Some(command.queued()),
                command.flushed(),
                command.started(),
                command.finished(),
                command.completed(),
            ];
            let around = |kind| {
                program
                    .innermost(command.record().step, kind)
                    .map(|range| program.range_name(range))
            };
            let line = around(RangeKind::Line).map(source_line);
            let ranges = [
                around(RangeKind::Step),
                around(RangeKind::Module),
                around(RangeKind::Operator),
                line.as_deref(),
            ];
            let intervals = command
                .intervals()
                .map(|(start, end)| format!("{}..{}", Ns::from(start), Ns::from(end)));
            csv.serialize((
                texts.map(escape_formula),
                times.map(ns),
                command.started().map(|start| counter.reading(start)),
                (ticks.map(|ticks| ticks.end), ticks.map(|ticks| ticks.duration)),
                matches!(status, Status::Failed(_) | Status::Reset).then(|| status.opencl_code()),
                command.bytes(),
                slot,
                Ns(self.makespan()),
                ranges.map(|name| name.map(escape_formula)),
                command.attributes().replay().correlation,
                is_critical[command.id().index()],
                [command.context(), command.partition()].map(|name| name.map(escape_formula)),
                command.run().map(|_| Ns(command.running_time())),
                command.was_stopped().then(|| intervals.collect::<Vec<_>>().join(" ")),
                (
                    ns(command.ready()),
                    command.pass(),
                    ns(command.deadline()),
                    command.gpu(),
                    command.peer_wait().map(Ns),
                ),
            ))?;
        }
        csv.flush()
    }

    /// Writes a row for each [status change](Trace::status_changes), as a trace agent logs them.
    pub fn write_events_csv(&self, out: impl Write) -> io::Result<()> {
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record(["handle", "name", "status", "opencl_status", "host_ns", "device_ns"])?;
        for change in self.status_changes() {
            let (name, status) = (self.name_of(change.event), change.status);
            let handle = format!("{:#x}", change.event.handle());
            csv.serialize((
                handle,
                escape_formula(&name),
                status.to_string(),
                status.opencl_code(),
                Ns::from(change.time),
                change.device_ns,
            ))?;
        }
        csv.flush()
    }

    /// Writes a row for each pass of each [timed loop](Trace::timed_loops).
    pub fn write_passes_csv(&self, out: impl Write) -> io::Result<()> {
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record([
            "loop",
            "pass",
            "release_ns",
            "deadline_ns",
            "done_ns",
            "response_ns",
            "missed",
            "failed",
        ])?;
        for timed in self.timed_loops() {
            for pass in &timed.passes {
                let times = [Some(pass.release), pass.deadline, pass.done].map(ns);
                csv.serialize((
                    escape_formula(&timed.name),
                    pass.index,
                    times,
                    pass.response().map(Ns),
                    pass.missed,
                    pass.failed,
                ))?;
            }
        }
        csv.flush()
    }
}
