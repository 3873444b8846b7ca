"""A pass's arithmetic as a map for the kernel skeletons. None of the user's text goes into it.

A short formula is written out in full, which runs fastest. The compiler's time grows with that, so
in a long one the rounds of a loop become a loop again, and then heavy operations become calls.
"""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

from gpunum._codegen import loops
from gpunum._codegen.loops import Loop, Statement
from gpunum._ir.nodes import FLOAT32, DType
from gpunum._ir.operations import CALL, LIGHT, OPERATIONS, inline_weight

if TYPE_CHECKING:
    from gpunum._codegen.formula import Instruction

# Fitted to NVRTC 13 on one core of a Xeon.
SKELETON_SECONDS = 0.15
SECONDS_PER_WEIGHT = 0.0005
MOST_WEIGHT_IN_FULL = 3000
MANY_DIVISIONS = 16  # from here on, one branch for them all repays a second copy of the formula

_TYPES = {"bool": "bool", "float32": "float", "float64": "double"}
_APPROXIMATE_FLOAT32 = {"divide": "__fdividef({0}, {1})", "exp": "__expf({0})"}
_BY_UNIFORM = {"divide": "divide_by_uniform({0}, {1})", "power": "power_of_uniform({0}, {1})"}
_METHOD = """\
    template <int N>
    {head}({parameters}) const {{
{declarations}
#pragma {unroll}
        for (int i = 0; i < N; i++) {{
{body}
        }}
        return {result};
    }}
"""
_FUNCTION = """\
    static __device__ __noinline__ {type} f{number}({parameters}) {{
        return {expression};
    }}
"""


@cache
def _type(dtype: DType) -> str:
    return _TYPES.get(dtype.name, f"{dtype.name}_t")


@cache
def symbol(dtype: DType) -> str:
    return f"GN_{dtype.name.upper()}"


def named(kind: str, source: str) -> tuple[str, str]:
    """A name that only this source has, and the source with that in place of NAME."""
    name = f"{kind}_{hashlib.sha256(source.encode()).hexdigest()[:32]}"
    return name, source.replace("NAME", name)


def _exact(instructions: Sequence[Instruction], instruction: Instruction) -> Statement:
    op, dtype, operands, uniform = instruction
    operation = OPERATIONS[op]
    source = instructions[operands[0]].dtype
    form = (source.kind != "f" and operation.cuda_for_integers) or operation.cuda
    if op in _BY_UNIFORM and instructions[operands[1]].uniform and not uniform:
        form = _BY_UNIFORM[op]
    places = (f"{{{n}}}" for n in range(len(operands)))
    form = form.format(*places, T=_type(dtype), FROM=symbol(source), TO=symbol(dtype))
    return Statement(form, _type(dtype), operands, inline_weight(op, dtype))


def _fast(
    instructions: Sequence[Instruction], instruction: Instruction, readers: Counter[int]
) -> Statement | None:
    """Spelled out, not left to the compiler, so that every kernel for a formula rounds alike."""
    op, dtype, operands, _ = instruction
    if dtype.kind != "f":
        return None
    if op in ("add", "subtract"):
        signs = ["", "-" if op == "subtract" else ""]
        for side in (0, 1):
            product = instructions[operands[side]]
            if product.op in ("multiply", "square") and readers[operands[side]] == 1:
                form = f"fma({signs[side]}{{0}}, {{1}}, {signs[1 - side]}{{2}})"
                used = (product.operands[0], product.operands[-1], operands[1 - side])
                return Statement(form, _type(dtype), used, LIGHT)
    if op == "divide" and instructions[operands[1]].uniform:
        return Statement("{0} * (1 / {1})", _type(dtype), operands, LIGHT)
    if dtype == FLOAT32 and op in _APPROXIMATE_FLOAT32:
        return Statement(_APPROXIMATE_FLOAT32[op], _type(dtype), operands, LIGHT)
    return None


def _statements(
    instructions: Sequence[Instruction], outputs: Sequence[int], fastmath: bool
) -> list[Statement]:
    readers = Counter([*outputs, *(x for each in instructions for x in each.operands)])
    leaves: Counter[str] = Counter()
    statements = []
    for instruction in instructions:
        if instruction.operands:
            fast = _fast(instructions, instruction, readers) if fastmath else None
            statements.append(fast or _exact(instructions, instruction))
            continue
        leaf = leaves[instruction.op]
        leaves[instruction.op] += 1
        bits = f"scalar[{leaf}]"
        if instruction.op == "input":
            bits = f"in{leaf}.get({'0' if instruction.uniform else 'i'})"
        native = _type(instruction.dtype)
        statements.append(Statement(f"from_bits<{native}>({bits})", native, (), 0))
    return statements


class _Body:
    """The statements for one element."""

    def __init__(
        self, instructions: Sequence[Instruction], outputs: Sequence[int], fastmath: bool
    ) -> None:
        self.functions: list[str] = []
        self.memories: dict[int, str] = {}
        """What one element leaves for the next. `lines` finds them."""
        self.scalars = sum(each.op == "scalar" for each in instructions)
        self._statements = _statements(instructions, outputs, fastmath)
        self._outputs = list(outputs)
        self._loops: dict[int, Loop] = {}
        self._function_weight = 0
        if self.weight() > MOST_WEIGHT_IN_FULL:
            self._put_leaves_first(instructions)
            found = loops.find(self._statements, self._outputs, self.scalars)
            self._loops = {loop.start: loop for loop in found}
        if self.weight() > MOST_WEIGHT_IN_FULL:
            self._call_heavy_operations()

    def _written_out(self) -> list[Statement]:
        """Those that the compiler sees, which has one round of each loop."""
        repeated = {n for x in self._loops.values() for n in range(x.start + x.period, x.end)}
        return [each for number, each in enumerate(self._statements) if number not in repeated]

    def weight(self) -> int:
        return sum(each.weight for each in self._written_out()) + self._function_weight

    def divide_on_trust(self) -> bool:
        """A branch after each division costs as much as the division. So where there are many, all
        are taken on trust, and if one did not hold, the formula must be computed again."""
        careful, hopeful = _BY_UNIFORM["divide"], "divide_hopefully({0}, {1}, holds)"
        if sum(each.form == careful for each in self._written_out()) < MANY_DIVISIONS:
            return False
        self._statements = [
            each._replace(form=hopeful) if each.form == careful else each
            for each in self._statements
        ]
        return True

    def _put_leaves_first(self, instructions: Sequence[Instruction]) -> None:
        ranks = {"scalar": 0, "input": 1}
        order = sorted(range(len(instructions)), key=lambda n: ranks.get(instructions[n].op, 2))
        moved = {old: new for new, old in enumerate(order)}
        self._outputs = [moved[each] for each in self._outputs]
        self._statements = [
            each._replace(operands=tuple(moved[n] for n in each.operands))
            for each in (self._statements[old] for old in order)
        ]

    def _call_heavy_operations(self) -> None:
        known: dict[tuple[str, ...], int] = {}
        for number, (form, native, operands, weight) in enumerate(self._statements):
            if weight <= CALL:
                continue
            types = [self._statements[each].type for each in operands]
            function = known.setdefault((form, native, *types), len(known))
            if function == len(self.functions):
                names = [f"a{n}" for n in range(len(types))]
                self._function_weight += weight
                self.functions.append(
                    _FUNCTION.format(
                        type=native,
                        number=function,
                        parameters=", ".join(map(" ".join, zip(types, names, strict=True))),
                        expression=form.format(*names),
                    )
                )
            call = f"f{function}({', '.join(f'{{{n}}}' for n in range(len(types)))})"
            self._statements[number] = Statement(call, native, operands, CALL)

    def lines(self) -> Iterator[str]:
        number = 0
        while number < len(self._statements):
            if loop := self._loops.get(number):
                yield from self._loop(loop)
                number = loop.end
            else:
                form, native, operands, _ = self._statements[number]
                if form.startswith("Draws()"):
                    self.memories[number] = f"Draws draws{number};"
                    form = form.replace("Draws()", f"draws{number}")
                yield f"const {native} v{number} = {form.format(*(f'v{n}' for n in operands))};"
                number += 1
        for place, output in enumerate(self._outputs):
            yield f"out{place}.set(i, to_bits(v{output}));"

    def _loop(self, loop: Loop) -> Iterator[str]:
        """The body has the first round's names. The last round's carry values on, and out."""
        start, period, rounds = loop
        to_last = period * (rounds - 1)
        body = []
        carried = set()
        for number in range(start, start + period):
            form, native, operands, _ = self._statements[number]
            names = []
            for operand, later in zip(
                operands, self._statements[number + period].operands, strict=True
            ):
                if operand == later or operand >= start:
                    names.append(f"v{operand}")
                elif operand < self.scalars:
                    bits = f"scalar[{operand} + {later - operand} * round]"
                    names.append(f"from_bits<{self._statements[operand].type}>({bits})")
                else:
                    carried.add(later)
                    names.append(f"v{later + to_last}")
            body.append(f"    const {native} v{number} = {form.format(*names)};")
        for number in range(start, start + period):
            first = f"v{number - period}" if number in carried else "{}"
            yield f"{self._statements[number].type} v{number + to_last} = {first};"
        yield "#pragma unroll 1"
        yield f"for (int round = 0; round < {rounds}; round++) {{"
        yield from body
        yield from (
            f"    v{number + to_last} = v{number};" for number in range(start, start + period)
        )
        yield "}"


def _indented(lines: Sequence[str], spaces: int) -> str:
    return "\n".join(" " * spaces + line for line in lines)


def _methods(body: _Body, inputs: list[str], outputs: list[str]) -> list[str]:
    """`inputs` and `outputs` are their types."""
    result = f"out{len(outputs) - 1}"
    for number in reversed(range(len(outputs) - 1)):
        result = f"several(out{number}, {result})"
    lines = list(body.lines())
    declared = [*(f"{pack} out{n};" for n, pack in enumerate(outputs)), *body.memories.values()]
    usual = partial(
        _METHOD.format,
        head="GN_INLINE auto operator()",
        parameters=", ".join(f"const {pack} &in{n}" for n, pack in enumerate(inputs)),
        declarations=_indented(declared, 8),
        unroll="unroll",
        body=_indented(lines, 12),
        result=result,
    )
    if not body.divide_on_trust():
        return [usual()]
    names = [f"in{n}" for n in range(len(inputs))]
    return [
        usual(
            head="__device__ __noinline__ auto carefully",
            parameters=", ".join(map(" ".join, zip(inputs, names, strict=True))),
            unroll="unroll 1",
        ),
        usual(
            declarations=_indented([*declared, "bool holds = true;"], 8),
            body=_indented(list(body.lines()), 12),
            result=f"holds ? {result} : NAME(*this).carefully<N>({', '.join(names)})",
        ),
    ]


def definition(
    instructions: Sequence[Instruction], outputs: Sequence[int], fastmath: bool
) -> tuple[str, str, float]:
    """The name of the map's type, its source, and the seconds that it takes to compile."""
    body = _Body(instructions, outputs, fastmath)
    inputs = [f"Pack<{symbol(each.dtype)}, N>" for each in instructions if each.op == "input"]
    packs = [f"Pack<{symbol(instructions[each].dtype)}, N>" for each in outputs]
    members = [f"    gn_bits scalar[{body.scalars}];\n"] if body.scalars else []
    members += [*body.functions, *_methods(body, inputs, packs)]
    source = "struct NAME {\n" + "\n".join(members) + "};\n"
    return *named("Formula", source), SKELETON_SECONDS + SECONDS_PER_WEIGHT * body.weight()
