//! Reading an expression.

use cmdsim_models::unknown;
use cmdsim_sim::units::{Decimal, SIZE, TIME};
use indexmap::IndexMap;
use num_rational::BigRational;
use num_traits::Zero;

use super::{BIT_LIMIT, Dimension, Draws, Expr, Fraction, Operator, Rounding, Term};
use crate::input::leading_word;

/// The most operations in one expression, which also bounds the recursion over it.
const OPERATION_LIMIT: usize = 100;

/// The names that an expression may use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scope<'a> {
    pub params: &'a IndexMap<String, String>,
    pub draws: &'a Draws,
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

impl Expr {
    pub fn parse(text: &str, scope: Scope<'_>) -> Result<Self, String> {
        let mut parser = Parser { rest: text, scope, operations: 0 };
        let expr = parser.sum()?;
        match parser.rest.trim() {
            "" => Ok(expr),
            rest => Err(format!("expected + - * / or % before {rest:?}")),
        }
    }
}

fn plain(term: Term) -> Expr {
    Expr::new(term, Ok(Dimension::Number))
}

/// Digits with an optional point and exponent; `None` if that is too large. What is too small is 0.
fn decimal(text: &str) -> Option<Term> {
    const DIGIT_LIMIT: usize = BIT_LIMIT as usize / 4;
    if let Ok(number) = text.parse() {
        return Some(Term::Small(Fraction::whole(number)));
    }
    let rough =
        text.parse().ok().filter(|rough: &f64| rough.is_finite() && text.len() < DIGIT_LIMIT)?;
    if rough == 0.0 {
        return Some(Term::constant(BigRational::zero()));
    }
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let digits: BigRational = format!("{whole}{fraction}").parse().ok()?;
    let exponent = exponent.parse::<i32>().ok()? - fraction.len() as i32;
    Some(Term::constant(digits * BigRational::from_integer(10.into()).pow(exponent)))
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
            left = Expr::binary(operator, left, operand(self)?);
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
            return Ok(plain(Term::Small(Fraction::whole(-1))).times(self.operand()?));
        }
        if self.take('(') {
            let inner = self.sum()?;
            return self.expect(')').map(|()| inner);
        }
        if let Some(quantity) = self.quantity()? {
            return Ok(quantity);
        }
        match self.word() {
            "" => Err(format!("expected a number or a name before {:?}", self.rest)),
            name if self.take('(') => self.call(name),
            name if self.scope.draws.has(name)
                && !self.scope.indices.iter().any(|index| index == name) =>
            {
                self.draw(name)
            }
            name => self.variable(name),
        }
    }

    fn word(&mut self) -> &'a str {
        let rest = self.rest.trim_start();
        let word = leading_word(rest);
        self.rest = &rest[word.len()..];
        word
    }

    fn quantity(&mut self) -> Result<Option<Expr>, String> {
        let text = self.rest.trim_start();
        let Some((_, rest)) = Decimal::read(text) else { return Ok(None) };
        let digits = text[..text.len() - rest.len()].replace('_', "");
        let number = plain(decimal(&digits).ok_or_else(|| format!("{digits} is too large"))?);
        self.rest = rest;
        let unit = self.word();
        match (TIME.factor(unit), SIZE.factor(unit)) {
            (Some(ps), _) => Ok(Some(number.times(Expr::constant(ps, Dimension::Time)))),
            (_, Some(bytes)) => Ok(Some(number.times(Expr::constant(bytes, Dimension::Size)))),
            _ if unit.is_empty() => Ok(Some(number)),
            _ => Err(format!("{unit:?} is not a unit of time or size; to multiply, write `*`")),
        }
    }

    fn call(&mut self, function: &str) -> Result<Expr, String> {
        let first = self.sum()?;
        let mut pair = |operator, first| {
            self.expect(',')?;
            Ok::<_, String>(Expr::binary(operator, first, self.sum()?))
        };
        let expr = match function {
            "floor" => first.rounded(Rounding::Floor),
            "ceil" => first.rounded(Rounding::Ceil),
            "min" => pair(Operator::Min, first)?,
            "max" => pair(Operator::Max, first)?,
            _ => return Err(unknown("function", function, ["floor", "ceil", "min", "max"])),
        };
        self.expect(')').map(|()| expr)
    }

    fn draw(&mut self, name: &str) -> Result<Expr, String> {
        if !self.take('[') {
            return self.scope.draws.get(name, None);
        }
        let index = self.sum()?;
        self.expect(']')?;
        if index.uses_an_index() {
            return Err(format!(
                "{name:?} is drawn once a run, so it cannot go by a loop's index; for a draw in each pass, write the distribution in the field itself"
            ));
        }
        let index = index
            .whole(Dimension::Number, Rounding::Floor, &[])
            .and_then(|index| index.try_into().ok());
        self.scope.draws.get(
            name,
            Some(
                index.ok_or_else(|| {
                    format!("the index of {name:?} must be a whole number from 0")
                })?,
            ),
        )
    }

    fn variable(&self, name: &str) -> Result<Expr, String> {
        let Scope { params, draws, indices } = self.scope;
        if let Some(depth) = indices.iter().rposition(|index| index == name) {
            return Ok(plain(Term::Index(depth)));
        }
        let Some(text) = self.scope.param(name) else {
            let known = params.keys().chain(draws.names()).chain(indices).map(String::as_str);
            return Err(match name {
                "i" => {
                    "no parameter \"i\"; it is a loop's index, so use it inside a Repeat, or in what has a `count`".to_owned()
                }
                "s" => "an expression has no rates; write a size over a size, times a time, as in {1GB / 10GB * 1s}".to_owned(),
                _ => unknown("parameter", name, known),
            });
        };
        let value = Expr::parse(
            text,
            Scope { params: &IndexMap::new(), draws: &Draws::default(), indices: &[] },
        );
        let is_quantity = |expr: &Expr| {
            expr.dimension.is_ok() && matches!(expr.term, Term::Small(_) | Term::Big(_))
        };
        value
            .ok()
            .filter(is_quantity)
            .ok_or_else(|| format!("the parameter {name:?} is {text:?}, which is not a quantity"))
    }
}
