"""Arrays that are put together from pieces, or lose some: blocks, insertions and deletions."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import NDArray

from gpunum._core import Value
from gpunum._ir.index_maps import Shape
from gpunum._numpy import indexing, joins, views, writes
from gpunum._numpy.arguments import Axis, weak_or_lifted
from gpunum._numpy.offers import offered
from gpunum._numpy.registry import rule
from gpunum._numpy.ufuncs import result_type
from gpunum._trace.containers import map_items, resolved
from gpunum._trace.context import lift, materialise, require_gpu, unsupported
from gpunum._trace.errors import Unsupported, ask
from gpunum._trace.kinds import READ

LARGE_BLOCK = 2 * 512 * 512  # elements times levels, past which NumPy lays a block out at once


def _along(axis: int, key: object) -> tuple[object, ...]:
    return (*[slice(None)] * axis, key)


def _leaves(nested: object, depth: int = 0) -> list[tuple[int, Value]]:
    if isinstance(nested, tuple) or (type(nested) is list and not nested):
        raise Unsupported("a block is made of lists, none of which is empty")
    if type(nested) is not list:
        return [(depth, lift(nested))]
    return [leaf for each in nested for leaf in _leaves(each, depth + 1)]


@rule(np.block, needs_segments=True)
def _block(arrays: object) -> Value:
    depths, leaves = zip(*_leaves(arrays), strict=True)
    if len(set(depths)) > 1 or not depths[0]:
        raise unsupported("a block whose lists differ in depth, or that has none")
    rank, left = max(depths[0], *(each.ndim for each in leaves)), iter(leaves)

    def joined(nested: Any, axis: int) -> Value:
        if not axis:
            return views.at_least(rank, next(left))  # type: ignore[no-any-return]
        return joins.concatenate([joined(each, axis + 1) for each in nested], axis)

    made = joined(arrays, -depths[0])
    if depths[0] * made.size <= LARGE_BLOCK:
        return made
    is_c, is_f = (all(views.is_packed(each, order) for each in leaves) for order in "CF")
    return views.copy(made, "F" if is_f and not is_c else "C")


@offered("numpy.lib._index_tricks_impl", "AxisConcatenator.__getitem__", needs_segments=True)
def _concatenated(self: Any, key: object) -> Value:
    items = views.key_items(key)
    if not (self is np.r_ or self is np.c_) or any(isinstance(x, str) for x in items):
        raise unsupported("this form of np.r_")
    parts = [weak_or_lifted(np.r_[_real(x)] if type(x) is slice else x) for x in items]
    dtype = result_type(*parts)
    arrays = [x if isinstance(x, Value) else writes.assigned(x, dtype) for x in parts]
    if self is np.c_:
        arrays = [x if x.ndim > 1 else views.reshape(x, (x.size, 1)) for x in arrays]
    return joins.concatenate(
        [views.at_least(1, x) for x in arrays], self.axis, dtype=dtype, casting="unsafe"
    )


def _real(places: Any) -> Any:
    if type(places) is slice:
        return slice(*map(_real, (places.start, places.stop, places.step)))
    return map_items(
        lambda x: materialise(x, READ) if isinstance(x := resolved(x), Value) else x, places
    )


def _line_of(arr: Value, axis: int | None) -> tuple[Value, int]:
    arr = views.ravel(arr) if axis is None else arr
    return arr, normalize_axis_index(axis or 0, arr.ndim)


def _is_one_index(places: Any) -> bool:
    return np.ndim(places) == 0 and np.asarray(places).dtype.kind in "iu"


@rule(np.delete, needs_segments=True)
def _delete(arr: Value, obj: object, axis: Axis | None = None) -> Value:
    (arr, axis), places = _line_of(arr, axis), _real(obj)
    length = arr.shape[axis]
    if _is_one_index(places) and -length <= places < length:
        places = slice(int(places) % length, int(places) % length + 1)
    if type(places) is slice and len(gone := range(length)[places]) and gone.step == 1:
        ends = [arr[_along(axis, x)] for x in (slice(gone.start), slice(gone.stop, None))]
        made = joins.concatenate(ends, axis)
    else:
        require_gpu(2e-9 * arr.size)
        kept: NDArray[Any] = ask(np.delete, np.arange(length), places)
        made = indexing.subscript(arr, _along(axis, kept))
        if type(places) is not slice and (np.size(places) != 1 or np.asarray(places).dtype == bool):
            return made
    return made._copy(arr.dtype, views.axes_in(arr, "A"), False)


@rule(np.insert, needs_segments=True)
def _insert(arr: Value, obj: object, values: object, axis: Axis | None = None) -> Value:
    (arr, axis), places = _line_of(arr, axis), _real(obj)
    if arr.dtype.kind in "iu" and getattr(values, "dtype", arr.dtype).kind in "fc":
        raise unsupported("np.insert of floats among integers")
    length, new = arr.shape[axis], writes.assigned(values, arr.dtype)
    places = np.arange(length)[places] if type(places) is slice else np.asarray(places)
    if places.dtype.kind not in "iu" or places.ndim > 1 or new.ndim > arr.ndim:
        raise unsupported("this form of np.insert")
    count = places.size
    if count == 1:
        new = views.at_least(arr.ndim, new)
        new = new if places.ndim else views.moveaxis(new, 0, axis)
        count = new.shape[axis]
    shape: Shape = (*arr.shape[:axis], count, *arr.shape[axis + 1 :])
    new = views.broadcast_to(new, shape)
    if places.size == 1 and -length <= (place := places.item()) <= length:
        head, tail = (arr[_along(axis, x)] for x in (slice(place), slice(place, None)))
        made = joins.concatenate([head, new, tail], axis)
    else:
        require_gpu(2e-9 * arr.size)
        sources = np.insert(np.arange(length), places, np.arange(length, length + places.size))
        made = indexing.subscript(joins.concatenate([arr, new], axis), _along(axis, sources))
    return made._copy(arr.dtype, views.axes_in(arr, "A"), False)
