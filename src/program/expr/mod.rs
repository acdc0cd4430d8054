//! The arithmetic inside `{..}`: numbers, times and sizes, over parameters and loop indices.
//!
//! It is exact. A value is worked out in machine integers where it can be, then in fractions of them,
//! and in fractions of big integers where those overflow.

mod draws;
mod fraction;
mod integer;
mod parse;
mod period;

use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive, Zero};

pub(crate) use draws::{Draws, Law};
pub(crate) use fraction::Fraction;
use integer::IntegerExpr;
pub(crate) use parse::Scope;
pub(crate) use period::Period;

/// Parameters may build on each other, and without a limit their digits would grow without end.
const BIT_LIMIT: u64 = 4_096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dimension {
    Number,
    /// In picoseconds.
    Time,
    /// In bytes.
    Size,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// Never negative, so that `{(i - 1) % depth}` names a buffer.
    Remainder,
    Min,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    Floor,
    Ceil,
    /// Halves go up.
    Nearest,
}

#[derive(Clone, Debug)]
enum Term {
    Small(Fraction),
    Big(Box<BigRational>),
    /// The index of an enclosing loop, counted from the outermost.
    Index(usize),
    Binary(Operator, Box<[Term; 2]>),
    Rounded(Rounding, Box<Term>),
}

#[derive(Clone, Debug)]
pub(crate) struct Expr {
    term: Term,
    /// The same, where it never leaves the whole numbers.
    integer: Option<IntegerExpr>,
    /// Or why its units do not go together, which is a fault only once it is evaluated.
    dimension: Result<Dimension, String>,
}

impl Dimension {
    fn noun(self) -> &'static str {
        match self {
            Self::Number => "a plain number",
            Self::Time => "a time",
            Self::Size => "a size",
        }
    }

    fn combine(self, operator: Operator, right: Self) -> Result<Self, String> {
        use Operator::{Divide, Multiply, Remainder};
        let mismatch = |verb: &str, link: &str| {
            Err(format!("cannot {verb} {} {link} {}; check the units", self.noun(), right.noun()))
        };
        match (operator, self, right) {
            (Multiply, Self::Number, other) | (Multiply | Divide, other, Self::Number) => Ok(other),
            (Multiply, ..) => mismatch("multiply", "by"),
            (Divide, ..) if self == right => Ok(Self::Number),
            _ if self == right => Ok(self),
            (Divide | Remainder, ..) => mismatch("divide", "by"),
            _ => mismatch("combine", "and"),
        }
    }
}

impl Term {
    fn constant(value: BigRational) -> Self {
        Fraction::of(&value).map_or_else(|| Self::Big(Box::new(value)), Self::Small)
    }

    fn is_constant(&self) -> bool {
        match self {
            Self::Small(_) | Self::Big(_) => true,
            Self::Index(_) => false,
            Self::Binary(_, sides) => sides.iter().all(Self::is_constant),
            Self::Rounded(_, inner) => inner.is_constant(),
        }
    }

    /// Works out now what needs no index. What fails to is left, to be reported when it is evaluated.
    fn folded(self) -> Self {
        if !self.is_constant() {
            return self;
        }
        match self.small(&[]).filter(|value| value.as_whole().is_some()) {
            Some(whole) => Self::Small(whole),
            None => self.big(&[]).map_or(self, Self::constant),
        }
    }

    /// `None` on overflow or division by zero.
    fn small(&self, indices: &[u64]) -> Option<Fraction> {
        match self {
            Self::Small(value) => Some(*value),
            Self::Big(_) => None,
            Self::Index(depth) => Some(Fraction::whole(indices[*depth] as i64)),
            Self::Binary(operator, sides) => {
                sides[0].small(indices)?.apply(*operator, sides[1].small(indices)?)
            }
            Self::Rounded(rounding, inner) => {
                inner.small(indices)?.round(*rounding).map(Fraction::whole)
            }
        }
    }

    fn big(&self, indices: &[u64]) -> Result<BigRational, String> {
        let value = match self {
            Self::Small(value) => value.to_big(),
            Self::Big(value) => (**value).clone(),
            Self::Index(depth) => BigRational::from_integer(indices[*depth].into()),
            Self::Rounded(rounding, inner) => round(&inner.big(indices)?, *rounding),
            Self::Binary(operator, sides) => {
                let (a, b) = (sides[0].big(indices)?, sides[1].big(indices)?);
                match operator {
                    Operator::Divide | Operator::Remainder if b.is_zero() => {
                        return Err("division by zero; keep the divisor from being 0".to_owned());
                    }
                    Operator::Add => a + b,
                    Operator::Subtract => a - b,
                    Operator::Multiply => a * b,
                    Operator::Divide => a / b,
                    Operator::Remainder => &a - b.abs() * (&a / b.abs()).floor(),
                    Operator::Min => a.min(b),
                    Operator::Max => a.max(b),
                }
            }
        };
        if value.numer().bits().max(value.denom().bits()) > BIT_LIMIT {
            return Err(
                "the result is too large, or has too many digits; use smaller numbers".to_owned()
            );
        }
        Ok(value)
    }
}

fn round(value: &BigRational, rounding: Rounding) -> BigRational {
    match rounding {
        Rounding::Floor => value.floor(),
        Rounding::Ceil => value.ceil(),
        Rounding::Nearest => (value + BigRational::new(1.into(), 2.into())).floor(),
    }
}

impl Expr {
    fn new(term: Term, dimension: Result<Dimension, String>) -> Self {
        Self { integer: IntegerExpr::of(&term), term, dimension }
    }

    pub fn constant(value: u64, dimension: Dimension) -> Self {
        Self::new(Term::constant(BigRational::from_integer(value.into())), Ok(dimension))
    }

    fn binary(operator: Operator, left: Self, right: Self) -> Self {
        let dimension = left.dimension.and_then(|left| left.combine(operator, right.dimension?));
        Self::new(Term::Binary(operator, Box::new([left.term, right.term])).folded(), dimension)
    }

    pub fn times(self, factor: Self) -> Self {
        Self::binary(Operator::Multiply, self, factor)
    }

    pub fn rounded(self, rounding: Rounding) -> Self {
        Self::new(Term::Rounded(rounding, Box::new(self.term)).folded(), self.dimension)
    }

    /// `None` where its units do not go together.
    #[inline]
    pub fn dimension(&self) -> Option<Dimension> {
        self.dimension.as_ref().ok().copied()
    }

    pub fn uses_an_index(&self) -> bool {
        !self.term.is_constant()
    }

    /// Its value, if it has this dimension and the value fits a [`Fraction`].
    #[inline(always)]
    pub fn value(&self, dimension: Dimension, indices: &[u64]) -> Option<Fraction> {
        self.dimension().filter(|&own| own == dimension)?;
        self.term.small(indices).or_else(|| Fraction::of(&self.term.big(indices).ok()?))
    }

    /// Its value as a whole number of its dimension's smallest unit.
    #[inline(always)]
    pub fn whole(&self, dimension: Dimension, rounding: Rounding, indices: &[u64]) -> Option<i64> {
        self.dimension().filter(|&own| own == dimension)?;
        if let Some(integer) = &self.integer
            && let Some(value) = integer.value(indices)
        {
            return Some(value);
        }
        self.rounded_value(rounding, indices)
    }

    #[inline(never)]
    fn rounded_value(&self, rounding: Rounding, indices: &[u64]) -> Option<i64> {
        let small = self.term.small(indices).and_then(|value| value.round(rounding));
        small.or_else(|| round(&self.term.big(indices).ok()?, rounding).to_integer().to_i64())
    }

    /// Its value as text that a field's own parser reads. A plain number rounds down if `whole`.
    pub fn spell(&self, whole: bool, indices: &[u64]) -> Result<String, String> {
        let dimension = self.dimension.clone()?;
        let quick = self.term.small(indices).filter(|_| whole && dimension == Dimension::Number);
        if let Some(number) = quick.and_then(|value| value.round(Rounding::Floor)) {
            return Ok(number.to_string());
        }
        let value = self.term.big(indices)?;
        Ok(match dimension {
            Dimension::Number if whole || value.is_integer() => value.floor().to_string(),
            Dimension::Number => value.to_f64().unwrap_or(f64::NAN).to_string(),
            Dimension::Time => format!("{}ps", value.round()),
            Dimension::Size => format!("{}B", value.floor()),
        })
    }

    /// A constant plain number as an expression that loses nothing of it, such as `1/3`.
    pub fn spell_exactly(&self) -> Option<String> {
        self.dimension().filter(|&own| own == Dimension::Number)?;
        self.term.is_constant().then(|| self.term.big(&[]).ok())?.map(|value| value.to_string())
    }
}
