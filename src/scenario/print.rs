//! Building [`RonStruct`]s in code, and writing them as RON with a step to a line.

use std::fmt::{self, Write};

use cmdsim_sim::Duration;
use compact_str::ToCompactString;

use super::syntax::{Field, Key, Kind, Node, RonStruct};
use crate::input::Place;

impl RonStruct {
    pub fn new(kind: Kind) -> Self {
        Self::at(kind, Place::NOWHERE)
    }

    pub fn with(mut self, key: Key, node: impl Into<Node>) -> Self {
        self.set(key, node);
        self
    }

    /// Adds a field, unless its value is `None` or an empty list.
    pub fn set(&mut self, key: Key, node: impl Into<Node>) {
        match node.into() {
            Node::Absent => {}
            Node::List(items) if items.is_empty() => {}
            node => self.push(Field { key, place: Place::NOWHERE, node }),
        }
    }

    fn write(&self, out: &mut fmt::Formatter<'_>, depth: usize) -> fmt::Result {
        let is_root = self.kind == Kind::Scenario;
        if is_root || Kind::steps().contains(&self.kind) {
            out.write_str(self.kind.into())?;
        }
        out.write_char('(')?;
        for (position, Field { key, node, .. }) in self.fields.iter().enumerate() {
            let lead = if is_root {
                "\n    "
            } else if position > 0 {
                ", "
            } else {
                ""
            };
            write!(out, "{lead}{key}: ")?;
            node.write(out, depth + usize::from(is_root))?;
            out.write_str(if is_root { "," } else { "" })?;
        }
        out.write_str(if is_root { "\n)\n" } else { ")" })
    }
}

impl Node {
    pub fn bare(value: impl fmt::Display) -> Self {
        Self::Bare(value.to_compact_string())
    }

    fn write(&self, out: &mut fmt::Formatter<'_>, depth: usize) -> fmt::Result {
        match self {
            // Rust's escapes are RON's.
            Self::Text(text) => write!(out, "{text:?}"),
            Self::Bare(text) => out.write_str(text),
            Self::Absent | Self::Other => out.write_str("None"),
            Self::List(items) => {
                out.write_char('[')?;
                for (position, item) in items.iter().enumerate() {
                    out.write_str(if position > 0 { ", " } else { "" })?;
                    item.write(out, depth)?;
                }
                out.write_char(']')
            }
            Self::Params(entries) => {
                out.write_char('{')?;
                for (position, (name, value)) in entries.iter().enumerate() {
                    write!(out, "{}{name:?}: ", if position > 0 { ", " } else { "" })?;
                    value.write(out, depth)?;
                }
                out.write_char('}')
            }
            Self::Records(load) if load.first().is_some_and(|load| load.kind == Kind::Load) => {
                load[0].write(out, depth)
            }
            Self::Records(records) => {
                out.write_str("[\n")?;
                for record in records {
                    write!(out, "{:1$}", "", 4 * (depth + 1))?;
                    record.write(out, depth + 1)?;
                    out.write_str(",\n")?;
                }
                write!(out, "{:1$}]", "", 4 * depth)
            }
        }
    }
}

impl fmt::Display for RonStruct {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, 0)
    }
}

macro_rules! node_from {
    ($($type:ty: |$value:ident| $node:expr;)*) => {$(
        impl From<$type> for Node {
            fn from($value: $type) -> Self {
                $node
            }
        }
    )*};
}

node_from! {
    &str: |text| Self::Text(text.into());
    String: |text| Self::Text(text.into());
    u32: |number| Self::bare(number);
    i32: |number| Self::bare(number);
    bool: |flag| Self::bare(flag);
    Duration: |time| time.exact().into();
    Vec<String>: |names| Self::List(names.into_iter().map(Self::from).collect());
    Vec<RonStruct>: |records| Self::Records(records.into());
}

impl<T: Into<Self>> From<Option<T>> for Node {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}
