//! Quantities written with a unit, such as `250us` or `1.5 GiB`, read without floating point.

use crate::Duration;

/// Why a quantity could not be read. The text says how to mend it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct UnitError(pub(crate) String);

/// A kind of quantity, with its units as multiples of the smallest.
#[derive(Debug)]
pub struct UnitSystem {
    noun: &'static str,
    example: &'static str,
    /// Ascending.
    units: &'static [(&'static str, u64)],
    /// The most that can be written.
    pub limit: u64,
    limit_text: &'static str,
}

const K: u64 = 1_000;

/// Picoseconds.
pub const TIME: UnitSystem = UnitSystem {
    noun: "time",
    example: "us",
    units: &[("ps", 1), ("ns", K), ("us", K.pow(2)), ("ms", K.pow(3)), ("s", K.pow(4))],
    limit: Duration::LIMIT.as_ps(),
    limit_text: "100 days",
};

/// Bytes.
pub const SIZE: UnitSystem = UnitSystem {
    noun: "size",
    example: "B",
    units: &[
        ("B", 1),
        ("kB", K),
        ("KiB", 1 << 10),
        ("MB", K.pow(2)),
        ("MiB", 1 << 20),
        ("GB", K.pow(3)),
        ("GiB", 1 << 30),
    ],
    limit: 1 << 50,
    limit_text: "1,048,576 GiB",
};

/// Bytes a second.
pub const BANDWIDTH: UnitSystem = UnitSystem {
    noun: "bandwidth",
    example: "GB/s",
    units: &[
        ("B/s", 1),
        ("kB/s", K),
        ("MB/s", K.pow(2)),
        ("MiB/s", 1 << 20),
        ("GB/s", K.pow(3)),
        ("GiB/s", 1 << 30),
        ("TB/s", K.pow(4)),
    ],
    limit: K.pow(6),
    limit_text: "1,000,000 TB/s",
};

/// Ticks a second.
pub const FREQUENCY: UnitSystem = UnitSystem {
    noun: "frequency",
    example: "MHz",
    units: &[("Hz", 1), ("kHz", K), ("MHz", K.pow(2)), ("GHz", K.pow(3))],
    limit: K.pow(4),
    limit_text: "1,000 GHz",
};

impl UnitSystem {
    /// How many of the smallest unit make one `unit`.
    pub fn factor(&self, unit: &str) -> Option<u64> {
        // The micro sign and the Greek letter look alike, and keyboards give either.
        let unit = if matches!(unit, "\u{b5}s" | "\u{3bc}s") { "us" } else { unit };
        self.units.iter().find(|(name, _)| *name == unit).map(|&(_, factor)| factor)
    }

    /// Reads a quantity, to the nearest whole number of the smallest unit.
    pub fn parse(&self, text: &str) -> Result<u64, UnitError> {
        let Self { noun, example, limit_text, .. } = self;
        let fail = |cause: String| Err(UnitError(cause));
        let text = text.trim();
        if text.starts_with('-') {
            return fail(format!("a {noun} cannot be negative, but this is {text:?}"));
        }
        let Some((number, rest)) = Decimal::read(text) else {
            return fail(format!("{text:?} is not a {noun}; write one like \"10{example}\""));
        };
        let unit = rest.trim_start();
        let Some(factor) = self.factor(unit) else {
            let names = || self.units.iter().map(|&(name, _)| name);
            let all = names().collect::<Vec<_>>().join(", ");
            let digits = &text[..text.len() - rest.len()];
            return fail(match names().find(|name| name.eq_ignore_ascii_case(unit)) {
                _ if unit.is_empty() => format!(
                    "the {noun} {text:?} has no unit; write it like \"{text}{example}\" (units: {all})"
                ),
                _ if unit.starts_with(',') => {
                    format!("{text:?} has a comma; write decimals with a point, and no separators")
                }
                Some(name) => format!("no unit {unit:?}; did you mean \"{digits}{name}\"?"),
                None => format!("{unit:?} is not a unit of {noun}; use one of {all}"),
            });
        };
        match number.times(factor).filter(|&value| value <= self.limit) {
            Some(value) => Ok(value),
            None => fail(format!("the {noun} {text:?} is too large; the limit is {limit_text}")),
        }
    }

    /// Short text that parses back to exactly `value`.
    pub fn exact(&self, value: u64) -> String {
        let mut fitting = self.units.iter().rev().filter(|&&(_, factor)| factor <= value.max(1));
        let binary = |factor: u64| factor > 1 && factor.is_power_of_two();
        let (name, factor) = *fitting
            .clone()
            .find(|&&(_, factor)| binary(factor) && value.is_multiple_of(factor))
            .or_else(|| fitting.find(|&&(_, factor)| !binary(factor)))
            .unwrap_or(&self.units[0]);
        match value % factor {
            0 if value == 0 && self.noun == "time" => "0s".to_owned(),
            0 => format!("{}{name}", value / factor),
            rest => {
                let fraction = format!("{rest:0width$}", width = factor.ilog10() as usize);
                format!("{}.{}{name}", value / factor, fraction.trim_end_matches('0'))
            }
        }
    }

    /// `value` to four significant digits, for people.
    pub fn rounded(&self, value: u64) -> String {
        let Some(&(name, factor)) = self.units.iter().rev().find(|&&(_, f)| f <= value) else {
            return "0".to_owned();
        };
        let number = value as f64 / factor as f64;
        let decimals = 3usize.saturating_sub((value / factor).ilog10() as usize);
        let digits = format!("{number:.decimals$}");
        let digits =
            if decimals > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
        format!("{digits} {}", if name == "us" { "µs" } else { name })
    }
}

/// A non-negative decimal number, kept exact: `digits` times ten to the `exponent`.
#[derive(Clone, Copy, Debug)]
pub struct Decimal {
    digits: u128,
    exponent: i32,
}

impl Decimal {
    /// Reads a number from the front of `text`, and returns the rest.
    pub fn read(text: &str) -> Option<(Self, &str)> {
        const PRECISION: u128 = 10u128.pow(24);
        // The leading digits, as many as surely fit a machine word, need none of the care below.
        let (mut leading, mut length) = (0, 0);
        let mut read_digits = |from: usize, most: usize| {
            length = from;
            for digit in text.bytes().skip(from).take(most).take_while(u8::is_ascii_digit) {
                (leading, length) = (leading * 10 + u64::from(digit - b'0'), length + 1);
            }
            length - from
        };
        let whole = read_digits(0, 19);
        let mut point = text.as_bytes().get(whole) == Some(&b'.');
        let decimals = if point { read_digits(whole + 1, 19 - whole) } else { 0 };
        let mut number = Self { digits: leading.into(), exponent: -(decimals as i32) };
        let mut any = whole + decimals > 0;
        for &byte in &text.as_bytes()[length..] {
            match byte {
                b'0'..=b'9' if number.digits < PRECISION => {
                    number.digits = number.digits * 10 + u128::from(byte - b'0');
                    number.exponent = number.exponent.saturating_sub(i32::from(point));
                    any = true;
                }
                b'0'..=b'9' => number.exponent = number.exponent.saturating_add(i32::from(!point)),
                b'.' if !point => point = true,
                b'_' if any => {}
                _ => break,
            }
            length += 1;
        }
        let mut rest = &text[length..];
        if let Some(power) = rest.strip_prefix(['e', 'E']) {
            let sign = usize::from(power.starts_with(['-', '+']));
            let end = sign + power[sign..].bytes().take_while(u8::is_ascii_digit).count();
            if let Ok(exponent) = power[..end].parse::<i32>() {
                number.exponent = number.exponent.saturating_add(exponent);
                rest = &power[end..];
            }
        }
        any.then_some((number, rest))
    }

    /// The number times `factor`, rounded; `None` on overflow.
    pub fn times(self, factor: u64) -> Option<u64> {
        let product = self.digits.checked_mul(u128::from(factor))?;
        let value = match 10u128.checked_pow(self.exponent.unsigned_abs()) {
            _ if product == 0 || self.exponent == 0 => product,
            power if self.exponent > 0 => product.checked_mul(power?)?,
            Some(power) => product.checked_add(power / 2)? / power,
            None => 0,
        };
        value.try_into().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_exactly() {
        assert_eq!(TIME.parse("1.5 µs"), Ok(1_500_000));
        assert_eq!(TIME.parse("1e-3s"), Ok(1_000_000_000));
        assert_eq!(TIME.parse("1234567.123456789012s"), Ok(1_234_567_123_456_789_012));
        assert_eq!(SIZE.parse("0.5GiB"), Ok(536_870_912));
        assert_eq!(FREQUENCY.parse("12.5MHz"), Ok(12_500_000));
    }

    #[test]
    fn faults_say_how_to_mend_them() {
        for (text, advice) in [
            ("250", "\"250us\""),
            ("-1ms", "negative"),
            ("1e99s", "100 days"),
            ("1,5ms", "comma"),
            ("3MS", "\"3ms\""),
            ("3MiB", "not a unit of time"),
            ("NaNs", "not a time"),
        ] {
            let message = TIME.parse(text).unwrap_err().to_string();
            assert!(message.contains(advice), "{text}: {message}");
        }
    }

    #[test]
    fn exact_text_reads_back() {
        for value in [0, 1, 999, 1_000, 1_024, 1_500_001, 233_472, 10u64.pow(15) + 7] {
            for scale in [&TIME, &SIZE, &BANDWIDTH] {
                assert_eq!(scale.parse(&scale.exact(value)), Ok(value));
            }
        }
        assert_eq!(SIZE.exact(233_472), "228KiB");
        assert_eq!(TIME.rounded(1_234_567), "1.235 µs");
    }
}
