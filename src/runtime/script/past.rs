//! What an exploration keeps of a run's past: names for its events that do not depend on the order in which threads
//! made them, and a digest of what orders them.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::mem::discriminant;

use cmdsim_models::CommandId;
use cmdsim_sim::Duration;

use crate::plan::LegacyRole;
use crate::program::{Instance, Program, StepId};
use crate::runtime::Runtime;
use crate::runtime::lifecycle::{Ending, Life};
use crate::trace::tables::Order;
use crate::trace::{Event, Owner};

/// The name of every command that can no longer make a difference.
const GONE: u64 = u64::MAX;

#[derive(Clone, Debug)]
pub(super) struct Past {
    /// How many events each step has made.
    made: Vec<u32>,
    commands: Vec<Instance>,
    pub users: Vec<Instance>,
    /// For each command, its name in a signature.
    pub names: Vec<u64>,
    /// Those that are not [`GONE`].
    pub present: Vec<CommandId>,
    /// Runs with the same digest have the same races, but for a chance of one in 2⁶⁴.
    pub digest: u64,
    /// How much of the host's log and of the commands' buffers is in it.
    digested: [usize; 2],
    /// How many entries of the log each thread has.
    entries: Vec<u32>,
    /// The latest command of each queue, and of each context's legacy queue.
    tails: Vec<Option<Instance>>,
    legacy: Vec<Option<Instance>>,
}

impl Past {
    pub fn new(program: &Program) -> Self {
        Self {
            made: vec![0; program.steps.len()],
            commands: Vec::new(),
            users: Vec::new(),
            names: Vec::new(),
            present: Vec::new(),
            digest: 0,
            digested: [0; 2],
            entries: vec![0; program.threads.len() + 1],
            tails: vec![None; program.queues.len()],
            legacy: vec![None; program.context_count()],
        }
    }

    fn next_of(&mut self, step: StepId) -> Instance {
        self.made[step.index()] += 1;
        Instance { step, ordinal: self.made[step.index()] - 1 }
    }

    /// Names the events that are new, and returns the commands among them.
    pub fn take_in(
        &mut self,
        runtime: &Runtime<'_>,
    ) -> impl Iterator<Item = CommandId> + Clone + use<> {
        let new = (self.commands.len() as u32..runtime.commands.next_id().0).map(CommandId);
        for id in new.clone() {
            let name = self.next_of(runtime.descriptor(id).step);
            self.commands.push(name);
            self.names.push(u64::from(name.step.0) << 32 | u64::from(name.ordinal));
            self.present.push(id);
        }
        for user in &runtime.users[self.users.len()..] {
            let name = self.next_of(user.record.step);
            self.users.push(name);
        }
        new
    }

    /// Drops the commands that ended well more than `longest_gap` ago.
    pub fn forget(&mut self, runtime: &Runtime<'_>, longest_gap: Duration) {
        let is_gone = |id: &mut CommandId| match runtime.commands[*id].life {
            Life::Ended(end, Ending::Finished) => {
                longest_gap.is_zero() || end + longest_gap <= runtime.now()
            }
            _ => false,
        };
        self.present.extract_if(.., is_gone).for_each(|id| self.names[id.index()] = GONE);
        self.present.sort_unstable_by_key(|id| self.names[id.index()]);
    }

    fn name(&self, event: Event) -> Instance {
        match event.owner() {
            Owner::Command(id) => self.commands[id.index()],
            Owner::User(id) => self.users[id.0 as usize],
        }
    }

    fn note(&mut self, fact: impl Hash) {
        self.digest =
            self.digest.wrapping_add(BuildHasherDefault::<DefaultHasher>::new().hash_one(fact));
    }

    /// Brings the digest up to date, if the run records its order.
    pub fn digest_order(&mut self, runtime: &Runtime<'_>) {
        let Some(log) = runtime.clock.recorder.detailed() else { return };
        let [entries, bindings] =
            std::mem::replace(&mut self.digested, [log.order.len(), log.bindings.len()]);
        for &(thread, step, entry) in &log.order[entries..] {
            let event = match entry {
                Order::Created(event) | Order::SawCreated(event) | Order::SawEnd(event) => event,
                Order::SawDrained(id) => id.into(),
                Order::Signalled(id) => id.into(),
                Order::Registered(id) | Order::Began(id) => {
                    runtime.callbacks.all[id.0 as usize].0.event
                }
            };
            self.entries[thread.index()] += 1;
            self.note((
                thread,
                self.entries[thread.index()],
                step,
                discriminant(&entry),
                self.name(event),
            ));
            if let (Order::Created(_), Some(id)) = (entry, event.command()) {
                let (queue, name) = (runtime.commands[id].queue, self.name(event));
                let (plan, previous) =
                    (runtime.plan.queue(queue), self.tails[queue.index()].replace(name));
                let legacy =
                    self.legacy[plan.context.index()].filter(|_| plan.legacy != LegacyRole::None);
                let meeting = runtime.exchanges.meeting_of(id).map(|own| (own.series, own.ordinal));
                self.note((name, queue, previous, legacy, meeting));
                if plan.legacy == LegacyRole::Legacy {
                    self.legacy[plan.context.index()] = Some(name);
                }
            }
        }
        for own in &log.bindings[bindings..] {
            self.note((self.name(own.command.into()), &own.buffer, own.access));
        }
    }
}
