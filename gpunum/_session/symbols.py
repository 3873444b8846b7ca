"""Float arguments under retrace=False, and the Python numbers that are computed from them.

Python's arithmetic is not NumPy's: True + True is 2, and 1 / 0.0 raises. So what a function does
with such numbers alone is kept as a recipe, which Python works out again for every call.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from gpunum._core import Value
from gpunum._trace.errors import Unsupported

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from gpunum._core import Trace


class _Position(NamedTuple):
    among_given: int


class _Recipe(NamedTuple):
    function: Callable[..., Any]
    operands: tuple[Any, ...]
    """Each is a constant or a position."""
    gives: type


class Symbols:
    """A call is given its arguments' leaves, and after them what the recipes make of those."""

    def __init__(self, leaves: Sequence[Any]) -> None:
        self.given = list(leaves)
        self.recipes: list[_Recipe] = []
        self._known: dict[Any, int] = {}

    def parameter(self, trace: Trace, position: int) -> Any:
        return trace.parameter(self.given[position], position)

    def derive(self, trace: Trace, function: Callable[..., Any], *operands: object) -> Any:
        """`function` of Python numbers, some of which are values that stand for one."""
        kept = tuple(_Position(x._position) if isinstance(x, Value) else x for x in operands)
        key = (function, repr(kept))
        if key not in self._known:
            number = _work_out(function, kept, self.given)
            if isinstance(number, complex):
                raise _changed_kind(number)
            self.recipes.append(_Recipe(function, kept, type(number)))
            self._known[key] = len(self.given)
            self.given.append(number)
        return self.parameter(trace, self._known[key])


def _work_out(function: Callable[..., Any], operands: tuple[Any, ...], given: list[Any]) -> Any:
    return function(*[given[x.among_given] if type(x) is _Position else x for x in operands])


def _changed_kind(number: object) -> Unsupported:
    return Unsupported(
        f"a float argument led to the {type(number).__name__} {number}, which the trace has no "
        "place for. Use NumPy's function for it, such as np.sqrt or np.power."
    )


def with_derived(leaves: Sequence[Any], recipes: list[_Recipe]) -> tuple[Any, ...]:
    given = list(leaves)
    for function, operands, gives in recipes:
        given.append(_work_out(function, operands, given))
        if type(given[-1]) is not gives:
            raise _changed_kind(given[-1])
    return tuple(given)
