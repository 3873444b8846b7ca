"""A pass's arithmetic as the CPU's tape: a list of loops, each over a strip of elements."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpunum._ir.nodes import DType
from gpunum._ir.operations import OWN, TAKE_NUMBERS, ufunc_named

if TYPE_CHECKING:
    from gpunum._codegen.formula import Instruction


class Argument(NamedTuple):
    place: int
    dtype: DType
    uniform: bool


class Entry(NamedTuple):
    loop: np.ufunc | str
    """A ufunc, or the name of a loop in csrc/cpu/own_loops.c."""
    arguments: tuple[Argument, ...]


def _in_order(instructions: tuple[Instruction, ...]) -> list[int]:
    """Those that compute something. One that needs no register waits for its first reader, which
    saves a register, and lets a chain pass its value on."""
    order: list[int] = []
    waiting: dict[int, None] = {}
    for number, instruction in enumerate(instructions):
        if any(instructions[each].operands for each in instruction.operands):
            for each in instruction.operands:
                if each in waiting:
                    del waiting[each]
                    order.append(each)
            order.append(number)
        elif instruction.operands:
            waiting[number] = None
    return [*order, *waiting]


class Tape:
    """Gives each instruction's value a place, and reuses a register after its last reader. The
    places are numbered: the inputs, the outputs, the scalars, and then the registers."""

    def __init__(self, instructions: tuple[Instruction, ...], outputs: tuple[int, ...]) -> None:
        inputs = [number for number, each in enumerate(instructions) if each.op == "input"]
        scalars = [number for number, each in enumerate(instructions) if each.op == "scalar"]
        self.entries: list[Entry] = []
        self.scalars, self.registers = len(scalars), 0
        self.first_register = len(inputs) + len(outputs) + len(scalars)
        self._free: list[int] = []
        leaves = [*enumerate(inputs), *enumerate(scalars, len(inputs) + len(outputs))]
        values = {
            n: Argument(at, instructions[n].dtype, instructions[n].uniform) for at, n in leaves
        }
        order = _in_order(instructions)
        last_reader = {each: number for number in order for each in instructions[number].operands}
        for number in order:
            op, dtype, operands, uniform = instructions[number]
            is_output = number in outputs and not uniform
            place = len(inputs) + outputs.index(number) if is_output else self._register()
            values[number] = Argument(place, dtype, uniform)
            self._compute(op, [values[each] for each in operands], values[number])
            for each in set(operands) - set(outputs):
                if last_reader[each] == number and values[each].place >= self.first_register:
                    self._free.append(values[each].place)
        for place, output in enumerate(outputs, len(inputs)):
            if values[output].place != place:
                self._copy(values[output], place)

    def _register(self) -> int:
        self.registers += not self._free
        return self._free.pop() if self._free else self.first_register + self.registers - 1

    def _copy(self, source: Argument, place: int) -> Argument:
        target = Argument(place, source.dtype, False)
        self.entries.append(Entry("spread" if source.uniform else "cast", (source, target)))
        return target

    def _compute(self, op: str, arguments: list[Argument], result: Argument) -> None:
        loop = op if op in OWN else ufunc_named(op)
        results, borrowed = [result], []
        if isinstance(loop, str) and not result.uniform:  # it takes arrays, and maybe numbers
            for i, each in enumerate(arguments[:1] if op in TAKE_NUMBERS else arguments):
                if each.uniform:
                    borrowed.append(self._register())
                    arguments[i] = self._copy(each, borrowed[-1])
        elif not isinstance(loop, str) and loop.nout == 2:  # the other output is thrown away
            borrowed.append(self._register())
            other = 0 if op.endswith("'") else 1
            dtype = loop.resolve_dtypes((arguments[0].dtype, None, None))[1 + other]
            results.insert(other, Argument(borrowed[-1], dtype, result.uniform))
        self.entries.append(Entry(loop, (*arguments, *results)))
        self._free += borrowed
