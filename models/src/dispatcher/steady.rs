//! Skipping waves. While nothing else happens, each wave of the front kernel is followed by one just
//! like it in the same room, so any number of such rounds can pass in one step.

use cmdsim_sim::{Duration, Time};

use super::{Dispatcher, Resident};
use crate::job::Due;
use crate::{Alarm, Demand, Notice, Sink};

/// A try looks at the whole calendar, so it is made only once in this many waves.
const TRY_EVERY: u64 = 256;

impl Dispatcher {
    #[inline]
    pub fn may_skip(&self) -> bool {
        self.started > self.next_skip
    }

    /// The alarms of the front kernel's waves.
    pub fn steady_alarms(&mut self, now: Time) -> impl Fn(Alarm) -> bool + use<> {
        let waves = self.front_waves(now);
        move |alarm| matches!(alarm.0, Due::WaveFreed(wave) if waves.binary_search(&(wave as usize)).is_ok())
    }

    /// Their slots, ascending.
    fn front_waves(&mut self, now: Time) -> Vec<usize> {
        let front = self.ready.peek(now).map(|front| (front.slot, front.command));
        let is_own = |wave: &Resident| Some((wave.kernel_slot, wave.origin.command)) == front;
        self.waves.iter().filter(|(_, wave)| is_own(wave)).map(|(slot, _)| slot).collect()
    }

    /// Runs whole rounds that begin before `until`, and returns how much later their alarms are now due.
    pub fn skip(&mut self, until: Time, sink: &mut impl Sink) -> Option<Duration> {
        self.next_skip = self.started + TRY_EVERY;
        let slots = self.front_waves(sink.now());
        let mut waves: Vec<&Resident> = slots.iter().map(|&slot| &self.waves[slot]).collect();
        waves.sort_unstable_by_key(|wave| wave.start);
        let (last, length) = (*waves.last()?, |wave: &Resident| wave.end.since(wave.start));
        // Waves that end together, now or by drifting, would become one.
        let stay_apart = waves
            .windows(2)
            .all(|pair| pair[0].start < pair[1].start && length(pair[0]) == length(pair[1]));
        let kernel = &mut self.kernels[last.kernel_slot as usize];
        let (Demand::Groups(grid), true) = (kernel.kernel.demand, stay_apart) else { return None };

        let groups: u32 =
            waves.iter().flat_map(|wave| &wave.groups.counts).map(|(_, count)| count).sum();
        let period = length(last) + self.spec.turnaround;
        let quiet_ps = until.since(last.start).as_ps().checked_sub(1)?;
        let rounds = quiet_ps
            .checked_div(period.as_ps())?
            .min(((grid.groups - kernel.dispatched - 1) / groups).into());
        kernel.dispatched += rounds as u32 * groups;
        self.started += rounds * slots.len() as u64;
        self.next_skip = self.started + TRY_EVERY;
        let delay = period.times(rounds);
        for slot in slots {
            let wave = &mut self.waves[slot];
            (wave.start, wave.end) = (wave.start + delay, wave.end + delay);
            kernel.end = kernel.end.max(wave.end);
            let report =
                wave.origin.report.expect("the waves of a kernel that has several are reported");
            sink.notify(Notice::Prolonged(report, wave.end));
        }
        (rounds > 0).then_some(delay)
    }
}
