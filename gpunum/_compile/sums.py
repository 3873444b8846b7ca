"""Offers several sums over the same arrays as one command, which does their shared work once.
The three components of a force are such sums, and so are those of a weighted mean."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from gpunum._codegen.formula import formula_of
from gpunum._compile.commands import Reduce
from gpunum._compile.schedule import MAX_COMPILE_WEIGHT, MAX_INPUTS

if TYPE_CHECKING:
    from gpunum._codegen.instructions import Instruction
    from gpunum._compile.commands import Access, Command, Parameter

MOST_SUMS = 4  # the words of a state in kernels/portable/reducers.h


def _kind(command: Command) -> object:
    """What the sums of one command must have in common; or None if it is no such sum."""
    if not isinstance(command, Reduce) or not command.formula:
        return None
    term = command.formula.instructions[command.formula.outputs[0]].dtype
    is_sum = command.name in ("sum", "mean") and command.dtype.kind == term.kind == "f"
    return (command.space, command.name, command.dtype, term) if is_sum else None


def _suit(first: Reduce, second: Reduce) -> bool:
    reads = [{each.buffer for each in x.inputs if any(each.strides)} for x in (first, second)]
    written = [each.buffer for each in (*first.outputs, *second.outputs)]
    inputs = {*first.inputs, *second.inputs}
    return (
        (set() < reads[0] <= reads[1] or set() < reads[1] <= reads[0])
        and len(set(written)) == len(written) <= MOST_SUMS
        and all(each.buffer not in written for each in inputs)
        and len(inputs) <= MAX_INPUTS
        and sum(x.formula.operations for x in (first, second) if x.formula) < MAX_COMPILE_WEIGHT
    )


def _merged(first: Reduce, second: Reduce, fastmath: bool) -> Reduce:
    instructions: list[Instruction] = []
    numbers: dict[object, int] = {}
    inputs: list[Access] = []
    scalars: list[Parameter] = []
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
                inputs += [] if key in numbers else [access]
            elif each.op == "scalar":
                key = each.dtype, (parameter := next(parameters))
                scalars += [] if key in numbers else [parameter]
            if key not in numbers:
                numbers[key] = len(instructions)
                instructions.append(each)
            own.append(numbers[key])
        outputs += [own[x] for x in command.formula.outputs]
    return replace(
        first,
        inputs=tuple(inputs),
        outputs=first.outputs + second.outputs,
        formula=formula_of(tuple(instructions), tuple(outputs), fastmath),
        scalars=tuple(scalars),
    )


def join_sums(commands: list[Command], fastmath: bool) -> None:
    """Only those that come in a row."""
    head: Reduce | None = None
    for command in commands:
        kind = _kind(command)
        if kind is None or not isinstance(command, Reduce):
            head = None
        elif head and kind == _kind(head) and _suit(head.joined or head, command):
            head.joined = _merged(head.joined or head, command, fastmath)
            head.boxes = len(head.joined.outputs)
        else:
            head = command
