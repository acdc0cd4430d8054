//! Checks a scenario and turns it into a [`Program`], collecting every fault on the way.

mod commands;
mod exchanges;
mod fields;
mod graph;
mod graph_launch;
mod header;
mod kernels;
mod layout;
mod queues;
mod references;
mod steps;
mod synonyms;
mod threads;

use std::borrow::Cow;
use std::sync::Arc;

use cmdsim_models::QueueId;
use cmdsim_models::spec::Spec;
use foldhash::HashMap;
use indexmap::IndexMap;

use super::syntax::{Key, RonStruct};
use crate::input::{Error, Fault, Source};
use crate::program::exchange::Communicators;
use crate::program::expr::{Draws, Scope};
use crate::program::{Builder, Program, Step, StepId, check_fit};

/// Later faults are mostly echoes, and a suggestion costs a search of all names.
const FAULT_LIMIT: usize = 100;

/// What the index of a loop, or of anything with a `count`, is called unless it is renamed.
const DEFAULT_INDEX: &str = "i";

pub(super) struct Compiler<'r> {
    source: &'r Source,
    program: Builder,
    faults: Vec<Fault>,
    params: IndexMap<String, String>,
    draws: Draws,
    /// The index of each loop around the current step, outermost first.
    indices: Vec<String>,
    /// Whether the current step is sure to run with every index at 0.
    first_pass_runs: bool,
    /// Whether a value read since this was last cleared differs from pass to pass.
    varies: bool,
    entries: Vec<layout::Entry<'r>>,
    names: HashMap<Cow<'r, str>, StepId>,
    /// For each thread, if it is one of a `count`.
    copies: Vec<Option<threads::ThreadCopy<'r>>>,
    /// The one whose index is among the parameters for now.
    copy: Option<threads::ThreadCopy<'r>>,
    current: StepId,
    /// Whether a Graph could not be sorted, so that references to later commands are not reported too.
    has_faulty_graph: bool,
    /// How many unnamed steps have used each stream of draws.
    streams: HashMap<u64, u64>,
    /// The queues whose names are these two texts around 0, 1, 2 and so on.
    numbered_queues: HashMap<[String; 2], Arc<[QueueId]>>,
    graph_steps: HashMap<StepId, graph_launch::GraphStep<'r>>,
    /// Each queue's branches, from the first.
    branches: HashMap<(QueueId, usize), QueueId>,
    /// While they are being read.
    communicators: Communicators,
}

impl<'r> Compiler<'r> {
    /// Reads the parameters, which everything else may use.
    pub fn new(
        source: &'r Arc<Source>,
        root: &RonStruct,
        overrides: &[(String, String)],
    ) -> Result<Self, Error> {
        let mut compiler = Self {
            source,
            program: Builder::new("", Some(source.clone())),
            faults: Vec::new(),
            params: IndexMap::new(),
            draws: Draws::default(),
            copies: Vec::new(),
            copy: None,
            indices: Vec::new(),
            first_pass_runs: true,
            varies: false,
            entries: Vec::new(),
            names: HashMap::default(),
            current: StepId(0),
            has_faulty_graph: false,
            streams: HashMap::default(),
            numbered_queues: HashMap::default(),
            graph_steps: HashMap::default(),
            branches: HashMap::default(),
            communicators: Communicators::new(),
        };
        compiler.check_version(root)?;
        compiler.check_keys(root);
        compiler.read_params(root, overrides)?;
        Ok(compiler)
    }

    fn report(&mut self, fault: Fault) {
        // The copies of a thread mostly have the same faults.
        if self.copy.is_none() || self.faults.iter().all(|known| known.place != fault.place) {
            self.faults.push(fault);
        }
    }

    fn scope(&self) -> Scope<'_> {
        Scope { params: &self.params, draws: &self.draws, indices: &self.indices }
    }

    /// `spec` only adds to the report when there are other faults: a program knows no device.
    pub fn finish(mut self, root: &'r RonStruct, spec: Option<&Spec>) -> Result<Program, Error> {
        self.read_header(root);
        self.lay_out(root);
        self.compile_steps();
        self.enter_copy(None);
        for fault in root.records(Key::Faults) {
            if self.faults.len() <= FAULT_LIMIT {
                self.read_fault(fault);
            }
        }
        if self.faults.is_empty() {
            self.program.set_drawn(self.draws.into_used());
            return self.program.build();
        }
        let program = &self.program;
        for (step, site) in program.steps.iter().zip(&program.sites) {
            if let (Step::Command(command), Some(spec)) = (step, spec) {
                let kernels = program.work_of(command).kernels();
                self.faults.extend(
                    kernels.filter_map(|k| check_fit(spec, &k).err()).map(|m| site.place.fault(m)),
                );
            }
        }
        Err(self.source.error(self.faults))
    }

    /// Keeps the fault, so that compiling can go on to find more.
    fn keep<T>(&mut self, result: Result<T, Fault>) -> Option<T> {
        result.map_err(|fault| self.report(fault)).ok()
    }
}
