"""A scenario or a trace that has been read, with its options."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from cmdsim import _native
from cmdsim._errors import Error
from cmdsim._options import TracePart, as_flags, merged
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

    It keeps its options. The what-ifs of a later call come on top of its own, and other values replace its own.
    """

    _input: _native.Input
    _path: str | None
    _options: Mapping[str, Any]
    _witness: _native.Witness | None = None
    # For one that was built: the Python line that made each line of its text.
    _origins: tuple[str, ...] = ()
    # The run that it stands for.
    _run: _native.Report | None = None

    @classmethod
    def _open(cls, path: str, options: Mapping[str, Any]) -> Self:
        return cls(_native.Input.open(path, native_options(options)[0]), path, options)

    @property
    def options(self) -> dict[str, Any]:
        """Those that it was given."""
        return dict(self._options)

    def _with(self, later: Mapping[str, Any]) -> Self:
        """A copy with these options on top of its own. They must have been checked."""
        if not later:
            return self
        options, fresh = merged(self._options, later), self._read_afresh()
        if self._path is not None and later.keys() & TracePart.__annotations__.keys():
            return dataclasses.replace(self._open(self._path, options), _witness=self._witness)
        return dataclasses.replace(fresh, _options=options)

    def _read_afresh(self) -> Self:
        """Other options need the device's file again, which must still give the run that it stands for."""
        fresh = dataclasses.replace(self, _run=None)
        if self._run is not None:
            fresh._request().check_it_repeats(self._run)
        return fresh

    def _request(self, more_policies: Sequence[OwnPolicy] = ()) -> _native.Request:
        run = (self._read_afresh() if more_policies else self)._run
        flags, policies = native_options(self._options)
        request = _native.Request(self._input, flags, [*policies, *more_policies], self._witness)
        if run is not None:
            request = request.as_in(run)
            if policies:
                request.check_it_repeats(run)
        return request

    def __str__(self) -> str:
        lacking = [*self._options, *(["witness"] if self._witness else [])]
        remark = f"\n// This text is without its {', '.join(lacking)}.\n" if lacking else ""
        return self._input.text() + remark

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.items())
        text = self._input.text().replace("\\", "\\\\").replace("'", "\\'") if self._path is None else ""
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
        built = [own._origins for own in scenarios if own._path is None]
        lines = {own.line for own in error.diagnostics if own.line and own.file == "scenario"}
        for line in sorted(lines) if len(built) == 1 and built[0] else ():
            error.add_note(f"Line {line} of the scenario was made at {built[0][line - 1]}")
        raise
