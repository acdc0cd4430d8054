//! Queues, and the contexts and partitions that they are in.

use std::ops::Range;

use cmdsim_models::spec::Preemption;
use cmdsim_models::{ContextId, Share, unknown};
use cmdsim_sim::Duration;

use super::{Compiler, DEFAULT_INDEX};
use crate::input::{Place, count};
use crate::program::Queue;
use crate::program::builder::QUEUE_LIMIT;
use crate::program::sharing::{GpuContext, Partition, PartitionId, TENANT_LIMIT};
use crate::program::value::{Count, FieldType, Priority};
use crate::scenario::syntax::{Key, RonStruct};

/// Of the queues that name none, in a file that has contexts.
const DEFAULT_CONTEXT: &str = "default";

impl Compiler<'_> {
    pub(super) fn read_queues(&mut self, root: &RonStruct) {
        self.read_each(root.records(Key::Contexts), ("context", TENANT_LIMIT), Self::read_context);
        self.read_each(
            root.records(Key::Partitions),
            ("partition", TENANT_LIMIT),
            Self::read_partition,
        );
        self.read_gpus(root);
        self.read_each(root.records(Key::Queues), ("queue", QUEUE_LIMIT), Self::read_queue);
        if self.program.queues.is_empty() {
            for (list, key) in [(Key::Contexts, Key::Context), (Key::Partitions, Key::Partition)] {
                if let (Some(field), [], [_, ..]) =
                    (root.get(list), root.records(Key::Queues), root.records(list))
                {
                    let fault = field.place.fault(format!("no queue is in these {list}"));
                    self.report(fault.help(format!("add `queues`, and give each its `{key}`")));
                }
            }
            self.program.add_queue(Queue::named("queue"));
        }
    }

    /// Reads each record once for each of its `count`, with `i` as a parameter meanwhile.
    pub(super) fn read_each(
        &mut self,
        records: &[RonStruct],
        (noun, limit): (&str, usize),
        read: fn(&mut Self, &RonStruct, String, Place) -> Option<()>,
    ) {
        let mut total = 0;
        for record in records {
            self.check_keys(record);
            let Some(field) = self.require(record, Key::Name, "\"compute\"") else { continue };
            let copies =
                self.constant(record, Key::Count).map(|Count::<1>(copies)| copies as usize);
            total += copies.unwrap_or(1);
            if total > limit {
                return self.report(field.place.fault(format!(
                    "this is over the limit of {}; use fewer",
                    count(limit, noun)
                )));
            }
            let Some(name) = self.constant::<String>(record, Key::Name) else { continue };
            let Some(copies) = copies else {
                read(self, record, name, field.place);
                continue;
            };
            // A parameter of the file's own goes first.
            let has_index = !self.params.contains_key(DEFAULT_INDEX);
            let mut reported = None;
            for copy in 0..copies {
                self.params.extend(has_index.then(|| (DEFAULT_INDEX.to_owned(), copy.to_string())));
                let before = self.faults.len();
                read(self, record, format!("{name}{copy}"), field.place);
                // Later copies are still made, so that the steps which name them are not reported too.
                self.faults.truncate(reported.unwrap_or(usize::MAX));
                reported = reported.or((self.faults.len() > before).then_some(self.faults.len()));
            }
            if has_index {
                self.params.pop();
            }
        }
    }

    pub(super) fn refuse_twin(
        &mut self,
        is_twin: bool,
        noun: &str,
        name: &str,
        place: Place,
    ) -> Option<()> {
        self.keep(if is_twin {
            Err(place.fault(format!("there is already a {noun} {name:?}; rename one")))
        } else {
            Ok(())
        })
    }

    fn read_context(&mut self, record: &RonStruct, name: String, place: Place) -> Option<()> {
        self.refuse_twin(
            self.program.contexts.iter().any(|own| own.name == name),
            "context",
            &name,
            place,
        )?;
        let priority = self.constant(record, Key::Priority).map_or(0, |Priority(level)| level);
        let timeslice =
            self.parsed(record, Key::Timeslice, |text| match text.parse::<Duration>() {
                _ if text.eq_ignore_ascii_case("none") => Ok(Duration::LIMIT),
                Ok(time) if time.is_zero() => {
                    Err("a `timeslice` must be longer than 0, such as \"2ms\"".to_owned())
                }
                other => other.map_err(|cause| cause.to_string()),
            });
        self.program.add_context(GpuContext { name, priority, timeslice });
        Some(())
    }

    fn read_partition(&mut self, record: &RonStruct, name: String, place: Place) -> Option<()> {
        self.refuse_twin(
            self.program.partitions.iter().any(|own| own.name == name),
            "partition",
            &name,
            place,
        )?;
        self.require(record, Key::Units, "16");
        let taken: Vec<_> = self.program.partitions.iter().map(|own| own.units.clone()).collect();
        let units = self.parsed(record, Key::Units, |text| units(text, taken));
        let memory = self.parsed(record, Key::Memory, |text| {
            let share = Share::from_text(text).ok().filter(|&share| share > Share::NONE);
            share.ok_or_else(|| format!("a partition's `memory` is its part of the bandwidth, above 0 and up to 1, not {text}"))
        });
        let is_whole = units.is_some() && memory.is_some() == record.get(Key::Memory).is_some();
        let partition = Partition { name, place, units: units.unwrap_or_default(), memory };
        let conflict = mig_conflict(&partition, &self.program.partitions)
            .filter(|_| is_whole && self.faults.is_empty());
        self.program.add_partition(partition);
        self.keep(conflict.map_or(Ok(()), |cause| Err(place.fault(cause))))
    }

    /// The position of the name in a field among `known`.
    fn position(
        &mut self,
        record: &RonStruct,
        key: Key,
        known: fn(&Self) -> Vec<&str>,
    ) -> Option<u16> {
        let (name, place) = (self.constant::<String>(record, key)?, record.get(key)?.place);
        let known = known(self);
        let position = known.iter().position(|own| *own == name).ok_or_else(|| match known[..] {
            [] => place.fault(format!("there is no {key} {name:?}; declare it in `{key}s`")),
            _ => place.fault(unknown(key.into(), &name, known.iter().copied())),
        });
        self.keep(position).map(|position| position as u16)
    }

    fn context_of(&mut self, record: &RonStruct) -> ContextId {
        if record.get(Key::Context).is_some() || self.program.contexts.is_empty() {
            let named = self.position(record, Key::Context, |own| {
                own.program.contexts.iter().map(|own| &*own.name).collect()
            });
            return ContextId(named.unwrap_or(0));
        }
        match self.program.contexts.iter().position(|own| own.name == DEFAULT_CONTEXT) {
            Some(known) => ContextId(known as u16),
            None => self.program.add_context(GpuContext {
                name: DEFAULT_CONTEXT.to_owned(),
                ..GpuContext::default()
            }),
        }
    }

    fn read_queue(&mut self, record: &RonStruct, name: String, place: Place) -> Option<()> {
        let orders = [("InOrder", false), ("OutOfOrder", true)];
        let modes = [
            ("Group", Preemption::Group),
            ("Instant", Preemption::Instant),
            ("Restart", Preemption::Restart),
        ];
        let partition = self.position(record, Key::Partition, |own| {
            own.program.partitions.iter().map(|own| &*own.name).collect()
        });
        let queue = Queue {
            place,
            out_of_order: self.choice(record, Key::Order, &orders).unwrap_or(false),
            priority: self.constant(record, Key::Priority).map_or(0, |Priority(level)| level),
            profiling: self.constant(record, Key::Profiling).unwrap_or(true),
            legacy: self.constant(record, Key::Legacy).unwrap_or(false),
            non_blocking: self.constant(record, Key::NonBlocking).unwrap_or(false),
            gpu: self.gpu_of(record).unwrap_or_default(),
            context: self.context_of(record),
            partition: partition.map(PartitionId),
            preemption: self.choice(record, Key::Preemption, &modes),
            ..Queue::named(name)
        };
        if queue.legacy && (queue.out_of_order || queue.non_blocking) {
            self.report(
                place
                    .fault("the legacy queue is in order and blocking; drop one of these settings"),
            );
        }
        if record.get(Key::Partition).is_none()
            && self.program.partitions.iter().any(|own| own.memory.is_some())
        {
            self.report(
                place.fault(
                    "under MIG nothing runs on the whole GPU; give this queue a `partition`",
                ),
            );
        }
        self.refuse_twin(
            self.program.queue_ids.contains_key(&queue.name),
            "queue",
            &queue.name,
            place,
        )?;
        if queue.legacy
            && self.program.queues.iter().any(|other| {
                other.legacy && (other.gpu, other.context) == (queue.gpu, queue.context)
            })
        {
            self.report(place.fault("there can be only one legacy queue in a context"));
        }
        self.program.add_queue(queue);
        Some(())
    }
}

/// A range with both its ends, or a count of the lowest units in a row that are not `taken`.
fn units(text: &str, mut taken: Vec<Range<u32>>) -> Result<Range<u32>, String> {
    let number = |text: &str| Count::<0>::from_text(text).ok().map(|Count(number)| number);
    let units = match text.split_once("..") {
        Some((first, last)) => number(first)
            .zip(number(last.trim_start_matches('=')))
            .map(|(first, last)| first..last.saturating_add(1)),
        None => number(text).map(|count| {
            taken.sort_by_key(|units| units.start);
            let first = taken.iter().fold(0, |first: u32, other| {
                if other.start < first.saturating_add(count) { first.max(other.end) } else { first }
            });
            first..first.saturating_add(count)
        }),
    };
    units.filter(|units| !units.is_empty()).ok_or_else(|| format!("`units` is a count of at least 1, or the first and the last as in \"0..31\", not {text}"))
}

/// Why a new partition cannot stand beside the others, if some are MIG instances.
fn mig_conflict(new: &Partition, others: &[Partition]) -> Option<String> {
    if let Some(other) = others.iter().find(|other| other.memory.is_some() != new.memory.is_some())
    {
        return Some(format!(
            "only one of {:?} and {:?} has `memory`; MIG splits the whole GPU, so give it to all partitions or to none",
            other.name, new.name
        ));
    }
    let total: u32 = others
        .iter()
        .filter_map(|other| other.memory)
        .chain([new.memory?])
        .map(|share| share.0)
        .sum();
    match others
        .iter()
        .find(|other| other.units.start < new.units.end && new.units.start < other.units.end)
    {
        Some(other) => Some(format!(
            "this overlaps {:?}, which MIG instances cannot; move it, or drop their `memory`",
            other.name
        )),
        None => (total > Share::ALL.0).then(|| {
            format!(
                "the partitions' `memory` adds up to {}; lower it to 1 at most",
                Share(total).fraction()
            )
        }),
    }
}
