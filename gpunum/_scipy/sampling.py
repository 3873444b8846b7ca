"""An array's values between its elements: ndimage's, and those of a regular grid."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from gpunum._core import Value
from gpunum._ir.index_maps import packed_strides
from gpunum._ir.nodes import FLOAT64, INT64
from gpunum._numpy import bounds, indirect, joins, views, writes
from gpunum._numpy.arguments import xp
from gpunum._numpy.offers import offered
from gpunum._numpy.ufuncs import cast, where
from gpunum._scipy.filters import Output, require
from gpunum._trace.context import number_of

MOST_AXES = 4
_MODES = ("nearest", "wrap", "reflect", "mirror", "constant", "grid-wrap", "grid-constant")


def _folded(x: Value, length: int, mode: str) -> Value:
    """A coordinate beyond the ends, brought back with SciPy's roundings; or -1 for the constant."""
    last = length - 1
    period = {"mirror": 2 * last, "reflect": 2 * length, "wrap": last}.get(mode, length)
    low: Any = -1.0
    high: Any = -1.0
    if mode != "constant":
        high = x - period * xp.trunc(x / period)
        low = x + period * xp.trunc(-x / period)
    if mode == "mirror":
        low, high = (
            where(low <= -last, low + period, -low),
            where(high >= length, period - high, high),
        )
    elif mode == "reflect":
        low = where(x < -period, low, x)
        inside = where(low > -1e-15, 1e-15, -low) - 1
        low, high = (
            where(low < -length, low + period, inside),
            where(high >= length, period - high - 1, high),
        )
    elif mode.endswith("wrap"):
        low = x + period * (xp.trunc((-x if mode == "wrap" else -1 - x) / period) + 1)
    return where(x < 0, low, where(x > last, high, x))


def _neighbour(index: Value, length: int, mode: str) -> Value:
    """A coordinate that has been folded lies at most one beyond an end."""
    last = length - 1
    ends = {"grid-wrap": (last, 0), "reflect": (0, last), "nearest": (0, last)}.get(
        mode, (1, last - 1)
    )
    return where(index < 0, ends[0], where(index > last, ends[1], index))


@offered("scipy.ndimage._interpolation", "map_coordinates", needs_segments=True)
def _map_coordinates(
    input: Value,
    coordinates: Value,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: float = 0.0,
    prefilter: bool = True,
) -> Any:
    target = Output(output, input, coordinates.shape[1:])
    is_fit = (
        coordinates.ndim > 1 and len(coordinates) == input.ndim <= MOST_AXES and coordinates.size
    )
    mode = mode.replace("grid-mirror", "reflect")
    is_usual = order in (0, 1) and mode in _MODES and coordinates.dtype.kind != "c"
    require(is_fit and is_usual and min(input.shape) > 1, "this form of map_coordinates")
    # SciPy casts them to integers, and C does not say what becomes of those that do not fit.
    is_tame = mode.endswith("constant") or number_of(xp.all(abs(coordinates) < 2.0**52))
    require(is_tame, "coordinates that are huge or not finite")
    is_inside, axes = [], []
    strides = packed_strides(input.shape, tuple(range(input.ndim)), 1)
    for x, length, stride in zip(cast(coordinates, FLOAT64), input.shape, strides, strict=True):
        if mode not in ("grid-constant", "nearest"):
            is_inside.append((x := _folded(x, length, mode)) > -1)
        start = xp.floor(x if order else x + 0.5)
        weight = 1 - (x - start)
        corners = []
        for index, share in [(start, weight), (start + 1, 1 - weight)][: order + 1]:
            is_there = (index >= 0) & (index < length) if mode == "grid-constant" else None
            place = index if mode == "grid-constant" else _neighbour(index, length, mode)
            corners.append((cast(place, INT64) * stride, is_there, share))
        axes.append(corners)
    total: Any = 0.0
    for corner in itertools.product(*axes):
        places, are_there, shares = zip(*corner, strict=True)
        value = cast(indirect.gather(input, reduce(operator.add, places)), FLOAT64)
        value = (
            value
            if mode != "grid-constant"
            else where(reduce(operator.and_, are_there), value, cval)
        )
        total = total + reduce(operator.mul, shares * order, value)
    total = where(reduce(operator.and_, is_inside), total, cval) if is_inside else total
    if target.dtype.kind in "iu":
        require(target.dtype.itemsize < 8 and math.isfinite(cval), "so wide an integer")
        limits = np.iinfo(target.dtype)
        total = xp.clip(total + where(total > 0, 0.5, -0.5), limits.min, limits.max)
    return target.take(total)


@offered("scipy.interpolate._interpnd", "_ndim_coords_from_arrays", needs_segments=True)
def _points(points: Any, ndim: int | None = None) -> Value:
    points = points[0] if isinstance(points, tuple) and len(points) == 1 else points
    if isinstance(points, tuple):
        require(
            all(np.asarray(0, getattr(x, "dtype", float)).dtype.kind != "c" for x in points), "it"
        )
        return joins.stack(xp.broadcast_arrays(*(cast(x, FLOAT64) for x in points)), -1)  # type: ignore[arg-type]
    require(not isinstance(points, list), "a list of points")
    array = views.at_least(0, writes.traced(points))
    return views.reshape(array, (-1, ndim or 1)) if array.ndim == 1 else array


@offered("scipy.interpolate._rgi_cython", "find_indices", needs_segments=True)
def _find_indices(grid: Sequence[Value], xi: Value) -> tuple[Value, Value]:
    """For each axis and point, its cell, and how far along that it lies."""
    is_usual = all(x.dtype == FLOAT64 and x.ndim == 1 and len(x) > 1 for x in grid)
    require(is_usual and xi.dtype == FLOAT64 and xi.shape[:-1] == (len(grid),), "such a grid")
    cells, shares = [], []
    for edges, x in zip(grid, xi, strict=True):
        cells.append(cell := xp.clip(indirect.search(edges, x, True) - 1, 0, len(edges) - 2))
        start, end = (indirect.gather(edges, each) for each in (cell, cell + 1))
        shares.append((x - start) / (end - start))
    return bounds.note(joins.stack(cells), 0, max(map(len, grid)) - 2), joins.stack(shares)


@offered("scipy.interpolate._rgi_cython", "evaluate_linear_2d", needs_segments=True)
def _bilinear(values: Value, cells: Value, shares: Value, grid: Sequence[Value], out: Any) -> Any:
    require(values.ndim == 2 and min(values.shape) > 1, "a grid with one line")
    (row, column), (y, x), width = cells, shares, values.shape[1]
    terms = (
        indirect.gather(values, (row + down) * width + column + across) * first * second
        for down, first in enumerate([1 - y, y])
        for across, second in enumerate([1 - x, x])
    )
    writes.overwrite(out, reduce(operator.add, terms))
    return out
