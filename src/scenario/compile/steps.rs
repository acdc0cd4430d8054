//! The second pass: each host step, checked and typed.

use super::{Compiler, DEFAULT_INDEX, FAULT_LIMIT};
use crate::input::is_word_char;
use crate::program::stage::{Stage, TimerCategory};
use crate::program::step::{CallbackStep, Repeat, SyncCall, SyncStep};
use crate::program::value::{Count, DurationValue, QueueValue, Value};
use crate::program::{BACKGROUND_LIMIT, Reference, Step, StepId};
use crate::scenario::syntax::{Key, Kind, Node, RonStruct};

impl Compiler<'_> {
    pub(super) fn compile_steps(&mut self) {
        self.compile_block(StepId(self.entries.len() as u32));
    }

    /// Compiles on from the next step until `end`.
    fn compile_block(&mut self, end: StepId) {
        while self.program.steps.len() < end.index() {
            let id = StepId(self.program.steps.len() as u32);
            self.current = id;
            let entry = self.entries[id.index()];
            self.enter_copy(Some(entry.written_in));
            let step =
                (self.faults.len() <= FAULT_LIMIT).then(|| self.step(entry.record, entry.end));
            let step = step.flatten().unwrap_or_else(|| {
                assert!(!self.faults.is_empty(), "{id:?} was dropped without a reason");
                Step::Faulty
            });
            let runs =
                matches!(&step, Step::Repeat(r) if matches!(r.times, Value::Constant(Count(1..))));
            self.program.define(step);
            if entry.record.kind == Kind::Repeat {
                let index = self.literal(entry.record, Key::Index).unwrap_or(DEFAULT_INDEX);
                self.indices.push(index.to_owned());
                let outer = self.first_pass_runs;
                self.first_pass_runs &= runs;
                self.compile_block(entry.end);
                self.first_pass_runs = outer;
                self.indices.pop();
            }
        }
    }

    fn step(&mut self, record: &RonStruct, end: StepId) -> Option<Step> {
        let blocks = matches!(record.kind, Kind::Finish | Kind::Wait | Kind::Poll | Kind::Timer);
        self.forbid_in_callback(record, blocks);
        match record.kind {
            Kind::Work => {
                self.require(record, Key::Time, "\"100us\"");
                self.duration(record, Key::Time).map(Step::Work)
            }
            Kind::UserEvent => {
                self.require(record, Key::Name, "\"camera\"").map(|_| Step::UserEvent)
            }
            Kind::Signal => self.signal(record),
            Kind::Flush => Some(self.sync(record, SyncCall::Flush, 0..0)),
            Kind::Finish => Some(self.sync(record, SyncCall::Finish, 0..0)),
            Kind::Wait => {
                let timeout = self.duration(record, Key::Timeout);
                let field = self.require(record, Key::Events, "[\"blur\"]")?;
                if field.items().is_empty() {
                    self.report(
                        field
                            .place
                            .fault("Wait needs at least one event; Finish() waits for everything"),
                    );
                }
                let events = self.references(Some(field));
                Some(self.sync(record, SyncCall::Wait { timeout }, events))
            }
            Kind::Poll => {
                self.require(record, Key::Every, "\"10us\"");
                let (event, every) = (self.one_event(record), self.period(record));
                Some(self.sync(record, SyncCall::Poll { every: every? }, event?))
            }
            Kind::Callback => {
                self.require(record, Key::Steps, "[..]");
                let stages = [
                    ("Flushed", Stage::Flushed),
                    ("Started", Stage::Started),
                    ("Finished", Stage::Finished),
                ];
                let on = self.choice(record, Key::On, &stages).unwrap_or(Stage::Finished);
                let event = self.one_event(record)?;
                Some(Step::Callback(Box::new(CallbackStep {
                    event,
                    on,
                    end,
                    captures: Vec::new(),
                })))
            }
            Kind::Timer => {
                self.require(record, Key::Category, "Kernel");
                let categories = [
                    ("None", TimerCategory::None),
                    ("IO", TimerCategory::IO),
                    ("Kernel", TimerCategory::Kernel),
                    ("Copy", TimerCategory::Copy),
                    ("Driver", TimerCategory::Driver),
                    ("CopyAsync", TimerCategory::CopyAsync),
                    ("Compute", TimerCategory::Compute),
                ];
                let queue = self
                    .named_queue(record)
                    .unwrap_or(QueueValue::Fixed(cmdsim_models::QueueId(0)));
                Some(Step::Timer {
                    category: self.choice(record, Key::Category, &categories)?,
                    queue,
                })
            }
            Kind::Repeat => self.repeat(record, end),
            _ => self.command(record),
        }
    }

    pub(super) fn forbid_in_callback(&mut self, record: &RonStruct, blocks: bool) {
        if blocks && self.program[self.current].thread == self.program.callback_thread() {
            let fault = record
                .place
                .fault(format!("a callback cannot block, and this {} would", record.kind));
            self.report(fault.help("signal a user event here, and wait for it in a thread"));
        }
    }

    fn one_event(&mut self, record: &RonStruct) -> Option<std::ops::Range<u32>> {
        let field = self.require(record, Key::Event, "\"blur\"")?;
        self.scalar(field, &field.node)?;
        Some(self.references(Some(field)))
    }

    fn signal(&mut self, record: &RonStruct) -> Option<Step> {
        let error = self.constant(record, Key::Error);
        let event = self.one_event(record)?;
        let target = self.program.references(&event).first().and_then(Reference::step);
        if let Some(kind) = target
            .map(|step| self.entries[step.index()].record.kind)
            .filter(|kind| kind.is_command())
        {
            let message =
                format!("this is a {kind}; only a UserEvent can be signalled (error -58)");
            self.report(record.get(Key::Event)?.place.fault(message));
        }
        Some(Step::Signal { event, error })
    }

    fn sync(&mut self, record: &RonStruct, call: SyncCall, events: std::ops::Range<u32>) -> Step {
        Step::Sync(Box::new(SyncStep {
            call,
            queue: self.named_queue(record),
            events,
            call_time: self.duration(record, Key::CallTime),
            latency: self.duration(record, Key::Latency),
        }))
    }

    fn repeat(&mut self, record: &RonStruct, end: StepId) -> Option<Step> {
        let is_background = self.constant(record, Key::Background) == Some(true);
        let times = if is_background {
            self.background_times(record)
        } else {
            self.require(record, Key::Times, "10");
            self.value(record, Key::Times)
        };
        self.require(record, Key::Steps, "[..]");
        // Its timing may use its own index.
        let index = self.literal(record, Key::Index).unwrap_or(DEFAULT_INDEX);
        if self.program.declared_params.iter().any(|name| name == index) || self.draws.has(index) {
            self.report(record.place.fault(format!(
                "this loop's index would hide the parameter {index:?}; rename one, or set `index`"
            )));
        }
        if self.copy.is_some_and(|copy| copy.index == index) && titles_use(record, index) {
            let message = format!(
                "in this loop {index:?} is the pass, but the names and labels in it take it for the thread's number"
            );
            self.report(
                record.place.fault(message).help("give the thread or the loop another `index`"),
            );
        }
        self.indices.push(index.to_owned());
        let (every, offset) = (self.period(record), self.duration(record, Key::Offset));
        let (deadline, jitter) = (self.duration(record, Key::Deadline), self.jitter(record));
        self.indices.pop();
        Some(Step::Repeat(Box::new(Repeat {
            times: times?,
            end,
            every,
            offset,
            deadline,
            jitter,
            is_background,
            is_watched: false,
        })))
    }

    fn background_times(&mut self, record: &RonStruct) -> Option<Value<Count<0>>> {
        let entry = self.entries[self.current.index()];
        let fault = match record.get(Key::Times) {
            Some(field) => field.place.fault(
                "a background loop has no `times`, since it runs until the other threads end; \
                 drop one of the two",
            ),
            None if entry.parent.is_some() => record.place.fault(
                "a background loop cannot be inside a loop or callback; \
                 give it a thread of its own",
            ),
            None => {
                self.program.move_to_background(entry.written_in);
                return Some(Value::Constant(Count(BACKGROUND_LIMIT)));
            }
        };
        self.keep(Err(fault))
    }

    /// A plain time is the most that it can be.
    fn jitter(&mut self, record: &RonStruct) -> Option<DurationValue> {
        let field = record.get(Key::Jitter)?;
        let text = self.scalar(field, &field.node)?;
        let is_drawn = self
            .expand(field, text)?
            .map_or_else(|template| template.prefix().contains('('), |text| text.contains('('));
        let own = self.duration_from(field, text)?;
        if is_drawn {
            Some(own)
        } else {
            self.duration_from(field, &format!("uniform(0s, {text})"))
        }
    }
}

/// Whether the name or label of any step within a record has this index in braces.
fn titles_use(record: &RonStruct, index: &str) -> bool {
    let has_index = |text: &str| {
        let expressions = text.split('{').skip(1).filter_map(|rest| rest.split('}').next());
        expressions.flat_map(|own| own.split(|c| !is_word_char(c))).any(|word| word == index)
    };
    let is_titled = |step: &RonStruct| {
        let mut titles = [Key::Name, Key::Label].into_iter().filter_map(|key| step.get(key));
        titles.any(|field| matches!(&field.node, Node::Text(text) if has_index(text)))
    };
    let mut steps = record.records(Key::Steps).iter().chain(record.records(Key::Commands));
    steps.any(|step| is_titled(step) || titles_use(step, index))
}
