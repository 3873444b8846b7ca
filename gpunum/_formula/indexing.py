"""Views as index maps. Every basic view of an array is a linear function of the view's indices."""

from __future__ import annotations

import math
import operator
from functools import lru_cache
from typing import Any

Shape = tuple[int, ...]
IndexMap = tuple[tuple[int, ...], ...]
"""For each axis of an array: its index at the view's origin, then its step along each view axis."""

MAX_RANK = 64


class AdvancedIndexError(Exception):
    """The index is one of those for which NumPy makes a copy."""


def _row(rank: int, axis: int | None, step: int = 1, start: int = 0) -> tuple[int, ...]:
    return (start, *(step if other == axis else 0 for other in range(rank)))


@lru_cache(maxsize=1024)
def broadcast_map(shape: Shape, target: Shape) -> IndexMap:
    extra = len(target) - len(shape)
    return tuple(
        _row(len(target), None if length == 1 else axis + extra)
        for axis, length in enumerate(shape)
    )


def identity(shape: Shape) -> IndexMap:
    return broadcast_map(shape, shape)


def transpose_map(axes: Shape) -> IndexMap:
    return tuple(_row(len(axes), axes.index(axis)) for axis in range(len(axes)))


def combine(factors: Shape, rows: IndexMap, rank: int, start: int = 0) -> tuple[int, ...]:
    """The sum of the rows, each times its factor, moved by `start`. A row has `rank` steps."""
    total = [start] + [0] * rank
    for factor, row in zip(factors, rows, strict=True):
        if factor:
            total = [so_far + factor * entry for so_far, entry in zip(total, row, strict=True)]
    return tuple(total)


@lru_cache(maxsize=1024)
def compose(view: IndexMap, reading: IndexMap, rank: int) -> IndexMap:
    """How an array is read, if its `view` is read by `reading` from a space of `rank` axes."""
    return tuple(combine(row[1:], reading, rank, row[0]) for row in view)


def repeats(space: Shape, at: IndexMap) -> bool:
    """Whether an array that is read `at` these indices is broadcast over the space."""
    return any(n > 1 and not any(row[1 + axis] for row in at) for axis, n in enumerate(space))


def split_map(shape: Shape, target: Shape) -> IndexMap | None:
    """The map of a reshape, or None if that merges axes."""
    if 0 in shape:
        return tuple(_row(len(target), None) for _ in shape)
    rows = []
    axis = 0
    for length in shape:
        steps = [0] * len(target)
        left = length
        while left > 1:
            left, remainder = divmod(left, target[axis])
            if remainder:
                return None
            steps[axis] = left
            axis += 1
        rows.append((0, *steps))
    return tuple(rows)


def merge_axes(shape: Shape, strides: Shape) -> tuple[Shape, Shape]:
    """The same elements in the same order, with axes that continue each other made one."""
    merged: list[tuple[int, int]] = []
    for length, stride in zip(shape, strides, strict=True):
        if merged and merged[-1][1] == length * stride:
            merged[-1] = (merged[-1][0] * length, stride)
        elif length != 1:
            merged.append((length, stride))
    return tuple(length for length, _ in merged), tuple(stride for _, stride in merged)


def memory_order(shape: Shape, strides: Shape) -> Shape:
    """The axes from slowest to fastest, as kernels/portable/order.h sorts them."""
    keys = [-math.inf if n == 1 else -abs(step) for n, step in zip(shape, strides, strict=True)]
    return tuple(sorted(range(len(shape)), key=keys.__getitem__))


def packed_strides(shape: Shape, order: Shape, itemsize: int) -> Shape:
    strides = [0] * len(shape)
    for axis in reversed(order):
        strides[axis] = itemsize
        itemsize *= max(shape[axis], 1)
    return tuple(strides)


def _position(item: Any, axis: int, length: int) -> int:
    if isinstance(item, bool) or getattr(item, "ndim", 0) > 0 or isinstance(item, list | tuple):
        raise AdvancedIndexError
    if hasattr(item, "dtype") and item.dtype.kind == "b":
        raise AdvancedIndexError
    if not hasattr(item, "__index__"):
        raise IndexError(f"only integers, slices, ... and None are valid indices, not {item!r}")
    position = operator.index(item)
    if not -length <= position < length:
        raise IndexError(f"index {position} is out of bounds for axis {axis} with size {length}")
    return position % length


def index_view(shape: Shape, key: Any) -> tuple[Shape, IndexMap]:
    """The shape and map of `array[key]`."""
    items = list(key) if isinstance(key, tuple) else [key]
    ellipses = [i for i, item in enumerate(items) if item is Ellipsis]
    named = sum(item is not None for item in items) - len(ellipses)
    if len(ellipses) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if named > len(shape):
        raise IndexError(f"too many indices: the array has {len(shape)} dimensions, not {named}")
    gap = ellipses[0] if ellipses else len(items)
    items[gap : gap + 1] = [slice(None)] * (len(shape) - named)

    rank = sum(item is None or isinstance(item, slice) for item in items)
    if rank > MAX_RANK:
        raise IndexError(f"an array can have {MAX_RANK} dimensions at most, not {rank}")
    lengths: list[int] = []
    rows: list[tuple[int, ...]] = []
    for item in items:
        if item is None:
            lengths.append(1)
        elif isinstance(item, slice):
            taken = range(*item.indices(shape[len(rows)]))
            step = taken.step if len(taken) > 1 else 1
            rows.append(_row(rank, len(lengths), step, taken.start if taken else 0))
            lengths.append(len(taken))
        else:
            rows.append(_row(rank, None, start=_position(item, len(rows), shape[len(rows)])))
    return tuple(lengths), tuple(rows)
