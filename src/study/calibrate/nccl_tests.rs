//! Reads what NVIDIA's nccl-tests print.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use cmdsim_sim::Duration;
use regex::Regex;

use crate::input::folder::{has_ending, paths_in};
use crate::input::{Error, Source, count};
use crate::program::command::CommandKind;
use crate::program::exchange::GPU_LIMIT;

const ENDINGS: [&str; 3] = [".log", ".txt", ".out"];
/// Each test's name, less its underscores, and what it times.
const TESTS: [(&str, CommandKind); 6] = [
    ("allreduce", CommandKind::AllReduce),
    ("allgather", CommandKind::AllGather),
    ("reducescatter", CommandKind::ReduceScatter),
    ("alltoall", CommandKind::AllToAll),
    ("broadcast", CommandKind::Broadcast),
    ("sendrecv", CommandKind::Send),
];

// None is anchored, since srun and mpirun may put a rank before each line.
static PROGRAM: LazyLock<Regex> = LazyLock::new(|| pattern(r"([a-z_]+)_perf"));
static RANK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"#\s+Rank\s+(\d+)\s+(?:Group\s+(\d+)\s+)?Pid\s+\d+\s+on\s+(\S+)\s+device\s+\d+\s+\[\S*\]\s*(.*)",
    )
});
static DEVICES: LazyLock<Regex> = LazyLock::new(|| pattern(r"Using\s+devices"));
static HEADER: LazyLock<Regex> = LazyLock::new(|| pattern(r"#\s+size\s+count\s+type\s"));
static ROW: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:^|[\s:])([0-9]+)\s+[0-9]+\s+(?:u?int|b?float|half|double|f|fp)\w*\s(.*)")
});

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// One row of a test's table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CollectiveTime {
    pub kind: CommandKind,
    /// How many GPUs took part in each node.
    pub nodes: Vec<u32>,
    pub bytes: u64,
    /// Out of place.
    pub time: Duration,
}

/// All that some logs hold.
#[derive(Debug, Default)]
pub(super) struct NcclTests {
    pub times: Vec<CollectiveTime>,
    /// As the driver names the GPUs.
    pub gpu: Option<String>,
    /// What was left out, and why.
    pub notes: Vec<String>,
}

/// What the lines so far have said of the rows to come.
#[derive(Default)]
struct TestRun<'t> {
    program: Option<&'t str>,
    hosts: BTreeMap<&'t str, &'t str>,
    table: Option<TestTable>,
}

struct TestTable {
    kind: CommandKind,
    nodes: Vec<u32>,
    has_root: bool,
}

impl NcclTests {
    /// Reads a log, or those in a folder, and tells whether there was any.
    pub fn add(&mut self, path: &Path) -> Result<bool, Error> {
        if !path.is_dir() {
            let source = Source::read(path)?;
            if !HEADER.is_match(&source.text) {
                return Err(Error::input(format!(
                    "{} has no table of sizes and times; give what all_reduce_perf or another of the nccl-tests printed, or a folder of measurements",
                    source.name
                )));
            }
            return self.read(&source).map(|()| true);
        }
        let mut found = false;
        for file in paths_in(path)?.into_iter().filter(|file| has_ending(file, &ENDINGS)) {
            match Source::read(&file) {
                Ok(source) if HEADER.is_match(&source.text) => {
                    self.read(&source)?;
                    found = true;
                }
                _ => self.notes.push(format!("{}, which has no table to read", file.display())),
            }
        }
        Ok(found)
    }

    fn read(&mut self, source: &Source) -> Result<(), Error> {
        let (mut run, mut damaged) = (TestRun::default(), 0);
        for line in source.text.lines() {
            let fault = |cause: String| {
                let fault = source.place_of(line).fault(cause);
                source.error(vec![fault.about(line.trim())])
            };
            if let Some(rank) = RANK.captures(line) {
                let part = |index| rank.get(index).map_or("", |own| own.as_str().trim());
                if !["", "0"].contains(&part(2)) {
                    return Err(fault(
                        "several groups ran at once; run the test without NCCL_TESTS_SPLIT".into(),
                    ));
                }
                let gpu = self.gpu.get_or_insert_with(|| part(4).to_owned());
                if gpu != part(4) {
                    return Err(fault(format!(
                        "other ranks ran on {gpu}; a device file is for one kind of GPU, so give the logs of one"
                    )));
                }
                run.hosts.insert(part(1), part(3));
            } else if DEVICES.is_match(line) {
                run = TestRun { program: run.program, ..TestRun::default() };
            } else if HEADER.is_match(line) {
                run.table = run.begin_table(line, &source.name).map_err(fault)?;
                if let (None, Some(program)) = (&run.table, run.program) {
                    self.notes.push(format!("{program}_perf, which cmdsim has no step for"));
                }
            } else if let Some((table, row)) = run.table.as_ref().zip(ROW.captures(line)) {
                match table.row(&row[1], &row[2]).map_err(fault)? {
                    Some(own) if own.bytes == 0 => {}
                    Some(own) => self.times.push(own),
                    None => damaged += 1,
                }
            } else if let [only] = &Vec::from_iter(PROGRAM.captures_iter(line))[..] {
                run.program = only.get(1).map(|name| name.as_str());
            }
        }
        if damaged > 0 {
            let rows = count(damaged, "row");
            self.notes.push(format!("{rows} of {}, cut short or broken into", source.name));
        }
        Ok(())
    }
}

fn kind_named(name: &str) -> Option<CommandKind> {
    let letters = name.to_lowercase().replace(|c: char| !c.is_alphabetic(), "");
    TESTS.into_iter().find(|(test, _)| letters.contains(test)).map(|(_, kind)| kind)
}

impl TestRun<'_> {
    /// `None` for a test of something that is not simulated.
    fn begin_table(&self, header: &str, file: &str) -> Result<Option<TestTable>, String> {
        let file = Path::new(file).file_name().unwrap_or_default().to_string_lossy();
        let kind = match (kind_named(self.program.unwrap_or(&file)), self.program) {
            (Some(kind), _) => kind,
            (None, Some(_)) => return Ok(None),
            (None, None) => {
                return Err(
                    "nothing says which test this is; name the file after it, as in all_reduce.log"
                        .into(),
                );
            }
        };
        if header.contains("cputime") {
            return Err("these are the host's times; run the test without -C".into());
        }
        match self.hosts.len() {
            0 => return Err("no `Rank` lines say which GPUs ran this; give the whole log".into()),
            1 => {
                return Err(
                    "this ran on one GPU; give -g 2 or more, or build the tests with MPI=1".into(),
                );
            }
            gpus if gpus > GPU_LIMIT as usize => {
                return Err(format!("this is over the limit of {}", count(GPU_LIMIT, "GPU")));
            }
            _ => {}
        }
        let mut nodes = BTreeMap::<&str, u32>::new();
        self.hosts.values().for_each(|host| *nodes.entry(host).or_default() += 1);
        let nodes = nodes.into_values().collect();
        Ok(Some(TestTable { kind, nodes, has_root: header.contains("root") }))
    }
}

impl TestTable {
    /// `None` if it is damaged, as it is when NCCL's own messages break into it.
    fn row(&self, size: &str, rest: &str) -> Result<Option<CollectiveTime>, String> {
        let is_operation = |word: &&str| word.chars().all(|c| c.is_ascii_alphabetic());
        let words = rest.split_whitespace().skip_while(is_operation).skip(self.has_root.into());
        let figures = Vec::from_iter(words.map_while(|word| word.parse::<f64>().ok()).take(3));
        let (Ok(bytes), [micros, algorithm, bus]) = (size.parse::<u64>(), &figures[..]) else {
            return Ok(None);
        };
        // Bandwidths are printed to two decimals.
        let agrees = |printed: f64, exact: f64| (printed - exact).abs() <= 0.02 + 0.01 * exact;
        if !(0.01..1e9).contains(micros) || !agrees(*algorithm, bytes as f64 / micros / 1e3) {
            return Ok(None);
        }
        let gpus = f64::from(self.nodes.iter().sum::<u32>());
        let factor = match self.kind {
            CommandKind::AllReduce => 2.0 * (gpus - 1.0) / gpus,
            CommandKind::Broadcast | CommandKind::Send => 1.0,
            _ => (gpus - 1.0) / gpus,
        };
        if !agrees(*bus, algorithm * factor) {
            // The file may end within the figure.
            if rest.split_whitespace().last().and_then(|word| word.parse().ok()) == Some(*bus) {
                return Ok(None);
            }
            return Err(format!(
                "busbw would be {:.2} for {} on {gpus} GPUs; name the file after the test that it holds, and keep every `Rank` line",
                algorithm * factor,
                self.kind
            ));
        }
        let time = Duration::from_ns_f64(micros * 1e3);
        Ok(Some(CollectiveTime { kind: self.kind, nodes: self.nodes.clone(), bytes, time }))
    }
}
