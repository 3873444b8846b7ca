"""What an integrand's graph tells of it, beyond its values: where it switches, and whether a value
that is not finite came of an overflow."""

from __future__ import annotations

import sys
from functools import reduce
from typing import TYPE_CHECKING

from gpunum._graph.nodes import BOOL, FLOAT64, INT64, Elementwise, Reduce, Variable, View

if TYPE_CHECKING:
    from collections.abc import Iterator

    from gpunum._graph.builder import Builder
    from gpunum._graph.nodes import Node

OVERFLOWED = -sys.float_info.max  # as in kernels/portable/measure.h
SWITCHES = 2048  # that are located in one integral, besides the knots of its tables
MOST_KNOTS = 100_000

_OWN_STATE = {"less", "less_equal", "greater", "greater_equal", "signbit"}
_OWN_STATE |= {"floor", "ceil", "trunc", "rint", "floor_divide", "sign"}
_ORDER_OF_TWO = {"equal", "not_equal", "maximum", "minimum", "fmax", "fmin"}
_SIGN_OF = {"absolute": 0, "fabs": 0, "heaviside": 0, "copysign": 1}
_GROWING = {"exp", "exp2", "expm1", "special.expm1", "sinh", "cosh", "gamma", "i0", "erfcx"}
_GROWING |= {"power", "float_power", "square", "multiply"}
CONSTANT, STRAIGHT, CURVED = range(3)


def _bends(nodes: list[Node]) -> list[int]:
    """How each node depends on the point, which is the first variable."""
    bends: list[int] = []
    for op, _, _, operands in nodes:
        own = [bends[each] for each in operands]
        name = op.name if isinstance(op, Elementwise) else None
        is_linear = (
            isinstance(op, View)
            or name in ("add", "subtract", "negative", "cast")
            or (name == "multiply" and min(own) == CONSTANT)
            or (name == "divide" and own[1] == CONSTANT)
        )
        if isinstance(op, Variable):
            bends.append(STRAIGHT if op.number == 0 else CONSTANT)
        else:
            bends.append(max(own) if is_linear else CURVED * any(own))
    return bends


def _is_square(name: str | None, operands: tuple[int, ...]) -> bool:
    return name == "square" or (name == "multiply" and operands[0] == operands[1])


def _has_a_root_to_find(nodes: list[Node], bends: list[int], base: int) -> bool:
    """The square of a straight line has a peak or a dip where the line crosses zero. But zero
    itself is always an edge."""
    while (op := nodes[base].op) != Elementwise("add") and op != Elementwise("subtract"):
        if bends[base] != STRAIGHT or isinstance(op, Variable):
            return False
        base = max(nodes[base].operands, key=bends.__getitem__)
    return bends[base] == STRAIGHT


def _states(graph: Builder, bends: list[int], number: int) -> Iterator[int]:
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
    elif _is_square(name, operands) and _has_a_root_to_find(graph.nodes, bends, operands[0]):
        yield is_negative(operands[0])


def _reduced(graph: Builder, name: str, number: int) -> int:
    node = graph.nodes[number]
    how = Reduce(name, tuple(range(len(node.shape))), node.dtype)
    return graph.add(node._replace(op=how, shape=(), operands=(number,))) if node.shape else number


def signature(graph: Builder) -> tuple[int, int] | None:
    """A float that changes at each switch, and how many switches to allow for; or None."""
    bends = _bends(graph.nodes)
    varying = [n for n, node in enumerate(graph.nodes) if bends[n] and node.operands and node.size]
    states = dict.fromkeys(state for number in varying for state in _states(graph, bends, number))
    terms, knots = [], 0
    for place, state in enumerate(states):
        op, _, _, operands = node = graph.nodes[state]
        if op == Elementwise("search"):
            knots += node.size * graph.nodes[graph.nodes[operands[1]].operands[0]].size
        # No few of these weights add up to another.
        weight = graph.constant((place + 1.1) ** 0.37, FLOAT64)
        total = _reduced(graph, "sum", graph.cast(state, FLOAT64))
        terms.append(graph.elementwise("multiply", FLOAT64, total, weight))
    if not terms:
        return None
    total = reduce(lambda a, b: graph.elementwise("add", FLOAT64, a, b), terms)
    return total, SWITCHES + min(knots, MOST_KNOTS)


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
