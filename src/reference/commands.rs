//! A command from its enqueue to its end: what it waits for, its flush, and how failures spread.

use cmdsim_models::QueueId;
use cmdsim_models::spec::{Flush, OutOfOrder};
use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;

use super::unroll::Request;
use super::{Effect, Scheduled, Simulator, Times};
use crate::program::command::CommandKind;
use crate::program::{Injected, Instance};

const DEPENDANT_ERROR: i32 = -14;
const RESET_ERROR: i32 = -5;

/// A command or a user event, by its position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Handle {
    Command(usize),
    User(usize),
}

pub(super) struct UserEvent {
    pub instance: Instance,
    pub signalled: Option<Time>,
    pub error: Option<i32>,
}

pub(super) struct Enqueued {
    pub instance: Instance,
    pub request: Request,
    pub deadline: Option<Time>,
    pub times: Times,
    /// What its `until` names, as long as that has not ended.
    pub until: Option<Instance>,
    pub awaits_exchange: bool,
    conditions: Vec<Condition>,
    /// The code that it will fail with once its conditions are met, without running.
    doom: Option<i32>,
    is_refused: bool,
    /// The host has asked for its flush.
    is_demanded: bool,
    /// A flush has dealt with it: handed it over, or found it failed.
    is_passed: bool,
    is_submitted: bool,
    pub is_retired: bool,
    pub has_arrived: bool,
    pub is_done_with_channel: bool,
    /// How many commands had ended before it.
    pub ends_before: usize,
}

struct Condition {
    rule: Rule,
    /// Whether it still had to be waited for at the enqueue.
    was_open: bool,
    /// Once it is met: the earliest start that it allows.
    allows: Option<Time>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rule {
    Listed(Handle),
    /// A barrier, or the legacy queue's order.
    Implied(usize),
    /// The command before it in an in-order queue.
    Previous(usize),
    /// Everything before a marker in an out-of-order queue.
    AllEarlier,
}

impl Rule {
    /// What it names outside the queue's own order.
    fn event(self) -> Option<Handle> {
        match self {
            Self::Listed(event) => Some(event),
            Self::Implied(command) => Some(Handle::Command(command)),
            Self::Previous(_) | Self::AllEarlier => None,
        }
    }
}

impl Enqueued {
    pub fn is_done(&self) -> bool {
        self.times.finished.is_some()
    }

    pub fn is_with_the_host(&self) -> bool {
        self.times.flushed.is_none() && !self.is_done()
    }

    fn is_ready(&self) -> bool {
        self.conditions.iter().all(|condition| condition.allows.is_some())
    }

    fn events(&self) -> impl Iterator<Item = Handle> {
        self.conditions.iter().filter_map(|condition| condition.rule.event())
    }

    fn open(&self, rule: Rule) -> Option<usize> {
        self.conditions.iter().position(|open| open.rule == rule && open.allows.is_none())
    }
}

impl Simulator<'_> {
    /// A queue's commands, oldest first.
    pub(super) fn members(&self, queue: QueueId) -> Vec<usize> {
        let is_member = |c: &Enqueued| c.request.queue == queue && !c.is_refused;
        (0..self.commands.len()).filter(|&c| is_member(&self.commands[c])).collect()
    }

    pub(super) fn unfinished(&self, queue: QueueId) -> Vec<usize> {
        self.members(queue).into_iter().filter(|&c| !self.commands[c].is_done()).collect()
    }

    fn is_in_order(&self, queue: QueueId) -> bool {
        !self.program[queue].out_of_order || self.spec.driver.out_of_order != OutOfOrder::Native
    }

    pub(super) fn has_window(&self) -> bool {
        matches!(self.flush, Flush::Window(_))
    }

    pub(super) fn end_of(&self, event: Handle) -> Option<Time> {
        match event {
            Handle::Command(command) => self.commands[command].times.finished,
            Handle::User(user) => self.users[user].signalled,
        }
    }

    fn error_of(&self, event: Handle) -> Option<i32> {
        match event {
            Handle::Command(command) => self.commands[command].times.error,
            Handle::User(user) => self.users[user].error,
        }
    }

    pub(super) fn enqueue(
        &mut self,
        instance: Instance,
        request: Request,
        list: &[Handle],
        called: Time,
        deadline: Option<Time>,
    ) -> usize {
        let (new, queue, is_in_graph) =
            (self.commands.len(), request.queue, request.graph.is_some());
        let is_refused = self.spec.driver.refuses_failed_waits
            && list.iter().any(|&event| self.error_of(event).is_some());
        let mut rules: Vec<Rule> = list.iter().copied().map(Rule::Listed).collect();
        if !is_refused {
            self.host.unroller.note_enqueue(instance, queue);
            rules.extend(self.implied_rules(&request, list.is_empty()));
        }
        let conditions = rules.iter().map(|&rule| Condition { rule, was_open: true, allows: None });
        let until = request
            .until
            .filter(|&name| self.find(name).is_none_or(|event| self.end_of(event).is_none()));
        self.commands.push(Enqueued {
            instance,
            until,
            awaits_exchange: request.exchange.is_some(),
            request,
            deadline,
            times: Times { queued: called, ..Times::default() },
            conditions: conditions.collect(),
            doom: None,
            is_refused,
            is_demanded: false,
            is_passed: false,
            is_submitted: false,
            is_retired: false,
            has_arrived: false,
            is_done_with_channel: false,
            ends_before: 0,
        });
        if is_refused {
            let (times, now) = (&mut self.commands[new].times, Some(self.now));
            (times.finished, times.completed, times.error) = (now, now, Some(DEPENDANT_ERROR));
            self.tell_spinning_kernels(Handle::Command(new));
        } else {
            self.meet_what_has_ended(new, rules);
        }
        if self.flush != Flush::OnDemand || self.host.has_ended() || is_in_graph {
            self.flush_queue(queue);
        }
        new
    }

    fn implied_rules(&self, request: &Request, list_is_empty: bool) -> Vec<Rule> {
        let (queue, own) = (request.queue, self.members(request.queue));
        let mut rules = Vec::new();
        if self.is_in_order(queue) {
            rules.extend(own.last().copied().map(Rule::Previous));
        } else {
            if request.is_marker() && list_is_empty && !self.unfinished(queue).is_empty() {
                rules.push(Rule::AllEarlier);
            }
            let is_barrier = |&&c: &&usize| self.commands[c].request.kind == CommandKind::Barrier;
            rules.extend(own.iter().rfind(is_barrier).copied().map(Rule::Implied));
        }

        // Around the legacy queue, an in-order queue's command stands for those before it.
        let queue_of = |c: usize| self.commands[c].request.queue;
        let accepted = (0..self.commands.len()).filter(|&c| {
            !self.commands[c].is_refused
                && self.program.context_on_gpu(queue_of(c)) == self.program.context_on_gpu(queue)
        });
        let legacy = accepted.clone().rfind(|&c| self.program[queue_of(c)].legacy);
        if self.program[queue].legacy {
            let is_awaited = |&c: &usize| {
                let queue = queue_of(c);
                Some(c) > legacy
                    && !self.program[queue].non_blocking
                    && (!self.is_in_order(queue) || self.members(queue).last() == Some(&c))
            };
            rules.extend(accepted.filter(is_awaited).map(Rule::Implied));
        } else if !(self.program[queue].non_blocking
            || self.is_in_order(queue) && own.last().copied() > legacy)
        {
            rules.extend(legacy.map(Rule::Implied));
        }
        rules
    }

    fn meet_what_has_ended(&mut self, new: usize, rules: Vec<Rule>) {
        for (position, rule) in rules.into_iter().enumerate() {
            let event = match rule {
                Rule::Previous(previous) => Some(Handle::Command(previous)),
                _ => rule.event(),
            };
            if let Some((event, end)) = event.and_then(|event| Some((event, self.end_of(event)?))) {
                let allows = Some(end + self.gap(event, new));
                self.commands[new].conditions[position] =
                    Condition { rule, was_open: false, allows };
                // Only a wait list carries a failure from before the enqueue.
                if rule == Rule::Listed(event) {
                    self.doom(new, event);
                }
            } else if let Rule::Previous(previous) = rule {
                self.schedule_near_end(previous);
            }
        }
        if let Some(origin) =
            self.lost[self.program.context_on_gpu(self.commands[new].request.queue).index()]
        {
            self.doom(new, origin);
        }
        if self.commands[new].is_ready() {
            self.go(new);
        }
    }

    fn gap(&self, after: Handle, command: usize) -> Duration {
        let after =
            if let Handle::Command(c) = after { Some(&self.commands[c].request) } else { None };
        let request = &self.commands[command].request;
        request.gap(self.spec, after, self.occupied_channels(request.queue))
    }

    /// If `cause` has failed, the command will too. The first cause decides the code.
    fn doom(&mut self, command: usize, cause: Handle) {
        if let Some(code) = self.error_of(cause) {
            let code = if self.spec.driver.inherits_error { code } else { DEPENDANT_ERROR };
            self.commands[command].doom.get_or_insert(code);
        }
    }

    /// A reset fails only the commands that list it.
    fn is_reset(&self, event: Handle) -> bool {
        matches!(event, Handle::Command(c) if self.commands[c].times.started.is_some()
            && self.commands[c].request.fault == Some(Injected::Hang))
    }

    fn meet(&mut self, command: usize, position: usize, by: Handle) {
        let rule = self.commands[command].conditions[position].rule;
        if matches!(rule, Rule::Listed(_)) || !self.is_reset(by) {
            self.doom(command, by);
        }
        self.commands[command].conditions[position].allows = Some(self.now + self.gap(by, command));
        if self.commands[command].is_ready() {
            self.go(command);
        }
    }

    /// Moves on a command whose conditions are met, as far as its flush allows.
    fn go(&mut self, command: usize) {
        let own = &self.commands[command];
        if own.doom.is_some() {
            return self.effects.push_back(Effect::Cancelled(command));
        }
        let Some(flushed) = own.times.flushed else { return };
        let earliest = (own.conditions.iter().filter_map(|condition| condition.allows))
            .chain(own.request.replay.not_before)
            .fold(flushed + own.request.launch_latency(self.spec), Time::max);
        if !self.is_in_order(own.request.queue) {
            self.submit(command);
        }
        match self.commands[command].is_submitted {
            true if earliest > self.now => {
                self.calendar.push((earliest, Scheduled::Release(command)));
                let request = &self.commands[command].request;
                if !request.kernels.is_empty() && request.replay.not_before.is_none() {
                    let (gpu, seat) =
                        (self.gpu_of(command), self.seat_of(&self.program[request.queue]));
                    self.gpus[gpu].turns.expect(seat, earliest);
                }
            }
            true => self.release(command),
            false => {}
        }
    }

    /// A queue's parent or child.
    pub(super) fn partner(&self, queue: QueueId) -> Option<QueueId> {
        let child = self.program.queues.iter().position(|other| other.parent == Some(queue));
        self.program[queue].parent.or(child.map(|child| QueueId(child as u32)))
    }

    pub(super) fn flush_queue(&mut self, queue: QueueId) {
        for queue in std::iter::once(queue).chain(self.partner(queue)) {
            for command in self.members(queue) {
                self.commands[command].is_demanded = true;
            }
            if self.hand_over(queue) {
                self.unpark();
            }
        }
    }

    /// Tries the parked queues until none moves, and returns those that did.
    pub(super) fn unpark(&mut self) -> Vec<QueueId> {
        let mut moved = std::mem::take(&mut self.parked);
        moved.retain(|&queue| self.hand_over(queue));
        if !moved.is_empty() {
            moved.extend(self.unpark());
        }
        moved
    }

    /// Flushes in order, until the window is full or a command is parked. Says whether any moved.
    fn hand_over(&mut self, queue: QueueId) -> bool {
        if self.has_window() {
            self.retire(queue, usize::MAX);
        }
        let (members, mut moved) = (self.members(queue), false);
        for &command in &members {
            let own = &self.commands[command];
            if own.is_passed || !own.is_demanded {
                continue;
            }
            if !own.is_done() {
                let in_flight = members.iter().map(|&other| &self.commands[other]);
                let in_flight = in_flight.filter(|c| c.times.flushed.is_some() && !c.is_retired);
                if matches!(self.flush, Flush::Window(size) if in_flight.count() >= size as usize) {
                    break;
                }
                if self.spec.driver.parks_commands && own.events().any(|event| self.parks(event)) {
                    self.parked.extend((!self.parked.contains(&queue)).then_some(queue));
                    break;
                }
                self.commands[command].times.flushed = Some(self.now);
                self.trigger_callbacks(Handle::Command(command));
                if !self.is_in_order(queue) {
                    self.go_if_ready(command);
                }
            }
            (self.commands[command].is_passed, moved) = (true, true);
        }
        if moved {
            self.submit_in_order(queue);
        }
        moved
    }

    pub(super) fn parks(&self, event: Handle) -> bool {
        match event {
            Handle::Command(command) => self.commands[command].is_with_the_host(),
            Handle::User(user) => self.users[user].signalled.is_none(),
        }
    }

    fn go_if_ready(&mut self, command: usize) {
        if self.commands[command].is_ready() && self.commands[command].doom.is_none() {
            self.go(command);
        }
    }

    /// Where channels are shared, a command enters its own only after all that it waits for have.
    pub(super) fn submit_in_order(&mut self, queue: QueueId) {
        for command in if self.is_in_order(queue) { self.members(queue) } else { Vec::new() } {
            let own = &self.commands[command];
            if !own.is_passed || own.is_submitted || own.is_done() {
                continue;
            }
            let missing = own.events().find_map(|event| match event {
                Handle::Command(c) if !self.commands[c].is_submitted => {
                    (!self.commands[c].is_done()).then_some(c)
                }
                _ => None,
            });
            if let Some(missing) = missing.filter(|_| self.spec.channels.is_some()) {
                return self.held.push((queue, missing));
            }
            self.submit(command);
            self.go_if_ready(command);
        }
    }

    fn submit(&mut self, command: usize) {
        self.commands[command].is_submitted = true;
        self.enter_channel(command);
        self.stop_holding_for(command);
    }

    fn stop_holding_for(&mut self, command: usize) {
        let freed = self.held.extract_if(.., |&mut (_, missing)| missing == command);
        self.effects.extend(freed.map(|(queue, _)| Effect::MaySubmit(queue)));
    }

    pub(super) fn start(&mut self, command: usize) {
        self.commands[command].times.started = Some(self.now);
        self.trigger_callbacks(Handle::Command(command));
        self.schedule_near_end(command);
        self.meet_peers(command);
        if self.commands[command].request.staging(self.spec).is_some() {
            self.host.hear_of_event(Handle::Command(command));
        }
    }

    fn successor(&self, command: usize) -> Option<(usize, usize)> {
        let open = |next: usize| Some((next, self.commands[next].open(Rule::Previous(command))?));
        (0..self.commands.len()).find_map(open)
    }

    fn schedule_near_end(&mut self, command: usize) {
        let (own, next) = (&self.commands[command], self.successor(command));
        let overlap = next.and_then(|(next, _)| self.commands[next].request.replay.overlap);
        if let (Some(start), Some(overlap), None) = (own.times.started, overlap, own.request.fault)
        {
            let at = start + own.request.time_alone(self.spec) - overlap;
            self.calendar.push((at.max(self.now), Scheduled::NearEnd(command)));
        }
    }

    pub(super) fn let_successor_go(&mut self, command: usize) {
        if let Some((next, position)) = self.successor(command) {
            self.meet(next, position, Handle::Command(command));
        }
    }

    pub(super) fn end(&mut self, command: usize) {
        self.give_up_channel(command);
        let error = self.commands[command].request.fault.map(|fault| match fault {
            Injected::Hang => RESET_ERROR,
            Injected::Error(code) => code,
        });
        self.finish(command, error);
    }

    pub(super) fn cancel(&mut self, command: usize) {
        self.give_up_channel(command);
        self.finish(command, self.commands[command].doom);
        self.stop_holding_for(command);
        if self.commands[command].times.flushed.is_none() {
            self.unpark();
        }
    }

    fn finish(&mut self, command: usize, error: Option<i32>) {
        let ends_before = self.commands.iter().filter(|other| other.is_done()).count();
        let (own, event) = (&mut self.commands[command], Handle::Command(command));
        (own.times.finished, own.times.error, own.ends_before) =
            (Some(self.now), error, ends_before);
        let queue = own.request.queue;
        if error.is_some() && self.spec.driver.loses_context {
            self.lost[self.program.context_on_gpu(queue).index()].get_or_insert(event);
        }
        self.host.hear_of_queue(queue);
        self.tell_dependants(event);
        self.let_successor_go(command);

        // The next marker that waits for the whole queue passes a failure on to the later ones.
        let open = |c: usize| Some((c, self.commands[c].open(Rule::AllEarlier)?));
        let unfinished = self.unfinished(queue);
        let next = unfinished.iter().filter(|&&c| c > command).find_map(|&c| open(c));
        let oldest = unfinished.first().and_then(|&c| open(c));
        if let Some((marker, _)) = next.filter(|_| !self.is_reset(event)) {
            self.doom(marker, event);
        }
        if let Some((marker, position)) = oldest {
            self.meet(marker, position, event);
        }

        // Once the threads have ended, the host does nothing but wait for the device.
        if self.host.has_ended() && self.has_window() {
            self.flush_queue(queue);
        } else if self.host.has_ended() {
            self.learn_of(command);
        }
    }

    pub(super) fn tell_dependants(&mut self, event: Handle) {
        self.tell_spinning_kernels(event);
        self.trigger_callbacks(event);
        self.host.hear_of_event(event);
        for command in 0..self.commands.len() {
            for position in 0..self.commands[command].conditions.len() {
                let own = &self.commands[command];
                if !own.is_refused && own.conditions[position].rule.event() == Some(event) {
                    self.meet(command, position, event);
                }
            }
        }
    }

    fn tell_spinning_kernels(&mut self, ended: Handle) {
        for command in 0..self.commands.len() {
            if self.commands[command].until.is_some_and(|name| self.find(name) == Some(ended)) {
                self.stop_spinning(command);
            }
        }
    }

    /// Whether the threads without a background loop have ended, and so has all that they flushed.
    pub(super) fn is_foreground_over(&self) -> bool {
        let mut threads = self
            .program
            .threads
            .iter()
            .zip(self.host.ends())
            .filter(|(thread, _)| !thread.is_background);
        let mut commands =
            self.commands.iter().filter(|own| !self.program.is_in_background(own.instance.step));
        self.program.endless_loop().is_none()
            && threads.all(|(_, end)| end.is_some())
            && commands.all(|own| own.is_done() || own.is_with_the_host())
    }

    /// The host learns of a queue's oldest commands up to `last`, for as long as they are done.
    pub(super) fn retire(&mut self, queue: QueueId, last: usize) {
        for command in self.members(queue) {
            let own = &mut self.commands[command];
            if command > last || !own.is_done() {
                return;
            }
            own.times.completed.get_or_insert(self.now);
            own.is_retired = true;
        }
    }

    /// The host has seen a command end. Under a window only retirement counts.
    pub(super) fn learn_of(&mut self, command: usize) {
        let queue = self.commands[command].request.queue;
        if !self.has_window() {
            self.commands[command].times.completed.get_or_insert(self.now);
            if self.is_in_order(queue) {
                self.retire(queue, command);
            }
        }
    }

    /// The longest chain of work from each command's start to the end.
    pub(super) fn longest_paths(&self) -> HashMap<Instance, Duration> {
        let mut paths = vec![Duration::ZERO; self.commands.len()];
        for (command, own) in self.commands.iter().enumerate().rev() {
            let names_it = |condition: &Condition| match condition.rule {
                Rule::Listed(event) => event == Handle::Command(command),
                rule => rule == Rule::Implied(command) && condition.was_open,
            };
            let dependants = (command + 1..self.commands.len())
                .filter(|&later| self.commands[later].conditions.iter().any(names_it));
            let follower = self.members(own.request.queue).into_iter().find(|&later| {
                let Enqueued { request, conditions, .. } = &self.commands[later];
                let has_list = conditions.iter().any(|c| matches!(c.rule, Rule::Listed(_)));
                later > command
                    && (self.is_in_order(request.queue) || request.is_marker() && !has_list)
            });
            let overlap = |c: usize| self.commands[c].request.replay.overlap.unwrap_or_default();
            let rest = dependants.map(|c| paths[c]).chain(follower.map(|c| paths[c] - overlap(c)));
            let runs = own.times.started.is_some() || !own.is_done();
            paths[command] = own.request.time_alone(self.spec).times(runs.into())
                + rest.max().unwrap_or_default();
        }
        self.commands.iter().map(|command| command.instance).zip(paths).collect()
    }
}
