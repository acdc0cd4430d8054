//! A scenario's threads, and the copies of one that has a `count`.

use std::borrow::Cow;

use foldhash::HashSet;

use super::header::is_word;
use super::{Compiler, DEFAULT_INDEX};
use crate::input::count;
use crate::program::builder::THREAD_LIMIT;
use crate::program::template::Template;
use crate::program::value::Count;
use crate::program::{StepId, ThreadId};
use crate::scenario::syntax::{Field, Key, RonStruct};

/// Of the steps that are written in all copies of threads together.
const COPIED_STEP_LIMIT: usize = 5_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ThreadCopy<'r> {
    thread: ThreadId,
    pub index: &'r str,
    number: usize,
}

fn written_steps(record: &RonStruct) -> usize {
    let inner = record.records(Key::Steps).iter().chain(record.records(Key::Commands));
    inner.map(|step| 1 + written_steps(step)).sum()
}

impl<'r> Compiler<'r> {
    /// The name, the record and the steps of each, main first; `None` past a limit.
    pub(super) fn read_threads(
        &mut self,
        root: &'r RonStruct,
    ) -> Option<Vec<(String, &'r RonStruct, &'r [RonStruct])>> {
        let mut threads = vec![("main".to_owned(), root, root.records(Key::Host))];
        let (mut names, mut copied) =
            (HashSet::from_iter(["main", "callbacks"].map(str::to_owned)), 0);
        self.copies.push(None);
        for record in root.records(Key::Threads) {
            self.check_keys(record);
            self.require(record, Key::Name, "\"worker\"");
            self.require(record, Key::Steps, "[..]");
            let name: Option<String> = self.constant(record, Key::Name);
            let copies =
                self.constant(record, Key::Count).map(|Count::<0>(copies)| copies as usize);
            copied += copies.map_or(0, |copies| copies * written_steps(record));
            let is_crowded = threads.len() - 1 + copies.unwrap_or(1) > THREAD_LIMIT;
            if is_crowded || copied > COPIED_STEP_LIMIT {
                let limit = if is_crowded {
                    count(THREAD_LIMIT, "thread")
                } else {
                    count(COPIED_STEP_LIMIT, "step") + " in counted threads"
                };
                return self
                    .keep(Err(record.place.fault(format!("this is over the limit of {limit}"))));
            }
            let (index, mut is_twin) = (self.thread_index(record), false);
            for number in 0..copies.unwrap_or(1) {
                let own = name
                    .clone()
                    .map(|name| if copies.is_some() { format!("{name}{number}") } else { name });
                if let Some(own) = own.as_ref().filter(|&own| !names.insert(own.clone()))
                    && !std::mem::replace(&mut is_twin, true)
                {
                    self.report(
                        record
                            .place
                            .fault(format!("there is already a thread {own:?}; rename this one")),
                    );
                }
                let thread = ThreadId(threads.len() as u32);
                self.copies.push(copies.and(index).map(|index| ThreadCopy {
                    thread,
                    index,
                    number,
                }));
                threads.push((own.unwrap_or_default(), record, record.records(Key::Steps)));
            }
        }
        Some(threads)
    }

    fn thread_index(&mut self, record: &'r RonStruct) -> Option<&'r str> {
        let index = self.literal(record, Key::Index).unwrap_or(DEFAULT_INDEX);
        let cause = match (record.get(Key::Count), record.get(Key::Index)) {
            (None, None) => return None,
            (None, Some(_)) => "a thread's `index` needs a `count`".to_owned(),
            _ if !is_word(index) => "an index is named with letters, digits and _".to_owned(),
            _ if self.params.contains_key(index) || self.draws.has(index) => {
                format!(
                    "this thread's index would hide the parameter {index:?}; rename one, or set `index`"
                )
            }
            _ => return Some(index),
        };
        self.keep(Err(record.place.fault(cause)))
    }

    /// The steps that are read from now on are written in this thread.
    pub(super) fn enter_copy(&mut self, thread: Option<ThreadId>) {
        let copy = thread.and_then(|thread| self.copies[thread.index()]);
        if copy != self.copy {
            if std::mem::replace(&mut self.copy, copy).is_some() {
                self.params.pop();
            }
            self.params.extend(copy.map(|own| (own.index.to_owned(), own.number.to_string())));
        }
    }

    /// A name with a counted thread's index filled in. Elsewhere a name has no braces.
    pub(super) fn name_in_copy(&self, field: &Field, name: &'r str) -> Cow<'r, str> {
        let template = self
            .copy
            .filter(|_| name.contains('{'))
            .and_then(|_| Template::parse(name, self.scope(), true, field.place).ok());
        template.map_or(name.into(), |template| template.prefix().to_owned().into())
    }

    pub(super) fn label_in_copy(&self, label: &'r str) -> Cow<'r, str> {
        self.copy.map_or(label.into(), |own| {
            label.replace(&format!("{{{}}}", own.index), &own.number.to_string()).into()
        })
    }

    /// What a name that is the same in all copies of a thread stands for in this one, such as `rank2.send`.
    pub(super) fn local_name(&self, name: &str) -> Option<String> {
        Some(format!("{}.{name}", self.program.thread_name(self.copy?.thread)))
    }

    pub(super) fn find_local(&self, name: &str) -> Option<StepId> {
        self.names.get(&*self.local_name(name)?).copied()
    }
}
