//! Taking a profiler's overhead out of the host's time.

use cmdsim_sim::Duration;

use crate::input::Error;
use crate::scenario::Scenario;

impl Scenario {
    /// The same with the host rescaled so that the run takes `makespan`, and the factor that does it.
    pub(crate) fn with_host_rescaled_to(&self, makespan: Duration) -> Result<(Self, f64), Error> {
        const SLOWEST: f64 = 16.0;
        let scaled = |factor: f64| self.edited(move |program| program.scale_host(factor, factor));
        let (least, most) = (scaled(0.0).run()?.makespan(), scaled(SLOWEST).run()?.makespan());
        if !(least..=most).contains(&makespan) {
            let bound = if makespan < least {
                format!("even a free host needs {least}")
            } else {
                format!("a host {SLOWEST} times slower needs only {most}")
            };
            return Err(Error::input(format!(
                "no host speed gives {makespan}: {bound}; give the time of the same steps as the trace covers"
            )));
        }
        let (mut low, mut high) = (0.0, SLOWEST);
        for _ in 0..20 {
            let middle = (low + high) / 2.0;
            *if scaled(middle).run()?.makespan() < makespan { &mut low } else { &mut high } =
                middle;
        }
        Ok((scaled(high), high))
    }
}
