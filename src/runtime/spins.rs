//! Kernels with an `until`, which keep their room until an event has ended.

use cmdsim_models::{CommandId, EngineId};
use foldhash::HashMap;

use super::Runtime;
use crate::program::Instance;
use crate::trace::{Event, Status};

#[derive(Clone, Debug, Default)]
pub(super) struct Spins {
    /// What each kernel that is still held names.
    pub awaited: HashMap<CommandId, Instance>,
    /// The kernels that name an event which has yet to be made.
    by_name: HashMap<Instance, Vec<CommandId>>,
    by_event: HashMap<Event, Vec<CommandId>>,
}

impl Runtime<'_> {
    fn units_of(&self, id: CommandId) -> EngineId {
        self.plan.queue(self.commands[id].queue).routes.compute
    }

    /// For a kernel that has just been enqueued.
    pub(super) fn hold_until(&mut self, id: CommandId, name: Instance) {
        let event = self.history.get(name);
        if let Some(event) = event {
            self.clock.recorder.sharing.until(id, event);
        }
        match event {
            Some(event) if self.end_of(event).is_some() => return,
            Some(event) => self.spins.by_event.entry(event).or_default().push(id),
            None => self.spins.by_name.entry(name).or_default().push(id),
        }
        self.spins.awaited.insert(id, name);
        self.gpus.hold(self.units_of(id), id);
    }

    /// An event's first status is announced as soon as it is made.
    pub(super) fn tell_spinning_kernels(&mut self, event: Event, status: Status) {
        if self.spins.awaited.is_empty() {
            return;
        }
        let name = self.history.latest_instance(self.step_of(event));
        if self.history.get(name) == Some(event)
            && let Some(kernels) = self.spins.by_name.remove(&name)
        {
            kernels.iter().for_each(|&id| self.clock.recorder.sharing.until(id, event));
            self.spins.by_event.entry(event).or_default().extend(kernels);
        }
        for id in status
            .is_done()
            .then(|| self.spins.by_event.remove(&event))
            .flatten()
            .unwrap_or_default()
        {
            self.spins.awaited.remove(&id);
            let (engine, (gpus, mut feedback)) = (self.units_of(id), self.device());
            gpus.release(engine, id, &mut feedback);
        }
    }
}
