//! Field values that may depend on the pass of a loop, or on a draw.

use cmdsim_models::Share;
use cmdsim_sim::units::SIZE;
use cmdsim_sim::{Distribution, Duration, stream};

use super::expr::{Dimension, Expr, Quantity, Scope};
use crate::input::{Fault, Place};

/// Text with `{..}` parts that need a loop's index. Parameters are already filled in.
#[derive(Clone, Debug)]
pub(crate) struct Template {
    parts: Vec<(String, Option<Expr>)>,
    /// Whether numbers round down, as they do in a name.
    whole: bool,
    pub place: Place,
}

/// Where a program is in its loops.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pass<'a> {
    pub indices: &'a [u64],
    pub seed: u64,
    /// How often the step has run before.
    pub ordinal: u32,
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
            let has_unit = |expr: &Expr| {
                let value = expr.evaluate(&vec![1; scope.indices.len()]);
                value.is_ok_and(|Quantity(_, dimension)| dimension != Dimension::Number)
            };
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
                (Ok(expr), _) => expr.evaluate(&[]).map_err(fault)?.write(whole, &mut literal),
                // A parameter may be any text, such as a distribution or a queue's name.
                (Err(_), Some(text)) => literal.push_str(text),
                (Err(cause), None) => return Err(fault(cause)),
            }
        }
        parts.push((literal + rest, None));
        Ok(Self { parts, whole, place })
    }

    /// The text before the first part that varies.
    pub fn prefix(&self) -> &str {
        &self.parts[0].0
    }

    /// The same without its first `length` bytes, which must lie in the prefix.
    pub fn after_prefix(&self, length: usize) -> Self {
        let mut rest = self.clone();
        rest.parts[0].0.drain(..length);
        rest
    }

    pub fn is_constant(&self) -> bool {
        self.parts.len() == 1
    }

    /// Fills in the indices, and reads the result with `read`.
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
                expr.evaluate(indices).map_err(fault)?.write(self.whole, &mut text);
            }
        }
        read(&text).map_err(fault)
    }
}

/// A type that a field's text can be read as.
pub(crate) trait FromText: Clone {
    fn from_text(text: &str) -> Result<Self, String>;
}

#[derive(Clone, Debug)]
pub(crate) enum Value<T> {
    Constant(T),
    Computed(Box<Template>),
}

impl<T: FromText> Value<T> {
    pub fn get(&self, indices: &[u64]) -> Result<T, Fault> {
        match self {
            Self::Constant(value) => Ok(value.clone()),
            Self::Computed(template) => template.read(indices, T::from_text),
        }
    }
}

/// A duration field.
#[derive(Clone, Debug)]
pub(crate) enum Span {
    Fixed(Duration),
    /// With the key of its stream of draws.
    Varying(Box<(Value<Distribution>, u64)>),
}

impl Span {
    pub fn get(&self, pass: Pass<'_>) -> Result<Duration, Fault> {
        let (value, key) = match self {
            Self::Fixed(duration) => return Ok(*duration),
            Self::Varying(varying) => &**varying,
        };
        let draw = |distribution: &Distribution| match distribution {
            Distribution::Fixed(duration) => *duration,
            _ => distribution.sample(&mut stream(pass.seed, *key, pass.ordinal.into())),
        };
        match value {
            Value::Constant(distribution) => Ok(draw(distribution)),
            computed => computed.get(pass.indices).map(|distribution| draw(&distribution)),
        }
    }

    pub fn get_optional(span: Option<&Self>, pass: Pass<'_>) -> Result<Option<Duration>, Fault> {
        span.map(|span| span.get(pass)).transpose()
    }
}

/// A whole number of at least `LEAST`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Count<const LEAST: u32>(pub u32);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Bytes(pub u64);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Priority(pub i32);

/// A negative OpenCL status.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ErrorCode(pub i32);

/// A whole number, which spreadsheets and scripts may write as `1e6` or `4.0`.
fn whole(text: &str) -> Option<i64> {
    let float = || text.parse().ok().filter(|x: &f64| x.fract() == 0.0).map(|x| x as i64);
    text.parse().ok().or_else(float)
}

impl<const LEAST: u32> FromText for Count<LEAST> {
    fn from_text(text: &str) -> Result<Self, String> {
        match whole(text.trim()).filter(|&number| number >= LEAST.into()).map(u32::try_from) {
            Some(Ok(number)) => Ok(Self(number)),
            Some(Err(_)) => Err(format!("{text} is over the limit of 4,294,967,295; use less")),
            None => Err(format!("this needs a whole number of at least {LEAST}, not {text}")),
        }
    }
}

impl FromText for Bytes {
    fn from_text(text: &str) -> Result<Self, String> {
        SIZE.parse(text).map(Self).map_err(|error| error.to_string())
    }
}

impl FromText for Distribution {
    fn from_text(text: &str) -> Result<Self, String> {
        text.parse::<Self>().map_err(|error| error.to_string())
    }
}

impl FromText for Share {
    fn from_text(text: &str) -> Result<Self, String> {
        let share = text.trim().parse().ok().and_then(Self::new);
        share.ok_or_else(|| format!("a share is a number from 0 to 1, not {text}"))
    }
}

impl FromText for Priority {
    fn from_text(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "low" => Ok(Self(-1)),
            "normal" => Ok(Self(0)),
            "high" => Ok(Self(1)),
            number => whole(number).and_then(|n| n.try_into().ok()).map(Self).ok_or_else(|| {
                format!("a priority is Low, Normal, High or a whole number, not {text}")
            }),
        }
    }
}

impl FromText for ErrorCode {
    fn from_text(text: &str) -> Result<Self, String> {
        let code = whole(text.trim()).and_then(|n| n.try_into().ok()).filter(|&code| code < 0);
        code.map(Self).ok_or_else(|| format!("an error code is negative, such as -5, not {text}"))
    }
}

impl FromText for bool {
    fn from_text(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| format!("this needs true or false, not {text}"))
    }
}

impl FromText for String {
    fn from_text(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }
}
