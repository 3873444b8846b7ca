"""Builds a graph in which equal nodes are one, and no node merely passes its operand on."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

import numpy as np

from gpunum._ir import index_maps
from gpunum._ir import nodes as ir
from gpunum._ir.index_maps import IndexMap, Shape
from gpunum._ir.nodes import BOOL, CAST, DType, Node, behind_views

_TESTS = {"less", "less_equal", "greater", "equal", "not_equal", "isnan", "isinf", "isfinite"}


class Builder:
    """Each method returns the number of a node."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._numbers: dict[Node, int] = {}

    def add(self, node: Node) -> int:
        number = self._numbers.setdefault(node, len(self.nodes))
        if number == len(self.nodes):
            self.nodes.append(node)
        return number

    def constant(self, value: float, dtype: DType) -> int:
        bits = int.from_bytes(np.array(value, dtype).tobytes(), "little", signed=True)
        return self.add(Node(ir.Constant(-1, bits), dtype, ()))

    def elementwise(self, name: str, dtype: DType, *operands: int) -> int:
        shape = reduce(index_maps.broadcast_shapes, [self.nodes[each].shape for each in operands])
        return self.add(Node(ir.Elementwise(name), dtype, shape, operands))

    def cast(self, operand: int, dtype: DType) -> int:
        node = self.nodes[operand]
        return (
            operand if node.dtype == dtype else self.add(Node(CAST, dtype, node.shape, (operand,)))
        )

    def view(self, operand: int, shape: Shape, index_map: IndexMap) -> int:
        base = self.nodes[operand]
        if isinstance(base.op, ir.View):
            index_map = index_maps.compose(base.op.index_map, index_map, len(shape))
            return self.view(base.operands[0], shape, index_map)
        if shape == base.shape and index_map == index_maps.identity(shape):
            return operand
        return self.add(Node(ir.View(index_map), base.dtype, shape, (operand,)))

    def broadcast(self, operand: int, shape: Shape) -> int:
        return self.view(operand, shape, index_maps.broadcast_map(self.nodes[operand].shape, shape))

    def as_input(self, operand: int) -> int:
        """An input in place of a view of one; and any other node as it is."""
        node = self.nodes[operand]
        source = self.nodes[behind_views(self.nodes, operand)].op
        if not isinstance(node.op, ir.View) or not isinstance(source, ir.Input):
            return operand
        offset, *strides = index_maps.combine(
            source.strides, node.op.index_map, len(node.shape), source.offset
        )
        return self.add(
            Node(ir.Input(source.array, offset, tuple(strides)), node.dtype, node.shape)
        )

    def pack(self, operand: int, shape: Shape) -> int:
        """The operand's elements in C order, in that shape."""
        operand = self.as_input(operand)
        node = self.nodes[operand]
        if isinstance(node.op, ir.Input):
            lengths, merged = index_maps.merge_axes(node.shape, node.op.strides)
            strides = index_maps.reshaped_strides(lengths, merged, shape)
            # In another order, a reduction would add the elements up differently from a copy's.
            in_c_order = index_maps.memory_order(lengths, merged) == tuple(range(len(lengths)))
            if strides is not None and in_c_order:
                return self.add(
                    Node(ir.Input(node.op.array, node.op.offset, strides), node.dtype, shape)
                )
        return self.add(Node(ir.Pack(), node.dtype, shape, (operand,)))

    def stored(self, operand: int, order: Shape) -> int:
        """A copy that lies packed in that order."""
        node = self.nodes[operand]
        op = ir.Assemble(order, (node.everything(node.packed(order)),), has_base=False)
        return self.add(node._replace(op=op, operands=(operand,)))

    def laid_out(self, operand: int, order: Shape) -> int:
        """The same, or the operand if it lies so already."""
        node = self.nodes[operand]
        if isinstance(op := node.op, ir.Input):
            lies_so = (op.offset, op.strides) == (0, node.everything(node.packed(order)).strides)
        else:
            lies_so = isinstance(op, ir.Assemble) and op.order == order
        return operand if lies_so else self.stored(operand, order)

    def roll(self, operand: int, shifts: Shape) -> int:
        node = self.nodes[operand]
        if isinstance(node.op, ir.Roll):
            both = tuple(map(sum, zip(shifts, node.op.shifts, strict=True)))
            return self.roll(node.operands[0], both)
        within = tuple(shift % max(n, 1) for shift, n in zip(shifts, node.shape, strict=True))
        if not any(within):
            return operand
        return self.add(Node(ir.Roll(within), node.dtype, node.shape, (self.as_input(operand),)))


def _operator(name: str, is_reflected: bool = False) -> Callable[..., Real]:
    def method(self: Real, *others: Real | float) -> Real:
        operands = (self, *others)
        return call(name, *(operands[::-1] if is_reflected else operands))

    return method


class Real:
    """A node, with operators that add more."""

    def __init__(self, graph: Builder, number: int) -> None:
        self.graph = graph
        self.number = number
        self.dtype = graph.nodes[number].dtype

    def constant(self, value: float) -> Real:
        return Real(self.graph, self.graph.constant(value, self.dtype))

    def cast(self, dtype: DType) -> Real:
        return Real(self.graph, self.graph.cast(self.number, dtype))

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __lt__, __le__, __gt__ = _operator("less"), _operator("less_equal"), _operator("greater")
    __and__: Callable[..., Real] = _operator("logical_and")
    __or__: Callable[..., Real] = _operator("logical_or")
    __neg__, __abs__, __invert__ = (
        _operator("negative"),
        _operator("fabs"),
        _operator("logical_not"),
    )
    equals = _operator("equal")


def call(name: str, *given: Real | float) -> Real:
    like = next(each for each in reversed(given) if isinstance(each, Real))
    operands = [each if isinstance(each, Real) else like.constant(each) for each in given]
    dtype = BOOL if name in _TESTS else like.dtype
    return Real(like.graph, like.graph.elementwise(name, dtype, *(x.number for x in operands)))


def choose(condition: Real, if_true: Real | float, if_false: Real | float) -> Real:
    return call("where", condition, if_true, if_false)
