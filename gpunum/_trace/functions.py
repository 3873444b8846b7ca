"""The one table of NumPy functions that work on traced values and DeviceArrays.

Each has NumPy's signature, or the part of it that is supported, and is written in simpler ones.
"""

from __future__ import annotations

import inspect
import math
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from gpunum import _core
from gpunum._graph.nodes import FLOAT64, INT64, UINT64, Roll, part_dtype, supported
from gpunum._reduce import spread, total
from gpunum._trace import (
    advanced,
    histograms,
    indirect,
    jobs,
    joins,
    products,
    rewrites,
    scans,
    ufuncs,
    views,
    writes,
)
from gpunum._trace.containers import holds_value
from gpunum._trace.context import current, lift, refuse_if, unsupported
from gpunum._trace.ufuncs import cast, where

if TYPE_CHECKING:
    from collections.abc import Callable


# Jobs of gpunum's own. A DeviceArray goes straight to them, with no tracing.


def _total(
    name: str,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return total(name, a, axis, dtype, out, keepdims, initial, where, None)


def _mean(
    name: str,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    return _total(name, a, axis, dtype, out, keepdims, None, where)


def _spread(
    name: str,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: Any = None,
) -> Any:
    return spread(name, a, axis, dtype, out, keepdims, ddof, correction, where, None)


def _extreme(
    name: str,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return _total(name, a, axis, None, out, keepdims, initial, where)


def _truth(
    name: str,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    return _total(name, a, axis, None, out, keepdims, None, where)


def _choice(name: str, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return _core.reduce(name, a, axis, None, out, keepdims, 0, None)


def _product(
    name: str, x1: Any, x2: Any, out: Any = None, *, axis: int = -1, dtype: Any = None
) -> Any:
    return _core.matvec(name, x1, x2, axis, dtype, out, None)


def _need_segments(what: str, *operands: Any) -> None:
    trace = _core.current_trace()
    if trace is None or not trace.has_segments or not holds_value(operands):
        raise unsupported(what)


def _matmul(x1: Any, x2: Any, out: Any = None, *, dtype: Any = None) -> Any:
    first, second = np.ndim(x1), np.ndim(x2)
    if min(first, second) > 1:
        _need_segments("a product of two matrices", x1, x2)
        return jobs.deliver("matmul", products.matmul(x1, x2, dtype), out)
    name = "matvec" if first > 1 else "vecmat" if second > 1 else "vecdot"
    is_conjugated = name != "matvec" and np.iscomplexobj(x1)  # by vecmat and vecdot
    return _product(name, np.conjugate(x1) if is_conjugated else x1, x2, out, dtype=dtype)


def _dot(a: Any, b: Any, out: Any = None) -> Any:
    if np.ndim(a) > 1 and np.ndim(b) > 1:
        _need_segments("a product of two matrices", a, b)
        return jobs.deliver("dot", products.tensordot(a, b, (-1, -2)), out)
    if np.ndim(a) and np.ndim(b):
        return _matmul(a, b, out)
    a, b = (np.asarray(each) if type(each) in (int, float, complex) else each for each in (a, b))
    return np.multiply(a, b, out=out)


def _polyval(p: Any, x: Any) -> Any:
    coefficients = p.coeffs if isinstance(p, np.poly1d) else p
    return _core.polyval(coefficients, x, False, False, None, None, None)


def _by_name(function: Callable[..., Any], names: str) -> dict[Any, Callable[..., Any]]:
    return {
        getattr(np, name): partial(function, name) for name in names.split() if hasattr(np, name)
    }


DIRECT: dict[Any, Callable[..., Any]] = {
    **_by_name(_total, "sum prod nansum"),
    **_by_name(_mean, "mean nanmean"),
    **_by_name(_spread, "var std nanvar nanstd"),
    **_by_name(_extreme, "min max nanmin nanmax"),
    **_by_name(_truth, "any all"),
    **_by_name(_choice, "argmin argmax nanargmin nanargmax count_nonzero"),
    **_by_name(_product, "matvec vecmat vecdot"),
    np.amin: partial(_extreme, "min"),
    np.amax: partial(_extreme, "max"),
    np.matmul: _matmul,
    np.dot: _dot,
    np.polyval: _polyval,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
    np.iscomplexobj: lambda x: x.dtype.kind == "c",
    np.isrealobj: lambda x: x.dtype.kind != "c",
    np.may_share_memory: rewrites.may_share_memory,
}


# Element-wise functions.


def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        _need_segments("np.where(condition) without x and y", condition)
        return advanced.nonzero(condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    chosen = where(condition, *choices)
    return chosen if chosen.ndim else views.copy(chosen)  # an array, even with no dimensions


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or len(condlist) == 0:
        raise ValueError("select needs as many choices as conditions, and at least one")
    *choices, result = map(ufuncs.weak_or_lifted, [*choicelist, default])
    result = writes.assigned(result, ufuncs.result_type(*choices, result))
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
    if a.dtype.kind != "f" and decimals >= 0:
        return np.rint(a) if writes.is_mask(a) else cast(a, a.dtype)
    if decimals == 0:
        return np.rint(a)
    scale = math.prod([10.0] * min(abs(decimals), 400))  # rounded as NumPy's is
    return cast(np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale, a.dtype)


def _imag(val: Any) -> Any:
    if val.dtype.kind == "c":
        return val._part(True)
    return views.broadcast_to(cast(0, val.dtype), val.shape)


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
    dtype = supported(a.dtype if dtype is None else np.dtype(dtype))
    filled = views.broadcast_to(
        writes.assigned(fill_value, dtype), a.shape if shape is None else shape
    )
    if filled.ndim == a.ndim:
        return filled._copy(dtype, views.axes_in(a, order), False)
    return views.copy(filled, "F" if order == "F" else "C")


def _filled_like(
    filling: int, a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Any:
    return _full_like(a, filling, dtype, order, shape=shape)


# Small rewrites.


def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = lift(a)
    if axis is None:
        return views.reshape(_roll(views.reshape(a, -1), shift, 0), a.shape)
    shifts = [0] * a.ndim
    for steps, along in np.broadcast(shift, axis):
        shifts[normalize_axis_index(along, a.ndim)] += int(steps)
    return current().add(Roll(tuple(shifts)), a.dtype, a.shape, (a,), views.axes_in(a, "K"))


def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    if n < 0 or a.ndim == 0:
        raise ValueError("diff needs an array with a dimension, and an order that is not negative")
    for _ in range(n):
        later, earlier = rewrites.along(a, axis, slice(1, None)), rewrites.along(a, axis, slice(-1))
        a = later != earlier if writes.is_mask(a) else later - earlier
    return a


def outer(ufunc: Any, a: Any, b: Any, **keywords: Any) -> Any:
    a, b = lift(a), lift(b)
    return ufunc(views.reshape(a, a.shape + (1,) * b.ndim), b, **keywords)


def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    a = lift(a)
    if weights is None:
        return np.mean(a, axis, keepdims=keepdims)
    weights = lift(weights)
    if weights.shape != a.shape:
        if axis is None:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        axes = normalize_axis_tuple(axis, a.ndim)
        if weights.shape != tuple(a.shape[each] for each in axes):
            raise ValueError(
                "Shape of weights must be consistent with shape of a along specified axis."
            )
        spread = [length if each in axes else 1 for each, length in enumerate(a.shape)]
        weights = views.reshape(views.transpose(weights, np.argsort(axes).tolist()), spread)
    dtype = np.result_type(a.dtype, weights.dtype, a.dtype if a.dtype.kind in "fc" else FLOAT64)
    total = np.sum(weights, axis, dtype, keepdims=keepdims)
    refuse_if(total == 0, "average: the weights sum to zero, and cannot be normalized")
    return np.sum(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / total


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = x if x.dtype.kind in "fc" else cast(x, FLOAT64)
    reduced = x.ndim if axis is None else len(normalize_axis_tuple(axis, x.ndim))
    how: dict[str, Any] = {"axis": axis, "keepdims": keepdims}
    if ord is None or (ord, reduced) in [(2, 1), ("fro", 2)]:
        return np.sqrt(np.sum(x * x if x.dtype.kind == "f" else x.real**2 + x.imag**2, **how))
    if reduced != 1 or isinstance(ord, str):
        raise unsupported(f"a norm of order {ord!r} over {reduced} axes")
    if ord in (math.inf, -math.inf):
        return (np.max if ord > 0 else np.min)(abs(x), **how)
    if ord in (0, 1):
        return np.sum(abs(x) if ord else cast(x != 0, part_dtype(x.dtype)), **how)
    return np.sum(abs(x) ** float(ord), **how) ** (1 / float(ord))


TRACED: dict[Any, Callable[..., Any]] = {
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
    np.roll: _roll,
    np.diff: _diff,
    np.outer: lambda a, b: outer(np.multiply, views.reshape(a, -1), views.reshape(b, -1)),
    np.average: _average,
    np.ptp: lambda a, axis=None, *, keepdims=False: (
        np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)
    ),
    np.linalg.norm: _norm,
}

IN_SEGMENTS = {
    **views.OVERLAPPING,
    **joins.WRITING,
    **advanced.FUNCTIONS,
    **histograms.FUNCTIONS,
    **scans.FUNCTIONS,
    **products.FUNCTIONS,
    **rewrites.IN_SEGMENTS,
}
"""Those that write, may need numbers, or have no counterpart in an integrand or a chunk."""
FUNCTIONS = DIRECT | views.FUNCTIONS | joins.FUNCTIONS | TRACED | rewrites.FUNCTIONS | IN_SEGMENTS
WRITE_TO_FIRST = {np.copyto, np.put, np.putmask, np.place, np.put_along_axis, np.fill_diagonal}
# What `ufunc.reduce` is called as a function.
_REDUCERS = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.minimum: np.min,
    np.maximum: np.max,
    np.fmin: np.nanmin,
    np.fmax: np.nanmax,
    np.logical_and: np.all,
    np.logical_or: np.any,
}


@lru_cache(maxsize=1024)
def name_of(function: Any) -> str:
    module = getattr(function, "__module__", None) or "numpy"
    return f"{module}.{function.__name__}".replace("numpy.", "np.", 1)


def call(function: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    if function not in FUNCTIONS:
        raise unsupported(name_of(function))
    trace = _core.current_trace()
    if trace is not None and trace.has_segments:  # NumPy will say what is wrong
        return FUNCTIONS[function](*arguments, **keywords)
    if function in IN_SEGMENTS and holds_value((arguments, keywords)):
        raise unsupported(name_of(function))
    try:
        return FUNCTIONS[function](*arguments, **keywords)
    except TypeError:
        try:
            inspect.signature(FUNCTIONS[function]).bind(*arguments, **keywords)
        except TypeError as mismatch:
            raise unsupported(f"this form of {name_of(function)} (it {mismatch})") from None
        raise


def only_out(ufunc: Any, outs: tuple[Any, ...] | None) -> Any:
    if outs and len(outs) > 1:
        raise unsupported(f"{ufunc.__name__} with out=", "Use the results that it returns.")
    return outs[0] if outs else None


def job_for(ufunc: Any, method: str, keywords: dict[str, Any]) -> Any:
    """The function in DIRECT that this call of a ufunc is, or None. It completes the keywords."""
    if method == "reduce" and ufunc in _REDUCERS:
        keywords.setdefault("axis", 0)
        return _REDUCERS[ufunc]
    return ufunc if method == "__call__" and ufunc.signature else None


def call_ufunc(ufunc: Any, method: str, *inputs: Any, before: Any = None, **keywords: Any) -> Any:
    """What `ufunc.method(*inputs)` gives. `out` is left to the caller, and is `before` if the
    elements that `where=` leaves out must keep its values."""
    if method == "outer":
        return outer(ufunc, *inputs, **keywords)
    if method in ("accumulate", "at"):
        _need_segments(f"{name_of(ufunc)}.{method}", *inputs)
        return (advanced.add_at if method == "at" else scans.accumulate)(ufunc, *inputs, **keywords)
    if method != "__call__":
        raise unsupported(f"{name_of(ufunc)}.{method}")
    dtype, mask = keywords.pop("dtype", None), keywords.pop("where", True)
    if keywords:
        raise unsupported(f"{ufunc.__name__} with {', '.join(keywords)}=")
    if mask is not True and (ufunc.nout > 1 or not writes.is_mask(mask := lift(mask))):
        raise unsupported("where= with two results, or with a mask whose dtype is not bool")
    if mask is not True and ufunc is np.power and lift(inputs[1]).dtype.kind == "i":
        inputs = (inputs[0], where(mask, inputs[1], 0) if np.ndim(inputs[1]) else inputs[1])
    result = ufuncs.apply(ufunc, *inputs, dtype=dtype if dtype is None else np.dtype(dtype))
    if mask is True:
        return result
    if before is None:
        return where(mask, result, cast(0, result.dtype))
    views.check_cast(result.dtype, before.dtype)
    return where(mask, cast(result, before.dtype), before)
