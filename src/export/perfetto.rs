//! The Chrome trace format, which Perfetto opens.

use std::io::{self, Write};

use cmdsim_sim::{Duration, Time};
use serde_json::{Value, json};

use crate::lanes::{Bar, BarRole, Lane, LaneKind, Lanes, Rows, same_subject};
use crate::program::ThreadId;
use crate::report::Ns;
use crate::trace::{Command, Trace, UserId};

const HOST: u32 = 1;
/// The first GPU's process. The others follow.
const DEVICE: u32 = 2;

fn process_of(lane: &Lane) -> u32 {
    DEVICE + lane.gpu.map_or(0, |gpu| gpu.0.into())
}

#[derive(Clone, Copy)]
struct Track {
    process: u32,
    thread: u32,
}

impl From<ThreadId> for Track {
    fn from(thread: ThreadId) -> Self {
        Self { process: HOST, thread: thread.0 + 1 }
    }
}

struct EventWriter<W> {
    out: W,
    written: bool,
}

/// Perfetto keeps whole nanoseconds. Left to round a start and a length apart, it makes neighbours overlap
/// and drops one of them.
fn nanos(time: Time) -> u64 {
    (time.elapsed() + Duration::from_ps(500)).as_ns()
}

/// Microseconds as exact decimals, which a float would round in a long run.
fn micros(ns: u64) -> String {
    let text = format!("{}.{:03}", ns / 1_000, ns % 1_000);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

impl<W: Write> EventWriter<W> {
    fn write(
        &mut self,
        phase: char,
        track: Track,
        name: &str,
        rest: std::fmt::Arguments<'_>,
    ) -> io::Result<()> {
        let separator = if std::mem::replace(&mut self.written, true) { "," } else { "" };
        let Track { process, thread } = track;
        writeln!(
            self.out,
            "{separator}{{\"ph\":\"{phase}\",\"pid\":{process},\"tid\":{thread},\"name\":{},{rest}}}",
            json!(name)
        )
    }

    fn name(&mut self, track: Track, what: &str, name: &str) -> io::Result<()> {
        self.write('M', track, what, format_args!("\"args\":{}", json!({ "name": name })))
    }

    fn slice(
        &mut self,
        track: Track,
        name: &str,
        category: &str,
        span: (Time, Time),
        args: &Value,
    ) -> io::Result<()> {
        let (ts, dur) = (micros(nanos(span.0)), micros(nanos(span.1) - nanos(span.0)));
        self.write(
            'X',
            track,
            name,
            format_args!("\"cat\":\"{category}\",\"ts\":{ts},\"dur\":{dur},\"args\":{args}"),
        )
    }

    fn point(
        &mut self,
        phase: char,
        track: Track,
        name: &str,
        at: Time,
        extra: &str,
    ) -> io::Result<()> {
        self.write(phase, track, name, format_args!("\"ts\":{},{extra}", micros(nanos(at))))
    }
}

impl Trace {
    /// Writes host threads, steps, annotations, timed loops and queues as tracks, with an arrow for each wait list entry.
    pub fn write_perfetto(&self, mut out: impl Write) -> io::Result<()> {
        writeln!(out, "{{\"generator\":\"cmdsim\",\"displayTimeUnit\":\"ns\",\"traceEvents\":[")?;
        let lanes = Lanes::of(self, (Time::ZERO, self.end));
        let mut export = PerfettoExport {
            trace: self,
            lanes: &lanes,
            events: EventWriter { out, written: false },
            last_tracks: [vec![self.threads.len() as u32], vec![0; self.gpus()]].concat(),
            command_tracks: vec![None; self.records.len()],
        };
        export.names()?;
        for lane in &lanes.lanes {
            match lane.kind {
                LaneKind::Host => export.thread(lane)?,
                LaneKind::Steps | LaneKind::Annotations | LaneKind::Loops => export.ranges(lane)?,
                LaneKind::Queues => export.queue(lane)?,
                LaneKind::Engines => export.switches(lane)?,
                LaneKind::Path | LaneKind::Events | LaneKind::Units => {}
            }
        }
        export.signals()?;
        export.arrows()?;
        export.meetings()?;
        writeln!(export.events.out, "]}}")
    }
}

struct PerfettoExport<'a, W> {
    trace: &'a Trace,
    lanes: &'a Lanes,
    events: EventWriter<W>,
    /// Of the host and of each GPU.
    last_tracks: Vec<u32>,
    command_tracks: Vec<Option<Track>>,
}

impl<'a, W: Write> PerfettoExport<'a, W> {
    fn names(&mut self) -> io::Result<()> {
        let (trace, program) = (self.trace, &self.trace.program);
        let model = trace.gpu_name().unwrap_or("GPU");
        let gpus = (0..trace.gpus()).map(|gpu| match (trace.gpus(), trace.gpu_name()) {
            (1, _) => model.to_owned(),
            (_, Some(model)) => format!("GPU {gpu} ({model})"),
            (_, None) => format!("GPU {gpu}"),
        });
        for (process, name) in (HOST..).zip(std::iter::once("Host".to_owned()).chain(gpus)) {
            self.events.name(Track { process, thread: 0 }, "process_name", &name)?;
        }
        (0..trace.threads.len() as u32)
            .map(ThreadId)
            .filter(|&id| id != program.callback_thread() || !trace.firings.is_empty())
            .try_for_each(|id| self.events.name(id.into(), "thread_name", program.thread_name(id)))
    }

    /// Each bar's track. The slices of one track must not cross, so each row gets its own.
    fn tracks(&mut self, process: u32, name: &str, rows: Rows) -> io::Result<Vec<Track>> {
        let last = &mut self.last_tracks[(process - HOST) as usize];
        let first = std::mem::replace(last, *last + rows.count as u32) + 1;
        let track = |row: u32| Track { process, thread: first + row };
        (0..rows.count as u32)
            .try_for_each(|row| self.events.name(track(row), "thread_name", name))?;
        Ok(rows.of.into_iter().map(track).collect())
    }

    fn command(&self, bar: &Bar) -> Option<Command<'a>> {
        self.trace.command_of(bar.event()?)
    }

    fn thread(&mut self, lane: &Lane) -> io::Result<()> {
        let Some(track) = lane.thread.map(Track::from) else { return Ok(()) };
        for bar in &lane.bars {
            let (span, label) = ((bar.start, bar.end), self.lanes.label(bar).unwrap_or("Work"));
            match (bar.role, self.command(bar)) {
                (BarRole::HostWork, _) => {
                    self.events.slice(track, label, "work", span, &json!({}))?
                }
                (BarRole::HostWait, _) => {
                    let args = bar.event().map_or(
                        json!({}),
                        |cause| json!({ "ended by": self.trace.name_of(cause) }),
                    );
                    self.events.slice(track, label, "wait", span, &args)?;
                }
                // Slices nest, so a call is written whole, around any wait in it.
                (BarRole::Call, Some(command)) if bar.start == command.queued() => {
                    let name = format!("enqueue {}", command.name());
                    self.events.slice(track, &name, "call", command.call(), &json!({}))?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn ranges(&mut self, lane: &Lane) -> io::Result<()> {
        let rows = match lane.kind {
            LaneKind::Annotations => Rows { of: vec![0; lane.bars.len()], count: 1 },
            _ => Rows::new(lane.kind, &lane.bars, Duration::ZERO),
        };
        let tracks = self.tracks(HOST, &format!("{}: {}", lane.kind.title(), lane.name), rows)?;
        for (bar, track) in lane.bars.iter().zip(tracks).filter(|(bar, _)| bar.is_solid()) {
            let (name, category) = match self.lanes.label(bar) {
                Some(name) => (name.to_owned(), "range"),
                None => (bar.role.to_string(), "pass"),
            };
            self.events.slice(track, &name, category, (bar.start, bar.end), &json!({}))?;
        }
        Ok(())
    }

    fn queue(&mut self, lane: &Lane) -> io::Result<()> {
        let rows = Rows::new(lane.kind, &lane.bars, Duration::ZERO);
        let (tracks, mut first) = (self.tracks(process_of(lane), &lane.name, rows)?, 0);
        for own in lane.bars.chunk_by(same_subject) {
            let track = tracks[first];
            first += own.len();
            let Some(command) = self.command(&own[0]) else { continue };
            self.command_tracks[command.id().index()] = Some(track);
            let args = json!({
                "name": command.name(),
                "status": command.status().to_string(),
                "queued_ns": Ns::from(command.queued()),
                "flushed_ns": command.flushed().map(Ns::from),
                "bytes": command.bytes(),
            });
            let mut spans: Vec<_> =
                own.iter().filter(|bar| bar.is_solid()).map(|bar| (bar.start, bar.end)).collect();
            // Its spinning is part of its run, as a profiler would show it.
            spans.dedup_by(|next, kept| (next.0 == kept.1).then(|| kept.1 = next.1).is_some());
            // One that never ran still gets a slice, to show its status.
            let end = command.finished().unwrap_or(self.trace.end);
            spans.extend(
                spans
                    .is_empty()
                    .then(|| (command.finished().and(command.started()).unwrap_or(end), end)),
            );
            for span in spans {
                self.events.slice(track, &command.title(), command.kind().into(), span, &args)?;
            }
            for bar in own.iter().filter(|bar| bar.role == BarRole::PeerWait) {
                self.events.slice(
                    track,
                    &bar.role.to_string(),
                    "wait",
                    (bar.start, bar.end),
                    &json!({}),
                )?;
            }
            for bar in own.iter().filter(|bar| bar.role == BarRole::Stopped) {
                let name = self.lanes.label(bar).unwrap_or_default();
                self.events.slice(track, name, "wait", (bar.start, bar.end), &json!({}))?;
            }
        }
        Ok(())
    }

    /// The rest of an engine's lane would count each command twice.
    fn switches(&mut self, lane: &Lane) -> io::Result<()> {
        let switches: Vec<_> =
            lane.bars.iter().filter(|bar| bar.role == BarRole::Switch).copied().collect();
        if switches.is_empty() {
            return Ok(());
        }
        let tracks = self.tracks(
            process_of(lane),
            "switches",
            Rows::new(lane.kind, &switches, Duration::ZERO),
        )?;
        for (bar, track) in switches.iter().zip(tracks) {
            let tags = self.lanes.tags[bar.tags.0 as usize];
            let args = json!({ "for": tags.context.or(tags.queue).map(|id| self.lanes.text(id)) });
            let name = self.lanes.label(bar).unwrap_or_default();
            self.events.slice(track, name, "switch", (bar.start, bar.end), &args)?;
        }
        Ok(())
    }

    fn signals(&mut self) -> io::Result<()> {
        for (id, user) in (0..).map(UserId).zip(&self.trace.users) {
            if let Some(signal) = user.signal {
                let name = format!("signal {}", self.trace.name_of(id.into()));
                self.events.point('i', signal.by.into(), &name, signal.at, "\"s\":\"t\"")?;
            }
        }
        Ok(())
    }

    /// From the last member of each exchange to start, to the others.
    fn meetings(&mut self) -> io::Result<()> {
        for (id, command) in (self.trace.edges.0.len()..).zip(self.trace.commands()) {
            let Some(last) = command.last_peer().filter(|last| last.id() != command.id()) else {
                continue;
            };
            let [from, to] = [last, command].map(|own| self.command_tracks[own.id().index()]);
            if let (Some(from), Some(to), Some(met)) = (from, to, last.started()) {
                let flow = format!("\"cat\":\"exchange\",\"id\":{id},\"bp\":\"e\"");
                self.events.point('s', from, "peers meet", met, &flow)?;
                self.events.point('f', to, "peers meet", met, &flow)?;
            }
        }
        Ok(())
    }

    /// An arrow is bound to the slices that its ends lie in.
    fn arrows(&mut self) -> io::Result<()> {
        for (id, (from, to, _)) in self.trace.edges.all().enumerate() {
            let start = |command: Command<'_>| {
                Some((self.command_tracks[command.id().index()]?, command.started()?))
            };
            if let Some((from, to)) =
                self.trace.command_of(from).and_then(start).zip(start(self.trace.at(to)))
            {
                let flow = format!("\"cat\":\"dependency\",\"id\":{id},\"bp\":\"e\"");
                self.events.point('s', from.0, "after", from.1, &flow)?;
                self.events.point('f', to.0, "after", to.1, &flow)?;
            }
        }
        Ok(())
    }
}
