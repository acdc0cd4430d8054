"""Exceptions and warnings."""

import inspect
import warnings
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnostic:
    """One fault, with its place if it is in a file. Lines and columns count from 1."""

    message: str
    help: str | None
    file: str | None = None
    line: int | None = None
    column: int | None = None


class Error(Exception):
    """Why something could not be done. It reads as the command's error does.

    >>> try:
    ...     cmdsim.parse('Scenario(host: [Kernel(time: "1")])')
    ... except cmdsim.Error as error:
    ...     print(error.diagnostics[0].line, error.diagnostics[0].column)
    1 30
    """

    diagnostics: list[Diagnostic]
    """Each fault, in file order."""

    def __init__(
        self, text: str, faults: Iterable[tuple[str, str | None, tuple[str, int, int] | None]] = ()
    ) -> None:
        super().__init__(text)
        self.diagnostics = [Diagnostic(message, advice, *(place or ())) for message, advice, place in faults]


class InputError(Error, ValueError):
    """A scenario, device, trace or option is wrong."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class LimitError(Error):
    """The input is past one of the stated limits."""


@dataclass(frozen=True)
class Violation:
    """An invariant that a trace breaks, and where."""

    invariant: str
    message: str


class VerificationError(AssertionError):
    """A trace breaks the rules that every run must obey."""

    def __init__(self, violations: list[Violation]) -> None:
        super().__init__(violations)
        self.violations = violations

    def __str__(self) -> str:
        return "\n".join(f"{own.invariant}: {own.message}" for own in self.violations[:10])


class SimulationWarning(UserWarning):
    """What the command prints as a warning: a reason to trust a result less, or an option with no effect."""


class DeadlockWarning(SimulationWarning):
    """A run ended in a deadlock, so its times are not those of the whole program."""


def callers_place() -> tuple[int, str]:
    """How many frames up from the caller the user's own code is, and its file and line."""
    frame, depth = inspect.currentframe(), -1
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in (
        "cmdsim",
        "contextlib",
        "functools",
    ):
        frame, depth = frame.f_back, depth + 1
    return depth, f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""


def warn(text: str, category: type[SimulationWarning] = SimulationWarning) -> None:
    warnings.warn(text, category, stacklevel=callers_place()[0] + 1)
