//! A sweep's statistics over seeds, and its best point.

use std::fmt;

use cmdsim_sim::Duration;
use compact_str::CompactString;
use foldhash::HashMap;

use super::results::SweepResults;
use crate::analysis::report::{nearest_rank, table};
use crate::input::{count, shorten};

const ROWS_SHOWN: usize = 40;

/// One combination of values, over all its seeds.
pub(crate) struct Variant<'r> {
    pub values: &'r [CompactString],
    /// The [aim](SweepResults::aim) of each of the runs that reached their end, ascending.
    pub sorted: Vec<Duration>,
    pub unfinished: usize,
    pub misses: u64,
}

impl Variant<'_> {
    /// A run that did not finish counts as longer than all that did.
    fn percentile(&self, fraction: f64) -> Option<Duration> {
        self.sorted.get(nearest_rank(self.sorted.len() + self.unfinished, fraction)).copied()
    }

    /// `None` unless every run finished, since the others would be the long ones.
    pub fn mean(&self) -> Option<Duration> {
        let times = self.sorted.iter().map(|time| u128::from(time.as_ps()));
        let total: u128 = (self.unfinished == 0).then(|| times.sum())?;
        total.checked_div(self.sorted.len() as u128).map(|ps| Duration::from_ps(ps as u64))
    }

    /// Half the width of the 95% confidence interval of the mean, by Student's t.
    pub fn margin(&self) -> Option<Duration> {
        const FEW: [f64; 6] = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447];
        let (mean, freedom) = (self.mean()?.as_ns_f64(), self.sorted.len() - 1);
        // Beyond the table, the first terms of the Cornish-Fisher series are right to 0.01.
        let series = 1.96 + 2.372 / freedom as f64 + 2.823 / (freedom * freedom) as f64;
        let t = FEW.get(freedom.checked_sub(1)?).copied().unwrap_or(series);
        let variance =
            self.sorted.iter().map(|time| (time.as_ns_f64() - mean).powi(2)).sum::<f64>()
                / freedom as f64;
        Some(Duration::from_ns_f64(t * (variance / self.sorted.len() as f64).sqrt()))
    }

    /// The first by [`rank`](Self::rank), if it always finished.
    pub fn best(variants: &[Self]) -> Option<&Self> {
        variants.iter().min_by_key(|variant| variant.rank()).filter(|best| best.unfinished == 0)
    }

    /// Lower is better: the fewest stalls, then the fewest missed deadlines, then the shortest mean.
    pub fn rank(&self) -> (usize, u64, Duration) {
        (self.unfinished, self.misses, self.mean().unwrap_or(Duration::LIMIT))
    }
}

impl SweepResults {
    fn is_timed(&self) -> bool {
        self.rows.iter().any(|row| !row.figure("max_response_ns").is_empty())
    }

    /// What variants are judged by. Under timed loops the clock sets the makespan.
    pub(crate) fn aim(&self) -> &'static str {
        if self.is_timed() { "worst response" } else { "makespan" }
    }

    /// Whether variants that differ only on this axis all came out alike.
    fn is_idle(variants: &[Variant<'_>], axis: usize) -> bool {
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
        let column = if self.is_timed() { "max_response_ns" } else { "makespan_ns" };
        let variants = self.rows.chunk_by(|a, b| a.values == b.values).map(|rows| {
            let ended =
                rows.iter().filter(|row| matches!(row.figure("status"), "finished" | "failed"));
            let mut sorted: Vec<Duration> = ended.filter_map(|row| row.time(column)).collect();
            sorted.sort_unstable();
            let misses = rows
                .iter()
                .filter_map(|row| row.figure("deadline_misses").parse::<u64>().ok())
                .fold(0, u64::saturating_add);
            Variant {
                values: &rows[0].values,
                unfinished: rows.len() - sorted.len(),
                misses,
                sorted,
            }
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
        let misses = variants
            .iter()
            .any(|variant| variant.misses > 0)
            .then(|| format!(" and the fewest missed deadlines ({})", best.misses));
        Some(format!(
            "Best: {}, with a {}{} of {}{}",
            values.join(", "),
            if best.sorted.len() > 1 { "mean " } else { "" },
            self.aim(),
            best.mean()?,
            misses.unwrap_or_default()
        ))
    }
}

impl fmt::Display for SweepResults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut variants = self.variants();
        let (best, total) = (self.describe_best(&variants), variants.len());
        let has_seeds = self.rows.len() > total;
        let idle: Vec<_> =
            (0..self.axes.len()).filter(|&axis| Self::is_idle(&variants, axis)).collect();
        let (any_misses, any_unfinished) =
            (variants.iter().any(|v| v.misses > 0), variants.iter().any(|v| v.unfinished > 0));
        if total > ROWS_SHOWN {
            variants.sort_by_key(Variant::rank);
            variants.truncate(ROWS_SHOWN / 2);
        }
        let cells = |values: &[CompactString],
                     figures: [String; 5],
                     misses: String,
                     unfinished: String|
         -> Vec<String> {
            let values = values.iter().map(|value| shorten(value, 24));
            let figures = figures.into_iter().take(if has_seeds { 5 } else { 1 });
            values
                .chain(figures)
                .chain(any_misses.then_some(misses))
                .chain(any_unfinished.then_some(unfinished))
                .collect()
        };
        let headings = [
            &format!("{}{}", if has_seeds { "mean " } else { "" }, self.aim()),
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
            "did not finish".to_owned(),
        )];
        rows.extend(variants.iter().map(|variant| {
            let text = |time: Option<Duration>, sign: &str| {
                time.map_or("-".to_owned(), |time| format!("{sign}{time}"))
            };
            let [low, median, high] = [0.05, 0.5, 0.95].map(|p| text(variant.percentile(p), ""));
            let figures =
                [text(variant.mean(), ""), text(variant.margin(), "±"), low, median, high];
            cells(variant.values, figures, count(variant.misses, ""), count(variant.unfinished, ""))
        }));
        let shown = if total > ROWS_SHOWN {
            format!("; the best {}", variants.len())
        } else {
            String::new()
        };
        writeln!(f, "{} of {}{shown}", count(self.rows.len(), "run"), count(total, "variant"))?;
        table(f, &"r".repeat(rows[0].len()), &rows)?;
        for axis in idle {
            writeln!(
                f,
                "warning: {} makes no difference to the {}",
                shorten(&self.axes[axis], 60),
                self.aim()
            )?;
        }
        best.map_or(Ok(()), |best| writeln!(f, "{best}"))
    }
}
