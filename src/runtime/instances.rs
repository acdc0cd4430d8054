//! Which event each run of a step made.

use foldhash::HashMap;

use crate::program::{Instance, StepId};
use crate::trace::Event;

#[derive(Debug)]
pub(super) struct Instances {
    /// For each step: how many events it has made, and the latest.
    latest: Vec<(u32, Event)>,
    /// Every event of the steps whose earlier passes something names.
    history: HashMap<StepId, Vec<Event>>,
}

impl Instances {
    pub fn new(steps: usize) -> Self {
        Self {
            latest: vec![(0, cmdsim_models::CommandId(0).into()); steps],
            history: HashMap::default(),
        }
    }

    /// Notes a new event, and returns which run of its step that is.
    pub fn add(&mut self, step: StepId, indexed: bool, event: Event) -> Instance {
        // Calls of the step-by-step API are named by their events, not by their steps.
        let Some((count, latest)) = self.latest.get_mut(step.index()) else {
            return Instance { step, ordinal: 0 };
        };
        (*count, *latest) = (*count + 1, event);
        if indexed {
            self.history.entry(step).or_default().push(event);
        }
        Instance { step, ordinal: *count - 1 }
    }

    /// `None` until it has been enqueued or created.
    pub fn get(&self, Instance { step, ordinal }: Instance) -> Option<Event> {
        let (count, latest) = self.latest[step.index()];
        match count.checked_sub(ordinal)? {
            0 => None,
            1 => Some(latest),
            _ => Some(self.history[&step][ordinal as usize]),
        }
    }
}
