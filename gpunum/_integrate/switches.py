"""What an integrand's graph tells of it, beyond its values: where it switches, and whether a value
that is not finite came of an overflow."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING

from gpunum._core import C
from gpunum._integrate.turns import turns
from gpunum._ir.nodes import BOOL, FLOAT64, INT64, Elementwise, Reduce, Variable

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from gpunum._integrate.outline import Outline
    from gpunum._ir.builder import Builder
    from gpunum._ir.rewrite import Rewriter

OVERFLOWED = C.GN_OVERFLOWED
SWITCHES = 2048  # that are located in one integral, besides the knots of its tables
MOST_KNOTS = 100_000
TURN_WEIGHT = 2.0**-30  # kernels/portable/switches.h tells turns from switches by their size

_OWN_STATE = {"less", "less_equal", "greater", "greater_equal", "signbit"}
_OWN_STATE |= {"floor", "ceil", "trunc", "rint", "floor_divide", "sign"}
_ORDER_OF_TWO = {"equal", "not_equal", "maximum", "minimum", "fmax", "fmin"}
_SIGN_OF = {"absolute": 0, "fabs": 0, "heaviside": 0, "copysign": 1}
_GROWING = {"exp", "exp2", "expm1", "special.expm1", "sinh", "cosh", "gamma", "i0", "erfcx"}
_GROWING |= {"power", "float_power", "square", "multiply"}


def _states(graph: Builder, number: int) -> Iterator[int]:
    """Nodes that change where this one switches."""
    op, dtype, _, operands = graph.nodes[number]
    source = graph.nodes[operands[0]].dtype
    name = op.name if isinstance(op, Elementwise) and source.kind == "f" else None

    def is_negative(operand: int) -> int:
        return graph.elementwise("less", BOOL, operand, graph.constant(0, source))

    if name in _OWN_STATE or (name == "cast" and dtype.kind in "iu"):
        yield number
    elif name in _ORDER_OF_TWO:
        yield graph.elementwise("less", BOOL, *operands)
    elif name in _SIGN_OF:
        yield is_negative(operands[_SIGN_OF[name]])
    elif name in ("remainder", "fmod"):
        yield graph.elementwise("floor_divide", source, *operands)
    elif name == "interp":
        x, knots, _, count = operands
        yield graph.elementwise("search", INT64, x, knots, count, graph.constant(1, BOOL))


def _reduced(graph: Builder, name: str, number: int) -> int:
    node = graph.nodes[number]
    how = Reduce(name, tuple(range(len(node.shape))), node.dtype)
    return graph.add(node._replace(op=how, shape=(), operands=(number,))) if node.shape else number


def _weighted(graph: Builder, states: Iterable[int], scale: float) -> Iterator[int]:
    for place, state in enumerate(states):
        # No few of these weights add up to another.
        weight = graph.constant(scale * (place + 1.1) ** 0.37, FLOAT64)
        total = _reduced(graph, "sum", graph.cast(state, FLOAT64))
        yield graph.elementwise("multiply", FLOAT64, total, weight)


def _joined(graph: Builder, name: str, terms: Iterable[int]) -> int:
    return reduce(lambda a, b: graph.elementwise(name, FLOAT64, a, b), terms)


def _steepest(graph: Builder, steepnesses: Iterable[int]) -> int:
    """A NaN counts as zero."""
    zero = graph.constant(0, FLOAT64)
    numbers = (graph.elementwise("fmax", FLOAT64, each, zero) for each in steepnesses)
    return _joined(graph, "fmax", (_reduced(graph, "max", each) for each in numbers))


def _depending_on(graph: Builder, variable: int) -> set[int]:
    found: set[int] = set()
    for number, (op, _, _, operands) in enumerate(graph.nodes):
        if (isinstance(op, Variable) and op.number == variable) or not found.isdisjoint(operands):
            found.add(number)
    return found


def signature(graph: Rewriter, outline: Outline, has_window: bool) -> tuple[list[int], int]:
    """The outputs that follow the integrand's, and how many switches to allow for. The first
    changes at each switch, and very little at each turn. If there are turns, the second is the
    steepness."""
    varying = _depending_on(graph, 0)
    computed = [n for n in sorted(varying) if graph.nodes[n].operands and graph.nodes[n].size]
    states = dict.fromkeys(state for number in computed for state in _states(graph, number))
    searches = [graph.nodes[x] for x in states if graph.nodes[x].op == Elementwise("search")]
    knots = sum(x.size * graph.nodes[graph.nodes[x.operands[1]].operands[0]].size for x in searches)
    terms, steepest = list(_weighted(graph, states, 1)), []
    if found := list(turns(outline, _depending_on(outline.graph, 1) if has_window else set())):
        own = graph.add_all(outline.graph.nodes, {})
        terms += _weighted(graph, dict.fromkeys(own[x.number] for x, _ in found), TURN_WEIGHT)
        steepest = [_steepest(graph, dict.fromkeys(own[x.number] for _, x in found))]
    if not terms:
        return [], 0
    return [_joined(graph, "add", terms), *steepest], SWITCHES + min(knots, MOST_KNOTS)


def any_overflow(graph: Builder) -> int:
    """Whether an operation on finite numbers has given an infinity."""
    found = graph.constant(0, BOOL)
    for number, (op, dtype, _, operands) in enumerate(list(graph.nodes)):
        if isinstance(op, Elementwise) and op.name in _GROWING and dtype.kind in "fc":
            own = graph.elementwise("isinf", BOOL, number)
            for each in operands:
                own = graph.elementwise(
                    "logical_and", BOOL, own, graph.elementwise("isfinite", BOOL, each)
                )
            found = graph.elementwise("logical_or", BOOL, found, _reduced(graph, "any", own))
    return found


def marked(graph: Builder, value: int, overflows: int) -> int:
    is_lost = graph.elementwise("logical_not", BOOL, graph.elementwise("isfinite", BOOL, value))
    is_marked = graph.elementwise("logical_and", BOOL, is_lost, overflows)
    return graph.elementwise(
        "where", FLOAT64, is_marked, graph.constant(OVERFLOWED, FLOAT64), value
    )
