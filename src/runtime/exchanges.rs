//! Exchanges between GPUs. To its own GPU each member is a kernel, or a copy, that is held until the exchange is over.
//!
//! A command joins its meeting as it is enqueued. Once all members have started, the exchange waits out its latency, its
//! bytes flow over the [`Links`], and all members are let go.

use std::collections::BTreeMap;

use cmdsim_models::{CommandId, FlowId, GpuId, Hang, Job, Links, Traffic};
use cmdsim_sim::symbolic::Signature;
use cmdsim_sim::{Moment, Ticket};
use foldhash::HashMap;

use super::Runtime;
use super::clock::Due;
use super::signature::command;
use crate::program::command::CommandKind;
use crate::program::exchange::Series;
use crate::trace::meetings::{Meeting, MeetingId, Meetings};

#[derive(Clone, Debug, Default)]
pub(super) struct Exchanges {
    pub meetings: Meetings,
    /// How many commands of each series each GPU has enqueued.
    counts: HashMap<(Series, GpuId), u32>,
    /// The meetings that are not over, by their series and ordinal.
    open: BTreeMap<(Series, u32), (MeetingId, MeetingPhase)>,
    links: Links,
    flows: HashMap<FlowId, (MeetingId, Option<Ticket>)>,
}

#[derive(Clone, Copy, Debug)]
enum MeetingPhase {
    /// So many have started.
    Gathering(usize),
    Latency,
    Flowing(FlowId),
}

impl Exchanges {
    fn phase(&mut self, id: MeetingId) -> &mut MeetingPhase {
        let Meeting { series, ordinal, .. } = self.meetings[id];
        &mut self.open.get_mut(&(series, ordinal)).expect("the meeting is not over").1
    }

    pub fn meeting_of(&self, command: CommandId) -> Option<&Meeting> {
        self.meetings.of.get(&command).map(|&id| &self.meetings[id])
    }

    /// A GPU's count shows in the open meetings that it has yet to join.
    pub fn describe(&self, signature: &mut Signature) {
        signature.list(&self.open, |signature, ((series, _), &(id, phase))| {
            signature.add((series, std::mem::discriminant(&phase)));
            signature
                .set(&self.meetings[id].members, |signature, &member| command(signature, member));
            match phase {
                MeetingPhase::Gathering(started) => signature.add(started),
                MeetingPhase::Latency => {}
                MeetingPhase::Flowing(flow) => self.links.describe(flow, signature),
            }
        });
    }
}

impl Runtime<'_> {
    /// For any command that has just been enqueued.
    pub(super) fn join_meeting(&mut self, id: CommandId) {
        let descriptor = *self.descriptor(id);
        let Some(exchange) = self.plan.attributes(&descriptor).exchange() else { return };
        let gpu = self.plan.program[descriptor.queue].gpu;
        let (series, Exchanges { meetings, counts, open, .. }) =
            (exchange.series(descriptor.kind, gpu), &mut self.exchanges);
        let count = counts.entry((series, gpu)).or_default();
        let ordinal = std::mem::replace(count, *count + 1);
        let &mut (meeting, _) = open.entry((series, ordinal)).or_insert_with(|| {
            meetings.all.push(Meeting {
                series,
                ordinal,
                members: Vec::new(),
                last: None,
                done: None,
            });
            (MeetingId(meetings.all.len() as u32 - 1), MeetingPhase::Gathering(0))
        });
        meetings.all[meeting.0 as usize].members.push(id);
        meetings.of.insert(id, meeting);
        if descriptor.kind.is_kernel() {
            self.gpus.hold(self.plan.queue(descriptor.queue).routes.compute, id);
        }
    }

    /// `hang` is its own fault's. A copy engine cannot hold a transfer, so a peer copy is given one that never ends.
    #[cold]
    pub(super) fn send_exchange_to_engine(
        &mut self,
        id: CommandId,
        priority: i32,
        hang: Option<Hang>,
    ) {
        let descriptor = *self.descriptor(id);
        let (routes, queue) = (self.plan.queue(descriptor.queue).routes, descriptor.queue);
        let hang = hang.or((!descriptor.kind.is_kernel()).then_some(Hang::Forever));
        let job = Job {
            id,
            queue,
            engine: routes.engine(descriptor.kind.direction()),
            priority,
            work: self.plan.work(&descriptor),
            hang,
        };
        let mut feedback =
            super::feedback::Feedback::new(&mut self.clock, &mut self.commands, &self.hints);
        self.gpus.accept(&job, &mut feedback);
    }

    /// What all members of a meeting must agree in: the kind, and the size if it is given.
    pub(super) fn kind_and_size(&self, id: CommandId) -> (CommandKind, Option<u64>) {
        let descriptor = self.descriptor(id);
        let kind = if descriptor.kind == CommandKind::Receive {
            CommandKind::Send
        } else {
            descriptor.kind
        };
        (kind, descriptor.amount().bytes())
    }

    fn traffic_of(&self, member: CommandId) -> Traffic {
        let descriptor = self.descriptor(member);
        self.plan.traffic(
            descriptor,
            self.plan.attributes(descriptor).exchange().expect("it is an exchange"),
        )
    }

    /// Members differ only if they give times of their own, or a what-if has changed some. The slowest counts.
    fn traffic(&self, meeting: MeetingId) -> Traffic {
        let all =
            self.exchanges.meetings[meeting].members.iter().map(|&member| self.traffic_of(member));
        all.reduce(
            |most, own| if self.now() + own.time() > self.now() + most.time() { own } else { most },
        )
        .unwrap_or_default()
    }

    /// For any command that has just started. One that hangs never does its part.
    pub(super) fn come_to_meeting(&mut self, id: CommandId) {
        let Some(&meeting) = self.exchanges.meetings.of.get(&id).filter(|_| !self.hangs(id)) else {
            return;
        };
        let MeetingPhase::Gathering(started) = self.exchanges.phase(meeting) else {
            unreachable!("a command starts once")
        };
        *started += 1;
        let (started, Meeting { series, members, .. }) =
            (*started, &self.exchanges.meetings[meeting]);
        if started == self.plan.program.parties(series).len()
            && members.iter().all(|&other| self.kind_and_size(other) == self.kind_and_size(id))
        {
            self.exchanges.meetings.all[meeting.0 as usize].last = Some(id);
            *self.exchanges.phase(meeting) = MeetingPhase::Latency;
            self.clock
                .calendar
                .schedule(self.now() + self.traffic(meeting).latency, Due::Exchange(meeting));
        }
    }

    /// Its latency has passed, or its bytes have arrived.
    #[cold]
    pub(super) fn advance_exchange(&mut self, meeting: MeetingId) {
        let (now, traffic, series) =
            (self.now(), self.traffic(meeting), self.exchanges.meetings[meeting].series);
        match *self.exchanges.phase(meeting) {
            MeetingPhase::Flowing(flow) => {
                self.exchanges.flows.remove(&flow);
                let ends = self.exchanges.links.end(flow, now);
                self.reschedule_flows(ends);
            }
            _ if traffic.flow.is_zero() => {}
            _ => {
                let gpus = match &series {
                    Series::Collectives(communicator) => {
                        [self.plan.program.members(*communicator); 2]
                    }
                    Series::Sends(_, pair) | Series::Copies(pair) => [&pair[..1], &pair[1..]],
                };
                let (flow, ends) = self.exchanges.links.begin(traffic, gpus, now);
                self.exchanges.flows.insert(flow, (meeting, None));
                *self.exchanges.phase(meeting) = MeetingPhase::Flowing(flow);
                return self.reschedule_flows(ends);
            }
        }
        self.let_members_go(meeting);
    }

    fn reschedule_flows(&mut self, ends: Vec<(FlowId, Moment)>) {
        for (flow, end) in ends {
            let (meeting, ticket) = self.exchanges.flows.get_mut(&flow).expect("it is under way");
            if let Some(old) = *ticket {
                self.clock.calendar.cancel(old);
            }
            *ticket = Some(self.clock.calendar.schedule(end, Due::Exchange(*meeting)));
        }
    }

    fn let_members_go(&mut self, id: MeetingId) {
        let meeting = &mut self.exchanges.meetings.all[id.0 as usize];
        meeting.done = Some(self.clock.calendar.now().recorded());
        self.exchanges.open.remove(&(meeting.series, meeting.ordinal));
        for member in meeting.members.clone() {
            let descriptor = *self.descriptor(member);
            let engine =
                self.plan.queue(descriptor.queue).routes.engine(descriptor.kind.direction());
            let (gpus, mut feedback) = self.device();
            if descriptor.kind.is_kernel() {
                gpus.release(engine, member, &mut feedback);
            } else {
                gpus.release_copy(engine, &mut feedback);
            }
        }
    }
}
