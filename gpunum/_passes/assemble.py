"""Gathers the writes to an array into as few new versions of it as can be made side by side.

The tracer records each write as an Update of the version before. A stencil and its boundary lines
become one Assemble here: a line that reads the stencil's result computes that much of it again.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple, TypeGuard

from gpunum._ir import index_maps, regions
from gpunum._ir import nodes as ir
from gpunum._ir.index_maps import IndexMap, Shape
from gpunum._ir.nodes import DType, Node, Op, alias_class, behind_views
from gpunum._ir.regions import Box, Region
from gpunum._ir.rewrite import Rewrite, Rewriter

MOST_PIECES = 24  # of one version
LINE_SHARE = 4  # a view of at most one in so many of a piece's elements is computed again
MOST_VISITS = 2000  # in the search for what a value reads

_Pieces = list[tuple[Box, int]]


class _Patchwork(NamedTuple):
    """An array that is `base`, but for some boxes that do not meet. Each has a node of its own."""

    dtype: DType
    shape: Shape
    order: Shape
    base: int | None
    pieces: _Pieces


def _box_map(op: ir.Update, node: Node) -> IndexMap | None:
    """Of its target, if that is a box."""
    offset, shape, strides, moved_by = op.region
    found = index_maps.map_of_strides(node.shape, node.packed(op.order), offset, shape, strides)
    return found if moved_by is None and found and regions.is_box(shape, found) else None


@lru_cache(maxsize=256)
def _has_unit_slopes(index_map: IndexMap) -> bool:
    rows = [row[1:] for row in index_map]
    lines = [*rows, *zip(*rows, strict=True)]
    return all(sum(map(abs, line)) <= 1 for line in lines)


def _needs_memory(op: Op) -> TypeGuard[ir.Slice | ir.Update | ir.IndexedWrite]:
    """For its first operand."""
    return isinstance(op, ir.Slice | ir.Update) or (isinstance(op, ir.IndexedWrite) and op.has_base)


class _Assembly(Rewriter):
    """A version, or a small view of one, stays open as a patchwork until a reader needs its node.
    Meanwhile it goes by the complement of its old number, which is negative."""

    def __init__(self) -> None:
        super().__init__()
        self._open: dict[int, _Patchwork] = {}

    def keep(self, node: Node) -> int:
        operands = list(map(self._closed, node.operands))
        if _needs_memory(node.op):
            operands[0] = self.laid_out(operands[0], node.op.order)
        made = super().keep(Node(*node[:3], tuple(operands)))
        # If it must be in memory for one reader, all take it from there.
        for op, _, _, read in self.readers[self.current]:
            if _needs_memory(op) and read[0] == self.current and not isinstance(node.op, ir.Input):
                return made if self._is_uniform(made) else self.laid_out(made, op.order)
        return made

    def _opened(self, array: _Patchwork) -> int:
        self._open[~self.current] = array
        return ~self.current

    def _closed(self, number: int) -> int:
        if number < 0 and self.numbers[~number] < 0:
            self.numbers[~number] = self._finish(self._open[number])
        return self.numbers[~number] if number < 0 else number

    def _is_uniform(self, number: int) -> bool:
        return isinstance(self.nodes[behind_views(self.nodes, number)].op, ir.Scalar)

    def _cut(self, value: int, covers: Box | None, box: Box) -> int:
        return self.view(value, regions.lengths(box), regions.window(box, covers))

    def _filled(self, array: _Patchwork, within: Box) -> _Pieces:
        """Its pieces, and the base's for the rest of that box."""
        rest = regions.uncovered(within, (box for box, _ in array.pieces))
        base = array.base
        return [*array.pieces, *((b, self._cut(base, None, b)) for b in rest if base is not None)]

    def _pieces(self, array: _Patchwork, shape: Shape, index_map: IndexMap) -> _Pieces:
        """Those of a view of it."""
        pieces = []
        reach = index_maps.reach(shape, index_map)
        for box, value in self._filled(array, reach):
            holds_all = regions.meet(reach, box) == reach
            seen = regions.whole(shape) if holds_all else None
            if not holds_all and regions.meet(reach, box):
                seen = regions.preimage(shape, index_map, box)
            if seen is not None:
                at = index_maps.compose(index_map, regions.window(seen), len(shape))
                moved = tuple((row[0] - lo, *row[1:]) for row, (lo, _) in zip(at, box, strict=True))
                pieces.append((seen, self.view(value, regions.lengths(seen), moved)))
        return pieces

    def _broadcast(self, number: int, shape: Shape) -> _Pieces:
        if number >= 0:
            return [(regions.whole(shape), self.broadcast(number, shape))]
        array = self._open[number]
        return self._pieces(array, shape, index_maps.broadcast_map(array.shape, shape))

    def _made_of(self, node: Node, pieces: _Pieces) -> int:
        if len(pieces) == 1:
            return pieces[0][1]
        array = _Patchwork(node.dtype, node.shape, tuple(range(len(node.shape))), None, pieces)
        return self._finish(array) if len(pieces) > MOST_PIECES else self._opened(array)

    def view_by_pieces(self, op: ir.View, node: Node) -> int | None:
        if node.operands[0] >= 0 or not node.size or not _has_unit_slopes(op.index_map):
            return None
        array = self._open[node.operands[0]]
        return self._made_of(node, self._pieces(array, node.shape, op.index_map))

    def compute_by_pieces(self, op: ir.Elementwise, node: Node) -> int | None:
        if {self._open[x].shape for x in node.operands if x < 0} != {node.shape} or not node.size:
            return None
        cells: list[tuple[Box, tuple[int, ...]]] = [(regions.whole(node.shape), ())]
        for operand in node.operands:
            cells = [
                (both, (*(self._cut(x, cell, both) for x in xs), self._cut(value, box, both)))
                for box, value in self._broadcast(operand, node.shape)
                for cell, xs in cells
                if (both := regions.meet(cell, box)) is not None
            ]
        pieces = [
            (box, self.add(Node(op, node.dtype, regions.lengths(box), xs))) for box, xs in cells
        ]
        return self._made_of(node, pieces)

    def update(self, op: ir.Update, node: Node) -> int:
        (base, written), shape = node.operands, op.region.shape
        index_map = _box_map(op, node)
        if index_map is None:
            base = self.laid_out(self._closed(base), op.order)
            written = self.broadcast(self._closed(written), shape)
            return self._over(base, op.order, [op.region], [written], None)
        if base < 0 and isinstance(self.old[~base].op, ir.Update):
            array = self._open[base]
        else:
            array = _Patchwork(node.dtype, node.shape, op.order, self._closed(base), [])
        target = index_maps.reach(shape, index_map)
        pieces = [
            (rest, self._cut(value, box, rest))
            for box, value in array.pieces
            for rest in regions.without(box, target)
        ]
        source = _Patchwork(node.dtype, shape, (), None, self._broadcast(written, shape))
        turn = regions.inverse(shape, index_map)
        for box, value in self._pieces(source, regions.lengths(target), turn):
            pairs = zip(box, target, strict=True)
            pieces.append((tuple((lo + at, hi + at) for (lo, hi), (at, _) in pairs), value))
        array = array._replace(pieces=self._merged(pieces))
        return self._opened(array) if self._can_stay_open(array) else self._finish(array)

    def _merged(self, pieces: _Pieces) -> _Pieces:
        """Neighbours that hold the same number become one."""
        kept: _Pieces = []
        for box, value in pieces:
            scalar = behind_views(self.nodes, value)
            for place, (other, held) in enumerate(kept if self._is_uniform(value) else []):
                if behind_views(self.nodes, held) == scalar and (both := regions.union(box, other)):
                    kept[place] = both, self.broadcast(scalar, regions.lengths(both))
                    break
            else:
                kept.append((box, value))
        return kept

    def _can_stay_open(self, array: _Patchwork) -> bool:
        """Whether the next write can join this version, which then never needs to be stored."""
        if not self.readers[self.current]:
            return False
        *others, last = self.readers[self.current]
        if not isinstance(last.op, ir.Update) or last.operands[0] != self.current:
            return False
        index_map = _box_map(last.op, last)
        if index_map is None or last.op.order != array.order or len(array.pieces) >= MOST_PIECES:
            return False
        target = index_maps.reach(last.op.region.shape, index_map)
        computed = [box for box, value in array.pieces if not self._is_uniform(value)]
        if any(len(regions.without(box, target)) > 1 for box in computed):
            return False
        largest = max(map(regions.size, computed), default=0)
        for view in others:
            if not isinstance(view.op, ir.View) or not view.size:
                return False
            reach = index_maps.reach(view.shape, view.op.index_map)
            is_apart = not any(regions.meet(reach, box) for box, _ in array.pieces)
            is_line = view.size * LINE_SHARE <= (largest or last.size)
            if not _has_unit_slopes(view.op.index_map) or not (is_apart or is_line):
                return False
        return True

    def _finish(self, array: _Patchwork) -> int:
        everything = regions.whole(array.shape)
        rest = regions.uncovered(everything, (box for box, _ in array.pieces))
        base = array.base if rest else None
        pieces = array.pieces
        if base is not None and self._is_uniform(base):
            base, pieces = None, self._merged(self._filled(array, everything))
        strides = index_maps.packed_strides(array.shape, array.order, array.dtype.itemsize)
        targets = [regions.region_of(box, strides) for box, _ in pieces]
        values = [value for _, value in pieces]
        if base is None:
            op = ir.Assemble(array.order, tuple(targets), has_base=False)
            return self.add(Node(op, array.dtype, array.shape, tuple(values)))
        kept = tuple(regions.region_of(box, strides) for box in rest)
        return self._over(self.laid_out(base, array.order), array.order, targets, values, kept)

    def _over(
        self,
        base: int,
        order: Shape,
        targets: list[Region],
        values: list[int],
        kept: tuple[Region, ...] | None,
    ) -> int:
        """A small write should be done in place, so a value that would prevent that is stored."""
        array = self.nodes[base]
        op = ir.Assemble(order, tuple(targets), has_base=True, kept=kept)
        if op.is_small(array.size):
            for place, (region, value) in enumerate(zip(targets, values, strict=True)):
                if self._clashes(value, base, order, region, targets):
                    values[place] = self.stored(value, tuple(range(len(region.shape))))
        return self.add(Node(op, array.dtype, array.shape, (base, *values)))

    def _clashes(
        self, value: int, base: int, order: Shape, own: Region, targets: list[Region]
    ) -> bool:
        """Whether the value reads an element of the base that another element's write changes."""
        memory = alias_class(self.nodes, base)
        pending = [(value, index_maps.identity(own.shape))]
        seen = set(pending)
        while pending and len(seen) < MOST_VISITS:
            number, at = pending.pop()
            op, _, _, operands = node = self.nodes[number]
            holder = operands[0] if isinstance(op, ir.Slice | ir.Roll) else number
            if alias_class(self.nodes, holder) == memory and (
                isinstance(op, ir.Roll)
                or regions.clashes(node.footprint(order, own.shape, at), own, targets)
            ):
                return True
            for x in operands if isinstance(op, ir.COMPUTED) else ():
                if (read := (x, node.reading(self.nodes[x], at, len(own.shape)))) not in seen:
                    seen.add(read)
                    pending.append(read)
        return bool(pending)


ASSEMBLE = Rewrite(
    {
        ir.Update: _Assembly.update,
        ir.View: _Assembly.view_by_pieces,
        ir.Elementwise: _Assembly.compute_by_pieces,
    },
    removes=(ir.Update,),
    is_needed=lambda nodes: any(_needs_memory(node.op) for node in nodes),
    graph=_Assembly,
)
