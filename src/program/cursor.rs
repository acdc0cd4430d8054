//! Walks a program one call at a time, so that loops are never unrolled in memory.

use std::ops::Range;

use cmdsim_models::{QueueId, unknown};
use cmdsim_sim::Duration;

use super::command::{Body, CommandStep, Detail, Details, Extras, Length};
use super::op::{Cost, Enqueue, Op, Release};
use super::value::{Pass, Span, Value};
use super::{Instance, Program, Reference, Repeat, Step, StepId, SyncCall, SyncStep, ThreadId};
use crate::input::Fault;

/// What all the cursors of one run share.
#[derive(Debug)]
pub(crate) struct Tally {
    seed: u64,
    /// How often each step has run.
    runs: Vec<u32>,
    /// For each queue, the latest command moved aside that its next command must wait for.
    aside: Vec<Option<Instance>>,
}

impl Tally {
    pub fn new(program: &Program, seed: u64) -> Self {
        Self { seed, runs: vec![0; program.steps.len()], aside: vec![None; program.queues.len()] }
    }
}

#[derive(Clone, Copy, Debug)]
struct Frame {
    step: StepId,
    end: StepId,
    times: u32,
    phase: Phase,
    next_release: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Starting,
    InBody,
    Ended,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Cursor {
    /// The steps still to run.
    steps: Range<u32>,
    frames: Vec<Frame>,
    /// The index of every enclosing loop, those around a callback's registration included.
    pub indices: Vec<u64>,
    /// For a callback: how often the steps that it names had run when it was registered.
    captured: Vec<(StepId, u32)>,
    /// The events that the latest call names.
    pub named: Vec<Instance>,
}

impl Cursor {
    pub fn new(program: &Program, thread: ThreadId) -> Self {
        Self { steps: program.threads[thread.index()].steps.clone(), ..Self::default() }
    }

    /// A cursor over the body of the callback that this one has just yielded.
    pub fn fork(&self, program: &Program, tally: &Tally, callback: StepId) -> Self {
        let Step::Callback { end, captures, .. } = &program.steps[callback.index()] else {
            unreachable!("{callback:?} is not a callback");
        };
        Self {
            steps: callback.0 + 1..end.0,
            indices: self.indices.clone(),
            captured: captures.iter().map(|&step| (step, self.runs(tally, step))).collect(),
            ..Self::default()
        }
    }

    fn runs(&self, tally: &Tally, step: StepId) -> u32 {
        let captured = self.captured.iter().find(|(known, _)| *known == step);
        captured.map_or(tally.runs[step.index()], |&(_, runs)| runs)
    }

    fn is_in_last_pass(&self) -> bool {
        self.frames
            .iter()
            .zip(&self.indices)
            .all(|(frame, index)| index + 1 == u64::from(frame.times))
    }

    /// The next call, or `None` at the end. Details that vary by pass are added to `details`.
    pub fn next(
        &mut self,
        program: &Program,
        tally: &mut Tally,
        details: &mut Details,
    ) -> Result<Option<(StepId, Op)>, Fault> {
        self.named.clear();
        loop {
            if self
                .frames
                .last()
                .is_some_and(|f| f.phase != Phase::InBody || f.end.0 == self.steps.start)
            {
                match self.turn_loop(program, tally)? {
                    Some(call) => return Ok(Some(call)),
                    None => continue,
                }
            }
            let Some(step) = self.steps.next().map(StepId) else { return Ok(None) };
            if let Some(op) = self.step(program, tally, details, step)? {
                tally.runs[step.index()] += 1;
                return Ok(Some((step, op)));
            }
        }
    }

    /// Moves the innermost loop on: into a pass, out of one, or past its end.
    fn turn_loop(
        &mut self,
        program: &Program,
        tally: &mut Tally,
    ) -> Result<Option<(StepId, Op)>, Fault> {
        let (Some(frame), Some(&index)) = (self.frames.last_mut(), self.indices.last()) else {
            unreachable!("a loop is running");
        };
        let Step::Repeat(repeat) = &program.steps[frame.step.index()] else {
            unreachable!("frames are loops");
        };
        match frame.phase {
            Phase::InBody => {
                frame.phase = Phase::Ended;
                Ok(repeat.is_timed().then_some((frame.step, Op::EndPass)))
            }
            Phase::Ended => {
                frame.phase = Phase::Starting;
                self.indices.pop();
                self.indices.push(index + 1);
                Ok(None)
            }
            Phase::Starting if index == u64::from(frame.times) => {
                self.steps.start = frame.end.0;
                self.frames.pop();
                self.indices.pop();
                Ok(None)
            }
            Phase::Starting => {
                frame.phase = Phase::InBody;
                self.steps.start = frame.step.0 + 1;
                if !repeat.is_timed() {
                    return Ok(None);
                }
                let runs = &mut tally.runs[frame.step.index()];
                let pass = Pass { indices: &self.indices, seed: tally.seed, ordinal: *runs };
                *runs += 1;
                Ok(Some((frame.step, Op::Release(frame.release(repeat, index as u32, pass)?))))
            }
        }
    }

    fn step(
        &mut self,
        program: &Program,
        tally: &mut Tally,
        details: &mut Details,
        id: StepId,
    ) -> Result<Option<Op>, Fault> {
        let step = &program.steps[id.index()];
        match step {
            Step::Command(CommandStep { after: names, .. })
            | Step::Signal { event: names, .. }
            | Step::Callback { event: names, .. } => self.resolve(program, tally, id, names)?,
            Step::Sync(sync) => self.resolve(program, tally, id, &sync.events)?,
            _ => {}
        }
        let ordinal = tally.runs[id.index()];
        let pass = Pass { indices: &self.indices, seed: tally.seed, ordinal };
        Ok(Some(match step {
            Step::Command(command) => {
                let instance = Instance { step: id, ordinal };
                let mut enqueue = program.enqueue(command, instance, pass, details)?;
                if let Some(side) = program[enqueue.queue].side {
                    let moved = &mut tally.aside[enqueue.queue.index()];
                    if command.extras.as_ref().is_some_and(|extras| extras.aside) {
                        *moved = Some(instance);
                        enqueue.queue = side;
                    } else {
                        self.named.extend(moved.take());
                    }
                }
                Op::Enqueue(enqueue)
            }
            Step::Work(time) => Op::Work(time.get(pass)?),
            Step::UserEvent => Op::UserEvent,
            Step::Signal { .. } if self.named.is_empty() => return Ok(None),
            Step::Signal { error, .. } => Op::Signal { error: error.map(|code| code.0) },
            Step::Sync(sync) if sync.only_in_last_pass && !self.is_in_last_pass() => Op::Flush {
                queue: None,
                cost: Cost { call_time: Some(Duration::ZERO), latency: None },
            },
            Step::Sync(sync) => {
                let op = program.sync(sync, pass)?;
                if let Op::Finish { queue: Some(queue), .. } = op {
                    self.named.extend(tally.aside[queue.index()]);
                }
                op
            }
            Step::Callback { on, end, .. } => {
                self.steps.start = end.0;
                if self.named.is_empty() {
                    return Ok(None);
                }
                Op::Callback { on: *on }
            }
            Step::Timer { category, queue } => {
                Op::Timer { category: *category, queue: program.queue(queue, pass.indices)? }
            }
            Step::Repeat(repeat) => {
                let times = repeat.times.get(&self.indices)?.0;
                let (phase, next_release) = (Phase::Starting, Duration::ZERO);
                self.frames.push(Frame { step: id, end: repeat.end, times, phase, next_release });
                self.indices.push(0);
                return Ok(None);
            }
            Step::Faulty => unreachable!("a faulty program was run"),
        }))
    }

    fn resolve(
        &mut self,
        program: &Program,
        tally: &Tally,
        from: StepId,
        names: &Range<u32>,
    ) -> Result<(), Fault> {
        for reference in program.references(names) {
            let latest = |step| {
                self.runs(tally, step).checked_sub(1).map(|ordinal| Instance { step, ordinal })
            };
            let instance = match reference {
                Reference::Latest(step) => latest(*step),
                Reference::Exact(instance) => Some(*instance),
                Reference::Pass(step, pass) => pass.read(&self.indices, |text| step.pass(text))?,
                Reference::Computed(name) => name.read(&self.indices, |text| {
                    let (name, pass) =
                        text.split_once('#').map_or((text, None), |(n, p)| (n, Some(p)));
                    let step = *program.step_ids.get(name).ok_or_else(|| {
                        unknown(
                            "event",
                            name,
                            (0..)
                                .map(StepId)
                                .take(program.steps.len())
                                .filter_map(|s| program.name_of(s)),
                        )
                    })?;
                    match pass {
                        Some(pass) => step.pass(pass),
                        None if program[step].looped => Ok(latest(step)),
                        None => Ok(Some(Instance { step, ordinal: 0 })),
                    }
                })?,
            };
            if let Some(instance) = instance
                && instance.ordinal >= tally.runs[instance.step.index()]
                && program[instance.step].thread == program[from].thread
            {
                let name = program.instance_name(instance).unwrap_or_default();
                let message = format!("{name:?} does not exist yet when this step runs");
                return Err(program[from]
                    .place
                    .fault(message)
                    .help("name an earlier command or pass"));
            }
            self.named.extend(instance);
        }
        Ok(())
    }
}

impl Frame {
    fn release(&mut self, repeat: &Repeat, index: u32, pass: Pass<'_>) -> Result<Release, Fault> {
        let get = |span: &Option<Span>| Span::get_optional(span.as_ref(), pass);
        if index == 0 {
            self.next_release = get(&repeat.offset)?.unwrap_or_default();
        }
        let every = get(&repeat.every)?;
        let at = (index == 0 || every.is_some()).then_some(self.next_release);
        self.next_release += every.unwrap_or_default();
        Ok(Release { index, at, deadline: get(&repeat.deadline)? })
    }
}

impl StepId {
    /// The instance that the text after `#` names; nothing while it is negative.
    pub fn pass(self, text: &str) -> Result<Option<Instance>, String> {
        match text.trim().parse::<i64>().map(|pass| (pass, u32::try_from(pass))) {
            Ok((_, Ok(ordinal))) => Ok(Some(Instance { step: self, ordinal })),
            Ok((..0, _)) => Ok(None),
            _ => Err(format!(
                "a pass is a whole number, as in \"name#3\" or \"name#{{i - 1}}\", not {text:?}"
            )),
        }
    }
}

impl Program {
    pub fn queue(&self, queue: &Value<QueueId>, indices: &[u64]) -> Result<QueueId, Fault> {
        match queue {
            Value::Constant(queue) => Ok(*queue),
            Value::Computed(name) => name.read(indices, |name| self.find_queue(name)),
        }
    }

    fn enqueue(
        &self,
        command: &CommandStep,
        instance: Instance,
        pass: Pass<'_>,
        details: &mut Details,
    ) -> Result<Enqueue, Fault> {
        let mut enqueue = Enqueue {
            kind: command.kind,
            queue: self.queue(&command.queue, pass.indices)?,
            length: command.length.get(pass)?,
            detail: command.detail,
            fault: if self.faults.is_empty() { None } else { self.faults.get(&instance).copied() },
        };
        let Some(Extras { detail, scale, .. }) = command.extras.as_deref() else {
            return Ok(enqueue);
        };
        if let Some(plan) = detail {
            enqueue.detail = details.intern(plan.get(pass)?);
        }
        if let Some(factor) = *scale {
            enqueue.length = Length(enqueue.length.time().scaled(factor).as_ps());
            if let detail @ Detail { body: Body::Task(kernels, names), .. } =
                &details[enqueue.detail]
            {
                let scaled = kernels.iter().map(|&kernel| cmdsim_models::Kernel {
                    time: kernel.time.scaled(factor),
                    ..kernel
                });
                let body = Body::Task(scaled.collect(), names.clone());
                enqueue.detail = details.intern(Detail { body, ..detail.clone() });
            }
        }
        Ok(enqueue)
    }

    fn sync(&self, sync: &SyncStep, pass: Pass<'_>) -> Result<Op, Fault> {
        let queue = sync.queue.as_ref().map(|queue| self.queue(queue, pass.indices)).transpose()?;
        let replay = sync.replay.get(pass)?;
        let cost = Cost { call_time: replay.call_time, latency: replay.latency };
        Ok(match &sync.call {
            SyncCall::Flush => Op::Flush { queue, cost },
            SyncCall::Finish => Op::Finish { queue, cost },
            SyncCall::Wait { timeout } => {
                Op::Wait { timeout: Span::get_optional(timeout.as_ref(), pass)?, cost }
            }
            // A draw may come out as zero.
            SyncCall::Poll { every } => {
                Op::Poll { every: every.get(pass)?.max(Duration::from_ps(1)) }
            }
        })
    }
}
