//! Field values that may depend on the pass of a loop, or on a draw.

use std::sync::Arc;

use cmdsim_models::{QueueId, Share};
use cmdsim_sim::units::SIZE;
use cmdsim_sim::{Chooser, Distribution, Draw, DrawKey, Duration, Span};

use super::Program;
use super::expr::{Dimension, Expr, Period, Rounding};
use super::template::{Formula, Template};
use crate::input::Fault;

/// One run of a step.
#[derive(Debug)]
pub(crate) struct Iteration<'a> {
    /// Of the loops around it, outermost first.
    pub indices: &'a [u64],
    /// How often the step has run before.
    pub ordinal: u32,
    pub chooser: &'a mut Chooser,
}

/// A type that a field can hold.
pub(crate) trait FieldType: Clone {
    fn from_text(text: &str) -> Result<Self, String>;

    /// The value that [`from_text`](Self::from_text) would read, without the text. `None` leaves it
    /// to that, which words any fault.
    fn compute(_formula: &Formula, _indices: &[u64]) -> Option<Self> {
        None
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Value<T> {
    Constant(T),
    Computed(Box<Template>),
}

impl<T: FieldType> Value<T> {
    #[inline(always)]
    pub fn get(&self, indices: &[u64]) -> Result<T, Fault> {
        match self {
            Self::Constant(value) => Ok(value.clone()),
            Self::Computed(template) => match T::compute(&template.formula, indices) {
                Some(value) => Ok(value),
                None => template.read(indices, T::from_text),
            },
        }
    }
}

/// A field that holds a duration.
#[derive(Clone, Debug)]
pub(crate) enum DurationValue {
    Fixed(Duration),
    Varying(Box<VaryingDuration>),
}

#[derive(Clone, Debug)]
pub(crate) struct VaryingDuration {
    pub distribution: Value<Distribution>,
    /// Picks its stream of draws.
    pub key: u64,
    pub field: &'static str,
    pub factor: f64,
}

impl DurationValue {
    /// `None` for a draw too.
    pub fn period(&self, depth: usize) -> Option<Period> {
        let Self::Varying(varying) = self else { return Some(Period::CONSTANT) };
        let Value::Computed(template) = &varying.distribution else { return None };
        let Formula::Single(expr) = &template.formula else { return None };
        expr.period(depth)
    }

    /// An exploration has to try each of its values.
    pub fn get(&self, at: &mut Iteration<'_>) -> Result<Duration, Fault> {
        self.span(at).map(Span::pinned)
    }

    /// For a time that is only added and compared, so that an exploration can leave it open.
    #[inline(always)]
    pub fn span(&self, at: &mut Iteration<'_>) -> Result<Span, Fault> {
        let varying = match self {
            Self::Fixed(duration) => return Ok((*duration).into()),
            Self::Varying(varying) => &**varying,
        };
        if let Value::Computed(template) = &varying.distribution
            && let Formula::Single(expr) = &template.formula
            && let Some(duration) = duration(expr, at.indices)
        {
            return Ok(duration.scaled(varying.factor).into());
        }
        draw(varying, at)
    }

    pub fn optional_span(
        value: Option<&Self>,
        at: &mut Iteration<'_>,
    ) -> Result<Option<Span>, Fault> {
        value.map(|value| value.span(at)).transpose()
    }

    pub fn get_optional(
        value: Option<&Self>,
        at: &mut Iteration<'_>,
    ) -> Result<Option<Duration>, Fault> {
        value.map(|value| value.get(at)).transpose()
    }

    pub fn scale(&mut self, factor: f64) {
        match self {
            Self::Fixed(duration) => *duration = duration.scaled(factor),
            Self::Varying(varying) => varying.factor *= factor,
        }
    }
}

#[inline(always)]
fn duration(expr: &Expr, indices: &[u64]) -> Option<Duration> {
    let ps = expr.whole(Dimension::Time, Rounding::Nearest, indices)?;
    ps.try_into().ok().map(Duration::from_ps).filter(|&time| time <= Duration::LIMIT)
}

#[inline(never)]
fn draw(varying: &VaryingDuration, at: &mut Iteration<'_>) -> Result<Span, Fault> {
    let &VaryingDuration { distribution: ref from, key: stream, field, factor } = varying;
    let computed;
    let distribution = match from {
        Value::Constant(distribution) => distribution,
        _ => {
            computed = from.get(at.indices)?;
            &computed
        }
    };
    Ok(match distribution {
        Distribution::Fixed(duration) => duration.scaled(factor).into(),
        _ => at.chooser.draw(Draw {
            key: DrawKey { stream, pass: at.ordinal },
            field,
            distribution,
            factor,
        }),
    })
}

/// A field that names a queue.
#[derive(Clone, Debug)]
pub(crate) enum QueueValue {
    Fixed(QueueId),
    Computed(Box<ComputedQueue>),
}

#[derive(Clone, Debug)]
pub(crate) struct ComputedQueue {
    pub name: Template,
    /// For a name with one number in it: that number, and the queue that 0, 1, 2 and so on give.
    pub numbered: Option<(Expr, Arc<[QueueId]>)>,
    /// If not empty: for each queue that it can name, the one to use instead.
    pub replacements: Arc<[QueueId]>,
}

impl QueueValue {
    pub fn period(&self, depth: usize) -> Option<Period> {
        match self {
            Self::Fixed(_) => Some(Period::CONSTANT),
            Self::Computed(computed) => computed.numbered.as_ref()?.0.period(depth),
        }
    }

    #[inline(always)]
    pub fn get(&self, program: &Program, indices: &[u64]) -> Result<QueueId, Fault> {
        let ComputedQueue { name, numbered, replacements } = match self {
            Self::Fixed(queue) => return Ok(*queue),
            Self::Computed(computed) => &**computed,
        };
        let queue = if let Some((number, queues)) = numbered
            && let Some(number) = count(number, indices)
            && let Some(&queue) = queues.get(number as usize)
        {
            queue
        } else {
            name.read(indices, |name| program.find_queue(name))?
        };
        Ok(replacements.get(queue.index()).copied().unwrap_or(queue))
    }
}

#[inline(always)]
fn count(expr: &Expr, indices: &[u64]) -> Option<i64> {
    expr.whole(Dimension::Number, Rounding::Floor, indices)
}

/// What follows the `#` of a name; `None` for a negative pass, which names nothing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PassNumber(pub Option<u32>);

impl PassNumber {
    fn new(pass: i64) -> Option<Self> {
        if pass < 0 { Some(Self(None)) } else { pass.try_into().ok().map(|pass| Self(Some(pass))) }
    }
}

impl FieldType for PassNumber {
    fn from_text(text: &str) -> Result<Self, String> {
        text.trim().parse().ok().and_then(Self::new).ok_or_else(|| {
            format!(
                "a pass is a whole number, as in \"name#3\" or \"name#{{i - 1}}\", not {text:?}"
            )
        })
    }

    fn compute(formula: &Formula, indices: &[u64]) -> Option<Self> {
        Self::new(count(formula.single()?, indices)?)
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

impl<const LEAST: u32> FieldType for Count<LEAST> {
    fn from_text(text: &str) -> Result<Self, String> {
        match whole(text.trim()).filter(|&number| number >= LEAST.into()).map(u32::try_from) {
            Some(Ok(number)) => Ok(Self(number)),
            Some(Err(_)) => Err(format!("{text} is over the limit of 4,294,967,295; use less")),
            None => Err(format!("this needs a whole number of at least {LEAST}, not {text}")),
        }
    }

    fn compute(formula: &Formula, indices: &[u64]) -> Option<Self> {
        count(formula.single()?, indices)?.try_into().ok().filter(|&count| count >= LEAST).map(Self)
    }
}

impl FieldType for Bytes {
    fn from_text(text: &str) -> Result<Self, String> {
        SIZE.parse(text).map(Self).map_err(|error| error.to_string())
    }

    fn compute(formula: &Formula, indices: &[u64]) -> Option<Self> {
        let bytes = formula.single()?.whole(Dimension::Size, Rounding::Floor, indices)?;
        bytes.try_into().ok().filter(|&bytes| bytes <= SIZE.limit).map(Self)
    }
}

impl FieldType for Distribution {
    fn from_text(text: &str) -> Result<Self, String> {
        text.parse::<Self>().map_err(|error| error.to_string())
    }

    fn compute(formula: &Formula, indices: &[u64]) -> Option<Self> {
        let Formula::Function(name, arguments) = formula else { return None };
        let spans = arguments.iter().map(|argument| duration(argument, indices));
        Self::named(name, &spans.collect::<Option<Vec<_>>>()?).ok()
    }
}

impl FieldType for Share {
    fn from_text(text: &str) -> Result<Self, String> {
        let share = text.trim().parse().ok().and_then(Self::new);
        share.ok_or_else(|| format!("a share is a number from 0 to 1, not {text}"))
    }

    fn compute(formula: &Formula, indices: &[u64]) -> Option<Self> {
        Self::new(formula.single()?.value(Dimension::Number, indices)?.to_f64())
    }
}

impl FieldType for Priority {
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

    fn compute(formula: &Formula, indices: &[u64]) -> Option<Self> {
        count(formula.single()?, indices)?.try_into().ok().map(Self)
    }
}

impl FieldType for ErrorCode {
    fn from_text(text: &str) -> Result<Self, String> {
        let code = whole(text.trim()).and_then(|n| n.try_into().ok()).filter(|&code| code < 0);
        code.map(Self).ok_or_else(|| format!("an error code is negative, such as -5, not {text}"))
    }
}

impl FieldType for bool {
    fn from_text(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| format!("this needs true or false, not {text}"))
    }
}

impl FieldType for String {
    fn from_text(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }
}
