//! Which bytes each command reads and writes, as far as that is known.
//!
//! A scenario's buffers are names that never overlap. So a memory object is cut wherever a transfer or a sub-buffer
//! begins or ends, and a command names each piece that it touches.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use cmdsim_layer::log::{Handle, MemoryFacts, Payload, Qualifier, Region};
use foldhash::HashMap;

use crate::input::grouped;
use crate::program::command::Access;

/// An object in more pieces than this is not cut, and only uses of the very same bytes are held against each other.
const MOST_PIECES: usize = 64;

/// A position among a process's memory objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct MemoryId(usize);

#[derive(Clone, Debug)]
pub(super) enum MemoryUse {
    Known {
        object: MemoryId,
        access: Access,
        extent: UsedExtent,
    },
    /// A kernel's, where the driver tells nothing of the argument and the object's flags allow anything.
    Unqualified(MemoryId),
    /// Shared virtual memory, or an object that no recorded call made.
    Foreign,
}

#[derive(Clone, Debug)]
pub(super) enum UsedExtent {
    Bytes(Range<usize>),
    /// A rectangle or a box that is not all of it.
    Part,
    /// A kernel's, which is taken for the whole unless the program works on the object part by part.
    Argument,
}

#[derive(Debug)]
struct MemoryObject {
    facts: MemoryFacts,
    /// The buffer that it is a part of, or itself; and where in that it begins.
    root: (MemoryId, usize),
    /// Of the ranges that have been transferred, the first end and the last start.
    spread: (usize, usize),
    has_rectangles_or_offsets: bool,
    /// Of a root: where it is cut.
    cuts: BTreeSet<usize>,
}

#[derive(Clone, Debug)]
struct KernelArguments {
    name: Arc<str>,
    /// Each with the object that it is set to, or `Some(None)` for something else that is not null.
    arguments: Vec<(Qualifier, Option<Option<MemoryId>>)>,
}

#[derive(Debug, Default)]
pub(super) struct MemoryObjects {
    all: Vec<MemoryObject>,
    ids: HashMap<Handle, MemoryId>,
    kernels: HashMap<Handle, KernelArguments>,
    mappings: HashMap<Handle, (Vec<MemoryUse>, Option<u64>)>,
}

impl MemoryObject {
    fn is_used_in_parts(&self) -> bool {
        self.has_rectangles_or_offsets || self.spread.0 <= self.spread.1
    }
}

impl MemoryObjects {
    pub fn add(&mut self, handle: Handle, facts: MemoryFacts) {
        let id = MemoryId(self.all.len());
        let parent = facts.within.and_then(|own| Some((*self.ids.get(&own.memory)?, own.offset?)));
        let (root, spread, cuts) = (parent.unwrap_or((id, 0)), (usize::MAX, 0), BTreeSet::new());
        self.all.push(MemoryObject { facts, root, spread, has_rectangles_or_offsets: false, cuts });
        self.cut(id, &(0..facts.size));
        self.ids.insert(handle, id);
    }

    pub fn add_kernel(&mut self, handle: Handle, name: &str, arguments: Vec<Qualifier>) {
        let arguments = arguments.into_iter().map(|own| (own, None)).collect();
        self.kernels.insert(handle, KernelArguments { name: name.into(), arguments });
    }

    pub fn clone_kernel(&mut self, handle: Handle, of: Handle) {
        let copy = self.kernels.get(&of).cloned();
        self.kernels.extend(copy.map(|own| (handle, own)));
    }

    pub fn kernel_name(&self, handle: Handle) -> Option<Arc<str>> {
        self.kernels.get(&handle).map(|own| own.name.clone()).filter(|name| !name.is_empty())
    }

    pub fn set_argument(&mut self, kernel: Handle, index: u32, value: Handle) {
        if let Some((_, own)) =
            self.kernels.get_mut(&kernel).and_then(|own| own.arguments.get_mut(index as usize))
        {
            *own = (value != Handle(0)).then(|| self.ids.get(&value).copied());
        }
    }

    pub fn note_mapping(&mut self, mapped: Handle, uses: &[MemoryUse], bytes: Option<u64>) {
        self.mappings.insert(mapped, (uses.to_vec(), bytes));
    }

    /// With the bytes that it moves.
    pub fn uses_of(&mut self, payload: &Payload) -> (Vec<MemoryUse>, Option<u64>) {
        match *payload {
            Payload::Nothing => (Vec::new(), None),
            Payload::Launch { kernel, has_offset, .. } => (self.launch(kernel, has_offset), None),
            Payload::Unmap { mapped, .. } => {
                let (mut uses, bytes) = self.mappings.get(&mapped).cloned().unwrap_or_default();
                // What was mapped for reading is not touched again.
                uses.retain(|own| matches!(own, MemoryUse::Known { access: Access::Write, .. }));
                (uses, bytes)
            }
            Payload::Transfer { size, source, target } => {
                let pixel =
                    |region: Option<Region>| self.all[self.ids.get(&region?.memory)?.0].facts.pixel;
                let bytes = size.saturating_mul(pixel(source).or(pixel(target)).unwrap_or(1));
                let ends = [(source, Access::Read), (target, Access::Write)].into_iter();
                let uses =
                    ends.filter_map(|(region, access)| Some(self.transfer(region?, bytes, access)));
                (uses.collect(), Some(bytes as u64))
            }
        }
    }

    fn cut(&mut self, object: MemoryId, range: &Range<usize>) {
        let (root, offset) = self.all[object.0].root;
        let cuts = &mut self.all[root.0].cuts;
        if cuts.len() <= MOST_PIECES {
            cuts.extend([range.start, range.end].map(|own| own.saturating_add(offset)));
        }
    }

    fn transfer(&mut self, region: Region, bytes: usize, access: Access) -> MemoryUse {
        let Some(&object) = self.ids.get(&region.memory) else { return MemoryUse::Foreign };
        let own = &mut self.all[object.0];
        let Some(start) = region.offset.or((bytes >= own.facts.size).then_some(0)) else {
            own.has_rectangles_or_offsets = true;
            return MemoryUse::Known { object, access, extent: UsedExtent::Part };
        };
        let range = start..start.saturating_add(bytes);
        // A call with any other range fails.
        if range.end <= own.facts.size && !range.is_empty() {
            own.spread = (own.spread.0.min(range.end), own.spread.1.max(range.start));
            self.cut(object, &range);
        }
        MemoryUse::Known { object, access, extent: UsedExtent::Bytes(range) }
    }

    fn launch(&mut self, kernel: Handle, has_offset: bool) -> Vec<MemoryUse> {
        let arguments = self.kernels.get(&kernel).map_or(&[][..], |own| &own.arguments);
        let uses = arguments.iter().filter_map(|&(qualifier, value)| {
            let is_pointer = matches!(qualifier, Qualifier::Reads | Qualifier::Writes);
            let Some(object) = value.filter(|_| qualifier != Qualifier::NoMemory)? else {
                return is_pointer.then_some(MemoryUse::Foreign);
            };
            let own = &mut self.all[object.0];
            own.has_rectangles_or_offsets |= has_offset;
            let access = match (qualifier, own.facts.flags) {
                (Qualifier::Reads, _) | (_, Qualifier::Reads) => Access::Read,
                (Qualifier::Writes, _) | (_, Qualifier::Writes) => Access::Write,
                _ => return Some(MemoryUse::Unqualified(object)),
            };
            Some(MemoryUse::Known { object, access, extent: UsedExtent::Argument })
        });
        uses.collect()
    }

    /// Its root, how it is used, and which bytes of the root; `None` unless that is known. A kernel at least reads what
    /// it is given.
    fn resolve(&self, used: &MemoryUse) -> Option<(MemoryId, Access, Range<usize>)> {
        let (object, access, extent) = match used {
            MemoryUse::Known { object, access, extent } => (object, *access, extent),
            MemoryUse::Unqualified(object) => (object, Access::Read, &UsedExtent::Argument),
            MemoryUse::Foreign => return None,
        };
        let own = &self.all[object.0];
        let range = match extent {
            UsedExtent::Bytes(range) => range.clone(),
            UsedExtent::Argument if !own.is_used_in_parts() => 0..own.facts.size,
            UsedExtent::Argument | UsedExtent::Part => return None,
        };
        let (root, offset) = own.root;
        Some((root, access, range.start.saturating_add(offset)..range.end.saturating_add(offset)))
    }

    /// The objects that a command is known to touch.
    pub fn roots(&self, uses: &[MemoryUse]) -> Vec<(MemoryId, Access)> {
        uses.iter()
            .filter_map(|own| self.resolve(own))
            .map(|(root, access, _)| (root, access))
            .collect()
    }

    /// What a command's `reads` or `writes` are.
    pub fn names(&self, uses: &[MemoryUse], wanted: Access) -> Vec<String> {
        let mut names = Vec::new();
        for (id, _, range) in
            uses.iter().filter_map(|own| self.resolve(own)).filter(|own| own.1 == wanted)
        {
            let root = &self.all[id.0];
            let noun = if root.facts.pixel.is_some() { "image" } else { "buffer" };
            let ends = match root.cuts.len() <= MOST_PIECES {
                true => root.cuts.range(range.start..=range.end).copied().collect(),
                false => vec![range.start, range.end],
            };
            names.extend(ends.windows(2).map(|piece| match piece == [0, root.facts.size] {
                true => format!("{noun} {}", id.0),
                false => format!("{noun} {}[{}..{}]", id.0, piece[0], piece[1]),
            }));
        }
        indexmap::IndexSet::<String>::from_iter(names).into_iter().collect()
    }

    /// What a search for races cannot see, given each command's title and uses.
    pub fn unchecked<'a>(
        &self,
        commands: impl Iterator<Item = (String, &'a [MemoryUse])>,
    ) -> Vec<String> {
        const NAMED: usize = 3;
        let mut titles = BTreeMap::<UnknownUse, BTreeSet<String>>::new();
        for (title, uses) in commands {
            for own in uses {
                let cause = match (own, self.resolve(own)) {
                    (MemoryUse::Foreign, _) => UnknownUse::Memory,
                    (_, None) => UnknownUse::Bytes,
                    (MemoryUse::Unqualified(_), _) => UnknownUse::Access,
                    _ => continue,
                };
                titles.entry(cause).or_default().insert(title.clone());
            }
        }
        let told = titles.iter().map(|(cause, all)| {
            let more =
                (all.len() > NAMED).then(|| format!("and {} more", grouped(all.len() - NAMED)));
            cause.sentence(&Vec::from_iter(all.iter().take(NAMED).cloned().chain(more)).join(", "))
        });
        let is_uncut = self.all.iter().any(|own| own.cuts.len() > MOST_PIECES);
        let uncut = is_uncut.then(|| {
            format!(
                "A buffer is used in more than {MOST_PIECES} pieces, \
                 so only races on the very same bytes of it are found."
            )
        });
        told.chain(uncut).collect()
    }
}

/// What is not known of a command's use of memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum UnknownUse {
    Memory,
    Bytes,
    Access,
}

impl UnknownUse {
    fn sentence(self, commands: &str) -> String {
        match self {
            Self::Memory => format!(
                "The memory that {commands} may use is shared virtual memory, or was made by an \
                 extension, so races on it are not found."
            ),
            Self::Bytes => format!(
                "Which bytes {commands} may use is unknown, since the program works on that memory \
                 part by part, so races with those uses are not found."
            ),
            Self::Access => format!(
                "The driver did not tell what {commands} may write, so that counts only as reading. \
                 Record with --arg-info."
            ),
        }
    }
}
