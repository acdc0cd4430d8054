//! From a running OpenCL program to a scenario. The layer in `cmdsim-layer` logs its calls; here they become steps.

mod callbacks;
mod calls;
mod clock;
mod handover;
pub(crate) mod launch;
mod listing;
mod loops;
mod memory;
mod processes;
mod steps;
mod table;
#[cfg(test)]
mod tests;
mod timing;

use std::path::Path;
use std::sync::Arc;

use cmdsim_layer::log::{Log, Stop};
use cmdsim_sim::{Duration, Time};

use crate::analysis::compare::Comparison;
use crate::analysis::timeline::Timeline;
use crate::input::{Error, Source, count, grouped, shorten};
use crate::program::template::safe_name;
use crate::report::percent;
use crate::scenario::{Choices, Scenario};
use crate::trace::{Status, Trace};
use calls::CallLog;
use launch::ProgramEnd;
use listing::{ScenarioHead, StepListing};
use steps::{RecordedSteps, RunOutcome};
use timing::RunTimes;

/// With loops, each step has its mean times. They are kept if the replay is then off by no more than this.
const MOST_ERROR_OF_LOOPS_PCT: f64 = 1.0;
/// A program hangs if nothing has happened for this long, and for twice as long as any command took.
const STALL: Duration = Duration::from_ms(250);

/// One process's log, as read.
pub(crate) struct RecordedProcess {
    log: CallLog,
    /// When it was last known to live.
    alive: Time,
    stop: Option<Stop>,
    has_forked_user: bool,
}

/// A process as a scenario.
pub(crate) struct RecordedScenario {
    pub source: Arc<Source>,
    /// The measured times.
    pub table: String,
    /// The first says what was recorded, and how well it replays.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// The text is worth keeping even if this has failed.
    pub replay: Result<Trace, Error>,
    pub is_hung: bool,
}

impl RecordedProcess {
    /// `None` if it enqueued nothing.
    pub fn read(path: &Path) -> Result<Option<Self>, Error> {
        let bytes = std::fs::read(path)
            .map_err(|error| Error::reading(&path.display().to_string(), &error))?;
        let process = Log::read(&bytes).map(|own| {
            let (log, alive) = CallLog::read(own.entries(), own.alive);
            Self { log, alive, stop: own.stop, has_forked_user: own.has_forked_user }
        });
        Ok(process.filter(|own| own.commands() > 0 || own.has_open_calls()))
    }

    pub fn commands(&self) -> usize {
        self.log.commands().count()
    }

    /// Its program's, without a folder.
    pub fn name(&self) -> &str {
        self.log.name.rsplit('/').next().unwrap_or_default()
    }

    fn has_open_calls(&self) -> bool {
        self.log.calls.iter().any(|call| call.end.is_none())
    }

    /// For how long nothing had happened at its end, if that is long enough to be a hang.
    fn stall(&self) -> Option<Duration> {
        let (mut latest, mut longest) = (Time::ZERO, Duration::ZERO);
        for (_, call, command) in self.log.commands() {
            latest = latest.max(command.seen.map_or(call.begin, |(_, at)| at));
            let ran = command
                .stamps
                .filter(|own| own.started != 0)
                .map(|own| own.ended.saturating_sub(own.started));
            longest = longest.max(Duration::from_ns(ran.unwrap_or(0).min(Duration::LIMIT.as_ns())));
        }
        let open =
            self.log.calls.iter().filter(|call| call.end.is_none()).map(|call| call.begin).max();
        let is_waiting = open.is_some()
            || self.log.commands().any(|(.., own)| own.has_event() && !own.status().is_done());
        let idle = self.alive.since(latest.max(open.unwrap_or_default()));
        (is_waiting && self.stop.is_none() && idle >= STALL.max(longest.times(2))).then_some(idle)
    }

    /// `file` is the name that its text will have.
    pub fn to_scenario(
        &self,
        file: &str,
        end: ProgramEnd,
        with_loops: bool,
    ) -> Result<RecordedScenario, Error> {
        let stall = self.stall().filter(|_| !matches!(end, ProgramEnd::Exited(0)));
        let is_cut_short =
            stall.is_none() && (self.stop.is_some() || !matches!(end, ProgramEnd::Exited(_)));
        let (log, times) = (&self.log, RunTimes::new(&self.log, self.alive, stall.is_some()));
        let outcome = match stall {
            Some(_) => RunOutcome::Hung,
            None if is_cut_short || self.has_open_calls() || self.unfinished().is_some() => {
                RunOutcome::LeftUndone
            }
            None => RunOutcome::Complete,
        };
        let steps = RecordedSteps::new(log, &times, outcome);
        let caveats = self.caveats(stall, is_cut_short, &times, &steps);
        let mut unchecked =
            log.memory.unchecked(log.commands().map(|(.., own)| (own.title(), &own.uses[..])));
        unchecked.extend(callbacks::ran_unflushed(log));
        let name = safe_name(self.name());
        let head = ScenarioHead { name: &name, caveats: &caveats, unchecked: &unchecked };

        let attempt = |listing: StepListing<'_>| {
            let mut text = String::new();
            listing.write(&mut text, &head, &times).expect("a string takes any text");
            let source = Arc::new(Source { name: file.to_owned(), text });
            let table = table::measured(log, &times, &listing).expect("a vector takes any row");
            let replay = Scenario::compile(&source, Choices::default()).and_then(|own| own.run());
            let measured = Timeline::parse(&Source::of_text(file, &table))?;
            let score =
                replay.as_ref().ok().and_then(|own| Comparison::new(own.into(), measured).ok());
            let errors = score
                .filter(|own| !own.score.cut_off)
                .map(|own| [own.score.makespan_error_pct, own.score.end_error_pct]);
            let notes = self.notes(errors, listing.loops(), &times);
            let warnings = [&caveats[..], &unchecked].concat();
            Ok::<_, Error>((
                errors,
                RecordedScenario {
                    source,
                    table,
                    notes,
                    warnings,
                    replay,
                    is_hung: stall.is_some(),
                },
            ))
        };
        let looped = StepListing::new(log, &steps, with_loops);
        let has_loops = looped.loops() > 0;
        match attempt(looped)? {
            (Some(errors), own) if errors.iter().all(|&own| own <= MOST_ERROR_OF_LOOPS_PCT) => {
                Ok(own)
            }
            (None, own) if own.replay.is_ok() => Ok(own),
            (_, own) if !has_loops => Ok(own),
            (errors, rejected) => {
                // Only one is ever in memory.
                drop(rejected);
                let (_, mut flat) = attempt(StepListing::new(log, &steps, false))?;
                flat.notes.push(match errors {
                    Some([makespan, ends]) => format!(
                        "wrote no loops, since with them the replay is {:.2}% off",
                        makespan.max(ends)
                    ),
                    None => "wrote no loops, since it cannot be replayed with them".to_owned(),
                });
                Ok(flat)
            }
        }
    }

    fn notes(&self, errors: Option<[f64; 2]>, loops: usize, times: &RunTimes<'_>) -> Vec<String> {
        let log = &self.log;
        let threads = log.callers.values().filter(|registration| registration.is_none()).count();
        let mut first = format!(
            "recorded {} on {} from {} of {}",
            count(self.commands(), "command"),
            count(log.queues.len(), "queue"),
            count(threads, "thread"),
            shorten(self.name(), 60)
        );
        first.extend(errors.map(|[makespan, ends]| {
            format!("; replay error {makespan:.2}% in makespan, {ends:.2}% in ends")
        }));
        let notes = [
            Some(first),
            (loops > 0).then(|| format!("wrote {} with mean times; --flat keeps each pass", count(loops, "loop"))),
            (log.refused > 0).then(|| format!("left out {} that returned an error", count(log.refused, "call"))),
            times.flushes_on_demand.then(|| "the driver started nothing until it was flushed, so the scenario has `flush: OnDemand`".to_owned()),
        ];
        notes.into_iter().flatten().collect()
    }

    /// Such as `2 started (blur.7 first), 1 queued (blur.9)`.
    fn unfinished(&self) -> Option<String> {
        let of_stage = |stage: Status| {
            let mut all =
                self.log.commands().filter(|(.., own)| own.has_event() && own.status() == stage);
            let (first, others) = (all.next()?.2.name(), all.count());
            Some(format!(
                "{} {stage} ({}{})",
                grouped(others + 1),
                shorten(&first, 60),
                if others > 0 { " first" } else { "" }
            ))
        };
        Some(
            Vec::from_iter(
                [Status::Started, Status::Flushed, Status::Queued].into_iter().filter_map(of_stage),
            )
            .join(", "),
        )
        .filter(|own| !own.is_empty())
    }

    fn caveats(
        &self,
        stall: Option<Duration>,
        is_cut_short: bool,
        times: &RunTimes<'_>,
        steps: &RecordedSteps,
    ) -> Vec<String> {
        let log = &self.log;
        let ending = match (stall, self.stop) {
            (Some(idle), _) => Some(format!("The program was stopped after {idle} without progress, which is taken for a hang.")),
            (_, Some(Stop::Limit)) => Some("Only the start of the program was recorded, so any later race or hang is not seen; raise --max-commands.".to_owned()),
            (_, Some(Stop::DiskFull)) => Some("The log could not be written on, so only the start of the program was recorded; set TMPDIR to a folder with room.".to_owned()),
            (_, Some(Stop::Fault)) => Some("The layer failed, so only the start of the program was recorded.".to_owned()),
            _ => is_cut_short.then(|| "The program did not reach its end.".to_owned()),
        };
        let guess = if stall.is_some() {
            ""
        } else {
            " Each gets the median time of those of its name that did end."
        };
        let untimed = log
            .commands()
            .filter(|(id, _, own)| {
                own.status() == Status::Finished
                    && !own.did_no_work()
                    && times.of(*id).stamps.is_none()
            })
            .count();
        let last = log.calls.iter().filter_map(|call| call.end).max().unwrap_or_default();
        let held = times.waits_for_the_device().fraction_of(last.elapsed());
        let caveats = [
            ending,
            self.unfinished().map(|own| format!("Some commands had not ended: {own}.{guess}")),
            (stall.is_some() && !self.has_open_calls()).then(|| "No thread was in an OpenCL call, so it may wait for a callback or a lock.".to_owned()),
            (untimed > 0).then(|| format!("There are no times for {}, which are taken to last until they were seen to have ended.", count(untimed, "command"))),
            (held >= 0.05).then(|| format!("For {} of the run, commands that were ready waited while others ran. That stays as latency, which no what-if shrinks.", percent(held))),
            (steps.blocked_in_callbacks > 0).then(|| format!("Callbacks made {}, which OpenCL leaves undefined; that time counts as host work.", count(steps.blocked_in_callbacks, "blocking call"))),
            log.extensions.first().map(|own| format!("The program looked up {}, and commands of extensions are not recorded.", shorten(own, 60))),
            (log.foreign_events > 0).then(|| format!("Waits for events that no recorded call made are left out, {} in all.", grouped(log.foreign_events))),
            self.has_forked_user.then(|| "A child that was forked went on using OpenCL, and its calls are not recorded.".to_owned()),
        ];
        caveats.into_iter().flatten().collect()
    }
}
