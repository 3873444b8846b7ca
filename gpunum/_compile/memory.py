"""Gives stored nodes their buffers. A temporary is used again once its last reader has run, and a
write is done in place if nothing needs the version before it afterwards."""

from __future__ import annotations

import math
from collections import defaultdict

from gpunum._compile.commands import Access, Buffer, Map, ProgramBuilder, Role
from gpunum._compile.schedule import Pass, Schedule
from gpunum._ir import nodes as ir
from gpunum._ir import regions
from gpunum._ir.index_maps import Shape
from gpunum._ir.nodes import Node, alias_class, behind_views


class Memory:
    def __init__(self, schedule: Schedule, arrays: int, program: ProgramBuilder) -> None:
        self._schedule = schedule
        self._nodes = schedule.nodes
        self._program = program
        self._first_result = arrays
        self._free: list[int] = []
        self.of: dict[int, Access] = {}
        """Where each node lies, for those that are in memory so far."""
        program.buffers += [Buffer(Role.ARGUMENT) for _ in range(arrays)]
        for number, (op, dtype, shape, _) in enumerate(schedule.nodes):
            if isinstance(op, ir.Input):
                self.of[number] = Access(op.array, dtype, op.offset, op.strides)
            elif isinstance(op, ir.Result):  # C allocates none that is given
                strides = self._nodes[number].packed() if op.is_given else op.strides
                program.add_buffer(Buffer(Role.RESULT, 0, dtype, shape, strides, -1, op.is_given))
                if op.is_there and op.overwrites is not None:
                    program.buffers[op.overwrites].role = Role.UPDATED
                    program.buffers[-1].lies_in = op.overwrites
        for number, (op, dtype, _, _) in enumerate(schedule.nodes):
            if isinstance(op, ir.Iota) and number not in schedule.stored_by:
                self.of[number] = Access(program.add_buffer(Buffer(Role.COUNTER)), dtype, 0, (1,))
        self._position = {each: position for position, each in enumerate(schedule.passes)}
        self._last_use = {
            alias_class(self._nodes, self.holder(number, each)): position
            for position, each in enumerate(schedule.passes)
            for number in [*(read.node for read in each.items), *each.outputs, *each.whole]
        }
        self._whole_tables = self._keep_originals()
        self._spare_tables: list[int] = []
        self.in_place: set[int] = set()
        """The versions that lie where the one before them did."""
        self._result_in = dict(schedule.result_in)
        for number in sorted(schedule.pieces_of, reverse=True):
            self._try_in_place(number)
        self._busy_until = {array: self._last_use.get(~array, -1) for array in range(arrays)}
        self._expiring: dict[int, list[int]] = defaultdict(list)

    def _keep_originals(self) -> set[int]:
        """Returns the tables that only commands of their own read. What such a table is a copy of
        stays for as long as it does, so that the copy can be spared."""
        nodes = self._nodes
        tables = {x for node in nodes if isinstance(node.op, ir.FromTables) for x in node.operands}
        tables -= {node.operands[0] for node in nodes if isinstance(node.op, ir.Address)}
        for table in tables & self._last_use.keys():
            original = behind_views(nodes, nodes[table].operands[0])
            if original in self._schedule.stored_by:
                self._last_use[original] = max(self._last_use[original], self._last_use[table])
        return tables

    def _table(self, number: int, size: int, writer: Pass) -> int:
        """One that is computed can take turns with others, since it never lies in an original."""
        is_computed = any(
            operands and isinstance(self._nodes[read.node].op, ir.Elementwise)
            for read, operands in writer.items.items()
        )
        if not is_computed or number not in self._whole_tables:
            return self._program.add_buffer(Buffer(Role.TABLE, size))
        for buffer in self._spare_tables:
            is_free = self._busy_until[buffer] < self._position[writer]
            if is_free and self._program.buffers[buffer].size == size:
                return buffer
        self._spare_tables.append(self._program.add_buffer(Buffer(Role.TABLE, size)))
        return self._spare_tables[-1]

    def holder(self, number: int, reader: Pass) -> int:
        """The node whose memory a pass uses in order to read this one."""
        node = self._nodes[number]
        if isinstance(node.op, ir.Roll | ir.Address | ir.Slice):
            is_in_line = self._schedule.stored_by.get(number, reader) is reader
            return node.operands[0] if is_in_line else number
        return number

    def _spoils_its_input(self, number: int, op: ir.Assemble) -> bool:
        base = alias_class(self._nodes, self._nodes[number].operands[0])
        for place, each in enumerate(self._schedule.pieces_of[number]):
            for read in (read for read, operands in each.items.items() if not operands):
                node = self._nodes[read.node]
                if alias_class(self._nodes, self.holder(read.node, each)) != base:
                    continue
                if isinstance(op, ir.IndexedWrite) or isinstance(node.op, ir.Roll | ir.Address):
                    return True
                footprint = node.footprint(op.order, each.shape, read.at)
                if regions.clashes(footprint, op.regions[place], op.regions):
                    return True
        return False

    def _try_in_place(self, number: int) -> None:
        """Later versions come first, so that the result in which a chain ends is known."""
        op = self._nodes[number].op
        assert isinstance(op, ir.Assemble)
        base = self._nodes[number].operands[0]
        source = self._nodes[base].op
        end = self._position[self._schedule.pieces_of[number][-1]]
        if not op.has_base or base in self._result_in:
            return
        result = self._result_in.get(number)
        if isinstance(source, ir.Input):
            owners = [result] if result else self._schedule.result_in.values()
            if not any(each.overwrites == source.array for each in owners):
                return
        is_read_later = self._last_use[alias_class(self._nodes, base)] > end
        if is_read_later or self._spoils_its_input(number, op):
            return
        self.in_place.add(number)
        if result and not isinstance(source, ir.Input):
            self._result_in[base] = result

    def _end_of(self, number: int) -> int:
        return len(self._position) if number in self._result_in else self._last_use[number]

    def allocate(self, number: int, order: Shape, writer: Pass, reads: list[Access]) -> Access:
        """A temporary lies in that order. A result lies as its caller expects. The writer may
        overwrite the very elements that it `reads`, if those are given."""
        node = self._nodes[number]
        size = node.size * node.dtype.itemsize
        result = self._result_in.get(number)
        target = Access(-1, node.dtype, 0, result.strides if result else node.packed(order))
        spent = self._spent(node, target, writer, reads) if reads else []
        if number in self.in_place:
            buffer = self.of[node.operands[0]].buffer
        elif result:
            buffer = self._home_of(result, writer, spent)
        elif node.is_check:
            buffer = self._program.add_buffer(Buffer(Role.FLAG, size))
        elif node.op == ir.Pack(is_table=True):
            buffer = self._table(number, size, writer)
        else:
            buffer = self._temporary(size, spent if self._schedule.has_state else [])
        if buffer < self._first_result:
            self._program.buffers[buffer].role = Role.UPDATED
        if result and buffer < self._first_result:
            self._program.buffers[self._first_result + result.number].lies_in = buffer
        self._busy_until[buffer] = self._end_of(number)
        self._expiring[self._end_of(number)].append(buffer)
        self.of[number] = target._replace(buffer=buffer)
        return self.of[number]

    def _spent(self, node: Node, target: Access, writer: Pass, reads: list[Access]) -> list[int]:
        """The buffers that the writer reads just where it would write, and nothing needs later."""
        place = target._replace(strides=node.everything(target.strides).strides)[1:]
        elsewhere = {each.buffer for each in reads if each[1:] != place}
        alike = (each.buffer for each in reads if each.buffer not in elsewhere)
        return [each for each in alike if self._busy_until.get(each) == self._position[writer]]

    def _home_of(self, result: ir.Result, writer: Pass, spent: list[int]) -> int:
        """The array that held the value before, if that is free by now."""
        array = None if result.spares_rest else result.overwrites
        if array is not None and (
            array in spent or self._busy_until[array] < self._position[writer]
        ):
            return array
        return self._first_result + result.number

    def release_after(self, finished: Pass) -> None:
        position = self._position[finished]
        for buffer in dict.fromkeys(self._expiring.pop(position, ())):
            is_temporary = self._program.buffers[buffer].role == Role.TEMPORARY
            if is_temporary and self._busy_until[buffer] == position:
                self._free.append(buffer)

    def _temporary(self, size: int, spent: list[int]) -> int:
        """A loop's state is updated where it lies, which halves what the caches must hold."""
        for number in spent:
            results = self._schedule.result_in.values()
            is_donated = any(x.overwrites == number and not x.spares_rest for x in results)
            if is_donated or self._program.buffers[number].role == Role.TEMPORARY:
                return number
        for number in self._free:
            buffer = self._program.buffers[number]
            if size <= 2 * buffer.size <= 4 * size:
                self._free.remove(number)
                buffer.size = max(buffer.size, size)
                return number
        return self._program.add_buffer(Buffer(Role.TEMPORARY, size))


def spare_table_copies(program: ProgramBuilder) -> None:
    """A table that is a mere copy may be its original, if that stays as it is while it is read."""
    last_reader = {
        table: position
        for position, command in enumerate(program.commands)
        for table in [x.number for x in command.scalars if x.is_address]
        + [x.buffer for x in command.inputs if program.buffers[x.buffer].role == Role.TABLE]
    }
    for position, copy in enumerate(program.commands if last_reader else ()):
        if not isinstance(copy, Map) or copy.formula or copy.outputs[0].buffer not in last_reader:
            continue
        (source,), (table,) = copy.inputs, copy.outputs
        axes = zip(copy.space.shape, source.strides, table.strides, strict=True)
        is_whole = (
            math.prod(copy.space.shape) * table.dtype.itemsize == program.buffers[table.buffer].size
        )
        later = program.commands[position : last_reader[table.buffer] + 1]
        copy.is_optional = (
            is_whole
            and not source.farthest
            and source.buffer < table.buffer
            and all(length == 1 or a == b for length, a, b in axes)
            and all(x.buffer != source.buffer for each in later for x in each.outputs)
        )
