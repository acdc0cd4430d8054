"""Keyword arguments, which are the command's flags under the same names."""

import difflib
import os
import shlex
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, TypeAlias, TypedDict

from cmdsim._policy import PolicyLike

Path: TypeAlias = str | os.PathLike[str]
Value: TypeAlias = str | float | bool
Patterns: TypeAlias = str | Iterable[str]


class TracePart(TypedDict, total=False):
    range: str
    gpu: int | Literal["all"]
    process: int | str


class WhatIfs(TypedDict, total=False):
    scale: Mapping[str, float]
    scale_work: Mapping[str, float]
    scale_host: float
    scale_network: float
    overlap: Patterns
    drop_sync: Patterns
    remove: Patterns
    fuse: Patterns
    graph: Patterns
    drop_syncs: bool
    pin: bool
    median_ranks: bool
    ranks: Iterable[int]
    flags: str


class Options(TracePart, WhatIfs, total=False):
    """What every function that takes a scenario also takes. Times are text with a unit, such as `"20ms"`.

    The simulation:
        device: a preset or a device file, in place of the scenario's.
        set: other values for the device's fields, such as `{"channels": 32}`.
        params: other values for the scenario's parameters.
        seed: the seed of all draws.
        policy: a built-in policy's name, a key function whose lowest goes first, or a `Policy`.
        until: the virtual time at which to stop.
        warm_up: passes that are released before this are left out of each loop's figures.

    Profiler traces:
        range, gpu, process: the annotated range, the device (or `"all"`) and the process to replay.
        unprofiled: what the run takes without the profiler, to which the host is first rescaled.

    What-ifs, whose patterns are regular expressions over names, labels and the ranges around a step:
        scale, scale_work: a factor for each pattern, on matching commands or on host work.
        scale_host, scale_network: a factor on all host work and calls, or on exchanges between GPUs.
        overlap: matching commands move to a queue of their own.
        drop_sync, drop_syncs: matching host waits go, or all but the last.
        remove, fuse, graph: matching operators go, become one launch, or are replayed as a graph.
        pin: pageable transfers become pinned.
        median_ranks: no rank is slower than the median one.
        ranks: the GPUs that the what-ifs are confined to.
        flags: any of these as on the command line, such as the `flags` of a suggestion.
    """

    device: Path
    set: Mapping[str, Value]
    params: Mapping[str, Value]
    seed: int
    policy: PolicyLike
    until: str
    warm_up: str
    unprofiled: str


class Style(TypedDict, total=False):
    """How a chart or a page looks. Lengths are text with a unit, such as `"3.33in"`.

    width, height, font_size: its size, and that of its text.
    no_title: leaves out the title and the lines under it.
    lanes: only these lanes or curves, by name, pattern or kind.
    color_by: what decides the colour of a command.
    log_x, log_y: whether a plot's axis is logarithmic.
    from_, to: the part of a timeline to draw.
    view: for a trace, its timeline, the work-groups on each unit, or its loops' response times.
    """

    width: str
    height: str
    font_size: str
    no_title: bool
    lanes: Patterns
    color_by: Literal["kind", "label", "queue", "context", "module"]
    log_x: bool
    log_y: bool
    from_: str
    to: str
    view: Literal["timeline", "units", "response"]


_SWITCHES = ("drop_syncs", "pin", "median_ranks", "no_title", "explore")
_MAPPINGS = ("set", "params", "scale", "scale_work")
_LISTS = ("overlap", "drop_sync", "remove", "fuse", "graph", "ranks", "lanes")


def as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


def checked(given: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """A copy without those that are None, in which each list is a list."""
    copy: dict[str, Any] = {}
    for name, value in given.items():
        if name not in known:
            meant = difflib.get_close_matches(name, known, 1)
            advice = f"did you mean {meant[0]!r}?" if meant else f"there are {', '.join(known)}"
            raise TypeError(f"there is no option {name!r} here; {advice}")
        if name == "flags":
            if not isinstance(value, str):
                raise TypeError(
                    f"flags must be text, not {value!r}; some suggestions have none that repeat them"
                )
            copy[name] = shlex.split(value)
        elif value is None:
            continue
        elif name in _MAPPINGS:
            if not isinstance(value, Mapping):
                raise TypeError(f"{name} must be a dict, such as {name}={{'name': 2}}, not {value!r}")
            copy[name] = dict(value)
        elif name in _LISTS:
            if isinstance(value, bool):
                raise TypeError(f"{name} must be a pattern or a list, not {value}; '.' matches all")
            copy[name] = [value] if isinstance(value, str | int) else list(value)
            if name == "ranks" and not copy[name]:
                raise ValueError("ranks is empty; leave it out to change every rank")
        elif name in _SWITCHES and value not in (True, False):
            raise TypeError(f"{name} must be True or False, not {value!r}")
        else:
            copy[name] = value
    return copy


def merged(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings and lists of patterns are added to, and all else is replaced."""
    both = {**earlier, **later}
    for name in earlier.keys() & later.keys() - {"ranks"}:
        if name in _MAPPINGS:
            both[name] = earlier[name] | later[name]
        elif name in (*_LISTS, "flags"):
            both[name] = earlier[name] + later[name]
    return both


def as_flags(options: Mapping[str, Any]) -> list[str]:
    flags: list[str] = []
    for name, value in options.items():
        flag = "--param" if name == "params" else "--" + name.rstrip("_").replace("_", "-")
        if name == "flags":
            flags += value
        elif name in _SWITCHES:
            flags += [flag] if value else []
        elif name in _MAPPINGS:
            flags += [f"{flag}={key}={as_text(own)}" for key, own in value.items()]
        elif name in _LISTS:
            flags += [f"{flag}={own}" for own in value]
        elif value is not None:
            flags.append(f"{flag}={as_text(value)}")
    return flags
