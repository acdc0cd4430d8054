//! A sweep as a distribution, as lines or as a heat map, whichever suits its axes.

use std::collections::BTreeMap;

use cmdsim_sim::Duration;
use foldhash::HashMap;
use plotters::style::RGBColor;
use plotters::style::text_anchor::HPos;

use super::distribution::{self, Sample};
use super::frame::{Symbol, time_unit};
use super::plot::{Plot, Scale};
use super::scene::{Colour, Scene};
use super::style::{self, BODY, INK, SERIES, SILVER};
use crate::study::sweep::metric::Quantity;
use crate::study::sweep::report::Variant;
use crate::study::sweep::results::SweepResults;

/// With more values than this on both axes, lines would tangle.
const MOST_LINES: usize = 6;
/// Beyond this an axis is thinned, since its cells would be too small to see.
const MOST_VALUES: usize = 100;

/// A sweep's results, reduced to what a chart needs.
pub(super) struct HeatMap {
    title: String,
    /// What is plotted.
    aim: String,
    quantity: Quantity,
    is_higher_better: bool,
    captions: Vec<String>,
    /// Each axis's name and values; at most two.
    axes: Vec<(String, Vec<String>)>,
    cells: Vec<Cell>,
}

struct Cell {
    /// Its position on each axis.
    at: [usize; 2],
    /// `None` where some run did not finish.
    mean: Option<f64>,
    interval: Option<[f64; 2]>,
    sorted: Vec<f64>,
    unfinished: usize,
    misses_a_deadline: bool,
}

impl HeatMap {
    /// With more than two axes, each cell is the best over the others.
    pub(super) fn new(title: &str, results: &SweepResults) -> Self {
        let (variants, metric, aim) =
            (results.variants(), results.aim(), results.aim_in(&results.rows));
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
            aim,
            quantity: metric.quantity(),
            is_higher_better: metric.is_higher_better(),
            captions: results
                .describe_best(&variants)
                .filter(|_| !is_study)
                .into_iter()
                .chain(note)
                .collect(),
            cells: best.into_iter().map(cell).collect(),
            axes: axes.into_iter().map(|(.., axis)| axis).chain(only).collect(),
        }
    }

    fn heading(&self) -> String {
        self.aim[..1].to_uppercase() + &self.aim[1..]
    }

    /// What to write after a heading, and how much of a figure makes one of that.
    fn unit(&self, highest: f64) -> (Option<&'static str>, f64) {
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

pub(super) fn draw(grid: &HeatMap) -> Scene {
    match &grid.axes[..] {
        [] => {
            let sample = |cell: &Cell| Sample {
                name: grid.aim.clone(),
                sorted: cell.sorted.iter().map(|&ps| Duration::from_ps(ps as u64)).collect(),
                total: cell.sorted.len() + cell.unfinished,
                deadline: None,
            };
            distribution::draw(
                &grid.title,
                grid.captions.clone(),
                (&grid.heading(), "Runs"),
                &grid.cells.iter().map(sample).collect::<Vec<_>>(),
            )
        }
        [first, second] if first.1.len().min(second.1.len()) > MOST_LINES => heat_map(grid),
        [first, second] if second.1.len() > first.1.len() => lines(grid, 1),
        _ => lines(grid, 0),
    }
}

fn lines(grid: &HeatMap, along: usize) -> Scene {
    let highest = grid
        .cells
        .iter()
        .filter_map(|cell| cell.interval.map(|[_, high]| high).or(cell.mean))
        .fold(0.0, f64::max);
    let is_share = grid.quantity == Quantity::Share;
    let highest = if is_share { 1.0 } else { highest };
    let (unit, size) = grid.unit(highest);
    let (unit, value) =
        (unit.map(|unit| format!(" ({unit})")).unwrap_or_default(), |figure: f64| {
            figure.min(highest) / size
        });
    let has_margins = grid.cells.iter().any(|cell| cell.interval.is_some());
    let title = if has_margins {
        format!(
            "{}{unit}, with its 95% confidence interval",
            if is_share { grid.heading() } else { format!("Mean {}", grid.aim) }
        )
    } else {
        grid.heading() + &unit
    };
    let (name, values) = &grid.axes[along];
    let mut plot = Plot::new(
        &grid.title,
        &grid.captions,
        Scale::named(name, values),
        Scale::linear(title, 0.0, value(highest)),
    );
    let (other, mut legend) = (grid.axes.get(1 - along), Vec::new());
    let series_count = other.map_or(1, |(_, values)| values.len());
    // A line between names would suggest something in between.
    let is_ordered = values
        .iter()
        .all(|value| value.starts_with(|c: char| c.is_ascii_digit() || c == '-' || c == '.'));
    for (series, colour) in SERIES.into_iter().enumerate().take(series_count) {
        // Each series stands a little aside, so that equal ones do not hide each other.
        let aside = (series as f64 - (series_count - 1) as f64 / 2.0)
            * (0.012 * values.len() as f64).min(0.6 / series_count as f64);
        let x = |cell: &Cell| cell.at[along] as f64 + aside;
        let mut cells: Vec<_> =
            grid.cells.iter().filter(|cell| cell.at[1 - along] == series).collect();
        cells.sort_by_key(|cell| cell.at[along]);
        for unbroken in cells
            .split(|cell| cell.mean.is_none())
            .filter(|_| is_ordered || values.len() > MOST_VALUES)
        {
            plot.curve(
                unbroken.iter().filter_map(|cell| Some((x(cell), value(cell.mean?)))),
                2.0,
                colour,
            );
        }
        for cell in cells.iter().filter(|_| values.len() <= MOST_VALUES) {
            if let Some(ends) = cell.interval {
                plot.curve(ends.map(|end| (x(cell), value(end))), 1.25, colour);
            }
            let symbol = match cell.mean {
                None => Symbol::Cross,
                Some(_) if cell.misses_a_deadline => Symbol::Diamond(colour),
                Some(_) => Symbol::Disc(colour),
            };
            let at = plot.at((x(cell), cell.mean.map_or(f64::MAX, value)));
            plot.scene.symbol(symbol, at);
        }
        legend
            .extend(other.map(|(name, values)| {
                (Symbol::Disc(colour), format!("{name}={}", values[series]))
            }));
    }
    legend.extend(
        grid.cells
            .iter()
            .any(|cell| cell.mean.is_none())
            .then(|| (Symbol::Cross, "did not finish".to_owned())),
    );
    let any_missed = grid.cells.iter().any(|cell| cell.mean.is_some() && cell.misses_a_deadline);
    legend.extend(any_missed.then(|| (Symbol::Diamond(SILVER), "misses a deadline".to_owned())));
    plot.finish(&legend)
}

/// From light for the shortest to dark for the longest, in one hue, so that it reads in grey too.
fn shade(fraction: f64) -> Colour {
    let mix = |light: f64, dark: f64| (light + (dark - light) * fraction) as u8;
    RGBColor(mix(236.0, 8.0), mix(244.0, 60.0), mix(252.0, 120.0))
}

fn heat_map(grid: &HeatMap) -> Scene {
    let means = || grid.cells.iter().filter_map(|cell| cell.mean);
    let (least, most) = (means().reduce(f64::min).unwrap_or_default(), means().fold(0.0, f64::max));
    let (unit, size) = grid.unit(most);
    let [x, y] = [0, 1].map(|axis| Scale::named(&grid.axes[axis].0, &grid.axes[axis].1));
    let strides = [0, 1].map(|axis| grid.axes[axis].1.len().div_ceil(MOST_VALUES));
    let captions = [
        &grid.captions[..],
        &[grid.heading() + &unit.map(|unit| format!(" in {unit}")).unwrap_or_default()],
    ]
    .concat();
    let mut plot = Plot::new(&grid.title, &captions, x, y);
    let mut best = None;
    for cell in grid
        .cells
        .iter()
        .filter(|cell| cell.at[0] % strides[0] == 0 && cell.at[1] % strides[1] == 0)
    {
        let [x, y] = cell.at.map(|position| position as f64 - 0.5);
        let (from, to) = (plot.at((x, y + strides[1] as f64)), plot.at((x + strides[0] as f64, y)));
        let colour = cell
            .mean
            .map_or(SILVER, |mean| shade((mean - least) / (most - least).max(f64::MIN_POSITIVE)));
        plot.scene.rect(from, to, colour);
        let text = cell.mean.map_or("-".to_owned(), |mean| {
            let number = mean / size;
            format!("{number:.*}", usize::from(number < 100.0) + usize::from(number < 10.0))
        });
        if to.1 - from.1 >= 15.0 && BODY.width(&text) < to.0 - from.0 - 2.0 {
            plot.scene.text(
                ((from.0 + to.0) / 2.0, (from.1 + to.1) / 2.0),
                HPos::Center,
                &text,
                style::on(colour),
            );
        }
        best = best.or((cell.mean == Some(if grid.is_higher_better { most } else { least }))
            .then_some((from, to)));
    }
    best.into_iter().for_each(|(from, to)| plot.scene.outline(from, to, 1.75, INK));
    let scale = [0.0, 0.25, 0.5, 0.75, 1.0].map(|fraction| {
        (Symbol::Bar(shade(fraction)), grid.quantity.show(least + (most - least) * fraction))
    });
    plot.finish(
        &[
            &scale[..],
            &[(
                Symbol::Outline,
                if grid.quantity == Quantity::Time { "shortest" } else { "best" }.to_owned(),
            )],
        ]
        .concat(),
    )
}
