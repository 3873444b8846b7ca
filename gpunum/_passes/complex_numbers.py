"""Writes each operation on complex numbers as operations on their parts.

A complex node that is left is an array in memory, or pairs two parts on their way there.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from gpunum._ir import index_maps
from gpunum._ir import nodes as ir
from gpunum._ir.builder import Builder, Real, choose
from gpunum._ir.nodes import BOOL, CAST, INT64, Node, part_dtype
from gpunum._ir.rewrite import Rewrite
from gpunum._ir.verify import COMPLEX_ARITHMETIC
from gpunum._passes.complex_functions import FUNCTIONS, Complex

Functions = Mapping[str, Callable[..., Real | Complex]]
_PAIRED = ir.Elementwise("complex")


def part_of(graph: Builder, number: int, which: int) -> int:
    """That of an input is an input, so that the other part is not read."""
    op, dtype, shape, _ = graph.nodes[graph.as_input(number)]
    if not isinstance(op, ir.Input):
        return _part(graph, number, which)
    own = ir.Input(op.array, op.offset + which * dtype.itemsize // 2, op.strides)
    return graph.add(Node(own, part_dtype(dtype), shape))


def _part(graph: Builder, number: int, which: int) -> int:
    op, dtype, shape, operands = graph.nodes[number]
    if op == _PAIRED:
        return graph.broadcast(operands[which], shape)
    if isinstance(op, ir.View) and graph.nodes[operands[0]].op == _PAIRED:
        return graph.view(_part(graph, operands[0], which), shape, op.index_map)
    return graph.elementwise(("real", "imag")[which], part_dtype(dtype), number)


def _operand(graph: Builder, number: int) -> Real | Complex:
    node = graph.nodes[number]
    if node.dtype.kind != "c":
        return Real(graph, number)
    if node.op == _PAIRED:  # a part that is one number stays so
        return Complex(*(Real(graph, each) for each in node.operands))
    return Complex(*(Real(graph, _part(graph, number, which)) for which in (0, 1)))


def _cast(value: Real | Complex, node: Node) -> Real | Complex:
    dtype = part_dtype(node.dtype)
    if isinstance(value, Real):
        return Complex(value.cast(dtype), value.cast(dtype).constant(0))
    if node.dtype.kind == "c":
        return Complex(value.real.cast(dtype), value.imag.cast(dtype))
    if dtype == BOOL:
        return value.real.cast(BOOL) | value.imag.cast(BOOL)
    return value.real.cast(dtype)


def _elementwise(
    functions: Functions, graph: Builder, op: ir.Elementwise, node: Node
) -> int | None:
    if node.dtype.kind != "c" and all(graph.nodes[x].dtype.kind != "c" for x in node.operands):
        return None
    operands = [_operand(graph, each) for each in node.operands]
    made = _cast(operands[0], node) if op == CAST else functions[op.name](*operands)
    if isinstance(made, Real):
        return graph.broadcast(made.number, node.shape)
    paired = graph.elementwise("complex", node.dtype, made.real.number, made.imag.number)
    return graph.broadcast(paired, node.shape)


def _pairs(graph: Builder, _op: ir.Pairs, node: Node) -> int:
    whole = graph.as_input(node.operands[0])
    op, _, shape, _ = graph.nodes[whole]
    if isinstance(op, ir.Input):
        strides = (*op.strides, node.dtype.itemsize)
        return graph.add(Node(ir.Input(op.array, op.offset, strides), node.dtype, node.shape))
    spread = index_maps.identity((*shape, 1))[:-1]
    real, imag = (
        Real(graph, graph.view(_part(graph, whole, which), (*shape, 1), spread)) for which in (0, 1)
    )
    is_imag = Real(graph, graph.add(Node(ir.Iota(), INT64, (2,)))).cast(BOOL)
    return choose(is_imag, imag, real).number


def in_parts(functions: Functions = FUNCTIONS) -> Rewrite:
    return Rewrite(
        {ir.Elementwise: partial(_elementwise, functions), ir.Pairs: _pairs},
        removes=(COMPLEX_ARITHMETIC, ir.Pairs),
        is_needed=lambda nodes: any(node.dtype.kind == "c" for node in nodes),
    )
