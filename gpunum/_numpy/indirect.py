"""Reads and writes at computed positions, which count elements in the order of memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpunum import _core
from gpunum._core import Value
from gpunum._ir.index_maps import Shape
from gpunum._ir.nodes import (
    BOOL,
    INT64,
    UINT64,
    Address,
    DType,
    FromTables,
    Gather,
    Pack,
    ScanOp,
    Scatter,
    ScatterOp,
)
from gpunum._numpy import joins, scans, views
from gpunum._numpy.ufuncs import cast, elementwise, where
from gpunum._trace.context import current, number_of

# For the trace's estimate of its time: about how many more sweeps these are lowered to.
GATHER_SWEEPS, FLOAT_TOTAL_SWEEPS = 1, 14


def _table(array: Value) -> Value:
    return current().add(Pack(is_table=True), array.dtype, array.shape, (array,))


def from_tables(op: FromTables, dtype: DType, length: int, *arrays: Value) -> Value:
    return current().add(op, dtype, (length,), tuple(map(_table, arrays)))


def address_of(table: Value) -> Any:
    """Of its elements in C order. It means nothing once the segment has ended, so the caller must
    use it at once, and apply no operator meanwhile."""
    return current().add(Address(), UINT64, (), (_table(table),))


def gather(table: Value, positions: Value) -> Any:
    """The table's elements count in C order. A position outside it gives zero."""
    operands, order = (table, cast(positions, INT64)), positions._order
    return current().add(
        Gather(), table.dtype, positions.shape, operands, order, False, GATHER_SWEEPS
    )


def search(table: Value, x: Value, is_right: bool) -> Any:
    """How many elements of a sorted table, of x's dtype, come before each x."""
    operands = [x, address_of(table), table.size, is_right]
    return elementwise("search", INT64, operands, [x.dtype, UINT64, INT64, BOOL])


def scatter(
    how: ScatterOp, base: Value | Shape, order: Shape, positions: Value, values: Value
) -> Any:
    """A new array that lies in that order. `base` is what it starts as; or only its shape, if it
    adds from zero or the other elements may be junk. A position outside it is passed over."""
    shape, bases = (base, ()) if isinstance(base, tuple) else (base.shape, (base,))
    operands = (*bases, cast(positions, INT64), views.broadcast_to(values, positions.shape))
    dtype, sweeps = values.dtype, 0
    if how == ScatterOp.ADD:
        is_inexact = dtype.kind in "fc"
        dtype = np.result_type(dtype, INT64) if is_inexact else INT64
        sweeps = is_inexact * FLOAT_TOTAL_SWEEPS
    return current().add(Scatter(how, order), dtype, shape, operands, order, False, sweeps)


def totals(length: int, positions: Value, values: Value) -> Any:
    """For each position, the sum of its values, in the widest dtype of their kind."""
    return scatter(ScatterOp.ADD, (length,), (0,), positions, values)


def ranks(mask: Value) -> Any:
    """For each element, how many are true up to it and with it, in C order."""
    flat = views.reshape(mask, -1)
    return scans.scan(ScanOp.SUM, cast(flat, scans.INT32 if mask.size < 2**31 else INT64), 0)


def start_compacting(values: Value, mask: Any) -> tuple[Any, Any]:
    """An array with room for all, which starts with the chosen ones; and their number. So all the
    work is recorded before anything waits."""
    rest = values.shape[mask.ndim :]
    if not values.size:
        return joins.filled((mask.size, *rest), 0, values.dtype), np.count_nonzero(mask)
    counts = ranks(mask)
    positions = where(mask, cast(views.reshape(counts, mask.shape), INT64) - 1, -1)
    if rest:
        within = views.reshape(joins.iota(math.prod(rest)), rest)
        positions = views.reshape(positions, mask.shape + (1,) * len(rest)) * within.size + within
    order = tuple(range(1 + len(rest)))
    return scatter(ScatterOp.ANY, (mask.size, *rest), order, positions, values), counts[-1]


def finish_compacting(roomy: Any, count: Any) -> Any:
    """On a device, a view that keeps a little too much memory costs less than a copy."""
    count = number_of(count)
    roomy._trace.compactions += 1
    chosen = roomy._view(0, (count, *roomy.shape[1:]), roomy.strides)
    stays = roomy._trace.resident_on != _core.C.GN_AUTO and 4 * count > len(roomy)
    return chosen if stays else views.copy(chosen)


def true_positions(mask: Value) -> Any:
    return finish_compacting(
        *start_compacting(views.reshape(joins.iota(mask.size), mask.shape), mask)
    )


def unravelled(positions: Any, shape: Sequence[int]) -> tuple[Any, ...]:
    indices = []
    for length in shape[:0:-1]:
        indices.append(positions % max(length, 1))
        positions = positions // max(length, 1)
    return (positions, *indices[::-1])
