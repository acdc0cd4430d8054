//! A set of values of the variables: the whole-number points of a convex polyhedron.

use smallvec::SmallVec;

use super::linear::{Constraint, Linear, Variable};
use super::solver::{self, Solution, TooHard};

/// It is never empty.
#[derive(Clone, Debug, Default)]
pub(super) struct Zone(Vec<Constraint>);

/// Those of `all` that share a variable with these sums, however indirectly.
fn linked<'a>(
    all: impl Iterator<Item = &'a Constraint>,
    sums: impl Iterator<Item = &'a Linear>,
) -> Vec<Constraint> {
    let mut variables: SmallVec<[Variable; 16]> = sums.flat_map(Linear::variables).collect();
    let (mut rest, mut found): (Vec<_>, _) = (all.collect(), Vec::new());
    loop {
        let before = variables.len();
        rest.retain(|&own| {
            let is_linked = own.sum.variables().any(|variable| variables.contains(&variable));
            for variable in own.sum.variables().filter(|_| is_linked) {
                if !variables.contains(&variable) {
                    variables.push(variable);
                }
            }
            found.extend(is_linked.then(|| own.clone()));
            !is_linked
        });
        if variables.len() == before {
            return found;
        }
    }
}

impl Zone {
    /// They must leave it some point.
    pub fn add(&mut self, more: impl IntoIterator<Item = Constraint>) {
        self.0.extend(more.into_iter().filter(|own| own.verdict().is_none()));
    }

    /// Whether any of its points meets these constraints too.
    pub fn allows(&self, more: &[Constraint]) -> Result<bool, TooHard> {
        let mut all = linked(self.0.iter(), more.iter().map(|own| &own.sum));
        all.extend_from_slice(more);
        solver::is_feasible(all)
    }

    /// Such a point.
    pub fn point(&self, more: &[Constraint]) -> Result<Option<Solution>, TooHard> {
        solver::solve([&self.0[..], more].concat())
    }

    /// A value that the sum does not pass, and whether it is sure to reach it.
    fn ceiling(&self, sum: &Linear) -> Result<(i128, bool), TooHard> {
        const VALUE: Variable = Variable(u32::MAX);
        let mut all = linked(self.0.iter(), std::iter::once(sum));
        all.push(Constraint::at_most(Linear::of(VALUE).combined(1, sum, -1), 0));
        let shadow = solver::shadow(all, |variable| variable != VALUE, false)?.ok_or(TooHard)?;
        Ok((shadow.rest.first().ok_or(TooHard)?.most, shadow.is_exact))
    }

    pub fn maximum(&self, sum: &Linear) -> Result<i128, TooHard> {
        let (mut most, is_reached) = self.ceiling(sum)?;
        let mut least = if is_reached { most } else { self.point(&[])?.ok_or(TooHard)?.value(sum) };
        while least < most {
            let middle = (least + most + 1).div_euclid(2);
            if self.allows(&[Constraint::at_least(sum, middle)])? {
                least = middle
            } else {
                most = middle - 1
            }
        }
        Ok(most)
    }

    /// For each of the first variables, bounds on its negative and on itself.
    pub fn extent(&self, variables: u32) -> Result<Vec<[i128; 2]>, TooHard> {
        let of = |sum: Linear| Ok([self.ceiling(&sum.times(-1))?.0, self.ceiling(&sum)?.0]);
        (0..variables).map(|variable| of(Linear::of(Variable(variable)))).collect()
    }

    /// The same points in terms of new variables, each of which is a sum of the old ones plus a constant. An old one
    /// that cannot be eliminated exactly is numbered after them. Returns how many there are in all.
    pub fn projected(&self, definitions: &[(Linear, i128)]) -> Result<(Self, u32), TooHard> {
        let count = definitions.len() as u32;
        let shifted = |sum: &Linear| sum.renamed(|Variable(old)| Variable(old + count));
        let mut all = linked(self.0.iter(), definitions.iter().map(|own| &own.0));
        all.iter_mut().for_each(|own| own.sum = shifted(&own.sum));
        for (new, (sum, constant)) in (0..).map(Variable).zip(definitions) {
            all.extend(Constraint::between(
                &Linear::of(new).combined(1, &shifted(sum), -1),
                *constant,
                *constant,
            ));
        }
        let mut rest =
            solver::shadow(all, |variable| variable.0 >= count, true)?.ok_or(TooHard)?.rest;
        let mut kept: Vec<_> =
            rest.iter().flat_map(|own| own.sum.variables()).filter(|own| own.0 >= count).collect();
        kept.sort_unstable();
        kept.dedup();
        let renumbered = |old: Variable| {
            kept.binary_search(&old).map_or(old, |place| Variable(count + place as u32))
        };
        rest.iter_mut().for_each(|own| own.sum = own.sum.renamed(renumbered));
        Ok((Self(rest).pruned()?, count + kept.len() as u32))
    }

    /// Without the constraints that the others imply. The longest go first.
    fn pruned(mut self) -> Result<Self, TooHard> {
        self.0.sort_by_key(|own| own.sum.terms().len());
        for position in (0..self.0.len()).rev() {
            let own = self.0.remove(position);
            let is_only_bound = |&(variable, coefficient): &(Variable, i64)| {
                self.0
                    .iter()
                    .all(|other| other.sum.coefficient(variable).signum() != coefficient.signum())
            };
            if own.sum.terms().iter().any(is_only_bound) || self.allows(&[own.negated()])? {
                self.0.insert(position, own);
            }
        }
        Ok(self)
    }

    /// Its constraints, each loosened to take in the other zone; and the negations of those that had to be.
    fn stretched_over(&self, other: &Self) -> Result<[Vec<Constraint>; 2], TooHard> {
        let (mut loosened, mut beyond) = (Vec::new(), Vec::new());
        for own in &self.0 {
            let twin = other.0.iter().find(|twin| twin.sum == own.sum);
            let most = twin.map_or_else(
                || other.ceiling(&own.sum).map(|(most, _)| most),
                |twin| Ok(twin.most),
            )?;
            beyond.extend((most > own.most).then(|| own.negated()));
            loosened.push(Constraint { sum: own.sum.clone(), most: most.max(own.most) });
        }
        Ok([loosened, beyond])
    }

    /// Both zones as one, if that takes in no other point.
    pub fn union(&self, other: &Self) -> Result<Option<Union>, TooHard> {
        let [mut hull, beyond_own] = self.stretched_over(other)?;
        if beyond_own.is_empty() {
            return Ok(Some(Union::First));
        }
        let [more, beyond_other] = other.stretched_over(self)?;
        if beyond_other.is_empty() {
            return Ok(Some(Union::Second));
        }
        hull.extend(more);
        hull.sort_unstable();
        hull.dedup();
        let hull = Self(hull);
        for own in &beyond_own {
            for others in &beyond_other {
                if hull.allows(&[own.clone(), others.clone()])? {
                    return Ok(None);
                }
            }
        }
        Ok(Some(Union::Both(hull.pruned()?)))
    }
}

pub(super) enum Union {
    /// The first zone holds the second.
    First,
    Second,
    Both(Zone),
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::{Rng, RngExt};

    use super::*;

    const SIDE: i128 = 5;

    fn sum(rng: &mut impl Rng, largest: i64) -> Linear {
        (0..3).fold(Linear::default(), |sum, own| {
            sum.combined(1, &Linear::of(Variable(own)), rng.random_range(-largest..=largest))
        })
    }

    fn points(zone: &Zone) -> BTreeSet<[i128; 3]> {
        let all = (0..SIDE.pow(3)).map(|n| [n % SIDE, n / SIDE % SIDE, n / SIDE / SIDE]);
        all.filter(|point| {
            zone.0.iter().all(|own| own.sum.value(|at| point[at.0 as usize]) <= own.most)
        })
        .collect()
    }

    /// A cube, cut by planes that are each first held against its points.
    fn zone(rng: &mut impl Rng, largest: i64) -> Zone {
        let mut zone = Zone(
            (0..3)
                .flat_map(|own| Constraint::between(&Linear::of(Variable(own)), 0, SIDE - 1))
                .collect(),
        );
        for _ in 0..rng.random_range(0..6) {
            let cut = Constraint::at_most(sum(rng, largest), rng.random_range(-6..8));
            let smaller = Zone([&zone.0[..], std::slice::from_ref(&cut)].concat());
            assert_eq!(zone.allows(&[cut]).unwrap(), !points(&smaller).is_empty());
            if !points(&smaller).is_empty() {
                zone.add(smaller.0.last().cloned());
            }
        }
        zone
    }

    #[test]
    fn zones_agree_with_their_points_counted_one_by_one() {
        let mut unions = 0;
        for seed in 0..1_500 {
            let (rng, largest) = (&mut crate::stream(seed, 0, 0), 1 + seed as i64 % 3);
            let (a, b, aim) = (zone(rng, largest), zone(rng, largest), sum(rng, largest));
            let values: BTreeSet<_> =
                points(&a).iter().map(|point| aim.value(|at| point[at.0 as usize])).collect();
            assert_eq!(a.maximum(&aim).unwrap(), *values.last().unwrap());
            let (projected, _) = a.projected(&[(aim, 7)]).unwrap();
            let has = |value: &i128| {
                projected
                    .allows(&Constraint::between(&Linear::of(Variable(0)), value + 7, value + 7))
                    .unwrap()
            };
            assert_eq!((-40..40).filter(has).collect::<BTreeSet<_>>(), values);
            let union = match a.union(&b).unwrap() {
                None => continue,
                Some(Union::First) => a.clone(),
                Some(Union::Second) => b.clone(),
                Some(Union::Both(both)) => {
                    unions += 1;
                    both
                }
            };
            assert_eq!(points(&union), &points(&a) | &points(&b));
        }
        assert!(unions > 10, "{unions}");
    }
}
