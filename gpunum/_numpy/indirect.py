"""Reads and writes at computed positions, which count elements in the order of memory."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._ir.nodes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    UINT64,
    Address,
    Pack,
    ScanOp,
    Scatter,
    ScatterOp,
    part_dtype,
)
from gpunum._numpy import joins, scans, views
from gpunum._numpy.ufuncs import cast, elementwise, paired, where
from gpunum._trace.context import current, number_of

if TYPE_CHECKING:
    from collections.abc import Sequence

    from gpunum._ir.index_maps import Shape


def address_of(table: Any) -> Any:
    """Of its elements in C order. It means nothing once the segment has ended, so the caller must
    use it at once, and apply no operator meanwhile."""
    trace = current()
    packed = trace.add(Pack(is_table=True), table.dtype, table.shape, (table,))
    return trace.add(Address(), UINT64, (), (packed,))


def gather(table: Any, positions: Any) -> Any:
    """The table's elements count in C order. A position outside it gives zero."""
    dtype, width = part_dtype(table.dtype), 1 + (table.dtype.kind == "c")
    places = [positions] if width == 1 else [2 * positions, 2 * positions + 1]
    address = address_of(table)
    parts = [
        elementwise(
            "gather", dtype, [each, address, width * table.size, 0], [INT64, UINT64, INT64, dtype]
        )
        for each in places
    ]
    return parts[0] if width == 1 else paired(parts[0], parts[1], table.dtype)


def search(table: Any, x: Any, is_right: bool) -> Any:
    """How many elements of a sorted table, of x's dtype, come before each x."""
    operands = [x, address_of(table), table.size, is_right]
    return elementwise("search", INT64, operands, [x.dtype, UINT64, INT64, BOOL])


def scatter(how: ScatterOp, base: Any, order: Shape, positions: Any, values: Any) -> Any:
    """A new array that lies in that order. `base` is what it starts as; or only its shape, if the
    other elements may be junk. A position outside it is passed over."""
    has_base = not isinstance(base, tuple)
    if values.dtype.kind == "c":
        bases = (base.real, base.imag) if has_base else (base, base)
        parts = zip(bases, (values.real, values.imag), strict=True)
        real, imag = (scatter(how, each, order, positions, part) for each, part in parts)
        return paired(real, imag, values.dtype)
    dtype, shape = (base.dtype, base.shape) if has_base else (values.dtype, base)
    pairs = (cast(positions, INT64), views.broadcast_to(values, positions.shape))
    op = Scatter(order, (), has_base, None, how)
    return current().add(op, dtype, shape, (base, *pairs) if has_base else pairs, order)


def _integer_totals(length: int, positions: Any, values: Any) -> Any:
    values = values if values.dtype == BOOL else cast(values, INT64)
    return scatter(ScatterOp.ADD, joins.filled((length,), 0, INT64), (0,), positions, values)


def _float_totals(length: int, positions: Any, values: Any) -> Any:
    """Integers add up alike in any order. So each value is written as two of them, in units that
    suit the largest value with its position, and that leave room for all values to go there."""
    bits = min(62 - positions.size.bit_length(), 52)
    values = cast(values, FLOAT64)
    sizes = np.fmin(abs(values), math.inf)
    largest = scatter(ScatterOp.RAISE, joins.filled((length,), 0, FLOAT64), (0,), positions, sizes)
    units = np.ldexp(1.0, np.maximum(np.frexp(largest)[1] - bits, -1074))
    units = where(np.isinf(largest), math.inf, units)
    own_units = gather(units, positions)
    scaled = values / own_units
    whole = np.rint(scaled)
    # Beside an infinity or a NaN, the two count what is not below +inf and not above -inf.
    is_finite = np.isfinite(own_units)
    high = _integer_totals(length, positions, where(is_finite, whole, ~(values < math.inf)))
    rest = np.rint((scaled - whole) * 2.0**bits)
    low = _integer_totals(length, positions, where(is_finite, rest, ~(values > -math.inf)))
    infinite = where(high > 0, math.inf, 0.0) - where(low > 0, math.inf, 0.0)
    return where(np.isinf(units), infinite, (high + low * 2.0**-bits) * units)


def totals(length: int, positions: Any, values: Any) -> Any:
    """For each position, the sum of its values, in the widest dtype of their kind."""
    if not positions.size or not length:
        return joins.filled((length,), 0, np.result_type(values.dtype, INT64))
    if values.dtype.kind == "c":
        real, imag = (_float_totals(length, positions, x) for x in (values.real, values.imag))
        return paired(real, imag, np.dtype(np.complex128))
    is_float = values.dtype in (FLOAT32, FLOAT64)
    return (_float_totals if is_float else _integer_totals)(length, positions, values)


def ranks(mask: Any) -> Any:
    """For each element, how many are true up to it and with it, in C order."""
    flat = views.reshape(mask, -1)
    return scans.scan(ScanOp.SUM, cast(flat, scans.INT32 if mask.size < 2**31 else INT64), 0)


def start_compacting(values: Any, mask: Any) -> tuple[Any, Any]:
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
    chosen = roomy._view(0, (count, *roomy.shape[1:]), roomy.strides)
    stays = roomy._trace.resident_on != _core.C.GN_AUTO and 4 * count > len(roomy)
    return chosen if stays else views.copy(chosen)


def true_positions(mask: Any) -> Any:
    return finish_compacting(
        *start_compacting(views.reshape(joins.iota(mask.size), mask.shape), mask)
    )


def unravelled(positions: Any, shape: Sequence[int]) -> tuple[Any, ...]:
    indices = []
    for length in shape[:0:-1]:
        indices.append(positions % max(length, 1))
        positions = positions // max(length, 1)
    return (positions, *indices[::-1])
