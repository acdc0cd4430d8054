//! Scheduling policies that are written in Python.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::Arc;

use cmdsim::policy::{self, Policy, Ranked};
use cmdsim::request::Options;
use cmdsim::{CommandId, Duration, Time};
use pyo3::IntoPyObjectExt;
use pyo3::call::PyCallArgs;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;

use crate::worker::in_python;

/// A command that is ready, and waits for an engine or for compute units.
#[pyclass(frozen, module = "cmdsim")]
pub struct Candidate(policy::Candidate);

/// As in the command's JSON, a time has a fraction only if there is one.
fn ns(py: Python<'_>, time: Time) -> PyResult<Bound<'_, PyAny>> {
    match time.elapsed() {
        whole if whole.as_ps().is_multiple_of(1_000) => whole.as_ns().into_bound_py_any(py),
        time => time.as_ns_f64().into_bound_py_any(py),
    }
}

#[pymethods]
impl Candidate {
    /// Its position in enqueue order, which is its row in `Trace.commands`.
    #[getter]
    fn id(&self) -> usize {
        self.0.command.index()
    }

    /// Its name as it is written, without its pass.
    #[getter]
    fn name(&self) -> Option<&str> {
        self.0.name()
    }

    /// Its label.
    #[getter]
    fn label(&self) -> Option<&str> {
        self.0.label()
    }

    /// The name of its queue.
    #[getter]
    fn queue(&self) -> &str {
        self.0.queue_name()
    }

    /// The name of its context, if the scenario has contexts.
    #[getter]
    fn context(&self) -> Option<&str> {
        self.0.context()
    }

    /// Higher is more urgent.
    #[getter]
    fn priority(&self) -> i32 {
        self.0.priority
    }

    /// When it reached the engine.
    #[getter]
    fn ready_ns<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        ns(py, self.0.ready)
    }

    /// How long it would run with the device to itself.
    #[getter]
    fn duration_ns<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        ns(py, self.0.duration.into())
    }

    /// When the pass of its timed loop is due, if it has a deadline.
    #[getter]
    fn deadline_ns<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.0.deadline.map(|time| ns(py, time)).transpose()
    }

    /// The longest chain of work from its start to the end of the program, itself included.
    #[getter]
    fn longest_path_ns<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        ns(py, self.0.longest_path.into())
    }

    /// How many work-groups it has, if it is a kernel that has any.
    #[getter]
    fn groups(&self) -> Option<u32> {
        self.0.groups
    }

    /// The share of the device's peak compute that it uses when alone, or 0 without a `load`.
    #[getter]
    fn compute_load(&self) -> f64 {
        self.0.compute_load()
    }

    /// The same for the bandwidth of the device's memory.
    #[getter]
    fn memory_load(&self) -> f64 {
        self.0.memory_load()
    }

    /// They sort by readiness and then enqueue order, which breaks the ties of a heap of tuples.
    fn __richcmp__(&self, other: &Self, operator: CompareOp) -> bool {
        match operator {
            CompareOp::Eq => self.0 == other.0,
            CompareOp::Ne => self.0 != other.0,
            _ => operator.matches((self.0.ready, self.id()).cmp(&(other.0.ready, other.id()))),
        }
    }

    fn __hash__(&self) -> usize {
        self.id()
    }

    fn __repr__(&self) -> String {
        let policy::Candidate { duration, ready, .. } = self.0;
        let (name, label, queue_name) = (self.name(), self.label(), self.queue());
        let title = name.or(label).map(|title| format!(" {title:?}")).unwrap_or_default();
        format!(
            "<Candidate {}{title} of {duration} in {queue_name:?}, ready at {ready}>",
            self.id()
        )
    }
}

#[pyfunction]
pub fn is_built_in(policy: &str) -> bool {
    cmdsim::Device::default().set("policy", policy).is_ok()
}

/// What a key function returned.
struct Key(Py<PyAny>);

impl Ord for Key {
    fn cmp(&self, other: &Self) -> Ordering {
        in_python(|py| {
            let (own, other) = (self.0.bind(py), other.0.bind(py));
            match () {
                _ if own.eq(other)? => Ok(Ordering::Equal),
                _ if own.lt(other)? => Ok(Ordering::Less),
                _ if other.lt(own)? => Ok(Ordering::Greater),
                _ => Err(PyValueError::new_err(format!(
                    "the policy's keys {own:?} and {other:?} are in no order"
                ))),
            }
        })
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Key {}

/// An instance of a `Policy` class. What it shows is checked, since the engines trust it.
struct Instance {
    object: Py<PyAny>,
    /// The kernels of a task share an id.
    held: HashMap<CommandId, Vec<policy::Candidate>>,
    shown: Option<policy::Candidate>,
}

impl Instance {
    fn call<'py>(
        &self,
        py: Python<'py>,
        method: &str,
        arguments: impl PyCallArgs<'py>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.object.bind(py).call_method1(method, arguments)
    }

    /// For a method that takes a command and the time.
    fn tell(&self, method: &str, command: &policy::Candidate, now: Time) -> bool {
        in_python(|py| self.call(py, method, (Candidate(*command), ns(py, now)?))?.is_truthy())
    }

    fn check(&self, shown: &Bound<'_, PyAny>) -> PyResult<policy::Candidate> {
        let fault = |rest: &str| -> PyResult<String> {
            Ok(format!(
                "{}.peek() returned {}{rest}",
                self.object.bind(shown.py()).get_type().name()?,
                shown.repr()?
            ))
        };
        let Ok(Candidate(own)) = shown.cast::<Candidate>().map(Bound::get) else {
            return Err(PyTypeError::new_err(fault(
                "; return a command that push() was given, or None",
            )?));
        };
        match self.held.get(&own.command).is_some_and(|all| all.contains(own)) {
            true => Ok(*own),
            false => Err(PyValueError::new_err(fault(
                ", which it does not hold; pop() must remove what peek() last returned, and instances must share no commands",
            )?)),
        }
    }
}

impl Policy for Instance {
    fn push(&mut self, candidate: policy::Candidate) {
        self.held.entry(candidate.command).or_default().push(candidate);
        in_python(|py| self.call(py, "push", (Candidate(candidate),)).map(drop));
    }

    fn peek(&mut self, now: Time) -> Option<policy::Candidate> {
        if self.held.is_empty() {
            return None;
        }
        self.shown = in_python(|py| {
            let shown = self.call(py, "peek", (ns(py, now)?,))?;
            (!shown.is_none()).then(|| self.check(&shown)).transpose()
        });
        self.shown
    }

    fn pop(&mut self) {
        if let Some(shown) = self.shown.take() {
            let mut others = self.held.remove(&shown.command).unwrap_or_default();
            others.retain(|own| *own != shown);
            self.held.extend((!others.is_empty()).then_some((shown.command, others)));
        }
        in_python(|py| self.call(py, "pop", ()).map(drop));
    }

    fn wake_at(&mut self, now: Time) -> Option<Time> {
        let wake: Option<f64> =
            in_python(|py| self.call(py, "wake_at", (ns(py, now)?,))?.extract());
        let time = |ns: f64| {
            // In two parts, since a double does not hold every picosecond. It is never woken early.
            let near =
                Duration::from_ns(ns as u64) + Duration::from_ps((ns.fract() * 1e3).round() as u64);
            near + Duration::from_ps((near.as_ns_f64() < ns).into())
        };
        wake.filter(|ns| ns.is_finite()).map(|ns| time(ns).into())
    }

    fn started(&mut self, command: &policy::Candidate, now: Time) {
        self.tell("started", command, now);
    }

    fn stopped(&mut self, command: &policy::Candidate, now: Time) {
        self.tell("stopped", command, now);
    }

    fn ended(&mut self, command: &policy::Candidate, now: Time) {
        self.tell("ended", command, now);
    }

    fn preempts(&mut self, waiting: &policy::Candidate, running: &policy::Candidate) -> bool {
        in_python(|py| {
            self.call(py, "preempts", (Candidate(*waiting), Candidate(*running)))?.is_truthy()
        })
    }

    fn evicts(&mut self, running: &policy::Candidate, now: Time) -> bool {
        self.tell("evicts", running, now)
    }

    fn needs_longest_paths(&self) -> bool {
        in_python(|py| self.object.bind(py).getattr("needs_longest_paths")?.is_truthy())
    }
}

/// `cmdsim._policy.OwnPolicy`.
#[derive(FromPyObject)]
pub struct OwnPolicy {
    name: String,
    /// The key function, or what makes an instance.
    function: Py<PyAny>,
    is_key: bool,
    stops_kernels: bool,
}

impl OwnPolicy {
    pub fn add_to(self, options: &mut Options) {
        let (function, is_key) = (Arc::new(self.function), self.is_key);
        let make = move || -> Box<dyn Policy> {
            if !is_key {
                let object = in_python(|py| function.call0(py));
                return Box::new(Instance { object, held: HashMap::new(), shown: None });
            }
            let key = function.clone();
            Box::new(Ranked::new(move |own: &policy::Candidate| {
                Key(in_python(|py| key.call1(py, (Candidate(*own),))))
            }))
        };
        options.add_policy(self.name, Arc::new(make), self.stops_kernels);
    }
}
