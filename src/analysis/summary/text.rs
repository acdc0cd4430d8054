//! The summary as `cmdsim run` prints it.

use std::fmt;

use super::{Longest, LowerBounds, Overlap, Summary};
use crate::analysis::overlap::Serialised;
use crate::analysis::parboil::seconds;
use crate::analysis::response::LoopFigures;
use crate::input::{count, grouped, printable, shorten};
use crate::report::{Ns, bar, paragraph, percent, table};
use crate::trace::Outcome;

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (makespan, span) = (self.figures.makespan_ns.0, self.figures.device_span_ns.0);
        let verdict = match self.figures.status {
            Outcome::Finished => "finished".to_owned(),
            Outcome::Failed => format!("{} failed", grouped(self.failed_commands)),
            Outcome::Deadlock => "DEADLOCK".to_owned(),
            Outcome::Stopped => "stopped".to_owned(),
        };
        let (name, device) = (shorten(&self.name, 60), printable(&self.device_name));
        let commands = count(self.commands, "command");
        writeln!(f, "{name} on {device}: {commands}, {verdict}")?;
        writeln!(f, "Makespan {makespan}, device span {span}")?;
        if !self.draws.is_empty() {
            const SHOWN: usize = 12;
            let shown = self
                .draws
                .iter()
                .take(SHOWN)
                .map(|(name, value)| format!("{name}={}", value.as_str().unwrap_or_default()));
            let more = if self.draws.len() > SHOWN { "; --json has them all" } else { "" };
            paragraph(f, "Drawn: ", &(shown.collect::<Vec<_>>().join(", ") + more))?;
        }
        if !makespan.is_zero() {
            self.write_load(f)?;
            self.ranks.write(f)?;
            if self.gpus == 1 {
                self.shares.write(f)?;
            }
        }
        if !self.longest.is_empty() {
            let row = |one: &Longest| {
                let title = shorten(one.label.as_ref().unwrap_or(&one.name), 48);
                vec![
                    one.duration_ns.0.to_string(),
                    title,
                    format!(
                        "{} on {}{}",
                        one.kind,
                        shorten(&one.queue, 24),
                        if one.unfinished { ", still running" } else { "" }
                    ),
                ]
            };
            writeln!(f, "\nLongest")?;
            table(f, "rll", &self.longest.iter().map(row).collect::<Vec<_>>())?;
        }
        if !self.not_overlapped.is_empty() {
            writeln!(f, "\nWhy kernels on separate queues did not overlap")?;
        }
        for Serialised { kernels, example, .. } in self.not_overlapped.iter().take(3) {
            let others = if *kernels > 1 {
                format!("; likewise {}", count(kernels - 1, "other"))
            } else {
                String::new()
            };
            paragraph(f, "  - ", &format!("{example}{others}"))?;
        }
        LoopFigures::write(f, &self.loops, self.warm_up_ns.unwrap_or_default().0)?;
        if let Some(timers) = &self.timers {
            writeln!(
                f,
                "\n{timers}Exact host/device overlap: {} (Parboil's above is an estimate)",
                seconds(timers.exact_overlap())
            )?;
        }
        f.write_str(if self.warnings.is_empty() { "" } else { "\n" })?;
        self.warnings.iter().try_for_each(|warning| paragraph(f, "warning: ", warning))
    }
}

impl Summary {
    fn write_load(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |name: &str, Ns(busy): Ns, note: String| {
            let fraction = busy.fraction_of(self.figures.makespan_ns.0);
            vec![name.to_owned(), bar(fraction), percent(fraction), busy.to_string(), note]
        };
        let mut rows = vec![row("host", self.host_busy_ns, String::new())];
        rows.extend(self.engines.iter().map(|engine| {
            let occupancy = Some(self.shares.occupancy_pct)
                .filter(|&pct| pct > 0.0 && engine.name == "compute");
            let occupancy = occupancy
                .map(|pct| format!(", occupancy {}", percent(pct / 100.0)))
                .unwrap_or_default();
            let has_exchanges =
                self.gpus > 1 && self.communication.is_some() && engine.name == "compute";
            let with = if has_exchanges { ", exchanges and their waits too" } else { "" };
            row(engine.name, engine.busy_ns, count(engine.commands, "command") + with + &occupancy)
        }));
        rows.extend(self.communication.map(|own| {
            row(
                "communication",
                own.busy_ns,
                format!("{}, {} exposed", count(own.commands, "command"), own.exposed_ns.0),
            )
        }));
        writeln!(f, "\nBusy{}", if self.gpus > 1 { ", as the mean of the GPUs" } else { "" })?;
        table(f, "llrrl", &rows)?;

        let Overlap { kernels_ns, kernels_and_transfers_ns, host_and_device_ns } = self.overlap;
        let pairs = [
            ("kernels with kernels", kernels_ns),
            ("kernels with transfers", kernels_and_transfers_ns),
            ("host with device", host_and_device_ns),
        ];
        let pairs = pairs.iter().filter(|(_, time)| !time.0.is_zero());
        let text: Vec<_> = pairs.map(|(pair, time)| format!("{pair} {}", time.0)).collect();
        paragraph(
            f,
            "Overlap: ",
            &if text.is_empty() { "none".to_owned() } else { text.join(", ") },
        )?;
        let LowerBounds { longest_path_ns: Ns(path), work_over_capacity_ns: Ns(work) } =
            self.lower_bounds;
        if self.is_task_graph
            && self.figures.status == Outcome::Finished
            && !path.max(work).is_zero()
        {
            let ratio = self.figures.makespan_ns.0.fraction_of(path.max(work));
            writeln!(
                f,
                "Lower bounds: longest path {path}, work over capacity {work}; the makespan is {ratio:.2}× the larger"
            )?;
        }
        Ok(())
    }
}
