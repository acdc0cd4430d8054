//! The longest path from each command to the end, for policies that ask.
//!
//! Loops are walked lazily, so the graph is taken from a trial run under the default policy.

use cmdsim_models::CommandId;
use cmdsim_sim::Duration;
use foldhash::HashMap;

use crate::program::Instance;
use crate::trace::Trace;

#[derive(Debug)]
pub(super) struct Lookahead {
    by_instance: HashMap<Instance, Duration>,
    /// For the commands of the real run so far, whose enqueue order may differ.
    by_command: Vec<Duration>,
}

impl Lookahead {
    pub fn from_trial(trial: &Trace) -> Self {
        let paths = trial.commands().zip(trial.longest_paths());
        let by_instance = paths.map(|(command, path)| (trial.instance(command.event()), path));
        Self { by_instance: by_instance.collect(), by_command: Vec::new() }
    }

    pub fn add(&mut self, instance: Instance) {
        self.by_command.push(self.by_instance.get(&instance).copied().unwrap_or_default());
    }

    pub fn of(&self, command: CommandId) -> Duration {
        self.by_command[command.index()]
    }
}
