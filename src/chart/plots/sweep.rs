//! A sweep as a distribution, as lines or as a heat map, whichever suits its axes.

use std::collections::BTreeMap;

use cmdsim_sim::Duration;
use foldhash::HashMap;

use super::distribution::{Distributions, Sample};
use crate::chart::frame::time_unit;
use crate::chart::scene::Scene;
use crate::chart::{ChartStyle, Drawing};
use crate::input::{Error, capitalised};
use crate::study::sweep::metric::Quantity;
use crate::study::sweep::report::Variant;
use crate::study::sweep::results::SweepResults;

/// With more values than this on both axes, lines would tangle.
const MOST_LINES: usize = 6;
/// Beyond this an axis is thinned, since its cells would be too small to see.
pub(super) const MOST_VALUES: usize = 100;

/// A sweep's results, reduced to what a chart needs.
pub(in crate::chart) struct SweepGrid {
    pub(super) title: String,
    /// What is plotted.
    pub(super) metric_title: String,
    pub(super) quantity: Quantity,
    pub(super) is_higher_better: bool,
    pub(super) captions: Vec<String>,
    pub(super) notes: Vec<String>,
    /// Each axis's name and values; at most two.
    pub(super) axes: Vec<(String, Vec<String>)>,
    pub(super) cells: Vec<Cell>,
}

/// How well an axis suits x: numbers can be joined by lines, and more values make fewer of those.
fn fitness(values: &[String]) -> (bool, usize) {
    let is_number = |value: &String| value.starts_with(|first: char| first.is_ascii_digit());
    (values.len() > MOST_LINES || values.iter().all(is_number), values.len())
}

pub(super) struct Cell {
    /// Its position on each axis.
    pub at: [usize; 2],
    /// `None` where some run did not finish.
    pub mean: Option<f64>,
    pub interval: Option<[f64; 2]>,
    sorted: Vec<f64>,
    unfinished: usize,
    pub misses_a_deadline: bool,
}

impl SweepGrid {
    /// With more than two axes, each cell is the best over the others.
    pub fn new(title: &str, results: &SweepResults) -> Self {
        let (variants, metric, metric_title) =
            (results.variants(), results.judging_metric(), results.metric_title(&results.rows));
        let mut axes = Vec::new();
        for (column, name) in results.axes.iter().enumerate() {
            let mut positions = HashMap::<&str, usize>::default();
            let mut values = Vec::new();
            for value in variants.iter().map(|variant| &variant.values[column]) {
                positions.entry(value).or_insert_with(|| {
                    values.push(value.to_string());
                    values.len() - 1
                });
            }
            axes.extend((values.len() > 1).then_some((column, positions, (name.clone(), values))));
        }

        let hidden: Vec<_> = axes.drain(axes.len().min(2)..).map(|(.., (name, _))| name).collect();
        let mut best = BTreeMap::<[usize; 2], &Variant<'_>>::new();
        for variant in &variants {
            let at = [0, 1].map(|axis| {
                axes.get(axis)
                    .map_or(0, |(column, positions, _)| positions[variant.values[*column].as_str()])
            });
            let known = best.entry(at).or_insert(variant);
            *known = std::cmp::min_by_key(*known, variant, |variant| variant.rank);
        }
        let cell = |(at, variant): (_, &Variant<'_>)| Cell {
            at,
            mean: variant.mean(),
            interval: variant.interval(metric.quantity()),
            sorted: variant.sorted.clone(),
            unfinished: variant.unfinished,
            misses_a_deadline: variant.misses > 0 && !metric.counts_misses(),
        };
        // With a chosen metric over two axes, one is mostly the load, and its lightest point is no news.
        let is_study = results.metric.is_some() && axes.len() > 1;
        let note = (!hidden.is_empty())
            .then(|| format!("Each point is the best over {}.", hidden.join(", ")));
        // Only times have a distribution to show.
        let only = (axes.is_empty() && metric.quantity() != Quantity::Time)
            .then(|| ("runs".to_owned(), vec![results.rows.len().to_string()]));
        Self {
            title: title.to_owned(),
            metric_title,
            quantity: metric.quantity(),
            is_higher_better: metric.is_higher_better(),
            captions: results.describe_best(&variants).filter(|_| !is_study).into_iter().collect(),
            notes: note.into_iter().collect(),
            cells: best.into_iter().map(cell).collect(),
            axes: axes.into_iter().map(|(.., axis)| axis).chain(only).collect(),
        }
    }

    pub(super) fn heading(&self) -> String {
        capitalised(&self.metric_title)
    }

    /// What to write after a heading, and how much of a figure makes one of that.
    pub(super) fn unit(&self, highest: f64) -> (Option<&'static str>, f64) {
        match self.quantity {
            Quantity::Time => {
                let (unit, ps) = time_unit(Duration::from_ps(highest as u64));
                (Some(unit), ps)
            }
            Quantity::Count => (None, 1.0),
            Quantity::Share => (Some("%"), 0.01),
        }
    }
}

impl Drawing for SweepGrid {
    fn draw(&self, scene: &mut Scene, style: &ChartStyle) -> Result<(), Error> {
        let along = match &self.axes[..] {
            [] => return self.distribution().draw(scene, style),
            [first, second] => usize::from(fitness(&second.1) > fitness(&first.1)),
            _ => 0,
        };
        scene.ignore([("--color-by", style.color_by.is_some())]);
        let is_tangled =
            self.axes.get(1 - along).is_some_and(|(_, values)| values.len() > MOST_LINES);
        if is_tangled && style.lanes.is_empty() {
            scene.ignore([("--log-x", style.log_x.is_some()), ("--log-y", style.log_y.is_some())]);
            self.heat_map(scene);
            return Ok(());
        }
        self.lines(scene, style, along)
    }
}

impl SweepGrid {
    fn distribution(&self) -> Distributions {
        let sample = |cell: &Cell| Sample {
            name: self.metric_title.clone(),
            remark: String::new(),
            sorted: cell.sorted.iter().map(|&ps| Duration::from_ps(ps as u64)).collect(),
            total: cell.sorted.len() + cell.unfinished,
            deadline: None,
        };
        Distributions {
            title: self.title.clone(),
            captions: self.captions.clone(),
            nouns: (self.heading(), "Runs"),
            samples: self.cells.iter().map(sample).collect(),
        }
    }
}
