//! The program's queues and threads, and the turns that the threads take.

use std::collections::BTreeMap;

use super::{Emitter, span};
use crate::import::call_graph::{CallIndex, CommandIndex};
use crate::import::nesting::SpanCursor;
use crate::import::recording::{HostInterval, HostThread, Nanos};
use crate::program::builder::{Awaited, EventName};
use crate::program::range::{LATE_START, RangeKind};
use crate::program::{Queue, Text};

impl Emitter<'_> {
    /// Adds every queue and thread to the builder.
    pub fn emit(&mut self) {
        let program = self.program;
        let streams: BTreeMap<_, _> = program
            .commands
            .iter()
            .map(|command| (command.activity.stream, &command.activity))
            .collect();
        for (stream, activity) in streams {
            let gpu = self.place.gpu(self.process, activity.device).unwrap_or_default();
            let queue = Queue { gpu, ..Queue::named(self.queue_name(activity)) };
            self.queues.insert(stream, self.builder.add_queue(queue));
        }
        for index in (0..program.commands.len()).map(CommandIndex) {
            let name = self.name(index);
            self.events.push(self.builder.event_name(&name));
        }
        let turns = self.turns();
        let mut threads = BTreeMap::<HostThread, Vec<CallIndex>>::new();
        self.steps()
            .for_each(|(index, call)| threads.entry(call.span.thread).or_default().push(index));
        let main = self.nesting.main;
        let main_calls = threads.remove(&main).unwrap_or_default();
        for (thread, calls) in std::iter::once((main, main_calls)).chain(threads) {
            let name = match thread {
                _ if thread == main => "main".to_owned(),
                HostThread::UNRECORDED => "unrecorded".to_owned(),
                HostThread(_, id) => format!("thread {id}"),
            };
            let whose = self.place.first_gpu.map(|gpu| format!("GPU {} ", gpu.0));
            let gpu = self.place.first_gpu.filter(|_| self.process.devices.len() == 1);
            self.builder.begin_thread(whose.unwrap_or_default() + &name, gpu);
            self.range = None;
            self.builder.enter(None);
            (self.clock, self.thread) = (self.origin, thread);
            self.nest = SpanCursor::new(self.nesting.threads.remove(&thread).unwrap_or_default());
            if thread == main {
                self.add_earlier_launches();
            }
            if self.origin > self.place.zero {
                self.enter_own(LATE_START, RangeKind::Unrecorded);
                self.builder.work(span(self.origin - self.place.zero), Text::default());
            }
            calls.into_iter().for_each(|call| self.take_turn(call, &turns));
            if thread == main {
                self.work_until(self.process.end);
            }
            // Its spans are many, and no longer needed.
            self.nest = SpanCursor::new(Vec::new());
        }
    }

    /// For each call that another thread takes over from: its event, and when the turn ends. The main thread
    /// keeps its turn until the other's first operator, since it is the one at work until then.
    fn turns(&mut self) -> BTreeMap<CallIndex, (EventName, Nanos)> {
        let (program, main, mut ends) =
            (self.program, self.nesting.main, BTreeMap::<CallIndex, Nanos>::new());
        for (index, call) in self.steps() {
            let Some(before) = call.follows.filter(|before| {
                *before < index && program.calls[before.0].span.start >= self.origin
            }) else {
                continue;
            };
            let HostInterval { thread, end, .. } = program.calls[before.0].span;
            let begins = self
                .nesting
                .first_operator(call.span.thread, end, call.span.start)
                .filter(|_| thread == main);
            let known = ends.entry(before).or_insert(Nanos::MAX);
            *known = begins.unwrap_or(end).min(*known);
        }
        ends.into_iter()
            .map(|(call, end)| {
                let name = self.own_name(format_args!("turn{}", call.0));
                (call, (self.builder.event_name(&name), end))
            })
            .collect()
    }

    fn take_turn(&mut self, index: CallIndex, turns: &BTreeMap<CallIndex, (EventName, Nanos)>) {
        let call = &self.program.calls[index.0];
        if let Some(&(turn, end)) =
            call.follows.filter(|before| *before < index).and_then(|before| turns.get(&before))
        {
            let label = self.hand_over;
            self.enter();
            self.builder.wait(Awaited::Events(&[turn]), None, label);
            self.clock = self.clock.max(end);
        }
        self.call(call);
        if let Some(&(turn, end)) = turns.get(&index) {
            self.work_until(end);
            self.builder.user_event(turn);
            self.builder.signal(turn);
        }
    }
}
