//! Submitting this very sweep to Slurm: an array of shards, and a job that merges them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Invocation, terminal};
use crate::input::{Error, ErrorKind, count, printable};
use crate::study::sweep::Sweep;

/// An option of `sbatch`, by its letter and its name.
type SbatchOption = (&'static str, &'static str);

const ARRAY: SbatchOption = ("-a", "--array");
const DEPENDENCY: SbatchOption = ("-d", "--dependency");

fn folder(table: &Path) -> PathBuf {
    table.with_extension("shards")
}

pub(super) fn shard_path(table: &Path, index: usize) -> PathBuf {
    folder(table).join(format!("{index}.csv"))
}

fn failure(message: String) -> Error {
    Error::of(ErrorKind::Io, message)
}

/// Each word quoted, so that the job's shell takes it as text.
fn shell_line(words: impl IntoIterator<Item = impl Into<OsString>>) -> Result<String, Error> {
    let words = words.into_iter().map(|word| word.into().into_string().ok());
    let line = words
        .collect::<Option<Vec<_>>>()
        .and_then(|words| shlex::try_join(words.iter().map(String::as_str)).ok());
    line.ok_or_else(|| Error::input("paths given to Slurm must be UTF-8 text"))
}

/// The user's options without one, and its last value. sbatch takes the start of a name too, and a value in the
/// same word or the next.
fn without(options: &[String], (letter, name): SbatchOption) -> (Vec<String>, Option<&str>) {
    let (mut kept, mut value, mut words) = (Vec::new(), None, options.iter());
    while let Some(word) = words.next() {
        let (head, tail) = word.split_once('=').unwrap_or((word, ""));
        let is_named = head.len() > "--a".len() && name.starts_with(head);
        if word == letter || is_named && head == word {
            value = words.next().map(String::as_str);
        } else if let Some(attached) = word.strip_prefix(letter).or(is_named.then_some(tail)) {
            value = Some(attached);
        } else {
            kept.push(word.clone());
        }
    }
    (kept, value)
}

/// The most tasks in one array, if the cluster tells.
fn largest_array() -> Option<usize> {
    let output =
        Command::new("scontrol").args(["show", "config"]).stdin(Stdio::null()).output().ok()?;
    let limit = regex::Regex::new(r"(?i)\b(?:MaxArraySize|max_array_tasks)\s*=\s*(\d+)").ok()?;
    let config = String::from_utf8_lossy(&output.stdout);
    limit.captures_iter(&config).filter_map(|found| found[1].parse().ok()).min()
}

/// Runs cmdsim with these arguments in the present folder, and returns the job's id. Of two like options, the
/// later counts.
fn sbatch(options: &[String], invocation: &Invocation, arguments: &str) -> Result<String, Error> {
    let lost = |error| failure(format!("cannot tell where cmdsim is running: {error}"));
    let folder = shell_line([std::env::current_dir().map_err(lost)?])?;
    let program = match &invocation.launcher {
        Some(words) => shell_line(words)?,
        None => shell_line([std::env::current_exe().map_err(lost)?])?,
    };
    let output = Command::new("sbatch")
        .args(["--parsable", "--job-name=cmdsim"])
        .args(options)
        .arg(format!("--wrap=cd {folder} && exec {program} {arguments}"))
        .env_remove("SBATCH_ARRAY_INX")
        .stdin(Stdio::null())
        .output()
        .map_err(|error| {
            failure(format!(
                "cannot run sbatch ({error}); use --slurm on a Slurm cluster, or --shard by hand"
            ))
        })?;
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    // A site's wrapper may print lines of its own, and a federation adds `;cluster`.
    let mut ids = out.lines().filter_map(|line| line.trim().split(';').next()?.parse::<u64>().ok());
    match ids.next_back() {
        Some(id) if output.status.success() => Ok(id.to_string()),
        Some(id) => {
            Err(failure(format!("job {id} was submitted, but sbatch failed: {}", err.trim())))
        }
        None if output.status.success() => {
            Err(failure(format!("sbatch gave no job id: {}", format!("{out}{err}").trim())))
        }
        None => Err(failure(format!("sbatch refused the job: {}", err.trim()))),
    }
}

/// A user's own `--array` counts on the number of shards that they asked for.
fn shard_count(asked: usize, points: usize, options: &[String]) -> Result<usize, Error> {
    if let (_, Some(array)) = without(options, ARRAY) {
        // An array is a list of ranges, each with a step after `:`, and then a throttle after `%`.
        let ranges = array.split(',').filter_map(|range| range.split([':', '%']).next());
        let mut ends =
            ranges.flat_map(|range| range.split('-')).filter_map(|end| end.parse::<usize>().ok());
        return ends.find(|&end| end >= asked).map_or(Ok(asked), |end| {
            Err(Error::input(format!(
                "--array={array} names shard {end}, but --slurm {asked} makes shards 0 to {}",
                asked - 1
            )))
        });
    }
    let shards = asked.min(points);
    match largest_array().filter(|&most| most < shards) {
        Some(0) => Err(failure(
            "this cluster allows no job arrays; run the shards by hand with --shard".to_owned(),
        )),
        Some(most) => {
            terminal::note(&format!(
                "an array on this cluster holds at most {}, so each shard is longer",
                count(most, "job")
            ));
            Ok(most)
        }
        None => Ok(shards),
    }
}

pub(super) fn submit(
    sweep: &Sweep,
    shards: usize,
    table: &Path,
    (outputs, merge_flags): (&[PathBuf], Vec<String>),
    options: &[String],
    invocation: &Invocation,
) -> Result<(), Error> {
    let (shards, folder) = (shard_count(shards, sweep.point_count(), options)?, folder(table));
    std::fs::create_dir_all(&folder)
        .map_err(|error| failure(format!("cannot write {}: {error}", folder.display())))?;
    let logs =
        std::path::absolute(&folder).unwrap_or(folder.clone()).to_string_lossy().replace('%', "%%");
    let log = |name: &str| format!("--output={logs}/{name}.log");

    // The shard comes right after the subcommand, where no `--` can make it a file name.
    let rest = shell_line(&invocation.arguments[1..])?;
    let run_shard = format!("sweep --shard \"$SLURM_ARRAY_TASK_ID/{shards}\" {rest}");
    // The folder may still hold the shards of an earlier sweep, which the hash tells apart.
    let mut merge: Vec<OsString> =
        vec!["merge".into(), format!("--inputs-hash={}", sweep.fingerprint()).into()];
    merge.extend(
        outputs.iter().map(|path| OsString::from_iter(["--output=".as_ref(), path.as_os_str()])),
    );
    merge.extend(merge_flags.into_iter().map(OsString::from));
    let merge = shell_line(merge.into_iter().chain(["--".into(), folder.clone().into()]))?;

    let array = sbatch(
        &[&[format!("--array=0-{}", shards - 1), log("%a")], options].concat(),
        invocation,
        &run_shard,
    )?;
    let (table_name, folder) = (table.to_string_lossy(), folder.to_string_lossy());
    let (table_name, folder) = (printable(&table_name), printable(&folder));
    terminal::print(format!(
        "Submitted {} as job {array}. Shards and logs go to {folder}.",
        count(shards, "shard")
    ))?;

    let shared = without(&without(options, ARRAY).0, DEPENDENCY).0;
    let own = [vec![log("merge")], shared, vec![format!("--dependency=afterany:{array}")]].concat();
    let merger = sbatch(&own, invocation, &merge).map_err(|error| {
        let cause = error.first_message();
        failure(format!("job {array} is running, but its merge is not ({cause}); when it has ended, run: cmdsim {merge}"))
    })?;
    let earlier = if table.exists() { ", which until then holds earlier results" } else { "" };
    terminal::print(format!("Job {merger} then merges them into {table_name}{earlier}."))
}
