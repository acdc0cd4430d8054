use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cmdsim::{Context, Device, Duration, Operation, QueueId, QueueOptions, Scenario, Time, Trace};

pub const TWO_QUEUES: &str = r#"queues: [(name: "a"), (name: "b")]"#;
pub const UNORDERED: &str = r#"queues: [(name: "q", order: OutOfOrder)]"#;

pub fn us(us: u64) -> Duration {
    Duration::from_us(us)
}

pub fn at(time: u64) -> Time {
    us(time).into()
}

/// A scenario from its other fields and its main thread's steps, with `key=value` device changes.
#[track_caller]
pub fn scenario(fields: &str, steps: &str, settings: &[&str]) -> Scenario {
    let comma = if fields.is_empty() { "" } else { "," };
    changed(&format!("Scenario({fields}{comma} host: [{steps}])").parse().unwrap(), settings)
}

#[track_caller]
pub fn changed(scenario: &Scenario, settings: &[&str]) -> Scenario {
    let fields = settings.iter().filter_map(|setting| setting.split_once('='));
    fields.fold(scenario.clone(), |scenario, (key, value)| {
        scenario.with_device_field(key, value).unwrap()
    })
}

/// Runs a scenario, and has the independent checker go over the trace.
#[track_caller]
pub fn checked(scenario: &Scenario) -> Trace {
    let trace = scenario.with_details().run().unwrap();
    assert_eq!(cmdsim::testing::verify(scenario, &trace), []);
    trace
}

#[track_caller]
pub fn run(fields: &str, steps: &str) -> Trace {
    run_on(fields, steps, &[])
}

#[track_caller]
pub fn run_on(fields: &str, steps: &str, settings: &[&str]) -> Trace {
    checked(&scenario(fields, steps, settings))
}

/// Each command as `name start-end` in microseconds, with its status unless it finished.
pub fn runs(trace: &Trace) -> String {
    let micros = |time: Option<Time>| {
        time.map_or(String::new(), |time| (time.elapsed().as_ns_f64() / 1e3).to_string())
    };
    let each = trace.commands().map(|command| {
        let status = command.status();
        let status =
            if status == cmdsim::Status::Finished { String::new() } else { format!(" {status:?}") };
        format!(
            "{} {}-{}{status}",
            command.name(),
            micros(command.started()),
            micros(command.finished())
        )
    });
    each.collect::<Vec<_>>().join(", ")
}

#[track_caller]
pub fn deadlock(trace: &Trace) -> String {
    trace.deadlock().expect("a deadlock").to_string()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    let squeezed = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in parts {
        assert!(text.contains(part) || squeezed.contains(part), "no {part:?} in:\n{text}");
    }
}

pub fn json(text: &str) -> serde_json::Value {
    serde_json::from_str(text).unwrap()
}

pub fn column(csv: &str, name: &str) -> Vec<String> {
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    let position = reader.headers().unwrap().iter().position(|column| column == name).unwrap();
    reader.records().map(|record| record.unwrap()[position].to_owned()).collect()
}

pub fn context(preset: &str) -> (Context, QueueId) {
    let mut context = Context::new(Device::load(preset).unwrap());
    let queue = context.create_queue(QueueOptions::new("q")).unwrap();
    (context, queue)
}

pub fn kernel(time: u64) -> Operation {
    Operation::kernel(us(time))
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn example(name: &str) -> Scenario {
    Scenario::load(root().join(format!("scenarios/{name}.ron"))).unwrap()
}

pub struct Outcome {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Outcome {
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap(), out, err }
    }
}

/// A scratch folder to run the binary in.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Arguments are split at spaces; `@` at the start of one stands for the repository.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cmdsim"));
        let argument =
            |word: &str| word.strip_prefix('@').map_or(word.into(), |path| root().join(path));
        command
            .args(arguments.split_whitespace().map(argument))
            .current_dir(self.0.path())
            .stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn cmdsim(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    /// Standard output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, arguments: &str) -> String {
        let outcome = self.cmdsim(arguments);
        assert_eq!(outcome.code, 0, "{arguments}: {}{}", outcome.out, outcome.err);
        outcome.out
    }

    /// Standard error of a command that must be refused.
    #[track_caller]
    pub fn refused(&self, arguments: &str) -> String {
        let outcome = self.cmdsim(arguments);
        assert_eq!(outcome.code, 2, "{arguments}: {}{}", outcome.out, outcome.err);
        outcome.err
    }
}
