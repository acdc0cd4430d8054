"""Scheduling policies of your own."""

import copy
import ctypes
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from cmdsim._native import Candidate, is_built_in


class Policy(ABC):
    """The ready commands of one engine, and the order in which they go.

    The engine serves only the command that `peek` shows, and pops it once all its work has started. Each copy
    engine of each run has an instance of its own, and so do the kernels of each context in each partition.
    A policy that only ranks needs no class: give a key function.

    >>> class LastInFirstOut(cmdsim.Policy):
    ...     def __init__(self):
    ...         self.ready = []
    ...     def push(self, command):
    ...         self.ready.append(command)
    ...     def peek(self, now_ns):
    ...         return self.ready[-1]
    ...     def pop(self):
    ...         self.ready.pop()
    >>> scenario = cmdsim.Scenario()
    >>> for name in "abc":
    ...     _ = scenario.queue(name).kernel("1ms")
    >>> cmdsim.run(scenario, policy=LastInFirstOut).commands["started_ns"]
    [2000000, 1000000, 0]
    """

    needs_longest_paths: bool = True
    """Whether it reads `Candidate.longest_path_ns`, for which the scenario is simulated once beforehand."""

    @abstractmethod
    def push(self, command: Candidate) -> None:
        """Adds a command that has become ready, or one that it had popped and that has been preempted."""

    @abstractmethod
    def peek(self, now_ns: float) -> Candidate | None:
        """The command to go next, or None to start nothing for now. It is asked only while it holds one."""

    @abstractmethod
    def pop(self) -> None:
        """Removes the command that `peek` last showed."""

    def wake_at(self, now_ns: float) -> float | None:
        """When to be asked again, even if nothing else happens. That must be later than now."""
        return None

    def started(self, command: Candidate, now_ns: float) -> None:
        """One of its commands has started, or goes on after it was stopped."""
        return

    def stopped(self, command: Candidate, now_ns: float) -> None:
        """One of its kernels has been stopped before its end, by a preemption or a context switch."""
        return

    def ended(self, command: Candidate, now_ns: float) -> None:
        """One of its commands has ended."""
        return

    def preempts(self, waiting: Candidate, running: Candidate) -> bool:
        """Whether the kernel that `peek` shows may take the room of one that runs.

        This and `evicts` need a `preemption` of `instant` or `restart`.
        """
        return False

    def evicts(self, running: Candidate, now_ns: float) -> bool:
        """Whether to stop a running kernel now, even if no other needs its room."""
        return False


PolicyLike: TypeAlias = str | type[Policy] | Policy | Callable[[Candidate], Any]


@dataclass(frozen=True)
class OwnPolicy:
    name: str
    function: Callable[..., object]
    is_key: bool
    stops_kernels: bool = False


def _stops_kernels(policy: type[Policy]) -> bool:
    return (policy.preempts, policy.evicts) != (Policy.preempts, Policy.evicts)


def own_policy(policy: object, name: str | None = None) -> OwnPolicy:
    """A class, an instance that is copied for each engine, or a key function."""
    name = name or getattr(policy, "__name__", type(policy).__name__).strip("<>")
    name = f"{name} (own)" if is_built_in(name) else name
    if isinstance(policy, Policy):
        make = functools.partial(copy.deepcopy, copy.deepcopy(policy))
        return OwnPolicy(name, make, is_key=False, stops_kernels=_stops_kernels(type(policy)))
    if isinstance(policy, type) and issubclass(policy, Policy):
        return OwnPolicy(name, policy, is_key=False, stops_kernels=_stops_kernels(policy))
    if isinstance(policy, type) or not callable(policy):
        raise TypeError(
            f"a policy is a name, a key function, or a subclass of cmdsim.Policy or its instance, not {policy!r}"
        )
    return OwnPolicy(name, policy, is_key=True)


def interrupt(thread: int) -> None:
    """Ends the policy's code that another thread is in. Python has no other way than its C interface."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(KeyboardInterrupt))
