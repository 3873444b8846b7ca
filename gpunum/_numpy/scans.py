"""Running sums, products and extremes. kernels/portable/order.h gives their order."""

from __future__ import annotations

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gpunum._core import Value
from gpunum._ir.nodes import BOOL, INT64, UINT64, DType, Scan, ScanOp
from gpunum._numpy import joins, views, writes
from gpunum._numpy.arguments import Axis, Out, xp
from gpunum._numpy.registry import family, rule
from gpunum._numpy.ufuncs import cast, paired, where
from gpunum._trace.context import asked_for, current, unsupported
from gpunum._trace.errors import Unsupported, ask

INT32 = np.dtype(np.int32)
_OF_UFUNC: dict[np.ufunc, ScanOp] = {
    np.add: ScanOp.SUM,
    np.multiply: ScanOp.PRODUCT,
    np.maximum: ScanOp.MAXIMUM,
    np.minimum: ScanOp.MINIMUM,
    np.logical_or: ScanOp.MAXIMUM,
    np.logical_and: ScanOp.MINIMUM,
}
_TOP_BIT = np.uint64(1 << 63)


def scan(how: ScanOp, a: Value, axis: int) -> Value:
    """In the array's own dtype. The kernels know only floats, int32 and int64."""
    dtype = a.dtype
    if dtype.kind == "c":
        if how != ScanOp.SUM:
            raise unsupported(f"a running {how.name.lower()} of complex numbers")
        return paired(scan(how, a.real, axis), scan(how, a.imag, axis), dtype)
    if dtype == BOOL:
        how = ScanOp.MAXIMUM if how in (ScanOp.SUM, ScanOp.MAXIMUM) else ScanOp.MINIMUM
    if dtype == UINT64 and how in (ScanOp.MAXIMUM, ScanOp.MINIMUM):
        return cast(scan(how, cast(a ^ _TOP_BIT, INT64), axis), dtype) ^ _TOP_BIT
    wide = dtype if dtype.kind == "f" else INT32 if np.can_cast(dtype, INT32) else INT64
    if not a.size:
        return views.copy(a)
    current().check_room(a.size * wide.itemsize)
    return cast(current().add(Scan(how, axis), wide, a.shape, (cast(a, wide),), a._order), dtype)


@rule("ufunc.accumulate", needs_segments=True, out="ufunc")
def _accumulate(
    ufunc: np.ufunc, a: Value, axis: Axis = 0, dtype: DType | None = None, out: Out | None = None
) -> Value:
    if ufunc not in _OF_UFUNC:
        raise unsupported(f"np.{ufunc.__name__}.accumulate")
    if not a.ndim:
        raise Unsupported("cannot accumulate on a scalar")
    if ufunc not in (np.logical_or, np.logical_and):
        dtype = writes.dtype_for(out, dtype, a)
    dtype = asked_for(ask(ufunc.accumulate, np.empty(0, a.dtype), dtype=dtype).dtype)
    result = scan(_OF_UFUNC[ufunc], cast(a, dtype), normalize_axis_index(axis, a.ndim))
    # NumPy's own would write past the end.
    return writes.fitting(result, out, f"np.{ufunc.__name__}", is_sure=True)


@family("cumsum cumprod nancumsum nancumprod", needs_segments=True, out="same_kind")
def _running(
    name: str,
    a: Value,
    axis: Axis | None = None,
    dtype: DType | None = None,
    *,
    out: Out | None = None,
) -> Value:
    ufunc = np.add if name.endswith("sum") else np.multiply
    if name.startswith("nan") and a.dtype.kind in "fc":
        a = where(xp.isnan(a), ufunc.identity, a)
    a = views.reshape(a, -1) if axis is None or not a.ndim else a
    return _accumulate(ufunc, a, axis or 0, dtype, out)


@family("cumulative_sum cumulative_prod", needs_segments=True, out="same_kind")
def _cumulative(
    name: str,
    x: Value,
    *,
    axis: Axis | None = None,
    dtype: DType | None = None,
    out: Out | None = None,
    include_initial: bool = False,
) -> Value:
    if axis is None and x.ndim > 1:
        raise ValueError(
            "For arrays which have more than one dimension ``axis`` argument is required."
        )
    result = _running(name, x, axis, writes.dtype_for(out, dtype, x))
    if include_initial:
        shape = list(result.shape)
        shape[axis or 0] = 1
        start = joins.filled(shape, int(name.endswith("prod")), result.dtype, result._order)
        result = joins.concatenate([start, result], axis or 0)
    return writes.fitting(result, out, f"np.{name}", is_sure=True)
