//! Whole-number solutions of inequalities, by Fourier-Motzkin elimination.
//!
//! Eliminating a variable is exact for whole numbers too if its coefficients are 1, as they nearly always are here.
//! Pugh's Omega test (1991) tells when else it is. Where it is not, the search for a solution splits the ranges.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::linear::{Constraint, Linear, Variable};

const MOST_CONSTRAINTS: usize = 4_000;
const LARGEST_COEFFICIENT: i64 = 1 << 31;
const MOST_SPLITS: u32 = 300;

/// The solver has given up.
#[derive(Clone, Copy, Debug)]
pub struct TooHard;

/// A variable that it lacks may have any value, and counts as 0.
#[derive(Clone, Debug, Default)]
pub(super) struct Solution(pub BTreeMap<Variable, i128>);

impl Solution {
    pub fn value(&self, sum: &Linear) -> i128 {
        sum.value(|variable| self.0.get(&variable).copied().unwrap_or(0))
    }
}

/// What is left of some constraints once variables have been eliminated.
pub(super) struct Shadow {
    pub rest: Vec<Constraint>,
    /// Whether every whole-number solution of the rest can be completed.
    pub is_exact: bool,
    /// Each eliminated variable in turn, with the constraints that it was in.
    steps: Vec<(Variable, Vec<Constraint>)>,
}

/// Drops what is plainly implied. `None` if a constraint cannot hold.
fn tidied(mut all: Vec<Constraint>) -> Option<Vec<Constraint>> {
    all.retain(|own| own.verdict() != Some(true));
    all.sort_unstable();
    all.dedup_by(|later, first| later.sum == first.sum);
    all.first().is_none_or(|first| first.verdict().is_none()).then_some(all)
}

/// What the constraints on a variable imply without it, and whether that is exact.
fn without(variable: Variable, own: &[Constraint]) -> Result<(Vec<Constraint>, bool), TooHard> {
    let side = |sign: i64| -> SmallVec<[(&Constraint, i64); 8]> {
        own.iter()
            .map(|own| (own, sign * own.sum.coefficient(variable)))
            .filter(|own| own.1 > 0)
            .collect()
    };
    let (lower, upper) = (side(-1), side(1));
    let pairs = || lower.iter().flat_map(|&low| upper.iter().map(move |&high| (low, high)));
    // An equation gives its value, so no pair without it says anything more.
    let equation = pairs().find(|&((low, a), (high, _))| {
        a == 1 && low.most == -high.most && low.sum.is_opposite_of(&high.sum)
    });
    if equation.is_none() && lower.len() * upper.len() > MOST_CONSTRAINTS {
        return Err(TooHard);
    }
    let (mut implied, mut is_exact) = (Vec::new(), true);
    for ((low, a), (high, b)) in pairs() {
        if equation.is_some_and(|(own_low, own_high)| {
            !std::ptr::eq(own_low.0, low) && !std::ptr::eq(own_high.0, high)
        }) {
            continue;
        }
        let (sum, [a, b]) = (low.sum.combined(b, &high.sum, a), [a, b].map(i128::from));
        let most = low.most.saturating_mul(b).saturating_add(high.most.saturating_mul(a));
        if a.max(b) > LARGEST_COEFFICIENT.into() || most.unsigned_abs() > 1 << 120 {
            return Err(TooHard);
        }
        let room = (a - 1) * (b - 1);
        is_exact &= room == 0 || sum.terms().is_empty() && most >= room;
        implied.push(Constraint::at_most(sum, most));
    }
    Ok((implied, is_exact))
}

/// The variable whose elimination adds the fewest constraints.
fn cheapest(all: &[Constraint], may_go: impl Fn(Variable) -> bool) -> Option<Variable> {
    let mut counts = SmallVec::<[(Variable, [i64; 2], bool); 16]>::new();
    for &(variable, coefficient) in
        all.iter().flat_map(|own| own.sum.terms()).filter(|term| may_go(term.0))
    {
        let place = counts.binary_search_by_key(&variable, |own| own.0).unwrap_or_else(|place| {
            counts.insert(place, (variable, [0; 2], false));
            place
        });
        counts[place].1[usize::from(coefficient > 0)] += 1;
        counts[place].2 |= coefficient.abs() > 1;
    }
    let best = counts
        .iter()
        .min_by_key(|&&(_, [lower, upper], is_scaled)| (is_scaled, lower * upper - lower - upper));
    best.map(|own| own.0)
}

/// Eliminates the variables that may go; with `only_exactly`, just those for which that is exact. `None` if the
/// constraints turn out to have no solution.
pub(super) fn shadow(
    all: Vec<Constraint>,
    may_go: impl Fn(Variable) -> bool,
    only_exactly: bool,
) -> Result<Option<Shadow>, TooHard> {
    let Some(rest) = tidied(all) else { return Ok(None) };
    let (mut shadow, mut kept) = (Shadow { rest, is_exact: true, steps: Vec::new() }, Vec::new());
    while let Some(variable) =
        cheapest(&shadow.rest, |variable| may_go(variable) && !kept.contains(&variable))
    {
        let own: Vec<_> =
            shadow.rest.extract_if(.., |own| own.sum.coefficient(variable) != 0).collect();
        let (implied, is_exact) = without(variable, &own)?;
        if only_exactly && !is_exact {
            kept.push(variable);
            shadow.rest.extend(own);
            continue;
        }
        shadow.rest.extend(implied);
        let Some(rest) = tidied(shadow.rest) else { return Ok(None) };
        if rest.len() > MOST_CONSTRAINTS {
            return Err(TooHard);
        }
        (shadow.rest, shadow.is_exact) = (rest, shadow.is_exact && is_exact);
        shadow.steps.push((variable, own));
    }
    Ok(Some(shadow))
}

pub(super) fn is_feasible(all: Vec<Constraint>) -> Result<bool, TooHard> {
    match shadow(all.clone(), |_| true, false)? {
        Some(Shadow { is_exact: false, .. }) => Ok(solve(all)?.is_some()),
        exact => Ok(exact.is_some()),
    }
}

pub(super) fn solve(all: Vec<Constraint>) -> Result<Option<Solution>, TooHard> {
    let mut open = vec![all];
    for _ in 0..MOST_SPLITS {
        let Some(all) = open.pop() else { return Ok(None) };
        let Some(shadow) = shadow(all.clone(), |_| true, false)? else { continue };
        match shadow.complete() {
            Ok(solution) => return Ok(Some(solution)),
            Err(None) => {}
            Err(Some((variable, value))) => {
                let sum = Linear::of(variable);
                open.push([&all[..], &[Constraint::at_most(sum.clone(), value - 1)]].concat());
                open.push([&all[..], &[Constraint::at_least(&sum, value + 1)]].concat());
                open.push([&all[..], &Constraint::between(&sum, value, value)].concat());
            }
        }
    }
    Err(TooHard)
}

impl Shadow {
    /// Gives each eliminated variable the middle of its range. If one is left none, the error is the first
    /// variable that had a choice, with the value that it got.
    fn complete(&self) -> Result<Solution, Option<(Variable, i128)>> {
        let (mut solution, mut first_free) = (Solution::default(), None);
        for (variable, own) in self.steps.iter().rev() {
            let (mut least, mut most) = (None::<i128>, None::<i128>);
            for Constraint { sum, most: bound } in own {
                let (coefficient, slack) =
                    (i128::from(sum.coefficient(*variable)), bound - solution.value(sum));
                let limit = slack.div_euclid(coefficient.abs());
                if coefficient > 0 {
                    most = Some(most.map_or(limit, |most| most.min(limit)));
                } else {
                    least = least.max(Some(-limit));
                }
            }
            let value = match least.zip(most) {
                Some((least, most)) if least > most => return Err(first_free),
                Some((least, most)) => least.midpoint(most),
                None => least.or(most).unwrap_or(0),
            };
            first_free = first_free.or((least != most).then_some((*variable, value)));
            solution.0.insert(*variable, value);
        }
        Ok(solution)
    }
}
