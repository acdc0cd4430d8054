//! What only some policies ask of a command: its deadline, its names, and the longest path from it to the end.

use cmdsim_models::spec::PolicyName;
use cmdsim_models::{CommandId, JobNames, QueueId, Urgency};
use cmdsim_sim::{Duration, Moment};
use foldhash::HashMap;
use internment::Intern;

use crate::device::Device;
use crate::program::{Instance, Program};
use crate::trace::{Stamp, Trace};

#[derive(Clone, Debug, Default)]
pub(super) struct PolicyHints {
    /// From a trial run, whose enqueue order may differ. Loops are walked lazily, so there is no graph before.
    longest_paths: HashMap<Instance, Duration>,
    commands: Vec<(Stamp, Duration)>,
    /// Under a user's policy: each command's. They are interned, since a `Candidate` is `Copy`.
    names: Option<Vec<JobNames>>,
}

impl PolicyHints {
    pub fn if_needed(device: &Device) -> Option<Self> {
        let is_needed = device.policy.is_some()
            || matches!(device.spec.policy, PolicyName::Edf | PolicyName::CriticalPath);
        is_needed
            .then(|| Self { names: device.policy.as_ref().map(|_| Vec::new()), ..Self::default() })
    }

    pub fn needs_trial(device: &Device) -> bool {
        device.policy.as_ref().map_or(device.spec.policy == PolicyName::CriticalPath, |own| {
            (own.make)().needs_longest_paths()
        })
    }

    pub fn learn_from(&mut self, trial: &Trace) {
        let paths = trial.commands().zip(trial.longest_paths());
        let paths = paths.map(|(command, path)| (trial.instance(command.event()), path));
        self.longest_paths = paths.collect();
    }

    /// For the next command.
    pub fn add(
        &mut self,
        instance: Instance,
        deadline: Option<Moment>,
        queue: QueueId,
        program: &Program,
    ) {
        if let Some(names) = &mut self.names {
            let intern = |name: &str| Intern::<str>::from(name).as_ref();
            names.push(JobNames {
                name: program.name_of(instance.step).map(intern),
                label: program.label_of(instance.step).map(intern),
                queue: intern(&program[queue].name),
                context: program.context_name(queue).map(intern),
            });
        }
        let path = self.longest_paths.get(&instance).copied().unwrap_or_default();
        self.commands
            .push((deadline.map_or(Stamp::NEVER, |deadline| deadline.stowed().into()), path));
    }

    pub fn of(&self, command: CommandId) -> Urgency {
        let (deadline, longest_path) = self.commands[command.index()];
        let names = self.names.as_ref().map(|names| names[command.index()]).unwrap_or_default();
        Urgency { deadline: deadline.get().map(Moment::from), longest_path, names }
    }
}
