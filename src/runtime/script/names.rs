//! Which events the names in a step stand for, in the pass that it is in.

use std::ops::Range;

use super::cursor::Cursor;
use crate::input::Fault;
use crate::program::{Instance, Program, Reference, StepId, ThreadId};
use crate::runtime::Runtime;
use crate::runtime::host::Action;

impl Runtime<'_> {
    /// Fills in the thread's `events`, and its `missing` from the first that does not exist yet. Says whether all do.
    #[inline(always)]
    pub(super) fn resolve(
        &mut self,
        program: &Program,
        id: ThreadId,
        cursor: &Cursor<'_>,
        references: &Range<u32>,
    ) -> Result<bool, Fault> {
        let mut is_complete = true;
        for reference in program.references(references) {
            if let (Reference::Once(step) | Reference::Latest(step), []) =
                (reference, &cursor.captured[..])
                && let Some(event) = self.history.latest(*step).filter(|_| is_complete)
            {
                self.host[id].events.push(event);
            } else if let Some(instance) = self.instance(program, cursor, reference)? {
                self.add_name(program, id, instance)?;
                is_complete = self.host[id].missing.is_empty();
            }
        }
        Ok(is_complete)
    }

    /// `None` before a loop's first pass, and for a negative one.
    #[inline(never)]
    pub(super) fn instance(
        &self,
        program: &Program,
        cursor: &Cursor<'_>,
        reference: &Reference,
    ) -> Result<Option<Instance>, Fault> {
        let (step, pass) = match reference {
            Reference::Once(step) | Reference::Latest(step) => (*step, None),
            Reference::Pass(step, pass) => (*step, Some(&**pass)),
            Reference::Computed(computed) => (
                computed.0.read(&cursor.indices, |name| program.find_step(name))?,
                computed.1.as_ref(),
            ),
        };
        let ordinal = match pass {
            Some(pass) => pass.get(&cursor.indices)?.0,
            None if program[step].looped => self.runs_begun(program, cursor, step).checked_sub(1),
            None => Some(0),
        };
        Ok(ordinal.map(|ordinal| Instance { step, ordinal }))
    }

    /// How often a step in a loop has run, as far as this cursor knows. A call that another thread is still
    /// making counts.
    pub(super) fn runs_begun(&self, program: &Program, cursor: &Cursor<'_>, step: StepId) -> u32 {
        let captured = cursor.captured.iter().find(|(known, _)| *known == step);
        let thread = &self.host[program[step].thread];
        let makes_it =
            |action: &Action| matches!(action, Action::Enqueue { .. } | Action::AwaitEvents(_));
        let is_under_way = thread.step == step && thread.actions.iter().any(makes_it);
        captured.map_or(self.history.runs(step) + u32::from(is_under_way), |&(_, runs)| runs)
    }

    #[inline(never)]
    pub(super) fn add_name(
        &mut self,
        program: &Program,
        id: ThreadId,
        name: Instance,
    ) -> Result<(), Fault> {
        let thread = &mut self.host[id];
        match self.history.get(name) {
            Some(event) if thread.missing.is_empty() => thread.events.push(event),
            None if program[name.step].thread == id => {
                return Err(program.too_early(thread.step, name));
            }
            _ => thread.missing.push_back(name),
        }
        Ok(())
    }
}
