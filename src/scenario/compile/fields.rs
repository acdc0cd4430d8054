//! Reading one field as a typed value. A faulty field is reported and then counts as absent.

use std::borrow::Cow;
use std::sync::Arc;

use cmdsim_models::{QueueId, nearest, unknown};
use cmdsim_sim::{Distribution, stable_hash};

use super::{Compiler, synonyms};
use crate::input::{Fault, Place, leading_word};
use crate::program::expr::Expr;
use crate::program::template::Template;
use crate::program::value::{
    ComputedQueue, DurationValue, FieldType, QueueValue, Value, VaryingDuration,
};
use crate::scenario::syntax::{Field, Key, Kind, Node, RonStruct};

impl<'r> Compiler<'r> {
    /// The identifier written at a place.
    pub(super) fn word_at(&self, place: Place) -> &'r str {
        leading_word(&self.source.text[place.0 as usize..])
    }

    pub(super) fn check_keys(&mut self, record: &RonStruct) {
        let mut seen = 0u128;
        for field in &record.fields {
            let message = if !record.kind.takes(field.key) {
                let [own, shared] = record.kind.keys();
                let known = || own.iter().chain(shared).map(|key| key.into());
                let (kind, name) = (record.kind, self.word_at(field.place));
                match synonyms::field(kind, name).or_else(|| nearest(name, known())) {
                    Some(meant) => format!("{kind} has no field `{name}`; did you mean `{meant}`?"),
                    None if kind != Kind::Queue
                        && [Key::Context, Key::Partition, Key::Preemption, Key::Gpu]
                            .contains(&field.key) =>
                    {
                        format!("{kind} has no field `{name}`; give it to a queue")
                    }
                    None => {
                        let all = known().collect::<Vec<&str>>().join(", ");
                        format!("{kind} has no field `{name}`; its fields are {all}")
                    }
                }
            } else if seen >> field.key as u8 & 1 == 1 {
                format!("`{}` is given twice; keep one", field.key)
            } else {
                seen |= 1 << field.key as u8;
                continue;
            };
            self.report(field.place.fault(message).about(self.word_at(field.place)));
        }
    }

    /// Reports a missing field, unless one that was reported as unknown may be meant for it.
    pub(super) fn require<'f>(
        &mut self,
        record: &'f RonStruct,
        key: Key,
        example: &str,
    ) -> Option<&'f Field> {
        let field = record.get(key);
        if field.is_none() && record.fields.iter().all(|other| record.kind.takes(other.key)) {
            self.report(
                record
                    .place
                    .fault(format!("{} needs `{key}`, as in `{key}: {example}`", record.kind)),
            );
        }
        field
    }

    pub(super) fn scalar<'f>(&mut self, field: &Field, node: &'f Node) -> Option<&'f str> {
        // The parser does not keep a bare word.
        let word = || {
            let value = self.source.text[field.place.0 as usize..].split_once(':');
            value.map_or("", |(_, value)| self.word_at(self.source.place_of(value.trim_start())))
        };
        let advice = match node {
            Node::Text(text) | Node::Bare(text) => return Some(text),
            Node::List(_) => "one value, not a list".to_owned(),
            _ if ["True", "False", "TRUE", "FALSE"].contains(&word()) => {
                format!("lower case: {}", word().to_lowercase())
            }
            _ if self.params.contains_key(word())
                || self.indices.iter().any(|index| index == word()) =>
            {
                format!("quotes and braces around a parameter: \"{{{}}}\"", word())
            }
            _ => "a number, or text in double quotes".to_owned(),
        };
        self.report(field.place.fault(format!("`{}` needs {advice}", field.key)));
        None
    }

    /// Text taken as it stands, braces included.
    pub(super) fn literal<'f>(&mut self, record: &'f RonStruct, key: Key) -> Option<&'f str> {
        record.get(key).and_then(|field| self.scalar(field, &field.node))
    }

    pub(super) fn template(&mut self, field: &Field, text: &str) -> Option<Template> {
        let whole = !matches!(
            field.key,
            Key::Share
                | Key::Compute
                | Key::Memory
                | Key::Time
                | Key::GroupTime
                | Key::Size
                | Key::LocalMemory
                | Key::Every
                | Key::Offset
                | Key::Deadline
                | Key::Timeout
                | Key::CallTime
                | Key::Latency
                | Key::Gap
                | Key::NotBefore
                | Key::Params
                | Key::Draws
                | Key::Jitter
                | Key::Timeslice
        );
        self.keep(Template::parse(text, self.scope(), whole, field.place))
    }

    /// The text with its parameters filled in, or a template if it needs a loop's index too.
    pub(super) fn expand<'f>(
        &mut self,
        field: &Field,
        text: &'f str,
    ) -> Option<Result<Cow<'f, str>, Template>> {
        if !text.contains('{') {
            return Some(Ok(text.into()));
        }
        let template = self.template(field, text)?;
        Some(if template.is_constant() {
            Ok(template.prefix().to_owned().into())
        } else {
            Err(template)
        })
    }

    fn read_text<T>(
        &mut self,
        field: &Field,
        text: &str,
        read: impl Fn(&Self, &str) -> Result<T, String>,
    ) -> Option<Value<T>> {
        let value = match self.expand(field, text)? {
            Ok(text) => {
                read(self, &text).map(Value::Constant).map_err(|cause| field.place.fault(cause))
            }
            Err(template) => {
                self.varies = true;
                // Trying the first pass finds most faults now, with all the others.
                let zeros = vec![0; self.indices.len()];
                let tried =
                    self.first_pass_runs.then(|| template.read(&zeros, |text| read(self, text)));
                tried.transpose().map(|_| Value::Computed(Box::new(template)))
            }
        };
        self.keep(value)
    }

    pub(super) fn item<T: FieldType>(&mut self, field: &Field, node: &Node) -> Option<Value<T>> {
        let text = self.scalar(field, node)?;
        self.read_text(field, text, |_, text| T::from_text(text))
    }

    pub(super) fn value<T: FieldType>(&mut self, record: &RonStruct, key: Key) -> Option<Value<T>> {
        record.get(key).and_then(|field| self.item(field, &field.node))
    }

    /// A value that is the same in every pass.
    pub(super) fn constant<T: FieldType>(&mut self, record: &RonStruct, key: Key) -> Option<T> {
        match self.value(record, key)? {
            Value::Constant(value) => Some(value),
            Value::Computed(template) => {
                let message = format!("`{key}` cannot depend on a loop's index; use a parameter");
                self.keep(Err(template.place.fault(message)))
            }
        }
    }

    /// Text that is the same in every pass, read by `parse`.
    pub(super) fn parsed<T>(
        &mut self,
        record: &RonStruct,
        key: Key,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let (text, place) = (self.constant::<String>(record, key)?, record.get(key)?.place);
        self.keep(parse(&text).map_err(|cause| place.fault(cause)))
    }

    /// The name of a variant, in any case.
    pub(super) fn variant<T>(&mut self, record: &RonStruct, key: Key) -> Option<T>
    where
        T: Copy + strum::VariantArray + Into<&'static str>,
    {
        record.get(key)?;
        self.choice(record, key, &Vec::from_iter(T::VARIANTS.iter().map(|&own| (own.into(), own))))
    }

    /// One of a few words, in any case.
    pub(super) fn choice<T: Copy>(
        &mut self,
        record: &RonStruct,
        key: Key,
        choices: &[(&str, T)],
    ) -> Option<T> {
        let word: String = self.constant(record, key)?;
        let folded = word.replace(['-', '_', ' '], "");
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&folded));
        let place = record.get(key)?.place;
        let missing =
            || place.fault(unknown(key.into(), &word, choices.iter().map(|(name, _)| *name)));
        self.keep(found.map(|(_, choice)| *choice).ok_or_else(missing))
    }

    pub(super) fn duration(&mut self, record: &RonStruct, key: Key) -> Option<DurationValue> {
        let field = record.get(key)?;
        let text = self.scalar(field, &field.node)?;
        self.duration_from(field, text)
    }

    pub(super) fn duration_from(&mut self, field: &Field, text: &str) -> Option<DurationValue> {
        match self.read_text(field, text, |_, text| Distribution::from_text(text))? {
            Value::Constant(Distribution::Fixed(time)) => Some(DurationValue::Fixed(time)),
            distribution => {
                self.varies = true;
                let key = self.stream_key(field.key, text);
                if !matches!(&distribution, Value::Computed(own) if own.formula.single().is_some())
                {
                    self.program.note_draw(field.place);
                }
                Some(DurationValue::Varying(Box::new(VaryingDuration {
                    distribution,
                    key,
                    field: field.key.into(),
                    factor: 1.0,
                })))
            }
        }
    }

    /// A period, which cannot be zero.
    pub(super) fn period(&mut self, record: &RonStruct) -> Option<DurationValue> {
        let period = self.duration(record, Key::Every)?;
        if matches!(period, DurationValue::Fixed(time) if time.is_zero()) {
            self.report(
                record
                    .get(Key::Every)?
                    .place
                    .fault("`every` must be longer than 0, such as \"1ms\""),
            );
        }
        Some(period)
    }

    /// A key that survives edits to other steps: from the step's name, or else from what it says.
    fn stream_key(&mut self, key: Key, text: &str) -> u64 {
        let (program, step) = (&self.program, self.current);
        let kind: &str = self.entries[step.index()].record.kind.into();
        let parts = match program.name_of(step) {
            Some(name) => [name, kind, key.into(), "", ""],
            None => {
                let label = program.label_of(step).unwrap_or_default();
                [program.thread_name(program[step].thread), kind, key.into(), label, text]
            }
        };
        let hash = stable_hash(parts.iter().flat_map(|part| part.bytes().chain([0])));
        let twins = self.streams.entry(hash).or_default();
        *twins += 1;
        hash.wrapping_add(*twins)
    }

    /// The queue that a step names, if it names one.
    pub(super) fn named_queue(&mut self, record: &RonStruct) -> Option<QueueValue> {
        let field = record.get(Key::Queue)?;
        let name = self.scalar(field, &field.node)?;
        Some(
            match self.read_text(field, name, |compiler, name| compiler.program.find_queue(name))? {
                Value::Constant(queue) => QueueValue::Fixed(queue),
                Value::Computed(name) => {
                    let (numbered, replacements) = (self.numbered_queues(&name), Arc::default());
                    QueueValue::Computed(Box::new(ComputedQueue {
                        name: *name,
                        numbered,
                        replacements,
                    }))
                }
            },
        )
    }

    fn numbered_queues(&mut self, name: &Template) -> Option<(Expr, Arc<[QueueId]>)> {
        let (before, number, after) = name.numbering()?;
        let find =
            |number: u32| self.program.queue_ids.get(&format!("{before}{number}{after}")).copied();
        let known = self.numbered_queues.entry([before, after].map(str::to_owned));
        Some((number.clone(), known.or_insert_with(|| (0..).map_while(find).collect()).clone()))
    }

    pub(super) fn queue(&mut self, record: &RonStruct) -> QueueValue {
        if self.program.queue_ids.len() > 1 && record.get(Key::Queue).is_none() {
            let example = format!("{:?}", self.program.queues[0].name);
            self.require(record, Key::Queue, &example);
        }
        self.named_queue(record).unwrap_or(QueueValue::Fixed(QueueId(0)))
    }

    pub(super) fn check_name(&mut self, place: Place, name: &str) -> bool {
        let fault: Option<Fault> = match name {
            "" => Some(place.fault("a name cannot be empty")),
            _ if name.bytes().any(|byte| matches!(byte, b'#' | b'{' | b'}')) => {
                Some(place.fault("a name cannot contain # { or }").help(
                    "each pass of a Repeat is named name#i by itself; a label may hold any text",
                ))
            }
            _ => None,
        };
        fault.map(|fault| self.report(fault)).is_none()
    }
}
