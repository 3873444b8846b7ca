"""Indexing by arrays and masks, and the NumPy functions that come down to it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gpunum import _core
from gpunum._ir import index_maps
from gpunum._ir.nodes import BOOL, INT64, ScatterOp, supported
from gpunum._numpy import bounds, indirect, joins, ufuncs, views, writes
from gpunum._numpy.ufuncs import cast, where
from gpunum._trace.containers import holds_value
from gpunum._trace.context import lift, refuse_if, unsupported, waits_for_errors

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._ir.index_maps import Shape

FEW = 1 << 16  # indices in a NumPy array, which NumPy checks at once


class Places(NamedTuple):
    """The elements that a key picks."""

    positions: Any
    order: Shape
    """Of the array's axes, in which the positions count."""
    layout: Shape
    """Of the axes of what is picked, as NumPy would make it."""
    are_distinct: bool


def index_array(item: Any) -> Any:
    if isinstance(item, list | tuple | range):
        if holds_value(item):
            return joins.stack([index_array(each) for each in item])
        item = np.array(item) if np.size(item) else np.array(item, np.intp)
    if item.dtype.kind not in "biu":
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    index = lift(item)
    if type(item) is np.ndarray and 0 < item.size <= FEW and item.dtype.kind != "b":
        bounds.note(index, int(item.min()), int(item.max()))
    return index


def _outside(index: Any, axis: int, length: int) -> str:
    return f"{index} is out of bounds for axis {axis} with size {length}"


def _checked(index: Any, axis: int, length: int) -> Any:
    """As int64, from zero on."""
    known = bounds.known(index)
    if known is None or known.low < -length or known.high >= length:
        known = bounds.measure(index) if waits_for_errors(index._trace) or not length else None
    if known is None:
        wide = cast(index, INT64)
        refuse_if(
            (wide < -length) | (wide >= length), _outside("an index", axis, length), IndexError
        )
        # Nothing that follows a failed check is seen, so a loop need not check it again.
        known = bounds.remember(index, bounds.Bounds(-length, length - 1))
    index = cast(index, INT64)
    if known.low < -length or known.high >= length:
        wrong = known.high if known.high >= length else known.low
        raise IndexError(_outside(f"index {wrong}", axis, length))
    return index if known.low >= 0 else where(index < 0, index + length, index)


def check_mask(mask: Any, shape: Shape, first_axis: int) -> None:
    for axis, (given, length) in enumerate(zip(mask.shape, shape[first_axis:], strict=False)):
        if given != length:
            raise IndexError(
                f"boolean index did not match indexed array along axis {first_axis + axis}; size "
                f"of axis is {length} but size of corresponding boolean axis is {given}"
            )


def _width(item: Any) -> int:
    """How many axes it takes."""
    return 0 if item is None or item is Ellipsis else item.ndim if writes.is_mask(item) else 1


def items_of(a: Any, key: Any) -> list[Any]:
    """With a slice for each axis that the key leaves out. An Ellipsis stays, and takes no axis."""
    items: list[Any] = []
    for item in key if isinstance(key, tuple) else [key]:
        is_plain = item is None or item is Ellipsis or type(item) is slice
        convert = index_array if views.is_index_array(item) else views.integer
        items.append(item if is_plain else convert(item))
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


def nonzero(a: Any) -> tuple[Any, ...]:
    mask = cast(a, BOOL)
    if not mask.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(x).")
    indices = indirect.unravelled(indirect.true_positions(mask), mask.shape)
    return tuple(bounds.note(x, 0, n - 1) for x, n in zip(indices, mask.shape, strict=True))


def _counting(walks: list[tuple[int, int]]) -> Any:
    """The positions of a strided view, each of whose axes is a length and a step."""
    lowest = sum(min(step, 0) * (length - 1) for length, step in walks)
    highest = sum(max(step, 0) * (length - 1) for length, step in walks)
    shape, strides = [n for n, _ in walks], [step * INT64.itemsize for _, step in walks]
    return joins.iota(highest - lowest + 1)._view(-lowest * INT64.itemsize, shape, strides) + lowest


def _broadcast(indices: list[Any]) -> Shape:
    try:
        return np.broadcast_shapes(*(each.shape for each in indices))
    except ValueError:
        shapes = " ".join(str(each.shape) for each in indices)
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {shapes}"
        ) from None


def locate(a: Any, items: list[Any]) -> Places:
    order = views.axes_in(a, "K")
    steps = index_maps.packed_strides(a.shape, order, 1)
    walks: list[tuple[int, int]] = []
    arrays: list[tuple[Any, int]] = []
    advanced: list[tuple[int, int]] = []  # places among the items, and among the walks
    axis = offset = 0
    for place, item in enumerate(items):
        if item is None:
            walks.append((1, 0))
        elif type(item) is slice:
            picked = range(*item.indices(a.shape[axis]))
            walks.append((len(picked), picked.step * steps[axis] * (len(picked) > 1)))
            offset += picked.start * steps[axis]
        elif type(item) is int:
            if not -a.shape[axis] <= item < a.shape[axis]:
                raise IndexError(_outside(f"index {item}", axis, a.shape[axis]))
            offset += item % a.shape[axis] * steps[axis]
        elif item is not Ellipsis:
            indices = nonzero(item) if writes.is_mask(item) else (item,)
            arrays += [(index, axis + n) for n, index in enumerate(indices)]
        if type(item) is not slice and _width(item):
            advanced.append((place, len(walks)))
        axis += _width(item)
    common = _broadcast([index for index, _ in arrays])
    first = advanced[0][1] if advanced[-1][0] - advanced[0][0] == len(advanced) - 1 else 0
    shape = (*(n for n, _ in walks[:first]), *common, *(n for n, _ in walks[first:]))
    own = range(first, first + len(common))
    layout = (*own, *(each for each in range(len(shape)) if each not in own))
    terms = [_checked(x, n, a.shape[n]) * steps[n] for x, n in arrays if math.prod(common)]
    if not math.prod(shape):
        return Places(joins.filled(shape, 0, INT64), order, layout, True)
    positions = sum(terms[1:], terms[0])
    if walks:
        after = (1,) * (len(walks) - first)
        rest = _counting([*walks[:first], *[(1, 0)] * len(common), *walks[first:]])
        positions = views.reshape(positions, common + after) + rest
    is_one_mask = len(advanced) == 1 and writes.is_mask(items[advanced[0][0]])
    return Places(positions + offset if offset else positions, order, layout, is_one_mask)


def _pick(pattern: tuple[Any, ...], a: Any, *indices: Any) -> Any:
    """The pattern is a key, with ":" for each slice and "i" for each of the indices."""
    left = iter(indices)
    return a[tuple(next(left) if x == "i" else slice(None) if x == ":" else x for x in pattern)]


def subscript(a: Any, key: Any) -> Any:
    a = lift(a)
    items = items_of(a, key)
    positions, order, layout, _ = locate(a, items)
    picked = indirect.gather(views.transpose(a, order), positions) if positions.size else positions
    picked = picked._copy(a.dtype, layout, True)
    indices = [each for each in items if isinstance(each, _core.Value)]
    if views.are_in_c_order(a, *indices) or any(map(writes.is_mask, indices)):
        return picked
    kinds = {slice: ":", int: 0, type(None): None, type(...): ...}
    pattern = tuple(kinds.get(type(each), "i") for each in items)
    return views.laid_out_as(picked, _pick, pattern, a, *indices)


def _fitted(value: Any, shape: Shape) -> Any:
    try:
        return views.broadcast_to(value, shape)
    except ValueError:
        raise ValueError(
            f"shape mismatch: value array of shape {value.shape} could not be broadcast to "
            f"indexing result of shape {shape}"
        ) from None


def _assign_by_mask(a: Any, items: list[Any], value: Any) -> bool:
    """If the key has no array but one mask, and the value is the same for all that it picks."""
    places = [place for place, item in enumerate(items) if isinstance(item, _core.Value)]
    if len(places) > 1 or not writes.is_mask(mask := items[places[0]]):
        return False
    after = sum(item is None or type(item) is slice for item in items[places[0] + 1 :])
    is_alone = not any(type(item) is int for item in items)
    if value.size > 1 and not (is_alone and value.ndim <= after):
        return False
    key = (*items[: places[0]], *[slice(None)] * mask.ndim, *items[places[0] + 1 :])
    target = views.assigned_part(a, key)
    value = views.reshape(value, ()) if value.size == 1 else value
    if not value.size or index_maps.broadcast_shapes(value.shape, target.shape) != target.shape:
        return False
    writes.overwrite(target, where(views.reshape(mask, mask.shape + (1,) * after), value, target))
    return True


def assign(a: Any, key: Any, value: Any) -> None:
    items = items_of(a, key)
    is_mask = len(items) == 1 and writes.is_mask(items[0])
    if is_mask and np.ndim(value) > 1:
        raise TypeError(f"x[mask] = y needs y to have one dimension at most, not {np.ndim(value)}")
    value = writes.assigned(writes.unchecked(value), a.dtype)
    if _assign_by_mask(a, items, value):
        return
    positions, order, _, are_distinct = locate(a, items)
    how = ScatterOp.ANY if are_distinct or value.size == 1 else ScatterOp.LAST
    value = _fitted(writes.assigned(value, a.dtype, positions.ndim), positions.shape)
    writes.overwrite(a, indirect.scatter(how, a, order, positions, value) if value.size else a)


def add_at(ufunc: Any, a: Any, key: Any, b: Any = None) -> None:
    """For `np.add.at` and `np.subtract.at`."""
    if ufunc not in (np.add, np.subtract) or b is None or not views.has_index_array(key):
        raise unsupported(f"this form of np.{ufunc.__name__}.at")
    if not isinstance(a, _core.Value):
        raise unsupported(f"np.{ufunc.__name__}.at on this array")
    if type(b) is int:  # whether it must fit is NumPy's to say
        ufunc.at(np.zeros(1, a.dtype), [0], b)
    b = lift(b)
    common = np.result_type(a.dtype, b.dtype)
    if a.dtype == BOOL or (a.dtype.kind in "iu" and common.kind not in "iu"):
        raise unsupported(f"np.{ufunc.__name__}.at of {b.dtype} on an array of {a.dtype}")
    views.check_cast(b.dtype, a.dtype, "unsafe" if a.dtype.kind in "iu" else "same_kind")
    b = cast(b, common) if b.dtype.kind in "iu" and common.kind in "fc" else b
    positions, order, _, _ = locate(a, items_of(a, key))
    sums = indirect.totals(a.size, positions, views.broadcast_to(b, positions.shape))
    sums = views.transpose(
        views.reshape(sums, [a.shape[n] for n in order]), np.argsort(order).tolist()
    )
    if a.dtype.kind in "iu":
        writes.overwrite(a, ufunc(a, cast(sums, a.dtype)))
    else:  # a zero that nothing is added to keeps its sign
        writes.overwrite(a, where(sums == 0, a, ufunc(a, sums)))


def _take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Any:
    a = views.reshape(a, -1) if axis is None or not np.ndim(a) else lift(a)
    axis, index = normalize_axis_index(axis or 0, a.ndim), lift(indices)
    views.check_cast(index.dtype if index.size else INT64, INT64)
    index = index if index.dtype.kind in "iu" else cast(index, INT64)
    if mode != "raise":
        if mode not in ("wrap", "clip") or not a.shape[axis]:
            raise unsupported(f"mode={mode!r}")
        last, index = a.shape[axis] - 1, cast(index, INT64)
        index = bounds.note(
            index % (last + 1) if mode == "wrap" else np.clip(index, 0, last), 0, last
        )
    taken = subscript(a, (*[slice(None)] * axis, views.copy(index) if index._is_scalar else index))
    return taken._copy(a.dtype, None, True)


def _along_axis(arr: Any, indices: Any, axis: int) -> tuple[Any, ...]:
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


def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    arr = views.reshape(arr, -1) if axis is None else lift(arr)
    return subscript(arr, _along_axis(arr, indices, axis or 0))


def _put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    assign(arr, _along_axis(arr, indices, axis), values)


def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    a, v = lift(a), lift(v)
    dtype = supported(ufuncs.result_type(a.dtype, v.dtype))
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


def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    x, bins = lift(x), lift(bins)
    if x.dtype.kind == "c" or bins.ndim != 1:
        raise TypeError("digitize needs real numbers, and bins with one dimension")
    side = "left" if right else "right"
    falls, rises = np.any(bins[1:] < bins[:-1]), np.any(bins[1:] > bins[:-1])
    refuse_if(falls & rises, "bins must be monotonically increasing or decreasing")
    found = searchsorted(where(falls, bins[::-1], bins), x, side)
    return bounds.note(where(falls, bins.size - found, found), 0, bins.size)


def _argwhere(a: Any) -> Any:
    if not a.ndim:
        raise unsupported("np.argwhere of an array with no dimensions")
    return views.transpose(joins.stack(nonzero(a)))


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.take: _take,
    np.take_along_axis: _take_along_axis,
    np.put_along_axis: _put_along_axis,
    np.searchsorted: searchsorted,
    np.digitize: _digitize,
    np.nonzero: nonzero,
    np.flatnonzero: lambda a: nonzero(views.reshape(a, -1))[0],
    np.argwhere: _argwhere,
}
