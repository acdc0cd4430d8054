//! All that decides how a run goes on from where it is.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use crate::{Duration, Moment, Span};

/// A run's state, written out. Two runs with the same discrete part and the same times have the same futures.
///
/// A time that is left out is forgotten, and from then on counts as 0, which for an instant means long ago.
#[derive(Debug)]
pub struct Signature {
    pub(super) discrete: Written,
    pub(super) times: Vec<Span>,
    pub(super) is_partial: bool,
    names: Rc<[u64]>,
    now: Moment,
}

/// Keeps all that it is given, so that equal signatures are equal for certain.
#[derive(Debug, Default)]
pub(super) struct Written(pub Vec<u8>);

impl Hasher for Written {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        crate::stable_hash(self.0.iter().copied())
    }
}

impl Signature {
    /// `names` has for each of the run's things one that does not depend on the order in which they were made.
    pub fn new(now: Moment, names: Rc<[u64]>) -> Self {
        Self { discrete: Written::default(), times: Vec::new(), is_partial: false, names, now }
    }

    /// The current instant.
    pub fn now(&self) -> Moment {
        self.now
    }

    /// Adds something that holds no time that a draw can change.
    pub fn add(&mut self, value: impl Hash) {
        value.hash(&mut self.discrete);
    }

    /// Adds the thing at this position.
    pub fn name(&mut self, position: usize) {
        self.add(self.names[position]);
    }

    /// Adds a time.
    pub fn time(&mut self, time: impl Into<Span>) {
        self.times.push(time.into());
    }

    /// Adds a time, or that there is none.
    pub fn maybe(&mut self, time: Option<impl Into<Span>>) {
        self.list(time, Self::time);
    }

    /// Adds an instant that matters only until `window` after it.
    pub fn recent(&mut self, moment: Moment, window: Duration) {
        self.maybe((moment + window > self.now).then_some(moment));
    }

    /// Adds items in their order.
    pub fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut describe: impl FnMut(&mut Self, T),
    ) {
        for item in items {
            self.add(true);
            describe(self, item);
        }
        self.add(false);
    }

    /// Adds items whose order makes no difference.
    pub fn set<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut describe: impl FnMut(&mut Self, T),
    ) {
        let part = |item| {
            let mut part = Self::new(self.now, self.names.clone());
            describe(&mut part, item);
            part
        };
        let mut parts: Vec<Self> = items.into_iter().map(part).collect();
        parts.sort_by(|a, b| a.discrete.0.cmp(&b.discrete.0));
        self.list(parts, |whole, part| {
            whole.discrete.0.extend(part.discrete.0);
            whole.times.extend(part.times);
            whole.is_partial |= part.is_partial;
        });
    }

    /// Says that some state is not written out. The run is then like no other, and forgets nothing.
    pub fn leave_out_if(&mut self, has_such_state: bool) {
        self.is_partial |= has_such_state;
    }
}
