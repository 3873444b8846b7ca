"""Horizontal fusion: offers neighbouring commands, none of which needs another, as one.

The commands stay as they are, for a run that must take them one by one, as when it streams. The
first of them holds the offer: a `fused` command, or a `fused_kernel` for a GPU.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gpunum._codegen.boxes import BoxForm, Kernel, kernel_for
from gpunum._codegen.formula import Instruction, formula_of
from gpunum._compile.boxes import outer_axes
from gpunum._compile.commands import Access, Buffer, Command, Map, Parameter, Reduce, Role, Seam
from gpunum._compile.schedule import MAX_COMPILE_WEIGHT, MAX_INPUTS
from gpunum._core import C
from gpunum._ir.index_maps import Shape
from gpunum._ir.regions import span

SHORTEST_ROW = 32  # below this, most of a warp would be idle
MOST_WORDS = 480  # of parameters, which any GPU then takes as such
FARTHEST = 1 << 30  # in bytes, since the kernel counts in ints
BATCHES = {1 << 20: 4, 1 << 15: 2, 0: 1}  # elements for each thread of a box with at least so many
MOST_LOADS = 40  # that a thread keeps in flight
FEWEST_TO_PAIR = 1 << 21  # elements; fewer stay in the cache from one launch to the next


class Group(NamedTuple):
    """The commands of one pass, or of all those of one write, with a list of boxes for each."""

    passes: list[list[Command]]
    is_write: bool = False


def _seams(boxes: list[Command], number: int, shape: Shape, rows: int) -> Iterator[Seam]:
    """Where the input with that number wraps around."""
    order = boxes[0].space.order
    for place, axis in enumerate(order):
        group, end = (C.GN_OUTER, rows) if place < rows else (C.GN_INNER, len(order))
        unit = math.prod(shape[each] for each in order[place + 1 : end])
        for a, b in itertools.pairwise(x for x in boxes if sum(x.origin) == x.origin[axis]):
            before, after = a.inputs[number], b.inputs[number]
            if jump := after.offset - before.offset - a.space.shape[axis] * before.strides[axis]:
                yield Seam(group, shape[axis] * unit, b.origin[axis] * unit, jump)


def _across_seams(boxes: list[Command]) -> None:
    """The boxes into which rolls have cut a map are one map again, whose inputs jump."""
    first, last = boxes[0], boxes[-1]
    if first is last or not isinstance(first, Map) or not first.formula:
        return
    shape = tuple(map(sum, zip(last.origin, last.space.shape, strict=True)))
    strides = [each.strides for each in first.accesses]
    cut = [axis for axis, index in enumerate(last.origin) if index]
    if (rows := outer_axes(shape, first.space.order, strides, cut, SHORTEST_ROW)) is None:
        return
    inputs = tuple(
        each._replace(seams=tuple(_seams(boxes, number, shape, rows)))
        for number, each in enumerate(first.inputs)
    )
    if all(len(each.seams) <= C.GN_MAX_SEAMS for each in inputs):
        space = first.space._replace(shape=shape, outer_axes=rows)
        first.fused, first.fused_commands = replace(first, space=space, inputs=inputs), len(boxes)


def _strides(box: Command) -> list[Shape]:
    """Of each access, from slowest to fastest, along the axes that are longer than one."""
    axes = [axis for axis in box.space.order if box.space.shape[axis] > 1]
    return [tuple(each.strides[axis] for axis in axes) for each in box.accesses]


def _form(box: Command) -> BoxForm:
    strides = _strides(box)
    copy = (Instruction("input", box.outputs[0].dtype, (), False),)
    batch = next(n for fewest, n in BATCHES.items() if math.prod(box.space.shape) >= fewest)
    return BoxForm(
        box.formula or formula_of(copy, (0,), False),
        max(len(strides[0]), 1),
        min(batch, 2) if batch * len(box.inputs) > MOST_LOADS else batch,
        tuple((x.dtype, strides.index(own)) for x, own in zip(box.accesses, strides, strict=True)),
    )


def _kernel(boxes: list[Command], buffers: list[Buffer], take_turns: bool) -> Kernel | None:
    """One that has a branch for each of these maps, if they fit."""
    if len(boxes) > C.GN_MAX_BOXES or any(len(box.outputs) > 1 or box.fused for box in boxes):
        return None
    forms = tuple(map(_form, boxes))
    words = sum(
        2 + 2 * form.rank + len(form.operands) * (1 + (form.rank + 1) // 2) + len(box.scalars)
        for box, form in zip(boxes, forms, strict=True)
    )
    operations = sum(form.formula.operations * form.batch for form in forms)
    can_address = all(
        span(box.space.shape, each.strides) < FARTHEST and buffers[each.buffer].role != Role.COUNTER
        for box in boxes
        for each in box.accesses
    )
    fits = can_address and words <= MOST_WORDS and operations <= MAX_COMPILE_WEIGHT
    return kernel_for(forms, take_turns) if fits else None


def _are_independent(first: Command, second: Command) -> bool:
    return all(
        written.buffer != touched.buffer
        for a, b in ((first, second), (second, first))
        for written in a.outputs
        for touched in b.accesses
    )


def _streamed(command: Command, buffers: list[Buffer]) -> set[int]:
    """The large arrays that a map reads from end to end; or none, if it must keep its own launch.
    Tables and the caller's outs may share memory with other buffers. A transposed or narrow
    operand needs the map's own kernel, which takes it in tiles or in words."""
    if not isinstance(command, Map) or math.prod(command.space.shape) < FEWEST_TO_PAIR:
        return set()
    target, strides = buffers[command.outputs[0].buffer], _strides(command)
    is_apart = not (target.is_given or target.role == Role.TABLE)
    is_apart &= not any(each.is_address for each in command.scalars)
    is_plain = abs(strides[-1][-1]) >= 4 and all(abs(each[-1]) <= 8 for each in strides)
    reads = zip(command.inputs, strides, strict=False)
    return {each.buffer for each, own in reads if all(own) and is_apart and is_plain}


def _pair(first: Command, second: Command, buffers: list[Buffer]) -> bool:
    """Two maps that read one array take turns, so that the second finds it in the cache."""
    shared = _streamed(first, buffers) & _streamed(second, buffers)
    kernel = shared and _are_independent(first, second) and _kernel([first, second], buffers, True)
    if kernel and isinstance(first, Map):
        first.fused_kernel = kernel
    return bool(kernel)


def _kind_of_sum(command: Command) -> object:
    """What the sums of one command must have in common; or None if it is no such sum."""
    if not isinstance(command, Reduce) or not command.formula:
        return None
    term = command.formula.instructions[command.formula.outputs[0]].dtype
    is_sum = command.name in ("sum", "mean") and command.dtype.kind == term.kind == "f"
    return (command.space, command.name, command.dtype, term) if is_sum else None


def _merged(first: Command, second: Command, fastmath: bool) -> Command:
    """It has the outputs of both, and computes once what their formulas have in common."""
    instructions: list[Instruction] = []
    numbers: dict[object, int] = {}
    inputs: dict[Access, None] = {}
    scalars: dict[object, Parameter] = {}
    outputs: list[int] = []
    for command in (first, second):
        assert command.formula is not None
        accesses, parameters = iter(command.inputs), iter(command.scalars)
        own: list[int] = []
        for given in command.formula.instructions:
            each = given._replace(operands=tuple(own[x] for x in given.operands))
            # With fastmath, a product that gained a reader would no longer fuse with its addition.
            key: object = len(instructions) if fastmath else each
            if each.op == "input":
                key = access = next(accesses)
                inputs[access] = None
            elif each.op == "scalar":
                key = each.dtype, (parameter := next(parameters))
                scalars[key] = parameter
            if numbers.setdefault(key, len(instructions)) == len(instructions):
                instructions.append(each)
            own.append(numbers[key])
        outputs += [own[x] for x in command.formula.outputs]
    return replace(
        first,
        inputs=tuple(inputs),
        outputs=first.outputs + second.outputs,
        formula=formula_of(tuple(instructions), tuple(outputs), fastmath),
        scalars=tuple(scalars.values()),
    )


def _add_sum(head: Command, added: Command, fastmath: bool) -> bool:
    """Sums over the same arrays do their shared work once, as do a force's three components."""
    kind, both = _kind_of_sum(added), (head.fused or head, added)
    if kind is None or kind != _kind_of_sum(head):
        return False
    a, b = ({each.buffer for each in x.inputs if any(each.strides)} for x in both)
    fits = (
        (set() < a <= b or set() < b <= a)
        and _are_independent(*both)
        and len(both[0].outputs) < C.GN_STATE_WORDS
        and len({*both[0].inputs, *added.inputs}) <= MAX_INPUTS
        and sum(x.formula.operations for x in both if x.formula) < MAX_COMPILE_WEIGHT
    )
    if fits:
        head.fused = _merged(*both, fastmath)
        head.fused_commands = len(head.fused.outputs)
    return fits


def fuse_horizontally(groups: list[Group], buffers: list[Buffer], fastmath: bool) -> list[Command]:
    commands: list[Command] = []
    head = None  # the command that the next may be fused with
    for passes, is_write in groups:
        for boxes in passes:
            _across_seams(boxes)
        own = [box for boxes in passes for box in boxes]
        lines_first = sorted(own, key=lambda x: math.prod(x.space.shape))  # they wait longest
        if is_write and (kernel := _kernel(lines_first, buffers, False)):
            own = lines_first
            assert isinstance(own[0], Map)
            own[0].fused_kernel = kernel
        for each in own:
            if head and len(own) == 1 and _pair(head, each, buffers):
                head = None
            elif not (head and _add_sum(head, each, fastmath)):
                head = each if len(own) == 1 or isinstance(each, Reduce) else None
        commands += own
    return commands
