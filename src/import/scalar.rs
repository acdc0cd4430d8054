//! A field of a trace event whose type has changed over the years, such as `7`, `"7"` or `"stream 7"`.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

#[derive(Debug, Default)]
pub(super) enum Scalar<'t> {
    /// Missing, or neither a number nor text.
    #[default]
    Nothing,
    Whole(i64),
    Text(Cow<'t, str>),
}

impl Scalar<'_> {
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Nothing => "".into(),
            Self::Whole(number) => number.to_string().into(),
            Self::Text(text) => Cow::Borrowed(text),
        }
    }

    /// A negative id means none.
    pub fn id(&self) -> Option<i64> {
        let id = match self {
            Self::Nothing => None,
            Self::Whole(number) => Some(*number),
            Self::Text(text) => {
                let digits = text.rsplit(' ').next()?;
                digits.strip_suffix(".0").unwrap_or(digits).parse().ok()
            }
        };
        id.filter(|&id| id >= 0)
    }
}

impl<'de: 't, 't> Deserialize<'de> for Scalar<'t> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ScalarVisitor)
    }
}

struct ScalarVisitor;

impl<'t> Visitor<'t> for ScalarVisitor {
    type Value = Scalar<'t>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_borrowed_str<E>(self, text: &'t str) -> Result<Scalar<'t>, E> {
        Ok(Scalar::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Scalar<'t>, E> {
        Ok(Scalar::Text(text.to_owned().into()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Scalar<'t>, E> {
        Ok(Scalar::Whole(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Scalar<'t>, E> {
        Ok(number
            .try_into()
            .map_or_else(|_| Scalar::Text(number.to_string().into()), Scalar::Whole))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Scalar<'t>, E> {
        Ok(Scalar::Text(format!("{number:?}").into()))
    }

    fn visit_bool<E>(self, _: bool) -> Result<Scalar<'t>, E> {
        Ok(Scalar::Nothing)
    }

    fn visit_unit<E>(self) -> Result<Scalar<'t>, E> {
        Ok(Scalar::Nothing)
    }

    fn visit_seq<A: SeqAccess<'t>>(self, list: A) -> Result<Scalar<'t>, A::Error> {
        IgnoredAny.visit_seq(list).map(|_| Scalar::Nothing)
    }

    fn visit_map<A: MapAccess<'t>>(self, map: A) -> Result<Scalar<'t>, A::Error> {
        IgnoredAny.visit_map(map).map(|_| Scalar::Nothing)
    }
}
