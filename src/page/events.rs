//! What a page says of a command or a user event that is chosen. Times are in picoseconds.

use cmdsim_sim::Time;
use foldhash::HashMap;
use indexmap::IndexSet;
use serde::Serialize;

use crate::analysis::delay::{DelayFinder, Wait};
use crate::analysis::timeline::Timeline;
use crate::lanes::{Bar, Lanes, TextId};
use crate::program::ThreadId;
use crate::trace::tables::Activity;
use crate::trace::{Command, Event, Owner, Trace, UserId};

/// A position in an [`EventTable`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(super) struct EventIndex(pub u32);

/// Those that have a bar, in order.
#[derive(Default, Serialize)]
#[serde(transparent)]
pub(super) struct EventTable {
    #[serde(skip)]
    events: IndexSet<Event, foldhash::fast::RandomState>,
    details: Vec<EventDetails>,
}

#[derive(Serialize)]
struct EventDetails {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<TextId>,
    facts: TextId,
    /// What its stages are called, with commas between them.
    stage_names: TextId,
    /// Each counts from the one before, so that they pack well. `None` was never reached.
    stages: Vec<Option<i64>>,
    #[serde(flatten)]
    causes: Causes,
}

#[derive(Default, Serialize)]
struct Causes {
    /// The counter at its start and its end, and the ticks between. A script's numbers would round them.
    #[serde(skip_serializing_if = "Option::is_none")]
    ticks: Option<[String; 3]>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    waits: Vec<Holdup>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stops: Vec<Holdup>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    slowdowns: Vec<Holdup>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    prerequisites: Vec<EventIndex>,
    /// The names of those that the page does not hold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    elsewhere: Vec<String>,
    /// The first member of its exchange, which stands for that.
    #[serde(skip_serializing_if = "Option::is_none")]
    meeting: Option<EventIndex>,
    /// The step back along the chain of causes.
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<Mention>,
}

/// A reason, its time, and who is behind it.
#[derive(Serialize)]
struct Holdup(TextId, u64, Option<Mention>);

/// Words that lead up to an event. If the page does not hold that, they end in its name.
#[derive(Serialize)]
struct Mention(TextId, Option<EventIndex>);

fn stages<const N: usize>(times: [Option<Time>; N]) -> Vec<Option<i64>> {
    let mut last = 0;
    let mut step = |time: Time| {
        let now = time.elapsed().as_ps() as i64;
        now - std::mem::replace(&mut last, now)
    };
    times.into_iter().map(|time| time.map(&mut step)).collect()
}

impl EventTable {
    fn of(lanes: &Lanes) -> Self {
        let mut events: IndexSet<_, _> =
            lanes.lanes.iter().flat_map(|lane| &lane.bars).filter_map(Bar::event).collect();
        events.sort_unstable();
        Self { events, details: Vec::new() }
    }

    pub fn index(&self, event: Event) -> Option<EventIndex> {
        self.events.get_index_of(&event).map(|position| EventIndex(position as u32))
    }

    pub fn has(&self, name: &str) -> bool {
        self.details.iter().any(|details| details.name == name)
    }

    pub fn measured(timeline: &Timeline, lanes: &mut Lanes) -> Self {
        let table = Self::of(lanes);
        let details = table.events.iter().filter_map(|event| event.command()).map(|id| {
            let item = &timeline.items[id.index()];
            let kind = item.kind.map_or("Step", <&str>::from);
            let queue =
                item.queue.as_ref().map(|queue| format!(" in queue {queue}")).unwrap_or_default();
            let ((called, returned), (started, finished)) = (item.call.unzip(), item.run.unzip());
            let (names, stages) = match called {
                Some(_) => (
                    "Called,Returned,Started,Finished",
                    stages([called, returned, started, finished]),
                ),
                None => ("Started,Finished", stages([started, finished])),
            };
            EventDetails {
                name: item.name.clone(),
                label: item.label.as_deref().map(|label| lanes.intern(label)),
                facts: lanes.intern(&format!(
                    "{kind}{queue}. Its file says when it ran, and not why it waited."
                )),
                stage_names: lanes.intern(names),
                stages,
                causes: Causes::default(),
            }
        });
        Self { details: details.collect(), ..table }
    }

    pub fn simulated(trace: &Trace, lanes: &mut Lanes) -> Self {
        let table = Self::of(lanes);
        let chain = trace.deadlock.iter().flat_map(|deadlock| deadlock.chain.windows(2));
        let wakes = trace.threads.iter().map(|thread| {
            let waits = thread.spans.iter().filter(|span| {
                matches!(
                    span.activity,
                    Activity::Blocked(_) | Activity::Sleep(_) | Activity::Idle(_)
                )
            });
            waits.map(|span| (span.end, span.cause)).collect()
        });
        let mut describer = Describer {
            trace,
            lanes,
            table: &table,
            delays: DelayFinder::new(trace),
            stuck_on: chain.map(|pair| (pair[0], pair[1])).collect(),
            wakes: wakes.collect(),
        };
        let details = table.events.iter().map(|event| match event.owner() {
            Owner::Command(id) => describer.command(trace.at(id)),
            Owner::User(id) => describer.user_event(id),
        });
        Self { details: details.collect(), ..table }
    }
}

struct Describer<'a> {
    trace: &'a Trace,
    lanes: &'a mut Lanes,
    table: &'a EventTable,
    delays: DelayFinder<'a>,
    /// The links of a deadlock's chain.
    stuck_on: HashMap<Event, Event>,
    /// For each thread, when each of its waits ended, and by which event.
    wakes: Vec<Vec<(Time, Option<Event>)>>,
}

impl Describer<'_> {
    fn mention(&mut self, words: &str, event: Event) -> Mention {
        match self.table.index(event) {
            Some(index) => Mention(self.lanes.intern(words), Some(index)),
            None => Mention(
                self.lanes
                    .intern(&format!("{words} {} (not in this page)", self.trace.name_of(event))),
                None,
            ),
        }
    }

    fn holdups(&mut self, waits: &[Wait]) -> Vec<Holdup> {
        let holdup = |wait: &Wait| {
            let word = wait.reason.preposition();
            let who = match (wait.event, &wait.behind) {
                (Some(event), _) => Some(self.mention(word, event)),
                (None, other) => other
                    .as_ref()
                    .map(|name| Mention(self.lanes.intern(&format!("{word} {name}")), None)),
            };
            Holdup(self.lanes.intern(&wait.reason.to_string()), wait.duration_ns.0.as_ps(), who)
        };
        waits.iter().map(holdup).collect()
    }

    /// The event that a thread last waited for, unless it has slept since.
    fn last_awaited(&self, thread: ThreadId, at: Time) -> Option<Event> {
        let wakes = &self.wakes[thread.index()];
        wakes[..wakes.partition_point(|&(end, _)| end <= at)].last()?.1
    }

    /// The first of some reasons that holds, after a deadlock's own.
    fn cause<const N: usize>(
        &mut self,
        own: Event,
        reasons: [(&str, Option<Event>); N],
    ) -> Option<Mention> {
        let mut all = [("It cannot end without", self.stuck_on.get(&own).copied())]
            .into_iter()
            .chain(reasons);
        let (words, event) =
            all.find_map(|(words, event)| Some((words, event.filter(|&event| event != own)?)))?;
        Some(self.mention(words, event))
    }

    fn command(&mut self, command: Command<'_>) -> EventDetails {
        let delay = self.delays.of(command);
        let context =
            command.context().map(|name| format!(" of context {name}")).unwrap_or_default();
        let context = if self.trace.gpus() > 1 {
            format!("{context} on GPU {}", command.gpu())
        } else {
            context
        };
        let (kind, queue, thread) =
            (<&str>::from(command.kind()), command.queue(), command.thread());
        let facts = format!(
            "{kind} in queue {queue}{context}, from thread {thread}: {}.",
            command.status()
        );
        let has_failed = delay.cause.is_some() && delay.cause == command.failure_origin();
        let late_peer = command.last_peer().filter(|last| last.started() > command.started());
        let reasons = [
            ("Its exchange could begin only with", late_peer.map(|last| last.event())),
            (
                if has_failed { "It failed because of" } else { "It was last held back by" },
                delay.cause,
            ),
            (
                "Once started, it was last held up by",
                delay.stops.iter().rev().find_map(|stop| stop.event),
            ),
            (
                "No command held it back. Its thread had last waited for",
                self.last_awaited(command.thread_id(), command.queued()),
            ),
        ];
        let slowdowns = delay.slowdowns.iter().map(|own| {
            let who =
                (own.command != command.id()).then(|| self.mention("beside", own.command.into()));
            Holdup(
                self.lanes.intern(&format!("short of {}", own.resource)),
                own.lost_ns.0.as_ps(),
                who,
            )
        });
        let slowdowns = slowdowns.collect();
        let prerequisites = self.trace.edges.of(command.id()).map(|(event, _)| event);
        let elsewhere = prerequisites.clone().filter(|&event| self.table.index(event).is_none());
        let elsewhere = elsewhere.map(|event| self.trace.name_of(event)).collect();
        let causes = Causes {
            slowdowns,
            ticks: command
                .ticks()
                .map(|own| [own.start, own.end, own.duration].map(|ticks| ticks.to_string())),
            waits: self.holdups(&delay.waits),
            stops: self.holdups(&delay.stops),
            prerequisites: prerequisites.filter_map(|event| self.table.index(event)).collect(),
            elsewhere,
            meeting: command
                .meeting()
                .and_then(|own| own.members.iter().find_map(|&id| self.table.index(id.into()))),
            cause: self.cause(command.event(), reasons),
        };
        EventDetails {
            name: command.name(),
            label: command.label().map(|label| self.lanes.intern(label)),
            facts: self.lanes.intern(&facts),
            stage_names: self.lanes.intern("Queued,Flushed,Started,Finished"),
            stages: stages([
                Some(command.queued()),
                command.flushed(),
                command.started(),
                command.finished(),
            ]),
            causes,
        }
    }

    fn user_event(&mut self, id: UserId) -> EventDetails {
        let (user, event) = (self.trace[id], Event::from(id));
        let facts = match user.signal {
            Some(signal) => {
                format!(
                    "User event, signalled by thread {}: {}.",
                    self.trace.program.thread_name(signal.by),
                    user.status()
                )
            }
            None => "User event that was never signalled.".to_owned(),
        };
        let awaited = user.signal.and_then(|signal| self.last_awaited(signal.by, signal.at));
        EventDetails {
            name: self.trace.name_of(event),
            label: None,
            facts: self.lanes.intern(&facts),
            stage_names: self.lanes.intern("Created,Signalled"),
            stages: stages([Some(user.created), user.signal.map(|signal| signal.at)]),
            causes: Causes {
                cause: self
                    .cause(event, [("The thread that signalled it had last waited for", awaited)]),
                ..Causes::default()
            },
        }
    }
}
