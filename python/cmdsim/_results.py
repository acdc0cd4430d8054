"""What each function returns."""

import dataclasses
import functools
import json
import os
import pathlib
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Unpack

from cmdsim import _native, records
from cmdsim._errors import DeadlockWarning, InputError, warn
from cmdsim._loaded import LoadedScenario, native_options
from cmdsim._options import ChartStyle, Path, as_flags, checked, what_ifs_among, without_what_ifs
from cmdsim._pictures import Chart, Page
from cmdsim._table import Record, Table

_WINDOW = ("from_", "to")


class Result(Record):
    """It prints as the command does, and its attributes are the keys of the command's JSON."""

    def __init__(self, report: _native.Report, scenarios: Iterable[LoadedScenario]) -> None:
        self._report, self._scenarios = report, list(scenarios)
        if report.deadlocks():
            warn(
                "a run ended in a deadlock, and its times end there; the result's repr says why",
                DeadlockWarning,
            )

    @functools.cached_property
    def _json(self) -> str:
        return self._report.json().rstrip("\n")

    @functools.cached_property
    def _values(self) -> Mapping[str, Any]:
        return self.to_dict()

    def to_dict(self) -> dict[str, Any]:
        """Its JSON, as plain dicts and lists."""
        values: dict[str, Any] = json.loads(self._json)
        return values

    def __str__(self) -> str:
        return self._report.text().rstrip("\n")

    def __repr__(self) -> str:
        """With what the command says on standard error too."""
        return "\n\n".join(["\n".join([*self._report.notes, str(self)]), *self._report.deadlocks()])


class Report(Result):
    def to_json(self) -> str:
        """What the command prints with `--json`."""
        return self._json


class Drawable(Result):
    # The options of `ChartStyle` that mean nothing for it.
    _unstyled: ClassVar[tuple[str, ...]] = ("view",)

    def _flags(self, style: ChartStyle) -> list[str]:
        return as_flags(
            checked(style, [name for name in ChartStyle.__annotations__ if name not in self._unstyled])
        )

    def chart(self, **style: Unpack[ChartStyle]) -> Chart:
        """The chart that the command draws."""
        return Chart(self._report, self._flags(style), functools.partial(self.save, **style))

    def save(self, path: Path, *more: Path, **style: Unpack[ChartStyle]) -> None:
        """Writes files as the command's `-o` does, each in the format that its ending names."""
        inputs = [own._path for own in self._scenarios if own._path is not None]
        self._report.save([path, *more], self._flags(style), inputs)


class Explorable(Drawable, Report):
    def page(self, **style: Unpack[ChartStyle]) -> Page:
        """The page that the command writes."""
        return Page(self._report, self._flags(style), functools.partial(self.save, **style))


class ShownAsPage(Explorable):
    def _repr_html_(self) -> str:
        return self.page()._repr_html_()


class Trace(ShownAsPage, records.Figures):
    """What happened in a run. With what-ifs it is the run after them, and `baseline` has the figures before.

    `save` writes a chart (.svg, .png, .pdf), a page (.html), the commands (.csv), a Perfetto trace (.json) or
    the dependency graph (.dot). A notebook shows its page.
    """

    _unstyled = ()

    name: str
    failed_commands: int
    deadlock: str | None
    warnings: list[str]
    loops: Table[records.Loop]
    engines: Table[records.Engine]
    host_busy_ns: float
    overlap: records.Overlap
    lower_bounds: records.LowerBounds
    longest: Table[records.LongCommand]
    not_overlapped: Table[records.Serialised]
    timers: dict[str, float]
    occupancy_pct: float
    queues: Table[records.Share]
    contexts: Table[records.Share]
    context_switches: int
    preemptions: int
    switching_ns: float
    restarted_ns: float
    gpus: int
    ranks: Table[records.Rank]
    communication: records.Communication | None
    baseline: records.Figures | None
    speedup: float | None
    changes: Table[records.WhatIfResult]
    replay: records.Replay | None
    version: str
    seed: int
    device: str
    overrides: dict[str, str]
    params: dict[str, str]
    draws: dict[str, str]
    what_ifs: list[str]
    until_ns: float | None
    warm_up_ns: float | None

    @functools.cached_property
    def commands(self) -> Table[records.Command]:
        """A row for each, in enqueue order."""
        return Table(records.Command, self._report.table("commands"))

    @functools.cached_property
    def passes(self) -> Table[records.Pass]:
        """A row for each pass of each timed loop."""
        return Table(records.Pass, self._report.table("passes"))

    @functools.cached_property
    def events(self) -> Table[records.StatusChange]:
        """A row for each status change, in order of time."""
        return Table(records.StatusChange, self._report.table("events"))

    def command(self, name: str) -> records.Command:
        """The one of this name, such as `blur` or `encode#3`."""
        if not isinstance(name, str):
            raise TypeError(f"give a command's name, not {name!r}; a step takes one as `name=`")
        position: int = self.commands.to_arrow()["name"].index(name).as_py()
        if position < 0:
            raise KeyError(f"there is no command {name!r}; the first are {self.commands[:5]['name']}")
        return self.commands[position]

    @property
    def scenario(self) -> LoadedScenario:
        """What it is a run of, with its options."""
        scenario = self._scenarios[0]
        options = scenario.options
        if what_ifs_among(options) and any(own.status for own in self.changes):
            # They were ranked, and it has only the best.
            options = without_what_ifs(options) | checked({"flags": self.what_ifs[-1]}, ["flags"])
        return dataclasses.replace(scenario, _options=options, _run=self._report)


class Explanation(ShownAsPage, records.Figures):
    """Why a run took as long as it did, and what would help most. A notebook shows its page."""

    name: str
    headline: str
    warnings: list[str]
    suggestions: Table[records.Suggestion]
    tree: Table[records.Node]
    parts: Table[records.Part]
    critical_path: Table[records.Segment]
    idle_ns: float
    idle: Table[records.Part]
    steps: Table[records.Step]
    loops: Table[records.Loop]
    contention: Table[records.Interference]
    communication: records.Communication | None
    ranks: Table[records.Rank]
    straggler: records.Straggler | None
    explained_pct: float
    lead_in_ns: float


class Profile(Explorable):
    """A run's time by step, module, operator, line or kernel."""

    name: str
    by: str
    makespan_ns: float
    warnings: list[str]
    rows: Table[records.Group]


class Delay(Explorable):
    """Where one command's time went: its `waits` before it started, and its `stops` and `slowdowns` after."""

    name: str
    status: str
    failure_origin: str | None
    queued_ns: float
    started_ns: float | None
    finished_ns: float | None
    waits: Table[records.Wait]
    stops: Table[records.Wait]
    slowdowns: Table[records.Slowdown]


class Diff(ShownAsPage):
    """What changed between two runs, and what each change cost. A notebook shows its page."""

    _unstyled = ("view", *_WINDOW)

    a: records.DiffSide
    b: records.DiffSide
    by: str
    change_ns: float
    changes: Table[records.Change]
    warnings: list[str]


class Comparison(ShownAsPage, records.Score):
    """A run against a reference, command by command. A notebook shows its page."""

    matched: int
    kernels: int
    unfinished: int
    unmatched: int
    differences: Table[records.Difference]


class Accuracy(Explorable, records.ErrorSummary):
    """Many scenarios against their measurements."""

    _unstyled = ("view", *_WINDOW)

    families: dict[str, records.ErrorSummary]
    scenarios: Table[records.Score]


class Check(Report):
    """What `check` or `explore` found. `faults` counts the findings that are faults, and the hazards."""

    file: str
    faults: int
    findings: Table[records.Finding]
    exploration: records.Exploration | None

    @functools.cached_property
    def _values(self) -> Mapping[str, Any]:
        values = self.to_dict()
        found = values.get("exploration", {"hazards": [], "worst_cases": []})
        for entry, witness in zip(
            found["hazards"] + found["worst_cases"], self._report.witnesses(), strict=True
        ):
            entry["witness"] = dataclasses.replace(self._scenarios[0], _witness=witness, _run=None)
        return values

    def __bool__(self) -> bool:
        raise TypeError(
            "a Check is neither true nor false; test its `faults`, as in `assert result.faults == 0`"
        )

    def save_witnesses(self, folder: Path) -> list[pathlib.Path]:
        """Writes the witness and the chart of each hazard and worst case, and returns the witnesses' paths."""
        scenario = self._scenarios[0]
        flags, policies = native_options(scenario.options)
        if scenario._path is None or policies:
            raise InputError(
                "a witness's file names its scenario's file, and cannot hold a policy of your own; "
                "explore a file, or run the `witness` of each hazard here"
            )
        return self._report.save_witnesses(os.fspath(folder), scenario._path, flags)


class SweepResults(Drawable):
    """The runs of a grid. `save` writes its table (.csv) or its chart, and a notebook shows its statistics."""

    _unstyled = ("view", *_WINDOW)

    axes: list[str]

    @functools.cached_property
    def points(self) -> Table[records.Point]:
        """A row for each run. The last axis varies fastest, and the seed faster still."""
        return Table(records.Point, self._report.table("points"))

    @property
    def best(self) -> records.Point | None:
        """The first run of the best variant, by the metric if there is one. None if no variant always finishes."""
        position: int | None = self._values["best"]
        return None if position is None else self.points[position]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SweepResults) and super().__eq__(other) and self.points == other.points
