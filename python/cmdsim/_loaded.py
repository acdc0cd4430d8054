"""A scenario or a trace that has been read, with its options."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from cmdsim import _native
from cmdsim._errors import Error
from cmdsim._options import Options, TracePart, as_flags, checked, merged
from cmdsim._policy import OwnPolicy, own_policy


def native_options(options: Mapping[str, Any]) -> tuple[list[str], list[OwnPolicy]]:
    """A policy of the user's goes by its name in the device's field."""
    rest, policies = dict(options), []
    policy = rest.pop("policy", None)
    if policy is not None:
        policies = [] if isinstance(policy, str) else [own_policy(policy)]
        rest = merged(rest, {"set": {"policy": policies[0].name if policies else policy}})
    return as_flags(rest), policies


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class LoadedScenario:
    """What `load` and `parse` return. It is read only once, however often it is used, and prints as RON.

    It keeps its options. Those of a later call add to its dicts and patterns, and replace the others.
    """

    _input: _native.Input
    _path: str | None
    _options: Mapping[str, Any]
    _witness: _native.Witness | None = None
    # For one that was built: the Python line that made each line of its text.
    _origins: tuple[str, ...] = ()

    @classmethod
    def _open(cls, path: str, options: Mapping[str, Any]) -> Self:
        return cls(_native.Input.open(path, native_options(options)[0]), path, options)

    @property
    def options(self) -> dict[str, Any]:
        """Those that it was given."""
        return dict(self._options)

    def _with(self, given: Mapping[str, Any]) -> Self:
        later = checked(given, Options.__annotations__)
        earlier = dict(self._options)
        if "policy" in later.get("set", ()):
            earlier.pop("policy", None)
        options = merged(earlier, later)
        if self._path is not None and later.keys() & TracePart.__annotations__.keys():
            return self._open(self._path, options)
        return dataclasses.replace(self, _options=options)

    def _request(self, more_policies: Iterable[OwnPolicy] = ()) -> _native.Request:
        flags, policies = native_options(self._options)
        return _native.Request(self._input, flags, [*policies, *more_policies], self._witness)

    def __str__(self) -> str:
        return self._input.text()

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.items())
        text = str(self).replace("\\", "\\\\").replace("'", "\\'") if self._path is None else ""
        call = f"cmdsim.parse('''{text}'''{options})" if text else f"cmdsim.load({self._path!r}{options})"
        return call if self._witness is None else f"<a witness of {call}>"

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """Hypothesis would print a dataclass by its fields."""
        printer.text(repr(self))


@contextlib.contextmanager
def pointing_to_python(*scenarios: LoadedScenario) -> Iterator[None]:
    """Adds to an error in a scenario that was built the line of Python that made the step."""
    try:
        yield
    except Error as error:
        built = [own._origins for own in scenarios if own._origins]
        lines = {own.line for own in error.diagnostics if own.line and own.file == "scenario"}
        for line in sorted(lines) if len(built) == 1 else ():
            error.add_note(f"Line {line} of the scenario was made at {built[0][line - 1]}")
        raise
