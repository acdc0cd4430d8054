//! A sweep's statistics over seeds, and its best point.

use std::collections::BTreeSet;
use std::fmt;

use compact_str::CompactString;
use foldhash::HashMap;

use super::metric::{Metric, Quantity};
use super::results::{Row, SweepResults};
use crate::analysis::response::OVERLOADED;
use crate::input::{count, grouped, printable, shorten};
use crate::report::{paragraph, table};
use crate::statistics::nearest_rank;
use crate::trace::Outcome;

/// Of the normal distribution, for a confidence of 95%.
const Z: f64 = 1.96;
const ROWS_SHOWN: usize = 40;

/// One combination of values, over all its seeds.
pub(crate) struct Variant<'r> {
    pub values: &'r [CompactString],
    /// The [metric](SweepResults::judging_metric) of each of the runs that have it, ascending.
    pub sorted: Vec<f64>,
    pub unfinished: usize,
    pub misses: u64,
    /// Lower is better: the fewest stalls; then, unless a metric was chosen, the fewest missed deadlines; then the mean.
    pub rank: (usize, u64, i64),
    rows: &'r [Row],
}

impl Variant<'_> {
    /// A run that did not finish counts as longer than all that did.
    fn percentile(&self, fraction: f64) -> Option<f64> {
        self.sorted.get(nearest_rank(self.sorted.len() + self.unfinished, fraction)).copied()
    }

    /// `None` unless every run finished, since the others would be the long ones.
    pub fn mean(&self) -> Option<f64> {
        (self.unfinished == 0).then(|| self.sorted.iter().sum::<f64>() / self.sorted.len() as f64)
    }

    /// The 95% confidence interval of the mean. That of a share is Wilson's, which holds at 0 and 100% too.
    pub fn interval(&self, quantity: Quantity) -> Option<[f64; 2]> {
        let (mean, margin, runs) = (self.mean()?, self.margin()?, self.sorted.len() as f64);
        if quantity != Quantity::Share {
            return Some([mean - margin, mean + margin]);
        }
        let (pull, spread) =
            (Z * Z / runs, Z * (mean * (1.0 - mean) / runs + Z * Z / (4.0 * runs * runs)).sqrt());
        let [low, high] =
            [-spread, spread].map(|spread| (mean + pull / 2.0 + spread) / (1.0 + pull));
        // Rounding must not leave a share of 0 or 100% outside its own interval.
        Some([low.clamp(0.0, mean), high.clamp(mean, 1.0)])
    }

    /// Half the width of the 95% confidence interval of the mean, by Student's t.
    fn margin(&self) -> Option<f64> {
        const FEW: [f64; 6] = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447];
        let (mean, freedom) = (self.mean()?, self.sorted.len() - 1);
        // Beyond the table, the first terms of the Cornish-Fisher series are right to 0.01.
        let series = Z + 2.372 / freedom as f64 + 2.823 / (freedom * freedom) as f64;
        let t = FEW.get(freedom.checked_sub(1)?).copied().unwrap_or(series);
        let variance =
            self.sorted.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / freedom as f64;
        Some(t * (variance / self.sorted.len() as f64).sqrt())
    }

    /// The first by rank, if it always finished.
    pub fn best(variants: &[Self]) -> Option<&Self> {
        variants.iter().min_by_key(|variant| variant.rank).filter(|best| best.unfinished == 0)
    }
}

/// The loops that have the worst response in any of these runs.
fn worst_loops(rows: &[Row]) -> BTreeSet<&str> {
    let worst = rows.iter().filter_map(|row| {
        row.loops.iter().find(|own| {
            own.figure("max_ns").filter(|time| !time.is_empty())
                == Some(row.figure("max_response_ns"))
        })
    });
    worst.map(|own| own.name.as_str()).collect()
}

impl SweepResults {
    /// What variants are judged by.
    pub(crate) fn judging_metric(&self) -> Metric {
        let is_timed = || self.rows.iter().any(|row| !row.figure("max_response_ns").is_empty());
        self.metric.clone().unwrap_or_else(|| Metric::usual(is_timed()))
    }

    /// Its name, with the loop that it is of in these runs.
    pub(crate) fn metric_title(&self, rows: &[Row]) -> String {
        let metric = self.judging_metric();
        match &Vec::from_iter(worst_loops(rows).into_iter().filter(|_| metric.is_worst_response()))
            [..]
        {
            [] => metric.title(),
            [only] => format!("{} of {}", metric.title(), shorten(only, 40)),
            _ => format!("{} of any loop", metric.title()),
        }
    }

    /// Says in how many runs a loop is overloaded, if it is in any.
    fn overload(&self) -> Option<String> {
        let mut overloaded = self
            .rows
            .iter()
            .filter_map(|row| row.loops.iter().find(|own| own.figure("overloaded") == Some("1")));
        let name = shorten(&overloaded.next()?.name, 40);
        Some(format!(
            "in {}, a loop such as {name} {OVERLOADED}; the column {name}.overloaded marks its runs",
            count(1 + overloaded.count(), "run")
        ))
    }

    fn doubt(&self) -> Option<String> {
        let mut doubted = self.rows.iter().filter(|row| {
            row.outcome().is_some_and(|own| own != Outcome::Deadlock)
                && !row.figure("message").is_empty()
        });
        let first = doubted.next()?;
        Some(format!(
            "the figures of {} are in doubt, and the column `message` says why. In point {}, {}",
            count(1 + doubted.count(), "run"),
            first.point,
            printable(first.figure("message"))
        ))
    }

    /// Says how many of the runs that are judged did not reach their end.
    fn cut_off(&self, metric: &Metric) -> Option<String> {
        let is_cut =
            |row: &&Row| row.outcome() == Some(Outcome::Stopped) && metric.of(row).is_some();
        let runs = self.rows.iter().filter(is_cut).count();
        (runs > 0).then(|| {
            format!("in {}, only what happened before the time limit counts", count(runs, "run"))
        })
    }

    /// Whether variants that differ only on this axis all came out alike.
    fn has_no_effect(variants: &[Variant<'_>], axis: usize) -> bool {
        let mut twins = HashMap::default();
        let agree = variants.iter().all(|variant| {
            let outcome = (&variant.sorted, variant.misses, variant.unfinished);
            *twins.entry((&variant.values[..axis], &variant.values[axis + 1..])).or_insert(outcome)
                == outcome
        });
        // Runs that never ended have nothing to agree in.
        agree
            && twins.len() < variants.len()
            && variants.iter().all(|variant| variant.unfinished == 0)
    }

    pub(crate) fn variants(&self) -> Vec<Variant<'_>> {
        let metric = self.judging_metric();
        let variants = self.rows.chunk_by(|a, b| a.values == b.values).map(|rows| {
            let mut sorted: Vec<f64> = rows.iter().filter_map(|row| metric.of(row)).collect();
            sorted.sort_unstable_by(f64::total_cmp);
            let misses = rows
                .iter()
                .filter_map(|row| row.figure("deadline_misses").parse().ok())
                .fold(0, u64::saturating_add);
            let mut variant = Variant {
                values: &rows[0].values,
                unfinished: rows.len() - sorted.len(),
                misses,
                sorted,
                rank: Default::default(),
                rows,
            };
            // The bits of a number that is not negative are in its own order.
            let mean = variant.mean().map_or(i64::MAX, |mean| {
                if metric.is_higher_better() {
                    -(mean.to_bits() as i64)
                } else {
                    mean.to_bits() as i64
                }
            });
            variant.rank =
                (variant.unfinished, if self.metric.is_none() { misses } else { 0 }, mean);
            variant
        });
        variants.collect()
    }

    pub(crate) fn describe_best(&self, variants: &[Variant<'_>]) -> Option<String> {
        let best = Variant::best(variants).filter(|_| !self.axes.is_empty())?;
        let values: Vec<_> = self
            .axes
            .iter()
            .zip(best.values)
            .map(|(key, value)| shorten(&format!("{key}={value}"), 60))
            .collect();
        let misses = (self.metric.is_none() && variants.iter().any(|variant| variant.misses > 0))
            .then(|| format!(" and the fewest missed deadlines ({})", best.misses));
        let (quantity, ties) = (
            self.judging_metric().quantity(),
            variants.iter().filter(|other| other.rank == best.rank).count() - 1,
        );
        let ties = (self.metric.is_some() && ties > 0).then(|| {
            format!("; {} as good", count(ties, "other") + if ties == 1 { " is" } else { " are" })
        });
        let title = self.metric_title(best.rows);
        let is_mean = best.sorted.len() > 1 && quantity != Quantity::Share;
        let (mean, value) = (if is_mean { "mean " } else { "" }, quantity.show(best.mean()?));
        let figure = if title.contains(" of ") {
            format!("{value} as the {mean}{title}")
        } else {
            format!("a {mean}{title} of {value}")
        };
        Some(format!(
            "Best: {}, with {figure}{}",
            values.join(", "),
            misses.or(ties).unwrap_or_default()
        ))
    }
}

impl fmt::Display for SweepResults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut variants = self.variants();
        let (best, total) = (self.describe_best(&variants), variants.len());
        let (has_seeds, metric, title) =
            (self.rows.len() > total, self.judging_metric(), self.metric_title(&self.rows));
        let (quantity, is_share) = (metric.quantity(), metric.quantity() == Quantity::Share);
        let idle: Vec<_> =
            (0..self.axes.len()).filter(|&axis| Self::has_no_effect(&variants, axis)).collect();
        let (any_misses, any_unfinished) = (
            !metric.counts_misses() && variants.iter().any(|v| v.misses > 0),
            variants.iter().any(|v| v.unfinished > 0),
        );
        let lacks_it = |row: &&Row| {
            matches!(row.outcome(), Some(Outcome::Finished | Outcome::Failed))
                && metric.of(row).is_none()
        };
        let lacking = self.rows.iter().filter(lacks_it).count();
        if total > ROWS_SHOWN {
            variants.sort_by_key(|variant| variant.rank);
            variants.truncate(ROWS_SHOWN / 2);
        }
        let cells = |values: &[CompactString],
                     figures: [String; 5],
                     misses: String,
                     unfinished: String|
         -> Vec<String> {
            let values = values.iter().map(|value| shorten(value, 24));
            let figures = figures.into_iter().take(match (has_seeds, is_share) {
                (false, _) => 1,
                (true, true) => 2,
                (true, false) => 5,
            });
            values
                .chain(figures)
                .chain(any_misses.then_some(misses))
                .chain(any_unfinished.then_some(unfinished))
                .collect()
        };
        let headings = [
            &format!("{}{}", if has_seeds && !is_share { "mean " } else { "" }, title),
            "95% CI",
            "p5",
            "median",
            "p95",
        ]
        .map(String::from);
        let mut rows = vec![cells(
            &self.axes.iter().map(Into::into).collect::<Vec<_>>(),
            headings,
            "misses".to_owned(),
            if lacking > 0 { "without it" } else { "did not finish" }.to_owned(),
        )];
        rows.extend(variants.iter().map(|variant| {
            let text = |value: Option<f64>, sign: &str| {
                value.map_or("-".to_owned(), |value| format!("{sign}{}", quantity.show(value)))
            };
            let [low, median, high] = [0.05, 0.5, 0.95].map(|p| text(variant.percentile(p), ""));
            let figures = [
                text(variant.mean(), ""),
                match (quantity, variant.interval(quantity)) {
                    (Quantity::Share, Some(ends)) => {
                        ends.map(|end| quantity.show(end)).join(" to ")
                    }
                    (Quantity::Time, _) => {
                        text(variant.margin().map(|margin| (margin / 1e3).round() * 1e3), "±")
                    }
                    _ => text(variant.margin(), "±"),
                },
                low,
                median,
                high,
            ];
            cells(variant.values, figures, grouped(variant.misses), grouped(variant.unfinished))
        }));
        let shown = if total > ROWS_SHOWN {
            format!("; the best {}", variants.len())
        } else {
            String::new()
        };
        writeln!(f, "{} of {}{shown}", count(self.rows.len(), "run"), count(total, "variant"))?;
        table(f, &"r".repeat(rows[0].len()), &rows)?;
        if lacking > 0 {
            writeln!(
                f,
                "warning: the {title} is missing from {}, for lack of such a loop or of any pass after the warm-up",
                count(lacking, "finished run")
            )?;
        }
        for text in [self.cut_off(&metric), self.overload(), self.doubt()].into_iter().flatten() {
            paragraph(f, "warning: ", &text)?;
        }
        for axis in idle {
            writeln!(
                f,
                "warning: {} makes no difference to the {}",
                shorten(&self.axes[axis], 60),
                title
            )?;
        }
        best.map_or(Ok(()), |best| writeln!(f, "{best}"))
    }
}
