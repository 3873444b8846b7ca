"""The one table of NumPy functions that work on traced values and DeviceArrays.

Each has NumPy's signature, or the part of it that is supported, and is written in simpler ones.
"""

from __future__ import annotations

import inspect
import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from gpunum import _core
from gpunum._formula import ufuncs, views
from gpunum._formula.graph import FLOAT64, INT64, UINT64, current, lift, unsupported
from gpunum._formula.ufuncs import cast, where

if TYPE_CHECKING:
    from collections.abc import Callable


# Jobs of gpunum's own. A DeviceArray goes straight to them, with no tracing.


def _total(
    name: str, a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    return _core.reduce(name, a, axis, dtype, out, keepdims, 0, None)


def _spread(
    name: str,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Any:
    return _core.reduce(name, a, axis, dtype, out, keepdims, ddof, None)


def _choice(name: str, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return _core.reduce(name, a, axis, None, out, keepdims, 0, None)


def _product(
    name: str, x1: Any, x2: Any, out: Any = None, *, axis: int = -1, dtype: Any = None
) -> Any:
    return _core.matvec(name, x1, x2, axis, dtype, out, None)


def _matmul(x1: Any, x2: Any, out: Any = None, *, dtype: Any = None) -> Any:
    first, second = np.ndim(x1), np.ndim(x2)
    if min(first, second) > 1:
        raise unsupported("a product of two matrices")
    name = "matvec" if first > 1 else "vecmat" if second > 1 else "vecdot"
    return _product(name, x1, x2, out, dtype=dtype)


def _dot(a: Any, b: Any, out: Any = None) -> Any:
    if np.ndim(a) and np.ndim(b):
        return _matmul(a, b, out)
    a, b = (np.asarray(each) if type(each) in (int, float) else each for each in (a, b))  # not weak
    return np.multiply(a, b, out=out)


def _polyval(p: Any, x: Any) -> Any:
    coefficients = p.coeffs if isinstance(p, np.poly1d) else p
    return _core.polyval(coefficients, x, False, False, None, None, None)


def _by_name(function: Callable[..., Any], names: str) -> dict[Any, Callable[..., Any]]:
    return {
        getattr(np, name): partial(function, name) for name in names.split() if hasattr(np, name)
    }


DIRECT: dict[Any, Callable[..., Any]] = {
    **_by_name(_total, "sum prod mean nansum nanmean"),
    **_by_name(_spread, "var std nanvar nanstd"),
    **_by_name(_choice, "min max nanmin nanmax argmin argmax nanargmin nanargmax"),
    **_by_name(_choice, "any all count_nonzero"),
    **_by_name(_product, "matvec vecmat vecdot"),
    np.amin: partial(_choice, "min"),
    np.amax: partial(_choice, "max"),
    np.matmul: _matmul,
    np.dot: _dot,
    np.polyval: _polyval,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
    np.iscomplexobj: lambda x: False,
    np.isrealobj: lambda x: True,
}


# Element-wise functions.


def _where(condition: Any, *choices: Any) -> Any:
    if len(choices) != 2:
        raise unsupported("np.where(condition) without x and y")
    return where(condition, *choices)


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or len(condlist) == 0:
        raise ValueError("select needs as many choices as conditions, and at least one")
    *choices, result = map(ufuncs.weak_or_lifted, [*choicelist, default])
    result = views.assigned(result, ufuncs.result_type(*choices, result))
    for condition, choice in reversed(list(zip(map(lift, condlist), choices, strict=True))):
        if not views.is_mask(condition):
            raise TypeError(f"select's conditions must be of dtype bool, not {condition.dtype}")
        result = where(condition, choice, result)
    return result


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
    if a.dtype.kind != "f" and decimals >= 0:
        return np.rint(a) if views.is_mask(a) else cast(a, a.dtype)
    if decimals == 0:
        return np.rint(a)
    scale = math.prod([10.0] * min(abs(decimals), 400))  # rounded as NumPy's is
    return cast(np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale, a.dtype)


def _sinc(x: Any) -> Any:
    angle = np.pi * cast(x, lift(x).dtype)
    return where(angle == 0, 1, np.sin(angle) / angle)


def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = (cast(each, FLOAT64) for each in (x, xp, fp))
    if xp.ndim != 1 or fp.shape != xp.shape or xp.size == 0:
        raise ValueError(
            "interp: xp and fp must have one dimension, and one length that is not zero"
        )
    graph = current()
    tables = [graph.add("pack", FLOAT64, each.shape, each.node, detail=True) for each in (xp, fp)]
    addresses = [graph.add("address", UINT64, (), table.node) for table in tables]
    y = ufuncs.elementwise(
        graph, "interp", FLOAT64, [x, *addresses, xp.size], [FLOAT64, UINT64, UINT64, INT64]
    )
    y = y if left is None else where(x < xp[0], left, y)
    return y if right is None else where(x > xp[-1], right, y)


def _astype(x: Any, dtype: Any, *, casting: Any = "unsafe", copy: bool = True) -> Any:
    views.check_cast(x.dtype, dtype, casting)
    return cast(x, dtype) if copy or x.dtype != dtype else x


def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    filling = views.assigned(fill_value, a.dtype if dtype is None else dtype)
    return cast(views.broadcast_to(filling, a.shape if shape is None else shape), filling.dtype)


def _filled_like(filling: int, a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return _full_like(a, filling, dtype, shape=shape)


# Views.


def _along(a: Any, axis: int, item: Any) -> Any:
    return a[(slice(None),) * normalize_axis_index(axis, a.ndim) + (item,)]


def _flip(m: Any, axis: Any = None) -> Any:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if each in axes else 1) for each in range(m.ndim))]


def _expand_dims(a: Any, axis: Any) -> Any:
    rank = a.ndim + np.size(axis)
    added = normalize_axis_tuple(axis, rank)
    return views.subscript(a, tuple(None if each in added else slice(None) for each in range(rank)))


def _squeeze(a: Any, axis: Any = None) -> Any:
    ones = [each for each, length in enumerate(a.shape) if length == 1]
    gone = ones if axis is None else normalize_axis_tuple(axis, a.ndim)
    if not set(gone) <= set(ones):
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return views.reshape(a, [length for each, length in enumerate(a.shape) if each not in gone])


def _moved(move: Callable[..., Any], a: Any, *axes: Any) -> Any:
    """Lets NumPy move the axes of an empty array whose lengths are their numbers."""
    return views.transpose(a, move(np.empty(range(a.ndim)), *axes).shape) if a.ndim else a


# Small rewrites.


def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    if n < 0 or a.ndim == 0:
        raise ValueError("diff needs an array with a dimension, and an order that is not negative")
    for _ in range(n):
        later, earlier = _along(a, axis, slice(1, None)), _along(a, axis, slice(-1))
        a = later != earlier if views.is_mask(a) else later - earlier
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
    dtype = np.result_type(a.dtype, weights.dtype, a.dtype if a.dtype.kind == "f" else FLOAT64)
    total = np.sum(weights, axis, dtype, keepdims=keepdims)
    current().refuse_if(total == 0, "average: the weights sum to zero, and cannot be normalized")
    return np.sum(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / total


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = x if x.dtype.kind == "f" else cast(x, FLOAT64)
    reduced = x.ndim if axis is None else len(normalize_axis_tuple(axis, x.ndim))
    how: dict[str, Any] = {"axis": axis, "keepdims": keepdims}
    if ord is None or (ord, reduced) in [(2, 1), ("fro", 2)]:
        return np.sqrt(np.sum(x * x, **how))
    if reduced != 1 or isinstance(ord, str):
        raise unsupported(f"a norm of order {ord!r} over {reduced} axes")
    if ord in (math.inf, -math.inf):
        return (np.max if ord > 0 else np.min)(abs(x), **how)
    if ord in (0, 1):
        return np.sum(abs(x) if ord else cast(x != 0, x.dtype), **how)
    return np.sum(abs(x) ** float(ord), **how) ** (1 / float(ord))


TRACED: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.select: _select,
    np.clip: _clip,
    np.round: _round,
    np.around: _round,
    np.sinc: _sinc,
    np.interp: _interp,
    np.astype: _astype,
    np.copy: lambda a, order="K": cast(a, a.dtype),
    np.full_like: _full_like,
    np.zeros_like: partial(_filled_like, 0),
    np.empty_like: partial(_filled_like, 0),
    np.ones_like: partial(_filled_like, 1),
    np.result_type: ufuncs.result_type,
    np.transpose: views.transpose,
    np.reshape: views.reshape,
    np.ravel: lambda a, order="C": views.reshape(a, -1, order),
    np.broadcast_to: views.broadcast_to,
    np.expand_dims: _expand_dims,
    np.squeeze: _squeeze,
    np.swapaxes: lambda a, axis1, axis2: _moved(np.swapaxes, a, axis1, axis2),
    np.moveaxis: lambda a, source, destination: _moved(np.moveaxis, a, source, destination),
    np.flip: _flip,
    np.flipud: partial(_flip, axis=0),
    np.fliplr: partial(_flip, axis=1),
    np.roll: views.roll,
    np.diff: _diff,
    np.outer: lambda a, b: outer(np.multiply, views.reshape(a, -1), views.reshape(b, -1)),
    np.average: _average,
    np.ptp: lambda a, axis=None, *, keepdims=False: (
        np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)
    ),
    np.linalg.norm: _norm,
}

FUNCTIONS = DIRECT | TRACED
# What `ufunc.reduce` is called as a function.
REDUCERS = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.minimum: np.min,
    np.maximum: np.max,
    np.fmin: np.nanmin,
    np.fmax: np.nanmax,
    np.logical_and: np.all,
    np.logical_or: np.any,
}


def call(function: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    name = f"np.{function.__name__}"
    if function not in FUNCTIONS:
        raise unsupported(name)
    try:
        return FUNCTIONS[function](*arguments, **keywords)
    except TypeError:
        try:
            inspect.signature(FUNCTIONS[function]).bind(*arguments, **keywords)
        except TypeError as mismatch:
            raise unsupported(f"this form of {name} (it {mismatch})") from None
        raise
