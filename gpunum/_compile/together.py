"""Offers a GPU several maps as one launch: the boxes of one write, or two that share an input."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from gpunum._codegen.boxes import BoxForm, together
from gpunum._codegen.formula import formula_of
from gpunum._codegen.instructions import Instruction
from gpunum._compile.commands import Map

if TYPE_CHECKING:
    from gpunum._compile.commands import Access, Command

MAX_BOXES = 32  # as in csrc/core/plan.h
MOST_WORDS = 480  # of parameters, which any GPU then takes as such
MOST_OPERATIONS = 1500  # keeps the compile time near a second
FARTHEST = 1 << 30  # in bytes, since the kernel counts in ints
BATCHES = {1 << 20: 4, 1 << 15: 2, 0: 1}  # elements for each thread of a box with at least so many
FEWEST_TO_PAIR = 1 << 21  # elements; fewer stay in the cache from one launch to the next
MOST_LOADS = 40  # that a thread keeps in flight


def _axes(box: Map) -> list[int]:
    return [axis for axis in box.space.order if box.space.shape[axis] > 1]


def _span(box: Map, access: Access) -> int:
    pairs = zip(box.space.shape, access.strides, strict=True)
    return sum((length - 1) * abs(step) for length, step in pairs)


def _form(box: Map) -> BoxForm:
    operands = (*box.inputs, *box.outputs)
    strides = [tuple(each.strides[axis] for axis in _axes(box)) for each in operands]
    copy = (Instruction("input", box.outputs[0].dtype, (), False),)
    batch = next(n for fewest, n in BATCHES.items() if math.prod(box.space.shape) >= fewest)
    batch = min(batch, 2) if batch * len(box.inputs) > MOST_LOADS else batch
    return BoxForm(
        box.formula or formula_of(copy, (0,), False),
        max(len(_axes(box)), 1),
        batch,
        tuple((x.dtype, strides.index(own)) for x, own in zip(operands, strides, strict=True)),
    )


def join(boxes: list[Map], take_turns: bool = False) -> None:
    """They must touch none of each other's results."""
    if any(len(box.outputs) > 1 for box in boxes):
        return
    forms = tuple(map(_form, boxes))
    words = sum(
        2 + 2 * form.rank + len(form.operands) * (1 + (form.rank + 1) // 2) + len(box.scalars)
        for box, form in zip(boxes, forms, strict=True)
    )
    spans = (_span(box, each) for box in boxes for each in (*box.inputs, *box.outputs))
    if (
        0 < len(boxes) <= MAX_BOXES
        and words <= MOST_WORDS
        and sum(form.formula.operations * form.batch for form in forms) <= MOST_OPERATIONS
        and max(spans) < FARTHEST
    ):
        boxes[0].together = together(forms, take_turns)


def _can_pair(command: Command) -> bool:
    is_lone = isinstance(command, Map) and not command.together and len(command.outputs) == 1
    strides = [each.strides for each in (*command.inputs, *command.outputs)]
    order = [axis for axis in command.space.order if command.space.shape[axis] > 1]
    return (
        is_lone
        and math.prod(command.space.shape) >= FEWEST_TO_PAIR
        and all(abs(each[order[-1]]) <= 8 for each in strides)  # none is transposed
    )


def pair(first: Command, second: Command) -> bool:
    """Joins two commands in a row if they read one array, and neither needs the other."""
    if not (_can_pair(first) and _can_pair(second)):
        return False
    assert isinstance(first, Map)
    assert isinstance(second, Map)
    reads = [{each.buffer for each in x.inputs if all(each.strides)} for x in (first, second)]
    touched = [{each.buffer for each in (*x.inputs, *x.outputs)} for x in (first, second)]
    are_apart = (
        first.outputs[0].buffer not in touched[1] and second.outputs[0].buffer not in touched[0]
    )
    if are_apart and reads[0] & reads[1]:
        join([first, second], take_turns=True)
    return first.together is not None
