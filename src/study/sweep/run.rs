//! Running the points of a sweep, a row for each.

use rayon::prelude::*;

use compact_str::{CompactString, ToCompactString};

use super::Sweep;
use super::axis::Changes;
use super::results::Row;
use crate::analysis::figures::Figures;
use crate::input::Error;
use crate::scenario::Scenario;
use crate::trace::Trace;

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
            let origin = self.origin(variant.as_ref().unwrap_or(&self.scenario), &fingerprint);
            points.par_iter().with_max_len(1).map(move |&point| {
                let seed = self.seeds[point % seeds];
                let trace = variant
                    .as_ref()
                    .map_err(Clone::clone)
                    .and_then(|variant| variant.with_seed(seed).run());
                let figures = [seed.to_compact_string()]
                    .into_iter()
                    .chain(figures(trace))
                    .chain(origin.clone());
                Row { point, values: values.clone(), figures: figures.collect() }
            })
        })
    }

    /// The cells from `device` to `inputs_hash`.
    fn origin(&self, variant: &Scenario, fingerprint: &str) -> [CompactString; 7] {
        let pairs = |pairs: &[(String, String)]| {
            pairs.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
        };
        [
            variant.device().origin(),
            &pairs(&variant.device().overrides),
            &pairs(&variant.program.params),
            &variant.program.what_ifs.join(" "),
            env!("CARGO_PKG_VERSION"),
            &self.point_count().to_string(),
            fingerprint,
        ]
        .map(CompactString::new)
    }
}

/// The cells from `status` to `message`.
fn figures(trace: Result<Trace, Error>) -> [CompactString; 8] {
    let trace = match trace {
        Ok(trace) => trace,
        Err(error) => {
            return ["error", "", "", "", "", "", "", error.diagnostics()[0].message()]
                .map(CompactString::new);
        }
    };
    let Figures { status, makespan_ns, device_span_ns, deadline_misses, max_response_ns } =
        (&trace).into();
    [
        status.to_compact_string(),
        trace.records.len().to_compact_string(),
        makespan_ns.to_compact_string(),
        device_span_ns.to_compact_string(),
        trace.failed_commands().to_compact_string(),
        deadline_misses.to_compact_string(),
        max_response_ns.map(|time| time.to_compact_string()).unwrap_or_default(),
        trace.deadlock().map(|report| report.message().into()).unwrap_or_default(),
    ]
}
