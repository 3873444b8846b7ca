"""A pass's arithmetic as the CPU's tape: a list of loops, each over a strip of elements."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from gpunum._ir.operations import OWN, TAKE_NUMBERS, ufunc_named

if TYPE_CHECKING:
    from gpunum._codegen.instructions import Instruction
    from gpunum._ir.nodes import DType


class Argument(NamedTuple):
    place: int
    dtype: DType
    uniform: bool


class Step(NamedTuple):
    loop: Any
    """A ufunc, or the name of a loop in csrc/cpu/steps.c."""
    arguments: tuple[Argument, ...]


Place = tuple[str, int]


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
    """Gives each instruction's value a place, and reuses a register after its last reader."""

    def __init__(self, instructions: tuple[Instruction, ...], outputs: tuple[int, ...]) -> None:
        self.counts = dict.fromkeys(["input", "output", "scalar", "register"], 0)
        self.counts["output"] = len(outputs)
        self._steps: list[tuple[Any, list[tuple[Place, DType, bool]]]] = []
        self._instructions = instructions
        self._places = {
            number: self._new(each.op)
            for number, each in enumerate(instructions)
            if not each.operands
        }
        self._free: list[Place] = []
        order = _in_order(instructions)
        last_reader = {each: number for number in order for each in instructions[number].operands}
        for number in order:
            instruction = instructions[number]
            is_output = number in outputs and not instruction.uniform
            target = ("output", outputs.index(number)) if is_output else self._register()
            self._compute(instruction, target)
            self._places[number] = target
            for operand in set(instruction.operands) - set(outputs):
                if last_reader[operand] == number and self._places[operand][0] == "register":
                    self._free.append(self._places[operand])
        for number, output in enumerate(outputs):
            if self._places[output] != ("output", number):
                self._copy(output, ("output", number))

    def _new(self, kind: str) -> Place:
        self.counts[kind] += 1
        return kind, self.counts[kind] - 1

    def _register(self) -> Place:
        return self._free.pop() if self._free else self._new("register")

    def _argument(self, number: int) -> tuple[Place, DType, bool]:
        return (
            self._places[number],
            self._instructions[number].dtype,
            self._instructions[number].uniform,
        )

    def _copy(self, number: int, target: Place) -> tuple[Place, DType, bool]:
        _, dtype, uniform = source = self._argument(number)
        self._steps.append(("spread" if uniform else "cast", [source, (target, dtype, False)]))
        return target, dtype, False

    def _compute(self, instruction: Instruction, target: Place) -> None:
        op, dtype, operands, uniform = instruction
        arguments = [self._argument(each) for each in operands]
        results = [(target, dtype, uniform)]
        borrowed = []
        if (
            op in OWN and op not in TAKE_NUMBERS and not uniform
        ):  # these loops take no uniform operands
            for i, operand in enumerate(operands):
                if arguments[i][2]:
                    borrowed.append(self._register())
                    arguments[i] = self._copy(operand, borrowed[-1])
        elif op in TAKE_NUMBERS and arguments[0][2] and not uniform:
            borrowed.append(self._register())
            arguments[0] = self._copy(operands[0], borrowed[-1])
        loop: Any = op if op in OWN else ufunc_named(op)
        if op not in OWN and loop.nout == 2:  # the other output is thrown away
            borrowed.append(self._register())
            other = 0 if op.endswith("'") else 1
            other_dtype = loop.resolve_dtypes((arguments[0][1], None, None))[1 + other]
            results.insert(other, (borrowed[-1], other_dtype, uniform))
        self._steps.append((loop, arguments + results))
        self._free += borrowed

    def steps(self) -> tuple[Step, ...]:
        first, total = {}, 0
        for kind, count in self.counts.items():
            first[kind] = total
            total += count
        return tuple(
            Step(
                loop,
                tuple(Argument(first[kind] + n, dtype, one) for (kind, n), dtype, one in arguments),
            )
            for loop, arguments in self._steps
        )
