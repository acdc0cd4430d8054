//! The answer to a request, and all that can be made of it.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cmdsim::Error;
use cmdsim::request::{
    self, Audience, CheckReport, Format, Output, PictureArgs, RunReport, TableKind, WitnessFolder,
    parse_flags,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::table::Table;
use crate::worker::{Threads, watch, work};

#[pyclass(frozen, module = "cmdsim._native")]
pub struct Report {
    inner: Arc<dyn request::Report>,
    /// Whether its scenario has a policy of the user's, which a page or `verify` runs again.
    has_policies: bool,
    #[pyo3(get)]
    notes: Vec<String>,
}

#[pyclass(frozen, module = "cmdsim._native")]
pub struct Witness(pub cmdsim::Witness);

fn named<T: std::str::FromStr>(name: &str) -> PyResult<T> {
    name.parse().map_err(|_| PyValueError::new_err(name.to_owned()))
}

fn as_kind<R: Any>(report: &dyn request::Report) -> &R {
    (report as &dyn Any).downcast_ref().expect("each result asks only for what its report has")
}

impl Report {
    pub fn of<R: request::Report>(
        py: Python<'_>,
        threads: Threads,
        make: impl FnOnce(Audience<'_>) -> Result<R, Error> + Send + 'static,
    ) -> PyResult<Self> {
        Self::watched(py, threads, |_| Ok(()), make)
    }

    pub fn watched<R: request::Report>(
        py: Python<'_>,
        threads: Threads,
        meanwhile: impl FnMut(Python<'_>) -> PyResult<()>,
        make: impl FnOnce(Audience<'_>) -> Result<R, Error> + Send + 'static,
    ) -> PyResult<Self> {
        let (report, notes) = watch(py, threads, meanwhile, make)?;
        let has_policies = matches!(threads, Threads::Calling | Threads::ForPolicies);
        Ok(Self { inner: Arc::new(report), has_policies, notes })
    }

    pub fn as_run(&self) -> &RunReport {
        as_kind(&*self.inner)
    }

    fn derive<T: Send + 'static>(
        &self,
        py: Python<'_>,
        threads: Threads,
        task: impl FnOnce(&dyn request::Report, Audience<'_>) -> Result<T, Error> + Send + 'static,
    ) -> PyResult<T> {
        let report = self.inner.clone();
        work(py, threads.or_for_policies(self.has_policies), move |audience| {
            task(&*report, audience)
        })
    }
}

#[pymethods]
impl Report {
    fn text(&self, py: Python<'_>) -> PyResult<String> {
        self.derive(py, Threads::ONE, |report, _| Ok(report.text()))
    }

    fn json(&self, py: Python<'_>) -> PyResult<String> {
        self.derive(py, Threads::ONE, |report, _| Ok(report.json()))
    }

    fn deadlocks(&self) -> Vec<String> {
        self.inner.deadlocks().into_iter().map(ToString::to_string).collect()
    }

    fn table(&self, py: Python<'_>, kind: &str) -> PyResult<Table> {
        let kind: TableKind = named(kind)?;
        self.derive(py, Threads::EveryCore, move |report, _| Ok(Table::new(&report.table(kind))))
    }

    fn render(&self, py: Python<'_>, format: &str, flags: Vec<String>) -> PyResult<Vec<u8>> {
        let format: Format = named(format)?;
        self.derive(py, Threads::EveryCore, move |report, audience| {
            let picture = parse_flags::<PictureArgs>(&flags)?.picture([format], audience)?;
            request::render(report, format, &picture, audience)
        })
    }

    fn save(
        &self,
        py: Python<'_>,
        paths: Vec<PathBuf>,
        flags: Vec<String>,
        inputs: Vec<PathBuf>,
    ) -> PyResult<()> {
        self.derive(py, Threads::EveryCore, move |report, audience| {
            let inputs: Vec<&Path> = inputs.iter().map(PathBuf::as_path).collect();
            let outputs = Output::all(&paths, &report.formats(), &inputs)?;
            let picture =
                parse_flags::<PictureArgs>(&flags)?.picture(Output::formats(&outputs), audience)?;
            request::save(report, &outputs, &picture, audience)
        })
    }

    fn violations(&self, py: Python<'_>) -> PyResult<Vec<(String, String)>> {
        let all =
            self.derive(py, Threads::ONE, |report, _| as_kind::<RunReport>(report).violations())?;
        Ok(all.into_iter().map(|own| (format!("{:?}", own.invariant), own.message)).collect())
    }

    fn witnesses(&self) -> Vec<Witness> {
        as_kind::<CheckReport>(&*self.inner).witnesses().cloned().map(Witness).collect()
    }

    fn save_witnesses(
        &self,
        py: Python<'_>,
        folder: PathBuf,
        file: PathBuf,
        flags: Vec<String>,
    ) -> PyResult<Vec<PathBuf>> {
        self.derive(py, Threads::ONE, move |report, audience| {
            WitnessFolder::new(&folder, std::slice::from_ref(&file))?.write(
                &file,
                &flags,
                as_kind(report),
                audience,
            )
        })
    }
}
