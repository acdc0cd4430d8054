//! One of the parts that a sweep is dealt into.

use std::str::FromStr;

/// The points whose number leaves `index` when divided by `count`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{index}/{count}")]
pub(crate) struct Shard {
    pub index: usize,
    pub count: usize,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
        numbers
            .filter(|(index, count)| index < count)
            .map(|(index, count)| Self { index, count })
            .ok_or("write it as I/N, with I from 0 to N-1")
    }
}
