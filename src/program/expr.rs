//! The arithmetic inside `{..}`: numbers, times and sizes, over parameters and loop indices.

use std::fmt::Write;

use cmdsim_models::unknown;
use cmdsim_sim::units::{Decimal, SIZE, TIME};
use indexmap::IndexMap;

/// The most operations in one expression, which also bounds the recursion over it.
const OPERATION_LIMIT: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dimension {
    Number,
    /// In picoseconds.
    Time,
    /// In bytes.
    Size,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Quantity(pub f64, pub Dimension);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Expr {
    Constant(Quantity),
    /// The index of an enclosing loop, counted from the outermost.
    Index(usize),
    Binary(Operator, Box<[Expr; 2]>),
    Floor(Box<Expr>),
    Ceil(Box<Expr>),
}

/// The names that an expression may use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scope<'a> {
    pub params: &'a IndexMap<String, String>,
    /// Outermost first.
    pub indices: &'a [String],
}

impl Scope<'_> {
    /// The text of a parameter that no index hides.
    pub fn param(&self, name: &str) -> Option<&str> {
        self.params
            .get(name)
            .filter(|_| !self.indices.iter().any(|index| index == name))
            .map(String::as_str)
    }
}

impl Dimension {
    fn noun(self) -> &'static str {
        match self {
            Self::Number => "a plain number",
            Self::Time => "a time",
            Self::Size => "a size",
        }
    }
}

impl Quantity {
    /// Appends text that the field's own parser reads.
    pub fn write(self, whole: bool, out: &mut String) {
        let Self(value, dimension) = self;
        // The slack keeps 0.1 * 30 from rounding down to 2.
        let floor = (value + 1e-9).floor();
        _ = match dimension {
            Dimension::Number if (whole || value == floor) && value.abs() < 1e15 => {
                write!(out, "{}", floor as i64)
            }
            Dimension::Number => write!(out, "{value}"),
            Dimension::Time => write!(out, "{}ps", value.round() as i128),
            Dimension::Size => write!(out, "{}B", floor as i128),
        };
    }
}

impl Operator {
    fn apply(
        self,
        Quantity(a, left): Quantity,
        Quantity(b, right): Quantity,
    ) -> Result<Quantity, String> {
        use Dimension::Number;
        let mismatch = |verb: &str, link: &str| {
            Err(format!("cannot {verb} {} {link} {}; check the units", left.noun(), right.noun()))
        };
        let dimension = match (self, left, right) {
            (Self::Multiply, Number, other) | (Self::Multiply | Self::Divide, other, Number) => {
                other
            }
            (Self::Multiply, ..) => return mismatch("multiply", "by"),
            (Self::Divide, ..) if left == right => Number,
            _ if left == right => left,
            (Self::Divide | Self::Remainder, ..) => return mismatch("divide", "by"),
            _ => return mismatch("combine", "and"),
        };
        let value = match self {
            Self::Divide | Self::Remainder if b == 0.0 => {
                return Err("division by zero; keep the divisor from being 0".to_owned());
            }
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            // Never negative, so that `{(i - 1) % depth}` names a buffer.
            Self::Remainder => a - b.abs() * (a / b.abs()).floor(),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
        };
        if !value.is_finite() {
            return Err("the result is too large; use smaller numbers".to_owned());
        }
        Ok(Quantity(value, dimension))
    }
}

impl Expr {
    pub fn parse(text: &str, scope: Scope<'_>) -> Result<Self, String> {
        let mut parser = Parser { rest: text, scope, operations: 0 };
        let expr = parser.sum()?;
        match parser.rest.trim() {
            "" => Ok(expr),
            rest => Err(format!("expected + - * / or % before {rest:?}")),
        }
    }

    pub fn evaluate(&self, indices: &[u64]) -> Result<Quantity, String> {
        let round = |inner: &Self, how: fn(f64) -> f64| {
            inner
                .evaluate(indices)
                .map(|Quantity(value, dimension)| Quantity(how(value), dimension))
        };
        match self {
            Self::Constant(quantity) => Ok(*quantity),
            Self::Index(depth) => Ok(Quantity(indices[*depth] as f64, Dimension::Number)),
            Self::Binary(operator, sides) => {
                operator.apply(sides[0].evaluate(indices)?, sides[1].evaluate(indices)?)
            }
            Self::Floor(inner) => round(inner, f64::floor),
            Self::Ceil(inner) => round(inner, f64::ceil),
        }
    }

    pub fn uses_an_index(&self) -> bool {
        match self {
            Self::Constant(_) => false,
            Self::Index(_) => true,
            Self::Binary(_, sides) => sides.iter().any(Self::uses_an_index),
            Self::Floor(inner) | Self::Ceil(inner) => inner.uses_an_index(),
        }
    }
}

struct Parser<'a> {
    rest: &'a str,
    scope: Scope<'a>,
    operations: usize,
}

impl<'a> Parser<'a> {
    fn take(&mut self, symbol: char) -> bool {
        self.rest.trim_start().strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, symbol: char) -> Result<(), String> {
        if self.take(symbol) {
            Ok(())
        } else {
            Err(format!("expected `{symbol}` before {:?}", self.rest))
        }
    }

    fn chain(
        &mut self,
        operators: &[(char, Operator)],
        operand: fn(&mut Self) -> Result<Expr, String>,
    ) -> Result<Expr, String> {
        let mut left = operand(self)?;
        while let Some(&(_, operator)) = operators.iter().find(|(symbol, _)| self.take(*symbol)) {
            left = Expr::Binary(operator, Box::new([left, operand(self)?]));
        }
        Ok(left)
    }

    fn sum(&mut self) -> Result<Expr, String> {
        self.chain(&[('+', Operator::Add), ('-', Operator::Subtract)], Self::product)
    }

    fn product(&mut self) -> Result<Expr, String> {
        let operators =
            [('*', Operator::Multiply), ('/', Operator::Divide), ('%', Operator::Remainder)];
        self.chain(&operators, Self::operand)
    }

    fn operand(&mut self) -> Result<Expr, String> {
        self.operations += 1;
        if self.operations > OPERATION_LIMIT {
            return Err(format!("over {OPERATION_LIMIT} terms; move a part into a parameter"));
        }
        if self.take('-') {
            let minus_one = Expr::Constant(Quantity(-1.0, Dimension::Number));
            return Ok(Expr::Binary(Operator::Multiply, Box::new([minus_one, self.operand()?])));
        }
        if self.take('(') {
            let inner = self.sum()?;
            return self.expect(')').map(|()| inner);
        }
        if let Some(quantity) = self.quantity()? {
            return Ok(Expr::Constant(quantity));
        }
        match self.word() {
            "" => Err(format!("expected a number or a name before {:?}", self.rest)),
            name if self.take('(') => self.call(name),
            name => self.variable(name),
        }
    }

    fn word(&mut self) -> &'a str {
        let rest = self.rest.trim_start();
        let end = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        self.rest = &rest[end..];
        &rest[..end]
    }

    fn quantity(&mut self) -> Result<Option<Quantity>, String> {
        let text = self.rest.trim_start();
        let Some((_, rest)) = Decimal::read(text) else { return Ok(None) };
        let digits = text[..text.len() - rest.len()].replace('_', "");
        let number = digits.parse().ok().filter(|number: &f64| number.is_finite());
        let number = number.ok_or_else(|| format!("{digits} is too large"))?;
        self.rest = rest;
        let unit = self.word();
        match (TIME.factor(unit), SIZE.factor(unit)) {
            (Some(ps), _) => Ok(Some(Quantity(number * ps as f64, Dimension::Time))),
            (_, Some(bytes)) => Ok(Some(Quantity(number * bytes as f64, Dimension::Size))),
            _ if unit.is_empty() => Ok(Some(Quantity(number, Dimension::Number))),
            _ => Err(format!("{unit:?} is not a unit of time or size; to multiply, write `*`")),
        }
    }

    fn call(&mut self, function: &str) -> Result<Expr, String> {
        let first = self.sum()?;
        let mut pair = |operator, first| {
            self.expect(',')?;
            Ok::<_, String>(Expr::Binary(operator, Box::new([first, self.sum()?])))
        };
        let expr = match function {
            "floor" => Expr::Floor(Box::new(first)),
            "ceil" => Expr::Ceil(Box::new(first)),
            "min" => pair(Operator::Min, first)?,
            "max" => pair(Operator::Max, first)?,
            _ => return Err(unknown("function", function, ["floor", "ceil", "min", "max"])),
        };
        self.expect(')').map(|()| expr)
    }

    fn variable(&self, name: &str) -> Result<Expr, String> {
        let Scope { params, indices } = self.scope;
        if let Some(depth) = indices.iter().rposition(|index| index == name) {
            return Ok(Expr::Index(depth));
        }
        let Some(text) = self.scope.param(name) else {
            let known = params.keys().chain(indices).map(String::as_str);
            return Err(match name {
                "i" => {
                    "no parameter \"i\"; it is a loop's index, so use it inside a Repeat".to_owned()
                }
                "s" => "an expression has no rates; write a size over a size, times a time, as in {1GB / 10GB * 1s}".to_owned(),
                _ => unknown("parameter", name, known),
            });
        };
        let value = Expr::parse(text, Scope { params: &IndexMap::new(), indices: &[] });
        let value = value.and_then(|expr| expr.evaluate(&[])).map(Expr::Constant);
        value.map_err(|_| format!("the parameter {name:?} is {text:?}, which is not a quantity"))
    }
}
