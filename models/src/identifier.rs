//! Reading a RON identifier so that its place in the file is known.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, Visitor};

/// Reads a field or variant name as a slice of the input, whose address gives its offset.
#[derive(Clone, Copy, Debug)]
pub struct Identifier;

impl<'t> DeserializeSeed<'t> for Identifier {
    type Value = &'t str;

    fn deserialize<D: Deserializer<'t>>(self, deserializer: D) -> Result<&'t str, D::Error> {
        deserializer.deserialize_identifier(self)
    }
}

impl<'t> Visitor<'t> for Identifier {
    type Value = &'t str;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_borrowed_str<E: Error>(self, name: &'t str) -> Result<&'t str, E> {
        Ok(name)
    }
}
