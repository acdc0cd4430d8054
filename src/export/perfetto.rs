//! The Chrome trace format, which Perfetto opens.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, Write};

use cmdsim_models::SwitchKind;
use cmdsim_sim::{Duration, Time};
use serde_json::{Value, json};

use crate::analysis::report::Ns;
use crate::program::ThreadId;
use crate::trace::sharing::{Setback, SetbackCause};
use crate::trace::tables::Activity;
use crate::trace::{Command, Trace, UserId};

const HOST: u32 = 1;
const DEVICE: u32 = 2;

#[derive(Clone, Copy)]
struct Track {
    process: u32,
    thread: u32,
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
    /// Writes host threads and queues as tracks, with an arrow for each wait list entry.
    pub fn write_perfetto(&self, mut out: impl Write) -> io::Result<()> {
        writeln!(out, "{{\"generator\":\"cmdsim\",\"displayTimeUnit\":\"ns\",\"traceEvents\":[")?;
        let mut events = EventWriter { out, written: false };
        events.name(Track { process: HOST, thread: 0 }, "process_name", "Host")?;
        let gpu = self.gpu_name().unwrap_or("GPU");
        events.name(Track { process: DEVICE, thread: 0 }, "process_name", gpu)?;
        self.write_host(&mut events)?;
        let tracks = self.write_queues(&mut events)?;
        for (id, (from, to, _)) in self.edges.all().enumerate() {
            let from = self
                .command_of(from)
                .and_then(|from| Some((tracks[from.id().index()]?, from.started()?)));
            if let (Some(from), Some(track), Some(start)) =
                (from, tracks[to.index()], self.at(to).started())
            {
                let flow = format!("\"cat\":\"dependency\",\"id\":{id},\"bp\":\"e\"");
                events.point('s', from.0, "after", from.1, &flow)?;
                events.point('f', track, "after", start, &flow)?;
            }
        }
        writeln!(events.out, "]}}")
    }

    fn write_host(&self, events: &mut EventWriter<impl Write>) -> io::Result<()> {
        let track = |thread: ThreadId| Track { process: HOST, thread: thread.0 + 1 };
        for (id, thread) in (0..).map(ThreadId).zip(&self.threads) {
            if id != self.program.callback_thread() || !self.firings.is_empty() {
                events.name(track(id), "thread_name", self.program.thread_name(id))?;
            }
            for span in &thread.spans {
                let (name, category) = match span.activity {
                    Activity::Work => ("Work".to_owned(), "work"),
                    Activity::Blocked(call) => (format!("{call:?}"), "wait"),
                    Activity::TimedOut => ("Wait (timed out)".to_owned(), "wait"),
                    Activity::Sleep(_) | Activity::Idle(_) => continue,
                };
                let args = span
                    .cause
                    .map_or(json!({}), |cause| json!({ "ended by": self.name_of(cause) }));
                let name = self
                    .program
                    .label_of(span.step)
                    .filter(|_| category == "work")
                    .unwrap_or(&name);
                events.slice(track(id), name, category, (span.start, span.end), &args)?;
            }
        }
        for command in self.commands() {
            let call = (command.queued(), command.record().returned.get().unwrap_or(self.end));
            if call.0 < call.1 {
                let name = format!("enqueue {}", command.name());
                events.slice(track(command.thread_id()), &name, "call", call, &json!({}))?;
            }
        }
        for (id, user) in (0..).map(UserId).zip(&self.users) {
            if let Some(signal) = user.signal {
                let name = format!("signal {}", self.name_of(id.into()));
                events.point('i', track(signal.by), &name, signal.at, "\"s\":\"t\"")?;
            }
        }
        Ok(())
    }

    /// Returns each command's track. Slices of one track must not cross, so a queue may get several.
    fn write_queues(&self, events: &mut EventWriter<impl Write>) -> io::Result<Vec<Option<Track>>> {
        let shown =
            |command: Command<'_>| command.started().or(command.finished()).unwrap_or(self.end);
        let mut commands: Vec<_> = self.commands().collect();
        commands.sort_by_key(|&command| (command.record().queue, shown(command)));
        let (mut tracks, mut made) = (vec![None; commands.len()], 0);
        for queue in commands.chunk_by(|a, b| a.record().queue == b.record().queue) {
            let mut free = BinaryHeap::<Reverse<(Time, u32)>>::new();
            for &command in queue {
                let span = (shown(command), command.finished().unwrap_or(self.end));
                let is_free = free.peek().is_some_and(|Reverse((at, _))| *at <= span.0);
                let reused =
                    is_free.then(|| free.pop()).flatten().map(|Reverse((_, thread))| thread);
                made += u32::from(reused.is_none());
                let track = Track { process: DEVICE, thread: reused.unwrap_or(made) };
                if reused.is_none() {
                    events.name(track, "thread_name", command.queue())?;
                }
                free.push(Reverse((span.1, track.thread)));
                tracks[command.id().index()] = Some(track);
                let args = json!({
                    "name": command.name(),
                    "status": command.status().to_string(),
                    "queued_ns": Ns::from(command.queued()),
                    "flushed_ns": command.flushed().map(Ns::from),
                    "bytes": command.bytes(),
                });
                if !command.was_stopped() {
                    events.slice(track, &command.title(), command.kind().into(), span, &args)?;
                    continue;
                }
                for span in command.intervals() {
                    events.slice(track, &command.title(), command.kind().into(), span, &args)?;
                }
                for Setback { start, end, cause } in command.setbacks_after_start() {
                    let name = match cause {
                        SetbackCause::Turn(_) => {
                            format!("waits for context {}", self.culprit(cause))
                        }
                        SetbackCause::Preempted(_) => {
                            format!("preempted by {}", self.culprit(cause))
                        }
                        SetbackCause::Switch(_) | SetbackCause::LostWork(_) => continue,
                    };
                    events.slice(track, &name, "wait", (start, end), &json!({}))?;
                }
            }
        }
        let mut switches: Vec<_> =
            self.switches().filter(|switch| switch.start < switch.end.min(self.end)).collect();
        switches.sort_by_key(|switch| switch.start);
        // Partitions can switch at the same time, and each then needs a track.
        let mut free = Vec::<Time>::new();
        for switch in switches {
            let row = free.iter().position(|&at| at <= switch.start).unwrap_or(free.len());
            let track = Track { process: DEVICE, thread: made + 1 + row as u32 };
            if row == free.len() {
                events.name(track, "thread_name", "switches")?;
                free.push(Time::ZERO);
            }
            free[row] = switch.end;
            let args = json!({ "for": self.program.context_name(switch.queue).filter(|_| switch.kind == SwitchKind::Context).unwrap_or(&self.program[switch.queue].name) });
            events.slice(
                track,
                self.culprit(SetbackCause::Switch(switch.kind)),
                "switch",
                (switch.start, switch.end.min(self.end)),
                &args,
            )?;
        }
        Ok(tracks)
    }
}
