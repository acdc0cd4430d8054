"""A deterministic discrete-event simulator of a GPU command engine.

Given a host program and a device, it says when each command runs, why it waited, and what a change would
gain. The program is a scenario file, a profiler trace, a folder of ranks, or a `Scenario` built here.

>>> scenario = cmdsim.Scenario()
>>> upload = scenario.write("10MB")
>>> blur = scenario.kernel("250us", name="blur")
>>> trace = cmdsim.run(scenario)
>>> trace.makespan_ns, trace.command("blur").started_ns
(1250000, 1000000)
"""

from cmdsim import records
from cmdsim._commands import Event, GraphLaunch, Queue, Queues
from cmdsim._errors import (
    DeadlockWarning,
    Diagnostic,
    Error,
    FileError,
    InputError,
    LimitError,
    SimulationWarning,
    VerificationError,
    Violation,
)
from cmdsim._expression import Expression
from cmdsim._loaded import LoadedScenario
from cmdsim._native import VERSION, Candidate
from cmdsim._options import ChartStyle, Options
from cmdsim._pictures import Chart, Page
from cmdsim._policy import Policy
from cmdsim._requests import (
    Source,
    accuracy,
    check,
    compare,
    diff,
    explain,
    explore,
    load,
    parse,
    run,
    sample,
    sweep,
    verify,
)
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
from cmdsim._table import Table

__version__ = VERSION

__all__ = [
    "Accuracy",
    "Candidate",
    "Chart",
    "ChartStyle",
    "Check",
    "Comparison",
    "DeadlockWarning",
    "Delay",
    "Diagnostic",
    "Diff",
    "Error",
    "Event",
    "Explanation",
    "Expression",
    "FileError",
    "GraphLaunch",
    "InputError",
    "LimitError",
    "LoadedScenario",
    "Options",
    "Page",
    "Policy",
    "Profile",
    "Queue",
    "Queues",
    "Scenario",
    "SimulationWarning",
    "Source",
    "SweepResults",
    "Table",
    "Trace",
    "VerificationError",
    "Violation",
    "accuracy",
    "check",
    "compare",
    "diff",
    "explain",
    "explore",
    "load",
    "parse",
    "records",
    "run",
    "sample",
    "sweep",
    "verify",
]
