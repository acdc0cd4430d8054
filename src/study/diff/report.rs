//! A diff as people and programs read it.

use std::fmt;

use cmdsim_sim::Duration;

use super::{Diff, GroupChange, GroupFigures, Presence};
use crate::input::{count, grouped, shorten};
use crate::report::{Ns, ReportTable, TimeChange, json, paragraph, percent};

const CHANGES_SHOWN: usize = 12;
/// In picoseconds. Less is only rounding.
const LEAST_PART: i64 = 1_000;

impl GroupChange {
    pub(crate) fn title(&self, columns: usize) -> String {
        let presence = match self.presence {
            Presence::Both => "",
            Presence::New => " (new)",
            Presence::Gone => " (gone)",
        };
        shorten(&self.name, columns - presence.len()) + presence
    }
}

impl Diff {
    /// Each group and its part in the change of the makespan, in nanoseconds. They add up to that change.
    /// The largest in its direction comes first, and then the others by size.
    pub fn changes_ns(&self) -> impl Iterator<Item = (&str, f64)> {
        self.changes.iter().map(|change| (change.name.as_str(), change.change_ns.as_ns_f64()))
    }

    /// What `cmdsim diff --json` prints.
    pub fn to_json(&self) -> String {
        json(self)
    }

    pub(crate) fn title(&self) -> String {
        format!("From {} to {}", self.a.name, self.b.name)
    }

    pub(crate) fn headline(&self) -> String {
        let (Ns(before), Ns(after)) = (self.a.makespan_ns, self.b.makespan_ns);
        let sign = if after < before { '-' } else { '+' };
        format!(
            "The makespan goes from {before} to {after}: {} ({sign}{})",
            self.change_ns,
            percent(before.abs_diff(after).fraction_of(before))
        )
    }

    /// The changes to list, and a label and a total for the rest.
    pub(crate) fn shown(&self) -> (Vec<&GroupChange>, Option<(String, TimeChange)>) {
        let matters = |change: &&GroupChange| {
            change.change_ns.ps.abs() >= LEAST_PART || change.presence != Presence::Both
        };
        let shown: Vec<_> = self.changes.iter().filter(matters).take(CHANGES_SHOWN).collect();
        let others = self.changes.iter().filter(matters).count() - shown.len();
        let rest = TimeChange {
            ps: self.change_ns.ps - shown.iter().map(|change| change.change_ns.ps).sum::<i64>(),
        };
        (shown, (others > 0).then(|| (count(others, "smaller change"), rest)))
    }

    /// With names of at most so many columns.
    pub(crate) fn table(&self, columns: usize) -> ReportTable {
        let (shown, others) = self.shown();
        let mut rows = vec![
            ["part", &self.by.to_string(), "commands", "GPU time", "host time"]
                .map(str::to_owned)
                .to_vec(),
        ];
        for change in &shown {
            let pair = |figure: fn(GroupFigures) -> u64, show: fn(u64) -> String| {
                let sides = [change.a, change.b].map(|side| side.map(figure));
                match sides.map(|side| side.map_or("-".to_owned(), show)) {
                    _ if sides.iter().flatten().all(|&figure| figure == 0) => String::new(),
                    [a, b] if a == b => a,
                    [a, b] => format!("{a} → {b}"),
                }
            };
            let time = |ps| Duration::from_ps(ps).to_string();
            rows.push(vec![
                change.change_ns.to_string(),
                change.title(columns),
                pair(|side| side.commands as u64, grouped),
                pair(|side| side.gpu_ns.0.as_ps(), time),
                pair(|side| side.host_ns.0.as_ps(), time),
            ]);
        }
        rows.extend(others.map(|(name, part)| vec![part.to_string(), name]));
        ReportTable { title: String::new(), align: "rlrrr", has_headings: true, rows }
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "From {} to {}\n{}.",
            shorten(&self.a.name, 44),
            shorten(&self.b.name, 44),
            self.headline()
        )?;
        self.warnings.iter().try_for_each(|warning| paragraph(f, "warning: ", warning))?;
        let (shown, _) = self.shown();
        if shown.is_empty() {
            return writeln!(f, "Nothing is new or gone, and no change of time has a part in it.");
        }
        self.table(34).write(f)?;
        for change in shown.iter().take(3) {
            let [before, after] =
                [change.a, change.b].map(|side| side.map_or(0, |side| side.host_waits));
            let waits = (before != after)
                .then(|| format!("{} for the GPU in place of {before}", count(after, "wait")));
            let notes: Vec<_> = change.note.clone().into_iter().chain(waits).collect();
            if !notes.is_empty() {
                paragraph(
                    f,
                    "  - ",
                    &format!("{}: {}", shorten(&change.name, 40), notes.join("; ")),
                )?;
            }
        }
        Ok(())
    }
}
