//! After how many passes an expression repeats itself, as `i % 8` does.

use super::{Expr, Operator, Term};

/// A longer cycle is not worth remembering.
const LONGEST: u64 = 4_096;

/// A number of passes of one loop after which a value is sure to be the same again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Period(pub u64);

impl Period {
    pub const CONSTANT: Self = Self(1);

    /// Of a value that is made of both.
    pub fn with(self, other: Self) -> Option<Self> {
        Some(num_integer::lcm(self.0, other.0)).filter(|&passes| passes <= LONGEST).map(Self)
    }
}

impl Expr {
    /// In the index of the loop at this depth. `None` if it may never repeat, or uses another index.
    pub fn period(&self, depth: usize) -> Option<Period> {
        self.term.period(depth)
    }
}

impl Term {
    fn period(&self, depth: usize) -> Option<Period> {
        match self {
            Self::Small(_) | Self::Big(_) => Some(Period::CONSTANT),
            Self::Index(_) => None,
            Self::Rounded(_, inner) => inner.period(depth),
            Self::Binary(operator, sides) => match (operator, &**sides) {
                (Operator::Remainder, [left, Self::Small(modulus)])
                    if left.is_polynomial(depth) =>
                {
                    let passes = modulus.as_whole()?.unsigned_abs();
                    (1..=LONGEST).contains(&passes).then_some(Period(passes))
                }
                (_, [left, right]) => left.period(depth)?.with(right.period(depth)?),
            },
        }
    }

    /// With whole coefficients, so that its remainder depends only on the index's.
    fn is_polynomial(&self, depth: usize) -> bool {
        match self {
            Self::Small(value) => value.as_whole().is_some(),
            Self::Index(own) => *own == depth,
            Self::Binary(Operator::Add | Operator::Subtract | Operator::Multiply, sides) => {
                sides.iter().all(|side| side.is_polynomial(depth))
            }
            Self::Big(_) | Self::Binary(..) | Self::Rounded(..) => false,
        }
    }
}
