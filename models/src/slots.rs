//! Values in numbered slots that are used again. Unlike a slab, it never moves a value out.

use std::ops::{Index, IndexMut};

#[derive(Clone, Debug)]
pub(crate) struct Slots<T> {
    values: Vec<T>,
    free: Vec<u32>,
}

impl<T> Slots<T> {
    pub fn new() -> Self {
        Self { values: Vec::new(), free: Vec::new() }
    }

    #[inline(always)]
    pub fn insert(&mut self, value: T) -> u32 {
        let Some(slot) = self.free.pop() else {
            self.values.push(value);
            return self.values.len() as u32 - 1;
        };
        self[slot] = value;
        slot
    }

    /// The value stays until the slot is used again.
    #[inline(always)]
    pub fn free(&mut self, slot: u32) -> &T {
        self.free.push(slot);
        &self[slot]
    }
}

impl<T> Index<u32> for Slots<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, slot: u32) -> &T {
        &self.values[slot as usize]
    }
}

impl<T> IndexMut<u32> for Slots<T> {
    #[inline(always)]
    fn index_mut(&mut self, slot: u32) -> &mut T {
        &mut self.values[slot as usize]
    }
}
