"""Turns each pass of a schedule into commands: its formula, its accesses, and its order of axes."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gpunum import _core
from gpunum._codegen.formula import Formula, Instruction, formula_of
from gpunum._compile import boxes, commands
from gpunum._compile.commands import Access, Command, Parameter, Role, Space
from gpunum._compile.explain import Notes, Summary
from gpunum._compile.horizontal import Group, fuse_horizontally
from gpunum._compile.memory import Memory, spare_table_copies
from gpunum._compile.schedule import Pass, Read, Schedule
from gpunum._ir import index_maps, regions
from gpunum._ir import nodes as ir
from gpunum._ir.index_maps import Shape
from gpunum._ir.nodes import BOOL, Node, part_dtype
from gpunum._ir.operations import PARTS
from gpunum._ir.regions import Region

SHORTEST_ROW = 128  # below this, a space is walked as one flat sequence


class _Work(NamedTuple):
    """What a pass computes for one element."""

    instructions: list[Instruction]
    roots: tuple[int, ...]
    """The instructions that it stores, or hands to its reduction or command."""
    inputs: list[Read]
    scalars: tuple[Parameter, ...]


def _region_of(memory: Access, region: Region, elements: int) -> Access:
    """A region that moves starts from the lowest place that it can have."""
    access = Access(memory.buffer, memory.dtype, region.offset, region.strides)
    if region.moved_by is None:
        return access
    farthest = (elements - 1) * memory.dtype.itemsize - regions.span(region.shape, region.strides)
    return access._replace(farthest=farthest, moved_by=region.moved_by)


def _copy(source: Access, target: Access, region: Region) -> Command:
    order = index_maps.memory_order(region.shape, region.strides)
    space = Space(region.shape, order, (False,) * len(order))
    source, target = _region_of(source, region, 0), _region_of(target, region, 0)
    return _in_parts(commands.Map(space=space, inputs=(source,), outputs=(target,)))


def _in_parts(command: Command) -> Command:
    """Commands know no complex numbers. A formula has an access for each part, and a copy has the
    parts along a new and fastest axis."""

    def apart(access: Access) -> list[Access]:
        size = (part := part_dtype(access.dtype)).itemsize
        if command.formula is None:
            return [access._replace(dtype=part, strides=(*access.strides, size))]
        offsets = range(access.offset, access.offset + access.dtype.itemsize, size)
        return [access._replace(dtype=part, offset=offset) for offset in offsets]

    if any(each.dtype.kind == "c" for each in command.accesses):
        command.inputs = tuple(part for each in command.inputs for part in apart(each))
        command.outputs = tuple(part for each in command.outputs for part in apart(each))
        if command.formula is None:
            shape, order, reduced, _ = command.space
            command.space = Space((*shape, 2), (*order, len(shape)), (*reduced, False))
    return command


def _from_origin(accesses: list[Access], origin: Shape) -> tuple[Access, ...]:
    if not any(origin):
        return tuple(accesses)
    moves = (sum(map(operator.mul, origin, each.strides)) for each in accesses)
    return tuple(x._replace(offset=x.offset + by) for x, by in zip(accesses, moves, strict=True))


def _space(each: Pass, shape: Shape, order: Shape, outer_axes: int = 0) -> Space:
    return Space(shape, order, tuple(axis in each.uncut for axis in range(len(shape))), outer_axes)


def _kind_of(stored: Node) -> Callable[..., Command]:
    match stored.op:
        case ir.Reduce(name=name, dtype=dtype, ddof=ddof):
            return partial(commands.Reduce, name=name, dtype=dtype, ddof=ddof)
        case ir.Scan(how=how):
            return partial(commands.Scan, op=how)
        case ir.IndexedWrite(how=how):
            return partial(commands.Scatter, op=how, length=stored.size)
        case ir.Iota():
            return commands.Arange
        case ir.SparseSums(width=width):
            return partial(commands.Sparse, width=width)
        case ir.Draw(method=method):
            return partial(commands.Draw, method=method)
    return commands.Map


class _Lowering:
    def __init__(self, schedule: Schedule, arrays: int, fastmath: bool) -> None:
        self.program = commands.ProgramBuilder()
        self.summaries: list[Summary] = []
        self._schedule = schedule
        self._nodes = schedule.nodes
        self._fastmath = fastmath
        self._groups: list[Group] = []
        self._memory = Memory(schedule, arrays, self.program)
        for each in schedule.passes:
            if each.piece_of is None:
                self._add_pass(each)
            elif each is schedule.pieces_of[each.piece_of][0]:
                self._add_write(each.piece_of)
            self._memory.release_after(each)
        self.program.commands = fuse_horizontally(self._groups, self.program.buffers, fastmath)
        for number, node in enumerate(self._nodes):
            if isinstance(node.op, ir.Reduce) and node.op.failure:
                flag, (text, error) = self._memory.of[number].buffer, node.op.failure
                check = commands.Check(flag=flag, failure=text, error=error)
                self.program.commands.append(check)
        spare_table_copies(self.program)

    def _output(self, number: int, writer: Pass, order: Shape, reads: list[Access]) -> Access:
        """Allocates the node, and returns where the pass's indices lead in it."""
        node = self._nodes[number]
        axes = tuple(range(len(writer.shape)))
        if isinstance(node.op, ir.Pack):
            memory = self._memory.allocate(number, tuple(range(len(node.shape))), writer, [])
            return memory._replace(strides=node._replace(shape=writer.shape).packed())
        if isinstance(node.op, ir.Scan):
            return self._memory.allocate(number, order, writer, [])
        kept = [axis for axis in axes if len(node.shape) == len(axes) or axis not in writer.uncut]
        own_order = tuple(kept.index(axis) for axis in order if axis in kept)
        memory = self._memory.allocate(number, own_order, writer, reads)
        strides_of = dict(zip(kept, memory.strides, strict=True))
        return memory._replace(
            strides=tuple(0 if a in writer.uncut else strides_of[a] for a in axes)
        )

    def _input(self, read: Read, reader: Pass, origin: Shape | None = None) -> Access:
        """Where the pass's indices lead, for the box that starts at `origin`."""
        holder = self._memory.holder(read.node, reader)
        at, op = read.at, self._nodes[read.node].op
        memory = self._memory.of[holder]
        if holder != read.node and isinstance(op, ir.Slice):
            memory = _region_of(memory, op.region, self._nodes[holder].size)
        elif holder != read.node:
            at = boxes.through_roll(self._nodes[read.node], at, origin or (0,) * len(reader.shape))
        offset, *strides = index_maps.combine(memory.strides, at, len(reader.shape), memory.offset)
        return Access(memory.buffer, memory.dtype, offset, tuple(strides), *memory[4:])

    def _order(self, each: Pass, inputs: list[Read], reads: list[Access]) -> Shape:
        """That of the operands that span the space; C order if it is one of theirs, or none do."""
        pairs = zip(inputs, reads, strict=True)
        spanning = [x.strides for read, x in pairs if not index_maps.repeats(each.shape, read.at)]
        if not spanning and each.is_map:
            results = map(self._schedule.result_in.get, each.outputs)
            spanning = [result.strides for result in results if result]
        none = [(0,) * len(each.shape)]
        return min(index_maps.memory_order(each.shape, strides) for strides in spanning or none)

    def _work(self, each: Pass) -> _Work:
        """A leaf comes where it is first used, so that equal arithmetic gives an equal formula. A
        complex number is only loaded, taken apart or paired, so it is just its parts."""
        instructions: list[Instruction] = []
        numbers: dict[Read | Access, tuple[int, ...]] = {}
        inputs: list[Read] = []
        scalars: list[Parameter] = []

        def add(instruction: Instruction) -> tuple[int, ...]:
            instructions.append(instruction)
            return (len(instructions) - 1,)

        def numbers_of(read: Read) -> tuple[int, ...]:
            if known := numbers.get(read):
                return known
            op, dtype, _, of_node = self._nodes[read.node]
            if operands := each.items[read]:  # a view or a result
                return numbers_of(operands[0])
            if isinstance(op, ir.Scalar | ir.Address):
                number = (
                    op.number if isinstance(op, ir.Scalar) else self._memory.of[of_node[0]].buffer
                )
                bits = op.bits if isinstance(op, ir.Constant) else 0
                scalars.append(Parameter(isinstance(op, ir.Address), number, bits))
                return numbers.setdefault(read, add(Instruction("scalar", dtype, (), True)))
            # Two views of an array can lead to the same elements.
            same = self._input(read, each) if isinstance(op, ir.Input) else read
            if same not in numbers:
                inputs.append(read)
                uniform = not any(any(row[1:]) for row in read.at)
                load = Instruction("input", part_dtype(dtype), (), uniform)
                numbers[same] = add(load) + add(load) if dtype.kind == "c" else add(load)
            return numbers.setdefault(read, numbers[same])

        for read, operands in reversed(each.items.items()):
            op, dtype, _, _ = self._nodes[read.node]
            if operands and isinstance(op, ir.Elementwise):
                used = sum(map(numbers_of, operands), ())
                if op.name in PARTS:
                    numbers[read] = {"real": used[:1], "imag": used[1:]}.get(op.name, used)
                else:
                    uniform = all(instructions[operand].uniform for operand in used)
                    numbers[read] = add(Instruction(op.name, dtype, used, uniform))
        identity = index_maps.identity(each.shape)
        roots = sum(map(numbers_of, each.roots or [Read(x, identity) for x in each.outputs]), ())
        return _Work(instructions, roots, inputs, tuple(scalars))

    def _formula(self, each: Pass, work: _Work) -> Formula | None:
        """None if the command can take its one input as it is."""
        instructions = tuple(work.instructions)
        if not work.inputs:  # the skeletons need an input, so one that nothing uses is added
            instructions += (Instruction("input", BOOL, (), True),)
        elif len(each.roots or each.outputs) == len(work.inputs) == 1:
            source = self.program.buffers[self._input(work.inputs[0], each).buffer]
            computed = (self._nodes[x.node].op for x, operands in each.items.items() if operands)
            computes = any(isinstance(op, ir.Elementwise) for op in computed)
            is_scan = isinstance(self._nodes[each.outputs[0]].op, ir.Scan)
            if not (computes or is_scan or source.role == Role.COUNTER):
                return None
        return formula_of(instructions, work.roots, self._fastmath)

    def _add(self, group: Group, summary: Summary) -> None:
        self.summaries.append(summary)
        self._groups += [group] if summary.outputs[0].size else []

    def _add_pass(self, each: Pass) -> None:
        stored = [self._nodes[number] for number in each.outputs]
        made: list[Command]
        if isinstance(stored[0].op, ir.Iota | ir.FromTables):
            reads = [self._memory.of[table]._replace(strides=(0,)) for table in each.whole]
            space, target = (
                _space(each, each.shape, (0,)),
                self._output(each.outputs[0], each, (0,), []),
            )
            made = [_kind_of(stored[0])(space=space, inputs=tuple(reads), outputs=(target,))]
        else:
            work = self._work(each)
            reads = [self._input(read, each) for read in work.inputs]
            if isinstance(stored[0].op, ir.Dot | ir.Polynomial):
                made = [self._built_in(each, tuple(reads[root] for root in work.roots), stored[0])]
            else:
                order = self._order(each, work.inputs, reads)
                spent = reads if each.is_map and not each.cuts else []
                outputs = [self._output(number, each, order, spent) for number in each.outputs]
                made = self._boxes(each, work, order, outputs)
        self._add(Group([made]), Summary(each.shape, each.uncut, len(reads), stored, made))

    def _add_write(self, number: int) -> None:
        node = self._nodes[number]
        op, pieces = node.op, self._schedule.pieces_of[number]
        assert isinstance(op, ir.Assemble)
        memory = self._memory.allocate(number, op.order, pieces[0], [])
        in_place = number in self._memory.in_place
        made: list[list[Command]] = []
        if op.has_base and not in_place:
            copy = partial(_copy, self._memory.of[node.operands[0]], memory)
            if op.kept is None:
                self._groups.append(Group([[copy(node.everything(memory.strides))]]))
            made += [[copy(region)] for region in op.kept or ()]
        works, shape = [self._work(each) for each in pieces], node.shape
        if isinstance(op, ir.IndexedWrite):  # C order decides among the elements with one position
            shape = pieces[0].shape
            target = memory._replace(strides=(0,) * len(shape))
            made.append(self._boxes(pieces[0], works[0], tuple(range(len(shape))), [target]))
        for each, work, region in zip(pieces, works, op.regions, strict=False):
            order = index_maps.memory_order(region.shape, region.strides)
            made.append(self._boxes(each, work, order, [_region_of(memory, region, node.size)]))
        inputs = max(len(work.inputs) for work in works)
        summary = Summary(shape, (), inputs, [node], [x for own in made for x in own], in_place)
        self._add(Group(made, is_write=bool(op.regions)), summary)

    def _built_in(self, each: Pass, inputs: tuple[Access, ...], node: Node) -> Command:
        """Its operands are all in memory. The order is the built-in job's: the larger one's."""
        shapes = [self._nodes[root.node].shape for root in each.roots]
        lead = int(self._nodes[each.roots[-1].node].size > self._nodes[each.roots[0].node].size)
        lengths = (1,) * (len(each.shape) - len(shapes[lead])) + shapes[lead]
        order = index_maps.memory_order(lengths, inputs[lead].strides)
        space = _space(each, each.shape, order)
        outputs = (self._output(each.outputs[0], each, order, []),)
        if not isinstance(node.op, ir.Polynomial):
            return commands.Dot(space=space, inputs=inputs, outputs=outputs, dtype=node.dtype)
        return commands.Poly(
            space=space,
            inputs=inputs,
            outputs=outputs,
            coefficients=self._memory.of[each.whole[0]],
            count=self._nodes[each.whole[0]].size,
            dtype=node.dtype,
            compensated=node.op.compensated,
        )

    def _boxes(self, each: Pass, work: _Work, order: Shape, outputs: list[Access]) -> list[Command]:
        unread = [] if work.inputs else [Access(outputs[0].buffer, BOOL, 0, (0,) * len(order))]
        kind, formula = _kind_of(self._nodes[each.outputs[0]]), self._formula(each, work)
        made = []
        for origin, shape in boxes.between_cuts(each):
            inputs = [self._input(read, each, origin) for read in work.inputs] + unread
            strides = [access.strides for access in inputs + outputs]
            has_rows = formula and kind is commands.Map
            rows = boxes.outer_axes(shape, order, strides, (), SHORTEST_ROW) if has_rows else 0
            command = kind(
                space=_space(each, shape, order, rows or 0),
                origin=origin,
                inputs=_from_origin(inputs, origin),
                outputs=_from_origin(outputs, origin),
                formula=formula,
                scalars=work.scalars,
            )
            made.append(_in_parts(command))
        return made


def lower(schedule: Schedule, arrays: int, fastmath: bool) -> _core.Program:
    lowering = _Lowering(schedule, arrays, fastmath)
    buffers, made = lowering.program.buffers, lowering.program.commands
    copies = [each for each in made if isinstance(each, commands.Map) and each.is_optional]
    spared = {x.outputs[0].buffer for x in copies if buffers[x.inputs[0].buffer].size}
    temporary_bytes = sum(each.size for i, each in enumerate(buffers) if i not in spared)
    return lowering.program.finish(Notes(lowering.summaries, temporary_bytes))
