"""Functions that pick elements by masks, sets and flat indices."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np

from gpunum._core import Value
from gpunum._ir.index_maps import Shape, packed_strides
from gpunum._ir.nodes import BOOL, INT64
from gpunum._numpy import bounds, indirect, views, writes
from gpunum._numpy.arguments import Operand, Order, xp
from gpunum._numpy.registry import rule
from gpunum._numpy.ufuncs import cast, result_type, where
from gpunum._trace.context import lift, materialise, refuse_if, require_gpu, unsupported
from gpunum._trace.kinds import READ

MOST_CHOICES = 32
FEW_MEMBERS = 12  # of a set, which are compared one by one
MANY_MEMBERS = 1 << 16  # past which a GPU should sort them
WIDEST_RANGE = 1 << 22  # of integers, for which a table says which are members


@rule(np.extract, needs_segments=True)
def _extract(condition: Value, arr: Value) -> Value:
    if condition.size != arr.size:
        raise unsupported("np.extract with a condition of another size")
    require_gpu(2e-9 * arr.size)
    mask = cast(views.reshape(condition, -1), BOOL)
    chosen: Value = indirect.finish_compacting(
        *indirect.start_compacting(views.reshape(arr, -1), mask)
    )
    return chosen


@rule(np.place, needs_segments=True, writes_first=True)
def _place(arr: object, mask: Value, vals: object) -> None:
    a = writes.traced(arr)
    if hasattr(vals, "dtype"):
        views.check_cast(vals.dtype, a.dtype, "safe")
    values = writes.assigned(vals, a.dtype)
    if mask.size != a.size or not a.size or not values.size:
        raise unsupported("np.place with a mask of another size, or with no values")
    mask = cast(mask, BOOL)
    if values.size > 1:
        require_gpu(2e-9 * a.size)
        values = indirect.gather(values, (indirect.ranks(mask) - np.int64(1)) % values.size)
    values = views.reshape(values, a.shape if values.size > 1 else ())
    writes.overwrite(a, where(views.reshape(mask, a.shape), values, a))


def _within(index: Value, length: int, mode: object, complaint: str) -> Value:
    if index.dtype.kind not in "biu" or mode not in ("raise", "wrap", "clip") or length < 1:
        raise unsupported(f"indices of {index.dtype} with mode={mode!r}")
    index = cast(index, INT64)
    if mode == "raise":
        refuse_if((index < 0) | (index >= length), complaint)
        return index
    return index % length if mode == "wrap" else xp.clip(index, 0, length - 1)


@rule(np.choose, needs_segments=True, out="no")
def _choose(a: Value, choices: Sequence[Operand], *, mode: str = "raise") -> Value:
    views.check_cast(a.dtype, INT64, "safe")
    if len(choices) > MOST_CHOICES:
        raise unsupported("np.choose of so many choices")
    dtype = result_type(*choices)
    if dtype.kind in "iu":  # NumPy wraps them here, though nowhere else
        limits = np.iinfo(dtype)
        if any(type(x) is int and not limits.min <= x <= limits.max for x in choices):
            raise unsupported("np.choose of an integer that does not fit")
    index = _within(a, len(choices), mode, "invalid entry in choice array")
    chosen, *others = (writes.assigned(each, dtype) for each in choices)
    for number, each in enumerate(others, 1):
        chosen = where(index == number, each, chosen)
    return where(index == 0, chosen, chosen)._copy(dtype, None, True)


def _is_member(x: Value, members: Value) -> Value:
    if members.size > MANY_MEMBERS and members.dtype.kind == "f":
        table = xp.sort(views.reshape(members, -1))
    else:
        known = np.ravel(materialise(members, READ))
        if known.size <= FEW_MEMBERS:
            return reduce(operator.or_, (x == each for each in known), cast(x, BOOL) & False)
        if x.dtype.kind in "iu" and int(known.max()) - int(low := known.min()) < WIDEST_RANGE:
            offsets, is_in = known.astype(INT64) - low.astype(INT64), np.zeros(WIDEST_RANGE, bool)
            is_in[offsets] = True
            table = lift(is_in[: offsets.max() + 1].copy())
            return cast(indirect.gather(table, cast(x, INT64) - low.astype(INT64)), BOOL)
        table = lift(np.sort(known))
    place = xp.minimum(indirect.search(table, x, False), table.size - 1)
    return x == indirect.gather(table, place)  # type: ignore[no-any-return]


@rule(np.isin, needs_segments=True)
def _isin(
    element: Value, test_elements: Value, assume_unique: bool = False, invert: bool = False
) -> Value:
    dtype = np.result_type(element.dtype, test_elements.dtype)
    are_whole = {element.dtype.kind, test_elements.dtype.kind} <= set("iu")
    if dtype.kind == "c" or (are_whole and dtype.kind == "f") or assume_unique:
        raise unsupported("this form of np.isin")
    members = test_elements if test_elements.dtype == dtype else cast(test_elements, dtype)
    is_member = _is_member(cast(element, dtype), members)
    return views.copy(~is_member if invert else is_member, "C")


def _strides(shape: Shape, order: Order) -> Shape:
    if order not in ("C", "F") or not shape or min(shape) < 1 or math.prod(shape) >= 1 << 62:
        raise unsupported(f"flat indices for the shape {shape} in order {order!r}")
    return packed_strides(shape, tuple(range(len(shape)))[:: 1 if order == "C" else -1], 1)


@rule(np.unravel_index, needs_segments=True)
def _unravel_index(indices: Value, shape: Shape, order: Order = "C") -> tuple[Value, ...]:
    strides, size = _strides(shape, order), math.prod(shape)
    flat = _within(indices, size, "raise", f"an index is out of bounds for array with size {size}")
    return tuple(
        bounds.note((flat // max(stride, 1) % length)._copy(INT64, None, True), 0, length - 1)
        for length, stride in zip(shape, strides, strict=True)
    )


@rule(np.ravel_multi_index, needs_segments=True)
def _ravel_multi_index(
    multi_index: Sequence[Value], dims: Shape, mode: object = "raise", order: Order = "C"
) -> Value:
    strides, modes = _strides(dims, order), mode if type(mode) is tuple else (mode,) * len(dims)
    if not len(multi_index) == len(modes) == len(dims):
        raise unsupported("np.ravel_multi_index with another number of indices or modes")
    terms = [
        _within(index, length, own, "invalid entry in coordinates array") * stride
        for index, length, own, stride in zip(multi_index, dims, modes, strides, strict=True)
    ]
    return bounds.note(reduce(operator.add, terms)._copy(INT64, None, True), 0, math.prod(dims) - 1)
