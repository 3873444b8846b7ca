"""Where an integrand along a line may have a narrow peak or step: at a turn. That is a maximum or a
minimum of the argument of an `exp`, of a divisor or of a comparison, or the zero of the argument of
a `tanh` or the like. Something changes sign at each, which two samples show however far apart."""

from __future__ import annotations

import math
from functools import reduce
from typing import TYPE_CHECKING

from gpunum._integrate.outline import FUNCTIONS, Growth, name_of
from gpunum._ir.builder import Real, call, choose
from gpunum._ir.nodes import FLOAT64, Elementwise, Reduce, Variable

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from gpunum._integrate.outline import Outline
    from gpunum._ir.nodes import Node

# On each side of zero, which is always an edge. A monomial has no other root.
CONSTANT, MONOMIAL, MONOTONE, CURVED = range(4)
GENTLE_ARGUMENT = 16  # samples resolve an `exp` whose argument changes by little more than this
STEP = 2.0**-20  # of a difference quotient, relative to the argument

_KEEP_MONOMIALS = ("negative", "cast", "square", "fabs", "sqrt", "cbrt", "reciprocal", "power")
_COMPARING = ("less", "maximum", "minimum")
_CUTTING = ("interp", "floor", "remainder")  # at any value, so that all their turns are found
_FACTORS: dict[str, Callable[..., Real]] = {  # of the result and the operands
    "square": lambda _, u: u + u,
    "reciprocal": lambda y, _: -y * y,
    "power": lambda y, u, p: p * y / u,
    "sqrt": lambda y, _: 0.5 / y,
    "exp": lambda y, _: y,
    "log": lambda _, u: 1 / u,
    "sin": lambda _, u: call("cos", u),
    "cos": lambda _, u: -call("sin", u),
    "cosh": lambda _, u: call("sinh", u),
}


def _course(node: Node, own: list[int]) -> int:
    """How a node depends on the point, from how its operands do."""
    name, most = name_of(node), max(own, default=CONSTANT)
    if isinstance(node.op, Variable):
        return MONOMIAL if node.op.number == 0 else CONSTANT
    if most == CONSTANT or not isinstance(node.op, Elementwise | Reduce):
        return most
    if name == "multiply" and (min(own) == CONSTANT or most == MONOMIAL):
        return most
    if name in ("negative", "cast") or (name in _KEEP_MONOMIALS and most == MONOMIAL):
        return most
    is_shifted = name in ("add", "subtract") and min(own) == CONSTANT
    if is_shifted or (name in FUNCTIONS and FUNCTIONS[name].is_monotone):
        return max(most, MONOTONE)
    return MONOTONE if name == "cosh" and most == MONOMIAL else CURVED


class _Slopes(dict[int, Real]):
    """The derivative of each node that has one, by its number."""

    def __init__(self, outline: Outline, numbers: list[int]) -> None:
        self._graph = outline.graph
        self._one = Real(self._graph, self._graph.constant(1, FLOAT64))
        for number in numbers:
            node = self._graph.nodes[number]
            if isinstance(node.op, Variable) and node.op.number == 0:
                self[number] = self._one
            elif any(each in self for each in node.operands):
                slope = self._slope(Real(self._graph, number), node)
                self.update({number: slope} if slope is not None else {})

    def _times(self, operand: Real, factor: Real) -> list[Real]:
        slope = self.get(operand.number)
        return [] if slope is None else [factor if slope is self._one else slope * factor]

    def of(self, operand: Real) -> Real:
        return self.get(operand.number) or operand.constant(0)

    def _moved(self, node: Node, slope: Real) -> Real:
        spread = self._graph.broadcast(slope.number, self._graph.nodes[node.operands[0]].shape)
        return Real(self._graph, self._graph.add(node._replace(operands=(spread,))))

    def _of_reduction(self, y: Real, node: Node, how: Reduce, u: Real) -> Real | None:
        total = node._replace(op=Reduce("sum", how.axes, FLOAT64))
        if how.name in ("sum", "mean"):
            return self._moved(node, self.of(u))
        if how.name == "prod":
            return y * self._moved(total, self.of(u) / u)
        return None if node.size > 1 else self._moved(total, choose(u.equals(y), self.of(u), 0))

    def _slope(self, y: Real, node: Node) -> Real | None:
        u, *others = operands = [Real(self._graph, each) for each in node.operands]
        match name := name_of(node):
            case None if isinstance(node.op, Reduce):
                return self._of_reduction(y, node, node.op, u)
            case None:
                return self._moved(node, self.of(u))
            case "add" | "subtract" if others[0].number not in self:
                return self.of(u)
            case "add" if u.number not in self:
                return self.of(others[0])
            case "add" | "subtract" | "negative":
                return call(name, *map(self.of, operands))
            case "multiply":
                return reduce(Real.__add__, self._times(u, others[0]) + self._times(others[0], u))
            case "remainder":
                return self.of(u)
            case "where":
                return choose(u, *map(self.of, others))
            case "maximum" | "minimum":
                is_first = others[0] < u if name == "maximum" else u < others[0]
                return choose(is_first, *map(self.of, operands))
            case "fabs":
                return choose(u < 0, -self.of(u), self.of(u))
        if name in _FACTORS:
            return self._times(u, _FACTORS[name](y, *operands))[0]
        if name not in FUNCTIONS and name != "interp":
            return None
        step = abs(u) * STEP + 2.0**-900
        after, before = (
            Real(
                self._graph, self._graph.add(node._replace(operands=(x.number, *node.operands[1:])))
            )
            for x in (u + step, u - step)
        )
        return self._times(u, (after - before) / (step + step))[0]


def _growth(name: str | None) -> Growth | None:
    """STEEP, or POWER for what matters near zero; and None for what makes no turn."""
    growth = FUNCTIONS[name].growth if name in FUNCTIONS else None
    if growth in (Growth.STEEP, Growth.LINGERING, Growth.FADING_WAVE):
        return Growth.STEEP
    is_relative = growth in (Growth.POWER, Growth.LOGARITHM) or name in (*_COMPARING, *_CUTTING)
    return Growth.POWER if is_relative or name == "fabs" else None


def turns(outline: Outline, ignored: set[int]) -> Iterator[tuple[Real, Real]]:
    """For each kind of turn, a state that changes there; and a steepness, which is about one over
    the distance to the turn for a sample that is too far away to feel it."""
    graph, numbers, courses = outline.graph, outline.needed(), dict[int, int]()
    for number in numbers:
        node = graph.nodes[number]
        courses[number] = _course(node, [courses.get(each, CURVED) for each in node.operands])
    slopes = None
    for number in numbers:
        node, name = graph.nodes[number], name_of(graph.nodes[number])
        if (growth := _growth(name)) is None or not node.size or number in ignored:
            continue
        own = [courses[each] for each in node.operands if courses[each] != CONSTANT]
        course = CURVED if len(own) > 1 else sum(own)
        if course < (MONOTONE if growth == Growth.STEEP else CURVED):
            continue
        slopes = slopes or _Slopes(outline, numbers)
        u, *others = (Real(graph, each) for each in node.operands)
        slope = slopes.of(u)
        if name in _COMPARING:
            u, slope = u - others[0], slope - slopes.of(others[0])
        size = abs(u) + GENTLE_ARGUMENT if growth == Growth.STEEP else u
        steepness = abs((slope * others[0] if name == "power" else slope) / size)
        if growth == Growth.STEEP:
            yield u > 0, steepness
        if course == CURVED:
            yield slope < 0, u.constant(math.inf) if name in _CUTTING else steepness
