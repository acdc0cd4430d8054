"""Records, and their RON with one to a line."""

import numbers
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from cmdsim._errors import callers_place
from cmdsim._expression import Expression
from cmdsim._native import quote
from cmdsim._options import as_text


class Struct:
    """A step, a queue or the like. A field that is None or an empty list is left out."""

    def __init__(self, kind: str, fields: Mapping[str, Any]) -> None:
        self.kind, self.origin = kind, callers_place()[1]
        self.fields = {name.rstrip("_"): value for name, value in fields.items()}


class Block(list[Struct]):
    """Records that each get a line."""


def _value(value: Any) -> str:
    if getattr(value, "ndim", None) == 0:
        # One of NumPy's scalars.
        value = value.item()
    if isinstance(value, numbers.Real):
        return as_text(value) if isinstance(value, numbers.Integral) else repr(float(value))
    if isinstance(value, str | Expression | os.PathLike):
        return quote(as_text(value))
    if isinstance(value, Struct):
        return "".join(line for line, _ in lines(value))
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{quote(name)}: {_value(own)}' for name, own in value.items())}}}"
    if isinstance(value, Iterable):
        return f"[{', '.join(map(_value, value))}]"
    raise TypeError(f"a scenario cannot hold {value!r}; give a number, or text such as '1ms'")


def lines(struct: Struct) -> Iterator[tuple[str, str]]:
    """Each with the place in Python that made it. The root's fields get a line each."""
    is_root, line, separator = struct.kind == "Scenario", f"{struct.kind}(", ""
    indent = "    " * is_root
    for name, value in struct.fields.items():
        if value is None or (
            isinstance(value, list | dict) and not value and name not in ("steps", "commands")
        ):
            continue
        if is_root:
            yield line + separator.strip(), struct.origin
        line = f"{indent if is_root else line + separator}{name}: "
        if isinstance(value, Block):
            yield line + "[", struct.origin
            for own in value:
                *others, (last, place) = lines(own)
                yield from (
                    (f"{indent}    {text}", origin) for text, origin in [*others, (last + ",", place)]
                )
            line = indent + "]"
        else:
            line += _value(value)
        separator = ", "
    if is_root:
        yield line + separator.strip(), struct.origin
    yield ")" if is_root else line + ")", struct.origin
