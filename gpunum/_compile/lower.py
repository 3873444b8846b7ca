"""Turns each pass of a schedule into commands: its formula, its accesses, and its order of axes."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from gpunum._codegen.formula import formula_of
from gpunum._codegen.instructions import Instruction
from gpunum._compile import boxes, commands, complex_accesses, together
from gpunum._compile.commands import Access, Parameter, Role, Space
from gpunum._compile.explain import Notes, Summary
from gpunum._compile.memory import Memory, spare_table_copies
from gpunum._compile.schedule import Read
from gpunum._compile.sums import join_sums
from gpunum._ir import index_maps, regions
from gpunum._ir.nodes import (
    BOOL,
    Address,
    Assemble,
    Constant,
    Dot,
    Elementwise,
    Input,
    Iota,
    Pack,
    Polynomial,
    Reduce,
    Scalar,
    Scan,
    Scatter,
    Slice,
)

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from gpunum import _core
    from gpunum._codegen.formula import Formula
    from gpunum._compile.schedule import Pass, Schedule
    from gpunum._ir.index_maps import IndexMap, Shape
    from gpunum._ir.nodes import Node
    from gpunum._ir.regions import Region


class _Work(NamedTuple):
    """What a pass computes for one element."""

    instructions: list[Instruction]
    roots: list[int]
    """The instructions that it stores, or hands to its reduction or command."""
    inputs: list[Read]
    scalars: tuple[Parameter, ...]


def _through(memory: Access, at: IndexMap, rank: int) -> Access:
    offset, *strides = index_maps.combine(memory.strides, at, rank, memory.offset)
    return Access(memory.buffer, memory.dtype, offset, tuple(strides), *memory[4:])


def _region_of(memory: Access, region: Region, elements: int) -> Access:
    """A region that moves starts from the lowest place that it can have."""
    access = Access(memory.buffer, memory.dtype, region.offset, region.strides)
    if region.moved_by is None:
        return access
    span = sum(
        (n - 1) * abs(stride) for n, stride in zip(region.shape, region.strides, strict=True)
    )
    farthest = (elements - 1) * memory.dtype.itemsize - span
    return access._replace(farthest=farthest, moved_by=region.moved_by)


def _copy(source: Access, target: Access, region: Region) -> commands.Map:
    space = Space(
        region.shape,
        index_maps.memory_order(region.shape, region.strides),
        (False,) * len(region.shape),
    )
    return complex_accesses.copy_of(
        commands.Map(
            space=space,
            inputs=(_region_of(source, region, 0),),
            outputs=(_region_of(target, region, 0),),
        )
    )


def _from_origin(access: Access, origin: Shape) -> Access:
    moved = sum(index * stride for index, stride in zip(origin, access.strides, strict=True))
    return access._replace(offset=access.offset + moved)


def _space(each: Pass, shape: Shape, order: Shape, outer_axes: int = 0) -> Space:
    return Space(shape, order, tuple(axis in each.uncut for axis in range(len(shape))), outer_axes)


def _kind_of(stored: Node) -> Callable[..., commands.Command]:
    match stored.op:
        case Reduce(name=name, dtype=dtype, ddof=ddof):
            return partial(commands.Reduce, name=name, dtype=dtype, ddof=ddof)
        case Scan(how=how):
            return partial(commands.Scan, op=how)
        case Scatter(how=how):
            return partial(commands.Scatter, op=how, length=stored.size)
    return commands.Map


class _Lowering:
    def __init__(self, schedule: Schedule, arrays: int, fastmath: bool) -> None:
        self.program = commands.ProgramBuilder()
        self.summaries: list[Summary] = []
        self._schedule = schedule
        self._nodes = schedule.nodes
        self._fastmath = fastmath
        self._unpaired: commands.Command | None = None
        self._memory = Memory(schedule, arrays, self.program)
        for each in schedule.passes:
            if each.piece_of is None:
                self._add_pass(each)
            elif each is schedule.pieces_of[each.piece_of][0]:
                self._add_pieces(each.piece_of)
            self._memory.release_after(each)
        for number, node in enumerate(self._nodes):
            if isinstance(node.op, Reduce) and node.op.failure:
                flag, (text, error) = self._memory.of[number].buffer, node.op.failure
                check = commands.Check(flag=flag, failure=text, error=error)
                self.program.commands.append(check)
        spare_table_copies(self.program)
        join_sums(self.program.commands, fastmath)

    def _output(
        self, number: int, writer: Pass, order: Shape, reads: Sequence[Access] = ()
    ) -> Access:
        """Allocates the node, and returns where the pass's indices lead in it."""
        node = self._nodes[number]
        axes = tuple(range(len(writer.shape)))
        if isinstance(node.op, Pack):
            memory = self._memory.allocate(number, tuple(range(len(node.shape))), writer, ())
            strides = index_maps.packed_strides(writer.shape, axes, node.dtype.itemsize)
            return memory._replace(strides=strides)
        if isinstance(node.op, Scan):
            return self._memory.allocate(number, order, writer, ())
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
        if holder != read.node and isinstance(op, Slice):
            memory = _region_of(memory, op.region, self._nodes[holder].size)
        elif holder != read.node:
            at = boxes.through_roll(self._nodes[read.node], at, origin or (0,) * len(reader.shape))
        return _through(memory, at, len(reader.shape))

    def _order(self, each: Pass, inputs: list[Read]) -> Shape:
        """That of the operands that span the space; C order if it is one of theirs, or none do."""
        spanning = [
            self._input(read, each).strides
            for read in inputs
            if not index_maps.repeats(each.shape, read.at)
        ]
        if not spanning and each.is_map:
            results = map(self._schedule.result_in.get, each.outputs)
            spanning = [result.strides for result in results if result]
        none = [(0,) * len(each.shape)]
        return min(index_maps.memory_order(each.shape, strides) for strides in spanning or none)

    def _work(self, each: Pass) -> _Work:
        """A leaf comes where it is first used, so that equal arithmetic gives an equal formula."""
        instructions: list[Instruction] = []
        numbers: dict[Read | Access, int] = {}
        inputs: list[Read] = []
        scalars: list[Parameter] = []

        def number_of(read: Read) -> int:
            if (known := numbers.get(read)) is not None:
                return known
            op, dtype, _, of_node = self._nodes[read.node]
            if operands := each.items[read]:  # a view or a result
                return number_of(operands[0])
            if isinstance(op, Scalar | Address):
                number = op.number if isinstance(op, Scalar) else self._memory.of[of_node[0]].buffer
                bits = op.bits if isinstance(op, Constant) else 0
                scalars.append(Parameter(isinstance(op, Address), number, bits))
                instructions.append(Instruction("scalar", dtype, (), True))
            else:
                # Two views of an array can lead to the same elements.
                same = self._input(read, each) if isinstance(op, Input) else read
                if numbers.setdefault(same, len(instructions)) < len(instructions):
                    return numbers[same]
                inputs.append(read)
                uniform = not any(any(row[1:]) for row in read.at)
                instructions.append(Instruction("input", dtype, (), uniform))
            numbers[read] = len(instructions) - 1
            return numbers[read]

        for read, operands in reversed(each.items.items()):
            op, dtype, _, _ = self._nodes[read.node]
            if operands and isinstance(op, Elementwise):
                used = tuple(map(number_of, operands))
                uniform = all(instructions[operand].uniform for operand in used)
                numbers[read] = len(instructions)
                instructions.append(Instruction(op.name, dtype, used, uniform))
        identity = index_maps.identity(each.shape)
        roots = list(map(number_of, each.roots or [Read(x, identity) for x in each.outputs]))
        return _Work(instructions, roots, inputs, tuple(scalars))

    def _counts(self, access: Access) -> bool:
        return self.program.buffers[access.buffer].role == Role.COUNTER

    def _formula(self, each: Pass, work: _Work) -> Formula | None:
        """None if the command can take its one input as it is."""
        instructions = tuple(work.instructions)
        if not work.inputs:  # the skeletons need an input, so one that nothing uses is added
            instructions += (Instruction("input", BOOL, (), True),)
        elif len(instructions) == len(work.roots) == 1:
            is_scan = isinstance(self._nodes[each.outputs[0]].op, Scan)
            if not is_scan and not self._counts(self._input(work.inputs[0], each)):
                return None
        return formula_of(
            *complex_accesses.formula_of(instructions, tuple(work.roots)), self._fastmath
        )

    def _add_pass(self, each: Pass) -> None:
        stored = [self._nodes[number] for number in each.outputs]
        if isinstance(stored[0].op, Iota):
            target = self._output(each.outputs[0], each, (0,))
            space = _space(each, each.shape, (0,))
            self.program.commands.append(commands.Arange(space=space, outputs=(target,)))
            self.summaries.append(Summary(each.shape, (), 0, stored, ()))
            return
        work = self._work(each)
        formula = None
        if isinstance(stored[0].op, Dot | Polynomial):
            made = [self._built_in(each, work, stored[0])]
        else:
            formula = self._formula(each, work)
            order = self._order(each, work.inputs)
            is_plain = each.is_map and not each.cuts
            reads = [self._input(read, each) for read in work.inputs] if is_plain else []
            outputs = [self._output(number, each, order, reads) for number in each.outputs]
            made = self._boxes(each, work, formula, order, outputs)
        formulas = (formula,) if formula else ()
        self.summaries.append(Summary(each.shape, each.uncut, len(work.inputs), stored, formulas))
        if 0 not in stored[0].shape:
            self.program.commands += made
        last = self.program.commands[-2:]
        is_lone = self._schedule.has_state and len(made) == 1 and 0 not in stored[0].shape
        is_lone = is_lone and not any(map(self._counts, made[0].inputs))
        is_paired = is_lone and last[0] is self._unpaired and together.pair(*last)
        self._unpaired = made[0] if is_lone and not is_paired else None

    def _add_pieces(self, number: int) -> None:
        node = self._nodes[number]
        op, pieces = node.op, self._schedule.pieces_of[number]
        assert isinstance(op, Assemble)
        memory = self._memory.allocate(number, op.order, pieces[0], ())
        made: list[commands.Command] = []
        if op.has_base and number not in self._memory.in_place:
            base = self._memory.of[node.operands[0]]
            if op.kept is None:
                everything = regions.region_of(regions.whole(node.shape), memory.strides)
                self.program.commands.append(_copy(base, memory, everything))
            made += [_copy(base, memory, region) for region in op.kept or ()]
        if isinstance(op, Scatter):
            self._add_scatter(number, memory)
            return
        inputs = 0
        for each, region in zip(pieces, op.regions, strict=True):
            work = self._work(each)
            inputs = max(inputs, len(work.inputs))
            order = index_maps.memory_order(region.shape, region.strides)
            target = _region_of(memory, region, node.size)
            made += self._boxes(each, work, self._formula(each, work), order, [target])
        maps = [each for each in made if isinstance(each, commands.Map)]
        if not any(each.joined or any(map(self._counts, each.inputs)) for each in maps):
            maps.sort(key=lambda each: math.prod(each.space.shape))  # lines wait longest for memory
            together.join(maps)
        formulas = tuple(dict.fromkeys(each.formula for each in maps if each.formula))
        in_place = number in self._memory.in_place
        self.summaries.append(Summary(node.shape, (), inputs, [node], formulas, in_place))
        self.program.commands += maps if node.size else []

    def _add_scatter(self, number: int, memory: Access) -> None:
        """Its elements go in C order, which decides among those with one position."""
        node, (each,) = self._nodes[number], self._schedule.pieces_of[number]
        work = self._work(each)
        formula = self._formula(each, work)
        assert formula is not None
        order = tuple(range(len(each.shape)))
        target = memory._replace(strides=(0,) * len(order))
        self.program.commands += self._boxes(each, work, formula, order, [target])
        in_place = number in self._memory.in_place
        self.summaries.append(
            Summary(each.shape, (), len(work.inputs), [node], (formula,), in_place)
        )

    def _built_in(self, each: Pass, work: _Work, node: Node) -> commands.Command:
        """Its operands are all in memory. The order is the built-in job's: the larger one's."""
        inputs = tuple(self._input(work.inputs[root], each) for root in work.roots)
        shapes = [self._nodes[root.node].shape for root in each.roots]
        lead = int(self._nodes[each.roots[-1].node].size > self._nodes[each.roots[0].node].size)
        lengths = (1,) * (len(each.shape) - len(shapes[lead])) + shapes[lead]
        order = index_maps.memory_order(lengths, inputs[lead].strides)
        space = _space(each, each.shape, order)
        outputs = (self._output(each.outputs[0], each, order),)
        if not isinstance(node.op, Polynomial):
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

    def _boxes(
        self, each: Pass, work: _Work, formula: Formula | None, order: Shape, outputs: list[Access]
    ) -> list[commands.Command]:
        unread = [] if work.inputs else [Access(outputs[0].buffer, BOOL, 0, (0,) * len(order))]
        kind = _kind_of(self._nodes[each.outputs[0]])
        made = []
        for origin, shape in boxes.between_cuts(each):
            inputs = [self._input(read, each, origin) for read in work.inputs] + unread
            strides = [access.strides for access in inputs + outputs]
            has_rows = formula and kind is commands.Map
            rows = boxes.outer_axes(shape, order, strides) if has_rows else 0
            command = kind(
                space=_space(each, shape, order, rows),
                inputs=tuple(_from_origin(access, origin) for access in inputs),
                outputs=tuple(_from_origin(access, origin) for access in outputs),
                formula=formula,
                scalars=work.scalars,
            )
            made.append(complex_accesses.command_of(command))
        if len(made) > 1 and formula and isinstance(made[0], commands.Map):
            made[0].joined = self._joined(each, work, order, outputs, formula)
            made[0].boxes = len(made)
        return made

    def _joined(
        self, each: Pass, work: _Work, order: Shape, outputs: list[Access], formula: Formula
    ) -> commands.Map | None:
        """The command with which a GPU takes all of a map's boxes at once."""

        def offset_of(read: Read, origin: Shape) -> int:
            return self._input(read, each, origin).offset

        inputs = [self._input(read, each) for read in work.inputs]
        rows = boxes.joined_outer_axes(each, order, [access.strides for access in inputs + outputs])
        if rows is None:
            return None
        seams = [boxes.seams(each, order, rows, partial(offset_of, read)) for read in work.inputs]
        if max(map(len, seams)) > boxes.MAX_SEAMS:
            return None
        return complex_accesses.command_of(
            commands.Map(
                space=_space(each, each.shape, order, rows),
                inputs=tuple(a._replace(seams=own) for a, own in zip(inputs, seams, strict=True)),
                outputs=tuple(outputs),
                formula=formula,
                scalars=work.scalars,
            )
        )


def lower(schedule: Schedule, arrays: int, fastmath: bool) -> _core.Program:
    lowering = _Lowering(schedule, arrays, fastmath)
    temporary_bytes = sum(buffer.size for buffer in lowering.program.buffers)
    return lowering.program.finish(Notes(lowering.summaries, temporary_bytes))
