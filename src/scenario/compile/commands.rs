//! Steps that enqueue a command.

use cmdsim_models::{Amount, Direction, QueueId, Share};
use cmdsim_sim::{Chooser, Duration};

use super::Compiler;
use crate::program::Step;
use crate::program::command::{Access, Attributes, Body, CommandKind, Factor};
use crate::program::step::{
    AmountValue, AttributesValue, BodyValue, BufferValue, ReplayValue, VaryingCommand,
};
use crate::program::value::{Bytes, DurationValue, Iteration, QueueValue, Value};
use crate::scenario::syntax::{Key, Kind, RonStruct};

impl Compiler<'_> {
    pub(super) fn command(&mut self, record: &RonStruct) -> Option<Step> {
        let in_graph = self.graph_steps.remove(&self.current);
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
            Kind::HostFunction => CommandKind::HostFunction,
            Kind::AllReduce => CommandKind::AllReduce,
            Kind::AllGather => CommandKind::AllGather,
            Kind::ReduceScatter => CommandKind::ReduceScatter,
            Kind::AllToAll => CommandKind::AllToAll,
            Kind::Broadcast => CommandKind::Broadcast,
            Kind::Send => CommandKind::Send,
            Kind::Receive => CommandKind::Receive,
            _ => in_graph.as_ref()?.kind?,
        };
        let (queue, after) = match &in_graph {
            Some(step) => {
                (self.queue_in_graph(record, step), self.wait_list_in_graph(record, step))
            }
            None => (self.queue(record), self.references(record.get(Key::After))),
        };
        if let Some(field) = record.get(Key::RecordedQueue).filter(|_| in_graph.is_none()) {
            self.report(
                field
                    .place
                    .fault("`recorded_queue` is for the commands of a GraphLaunch; use `queue`"),
            );
        }
        let mut varying = VaryingCommand::default();
        self.buffers(record, None, &mut varying.buffers);
        varying.until = record.get(Key::Until).and_then(|field| self.until(field));
        let is_set = |compiler: &mut Self, key| compiler.constant(record, key) == Some(true);
        let pageable = is_set(self, Key::Pageable) && kind.crosses_link();
        // Without a size there is nothing to stage.
        let blocking = is_set(self, Key::Blocking) || pageable && record.get(Key::Time).is_some();
        self.forbid_in_callback(record, blocking || pageable);

        let is_exchange = record.kind.takes(Key::Communicator) || record.get(Key::To).is_some();
        let amount = match kind {
            CommandKind::Kernel => self.kernel_time(record).map(AmountValue::Time),
            CommandKind::HostFunction => {
                self.require(record, Key::Time, "\"50us\"");
                self.duration(record, Key::Time).map(AmountValue::Time)
            }
            _ if kind.direction().is_some() || is_exchange => self.transfer_amount(record),
            _ => Some(AmountValue::Time(DurationValue::Fixed(Duration::ZERO))),
        };
        // Only what follows belongs to the attributes.
        self.varies = false;
        let (priority, mut replay) = (self.value(record, Key::Priority), self.replay(record));
        let body = match (kind, kind.direction()) {
            _ if is_exchange => self.exchange(record, kind)?,
            (_, Some(direction)) => BodyValue::Fixed(self.transfer(
                record,
                direction,
                pageable && record.get(Key::Time).is_none(),
            )),
            (CommandKind::Kernel, _) => {
                let mut kernel = self.kernel(record)?;
                if let recorded @ Some(_) = self.recorded_kernel(record, &mut kernel) {
                    replay.get_or_insert_default().kernel = recorded;
                }
                BodyValue::Kernel(kernel)
            }
            (CommandKind::HostFunction, _) => BodyValue::Fixed(Body::HostFunction),
            (CommandKind::Task, _) => self.task(record, &mut varying.buffers)?,
            _ => BodyValue::Fixed(Body::Marker),
        };
        let communication = is_exchange || is_set(self, Key::Communication);
        let graph = in_graph.map(|step| step.role);
        let attributes =
            AttributesValue { kind, body, priority, blocking, communication, graph, replay };

        // What varies leaves a stand-in in the step's descriptor.
        let attributes = if self.varies {
            varying.attributes = Some(attributes);
            Attributes { graph, communication, ..Attributes::new(kind, Body::Marker) }
        } else {
            let mut anywhere =
                Iteration { indices: &[], ordinal: 0, chooser: &mut Chooser::new(0) };
            self.keep(attributes.get(&mut anywhere))?
        };
        let amount = match amount? {
            AmountValue::Time(DurationValue::Fixed(time)) => Amount::Time(time),
            AmountValue::Size(Value::Constant(Bytes(bytes))) => Amount::Bytes(bytes),
            other => match varying.amount.insert(other) {
                AmountValue::Time(_) => Amount::Time(Duration::ZERO),
                AmountValue::Size(_) => Amount::Bytes(0),
            },
        };
        let fixed_queue = if let QueueValue::Fixed(queue) = queue { Some(queue) } else { None };
        let misplaced = fixed_queue
            .filter(|_| is_exchange && self.faults.is_empty())
            .and_then(|queue| self.program.check_exchange(&attributes, queue).err());
        // In a loop that may have no pass, it is a fault only if it runs.
        varying.queue = (fixed_queue.is_none() || misplaced.is_some()).then_some(queue);
        if let Some(cause) = misplaced.filter(|_| self.first_pass_runs) {
            self.report(record.place.fault(cause));
        }
        let varies = self.varies || varying.queue.is_some() || varying.amount.is_some();
        let varying = (varies || !varying.buffers.is_empty() || varying.until.is_some())
            .then(|| Box::new(varying));
        let fixed = (fixed_queue.unwrap_or(QueueId(0)), amount, attributes);
        Some(self.program.command_step(fixed, after, varying))
    }

    pub(super) fn buffers(
        &mut self,
        record: &RonStruct,
        kernel: Option<u8>,
        buffers: &mut Vec<BufferValue>,
    ) {
        for (key, access) in [(Key::Reads, Access::Read), (Key::Writes, Access::Write)] {
            let Some(field) = record.get(key) else { continue };
            let names = field.items().iter().filter_map(|item| self.item(field, item));
            buffers.extend(names.map(|name| BufferValue { name, access, kernel }));
        }
    }

    /// Reports fields that cannot stand beside `chosen`.
    pub(super) fn exclude(&mut self, record: &RonStruct, chosen: Key, others: &[Key]) {
        if let Some(field) = record
            .fields
            .iter()
            .find(|field| others.contains(&field.key) && record.get(field.key).is_some())
        {
            let fault = field.place.fault(format!("`{}` does not go with `{chosen}`", field.key));
            self.report(fault.help(match record.kind {
                Kind::Kernel | Kind::TaskKernel => {
                    "a kernel has `time` and `share`; or `groups` and `group_size`, with its whole `time` or a `group_time`"
                }
                _ => "it has a `size` or a `time`",
            }));
        }
    }

    fn transfer_amount(&mut self, record: &RonStruct) -> Option<AmountValue> {
        if record.get(Key::Time).is_some() {
            self.exclude(record, Key::Time, &[Key::Size]);
            return self.duration(record, Key::Time).map(AmountValue::Time);
        }
        self.require(record, Key::Size, "\"64MiB\"");
        self.value(record, Key::Size).map(AmountValue::Size)
    }

    fn transfer(&mut self, record: &RonStruct, direction: Direction, pageable: bool) -> Body {
        let share = self.constant(record, Key::Share).unwrap_or(Share::ALL);
        if let Some(field) =
            record.get(Key::Share).filter(|_| share != Share::ALL && share != Share::NONE)
        {
            self.report(field.place.fault("a transfer's share is 1, or 0 to need no engine"));
        }
        Body::Transfer { direction, exclusive: share != Share::NONE, pageable, scale: Factor::ONE }
    }

    fn whole(&mut self, record: &RonStruct, key: Key) -> Option<u64> {
        let (text, place) = (self.constant::<String>(record, key)?, record.get(key)?.place);
        self.keep(
            text.parse()
                .map_err(|_| place.fault(format!("`{key}` is a whole number from 0, not {text}"))),
        )
    }

    fn replay(&mut self, record: &RonStruct) -> Option<Box<ReplayValue>> {
        let keys =
            [Key::CallTime, Key::Latency, Key::Gap, Key::NotBefore, Key::Correlation, Key::Bytes];
        record.fields.iter().find(|field| keys.contains(&field.key))?;
        let mut replay = ReplayValue {
            call_time: self.duration(record, Key::CallTime),
            latency: self.duration(record, Key::Latency),
            not_before: self.duration(record, Key::NotBefore),
            correlation: self.whole(record, Key::Correlation),
            bytes: self.whole(record, Key::Bytes),
            ..ReplayValue::default()
        };
        if let Some((field, text)) = record.get(Key::Gap).zip(self.literal(record, Key::Gap)) {
            let expanded = self.expand(field, text)?.unwrap_or(text.into());
            match expanded.trim_start().strip_prefix('-') {
                Some(overlap) => replay.overlap = self.duration_from(field, overlap),
                None => replay.gap = self.duration_from(field, &expanded),
            }
        }
        Some(Box::new(replay))
    }
}
