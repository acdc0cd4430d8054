"""Arithmetic over a loop's index and a scenario's parameters, which the simulator works out."""

import re
from typing import NoReturn, TypeAlias

Operand: TypeAlias = "Expression | float | str"


def _term(value: Operand) -> str:
    if isinstance(value, Expression):
        text = value._text
    else:
        # An f-string has put braces around its expressions, and perhaps a unit after them.
        text = re.sub(r"\}\s*([^\W\d]+)", r"} * 1\1", str(value)).replace("{", "(").replace("}", ")")
    return text if re.fullmatch(r"[\w.\[\]]+", text) else f"({text})"


def _joined(left: Operand, operator: str, right: Operand) -> "Expression":
    return Expression(f"{_term(left)} {operator} {_term(right)}")


class Expression:
    """A loop's index, a parameter, or arithmetic over them. Operands may be numbers, times and sizes.

    It has no value in Python, so it cannot be compared. In an f-string it becomes what a file would have.

    >>> scenario = cmdsim.Scenario()
    >>> with scenario.repeat(3) as i:
    ...     print((i + 1) * "10us", f"buffer{i % 2}")
    {(i + 1) * 10us} buffer{i % 2}
    """

    # NumPy leaves its arithmetic with one to this class.
    __array_ufunc__ = None

    def __init__(self, text: str) -> None:
        self._text = text

    def __add__(self, other: Operand) -> "Expression":
        return _joined(self, "+", other)

    def __radd__(self, other: Operand) -> "Expression":
        return _joined(other, "+", self)

    def __sub__(self, other: Operand) -> "Expression":
        return _joined(self, "-", other)

    def __rsub__(self, other: Operand) -> "Expression":
        return _joined(other, "-", self)

    def __mul__(self, other: Operand) -> "Expression":
        return _joined(self, "*", other)

    def __rmul__(self, other: Operand) -> "Expression":  # type: ignore[misc]  # Text is not repeated by one.
        return _joined(other, "*", self)

    def __truediv__(self, other: Operand) -> "Expression":
        return _joined(self, "/", other)

    def __rtruediv__(self, other: Operand) -> "Expression":
        return _joined(other, "/", self)

    def __floordiv__(self, other: Operand) -> "Expression":
        return (self / other).__floor__()

    def __rfloordiv__(self, other: Operand) -> "Expression":
        return (other / self).__floor__()

    def __mod__(self, other: Operand) -> "Expression":
        return _joined(self, "%", other)

    def __rmod__(self, other: float) -> "Expression":
        return _joined(other, "%", self)

    def __neg__(self) -> "Expression":
        return Expression(f"-{_term(self)}")

    def __floor__(self) -> "Expression":
        return Expression(f"floor({self._text})")

    def __ceil__(self) -> "Expression":
        return Expression(f"ceil({self._text})")

    def min(self, other: Operand) -> "Expression":
        """The lesser of the two."""
        return Expression(f"min({self._text}, {_term(other)})")

    def max(self, other: Operand) -> "Expression":
        """The greater of the two."""
        return Expression(f"max({self._text}, {_term(other)})")

    def at(self, index: Operand) -> "Expression":
        """Of a value that is drawn once a run: one of its independent draws."""
        return Expression(f"{self._text}[{_term(index)}]")

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError(
            f"{self} has a value only as the scenario runs; use arithmetic, its min() and max(), "
            "Scenario.queues() or Scenario.repeat(), or a plain Python loop"
        )

    __bool__ = __index__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"{{{self._text}}}"
