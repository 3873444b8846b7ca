"""Divides a pass's index space: into rows, and into the boxes between the cuts of its rolls."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING

from gpunum._compile.commands import Seam
from gpunum._ir.nodes import Roll

if TYPE_CHECKING:
    from collections.abc import Callable, Container, Iterator, Sequence

    from gpunum._compile.schedule import Pass
    from gpunum._ir.index_maps import IndexMap, Shape
    from gpunum._ir.nodes import Node

SHORTEST_ROW = 128  # below this, a space is walked as one flat sequence
SHORTEST_JOINED_ROW = 32  # below this, most of a warp would be idle
MAX_BOXES = 128  # that rolls may cut a pass into
MAX_SEAMS = 4  # as in csrc/core/plan.h
OUTER, INNER = 0, 2  # as in kernels/portable/order.h


def between_cuts(each: Pass) -> Iterator[tuple[Shape, Shape]]:
    """The origin and shape of each box."""
    spans = [
        itertools.pairwise([0, *sorted(each.cuts.get(axis, ())), length])
        for axis, length in enumerate(each.shape)
    ]
    for box in itertools.product(*spans):
        yield tuple(begin for begin, _ in box), tuple(end - begin for begin, end in box)


def through_roll(roll: Node, at: IndexMap, origin: Shape) -> IndexMap:
    """How its operand is read, in the box from `origin`, inside which it does not wrap around."""
    assert isinstance(roll.op, Roll)
    rows = []
    for shift, length, (start, *slopes) in zip(roll.op.shifts, roll.shape, at, strict=True):
        first = start + sum(slope * index for slope, index in zip(slopes, origin, strict=True))
        rows.append((start - shift + (length if first < shift else 0), *slopes))
    return tuple(rows)


def _size(shape: Shape, axes: Shape) -> int:
    return math.prod(shape[axis] for axis in axes)


def _row_start(shape: Shape, order: Shape, strides: Sequence[Shape], cut: Container[int]) -> int:
    """How many axes come before the longest row along which every operand has one stride. Only a
    row's slowest axis may be `cut`."""
    axes = [axis for axis in order if shape[axis] != 1]
    for slower, faster in reversed(list(itertools.pairwise(axes))):
        if faster in cut or any(each[slower] != each[faster] * shape[faster] for each in strides):
            return order.index(slower) + 1
    return 0


def outer_axes(shape: Shape, order: Shape, strides: Sequence[Shape]) -> int:
    """How many axes number the rows of a box whose operands have these strides."""
    start = _row_start(shape, order, strides, ())
    return start if _size(shape, order[start:]) >= SHORTEST_ROW else 0


def joined_outer_axes(each: Pass, order: Shape, strides: Sequence[Shape]) -> int | None:
    """The same for all the boxes as one; None if its rows would be too short."""
    start = _row_start(each.shape, order, strides, each.cuts)
    return start if _size(each.shape, order[start:]) >= SHORTEST_JOINED_ROW else None


def seams(
    each: Pass, order: Shape, outer: int, offset_from: Callable[[Shape], int]
) -> tuple[Seam, ...]:
    """Where an input wraps around. `offset_from` gives its offset in the box with an origin."""
    found = []
    for place, axis in enumerate(order):
        group, end = (OUTER, outer) if place < outer else (INNER, len(order))
        slope = _size(each.shape, order[place + 1 : end])
        cuts = [0, *sorted(each.cuts.get(axis, ()))]
        offsets = [offset_from(tuple(cut * (a == axis) for a in range(len(order)))) for cut in cuts]
        for cut, (before, after) in zip(cuts[1:], itertools.pairwise(offsets), strict=True):
            if before != after:
                found.append(Seam(group, each.shape[axis] * slope, cut * slope, after - before))
    return tuple(found)


def rolls_fit(roll: Node, readers: Sequence[tuple[Pass, IndexMap]]) -> bool:
    cuts: dict[Pass, dict[int, set[int]] | None] = {}
    for reader, at in readers:
        found = cuts[reader] = cuts_with(roll, reader, at, cuts.get(reader))
        if found is None or (
            found and math.prod(len(each) + 1 for each in found.values()) > MAX_BOXES
        ):
            return False
    return True


def cuts_with(
    roll: Node, reader: Pass, at: IndexMap, so_far: dict[int, set[int]] | None = None
) -> dict[int, set[int]] | None:
    """The pass's cuts if it read the roll too; None if that cannot be done in boxes."""
    assert isinstance(roll.op, Roll)
    cuts = dict(so_far or reader.cuts)
    for shift, (start, *slopes) in zip(roll.op.shifts, at, strict=True):
        moving = [axis for axis, slope in enumerate(slopes) if slope]
        if shift == 0 or not moving:
            continue
        axis, slope = moving[0], slopes[moving[0]]
        # The first index that lies on the other side of the shift.
        cut = -((start - shift) // slope) if slope > 0 else (start - shift) // -slope + 1
        is_uncut = (
            axis in reader.uncut or len(reader.roots) > 1
        )  # a scatter's values keep their order
        if len(moving) > 1 or (0 < cut < reader.shape[axis] and is_uncut):
            return None
        if 0 < cut < reader.shape[axis]:
            cuts[axis] = {*cuts.get(axis, ()), cut}
    return cuts
