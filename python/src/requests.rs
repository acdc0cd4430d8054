//! A function for each subcommand. Options arrive as the command's own flags.

use std::path::PathBuf;

use cmdsim::Error;
use cmdsim::request::{
    self, AccuracyReport, Audience, CheckReport, ComparisonReport, DiffReport, ExplainReport,
    Loaded, Options, RunReport, Side, SweepAxes, normalise_flags, parse_flags,
};
use pyo3::prelude::*;

use crate::errors::exception;
use crate::policy::OwnPolicy;
use crate::report::{Report, Witness};
use crate::worker::{Progress, Threads, work};

#[pyclass(frozen, module = "cmdsim._native")]
pub struct Input(request::Input);

#[pymethods]
impl Input {
    #[staticmethod]
    fn open(py: Python<'_>, path: PathBuf, flags: Vec<String>) -> PyResult<Self> {
        let options: Options = parse_flags(&flags).map_err(exception)?;
        work(py, Threads::EveryCore, move |_| {
            // A sweep may still add what-ifs for --ranks to confine.
            options.with_more_what_ifs(true).what_ifs()?;
            request::Input::open(&path, &options).map(Self)
        })
    }

    #[staticmethod]
    fn of_text(text: &str) -> Self {
        Self(request::Input::of_text(text))
    }

    fn text(&self, py: Python<'_>) -> &str {
        py.detach(|| self.0.text())
    }
}

#[pyclass(frozen, from_py_object, module = "cmdsim._native")]
#[derive(Clone)]
pub struct Request {
    input: request::Input,
    options: Options,
    witness: Option<cmdsim::Witness>,
    has_policies: bool,
    /// That of an earlier run, with the files as they were then.
    loaded: Option<Loaded>,
}

fn options(flags: &[String], policies: Vec<OwnPolicy>) -> PyResult<Options> {
    let mut options: Options = parse_flags(flags).map_err(exception)?;
    policies.into_iter().for_each(|policy| policy.add_to(&mut options));
    Ok(options)
}

#[pymethods]
impl Request {
    #[new]
    fn new(
        input: &Input,
        flags: Vec<String>,
        policies: Vec<OwnPolicy>,
        witness: Option<&Witness>,
    ) -> PyResult<Self> {
        let (has_policies, witness) = (!policies.is_empty(), witness.map(|own| own.0.clone()));
        Ok(Self {
            input: input.0.clone(),
            options: options(&flags, policies)?,
            witness,
            has_policies,
            loaded: None,
        })
    }

    fn as_in(&self, run: &Report) -> Self {
        Self { loaded: Some(run.as_run().loaded()), ..self.clone() }
    }

    fn check_it_repeats(&self, py: Python<'_>, run: Py<Report>) -> PyResult<()> {
        let request = self.clone();
        work(py, Threads::ONE.or_for_policies(self.has_policies), move |_| {
            run.get().as_run().check_repeated_by(&request.load(&drop)?)
        })
    }

    fn validate(&self, py: Python<'_>) -> PyResult<()> {
        let request = self.clone();
        // Whatever uses it gives the warnings.
        work(py, Threads::ONE, move |_| request.side(&drop).map(drop))
    }
}

impl Request {
    fn load(&self, audience: Audience<'_>) -> Result<Loaded, Error> {
        if let Some(loaded) = &self.loaded {
            return Ok(loaded.clone());
        }
        let loaded = self.options.load(self.input.clone(), audience)?;
        self.witness.iter().try_fold(loaded, Loaded::following)
    }

    fn side(&self, audience: Audience<'_>) -> Result<Side, Error> {
        Side::new(self.input.clone(), |_| self.load(audience))
    }
}

#[pyfunction]
pub fn normalise(flags: Vec<String>) -> PyResult<Vec<String>> {
    normalise_flags::<Options>(&flags).map_err(exception)
}

#[pyfunction]
pub fn run(py: Python<'_>, request: Request, each: bool, details: bool) -> PyResult<Report> {
    let threads = if request.has_policies { Threads::Calling } else { Threads::ONE };
    Report::of(py, threads, move |audience| RunReport::new(request.load(audience)?, each, details))
}

#[pyfunction]
pub fn explain(py: Python<'_>, request: Request, flags: Vec<String>) -> PyResult<Report> {
    Report::of(py, Threads::EveryCore.or_for_policies(request.has_policies), move |audience| {
        ExplainReport::new(request.load(audience)?, &parse_flags(&flags)?, audience)
    })
}

#[pyfunction]
pub fn check(
    py: Python<'_>,
    request: Request,
    flags: Vec<String>,
    listener: Option<Py<PyAny>>,
) -> PyResult<Report> {
    let progress = Progress::default();
    Report::watched(
        py,
        Threads::EveryCore.or_for_policies(request.has_policies),
        progress.relay(listener),
        move |audience| {
            let scenario = request.load(audience)?.with_what_ifs(audience)?;
            let in_percent = move |spent: f64| progress.set((spent * 100.0) as usize, 100);
            CheckReport::new(request.input.name(), scenario, parse_flags(&flags)?, in_percent)
        },
    )
}

#[pyfunction]
pub fn diff(py: Python<'_>, a: Request, b: Request, flags: Vec<String>) -> PyResult<Report> {
    Report::of(
        py,
        Threads::EveryCore.or_for_policies(a.has_policies || b.has_policies),
        move |audience| {
            DiffReport::new([a.load(audience)?, b.load(audience)?], parse_flags(&flags)?, audience)
        },
    )
}

#[pyfunction]
pub fn compare(py: Python<'_>, a: Request, b: Request) -> PyResult<Report> {
    Report::of(
        py,
        Threads::ONE.or_for_policies(a.has_policies || b.has_policies),
        move |audience| ComparisonReport::new(a.side(audience)?, b.side(audience)?, audience),
    )
}

#[pyfunction]
pub fn accuracy(
    py: Python<'_>,
    folder: PathBuf,
    left_out: Vec<String>,
    flags: Vec<String>,
    policies: Vec<OwnPolicy>,
) -> PyResult<Report> {
    let threads = Threads::ONE.or_for_policies(!policies.is_empty());
    let options = options(&flags, policies)?;
    Report::of(py, threads, move |audience| {
        AccuracyReport::new(&folder, &left_out, &options, audience)
    })
}

#[pyfunction]
pub fn sweep(
    py: Python<'_>,
    requests: Vec<(String, Request)>,
    axes: Vec<(String, usize, Bound<'_, PyAny>)>,
    seeds: Option<usize>,
    metric: Option<String>,
    jobs: Option<usize>,
    listener: Option<Py<PyAny>>,
) -> PyResult<Report> {
    SweepAxes::check_size(axes.iter().map(|&(_, length, _)| length), seeds).map_err(exception)?;
    let spelt_out = |(key, _, values): (_, _, Bound<'_, PyAny>)| {
        Ok((key, values.try_iter()?.map(|value| value?.extract()).collect::<PyResult<_>>()?))
    };
    let grid = SweepAxes {
        axes: axes.into_iter().map(spelt_out).collect::<PyResult<_>>()?,
        seeds,
        metric,
    };
    let (threads, progress) =
        (jobs.map_or(Threads::EveryCore, Threads::Exactly), Progress::default());
    let threads = threads.or_for_policies(requests.iter().any(|(_, own)| own.has_policies));
    Report::watched(py, threads, progress.relay(listener), move |audience| {
        let ranks = requests.first().map(|(_, own)| own.options.ranks()).unwrap_or_default();
        let scenarios = requests.into_iter().map(|(name, own)| {
            let own = Request { options: grid.options(&own.options), ..own };
            Ok((name, own.load(audience)?.with_what_ifs(audience)?))
        });
        let scenarios = scenarios.collect::<Result<Vec<_>, Error>>()?;
        grid.run(&scenarios, &ranks, |done, total| progress.set(done, total), audience)
    })
}
