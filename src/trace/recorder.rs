//! Writes a trace as a run goes. The runtime decides nothing by what is written here.

use std::collections::TryReserveError;

use cmdsim_models::{CommandId, Placed, Slowdown, Wave, WaveId};
use cmdsim_sim::{Duration, Log, Time};
use foldhash::HashMap;

use super::meetings::Meetings;
use super::records::RecordRow;
use super::sharing::SharingLog;
use super::tables::{
    Binding, CallbackRecord, Edges, Failure, Firing, FlushRecord, HostSpan, Order, PassId,
    PassRecord, Stall, ThreadLog, TimerTotals, UserRecord,
};
use super::{
    Deadlock, Detailed, Event, InstantId, Level, MaybeCommand, Outcome, Records, State, Trace, Why,
};
use crate::device::Device;
use crate::plan::Plan;
use crate::program::command::DescriptorId;
use crate::program::{StepId, ThreadId};

#[derive(Clone, Debug, Default)]
pub(crate) struct Recorder {
    records: Records,
    /// The current instant, which is the last of the records'.
    now: InstantId,
    /// Whether anything refers to it. If not, the next one takes its place.
    now_is_used: bool,
    threads: Vec<ThreadLog>,
    flushes: Vec<FlushRecord>,
    stalls: HashMap<CommandId, Stall>,
    slowdowns: HashMap<CommandId, Vec<Slowdown>>,
    waves: Vec<Wave>,
    placed: Option<Vec<Placed>>,
    pub sharing: SharingLog,
    passes: Vec<PassRecord>,
    pass_of: Vec<Option<PassId>>,
    detailed: Option<Detailed>,
}

/// How far an enqueue call has got when its command joins the queue.
pub(crate) struct EnqueueProgress {
    pub has_returned: bool,
    pub is_flushed: bool,
}

/// What the runtime adds when a run is over.
pub(crate) struct Conclusion {
    pub plan: Plan,
    pub device: Device,
    pub seed: u64,
    pub choices: Option<Log>,
    pub outcome: Outcome,
    pub end: Time,
    pub deadlock: Option<Deadlock>,
    pub users: Vec<UserRecord>,
    pub edges: Edges,
    pub failures: HashMap<CommandId, Failure>,
    pub callbacks: Vec<CallbackRecord>,
    pub firings: Vec<Firing>,
    pub timers: Option<TimerTotals>,
    pub meetings: Meetings,
}

impl Recorder {
    pub fn new(threads: usize, level: Level) -> Self {
        Self {
            records: Records { rows: Vec::new(), instants: vec![Time::ZERO] },
            threads: vec![ThreadLog::default(); threads],
            placed: (level >= Level::Placement).then(Vec::new),
            detailed: (level >= Level::Order).then(Detailed::default),
            ..Self::default()
        }
    }

    pub fn reserve(&mut self, commands: usize) -> Result<(), TryReserveError> {
        // Most commands end at an instant of their own, and a short table is copied each time that it grows.
        self.records.instants.try_reserve(commands.min(1 << 20))?;
        self.records.rows.try_reserve_exact(commands)
    }

    #[inline(always)]
    pub fn advance_to(&mut self, time: Time) {
        if std::mem::take(&mut self.now_is_used) {
            self.records.instants.push(time);
            self.now.0 += 1;
        } else {
            self.records.instants[self.now.0 as usize] = time;
        }
    }

    /// The current instant, to be passed to [`queued`](Self::queued) later.
    #[inline(always)]
    pub fn now(&mut self) -> InstantId {
        self.now_is_used = true;
        self.now
    }

    #[inline(always)]
    fn row(&mut self, id: CommandId) -> (&mut RecordRow, InstantId) {
        let now = self.now();
        (&mut self.records.rows[id.index()], now)
    }

    /// Adds the next command, whose call began at `called`.
    #[inline(always)]
    pub fn queued(
        &mut self,
        descriptor: DescriptorId,
        called: InstantId,
        (cause, why): (Event, Why),
        EnqueueProgress { has_returned, is_flushed }: EnqueueProgress,
    ) {
        const NEVER: InstantId = InstantId::NEVER;
        let now = self.now();
        self.records.rows.push(RecordRow {
            queued: called,
            returned: if has_returned { now } else { NEVER },
            flushed: if is_flushed { now } else { NEVER },
            released: NEVER,
            started: NEVER,
            finished: NEVER,
            completed: NEVER,
            descriptor,
            cause,
            behind: MaybeCommand::NONE,
            state: if is_flushed { State::Flushed } else { State::Queued },
            why,
        });
    }

    #[inline(always)]
    pub fn returned(&mut self, id: CommandId) {
        let (row, now) = self.row(id);
        row.returned = now;
    }

    /// `launch_sets_release` if no prerequisite so far holds it beyond its launch latency.
    #[inline(always)]
    pub fn flushed(&mut self, id: CommandId, launch_sets_release: bool) {
        let (row, now) = self.row(id);
        (row.flushed, row.state) = (now, State::Flushed);
        row.why = if launch_sets_release { Why::Launch } else { row.why };
    }

    /// Notes the prerequisite that sets a command's earliest start so far.
    #[inline(always)]
    pub fn held_by(&mut self, id: CommandId, cause: Event, why: Why) {
        let row = &mut self.records.rows[id.index()];
        (row.cause, row.why) = (cause, why);
    }

    #[inline(always)]
    pub fn released(&mut self, id: CommandId) {
        let (row, now) = self.row(id);
        row.released = now;
    }

    #[inline(always)]
    pub fn started(&mut self, id: CommandId, behind: MaybeCommand) {
        let (row, now) = self.row(id);
        (row.started, row.state, row.behind) = (now, State::Started, behind);
    }

    #[inline(always)]
    pub fn ended(&mut self, id: CommandId, state: State) {
        let (row, now) = self.row(id);
        (row.finished, row.state) = (now, state);
    }

    /// The host has learnt of a command's end. Only the first time counts.
    #[inline(always)]
    pub fn completed(&mut self, id: CommandId) {
        let (row, now) = self.row(id);
        row.completed.0 = row.completed.0.min(now.0);
    }

    pub fn stalled(&mut self, id: CommandId, stall: Stall) {
        self.stalls.insert(id, stall);
    }

    pub fn slowed(&mut self, id: CommandId, slowdown: Slowdown) {
        self.slowdowns.entry(id).or_default().push(slowdown);
    }

    pub fn flush(&mut self, flush: FlushRecord) {
        self.flushes.push(flush);
    }

    pub fn wave(&mut self, wave: Wave) -> WaveId {
        self.waves.push(wave);
        WaveId(self.waves.len() as u32 - 1)
    }

    pub fn prolong_wave(&mut self, wave: WaveId, end: Time) {
        self.waves[wave.0 as usize].end = end;
    }

    pub fn discard_wave(&mut self, wave: WaveId, now: Time) {
        let wave = &mut self.waves[wave.0 as usize];
        (wave.end, wave.is_discarded) = (now, true);
    }

    pub fn placed(&mut self, placed: Placed) {
        self.placed.get_or_insert_default().push(placed);
    }

    pub fn span(&mut self, thread: ThreadId, span: HostSpan) {
        self.threads[thread.index()].spans.push(span);
    }

    pub fn thread_end(&mut self, thread: ThreadId, end: Time) {
        self.threads[thread.index()].end = Some(end);
    }

    pub fn pass(&mut self, pass: PassRecord) -> PassId {
        self.passes.push(pass);
        PassId(self.passes.len() as u32 - 1)
    }

    pub fn pass_done(&mut self, pass: PassId, at: Time) {
        self.passes[pass.0 as usize].steps_done = at.into();
    }

    /// The pass that the latest command is in.
    pub fn pass_of_command(&mut self, pass: Option<PassId>) {
        self.pass_of.push(pass);
    }

    #[inline]
    pub fn order(&mut self, thread: ThreadId, step: StepId, entry: Order) {
        if let Some(detailed) = &mut self.detailed {
            detailed.order.push((thread, step, entry));
        }
    }

    pub fn binding(&mut self, binding: Binding) {
        if let Some(detailed) = &mut self.detailed {
            detailed.bindings.push(binding);
        }
    }

    /// For the queries of a [`Context`](crate::Context), which reads the trace while it is being made.
    pub fn so_far(&self) -> (&Records, &[Binding]) {
        (&self.records, self.detailed.as_ref().map_or(&[], |detailed| &detailed.bindings))
    }

    /// What the threads have done and learnt, if that is recorded. An exploration keeps runs apart by it.
    pub fn detailed(&self) -> Option<&Detailed> {
        self.detailed.as_ref()
    }

    /// Those of timed kernels are told of as they end.
    fn sort_waves(&mut self) {
        let Some(placed) =
            self.placed.as_mut().filter(|_| !self.waves.is_sorted_by_key(|wave| wave.start))
        else {
            return;
        };
        let mut waves: Vec<(usize, Wave)> = self.waves.drain(..).enumerate().collect();
        waves.sort_by_key(|(_, wave)| wave.start);
        let mut new_ids = vec![WaveId(0); waves.len()];
        (0..).zip(&waves).for_each(|(new, &(old, _))| new_ids[old] = WaveId(new));
        placed.iter_mut().for_each(|spot| spot.wave = new_ids[spot.wave.0 as usize]);
        placed.sort_by_key(|spot| spot.wave.0);
        self.waves.extend(waves.into_iter().map(|(_, wave)| wave));
    }

    pub fn finish(mut self, last: Conclusion) -> Trace {
        self.sort_waves();
        // A run that was cut off may have ended within a span.
        for span in self.threads.iter_mut().filter_map(|thread| thread.spans.last_mut()) {
            span.end = span.end.min(last.end);
        }
        Trace {
            program: last.plan.program.clone(),
            sharing: self.sharing.finish(&last.plan),
            warm_up: Duration::ZERO,
            device: last.device,
            plan: last.plan,
            seed: last.seed,
            choices: last.choices,
            outcome: last.outcome,
            end: last.end,
            deadlock: last.deadlock,
            records: self.records,
            users: last.users,
            edges: last.edges,
            failures: last.failures,
            threads: self.threads,
            flushes: self.flushes,
            stalls: self.stalls,
            slowdowns: self.slowdowns,
            waves: self.waves,
            placed: self.placed,
            passes: self.passes,
            pass_of: self.pass_of,
            callbacks: last.callbacks,
            firings: last.firings,
            timers: last.timers,
            meetings: last.meetings,
            detailed: self.detailed,
            ordinals: Default::default(),
        }
        .blame_untimed_holders()
    }
}
