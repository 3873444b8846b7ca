"""Running sums, products and extremes. kernels/portable/order.h gives their order."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gpunum._ir.nodes import BOOL, INT64, UINT64, Scan, ScanOp, supported
from gpunum._numpy import joins, views
from gpunum._numpy.ufuncs import cast, paired, where
from gpunum._trace.context import current, lift, unsupported

if TYPE_CHECKING:
    from collections.abc import Callable

INT32 = np.dtype(np.int32)
_OF_UFUNC = {
    np.add: ScanOp.SUM,
    np.multiply: ScanOp.PRODUCT,
    np.maximum: ScanOp.MAXIMUM,
    np.minimum: ScanOp.MINIMUM,
    np.logical_or: ScanOp.MAXIMUM,
    np.logical_and: ScanOp.MINIMUM,
}
_TOP_BIT = np.uint64(1 << 63)


def scan(how: ScanOp, a: Any, axis: int) -> Any:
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


def accumulate(ufunc: Any, array: Any, axis: Any = 0, dtype: Any = None) -> Any:
    if ufunc not in _OF_UFUNC:
        raise unsupported(f"np.{ufunc.__name__}.accumulate")
    array = lift(array)
    if not array.ndim:
        raise TypeError("cannot accumulate on a scalar")
    dtype = supported(ufunc.accumulate(np.empty(0, array.dtype), dtype=dtype).dtype)
    return scan(_OF_UFUNC[ufunc], cast(array, dtype), normalize_axis_index(axis, array.ndim))


def _running(ufunc: Any, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    a = lift(a)
    return accumulate(
        ufunc, views.reshape(a, -1) if axis is None or not a.ndim else a, axis or 0, dtype
    )


def _skipping_nan(ufunc: Any, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    a = lift(a)
    a = where(np.isnan(a), ufunc.identity, a) if a.dtype.kind in "fc" else a
    return _running(ufunc, a, axis, dtype)


def _cumulative(
    ufunc: Any, x: Any, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    if axis is None and np.ndim(x) > 1:
        raise ValueError(
            "For arrays which have more than one dimension ``axis`` argument is required."
        )
    result = _running(ufunc, x, axis, dtype)
    if not include_initial:
        return result
    shape = list(result.shape)
    shape[axis or 0] = 1
    start = joins.filled(shape, ufunc.identity, result.dtype, result._order)
    return joins.concatenate([start, result], axis or 0)


_BY_PREFIX: dict[str, Callable[..., Any]] = {
    "cum": _running,
    "nancum": _skipping_nan,
    "cumulative_": _cumulative,
}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    getattr(np, f"{prefix}{name}"): partial(function, ufunc)
    for prefix, function in _BY_PREFIX.items()
    for name, ufunc in [("sum", np.add), ("prod", np.multiply)]
    if hasattr(np, f"{prefix}{name}")
}
