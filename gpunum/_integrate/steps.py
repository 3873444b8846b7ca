"""An integrand's outline, as the steps that csrc/cpu/bounds.c takes."""

from __future__ import annotations

from enum import IntEnum
from functools import lru_cache, reduce
from operator import or_
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum._core import C
from gpunum._integrate import program
from gpunum._integrate.outline import FUNCTIONS, Growth
from gpunum._integrate.unroll import Source, Unrolled
from gpunum._ir.operations import SCIPY, ufunc_named

if TYPE_CHECKING:
    from gpunum._integrate.integrand import Graph
    from gpunum._ir.nodes import DType


class Op(IntEnum):
    NUMBER = C.GN_BOUND_NUMBER
    COORDINATE = C.GN_BOUND_COORDINATE
    UNKNOWN = C.GN_BOUND_UNKNOWN
    ADD = C.GN_BOUND_ADD
    SUBTRACT = C.GN_BOUND_SUBTRACT
    MULTIPLY = C.GN_BOUND_MULTIPLY
    SQUARE = C.GN_BOUND_SQUARE
    LARGER = C.GN_BOUND_LARGER
    CHOOSE = C.GN_BOUND_CHOOSE
    IS_NEGATIVE = C.GN_BOUND_IS_NEGATIVE
    IS_ZERO = C.GN_BOUND_IS_ZERO
    FLOOR = C.GN_BOUND_FLOOR
    FRACTION = C.GN_BOUND_FRACTION
    ABSOLUTE = C.GN_BOUND_ABSOLUTE
    INTERPOLATE = C.GN_BOUND_INTERPOLATE
    FUNCTION = C.GN_BOUND_FUNCTION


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
    """A row for each: the operation, three operands, whether it varies, its detail's number, and
    where it is among the quadratics or -1."""
    details: tuple[Call | Tables, ...]
    quadratics: Any
    """For each: how many variables and steps it has, and then the numbers of both."""
    coupled: Any
    """For each axis, whether the argument of what may make a peak has it and another."""
    outputs: Any
    shared: list[tuple[Source, DType]]
    """The numbers that all members share. Each member's arguments are counted after them."""
    calls_scipy: bool


_SAME = {"add": Op.ADD, "subtract": Op.SUBTRACT, "multiply": Op.MULTIPLY, "square": Op.SQUARE}
_SAME |= {"where": Op.CHOOSE, "floor": Op.FLOOR, "remainder": Op.FRACTION, "fabs": Op.ABSOLUTE}


_POLYNOMIAL = (Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.SQUARE)
_PEAKING = (Op.LARGER, Op.ABSOLUTE, Op.IS_NEGATIVE, Op.INTERPOLATE)
_HARMLESS = (Growth.GENTLE, Growth.WAVE)


class _Writer:
    def __init__(self, unrolled: Unrolled, coordinates: int) -> None:
        self.rows: list[list[int]] = []
        self.quadratics: list[int] = []
        self.coupled = 0
        self._axes: list[int] = []
        """Like that, a bit for each axis that a step depends on."""
        self._factors: list[bool] = []
        """Whether a step is a product whose factors have one axis each."""
        self._coordinates = coordinates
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
        axes = reduce(or_, (self._axes[x] for x in operands), 0) if op > Op.COORDINATE else 0
        self._axes.append(1 << operands[0] if op == Op.COORDINATE else axes)
        varies = self._axes[-1] > 0
        self.rows.append([op, *(*operands, 0, 0, 0)[:3], varies, len(self.details), -1])
        is_product = op in (Op.MULTIPLY, Op.SQUARE) and all(self._factors[x] for x in operands)
        self._factors.append(is_product or self._axes[-1].bit_count() < 2)
        self.details += [detail] if detail else []
        if op in _PEAKING or (type(detail) is Call and detail.growth not in _HARMLESS):
            argument = operands[-1 if op == Op.LARGER else 0]
            is_power = type(detail) is Call and detail.growth in (Growth.POWER, Growth.LOGARITHM)
            if self._axes[argument].bit_count() > 1 and not (is_power and self._factors[argument]):
                self.coupled |= self._axes[argument]
        return len(self.rows) - 1

    def _note_quadratic(self, root: int) -> None:
        """If it is one. Its variables are whatever it does not add, scale or multiply once."""
        variables: set[int] = set()
        steps: set[int] = set()
        waiting, seen, has_product = [(root, False)], set(), False
        while waiting:
            number, is_factor = waiting.pop()
            op, *operands = self.rows[number][:3]
            varying = (
                [x for x in operands[: 2 - (op == Op.SQUARE)] if self._axes[x]]
                if op in _POLYNOMIAL
                else []
            )
            is_product = op == Op.SQUARE or (op == Op.MULTIPLY and len(varying) == 2)
            if not varying or (is_product and is_factor):
                variables.add(number)
            elif (number, is_factor) not in seen:
                seen.add((number, is_factor))
                steps.add(number)
                has_product |= is_product
                waiting += [(each, is_factor or is_product) for each in varying]
        if has_product and len(variables) <= self._coordinates and steps.isdisjoint(variables):
            self.rows[root][-1] = len(self.quadratics)
            self.quadratics += [len(variables), len(steps), *sorted(variables), *sorted(steps)]

    def _negative(self, a: int) -> int:
        return self._add(Op.SUBTRACT, self._zero, a)

    def _larger(self, a: int, b: int) -> int:
        return self._add(Op.LARGER, a, b, self._add(Op.SUBTRACT, a, b))

    def _call(self, name: str, *operands: int) -> int:
        growth, _, low, high = FUNCTIONS[name]
        if growth in (Growth.STEEP, Growth.POWER) and self.rows[operands[0]][-1] < 0:
            self._note_quadratic(operands[0])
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
        if op in FUNCTIONS and op not in _SAME:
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
        np.array(writer.quadratics, np.int64),
        np.array([writer.coupled >> axis & 1 for axis in range(coordinates)], bool),
        np.array([writer.made[each] for each in unrolled.outputs], np.int64),
        writer.shared,
        any(each.op in SCIPY for each in unrolled.instructions),
    )
