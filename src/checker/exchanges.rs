//! Exchanges between GPUs: the right commands meet, and end together once their data can have arrived.

use cmdsim_models::CommandId;
use cmdsim_sim::Time;

use super::{Checker, Invariant};
use crate::reference::exchanges::partners;
use crate::reference::unroll::Request;

impl Checker<'_> {
    pub(super) fn exchanges(&mut self, requests: &[Request]) {
        // Finding one command's partners takes a look at all others.
        const MOST_MATCHED: usize = 200;
        let (trace, all): (_, Vec<_>) = (self.trace, requests.iter().collect());
        let with_flows = trace
            .meetings
            .all
            .iter()
            .filter(|own| own.last.is_some() && trace.at(own.members[0]).bytes().is_some());
        let spans: Vec<_> = with_flows
            .filter_map(|own| Some((trace.at(own.last?).started()?, own.done.unwrap_or(Time::MAX))))
            .collect();
        for (position, meeting) in trace.meetings.all.iter().enumerate() {
            let members = || meeting.members.iter().map(|&id| trace.at(id));
            let first = trace.at(meeting.members[0]);
            let hangs: Vec<_> = members().map(|own| self.hangs(own.id())).collect();
            let starts = members().map(|own| own.started().filter(|_| !self.hangs(own.id())));
            let last_start =
                starts.collect::<Option<Vec<_>>>().and_then(|starts| starts.into_iter().max());
            let met = meeting.last.and_then(|last| trace.at(last).started());
            if position < MOST_MATCHED {
                let expected = partners(&all, first.id().index())
                    .map(|own| own.into_iter().map(|id| CommandId(id as u32)).collect::<Vec<_>>());
                let is_right = expected.as_ref().is_none_or(|own| *own == meeting.members)
                    && met == expected.and(last_start);
                self.expect_of(
                    first,
                    is_right,
                    Invariant::Exchanges,
                    "did not meet its peers as the last of them started",
                );
            }
            let alone = members()
                .filter_map(|own| requests.get(own.id().index())?.exchange.as_ref())
                .map(|own| own.latency + own.flow)
                .max();
            let earliest = met.zip(alone).map(|(met, alone)| met + alone);
            let had_company = || {
                let overlapping = spans
                    .iter()
                    .filter(|&&(start, end)| Some(start) <= earliest && Some(end) >= met);
                first.bytes().is_some() && overlapping.count() > 1
            };
            let is_timely = match (meeting.done, earliest) {
                (Some(done), Some(earliest)) => {
                    done == earliest || done > earliest && had_company()
                }
                (None, Some(earliest)) => {
                    earliest > self.horizon() || had_company() && self.horizon() == trace.end
                }
                (done, None) => done.is_none(),
            };
            self.expect_of(
                first,
                is_timely,
                Invariant::Exchanges,
                "did not take its exchange's time",
            );
            for (own, _) in
                members().zip(hangs).filter(|(own, hangs)| own.started().is_some() && !hangs)
            {
                let is_held_up = own.was_stopped() || own.partition().is_some();
                let is_right = own.finished() == meeting.done
                    || is_held_up
                        && meeting
                            .done
                            .is_some_and(|done| own.finished().is_none_or(|end| end > done));
                self.expect_of(own, is_right, Invariant::Exchanges, "did not end with its peers");
            }
        }
    }
}
