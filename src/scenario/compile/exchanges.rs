//! A scenario's GPUs and communicators, and the commands that exchange data between them.

use cmdsim_models::{GpuId, Share};

use super::Compiler;
use crate::input::{Place, count, range_ends};
use crate::program::command::{CommandKind, Factor};
use crate::program::exchange::{Communicators, ExchangeValue, GPU_LIMIT, USUAL_SHARE};
use crate::program::step::BodyValue;
use crate::program::value::{Count, FieldType, Value};
use crate::scenario::syntax::{Key, RonStruct};

const COMMUNICATOR_LIMIT: usize = 10_000;

impl Compiler<'_> {
    /// After the contexts, which each GPU has.
    pub(super) fn read_gpus(&mut self, root: &RonStruct) {
        let most = GPU_LIMIT.min(u32::from(u16::MAX) / (self.program.contexts.len() as u32 + 1));
        let gpus = self.constant(root, Key::Gpus).map_or(1, |Count::<1>(gpus)| gpus);
        if let Some(field) = root.get(Key::Gpus).filter(|_| gpus > most) {
            let with = if most < GPU_LIMIT { " with so many contexts" } else { "" };
            self.report(field.place.fault(format!(
                "this is over the limit of {}{with}; use fewer",
                count(most, "GPU")
            )));
        }
        self.communicators =
            Communicators::from([(String::new(), (0..gpus.min(most) as u16).map(GpuId).collect())]);
        self.program.set_communicators(self.communicators.clone());
        self.read_each(
            root.records(Key::Communicators),
            ("communicator", COMMUNICATOR_LIMIT),
            Self::read_communicator,
        );
        self.program.set_communicators(std::mem::take(&mut self.communicators));
    }

    pub(super) fn gpu_of(&mut self, record: &RonStruct) -> Option<GpuId> {
        let (Count::<0>(gpu), place) =
            (self.constant(record, Key::Gpu)?, record.get(Key::Gpu)?.place);
        self.keep(self.known_gpu(gpu).map_err(|cause| place.fault(cause)))
    }

    fn known_gpu(&self, gpu: u32) -> Result<GpuId, String> {
        ((gpu as usize) < self.program.gpu_count())
            .then_some(GpuId(gpu as u16))
            .ok_or_else(|| self.program.no_such_gpu(gpu))
    }

    /// A number, or a range with both its ends.
    fn gpus_in(&self, text: &str, stride: u32) -> Result<Vec<GpuId>, String> {
        let [first, last] = range_ends(text).map(Count::<0>::from_text);
        match (first, last) {
            (Ok(Count(first)), Ok(Count(last))) if first <= last => {
                (first..=last).step_by(stride as usize).map(|gpu| self.known_gpu(gpu)).collect()
            }
            _ => Err(format!(
                "`gpus` lists numbers, or ranges with their first and last as in \"0..7\", not {text}"
            )),
        }
    }

    fn read_communicator(&mut self, record: &RonStruct, name: String, place: Place) -> Option<()> {
        self.check_name(place, &name).then_some(())?;
        self.refuse_twin(self.communicators.contains_key(&name), "communicator", &name, place)?;
        // One with a fault is still known, so that the steps which name it are not reported too.
        self.communicators.insert(name.clone(), self.communicators[0].clone());
        let field = self.require(record, Key::Gpus, "[0, 1]")?;
        let (stride, mut gpus) =
            (self.constant(record, Key::Stride).map_or(1, |Count::<1>(own)| own), Vec::new());
        for item in field.items() {
            let Value::<String>::Constant(text) = self.item(field, item)? else { continue };
            gpus.extend(
                self.keep(self.gpus_in(&text, stride).map_err(|cause| field.place.fault(cause)))?,
            );
        }
        gpus.sort_unstable();
        let twice = gpus
            .windows(2)
            .find(|pair| pair[0] == pair[1])
            .map(|pair| format!("GPU {} is listed twice; keep one", pair[0].0));
        let cause =
            twice.or(gpus.is_empty().then(|| "a communicator needs at least one GPU".to_owned()));
        self.keep(cause.map_or(Ok(()), |cause| Err(field.place.fault(cause))))?;
        self.communicators.insert(name, gpus).map(drop)
    }

    pub(super) fn exchange(&mut self, record: &RonStruct, kind: CommandKind) -> Option<BodyValue> {
        let key = if kind == CommandKind::Receive { Key::From } else { Key::To };
        let peer = match kind.is_collective() {
            true => None,
            false => Some(self.require(record, key, "1").and_then(|_| self.value(record, key))?),
        };
        if let Some(field) = [Key::Share, Key::Bytes]
            .into_iter()
            .find_map(|key| record.get(key))
            .filter(|_| kind == CommandKind::Copy)
        {
            self.report(
                field
                    .place
                    .fault(format!("a Copy to another GPU has no `{}`; leave it out", field.key)),
            );
        }
        let usual = if kind == CommandKind::Copy { Share::NONE } else { USUAL_SHARE };
        Some(BodyValue::Exchange(Box::new(ExchangeValue {
            communicator: self
                .value(record, Key::Communicator)
                .map(|name| (name, self.program.communicators.clone())),
            peer,
            share: self.value(record, Key::Share).unwrap_or(Value::Constant(usual)),
            scale: Factor::ONE,
            place: record.get(Key::Communicator).map_or(record.place, |field| field.place),
        })))
    }
}
