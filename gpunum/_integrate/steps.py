"""An integrand's outline, as the steps that csrc/cpu/bounds.c takes."""

from __future__ import annotations

import math
from enum import IntEnum
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum._graph.operations import SCIPY, ufunc_named
from gpunum._integrate import program
from gpunum._integrate.outline import FUNCTIONS, Growth
from gpunum._integrate.unroll import Source, Unrolled

if TYPE_CHECKING:
    from gpunum._graph.nodes import DType
    from gpunum._integrate.integrand import Graph


class Op(IntEnum):
    """As in csrc/cpu/bounds.h."""

    NUMBER = 0
    COORDINATE = 1
    UNKNOWN = 2
    ADD = 3
    SUBTRACT = 4
    MULTIPLY = 5
    SQUARE = 6
    LARGER = 7
    CHOOSE = 8
    IS_NEGATIVE = 9
    IS_ZERO = 10
    FLOOR = 11
    FRACTION = 12
    INTERPOLATE = 13
    FUNCTION = 14


class Dependence(IntEnum):
    """On the point."""

    NONE = 0
    SOME = 1
    QUADRATIC = 2
    """And it is the argument of what may make a peak."""


class Call(NamedTuple):
    ufunc: Any
    growth: Growth
    takes_exponent: bool
    low: float
    high: float


class Tables(NamedTuple):
    knots: Any
    values: Any


class Steps(NamedTuple):
    code: Any
    """A row for each: the operation, three operands, its dependence, and its detail's number."""
    details: tuple[Call | Tables, ...]
    outputs: Any
    shared: list[tuple[Source, DType]]
    """The numbers that all members share. Each member's arguments are counted after them."""
    calls_scipy: bool


_SAME = {"add": Op.ADD, "subtract": Op.SUBTRACT, "multiply": Op.MULTIPLY, "square": Op.SQUARE}
_SAME |= {"where": Op.CHOOSE, "floor": Op.FLOOR, "remainder": Op.FRACTION}


class _Writer:
    def __init__(self, unrolled: Unrolled, coordinates: int) -> None:
        self.rows: list[list[int]] = []
        self._degrees: list[float] = []
        self.details: list[Call | Tables] = []
        instructions = unrolled.instructions
        scalars = [number for number, each in enumerate(instructions) if each.op == "scalar"]
        self._sources = dict(zip(scalars, unrolled.scalars, strict=True))
        self.shared = [(x, instructions[n].dtype) for n, x in self._sources.items()]
        self.shared.append((0.0, np.dtype(float)))
        self._zero = self._add(Op.NUMBER, len(scalars))
        self.made: list[int] = []
        counts = {"input": 0, "scalar": 0}
        for op, _, operands, _ in instructions:
            if operands:
                self.made.append(self._compute(op, operands))
                continue
            which, counts[op] = counts[op], counts[op] + 1
            if op == "input" and which < coordinates:
                self.made.append(self._add(Op.COORDINATE, which))
            else:
                own = len(self.shared) - coordinates if op == "input" else 0
                self.made.append(self._add(Op.NUMBER, which + own))

    def _add(self, op: Op, *operands: int, detail: Call | Tables | None = None) -> int:
        used = operands if op > Op.COORDINATE else ()
        degrees = [self._degrees[each] for each in used]
        degree = max(degrees, default=op == Op.COORDINATE)
        is_product = op in (Op.MULTIPLY, Op.SQUARE) and min(degrees) > 0
        if is_product:
            degree = degrees[0] + degrees[-1]
        elif degree and op > Op.SQUARE:
            degree = math.inf
        self._degrees.append(degree)
        self.rows.append([op, *(*operands, 0, 0, 0)[:3], degree > 0, len(self.details)])
        self.details += [detail] if detail else []
        return len(self.rows) - 1

    def _negative(self, a: int) -> int:
        return self._add(Op.SUBTRACT, self._zero, a)

    def _larger(self, a: int, b: int) -> int:
        return self._add(Op.LARGER, a, b, self._add(Op.SUBTRACT, a, b))

    def _call(self, name: str, *operands: int) -> int:
        growth, _, low, high = FUNCTIONS[name]
        if growth in (Growth.STEEP, Growth.POWER) and self._degrees[operands[0]] == 2:
            self.rows[operands[0]][4] = Dependence.QUADRATIC
        detail = Call(ufunc_named(name), growth, len(operands) > 1, low, high)
        return self._add(Op.FUNCTION, *operands, detail=detail)

    def _compute(self, op: str, given: tuple[int, ...]) -> int:
        a, *others = operands = [self.made[each] for each in given]
        match op:
            case "cast":
                return a
            case "negative":
                return self._negative(a)
            case "divide":
                return self._add(Op.MULTIPLY, a, self._call("reciprocal", *others))
            case "maximum":
                return self._larger(*operands)
            case "minimum":
                return self._negative(self._larger(*map(self._negative, operands)))
            case "less" | "equal":
                gap = self._add(Op.SUBTRACT, *operands)
                return self._add(Op.IS_NEGATIVE if op == "less" else Op.IS_ZERO, gap)
            case "interp":
                tables = Tables(*(self._sources[each] for each in given[1:3]))
                return self._add(Op.INTERPOLATE, a, detail=tables)
        if op in FUNCTIONS:
            return self._call(op, *operands)
        return self._add(_SAME[op], *operands) if op in _SAME else self._add(Op.UNKNOWN)


@lru_cache(maxsize=256)
def steps_of(graph: Graph, coordinates: int) -> Steps | None:
    """None if the formula is too long."""
    outline = program.outline_of(graph, coordinates)
    try:
        unrolled = Unrolled(program.with_results(outline.graph, outline.outputs), 0)
    except (TypeError, ValueError):
        return None
    writer = _Writer(unrolled, coordinates)
    return Steps(
        np.array(writer.rows, np.int64),
        tuple(writer.details),
        np.array([writer.made[each] for each in unrolled.outputs], np.int64),
        writer.shared,
        any(each.op in SCIPY for each in unrolled.instructions),
    )
