"""Keyword arguments, which are the command's flags under the same names."""

import difflib
import os
import shlex
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, TypeAlias, TypedDict

from cmdsim import _native
from cmdsim._errors import InputError
from cmdsim._expression import Expression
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
    ranks: int | Iterable[int]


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
    flags: str | None


class ChartStyle(TypedDict, total=False):
    """How a chart or a page looks. Lengths are text with a unit, such as `"3.33in"`.

    width, height, font_size: its size, and that of its text.
    no_title: leaves out the title and the lines under it.
    lanes: only these lanes or curves, by name, pattern or kind.
    color_by: what decides the colour of a command.
    log_x, log_y: whether a plot's axis is logarithmic.
    x_label, y_label: the title of a plot's axis, with its unit.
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
    x_label: str
    y_label: str
    from_: str
    to: str
    view: Literal["timeline", "units", "response"]


_SWITCHES = ("drop_syncs", "pin", "median_ranks", "no_title", "explore")
_MAPPINGS = ("set", "params", "scale", "scale_work")
_FACTORS = ("scale", "scale_work", "scale_host", "scale_network")
_LISTS = ("overlap", "drop_sync", "remove", "fuse", "graph", "ranks", "lanes")


def as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


def as_key(key: object) -> str:
    """What `Scenario.param` returns stands for its name."""
    return key._text if isinstance(key, Expression) else str(key)


def _of_flags(text: object) -> dict[str, Any]:
    if not isinstance(text, str):
        raise TypeError(f"flags must be text, not {text!r}; some suggestions have none that repeat them")
    options: dict[str, Any] = {}
    for flag in _native.normalise(shlex.split(text)):
        name, _, value = flag.removeprefix("--").partition("=")
        name = "params" if name == "param" else name.replace("-", "_")
        own: object = value
        if name in _FACTORS and name in _MAPPINGS:
            pattern, _, factor = value.rpartition("=")
            own = {pattern: factor}
        elif name in _MAPPINGS:
            key, _, setting = value.partition("=")
            own = {key.strip(): setting}
        options = _added(options, checked({name: name in _SWITCHES or own}, [name]))
    return options


def _factor(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputError(f"{name} needs a factor, such as 0.5 for twice as fast, not {value!r}") from None


def _checked_value(name: str, value: Any) -> Any:
    if name in _MAPPINGS:
        if not isinstance(value, Mapping):
            raise TypeError(f"{name} must be a dict, such as {name}={{'name': 2}}, not {value!r}")
        return {as_key(key): _factor(name, own) if name in _FACTORS else own for key, own in value.items()}
    if name in _LISTS:
        if isinstance(value, bool):
            raise TypeError(f"{name} must be a pattern or a list, not {value}; '.' matches all")
        items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        if name == "ranks" and not items:
            raise InputError("ranks is empty; leave it out to change every rank")
        return [str(own) for own in items]
    if name in _SWITCHES and value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return _factor(name, value) if name in _FACTORS else value


def checked(given: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """A copy in which each option has one form, and none is None. `flags` become keywords, and come first."""
    for name in given.keys() - set(known):
        meant = difflib.get_close_matches(name, known, 1)
        advice = f"did you mean {meant[0]!r}?" if meant else f"there are {', '.join(known)}"
        raise TypeError(f"there is no option {name!r} here; {advice}")
    copy = {
        name: _checked_value(name, own) for name, own in given.items() if own is not None and name != "flags"
    }
    if "policy" in copy.get("set", ()):
        copy.setdefault("policy", copy["set"].pop("policy"))
    return _added(_of_flags(given["flags"]), copy) if "flags" in given else copy


def _added(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    both = {**earlier, **later}
    for name in earlier.keys() & later.keys():
        old, new = earlier[name], later[name]
        if name in _FACTORS and name in _MAPPINGS:
            both[name] = {key: old.get(key, 1) * new.get(key, 1) for key in old | new}
        elif name in _FACTORS:
            both[name] = old * new
        elif name in _MAPPINGS:
            both[name] = old | new
        elif name in _LISTS:
            both[name] = list(dict.fromkeys(old + new))
    return both


def what_ifs_among(options: Mapping[str, Any]) -> set[str]:
    return options.keys() & WhatIfs.__annotations__.keys()


def without_what_ifs(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in WhatIfs.__annotations__}


def merged(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """What-ifs come on top of each other, and any other value replaces the one before."""
    if what_ifs_among(earlier) and what_ifs_among(later) and earlier.get("ranks") != later.get("ranks"):
        raise InputError(
            "`ranks` confines all what-ifs alike, and this scenario has some on other ranks already"
        )
    return _added(earlier, later)


def as_flags(options: Mapping[str, Any]) -> list[str]:
    flags: list[str] = []
    for name, value in options.items():
        flag = "--param" if name == "params" else "--" + name.rstrip("_").replace("_", "-")
        if name in _SWITCHES:
            flags += [flag] if value else []
        elif name in _MAPPINGS:
            flags += [f"{flag}={key}={as_text(own)}" for key, own in value.items()]
        elif name in _LISTS:
            flags += [f"{flag}={own}" for own in value]
        elif value is not None:
            flags.append(f"{flag}={as_text(value)}")
    return flags
