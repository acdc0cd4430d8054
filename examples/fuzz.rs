//! Feeds damaged copies of sample files to a reader, and simulates and reports on whatever it accepts:
//! `cargo run --example fuzz scenario 300 scenarios/*.ron`. The other readers are `device`, `csv`,
//! `trace`, `ranks`, `sqlite`, `witness` and `nccl`. Samples are plain text, which for `sqlite` is a dump as SQL.
//! For `ranks` they are the traces of one job, and a `witness` is one of `scenarios/explore/five-tasks.ron`.
//! It keeps one input
//! for each place that panics, and any that hangs.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::Path;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, io, panic, thread};

use cmdsim::hardware::Calibration;
use cmdsim::{Chart, Comparison, Device, Import, ImportOptions, Page, Scenario, Timeline};
use rand::RngExt;
use rand::seq::IndexedRandom;
use regex::Regex;

type Reader = fn(&Path) -> Result<(), cmdsim::Error>;

const PATIENCE: Duration = Duration::from_secs(120);
const QUICK: Duration = Duration::from_millis(10);
const NUMBERS: &str = "0 1 -1 2 7 0.5 1e-9 1e300 NaN inf 255 65536 2147483648 4294967295 4294967296 \
    9223372036854775807 -9223372036854775808 18446744073709551615 18446744073709551616";
const MARKS: &str = "{ } ( ) [ ] \" \\ # % / * - + , . : é 図 \u{202e} \u{0} \u{1b}";
const EXPLORED: &str = include_str!("../scenarios/explore/five-tasks.ron");
const WORKLOAD: &str = include_str!("../scenarios/blur.ron");

fn report(scenario: &Scenario) -> Result<(), cmdsim::Error> {
    // A valid scenario can take minutes, so it is run further and further while that stays quick.
    for ns in (5..=15).step_by(2).map(|digits| 10u64.pow(digits)) {
        let start = Instant::now();
        scenario.with_time_limit(cmdsim::Duration::from_ns(ns)).run()?;
        if start.elapsed() > QUICK {
            return Ok(());
        }
    }
    let start = Instant::now();
    let trace = scenario.run()?;
    let summary = trace.summary();
    _ = (summary.to_string(), summary.to_json());
    if trace.commands().len() <= 200 && start.elapsed() < QUICK {
        _ = (
            trace.write_csv(io::sink()),
            trace.write_perfetto(io::sink()),
            trace.write_dot(io::sink()),
        );
        _ = (
            Chart::timeline(&trace, ..).to_svg(),
            scenario.explain().map(|own| (own.to_string(), Page::new(&own, ..).to_html()))?,
            scenario.check()?,
        );
        // The unit view keeps every wave.
        let mut kernels = trace.commands().flat_map(|command| command.kernel_info());
        if kernels.all(|kernel| kernel.thread_space[2] < 10_000) {
            Chart::units(&scenario.with_details().run()?, ..)?.to_svg();
        }
    }
    Ok(())
}

fn reader(name: &str) -> Option<Reader> {
    Some(match name {
        "scenario" => |path| report(&Scenario::load(path)?),
        "device" => |path| report(&WORKLOAD.parse::<Scenario>()?.with_device(Device::load(path)?)),
        "trace" | "sqlite" => {
            |path| report(Import::load(path, &ImportOptions::default())?.scenario())
        }
        "ranks" => |path| {
            let folder = path.parent().unwrap_or(path);
            report(Import::load(folder, &ImportOptions::default())?.scenario())
        },
        "witness" => |path| {
            let witness = fs::read_to_string(path).unwrap_or_default().parse()?;
            report(&EXPLORED.parse::<Scenario>()?.with_witness(&witness)?)
        },
        "nccl" => |path| {
            let folder = path.parent().unwrap_or(path);
            Calibration::from_folder(folder, |_, _| {}).map(|own| drop(own.to_ron()))
        },
        "csv" => |path| {
            let comparison = Comparison::new(Timeline::load(path)?, Timeline::load(path)?)?;
            _ = (comparison.to_string(), Chart::comparison(&comparison, ..).to_svg());
            Ok(())
        },
        _ => return None,
    })
}

/// Most changes swap a number or a word for another, so that the file still parses.
fn damage(samples: &[Vec<&str>], rng: &mut impl RngExt) -> Option<String> {
    let is_number = |token: &&str| token.starts_with(|c: char| c.is_ascii_digit());
    let is_word = |token: &&str| token.starts_with(char::is_alphabetic);
    let [numbers, marks] = [NUMBERS, MARKS].map(|list| list.split(' ').collect::<Vec<_>>());
    let mut tokens = samples.choose(rng)?.clone();
    for _ in 0..rng.random_range(1..=4 + tokens.len() / 2_000) {
        let at = rng.random_range(0..tokens.len().max(1));
        let stretch = at..tokens.len().min(at + rng.random_range(1..30));
        match rng.random_range(0..16) {
            0 => _ = tokens.drain(stretch),
            1 => _ = tokens.splice(at..at, tokens[stretch].to_vec()),
            2 => tokens.insert(at, marks.choose(rng)?),
            3..7 => {
                let word = tokens.iter().skip(rng.random_range(0..=at)).copied().find(is_word)?;
                *tokens[at..].iter_mut().find(|token| is_word(token))? = word;
            }
            _ => *tokens[at..].iter_mut().find(|token| is_number(token))? = numbers.choose(rng)?,
        }
    }
    Some(tokens.concat())
}

/// Runs those lines of `dump` that are still SQL, and half the time damages the file's bytes too.
fn write_database(path: &Path, dump: &str, rng: &mut impl RngExt) -> Result<(), Box<dyn Error>> {
    fs::write(path, "")?;
    let database = rusqlite::Connection::open(path)?;
    database.execute_batch("PRAGMA synchronous = OFF; PRAGMA page_size = 512; BEGIN")?;
    dump.lines().for_each(|statement| _ = database.execute_batch(statement));
    database.execute_batch("COMMIT")?;
    let mut bytes = fs::read(path)?;
    for _ in 0..rng.random_range(-4..5).min(bytes.len() as i64) {
        let at = rng.random_range(0..bytes.len());
        bytes[at] = rng.random();
    }
    Ok(fs::write(path, bytes)?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [name, seconds, files @ ..] = &arguments[..] else {
        return Err("usage: fuzz READER SECONDS SAMPLE...".into());
    };
    let read = reader(name)
        .ok_or("the readers are scenario, device, csv, trace, ranks, sqlite, witness and nccl")?;
    let texts = files.iter().map(fs::read_to_string).collect::<Result<Vec<_>, _>>()?;
    let token = Regex::new(r"(?s)[0-9][0-9.]*|[A-Za-z_]+|\s+|.")?;
    let samples: Vec<Vec<&str>> = texts
        .iter()
        .map(|text| token.find_iter(text).map(|found| found.as_str()).collect())
        .collect();

    let folder = tempfile::tempdir()?.keep();
    let input = folder.join(match name.as_str() {
        "ranks" => "0.json",
        "nccl" => "input.log",
        _ => "input",
    });
    // Only the first rank is damaged.
    let damaged = if name == "ranks" { 1 } else { samples.len() };
    for (rank, text) in texts.iter().enumerate().skip(damaged) {
        fs::write(folder.join(format!("{rank}.json")), text)?;
    }
    let places = Arc::new(Mutex::new(BTreeSet::new()));
    let (current, seen) = (input.clone(), places.clone());
    panic::set_hook(Box::new(move |info| {
        if let Ok(mut seen) = seen.lock()
            && seen.insert(info.location().map(ToString::to_string))
        {
            let kept = current.with_extension(seen.len().to_string());
            eprintln!("{}: {info} {:?}", kept.display(), fs::copy(&current, &kept).err());
        }
    }));
    let ((alive, beats), current) = (channel(), input.clone());
    thread::spawn(move || {
        let silence = std::iter::repeat_with(|| beats.recv_timeout(PATIENCE)).find_map(Result::err);
        if silence == Some(RecvTimeoutError::Timeout) {
            eprintln!("{} hangs", current.display());
            std::process::exit(1);
        }
    });

    let end = Instant::now() + Duration::from_secs(seconds.parse()?);
    let mut rng = cmdsim_sim::stream(std::process::id().into(), 0, 0);
    let (mut tried, mut accepted) = (0, 0);
    while Instant::now() < end {
        let Some(text) = damage(&samples[..damaged], &mut rng) else { continue };
        if name == "sqlite" {
            write_database(&input, &text, &mut rng)?;
        } else {
            fs::write(&input, text)?;
        }
        let outcome = panic::catch_unwind(|| read(&input).map_err(|error| error.to_string()));
        (tried, accepted) = (tried + 1, accepted + u64::from(matches!(outcome, Ok(Ok(())))));
        alive.send(())?;
    }
    println!("{name}: {tried} inputs, {accepted} of them accepted");
    if places.lock().is_ok_and(|places| places.is_empty()) {
        return Ok(fs::remove_dir_all(folder)?);
    }
    Err("some inputs panicked".into())
}
