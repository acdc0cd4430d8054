"""Commands, the queues that take them, and their events."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypedDict, Unpack

from cmdsim._expression import Expression
from cmdsim._ron import Block, Struct

Quantity: TypeAlias = str | Expression
"""A time or a size with its unit, or a distribution such as `"uniform(1ms, 2ms)"`."""
Number: TypeAlias = float | str | Expression
Names: TypeAlias = str | Iterable[str]
Events: TypeAlias = "Event | str | Iterable[Event | str] | None"


_DISTRIBUTIONS = ("uniform", "normal", "exponential", "choice", "loguniform", "lognormal")
_NAMING = ("after", "events", "until", "event", "reads", "writes")


def words(value: object) -> set[str]:
    return set(re.findall(r"\b[^\W\d]\w*", str(value)))


class Writer:
    """What a scenario shares with its queues and events."""

    def __init__(self) -> None:
        self.blocks = [Block()]
        # The parameters and the indices so far, and the words that make a time a draw.
        self.variables: set[str] = set()
        self.drawing = set(_DISTRIBUTIONS)
        # The place of a loop or the like that has been made and not yet entered.
        self.unopened: str | None = None
        self._counts = Counter[str]()

    def check_all_opened(self) -> None:
        place, self.unopened = self.unopened, None
        if place is not None:
            raise TypeError(f"the block at {place} was never opened; write `with` before it")

    def add(self, kind: str, fields: Mapping[str, Any], block: Block | None = None) -> Struct:
        self.check_all_opened()
        step = Struct(kind, {name: self._field(name, value) for name, value in fields.items()})
        (self.blocks[-1] if block is None else block).append(step)
        return step

    def add_with_event(self, kind: str, fields: Mapping[str, Any], block: Block | None = None) -> "Event":
        self._counts[kind] += 1
        event = Event(
            self, self.add(kind, {"name": None, **fields}, block), f"{kind.lower()}_{self._counts[kind]}"
        )
        # Draws go by a step's name, and must not change when something comes to refer to it.
        if words([fields.get("time"), fields.get("group_time"), fields.get("size")]) & self.drawing:
            self.name_of(event)
        return event

    def _field(self, name: str, value: Any) -> Any:
        if value is None:
            return None
        if name == "label":
            for inner in re.findall(r"\{([^{}]*)\}", str(value)):
                if set() < words(inner) - {"floor", "ceil", "min", "max"} <= self.variables:
                    raise ValueError(
                        f"a label is the same in every pass and run, so it cannot use {{{inner}}}"
                    )
        if name == "load":
            return Struct(
                "",
                value if isinstance(value, Mapping) else dict(zip(("compute", "memory"), value, strict=True)),
            )
        if name not in _NAMING:
            return value
        if isinstance(value, str | Event):
            return self.name_of(value)
        return [self.name_of(own) for own in value if own is not None]

    def name_of(self, event: "Event | str") -> str:
        """A step is given its name only once that is needed, since reports group the others by their kind."""
        if not isinstance(event, Event):
            return event
        if event._writer is not self:
            raise ValueError(f"{event!r} belongs to another scenario")
        name: str = event._step.fields["name"] or event._spare_name
        event._step.fields["name"] = name
        return name


class Event:
    """The end of a command, or a user event, for `after`, `wait` and the like.

    In a loop it stands for the latest pass that the same thread has enqueued.
    """

    def __init__(self, writer: Writer, step: Struct, spare_name: str) -> None:
        self._writer, self._step, self._spare_name = writer, step, spare_name

    def of_pass(self, index: int | Expression) -> str:
        """That of one pass, from 0. In nested loops the count runs on. Another thread must say which.

        An expression that comes to less than 0, as `i - 1` does at first, is no event.
        """
        if not isinstance(index, Expression) and index < 0:
            raise IndexError("passes count from 0; in its own thread, the event itself is the latest")
        return f"{self._writer.name_of(self)}#{index}"

    def __repr__(self) -> str:
        return f"<Event of {self._step.fields['name'] or 'a ' + self._step.kind}>"


class CommandFields(TypedDict, total=False):
    name: str
    label: str
    after: Events
    priority: Number
    reads: Names
    writes: Names
    communication: bool


class KernelShape(TypedDict, total=False):
    share: Number
    groups: Number
    group_size: Number
    group_time: Quantity
    local_memory: Quantity
    registers: Number
    load: tuple[Number, Number] | Mapping[str, Number]


class KernelFields(CommandFields, KernelShape, total=False):
    until: Event | str
    blocking: bool


class TaskKernel(KernelShape, total=False):
    time: Quantity
    name: str
    label: str
    reads: Names
    writes: Names


class TransferFields(CommandFields, total=False):
    time: Quantity
    blocking: bool
    pageable: bool
    share: Number


class ExchangeFields(CommandFields, total=False):
    time: Quantity
    communicator: str
    share: Number


class Commands:
    """Each method enqueues a command and returns its event. Its keywords are the fields of a scenario file.

    All take a `name`, a `label`, a wait list `after`, a `priority`, and the buffers that it `reads` and `writes`.
    """

    _writer: Writer

    def _enqueue(self, kind: str, fields: Mapping[str, Any]) -> Event:
        return self._writer.add_with_event(kind, fields)

    def kernel(self, time: Quantity | None = None, **fields: Unpack[KernelFields]) -> Event:
        """A kernel that takes `time` alone, on a `share` of every unit or as `groups` of `group_size` threads.

        `load` is the shares of the peak compute and memory bandwidth that it uses, by which kernels slow each other.
        """
        return self._enqueue("Kernel", {"time": time, **fields})

    def task(self, kernels: Iterable[TaskKernel], **fields: Unpack[CommandFields]) -> Event:
        """Up to 16 concurrent kernels under one event, each a dict of a kernel's fields."""
        block = Block()
        for kernel in kernels:
            self._writer.add("", kernel, block)
        return self._enqueue("Task", {**fields, "kernels": block})

    def write(self, size: Quantity | None = None, **fields: Unpack[TransferFields]) -> Event:
        """A transfer to the device. Like all transfers, it may have a `time` in place of its size."""
        return self._enqueue("Write", {"size": size, **fields})

    def read(self, size: Quantity | None = None, **fields: Unpack[TransferFields]) -> Event:
        """A transfer to the host."""
        return self._enqueue("Read", {"size": size, **fields})

    def copy(
        self, size: Quantity | None = None, *, to: Number | None = None, **fields: Unpack[TransferFields]
    ) -> Event:
        """A copy within the device, or `to` another GPU."""
        return self._enqueue("Copy", {"size": size, "to": to, **fields})

    def fill(self, size: Quantity | None = None, **fields: Unpack[TransferFields]) -> Event:
        """A fill of the device's memory."""
        return self._enqueue("Fill", {"size": size, **fields})

    def map(self, size: Quantity | None = None, **fields: Unpack[TransferFields]) -> Event:
        """A mapping, which costs as a read does."""
        return self._enqueue("Map", {"size": size, **fields})

    def unmap(self, size: Quantity | None = None, **fields: Unpack[TransferFields]) -> Event:
        """The end of a mapping, which costs as a write does."""
        return self._enqueue("Unmap", {"size": size, **fields})

    def all_reduce(self, size: Quantity | None = None, **fields: Unpack[ExchangeFields]) -> Event:
        """This GPU's part in an all-reduce. A collective's size is the larger of its input and its output."""
        return self._enqueue("AllReduce", {"size": size, **fields})

    def all_gather(self, size: Quantity | None = None, **fields: Unpack[ExchangeFields]) -> Event:
        """This GPU's part in an all-gather."""
        return self._enqueue("AllGather", {"size": size, **fields})

    def reduce_scatter(self, size: Quantity | None = None, **fields: Unpack[ExchangeFields]) -> Event:
        """This GPU's part in a reduce-scatter."""
        return self._enqueue("ReduceScatter", {"size": size, **fields})

    def all_to_all(self, size: Quantity | None = None, **fields: Unpack[ExchangeFields]) -> Event:
        """This GPU's part in an all-to-all."""
        return self._enqueue("AllToAll", {"size": size, **fields})

    def broadcast(self, size: Quantity | None = None, **fields: Unpack[ExchangeFields]) -> Event:
        """This GPU's part in a broadcast."""
        return self._enqueue("Broadcast", {"size": size, **fields})

    def send(self, size: Quantity | None = None, *, to: Number, **fields: Unpack[ExchangeFields]) -> Event:
        """A send, which meets a `receive` on the GPU that it goes `to`."""
        return self._enqueue("Send", {"size": size, "to": to, **fields})

    def receive(
        self, size: Quantity | None = None, *, from_: Number, **fields: Unpack[ExchangeFields]
    ) -> Event:
        """A receive, which meets a `send` on the GPU that it is from."""
        return self._enqueue("Receive", {"size": size, "from": from_, **fields})

    def host_function(self, time: Quantity, **fields: Unpack[CommandFields]) -> Event:
        """A function that runs on the driver's thread, and holds its queue meanwhile."""
        return self._enqueue("HostFunction", {"time": time, **fields})

    def marker(self, **fields: Unpack[CommandFields]) -> Event:
        """It ends when its wait list has, or without one when all before it in its queue has."""
        return self._enqueue("Marker", fields)

    def barrier(self, **fields: Unpack[CommandFields]) -> Event:
        """A marker that all later commands of its queue wait for."""
        return self._enqueue("Barrier", fields)


class GraphLaunch(Commands, Event):
    """One call that submits all the commands that are added to it. Only their own `after` orders them."""

    def __init__(self, launch: Event) -> None:
        super().__init__(launch._writer, launch._step, launch._spare_name)
        self._block = self._writer.blocks[-1]

    def _enqueue(self, kind: str, fields: Mapping[str, Any]) -> Event:
        if self._writer.blocks[-1] is not self._block:
            raise ValueError("a graph holds no loop or other block; add its commands where it is launched")
        return self._writer.add_with_event(kind, fields, self._step.fields["commands"])


class QueueCommands(Commands):
    """What a queue can do. A scenario can too, and then names no queue."""

    _queue: str | None = None

    def _enqueue(self, kind: str, fields: Mapping[str, Any]) -> Event:
        return super()._enqueue(kind, {"queue": self._queue, **fields})

    def graph_launch(
        self, *, name: str | None = None, label: str | None = None, after: Events = None
    ) -> GraphLaunch:
        """A CUDA graph, to add commands to. It is also the event of their end."""
        fields = {"name": name, "label": label, "after": after, "commands": Block()}
        return GraphLaunch(self._enqueue("GraphLaunch", fields))

    def flush(self) -> None:
        """Hands the queue's commands to the device. A scenario does so for every queue."""
        self._enqueue("Flush", {})

    def finish(self) -> None:
        """Blocks the thread until the queue's commands have ended. A scenario waits for every queue."""
        self._enqueue("Finish", {})

    def timer(self, category: str, *, label: str | None = None) -> None:
        """Switches the Parboil timer, as to `Kernel`, `Copy` or `Compute`."""
        self._enqueue("Timer", {"category": category, "label": label})


class Queue(QueueCommands):
    """A queue, or CUDA stream. Its commands are enqueued by the thread, and in the loop, that is open."""

    def __init__(self, writer: Writer, name: str) -> None:
        self._writer, self._queue = writer, name

    def __repr__(self) -> str:
        return f"<Queue {self._queue}>"


class Queues:
    """Numbered queues. `queues[i % 4]` chooses among them by a loop's index."""

    # Their number may be a parameter.
    __iter__ = None

    def __init__(self, writer: Writer, name: str) -> None:
        self._writer, self._name = writer, name

    def __getitem__(self, index: int | Expression) -> Queue:
        return Queue(self._writer, f"{self._name}{index}")

    def __repr__(self) -> str:
        return f"<Queues {self._name}0, {self._name}1, ...>"
