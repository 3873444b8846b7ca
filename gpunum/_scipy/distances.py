"""The distances between two sets of points."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from gpunum._core import C, Value
from gpunum._ir.nodes import FLOAT64
from gpunum._numpy import views
from gpunum._numpy.arguments import xp
from gpunum._numpy.offers import FEWEST, OFFERS, size_of, taker
from gpunum._numpy.registry import Rule
from gpunum._numpy.ufuncs import cast
from gpunum._scipy.filters import require
from gpunum._trace.context import number_of, require_gpu
from gpunum._trace.errors import Unsupported

FEW_COLUMNS = 4
_METRICS = ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski", "cosine")


def _total(term: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
    """Over the last axis. A few terms are written out, which keeps the pairs along the rows."""
    if a.shape[-1] > C.GN_SHORT_SEQUENCE:
        return xp.sum(term(a, b), -1)
    return reduce(operator.add, (term(a[..., i], b[..., i]) for i in range(a.shape[-1])))


def _cdist(XA: Value, XB: Value, metric: str = "euclidean", *, p: float | None = None) -> Value:
    is_fit = XA.ndim == XB.ndim == 2 and XA.shape[1] == XB.shape[1] and XA.size and XB.size
    is_real = "c" not in (XA.dtype.kind, XB.dtype.kind)
    has_power = p is None or (metric == "minkowski" and 0 < p < float("inf"))
    require(is_fit and is_real and has_power and metric in _METRICS, "this form of cdist")
    if XA.shape[1] > FEW_COLUMNS:
        require_gpu(4e-10 * XA.size * len(XB))
    a, b = cast(XA, FLOAT64)[:, None], cast(XB, FLOAT64)[None]
    if metric == "cosine":
        lengths = [xp.sqrt(_total(operator.mul, x, x)) for x in (a, b)]
        found = 1 - xp.clip(_total(operator.mul, a, b) / (lengths[0] * lengths[1]), -1, 1)
    elif metric == "chebyshev":
        require(number_of(xp.all(xp.isfinite(a)) & xp.all(xp.isfinite(b))), "a NaN's distance")
        found = xp.max(abs(a - b), -1)
    elif (power := 1 if metric == "cityblock" else p or 2) == 1:
        found = _total(lambda x, y: abs(x - y), a, b)
    else:
        found = _total(lambda x, y: abs(x - y) ** power, a, b)
        found = found if metric == "sqeuclidean" else found ** (1 / power)
    return views.copy(found, "C")


_RULE = Rule("scipy.spatial.distance.cdist", _cdist, needs_segments=True)


def _attempt(_: object, /, *arguments: Any, **keywords: object) -> Any:
    """Its work is that of all pairs."""
    sizes = [size_of(each) for each in arguments[:2]]
    try:
        is_taken = len(sizes) == 2 and taker(sizes[0] * sizes[1], 64 * FEWEST)
        return _RULE.result(arguments, keywords) if is_taken else NotImplemented
    except Unsupported:
        return NotImplemented


OFFERS[_RULE.name] = _attempt
