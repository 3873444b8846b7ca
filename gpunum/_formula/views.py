"""Views of traced values, and writes to them."""

from __future__ import annotations

import math
import operator
import weakref
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from gpunum._formula import indexing
from gpunum._formula.graph import BOOL, Value, lift, unsupported
from gpunum._formula.ufuncs import broadcast_shapes, cast, where

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._formula.indexing import IndexMap, Shape

Address = tuple[int, int, "Shape"]


def as_shape(given: Any) -> Shape:
    shape = tuple(map(operator.index, given if np.iterable(given) else [given]))
    if len(shape) > indexing.MAX_RANK:
        raise ValueError(f"an array can have {indexing.MAX_RANK} dimensions at most")
    return shape


def _derive(shape: Shape, index_map: IndexMap, base: Value) -> Any:
    if shape == base.shape and index_map == indexing.identity(shape):
        return cast(base, base.dtype)
    return base.graph.add("view", base.dtype, shape, base.node, detail=index_map)


def _tie(view: Any, base: Value, derive: Callable[[Value], Value] | None) -> Any:
    view.source = base
    base.views = base.views or []
    base.views.append((weakref.ref(view), derive))
    return view


def _view(base: Value, shape: Shape, index_map: IndexMap) -> Any:
    derive = partial(_derive, shape, index_map)
    return _tie(derive(base), base, derive)


def address_of(value: Value) -> Address | None:
    """The number of the input that the value is a view of, the view's offset and its strides."""
    rank = len(value.shape)
    reading = indexing.identity(value.shape)
    op, _, _, operands, detail = value.graph.nodes[value.node]
    while op == "view":
        reading = indexing.compose(detail, reading, rank)
        op, _, _, operands, detail = value.graph.nodes[operands[0]]
    if op != "input":
        return None
    number, offset, strides = detail
    offset, *steps = indexing.combine(strides, reading, rank, offset)
    return number, offset, tuple(steps)


def subscript(value: Value, key: Any) -> Any:
    """`value[key]`, as a view even if it is one element."""
    try:
        if any(isinstance(item, Value) for item in (key if isinstance(key, tuple) else [key])):
            raise indexing.AdvancedIndexError
        return _view(value, *indexing.index_view(value.shape, key))
    except indexing.AdvancedIndexError:
        raise unsupported(
            "indexing by a mask, a list or an array",
            "np.where(mask, x, 0) keeps the shape and can be summed; or index the NumPy array "
            "that you have before the call, or get after it from gn.to_host.",
        ) from None


def getitem(value: Any, key: Any) -> Any:
    view = subscript(lift(value), key)
    return view if view.shape else cast(view, view.dtype)  # NumPy's scalars are copies


def transpose(a: Any, axes: Any = None) -> Any:
    a = lift(a)
    order = tuple(range(a.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    if len(order) != a.ndim:
        raise ValueError("axes don't match array")
    return _view(a, tuple(a.shape[axis] for axis in order), indexing.transpose_map(order))


def broadcast_to(array: Any, shape: Any) -> Any:
    array, shape = lift(array), as_shape(shape)
    if min(shape, default=0) < 0 or broadcast_shapes(array.shape, shape) != shape:
        raise ValueError(f"could not broadcast an array of shape {array.shape} to shape {shape}")
    return _view(array, shape, indexing.broadcast_map(array.shape, shape))


def _complete(shape: Shape, size: int) -> Shape:
    known = math.prod(length for length in shape if length >= 0)
    unknown = sum(length < 0 for length in shape)
    full = tuple(size // known if length < 0 and known else length for length in shape)
    if unknown > 1 or min(full, default=0) < 0 or math.prod(full) != size:
        raise ValueError(f"cannot reshape array of size {size} into shape {shape}")
    return full


def reshape(a: Any, shape: Any, order: str = "C") -> Any:
    a = lift(a)
    shape = _complete(as_shape(shape), a.size)
    if order == "F":
        return transpose(reshape(transpose(a), shape[::-1]))
    if order != "C":
        raise unsupported(f"order={order!r}", "Say 'C' or 'F'.")
    if (index_map := indexing.split_map(a.shape, shape)) is not None:
        return _view(a, shape, index_map)
    if address := address_of(a):
        number, offset, strides = address
        lengths, steps = indexing.merge_axes(a.shape, strides)
        index_map = indexing.split_map(lengths, shape)
        # In another order, gaps could decide whether this is a view, and so change the bits.
        in_c_order = indexing.memory_order(lengths, steps) == tuple(range(len(lengths)))
        if index_map is not None and in_c_order:
            detail = (number, offset, indexing.combine(steps, index_map, len(shape))[1:])
            return _tie(a.graph.add("input", a.dtype, shape, detail=detail), a, None)
    return _tie(a.graph.add("pack", a.dtype, shape, a.node, detail=False), a, None)


def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = lift(a)
    if axis is None:
        rolled = reshape(roll(reshape(a, -1), shift, 0), a.shape)
        return cast(rolled, a.dtype)
    op, _, _, operands, detail = a.graph.nodes[a.node]
    node, shifts = (operands[0], list(detail)) if op == "roll" else (a.node, [0] * a.ndim)
    if address := address_of(a):
        node = a.graph.add("input", a.dtype, a.shape, detail=address).node
    for steps, along in np.broadcast(shift, axis):
        shifts[normalize_axis_index(along, a.ndim)] += int(steps)
    within = tuple(steps % max(length, 1) for steps, length in zip(shifts, a.shape, strict=True))
    if not any(within):
        return a.graph.value_type(a.graph, node, a.dtype, a.shape)
    return a.graph.add("roll", a.dtype, a.shape, node, detail=within)


def _repoint(value: Value, node: int) -> None:
    pending = [(value, node)]
    while pending:
        base, node = pending.pop()
        base.node = node
        for reference, derive in base.views or ():
            if (view := reference()) is None:
                continue
            if derive is None:  # whether NumPy's reshape would share memory depends on its layout
                raise unsupported("a write to an array that has been reshaped", "Write x = x + y.")
            pending.append((view, derive(base).node))


def overwrite(target: Any, result: Any, casting: Any = "same_kind") -> Any:
    """Make `target`, and its views, hold `result` from now on."""
    if not isinstance(target, Value):
        raise unsupported("a write to an array that is not traced", "Write x = x + y, not x += y.")
    if isinstance(lift(target).source, Value):
        raise unsupported("a write through a view", "Build the new array with np.where.")
    if target.source is not None:
        raise unsupported(
            "a write to an argument",
            "Start with x = x.copy(), and return x; pass out= to choose where it goes.",
        )
    check_cast(result.dtype, target.dtype, casting)
    _repoint(target, broadcast_to(cast(result, target.dtype), target.shape).node)
    return target


def check_cast(source: Any, target: Any, casting: Any = "same_kind") -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(
            f"cannot cast from {source} to {target} with casting rule {casting!r}. Choose another "
            "dtype, or convert with .astype."
        )


def is_mask(key: Any) -> bool:
    return bool(getattr(key, "dtype", None) == BOOL)


def assigned(value: Any, dtype: Any) -> Any:
    """`value` as it would be after an assignment to an array of `dtype`."""
    return cast(np.array(value, dtype) if type(value) in (int, float) else value, dtype)


def with_masked(array: Any, mask: Any, value: Any) -> Any:
    """What `array` holds after `array[mask] = value`."""
    array, mask, value = lift(array), lift(mask), assigned(value, array.dtype)
    if mask.shape != array.shape[: mask.ndim]:
        raise IndexError(
            f"a mask of shape {mask.shape} does not match an array of shape {array.shape}"
        )
    if value.shape:
        raise unsupported("x[mask] = array", "Write np.where(mask, y, x), with y of x's shape.")
    return where(reshape(mask, mask.shape + (1,) * (array.ndim - mask.ndim)), value, array)
