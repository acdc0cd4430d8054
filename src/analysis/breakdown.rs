//! The critical path and the device's idle time, summed by cause.

use std::cmp::Reverse;
use std::fmt;

use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;
use serde::Serialize;

use super::path::{At, Part, Segment, Walker};
use crate::input::{grouped, shorten};
use crate::report::{Ns, bar, percent, table};
use crate::trace::Trace;

/// Time by part, and within each part by label; both largest first.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub(crate) struct Breakdown(pub Vec<PartTotal>);

#[derive(Clone, Debug, Serialize)]
pub(crate) struct PartTotal {
    pub part: Part,
    pub duration_ns: Ns,
    pub labels: Vec<LabelTotal>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct LabelTotal {
    pub label: String,
    pub duration_ns: Ns,
}

impl Breakdown {
    pub fn new<'t>(entries: impl IntoIterator<Item = (Part, &'t str, Duration)>) -> Self {
        let mut totals = HashMap::<(Part, &str), Duration>::default();
        entries
            .into_iter()
            .for_each(|(part, label, time)| *totals.entry((part, label)).or_default() += time);
        let mut totals: Vec<_> = totals.into_iter().collect();
        totals.sort_unstable_by_key(|&((part, label), time)| (part, Reverse(time), label));
        let parts = totals.chunk_by(|a, b| a.0.0 == b.0.0).map(|entries| PartTotal {
            part: entries[0].0.0,
            duration_ns: Ns(entries.iter().map(|(_, time)| *time).sum()),
            labels: entries
                .iter()
                .map(|&((_, label), time)| LabelTotal {
                    label: label.to_owned(),
                    duration_ns: Ns(time),
                })
                .collect(),
        });
        let mut parts: Vec<_> = parts.collect();
        parts.sort_by_key(|total| Reverse(total.duration_ns));
        Self(parts)
    }

    pub fn total(&self) -> Duration {
        self.0.iter().map(|total| total.duration_ns.0).sum()
    }

    pub fn of(&self, part: Part) -> Option<&PartTotal> {
        self.0.iter().find(|total| total.part == part)
    }

    pub fn write(&self, f: &mut impl fmt::Write, whole: Duration) -> fmt::Result {
        let rows = self.0.iter().map(|PartTotal { part, duration_ns: Ns(time), labels }| {
            let shown = labels.iter().take(2).map(|one| match labels.len() {
                1 => shorten(&one.label, 40),
                _ => format!(
                    "{} {}",
                    shorten(&one.label, 20),
                    percent(one.duration_ns.0.fraction_of(whole))
                ),
            });
            let more = (labels.len() > 2).then(|| format!("+{}", grouped(labels.len() - 2)));
            let fraction = time.fraction_of(whole);
            vec![
                part.to_string(),
                bar(fraction),
                percent(fraction),
                time.to_string(),
                shown.chain(more).collect::<Vec<_>>().join(", "),
            ]
        });
        table(f, "llrrl", &rows.collect::<Vec<_>>())
    }
}

/// For each stretch with no kernel or transfer running: what kept the next one from starting. A lead-in is not idle.
pub(crate) fn idle_causes(trace: &Trace, lead_in: Time) -> Breakdown {
    let mut starters = HashMap::<Time, _>::default();
    for command in trace.commands().rev() {
        starters.extend(command.busy_intervals().map(|(start, _)| (start, command.id())));
    }
    let (mut walker, gaps) = (Walker::new(trace), trace.device_working().gaps(trace.end));
    let last = walker.last();
    let segments = gaps.spans().iter().filter(|gap| gap.1 > lead_in).flat_map(|&(start, end)| {
        walker.walk(
            starters.get(&end).filter(|_| end < trace.end).map_or(last, |&id| At::Command(id)),
            start.max(lead_in),
            end,
        )
    });
    // While the host sits on a command, that is why the device is idle, whatever the host is doing.
    let cause = |segment: &Segment<'_>| {
        if segment.part == Part::FlushWait { segment.part } else { segment.activity }
    };
    Breakdown::new(segments.map(|segment| (cause(&segment), segment.label, segment.duration())))
}
