//! Lengths on paper and on the screen.

use std::fmt;
use std::str::FromStr;

use strum::IntoEnumIterator;

use crate::input::Error;

/// A length such as `3.33in`, `8.5cm`, `85mm`, `240pt` or `800px`. An inch has 72 pt, or 96 px.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Length {
    value: f64,
    pub(super) unit: LengthUnit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
pub(super) enum LengthUnit {
    In,
    Cm,
    Mm,
    Pt,
    Px,
}

impl LengthUnit {
    const fn points(self) -> f64 {
        match self {
            Self::In => 72.0,
            Self::Cm => 72.0 / 2.54,
            Self::Mm => 72.0 / 25.4,
            Self::Pt => 1.0,
            Self::Px => 0.75,
        }
    }
}

impl Length {
    pub(super) const fn new(value: f64, unit: LengthUnit) -> Self {
        Self { value, unit }
    }

    pub(super) fn from_points(points: f64, unit: LengthUnit) -> Self {
        Self::new(points / unit.points(), unit)
    }

    pub(super) const fn points(self) -> f64 {
        self.value * self.unit.points()
    }

    /// For advice: the next length that is short to write.
    pub(super) fn rounded_up(self) -> Self {
        let steps = if self.unit.points() < 3.0 { 1.0 } else { 100.0 };
        Self::new((self.value * steps).ceil() / steps, self.unit)
    }
}

impl FromStr for Length {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let lower = text.trim().to_lowercase();
        let read = |unit: LengthUnit| {
            let value: f64 = lower.strip_suffix(&unit.to_string())?.trim_end().parse().ok()?;
            (value.is_finite() && value > 0.0).then_some(Self::new(value, unit))
        };
        LengthUnit::iter().find_map(read).ok_or_else(|| {
            Error::input(format!(
                "{text:?} is not a length; write a number above zero with in, cm, mm, pt or px, such as 3.33in or 8pt"
            ))
        })
    }
}

impl fmt::Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", (self.value * 1e4).round() / 1e4, self.unit)
    }
}
