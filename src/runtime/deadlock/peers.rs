//! The link of a deadlock's chain that leads from one GPU to another.

use cmdsim_models::{CommandId, GpuId};
use cmdsim_sim::units::SIZE;

use super::{ChainLink, Party, Stalled};
use crate::program::ThreadId;
use crate::program::command::CommandKind;
use crate::program::exchange::Series;
use crate::program::step::Step;
use crate::runtime::lifecycle::Life;
use crate::trace::meetings::Meeting;

const SAME_ORDER: &str = "every GPU must enqueue its exchanges in the same order, and a Send and a Receive that cross need queues of their own";
const NO_ROOM: &str = "an exchange keeps its room while it waits; lower each `share` until they fit together, or have one wait for the other on every GPU";

impl Stalled<'_, '_> {
    fn gpu_of(&self, id: CommandId) -> GpuId {
        self.plan.program[self.commands[id].queue].gpu
    }

    /// Such as `AllReduce of 1MB`.
    fn exchange_title(&self, id: CommandId) -> String {
        let size = self
            .kind_and_size(id)
            .1
            .map_or("with a time".to_owned(), |bytes| format!("of {}", SIZE.exact(bytes)));
        format!("{} {size}", self.descriptor(id).kind)
    }

    /// For a command that runs, if it waits for its peers.
    pub(super) fn peer_link(&self, id: CommandId) -> Option<ChainLink> {
        let meeting =
            self.exchanges.meeting_of(id).filter(|own| own.last.is_none() && !self.hangs(id))?;
        let (step, members) = (self.descriptor(id).step, || meeting.members.iter().copied());
        let name = |peer: CommandId| self.party_name(Party::Event(peer.into()));
        if let Some(peer) =
            members().find(|&peer| self.kind_and_size(peer) != self.kind_and_size(id))
        {
            let clause = format!(
                "which is this GPU's {}, but is matched with {}, that GPU's {}",
                self.exchange_title(id),
                name(peer),
                self.exchange_title(peer)
            );
            let fix =
                "every GPU must enqueue the same exchanges in the same order, with the same size";
            return Some(ChainLink::root(clause).fix(self.descriptor(peer).step, fix.to_owned()));
        }
        if let Some(peer) = members().find(|&peer| self.commands[peer].life.has_ended()) {
            let clause = format!("which waits for its peer {}, which has failed", name(peer));
            return Some(ChainLink::root(clause).fix(
                self.descriptor(peer).step,
                "a failure on one GPU stops its peers for good; remove its cause".to_owned(),
            ));
        }
        let is_late = |&peer: &CommandId| {
            !matches!(self.commands[peer].life, Life::Running(_)) || self.hangs(peer)
        };
        Some(match members().find(is_late) {
            Some(peer) => {
                let fix = if let Life::Released = self.commands[peer].life {
                    NO_ROOM
                } else {
                    SAME_ORDER
                };
                self.wait_link("waits for its peer", peer.into()).fix(step, fix.to_owned())
            }
            None => self.absent_link(id, meeting),
        })
    }

    fn absent_link(&self, id: CommandId, meeting: &Meeting) -> ChainLink {
        let (program, own) = (&self.plan.program, self.descriptor(id));
        let present: foldhash::HashSet<_> =
            meeting.members.iter().map(|&member| self.gpu_of(member)).collect();
        let parties = program.parties(&meeting.series).iter().copied();
        let gpu = parties.filter(|gpu| !present.contains(gpu)).min().unwrap_or_default();
        let (kind, wanted) = match meeting.series {
            Series::Sends(communicator, [from, to]) => {
                let (kind, key, peer) = if gpu == to {
                    (CommandKind::Receive, "from", from)
                } else {
                    (CommandKind::Send, "to", to)
                };
                (
                    kind,
                    format!("{kind}({key}: {}){}", peer.0, program.on_communicator(communicator)),
                )
            }
            Series::Collectives(communicator) => {
                (own.kind, format!("{}{}", own.kind, program.on_communicator(communicator)))
            }
            Series::Copies(_) => unreachable!("a copy needs no peer"),
        };
        let could_enqueue = |&thread: &ThreadId| {
            let steps = program.threads.get(thread.index()).map_or(0..0, |own| own.steps.clone());
            let is_still_to_come = |step: &u32| {
                *step >= self.host[thread].step.0 || program.sites[*step as usize].looped
            };
            steps.filter(is_still_to_come).any(|step| {
                let Step::Command(command) = &program.steps[step as usize] else { return false };
                let (descriptor, is_computed) =
                    (program[command.descriptor], command.has_varying_queue());
                descriptor.kind == kind && (is_computed || program[descriptor.queue].gpu == gpu)
            })
        };
        let blocked = self.host.iter().filter(|(_, thread)| thread.blocked_in().is_some());
        match blocked.map(|(thread, _)| thread).find(could_enqueue) {
            Some(thread) => {
                let name = self.party_name(Party::Thread(thread));
                let clause =
                    format!("which waits for GPU {}'s {wanted} to be enqueued by {name}", gpu.0);
                ChainLink::to(Party::Thread(thread), clause)
                    .fix(self.host[thread].step, format!("have {name} enqueue it before it waits; a Finish() waits for every GPU, unless its thread has a `gpu`"))
            }
            None => ChainLink::root(format!(
                "which waits for GPU {}, which never enqueues its {wanted}",
                gpu.0
            ))
            .fix(own.step, format!("add the {wanted} to a queue of GPU {}", gpu.0)),
        }
    }
}
