"""Lowers gathers to reads at a table's address, and scatters to writes whose order is of no
account. Sums of floats become sums of integers, so that every run gives the same bits."""

from __future__ import annotations

import math

import numpy as np

from gpunum._ir import nodes as ir
from gpunum._ir.builder import Builder, Real, call, choose
from gpunum._ir.nodes import BOOL, FLOAT64, INT64, UINT64, DType, Node, ScatterOp, part_dtype
from gpunum._ir.rewrite import Rewrite
from gpunum._passes.complex_numbers import part_of


def _read(graph: Builder, table: int, positions: int) -> int:
    """A table of complex numbers is read as one of their parts."""
    packed = graph.nodes[table]._replace(op=ir.Pack(is_table=True), operands=(table,))
    dtype = part_dtype(packed.dtype)
    at = Real(graph, positions)
    places = [at] if dtype == packed.dtype else [2 * at, 2 * at + 1]
    address = graph.add(Node(ir.Address(), UINT64, (), (graph.add(packed),)))
    rest = graph.constant(len(places) * packed.size, INT64), graph.constant(0, dtype)
    parts = [graph.elementwise("gather", dtype, each.number, address, *rest) for each in places]
    return parts[0] if len(parts) == 1 else graph.elementwise("complex", packed.dtype, *parts)


def _from_zeros(how: ScatterOp, dtype: DType, node: Node, values: Real) -> Real:
    """All share their zeros, which keeps a loop's scatters in their order."""
    graph = values.graph
    zeros = graph.broadcast(graph.constant(0, dtype), node.shape)
    op = ir.IndexedWrite(tuple(range(len(node.shape))), (), has_base=True, how=how)
    operands = zeros, node.operands[0], values.number
    return Real(graph, graph.add(Node(op, dtype, node.shape, operands)))


def _integer_totals(node: Node, values: Real) -> Real:
    values = values if values.dtype == BOOL else values.cast(INT64)
    return _from_zeros(ScatterOp.ADD, INT64, node, values)


def _float_totals(node: Node, values: Real) -> Real:
    """Integers add up alike in any order. So each value is written as two of them, in units that
    suit the largest value with its position, and that leave room for all values to go there."""
    graph = values.graph
    bits = min(62 - graph.nodes[values.number].size.bit_length(), 52)
    sizes = call("fmin", call("absolute", values), math.inf)
    largest = _from_zeros(ScatterOp.RAISE, FLOAT64, node, sizes)
    exponent = Real(graph, graph.elementwise("frexp'", np.dtype(np.int32), largest.number))
    exponent = call("maximum", exponent - bits, -1074)
    power = graph.elementwise("ldexp", FLOAT64, graph.constant(1, FLOAT64), exponent.number)
    units = choose(call("isinf", largest), math.inf, Real(graph, power))
    own_units = Real(graph, _read(graph, units.number, node.operands[0]))
    scaled = values / own_units
    whole = call("rint", scaled)
    # Beside an infinity or a NaN, the two count what is not below +inf and not above -inf.
    is_finite = call("isfinite", own_units)
    high = _integer_totals(node, choose(is_finite, whole, (~(values < math.inf)).cast(FLOAT64)))
    rest = call("rint", (scaled - whole) * 2.0**bits)
    low = _integer_totals(node, choose(is_finite, rest, (~(values > -math.inf)).cast(FLOAT64)))
    infinity = units.constant(math.inf)
    infinite = choose(high > 0, infinity, 0) - choose(low > 0, infinity, 0)
    finite = (high.cast(FLOAT64) + low.cast(FLOAT64) * 2.0**-bits) * units
    return choose(call("isinf", units), infinite, finite)


def _scatter(graph: Builder, op: ir.Scatter, node: Node) -> int:
    *bases, positions, values = node.operands
    if node.dtype.kind == "c":
        parts = []
        for which in (0, 1):
            *own_bases, own = (part_of(graph, each, which) for each in (*bases, values))
            part = Node(op, part_dtype(node.dtype), node.shape, (*own_bases, positions, own))
            parts.append(_scatter(graph, op, part))
        return graph.elementwise("complex", node.dtype, *parts)
    if op.how != ScatterOp.ADD:
        return graph.add(node._replace(op=ir.IndexedWrite(op.order, (), bool(bases), how=op.how)))
    if not node.size or not graph.nodes[positions].size:
        return graph.broadcast(graph.constant(0, node.dtype), node.shape)
    if node.dtype == INT64:
        return _integer_totals(node, Real(graph, values)).number
    return _float_totals(node, Real(graph, values).cast(FLOAT64)).number


INDIRECT = Rewrite(
    {ir.Gather: lambda graph, _, node: _read(graph, *node.operands), ir.Scatter: _scatter},
    removes=(ir.Gather, ir.Scatter),
)
