//! What only some policies ask of a command: its deadline, and the longest path from it to the end.

use cmdsim_models::spec::PolicyName;
use cmdsim_models::{CommandId, Urgency};
use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;

use crate::device::Device;
use crate::program::Instance;
use crate::trace::{Stamp, Trace};

#[derive(Debug, Default)]
pub(super) struct PolicyHints {
    /// From a trial run, whose enqueue order may differ. Loops are walked lazily, so there is no graph before.
    longest_paths: HashMap<Instance, Duration>,
    commands: Vec<(Stamp, Duration)>,
}

impl PolicyHints {
    pub fn if_needed(device: &Device) -> Option<Self> {
        (Self::needs_trial(device) || device.spec.policy == PolicyName::Edf).then(Self::default)
    }

    pub fn needs_trial(device: &Device) -> bool {
        device.policy.is_some() || device.spec.policy == PolicyName::CriticalPath
    }

    pub fn from_trial(trial: &Trace) -> Self {
        let paths = trial.commands().zip(trial.longest_paths());
        let paths = paths.map(|(command, path)| (trial.instance(command.event()), path));
        Self { longest_paths: paths.collect(), commands: Vec::new() }
    }

    /// For the next command.
    pub fn add(&mut self, instance: Instance, deadline: Option<Time>) {
        let path = self.longest_paths.get(&instance).copied().unwrap_or_default();
        self.commands.push((deadline.map_or(Stamp::NEVER, Stamp::from), path));
    }

    pub fn of(&self, command: CommandId) -> Urgency {
        let (deadline, longest_path) = self.commands[command.index()];
        Urgency { deadline: deadline.get(), longest_path }
    }
}
