//! A priority queue that is quick while it is short, as a simulator's queues mostly are.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

/// Shifting this many entries costs about as much as a heap's bookkeeping.
const SORTED: usize = 16;

/// Values by ascending key. Keys must be distinct.
#[derive(Clone, Debug)]
pub struct PriorityQueue<K, V> {
    /// The lowest entries, descending. It is empty only if the whole queue is.
    front: Vec<(K, V)>,
    rest: BinaryHeap<Reverse<Keyed<K, V>>>,
    /// Keys that were removed but are still in `rest`. None is at its top.
    removed: BinaryHeap<Reverse<K>>,
}

impl<K: Ord, V> Default for PriorityQueue<K, V> {
    fn default() -> Self {
        Self { front: Vec::new(), rest: BinaryHeap::new(), removed: BinaryHeap::new() }
    }
}

impl<K: Ord + Copy, V: Copy> PriorityQueue<K, V> {
    /// Whether it holds nothing.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.front.is_empty()
    }

    /// The entry with the lowest key.
    #[inline]
    pub fn peek(&self) -> Option<&(K, V)> {
        self.front.last()
    }

    /// Adds an entry.
    #[inline(always)]
    pub fn push(&mut self, key: K, value: V) {
        if (self.front.len() >= SORTED || !self.rest.is_empty()) && self.overflow(key, value) {
            return;
        }
        let Some(&lowest) = self.front.last().filter(|lowest| lowest.0 < key) else {
            return self.front.push((key, value));
        };
        let length = self.front.len();
        self.front.push(lowest);
        let mut front = &mut self.front[..length];
        while let [.., lower, hole] = front
            && lower.0 < key
        {
            *hole = *lower;
            front = front.split_last_mut().map_or(&mut [], |(_, rest)| rest);
        }
        if let Some(hole) = front.last_mut() {
            *hole = (key, value);
        }
    }

    /// Puts the entry in the heap if it belongs there, and says so. Otherwise makes room in front.
    #[inline(never)]
    fn overflow(&mut self, key: K, value: V) -> bool {
        let belongs = key > self.front[0].0;
        if belongs {
            self.rest.push(Reverse(Keyed(key, value)));
        } else if self.front.len() >= SORTED {
            let (key, value) = self.front.remove(0);
            self.rest.push(Reverse(Keyed(key, value)));
        }
        belongs
    }

    /// Removes the entry with the lowest key.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<(K, V)> {
        let lowest = self.front.pop();
        if self.front.is_empty() && !self.rest.is_empty() {
            self.refill();
        }
        lowest
    }

    #[inline(never)]
    fn refill(&mut self) {
        self.front.extend(self.rest.pop().map(|Reverse(Keyed(key, value))| (key, value)));
        self.drop_removed();
    }

    fn drop_removed(&mut self) {
        while self
            .removed
            .peek()
            .is_some_and(|gone| self.rest.peek().is_some_and(|top| top.0.0 == gone.0))
        {
            self.removed.pop();
            self.rest.pop();
        }
    }

    /// Removes the entry with this key, which must be in the queue.
    pub fn remove(&mut self, key: K) {
        match self.front.iter().position(|entry| entry.0 == key) {
            Some(place) if place + 1 == self.front.len() => _ = self.pop(),
            Some(place) => _ = self.front.remove(place),
            None => {
                self.removed.push(Reverse(key));
                self.drop_removed();
            }
        }
    }

    /// Every entry, in no order.
    pub fn entries(&self) -> Vec<(K, V)> {
        let removed = self.removed.clone().into_sorted_vec();
        let rest = self.rest.iter().map(|&Reverse(Keyed(key, value))| (key, value));
        let rest = rest.filter(|entry| removed.binary_search(&Reverse(entry.0)).is_err());
        rest.chain(self.front.iter().copied()).collect()
    }
}

/// An entry that is ordered by its key alone.
#[derive(Clone, Debug)]
pub struct Keyed<K, V>(pub K, pub V);

impl<K: Ord, V> Ord for Keyed<K, V> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl<K: Ord, V> PartialOrd for Keyed<K, V> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<K: Ord, V> PartialEq for Keyed<K, V> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<K: Ord, V> Eq for Keyed<K, V> {}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::RngExt;

    use super::*;

    #[test]
    fn it_agrees_with_an_ordered_map_as_it_grows_and_shrinks() {
        let (mut queue, mut map) = (PriorityQueue::default(), BTreeMap::new());
        let mut rng = crate::stream(1, 2, 3);
        for step in 0..20_000u32 {
            let pushes = if step / 500 % 2 == 0 { 7 } else { 3 };
            match rng.random_range(0..10) {
                roll if roll < pushes => {
                    let key = (rng.random_range(0..50u32), step);
                    queue.push(key, step);
                    map.insert(key, step);
                }
                9 if !map.is_empty() => {
                    let key =
                        *map.keys().nth(rng.random_range(0..map.len() as u32) as usize).unwrap();
                    queue.remove(key);
                    map.remove(&key);
                }
                _ => assert_eq!(queue.pop(), map.pop_first()),
            }
            assert_eq!(BTreeMap::from_iter(queue.entries()), map);
        }
    }
}
