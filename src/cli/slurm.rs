//! Submitting this very sweep to Slurm: an array of shards, and a job that merges them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::terminal;
use crate::input::{Error, ErrorKind, count, printable};

fn folder(table: &Path) -> PathBuf {
    table.with_extension("shards")
}

pub(super) fn shard_path(table: &Path, index: usize) -> PathBuf {
    folder(table).join(format!("{index}.csv"))
}

fn failure(message: String) -> Error {
    Error::of(ErrorKind::Io, message)
}

/// The arguments, each quoted, so that the job's shell takes them as text.
fn shell_line(arguments: impl IntoIterator<Item = OsString>) -> Result<String, Error> {
    let program = std::env::current_exe()
        .map_err(|error| failure(format!("cannot tell where cmdsim is installed: {error}")))?;
    let words = std::iter::once(program.into())
        .chain(arguments)
        .map(|word: OsString| word.into_string().ok());
    let line = words
        .collect::<Option<Vec<_>>>()
        .and_then(|words| shlex::try_join(words.iter().map(String::as_str)).ok());
    line.ok_or_else(|| Error::input("paths given to Slurm must be UTF-8 text"))
}

/// Returns the job's id.
fn sbatch(own: &[String], users: &[String], line: &str) -> Result<String, Error> {
    let mut command = Command::new("sbatch");
    command
        .args(["--parsable", "--job-name=cmdsim"])
        .args(own)
        .args(users)
        .arg(format!("--wrap=exec {line}"))
        .stdin(Stdio::null());
    let output = command.output().map_err(|error| {
        failure(format!(
            "cannot run sbatch ({error}); use --slurm on a Slurm cluster, or --shard by hand"
        ))
    })?;
    if !output.status.success() {
        return Err(failure(format!(
            "sbatch refused the job: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout)
        .trim()
        .split(';')
        .next()
        .unwrap_or_default()
        .to_owned())
}

pub(super) fn submit(
    shards: usize,
    table: &Path,
    outputs: &[PathBuf],
    options: &[String],
) -> Result<(), Error> {
    let folder = folder(table);
    std::fs::create_dir_all(&folder)
        .map_err(|error| failure(format!("cannot write {}: {error}", folder.display())))?;
    let log =
        |name: &str| format!("--output={}/{name}.log", folder.to_string_lossy().replace('%', "%%"));
    // The shard comes right after the subcommand, where no `--` can make it a file name.
    let arguments: Vec<_> = std::env::args_os().skip(2).collect();
    let rest = shell_line(arguments)?;
    let program = shell_line([])?;
    let sweep = format!(
        "{program} sweep --shard \"$SLURM_ARRAY_TASK_ID/{shards}\"{}",
        &rest[program.len()..]
    );
    let array = sbatch(&[format!("--array=0-{}", shards - 1), log("%a")], options, &sweep)?;

    let outputs = outputs.iter().flat_map(|path| ["--output".into(), path.into()]);
    let parts = (0..shards).map(|index| shard_path(table, index).into());
    let merge = shell_line(["merge".into()].into_iter().chain(outputs).chain(parts))?;
    let merger =
        sbatch(&[format!("--dependency=afterany:{array}"), log("merge")], options, &merge)?;
    let (table, folder) = (table.to_string_lossy(), folder.to_string_lossy());
    terminal::print(format!(
        "Submitted {} as job {array}; job {merger} then merges them into {}.\nShards and logs go to {}.",
        count(shards, "shard"),
        printable(&table),
        printable(&folder)
    ))
}
