//! Expressions of whole numbers, which most are, as a flat list of operations.

use super::{Operator, Term};

/// Each operation applies to the result so far.
#[derive(Clone, Debug)]
pub(super) struct IntegerExpr {
    first: Operand,
    operations: Vec<(Operator, Operand)>,
}

#[derive(Clone, Debug)]
enum Operand {
    Constant(i64),
    Index(usize),
    Nested(Box<IntegerExpr>),
}

impl IntegerExpr {
    /// `None` if a fraction could come up.
    pub fn of(term: &Term) -> Option<Self> {
        let first = match term {
            Term::Small(value) => Operand::Constant(value.as_whole()?),
            Term::Index(depth) => Operand::Index(*depth),
            Term::Rounded(_, inner) => return Self::of(inner),
            Term::Big(_) | Term::Binary(Operator::Divide, _) => return None,
            Term::Binary(operator, sides) => {
                let (mut left, mut right) = (Self::of(&sides[0])?, Self::of(&sides[1])?);
                let commutes = !matches!(operator, Operator::Subtract | Operator::Remainder);
                if commutes && left.operations.is_empty() {
                    std::mem::swap(&mut left, &mut right);
                }
                let operand = if right.operations.is_empty() {
                    right.first
                } else {
                    Operand::Nested(Box::new(right))
                };
                left.operations.push((*operator, operand));
                return Some(left);
            }
        };
        Some(Self { first, operations: Vec::new() })
    }

    /// `None` on overflow or division by zero.
    #[inline(always)]
    pub fn value(&self, indices: &[u64]) -> Option<i64> {
        let mut value = self.first.value(indices)?;
        for (operator, operand) in &self.operations {
            value = operator.on_integers(value, operand.value(indices)?)?;
        }
        Some(value)
    }

    #[inline(never)]
    fn nested_value(&self, indices: &[u64]) -> Option<i64> {
        self.value(indices)
    }
}

impl Operand {
    #[inline(always)]
    fn value(&self, indices: &[u64]) -> Option<i64> {
        match self {
            Self::Constant(value) => Some(*value),
            Self::Index(depth) => Some(indices[*depth] as i64),
            Self::Nested(inner) => inner.nested_value(indices),
        }
    }
}

impl Operator {
    /// `None` on overflow, for a remainder of nothing, and for any division.
    #[inline(always)]
    pub(super) fn on_integers(self, a: i64, b: i64) -> Option<i64> {
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Remainder => a.checked_rem_euclid(b),
            Self::Min => Some(a.min(b)),
            Self::Max => Some(a.max(b)),
            Self::Divide => None,
        }
    }
}
