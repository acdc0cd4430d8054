//! What each command must follow, worked out from the rules alone.

use cmdsim_models::{CommandId, QueueId};

use crate::program::command::CommandKind;
use crate::trace::{Event, State, Trace, Why};

/// For each command. What another entry implies may be left out, which keeps the size linear.
pub(crate) struct Prerequisites(Vec<Vec<(Event, Why)>>);

#[derive(Clone, Default)]
struct QueueSoFar {
    /// Commands that no later one of the queue follows yet.
    open: Vec<CommandId>,
    barrier: Option<CommandId>,
    since_legacy: Vec<CommandId>,
}

impl Prerequisites {
    pub fn of(trace: &Trace) -> Self {
        let mut queues = vec![QueueSoFar::default(); trace.program.queues.len()];
        // For each context: the legacy queue's last command, and the blocking queues used since.
        let mut contexts = vec![(None, Vec::<QueueId>::new()); trace.program.context_count()];
        let all = trace.commands().map(|command| {
            let mut before: Vec<_> =
                command.wait_list().map(|event| (event, Why::Listed)).collect();
            let (id, record) = (command.id(), command.record());
            if record.state == State::Refused {
                return before;
            }
            let in_order = trace.is_in_order(record.queue);
            let follows_all = trace.follows_its_queue(command.descriptor(), !before.is_empty());
            let mut follow = |earlier: &mut dyn Iterator<Item = CommandId>, why| {
                before.extend(earlier.map(|earlier| (earlier.into(), why)));
            };
            let description = &trace.program[record.queue];
            let (legacy, used) = &mut contexts[trace.program.context_on_gpu(record.queue).index()];
            if description.legacy {
                used.sort_unstable();
                for queue in used.drain(..) {
                    follow(&mut queues[queue.index()].since_legacy.drain(..), Why::Legacy);
                }
                *legacy = Some(id);
            }
            let queue = &mut queues[record.queue.index()];
            if !description.legacy && !description.non_blocking {
                follow(&mut legacy.iter().copied(), Why::Legacy);
                // A command that may overlap those before it in its queue still stands for them.
                if in_order && command.attributes().replay().overlap.is_some() {
                    queue.since_legacy.clear();
                }
                used.extend(queue.since_legacy.is_empty().then_some(record.queue));
                queue.since_legacy.push(id);
            }
            if follows_all {
                follow(&mut queue.open.drain(..), Why::Order);
            }
            queue.open.push(id);
            if !in_order {
                follow(&mut queue.barrier.into_iter(), Why::Barrier);
                queue.barrier =
                    if record.kind == CommandKind::Barrier { Some(id) } else { queue.barrier };
            }
            before
        });
        Self(all.collect())
    }

    pub fn get(&self, command: CommandId) -> &[(Event, Why)] {
        &self.0[command.index()]
    }
}
