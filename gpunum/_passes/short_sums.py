"""Computes a sum along a short axis in line, where storing it would take as much room as all that
it is made from. That is the usual way to write the distances between N points."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING

from gpunum._ir import index_maps, regions
from gpunum._ir.nodes import (
    BOOL,
    FLOAT64,
    Assemble,
    Elementwise,
    Node,
    Reduce,
    View,
)
from gpunum._ir.rewrite import Rewrite, Rewriter

if TYPE_CHECKING:
    from gpunum._ir.index_maps import IndexMap, Shape

LONGEST = 16  # kernels/portable/order.h adds so many one by one
MOST_COMPONENTS = 4  # of a vector that is summed over the pairs
EXPANSION = 4  # how many times larger than its sources an array must be to be looked into


def _at(shape: Shape, axis: int, index: int, keeps: bool) -> tuple[Shape, IndexMap]:
    """The view of one index along an axis."""
    lengths = (*shape[:axis], *[1] * keeps, *shape[axis + 1 :])
    rows = list(index_maps.identity(lengths))
    rows[axis : axis + keeps] = [(index, *[0] * len(lengths))]
    return lengths, tuple(rows)


class _Inlining(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self._sources: list[int] = []
        """For each new node, the size of the largest array in memory that it is made from."""
        self._has_sum: list[bool] = []
        self._by_component: dict[int, int] = {}

    def _measure(self) -> None:
        for node in self.nodes[len(self._sources) :]:
            operands = node.operands if isinstance(node.op, View | Elementwise) else ()
            self._sources.append(max((self._sources[x] for x in operands), default=node.size))
            self._has_sum.append(any(self._has_sum[each] for each in operands))

    def _is_expanded(self, size: int, made_from: int) -> bool:
        return size > EXPANSION * self._sources[made_from] > EXPANSION

    def reduce(self, op: Reduce, node: Node) -> int | None:
        self._measure()
        if op.name == "sum" and len(op.axes) == 1 and node.size:
            summed = self.nodes[node.operands[0]]
            is_plain = summed.dtype == op.dtype or {summed.dtype.kind, op.dtype.kind} < set("biu")
            is_short = 0 < summed.shape[op.axes[0]] <= LONGEST and op.dtype != BOOL
            is_large = node.size >= self._sources[node.operands[0]] > 1
            if is_plain and is_short and is_large and not self.is_last():
                return self._in_line(node, op)
            has_components = op.axes[0] < len(summed.shape) - 1 and summed.shape[-1] > 1
            is_vector = has_components and summed.shape[-1] <= MOST_COMPONENTS
            if is_vector and self._has_sum[node.operands[0]]:
                return self._for_each_component(node)
        return None

    def _in_line(self, node: Node, op: Reduce) -> int:
        """With the additions of the reduction, which starts from zero."""
        shape, (axis,) = self.nodes[node.operands[0]].shape, op.axes
        wide = FLOAT64 if op.dtype.kind == "f" else op.dtype
        keeps = len(node.shape) == len(shape)
        terms = [
            self.cast(self.view(node.operands[0], *_at(shape, axis, index, keeps)), wide)
            for index in range(shape[axis])
        ]
        if wide == FLOAT64 and self.nodes[node.operands[0]].op != Elementwise("square"):
            terms.insert(0, self.cast(self.elementwise("less", BOOL, terms[0], terms[0]), wide))
        total = reduce(lambda a, b: self.elementwise("add", wide, a, b), terms)
        total = self.cast(self.cast(total, op.dtype), node.dtype)
        self._measure()
        self._has_sum[total] = True
        return total

    def _is_looked_into(self, number: int) -> bool:
        node = self.nodes[number]
        return isinstance(node.op, View) or self._is_expanded(node.size, number)

    def _with_columns(self, number: int) -> int:
        """The same values, from sources in which each component's elements are neighbours."""
        members, pending = {number}, [number]
        while pending:
            each = pending.pop()
            if self._is_looked_into(each):
                pending += set(self.nodes[each].operands) - members
                members.update(self.nodes[each].operands)
        for each in sorted(members - self._by_component.keys()):
            node = made = self.nodes[each]
            if self._is_looked_into(each):
                made = node._replace(operands=tuple(self._by_component[x] for x in node.operands))
            self._by_component[each] = self.add(made)
            if made is node and len(node.shape) > 1 and 1 < node.shape[-1] <= MOST_COMPONENTS:
                rank = len(node.shape)
                self._by_component[each] = self.stored(each, (rank - 1, *range(rank - 1)))
        return self._by_component[number]

    def _for_each_component(self, node: Node) -> int:
        """A reduction with so short a last axis would leave most lanes idle."""
        summed = self._with_columns(node.operands[0])
        shape = self.nodes[summed].shape
        order = tuple(range(len(node.shape)))
        strides = index_maps.packed_strides(node.shape, order, node.dtype.itemsize)
        targets, totals = [], []
        for index in range(shape[-1]):
            box = (*regions.whole(node.shape[:-1]), (index, index + 1))
            component = self.view(summed, *_at(shape, len(shape) - 1, index, keeps=True))
            targets.append(regions.region_of(box, strides))
            totals.append(self.add(Node(node.op, node.dtype, regions.lengths(box), (component,))))
        op = Assemble(order, tuple(targets), has_base=False)
        return self.add(Node(op, node.dtype, node.shape, tuple(totals)))


def _has_a_short_one(nodes: list[Node]) -> bool:
    reductions = (node for node in nodes if isinstance(node.op, Reduce))
    return any(1 < nodes[each.operands[0]].size <= LONGEST * each.size for each in reductions)


SHORT_SUMS = Rewrite({Reduce: _Inlining.reduce}, is_needed=_has_a_short_one, graph=_Inlining)
