//! Running the points of a sweep, a row for each.

use rayon::prelude::*;

use compact_str::{CompactString, ToCompactString};

use super::Sweep;
use super::axis::{Changes, FILES};
use super::results::{LoopCells, Row, UNDECIDED};
use crate::analysis::figures::Figures;
use crate::analysis::response::{Pass, TimedLoop};
use crate::analysis::warnings::doubts;
use crate::input::Error;
use crate::program::Step;
use crate::report::Ns;
use crate::scenario::Scenario;
use crate::trace::{Outcome, Trace};

/// So many loops of a run, in file order, have columns.
const LOOP_LIMIT: usize = 200;

impl Sweep {
    /// The position on each axis of a variant.
    fn positions(&self, mut variant: usize) -> Vec<usize> {
        let mut positions = vec![0; self.axes.len()];
        for (position, axis) in positions.iter_mut().zip(&self.axes).rev() {
            (*position, variant) = (variant % axis.values.len(), variant / axis.values.len());
        }
        positions
    }

    pub(super) fn variant(&self, variant: usize) -> Result<Scenario, Error> {
        let mut changes = Changes::default();
        self.axes
            .iter()
            .zip(self.positions(variant))
            .try_for_each(|(axis, position)| axis.choose(position, &mut changes))?;
        changes.apply(&self.scenario)
    }

    /// The rows of these points, which are in ascending order. Each variant is compiled once.
    pub(super) fn rows<'a>(
        &'a self,
        points: &'a [usize],
    ) -> impl ParallelIterator<Item = Row> + 'a {
        let (seeds, fingerprint) = (self.seeds.len(), self.fingerprint());
        let variants: Vec<&[usize]> = points.chunk_by(|a, b| a / seeds == b / seeds).collect();
        // Points differ in cost, so none is tied to its neighbours' thread.
        variants.into_par_iter().with_max_len(1).flat_map(move |points| {
            let variant = self.variant(points[0] / seeds);
            let positions = self.axes.iter().zip(self.positions(points[0] / seeds));
            let values: Box<[_]> =
                positions.map(|(axis, position)| (&axis.values[position]).into()).collect();
            let origin = self.origin(
                variant.as_ref().unwrap_or(&self.scenario),
                self.files.first().and(values.first()),
                &fingerprint,
            );
            points.par_iter().with_max_len(1).map(move |&point| {
                let seed = self.seeds[point % seeds];
                let trace = variant
                    .as_ref()
                    .map_err(Clone::clone)
                    .and_then(|variant| watched(variant.with_seed(seed)).run());
                let timed = trace.as_ref().map(Trace::timed_loops).unwrap_or_default();
                let figures = [seed.to_compact_string()]
                    .into_iter()
                    .chain(figures(trace, &timed))
                    .chain(origin.clone());
                Row {
                    point,
                    values: values.clone(),
                    figures: figures.collect(),
                    loops: loop_cells(&timed),
                }
            })
        })
    }

    /// The cells from `device` to `inputs_hash`.
    fn origin(
        &self,
        variant: &Scenario,
        file: Option<&CompactString>,
        fingerprint: &str,
    ) -> [CompactString; 7] {
        let pairs = |pairs: &[(String, String)]| {
            pairs.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
        };
        [
            variant.device().origin(),
            &pairs(&variant.device().overrides),
            &pairs(
                &[
                    Vec::from_iter(file.map(|file| (FILES.to_owned(), file.to_string()))),
                    variant.program.params.clone(),
                ]
                .concat(),
            ),
            &variant.program.what_ifs.join(" "),
            env!("CARGO_PKG_VERSION"),
            &self.point_count().to_string(),
            fingerprint,
        ]
        .map(CompactString::new)
    }
}

/// A loop with a name has columns, even if nothing times it.
fn watched(scenario: Scenario) -> Scenario {
    if scenario.program.loops_to_watch().next().is_none() {
        return scenario;
    }
    let mut program = scenario.program.copy_to_rewrite();
    program.watch_named_loops();
    scenario.with_program(program)
}

fn loop_cells(loops: &[TimedLoop]) -> Box<[LoopCells]> {
    let cells = loops.iter().take(LOOP_LIMIT).map(|timed| {
        let responses = timed.responses();
        let [p50, p90, p99, max] =
            [0.5, 0.9, 0.99, 1.0].map(|fraction| responses.percentile(fraction));
        let [mean, p50, p90, p99, max] = [responses.mean(), p50, p90, p99, max]
            .map(|time| time.map(|time| Ns(time).to_compact_string()).unwrap_or_default());
        let [passes, misses] =
            [timed.passes.len(), timed.deadline_misses()].map(|number| number.to_compact_string());
        let per_second = timed
            .per_second()
            .map(|rate| ((rate * 1e3).round() / 1e3).to_string().into())
            .unwrap_or_default();
        let overloaded = u8::from(timed.is_overloaded()).to_compact_string();
        LoopCells {
            name: timed.name.as_str().into(),
            cells: [passes, misses, mean, p50, p90, p99, max, per_second, overloaded],
        }
    });
    let mut cells: Box<[_]> = cells.collect();
    cells.sort_by(|a, b| a.name.cmp(&b.name));
    cells
}

fn undecided(trace: &Trace, loops: &[TimedLoop]) -> Vec<String> {
    let has_deadline = |step: &Step| matches!(step, Step::Repeat(own) if own.deadline.is_some());
    let is_decided = |pass: &Pass| pass.missed || pass.deadline.is_some() && pass.done.is_some();
    let is_undecided = trace.outcome == Outcome::Stopped
        && trace.program.steps.iter().any(has_deadline)
        && !loops.iter().flat_map(|own| &own.passes).any(is_decided);
    Vec::from_iter(is_undecided.then(|| UNDECIDED.to_owned()))
}

/// The cells from `status` to `message`.
fn figures(trace: Result<Trace, Error>, loops: &[TimedLoop]) -> [CompactString; 8] {
    let trace = match trace {
        Ok(trace) => trace,
        Err(error) => {
            return ["error", "", "", "", "", "", "", error.first_message()]
                .map(CompactString::new);
        }
    };
    let Figures { status, makespan_ns, device_span_ns, deadline_misses, max_response_ns } =
        Figures::new(&trace, trace.device_span(), loops);
    [
        status.to_compact_string(),
        trace.records.len().to_compact_string(),
        makespan_ns.to_compact_string(),
        device_span_ns.to_compact_string(),
        trace.failed_commands().to_compact_string(),
        deadline_misses.to_compact_string(),
        max_response_ns.map(|time| time.to_compact_string()).unwrap_or_default(),
        trace.deadlock().map_or_else(
            || [undecided(&trace, loops), doubts(&trace)].concat().join(". ").into(),
            |report| report.message().into(),
        ),
    ]
}
