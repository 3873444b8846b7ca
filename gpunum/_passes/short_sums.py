"""Computes a sum along a short axis in line, where storing it would take as much room as all that
it is made from. That is the usual way to write the distances between N points. A sum of short
vectors over those pairs, such as a force, then becomes a sum for each component."""

from __future__ import annotations

import operator
from functools import reduce

from gpunum._core import C
from gpunum._ir import regions
from gpunum._ir.builder import Real
from gpunum._ir.growth import Growth
from gpunum._ir.nodes import (
    BOOL,
    COMPUTED,
    FLOAT64,
    Assemble,
    Elementwise,
    Node,
    Reduce,
    View,
    cone,
)
from gpunum._ir.rewrite import Rewrite, Rewriter

LONGEST = C.GN_SHORT_SEQUENCE  # kernels/portable/order.h adds so many one by one
MOST_COMPONENTS = 4  # as many sums as one command can take


def _is_vector(node: Node) -> bool:
    return len(node.shape) > 1 and 1 < node.shape[-1] <= MOST_COMPONENTS


class _ShortSums(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self._growth = Growth(self.nodes)
        self._in_line: set[int] = set()
        self._by_component: dict[int, int] = {}

    def reduce(self, op: Reduce, node: Node) -> int | None:
        if op.name != "sum" or len(op.axes) != 1 or not node.size:
            return None
        (operand,), (axis,) = node.operands, op.axes
        summed = self.nodes[operand]
        is_plain = summed.dtype == op.dtype or {summed.dtype.kind, op.dtype.kind} < set("biu")
        is_short = 0 < summed.shape[axis] <= LONGEST and op.dtype != BOOL
        is_large = self._growth.of(operand) >= summed.shape[axis]
        if is_plain and is_short and is_large and not self.is_last():
            return self._term_by_term(op, node)
        if axis < len(summed.shape) - 1 and _is_vector(summed):
            formula = cone(self.nodes, [operand], lambda n: isinstance(self.nodes[n].op, COMPUTED))
            return None if self._in_line.isdisjoint(formula) else self._for_each_component(node)
        return None

    def _at(self, number: int, axis: int, index: int, keeps_axis: bool) -> int:
        box = list(regions.whole(self.nodes[number].shape))
        box[axis] = (index, index + 1)
        shape, rows = regions.lengths(tuple(box)), regions.window(tuple(box))
        if not keeps_axis:
            shape = shape[:axis] + shape[axis + 1 :]
            rows = tuple(row[: axis + 1] + row[axis + 2 :] for row in rows)
        return self.view(number, shape, rows)

    def _term_by_term(self, op: Reduce, node: Node) -> int:
        """With the additions of the reduction, which starts from zero."""
        summed, (axis,) = self.nodes[node.operands[0]], op.axes
        wide = FLOAT64 if op.dtype.kind == "f" else op.dtype
        keeps_axis = len(node.shape) == len(summed.shape)
        terms = [
            Real(self, self._at(node.operands[0], axis, index, keeps_axis)).cast(wide)
            for index in range(summed.shape[axis])
        ]
        if wide == FLOAT64 and summed.op != Elementwise("square"):
            terms.insert(0, (terms[0] < terms[0]).cast(wide))
        total: int = reduce(operator.add, terms).cast(op.dtype).cast(node.dtype).number
        self._in_line.add(total)
        return total

    def _is_never_stored(self, number: int) -> bool:
        return isinstance(self.nodes[number].op, View) or self._growth.is_expanded(number)

    def _with_columns(self, number: int) -> int:
        """The same values, from sources in which each component's elements are neighbours."""
        made = self._by_component
        for each in [x for x in cone(self.nodes, [number], self._is_never_stored) if x not in made]:
            node = self.nodes[each]
            last = len(node.shape) - 1
            if self._is_never_stored(each):
                made[each] = self.add(node._replace(operands=tuple(made[x] for x in node.operands)))
            else:
                made[each] = self.stored(each, (last, *range(last))) if _is_vector(node) else each
        return made[number]

    def _for_each_component(self, node: Node) -> int:
        """A reduction with so short a last axis would leave most lanes idle."""
        summed = self._with_columns(node.operands[0])
        targets, totals = [], []
        for index in range(node.shape[-1]):
            box = (*regions.whole(node.shape[:-1]), (index, index + 1))
            component = self._at(summed, len(self.nodes[summed].shape) - 1, index, keeps_axis=True)
            targets.append(regions.region_of(box, node.packed()))
            totals.append(
                self.add(node._replace(shape=regions.lengths(box), operands=(component,)))
            )
        op = Assemble(tuple(range(len(node.shape))), tuple(targets), has_base=False)
        return self.add(node._replace(op=op, operands=tuple(totals)))


def _has_a_short_one(nodes: list[Node]) -> bool:
    reductions = (node for node in nodes if isinstance(node.op, Reduce))
    return any(1 < nodes[each.operands[0]].size <= LONGEST * each.size for each in reductions)


SHORT_SUMS = Rewrite({Reduce: _ShortSums.reduce}, is_needed=_has_a_short_one, graph=_ShortSums)
