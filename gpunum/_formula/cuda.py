"""A pass's arithmetic as a map for the kernel skeletons. None of the user's text goes into it."""

from __future__ import annotations

import hashlib
from collections import Counter
from typing import TYPE_CHECKING

from gpunum._formula.graph import FLOAT32
from gpunum._formula.operations import OPERATIONS

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from gpunum._formula.graph import DType
    from gpunum._formula.tape import Instruction

_TYPES = {"bool": "bool", "float32": "float", "float64": "double"}
_APPROXIMATE_FLOAT32 = {"divide": "__fdividef({0}, {1})", "exp": "__expf({0})"}
_TEMPLATE = """\
struct NAME {{
{scalars}    template <int N>
    GN_INLINE auto operator()({parameters}) const {{
{packs}
#pragma unroll
        for (int i = 0; i < N; i++) {{
{body}
        }}
        return {result};
    }}
}};
"""


def _type(dtype: DType) -> str:
    return _TYPES.get(dtype.name, f"{dtype.name}_t")


def _symbol(dtype: DType) -> str:
    return f"GN_{dtype.name.upper()}"


def _exact(instructions: Sequence[Instruction], instruction: Instruction) -> str:
    operation = OPERATIONS[instruction.op]
    source = instructions[instruction.operands[0]].dtype
    form = (source.kind != "f" and operation.cuda_for_integers) or operation.cuda
    if (
        instruction.op == "divide"
        and instructions[instruction.operands[1]].uniform
        and not instruction.uniform
    ):
        form = "divide_by_uniform({0}, {1})"
    names = (f"v{each}" for each in instruction.operands)
    return form.format(
        *names, T=_type(instruction.dtype), FROM=_symbol(source), TO=_symbol(instruction.dtype)
    )


def _fast(
    instructions: Sequence[Instruction], instruction: Instruction, readers: Counter[int]
) -> str | None:
    """Spelled out, not left to the compiler, so that every kernel for a formula rounds alike."""
    op, dtype, operands, _ = instruction
    if dtype.kind != "f":
        return None
    if op in ("add", "subtract"):
        signs = ["", "-" if op == "subtract" else ""]
        for side in (0, 1):
            product = instructions[operands[side]]
            if product.op in ("multiply", "square") and readers[operands[side]] == 1:
                a, b = product.operands[0], product.operands[-1]
                return f"fma({signs[side]}v{a}, v{b}, {signs[1 - side]}v{operands[1 - side]})"
    if op == "divide" and instructions[operands[1]].uniform:
        return f"v{operands[0]} * (1 / v{operands[1]})"
    if dtype == FLOAT32 and op in _APPROXIMATE_FLOAT32:
        return _APPROXIMATE_FLOAT32[op].format(*(f"v{each}" for each in operands))
    return None


def _statements(
    instructions: Sequence[Instruction], outputs: Sequence[int], fastmath: bool
) -> Iterator[str]:
    readers = Counter([*outputs, *(each for step in instructions for each in step.operands)])
    leaves: Counter[str] = Counter()
    for number, instruction in enumerate(instructions):
        native = _type(instruction.dtype)
        if instruction.operands:
            fast = _fast(instructions, instruction, readers) if fastmath else None
            expression = fast or _exact(instructions, instruction)
        else:
            leaf = leaves[instruction.op]
            leaves[instruction.op] += 1
            bits = (
                f"scalar[{leaf}]"
                if instruction.op == "scalar"
                else f"in{leaf}.get({'0' if instruction.uniform else 'i'})"
            )
            expression = f"from_bits<{native}>({bits})"
        yield f"const {native} v{number} = {expression};"
    for number, output in enumerate(outputs):
        yield f"out{number}.set(i, to_bits(v{output}));"


def definition(
    instructions: Sequence[Instruction], outputs: Sequence[int], fastmath: bool
) -> tuple[str, str]:
    """The name of the map's type, and its source."""
    inputs = [each.dtype for each in instructions if each.op == "input"]
    scalars = sum(each.op == "scalar" for each in instructions)
    packs = [f"Pack<{_symbol(instructions[each].dtype)}, N>" for each in outputs]
    result = f"out{len(outputs) - 1}"
    for number in reversed(range(len(outputs) - 1)):
        result = f"several(out{number}, {result})"
    source = _TEMPLATE.format(
        scalars=f"    gn_bits scalar[{scalars}];\n\n" if scalars else "",
        parameters=", ".join(
            f"const Pack<{_symbol(dtype)}, N> &in{n}" for n, dtype in enumerate(inputs)
        ),
        packs="\n".join(f"{'':8}{pack} out{number};" for number, pack in enumerate(packs)),
        body="\n".join(f"{'':12}{line}" for line in _statements(instructions, outputs, fastmath)),
        result=result,
    )
    name = f"Formula_{hashlib.sha256(source.encode()).hexdigest()[:32]}"
    return name, source.replace("NAME", name)
