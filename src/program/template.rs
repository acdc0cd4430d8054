//! A field's text with `{..}` parts that need a loop's index.

use cmdsim_sim::units::{SIZE, TIME};

use super::expr::{Dimension, Expr, Rounding, Scope};
use crate::input::{Fault, Place};

/// Parameters are already filled in.
#[derive(Clone, Debug)]
pub(crate) struct Template {
    /// Literal text and the expression after it; the last part has none.
    parts: Vec<(String, Option<Expr>)>,
    /// Whether numbers round down, as they do in a name.
    whole: bool,
    pub formula: Formula,
    pub place: Place,
}

/// What a template amounts to, so that its value needs no text.
#[derive(Clone, Debug)]
pub(crate) enum Formula {
    /// `{..}`, with the unit after it multiplied in.
    Single(Expr),
    /// A distribution, such as `uniform({i}us, 1ms)`.
    Function(String, Vec<Expr>),
    /// A name, or a number whose digits are pieced together.
    Text,
}

impl Formula {
    pub fn single(&self) -> Option<&Expr> {
        if let Self::Single(expr) = self { Some(expr) } else { None }
    }
}

impl Template {
    pub fn parse(text: &str, scope: Scope<'_>, whole: bool, place: Place) -> Result<Self, Fault> {
        let mut parts = Vec::new();
        let (mut literal, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('{') {
            let Some((inner, after)) = after.split_once('}') else {
                return Err(place.fault(format!("{text:?} has a `{{` without its `}}`")));
            };
            literal.push_str(before);
            rest = after;
            let fault = |cause| place.fault(format!("in {{{inner}}}: {cause}")).about(inner);
            let has_unit =
                |expr: &Expr| expr.dimension().is_some_and(|own| own != Dimension::Number);
            match (Expr::parse(inner, scope), scope.param(inner.trim())) {
                (Ok(expr), _)
                    if !whole
                        && after.trim_start().starts_with(char::is_alphabetic)
                        && has_unit(&expr) =>
                {
                    return Err(fault("this already has a unit; drop the one after it".to_owned()));
                }
                (Ok(expr), _) if expr.uses_an_index() => {
                    parts.push((std::mem::take(&mut literal), Some(expr)));
                }
                (Ok(expr), _) => literal.push_str(&expr.spell(whole, &[]).map_err(fault)?),
                // A parameter may be any text, such as a distribution or a queue's name.
                (Err(_), Some(text)) => literal.push_str(text),
                (Err(cause), None) => return Err(fault(cause)),
            }
        }
        parts.push((literal + rest, None));
        let mut template = Self { parts, whole, formula: Formula::Text, place };
        if !template.is_constant() {
            template.formula = template
                .quantity()
                .map(Formula::Single)
                .or_else(|| template.function())
                .unwrap_or(Formula::Text);
        }
        Ok(template)
    }

    /// The text before the first part that varies.
    pub fn prefix(&self) -> &str {
        &self.parts[0].0
    }

    pub fn is_constant(&self) -> bool {
        self.parts.len() == 1
    }

    /// Its one expression, if it has just one, with the text before and after that.
    #[inline]
    pub fn numbering(&self) -> Option<(&str, &Expr, &str)> {
        match &self.parts[..] {
            [(before, Some(expr)), (after, None)] => Some((before, expr, after)),
            _ => None,
        }
    }

    /// What stands before the first `separator` outside braces, and what after it.
    pub fn split_once(&self, separator: char) -> Option<(Self, Self)> {
        let position = self.parts.iter().position(|(literal, _)| literal.contains(separator))?;
        let (left, right) = self.parts[position].0.split_once(separator)?;
        let (mut before, mut after) =
            (self.parts[..=position].to_vec(), self.parts[position..].to_vec());
        (before[position], after[0].0) = ((left.to_owned(), None), right.to_owned());
        let half = |parts| {
            let half = Self { parts, formula: Formula::Text, ..*self };
            Self { formula: half.quantity().map_or(Formula::Text, Formula::Single), ..half }
        };
        Some((half(before), half(after)))
    }

    /// A constant time, or one expression with at most a unit after it.
    fn quantity(&self) -> Option<Expr> {
        if self.is_constant() {
            return TIME.parse(self.prefix()).ok().map(|ps| Expr::constant(ps, Dimension::Time));
        }
        let (_, expr, unit) = self.numbering().filter(|(before, ..)| before.trim().is_empty())?;
        let unit = match (unit.trim(), expr.dimension()?) {
            ("", _) => return Some(expr.clone()),
            (unit, Dimension::Number) => (TIME.factor(unit).zip(Some(Dimension::Time)))
                .or(SIZE.factor(unit).zip(Some(Dimension::Size)))?,
            _ => return None,
        };
        Some(expr.clone().times(Expr::constant(unit.0, unit.1)).rounded(Rounding::Nearest))
    }

    fn function(&self) -> Option<Formula> {
        let (name, rest) = self.split_once('(').filter(|(name, _)| name.is_constant())?;
        let is_blank = |end: &Self| end.is_constant() && end.prefix().trim().is_empty();
        let (mut rest, _) = rest.split_once(')').filter(|(_, end)| is_blank(end))?;
        let mut arguments = Vec::new();
        while let Some((first, others)) = rest.split_once(',') {
            arguments.push(first.quantity()?);
            rest = others;
        }
        arguments.push(rest.quantity()?);
        Some(Formula::Function(name.prefix().trim().to_owned(), arguments))
    }

    /// Fills in the indices, and reads the result with `read`.
    #[inline(never)]
    pub fn read<T>(
        &self,
        indices: &[u64],
        read: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<T, Fault> {
        let fault = |cause: String| match indices.last().filter(|_| !self.is_constant()) {
            Some(index) => self.place.fault(format!("in pass {index}: {cause}")),
            None => self.place.fault(cause),
        };
        let mut text = String::with_capacity(32);
        for (literal, expr) in &self.parts {
            text.push_str(literal);
            if let Some(expr) = expr {
                text.push_str(&expr.spell(self.whole, indices).map_err(fault)?);
            }
        }
        read(&text).map_err(fault)
    }
}

/// Text that can stand as a name, in which braces would be arithmetic and `#` a pass.
pub(crate) fn safe_name(text: &str) -> String {
    text.replace(['#', '{', '}'], "_")
}
