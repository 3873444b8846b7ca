"""NumPy's element-wise functions that are not ufuncs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpunum._core import Value
from gpunum._ir.nodes import BOOL, FLOAT64, INT64, UINT64
from gpunum._numpy import indexing, indirect, ufuncs, views, writes
from gpunum._numpy.arguments import Operand, Out, weak_or_lifted, xp
from gpunum._numpy.registry import RULES, need_segments, rule
from gpunum._numpy.ufuncs import cast, inexact, paired, where
from gpunum._trace.context import can_hand_over, number_of, unsupported
from gpunum._trace.errors import Unsupported


@rule(np.where, needs_segments=lambda *given: len(given) == 1)
def _where(condition: Value, *choices: Operand) -> object:
    if not choices:
        need_segments("np.where(condition) without x and y", condition)
        return indexing.nonzero(condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    chosen = where(condition, *choices)
    return chosen if chosen.ndim else views.copy(chosen)  # an array, even with no dimensions


@rule(np.select)
def _select(
    condlist: Sequence[Value], choicelist: Sequence[Operand], default: Operand = 0
) -> Value:
    if len(condlist) != len(choicelist) or len(condlist) == 0:
        raise ValueError("select needs as many choices as conditions, and at least one")
    dtype = ufuncs.result_type(*choicelist, default)
    if type(default) is int:  # whether it must fit is NumPy's to say
        default = np.select([np.zeros(1, bool)], [np.zeros(1, dtype)], default)[0]
    result = writes.assigned(default, dtype)
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        if condition.dtype != BOOL:
            raise Unsupported(f"select's conditions must be of dtype bool, not {condition.dtype}")
        result = where(condition, choice, result)
    return views.copy(result, "C")


@rule(np.clip, out="ufunc")
def _clip_between(
    a: Value, a_min: Any = ..., a_max: Any = ..., *, min: Any = ..., max: Any = ...
) -> Value:
    has_ends = (a_min is not ..., a_max is not ...)
    if (
        any(has_ends)
        and (not all(has_ends) or min is not ... or max is not ...)
        and can_hand_over()
    ):
        raise unsupported("this mixture of bounds")
    ends = (min if a_min is ... else a_min, max if a_max is ... else a_max)
    return _clip(a, *(None if x is None or x is ... else weak_or_lifted(x) for x in ends))


@rule("x.clip", out="ufunc")
def _clip(a: Value, min: Operand | None = None, max: Operand | None = None) -> Value:
    low, high = min, max
    if a.dtype.kind in "iu":  # a Python integer beyond the dtype is no bound
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    a = cast(a, ufuncs.result_type(a.dtype, *(x for x in (low, high) if x is not None)))
    a = a if low is None else xp.maximum(a, low)
    return a if high is None else xp.minimum(a, high)


@rule(np.round, np.around, out="no")
def _round(a: Value, decimals: int = 0, *, out: Out | None = None) -> Value:
    if out is not None and out.dtype.kind not in "fc":  # NumPy scales its numbers in there
        raise unsupported(f"np.round with an out of {out.dtype}")
    if a.dtype.kind == "c":
        return paired(_round(a.real, decimals), _round(a.imag, decimals), a.dtype)
    if a.dtype == BOOL and decimals:
        raise unsupported("np.round of bools to some decimals")
    if a.dtype.kind in "iu" and decimals >= 0:
        return cast(a, a.dtype)
    if decimals == 0:
        return xp.rint(a)
    scale = math.prod([10.0] * min(abs(decimals), 400))  # rounded as NumPy's is
    rounded = xp.rint(a * scale) / scale if decimals > 0 else xp.rint(a / scale) * scale
    return rounded._copy(a.dtype, views.axes_in(a, "A"), True)


@rule(np.sinc)
def _sinc(x: Value) -> Value:
    angle = np.pi * cast(x, x.dtype)
    return where(angle == 0, 1, xp.sin(angle) / angle)


@rule(np.angle)
def _angle(z: Value, deg: bool = False) -> Value:
    angle = xp.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return angle * (180 / math.pi) if deg else angle


@rule(np.interp)
def _interp(
    x: Value, xp: Value, fp: Value, left: Operand | None = None, right: Operand | None = None
) -> Value:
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
    return views.astype(y if right is None else where(x > xp[-1], right, y), y.dtype, "C")


@rule(np.isclose)
def _isclose(
    a: Operand, b: Operand, rtol: Operand = 1e-5, atol: Operand = 1e-8, equal_nan: bool = False
) -> Value:
    b = inexact(b) if isinstance(b, Value) else b + 0.0
    size: Any = abs(b)
    is_close = (xp.less_equal(abs(a - b), atol + rtol * size) & xp.isfinite(b)) | (a == b)
    return is_close | (xp.isnan(a) & xp.isnan(b)) if equal_nan else is_close


@rule(np.allclose, needs_segments=True)
def _allclose(*arguments: object, **keywords: object) -> bool:
    return bool(number_of(xp.all(RULES[np.isclose].result(arguments, keywords))))


@rule(np.array_equal, needs_segments=True)
def _array_equal(a1: Value, a2: Value, equal_nan: bool = False) -> bool:
    if a1.shape != a2.shape:
        return False
    # A variable would keep the comparison alive, and so have it stored.
    return bool(
        number_of(xp.all((a1 == a2) | (xp.isnan(a1) & xp.isnan(a2)) if equal_nan else a1 == a2))
    )


@rule(np.nan_to_num)
def _nan_to_num(
    x: Value, copy: bool = True, nan: object = 0.0, posinf: object = None, neginf: object = None
) -> Value:
    def finite(part: Value) -> Value:
        largest = np.finfo(part.dtype).max
        high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
        stand_ins = [writes.assigned(each, part.dtype) for each in (nan, high, low)]
        infinite = where(part > 0, *stand_ins[1:])
        return where(xp.isnan(part), stand_ins[0], where(xp.isinf(part), infinite, part))

    if not copy:
        raise unsupported("np.nan_to_num with copy=False", "Assign its result.")
    if x.dtype.kind == "c":
        return paired(finite(x.real), finite(x.imag), x.dtype)
    return finite(x) if x.dtype.kind == "f" else cast(x, x.dtype)
