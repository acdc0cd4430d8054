//! A sweep as a line for each value of its shorter axis.

use cmdsim_sim::units::{BANDWIDTH, FREQUENCY, SIZE, TIME};

use super::Plot;
use super::scale::{Scale, ScaleTicks};
use super::sweep::{Cell, MOST_VALUES, SweepGrid};
use crate::chart::ChartStyle;
use crate::chart::palette::SERIES;
use crate::chart::scene::Scene;
use crate::chart::symbol::Symbol;
use crate::input::Error;
use crate::study::sweep::metric::Quantity;

/// Up to this many values of an axis are its ticks.
const MOST_TICKS: usize = 16;

/// What the values stand for, if they are all numbers, or all quantities of one kind.
fn numbers(values: &[String]) -> Option<Vec<f64>> {
    let plain = values
        .iter()
        .map(|value| value.parse().ok().filter(|own: &f64| own.abs() < 1e30))
        .collect::<Option<_>>();
    plain.or_else(|| {
        [TIME, SIZE, BANDWIDTH, FREQUENCY].iter().find_map(|system| {
            values
                .iter()
                .map(|value| {
                    if value == "0" {
                        Some(0.0)
                    } else {
                        system.parse(value).ok().map(|own| own as f64)
                    }
                })
                .collect()
        })
    })
}

/// Whether a log scale parts the closest two better than a linear one, as it does for powers of two.
fn suits_log(sorted: &[f64]) -> bool {
    let closest = |place: fn(f64) -> f64| {
        let whole = place(sorted[sorted.len() - 1]) - place(sorted[0]);
        sorted.windows(2).map(|pair| (place(pair[1]) - place(pair[0])) / whole).fold(1.0, f64::min)
    };
    sorted[0] > 0.0
        && sorted[sorted.len() - 1] >= 8.0 * sorted[0]
        && closest(libm::log) > 1.5 * closest(|own| own)
}

/// A log scale is only for figures above zero.
fn is_log(scene: &mut Scene, flag: &str, is_wanted: bool, least: Option<f64>) -> bool {
    let is_possible = least.is_some_and(|least| least > 0.0);
    if is_wanted && !is_possible {
        scene
            .warnings
            .push(format!("{flag} needs numbers that are all above zero, so that axis is linear"));
    }
    is_wanted && is_possible
}

/// The axis, and where each value lies on it.
fn x_scale(
    scene: &mut Scene,
    (name, values): &(String, Vec<String>),
    log: Option<bool>,
) -> (Scale, Vec<f64>) {
    let Some(places) = numbers(values).filter(|own| own.iter().any(|&place| place != own[0]))
    else {
        is_log(scene, "--log-x", log == Some(true), None);
        return (Scale::named(name, values), (0..).map(f64::from).take(values.len()).collect());
    };
    let mut ticks: Vec<_> = places.iter().copied().zip(values.iter().cloned()).collect();
    ticks.sort_by(|a, b| a.0.total_cmp(&b.0));
    let sorted: Vec<_> = ticks.iter().map(|tick| tick.0).collect();
    let (low, high) = (sorted[0], sorted[sorted.len() - 1]);
    let scale = match is_log(scene, "--log-x", log.unwrap_or_else(|| suits_log(&sorted)), Some(low))
    {
        true => Scale::log(name, low, high),
        false => Scale::linear(name, low - 0.04 * (high - low), high),
    };
    let are_plain = values.iter().all(|value| value.parse::<f64>().is_ok());
    (
        if are_plain && values.len() > MOST_TICKS {
            scale
        } else {
            scale.with(ScaleTicks::Values(ticks))
        },
        places,
    )
}

impl SweepGrid {
    /// The axis, and how much of a figure makes one of its units.
    fn y_scale(&self, scene: &mut Scene, cells: &[&Cell], log: Option<bool>) -> (Scale, f64) {
        let is_share = self.quantity == Quantity::Share;
        let tops =
            cells.iter().filter_map(|cell| cell.interval.map(|[_, high]| high).or(cell.mean));
        let highest = if is_share { 1.0 } else { tops.fold(0.0, f64::max) };
        let (unit, size) = self.unit(highest);
        let unit = unit.map(|unit| format!(" ({unit})")).unwrap_or_default();
        let title = match cells.iter().any(|cell| cell.interval.is_some()) {
            true if is_share => {
                format!("{}{unit}, with its 95% confidence interval", self.heading())
            }
            true => format!("Mean {}{unit}, with its 95% confidence interval", self.metric_title),
            false => self.heading() + &unit,
        };
        let least = cells.iter().filter_map(|cell| cell.mean).reduce(f64::min);
        match least.filter(|_| is_log(scene, "--log-y", log == Some(true), least)) {
            Some(least) => {
                let bottoms = cells
                    .iter()
                    .filter_map(|cell| Some(cell.interval?[0]))
                    .filter(|&low| low > least / 2.0);
                (Scale::log(title, bottoms.fold(least, f64::min) / size, highest / size), size)
            }
            None => (Scale::linear(title, 0.0, highest / size), size),
        }
    }

    pub(super) fn lines(
        &self,
        scene: &mut Scene,
        style: &ChartStyle,
        along: usize,
    ) -> Result<(), Error> {
        let other = self.axes.get(1 - along);
        let all: Vec<_> = other.iter().flat_map(|(_, values)| values).enumerate().collect();
        let mut series: Vec<_> =
            style.chosen(&all, |(_, value)| value)?.into_iter().map(|own| own.0).collect();
        if series.len() > SERIES.len() {
            return Err(Error::limit(format!(
                "--lanes chooses {} lines, and a chart tells {} apart; choose fewer",
                series.len(),
                SERIES.len()
            )));
        }
        series.extend(other.is_none().then_some(0));
        let (x, places) = x_scale(scene, &self.axes[along], style.log_x);
        let mut cells: Vec<_> =
            self.cells.iter().filter(|cell| series.contains(&cell.at[1 - along])).collect();
        cells.sort_by(|a, b| places[a.at[along]].total_cmp(&places[b.at[along]]));
        let (y, size) = self.y_scale(scene, &cells, style.log_y);
        // A line between names would suggest something in between.
        let (is_named, has_points) =
            (matches!(x.ticks, ScaleTicks::Names(_)), places.len() <= MOST_VALUES);
        scene.heading(&self.title, &self.captions);
        let (mut plot, mut legend) = (Plot::new(scene, x, y), Vec::new());
        // Each series stands a little aside, so that equal ones do not hide each other.
        let slot = (plot.area.right - plot.area.left) / (places.len() * series.len()) as f64;
        let step = (0.6 * slot).min(if is_named { 10.0 } else { plot.scene.wide_or(3.0, 1.5) });
        for (position, (&value, colour)) in series.iter().zip(SERIES).enumerate() {
            let aside = step * (position as f64 - (series.len() - 1) as f64 / 2.0);
            let at = |plot: &Plot<'_>, cell: &Cell, figure: f64| {
                let (x, y) = plot.at((places[cell.at[along]], figure / size));
                (x + aside, y)
            };
            let own: Vec<_> =
                cells.iter().copied().filter(|cell| cell.at[1 - along] == value).collect();
            for unbroken in
                own.split(|cell| cell.mean.is_none()).filter(|_| !is_named || !has_points)
            {
                let points: Vec<_> =
                    unbroken.iter().filter_map(|cell| Some(at(&plot, cell, cell.mean?))).collect();
                plot.curve(points, 2.0, colour);
            }
            let is_share = self.quantity == Quantity::Share;
            for cell in own.iter().filter(|_| has_points) {
                if let Some(ends) = cell.interval {
                    plot.curve(
                        ends.map(|end| at(&plot, cell, if is_share { end.min(1.0) } else { end })),
                        1.25,
                        colour,
                    );
                }
                let symbol = match cell.mean {
                    None => Symbol::Cross,
                    Some(_) if cell.misses_a_deadline => Symbol::HollowPoint(position),
                    Some(_) => Symbol::Point(position),
                };
                plot.scene.symbol(symbol, at(&plot, cell, cell.mean.unwrap_or(f64::MAX)));
            }
            // Without points, a few markers still tell the lines apart in grey.
            for cell in own
                .iter()
                .skip(position * own.len() / 48)
                .step_by((own.len() / 6).max(1))
                .filter(|_| !has_points)
            {
                if let Some(mean) = cell.mean {
                    plot.scene.symbol(Symbol::Point(position), at(&plot, cell, mean))
                }
            }
            legend.extend(other.map(|(name, values)| {
                (Symbol::Point(position), format!("{name}={}", values[value]))
            }));
        }
        legend.extend(
            cells
                .iter()
                .any(|cell| cell.mean.is_none())
                .then(|| (Symbol::Cross, "did not finish, so no value".to_owned())),
        );
        let any_missed =
            has_points && cells.iter().any(|cell| cell.mean.is_some() && cell.misses_a_deadline);
        let hollow = any_missed.then(|| "A hollow point misses a deadline.".to_owned());
        plot.finish(&legend, &self.notes.iter().cloned().chain(hollow).collect::<Vec<_>>());
        Ok(())
    }
}
