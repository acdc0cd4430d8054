//! A short `--help`, which only names the options that few users need, and `--help-all`.

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, ArgAction, Command};

/// By their ids. Each is for one feature, whose page in the manual describes it.
const SPECIALISED: [&str; 19] = [
    "warm_up",
    "scale_network",
    "median_ranks",
    "ranks",
    "scale_work",
    "drop_sync",
    "remove",
    "fuse",
    "pin",
    "process",
    "height",
    "font_size",
    "no_title",
    "lanes",
    "color_by",
    "log_x",
    "log_y",
    "x_label",
    "y_label",
];

/// Fewer would save no more lines than it takes to name them.
const FEWEST_HIDDEN: usize = 4;

pub(super) fn shortened(command: Command) -> Command {
    let all = Arg::new("help-all").long("help-all").action(ArgAction::HelpLong).help_heading(None);
    command.arg(all.clone().hide(true)).mut_subcommands(|own| {
        let is_specialised = |arg: &Arg| SPECIALISED.contains(&arg.get_id().as_str());
        let flags = own.get_arguments().filter(|arg| is_specialised(arg)).filter_map(Arg::get_long);
        let flags = Vec::from_iter(flags.map(|flag| format!("--{flag}")));
        if flags.len() < FEWEST_HIDDEN {
            return own.arg(all.clone().hide(true));
        }
        let examples = own.get_after_help().map(ToString::to_string).unwrap_or_default();
        let help = Arg::new("help")
            .short('h')
            .long("help")
            .action(ArgAction::HelpShort)
            .help_heading(None);
        own.disable_help_flag(true)
            .arg(help.help("Print help"))
            .arg(all.clone().help("Print help with every option"))
            .mut_args(|arg| {
                let is_hidden = is_specialised(&arg);
                arg.hide_short_help(is_hidden)
            })
            .after_help(format!(
                "More options, which --help-all describes: {}\n\n{examples}",
                flags.join(", ")
            ))
            .after_long_help(examples)
    })
}

/// A shell turns `traces/*.json` into several files, of which the second is refused.
pub(super) fn with_folder_tip(mut error: clap::Error) -> clap::Error {
    if let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidArg)
        && error.kind() == ErrorKind::UnknownArgument
        && [".json", ".sqlite"].iter().any(|ending| word.trim_end_matches(".gz").ends_with(ending))
    {
        let tip = "to take the traces of all ranks together, give the folder that holds them";
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}
