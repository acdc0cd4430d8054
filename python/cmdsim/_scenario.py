"""A scenario, written in Python."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypedDict, Unpack

from cmdsim._commands import Event, Events, Number, Quantity, Queue, QueueCommands, Queues, Writer
from cmdsim._expression import Expression
from cmdsim._options import Path
from cmdsim._ron import Block, Struct, lines

# The indices of nested loops, outermost first.
_INDICES = ("i", "j", "k", *(f"i{depth}" for depth in range(4, 200)))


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
        self._writer, self._indices = Writer(), list[str]()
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
        event = Event(self._writer, self._writer.add("UserEvent", {"name": name}))
        self._writer.name_of(event)
        return event

    def signal(self, event: Event | str, *, error: int | None = None) -> None:
        """Completes a user event, or fails it with a negative `error`."""
        self._writer.add("Signal", {"event": event, "error": error})

    def wait(self, events: Events, *, timeout: Quantity | None = None) -> None:
        """Flushes the events' queues, and blocks until they have ended."""
        self._writer.add("Wait", {"events": events, "timeout": timeout})

    def poll(self, event: Event | str, every: Quantity) -> None:
        """Reads an event's status until it is done, without a flush."""
        self._writer.add("Poll", {"event": event, "every": every})

    @contextlib.contextmanager
    def _inside(
        self, kind: str, fields: Mapping[str, Any], index: str | None = None, body: str = "steps"
    ) -> Iterator[None]:
        block, indices = Block(), self._indices
        self._writer.add(kind, {**fields, body: block}, None if kind else self._root.fields["threads"])
        self._writer.blocks.append(block)
        self._indices = [*indices, index] if index else indices
        try:
            yield
        finally:
            self._writer.blocks.pop()
            self._indices = indices

    def _free_index(self) -> str:
        taken = {*self._indices, *self._root.fields["params"], *self._root.fields["draws"]}
        return next(own for own in _INDICES if own not in taken)

    @contextlib.contextmanager
    def repeat(self, times: Number | None = None, **fields: Unpack[LoopFields]) -> Iterator[Expression]:
        """A loop around the steps of a `with` block, which gives its index.

        With `every` its passes are released on a clock, and with `deadline` they can be late. A `background`
        one has no `times`, and runs until the other threads have ended.
        """
        index = self._free_index()
        with self._inside(
            "Repeat", {"times": times, **fields, "index": None if index == "i" else index}, index
        ):
            yield Expression(index)

    def thread(self, name: str, *, gpu: Number | None = None) -> contextlib.AbstractContextManager[None]:
        """The steps of a `with` block are those of another host thread, which starts with the main one."""
        self._refuse_nested(name)
        return self._inside("", {"name": name, "gpu": gpu})

    @contextlib.contextmanager
    def threads(self, name: str, count: Number, *, gpu: Number | None = None) -> Iterator[Expression]:
        """The same for `count` threads, and it gives their number. That is `{t}` in text, as in `gpu="{t}"`."""
        self._refuse_nested(name)
        with self._inside("", {"name": name, "count": count, "index": "t", "gpu": gpu}, "t"):
            yield Expression("t")

    def _refuse_nested(self, thread: str) -> None:
        if len(self._writer.blocks) > 1:
            raise ValueError(
                f"the thread {thread!r} would start with the program; declare it outside other blocks"
            )

    def callback(
        self, event: Event | str, *, on: Literal["Flushed", "Started", "Finished"] | None = None
    ) -> contextlib.AbstractContextManager[None]:
        """The steps of a `with` block, which must not block, run when the event has finished or got `on` so far."""
        return self._inside("Callback", {"event": event, "on": on})

    def range(
        self, name: str, *, kind: Literal["Step", "Annotation", "Module", "Line", "Operator"] | None = None
    ) -> contextlib.AbstractContextManager[None]:
        """Names the steps of a `with` block, for what-ifs and reports."""
        return self._inside("Range", {"name": name, "kind": kind})

    def task_graph(self) -> contextlib.AbstractContextManager[None]:
        """The commands of a `with` block are enqueued in an order that their wait lists allow."""
        return self._inside("Graph", {}, body="commands")

    def _printed(self) -> tuple[str, tuple[str, ...]]:
        texts, origins = zip(*lines(self._root), strict=True)
        return "\n".join(texts), origins

    def __repr__(self) -> str:
        return self._printed()[0]
