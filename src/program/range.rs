//! What a host thread was inside when it took a step: a profiler step, an annotation, a module, a Python
//! frame or an operator. Ranges only name steps, and take no part in a run.

use std::num::NonZeroU32;
use std::ops::Index;

use cmdsim_sim::Duration;

use super::{Program, Step, StepId, Text};

/// Host work that goes on for this long between two calls is no overhead of launching, so no graph replaces it.
pub(crate) const LONG_WORK: Duration = Duration::from_us(1_000);
pub(crate) const RANGE_DEPTH_LIMIT: usize = 128;
/// What host work is put down to where no range says more.
pub(crate) const NO_OPERATOR: &str = "outside any operator";
/// The title of host work that has no label, and no range around it.
pub(crate) const UNNAMED_WORK: &str = "Work";
/// The label of a wait that a recording adds, to keep the order that its threads had.
pub(crate) const HAND_OVER: &str = "hand-over";
/// Likewise, for an event whose status was read once and found to have ended.
pub(crate) const STATUS_READ: &str = "status read";
/// The range of a rank's time until its profiler began, when others' had already.
pub(crate) const LATE_START: &str = "before its trace begins";

/// Outermost first, for ranges that begin and end together.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
    serde::Serialize,
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RangeKind {
    Step,
    Annotation,
    Module,
    Line,
    Operator,
    /// A call of the driver.
    Call,
    /// Time whose cause the profiler did not see.
    Unrecorded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RangeId(NonZeroU32);

/// One occurrence. It comes after its parent.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HostRange {
    pub parent: Option<RangeId>,
    pub name: Text,
    pub kind: RangeKind,
    /// The range that its host work is put down to.
    subject: Option<RangeId>,
    /// Whether a command is in it.
    pub launches: bool,
}

impl RangeId {
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }

    pub fn at(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }
}

/// Whether a Python frame is PyTorch's or the interpreter's, and so not a line that the user would change.
pub(crate) fn is_library_frame(frame: &str) -> bool {
    const STARTS: [&str; 6] =
        ["<", "torch/", "torch\\", "threading.py", "contextlib.py", "runpy.py"];
    STARTS.iter().any(|start| frame.starts_with(start)) || frame.contains("-packages/torch/")
}

impl Program {
    pub(super) fn add_range(
        &mut self,
        parent: Option<RangeId>,
        name: Text,
        kind: RangeKind,
    ) -> RangeId {
        self.ranges.push(HostRange { parent, name, kind, subject: None, launches: false });
        RangeId::at(self.ranges.len() - 1)
    }

    /// Innermost first.
    pub fn ranges_around(&self, step: StepId) -> impl Iterator<Item = &HostRange> + Clone {
        let ids = std::iter::successors(self[step].range, |&id| self[id].parent);
        ids.map(|id| &self[id])
    }

    pub fn range_name(&self, range: &HostRange) -> &str {
        self.text(range.name).unwrap_or_default()
    }

    /// Without the number that tells the modules of one class apart, as in `Linear_12`, or the autograd engine's
    /// prefix to a function's name.
    pub fn range_class(&self, range: &HostRange) -> &str {
        let name = self.range_name(range);
        let is_number =
            |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        match name.rsplit_once('_') {
            Some((class, number)) if range.kind == RangeKind::Module && is_number(number) => class,
            _ => name.strip_prefix("autograd::engine::evaluate_function: ").unwrap_or(name),
        }
    }

    /// The nearest range of a kind around a step. Of frames, only the user's own count.
    pub fn innermost(&self, step: StepId, kind: RangeKind) -> Option<&HostRange> {
        self.ranges_around(step).find(|range| range.kind == kind && !self.is_library(range))
    }

    pub fn is_library(&self, range: &HostRange) -> bool {
        range.kind == RangeKind::Line && is_library_frame(self.range_name(range))
    }

    pub fn is_unrecorded(&self, step: StepId) -> bool {
        self[step].range.is_some_and(|range| self[range].kind == RangeKind::Unrecorded)
    }

    /// Whether a step stands for the time before a rank's trace begins.
    pub fn is_late_start(&self, step: StepId) -> bool {
        self.is_unrecorded(step) && self.work_title(step) == LATE_START
    }

    /// Whether a step is in an annotation that launches nothing, as a data loader is.
    pub fn is_in_idle_annotation(&self, step: StepId) -> bool {
        let subject = self[step].range.and_then(|range| self[range].subject);
        subject.is_some_and(|subject| {
            self[subject].kind == RangeKind::Annotation && !self[subject].launches
        })
    }

    /// Something for each range, from its parent's and itself.
    pub fn inherit<'p, T: Copy>(
        &'p self,
        root: T,
        mut own: impl FnMut(T, &'p HostRange) -> T,
    ) -> Vec<T> {
        let mut values = Vec::with_capacity(self.ranges.len());
        for range in &self.ranges {
            values.push(own(range.parent.map_or(root, |parent| values[parent.index()]), range));
        }
        values
    }

    /// What reports put a step's host work down to.
    pub fn work_title(&self, step: StepId) -> &str {
        let subject = self[step].range.map(|range| self[range].subject);
        let subject =
            subject.map(|subject| subject.map_or(NO_OPERATOR, |id| self.range_class(&self[id])));
        let is_outside = !self.ranges.is_empty() && self.recorded_on.is_some();
        self.label_of(step).or(subject).unwrap_or(if is_outside {
            NO_OPERATOR
        } else {
            UNNAMED_WORK
        })
    }

    /// Host work belongs to the outermost annotation that launches nothing, as a data loader; else to a call
    /// or the outermost operator; else to the outermost frame that launches nothing; else to what is nearest.
    pub(super) fn choose_subjects(&mut self) {
        if self.ranges.is_empty() {
            return;
        }

        for (step, site) in self.steps.iter().zip(&self.sites) {
            let mut range = site.range.filter(|_| matches!(step, Step::Command(_)));
            while let Some(id) = range.filter(|id| !self.ranges[id.index()].launches) {
                self.ranges[id.index()].launches = true;
                range = self.ranges[id.index()].parent;
            }
        }
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        enum Claim {
            None,
            Nearest,
            IdleFrame,
            Operator,
            Call,
            IdleAnnotation,
            Unrecorded,
        }
        let mut ids = (0..).map(RangeId::at);
        let subjects = self.inherit((Claim::None, None), |outer, range| {
            let id = ids.next().expect("the ids are endless");
            let claim = match (range.kind, range.launches) {
                (RangeKind::Unrecorded, _) => Claim::Unrecorded,
                (RangeKind::Annotation, false) => Claim::IdleAnnotation,
                (RangeKind::Call, _) => Claim::Call,
                (RangeKind::Operator, _) => Claim::Operator,
                _ if range.kind == RangeKind::Step || self.is_library(range) => return outer,
                (RangeKind::Line, false) => Claim::IdleFrame,
                _ => Claim::Nearest,
            };
            if claim > outer.0 || (claim, outer.0) == (Claim::Nearest, Claim::Nearest) {
                (claim, Some(id))
            } else {
                outer
            }
        });
        self.ranges
            .iter_mut()
            .zip(subjects)
            .for_each(|(range, (_, subject))| range.subject = subject);
    }

    /// What made a wait: its outermost operator, or else its own label.
    pub fn sync_maker(&self, step: StepId) -> Option<&str> {
        let is_operator = |range: &&HostRange| range.kind == RangeKind::Operator;
        let nest = self.ranges_around(step).skip_while(|range| range.kind > RangeKind::Operator);
        let outermost = nest
            .take_while(is_operator)
            .filter(|range| self.range_name(range).starts_with("aten::"))
            .last();
        outermost.map(|range| self.range_name(range)).or(self.label_of(step))
    }

    /// A wait as its author knows it, such as `.item() at train.py:88`.
    pub fn sync_title(&self, step: StepId) -> Option<String> {
        let maker = match self.sync_maker(step)? {
            "aten::item" | "aten::_local_scalar_dense" => ".item()",
            "aten::is_nonzero" => "bool(tensor)",
            "aten::to" | "aten::_to_copy" => ".to() or .cpu()",
            other => other,
        };
        let line = self
            .innermost(step, RangeKind::Line)
            .map(|frame| format!(" at {}", source_line(self.range_name(frame))));
        let annotation = || {
            self.innermost(step, RangeKind::Annotation)
                .map(|range| format!(" in {}", self.range_name(range)))
        };
        Some(maker.to_owned() + &line.or_else(annotation).unwrap_or_default())
    }
}

/// `train.py:88` for the frame `train.py(88): main`.
pub(crate) fn source_line(frame: &str) -> String {
    frame_parts(frame).map_or(frame.to_owned(), |[file, line, _]| format!("{file}:{line}"))
}

/// Its file, line and function.
pub(crate) fn frame_parts(frame: &str) -> Option<[&str; 3]> {
    let (place, function) = frame.rsplit_once("): ")?;
    place.rsplit_once('(').map(|(file, line)| [file, line, function])
}

impl Index<RangeId> for Program {
    type Output = HostRange;
    fn index(&self, range: RangeId) -> &HostRange {
        &self.ranges[range.index()]
    }
}
