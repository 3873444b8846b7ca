"""Splits a graph that holds calls into stages: ordinary programs, with the calls between them.

Stages pass arrays on in stores of their own. Only the last writes the segment's results, so a
segment that fails can start over. A node is computed by the first stage that needs it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from gpunum._compile import compiled
from gpunum._compile.explain import Notes, Summary
from gpunum._core import Program
from gpunum._ir import index_maps
from gpunum._ir import nodes as ir
from gpunum._ir.builder import Builder
from gpunum._ir.decode import decode
from gpunum._ir.growth import Growth
from gpunum._ir.index_maps import Shape
from gpunum._ir.nodes import DType, Node, Op, behind_views
from gpunum._ir.rewrite import rewritten

# An expanded node is computed a few times rather than stored; or always, if it might not fit.
EXPANSION, MOST_TIMES, MOST_STORED_ELEMENTS = 16, 3, 1 << 27

Layout = tuple[int, Shape, Shape]
"""An offset, a shape and strides."""


class Task(NamedTuple):
    """A call, as csrc/session/call.c reads it."""

    work: object
    seconds: float
    cufft: ir.Transform | None
    operands: tuple[Layout, ...]
    dtype: DType
    result: Layout

    @property
    def notes(self) -> Notes:
        node = Node(ir.Call(*self[:3]), self.dtype, self.result[1])
        return Notes([Summary(node.shape, (), len(self.operands), [node], [])], 0)


class Stage(NamedTuple):
    """Stores are numbered: the segment's arrays, its results, then the others as they are made."""

    runs: Program | Task
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    numbers: tuple[int, ...] = ()
    """Which of the segment's it takes."""
    expiring: tuple[int, ...] = ()


_compiled = lru_cache(maxsize=512)(compiled)


class _Part(Builder):
    """One stage's graph. It numbers its arrays and numbers afresh, so that rounds are equal."""

    def __init__(self, whole: list[Node], lying: dict[int, ir.Input]) -> None:
        super().__init__()
        self._whole, self._lying = whole, lying
        self._copies: dict[int, int] = {}
        self._places: dict[int, int] = {}
        self.arrays: dict[int, int] = {}
        self.numbers: list[int] = []

    def array(self, store: int) -> int:
        return self.arrays.setdefault(store, len(self.arrays))

    def _number(self, first: int, count: int = 0) -> int:
        if count or first not in self._places:
            self._places.setdefault(first, len(self.numbers))
            self.numbers += range(first, first + max(count, 1))
        return len(self.numbers) - count if count else self._places[first]

    def copy(self, number: int) -> int:
        if number in self._copies:
            return self._copies[number]
        op, dtype, shape, operands = self._whole[number]
        match op := self._lying.get(number, op):
            case ir.Input(array):
                op, operands = replace(op, array=self.array(array)), ()
            case ir.Scalar(own):
                op = ir.Scalar(self._number(own))
            case ir.Slice(region) | ir.Update(region) if region.moved_by is not None:
                op = replace(op, region=region._replace(moved_by=self._number(region.moved_by)))
            case ir.Polynomial(first_number=int(first)):
                op = replace(op, first_number=self._number(first, self._whole[operands[1]].size))
        made = self.add(Node(op, dtype, shape, tuple(map(self.copy, operands))))
        return self._copies.setdefault(number, made)


class _Splitter:
    def __init__(self, nodes: list[Node], arrays: int, fastmath: bool) -> None:
        self.stages: list[Stage] = []
        self._nodes, self._fastmath, self._growth = nodes, fastmath, Growth(nodes)
        self._lying = {n: x.op for n, x in enumerate(nodes) if isinstance(x.op, ir.Input)}
        """The nodes that are in a store, whose number is the input's array."""
        results = [x for x in nodes if isinstance(x.op, ir.Result)]
        self._stores = arrays + len(results)
        self._readers: dict[int, set[int]] = defaultdict(set)
        """Those that a stage has yet to compute."""
        for number, node in reversed(list(enumerate(nodes))):
            if self._readers[number] or node.is_check or isinstance(node.op, ir.Result):
                for operand in node.operands:
                    self._readers[operand].add(number)
        self._repeats = Counter[int]()
        due: list[int] = []
        for number, node in enumerate(nodes):
            if isinstance(node.op, ir.Call):
                self._add_call(number, node.op, due)
                due = []
            elif isinstance(node.op, ir.Reduce | ir.Dot) and self._readers[number]:
                # It does not wait for its readers, since that would keep its operands alive.
                due += [number] * (EXPANSION * node.size <= nodes[node.operands[0]].size)
        kept = [(x.operands[0], x.op) for x in results if isinstance(x.op, ir.Result)]
        checks = [number for number, node in enumerate(nodes) if node.is_check]
        self._add_program(self._members([*checks, *(x for x, _ in kept)]), kept, arrays, set())

    def _members(self, roots: list[int]) -> list[int]:
        return ir.cone(self._nodes, roots, lambda number: number not in self._lying)

    def _is_repeated(self, number: int) -> bool:
        """Whether the later stages that need it compute it again."""
        nodes, node, readers = self._nodes, self._nodes[number], self._readers[number]
        if not isinstance(node.op, ir.Elementwise):
            is_free = isinstance(node.op, ir.Scalar | ir.Iota | ir.View | ir.Slice | ir.Address)
            return is_free or node.op == ir.Pack(is_table=True)
        if all(isinstance(nodes[behind_views(nodes, x)].op, ir.Scalar) for x in node.operands):
            return True
        self._repeats[number] += 1
        is_worth_it = self._repeats[number] + len(readers) <= MOST_TIMES
        is_worth_it |= node.size > MOST_STORED_ELEMENTS
        is_result = any(isinstance(nodes[each].op, ir.Result) for each in readers)
        return is_worth_it and not is_result and self._growth.of(number) > EXPANSION

    def _strides_for(self, number: int) -> Shape:
        """Those with which it need not be copied later."""
        node = self._nodes[number]
        for op in (node.op, *(self._nodes[each].op for each in sorted(self._readers[number]))):
            if isinstance(op, ir.Result):
                return op.strides
            if isinstance(op, ir.Update | ir.Slice) and len(op.order) == len(node.shape):
                return node.packed(op.order)
        return node.packed()

    def _put(self, number: int, strides: Shape) -> None:
        self._lying[number] = ir.Input(self._stores, 0, self._nodes[number].everything(strides)[2])
        self._stores += 1

    def _where(self, number: int) -> tuple[int, Layout] | None:
        """Its store and its place in that, if it is in memory or is a view of what is."""
        op, _, shape, operands = self._nodes[number]
        if (whole := self._lying.get(number)) is not None:
            return whole.array, (whole.offset, shape, whole.strides)
        if not isinstance(op, ir.View) or (whole := self._lying.get(operands[0])) is None:
            return None
        offset, *strides = index_maps.combine(whole.strides, op.index_map, len(shape), whole.offset)
        return whole.array, (offset, shape, tuple(strides))

    def _add_call(self, number: int, op: ir.Call, due: list[int]) -> None:
        nodes, node = self._nodes, self._nodes[number]
        wanted = {each: self._strides_for(each) for each in due if each not in self._lying}
        for each, order in zip_longest(node.operands, op.orders):
            found, strides = self._where(each), nodes[each].packed(order)
            if not found or (op.cufft and found[1][2] != nodes[each].everything(strides).strides):
                wanted[each] = strides
        members = self._members(list(wanted))
        for each in reversed(members):
            if each not in wanted and self._readers[each] and each not in self._lying:
                if self._is_repeated(each):
                    continue
                wanted[each] = self._strides_for(each)
            for operand in nodes[each].operands:
                self._readers[operand].discard(each)
        if wanted:
            stored = sorted(wanted.items())
            kept = [
                (each, ir.Result(place, strides, is_given=False, is_kept=True))
                for place, (each, strides) in enumerate(stored)
            ]
            self._add_program(members, kept, self._stores, {x for x in members if self._readers[x]})
            for each, strides in stored:
                self._put(each, strides)
        inputs, layouts = zip(*filter(None, map(self._where, node.operands)), strict=True)
        result = (0, node.shape, node.packed())
        task = Task(op.work, op.seconds, op.cufft, layouts, node.dtype, result)
        self.stages.append(Stage(task, inputs, (self._stores,)))
        self._put(number, node.packed())
        for operand in node.operands:
            self._readers[operand].discard(number)

    def _add_program(
        self, members: list[int], kept: list[tuple[int, ir.Result]], first: int, taken: set[int]
    ) -> None:
        """Its results go to the stores from `first` on. What is `taken` must stay as it lies."""
        nodes, part = self._nodes, _Part(self._nodes, self._lying)
        for each in members:  # a leaf comes where it is first used
            if nodes[each].operands and each not in self._lying:
                part.copy(each)
        for number, op in kept:
            base, node, store = number, nodes[number], op.overwrites
            while isinstance(nodes[base].op, ir.Update) and base not in self._lying:
                base = nodes[base].operands[0]
            is_ours = base in self._lying and not isinstance(nodes[base].op, ir.Input)
            lies_so = is_ours and self._lying[base].strides == node.everything(op.strides).strides
            if lies_so and op.is_kept and base not in taken:
                taken.add(base)
                op, store = replace(op, is_there=base == number), self._lying[base].array
            operand = part.copy(number)
            op = replace(op, overwrites=None if store is None else part.array(store))
            part.add(Node(op, node.dtype, node.shape, (operand,)))
        program = _compiled(tuple(part.nodes), len(part.arrays), self._fastmath)
        outputs = tuple(range(first, first + len(kept)))
        self.stages.append(Stage(program, tuple(part.arrays), outputs, tuple(part.numbers)))


@lru_cache(maxsize=512)
def stages_for(
    words: bytes, details: tuple[Op, ...], arrays: int, fastmath: bool
) -> tuple[Stage, ...]:
    """C calls this with the key of a record that holds a call."""
    stages, needed = [], set[int]()
    nodes = rewritten(decode(words, details))  # which only verifies it
    for stage in reversed(_Splitter(nodes, arrays, fastmath).stages):
        stages.append(stage._replace(expiring=tuple(set(stage.inputs) - needed)))
        needed.update(stage.inputs)
    return tuple(stages[::-1])
