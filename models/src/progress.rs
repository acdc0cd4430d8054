//! Work under way: how much is left, how fast it goes, and the alarm for its end.

use cmdsim_sim::symbolic::Signature;
use cmdsim_sim::{Duration, Moment, Ticket, Time};

use crate::job::AlarmReason;
use crate::{Alarm, EngineId, Share, Sink};

/// Every running kernel, wave and transfer is one of these.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Progress {
    /// What was left when the rate last changed, as time at the full rate.
    remainder: Duration,
    /// The fraction of its full rate that it runs at.
    rate: Share,
    alarm: Alarm,
    /// `None` while it stands still.
    ticket: Option<Ticket>,
}

impl Progress {
    /// Starts work at its full rate. Without a time, it hangs and never ends.
    #[inline(always)]
    pub fn start(work: Option<Duration>, alarm: Alarm, sink: &mut impl Sink) -> Self {
        let ticket = work.map(
            #[inline(always)]
            |work| sink.schedule(sink.now() + work, alarm),
        );
        let rate = if work.is_some() { Share::ALL } else { Share::NONE };
        Self { remainder: work.unwrap_or_default(), rate, alarm, ticket }
    }

    /// When it ends if its rate stays, for the record.
    pub fn end(&self) -> Time {
        self.ticket.map_or(Time::MAX, |ticket| ticket.at().recorded())
    }

    pub fn ticket(&self) -> Option<Ticket> {
        self.ticket
    }

    /// Goes on at another rate; at none, it is suspended. A reduced rate rounds to the nanosecond.
    pub fn set_rate(&mut self, rate: Share, sink: &mut impl Sink) {
        if rate == self.rate {
            return;
        }
        if let Some(ticket) = self.ticket.take() {
            sink.cancel(ticket);
            self.remainder = match ticket.at().since(sink.now()).pinned() {
                left if self.rate == Share::ALL => left,
                left => Duration::from_ns_f64(left.as_ns_f64() * self.rate.fraction()),
            };
        }
        self.rate = rate;
        let left = match rate {
            Share::NONE => return,
            Share::ALL => self.remainder,
            _ => Duration::from_ns_f64(self.remainder.as_ns_f64() / rate.fraction()),
        };
        self.ticket = Some(sink.schedule(sink.now() + left, self.alarm));
    }

    /// Takes back its alarm, and returns the time that it had left; `None` if it stood still.
    pub fn stop(self, sink: &mut impl Sink) -> Option<Duration> {
        self.ticket
            .inspect(|&ticket| sink.cancel(ticket))
            .map(|ticket| ticket.at().since(sink.now()).stowed())
    }

    pub fn describe(&self, signature: &mut Signature) {
        signature.add(self.rate);
        signature.maybe(self.ticket.map(Ticket::at));
        signature.maybe((self.ticket.is_none()).then_some(self.remainder));
    }

    /// Moves its end this much later.
    pub fn postpone(&mut self, delay: Duration, sink: &mut impl Sink) {
        self.ticket = self.ticket.map(|ticket| {
            sink.cancel(ticket);
            sink.schedule(ticket.at() + delay, self.alarm)
        });
    }
}

/// An alarm that only has an engine dispatch again.
#[derive(Clone, Debug, Default)]
pub(crate) struct Review(Option<Ticket>);

impl Review {
    pub fn set(&mut self, at: Option<Moment>, engine: EngineId, sink: &mut impl Sink) {
        if at != self.at() {
            if let Some(ticket) = self.0 {
                sink.cancel(ticket);
            }
            let alarm = Alarm { engine, reason: AlarmReason::Review, slot: 0 };
            self.0 = at.map(|at| sink.schedule(at, alarm));
        }
    }

    pub fn at(&self) -> Option<Moment> {
        self.0.map(Ticket::at)
    }

    pub fn has_rung(&mut self) {
        self.0 = None;
    }
}
