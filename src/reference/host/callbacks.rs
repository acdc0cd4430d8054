//! When callbacks fall due, and the one thread that runs them.

use cmdsim_sim::Time;

use super::{Host, Turn};
use crate::program::stage::Stage;
use crate::reference::Simulator;
use crate::reference::commands::Handle;
use crate::reference::unroll::ThreadScript;

pub(super) struct Registration<'a> {
    event: Handle,
    on: Stage,
    is_triggered: bool,
    tells_of_end: Option<usize>,
    /// Until it runs.
    body: Option<ThreadScript<'a>>,
}

impl Host<'_> {
    pub fn callback_times(&self) -> Vec<Time> {
        self.due.iter().map(|&(_, at)| at).collect()
    }
}

impl<'a> Simulator<'a> {
    pub(super) fn register(&mut self, event: Handle, on: Stage, body: ThreadScript<'a>) {
        let is_triggered = self.has_reached(event, on);
        self.host.callbacks.push(Registration {
            event,
            on,
            is_triggered,
            tells_of_end: None,
            body: Some(body),
        });
        if is_triggered {
            self.fall_due(self.host.callbacks.len() - 1);
        }
    }

    /// A lazy driver shows no stage of a command but its end.
    fn has_reached(&self, event: Handle, stage: Stage) -> bool {
        self.end_of(event).is_some()
            || match (event, stage) {
                (Handle::User(_), stage) => stage == Stage::Flushed,
                _ if self.spec.driver.lazy_status => false,
                (Handle::Command(c), Stage::Flushed) => self.commands[c].times.flushed.is_some(),
                (Handle::Command(c), Stage::Started) => self.commands[c].times.started.is_some(),
                (Handle::Command(_), Stage::Finished) => false,
            }
    }

    pub(in crate::reference) fn trigger_callbacks(&mut self, event: Handle) {
        let (callbacks, is_lazy) = (&self.host.callbacks, self.spec.driver.lazy_status);
        let is_due = |c: &Registration<'_>| {
            c.event == event && !c.is_triggered && self.has_reached(event, c.on)
        };
        let mut due: Vec<usize> = (0..callbacks.len()).filter(|&c| is_due(&callbacks[c])).collect();
        if !is_lazy {
            due.sort_by_key(|&c| callbacks[c].on);
        }
        for callback in due {
            self.host.callbacks[callback].is_triggered = true;
            if is_lazy && matches!(event, Handle::Command(_)) && !self.host.has_ended() {
                self.host.unnoticed.push(callback);
            } else {
                self.fall_due(callback);
            }
        }
    }

    pub(super) fn notice_callbacks(&mut self) {
        for callback in std::mem::take(&mut self.host.unnoticed) {
            self.fall_due(callback);
        }
    }

    fn fall_due(&mut self, callback: usize) {
        self.host.due.push((callback, self.now));
        let thread = self.host.callback_thread();
        if let Turn::Idle(_) = self.host.turn(thread) {
            self.host.threads[thread].turn = Turn::CanRun;
        }
        // A callback that is told of an end, or of a failure, lets the host know of it.
        let own = &self.host.callbacks[callback];
        if let Handle::Command(command) = own.event {
            let times = self.commands[command].times;
            let is_end = own.on == Stage::Finished || times.error.is_some();
            self.host.callbacks[callback].tells_of_end = is_end.then_some(command);
        }
    }

    pub(super) fn take_callback(&mut self) {
        let (thread, callbacks) = (self.host.callback_thread(), &mut self.host.callbacks);
        let next = self.host.due.iter().find_map(|&(c, _)| Some((c, callbacks[c].body.take()?)));
        let Some((callback, body)) = next else {
            return self.host.threads[thread].turn = Turn::Idle(self.now);
        };
        self.host.threads[thread].script = body;
        if let Some(command) = callbacks[callback].tells_of_end {
            self.learn_of(command);
        }
    }
}
