//! One way through a stretch of a run, and how to get from its end back to draws that take it.

use std::collections::BTreeSet;
use std::hash::Hash;

use super::linear::{Constraint, Linear, Variable};
use super::signature::Signature;
use super::solver::{Solution, TooHard};
use super::unknowns::{Form, Grain, TimeSymbol, Unknowns};
use super::zone::Zone;
use crate::{DrawKey, Duration, Span, Tie};

/// The first decisions of a way through a stretch.
#[derive(Clone, Debug, Default)]
pub struct Route(pub(super) Vec<Decision>);

#[derive(Clone, Copy, Debug)]
pub(super) struct Decision {
    pub option: u32,
    /// Whether no other was possible, so that it narrows nothing.
    pub is_forced: bool,
}

/// Why the branches that were followed may not be all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// A distribution's tails were left out.
    Unbounded,
    /// A time went into arithmetic that is not linear, and had too many values to try them all.
    NotLinear,
    /// A draw has values between those that the [`Grain`] allows.
    TooCoarse,
    /// The solver gave up.
    TooHard,
}

/// A stretch that has been run, for some values of the draws.
#[derive(Debug, Default)]
pub struct Branch {
    pub(super) unknowns: Unknowns,
    pub(super) draws: Vec<(DrawKey, Form)>,
    /// How it ordered its ties.
    pub ties: Vec<Tie>,
    /// The ways that part from it, but for those that its own route had already passed.
    pub others: Vec<Route>,
    /// What it had to leave out.
    pub doubts: BTreeSet<Doubt>,
}

/// How the values of a run's variables come from those of the stretch before.
#[derive(Clone, Debug)]
pub struct Derivation {
    grain: Grain,
    zone: Zone,
    definitions: Vec<(Linear, i128)>,
    draws: Vec<(DrawKey, Form)>,
}

/// A value for each variable.
#[derive(Clone, Debug, Default)]
pub struct Valuation(Solution);

impl Branch {
    /// How many variables it has.
    pub fn size(&self) -> u64 {
        self.unknowns.variables.into()
    }

    /// The most that a span can be in it.
    pub fn maximum(&self, span: Span) -> Result<Duration, TooHard> {
        let form = self.unknowns.form(span);
        let grains =
            if form.sum.terms().is_empty() { 0 } else { self.unknowns.zone.maximum(&form.sum)? };
        Ok(Duration::from_ps(
            (grains * self.unknowns.grain.ps() + form.ps).try_into().unwrap_or(u64::MAX),
        ))
    }

    /// The derivation for those of its runs in which a span is at least this long.
    pub fn where_at_least(&self, span: Span, least: Duration) -> Derivation {
        let mut zone = self.unknowns.zone.clone();
        zone.add([self.unknowns.form(span).at_least(least.as_ps().into(), self.unknowns.grain)]);
        Derivation {
            grain: self.unknowns.grain,
            zone,
            definitions: Vec::new(),
            draws: self.draws.clone(),
        }
    }

    /// Forgets all but the times in the signature, and gives those new variables in its order. Returns first what
    /// runs must agree in to be merged, unless the signature leaves something out.
    pub fn settle(
        self,
        signature: Signature,
    ) -> Result<(Option<Vec<u8>>, Unknowns, Derivation), TooHard> {
        let (old, Signature { mut discrete, times, is_partial, .. }) = (self.unknowns, signature);
        let (mut definitions, mut forms) = (Vec::<(Linear, i128)>::new(), Vec::new());
        let listed = times.into_iter().map(|time| (TimeSymbol::of(time.0), old.form(time)));
        let all = old
            .forms
            .iter()
            .filter(|_| is_partial)
            .map(|(symbol, form)| (Some(*symbol), form.clone()));
        for (symbol, mut form) in listed.chain(all) {
            if !form.sum.terms().is_empty() {
                let factor = form.sum.reduce();
                let step = i128::from(factor) * old.grain.ps();
                let known =
                    definitions.iter().position(|own| own.0 == form.sum).unwrap_or_else(|| {
                        definitions.push((form.sum.clone(), form.ps.div_euclid(step)));
                        definitions.len() - 1
                    });
                form = Form {
                    sum: Linear::of(Variable(known as u32)).times(factor),
                    ps: form.ps - step * definitions[known].1,
                };
            }
            (form.sum.terms(), form.ps).hash(&mut discrete);
            forms.extend(symbol.map(|symbol| (symbol, form)));
        }
        forms.sort_by_key(|own| own.0);
        forms.dedup_by_key(|own| own.0);
        let (zone, variables) = old.zone.projected(&definitions)?;
        variables.hash(&mut discrete);
        let derivation =
            Derivation { grain: old.grain, zone: old.zone, definitions, draws: self.draws };
        Ok((
            (!is_partial).then_some(discrete.0),
            Unknowns { grain: old.grain, zone, variables, forms, newest: old.newest },
            derivation,
        ))
    }
}

impl Derivation {
    /// A point of the stretch before that leads to this one, if it has any.
    pub fn before(&self, Valuation(after): &Valuation) -> Option<Valuation> {
        let equations =
            (0..).map(Variable).zip(&self.definitions).flat_map(|(new, (sum, constant))| {
                let value = after.value(&Linear::of(new)) - constant;
                Constraint::between(sum, value, value)
            });
        self.zone.point(&equations.collect::<Vec<_>>()).ok()?.map(Valuation)
    }

    /// What the stretch drew, at such a point.
    pub fn draws(&self, Valuation(point): &Valuation) -> impl Iterator<Item = (DrawKey, Duration)> {
        self.draws.iter().map(|(key, form)| {
            (*key, Duration::from_ps((point.value(&form.sum) * self.grain.ps() + form.ps) as u64))
        })
    }
}
