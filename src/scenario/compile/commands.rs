//! Steps that enqueue a command.

use cmdsim_models::Share;
use cmdsim_sim::Duration;

use super::Compiler;
use crate::program::command::{
    Access, Body, BodyPlan, BufferPlan, CommandKind, CommandStep, DemandPlan, Detail, DetailId,
    DetailPlan, Extras, LengthPlan, ReplayPlan, TASK_KERNEL_LIMIT,
};
use crate::program::value::{Bytes, Count, Pass, Span, Value};
use crate::scenario::syntax::{Key, Kind, Record};

const NO_LENGTH: LengthPlan = LengthPlan::Time(Span::Fixed(Duration::ZERO));

impl Compiler<'_> {
    pub(super) fn command(&mut self, record: &Record) -> Option<CommandStep> {
        let kind = match record.kind {
            Kind::Kernel => CommandKind::Kernel,
            Kind::Task => CommandKind::Task,
            Kind::Write => CommandKind::Write,
            Kind::Read => CommandKind::Read,
            Kind::Copy => CommandKind::Copy,
            Kind::Fill => CommandKind::Fill,
            Kind::Map => CommandKind::Map,
            Kind::Unmap => CommandKind::Unmap,
            Kind::Marker => CommandKind::Marker,
            Kind::Barrier => CommandKind::Barrier,
            _ => return None,
        };
        let queue = self.queue(record);
        let after = self.references(record.get(Key::After));
        let mut extras = Extras::default();
        self.buffers(record, None, &mut extras.buffers);
        if let Some(field) = record.get(Key::Operators) {
            extras.operators = field
                .items()
                .iter()
                .filter_map(|item| self.scalar(field, item))
                .map(Into::into)
                .collect();
        }
        let is_set = |compiler: &mut Self, key| compiler.constant(record, key) == Some(true);
        let blocking =
            is_set(self, Key::Blocking) | (is_set(self, Key::Pageable) && kind.crosses_link());
        self.forbid_in_callback(record, blocking);

        let length = match kind {
            CommandKind::Kernel => self.kernel_time(record).map(LengthPlan::Time),
            _ if kind.direction().is_some() => self.transfer_length(record),
            _ => Some(NO_LENGTH),
        };
        // The length is kept for each command; only what follows belongs to its detail.
        self.varies = false;
        let (priority, replay) = (self.value(record, Key::Priority), self.replay(record));
        let body = match kind {
            CommandKind::Kernel => BodyPlan::Kernel(self.demand(record)?),
            CommandKind::Task => self.task(record, &mut extras.buffers)?,
            CommandKind::Marker | CommandKind::Barrier => BodyPlan::Ready(Body::Marker),
            _ => BodyPlan::Ready(self.transfer(record)),
        };
        let plan = DetailPlan { body, priority, blocking, replay };
        let detail = if self.varies {
            extras.detail = Some(plan);
            Detail::default()
        } else {
            self.keep(plan.get(Pass::default()))?
        };
        let has_extras =
            extras.detail.is_some() || !extras.buffers.is_empty() || !extras.operators.is_empty();
        let (detail, extras) = (self.intern(detail), has_extras.then(|| Box::new(extras)));
        Some(CommandStep { kind, queue, length: length?, after, detail, extras })
    }

    fn intern(&mut self, detail: Detail) -> DetailId {
        if let Some((_, id)) = self.last_detail.as_ref().filter(|(last, _)| *last == detail) {
            return *id;
        }
        let id = self.program.details.intern(detail.clone());
        self.last_detail = Some((detail, id));
        id
    }

    fn buffers(&mut self, record: &Record, kernel: Option<u8>, buffers: &mut Vec<BufferPlan>) {
        for (key, access) in [(Key::Reads, Access::Read), (Key::Writes, Access::Write)] {
            let Some(field) = record.get(key) else { continue };
            let names = field.items().iter().filter_map(|item| self.item(field, item));
            buffers.extend(names.map(|name| BufferPlan { name, access, kernel }));
        }
    }

    /// Reports fields that cannot stand beside `chosen`.
    fn exclude(&mut self, record: &Record, chosen: Key, others: &[Key]) {
        if let Some(field) = record
            .fields
            .iter()
            .find(|field| others.contains(&field.key) && record.get(field.key).is_some())
        {
            let fault = field.place.fault(format!("`{}` does not go with `{chosen}`", field.key));
            self.report(fault.help(match record.kind {
                Kind::Kernel | Kind::TaskKernel => {
                    "a kernel has `time` and `share`, or `groups`, `group_size` and `group_time`"
                }
                _ => "a transfer has a `size` or a `time`",
            }));
        }
    }

    fn has_groups(record: &Record) -> bool {
        record.get(Key::Groups).is_some()
            || record.get(Key::Time).is_none() && record.get(Key::GroupTime).is_some()
    }

    fn kernel_time(&mut self, record: &Record) -> Option<Span> {
        if Self::has_groups(record) {
            self.exclude(record, Key::Groups, &[Key::Time, Key::Share]);
            self.require(record, Key::GroupTime, "\"20us\"");
            self.span(record, Key::GroupTime)
        } else {
            self.exclude(
                record,
                Key::Time,
                &[Key::GroupSize, Key::GroupTime, Key::LocalMemory, Key::Registers],
            );
            self.require(record, Key::Time, "\"250us\"");
            self.span(record, Key::Time)
        }
    }

    fn demand(&mut self, record: &Record) -> Option<DemandPlan> {
        if !Self::has_groups(record) {
            return Some(DemandPlan::Share(
                self.value(record, Key::Share).unwrap_or(Value::Constant(Share::ALL)),
            ));
        }
        self.require(record, Key::Groups, "1024");
        self.require(record, Key::GroupSize, "256");
        let (groups, group_size) =
            (self.value(record, Key::Groups), self.value(record, Key::GroupSize));
        let local_memory =
            self.value(record, Key::LocalMemory).unwrap_or(Value::Constant(Bytes(0)));
        let registers = self.value(record, Key::Registers).unwrap_or(Value::Constant(Count(0)));
        Some(DemandPlan::Groups {
            groups: groups?,
            group_size: group_size?,
            local_memory,
            registers,
        })
    }

    fn task(&mut self, record: &Record, buffers: &mut Vec<BufferPlan>) -> Option<BodyPlan> {
        let place = self.require(record, Key::Kernels, "[(time: \"1ms\", share: 0.5), ..]")?.place;
        let bodies = record.records(Key::Kernels);
        if !(1..=TASK_KERNEL_LIMIT).contains(&bodies.len()) {
            let message =
                format!("a task holds 1 to {TASK_KERNEL_LIMIT} kernels, not {}", bodies.len());
            return self.keep(Err(place.fault(message)));
        }
        let (mut kernels, mut names) = (Vec::new(), Vec::new());
        for (position, body) in (0..).zip(bodies) {
            self.check_keys(body);
            let varied = self.varies;
            self.buffers(body, Some(position), buffers);
            self.varies = varied;
            let name = self.literal(body, Key::Name).or_else(|| self.literal(body, Key::Label));
            names.push(name.map_or_else(|| format!("kernel{position}"), str::to_owned));
            kernels.push(self.kernel_time(body).zip(self.demand(body)));
        }
        Some(BodyPlan::Task(kernels.into_iter().collect::<Option<_>>()?, names.into()))
    }

    fn transfer_length(&mut self, record: &Record) -> Option<LengthPlan> {
        if record.get(Key::Time).is_some() {
            self.exclude(record, Key::Time, &[Key::Size]);
            return self.span(record, Key::Time).map(LengthPlan::Time);
        }
        self.require(record, Key::Size, "\"64MiB\"");
        self.value(record, Key::Size).map(LengthPlan::Size)
    }

    fn transfer(&mut self, record: &Record) -> Body {
        let share = self.constant(record, Key::Share).unwrap_or(Share::ALL);
        if let Some(field) =
            record.get(Key::Share).filter(|_| share != Share::ALL && share != Share::NONE)
        {
            self.report(field.place.fault("a transfer's share is 1, or 0 to need no engine"));
        }
        Body::Transfer {
            in_bytes: record.get(Key::Time).is_none(),
            exclusive: share != Share::NONE,
        }
    }

    pub(super) fn replay(&mut self, record: &Record) -> Option<Box<ReplayPlan>> {
        let keys = [Key::CallTime, Key::Latency, Key::Gap, Key::NotBefore];
        record.fields.iter().find(|field| keys.contains(&field.key))?;
        let mut plan = ReplayPlan {
            call_time: self.span(record, Key::CallTime),
            latency: self.span(record, Key::Latency),
            not_before: self.span(record, Key::NotBefore),
            ..ReplayPlan::default()
        };
        if let Some((field, text)) = record.get(Key::Gap).zip(self.literal(record, Key::Gap)) {
            let expanded = self.expand(field, text)?.unwrap_or(text.into());
            match expanded.trim_start().strip_prefix('-') {
                Some(overlap) => plan.overlap = self.span_from(field, overlap),
                None => plan.gap = self.span_from(field, &expanded),
            }
        }
        Some(Box::new(plan))
    }
}
