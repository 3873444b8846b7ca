"""Views as index maps. Every basic view of an array is a linear function of the view's indices."""

from __future__ import annotations

import math
from functools import lru_cache

Shape = tuple[int, ...]
IndexMap = tuple[tuple[int, ...], ...]
"""For each axis of an array: its index at a view's origin, then its slope along each view axis."""

MAX_RANK = 64


@lru_cache(maxsize=256)
def broadcast_shapes(first: Shape, second: Shape) -> Shape:
    longer, shorter = (first, second) if len(first) >= len(second) else (second, first)
    pairs = list(zip(longer, (1,) * (len(longer) - len(shorter)) + shorter, strict=True))
    if any(a != b and 1 not in (a, b) for a, b in pairs):
        raise ValueError(f"operands could not be broadcast together with shapes {first} {second}")
    return tuple(b if a == 1 else a for a, b in pairs)


def _row(rank: int, axis: int | None) -> tuple[int, ...]:
    return (0, *(int(other == axis) for other in range(rank)))


@lru_cache(maxsize=1024)
def broadcast_map(shape: Shape, target: Shape) -> IndexMap:
    extra = len(target) - len(shape)
    return tuple(
        _row(len(target), None if length == 1 else axis + extra)
        for axis, length in enumerate(shape)
    )


def identity(shape: Shape) -> IndexMap:
    return broadcast_map(shape, shape)


def transpose_map(shape: Shape, axes: Shape) -> IndexMap:
    return tuple(
        _row(len(axes), None if length == 1 else axes.index(axis))
        for axis, length in enumerate(shape)
    )


@lru_cache(maxsize=2048)
def combine(factors: Shape, rows: IndexMap, rank: int, start: int = 0) -> tuple[int, ...]:
    """The sum of the rows, each times its factor, moved by `start`. A row has `rank` slopes."""
    total = [start] + [0] * rank
    for factor, row in zip(factors, rows, strict=True):
        if factor:
            total = [so_far + factor * entry for so_far, entry in zip(total, row, strict=True)]
    return tuple(total)


@lru_cache(maxsize=1024)
def compose(view: IndexMap, reading: IndexMap, rank: int) -> IndexMap:
    """How an array is read, if its `view` is read by `reading` from a space of `rank` axes."""
    return tuple(combine(row[1:], reading, rank, row[0]) for row in view)


@lru_cache(maxsize=1024)
def repeats(space: Shape, at: IndexMap) -> bool:
    """Whether an array that is read `at` these indices is broadcast over the space."""
    return any(n > 1 and not any(row[1 + axis] for row in at) for axis, n in enumerate(space))


@lru_cache(maxsize=2048)
def reach(shape: Shape, index_map: IndexMap) -> tuple[tuple[int, int], ...]:
    """The least box of an array that holds a view of it."""
    box = []
    for start, *slopes in index_map:
        spans = [slope * (length - 1) for slope, length in zip(slopes, shape, strict=True)]
        low = start + sum(span for span in spans if span < 0)
        box.append((low, low + sum(map(abs, spans)) + 1))
    return tuple(box)


def split_map(shape: Shape, target: Shape) -> IndexMap | None:
    """The map of a reshape, or None if that merges axes."""
    if 0 in shape:
        return tuple(_row(len(target), None) for _ in shape)
    rows = []
    axis = 0
    for length in shape:
        slopes = [0] * len(target)
        left = length
        while left > 1:
            left, remainder = divmod(left, target[axis])
            if remainder:
                return None
            slopes[axis] = left
            axis += 1
        rows.append((0, *slopes))
    return tuple(rows)


@lru_cache(maxsize=256)
def merge_axes(shape: Shape, strides: Shape) -> tuple[Shape, Shape]:
    """The same elements in the same order, with axes that continue each other made one."""
    merged: list[tuple[int, int]] = []
    for length, stride in zip(shape, strides, strict=True):
        if merged and merged[-1][1] == length * stride:
            merged[-1] = (merged[-1][0] * length, stride)
        elif length != 1:
            merged.append((length, stride))
    return tuple(length for length, _ in merged), tuple(stride for _, stride in merged)


@lru_cache(maxsize=1024)
def memory_order(shape: Shape, strides: Shape) -> Shape:
    """The axes from slowest to fastest, as kernels/portable/order.h sorts them."""
    keys = [-math.inf if n == 1 else -abs(stride) for n, stride in zip(shape, strides, strict=True)]
    return tuple(sorted(range(len(shape)), key=keys.__getitem__))


def packed_strides(shape: Shape, order: Shape, itemsize: int) -> Shape:
    strides = [0] * len(shape)
    for axis in reversed(order):
        strides[axis] = itemsize
        itemsize *= max(shape[axis], 1)
    return tuple(strides)


def is_packed(shape: Shape, strides: Shape, itemsize: int) -> bool:
    """Whether it is contiguous in C order, as NumPy's flag says."""
    return 0 in shape or merge_axes(shape, strides)[1] in ((), (itemsize,))


@lru_cache(maxsize=256)
def reshaped_strides(shape: Shape, strides: Shape, target: Shape) -> Shape | None:
    """Those of a reshape in C order; None if it needs a copy."""
    lengths, merged = merge_axes(shape, strides)
    index_map = split_map(lengths, target)
    return None if index_map is None else combine(merged, index_map, len(target))[1:]


@lru_cache(maxsize=1024)
def map_of_strides(
    base: Shape, packed: Shape, offset: int, shape: Shape, strides: Shape
) -> IndexMap | None:
    """The map of a strided view of an array with gapless strides; None if the view merges axes."""
    if 0 in shape:
        return tuple(_row(len(shape), None) for _ in base)

    def index_at(distance: int) -> list[int]:
        return [distance // stride % length for length, stride in zip(base, packed, strict=True)]

    origin = index_at(offset)
    columns = [
        [after - before for before, after in zip(origin, index_at(offset + stride), strict=True)]
        for stride in (stride * (length > 1) for length, stride in zip(shape, strides, strict=True))
    ]
    if any(len(column) - column.count(0) > 1 for column in columns):
        return None
    rows = tuple(zip(origin, *columns, strict=True))
    ends = zip(reach(shape, rows), base, strict=True)
    return rows if all(low >= 0 and end <= length for (low, end), length in ends) else None
