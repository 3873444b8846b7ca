"""Commands know no complex numbers. Each that one loads or stores becomes its two parts."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from gpunum._compile.commands import Access, Command, Space
from gpunum._ir.nodes import part_dtype

if TYPE_CHECKING:
    from gpunum._codegen.instructions import Instruction

_C = TypeVar("_C", bound=Command)


def formula_of(
    instructions: tuple[Instruction, ...], roots: tuple[int, ...]
) -> tuple[tuple[Instruction, ...], tuple[int, ...]]:
    """By now, complex numbers are only loaded, taken apart and paired."""
    if not any(each.dtype.kind == "c" for each in instructions):
        return instructions, roots
    made: list[Instruction] = []
    numbers: list[tuple[int, ...]] = []
    for each in instructions:
        operands = tuple(part for operand in each.operands for part in numbers[operand])
        if each.op == "complex":
            numbers.append(operands)
        elif each.op in ("real", "imag"):
            numbers.append((operands[each.op == "imag"],))
        else:
            count = 1 + (each.dtype.kind == "c")
            numbers.append(tuple(range(len(made), len(made) + count)))
            made += [each._replace(dtype=part_dtype(each.dtype), operands=operands)] * count
    return tuple(made), tuple(part for root in roots for part in numbers[root])


def _apart(accesses: tuple[Access, ...]) -> tuple[Access, ...]:
    made = []
    for each in accesses:
        dtype = part_dtype(each.dtype)
        offsets = range(each.offset, each.offset + each.dtype.itemsize, dtype.itemsize)
        made += [each._replace(dtype=dtype, offset=offset) for offset in offsets]
    return tuple(made)


def copy_of(copy: _C) -> _C:
    """The parts lie along a new and fastest axis."""
    (source,), (target,) = copy.inputs, copy.outputs
    if source.dtype.kind == "c":
        dtype, (shape, order, reduced, _) = part_dtype(source.dtype), copy.space
        copy.space = Space((*shape, 2), (*order, len(shape)), (*reduced, False))
        copy.inputs = (source._replace(dtype=dtype, strides=(*source.strides, dtype.itemsize)),)
        copy.outputs = (target._replace(dtype=dtype, strides=(*target.strides, dtype.itemsize)),)
    return copy


def command_of(command: _C) -> _C:
    if not any(each.dtype.kind == "c" for each in (*command.inputs, *command.outputs)):
        return command
    if command.formula is None:
        return copy_of(command)
    command.inputs, command.outputs = _apart(command.inputs), _apart(command.outputs)
    return command
