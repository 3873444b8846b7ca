"""`bincount` and `histogram`."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum._core import Value
from gpunum._ir.nodes import FLOAT64, INT64
from gpunum._numpy import bounds, indirect, reductions, views
from gpunum._numpy.ufuncs import cast, where
from gpunum._trace.context import current, lift, number_of, real, refuse_if, unsupported
from gpunum._trace.kinds import OWNED, READ

if TYPE_CHECKING:
    from collections.abc import Callable


def _bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    x, length = lift(x), operator.index(minlength)
    views.check_cast(x.dtype, INT64, "safe")
    weights = lift(True) if weights is None else _as_weights(weights)
    if x.ndim != 1 or length < 0 or (weights.dtype == FLOAT64 and weights.shape != x.shape):
        raise ValueError(
            "bincount needs one dimension, as many weights as values, and a minlength that is not "
            "negative"
        )
    known = bounds.known(x)
    if x.size and (known is None or known.low < 0 or known.high >= length):
        known = bounds.measure(x)
        if known.low < 0:
            raise ValueError("'list' argument must have no negative elements")
        length = max(length, known.high + 1)
    return indirect.totals(length, x, weights if x.size else lift(True))


def _as_weights(weights: Any) -> Any:
    views.check_cast(lift(weights).dtype, FLOAT64, "safe")
    return cast(weights, FLOAT64)


def _even_edges(a: Any, mask: Any, count: int, limits: Any) -> Any:
    """NumPy's own, for which it needs only the data's two ends."""
    ends = np.empty(0, a.dtype)
    if limits is not None:
        limits = [real(each, READ) if isinstance(each, Value) else each for each in limits]
    elif a.size:
        found = [reductions.extreme(end, a, mask) for end in ("min", "max")]
        found.append(lift(True) if mask is True else np.any(mask))
        low, high, has_any = map(number_of, found)
        ends = np.array([low, high] * has_any, a.dtype)
    return np.histogram_bin_edges(ends, count, limits)


def _even_bins(x: Any, edges: Any, table: Any) -> Any:
    """Arithmetic finds the bin, except so near an edge that only the edge can tell. All other
    values read the first edge, which stays in the cache."""
    count, first, last = len(edges) - 1, float(edges[0]), float(edges[-1])
    scale = count / (last - first)
    doubt = 16 * float(np.spacing(abs(edges[[0, -1]]).max())) * scale
    if not 0 < doubt < 0.25:
        return indirect.search(table[:-1], x, True) - 1
    place = np.fmin(np.fmax((cast(x, FLOAT64) - first) * scale, 0), count - 0.5)
    nearest = np.rint(place)
    is_near = abs(place - nearest) <= doubt
    whole = cast(where(is_near, nearest, place), INT64)
    return whole - (x < indirect.gather(table, where(is_near, whole, 0)))


def histogram(
    a: Any,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Any = None,
    mask: Any = True,
) -> tuple[Any, Any]:
    """With a `mask`, it is that of `a[mask]`."""
    a = lift(a)
    if a.dtype.kind not in "iuf" or isinstance(bins, str):
        raise unsupported(f"a histogram of {a.dtype} with bins={bins!r}")
    if weights is not None and np.shape(weights) != a.shape:
        raise ValueError("weights should have the same shape as a.")
    if np.ndim(bins) == 0:
        numbers = _even_edges(a, mask, operator.index(bins), range)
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
    is_inside = a <= edges[-1] if mask is True else (a <= edges[-1]) & mask
    values = lift(True if weights is None else weights)
    counts = indirect.totals(len(edges) - 1, where(is_inside, positions, -1), values)
    counts = counts if weights is None else cast(counts, values.dtype)
    return counts / cast(np.diff(edges), FLOAT64) / np.sum(counts) if density else counts, edges


FUNCTIONS: dict[Any, Callable[..., Any]] = {np.bincount: _bincount, np.histogram: histogram}
