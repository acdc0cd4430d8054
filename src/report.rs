//! Pieces shared by the text and JSON forms of every report.

use std::fmt;

use cmdsim_sim::{Duration, Time};
use serde::{Serialize, Serializer};
use unicode_width::UnicodeWidthStr;

use crate::input::grouped;

/// A time in a machine-readable output: nanoseconds, with a fraction only if there is one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ns(pub Duration);

impl From<Time> for Ns {
    fn from(time: Time) -> Self {
        Self(time.elapsed())
    }
}

impl Serialize for Ns {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.as_ps() % 1_000 {
            0 => serializer.serialize_u64(self.0.as_ns()),
            _ => serializer.serialize_f64(self.0.as_ns_f64()),
        }
    }
}

impl fmt::Display for Ns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_ps() % 1_000 {
            0 => write!(f, "{}", self.0.as_ns()),
            ps => write!(f, "{}.{}", self.0.as_ns(), format!("{ps:03}").trim_end_matches('0')),
        }
    }
}

/// By how much a time has grown. Machines read it in nanoseconds, and people with its sign and a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TimeChange {
    pub ps: i64,
}

impl TimeChange {
    pub fn between(before: Duration, after: Duration) -> Self {
        Self { ps: after.as_ps() as i64 - before.as_ps() as i64 }
    }

    pub fn as_ns_f64(self) -> f64 {
        self.ps as f64 / 1e3
    }
}

impl Serialize for TimeChange {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.ps % 1_000 {
            0 => serializer.serialize_i64(self.ps / 1_000),
            _ => serializer.serialize_f64(self.as_ns_f64()),
        }
    }
}

impl fmt::Display for TimeChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.ps < 0 { '-' } else { '+' };
        write!(f, "{sign}{}", Duration::from_ps(self.ps.unsigned_abs()))
    }
}

/// Whole percents, but never 0% or 100% for what is merely close to them.
pub(crate) fn percent(fraction: f64) -> String {
    match fraction * 100.0 {
        p if p > 0.0 && p < 0.1 => "<0.1%".to_owned(),
        p if p > 99.9 && p < 100.0 => ">99.9%".to_owned(),
        p if (p > 0.0 && p < 1.0) || (p > 99.0 && p < 100.0) => format!("{p:.1}%"),
        p => format!("{p:.0}%"),
    }
}

pub(crate) fn bar(fraction: f64) -> String {
    const CELLS: usize = 20;
    let full = ((fraction * CELLS as f64).round() as usize).min(CELLS);
    "█".repeat(full) + &"░".repeat(CELLS - full)
}

/// A table of a report that a page shows too.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct ReportTable {
    pub title: String,
    /// A letter for each column: `l` or `r`.
    pub align: &'static str,
    /// Whether the first row names the columns.
    pub has_headings: bool,
    pub rows: Vec<Vec<String>>,
}

impl ReportTable {
    pub fn write(&self, f: &mut impl fmt::Write) -> fmt::Result {
        writeln!(f, "{}", self.title)?;
        table(f, self.align, &self.rows)
    }
}

/// Indented columns. `align` has a letter for each: `l` or `r`.
pub(crate) fn table(f: &mut impl fmt::Write, align: &str, rows: &[Vec<String>]) -> fmt::Result {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max()
    };
    let widths: Vec<usize> = (0..align.len()).map(|column| width(column).unwrap_or(0)).collect();
    for row in rows {
        let mut line = String::new();
        for ((cell, width), side) in
            row.iter().zip(&widths).zip(align.chars()).filter(|((_, w), _)| **w > 0)
        {
            let padding = " ".repeat(width - cell.width());
            line += &if side == 'r' {
                format!("  {padding}{cell}")
            } else {
                format!("  {cell}{padding}")
            };
        }
        writeln!(f, "{}", line.trim_end())?;
    }
    Ok(())
}

/// The line under a table that leaves out so many rows.
pub(crate) fn omitted(f: &mut impl fmt::Write, rows: usize) -> fmt::Result {
    match rows {
        0 => Ok(()),
        _ => writeln!(f, "  and {} more; --json has them all", grouped(rows)),
    }
}

/// Breaks text into lines that `fits` accepts.
pub(crate) fn wrap(text: &str, fits: impl Fn(&str) -> bool) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    // A figure stays with its unit.
    let text = ["ps", "ns", "µs", "ms"].iter().fold(text.to_owned(), |text, unit| {
        text.replace(&format!(" {unit}"), &format!("\0{unit}"))
    });
    for word in text.split(' ').map(|word| word.replace('\0', " ")) {
        match lines.last_mut().filter(|line| fits(&format!("{line} {word}"))) {
            Some(line) => *line = format!("{line} {word}"),
            None => lines.push(word),
        }
    }
    lines
}

/// A paragraph for the terminal, whose first line starts with `lead` and the rest under its text.
pub(crate) fn paragraph(f: &mut impl fmt::Write, lead: &str, text: &str) -> fmt::Result {
    const COLUMNS: usize = 100;
    for (position, line) in
        wrap(text, |line| lead.width() + line.width() <= COLUMNS).iter().enumerate()
    {
        writeln!(f, "{:1$}{line}", if position == 0 { lead } else { "" }, lead.width())?;
    }
    Ok(())
}

pub(crate) fn json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("reports hold only text and numbers")
}
