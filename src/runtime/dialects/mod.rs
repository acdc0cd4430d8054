//! What only one driver or library does. The common path calls in here behind a setting.

mod beignet;
mod cm;
mod parboil;

pub(super) use beignet::Beignet;
pub(super) use parboil::{Parboil, TimerAction};
