"""Writes products and polynomials in simpler nodes, so that they fuse with what is around them.

Where there is nothing to fuse with they stay, and run as the built-in jobs' own commands.
"""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from gpunum._ir import index_maps
from gpunum._ir.builder import Builder
from gpunum._ir.nodes import (
    BOOL,
    CAST,
    FLOAT64,
    Assemble,
    Dot,
    Input,
    Node,
    Pack,
    Polynomial,
    Reduce,
    Result,
    Scalar,
    Scan,
    Slice,
    View,
)

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from gpunum._ir.nodes import DType

_T = TypeVar("_T")

WORTH_STORING = 16  # a computed operand of a product that is read this many times
FEWEST_POINTS = 4096  # below this, to hand a polynomial its coefficients costs more than it saves
MOST_COEFFICIENTS = 200  # that are written out in a kernel


def horner(
    apply: Callable[..., _T], dtype: DType, coefficients: Iterable[_T], x: _T, compensated: bool
) -> _T:
    """It rounds as kernels/portable/polyval.h does. `apply` takes a name, a dtype and operands."""
    value, *others = coefficients
    if not compensated or not others:
        for coefficient in others:
            value = apply("multiply_add", dtype, value, x, coefficient)
        return value

    def op(name: str, *operands: _T) -> _T:
        return apply(name, dtype, *operands)

    correction = op("cast", apply("less", BOOL, x, x))  # zero, whatever x is
    for coefficient in others:
        product = op("multiply", value, x)
        product_error = op("multiply_add", value, x, op("negative", product))
        value = op("add", product, coefficient)
        from_coefficient = op("subtract", value, product)
        sum_error = op(
            "add",
            op("subtract", product, op("subtract", value, from_coefficient)),
            op("subtract", coefficient, from_coefficient),
        )
        correction = op("multiply_add", correction, x, op("add", product_error, sum_error))
    return op("where", apply("isfinite", BOOL, correction), op("add", value, correction), value)


def _before_cast(graph: Builder, number: int) -> int:
    """A command converts its own operands, within their kind."""
    node = graph.nodes[number]
    if node.op == CAST and np.can_cast(
        graph.nodes[node.operands[0]].dtype, node.dtype, "same_kind"
    ):
        return node.operands[0]
    return number


def behind_views(nodes: Sequence[Node], number: int) -> int:
    return nodes[number].operands[0] if isinstance(nodes[number].op, View) else number


def _is_in_memory(graph: Builder, number: int) -> bool:
    base = graph.nodes[behind_views(graph.nodes, number)]
    return isinstance(base.op, Input | Reduce | Scan | Dot | Pack | Assemble | Slice)


def _can_be_stored(graph: Builder, number: int, most: int) -> bool:
    base = graph.nodes[behind_views(graph.nodes, number)]
    return _is_in_memory(graph, number) or (base.size <= most and not isinstance(base.op, Scalar))


def _dot(graph: Builder, node: Node, as_command: bool) -> int:
    a, b = node.operands
    space = index_maps.broadcast_shapes(graph.nodes[a].shape, graph.nodes[b].shape)
    operands = (_before_cast(graph, a), _before_cast(graph, b))
    most = node.size * space[-1] // WORTH_STORING
    if as_command and all(_can_be_stored(graph, each, most) for each in operands):
        return graph.add(node._replace(operands=operands))
    wide = FLOAT64 if node.dtype.kind == "f" else node.dtype
    times, total = ("bitwise_and", "any") if wide == BOOL else ("multiply", "sum")
    products = graph.elementwise(times, wide, graph.cast(a, wide), graph.cast(b, wide))
    return graph.add(
        Node(Reduce(total, (len(space) - 1,), wide), node.dtype, node.shape, (products,))
    )


def _polynomial(graph: Builder, node: Node, as_command: bool, is_last: bool) -> int:
    assert isinstance(node.op, Polynomial)
    x, p = node.operands
    (count,) = graph.nodes[p].shape
    points = _before_cast(graph, x)
    is_alone = is_last and node.size >= FEWEST_POINTS and _is_in_memory(graph, points)
    is_long = count > MOST_COEFFICIENTS and _can_be_stored(graph, points, node.size)
    if as_command and (is_alone or is_long):
        stored = graph.pack(_before_cast(graph, p), (count,))
        return graph.add(node._replace(operands=(points, stored)))
    if (first := node.op.first_number) is None:
        coefficients = [graph.view(p, (), ((i,),)) for i in range(count)]
    else:
        coefficients = [graph.add(Node(Scalar(first + i), node.dtype, ())) for i in range(count)]
    value = horner(graph.elementwise, node.dtype, coefficients, x, node.op.compensated)
    return graph.broadcast(value, node.shape)


def expand(nodes: list[Node], keep_commands: bool) -> list[Node]:
    if not any(isinstance(node.op, Dot | Polynomial) for node in nodes):
        return nodes
    readers = Counter(
        operand for node in nodes if not isinstance(node.op, Result) for operand in node.operands
    )
    graph = Builder()
    numbers: list[int] = []
    for old, given in enumerate(nodes):
        node = given._replace(operands=tuple(numbers[each] for each in given.operands))
        if isinstance(node.op, Dot):
            numbers.append(_dot(graph, node, keep_commands))
        elif isinstance(node.op, Polynomial):
            numbers.append(_polynomial(graph, node, keep_commands, not readers[old]))
        elif isinstance(node.op, View):
            numbers.append(graph.view(node.operands[0], node.shape, node.op.index_map))
        else:
            numbers.append(graph.add(node))
    return graph.nodes
