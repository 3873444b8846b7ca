"""Writes products and polynomials in simpler nodes, so that they fuse with what is around them.

Where there is nothing to fuse with they stay, and run as the built-in jobs' own commands.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from gpunum._ir import index_maps
from gpunum._ir import nodes as ir
from gpunum._ir.builder import Builder
from gpunum._ir.nodes import BOOL, CAST, FLOAT64, DType, Node, behind_views
from gpunum._ir.rewrite import Rewrite, Rewriter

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


def _is_in_memory(graph: Builder, number: int) -> bool:
    base = graph.nodes[behind_views(graph.nodes, number)]
    return isinstance(
        base.op, ir.Input | ir.Reduce | ir.Scan | ir.Dot | ir.Pack | ir.Assemble | ir.Slice
    )


def _can_be_stored(graph: Builder, number: int, most: int) -> bool:
    base = graph.nodes[behind_views(graph.nodes, number)]
    return _is_in_memory(graph, number) or (
        base.size <= most and not isinstance(base.op, ir.Scalar)
    )


def _dot(graph: Builder, op: ir.Dot, node: Node) -> int:
    wide = FLOAT64 if node.dtype.kind == "f" else node.dtype
    times, total = ("bitwise_and", "any") if wide == BOOL else ("multiply", "sum")
    products = graph.elementwise(times, wide, *(graph.cast(each, wide) for each in node.operands))
    return graph.add(
        node._replace(op=ir.Reduce(total, (len(node.shape),), wide), operands=(products,))
    )


def _polynomial(graph: Builder, op: ir.Polynomial, node: Node) -> int:
    x, p = node.operands
    places = range(graph.nodes[p].size)
    if (first := op.first_number) is None:
        coefficients = [graph.view(p, (), ((i,),)) for i in places]
    else:
        coefficients = [graph.add(Node(ir.Scalar(first + i), node.dtype, ())) for i in places]
    value = horner(graph.elementwise, node.dtype, coefficients, x, op.compensated)
    return graph.broadcast(value, node.shape)


def _dot_or_command(graph: Builder, op: ir.Dot, node: Node) -> int:
    space = index_maps.broadcast_shapes(*(graph.nodes[each].shape for each in node.operands))
    operands = tuple(_before_cast(graph, each) for each in node.operands)
    if all(_can_be_stored(graph, x, node.size * space[-1] // WORTH_STORING) for x in operands):
        return graph.add(node._replace(operands=operands))
    return _dot(graph, op, node)


def _polynomial_or_command(graph: Rewriter, op: ir.Polynomial, node: Node) -> int:
    points, p = (_before_cast(graph, each) for each in node.operands)
    count = graph.nodes[p].size
    is_alone = node.size >= FEWEST_POINTS and _is_in_memory(graph, points) and graph.is_last()
    if is_alone or (count > MOST_COEFFICIENTS and _can_be_stored(graph, points, node.size)):
        return graph.add(node._replace(operands=(points, graph.pack(p, (count,)))))
    return _polynomial(graph, op, node)


EXPAND_ALL = Rewrite({ir.Dot: _dot, ir.Polynomial: _polynomial}, removes=(ir.Dot, ir.Polynomial))
EXPAND = Rewrite({ir.Dot: _dot_or_command, ir.Polynomial: _polynomial_or_command})
