//! Fractions of machine integers. They are not reduced, since an expression has few terms.

use num_rational::BigRational;
use num_traits::ToPrimitive;

use super::{Operator, Rounding};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Fraction {
    numerator: i64,
    /// Above zero.
    denominator: i64,
}

impl Fraction {
    pub(super) fn whole(number: i64) -> Self {
        Self { numerator: number, denominator: 1 }
    }

    pub(super) fn of(value: &BigRational) -> Option<Self> {
        Some(Self { numerator: value.numer().to_i64()?, denominator: value.denom().to_i64()? })
    }

    pub(super) fn to_big(self) -> BigRational {
        BigRational::new(self.numerator.into(), self.denominator.into())
    }

    pub(super) fn as_whole(self) -> Option<i64> {
        (self.denominator == 1).then_some(self.numerator)
    }

    pub fn to_f64(self) -> f64 {
        self.numerator as f64 / self.denominator as f64
    }

    pub(super) fn round(self, rounding: Rounding) -> Option<i64> {
        let Self { numerator, denominator } = self;
        let bias = match rounding {
            _ if denominator == 1 => return Some(numerator),
            Rounding::Floor => 0,
            Rounding::Ceil => denominator - 1,
            Rounding::Nearest => denominator / 2,
        };
        numerator.checked_add(bias)?.checked_div_euclid(denominator)
    }

    /// `None` on overflow or division by zero.
    pub(super) fn apply(self, operator: Operator, other: Self) -> Option<Self> {
        let (mut a, mut b, mut denominator) = (self.numerator, other.numerator, self.denominator);
        if operator == Operator::Multiply {
            let denominator = denominator.checked_mul(other.denominator)?;
            return Some(Self { numerator: a.checked_mul(b)?, denominator });
        }
        if denominator != other.denominator {
            (a, b) = (a.checked_mul(other.denominator)?, b.checked_mul(denominator)?);
            denominator = denominator.checked_mul(other.denominator)?;
        }
        if operator == Operator::Divide {
            let denominator = b.checked_abs().filter(|&divisor| divisor > 0)?;
            return Some(Self { numerator: a.checked_mul(b.signum())?, denominator });
        }
        Some(Self { numerator: operator.on_integers(a, b)?, denominator })
    }
}
