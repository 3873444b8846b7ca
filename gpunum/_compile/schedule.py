"""Cuts a graph into passes, by choosing which nodes are stored and which are computed in line.

One sweep goes from the results back to the inputs. When it reaches a node it knows every way in
which the node is read: by which passes, and at which indices.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from gpunum._compile.boxes import Cuts, cuts_with, rolls_fit
from gpunum._core import C
from gpunum._ir import index_maps
from gpunum._ir import nodes as ir
from gpunum._ir.growth import Growth
from gpunum._ir.index_maps import IndexMap, Shape
from gpunum._ir.nodes import Node, alias_class, behind_views
from gpunum._ir.operations import OPERATIONS

# A pass's limits.
MAX_INPUTS, MAX_OUTPUTS = C.GN_MAX_INPUTS, C.GN_MAX_OUTPUTS
MAX_COMPILE_WEIGHT = 1500  # keeps a kernel's compile time near a second

# How much repeated work, in weight for each element, is still cheaper than storing a node...
REPEATED_IN_A_PASS = 8  # ...that one pass reads at several offsets, or broadcasts
REPEATED_ACROSS_PASSES = 48  # ...that several passes read
REPEATED_ON_LINES = 400  # ...that the boundary lines of one write read
REPEATED_IF_EXPANDED = 2000  # ...that is larger than all it is made from, as pairwise distances are

LONGEST_DELAY = 4  # stages by which a schedule that keeps the order may put a node off

PARAMETERS = ir.Scalar | ir.Address
GIVEN = ir.Input | PARAMETERS
ALWAYS_STORED = ir.Reduce | ir.Scan | ir.Pack | ir.Dot | ir.Polynomial | ir.Assemble | ir.FromTables


class Read(NamedTuple):
    node: int
    at: IndexMap
    """From the indices of the pass's space to the node's."""


@dataclass(eq=False)
class Pass:
    shape: Shape
    stage: int
    """Passes of a higher stage run earlier."""
    is_map: bool
    """Any other has one output, which is of a kind that is always stored."""
    uncut: Shape = ()
    """The axes that it reduces, which boxes must not divide."""
    outputs: list[int] = field(default_factory=list)
    roots: list[Read] = field(default_factory=list)
    """Unless it is a map, the operands of its output."""
    whole: list[int] = field(default_factory=list)
    """The nodes that it needs all of for each element, such as a polynomial's coefficients."""
    items: dict[Read, tuple[Read, ...] | None] = field(default_factory=dict)
    """What it reads, last first, each with its operands if it is computed here."""
    inputs: int = 0
    """How many arrays it reads. A node that the sweep has not reached yet counts as one."""
    compile_weight: int = 0
    cuts: Cuts = field(default_factory=dict)
    piece_of: int | None = None
    """The Assemble of which it writes one region."""


Readers = list[tuple[Pass, IndexMap]]


def schedule(nodes: list[Node], keeps_order: bool = False) -> Schedule:
    """Half-way through a long formula, many values are open that all come from a few inputs. So the
    first try does not count inputs, and only if a pass ends up with too many does the second."""
    hopeful = Schedule(nodes, keeps_order, counts_inputs=False)
    if all(each.inputs * hopeful.width <= MAX_INPUTS for each in hopeful.passes):
        return hopeful
    return Schedule(nodes, keeps_order, counts_inputs=True)


class Schedule:
    def __init__(self, nodes: list[Node], keeps_order: bool, counts_inputs: bool) -> None:
        self.nodes = nodes
        self.result_in = {
            n: x.op
            for n, x in enumerate(nodes)
            if isinstance(x.op, ir.Result) and not x.op.is_there
        }
        """For a node, the result that it is stored in."""
        self.stored_by: dict[int, Pass] = {}
        self.pieces_of: dict[int, list[Pass]] = {}
        """For an Assemble, the pass of each region. They run one after another."""
        self.width = 2 if any(node.dtype.kind == "c" for node in nodes) else 1
        """The most operands of a command that one node may become."""
        self._counts_inputs = counts_inputs
        self._keeps_order = keeps_order
        self._highest_stage = 0
        self._overwriting: dict[int, int] = {}
        """For an alias class, the version of it that the sweep has met."""
        self._versions_read = self._find_versions_read()
        self._passes: list[Pass] = []
        self._open: dict[tuple[int, Shape], Pass] = {}
        self._readers: dict[int, dict[tuple[Pass, IndexMap], None]] = defaultdict(dict)
        checks = [number for number, node in enumerate(nodes) if node.is_check]
        self._needed_by_stage = dict.fromkeys([*checks, *self.result_in], -1)
        self._copies = {nodes[number].operands[0]: number for number in self.result_in}
        self._weights, self._loads = _measure(nodes)
        self._growth = Growth(nodes)
        self.has_state = any(
            isinstance(op, ir.Assemble) or (isinstance(op, ir.Result) and op.is_kept)
            for op, *_ in nodes
        )
        for number in reversed(range(len(nodes))):
            if number in self._readers or number in self._needed_by_stage:
                self._visit(number)
        self.passes = sorted((each for each in self._passes if each.outputs), key=self._turn)

    def _turn(self, each: Pass) -> tuple[int, bool]:
        """A number that the host waits for comes early, so that it can go on meanwhile."""
        results = map(self.result_in.get, each.outputs if each.is_map and not each.shape else ())
        return -each.stage, all(result is None or result.is_kept for result in results)

    def _find_versions_read(self) -> list[frozenset[int]]:
        """For each node, the alias classes that are overwritten and that computing it may read."""
        bases = {
            alias_class(self.nodes, node.operands[0])
            for node in self.nodes
            if isinstance(node.op, ir.Assemble) and node.op.has_base
        }
        nothing: frozenset[int] = frozenset()
        reads = [nothing] * len(self.nodes)
        shown = list(reads)
        for number, node in enumerate(self.nodes if bases else []):
            reads[number] = nothing.union(*(shown[each] for each in node.operands))
            is_stored = isinstance(node.op, ir.Input | ALWAYS_STORED)
            shown[number] = (
                frozenset({alias_class(self.nodes, number)} & bases) if is_stored else reads[number]
            )
        return reads

    def _overwriters(self, number: int) -> list[int]:
        """The writes that can be done in place only if the node is computed before them."""
        return [self._overwriting[x] for x in self._versions_read[number] if x in self._overwriting]

    def _would_force_a_copy(self, number: int, readers: Readers) -> bool:
        for write in self._overwriters(number):
            array, stage = self.nodes[write], self.stored_by[write].stage
            assert isinstance(array.op, ir.Assemble)
            share = 1 if array.op.is_small(array.size) else 4
            is_late = any(each.stage <= stage and each.piece_of != write for each, _ in readers)
            if is_late and share * self.nodes[number].size < array.size:
                return True
        return False

    def _is_overdue(self, number: int, readers: Readers) -> bool:
        """Whether computing it in line would keep its operands for long, to save little."""
        node, oldest = self.nodes[number], self._highest_stage - LONGEST_DELAY
        if not self._keeps_order or all(each.stage >= oldest for each, _ in readers):
            return False
        if isinstance(node.op, ir.View | ir.Slice):
            return 2 * node.size < self.nodes[node.operands[0]].size
        return not self._growth.is_expanded(number)

    def _visit(self, number: int) -> None:
        op = self.nodes[number].op
        readers = list(self._readers.pop(number, ()))
        is_counted = isinstance(op, ir.Iota) and number not in self._needed_by_stage
        if is_counted or isinstance(op, GIVEN):
            self._leave(number, readers)
        elif (
            isinstance(op, ALWAYS_STORED)
            or number in self._needed_by_stage
            or not self._can_inline(number, readers)
            or self._is_overdue(number, readers)
            or (self._overwriting and self._would_force_a_copy(number, readers))
        ):
            self._store(number, readers)
        else:
            for reader, at in readers:
                self._inline(number, reader, at)

    def _has_room(self, each: Pass, more_inputs: int, limit: int) -> bool:
        may_overflow = self._counts_inputs and more_inputs > 0
        fits = not may_overflow or (each.inputs + more_inputs) * self.width <= limit
        return fits and each.compile_weight < MAX_COMPILE_WEIGHT

    def _read(self, reader: Pass, number: int, at: IndexMap) -> Read:
        if (reader, at) not in self._readers[number]:
            self._readers[number][reader, at] = None
            reader.inputs += not isinstance(self.nodes[number].op, PARAMETERS)
        return Read(number, at)

    def _leave(self, number: int, readers: Readers) -> None:
        """The readers take the node from memory, with whatever it refers to."""
        node = self.nodes[number]
        for reader, at in readers:
            reader.items[Read(number, at)] = None
            reader.compile_weight += 1
            if isinstance(node.op, ir.Address):
                self._need(node.operands[0], reader)

    def _need(self, number: int, reader: Pass) -> None:
        self._needed_by_stage[number] = max(self._needed_by_stage.get(number, -1), reader.stage)

    def _inline(self, number: int, reader: Pass, at: IndexMap) -> None:
        node = self.nodes[number]
        if isinstance(node.op, ir.Roll):
            reader.cuts = cuts_with(node, reader, at, reader.cuts) or {}
        if isinstance(node.op, ir.Roll | ir.Slice):  # only the addresses are computed
            reader.items[Read(number, at)] = None
            self._need(node.operands[0], reader)
            return
        reader.inputs -= 1
        if isinstance(node.op, ir.Elementwise):
            reader.compile_weight += OPERATIONS[node.op.name].compile_weight
        nodes, rank = self.nodes, len(reader.shape)
        reads = [self._read(reader, x, node.reading(nodes[x], at, rank)) for x in node.operands]
        reader.items[Read(number, at)] = tuple(reads)

    def _can_inline(self, number: int, readers: Readers) -> bool:
        node = self.nodes[number]
        if isinstance(node.op, ir.View | ir.Slice):
            return True
        if isinstance(node.op, ir.Roll):
            return rolls_fit(node, readers)
        reads: dict[Pass, int] = {}
        for reader, _ in readers:
            reads[reader] = reads.get(reader, 0) + 1
        weight = self._weights[number]
        # The trunk of a large formula is cut early, which leaves room for its small branches.
        limit = MAX_INPUTS // 2 if weight > REPEATED_ACROSS_PASSES else MAX_INPUTS
        growth = sum(not isinstance(self.nodes[each].op, ir.Scalar) for each in node.operands) - 1
        if not all(self._has_room(reader, n * growth, limit) for reader, n in reads.items()):
            return False
        if self._growth.is_expanded(number):
            return (len(readers) - 1) * weight <= REPEATED_IF_EXPANDED
        broadcast = any(index_maps.repeats(reader.shape, at) for reader, at in readers)
        within = max(reads.values()) - 1 + broadcast
        times = len(readers)
        if self.pieces_of and weight <= REPEATED_ON_LINES:
            large = [each for each in reads if _is_large(each, node)] or list(reads)
            if all(each in large or each.piece_of == large[0].piece_of for each in reads):
                within = max(reads[each] for each in large) - 1 + broadcast
                times = sum(reads[each] for each in large)
        # A loop's state would otherwise be computed anew from ever more of its earlier rounds.
        if self.has_state and len(reads) > 1 and (times - 1) * self._loads[number] > times + 1:
            return False
        return (
            within * weight <= REPEATED_IN_A_PASS and (times - 1) * weight <= REPEATED_ACROSS_PASSES
        )

    def _store(self, number: int, readers: Readers) -> None:
        node = self.nodes[number]
        self._take_over_result(number, readers)
        identity = index_maps.identity(node.shape)
        writes = (self.stored_by[each].stage for each in self._overwriters(number))
        needed = max([self._needed_by_stage.get(number, -1), *writes])
        stage = max([needed, *(each.stage for each, _ in readers)])
        stage = self._highest_stage if self._keeps_order else stage
        first = [(each, at) for each, at in readers if each.stage == stage]
        if isinstance(node.op, ir.Assemble):
            writer = self._piece_passes(number, node.op, stage + 1)
        elif isinstance(node.op, ALWAYS_STORED | ir.Iota):
            writer = self._own_pass(node, stage + 1)
        else:
            # If the first pass to need the node computes it anyway, that can store it as well.
            is_read_once = [at for _, at in first] == [identity]
            if is_read_once and needed < stage and self._can_write(first[0][0], node):
                writer = first[0][0]
                readers.remove(first[0])
            else:
                writer = self._map_pass(node, stage + 1)
                writer.inputs += 1
            self._inline(number, writer, identity)
        writer.outputs.append(number)
        self.stored_by[number] = writer
        self._leave(number, readers)

    def _pass_over(self, roots: tuple[int, ...], stage: int) -> Pass:
        """One that hands the broadcast of these nodes to its command."""
        shapes = [self.nodes[each].shape for each in roots]
        made = self._new_pass(
            index_maps.broadcast_shapes(shapes[0], shapes[-1]), stage, is_map=False
        )
        for root, shape in zip(roots, shapes, strict=True):
            made.roots.append(self._read(made, root, index_maps.broadcast_map(shape, made.shape)))
        return made

    def _piece_passes(self, number: int, op: ir.Assemble, stage: int) -> Pass:
        """Returns the last."""
        operands = self.nodes[number].operands
        values = operands[op.has_base :]
        roots = [values] if isinstance(op, ir.IndexedWrite) else [(each,) for each in values]
        pieces = self.pieces_of[number] = [self._pass_over(each, stage) for each in roots]
        for each in pieces:
            each.piece_of = number
        for each in pieces[:-1]:
            each.outputs.append(number)
        if op.has_base:
            pieces[-1].whole.append(operands[0])
            self._need(operands[0], pieces[-1])
            self._overwriting[alias_class(self.nodes, operands[0])] = number
        return pieces[-1]

    def _own_pass(self, node: Node, stage: int) -> Pass:
        """For a node that a command of its own stores."""
        if isinstance(node.op, ir.Iota | ir.FromTables):
            writer = self._new_pass(node.shape, stage, is_map=False)
            writer.whole = list(node.operands)
            for table in node.operands:
                self._need(table, writer)
            return writer
        roots = node.operands[:1] if isinstance(node.op, ir.Polynomial) else node.operands
        writer = self._pass_over(roots, stage)
        writer.whole = list(node.operands[len(roots) :])
        if isinstance(node.op, ir.Reduce | ir.Dot):
            writer.uncut = node.op.axes if isinstance(node.op, ir.Reduce) else (len(node.shape),)
        if isinstance(node.op, ir.Scan):
            writer.uncut = (node.op.axis,)
        if isinstance(node.op, ir.Dot | ir.Polynomial):  # their commands take no formula
            for operand in node.operands:
                self._need(behind_views(self.nodes, operand), writer)
        return writer

    def _take_over_result(self, number: int, readers: Readers) -> None:
        """A result that is stored anyway needs no pass to copy it."""
        copy = self._copies.get(number)
        if copy is None:
            return
        copier = self.stored_by[copy]
        read = (copier, index_maps.identity(copier.shape))
        alone = len(readers) == 1 and number not in self._needed_by_stage
        shared = any(
            Read(number, read[1]) in operands
            for item, operands in copier.items.items()
            if operands and item.node != copy
        )
        result, node = self.result_in[copy], self.nodes[number]
        # No pass may read an out, which may be an input as well. Nor a result with no dimensions:
        # that ends up on the host, where a GPU's pass would have to wait for it.
        ends_on_host = not node.shape and not result.is_kept
        if (result.is_given or ends_on_host) and (shared or not alone):
            return
        if isinstance(node.op, ir.FromTables) and (
            result.is_given or result.overwrites is not None
        ):
            return  # its command writes only to memory of our own making
        if isinstance(node.op, ir.Assemble | ir.Pack):  # it has a layout of its own
            order = node.op.order if isinstance(node.op, ir.Assemble) else None
            lies_so = node.everything(result.strides) == node.everything(node.packed(order))
            if (node.size and not lies_so) or (result.is_given and order is not None):
                return
        self.result_in[number] = self.result_in.pop(copy)
        copier.outputs.remove(copy)
        del copier.items[Read(copy, read[1])], self.stored_by[copy]
        if not shared:
            readers.remove(read)
            copier.inputs -= 1

    def _can_write(self, writer: Pass, node: Node) -> bool:
        fits = writer.is_map and writer.shape == node.shape
        fits &= len(writer.outputs) < MAX_OUTPUTS // self.width
        if isinstance(node.op, ir.Roll):
            fits = fits and rolls_fit(node, [(writer, index_maps.identity(node.shape))])
        return fits and self._has_room(writer, len(node.operands), MAX_INPUTS // 2)

    def _map_pass(self, node: Node, stage: int) -> Pass:
        """Nodes of one stage and shape share a pass, and so the work that they have in common."""
        writer = self._open.get((stage, node.shape))
        if writer is None or not self._can_write(writer, node):
            writer = self._open[stage, node.shape] = self._new_pass(node.shape, stage, is_map=True)
        return writer

    def _new_pass(self, shape: Shape, stage: int, is_map: bool) -> Pass:
        if math.prod(shape) >= 1 << 62:
            raise ValueError(f"a formula over shape {shape} is too big; check how it broadcasts")
        self._highest_stage = max(self._highest_stage, stage)
        self._passes.append(Pass(shape, stage, is_map))
        return self._passes[-1]


def _is_large(reader: Pass, node: Node) -> bool:
    return reader.piece_of is None or 2 * math.prod(reader.shape) > node.size


def _measure(nodes: list[Node]) -> tuple[list[int], list[int]]:
    """For each node: the weight of computing it from memory, and about how many arrays it reads."""
    weights: list[int] = []
    loads: list[int] = []
    everything = 0  # bounds a weight, in which shared operands are counted many times
    for node in nodes:
        operands = set(node.operands) if isinstance(node.op, ir.COMPUTED) else ()
        own = OPERATIONS[node.op.name].weight if isinstance(node.op, ir.Elementwise) else 0
        everything += own
        weights.append(min(own + sum([weights[each] for each in operands]), everything))
        loads.append(min(max(sum([loads[each] for each in operands]), node.size > 1), MAX_INPUTS))
    return weights, loads
