//! Choosing a device: presets, files that build on them, and single changes.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use cmdsim_models::policy::{Policy, PolicyFactory};
use cmdsim_models::spec::{Assignment, DeviceFile, FIELDS, PRESETS, Preset, Spec};
use cmdsim_models::unknown;

use crate::input::{Diagnostic, Error, ErrorKind, Source};

/// How many device files may build on each other.
const BASE_LIMIT: usize = 16;

/// A modelled GPU with its driver. The default is the preset `ideal`.
///
/// ```
/// let mut device = cmdsim::Device::load("h100")?;
/// device.set("channels", 32)?;
/// assert_eq!(device.get("channels").as_deref(), Some("32"));
/// # Ok::<(), cmdsim::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Device {
    pub(crate) spec: Spec,
    /// The preset or path that was asked for; `None` for the default.
    origin: Option<String>,
    pub(crate) overrides: Vec<(String, String)>,
    pub(crate) policy: Option<OwnPolicy>,
    /// Those that the field `policy` may name, beside the built-in ones.
    pub(crate) own_policies: Vec<OwnPolicy>,
}

#[derive(Clone, derive_more::Debug)]
pub(crate) struct OwnPolicy {
    pub name: String,
    #[debug(skip)]
    pub make: PolicyFactory,
    /// Whether it is known to ask for preemptions or evictions.
    pub stops_kernels: bool,
}

impl Device {
    /// The preset of this name, or else the device file at this path.
    pub fn load(name_or_path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::find(&name_or_path.as_ref().to_string_lossy(), Path::new(""), &Error::input)
    }

    pub(crate) fn from_spec(spec: Spec) -> Self {
        Self { spec, ..Self::default() }
    }

    /// Looks for a file from `folder`; `missing` puts a failure to find anything in its place.
    pub(crate) fn find(
        name: &str,
        folder: &Path,
        missing: &dyn Fn(String) -> Error,
    ) -> Result<Self, Error> {
        let spec = find(name, folder, missing, 0)?;
        Ok(Self { spec, origin: Some(name.to_owned()), ..Self::default() })
    }

    /// The names of the presets.
    pub fn presets() -> impl Iterator<Item = &'static str> + Clone {
        PRESETS.iter().map(|preset| preset.name)
    }

    /// What reports call the device.
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// What to ask for to get this device again, before its overrides.
    pub(crate) fn origin(&self) -> &str {
        self.origin.as_deref().unwrap_or(self.name())
    }

    /// Changes one field, as `--set KEY=VALUE` does. A `policy` may be any that [`set_policy`](Self::set_policy) gave it.
    pub fn set(&mut self, key: &str, value: impl ToString) -> Result<&mut Self, Error> {
        let value = value.to_string();
        let own = self.own_policies.iter().rfind(|own| key == "policy" && own.name == value);
        if own.is_none() {
            self.spec.set(key, &value).map_err(Error::input)?;
        }
        if key == "policy" {
            self.policy = own.cloned();
        }
        Ok(self.note_override(key, value))
    }

    fn note_override(&mut self, key: &str, value: String) -> &mut Self {
        self.overrides.retain(|(known, _)| known != key);
        self.overrides.push((key.to_owned(), value));
        self
    }

    /// The same with all the changes that were made to `other`.
    pub(crate) fn changed_like(mut self, other: &Self) -> Result<Self, Error> {
        self.own_policies.clone_from(&other.own_policies);
        other.overrides.iter().try_for_each(|(key, value)| self.set(key, value).map(drop))?;
        Ok(self)
    }

    /// One field's value, in the form that [`set`](Self::set) takes.
    pub fn get(&self, key: &str) -> Option<String> {
        if let Some(own) = self.policy.as_ref().filter(|_| key == "policy") {
            return Some(own.name.clone());
        }
        let value = FIELDS.iter().find(|field| field.key == key)?.show(&self.spec);
        Some(ron::from_str(&value).unwrap_or(value))
    }

    /// Schedules with a [policy](crate::policy) of your own, which `make` gives anew for each engine of
    /// each run. `name` becomes the field `policy`, in reports and for [`Sweep::vary`](crate::Sweep::vary).
    pub fn set_policy<P: Policy + 'static>(
        &mut self,
        name: &str,
        make: impl Fn() -> P + Send + Sync + 'static,
    ) -> &mut Self {
        let make: PolicyFactory = Arc::new(move || Box::new(make()));
        let own = OwnPolicy { name: name.to_owned(), make, stops_kernels: false };
        self.own_policies.retain(|known| known.name != name);
        self.own_policies.push(own.clone());
        self.policy = Some(own);
        self.note_override("policy", name.to_owned())
    }

    /// A device file that states every field. A file cannot hold a policy of your own, and says so.
    pub fn to_ron(&self) -> String {
        self.spec.to_ron(|field| match self.policy.as_ref().filter(|_| field.key == "policy") {
            Some(own) => format!("in place of {:?}, which only code can set", own.name),
            None => field.meaning.to_owned(),
        })
    }
}

/// From the text of a device file.
impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Ok(Self::from_spec(read(&Source::of_text("device", text), Path::new(""), 0)?))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device")
            .field("spec", &self.spec)
            .field("overrides", &self.overrides)
            .finish_non_exhaustive()
    }
}

fn find(
    name: &str,
    folder: &Path,
    missing: &dyn Fn(String) -> Error,
    depth: usize,
) -> Result<Spec, Error> {
    if let Some(preset) = Preset::named(name) {
        return Ok(preset.spec());
    }
    let path = folder.join(name);
    if depth > BASE_LIMIT {
        return Err(missing(format!(
            "the bases of {name:?} form a loop; end the chain in a preset"
        )));
    }
    if !path.exists() || path.is_dir() {
        return Err(missing(if name.contains(['.', '/', '\\']) {
            format!(
                "no device file {}; a path is relative to the file that names it",
                path.display()
            )
        } else {
            unknown("device", name, Device::presets())
        }));
    }
    read(&Source::read(&path)?, path.parent().unwrap_or(folder), depth)
}

fn read(source: &Source, folder: &Path, depth: usize) -> Result<Spec, Error> {
    let DeviceFile(assignments) =
        DeviceFile::parse(&source.text).map_err(|error| source.syntax_error(&error, "Device"))?;
    let at = |assignment: &Assignment, message: String| -> Diagnostic {
        source.diagnostic(assignment.span.clone(), message)
    };
    let mut spec = match assignments.iter().find(|assignment| assignment.key == "base") {
        Some(base) => {
            let missing = |message| Error::new(ErrorKind::Input, vec![at(base, message)]);
            find(&base.value, folder, &missing, depth + 1)?
        }
        None => Spec::default(),
    };
    spec.name = Path::new(&source.name).file_stem().unwrap_or_default().to_string_lossy().into();
    let mut seen = foldhash::HashSet::default();
    let faults = assignments.iter().filter_map(|assignment| {
        let Assignment { key, value, .. } = assignment;
        let outcome = match key.as_str() {
            _ if !seen.insert(key) => Err(format!("`{key}` is given twice; keep one")),
            "version" if value != "1" => {
                Err(format!("this cmdsim reads version 1, not {value}; upgrade cmdsim"))
            }
            "base" | "version" => Ok(()),
            _ => spec.set(key, value),
        };
        outcome.err().map(|message| at(assignment, message))
    });
    match faults.collect::<Vec<_>>() {
        faults if faults.is_empty() => Ok(spec),
        faults => Err(Error::of_faults(faults.into_iter())),
    }
}
