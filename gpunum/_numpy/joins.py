"""Arrays that are made of others: concatenations, pads, rolls, tiles and repeats."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, NDArray

from gpunum._core import Value
from gpunum._ir.index_maps import Shape, packed_strides
from gpunum._ir.nodes import INT64, DType, Iota, Roll
from gpunum._numpy import views, writes
from gpunum._numpy.arguments import Axis, AxisList, Out
from gpunum._numpy.registry import family, rule
from gpunum._trace.context import current, lift, unsupported
from gpunum._trace.errors import Unsupported, ask

MANY = 64  # parts, past which their places become parameters, as in a loop of the user's


def filled(
    shape: Sequence[int], value: object, dtype: DType, order: Sequence[int] | None = None
) -> Value:
    is_usual = type(value) is int and value in (0, 1) and dtype.kind != "c"
    if is_usual and min(shape, default=0) >= 0:
        spread = current().scalar(value, dtype)._view(0, shape, [0] * len(shape))
    else:
        spread = views.broadcast_to(writes.copied(value, dtype, len(shape)), tuple(shape))
    return spread._copy(dtype, order, False)


def iota(length: int) -> Value:
    return current().add(Iota(), INT64, (length,), ())


def _span(array: Value, axis: int, start: int, length: int, way: int = 1) -> Value:
    shape, strides = list(array.shape), list(array.strides)
    offset = start * strides[axis] if length else 0
    shape[axis], strides[axis] = length, way * strides[axis]
    return array._view(offset, shape, strides)


def _concatenate_along(axis: int, *arrays: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate(arrays, axis)


@rule(np.concatenate, needs_segments=True, out="no")
def concatenate(
    arrays: Sequence[Value],
    axis: Axis | None = 0,
    *,
    out: Out | None = None,
    dtype: DType | None = None,
    casting: str = "same_kind",
) -> Value:
    if out is not None and dtype is not None:
        raise Unsupported("a join takes `out` or `dtype`, but not both")
    parts = arrays if axis is not None else list(map(views.ravel, arrays))
    if not parts or not parts[0].ndim:
        raise unsupported("a concatenation of nothing, or of scalars")
    axis = normalize_axis_index(axis or 0, parts[0].ndim)
    if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in parts}) > 1:
        raise ValueError(
            "all the input array dimensions except for the concatenation axis must match exactly"
        )
    dtypes = {each.dtype for each in parts}
    dtype = out.dtype if out is not None else np.result_type(*dtypes) if dtype is None else dtype
    for own in dtypes:
        views.check_cast(own, dtype, casting)
    shape = list(parts[0].shape)
    shape[axis] = sum(each.shape[axis] for each in parts)
    joined = filled(shape, 0, dtype)
    if not views.are_in_c_order(*parts):
        joined = views.laid_out_as(joined, _concatenate_along, axis, *parts)
    start = 0
    for each in parts:
        length = each.shape[axis]
        if len(parts) > MANY and each.size > 1:
            joined[(*[slice(None)] * axis, slice(start, start + length))] = each
        else:
            writes.overwrite(_span(joined, axis, start, length), each, "unsafe")
        start += length
    return joined


@rule(np.stack, needs_segments=True, out="no")
def stack(
    arrays: Sequence[Value],
    axis: Axis = 0,
    *,
    out: Out | None = None,
    dtype: DType | None = None,
    casting: str = "same_kind",
) -> Value:
    if len({each.shape for each in arrays}) != 1:
        raise ValueError("all input arrays must have the same shape, and there must be one")
    axis = normalize_axis_index(axis, arrays[0].ndim + 1)
    shape = (*arrays[0].shape[:axis], 1, *arrays[0].shape[axis:])
    parts = [views.reshape(each, shape) for each in arrays]
    return concatenate(parts, axis, out=out, dtype=dtype, casting=casting)


@family("hstack vstack dstack column_stack", needs_segments=True)
def _stack_along(
    name: str, tup: Sequence[Value], *, dtype: DType | None = None, casting: str = "same_kind"
) -> Value:
    if name == "dstack":
        parts, axis = list(map(views.at_least_3d, tup)), 2
    elif name == "column_stack":
        parts, axis = [x if x.ndim > 1 else views.reshape(x, (x.size, 1)) for x in tup], 1
    else:
        parts = [views.at_least(1 + (name == "vstack"), each) for each in tup]
        axis = int(name == "hstack" and parts[0].ndim > 1)
    return concatenate(parts, axis, dtype=dtype, casting=casting)


@rule(np.append, needs_segments=True)
def _append(arr: Value, values: Value, axis: Axis | None = None) -> Value:
    return concatenate([arr, values], axis)


def _widths(pad_width: ArrayLike, rank: int) -> tuple[Shape, ...]:
    if type(pad_width) is int and pad_width >= 0:
        return ((pad_width, pad_width),) * rank
    widths = np.asarray(pad_width)
    if widths.dtype.kind != "i" or widths.ndim > 2 or widths.min() < 0:
        raise unsupported("this pad_width")
    return tuple(map(tuple, np.broadcast_to(widths, (rank, 2)).tolist()))


def _borders(mode: str, before: int, length: int, after: int) -> list[tuple[int, int]]:
    """Where each of the two borders is read from in the padded axis, and which way."""
    last = before + length - 1
    if mode != "edge" and max(before, after) > length - (mode == "reflect"):
        raise unsupported("a pad that is wider than its array")
    return {
        "edge": [(before, 0), (last, 0)],
        "wrap": [(length, 1), (before, 1)],
        "reflect": [(2 * before, -1), (last - 1, -1)],
        "symmetric": [(2 * before - 1, -1), (last, -1)],
    }[mode]


_Part = tuple[int, Shape, Shape]
"""A view's offset, shape and strides."""


@lru_cache(maxsize=64)
def _pad_plan(
    shape: Shape, order: Shape, itemsize: int, widths: tuple[Shape, ...], mode: str
) -> tuple[Shape, _Part, list[tuple[_Part, _Part]]]:
    """The padded shape, its inside, and each border with its source. A solver pads every round."""
    outer = tuple(n + before + after for n, (before, after) in zip(shape, widths, strict=True))
    strides = packed_strides(outer, order, itemsize)

    def span(axis: int, start: int, length: int, way: int) -> _Part:
        lengths, steps = list(outer), list(strides)
        lengths[axis], steps[axis] = length, way * strides[axis]
        return start * strides[axis], tuple(lengths), tuple(steps)

    borders = [
        (span(axis, at, width, 1), span(axis, source, width, way))
        for axis, (before, after) in enumerate(widths if mode != "constant" else ())
        for at, width, (source, way) in zip(
            (0, before + shape[axis]),
            (before, after),
            _borders(mode, before, shape[axis], after),
            strict=True,
        )
        if width
    ]
    start = sum(before * stride for (before, _), stride in zip(widths, strides, strict=True))
    return outer, (start, shape, strides), borders


def padded(array: Value, widths: tuple[Shape, ...], mode: str, border: object = 0) -> Value:
    order = array._order
    order = order if order == tuple(range(len(order))) else tuple(views.axes_in(array, "A"))
    outer, inside, borders = _pad_plan(array.shape, order, array.itemsize, widths, mode)
    made = filled(outer, border, array.dtype, order)
    if not made._view(*inside)._write(array):
        writes.overwrite(made._view(*inside), array)
    for target, source in borders:
        writes.overwrite(made._view(*target), made._view(*source))
    return made


@rule(np.pad, needs_segments=True)
def _pad(
    array: Value,
    pad_width: ArrayLike,
    mode: str = "constant",
    *,
    constant_values: object = ...,
) -> Value:
    modes = ("constant", "edge", "wrap", "reflect", "symmetric")
    is_filled = constant_values is not ...
    if mode not in modes or not array.size or not array.ndim or (is_filled and mode != "constant"):
        raise unsupported(f"a pad with mode {mode!r}")
    if is_filled and lift(constant_values).ndim:
        raise unsupported("a pad with several values")
    border = writes.assigned(lift(constant_values), array.dtype) if is_filled else 0
    return padded(array, _widths(pad_width, array.ndim), mode, border)


def _spread(array: Value, counts: Sequence[int], is_outer: bool) -> Value:
    """Each axis is repeated so many times: as a whole if `is_outer`, and else by element."""
    way = 1 if is_outer else -1
    pairs = list(zip(counts, array.shape, strict=True))
    own = views.reshape(array, [n for _, length in pairs for n in (1, length)[::way]])
    repeated = views.broadcast_to(own, tuple(n for pair in pairs for n in pair[::way]))
    return views.reshape(views.copy(repeated, "C"), [count * length for count, length in pairs])


@rule(np.tile)
def _tile(A: Value, reps: Shape) -> Value:
    array = views.at_least(len(reps), A)
    if set(reps) <= {1}:
        return views.copy(array)
    return _spread(array, (1,) * (array.ndim - len(reps)) + reps, is_outer=True)


@rule(np.repeat, "x.repeat")
def _repeat(a: Value, repeats: int, axis: Axis | None = None) -> Value:
    array = views.ravel(a) if axis is None else views.at_least(1, a)
    counts = [1] * array.ndim
    counts[normalize_axis_index(axis or 0, array.ndim)] = repeats
    return _spread(array, counts, is_outer=False)


@rule(np.roll)
def _roll(a: Value, shift: ArrayLike, axis: AxisList | None = None) -> Value:
    if axis is None:
        return views.reshape(_roll(views.reshape(a, -1), shift, 0), a.shape)
    shifts = [0] * a.ndim
    if (pairs := np.broadcast(shift, axis)).ndim > 1:
        raise ValueError("'shift' and 'axis' should be scalars or 1D sequences")
    for count, along in pairs:
        shifts[normalize_axis_index(along, a.ndim)] += ask(int, count)
    return current().add(Roll(tuple(shifts)), a.dtype, a.shape, (a,), views.axes_in(a, "K"))


@family("fft.fftshift fft.ifftshift")
def _shifted(name: str, x: Value, axes: AxisList | None = None) -> Value:
    if not x.ndim:
        raise ValueError("a shift needs an array with a dimension")
    axes, way = views.axes_of(x, axes), 1 if name == "fft.fftshift" else -1
    return _roll(x, [way * (x.shape[axis] // 2) for axis in axes], axes)


@rule(np.meshgrid)
def meshgrid(
    *xi: Value, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Value, ...]:
    if indexing not in ("xy", "ij") or not copy:
        raise unsupported("this form of np.meshgrid")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    lines = [
        views.copy(views.reshape(each, [-1 if a == axis else 1 for a in range(len(xi))]), "C")
        for each, axis in zip(xi, axes, strict=True)
    ]
    shape = np.broadcast_shapes(*(each.shape for each in lines))
    return tuple(x if sparse else views.copy(views.broadcast_to(x, shape), "C") for x in lines)
