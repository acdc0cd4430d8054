//! Flags that do not come from this process's command line, and the values that several flags take.

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use cmdsim_sim::Duration;
use cmdsim_sim::units::UnitError;

use crate::input::Error;

fn command_of<A: Args>() -> Command {
    A::augment_args(Command::new("options").no_binary_name(true).disable_help_flag(true))
}

fn refusal(error: clap::Error) -> Error {
    let text = error.to_string();
    let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    Error::input(cause.lines().map(str::trim).collect::<Vec<_>>().join(" "))
}

/// Reads them as the command would.
pub fn parse_flags<A: Args + FromArgMatches>(flags: &[String]) -> Result<A, Error> {
    let given = command_of::<A>().try_get_matches_from(flags);
    given.and_then(|given| A::from_arg_matches(&given)).map_err(refusal)
}

/// The same flags, each as one word: `--name=value` or `--name`.
pub fn normalise_flags<A: Args>(flags: &[String]) -> Result<Vec<String>, Error> {
    Ok(given_flags::<A>(&command_of::<A>().try_get_matches_from(flags).map_err(refusal)?))
}

/// Those of `A` that were given, each as one word.
pub(super) fn given_flags<A: Args>(given: &ArgMatches) -> Vec<String> {
    let mut flags = Vec::new();
    for flag in command_of::<A>().get_arguments() {
        let (id, long) = (flag.get_id().as_str(), flag.get_long().unwrap_or_default());
        let is_given = given.value_source(id) == Some(ValueSource::CommandLine);
        for value in given.get_raw(id).into_iter().flatten().filter(|_| is_given) {
            flags.push(match flag.get_action().takes_values() {
                true => format!("--{long}={}", value.to_string_lossy()),
                false => format!("--{long}"),
            });
        }
    }
    flags
}

pub(crate) fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

/// A value whose error is one of the library's, which clap would print with a second `error:`.
pub(crate) fn parsed<T: std::str::FromStr<Err = Error>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: Error| error.first_message().to_owned())
}

/// Zero needs no unit.
pub(crate) fn time(text: &str) -> Result<Duration, UnitError> {
    if text == "0" { Ok(Duration::ZERO) } else { text.parse() }
}
