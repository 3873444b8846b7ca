"""A formula: a pass's arithmetic as both back ends run it, with what it costs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import NamedTuple

from gpunum import _core
from gpunum._codegen import cuda
from gpunum._codegen.tape import Tape
from gpunum._ir.nodes import FLOAT64, DType
from gpunum._ir.operations import LIGHT, OPERATIONS, SCIPY, scalar_weight


class Instruction(NamedTuple):
    """Of a pass's arithmetic for one element."""

    op: str
    """An operation, or "input" or "scalar", which are numbered as they come."""
    dtype: DType
    operands: tuple[int, ...]
    uniform: bool
    """Whether it is the same for every element of the pass."""


@dataclass(frozen=True, eq=False)
class Formula:
    handle: object
    name: str
    source: str
    operations: int
    compile_seconds: float
    calls_scipy: bool
    instructions: tuple[Instruction, ...]
    outputs: tuple[int, ...]


def _weight(op: str, fastmath: bool) -> int:
    return LIGHT if fastmath and op == "divide" else OPERATIONS[op].weight


def _uses_float64(instruction: Instruction, instructions: tuple[Instruction, ...]) -> bool:
    operands = (instructions[each].dtype for each in instruction.operands)
    return FLOAT64 in (instruction.dtype, *operands)


def _compiled(tape: Tape, repeated: int) -> tuple[int, bytes] | None:
    from gpunum._codegen import runs

    return runs.compiled(tape, repeated)


@lru_cache(maxsize=512)
def formula_of(
    instructions: tuple[Instruction, ...], outputs: tuple[int, ...], fastmath: bool
) -> Formula:
    """It holds no shape, stride or number, so equal arithmetic always gives the same kernel."""
    tape = Tape(instructions, outputs)
    inputs = [each for each in instructions if each.op == "input"]
    computed = [each for each in instructions if each.operands]
    varying = [each for each in computed if not each.uniform]
    name, source, seconds = cuda.definition(instructions, outputs, fastmath)
    record = SimpleNamespace(  # csrc/core/formula.h says what each field means
        inputs=len(inputs),
        uniform_inputs=sum(each.uniform << number for number, each in enumerate(inputs)),
        outputs=tuple(instructions[each] for each in outputs),
        scalars=tape.scalars,
        registers=tape.registers,
        entries=tuple(tape.entries),
        fastmath=fastmath,
        compile=partial(_compiled, tape),
        weight=sum(_weight(each.op, fastmath) for each in varying),
        float64_weight=sum(
            _weight(each.op, fastmath) for each in varying if _uses_float64(each, instructions)
        ),
        scalar_weight=sum(scalar_weight(each.op, each.dtype) for each in varying),
        cuda_type=name,
        cuda_definition=source,
    )
    calls_scipy = any(each.op in SCIPY for each in computed)
    handle = _core.make_formula(record)
    return Formula(handle, name, source, len(computed), seconds, calls_scipy, instructions, outputs)
