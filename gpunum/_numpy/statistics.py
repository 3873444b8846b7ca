"""What is written in a few reductions: averages, norms and histograms."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpunum._core import Value
from gpunum._ir.nodes import BOOL, FLOAT64, INT64, DType, part_dtype
from gpunum._numpy import bounds, indirect, reductions, views, writes
from gpunum._numpy.arguments import Axes, Axis, AxisList, Out, as_shape, xp
from gpunum._numpy.offers import offered
from gpunum._numpy.registry import rule
from gpunum._numpy.ufuncs import cast, inexact, where
from gpunum._trace.context import current, lift, materialise, number_of, refuse_if, unsupported
from gpunum._trace.errors import Unsupported, ask
from gpunum._trace.kinds import OWNED, READ


@rule(np.ptp, out="no")
def _ptp(a: Value, axis: Axes | None = None, *, keepdims: bool = False) -> Value:
    return xp.max(a, axis, keepdims=keepdims) - xp.min(a, axis, keepdims=keepdims)


@rule(np.trace, needs_segments=True, out="same_kind")
def _trace(
    a: Value,
    offset: int = 0,
    axis1: Axis = 0,
    axis2: Axis = 1,
    dtype: DType | None = None,
    *,
    out: Out | None = None,
) -> Value:
    return xp.sum(views.diagonal(a, offset, axis1, axis2), -1, writes.dtype_for(out, dtype, a))


@rule(np.average)
def _average(
    a: Value,
    axis: AxisList | None = None,
    weights: Value | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    axes = views.axes_of(a, axis)
    if weights is None:
        mean = xp.mean(a, axes, keepdims=keepdims)
        if not mean.size:  # as in NumPy, which finds the count that way
            raise ZeroDivisionError("division by zero")
        return (mean, _spread(a.size / mean.size, mean)) if returned else mean
    if weights.shape != a.shape:
        if axis is None:
            raise Unsupported("Axis must be specified when shapes of a and weights differ.")
        if weights.shape != tuple(a.shape[each] for each in axes):
            raise ValueError(
                "Shape of weights must be consistent with shape of a along specified axis."
            )
        spread = [length if each in axes else 1 for each, length in enumerate(a.shape)]
        weights = views.reshape(views.transpose(weights, np.argsort(axes).tolist()), spread)
    dtype = np.result_type(a.dtype, weights.dtype, a.dtype if a.dtype.kind in "fc" else FLOAT64)
    total = xp.sum(weights, axes, dtype, keepdims=keepdims)
    refuse_if(total == 0, "Weights sum to zero, can't be normalized", ZeroDivisionError)
    mean = xp.sum(xp.multiply(a, weights, dtype=dtype), axes, keepdims=keepdims) / total
    return (mean, _spread(total, mean)) if returned else mean


def _spread(total: Any, mean: Value) -> Value:
    total = cast(total, mean.dtype)
    return views.copy(xp.broadcast_to(total, mean.shape), "C") if mean.ndim else total


# CuPy takes the norms of matrices, which only a trace with segments can hand over.
@rule(np.linalg.norm, needs_segments=lambda x, ord=None, *_, **__: ord is not None)
def _norm(x: Value, ord: object = None, axis: Axes | None = None, keepdims: bool = False) -> Value:
    x, count = inexact(x), len(views.axes_of(x, axis))
    how = {"axis": axis, "keepdims": keepdims}
    is_plain = isinstance(ord, str | int | float | np.integer | np.floating)
    if ord is None or (is_plain and (ord, count) in [(2, 1), ("fro", 2)]):
        return xp.sqrt(xp.sum(x * x if x.dtype.kind == "f" else x.real**2 + x.imag**2, **how))
    if count != 1 or not isinstance(ord, int | float | np.integer | np.floating):
        raise unsupported(f"a norm of order {ord!r} over {count} axes")
    if ord == math.inf:
        return xp.max(abs(x), **how, initial=None if x.size else 0)
    if ord == -math.inf:
        return xp.min(abs(x), **how)
    if ord in (0, 1):
        return xp.sum(abs(x) if ord else cast(x != 0, part_dtype(x.dtype)), **how)
    return xp.sum(abs(x) ** float(ord), **how) ** (1 / float(ord))


@offered("scipy.special._logsumexp", "logsumexp")
def _logsumexp(
    a: Value, axis: Axes | None = None, b: Value | None = None, keepdims: bool = False
) -> Value:
    """The largest terms are left out of the sum, so log1p keeps the others' digits."""
    a = inexact(a)
    if b is not None:
        a, b = xp.broadcast_arrays(where(b == 0, -np.inf, a), inexact(b))
        a = cast(a, np.result_type(a.dtype, b.dtype))
    if a.dtype != part_dtype(a.dtype) or not a.size or not a.ndim:
        raise unsupported("this form of logsumexp")
    top = xp.max(a, axis, keepdims=True)
    count, rest = (
        xp.sum(cast(x if b is None else x * b, a.dtype), axis, keepdims=True)
        for x in (a == top, where(a == top, 0, xp.exp(a - top)))
    )
    is_led = abs(rest) < count
    leading, others = where(is_led, count, count + rest), where(is_led, rest / count, 0)
    total = where(xp.isfinite(top), xp.log(leading) + xp.log1p(others) + top, top)
    return total if keepdims else cast(xp.squeeze(total, axis), a.dtype)


@rule(np.bincount, needs_segments=True)
def _bincount(x: Value, weights: Value | None = None, minlength: int = 0) -> object:
    views.check_cast(x.dtype, INT64, "safe")
    views.check_cast(BOOL if weights is None else weights.dtype, FLOAT64, "safe")
    if x.ndim != 1 or minlength < 0 or (weights is not None and weights.shape != x.shape):
        raise ValueError(
            "bincount needs one dimension, as many weights as values, and a minlength that is not "
            "negative"
        )
    known = bounds.known(x)
    if x.size and (known is None or known.low < 0 or known.high >= minlength):
        known = bounds.measure(x)
        if known.low < 0:
            raise ValueError("'list' argument must have no negative elements")
        minlength = max(minlength, known.high + 1)
    terms = lift(True) if weights is None or not x.size else cast(weights, FLOAT64)
    return indirect.totals(minlength, x, terms)


def _even_edges(a: Value, mask: Value | None, count: Any, limits: Any) -> NDArray[Any]:
    """NumPy's own, for which it needs only the data's two ends."""
    ends = np.empty(0, a.dtype)
    if limits is not None:
        limits = [materialise(x, READ) if isinstance(x, Value) else x for x in ask(list, limits)]
    elif a.size:
        found = [reductions.extreme(end, a, mask) for end in ("min", "max")]
        low, high, has_any = map(number_of, [*found, lift(True) if mask is None else xp.any(mask)])
        ends = np.array([low, high] * has_any, a.dtype)
    return ask(np.histogram_bin_edges, ends, as_shape(count)[0], limits)


def _even_bins(x: Value, edges: NDArray[Any], table: Value) -> object:
    """Arithmetic finds the bin, except so near an edge that only the edge can tell. All other
    values read the first edge, which stays in the cache."""
    count, first, last = len(edges) - 1, float(edges[0]), float(edges[-1])
    scale = count / (last - first)
    doubt = 16 * float(np.spacing(abs(edges[[0, -1]]).max())) * scale
    if not 0 < doubt < 0.25:
        return indirect.search(table[:-1], x, True) - 1
    place = xp.fmin(xp.fmax((cast(x, FLOAT64) - first) * scale, 0), count - 0.5)
    nearest = xp.rint(place)
    is_near = abs(place - nearest) <= doubt
    whole = cast(where(is_near, nearest, place), INT64)
    return whole - (x < indirect.gather(table, where(is_near, whole, 0)))


@rule(np.histogram, needs_segments=True)
def histogram(
    a: Value,
    bins: ArrayLike = 10,
    range: object = None,
    density: bool | None = None,
    weights: Value | None = None,
    *,
    mask: Value | None = None,
) -> tuple[Value, ArrayLike]:
    """With a `mask`, it is that of `a[mask]`."""
    if a.dtype.kind not in "iuf" or isinstance(bins, str):
        raise unsupported(f"a histogram of {a.dtype} with bins={bins!r}")
    if weights is not None and weights.shape != a.shape:
        raise ValueError("weights should have the same shape as a.")
    if np.ndim(bins) == 0:
        numbers = _even_edges(a, mask, bins, range)
        edges = current().array(numbers, OWNED)
        a = cast(a, edges.dtype)
        positions = _even_bins(a, numbers, edges)
    else:
        edges = lift(bins) if isinstance(bins, Value) else views.copy(lift(bins))
        if edges.ndim != 1 or len(edges) < 2:
            raise unsupported("a histogram with such bins")
        refuse_if(edges[:-1] > edges[1:], "`bins` must increase monotonically, when an array")
        common = np.result_type(a.dtype, edges.dtype)
        positions = indirect.search(cast(edges[:-1], common), cast(a, common), True) - 1
    is_inside = a <= edges[-1] if mask is None else (a <= edges[-1]) & mask
    values = lift(True) if weights is None else weights
    counts = indirect.totals(len(edges) - 1, where(is_inside, positions, -1), values)
    counts = counts if weights is None else cast(counts, values.dtype)
    counts = counts / cast(xp.diff(edges), FLOAT64) / xp.sum(counts) if density else counts
    return counts, bins if type(
        bins
    ) is np.ndarray and bins.ndim and current().is_converted else edges
