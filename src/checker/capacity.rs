//! Copy engines, serial channels and in-flight windows: never over capacity, and never idle in vain.

use cmdsim_models::EngineKind;
use cmdsim_models::spec::{Arbitration, Flush, PolicyName};
use cmdsim_sim::{Duration, Time};

use super::{Checker, Invariant};
use crate::trace::Command;
use crate::trace::tables::PassId;

/// Lower goes first.
pub(super) type Rank = (i128, Time, u32);

impl Checker<'_> {
    /// A command's place under the device's policy, for the policies that can be told from a trace.
    pub(super) fn rank(&self, command: Command<'_>, duration: Duration) -> Option<Rank> {
        let trace = self.trace;
        let pass = |id: PassId| trace.passes[id.0 as usize];
        let first = match self.spec.policy {
            _ if trace.device.policy.is_some() => return None,
            PolicyName::Priority => -i128::from(command.priority()),
            PolicyName::Fifo => 0,
            PolicyName::Shortest => duration.as_ps().into(),
            PolicyName::Edf => {
                let own = trace.pass_of.get(command.id().index()).copied().flatten().map(pass);
                let deadline = std::iter::successors(own, |inner| inner.outer.map(pass))
                    .find_map(|pass| pass.deadline);
                deadline.unwrap_or(Time::MAX).elapsed().as_ps().into()
            }
            PolicyName::CriticalPath | PolicyName::Random => return None,
        };
        Some((first, command.ready()?, command.id().0))
    }

    pub(super) fn copy_engines(&mut self) {
        let trace = self.trace;
        for (engine, info) in
            trace.plan.topology.engines().filter(|(_, info)| info.kind != EngineKind::Compute)
        {
            let is_thread = info.kind == EngineKind::DriverThread;
            let arbitration =
                if is_thread { Arbitration::Fifo } else { self.spec.link.arbitration };
            let on_engine = |c: &Command<'_>| {
                (is_thread || c.needs_copy_engine())
                    && c.engine() == Some(engine)
                    && c.ready().is_some()
            };
            let mut transfers: Vec<_> = trace.commands().filter(on_engine).collect();
            let span =
                |c: &Command<'_>| (c.record().started.or_never(), c.record().finished.or_never());
            transfers.sort_by_key(span);
            // For each transfer, the earliest arrival among it and those after it.
            let mut earliest: Vec<Time> = transfers.iter().filter_map(Command::ready).collect();
            for position in (1..earliest.len()).rev() {
                earliest[position - 1] = earliest[position - 1].min(earliest[position]);
            }
            let mut free_at = Time::ZERO;
            for (position, &transfer) in transfers.iter().enumerate() {
                let (start, end) = span(&transfer);
                self.expect_of(
                    transfer,
                    start >= free_at,
                    Invariant::Capacity,
                    "shares its copy engine",
                );
                let is_prompt =
                    start <= free_at.max(earliest[position]) || trace.sharing.has_declined;
                self.expect_of(
                    transfer,
                    is_prompt,
                    Invariant::NoIdling,
                    "waited for an idle copy engine",
                );
                free_at = free_at.max(end);
                if arbitration != Arbitration::Sticky {
                    self.check_turn(arbitration, transfer, &transfers[position + 1..]);
                }
            }
        }
    }

    fn check_turn(&mut self, arbitration: Arbitration, chosen: Command<'_>, later: &[Command<'_>]) {
        // Looking only so far ahead keeps the check linear.
        const COMPARED: usize = 64;
        let rank_of = |transfer: Command<'_>| match arbitration {
            Arbitration::Fifo => Some((0, transfer.ready()?, transfer.id().0)),
            _ => self.rank(transfer, transfer.solo_time()),
        };
        let Some((start, rank)) = chosen.started().zip(rank_of(chosen)) else {
            return;
        };
        let rank = if self.follows_the_tie_rule() { rank } else { (rank.0, rank.1, 0) };
        let was_passed_over = |other: &Command<'_>| {
            other.started() != Some(start)
                && rank_of(*other).is_some_and(|r| r.1 < start && r < rank)
        };
        let is_fair = !later.iter().take(COMPARED).any(was_passed_over);
        self.expect_of(chosen, is_fair, Invariant::DispatchOrder, "took a copy engine out of turn");
    }

    pub(super) fn serial_channels(&mut self) {
        let Some(channels) = self.spec.channels.filter(|_| self.spec.serial_channels) else {
            return;
        };
        let kernels = self.trace.commands().filter(|command| {
            command.is_kernel() && !self.trace.program[command.queue_id()].is_branch
        });
        let runs = kernels.filter_map(|kernel| {
            Some((self.trace.program.context_on_gpu(kernel.queue_id()), kernel.busy()?))
        });
        let runs = runs.filter(|(_, (start, end))| start < end);
        let mut changes: Vec<_> = runs
            .flat_map(|(context, (start, end))| [(context, start, 1), (context, end, -1)])
            .collect();
        changes.sort_unstable();
        let mut running = 0i64;
        for (_, now, change) in changes {
            running += change;
            self.expect(running <= channels.into(), Invariant::Capacity, || {
                format!("more kernels run at {now} than there are serial channels")
            });
        }
    }

    pub(super) fn windows(&mut self) {
        let Flush::Window(size) = self.trace.flush_policy() else { return };
        // Retirement is in order, so a flush needs the one `size` before it retired.
        let mut retired = vec![Vec::new(); self.trace.program.queues.len()];
        for command in self.trace.commands() {
            let Some(flushed) = command.flushed() else { continue };
            let earlier: &mut Vec<Time> = &mut retired[command.record().queue.index()];
            let has_room = earlier
                .len()
                .checked_sub(size as usize)
                .is_none_or(|oldest| earlier[oldest] <= flushed);
            earlier.push(command.record().completed.or_never());
            self.expect_of(
                command,
                has_room,
                Invariant::Capacity,
                "was flushed into a full window",
            );
        }
    }
}
