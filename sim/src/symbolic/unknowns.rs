//! What a run's symbols stand for, and the values that they may have.

use super::linear::{Constraint, Linear};
use super::zone::{Union, Zone};
use crate::{LATEST_PS, Span};

/// The unit in which variables count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Grain {
    /// Draws are whole nanoseconds, unless their bounds or their factors are not.
    #[default]
    Nanosecond = 1_000,
    /// Draws may be any number of picoseconds.
    Picosecond = 1,
}

impl Grain {
    pub(super) fn ps(self) -> i128 {
        self as i128
    }
}

/// A run numbers its symbols from 1, in the order in which it makes them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TimeSymbol(pub u32);

impl TimeSymbol {
    /// The upper half of every span that is a symbol. As a time, it would be 160 days.
    const MARK: u64 = 0xc000_0000;

    #[inline(always)]
    pub const fn of(bits: u64) -> Option<Self> {
        if bits >> 32 == Self::MARK { Some(Self(bits as u32)) } else { None }
    }
}

/// A sum of variables, each in units of the [`Grain`], and a constant.
#[derive(Clone, Debug, Default)]
pub(super) struct Form {
    pub sum: Linear,
    pub ps: i128,
}

impl Form {
    pub fn constant(ps: u64) -> Self {
        Self { sum: Linear::default(), ps: ps.into() }
    }

    pub fn plus(&self, other: &Self, factor: i64) -> Self {
        Self {
            sum: self.sum.combined(1, &other.sum, factor),
            ps: self.ps + other.ps * i128::from(factor),
        }
    }

    pub fn at_most(&self, ps: i128, grain: Grain) -> Constraint {
        Constraint::at_most(self.sum.clone(), (ps - self.ps).div_euclid(grain.ps()))
    }

    pub fn at_least(&self, ps: i128, grain: Grain) -> Constraint {
        self.at_most(ps - 1, grain).negated()
    }
}

/// The part of a run's state that is known only within bounds.
#[derive(Clone, Debug, Default)]
pub struct Unknowns {
    pub(super) grain: Grain,
    pub(super) zone: Zone,
    /// How many variables there are.
    pub(super) variables: u32,
    /// In order of symbol. One that is not here has been forgotten.
    pub(super) forms: Vec<(TimeSymbol, Form)>,
    pub(super) newest: TimeSymbol,
}

impl Unknowns {
    /// Those of a run that has drawn nothing yet.
    pub fn new(grain: Grain) -> Self {
        Self { grain, ..Self::default() }
    }

    pub(super) fn form(&self, Span(bits): Span) -> Form {
        let Some(symbol) = TimeSymbol::of(bits) else { return Form::constant(bits) };
        let place = self.forms.binary_search_by_key(&symbol, |own| own.0);
        place.map_or_else(|_| Form::default(), |place| self.forms[place].1.clone())
    }

    pub(super) fn symbol(&mut self, form: Form) -> Span {
        self.newest.0 += 1;
        self.forms.push((self.newest, form));
        Span(TimeSymbol::MARK << 32 | u64::from(self.newest.0))
    }

    /// A symbol only if it has to be.
    pub(super) fn span(&mut self, form: Form) -> Span {
        match form.sum.terms() {
            [] => Span(form.ps.clamp(0, LATEST_PS.into()) as u64),
            _ => self.symbol(form),
        }
    }
}

/// Joins runs of one signature, wherever their values together are a zone again. `absorb` makes its first argument
/// stand for the second too, whose `Unknowns` are then dropped. A run that another covers is just left out.
pub fn merge<T>(runs: Vec<(Unknowns, T)>, absorb: impl Fn(&mut T, T)) -> Vec<(Unknowns, T)> {
    if runs.len() < 2 {
        return runs;
    }
    let mut kept: Vec<(Unknowns, T, Vec<[i128; 2]>)> = Vec::new();
    'runs: for (mut own, mut run) in runs {
        let mut extent = own.zone.extent(own.variables).unwrap_or_default();
        let mut position = 0;
        while let Some((other, _, others)) = kept.get(position) {
            let touches =
                extent.iter().zip(others).all(|(a, b)| a[0] + b[1] >= -1 && a[1] + b[0] >= -1);
            match touches.then(|| other.zone.union(&own.zone).ok()?).flatten() {
                None => position += 1,
                Some(Union::First) => continue 'runs,
                Some(Union::Second) => _ = kept.remove(position),
                Some(Union::Both(zone)) => {
                    let (other, mut first, others) = kept.remove(position);
                    absorb(&mut first, run);
                    extent = extent
                        .iter()
                        .zip(others)
                        .map(|(a, b)| [a[0].max(b[0]), a[1].max(b[1])])
                        .collect();
                    (own, run, position) = (Unknowns { zone, ..other }, first, 0);
                }
            }
        }
        kept.push((own, run, extent));
    }
    kept.into_iter().map(|(own, run, _)| (own, run)).collect()
}
