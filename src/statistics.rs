//! Medians and percentiles.

use std::cmp::Ordering;

/// The value below which `fraction` of a sorted sample lies, by nearest rank.
pub(crate) fn percentile<T: Copy + Default>(sorted: &[T], fraction: f64) -> T {
    sorted.get(nearest_rank(sorted.len(), fraction)).copied().unwrap_or_default()
}

/// The position of that value in a sample of this size.
pub(crate) fn nearest_rank(size: usize, fraction: f64) -> usize {
    ((fraction * size as f64 - 1e-9).ceil() as usize).saturating_sub(1)
}

/// Of an even number of values, the greater of the two in the middle.
pub(crate) fn median<T: Ord + Copy>(values: Vec<T>) -> Option<T> {
    median_by(values, T::cmp)
}

pub(crate) fn median_by<T: Copy>(
    mut values: Vec<T>,
    order: impl FnMut(&T, &T) -> Ordering,
) -> Option<T> {
    let middle = values.len() / 2;
    (!values.is_empty()).then(|| *values.select_nth_unstable_by(middle, order).1)
}
