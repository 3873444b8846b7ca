"""Arrays that are made of others: concatenations, pads, tiles and repeats."""

from __future__ import annotations

import operator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gpunum._core import Value
from gpunum._ir.index_maps import packed_strides
from gpunum._ir.nodes import INT64, Iota
from gpunum._numpy import views, writes
from gpunum._trace.context import asked_for, current, lift, unsupported

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from gpunum._ir.index_maps import Shape

MANY = 64  # parts, past which their places become parameters, as in a loop of the user's


def filled(shape: Any, value: Any, dtype: Any, order: Sequence[int] | None = None) -> Any:
    dtype = asked_for(dtype)
    is_usual = type(value) is int and value in (0, 1) and dtype.kind != "c"
    if is_usual and min(shape, default=0) >= 0:
        return (
            current()
            .scalar(value, dtype)
            ._view(0, shape, [0] * len(shape))
            ._copy(dtype, order, False)
        )
    return views.broadcast_to(writes.copied(value, dtype, len(shape)), shape)._copy(
        dtype, order, False
    )


def iota(length: int) -> Any:
    return current().add(Iota(), INT64, (length,), ())


def _span(array: Any, axis: int, start: int, length: int, step: int = 1) -> Any:
    shape, strides = list(array.shape), list(array.strides)
    offset = start * strides[axis] if length else 0
    shape[axis], strides[axis] = length, step * strides[axis]
    return array._view(offset, shape, strides)


def _concatenate_along(axis: int, *arrays: Any) -> Any:
    return np.concatenate(arrays, axis)


def concatenate(
    arrays: Any, axis: Any = 0, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    parts = [lift(each) if axis is not None else views.ravel(each) for each in arrays]
    if not parts or not parts[0].ndim:
        raise unsupported("a concatenation of nothing, or of scalars")
    axis = normalize_axis_index(axis or 0, parts[0].ndim)
    if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in parts}) > 1:
        raise ValueError(
            "all the input array dimensions except for the concatenation axis must match exactly"
        )
    dtypes = {each.dtype for each in parts}
    dtype = np.result_type(*dtypes) if dtype is None else dtype
    for each in dtypes:
        views.check_cast(each, dtype, casting)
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


def stack(arrays: Any, axis: int = 0, **keywords: Any) -> Any:
    parts = list(map(lift, arrays))
    if len({each.shape for each in parts}) != 1:
        raise ValueError("all input arrays must have the same shape, and there must be one")
    axis = normalize_axis_index(axis, parts[0].ndim + 1)
    shape = (*parts[0].shape[:axis], 1, *parts[0].shape[axis:])
    return concatenate([views.reshape(each, shape) for each in parts], axis, **keywords)


def _with_rank(thing: Any, rank: int) -> Any:
    array = lift(thing)
    return views.reshape(array, (1,) * (rank - array.ndim) + array.shape)


def _hstack(tup: Any, **keywords: Any) -> Any:
    parts = [_with_rank(each, 1) for each in tup]
    return concatenate(parts, min(parts[0].ndim - 1, 1), **keywords)


def _vstack(tup: Any, **keywords: Any) -> Any:
    return concatenate([_with_rank(each, 2) for each in tup], 0, **keywords)


def _dstack(tup: Any) -> Any:
    parts = [_with_rank(each, 2) for each in tup]
    return concatenate([x if x.ndim > 2 else views.reshape(x, (*x.shape, 1)) for x in parts], 2)


def _column_stack(tup: Any) -> Any:
    parts = list(map(lift, tup))
    return concatenate([x if x.ndim > 1 else views.reshape(x, (x.size, 1)) for x in parts], 1)


def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate([arr, values], axis)


def _widths(pad_width: Any, rank: int) -> list[list[int]]:
    if type(pad_width) is int and pad_width >= 0:
        return [[pad_width, pad_width]] * rank
    widths = np.asarray(pad_width)
    if widths.dtype.kind != "i" or widths.ndim > 2 or widths.min() < 0:
        raise unsupported("this pad_width")
    return np.broadcast_to(widths, (rank, 2)).tolist()  # type: ignore[no-any-return]


def _borders(mode: str, before: int, length: int, after: int) -> list[tuple[int, int]]:
    """Where each of the two borders is read from in the padded axis, and with what step."""
    last = before + length - 1
    if mode != "edge" and max(before, after) > length - (mode == "reflect"):
        raise unsupported("a pad that is wider than its array")
    return {
        "edge": [(before, 0), (last, 0)],
        "wrap": [(length, 1), (before, 1)],
        "reflect": [(2 * before, -1), (last - 1, -1)],
        "symmetric": [(2 * before - 1, -1), (last, -1)],
    }[mode]


@lru_cache(maxsize=64)
def _border_plan(shape: Shape, itemsize: int, width: int) -> tuple[Shape, Shape, int, Shape]:
    """The padded shape, strides that repeat one number, and where the inside lies."""
    padded = tuple(length + 2 * width for length in shape)
    strides = packed_strides(padded, tuple(range(len(shape))), itemsize)
    return padded, (0,) * len(shape), width * sum(strides), strides


def _pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None) -> Any:
    """A solver may add a border of zeros at every step, so that takes the shortest way."""
    trace = current()
    is_usual = type(pad_width) is int and mode == "constant" and constant_values is None
    if is_usual and isinstance(array, Value) and array._trace is trace and pad_width >= 0:
        shape, dtype = array.shape, array.dtype
        if shape and array.size and dtype.kind != "c" and array._order == tuple(range(len(shape))):
            outer, repeated, start, strides = _border_plan(shape, dtype.itemsize, pad_width)
            padded = trace.scalar(0, dtype)._view(0, outer, repeated)._copy(dtype, None, False)
            if padded._view(start, shape, strides)._write(array):
                return padded
    return _any_pad(lift(array), pad_width, mode, constant_values)


def _any_pad(array: Any, pad_width: Any, mode: Any, constant_values: Any) -> Any:
    modes = ("constant", "edge", "wrap", "reflect", "symmetric")
    is_filled = constant_values is not None
    if mode not in modes or not array.size or not array.ndim or (is_filled and mode != "constant"):
        raise unsupported(f"a pad with mode {mode!r}")
    if is_filled and np.ndim(constant_values):
        raise unsupported("a pad with several values")
    widths = _widths(pad_width, array.ndim)
    shape = [n + before + after for n, (before, after) in zip(array.shape, widths, strict=True)]
    order = views.axes_in(array, "A")
    border = writes.assigned(lift(constant_values), array.dtype) if is_filled else 0
    padded = filled(shape, border, array.dtype, order)
    strides = padded.strides
    start = sum(before * step for (before, _), step in zip(widths, strides, strict=True))
    writes.overwrite(padded._view(start, array.shape, strides), array)
    for axis, (before, after) in enumerate(widths if mode != "constant" else []):
        length = array.shape[axis]
        targets = [(0, before), (before + length, after)]
        sources = _borders(mode, before, length, after)
        for (at, width), (source, step) in zip(targets, sources, strict=True):
            border = _span(padded, axis, at, width)
            writes.overwrite(border, _span(padded, axis, source, width, step))
    return padded


def _spread(array: Any, counts: Sequence[int], is_outer: bool) -> Any:
    """Each axis is repeated so many times: as a whole if `is_outer`, and else by element."""
    way = 1 if is_outer else -1
    pairs = list(zip(counts, array.shape, strict=True))
    own = views.reshape(array, [n for _, length in pairs for n in (1, length)[::way]])
    repeated = views.broadcast_to(own, [n for pair in pairs for n in pair[::way]])
    return views.reshape(views.copy(repeated, "C"), [count * length for count, length in pairs])


def _tile(A: Any, reps: Any) -> Any:
    counts = views.as_shape(reps)
    array = _with_rank(A, len(counts))
    if set(counts) <= {1}:
        return views.copy(array)
    return _spread(array, (1,) * (array.ndim - len(counts)) + counts, is_outer=True)


def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    array = views.ravel(a) if axis is None else _with_rank(a, 1)
    counts = [1] * array.ndim
    counts[normalize_axis_index(axis or 0, array.ndim)] = operator.index(repeats)
    return _spread(array, counts, is_outer=False)


def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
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


_WRITTEN: list[Callable[..., Any]] = [
    *(concatenate, stack, _hstack, _vstack, _dstack, _column_stack, _append, _pad)
]
WRITING: dict[Any, Callable[..., Any]] = {
    getattr(np, each.__name__.lstrip("_")): each for each in _WRITTEN
}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.tile: _tile,
    np.repeat: _repeat,
    np.meshgrid: meshgrid,
}
