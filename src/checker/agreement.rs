//! A run against the same run of the reference simulator.

use std::error::Error;

use cmdsim_sim::Time;

use crate::reference::{self, Expected, Times};
use crate::scenario::Scenario;
use crate::trace::{Level, Trace};

/// The property that every time of a run equals that of a second, naive simulator, which shares no
/// code with the first.
///
/// That one knows only the built-in policies, and its cost grows with the square of a program's
/// length or faster: give it some hundreds of commands at most.
///
/// ```
/// use cmdsim::testing::{Coverage, agrees_with_reference, for_all};
///
/// for_all(0..100, Coverage::Everything, agrees_with_reference)?;
/// # Ok::<(), cmdsim::testing::Counterexample>(())
/// ```
pub fn agrees_with_reference(scenario: &Scenario) -> Result<(), Box<dyn Error>> {
    let (program, settings) = (&scenario.program, &scenario.settings);
    if settings.device.policy.is_some() {
        return Err("the reference simulator knows only the built-in policies; use `verify`".into());
    }
    let mut plain = scenario.clone();
    plain.settings.level = Level::Times;
    let (plain, until) = (plain.run()?, settings.until.unwrap_or(Time::MAX));
    let (spec, flush) = (&settings.device.spec, plain.flush_policy());
    let expected = reference::simulate(program, spec, flush, settings.seed, until)
        .map_err(|fault| program.error(vec![fault]))?;
    // Recording details turns off the runtime's short cuts, so both ways are checked.
    compare(&plain, &expected)?;
    compare(&scenario.with_details().run()?, &expected)
}

fn compare(trace: &Trace, expected: &Expected) -> Result<(), Box<dyn Error>> {
    let actual = &times_of(trace);
    for (command, (actual, expected)) in
        trace.commands().zip(actual.commands.iter().zip(&expected.commands))
    {
        if actual != expected
            && let Some(((field, actual), (_, expected))) = fields(actual)
                .into_iter()
                .zip(fields(expected))
                .find(|(ours, theirs)| ours != theirs)
        {
            let name = command.name();
            return Err(format!(
                "{name} has {field}: {actual}, where the reference has {expected}"
            )
            .into());
        }
    }
    if actual == expected {
        return Ok(());
    }
    let [actual, expected] =
        [actual, expected].map(|Expected { commands, callbacks, makespan }| {
            format!(
                "{} commands, callbacks at {callbacks:?} and the makespan {makespan:?}",
                commands.len()
            )
        });
    Err(format!("the run has {actual}\nThe reference gives {expected}").into())
}

fn times_of(trace: &Trace) -> Expected {
    let commands = trace.commands().map(|command| Times {
        queued: command.queued(),
        returned: command.record().returned.get(),
        flushed: command.flushed(),
        released: command.record().released.get(),
        started: command.started(),
        finished: command.finished(),
        completed: command.completed(),
        error: Some(command.status().opencl_code()).filter(|&code| code < 0),
    });
    Expected {
        commands: commands.collect(),
        callbacks: trace.firings.iter().map(|firing| firing.at).collect(),
        makespan: trace.reached_its_end().then_some(trace.end),
    }
}

fn fields(times: &Times) -> [(&'static str, String); 8] {
    let Times { queued, returned, flushed, released, started, finished, completed, error } = *times;
    let text = |time: Option<Time>| time.map_or("never".to_owned(), |time| format!("{time:?}"));
    [
        ("queued", text(Some(queued))),
        ("returned", text(returned)),
        ("flushed", text(flushed)),
        ("released", text(released)),
        ("started", text(started)),
        ("finished", text(finished)),
        ("completed", text(completed)),
        ("error", error.map_or("none".to_owned(), |code| code.to_string())),
    ]
}
