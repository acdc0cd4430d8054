//! RON text to [`RonStruct`]s.

use std::fmt;

use cmdsim_models::Identifier;
use compact_str::{CompactString, ToCompactString};
use ron::value::RawValue;
use serde::Deserialize;
use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, IgnoredAny, MapAccess, SeqAccess, VariantAccess,
    Visitor,
};

use super::syntax::{Field, Key, Kind, Node, RonStruct};
use crate::input::{Error, Place, Source};

/// Deep enough that the compiler's own limits on nesting are met first, and are the ones reported.
const RECURSION_LIMIT: usize = 1_024;

pub(super) fn parse(source: &Source) -> Result<RonStruct, Error> {
    let root = Fields { source, kind: Kind::Scenario, place: Place(0) };
    ron::Options::default()
        .with_recursion_limit(RECURSION_LIMIT)
        .from_str_seed(&source.text, root)
        .map_err(|error| source.syntax_error(&error, "Scenario"))
}

/// Implements `DeserializeSeed` by handing `self` to the deserializer as its visitor.
macro_rules! seed {
    ($type:ty => $value:ty, |$this:ident, $deserializer:ident| $call:expr) => {
        impl<'t> DeserializeSeed<'t> for $type {
            type Value = $value;

            fn deserialize<D: Deserializer<'t>>(
                self,
                $deserializer: D,
            ) -> Result<$value, D::Error> {
                let $this = self;
                $call
            }
        }
    };
}

/// The parenthesised fields of one record.
#[derive(Clone, Copy)]
struct Fields<'t> {
    source: &'t Source,
    kind: Kind,
    place: Place,
}

seed!(Fields<'t> => RonStruct, |this, deserializer| {
    let name = if this.kind == Kind::TaskKernel { Kind::Kernel } else { this.kind };
    deserializer.deserialize_struct(name.into(), &[], this)
});

impl<'t> Visitor<'t> for Fields<'t> {
    type Value = RonStruct;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("named fields in parentheses")
    }

    fn visit_map<A: MapAccess<'t>>(self, mut map: A) -> Result<RonStruct, A::Error> {
        let Self { source, kind, place } = self;
        let mut record = RonStruct::at(kind, place);
        record.fields.reserve_exact(5);
        while let Some(name) = map.next_key_seed(Identifier)? {
            let (key, at) = (name.parse().unwrap_or(Key::Unknown), source.place_of(name));
            let list = |of| List { source, of, place: at };
            let node = match key {
                _ if !kind.takes(key) => map.next_value::<IgnoredAny>().map(|_| Node::Other)?,
                Key::Host | Key::Steps | Key::Commands => map.next_value_seed(list(None))?,
                Key::Queues => map.next_value_seed(list(Some(Kind::Queue)))?,
                Key::Contexts => map.next_value_seed(list(Some(Kind::Context)))?,
                Key::Communicators => map.next_value_seed(list(Some(Kind::Communicator)))?,
                Key::Partitions => map.next_value_seed(list(Some(Kind::Partition)))?,
                Key::Threads => map.next_value_seed(list(Some(Kind::Thread)))?,
                Key::Faults => map.next_value_seed(list(Some(Kind::Fault)))?,
                Key::Kernels => map.next_value_seed(list(Some(Kind::TaskKernel)))?,
                Key::Load => {
                    map.next_value_seed(LoadSeed(Fields { source, kind: Kind::Load, place: at }))?
                }
                Key::Priority
                | Key::Order
                | Key::Flush
                | Key::On
                | Key::Category
                | Key::Kind
                | Key::From
                | Key::EstimatedFrom
                | Key::Preemption
                | Key::Recorded => word(map.next_value()?),
                _ => map.next_value_seed(Peeked(&source.text[at.0 as usize + name.len()..]))?,
            };
            // A record without a name in front has no better place than its first field.
            if record.fields.is_empty()
                && kind as u8 > Kind::Scenario as u8
                && kind != Kind::Unknown
            {
                record.place = at;
            }
            record.push(Field { key, place: at, node });
        }
        Ok(record)
    }
}

/// A kernel's load. Any other value is kept for the compiler, which says how to write one.
struct LoadSeed<'t>(Fields<'t>);

seed!(LoadSeed<'t> => Node, |this, deserializer| {
    let value = this.0.source.text[this.0.place.0 as usize..].split_once(':').map_or("", |(_, value)| value.trim_start());
    let has_names = value.split(')').next().is_some_and(|inside| inside.contains(':'));
    match has_names && (value.starts_with('(') || value.starts_with("Load")) {
        true => this.0.deserialize(deserializer).map(|load| Node::Records([load].into())),
        false => deserializer.deserialize_any(Any),
    }
});

/// A value that may be a bare word, whose spelling serde would not pass on.
fn word(raw: &RawValue) -> Node {
    let text = raw.trim().get_ron();
    let text = text.strip_prefix("Some(").and_then(|rest| rest.strip_suffix(')')).unwrap_or(text);
    match text.starts_with('"').then(|| ron::from_str::<String>(text)) {
        Some(Ok(quoted)) => Node::Text(quoted.into()),
        _ => Node::Bare(text.trim().into()),
    }
}

/// A list of records of one kind, or of steps.
#[derive(Clone, Copy)]
struct List<'t> {
    source: &'t Source,
    of: Option<Kind>,
    place: Place,
}

seed!(List<'t> => Node, |this, deserializer| deserializer.deserialize_seq(this));

impl<'t> Visitor<'t> for List<'t> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list in square brackets")
    }

    fn visit_seq<A: SeqAccess<'t>>(self, mut list: A) -> Result<Node, A::Error> {
        let Self { source, of, place } = self;
        let mut records = Vec::new();
        while let Some(record) = match of {
            Some(kind) => list.next_element_seed(Fields { source, kind, place })?,
            None => list.next_element_seed(StepSeed(source))?,
        } {
            records.push(record);
        }
        Ok(Node::Records(records.into()))
    }
}

struct StepSeed<'t>(&'t Source);

seed!(StepSeed<'t> => RonStruct, |this, deserializer| deserializer.deserialize_enum("Step", &[], this));

impl<'t> Visitor<'t> for StepSeed<'t> {
    type Value = RonStruct;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a step, such as Kernel(..)")
    }

    fn visit_enum<A: EnumAccess<'t>>(self, step: A) -> Result<RonStruct, A::Error> {
        let (name, fields) = step.variant_seed(Identifier)?;
        let kind = name.parse().ok().filter(|&kind: &Kind| (kind as usize) < Kind::steps().len());
        let (kind, place) = (kind.unwrap_or(Kind::Unknown), self.0.place_of(name));
        fields.struct_variant(&[], Fields { source: self.0, kind, place })
    }
}

/// A value, with the text from the end of its field's name on. Telling its type from that text is
/// much cheaper than having `ron` try each type in turn.
struct Peeked<'t>(&'t str);

seed!(Peeked<'t> => Node, |this, deserializer| {
    let value = this.0.strip_prefix(':').unwrap_or_default().trim_ascii_start();
    let number = &value[..value.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b'.').count()];
    match value.as_bytes() {
        [b'"', ..] => deserializer.deserialize_str(Any),
        [b'[', b'"', ..] => deserializer.deserialize_seq(ListOfText),
        [b'0'..=b'9', ..] if value[number.len()..].starts_with([',', ')']) => {
            f64::deserialize(deserializer).map(|_| Node::Bare(number.into()))
        }
        _ => deserializer.deserialize_any(Any),
    }
});

/// A list whose first item is known to be text.
struct ListOfText;

seed!(ListOfText => Node, |_this, deserializer| deserializer.deserialize_str(Any));

impl<'t> Visitor<'t> for ListOfText {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Any.expecting(f)
    }

    fn visit_seq<A: SeqAccess<'t>>(self, mut list: A) -> Result<Node, A::Error> {
        rest_of_list(list.next_element_seed(self)?, list)
    }
}

fn rest_of_list<'t, A: SeqAccess<'t>>(first: Option<Node>, mut list: A) -> Result<Node, A::Error> {
    let Some(first) = first else { return Ok(Node::List([].into())) };
    let Some(second) = list.next_element_seed(Any)? else { return Ok(Node::List([first].into())) };
    let mut items = vec![first, second];
    while let Some(item) = list.next_element_seed(Any)? {
        items.push(item);
    }
    Ok(Node::List(items.into()))
}

#[derive(Clone, Copy)]
struct Any;

seed!(Any => Node, |this, deserializer| deserializer.deserialize_any(this));

macro_rules! visit_bare {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Node, E> {
            Ok(Node::Bare(value.to_compact_string()))
        }
    )*};
}

impl<'t> Visitor<'t> for Any {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text in double quotes, a number or a list")
    }

    visit_bare!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        Ok(Node::Text(CompactString::new(text)))
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Other)
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Absent)
    }

    fn visit_some<D: Deserializer<'t>>(self, deserializer: D) -> Result<Node, D::Error> {
        self.deserialize(deserializer)
    }

    fn visit_seq<A: SeqAccess<'t>>(self, mut list: A) -> Result<Node, A::Error> {
        rest_of_list(list.next_element_seed(self)?, list)
    }

    fn visit_map<A: MapAccess<'t>>(self, mut map: A) -> Result<Node, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = map.next_entry_seed(self, self)? {
            match entry {
                (Node::Text(name), value) => entries.push((name.into(), value)),
                (_, value) => entries.push((String::new(), value)),
            }
        }
        Ok(Node::Params(entries.into()))
    }
}
