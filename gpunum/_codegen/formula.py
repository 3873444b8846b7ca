"""A formula: a pass's arithmetic as both back ends run it, with what it costs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from gpunum import _core
from gpunum._codegen import cuda
from gpunum._codegen.tape import Tape
from gpunum._ir.nodes import FLOAT64
from gpunum._ir.operations import LIGHT, OPERATIONS, SCIPY, scalar_weight

if TYPE_CHECKING:
    from gpunum._codegen.instructions import Instruction
    from gpunum._codegen.tape import Step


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


class _Record(NamedTuple):
    """What csrc/python/formula.c reads. csrc/core/formula.h says what each field means."""

    inputs: int
    uniform_inputs: int
    outputs: tuple[Instruction, ...]
    scalars: int
    registers: int
    steps: tuple[Step, ...]
    fastmath: bool
    weight: int
    float64_weight: int
    scalar_weight: int
    cuda_type: str
    cuda_definition: str


def _weight(op: str, fastmath: bool) -> int:
    return LIGHT if fastmath and op == "divide" else OPERATIONS[op].weight


def _uses_float64(instruction: Instruction, instructions: tuple[Instruction, ...]) -> bool:
    operands = (instructions[each].dtype for each in instruction.operands)
    return FLOAT64 in (instruction.dtype, *operands)


@lru_cache(maxsize=512)
def formula_of(
    instructions: tuple[Instruction, ...], outputs: tuple[int, ...], fastmath: bool
) -> Formula:
    """It holds no shape, stride or number, so equal arithmetic always gives the same kernel."""
    tape = Tape(instructions, outputs)
    inputs = [each for each in instructions if each.op == "input"]
    computed = [each for each in instructions if each.operands]
    varying = [each for each in computed if not each.uniform]
    definition = cuda.definition(instructions, outputs, fastmath)
    record = _Record(
        inputs=len(inputs),
        uniform_inputs=sum(each.uniform << number for number, each in enumerate(inputs)),
        outputs=tuple(instructions[each] for each in outputs),
        scalars=tape.counts["scalar"],
        registers=tape.counts["register"],
        steps=tape.steps(),
        fastmath=fastmath,
        weight=sum(_weight(each.op, fastmath) for each in varying),
        float64_weight=sum(
            _weight(each.op, fastmath) for each in varying if _uses_float64(each, instructions)
        ),
        scalar_weight=sum(scalar_weight(each.op, each.dtype) for each in varying),
        cuda_type=definition.name,
        cuda_definition=definition.source,
    )
    return Formula(
        _core.make_formula(record),
        definition.name,
        definition.source,
        len(computed),
        definition.compile_seconds,
        calls_scipy=any(each.op in SCIPY for each in computed),
        instructions=instructions,
        outputs=outputs,
    )
