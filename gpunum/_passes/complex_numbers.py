"""Writes each operation on complex numbers as operations on their parts.

A complex node that is left is an array in memory, or pairs two parts on their way there.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gpunum._ir.builder import Builder
from gpunum._ir.nodes import (
    BOOL,
    CAST,
    INT64,
    Elementwise,
    Input,
    Iota,
    Node,
    Pairs,
    View,
    part_dtype,
)
from gpunum._passes.complex_functions import FUNCTIONS, Complex, Real, choose

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    Rules = Mapping[str, Callable[..., Any]]

_PAIRED = Elementwise("complex")


def _part(graph: Builder, number: int, which: int) -> int:
    op, dtype, shape, operands = graph.nodes[number]
    if op == _PAIRED:
        return graph.broadcast(operands[which], shape)
    if isinstance(op, View) and graph.nodes[operands[0]].op == _PAIRED:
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


def _elementwise(graph: Builder, node: Node, name: str, functions: Rules) -> int:
    operands = [_operand(graph, each) for each in node.operands]
    made = _cast(operands[0], node) if node.op == CAST else functions[name](*operands)
    if isinstance(made, Real):
        return graph.broadcast(made.number, node.shape)
    paired = graph.elementwise("complex", node.dtype, made.real.number, made.imag.number)
    return graph.broadcast(paired, node.shape)


def _pairs(graph: Builder, node: Node) -> int:
    whole = graph.as_input(node.operands[0])
    op, _, shape, _ = graph.nodes[whole]
    if isinstance(op, Input):
        strides = (*op.strides, node.dtype.itemsize)
        return graph.add(Node(Input(op.array, op.offset, strides), node.dtype, node.shape))
    rank = len(shape)
    spread = tuple(
        (0, *(int(a == axis and n > 1) for a in range(rank + 1))) for axis, n in enumerate(shape)
    )
    real, imag = (
        Real(graph, graph.view(_part(graph, whole, which), (*shape, 1), spread)) for which in (0, 1)
    )
    is_imag = Real(graph, graph.add(Node(Iota(), INT64, (2,)))).cast(BOOL)
    return choose(is_imag, imag, real).number


def in_parts(nodes: list[Node], functions: Rules = FUNCTIONS) -> list[Node]:
    if not any(node.dtype.kind == "c" for node in nodes):
        return nodes
    graph = Builder()
    numbers: list[int] = []
    for given in nodes:
        node = given._replace(operands=tuple(numbers[each] for each in given.operands))
        kinds = [node.dtype.kind, *(graph.nodes[each].dtype.kind for each in node.operands)]
        if isinstance(node.op, Elementwise) and "c" in kinds:
            numbers.append(_elementwise(graph, node, node.op.name, functions))
        elif isinstance(node.op, Pairs):
            numbers.append(_pairs(graph, node))
        elif isinstance(node.op, View):
            numbers.append(graph.view(node.operands[0], node.shape, node.op.index_map))
        else:
            numbers.append(graph.add(node))
    return graph.nodes
