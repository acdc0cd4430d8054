//! Arithmetic and comparisons on symbols, while a stretch is being run.
//!
//! Operators take no context, so the branch that is being followed belongs to the thread for as long as
//! [`follow`] runs. Outside that, these functions see only times that are too long, and treat them as numbers.

use std::cell::RefCell;
use std::cmp::Ordering;

use super::branch::{Branch, Decision, Doubt, Route};
use super::linear::{Constraint, Linear, Variable};
use super::unknowns::{Form, Grain, TimeSymbol, Unknowns};
use crate::{DrawKey, Duration, LATEST_PS, Span, Support, Tie};

/// A time with more values than this is pinned only to the least and the most.
const MOST_PINNED: i128 = 32;

thread_local! {
    static TRACER: RefCell<Option<Tracer>> = const { RefCell::new(None) };
}

struct Tracer {
    branch: Branch,
    /// The decisions so far, and then those that it still has to repeat.
    route: Vec<Decision>,
    made: usize,
}

/// Runs a stretch along a route, and from the route's end along the first way that is possible.
pub fn follow<T>(unknowns: &Unknowns, route: Route, stretch: impl FnOnce() -> T) -> (T, Branch) {
    let branch = Branch { unknowns: unknowns.clone(), ..Branch::default() };
    TRACER.set(Some(Tracer { branch, route: route.0, made: 0 }));
    let result = stretch();
    (result, TRACER.take().expect("stretches do not nest").branch)
}

fn traced<T>(operation: impl FnOnce(&mut Tracer) -> T) -> Option<T> {
    TRACER.with_borrow_mut(|tracer| tracer.as_mut().map(operation))
}

/// For an operation on two spans, if either is a symbol.
fn on_forms<T>(
    a: Span,
    b: Span,
    operation: impl FnOnce(&mut Tracer, Form, Form) -> T,
) -> Option<T> {
    TimeSymbol::of(a.0).or(TimeSymbol::of(b.0))?;
    traced(|tracer| operation(tracer, tracer.form(a), tracer.form(b)))
}

impl Tracer {
    fn grain(&self) -> Grain {
        self.branch.unknowns.grain
    }

    fn form(&self, span: Span) -> Form {
        self.branch.unknowns.form(span)
    }

    /// Takes one of some options, each of which is all of its constraints. Between them they cover every value.
    fn decide(&mut self, options: &[impl AsRef<[Constraint]>]) -> usize {
        if self.made == self.route.len() {
            let mut possible = Vec::new();
            for (option, constraints) in (0..).zip(options) {
                let is_last_hope = possible.is_empty() && option as usize + 1 == options.len();
                let is_possible = is_last_hope
                    || self.branch.unknowns.zone.allows(constraints.as_ref()).unwrap_or_else(
                        |_| {
                            self.branch.doubts.insert(Doubt::TooHard);
                            false
                        },
                    );
                possible.extend(is_possible.then_some(option));
            }
            let decision = |&option: &u32| Decision { option, is_forced: possible.len() == 1 };
            let others = possible[1..]
                .iter()
                .rev()
                .map(|option| Route([&self.route[..], &[decision(option)]].concat()));
            self.branch.others.extend(others);
            self.route.push(decision(&possible[0]));
        }
        let Decision { option, is_forced } = self.route[self.made];
        self.made += 1;
        if !is_forced {
            self.branch.unknowns.zone.add(options[option as usize].as_ref().iter().cloned());
        }
        option as usize
    }

    /// Takes one of some options that are all possible.
    fn choose(&mut self, among: usize) -> usize {
        self.decide(&vec![[]; among])
    }

    fn holds(&mut self, constraint: Constraint) -> bool {
        constraint
            .verdict()
            .unwrap_or_else(|| self.decide(&[[constraint.negated()], [constraint]]) == 1)
    }

    fn pin(&mut self, form: &Form) -> Option<i128> {
        let zone = &self.branch.unknowns.zone;
        let (least, most) =
            (-zone.maximum(&form.sum.times(-1)).ok()?, zone.maximum(&form.sum).ok()?);
        let mut values = vec![most, least];
        if most - least < MOST_PINNED {
            values = (least..=most).rev().collect();
        } else {
            self.branch.doubts.insert(Doubt::NotLinear);
        }
        let options: Vec<_> =
            values.iter().map(|&value| Constraint::between(&form.sum, value, value)).collect();
        Some(values[self.decide(&options)])
    }
}

#[cold]
#[inline(never)]
pub(crate) fn is_less(a: Span, b: Span) -> bool {
    on_forms(a, b, |tracer, a, b| tracer.holds(a.plus(&b, -1).at_most(-1, tracer.grain())))
        .unwrap_or(a.0 < b.0)
}

#[cold]
#[inline(never)]
pub(crate) fn compare(a: Span, b: Span) -> Ordering {
    if is_less(a, b) { Ordering::Less } else { is_less(b, a).cmp(&false) }
}

#[cold]
#[inline(never)]
pub(crate) fn add(a: Span, b: Span) -> Span {
    if TimeSymbol::of(a.0).is_some() && b.0 == 0 {
        return a;
    }
    // One short of the last, which means "never".
    let saturated = Span(a.0.saturating_add(b.0).min(LATEST_PS));
    on_forms(a, b, |tracer, a, b| tracer.branch.unknowns.span(a.plus(&b, 1))).unwrap_or(saturated)
}

#[cold]
#[inline(never)]
pub(crate) fn subtract(a: Span, b: Span) -> Span {
    if is_less(a, b) {
        return Span::ZERO;
    }
    on_forms(a, b, |tracer, a, b| tracer.branch.unknowns.span(a.plus(&b, -1)))
        .unwrap_or_else(|| Span(a.0 - b.0))
}

pub(crate) fn multiply(span: Span, count: u64) -> Span {
    let product = |tracer: &mut Tracer| {
        let form = Form::default().plus(&tracer.form(span), count.try_into().unwrap_or(i64::MAX));
        tracer.branch.unknowns.span(form)
    };
    traced(product).unwrap_or(Span(span.0.saturating_mul(count)))
}

#[cold]
pub(crate) fn pin(span: Span) -> Span {
    let pinned = |tracer: &mut Tracer| {
        let form = tracer.form(span);
        let grains = if form.sum.terms().is_empty() { Some(0) } else { tracer.pin(&form) };
        tracer.branch.doubts.extend(grains.is_none().then_some(Doubt::TooHard));
        let ps = (grains.unwrap_or(0) * tracer.grain().ps() + form.ps).max(0);
        let forms = &mut tracer.branch.unknowns.forms;
        forms
            .iter_mut()
            .filter(|own| Some(own.0) == TimeSymbol::of(span.0))
            .for_each(|own| own.1 = Form::constant(ps as u64));
        Span(ps as u64)
    };
    traced(pinned).unwrap_or(span)
}

/// In an exploration it is a new symbol, so that the instants of a run are numbered in their order.
pub(crate) fn earliest(spans: &[Span]) -> Span {
    let first = |tracer: &mut Tracer| {
        // Of those that differ only by a constant, the others cannot be first.
        let mut forms: Vec<Form> = spans.iter().map(|&span| tracer.form(span)).collect();
        forms.sort_by(|a, b| (&a.sum, a.ps).cmp(&(&b.sum, b.ps)));
        forms.dedup_by(|later, first| later.sum == first.sum);
        let grain = tracer.grain();
        let leads = |(own, form): (usize, &Form)| -> Vec<_> {
            let others = forms.iter().enumerate().filter(|&(other, _)| other != own);
            others
                .map(|(other, rival)| form.plus(rival, -1).at_most(-i128::from(other < own), grain))
                .collect()
        };
        let first = tracer.decide(&forms.iter().enumerate().map(leads).collect::<Vec<_>>());
        tracer.branch.unknowns.symbol(forms.swap_remove(first))
    };
    traced(first).unwrap_or_else(|| Span(spans.iter().map(|span| span.0).min().unwrap_or(u64::MAX)))
}

pub(crate) fn pick(among: u32) -> u32 {
    let pick = |tracer: &mut Tracer| {
        let picked = tracer.choose(among as usize) as u32;
        tracer.branch.ties.push(Tie { picked, among });
        picked
    };
    traced(pick).expect("an exploration is under way")
}

/// `factor` is what has been applied to the support.
pub(crate) fn draw(key: DrawKey, support: &Support, factor: f64) -> Span {
    let draw = |tracer: &mut Tracer| {
        let [least, most] = support.ends();
        let form = match support {
            Support::OneOf(values) => {
                Form::constant(values[values.len() - 1 - tracer.choose(values.len())].as_ps())
            }
            _ if most == least => Form::constant(most.as_ps()),
            _ => {
                let is_whole = factor.fract() == 0.0
                    && [least, most].iter().all(|&end| end == Duration::from_ns(end.as_ns()));
                let (grain, unknowns) = (tracer.grain(), &mut tracer.branch.unknowns);
                tracer
                    .branch
                    .doubts
                    .extend((grain == Grain::Nanosecond && !is_whole).then_some(Doubt::TooCoarse));
                let form = Form {
                    sum: Linear::of(Variable(unknowns.variables)),
                    ps: i128::from(most.as_ps()) % grain.ps(),
                };
                unknowns.variables += 1;
                unknowns.zone.add([
                    form.at_least(least.as_ps().into(), grain),
                    form.at_most(most.as_ps().into(), grain),
                ]);
                form
            }
        };
        tracer
            .branch
            .doubts
            .extend(matches!(support, Support::Unbounded(..)).then_some(Doubt::Unbounded));
        tracer.branch.draws.push((key, form.clone()));
        tracer.branch.unknowns.span(form)
    };
    traced(draw).expect("an exploration is under way")
}
