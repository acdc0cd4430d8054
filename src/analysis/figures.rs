//! The few figures by which variants of a run are compared.

use cmdsim_sim::Duration;
use serde::Serialize;

use super::response::TimedLoop;
use crate::report::Ns;
use crate::trace::{Outcome, Trace};

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Figures {
    pub status: Outcome,
    pub makespan_ns: Ns,
    pub device_span_ns: Ns,
    pub deadline_misses: usize,
    /// Over all timed loops but background ones without a deadline, if there are any. An unfinished pass counts with its time so far.
    pub max_response_ns: Option<Ns>,
}

impl From<&Trace> for Figures {
    fn from(trace: &Trace) -> Self {
        Self::new(trace, trace.device_span(), &trace.timed_loops())
    }
}

impl Figures {
    pub fn new(trace: &Trace, device_span: Duration, loops: &[TimedLoop]) -> Self {
        Self {
            status: trace.outcome,
            makespan_ns: Ns(trace.makespan()),
            device_span_ns: Ns(device_span),
            deadline_misses: loops.iter().map(TimedLoop::deadline_misses).sum(),
            max_response_ns: TimedLoop::worst(loops).map(|(.., response)| Ns(response)),
        }
    }

    /// What a user wants shorter. Under timed loops the clock sets the makespan, so it is the worst response.
    pub fn objective(&self) -> Duration {
        self.max_response_ns.unwrap_or(self.makespan_ns).0
    }

    /// Less is better: a run that ends, then one with fewer misses, and then a shorter objective.
    pub fn rank(&self) -> (bool, usize, Duration) {
        let is_unfinished = matches!(self.status, Outcome::Deadlock | Outcome::Stopped);
        (is_unfinished, self.deadline_misses, self.objective())
    }
}
