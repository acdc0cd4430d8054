//! Sums of whole-number variables, and inequalities on them.

use num_integer::Integer;
use smallvec::SmallVec;

/// An unknown whole number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Variable(pub u32);

/// Variables with their coefficients, in order of variable. No coefficient is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Linear(SmallVec<[(Variable, i64); 4]>);

/// `sum <= most`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Constraint {
    pub sum: Linear,
    pub most: i128,
}

impl Linear {
    pub fn of(variable: Variable) -> Self {
        Self(SmallVec::from_slice(&[(variable, 1)]))
    }

    pub fn terms(&self) -> &[(Variable, i64)] {
        &self.0
    }

    pub fn variables(&self) -> impl Iterator<Item = Variable> {
        self.0.iter().map(|term| term.0)
    }

    pub fn coefficient(&self, variable: Variable) -> i64 {
        self.0.iter().find(|term| term.0 == variable).map_or(0, |term| term.1)
    }

    /// `a * self + b * other`. It saturates far beyond the coefficients that the solver takes.
    pub fn combined(&self, a: i64, other: &Self, b: i64) -> Self {
        let (mut own, mut others, mut sum) = (self.terms(), other.terms(), SmallVec::new());
        while let Some(&(variable, _)) = own.first().into_iter().chain(others.first()).min() {
            let take = |terms: &mut &[(Variable, i64)], factor: i64| match **terms {
                [(first, coefficient), ref rest @ ..] if first == variable => {
                    *terms = rest;
                    i128::from(coefficient) * i128::from(factor)
                }
                _ => 0,
            };
            let coefficient = (take(&mut own, a) + take(&mut others, b)).clamp(-(1 << 62), 1 << 62);
            sum.extend((coefficient != 0).then_some((variable, coefficient as i64)));
        }
        Self(sum)
    }

    pub fn times(&self, factor: i64) -> Self {
        self.combined(factor, &Self::default(), 0)
    }

    pub fn is_opposite_of(&self, other: &Self) -> bool {
        self.0
            .iter()
            .copied()
            .eq(other.0.iter().map(|&(variable, coefficient)| (variable, -coefficient)))
    }

    /// Divides it by the greatest common divisor of its coefficients, and returns that.
    pub fn reduce(&mut self) -> i64 {
        let divisor = self
            .0
            .iter()
            .fold(0, |divisor: i64, term| if divisor == 1 { 1 } else { divisor.gcd(&term.1) });
        self.0.iter_mut().filter(|_| divisor > 1).for_each(|term| term.1 /= divisor);
        divisor.max(1)
    }

    pub fn renamed(&self, name: impl Fn(Variable) -> Variable) -> Self {
        let mut terms: SmallVec<_> =
            self.0.iter().map(|&(variable, coefficient)| (name(variable), coefficient)).collect();
        terms.sort_unstable();
        Self(terms)
    }

    pub fn value(&self, value_of: impl Fn(Variable) -> i128) -> i128 {
        self.0
            .iter()
            .map(|&(variable, coefficient)| value_of(variable) * i128::from(coefficient))
            .sum()
    }
}

impl Constraint {
    /// Tightened as far as whole numbers allow.
    pub fn at_most(mut sum: Linear, most: i128) -> Self {
        match sum.reduce() {
            1 => Self { sum, most },
            divisor => Self { sum, most: most.div_euclid(divisor.into()) },
        }
    }

    pub fn at_least(sum: &Linear, least: i128) -> Self {
        Self::at_most(sum.times(-1), -least)
    }

    pub fn between(sum: &Linear, least: i128, most: i128) -> [Self; 2] {
        [Self::at_least(sum, least), Self::at_most(sum.clone(), most)]
    }

    pub fn negated(&self) -> Self {
        Self::at_least(&self.sum, self.most + 1)
    }

    /// Whether it holds, if it has no variable.
    pub fn verdict(&self) -> Option<bool> {
        self.sum.0.is_empty().then_some(self.most >= 0)
    }
}
