//! The critical path as a tree of the ranges that it passes through.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::profile::{Grouping, StepTimes};
use crate::program::range::{HostRange, RangeKind};
use crate::program::{Program, StepId};

/// A node has at least this share of the path.
const LEAST_SHARE: f64 = 0.03;
const MOST_NODES: usize = 18;

/// All the ranges of one name under one parent; or with no kind, the commands of one label.
#[derive(Clone, Debug)]
pub(crate) struct TreeNode<'p> {
    pub name: &'p str,
    pub kind: Option<RangeKind>,
    pub depth: usize,
    pub times: StepTimes,
    /// Those on the path, in it or under it.
    pub steps: Vec<StepId>,
}

#[derive(Default)]
struct Branches<'p> {
    /// By parent, so that each comes after its own. Position 0 stands for the root.
    nodes: IndexMap<(usize, Option<RangeKind>, &'p str), StepTimes, foldhash::fast::RandomState>,
}

impl<'p> Branches<'p> {
    fn kind(&self, position: usize) -> Option<RangeKind> {
        self.nodes.get_index(position.checked_sub(1)?)?.0.1
    }

    fn child(&mut self, parent: usize, kind: Option<RangeKind>, name: &'p str) -> usize {
        let entry = self.nodes.entry((parent, kind, name));
        let position = entry.index() + 1;
        entry.or_default();
        position
    }
}

/// The large nodes, each before its children. Steps are merged, and PyTorch's own frames are passed over.
pub(crate) fn tree<'p>(program: &'p Program, times: &[StepTimes]) -> Vec<TreeNode<'p>> {
    let mut branches = Branches::default();
    let is_shown = |range: &HostRange| range.kind != RangeKind::Step && !program.is_library(range);
    let positions = program.inherit(0, |parent, range| {
        let name = program.range_class(range);
        // A module's `forward` is the module over again.
        let is_forward = range.kind == RangeKind::Line
            && name.ends_with(": forward")
            && branches.kind(parent) == Some(RangeKind::Module);
        if is_shown(range) && !is_forward {
            branches.child(parent, Some(range.kind), name)
        } else {
            parent
        }
    });
    let on_path = (0..).map(StepId).zip(times).filter(|(_, times)| !times.path.is_zero());
    let (mut whole, mut leaves) = (StepTimes::default(), Vec::new());
    for (step, &own) in on_path {
        let mut position = program[step].range.map_or(0, |range| positions[range.index()]);
        // An operator says more than the name of its kernel.
        if let Some(kernel) = Grouping::Kernel
            .of(program, step)
            .filter(|_| Grouping::Operator.of(program, step).is_none())
        {
            position = branches.child(position, None, kernel);
        }
        whole += own;
        leaves.push((step, position));
        if let Some(node) = position.checked_sub(1) {
            branches.nodes[node] += own;
        }
    }
    let mut nodes = branches.nodes;
    for node in (0..nodes.len()).rev() {
        let (&(parent, ..), &own) = nodes.get_index(node).expect("it is within the table");
        if let Some(parent) = parent.checked_sub(1) {
            nodes[parent] += own;
        }
    }
    let mut children = vec![Vec::new(); nodes.len() + 1];
    let is_large = |times: &StepTimes| times.path.fraction_of(whole.path) >= LEAST_SHARE;
    let mut steps = vec![Vec::new(); nodes.len() + 1];
    for (step, mut position) in leaves {
        while let Some((&(parent, ..), times)) =
            position.checked_sub(1).and_then(|node| nodes.get_index(node))
        {
            steps[position].extend(is_large(times).then_some(step));
            position = parent;
        }
    }
    for (position, (&(parent, kind, name), &times)) in (1..).zip(&nodes) {
        if is_large(&times) {
            let steps = std::mem::take(&mut steps[position]);
            children[parent].push((position, TreeNode { name, kind, depth: 0, times, steps }));
        }
    }
    children.iter_mut().for_each(|own| own.sort_by_key(|(_, node)| Reverse(node.times.path)));
    let mut listed = Vec::new();
    list(&children, 0, 0, &mut listed);
    let mut sizes: Vec<_> = listed.iter().map(|node| Reverse(node.times.path)).collect();
    sizes.sort_unstable();
    // A parent is at least as large as its child, so none is left without one.
    listed.retain(|node| {
        sizes
            .get(MOST_NODES)
            .is_none_or(|&Reverse(least)| node.times.path > least || node.depth == 0)
    });
    listed
}

/// Of a chain that holds next to nothing but its last link, one link says it all: the innermost frame or
/// module, and the outermost operator.
fn list<'p>(
    children: &[Vec<(usize, TreeNode<'p>)>],
    parent: usize,
    depth: usize,
    listed: &mut Vec<TreeNode<'p>>,
) {
    for (position, node) in &children[parent] {
        let heir = children[*position]
            .first()
            .filter(|(_, child)| child.times.path.fraction_of(node.times.path) > 0.9);
        let heir_kind = heir.and_then(|(_, child)| child.kind);
        let repeats_parent = listed.last().is_some_and(|last| {
            last.depth + 1 == depth
                && node.times.path.fraction_of(last.times.path) > 0.9
                && (last.kind, node.kind) == (Some(RangeKind::Operator), Some(RangeKind::Operator))
        });
        let is_passed = repeats_parent
            || match node.kind {
                Some(RangeKind::Line) => {
                    children[parent].len() == 1
                        && heir_kind.is_some_and(|kind| kind < RangeKind::Operator)
                }
                Some(RangeKind::Module) => {
                    children[parent].len() == 1 && heir_kind == Some(RangeKind::Module)
                }
                _ => false,
            };
        listed.extend((!is_passed).then(|| TreeNode { depth, ..node.clone() }));
        list(children, *position, depth + usize::from(!is_passed), listed);
    }
}
