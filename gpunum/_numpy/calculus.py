"""Differences, slopes and areas."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gpunum._core import Value
from gpunum._ir.nodes import BOOL
from gpunum._numpy import joins, views, writes
from gpunum._numpy.arguments import Axis, AxisList, Operand, weak_or_lifted, xp
from gpunum._numpy.registry import rule
from gpunum._numpy.ufuncs import inexact
from gpunum._trace.context import unsupported


def _neighbours(a: Value, axis: int) -> tuple[Value, Value]:
    """The later and the earlier one of each pair."""
    before = (slice(None),) * normalize_axis_index(axis, a.ndim)
    return a[(*before, slice(1, None))], a[(*before, slice(-1))]


@rule(np.diff)
def _diff(a: Value, n: int = 1, axis: Axis = -1) -> Value:
    if n < 0 or a.ndim == 0:
        raise ValueError("diff needs an array with a dimension, and an order that is not negative")
    for _ in range(n):
        later, earlier = _neighbours(a, axis)
        a = later != earlier if a.dtype == BOOL else later - earlier
    return a


def _slopes_at_ends(f: Value, gap: Callable[[int], Operand], edge_order: int) -> tuple[Value, ...]:
    """Along the first axis. `gap` gives the distance between two neighbours, by their place."""
    if edge_order == 1:
        return (f[1] - f[0]) / gap(0), (f[-1] - f[-2]) / gap(-1)

    def one_sided(near: Operand, far: Operand, y: Value) -> Value:
        first, second = -(2 * near + far) / (near * (near + far)), (near + far) / (near * far)
        return first * y[0] + second * y[1] - near / (far * (near + far)) * y[2]

    return one_sided(gap(0), gap(1), f), -one_sided(gap(-1), gap(-2), f[::-1])


def _slope(f: Value, axis: int, spacing: Operand, edge_order: int) -> Value:
    slope = joins.filled(f.shape, 0, f.dtype, f._order)
    f, target = views.moveaxis(f, axis, 0), views.moveaxis(slope, axis, 0)
    if len(f) == 1 and np.ndim(spacing):
        raise unsupported("np.gradient with one coordinate")
    if len(f) <= edge_order:
        raise ValueError("gradient needs at least (edge_order + 1) elements along each axis")
    if not isinstance(spacing, Value) or not spacing.ndim:
        target[1:-1] = (f[2:] - f[:-2]) / (2.0 * spacing)
        target[0], target[-1] = _slopes_at_ends(f, lambda _: spacing, edge_order)
        return slope
    if spacing.shape != (len(f),):
        raise ValueError("distances must be scalars, or match the length of their dimension")
    gaps = views.reshape(_diff(inexact(spacing)), (-1, *[1] * (f.ndim - 1)))
    before, after = gaps[:-1], gaps[1:]
    target[1:-1] = (
        -after / (before * (before + after)) * f[:-2]
        + (after - before) / (before * after) * f[1:-1]
        + before / (after * (before + after)) * f[2:]
    )
    target[0], target[-1] = _slopes_at_ends(f, gaps.__getitem__, edge_order)
    return slope


@rule(np.gradient, needs_segments=True)
def _gradient(
    f: Value, *varargs: Operand, axis: AxisList | None = None, edge_order: float = 1
) -> object:
    axes = views.axes_of(f, axis)
    is_shared = len(varargs) == 1 and np.ndim(varargs[0]) == 0
    spacings = (varargs or (1.0,)) * len(axes) if is_shared or not varargs else varargs
    has_bools = any(map(writes.is_mask, (f, *spacings)))
    if len(spacings) != len(axes) or edge_order not in (1, 2) or has_bools or not f.size:
        raise unsupported("this form of np.gradient")
    f = inexact(f)
    slopes = tuple(_slope(f, *each, int(edge_order)) for each in zip(axes, spacings, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


@rule(np.trapezoid)
def _trapezoid(y: Value, x: Value | None = None, dx: object = 1.0, axis: Axis = -1) -> Value:
    if x is not None and x.ndim == 1:
        dx = views.reshape(_diff(x), (-1, *[1] * (y.ndim - 1 - normalize_axis_index(axis, y.ndim))))
    elif x is not None:
        dx = _diff(x, axis=axis)
    later, earlier = _neighbours(y, axis)
    return xp.sum(weak_or_lifted(dx) * (later + earlier) / 2.0, axis)
