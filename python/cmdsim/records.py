"""The rows and the parts of results. Their names are the keys and columns of the command's JSON and CSV.

Times end in `_ns` and are nanoseconds, with a fraction only if there is one.
"""

from cmdsim._loaded import LoadedScenario
from cmdsim._table import Record, Table

__all__ = [
    "Change",
    "Command",
    "Communication",
    "DiffSide",
    "Difference",
    "Engine",
    "ErrorSummary",
    "Exploration",
    "Figures",
    "Finding",
    "Group",
    "GroupTimes",
    "Hazard",
    "Interference",
    "LabelTime",
    "LongCommand",
    "Loop",
    "LowerBounds",
    "Node",
    "Overlap",
    "Part",
    "Pass",
    "Point",
    "Rank",
    "Record",
    "Replay",
    "Score",
    "Segment",
    "Serialised",
    "Share",
    "Slowdown",
    "StatusChange",
    "Step",
    "Straggler",
    "Suggestion",
    "Wait",
    "WhatIfResult",
    "WorstCase",
]


class Figures(Record):
    """A run in brief. Its `status` is `finished`, `failed`, `deadlock` or `stopped`."""

    status: str
    makespan_ns: float
    device_span_ns: float
    deadline_misses: int
    max_response_ns: float | None


class Command(Record):
    """A command and its timestamps. A stage that it never reached is None."""

    _hidden = (
        *("thread", "flushed_ns", "completed_ns", "start_ticks", "end_ticks", "ticks", "bytes", "slot"),
        *("makespan_ns", "step", "module", "operator", "line", "correlation", "critical", "running_ns"),
        *("running_intervals_ns", "ready_ns", "pass", "deadline_ns", "gpu", "peer_wait_ns"),
    )

    name: str
    label: str | None
    kind: str
    queue: str
    thread: str
    status: str
    queued_ns: float
    flushed_ns: float | None
    started_ns: float | None
    finished_ns: float | None
    completed_ns: float | None
    start_ticks: int | None
    end_ticks: int | None
    ticks: int | None
    error: int | None
    bytes: int | None
    slot: int | None
    makespan_ns: float
    step: str | None
    module: str | None
    operator: str | None
    line: str | None
    correlation: int | None
    critical: bool
    context: str | None
    partition: str | None
    running_ns: float | None
    running_intervals_ns: str | None
    ready_ns: float | None
    pass_: int | None
    deadline_ns: float | None
    gpu: int
    peer_wait_ns: float | None


class StatusChange(Record):
    """An event reaching a status."""

    handle: str
    name: str
    status: str
    opencl_status: int
    host_ns: float
    device_ns: int


class Pass(Record):
    """One pass of a timed loop."""

    loop: str
    pass_: int
    release_ns: float
    deadline_ns: float | None
    done_ns: float | None
    response_ns: float | None
    missed: bool
    failed: bool


class Loop(Record):
    """The response times of a timed loop. A percentile that falls on an unfinished pass is None."""

    name: str
    passes: int
    unfinished: int | None
    deadline_misses: int
    mean_response_ns: float | None
    p50_response_ns: float | None
    p90_response_ns: float | None
    p99_response_ns: float | None
    max_response_ns: float | None


class Engine(Record):
    """How busy one engine was."""

    name: str
    commands: int
    busy_ns: float
    busy_pct: float


class Share(Record):
    """How much of the compute units a queue or a context held."""

    name: str
    share_pct: float
    occupancy_pct: float
    running_ns: float | None


class Overlap(Record):
    """How long each pair was at work together."""

    kernels_ns: float
    kernels_and_transfers_ns: float
    host_and_device_ns: float


class LowerBounds(Record):
    """What no schedule could beat."""

    longest_path_ns: float
    work_over_capacity_ns: float


class LongCommand(Record):
    """One of the longest commands."""

    name: str
    label: str | None
    kind: str
    queue: str
    duration_ns: float
    unfinished: bool | None


class Serialised(Record):
    """Kernels that did not overlap, and why."""

    cause: str
    kernels: int
    example: str


class Communication(Record):
    """The exchanges between GPUs, and how much of their time no kernel hid."""

    commands: int
    busy_ns: float
    exposed_ns: float


class Rank(Record):
    """Where one GPU's time went. The parts add up to the makespan."""

    gpu: int
    compute_ns: float
    exposed_communication_ns: float
    transfers_ns: float
    peer_wait_ns: float
    idle_ns: float


class Straggler(Record):
    """The GPU that its peers wait for."""

    gpu: int
    last_in_exchanges: int
    exchanges: int
    late_ns: float
    why: str
    also_late: list[int]


class Replay(Record):
    """How well an import repeats its recording."""

    notes: list[str]
    recorded_device_span_ns: float
    device_span_error_pct: float
    end_error_pct: float
    explained_pct: float


class WhatIfResult(Record):
    """What one what-if matched and assumes. With `each`, it also has the figures of a run with it alone."""

    _hidden = ("assumes",)

    what_if: str
    matched_commands: int | None
    matched_ns: float | None
    matched_host_ns: float | None
    matched_waits: int | None
    assumes: str
    status: str | None
    makespan_ns: float | None
    device_span_ns: float | None
    deadline_misses: int | None
    max_response_ns: float | None
    speedup: float | None
    race: str | None
    warnings: list[str]


class Step(Record):
    """What bounds one profiler step."""

    name: str
    duration_ns: float
    idle_ns: float
    verdict: str
    typical: bool
    headline: str


class LabelTime(Record):
    """One label's share of a `Part`."""

    label: str
    duration_ns: float


class Part(Record):
    """The time that one cause took."""

    part: str
    duration_ns: float
    labels: Table[LabelTime]


class Interference(Record):
    """What the kernels of one label lost to those of another."""

    slowed: str
    by: str
    resource: str
    lost_ns: float
    lost_pct: float


class Node(Record):
    """A range on the critical path, and what halving it would gain. Its children follow it, one deeper."""

    name: str
    kind: str | None
    depth: int
    duration_ns: float
    gpu_ns: float
    flags: str | None
    gain_ns: float | None


class Suggestion(Record):
    """A change, and what simulating it gave. Its `flags`, if it has any, repeat it."""

    change: str
    flags: str | None
    status: str
    makespan_ns: float
    device_span_ns: float
    deadline_misses: int
    max_response_ns: float | None
    gain_ns: float


class Segment(Record):
    """A stretch of the critical path."""

    start_ns: float
    end_ns: float
    part: str
    activity: str
    label: str
    command: str | None


class Group(Record):
    """The time of one step, module, operator, line or kernel. The one without a name has all that is in none."""

    name: str | None
    commands: int
    gpu_ns: float
    host_ns: float
    critical_path_ns: float


class Wait(Record):
    """One reason why a command waited, and for what."""

    reason: str
    duration_ns: float
    behind: str | None


class Slowdown(Record):
    """What a kernel lost to another beside it."""

    by: str
    resource: str
    lost_ns: float


class Finding(Record):
    """A fault or a note of `check`, with its place in the scenario's text."""

    kind: str
    is_fault: bool
    message: str
    help: str | None
    line: int | None
    column: int | None


class Hazard(Finding):
    """A fault that some timing brings about. Its `witness` is a scenario that runs into it."""

    story: str
    witness: LoadedScenario


class WorstCase(Record):
    """The longest response of a loop, or with no `loop` the longest makespan. Its `witness` runs into it."""

    loop: str | None
    worst_ns: float
    at_upper_bounds_ns: float | None
    deadline_ns: float | None
    story: str
    witness: LoadedScenario


class Exploration(Record):
    """What a search found. Only if it is `exhaustive` does the lack of a hazard prove anything."""

    exhaustive: bool
    caveats: list[str]
    until_ns: float | None
    states: int
    guided_runs: int
    hazards: Table[Hazard]
    worst_cases: Table[WorstCase]


class DiffSide(Record):
    """One of the two runs."""

    name: str
    makespan_ns: float


class GroupTimes(Record):
    """What one group did in one run."""

    commands: int
    host_waits: int
    gpu_ns: float
    host_ns: float


class Change(Record):
    """One group's part in the change of the makespan. Its `presence` is `both`, `new` or `gone`."""

    name: str
    presence: str
    change_ns: float
    a: GroupTimes | None
    b: GroupTimes | None
    note: str | None


class Score(Record):
    """How far a run is from its reference. Errors have no sign."""

    name: str
    makespan_ns: float
    reference_makespan_ns: float
    makespan_error_pct: float
    end_error_pct: float
    cut_off: bool


class Difference(Record):
    """A command that ends at different times."""

    name: str
    label: str | None
    finished_ns: float
    reference_finished_ns: float


class ErrorSummary(Record):
    """The errors of several scenarios."""

    count: int
    mean_makespan_error_pct: float
    max_makespan_error_pct: float
    mean_end_error_pct: float
    worst: str


class Point(Record):
    """One run of a sweep. Its axes and its loops' figures are `point["chunks"]` and `point["req.p99_ns"]`.

    One that could not run has the `status` `error`, a `message` and no times.
    """

    _hidden = (
        *("commands", "device_span_ns", "failed_commands", "overrides", "params", "what_ifs", "version"),
        *("total_points", "inputs_hash"),
    )

    point: int
    seed: int
    status: str
    commands: int | None
    makespan_ns: float | None
    device_span_ns: float | None
    failed_commands: int | None
    deadline_misses: int | None
    max_response_ns: float | None
    message: str | None
