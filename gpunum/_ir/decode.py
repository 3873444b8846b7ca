"""From the words that csrc/record/ recorded to a graph.

The tracer describes a view as NumPy does, by strides through memory. Here it becomes a map of
indices, which lets a pass compute the elements instead of reading them.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gpunum import _core
from gpunum._core import C
from gpunum._ir import index_maps
from gpunum._ir import nodes as ir
from gpunum._ir.builder import Builder
from gpunum._ir.index_maps import Shape
from gpunum._ir.nodes import DType, Node, Op
from gpunum._ir.operations import OPERATIONS
from gpunum._ir.regions import Region

_Entry = tuple[int, int, DType, Shape, Shape, int, Shape]
_BY_NUMBER = [ir.Elementwise(name) for name in OPERATIONS]


def _input(graph: Builder, dtype: DType, shape: Shape, array: int, added: Shape) -> int:
    """Where the function broadcast it, and not its caller, that is a view of its own."""
    offset, repeats, strides = added[0], added[1], added[2:]
    own = tuple(
        n if stride or repeats else min(n, 1) for n, stride in zip(shape, strides, strict=True)
    )
    return graph.broadcast(graph.add(Node(ir.Input(array, offset, strides), dtype, own)), shape)


def _view(graph: Builder, base: int, shape: Shape, offset: int, added: Shape) -> int:
    strides, order = added[: len(shape)], added[len(shape) :]
    node = graph.nodes[base]
    index_map = index_maps.map_of_strides(node.shape, node.packed(order), offset, shape, strides)
    if index_map is not None:
        return graph.view(base, shape, index_map)
    # It merges axes. If it takes all elements in the order in which they lie, they are stored in
    # its shape, so that a result needs no second pass.
    as_it_lies = tuple(node.shape[axis] for axis in order)
    in_order = graph.view(base, as_it_lies, index_maps.transpose_map(node.shape, order))
    own_order = index_maps.memory_order(shape, strides)
    for lengths in (tuple(shape[axis] for axis in own_order), (node.size,)):
        packed = node._replace(shape=lengths).packed()
        if math.prod(lengths) == node.size:
            index_map = index_maps.map_of_strides(lengths, packed, offset, shape, strides)
        if index_map is not None:
            return graph.view(graph.pack(in_order, lengths), shape, index_map)
    raise AssertionError("every view of packed memory is a view of its one axis")


def _moved_by(graph: Builder, operands: Shape) -> int | None:
    """The number among these operands, if there is one."""
    ops = [graph.nodes[each].op for each in operands]
    return next((op.number for op in ops if isinstance(op, ir.Scalar)), None)


def _update(graph: Builder, operands: Shape, offset: int, added: Shape) -> int:
    base = graph.nodes[operands[0]]
    order, layout = added[: len(base.shape)], added[len(base.shape) :]
    rank = len(layout) // 2
    region = Region(offset, layout[:rank], layout[rank:], _moved_by(graph, operands[2:]))
    return graph.add(Node(ir.Update(region, order), base.dtype, base.shape, operands[:2]))


def _result(number: int, strides: Shape, detail: int) -> ir.Result:
    result = ir.Result(number, strides, detail == C.GNTR_GIVEN, detail >= C.GNTR_KEPT)
    array, spares = divmod(detail - C.GNTR_OVERWRITING, 2)
    return result if array < 0 else replace(result, overwrites=array, spares_rest=bool(spares))


def _live(recorded: list[_Entry], details: tuple[Op, ...], kept: type | None) -> list[_Entry]:
    """Those that a result or a check depends on."""
    needed: set[int] = set()
    live = []
    for entry in reversed(recorded):
        start, kind, _, _, operands, detail, _ = entry
        op = details[detail] if kind == C.GNTR_OTHER else None
        is_check = isinstance(op, ir.Reduce) and op.failure is not None
        if start in needed or kind == C.GNTR_RESULT or is_check or type(op) is kept:
            needed.update(operands)
            live.append(entry)
    return live[::-1]


def decode(words: bytes, details: tuple[Op, ...], kept: type | None = None) -> list[Node]:
    """The graph ends with its results. Nodes of the kind `kept` stay, though nothing needs them."""
    graph = Builder()
    numbers: dict[int, int] = {}
    results: list[Node] = []
    live = _live(_core.decode(words), details, kept)
    for start, kind, dtype, shape, given, detail, added in live:
        operands = tuple([numbers[each] for each in given])
        if kind == C.GNTR_ELEMENTWISE:
            numbers[start] = graph.add(Node(_BY_NUMBER[detail], dtype, shape, operands))
        elif kind == C.GNTR_SCALAR:
            numbers[start] = graph.add(Node(ir.Scalar(detail), dtype, ()))
        elif kind == C.GNTR_INPUT:
            numbers[start] = _input(graph, dtype, shape, detail, added)
        elif kind == C.GNTR_CAST:
            numbers[start] = graph.cast(operands[0], dtype)
        elif kind == C.GNTR_PART:
            numbers[start] = graph.elementwise(("real", "imag")[detail - 1], dtype, *operands)
        elif kind == C.GNTR_VIEW:
            numbers[start] = _view(graph, operands[0], shape, detail, added)
        elif kind == C.GNTR_RESULT:
            fitted = graph.broadcast(graph.cast(operands[0], dtype), shape)
            results.append(Node(_result(len(results), added, detail), dtype, shape, (fitted,)))
        elif kind == C.GNTR_SLICE:
            region = Region(detail, shape, added[: len(shape)], _moved_by(graph, operands[1:]))
            moving = ir.Slice(region, added[len(shape) :])
            numbers[start] = graph.add(Node(moving, dtype, shape, operands[:1]))
        elif kind == C.GNTR_UPDATE:
            numbers[start] = _update(graph, operands, detail, added)
        elif isinstance(op := details[detail], ir.Roll):
            numbers[start] = graph.roll(operands[0], op.shifts)
        else:
            numbers[start] = graph.add(Node(op, dtype, shape, operands))
    return graph.nodes + results


def numbers_of(nodes: list[Node], bits: NDArray[np.uint64]) -> dict[int, np.generic]:
    """For each of the trace's numbers that the graph uses, a NumPy scalar."""
    return {
        op.number: np.frombuffer(bits, dtype, 1, op.number * bits.itemsize)[0]
        for op, dtype, _, _ in nodes
        if isinstance(op, ir.Scalar)
    }
