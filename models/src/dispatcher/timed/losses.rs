//! To whom a timed kernel loses its time, and for want of what.

use cmdsim_sim::{Duration, Time};

use super::Running;
use crate::{CommandId, Resource, Slowdown};

const CAUSES_SEARCHED: usize = 16;

type Rival = (CommandId, Resource);

#[derive(Clone, Debug)]
pub(super) struct Losses {
    /// The parts of its full speed that it has been losing since then.
    current: Vec<(Rival, f64)>,
    since: Time,
    /// In picoseconds, before that.
    totals: Vec<(Rival, f64)>,
}

impl Losses {
    pub fn new(now: Time) -> Self {
        Self { current: Vec::new(), since: now, totals: Vec::new() }
    }

    pub fn close(&mut self, now: Time) {
        let time = now.since(std::mem::replace(&mut self.since, now)).as_ps() as f64;
        for (cause, part) in self.current.drain(..) {
            // Only the latest causes are searched, to bound the cost. An older one that returns gets a second entry.
            match self
                .totals
                .iter_mut()
                .rev()
                .take(CAUSES_SEARCHED)
                .find(|(known, _)| *known == cause)
            {
                Some((_, total)) => *total += part * time,
                None => self.totals.push((cause, part * time)),
            }
        }
    }

    /// The mean over its units, up to the end of a run that it outlasts.
    pub fn lost_by(&mut self, end: Time) -> Duration {
        self.close(end);
        Duration::from_ns_f64(self.totals.iter().map(|(_, ps)| ps).sum::<f64>() / 1e3)
    }

    /// Shares out what the kernel has really lost, which is that of its slowest units and not the mean.
    pub fn into_slowdowns(
        mut self,
        own: CommandId,
        now: Time,
        mut lost: Duration,
    ) -> impl Iterator<Item = Slowdown> {
        self.close(now);
        let mut weights: f64 = self.totals.iter().map(|(_, weight)| weight).sum();
        // It takes what rounding leaves, or all if the kernel only waited between its waves.
        let last = self.totals.pop().map_or((own, Resource::Room), |(cause, _)| cause);
        let causes = self.totals.into_iter().chain([(last, f64::INFINITY)]);
        let slowdowns = causes.map(move |((by, resource), weight)| {
            let part = if weight < weights {
                Duration::from_ns_f64(lost.as_ns_f64() * weight / weights).min(lost)
            } else {
                lost
            };
            (lost, weights) = (lost - part, weights - weight);
            Slowdown { by, resource, lost: part }
        });
        slowdowns.filter(|slowdown| !slowdown.lost.is_zero())
    }
}

/// After the rates have changed: notes what each kernel loses from now on.
pub(super) fn note_causes(kernels: &mut [Running], now: Time) {
    const NOTHING: f64 = 1e-9;
    for position in 0..kernels.len() {
        let (own, contender) = (&kernels[position], &kernels[position].contender);
        let units = || (0..contender.groups.len()).filter(|&unit| contender.groups[unit] > 0);
        let resident: u32 = contender.groups.iter().sum();
        let wanted = f64::from(contender.full_wave.min(resident + own.groups_left).max(1));
        let pace =
            |unit: usize| f64::from(contender.groups[unit]) / contender.compute_stretch[unit];
        let (placed, paced) =
            (f64::from(resident) / wanted, units().map(pace).sum::<f64>() / wanted);
        let parts = [
            (Resource::Room, 1.0 - placed),
            (Resource::Compute, placed - paced),
            (Resource::Memory, paced - paced / contender.memory_stretch),
        ];
        let current =
            parts.into_iter().filter(|&(_, part)| part > NOTHING).map(|(resource, part)| {
                let taken = |other: &Running| match resource {
                    Resource::Room => {
                        f64::from(other.settled.iter().sum::<u32>()) * other.group_room
                    }
                    Resource::Compute => {
                        units().map(|unit| other.contender.compute_demand(unit)).sum()
                    }
                    Resource::Memory => other.contender.memory_demand,
                };
                let rivals = kernels
                    .iter()
                    .filter(|other| {
                        other.slot != own.slot && other.contender.instance == contender.instance
                    })
                    .map(|other| (taken(other), other));
                let largest =
                    rivals.filter(|(taken, _)| *taken > 0.0).max_by(|a, b| a.0.total_cmp(&b.0));
                ((largest.map_or(own.command, |(_, other)| other.command), resource), part)
            });
        let current = current.collect();
        kernels[position].losses.close(now);
        kernels[position].losses.current = current;
    }
}
