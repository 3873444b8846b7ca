"""What is known of the range of an array of indices, so that a loop need not wait to check it."""

from __future__ import annotations

from typing import Any, NamedTuple

from gpunum._core import Value
from gpunum._ir.nodes import INT64, UINT64
from gpunum._numpy.arguments import xp
from gpunum._numpy.ufuncs import cast
from gpunum._trace.context import number_of
from gpunum._weak import WeakNotes


class Bounds(NamedTuple):
    low: int
    high: int


_KNOWN: WeakNotes[Value, tuple[int, dict[object, Any]]] = WeakNotes()
"""A root's version, and the notes on each of its views. None stands for all of the memory."""


def notes_on(value: Value) -> dict[object, Any]:
    """On its memory. They go when that is written."""
    root, version = value if value._base is None else value._base, value._version
    if version < 0:
        return {}
    noted_at, notes = _KNOWN.get(root, (-1, {}))
    if noted_at != version:
        _KNOWN[root] = version, (notes := {})
    return notes


def _layout(value: Value) -> object:
    return value._offset, value.shape, value.strides


def note(value: Value, low: int, high: int) -> Value:
    """For a new array, whose elements need not reach either end."""
    if isinstance(value, Value) and value._base is None:
        notes_on(value)[None] = Bounds(low, high)
    return value


def remember(value: Value, found: Bounds) -> Bounds:
    notes_on(value)[_layout(value)] = found
    return found


def known(value: Value) -> Bounds | None:
    of_views = notes_on(value)
    return of_views.get(_layout(value)) or of_views.get(None)


def measure(value: Value) -> Bounds:
    """It waits for the numbers. `high` is the greatest, and `low` the least if that is negative."""
    found = Bounds(0, number_of(xp.max(cast(cast(value, INT64), UINT64))))
    if found.high >= 2**63:  # so one pass is enough where none is negative
        ends = xp.min(cast(value, INT64)), xp.max(cast(value, INT64))
        found = Bounds(*map(number_of, ends))
    return remember(value, found)
