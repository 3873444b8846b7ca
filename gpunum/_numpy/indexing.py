"""Indexing by arrays and masks, and the NumPy functions that come down to it."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import NDArray

from gpunum._core import Value
from gpunum._ir import index_maps
from gpunum._ir.index_maps import Shape
from gpunum._ir.nodes import BOOL, INT64
from gpunum._numpy import bounds, indirect, joins, views, writes
from gpunum._numpy.arguments import Axis, Out, xp
from gpunum._numpy.registry import rule
from gpunum._numpy.ufuncs import cast, where
from gpunum._trace.containers import holds_value
from gpunum._trace.context import lift, refuse_if, unsupported, waits_for_errors
from gpunum._trace.errors import Unsupported

FEW = 1 << 16  # indices in a NumPy array, which NumPy checks at once


class Places(NamedTuple):
    """The elements that a key picks."""

    positions: Value
    order: Shape
    """Of the array's axes, in which the positions count."""
    layout: Shape
    """Of the axes of what is picked, as NumPy would make it."""
    are_distinct: bool


def index_array(item: Any) -> Value:
    if isinstance(item, list | tuple | range):
        if holds_value(item):
            return joins.stack([index_array(each) for each in item])
        item = np.array(item) if np.size(item) else np.array(item, np.intp)
    if not isinstance(getattr(item, "dtype", None), np.dtype):
        item = lift(item)
    if item.dtype.kind not in "biu":
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    index = lift(item)
    if type(item) is np.ndarray and 0 < item.size <= FEW and item.dtype.kind != "b":
        bounds.note(index, int(item.min()), int(item.max()))
    return index


def _outside(index: str, axis: int, length: int) -> str:
    return f"{index} is out of bounds for axis {axis} with size {length}"


def _checked(index: Value, axis: int, length: int) -> Value:
    """As int64, from zero on."""
    known = bounds.known(index)
    if known is None or known.low < -length or known.high >= length:
        known = bounds.measure(index) if waits_for_errors(index._trace) or not length else None
    if known is None:
        wide = cast(index, INT64)
        is_outside = (wide < -length) | (wide >= length)
        refuse_if(is_outside, _outside("an index", axis, length), IndexError)
        # Nothing that follows a failed check is seen, so a loop need not check it again.
        known = bounds.remember(index, bounds.Bounds(-length, length - 1))
    index = cast(index, INT64)
    if known.low < -length or known.high >= length:
        wrong = known.high if known.high >= length else known.low
        raise IndexError(_outside(f"index {wrong}", axis, length))
    return index if known.low >= 0 else where(index < 0, index + length, index)


def check_mask(mask: Value, shape: Shape, first_axis: int) -> None:
    for axis, (given, length) in enumerate(zip(mask.shape, shape[first_axis:], strict=False)):
        if given != length:
            raise IndexError(
                f"boolean index did not match indexed array along axis {first_axis + axis}; size "
                f"of axis is {length} but size of corresponding boolean axis is {given}"
            )


def _width(item: Any) -> int:
    """How many axes it takes."""
    return 0 if item is None or item is Ellipsis else item.ndim if writes.is_mask(item) else 1


def items_of(a: Value, key: object) -> list[Any]:
    """With a slice for each axis that the key leaves out. An Ellipsis stays, and takes no axis."""
    items: list[Any] = []
    for item in views.key_items(key):
        convert = index_array if views.is_index_array(item) else views.integer
        items.append(item if views.is_plain_item(item) else convert(item))
    if any(writes.is_mask(each) and not each.ndim for each in items):
        raise unsupported("indexing by a mask with no dimensions")
    ellipses = [place for place, item in enumerate(items) if item is Ellipsis]
    if len(ellipses) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if (taken := sum(map(_width, items))) > a.ndim:
        raise IndexError(
            f"too many indices for array: array is {a.ndim}-dimensional, but {taken} were indexed"
        )
    at = ellipses[0] if ellipses else len(items)
    items[at:at] = [slice(None)] * (a.ndim - taken)
    for place, item in enumerate(items):
        if writes.is_mask(item):
            check_mask(item, a.shape, sum(map(_width, items[:place])))
    return items


@rule(np.nonzero, needs_segments=True)
def nonzero(a: Value) -> tuple[Value, ...]:
    mask = cast(a, BOOL)
    if not mask.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(x).")
    indices = indirect.unravelled(indirect.true_positions(mask), mask.shape)
    return tuple(bounds.note(x, 0, n - 1) for x, n in zip(indices, mask.shape, strict=True))


def _counting(walks: list[tuple[int, int]]) -> Value:
    """The positions of a strided view, each of whose axes is a length and a stride."""
    lowest = sum(min(stride, 0) * (length - 1) for length, stride in walks)
    highest = sum(max(stride, 0) * (length - 1) for length, stride in walks)
    shape, strides = [n for n, _ in walks], [stride * INT64.itemsize for _, stride in walks]
    return joins.iota(highest - lowest + 1)._view(-lowest * INT64.itemsize, shape, strides) + lowest


def _broadcast(indices: list[Value]) -> Shape:
    try:
        return np.broadcast_shapes(*(each.shape for each in indices))
    except ValueError:
        shapes = " ".join(str(each.shape) for each in indices)
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {shapes}"
        ) from None


def locate(a: Value, items: list[Any]) -> Places:
    order = views.axes_in(a, "K")
    strides = index_maps.packed_strides(a.shape, order, 1)
    walks: list[tuple[int, int]] = []
    arrays: list[tuple[Value, int]] = []
    advanced: list[tuple[int, int]] = []  # places among the items, and among the walks
    axis = offset = 0
    for place, item in enumerate(items):
        if item is None:
            walks.append((1, 0))
        elif type(item) is slice:
            picked = range(*item.indices(a.shape[axis]))
            walks.append((len(picked), picked.step * strides[axis] * (len(picked) > 1)))
            offset += picked.start * strides[axis]
        elif type(item) is int:
            if not -a.shape[axis] <= item < a.shape[axis]:
                raise IndexError(_outside(f"index {item}", axis, a.shape[axis]))
            offset += item % a.shape[axis] * strides[axis]
        elif item is not Ellipsis:
            indices = nonzero(item) if writes.is_mask(item) else (item,)
            arrays += [(index, axis + n) for n, index in enumerate(indices)]
        if type(item) is not slice and _width(item):
            advanced.append((place, len(walks)))
        axis += _width(item)
    if len(arrays) >= index_maps.MAX_RANK:  # NumPy has a limit of its own
        raise unsupported("so many arrays of indices")
    common = _broadcast([index for index, _ in arrays])
    first = advanced[0][1] if advanced[-1][0] - advanced[0][0] == len(advanced) - 1 else 0
    shape = (*(n for n, _ in walks[:first]), *common, *(n for n, _ in walks[first:]))
    own = range(first, first + len(common))
    layout = (*own, *(each for each in range(len(shape)) if each not in own))
    terms = [_checked(x, n, a.shape[n]) * strides[n] for x, n in arrays if math.prod(common)]
    if not math.prod(shape):
        return Places(joins.filled(shape, 0, INT64), order, layout, True)
    positions = sum(terms[1:], terms[0])
    if walks:
        after = (1,) * (len(walks) - first)
        rest = _counting([*walks[:first], *[(1, 0)] * len(common), *walks[first:]])
        positions = views.reshape(positions, common + after) + rest
    is_one_mask = len(advanced) == 1 and writes.is_mask(items[advanced[0][0]])
    return Places(positions + offset if offset else positions, order, layout, is_one_mask)


def _pick(pattern: tuple[Any, ...], a: NDArray[Any], *indices: NDArray[Any]) -> Any:
    """The pattern is a key, with ":" for each slice and "i" for each of the indices."""
    left = iter(indices)
    return a[tuple(next(left) if x == "i" else slice(None) if x == ":" else x for x in pattern)]


def subscript(a: Value, key: object) -> Value:
    items = items_of(a, key)
    positions, order, layout, _ = locate(a, items)
    picked = positions
    if positions.size:
        picked = indirect.gather(views.transpose(a, order), positions)
    picked = picked._copy(a.dtype, layout, True)
    indices = [each for each in items if isinstance(each, Value)]
    if views.are_in_c_order(a, *indices) or any(map(writes.is_mask, indices)):
        return picked
    kinds = {slice: ":", int: 0, type(None): None, type(...): ...}
    pattern = tuple(kinds.get(type(each), "i") for each in items)
    return views.laid_out_as(picked, _pick, pattern, a, *indices)


@rule(np.take, needs_segments=True, out="no")
def _take(a: Value, indices: Value, axis: Axis | None = None, *, mode: str = "raise") -> Value:
    a = views.reshape(a, -1) if axis is None or not a.ndim else a
    axis, index = normalize_axis_index(axis or 0, a.ndim), indices
    views.check_cast(index.dtype if index.size else INT64, INT64)
    index = index if index.dtype.kind in "iu" else cast(index, INT64)
    if mode != "raise":
        if mode not in ("wrap", "clip") or not a.shape[axis]:
            raise unsupported(f"mode={mode!r}")
        last, index = a.shape[axis] - 1, cast(index, INT64)
        index = index % (last + 1) if mode == "wrap" else xp.clip(index, 0, last)
        bounds.note(index, 0, last)
    taken = subscript(a, (*[slice(None)] * axis, views.copy(index) if index._is_scalar else index))
    return taken._copy(a.dtype, None, True)


def along_axis(arr: Value, indices: Out, axis: int) -> tuple[object, ...]:
    """The key that `take_along_axis` and `put_along_axis` come down to."""
    axis = normalize_axis_index(axis, arr.ndim)
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != arr.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    lines = [bounds.note(joins.iota(length), 0, length - 1) for length in arr.shape]
    return tuple(
        indices if each == axis else views.reshape(line, (line.size, *[1] * (arr.ndim - 1 - each)))
        for each, line in enumerate(lines)
    )


@rule(np.take_along_axis, needs_segments=True)
def _take_along_axis(arr: Value, indices: Out, axis: Axis | None = -1) -> Value:
    arr = views.reshape(arr, -1) if axis is None else arr
    return subscript(arr, along_axis(arr, indices, axis or 0))


@rule(np.searchsorted, needs_segments=True)
def searchsorted(a: Value, v: Value, side: str = "left", sorter: object = None) -> Value:
    dtype = np.result_type(a.dtype, v.dtype)
    if a.ndim != 1 or side not in ("left", "right"):
        raise ValueError(
            "searchsorted needs an array with one dimension, and side='left' or 'right'"
        )
    if sorter is not None or dtype.kind == "c":
        raise unsupported("searchsorted with sorter=, or of complex numbers")
    found = (
        indirect.search(cast(a, dtype), cast(v, dtype), side == "right")
        if a.size
        else joins.filled(v.shape, 0, INT64)
    )
    return bounds.note(found._copy(INT64, None, True), 0, a.size)


@rule(np.digitize, needs_segments=True)
def _digitize(x: Value, bins: Value, right: bool = False) -> Value:
    if x.dtype.kind == "c" or bins.ndim != 1:
        raise Unsupported("digitize needs real numbers, and bins with one dimension")
    side = "left" if right else "right"
    falls, rises = xp.any(bins[1:] < bins[:-1]), xp.any(bins[1:] > bins[:-1])
    refuse_if(falls & rises, "bins must be monotonically increasing or decreasing")
    found = searchsorted(where(falls, bins[::-1], bins), x, side)
    return bounds.note(where(falls, bins.size - found, found), 0, bins.size)


@rule(np.flatnonzero, needs_segments=True)
def _flatnonzero(a: Value) -> Value:
    return nonzero(views.reshape(a, -1))[0]


@rule(np.argwhere, needs_segments=True)
def _argwhere(a: Value) -> Value:
    if not a.ndim:
        raise unsupported("np.argwhere of an array with no dimensions")
    return views.transpose(joins.stack(nonzero(a)))
