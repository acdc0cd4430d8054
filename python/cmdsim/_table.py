"""Typed records over the library's JSON, and tables of them."""

import functools
import html
import inspect
import operator
import types
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, get_args, get_origin, overload

from cmdsim import _native

if TYPE_CHECKING:
    import pandas
    import pyarrow

_ROWS_SHOWN = 12
_LONGEST_CELL = 48
_ARROW_TYPES = {str: "large_string", int: "int64", float: "float64", bool: "bool"}


def _without_none(hint: Any) -> Any:
    return get_args(hint)[0] if isinstance(hint, types.UnionType) else hint


def _is_record(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, Record)


def _typed(hint: Any, value: Any) -> Any:
    """A list that the JSON leaves out is empty."""
    hint = _without_none(hint)
    container = get_origin(hint)
    if container is Table:
        return Table(get_args(hint)[0], value or [])
    if container is dict and _is_record(record := get_args(hint)[1]):
        return {key: record(own) for key, own in value.items()}
    if container in (list, dict):
        return container(value or ())
    return hint(value) if _is_record(hint) and value is not None else value


class Record:
    """Named values, which are those of the command's JSON or CSV. Each is an attribute, and also `record[name]`."""

    _fields: ClassVar[dict[str, Any]] = {}
    # The columns that a printed table leaves out.
    _hidden: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        """Makes a property of each annotation. One that is a keyword of Python ends in an underscore."""
        own = {name: hint for name, hint in inspect.get_annotations(cls).items() if not name.startswith("_")}
        inherited = [base._fields for base in cls.__bases__ if issubclass(base, Record)]
        cls._fields = functools.reduce(operator.or_, inherited) | {
            name.rstrip("_"): own[name] for name in own
        }
        for name in own:
            setattr(cls, name, property(operator.methodcaller("_field", name.rstrip("_"))))

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._given = values

    @property
    def _values(self) -> Mapping[str, Any]:
        return self._given

    def _field(self, name: str) -> Any:
        return _typed(self._fields[name], self._values.get(name))

    def __getitem__(self, name: str) -> Any:
        return self._field(name) if name in self._fields else self._values[name]

    def keys(self) -> list[str]:
        """The names that it has values for, so that `dict` takes it."""
        return list(self._values)

    def to_dict(self) -> dict[str, Any]:
        """Its values, as plain dicts and lists."""
        return dict(self._values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and self._values == other._values

    def __repr__(self) -> str:
        shown = {name: own for name, own in self._values.items() if own not in (None, [])}
        values = (f"{name}={own!r}" for name, own in shown.items() if not isinstance(own, list))
        return f"{type(self).__name__}({', '.join(values)})"


def _flat_columns(
    record: type[Record], rows: list[Any], lead: str = ""
) -> Iterator[tuple[str, str, list[Any]]]:
    """A record in a record gives columns such as `a.gpu_ns`. A list gives none."""
    for name, declared in record._fields.items():
        hint, cells = _without_none(declared), [row and row.get(name) for row in rows]
        if _is_record(hint):
            yield from _flat_columns(hint, cells, f"{lead}{name}.")
        elif hint in _ARROW_TYPES:
            yield lead + name, _ARROW_TYPES[hint], cells


def _plain(column: str, cell: Any) -> Any:
    """As in the command's JSON, a time has a fraction only if there is one."""
    return int(cell) if isinstance(cell, float) and column.endswith("_ns") and cell.is_integer() else cell


def _shown(cell: object) -> str:
    text = f"{cell:.6g}" if isinstance(cell, float) and cell < 1e5 else "" if cell is None else str(cell)
    text = text if text.isprintable() else repr(text)
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 1] + "…"


Row = TypeVar("Row", bound=Record, covariant=True)


class Table(Generic[Row]):
    """Rows to loop over, and columns for `to_pandas()`, Polars, DuckDB or anything else that takes Arrow.

    `table[0]` is a row, `table[:5]` a table, and `table["name"]` a column as a list.

    >>> commands = cmdsim.run(cmdsim.sample("mlp-serial.json.gz")).commands
    >>> len(commands), commands[0].kind
    (78, 'Write')
    >>> commands.to_pandas().groupby("kind").size().to_dict()
    {'Fill': 24, 'Kernel': 48, 'Write': 6}
    """

    def __init__(
        self, record: type[Row], rows: "list[dict[str, Any]] | _native.Table | pyarrow.Table"
    ) -> None:
        self._record, self._rows = record, rows

    @functools.cached_property
    def _arrow(self) -> "pyarrow.Table":
        # It is imported late, so that the command starts without it.
        import pyarrow

        if not isinstance(self._rows, list):
            return pyarrow.table(self._rows)
        columns = _flat_columns(self._record, self._rows)
        return pyarrow.table({name: pyarrow.array(cells, kind) for name, kind, cells in columns})

    @property
    def columns(self) -> list[str]:
        """Their names."""
        return list(self._arrow.column_names)

    def to_arrow(self) -> "pyarrow.Table":
        """As a table of pyarrow's. Times are doubles, and an empty cell is null."""
        return self._arrow

    def to_pandas(self) -> "pandas.DataFrame":
        """As a data frame. An empty cell is NaN."""
        frame: pandas.DataFrame = self._arrow.to_pandas()
        return frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._arrow.__arrow_c_stream__(requested_schema)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Table) and bool(self._arrow.equals(other._arrow))

    def __len__(self) -> int:
        return len(self._rows if isinstance(self._rows, list) else self._arrow)

    def __iter__(self) -> Iterator[Row]:
        if isinstance(self._rows, list):
            yield from map(self._record, self._rows)
            return
        for batch in self._arrow.to_batches(4096):
            for row in batch.to_pylist():
                yield self._record({name: _plain(name, cell) for name, cell in row.items()})

    @overload
    def __getitem__(self, key: int) -> Row: ...
    @overload
    def __getitem__(self, key: slice) -> "Table[Row]": ...
    @overload
    def __getitem__(self, key: str) -> list[Any]: ...
    def __getitem__(self, key: int | slice | str) -> "Row | Table[Row] | list[Any]":
        if isinstance(key, str):
            if key not in self.columns:
                raise KeyError(f"there is no column {key!r}; there are {', '.join(self.columns)}")
            return [_plain(key, cell) for cell in self._arrow[key].to_pylist()]
        if isinstance(key, slice):
            return Table(self._record, (self._rows if isinstance(self._rows, list) else self._arrow)[key])
        if isinstance(key, list | tuple):
            raise TypeError("a table gives one column at a time; for several, use its to_pandas()")
        if not -len(self) <= key < len(self):
            raise IndexError(f"there is no row {key}; the table has {len(self)}")
        return next(iter(self[key : key + 1 or None]))

    def _preview(self) -> tuple[list[list[str]], str]:
        """The headings and cells of its first rows, without empty columns, and what that leaves out."""
        first = self[:_ROWS_SHOWN]
        columns = [[name, *first[name]] for name in self.columns if name not in self._record._hidden]
        columns = [
            [_shown(cell) for cell in own] for own in columns if any(cell is not None for cell in own[1:])
        ]
        is_whole = len(self) <= _ROWS_SHOWN and len(columns) == len(self.columns)
        return columns, "" if is_whole else f"[{len(self):,} rows, {len(self.columns)} columns]"

    def __repr__(self) -> str:
        columns, size = self._preview()
        padded = [[cell.ljust(max(map(len, own))) for cell in own] for own in columns]
        return "\n".join([*("  ".join(row).rstrip() for row in zip(*padded, strict=True)), size]).rstrip()

    def _repr_html_(self) -> str:
        columns, size = self._preview()
        rows = ""
        for position, row in enumerate(zip(*columns, strict=True)):
            tag = "td" if position else "th"
            rows += f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in row)}</tr>"
        # The classes keep a notebook from reading a name with dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore"><table>{rows}</table>{size}</div>'
