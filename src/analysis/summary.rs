//! A run at a glance, for a person and as JSON.

use std::cmp::Reverse;
use std::fmt;

use cmdsim_models::{Demand, Engine, Footprint};
use cmdsim_sim::Duration;
use serde::Serialize;
use serde_json::{Map, Value};

use super::intervals::Intervals;
use super::overlap::{Serialised, serialised};
use super::parboil::{TimerReport, seconds};
use super::report::{Ns, bar, engine_name, json, paragraph, percent, table};
use super::response::LoopFigures;
use super::warnings::warnings;
use crate::input::{count, printable, shorten};
use crate::trace::{Command, Outcome, Status, Trace};

const LONGEST_SHOWN: usize = 3;

/// The figures of a run. `Display` gives what `cmdsim run` prints.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    name: String,
    #[serde(rename = "status")]
    outcome: Outcome,
    commands: usize,
    failed_commands: usize,
    makespan_ns: Ns,
    device_span_ns: Ns,
    version: &'static str,
    seed: u64,
    device: String,
    overrides: Map<String, Value>,
    params: Map<String, Value>,
    what_ifs: Vec<String>,
    until_ns: Option<Ns>,
    host_busy_ns: Ns,
    engines: Vec<EngineUse>,
    overlap: Overlap,
    lower_bounds: LowerBounds,
    longest: Vec<Longest>,
    not_overlapped: Vec<Serialised>,
    loops: Vec<LoopFigures>,
    timers: Option<TimerReport>,
    warnings: Vec<String>,
    deadlock: Option<String>,
    #[serde(skip)]
    device_name: String,
    #[serde(skip)]
    is_task_graph: bool,
}

#[derive(Clone, Debug, Serialize)]
struct EngineUse {
    name: &'static str,
    commands: usize,
    busy_ns: Ns,
    busy_fraction: f64,
}

/// How long each pair was at work together.
#[derive(Clone, Debug, Serialize)]
struct Overlap {
    kernels_ns: Ns,
    kernels_and_transfers_ns: Ns,
    host_and_device_ns: Ns,
}

#[derive(Clone, Debug, Serialize)]
struct LowerBounds {
    longest_path_ns: Ns,
    work_over_capacity_ns: Ns,
}

#[derive(Clone, Debug, Serialize)]
struct Longest {
    name: String,
    label: Option<String>,
    kind: &'static str,
    queue: String,
    duration_ns: Ns,
}

impl Trace {
    /// Works out the run's figures.
    pub fn summary(&self) -> Summary {
        let makespan = self.makespan();
        let mut runs: [Vec<_>; 4] = Default::default();
        for command in self.commands() {
            if let (Some(engine), Some(busy)) = (command.engine(), command.busy()) {
                runs[engine as usize].push(busy);
            }
        }
        let counts = runs.each_ref().map(Vec::len);
        let busy = runs.map(Intervals::union_and_overlap);
        let engines =
            Engine::ALL.into_iter().filter(|&engine| counts[engine as usize] > 0).map(|engine| {
                let time = busy[engine as usize].0.length();
                EngineUse {
                    name: engine_name(engine, self.spec().link.engines),
                    commands: counts[engine as usize],
                    busy_ns: Ns(time),
                    busy_fraction: time.fraction_of(makespan),
                }
            });
        let engines = engines.collect();
        let [(kernels, kernel_overlap), (write, _), (read, _), (local, _)] = busy;
        let (transfers, host) = (Intervals::join(&[write, read, local]), self.host_busy());
        let overlap = Overlap {
            kernels_ns: Ns(kernel_overlap),
            kernels_and_transfers_ns: Ns(kernels.shared_with(&transfers)),
            host_and_device_ns: Ns(host.shared_with(&Intervals::join(&[kernels, transfers]))),
        };
        let pairs = |pairs: &[(String, String)]| {
            pairs.iter().map(|(k, v)| (k.clone(), v.as_str().into())).collect()
        };
        Summary {
            name: self.name().to_owned(),
            outcome: self.outcome,
            commands: self.records.len(),
            failed_commands: self.failed_commands(),
            makespan_ns: Ns(makespan),
            device_span_ns: Ns(self.device_span()),
            version: env!("CARGO_PKG_VERSION"),
            seed: self.seed,
            device: self.device.origin().to_owned(),
            overrides: pairs(&self.device.overrides),
            params: pairs(&self.program.params),
            what_ifs: self.program.what_ifs.clone(),
            until_ns: (self.outcome == Outcome::Stopped).then_some(Ns(makespan)),
            host_busy_ns: Ns(host.length()),
            engines,
            overlap,
            lower_bounds: LowerBounds {
                longest_path_ns: Ns(self.longest_paths().into_iter().max().unwrap_or_default()),
                work_over_capacity_ns: Ns(self.work_over_capacity()),
            },
            longest: self.longest_commands(),
            not_overlapped: serialised(self),
            loops: self.timed_loops().into_iter().map(Into::into).collect(),
            timers: self.timers(),
            warnings: warnings(self),
            deadlock: self.deadlock().map(|report| report.message().to_owned()),
            device_name: self.device.name().to_owned(),
            is_task_graph: self.edges.from.iter().any(|from| from.command().is_some())
                || self.program.queues.iter().any(|queue| queue.out_of_order),
        }
    }

    /// The time that the scarcest resource needs for all the work, were it never idle.
    fn work_over_capacity(&self) -> Duration {
        let units = &self.spec().units;
        let Footprint(capacity) = units.capacity();
        // In picoseconds: each resource of the units, then each copy engine.
        let mut loads = [0.0f64; 7];
        for command in self.commands().filter(|command| command.status() == Status::Finished) {
            for kernel in command.kernels() {
                let time = kernel.time.as_ps() as f64;
                for (resource, load) in loads[..capacity.len()].iter_mut().enumerate() {
                    *load += time
                        * match kernel.demand {
                            Demand::Share(share) => share.fraction(),
                            Demand::Groups(grid) => {
                                let need = f64::from(units.footprint(&grid).0[resource])
                                    * f64::from(grid.groups);
                                need / (f64::from(capacity[resource].max(1))
                                    * f64::from(units.count))
                            }
                        };
                }
            }
            if let Some(engine) = command.engine().filter(|_| command.needs_copy_engine()) {
                loads[capacity.len() + engine as usize - 1] += command.solo_time().as_ps() as f64;
            }
        }
        Duration::from_ns((loads.into_iter().fold(0.0, f64::max) / 1e3 + 1e-3) as u64)
    }

    fn longest_commands(&self) -> Vec<Longest> {
        let mut top: Vec<(Duration, Command<'_>)> = Vec::new();
        for command in self.commands() {
            let Some((start, end)) = command.busy() else { continue };
            let time = end.since(start);
            if top.get(LONGEST_SHOWN - 1).is_none_or(|(least, _)| time > *least) {
                top.push((time, command));
                top.sort_by_key(|(time, _)| Reverse(*time));
                top.truncate(LONGEST_SHOWN);
            }
        }
        let entry = |(time, command): (Duration, Command<'_>)| Longest {
            name: command.name(),
            label: command.label().map(str::to_owned),
            kind: command.kind().into(),
            queue: command.queue().to_owned(),
            duration_ns: Ns(time),
        };
        top.into_iter().map(entry).collect()
    }
}

impl Summary {
    /// What `cmdsim run --json` prints.
    pub fn to_json(&self) -> String {
        json(self)
    }

    fn write_load(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |name: &str, Ns(busy): Ns, note: String| {
            let fraction = busy.fraction_of(self.makespan_ns.0);
            vec![name.to_owned(), bar(fraction), percent(fraction), busy.to_string(), note]
        };
        let mut rows = vec![row("host", self.host_busy_ns, String::new())];
        rows.extend(
            self.engines.iter().map(|e| row(e.name, e.busy_ns, count(e.commands, "command"))),
        );
        writeln!(f, "\nBusy")?;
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
        if self.is_task_graph && self.outcome == Outcome::Finished && !path.max(work).is_zero() {
            let ratio = self.makespan_ns.0.fraction_of(path.max(work));
            writeln!(
                f,
                "Lower bounds: longest path {path}, work over capacity {work}; the makespan is {ratio:.2}× the larger"
            )?;
        }
        Ok(())
    }

    fn write_loops(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 20;
        let mut rows = vec![
            ["loop", "passes", "median", "p90", "p99", "max", "misses"].map(String::from).to_vec(),
        ];
        rows.extend(self.loops.iter().take(SHOWN).map(|timed| {
            let times = [timed.p50_ns, timed.p90_ns, timed.p99_ns, timed.max_ns]
                .map(|time| time.0.to_string());
            [
                &[shorten(&timed.name, 24), count(timed.passes, "")],
                &times[..],
                &[count(timed.misses, "")],
            ]
            .concat()
        }));
        writeln!(
            f,
            "\nResponse times{}",
            if self.loops.len() > SHOWN { " (all loops are in --json)" } else { "" }
        )?;
        table(f, "lrrrrrr", &rows)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (makespan, span) = (self.makespan_ns.0, self.device_span_ns.0);
        let verdict = match self.outcome {
            Outcome::Finished => "finished".to_owned(),
            Outcome::Failed => format!("{} failed", count(self.failed_commands, "")),
            Outcome::Deadlock => "DEADLOCK".to_owned(),
            Outcome::Stopped => "stopped".to_owned(),
        };
        let (name, device) = (shorten(&self.name, 60), printable(&self.device_name));
        let commands = count(self.commands, "command");
        writeln!(f, "{name} on {device}: {commands}, {verdict}")?;
        writeln!(f, "Makespan {makespan}, device span {span}")?;
        if !makespan.is_zero() {
            self.write_load(f)?;
        }
        if !self.longest.is_empty() {
            let row = |one: &Longest| {
                let title = shorten(one.label.as_ref().unwrap_or(&one.name), 48);
                vec![
                    one.duration_ns.0.to_string(),
                    title,
                    format!("{} on {}", one.kind, shorten(&one.queue, 24)),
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
        if !self.loops.is_empty() {
            self.write_loops(f)?;
        }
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
