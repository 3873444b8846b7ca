"""NumPy's element-wise functions that are not ufuncs."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum._ir.nodes import FLOAT64, INT64, UINT64
from gpunum._numpy import direct, indexing, indirect, ufuncs, views, writes
from gpunum._numpy.ufuncs import cast, where
from gpunum._trace.context import asked_for, lift, unsupported

if TYPE_CHECKING:
    from collections.abc import Callable


def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        direct.need_segments("np.where(condition) without x and y", condition)
        return indexing.nonzero(condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    chosen = where(condition, *choices)
    return chosen if chosen.ndim else views.copy(chosen)  # an array, even with no dimensions


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or len(condlist) == 0:
        raise ValueError("select needs as many choices as conditions, and at least one")
    *choices, result = map(ufuncs.weak_or_lifted, [*choicelist, default])
    dtype = ufuncs.result_type(*choices, result)
    if type(result) is int:  # whether it must fit is NumPy's to say
        result = np.select([np.zeros(1, bool)], [np.zeros(1, dtype)], result)[0]
    result = writes.assigned(result, dtype)
    for condition, choice in reversed(list(zip(map(lift, condlist), choices, strict=True))):
        if not writes.is_mask(condition):
            raise TypeError(f"select's conditions must be of dtype bool, not {condition.dtype}")
        result = where(condition, choice, result)
    return views.copy(result, "C")


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    a = lift(a)
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if a.dtype.kind in "iu":  # a Python integer beyond the dtype is no bound
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    bounds = [ufuncs.weak_or_lifted(bound) for bound in (low, high) if bound is not None]
    a = cast(a, ufuncs.result_type(a.dtype, *bounds))
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


def _round(a: Any, decimals: int = 0) -> Any:
    a = lift(a)
    if a.dtype.kind == "c":
        return ufuncs.paired(_round(a.real, decimals), _round(a.imag, decimals), a.dtype)
    if writes.is_mask(a) and decimals:
        raise unsupported("np.round of bools to some decimals")
    if a.dtype.kind != "f" and decimals >= 0:
        return np.rint(a) if writes.is_mask(a) else cast(a, a.dtype)
    if decimals == 0:
        return np.rint(a)
    scale = math.prod([10.0] * min(abs(decimals), 400))  # rounded as NumPy's is
    rounded = np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale
    return rounded._copy(a.dtype, views.axes_in(a, "A"), True)


def _imag(val: Any) -> Any:
    if val.dtype.kind == "c":
        return val._part(True)
    zeros = _full_like(val, 0, order="A")
    return zeros._view(0, zeros.shape, zeros.strides, True) if val.ndim else zeros[()]


def _sinc(x: Any) -> Any:
    angle = np.pi * cast(x, lift(x).dtype)
    return where(angle == 0, 1, np.sin(angle) / angle)


def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    if any(map(np.iscomplexobj, (x, xp, fp))):
        raise unsupported("np.interp of complex numbers")
    x, xp, fp = (cast(each, FLOAT64) for each in (x, xp, fp))
    if xp.ndim != 1 or fp.shape != xp.shape or xp.size == 0:
        raise ValueError(
            "interp: xp and fp must have one dimension, and one length that is not zero"
        )
    addresses = list(map(indirect.address_of, (xp, fp)))
    y = ufuncs.elementwise(
        "interp", FLOAT64, [x, *addresses, xp.size], [FLOAT64, UINT64, UINT64, INT64]
    )
    del addresses  # they mean nothing once the segment has ended
    y = y if left is None else where(x < xp[0], left, y)
    return (y if right is None else where(x > xp[-1], right, y)).copy()


def _full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Any:
    dtype = a.dtype if dtype is None else asked_for(dtype)
    shape = a.shape if shape is None else views.as_shape(shape)
    filled = views.broadcast_to(writes.copied(fill_value, dtype, len(shape)), shape)
    if filled.ndim == a.ndim:
        return filled._copy(dtype, views.axes_in(a, order), False)
    return views.copy(filled, "F" if order == "F" else "C")


def _filled_like(
    filling: int, a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Any:
    return _full_like(a, filling, dtype, order, shape=shape)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.select: _select,
    np.clip: _clip,
    np.round: _round,
    np.around: _round,
    np.sinc: _sinc,
    np.interp: _interp,
    np.imag: _imag,
    np.full_like: _full_like,
    np.zeros_like: partial(_filled_like, 0),
    np.empty_like: partial(_filled_like, 0),
    np.ones_like: partial(_filled_like, 1),
    np.result_type: ufuncs.result_type,
}
