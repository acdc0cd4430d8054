//! Scenarios: reading them from RON, checking them, and running them.

pub(crate) mod build;
mod compile;
mod parse;
mod print;
pub(crate) mod syntax;

use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use cmdsim_sim::{Duration, Script};

use crate::device::{Device, OwnPolicy};
use crate::input::{Error, Place, Source};
use crate::program::Program;
// All that an exploration may know of the runtime, which `open_run` gives it.
pub(crate) use crate::runtime::{DonePass, OpenRun, Reached};
use crate::runtime::{Observer, Settings, simulate};
use crate::trace::{Level, StatusChange, Trace};
use compile::Compiler;
use syntax::Key;

/// A checked host program, with the device and seed to run it on. Cloning it is cheap.
///
/// ```
/// let scenario = cmdsim::Scenario::load("scenarios/chunks.ron")?;
/// let (whole, split) = (scenario.with_param("chunks", 1)?, scenario.with_param("chunks", 16)?);
/// assert!(split.run()?.makespan() < whole.run()?.makespan());
/// # Ok::<(), cmdsim::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Scenario {
    pub(crate) program: Arc<Program>,
    pub(crate) settings: Settings,
    choices: Choices,
    edits: Vec<Edit>,
    /// Why it cannot run with the values that its seed draws.
    bad_draw: Option<Error>,
}

/// A change to the compiled program, kept so that it can be made again after a parameter changes.
#[derive(Clone, derive_more::Debug)]
struct Edit(#[debug(skip)] Arc<Rewrite>);

/// Changes a copy of a scenario's program.
type Rewrite = dyn Fn(&Scenario, &mut Program) -> Result<(), Error> + Send + Sync;

/// What the user has chosen in place of the file's own values.
#[derive(Clone, Debug, Default)]
pub(crate) struct Choices {
    pub params: Vec<(String, String)>,
    pub device: Option<Device>,
    /// Changes to the device, whichever it is.
    pub fields: Vec<(String, String)>,
    pub seed: Option<u64>,
    /// What those changes may name as its `policy`.
    pub policies: Vec<OwnPolicy>,
}

impl Scenario {
    /// Reads and checks a scenario file; [`str::parse`] takes its text. The error lists every fault in it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::compile(&Arc::new(Source::read(path.as_ref())?), Choices::default())
    }

    pub(crate) fn compile(source: &Arc<Source>, choices: Choices) -> Result<Self, Error> {
        let root = parse::parse(source)?;
        let mut compiler = Compiler::new(source, &root, &choices.params)?;
        let seed = choices.seed.or(compiler.seed(&root)).unwrap_or(0);
        compiler.read_draws(&root, seed)?;
        let recorded = compiler.recorded_device(&root);
        let device = match (&choices.device, compiler.device_name(&root)) {
            (Some(device), _) => Ok(device.clone()),
            (None, Some(name)) => {
                let place = root.get(Key::Device).map_or(Place::NOWHERE, |field| field.place);
                let folder = Path::new(&source.name).parent().unwrap_or(Path::new(""));
                Device::find(&name, folder, &|cause| source.error(vec![place.fault(cause)]))
            }
            (None, None) => Ok(Device::from_spec(recorded)),
        };
        let program = compiler.finish(&root, device.as_ref().ok().map(|device| &device.spec));
        let (program, mut device) = Error::both(program, device)?;
        device.own_policies.extend_from_slice(&choices.policies);
        choices.fields.iter().try_for_each(|(key, value)| device.set(key, value).map(drop))?;
        let settings = Settings { device, seed, ..Settings::default() };
        Ok(Self {
            program: Arc::new(program),
            settings,
            choices,
            edits: Vec::new(),
            bad_draw: None,
        })
    }

    /// A program that was built, on the device that it was recorded on.
    pub(crate) fn of(program: Program, device: Device) -> Self {
        let (settings, choices) = (Settings { device, ..Settings::default() }, Choices::default());
        Self { program: Arc::new(program), settings, choices, edits: Vec::new(), bad_draw: None }
    }

    /// Its `name`, or else its file's.
    pub fn name(&self) -> &str {
        &self.program.name
    }

    /// The RON text that it was read from. For an import, that is printed when it is first asked for.
    pub fn text(&self) -> &str {
        &self.program.source().text
    }

    /// The device that it will run on.
    pub fn device(&self) -> &Device {
        &self.settings.device
    }

    /// The same with another value for one of its `params`.
    pub fn with_param(&self, name: &str, value: impl ToString) -> Result<Self, Error> {
        self.with_params(&[(name.to_owned(), value.to_string())])
    }

    pub(crate) fn with_params(&self, params: &[(String, String)]) -> Result<Self, Error> {
        if params.is_empty() {
            return Ok(self.clone());
        }
        let mut choices = self.choices.clone();
        choices.params.retain(|(known, _)| params.iter().all(|(name, _)| name != known));
        choices.params.extend_from_slice(params);
        self.compile_again(choices)
    }

    fn compile_again(&self, choices: Choices) -> Result<Self, Error> {
        let mut changed = Self::compile(self.program.source(), choices)?;
        let Settings { device, seed, .. } = changed.settings;
        changed.settings = Settings { device, seed, ..self.settings.clone() };
        self.edits.iter().try_fold(changed, |changed, edit| changed.with_edit(edit.clone()))
    }

    pub(crate) fn edited(&self, edit: impl Fn(&mut Program) + Send + Sync + 'static) -> Self {
        let rewrite = move |_: &Self, program: &mut Program| {
            edit(program);
            Ok(())
        };
        self.rewritten(rewrite).expect("it returns no error")
    }

    /// For an edit that depends on the whole scenario, and so may fail when it is made again.
    pub(crate) fn rewritten(
        &self,
        rewrite: impl Fn(&Self, &mut Program) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        self.with_edit(Edit(Arc::new(rewrite)))
    }

    fn with_edit(&self, edit: Edit) -> Result<Self, Error> {
        let mut program = self.program.copy_to_rewrite();
        edit.0(self, &mut program)?;
        // Any change may bring kernels together that did not meet in a recording.
        program.let_recorded_kernels_contend();
        let mut changed = self.with_program(program);
        changed.edits.push(edit);
        Ok(changed)
    }

    /// For a rewrite that is only run. Unlike an [edit](Self::edited), it is lost when a parameter changes.
    pub(crate) fn with_program(&self, program: Program) -> Self {
        Self { program: Arc::new(program), ..self.clone() }
    }

    /// The same on another device.
    #[must_use]
    pub fn with_device(&self, device: Device) -> Self {
        let mut changed = self.clone();
        (changed.choices.device, changed.settings.device) = (Some(device.clone()), device);
        changed.choices.fields.clear();
        changed
    }

    /// The same with one field of its device changed, as by [`Device::set`].
    pub fn with_device_field(&self, key: &str, value: impl ToString) -> Result<Self, Error> {
        let (mut changed, value) = (self.clone(), value.to_string());
        changed.settings.device.set(key, &value)?;
        changed.choices.fields.push((key.to_owned(), value));
        Ok(changed)
    }

    /// The same with other draws.
    #[must_use]
    pub fn with_seed(&self, seed: u64) -> Self {
        let mut changed = self.clone();
        (changed.choices.seed, changed.settings.seed) = (Some(seed), seed);
        if self.program.drawn.is_none() {
            return changed;
        }
        let drawn = self.compile_again(changed.choices.clone());
        drawn.unwrap_or_else(|error| Self { bad_draw: Some(error), ..changed })
    }

    /// The same, with the passes that are released before this time left out of every loop's figures.
    #[must_use]
    pub fn with_warm_up(&self, time: Duration) -> Self {
        let mut changed = self.clone();
        changed.settings.warm_up = time;
        changed
    }

    /// The same, cut off at a virtual time. What ends at that very instant still ends.
    #[must_use]
    pub fn with_time_limit(&self, until: Duration) -> Self {
        let mut changed = self.clone();
        changed.settings.until = Some(until.into());
        changed
    }

    /// The same, also recording each work-group's unit and each command's buffers.
    ///
    /// The unit view of a chart, the capacity invariant and CM's surface details need these.
    #[must_use]
    pub fn with_details(&self) -> Self {
        let mut changed = self.clone();
        changed.settings.level = Level::Placement;
        changed
    }

    /// Simulates it. A deadlock is an [outcome](Trace::outcome), not an error.
    pub fn run(&self) -> Result<Trace, Error> {
        self.simulate(None)
    }

    fn simulate(&self, observer: Option<Observer<'_>>) -> Result<Trace, Error> {
        self.bad_draw.clone().map_or_else(|| simulate(&self.program, &self.settings, observer), Err)
    }

    /// Starts a run whose draws and ties are left open. With `draws`, only the ties are.
    pub(crate) fn open_run(&self, draws: Option<Arc<Script>>) -> Result<OpenRun<'_>, Error> {
        self.bad_draw
            .clone()
            .map_or_else(|| OpenRun::new(&self.program, &self.settings, draws), Err)
    }

    /// Simulates it, telling `observer` of every status change as it happens.
    ///
    /// ```
    /// let scenario: cmdsim::Scenario = r#"Scenario(host: [Kernel(time: "1ms")])"#.parse()?;
    /// let mut life = Vec::new();
    /// scenario.run_observed(|change| life.push(change.status.to_string()))?;
    /// assert_eq!(life, ["queued", "flushed", "started", "finished"]);
    /// # Ok::<(), cmdsim::Error>(())
    /// ```
    pub fn run_observed(&self, observer: impl FnMut(&StatusChange)) -> Result<Trace, Error> {
        self.simulate(Some(Box::new(observer)))
    }
}

impl FromStr for Scenario {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::compile(&Arc::new(Source::of_text("scenario", text)), Choices::default())
    }
}
