//! A kernel's time, shape and load.

use cmdsim_models::{Share, TimeOf};

use super::Compiler;
use crate::program::command::{RecordedKernel, TASK_KERNEL_LIMIT};
use crate::program::step::{BodyValue, BufferValue, DemandValue, KernelValue};
use crate::program::value::{Bytes, Count, DurationValue, Value};
use crate::scenario::syntax::{Key, Node, RonStruct};

fn has_groups(record: &RonStruct) -> bool {
    record.get(Key::Groups).is_some()
        || record.get(Key::Time).is_none() && record.get(Key::GroupTime).is_some()
}

impl Compiler<'_> {
    pub(super) fn kernel_time(&mut self, record: &RonStruct) -> Option<DurationValue> {
        if !has_groups(record) {
            self.exclude(record, Key::Time, &[Key::GroupTime]);
            let shape = [Key::GroupSize, Key::LocalMemory, Key::Registers];
            if let Some(field) = shape.into_iter().find_map(|key| record.get(key)) {
                let fault = field.place.fault(format!("`{}` needs `groups`", field.key));
                self.report(fault.help(
                    "give the kernel's `groups` and `group_size`, or only its `time` and `share`",
                ));
            }
        } else {
            self.exclude(record, Key::Groups, &[Key::Share]);
            if record.get(Key::GroupTime).is_some() {
                self.exclude(record, Key::GroupTime, &[Key::Time]);
                return self.duration(record, Key::GroupTime);
            }
        }
        self.require(
            record,
            Key::Time,
            if has_groups(record) { "\"250us\"`, or `group_time: \"20us\"" } else { "\"250us\"" },
        );
        self.duration(record, Key::Time)
    }

    pub(super) fn kernel(&mut self, record: &RonStruct) -> Option<KernelValue> {
        let (demand, load) = (self.demand(record), self.load(record));
        Some(KernelValue { demand: demand?, load })
    }

    /// A recorded kernel contends with nothing, until a what-if gives it back its shape and load.
    pub(super) fn recorded_kernel(
        &mut self,
        record: &RonStruct,
        kernel: &mut KernelValue,
    ) -> Option<RecordedKernel> {
        let ran_alone =
            self.choice(record, Key::Recorded, &[("Alone", true), ("Together", false)])?;
        self.exclude(record, Key::Recorded, &[Key::GroupTime, Key::Share]);
        if self.varies {
            let fault = record
                .get(Key::Recorded)?
                .place
                .fault("a recorded kernel is the same in every pass");
            self.report(fault.help("remove `recorded`, so that it contends as any other does"));
            return None;
        }
        let none = || Value::Constant(Share::NONE);
        let idle = KernelValue { demand: DemandValue::Share(none()), load: [none(), none()] };
        let (demand, load) = self.keep(std::mem::replace(kernel, idle).get(&[]))?;
        let grid = demand.grid();
        let source = record
            .records(Key::Load)
            .first()
            .and_then(|load| self.variant(load, Key::EstimatedFrom));
        Some(RecordedKernel { grid, load, source, ran_alone })
    }

    fn load(&mut self, record: &RonStruct) -> [Value<Share>; 2] {
        let load = record.records(Key::Load).first();
        if let Some(load) = load {
            self.check_keys(load);
        } else if let Some(field) =
            record.get(Key::Load).filter(|field| !matches!(field.node, Node::Records(_)))
        {
            self.report(field.place.fault("`load` is written (compute: 0.85, memory: 0.25)"));
        }
        [Key::Compute, Key::Memory].map(|key| {
            let faults = self.faults.len();
            let share = load.and_then(|load| self.value(load, key));
            for fault in self.faults.split_off(faults) {
                self.report(
                    fault.help("a load is a share of the device's peak: write 0.85 for 85%"),
                );
            }
            share.unwrap_or(Value::Constant(Share::NONE))
        })
    }

    fn demand(&mut self, record: &RonStruct) -> Option<DemandValue> {
        if !has_groups(record) {
            return Some(DemandValue::Share(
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
        let time_of =
            if record.get(Key::GroupTime).is_some() { TimeOf::Group } else { TimeOf::Kernel };
        Some(DemandValue::Groups {
            groups: groups?,
            group_size: group_size?,
            local_memory,
            registers,
            time_of,
        })
    }

    pub(super) fn task(
        &mut self,
        record: &RonStruct,
        buffers: &mut Vec<BufferValue>,
    ) -> Option<BodyValue> {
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
            kernels.push(self.kernel_time(body).zip(self.kernel(body)));
        }
        Some(BodyValue::Task(kernels.into_iter().collect::<Option<_>>()?, names.into()))
    }
}
