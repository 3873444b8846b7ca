"""Divides a pass's index space: into rows, and into the boxes between the cuts of its rolls."""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Iterator, Sequence
from typing import TYPE_CHECKING

from gpunum._ir.index_maps import IndexMap, Shape
from gpunum._ir.nodes import Node, Roll

if TYPE_CHECKING:
    from gpunum._compile.schedule import Pass

MAX_BOXES = 128  # that rolls may cut a pass into

Cuts = dict[int, set[int]]
"""For each axis, the indices at which a rolled input jumps."""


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


def outer_axes(
    shape: Shape, order: Shape, strides: Sequence[Shape], cut: Container[int], shortest: int
) -> int | None:
    """How many axes come before the longest row along which every operand has one stride; or None
    if that is shorter than `shortest`. Only a row's slowest axis may be `cut`."""
    start = 0
    for slower, faster in itertools.pairwise(axis for axis in order if shape[axis] != 1):
        if faster in cut or any(each[slower] != each[faster] * shape[faster] for each in strides):
            start = order.index(slower) + 1
    return start if math.prod(shape[axis] for axis in order[start:]) >= shortest else None


def rolls_fit(roll: Node, readers: Sequence[tuple[Pass, IndexMap]]) -> bool:
    cuts: dict[Pass, Cuts | None] = {}
    for reader, at in readers:
        cuts[reader] = cuts_with(roll, reader, at, cuts.get(reader) or reader.cuts)
        if cuts[reader] is None:
            return False
    return True


def cuts_with(roll: Node, reader: Pass, at: IndexMap, so_far: Cuts) -> Cuts | None:
    """The pass's cuts if it read the roll too; None if that cannot be done in boxes."""
    assert isinstance(roll.op, Roll)
    cuts = dict(so_far)
    for shift, (start, *slopes) in zip(roll.op.shifts, at, strict=True):
        moving = [axis for axis, slope in enumerate(slopes) if slope]
        if shift == 0 or not moving:
            continue
        axis, slope = moving[0], slopes[moving[0]]
        # The first index that lies on the other side of the shift.
        cut = -((start - shift) // slope) if slope > 0 else (start - shift) // -slope + 1
        is_uncut = axis in reader.uncut or len(reader.roots) > 1  # a scatter keeps its order
        if len(moving) > 1 or (0 < cut < reader.shape[axis] and is_uncut):
            return None
        if 0 < cut < reader.shape[axis]:
            cuts[axis] = {*cuts.get(axis, ()), cut}
    return cuts if math.prod(len(each) + 1 for each in cuts.values()) <= MAX_BOXES else None
