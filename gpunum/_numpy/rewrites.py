"""NumPy functions that are a few lines of simpler ones. functions.py puts them in its table."""

from __future__ import annotations

import math
import operator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from gpunum import _core
from gpunum._core import Value
from gpunum._ir.nodes import BOOL, FLOAT64, Roll, part_dtype
from gpunum._numpy import indirect, joins, ufuncs, views, writes
from gpunum._numpy.ufuncs import cast, paired, where
from gpunum._trace.containers import holds_value
from gpunum._trace.context import current, lift, number_of, refuse_if, unsupported

if TYPE_CHECKING:
    from collections.abc import Callable


def along(a: Any, axis: int, item: Any) -> Any:
    return a[(slice(None),) * normalize_axis_index(axis, a.ndim) + (item,)]


def _inexact(a: Any) -> Any:
    a = lift(a)
    return a if a.dtype.kind in "fc" else cast(a, FLOAT64)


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
        later, earlier = along(a, axis, slice(1, None)), along(a, axis, slice(-1))
        a = later != earlier if writes.is_mask(a) else later - earlier
    return a


def crossed(a: Any, b: Any) -> tuple[Any, Any]:
    """The operands of an outer product, so that they broadcast."""
    a, b = lift(a), lift(b)
    return views.reshape(a, a.shape + (1,) * b.ndim), b


def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    a = lift(a)
    if weights is None:
        mean = np.mean(a, axis, keepdims=keepdims)
        if not mean.size:  # as in NumPy, which finds the count that way
            raise ZeroDivisionError("division by zero")
        return mean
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
    refuse_if(total == 0, "Weights sum to zero, can't be normalized", ZeroDivisionError)
    return np.sum(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / total


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = x if x.dtype.kind in "fc" else cast(x, FLOAT64)
    reduced = x.ndim if axis is None else len(normalize_axis_tuple(axis, x.ndim))
    how: dict[str, Any] = {"axis": axis, "keepdims": keepdims}
    if ord is None or (ord, reduced) in [(2, 1), ("fro", 2)]:
        return np.sqrt(np.sum(x * x if x.dtype.kind == "f" else x.real**2 + x.imag**2, **how))
    if reduced != 1 or isinstance(ord, str):
        raise unsupported(f"a norm of order {ord!r} over {reduced} axes")
    if ord == math.inf:
        return np.max(abs(x), **(how if x.size else how | {"initial": 0}))
    if ord == -math.inf:
        return np.min(abs(x), **how)
    if ord in (0, 1):
        return np.sum(abs(x) if ord else cast(x != 0, part_dtype(x.dtype)), **how)
    return np.sum(abs(x) ** float(ord), **how) ** (1 / float(ord))


def _angle(z: Any, deg: bool = False) -> Any:
    angle = np.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return angle * (180 / math.pi) if deg else angle


def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a = ufuncs.weak_or_lifted(a)
    b = b + 0.0 if type(b) in (int, float, complex) else _inexact(b)
    is_close = ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)
    return is_close | (np.isnan(a) & np.isnan(b)) if equal_nan else is_close


def _allclose(a: Any, b: Any, *arguments: Any, **keywords: Any) -> bool:
    return bool(number_of(np.all(_isclose(a, b, *arguments, **keywords))))


def _array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    a, b = lift(a1), lift(a2)
    if a.shape != b.shape:
        return False
    return bool(number_of(np.all((a == b) | (np.isnan(a) & np.isnan(b)) if equal_nan else a == b)))


def _nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    def finite(part: Any) -> Any:
        largest = np.finfo(part.dtype).max
        high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
        stand_ins = [writes.assigned(each, part.dtype) for each in (nan, high, low)]
        infinite = where(part > 0, *stand_ins[1:])
        return where(np.isnan(part), stand_ins[0], where(np.isinf(part), infinite, part))

    if not copy:
        raise unsupported("np.nan_to_num with copy=False", "Assign its result.")
    x = lift(x)
    if x.dtype.kind == "c":
        return paired(finite(x.real), finite(x.imag), x.dtype)
    return finite(x) if x.dtype.kind == "f" else cast(x, x.dtype)


def _slopes_at_ends(f: Any, gaps: Any, edge_order: int) -> tuple[Any, Any]:
    """Along the first axis. `gaps` gives the distance between two neighbours, by their place."""
    if edge_order == 1:
        return (f[1] - f[0]) / gaps(0), (f[-1] - f[-2]) / gaps(-1)

    def one_sided(near: Any, far: Any, values: Any) -> Any:
        weights = -(2 * near + far) / (near * (near + far)), (near + far) / (near * far)
        return (
            weights[0] * values[0]
            + weights[1] * values[1]
            - near / (far * (near + far)) * values[2]
        )

    return one_sided(gaps(0), gaps(1), f), -one_sided(gaps(-1), gaps(-2), f[::-1])


def _slope(f: Any, axis: int, spacing: Any, edge_order: int) -> Any:
    slope = joins.filled(f.shape, 0, f.dtype, f._order)
    f, target = np.moveaxis(f, axis, 0), np.moveaxis(slope, axis, 0)
    if len(f) == 1 and np.ndim(spacing):
        raise unsupported("np.gradient with one coordinate")
    if len(f) <= edge_order:
        raise ValueError("gradient needs at least (edge_order + 1) elements along each axis")
    if np.ndim(spacing) == 0:
        target[1:-1] = (f[2:] - f[:-2]) / (2.0 * spacing)
        target[0], target[-1] = _slopes_at_ends(f, lambda _: spacing, edge_order)
        return slope
    if np.shape(spacing) != (len(f),):
        raise ValueError("distances must be scalars, or match the length of their dimension")
    gaps = views.reshape(np.diff(_inexact(spacing)), (-1, *[1] * (f.ndim - 1)))
    before, after = gaps[:-1], gaps[1:]
    target[1:-1] = (
        -after / (before * (before + after)) * f[:-2]
        + (after - before) / (before * after) * f[1:-1]
        + before / (after * (before + after)) * f[2:]
    )
    target[0], target[-1] = _slopes_at_ends(f, gaps.__getitem__, edge_order)
    return slope


def _gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    axes = tuple(range(np.ndim(f))) if axis is None else normalize_axis_tuple(axis, np.ndim(f))
    is_shared = len(varargs) == 1 and np.ndim(varargs[0]) == 0
    spacings = (varargs or (1.0,)) * len(axes) if is_shared or not varargs else varargs
    if len(spacings) != len(axes) or edge_order not in (1, 2) or f.dtype == BOOL or not f.size:
        raise unsupported("this form of np.gradient")
    f = _inexact(f)
    slopes = tuple(_slope(f, *each, edge_order) for each in zip(axes, spacings, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = lift(y)
    if x is not None and np.ndim(x) == 1:
        dx = views.reshape(
            np.diff(lift(x)), (-1, *[1] * (y.ndim - 1 - normalize_axis_index(axis, y.ndim)))
        )
    elif x is not None:
        dx = np.diff(lift(x), axis=axis)
    return np.sum(dx * (along(y, axis, slice(1, None)) + along(y, axis, slice(-1))) / 2.0, axis)


def _cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None
) -> Any:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    a, b = np.moveaxis(lift(a), axisa, -1), np.moveaxis(lift(b), axisb, -1)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise unsupported("a cross product of vectors that do not have three components")
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in [(1, 2), (2, 0), (0, 1)]]
    return np.moveaxis(joins.stack(parts, -1), -1, axisc)


def _above_diagonal(rows: int, columns: int) -> Any:
    """How far each element is."""
    return joins.iota(columns) - views.reshape(joins.iota(rows), (rows, 1))


def _diag(v: Any, k: int = 0) -> Any:
    if v.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    if v.ndim == 2:
        return views.diagonal(v, k)
    line = joins.concatenate([v, joins.filled((abs(k),), 0, v.dtype)]) if k else v
    spread = line[:, None] if k >= 0 else line
    return views.copy(
        where(_above_diagonal(len(line), len(line)) == k, spread, cast(0, v.dtype)), "C"
    )


def _triangle(compare: Any, m: Any, k: int = 0) -> Any:
    if not m.ndim:
        raise TypeError("a triangle needs an array with a dimension")
    distances = _above_diagonal(m.shape[-min(m.ndim, 2)], m.shape[-1])
    return where(compare(distances, operator.index(k)), m, cast(0, m.dtype))


def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.sum(views.diagonal(a, offset, axis1, axis2), -1, dtype)


def _cycled(values: Any, shape: Any, dtype: Any) -> Any:
    """Repeated as often as it takes to fill that shape."""
    values = writes.assigned(values, dtype)
    if not values.size:
        raise unsupported("an empty array of values")
    if values.size in (1, math.prod(shape)):
        return views.reshape(values, () if values.size == 1 else shape)
    return views.reshape(indirect.gather(values, joins.iota(math.prod(shape)) % values.size), shape)


def _fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if not isinstance(a, Value) or a.ndim != 2 or (wrap and a.shape[0] > a.shape[1]):
        raise unsupported("this form of np.fill_diagonal")
    target = views.diagonal(a, writes=True)
    writes.overwrite(target, _cycled(writes.unchecked(val), target.shape, a.dtype))


def _putmask(a: Any, mask: Any, values: Any) -> None:
    if np.size(mask) != a.size:
        raise ValueError("putmask: mask and data must be the same size")
    if hasattr(values, "dtype"):
        views.check_cast(values.dtype, a.dtype, "safe")
    writes.overwrite(a, where(views.reshape(mask, a.shape), _cycled(values, a.shape, a.dtype), a))


def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    src = writes.copied(src, dst.dtype, dst.ndim, casting)
    if where is not True:
        views.check_cast(lift(where).dtype, BOOL, "safe")
        src = ufuncs.where(where, src, dst)
    writes.overwrite(dst, src)


def _extent(a: Any, start: int) -> range:
    reaches = [(n - 1) * step for n, step in zip(a.shape, a.strides, strict=True)]
    start += sum(min(each, 0) for each in reaches)
    return range(start, start + sum(map(abs, reaches)) + a.itemsize if a.size else start)


def _memory_of(a: Any) -> tuple[Any, range]:
    """What tells one memory from another, and the bytes that the array spans in it."""
    if isinstance(a, _core.DeviceStorage):
        return a.device, _extent(a, a._address)
    if isinstance(a, Value):
        offset = a._offset + a.itemsize * (a._which_part == 2)
        return id(a if a._base is None else a._base), _extent(a, offset)
    a = np.asarray(a)
    return "cpu", _extent(a, a.__array_interface__["data"][0])


def _real_memory(a: Any) -> Any:
    """The caller's array that it is a part of, if there is one."""
    if not isinstance(a, Value):
        return a
    if a._version < 0:
        raise unsupported("np.may_share_memory of memory that other code holds")
    return a if a._store is None or a._store.given is None else a._store.given


def _overlap(a: Any, b: Any) -> bool:
    (memory, first), (other, second) = _memory_of(a), _memory_of(b)
    return memory == other and max(first.start, second.start) < min(first.stop, second.stop)


def may_share_memory(a: Any, b: Any) -> bool:
    if _memory_of(a)[0] != _memory_of(b)[0] and _overlap(_real_memory(a), _real_memory(b)):
        raise unsupported("np.may_share_memory of two arguments that overlap")
    return _overlap(a, b)


def _shifted(way: int, x: Any, axes: Any = None) -> Any:
    if not x.ndim:
        raise ValueError("a shift needs an array with a dimension")
    axes = range(x.ndim) if axes is None else normalize_axis_tuple(axes, x.ndim)
    return np.roll(x, [way * (x.shape[axis] // 2) for axis in axes], tuple(axes))


def logsumexp(
    original: Any, a: Any, axis: Any = None, b: Any = None, keepdims: bool = False
) -> Any:
    """SciPy's. The largest terms are left out of the sum, so log1p keeps the others' digits."""
    if not holds_value((a, b)):
        return original(a, axis, b, keepdims)
    a = _inexact(a)
    if b is not None:
        a, b = np.broadcast_arrays(where(b == 0, -np.inf, a), _inexact(b))
        a = cast(a, np.result_type(a.dtype, b.dtype))
    if a.dtype != part_dtype(a.dtype) or not a.size or not a.ndim:
        raise unsupported("this form of logsumexp")
    top = np.max(a, axis, keepdims=True)
    terms = where(a == top, 0, np.exp(a - top))
    count, rest = (
        np.sum(cast(x if b is None else x * b, a.dtype), axis, keepdims=True)
        for x in (a == top, terms)
    )
    is_led = abs(rest) < count
    logarithm = np.log(where(is_led, count, count + rest)) + np.log1p(
        where(is_led, rest / count, 0)
    )
    total = where(np.isfinite(top), logarithm + top, top)
    return total if keepdims else cast(np.squeeze(total, axis), a.dtype)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.roll: _roll,
    np.diff: _diff,
    np.outer: lambda a, b: np.multiply(*crossed(views.reshape(a, -1), views.reshape(b, -1))),
    np.average: _average,
    np.ptp: lambda a, axis=None, *, keepdims=False: (
        np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)
    ),
    np.linalg.norm: _norm,
    np.angle: _angle,
    np.isclose: _isclose,
    np.nan_to_num: _nan_to_num,
    np.trapezoid: _trapezoid,
    np.fft.fftshift: partial(_shifted, 1),
    np.fft.ifftshift: partial(_shifted, -1),
}
IN_SEGMENTS: dict[Any, Callable[..., Any]] = {
    np.allclose: _allclose,
    np.array_equal: _array_equal,
    np.gradient: _gradient,
    np.cross: _cross,
    np.diag: _diag,
    np.trace: _trace,
    np.triu: partial(_triangle, operator.ge),
    np.tril: partial(_triangle, operator.le),
    np.fill_diagonal: _fill_diagonal,
    np.putmask: _putmask,
    np.copyto: _copyto,
}
