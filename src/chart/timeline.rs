//! A trace as lanes: host threads, timed loops, user events, queues and engines.

use cmdsim_models::QueueId;
use cmdsim_sim::{Duration, Time};

use super::figure::{Arrow, Bar, Figure, Label, Lane, Mark, Section, fold, window};
use super::frame::Symbol;
use super::legend::{
    FLUSHED, HOST_WAITS, PAUSED, QUEUED, SPINNING, STUCK, colour_of_command, legend,
};
use super::scene::Colour;
use super::style::{INK, SAND, SKY, SLATE, VERMILION, YELLOW, paler};
use crate::input::count;
use crate::program::ThreadId;
use crate::trace::tables::{Activity, UserRecord};
use crate::trace::{Command, Event, Outcome, Trace, UserId, Why};

/// Up to this many commands in view get a row each.
const MOST_ROWS: usize = 26;
/// Of the turns of other contexts that one command waits through. Later ones show as any other wait.
const MOST_TURNS: usize = 64;
const MOST_ARROWS: usize = 40;
/// With more commands in view than this, no bar is wide enough for text.
const MOST_LABELS: usize = 20_000;

/// A figure with a trace's heading and window, and no lanes yet.
pub(super) fn blank(trace: &Trace, from: Option<Time>, to: Option<Time>) -> Figure {
    let makespan = trace.makespan();
    // A deadlock lasts for ever, which a little room after it suggests.
    let after =
        if trace.outcome == Outcome::Deadlock { makespan.scaled(0.15) } else { Duration::ZERO };
    let mut facts = format!(
        "{} on {}, makespan {makespan}",
        count(trace.records.len(), "command"),
        trace.device_title()
    );
    for (key, value) in trace.device.overrides.iter().chain(&trace.program.params) {
        facts += &format!(", {key}={value}");
    }
    if let Some(own) = trace.communication() {
        facts += &format!(", {} of {} of communication exposed", own.exposed_ns.0, own.busy_ns.0);
    }
    let cut = match trace.outcome {
        Outcome::Deadlock => Some((trace.end, VERMILION)),
        Outcome::Stopped => Some((trace.end, SLATE)),
        Outcome::Finished | Outcome::Failed => None,
    };
    Figure {
        title: trace.name().to_owned(),
        captions: std::iter::once(facts)
            .chain(trace.deadlock().map(|d| d.message().replacen('d', "D", 1)))
            .collect(),
        window: window(from, to, trace.end + after),
        cut,
        legend: legend(),
        ..Figure::default()
    }
}

/// Adds one trace's lanes to a figure.
pub(super) struct Lanes<'a> {
    pub trace: &'a Trace,
    pub figure: &'a mut Figure,
    visible: Vec<Command<'a>>,
    pub colour: fn(Command<'_>) -> Colour,
    /// Whether a kernel with a row of its own shows the time that it lost to others.
    pub shows_losses: bool,
    /// For each command, whether to outline it.
    pub outlined: Vec<bool>,
}

impl<'a> Lanes<'a> {
    pub fn new(trace: &'a Trace, figure: &'a mut Figure) -> Self {
        let (from, to) = figure.window;
        // One that only waits throughout the window would take a row and show nothing.
        let is_visible = |command: &Command<'_>| {
            let start = command.started().or(command.finished()).unwrap_or(command.queued());
            start <= to && command.finished().is_none_or(|end| end >= from)
        };
        let visible = trace.commands().filter(is_visible).collect();
        Self {
            trace,
            figure,
            visible,
            colour: colour_of_command,
            shows_losses: false,
            outlined: Vec::new(),
        }
    }

    pub fn add_all(&mut self) {
        let host = self.host();
        self.section("Host", host);
        let loops = self.loops();
        self.section("Timed loops", loops);
        let users = self.user_events();
        self.section("User events", users);
        self.add_queues();
        let engines = self.engines();
        self.section("Engines", engines);
        self.add_arrows();
    }

    pub fn section(&mut self, title: &str, lanes: Vec<Lane>) {
        self.figure.sections.push(Section { title: title.to_owned(), lanes });
    }

    /// Where something that never ended is drawn to.
    fn horizon(&self) -> Time {
        if self.trace.outcome == Outcome::Deadlock {
            self.figure.window.1.max(self.trace.end)
        } else {
            self.trace.end
        }
    }

    fn text(&mut self, text: impl FnOnce() -> String) -> Label {
        if self.visible.len() > MOST_LABELS {
            return Label::None;
        }
        self.figure.texts.push(text());
        Label::Text(self.figure.texts.len() as u32 - 1)
    }

    pub fn host(&mut self) -> Vec<Lane> {
        let trace = self.trace;
        let mut calls = vec![Vec::new(); trace.threads.len()];
        for command in trace.commands() {
            calls[command.thread_id().index()].push(command.queued());
        }
        let mut lanes = Vec::new();
        for (id, thread) in (0..).map(ThreadId).zip(&trace.threads) {
            let mut lane =
                Lane { name: trace.program.thread_name(id).to_owned(), ..Lane::default() };
            let mut starts = calls[id.index()].iter().copied().peekable();
            let mut reach = Time::ZERO;
            for span in thread.spans.iter().map(Some).chain([None]) {
                // Whatever no span covers is calls, which are parted where each enqueue begins.
                let until = span.map_or(thread.end.unwrap_or(trace.end), |span| span.start);
                while reach < until {
                    while starts.next_if(|&start| start <= reach).is_some() {}
                    let end = starts.peek().map_or(until, |&next| next.min(until));
                    lane.bars.push(Bar::new((reach, end), SKY, Label::None));
                    reach = end;
                }
                let Some(span) = span else { break };
                reach = span.end;
                match span.activity {
                    Activity::Work => {
                        let label = trace
                            .program
                            .label_of(span.step)
                            .filter(|_| thread.spans.len() < MOST_LABELS);
                        let label =
                            label.map_or(Label::Duration, |label| self.text(|| label.to_owned()));
                        lane.bars.push(Bar::new((span.start, span.end), SLATE, label));
                    }
                    Activity::Blocked(_) => lane.waits.push((span.start, span.end, HOST_WAITS)),
                    Activity::TimedOut => {
                        lane.waits.push((span.start, span.end, HOST_WAITS));
                        lane.mark(span.end, Symbol::Cross);
                    }
                    Activity::Sleep(_) | Activity::Idle(_) => {}
                }
            }
            if thread.end.is_none() && trace.outcome == Outcome::Deadlock {
                lane.waits.push((trace.end, self.horizon(), STUCK));
            }
            if !lane.bars.is_empty() || !lane.waits.is_empty() {
                lanes.push(lane);
            }
        }
        fold(lanes, "more thread")
    }

    fn loops(&mut self) -> Vec<Lane> {
        let lanes = self.trace.timed_loops().into_iter().map(|timed| {
            let mut lane = Lane { name: timed.name, ..Lane::default() };
            for pass in timed.passes {
                lane.bars.push(Bar::new(
                    (pass.release, pass.done.unwrap_or(self.trace.end)),
                    SAND,
                    Label::None,
                ));
                let deadline = pass.deadline.map(|time| {
                    (time, Symbol::Deadline(if pass.missed { VERMILION } else { INK }))
                });
                let marks = std::iter::once((pass.release, Symbol::Release)).chain(deadline);
                lane.marks.extend(marks.map(|(time, symbol)| Mark {
                    time,
                    symbol,
                    beside: Some(pass.release),
                }));
            }
            lane
        });
        fold(lanes.collect(), "more loop")
    }

    fn user_events(&mut self) -> Vec<Lane> {
        const MOST: usize = 8;
        let (trace, horizon) = (self.trace, self.horizon());
        // One that is signalled as it is made, like an import's hand-overs, holds nothing up.
        let is_shown = |user: &UserRecord| {
            user.signal.is_none_or(|signal| signal.at > user.created || signal.error.is_some())
        };
        let users: Vec<_> =
            (0..).map(UserId).zip(&trace.users).filter(|(_, user)| is_shown(user)).collect();
        let mut lanes = vec![Lane { name: count(users.len(), "event"), ..Lane::default() }];
        for &(id, user) in &users {
            if users.len() <= MOST {
                lanes.push(Lane { name: trace.name_of(id.into()), ..Lane::default() });
            }
            let Some(lane) = lanes.last_mut() else { break };
            lane.anchors.extend((users.len() <= MOST_ARROWS).then_some(Event::from(id)));
            lane.waits.push((
                user.created,
                user.signal.map_or(trace.end, |signal| signal.at),
                FLUSHED,
            ));
            match user.signal {
                Some(signal) if signal.error.is_some() => lane.mark(signal.at, Symbol::Cross),
                Some(signal) => lane.mark(signal.at, Symbol::Diamond(YELLOW)),
                None => lane.waits.push((
                    trace.end,
                    horizon,
                    if self.is_stuck(id.into()) { STUCK } else { FLUSHED },
                )),
            }
        }
        lanes.split_off(usize::from(users.len() <= MOST))
    }

    fn is_stuck(&self, event: Event) -> bool {
        self.trace
            .deadlock
            .as_ref()
            .is_some_and(|deadlock| deadlock.chain.iter().take(MOST_LABELS).any(|&e| e == event))
    }

    /// One for each interval in which it ran.
    fn bars(&self, command: Command<'_>, label: Label) -> Vec<Bar> {
        let is_stuck = command.finished().is_none() && self.trace.outcome == Outcome::Deadlock;
        let spin = command.spin();
        let has_failed = is_stuck && spin.is_none() && !command.was_stopped()
            || command.status().opencl_code() < 0;
        let colour = if has_failed { VERMILION } else { (self.colour)(command) };
        let outlined = self.outlined.get(command.id().index()) == Some(&true);
        let stretched =
            |end: Time| if is_stuck && end == self.trace.end { self.horizon() } else { end };
        let (from, to) = spin.map_or((Time::MAX, Time::MAX), |(from, to, _)| (from, stretched(to)));
        let mut bars = Vec::new();
        for (start, end) in command.intervals().map(|(start, end)| (start, stretched(end))) {
            let cuts = [start, from.clamp(start, end), to.clamp(start, end), end];
            let parts = [
                (cuts[0], cuts[1], colour),
                (cuts[1], cuts[2], SPINNING),
                (cuts[2], cuts[3], colour),
            ];
            let shown = parts
                .into_iter()
                .enumerate()
                .filter(|&(position, (from, to, _))| from < to || position == 0 && start == end);
            bars.extend(shown.map(|(_, (from, to, colour))| Bar {
                outlined,
                ..Bar::new((from, to), colour, label)
            }));
        }
        bars
    }

    fn add_command(&self, lane: &mut Lane, command: Command<'_>, label: Label) {
        let leaves = command.started().or(command.finished());
        let waits_until = leaves.unwrap_or(self.trace.end);
        lane.waits.push((command.queued(), command.flushed().unwrap_or(waits_until), QUEUED));
        lane.waits.extend(command.flushed().map(|flushed| (flushed, waits_until, FLUSHED)));
        if leaves.is_none() && self.trace.outcome == Outcome::Deadlock {
            lane.waits.push((self.trace.end, self.horizon(), STUCK));
        }
        let turns = command
            .setbacks_between(self.figure.window.0, self.figure.window.1)
            .into_iter()
            .map(|own| (own.start, own.end));
        let pauses = command.pauses().into_iter().map(|pause| (pause.start, pause.end));
        lane.waits
            .extend(turns.take(MOST_TURNS).chain(pauses).map(|(start, end)| (start, end, PAUSED)));
        lane.bars.extend(self.bars(command, label));
        match command.finished() {
            Some(end) if command.status().opencl_code() < 0 => lane.mark(end, Symbol::Cross),
            Some(end) if command.kind().is_marker() => lane.mark(end, Symbol::Tick),
            _ => {}
        }
        lane.anchors.extend((self.visible.len() <= MOST_LABELS).then(|| command.event()));
    }

    fn has_row_for_each(&self) -> bool {
        self.visible.len() <= MOST_ROWS
            && self.trace.program.queues.len() <= MOST_ROWS / 3
            && self.trace.passes.is_empty()
    }

    pub fn add_queues(&mut self) {
        if !self.has_row_for_each() {
            let lanes = self.queue_lanes();
            return self.section("Queues", lanes);
        }
        for (index, queue) in self.trace.program.queues.iter().enumerate() {
            let mut commands = self.visible.clone();
            commands.retain(|command| command.record().queue.index() == index);
            let rows = commands.into_iter().map(|command| self.row(command)).collect();
            let program = &self.trace.program;
            let homes = [
                program.context_name(QueueId(index as u32)).map(|name| format!(", context {name}")),
                program.partition_of(queue).map(|own| format!(", partition {}", own.name)),
            ];
            let title = if queue.name == "queue" {
                "Queue".to_owned()
            } else {
                format!("Queue {}", queue.name)
            };
            let title = homes.into_iter().flatten().fold(title, |title, home| title + &home);
            self.section(&title, rows);
        }
    }

    fn row(&mut self, command: Command<'_>) -> Lane {
        let mut lane = Lane { name: command.title(), ..Lane::default() };
        self.add_command(&mut lane, command, Label::Duration);
        let worst = command.slowdowns().iter().max_by_key(|slowdown| slowdown.lost);
        if let (true, Some(worst), [bar]) = (self.shows_losses, worst, &mut lane.bars[..]) {
            let (due, rival) = (bar.end - command.time_lost(), self.trace.at(worst.by));
            let end = std::mem::replace(&mut bar.end, due);
            let label = self.text(|| format!("+{}, most to {}", end.since(due), rival.title()));
            let lost = Bar::new((due, end), paler(bar.colour, 0.6), label);
            lane.bars.push(lost);
        }
        lane
    }

    pub fn queue_lanes(&mut self) -> Vec<Lane> {
        let queues = self.trace.program.queues.iter();
        let mut lanes: Vec<_> = queues
            .map(|q| Lane { name: q.name.clone(), has_strip: true, ..Lane::default() })
            .collect();
        for position in 0..self.visible.len() {
            let command = self.visible[position];
            let label = self.text(|| command.title());
            self.add_command(&mut lanes[command.record().queue.index()], command, label);
        }
        lanes.retain(|lane| !lane.waits.is_empty());
        fold(lanes, "more queue")
    }

    fn engines(&mut self) -> Vec<Lane> {
        let engines = self.trace.plan.topology.engines();
        let mut lanes: Vec<_> = engines
            .map(|(_, engine)| Lane { name: engine.name.to_owned(), ..Lane::default() })
            .collect();
        for position in 0..self.visible.len() {
            let command = self.visible[position];
            if let Some(engine) = command.engine() {
                let label = self.text(|| command.title());
                lanes[engine.index()].bars.extend(self.bars(command, label));
            }
        }
        for switch in self.trace.switches().filter(|switch| switch.start < switch.end) {
            let engine = self.trace.plan.queue(switch.queue).routes.engine(None);
            lanes[engine.index()].bars.push(Bar::new(
                (switch.start, switch.end.min(self.trace.end)),
                INK,
                Label::None,
            ));
        }
        lanes.into_iter().filter(|lane| !lane.bars.is_empty()).collect()
    }

    /// Every dependency if they are few; else those that really held a command back; else none.
    fn add_arrows(&mut self) {
        let (trace, (from, to)) = (self.trace, self.figure.window);
        let arrows = |only_binding: bool| -> Vec<Arrow> {
            let edges = trace.edges.all().filter_map(|(before, after, why)| {
                let record = trace.record(after);
                let (end, start) =
                    (trace.end_of(before)?, record.started.get().or(record.finished.get())?);
                let binds = record.cause == before && record.why != Why::Launch;
                let is_shown =
                    from <= end && start <= to && (binds || !only_binding && why == Why::Listed);
                is_shown.then_some(Arrow { from: (before, end), to: (after.into(), start) })
            });
            edges.take(MOST_ARROWS + 1).collect()
        };
        // Along a shared lane, a long arrow would run over the bars of other commands.
        let few = [!self.has_row_for_each(), true]
            .into_iter()
            .map(arrows)
            .find(|arrows| arrows.len() <= MOST_ARROWS);
        self.figure.arrows = few.unwrap_or_default();
    }
}
