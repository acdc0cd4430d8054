"""A scenario, written in Python."""

import copy
import itertools
from collections.abc import Iterable, Mapping
from typing import Any, Generic, Literal, NoReturn, Self, TypedDict, TypeVar, Unpack

from cmdsim._commands import Event, Events, Number, Quantity, Queue, QueueCommands, Queues, Writer, words
from cmdsim._errors import callers_place
from cmdsim._expression import Expression
from cmdsim._options import Path
from cmdsim._ron import Block, Struct, lines

Index = TypeVar("Index", Expression, None)


class QueueFields(TypedDict, total=False):
    order: Literal["InOrder", "OutOfOrder"]
    priority: Number
    gpu: Number
    context: str
    partition: str
    preemption: Literal["Group", "Instant", "Restart"]
    legacy: bool
    non_blocking: bool
    profiling: bool


class LoopFields(TypedDict, total=False):
    name: str
    every: Quantity
    offset: Quantity
    deadline: Quantity
    jitter: Quantity
    background: bool


class Nested(Generic[Index]):
    """A step with steps in it, which are those of its `with` block."""

    def __init__(self, writer: Writer, block: Block, index: Index) -> None:
        self._writer, self._block = writer, block
        self._index: Index = index
        writer.unopened = callers_place()[1]

    def __enter__(self) -> Index:
        self._writer.unopened = None
        self._writer.blocks.append(self._block)
        return self._index

    def __exit__(self, *_: object) -> None:
        self._writer.blocks.pop()

    def __iter__(self) -> NoReturn:
        raise TypeError("this is a block and not a Python loop; write `with scenario.repeat(..) as i:`")


class Scenario(QueueCommands):
    """A host program, written step by step. It prints as RON, and is checked when it is used.

    Times and sizes are text with a unit, and keywords are the fields of a scenario file. With one queue, the
    commands may go to the scenario itself.

    >>> scenario = cmdsim.Scenario("video", device="h100")
    >>> copy, compute = scenario.queue("copy"), scenario.queue("compute")
    >>> with scenario.repeat(30, every="10ms", deadline="8ms"):
    ...     frame = copy.write("8MB", name="frame")
    ...     _ = compute.kernel("3ms", after=frame)
    >>> print(scenario)
    Scenario(
        name: "video",
        device: "h100",
        queues: [
            (name: "copy"),
            (name: "compute"),
        ],
        host: [
            Repeat(times: 30, every: "10ms", deadline: "8ms", steps: [
                Write(name: "frame", queue: "copy", size: "8MB"),
                Kernel(queue: "compute", time: "3ms", after: "frame"),
            ]),
        ],
    )
    >>> cmdsim.run(scenario).deadline_misses
    0
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        device: Path | None = None,
        gpus: Number | None = None,
        seed: int | None = None,
        flush: str | None = None,
    ) -> None:
        """`device` is a preset or a file, and `flush` is `Eager`, `OnDemand` or such as `Window(4)`."""
        self._writer = Writer()
        lists = ("contexts", "partitions", "communicators", "queues", "faults")
        self._root = Struct(
            "Scenario",
            {
                "name": name,
                "device": device,
                "seed": seed,
                "flush": flush,
                "params": {},
                "draws": {},
                "gpus": gpus,
            }
            | {own: Block() for own in lists}
            | {"host": self._writer.blocks[0], "threads": Block()},
        )

    def _declare(self, where: str, fields: Mapping[str, Any]) -> None:
        self._writer.add("", fields, self._root.fields[where])

    def _define(self, where: str, name: str, value: object) -> Expression:
        if name in self._root.fields[where]:
            raise ValueError(f"{name!r} is declared twice; keep what the first call returned")
        self._root.fields[where][name] = value
        self._writer.variables.add(name)
        if where == "params" and words(value) & self._writer.drawing:
            self._writer.drawing.add(name)
        return Expression(name)

    def param(self, name: str, default: Number) -> Expression:
        """Declares a parameter, which `params` and a sweep can change."""
        return self._define("params", name, default)

    def draw(self, name: str, distribution: str) -> Expression:
        """Declares a value that is drawn once a run, as from `"loguniform(10ms, 100ms)"` or `"uunifast(6, 0.8)"`."""
        return self._define("draws", name, distribution)

    def set_gpus(self, count: Number) -> None:
        """Says how many GPUs there are, where that is a parameter."""
        self._root.fields["gpus"] = count

    def queue(self, name: str = "queue", **fields: Unpack[QueueFields]) -> Queue:
        """Declares a queue. It is in order, and of priority 0; a higher one goes first."""
        self._declare("queues", {"name": name, **fields})
        return Queue(self._writer, name)

    def queues(self, name: str, count: Number, **fields: Unpack[QueueFields]) -> Queues:
        """Declares `name0`, `name1` and so on. Their fields may use the number, as in `gpu="{i}"`."""
        self._declare("queues", {"name": name, "count": count, **fields})
        return Queues(self._writer, name)

    def context(
        self,
        name: str,
        *,
        priority: Number | None = None,
        timeslice: Quantity | None = None,
        count: Number | None = None,
    ) -> str:
        """Declares a context, and returns its name for a queue. Only one context's kernels run at a time."""
        self._declare(
            "contexts", {"name": name, "priority": priority, "timeslice": timeslice, "count": count}
        )
        return name

    def partition(
        self, name: str, units: Number, *, memory: Number | None = None, count: Number | None = None
    ) -> str:
        """Declares so many compute units, or those in a range such as `"0..31"`, and returns its name."""
        self._declare("partitions", {"name": name, "units": units, "memory": memory, "count": count})
        return name

    def communicator(
        self,
        name: str,
        gpus: str | Iterable[Number],
        *,
        stride: Number | None = None,
        count: Number | None = None,
    ) -> str:
        """Declares the GPUs of some collectives, and returns its name."""
        members = gpus if isinstance(gpus, str) else list(gpus)
        self._declare("communicators", {"name": name, "gpus": members, "stride": stride, "count": count})
        return name

    def fault(self, command: Event | str, *, error: int | None = None, hang: bool | None = None) -> None:
        """Makes a command fail with a negative `error`, or `hang`."""
        self._declare("faults", {"command": self._writer.name_of(command), "error": error, "hang": hang})

    def work(self, time: Quantity, *, label: str | None = None) -> None:
        """The host computes."""
        self._writer.add("Work", {"time": time, "label": label})

    def user_event(self, name: str | None = None) -> Event:
        """Makes an event that ends only when it is signalled."""
        event = self._writer.add_with_event("UserEvent", {"name": name})
        self._writer.name_of(event)
        return event

    def signal(self, event: Event | str, *, error: int | None = None) -> None:
        """Completes a user event, or fails it with a negative `error`."""
        self._writer.add("Signal", {"event": event, "error": error})

    def wait(self, events: Events, *, timeout: Quantity | None = None) -> None:
        """Flushes the events' queues, and blocks until they have ended."""
        given = [events] if events is None or isinstance(events, str | Event) else events
        if listed := [event for event in given if event is not None]:
            self._writer.add("Wait", {"events": listed, "timeout": timeout})

    def poll(self, event: Event | str, every: Quantity) -> None:
        """Reads an event's status until it is done, without a flush."""
        self._writer.add("Poll", {"event": event, "every": every})

    def _nest(self, kind: str, fields: Mapping[str, Any], index: Index, body: str = "steps") -> Nested[Index]:
        block = Block()
        self._writer.add(kind, {**fields, body: block}, None if kind else self._root.fields["threads"])
        return Nested(self._writer, block, index)

    def repeat(self, times: Number | None = None, **fields: Unpack[LoopFields]) -> Nested[Expression]:
        """A loop around the steps of a `with` block, which gives its index. Python runs that block only once.

        With `every` its passes are released on a clock, and with `deadline` they can be late. A `background`
        one has no `times`, and runs until the other threads have ended. A step waits for an earlier pass by
        name, as in `kernel("1ms", name="step", after="step")`.
        """
        # No two loops share one, so that an index outside its own loop is an error.
        names = itertools.chain(
            "ijk", (f"i{number}" for number in itertools.count(len(self._writer.variables)))
        )
        index = next(own for own in names if own not in self._writer.variables)
        self._writer.variables.add(index)
        return self._nest(
            "Repeat", {"times": times, **fields, "index": None if index == "i" else index}, Expression(index)
        )

    def thread(self, name: str, *, gpu: Number | None = None) -> Nested[None]:
        """The steps of a `with` block are those of another host thread, which starts with the main one."""
        self._refuse_nested(name)
        return self._nest("", {"name": name, "gpu": gpu}, None)

    def threads(
        self, name: str, count: Number, *, index: str = "t", gpu: Number | None = None
    ) -> Nested[Expression]:
        """The same for `count` threads, and it gives their number. In text that is the `index`, as in `gpu="{t}"`."""
        self._refuse_nested(name)
        self._writer.variables.add(index)
        return self._nest("", {"name": name, "count": count, "index": index, "gpu": gpu}, Expression(index))

    def _refuse_nested(self, thread: str) -> None:
        if len(self._writer.blocks) > 1:
            raise ValueError(
                f"the thread {thread!r} would start with the program; declare it outside other blocks"
            )

    def callback(
        self, event: Event | str, *, on: Literal["Flushed", "Started", "Finished"] | None = None
    ) -> Nested[None]:
        """The steps of a `with` block, which must not block, run when the event has finished or got `on` so far."""
        return self._nest("Callback", {"event": event, "on": on}, None)

    def range(
        self, name: str, *, kind: Literal["Step", "Annotation", "Module", "Line", "Operator"] | None = None
    ) -> Nested[None]:
        """Names the steps of a `with` block, for what-ifs and reports."""
        return self._nest("Range", {"name": name, "kind": kind}, None)

    def task_graph(self) -> Nested[None]:
        """The commands of a `with` block are enqueued in an order that their wait lists allow."""
        return self._nest("Graph", {}, None, body="commands")

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def _printed(self) -> tuple[str, tuple[str, ...]]:
        self._writer.check_all_opened()
        texts, origins = zip(*lines(self._root), strict=True)
        return "\n".join(texts), origins

    def __repr__(self) -> str:
        return self._printed()[0]
