"""Gathers the writes to an array into as few new versions of it as can be made side by side.

The tracer records each write as an Update of the version before. A stencil and its boundary lines
become one Assemble here: a line that reads the stencil's result computes that much of it again.
"""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, TypeGuard

from gpunum._ir import index_maps, regions
from gpunum._ir.builder import Builder
from gpunum._ir.nodes import (
    Assemble,
    Elementwise,
    Input,
    Node,
    Roll,
    Scalar,
    Scatter,
    Slice,
    Update,
    View,
)
from gpunum._ir.regions import Region
from gpunum._passes.expand import behind_views

if TYPE_CHECKING:
    from gpunum._ir.index_maps import IndexMap, Shape
    from gpunum._ir.nodes import DType, Op
    from gpunum._ir.regions import Box

MOST_PIECES = 24  # of one version
LINE_SHARE = 4  # a view of at most one in so many of a piece's elements is computed again
MOST_VISITS = 2000  # in the search for what a value reads


class _Patchwork(NamedTuple):
    """An array that is `base`, but for some boxes that do not meet. Each has a node of its own."""

    dtype: DType
    shape: Shape
    order: Shape
    base: int | None
    pieces: tuple[tuple[Box, int], ...]


def _box_map(node: Node) -> IndexMap | None:
    """Of an Update's target, if that is a box."""
    assert isinstance(node.op, Update)
    offset, shape, strides, moved_by = node.op.region
    packed = index_maps.packed_strides(node.shape, node.op.order, node.dtype.itemsize)
    found = index_maps.map_of_strides(node.shape, packed, offset, shape, strides)
    return found if moved_by is None and found and regions.is_box(shape, found) else None


@lru_cache(maxsize=256)
def _has_unit_slopes(index_map: IndexMap) -> bool:
    rows = [row[1:] for row in index_map]
    lines = [*rows, *zip(*rows, strict=True)]
    return all(sum(map(abs, line)) <= 1 for line in lines)


def _needs_memory(op: Op) -> TypeGuard[Slice | Update | Scatter]:
    """For its first operand."""
    return isinstance(op, Slice | Update) or (isinstance(op, Scatter) and op.has_base)


class _Assembly:
    def __init__(self, nodes: list[Node]) -> None:
        self.graph = Builder()
        self._nodes = nodes
        self._readers: dict[int, list[int]] = defaultdict(list)
        for number, node in enumerate(nodes):
            for operand in node.operands:
                self._readers[operand].append(number)
        self._numbers: dict[int, int] = {}
        self._open: dict[int, _Patchwork] = {}
        """By old number, the arrays that have no node: versions, and small views of those."""
        for number, node in enumerate(nodes):
            self._visit(number, node)

    def _visit(self, number: int, node: Node) -> None:
        if isinstance(node.op, Update):
            self._update(number, node)
        elif not self._passes_on_pieces(number, node):
            self._numbers[number] = self._copy(number, node)

    def _copy(self, number: int, node: Node) -> int:
        operands = tuple(map(self._node, node.operands))
        if isinstance(node.op, View):
            made = self.graph.view(operands[0], node.shape, node.op.index_map)
        elif _needs_memory(node.op):
            laid = self.graph.laid_out(operands[0], node.op.order)
            made = self.graph.add(node._replace(operands=(laid, *operands[1:])))
        else:
            made = self.graph.add(node._replace(operands=operands))
        # If it must be in memory for one reader, all take it from there.
        for reader in (self._nodes[each] for each in self._readers[number]):
            needs_memory = _needs_memory(reader.op) and reader.operands[0] == number
            if needs_memory and not isinstance(node.op, Input) and not self._is_uniform(made):
                return self.graph.laid_out(made, reader.op.order)  # type: ignore[union-attr]
        return made

    def _node(self, old: int) -> int:
        if old not in self._numbers:
            self._numbers[old] = self._finish(self._open[old])
        return self._numbers[old]

    def _is_uniform(self, number: int) -> bool:
        return isinstance(self.graph.nodes[behind_views(self.graph.nodes, number)].op, Scalar)

    def _cut(self, value: int, covers: Box | None, box: Box) -> int:
        return self.graph.view(value, regions.lengths(box), regions.window(box, covers))

    def _filled(self, array: _Patchwork, within: Box) -> list[tuple[Box, int]]:
        """Its pieces, and the base's for the rest of that box."""
        rest = regions.uncovered(within, (box for box, _ in array.pieces))
        base = array.base
        return [*array.pieces, *((b, self._cut(base, None, b)) for b in rest if base is not None)]

    def _view(self, array: _Patchwork, shape: Shape, index_map: IndexMap) -> _Patchwork:
        pieces = []
        reach = regions.reach(shape, index_map)
        for box, value in self._filled(array, reach):
            holds_all = regions.meet(reach, box) == reach
            seen = regions.whole(shape) if holds_all else None
            if not holds_all and regions.meet(reach, box):
                seen = regions.preimage(shape, index_map, box)
            if seen is not None:
                at = index_maps.compose(index_map, regions.window(seen), len(shape))
                moved = tuple((row[0] - lo, *row[1:]) for row, (lo, _) in zip(at, box, strict=True))
                pieces.append((seen, self.graph.view(value, regions.lengths(seen), moved)))
        return _Patchwork(array.dtype, shape, tuple(range(len(shape))), None, tuple(pieces))

    def _broadcast(self, old: int, shape: Shape) -> list[tuple[Box, int]]:
        if old in self._numbers:
            return [(regions.whole(shape), self.graph.broadcast(self._numbers[old], shape))]
        array = self._open[old]
        return list(self._view(array, shape, index_maps.broadcast_map(array.shape, shape)).pieces)

    def _passes_on_pieces(self, number: int, node: Node) -> bool:
        """Whether it is a view or an operation that can be done piece by piece; and does that."""
        unmade = [self._nodes[each] for each in node.operands if each not in self._numbers]
        if not unmade or not node.size:
            return False
        if isinstance(node.op, View) and _has_unit_slopes(node.op.index_map):
            made = self._view(self._open[node.operands[0]], node.shape, node.op.index_map)
        elif isinstance(node.op, Elementwise) and all(x.shape == node.shape for x in unmade):
            cells: list[tuple[Box, tuple[int, ...]]] = [(regions.whole(node.shape), ())]
            for operand in node.operands:
                cells = [
                    (both, (*(self._cut(x, cell, both) for x in xs), self._cut(value, box, both)))
                    for box, value in self._broadcast(operand, node.shape)
                    for cell, xs in cells
                    if (both := regions.meet(cell, box)) is not None
                ]
            pieces = tuple(
                (box, self.graph.add(node._replace(shape=regions.lengths(box), operands=operands)))
                for box, operands in cells
            )
            made = _Patchwork(node.dtype, node.shape, tuple(range(len(node.shape))), None, pieces)
        else:
            return False
        if len(made.pieces) == 1:
            self._numbers[number] = made.pieces[0][1]
        elif len(made.pieces) > MOST_PIECES:
            self._numbers[number] = self._finish(made)
        else:
            self._open[number] = made
        return True

    def _update(self, number: int, node: Node) -> None:
        assert isinstance(node.op, Update)
        old_base, old_value = node.operands
        region, order = node.op.region, node.op.order
        index_map = _box_map(node)
        if index_map is None:
            base = self.graph.laid_out(self._node(old_base), order)
            value = self.graph.broadcast(self._node(old_value), region.shape)
            self._numbers[number] = self._over(base, order, [region], [value], None)
            return
        if old_base in self._numbers or not isinstance(self._nodes[old_base].op, Update):
            array = _Patchwork(node.dtype, node.shape, order, self._node(old_base), ())
        else:
            array = self._open[old_base]
        target = regions.reach(region.shape, index_map)
        pieces = [
            (rest, self._cut(value, box, rest))
            for box, value in array.pieces
            for rest in regions.without(box, target)
        ]
        written = self._broadcast(old_value, region.shape)
        source = _Patchwork(node.dtype, region.shape, (), None, tuple(written))
        turned = self._view(
            source, regions.lengths(target), regions.inverse(region.shape, index_map)
        )
        for box, value in turned.pieces:
            pairs = zip(box, target, strict=True)
            pieces.append((tuple((lo + at, hi + at) for (lo, hi), (at, _) in pairs), value))
        self._open[number] = array._replace(pieces=tuple(self._merged(pieces)))
        if not self._can_stay_open(number):
            self._node(number)

    def _merged(self, pieces: list[tuple[Box, int]]) -> list[tuple[Box, int]]:
        """Neighbours that hold the same number become one."""
        nodes = self.graph.nodes
        kept: list[tuple[Box, int]] = []
        for box, value in pieces:
            scalar = behind_views(nodes, value)
            for place, (other, held) in enumerate(kept if self._is_uniform(value) else []):
                if behind_views(nodes, held) == scalar and (both := regions.union(box, other)):
                    kept[place] = both, self.graph.broadcast(scalar, regions.lengths(both))
                    break
            else:
                kept.append((box, value))
        return kept

    def _can_stay_open(self, number: int) -> bool:
        """Whether the next write can join this version, which then never needs to be stored."""
        array = self._open[number]
        if not self._readers[number]:
            return False
        *others, last = [self._nodes[each] for each in self._readers[number]]
        if not isinstance(last.op, Update) or last.operands[0] != number:
            return False
        index_map = _box_map(last)
        if index_map is None or last.op.order != array.order or len(array.pieces) >= MOST_PIECES:
            return False
        target = regions.reach(last.op.region.shape, index_map)
        computed = [box for box, value in array.pieces if not self._is_uniform(value)]
        if any(len(regions.without(box, target)) > 1 for box in computed):
            return False
        largest = max(map(regions.size, computed), default=0)
        for view in others:
            if not isinstance(view.op, View) or not view.size:
                return False
            reach = regions.reach(view.shape, view.op.index_map)
            is_apart = not any(regions.meet(reach, box) for box, _ in array.pieces)
            is_line = view.size * LINE_SHARE <= (largest or self._nodes[number].size)
            if not _has_unit_slopes(view.op.index_map) or not (is_apart or is_line):
                return False
        return True

    def _finish(self, array: _Patchwork) -> int:
        everything = regions.whole(array.shape)
        rest = regions.uncovered(everything, (box for box, _ in array.pieces))
        base = array.base if rest else None
        pieces = list(array.pieces)
        if base is not None and self._is_uniform(base):
            base, pieces = None, self._merged(self._filled(array, everything))
        strides = index_maps.packed_strides(array.shape, array.order, array.dtype.itemsize)
        targets = [regions.region_of(box, strides) for box, _ in pieces]
        values = [value for _, value in pieces]
        if base is None:
            op = Assemble(array.order, tuple(targets), has_base=False)
            return self.graph.add(Node(op, array.dtype, array.shape, tuple(values)))
        kept = tuple(regions.region_of(box, strides) for box in rest)
        return self._over(
            self.graph.laid_out(base, array.order), array.order, targets, values, kept
        )

    def _over(
        self,
        base: int,
        order: Shape,
        targets: list[Region],
        values: list[int],
        kept: tuple[Region, ...] | None,
    ) -> int:
        """A small write should be done in place, so a value that would prevent that is stored."""
        array = self.graph.nodes[base]
        op = Assemble(order, tuple(targets), has_base=True, kept=kept)
        if op.is_small(array.size):
            for place, (region, value) in enumerate(zip(targets, values, strict=True)):
                if self._clashes(value, base, order, region, targets):
                    values[place] = self.graph.stored(value, tuple(range(len(region.shape))))
        return self.graph.add(Node(op, array.dtype, array.shape, (base, *values)))

    def _clashes(
        self, value: int, base: int, order: Shape, own: Region, targets: list[Region]
    ) -> bool:
        nodes = self.graph.nodes
        source = nodes[base].op
        rank = len(own.shape)
        packed = index_maps.packed_strides(nodes[base].shape, order, nodes[base].dtype.itemsize)

        def lies_in_base(number: int) -> bool:
            op = nodes[number].op
            if isinstance(op, Input) and isinstance(source, Input):
                return op.array == source.array
            return number == base

        pending = [(value, index_maps.identity(own.shape))]
        seen = set(pending)
        while pending and len(seen) < MOST_VISITS:
            number, at = pending.pop()
            op, _, shape, operands = nodes[number]
            memory = None
            if lies_in_base(number):
                memory = Region(op.offset, (), op.strides) if isinstance(op, Input) else None
                memory = memory or Region(0, (), packed)
            elif isinstance(op, Slice | Roll) and lies_in_base(operands[0]):
                if isinstance(op, Roll):
                    return True
                memory = op.region
            elif isinstance(op, View | Elementwise):
                for operand in operands:
                    own_map = index_maps.broadcast_map(nodes[operand].shape, shape)
                    own_map = op.index_map if isinstance(op, View) else own_map
                    if (read := (operand, index_maps.compose(own_map, at, rank))) not in seen:
                        seen.add(read)
                        pending.append(read)
            if memory is not None:
                offset, *strides = index_maps.combine(memory.strides, at, rank, memory.offset)
                region = Region(offset, own.shape, tuple(strides), memory.moved_by)
                if regions.clashes(region, own, targets):
                    return True
        return bool(pending)


def assemble(nodes: list[Node]) -> list[Node]:
    if not any(_needs_memory(node.op) for node in nodes):
        return nodes
    return _Assembly(nodes).graph.nodes
