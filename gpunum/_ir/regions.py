"""The geometry of writes: boxes of indices, and strided regions of memory."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gpunum._ir.index_maps import IndexMap, Shape, reach

Box = tuple[tuple[int, int], ...]
"""For each axis, its first index and the one after its last."""

_cached = lru_cache(maxsize=2048)  # each round of a loop asks the same
_MOST_WORK = 1000  # for NumPy's search for a shared element


class Region(NamedTuple):
    """Some elements of an array's memory. Offset and strides are in bytes."""

    offset: int
    shape: Shape
    strides: Shape
    moved_by: int | None = None
    """One of the trace's numbers, which is added to the offset."""


def span(shape: Shape, strides: Shape) -> int:
    """From the lowest element to the highest."""
    return sum((length - 1) * abs(stride) for length, stride in zip(shape, strides, strict=True))


@_cached
def whole(shape: Shape) -> Box:
    return tuple((0, length) for length in shape)


@_cached
def lengths(box: Box) -> Shape:
    return tuple(end - begin for begin, end in box)


@_cached
def size(box: Box) -> int:
    return math.prod(lengths(box))


@_cached
def meet(a: Box, b: Box) -> Box | None:
    both = tuple((max(x[0], y[0]), min(x[1], y[1])) for x, y in zip(a, b, strict=True))
    return both if all(begin < end for begin, end in both) else None


@_cached
def without(box: Box, hole: Box) -> tuple[Box, ...]:
    """The rest of the box. The slowest axes are cut first, which keeps rows whole."""
    inner = meet(box, hole)
    if inner is None:
        return (box,)
    return tuple(
        (*inner[:axis], ends, *box[axis + 1 :])
        for axis, ((begin, end), (low, high)) in enumerate(zip(box, inner, strict=True))
        for ends in ((begin, low), (high, end))
        if ends[0] < ends[1]
    )


def uncovered(box: Box, holes: Iterable[Box]) -> list[Box]:
    left = [box]
    for hole in holes:
        left = [rest for each in left for rest in without(each, hole)]
    return left


@_cached
def union(a: Box, b: Box) -> Box | None:
    """Of two boxes that do not meet; None unless it is a box."""
    hull = tuple((min(x[0], y[0]), max(x[1], y[1])) for x, y in zip(a, b, strict=True))
    return hull if size(hull) == size(a) + size(b) else None


@_cached
def is_box(shape: Shape, index_map: IndexMap) -> bool:
    """Whether a view takes each element of its reach once, and runs along the array's axes."""
    moves = [[slope for slope in slopes if slope] for _, *slopes in index_map]
    return all(each in ([], [1], [-1]) for each in moves) and (
        sum(map(len, moves)) == sum(length > 1 for length in shape)
        and size(reach(shape, index_map)) == math.prod(shape)
    )


@_cached
def inverse(shape: Shape, index_map: IndexMap) -> IndexMap:
    """For a view that is a box: from the indices within its reach to its own."""
    columns = [tuple(row[1 + axis] for row in index_map) for axis in range(len(shape))]
    return tuple(
        (length - 1 if -1 in slopes else 0, *slopes)
        for length, slopes in zip(shape, columns, strict=True)
    )


@_cached
def preimage(shape: Shape, index_map: IndexMap, box: Box) -> Box | None:
    """The indices at which a view lies in a box. It may broadcast, but skips no element."""
    found = list(whole(shape))
    for (start, *slopes), (begin, end) in zip(index_map, box, strict=True):
        if not any(slopes) and not begin <= start < end:
            return None
        for axis, slope in enumerate(slopes):
            if slope:
                found[axis] = (
                    (begin - start, end - start)
                    if slope > 0
                    else (start - end + 1, start - begin + 1)
                )
    return meet(whole(shape), tuple(found))


@_cached
def window(box: Box, within: Box | None = None) -> IndexMap:
    """The map of a view of just this box, of an array that covers `within`."""
    origin = [0] * len(box) if within is None else [begin for begin, _ in within]
    return tuple(
        (begin - origin[axis], *(int(a == axis and end - begin > 1) for a in range(len(box))))
        for axis, (begin, end) in enumerate(box)
    )


@_cached
def region_of(box: Box, strides: Shape) -> Region:
    offset = sum(begin * stride for (begin, _), stride in zip(box, strides, strict=True))
    own = tuple(stride * (n > 1) for n, stride in zip(lengths(box), strides, strict=True))
    return Region(offset, lengths(box), own)


@_cached
def may_overlap(a: Region, b: Region) -> bool:
    """For regions of one array. Their elements are aligned, so first bytes decide."""
    if a.moved_by != b.moved_by:
        return True
    anchor = np.empty(1, np.uint8)  # nothing is read
    first = as_strided(anchor, a.shape, a.strides)
    second = as_strided(as_strided(anchor, (2,), (b.offset - a.offset,))[1:], b.shape, b.strides)
    try:
        return bool(np.shares_memory(first, second, max_work=_MOST_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def clashes(read: Region, own: Region, targets: Iterable[Region]) -> bool:
    """Whether the write to `own`, one of the targets, cannot read that while all are written."""
    return read != own and any(may_overlap(read, target) for target in targets)
