"""A function for each thing that the command does."""

import os
import pathlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, TypeAlias, Unpack, overload

from cmdsim import _native
from cmdsim._errors import FileError, InputError, VerificationError, Violation
from cmdsim._loaded import LoadedScenario, native_options, pointing_to_python
from cmdsim._options import Options, Path, Patterns, as_flags, as_key, as_text, checked, without_what_ifs
from cmdsim._policy import OwnPolicy, own_policy
from cmdsim._progress import Progress, listening
from cmdsim._results import (
    Accuracy,
    Check,
    Comparison,
    Delay,
    Diff,
    Explanation,
    Profile,
    SweepResults,
    Trace,
)
from cmdsim._scenario import Scenario

Source: TypeAlias = Path | Scenario | LoadedScenario | Trace
"""The path of a scenario, a profiler trace or a folder of ranks; or a scenario at hand, or a run of one."""

Level: TypeAlias = Literal["step", "module", "operator", "line", "kernel"]


def _checked(options: Mapping[str, Any]) -> dict[str, Any]:
    return checked(options, Options.__annotations__)


def _read(source: Source, given: Mapping[str, Any]) -> LoadedScenario:
    options = _checked(given)
    if isinstance(source, Trace):
        source = source.scenario
    if isinstance(source, Scenario):
        text, origins = source._printed()
        source = LoadedScenario(_native.Input.of_text(text), None, {}, _origins=origins)
    if isinstance(source, LoadedScenario):
        return source._with(options)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"give a path, a Scenario, a LoadedScenario or a Trace, not {type(source).__name__}")
    if isinstance(source, str) and "Scenario(" in source:
        raise InputError("this is a scenario's text, where a path is due; give cmdsim.parse(text)")
    return LoadedScenario._open(os.fspath(source), options)


def load(source: Source, **options: Unpack[Options]) -> LoadedScenario:
    """Reads and checks a scenario or a trace once, for any number of runs. `str` of it is RON, also of a trace.

    >>> program = cmdsim.load(cmdsim.sample("mlp-serial.json.gz"))
    >>> [round(cmdsim.run(program, scale={"HtoD": factor}).speedup, 1) for factor in (0.5, 0)]
    [1.3, 1.8]
    """
    scenario = _read(source, options)
    with pointing_to_python(scenario):
        scenario._request().validate()
    return scenario


def parse(text: str, **options: Unpack[Options]) -> LoadedScenario:
    """The same from a scenario's RON text.

    >>> cmdsim.run(cmdsim.parse('Scenario(host: [Kernel(time: "2us")])')).makespan_ns
    2000
    """
    return load(LoadedScenario(_native.Input.of_text(text), None, {}), **options)


def sample(name: Literal["mlp-serial.json.gz", "mlp-prefetch.json.gz"]) -> pathlib.Path:
    """The path of a PyTorch trace to try things on.

    Both are of one small network on an H100. The first uploads each batch on the stream that computes, and
    the second on a stream of its own.
    """
    folder = pathlib.Path(__file__).with_name("samples")
    if not (folder / name).is_file():
        raise FileError(f"there is no sample {name!r}; there are {', '.join(sorted(os.listdir(folder)))}")
    return folder / name


def run(source: Source, *, each: bool = False, details: bool = False, **options: Unpack[Options]) -> Trace:
    """Simulates a scenario, or replays a profiler trace. A deadlock is a `status` and a warning, not an error.

    `each` ranks the what-ifs one by one instead of combining them, and gives the run of the best. `details`
    records each work-group's unit, which spares `verify` and the unit view a second run.

    >>> trace = cmdsim.run(cmdsim.sample("mlp-serial.json.gz"), overlap="HtoD")
    >>> round(trace.speedup, 2)
    1.65
    """
    scenario = _read(source, options)
    with pointing_to_python(scenario):
        return Trace(_native.run(scenario._request(), each, details), [scenario])


@overload
def explain(source: Source, **options: Unpack[Options]) -> Explanation: ...
@overload
def explain(source: Source, *, by: Level, **options: Unpack[Options]) -> Profile: ...
@overload
def explain(source: Source, *, command: str, **options: Unpack[Options]) -> Delay: ...
def explain(
    source: Source, *, by: Level | None = None, command: str | None = None, **options: Unpack[Options]
) -> Explanation | Profile | Delay:
    """Says why a run took as long as it did, and what would help most.

    With `by`, it gives instead the run's time at that level, and with `command` why that one waited.

    >>> why = cmdsim.explain(cmdsim.sample("mlp-serial.json.gz"))
    >>> why.tree[0].name, why.suggestions[0].gain_ns
    ('aten::copy_', 7700719)
    """
    scenario = _read(source, options)
    with pointing_to_python(scenario):
        report = _native.explain(scenario._request(), as_flags({"by": by, "command": command}))
    return (Profile if by is not None else Delay if command is not None else Explanation)(report, [scenario])


def _check(scenario: LoadedScenario, search: dict[str, Any], progress: Progress) -> Check:
    with pointing_to_python(scenario), listening(progress, "%") as listener:
        return Check(_native.check(scenario._request(), as_flags(search), listener), [scenario])


def check(source: Source, **options: Unpack[Options]) -> Check:
    """Finds what a lucky run hides: races, missing flushes and hangs.

    >>> scenario = cmdsim.Scenario()
    >>> upload = scenario.queue("copy").write("1MB", writes="frame")
    >>> blur = scenario.queue("compute").kernel("1ms", reads="frame")
    >>> cmdsim.check(scenario).findings["kind"]
    ['race']
    """
    return _check(_read(source, options), {}, progress=False)


def explore(
    source: Source, *, budget: int | str | None = None, progress: Progress = None, **options: Unpack[Options]
) -> Check:
    """Checks it, and searches every duration within its bounds and every order of simultaneous events.

    The `budget` is a number of steps, a million by default, or a time such as `"30s"`. `progress` is as for
    `sweep`, in percent of the budget.

    >>> scenario = cmdsim.Scenario()
    >>> with scenario.repeat(2, name="frame", every="4ms", deadline="5ms"):
    ...     _ = scenario.kernel("uniform(1ms, 5ms)")
    >>> hazard = cmdsim.explore(scenario).exploration.hazards[0]
    >>> hazard.kind, cmdsim.run(hazard.witness).deadline_misses
    ('missed_deadline', 1)
    """
    return _check(_read(source, options), {"explore": True, "budget": budget}, progress)


def diff(a: Source, b: Source, /, *, by: Level | None = None, **options: Unpack[Options]) -> Diff:
    """Says what changed between two runs, and what each change cost. What-ifs change only `b`.

    >>> before = cmdsim.parse('Scenario(params: {"t": "1us"}, host: [Kernel(name: "blur", time: "{t}")])')
    >>> change = cmdsim.diff(before, cmdsim.load(before, params={"t": "3us"})).changes[0]
    >>> change.name, change.change_ns
    ('blur', 2000)
    """
    before, after = _read(a, without_what_ifs(_checked(options))), _read(b, options)
    with pointing_to_python(before, after):
        return Diff(_native.diff(before._request(), after._request(), as_flags({"by": by})), [before, after])


def compare(a: Source, b: Source, /, **options: Unpack[Options]) -> Comparison:
    """Sets a prediction against a measurement, or any two runs against each other. What-ifs change only `a`.

    Either may also be a CSV of results or measurements. `b` is the reference, unless only `a` is a measurement.

    >>> path = cmdsim.sample("mlp-serial.json.gz")
    >>> cmdsim.compare(path, path).makespan_error_pct  # The replay against its own recording.
    0.0
    """
    ours, theirs = _read(a, options), _read(b, without_what_ifs(_checked(options)))
    with pointing_to_python(ours, theirs):
        return Comparison(_native.compare(ours._request(), theirs._request()), [ours, theirs])


def accuracy(folder: Path, *, except_: Patterns = (), **options: Unpack[Options]) -> Accuracy:
    """Compares each NAME.ron in a folder with the NAME.csv beside it, but for the families in `except_`."""
    left_out = [except_] if isinstance(except_, str) else list(except_)
    flags, policies = native_options(_checked(options))
    return Accuracy(_native.accuracy(os.fspath(folder), left_out, flags, policies), [])


def _axis(key: str, values: Collection[Any], policies: list[OwnPolicy]) -> tuple[str, int, Iterable[str]]:
    """Its values are spelt out only once the grid is known to be within the limit."""
    if isinstance(values, str) or not isinstance(values, Collection):
        raise TypeError(f"vary needs a list or a range of values for {key!r}, not {values!r}")
    if key != "policy":
        return key, len(values), map(as_text, values)
    named = values.items() if isinstance(values, Mapping) else [(None, own) for own in values]
    for name, own in named:
        if isinstance(own, str) and name not in (None, own):
            raise InputError(f"the built-in policy {own!r} keeps its name; write {own!r}: {own!r}")
    chosen = [own if isinstance(own, str) else own_policy(own, name) for name, own in named]
    policies += [own for own in chosen if isinstance(own, OwnPolicy)]
    names = [own if isinstance(own, str) else own.name for own in chosen]
    if len(set(names)) < len(names):
        raise InputError(f"the policies {names} need different names; give a dict from names to policies")
    return key, len(names), names


def sweep(
    source: Source | Iterable[Source] | Mapping[str, Source],
    vary: Mapping[Any, Collection[Any]] | None = None,
    *,
    seeds: int | None = None,
    metric: str | None = None,
    jobs: int | None = None,
    progress: Progress = None,
    **options: Unpack[Options],
) -> SweepResults:
    """Runs a scenario over a grid, on every core or on `jobs` threads. A point that deadlocks is a row.

    A key of `vary` is a parameter, a field of the device, `device`, `seed`, or a what-if such as `scale:gemm`
    or `pin`. The values of `policy` may be your own, in a list or in a dict that names them; it then uses one thread.
    Several sources are an axis of their own, and a dict names them too. Each variant runs with so many `seeds`.
    The `metric`, such as `req.p99_ns` or `schedulable`, picks the best point and the chart. `progress` is True or
    False for a bar, or a function of the runs that are done and of all.

    >>> scenario = cmdsim.Scenario()
    >>> kernel = scenario.kernel("6us" / scenario.param("parts", 1))
    >>> results = cmdsim.sweep(scenario, {"parts": range(1, 4)})
    >>> results.points["makespan_ns"], results.best["parts"]
    ([6000, 3000, 2000], 3)
    """
    for name, number in (("seeds", seeds), ("jobs", jobs)):
        if number is not None and (isinstance(number, Iterable) or number < 1):
            raise InputError(f"{name} is a count from 1, not {number!r}; chosen seeds are the axis 'seed'")
    if isinstance(source, Mapping):
        named = [(str(name), _read(own, options)) for name, own in source.items()]
    else:
        sources = [source] if isinstance(source, str) or not isinstance(source, Iterable) else source
        named = [(own._path or "", own) for own in (_read(own, options) for own in sources)]
    if len(named) > 1 and not all(name for name, _ in named):
        raise InputError(
            "several scenarios that are not files need names; give a dict from names to scenarios"
        )
    policies: list[OwnPolicy] = []
    axes = [_axis(as_key(key), values, policies) for key, values in (vary or {}).items()]
    requests, scenarios = [(name, own._request(policies)) for name, own in named], [own for _, own in named]
    with pointing_to_python(*scenarios), listening(progress, " runs") as listener:
        return SweepResults(_native.sweep(requests, axes, seeds, metric, jobs, listener), scenarios)


def verify(trace: Trace) -> None:
    """Checks a trace against its scenario, with a checker that shares no logic with the simulator.

    It raises `VerificationError` if an invariant is broken: the order of stages, wait lists and queues, the
    capacity of engines and units, latencies, preemption, exchanges, callbacks, failures or deadlock.

    >>> cmdsim.verify(cmdsim.run(cmdsim.sample("mlp-serial.json.gz")))
    """
    if not isinstance(trace, Trace):
        raise TypeError(f"verify takes what cmdsim.run returns, not {type(trace).__name__}")
    if violations := trace._report.violations():
        raise VerificationError([Violation(*own) for own in violations])
