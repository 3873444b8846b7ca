"""Runs a traced integrand over its batch, as a program like a fused function's."""

from __future__ import annotations

import math
from functools import lru_cache, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum import _core
from gpunum._codegen.formula import formula_of
from gpunum._compile import commands
from gpunum._compile.commands import Access, Buffer, Parameter, Role, Space
from gpunum._graph import indexing
from gpunum._graph.decode import decode
from gpunum._graph.expand import expand
from gpunum._graph.nodes import FLOAT64, INT64, Input, Variable, supported
from gpunum._graph.parts import in_parts
from gpunum._integrate.unroll import Captured, Table, Unrolled

if TYPE_CHECKING:
    from gpunum._graph.indexing import Shape
    from gpunum._graph.nodes import DType, Op
    from gpunum._trace.call import Recording
    from gpunum._types import Device

_ADAPTIVE_RESULTS = (FLOAT64, FLOAT64, np.dtype(np.int8), INT64)  # as in portable/integrate.h


class Settings(NamedTuple):
    """A gn_integration, of kernels/portable/panels.h."""

    rtol: float
    atol: float
    limit: int
    points: Any
    """An array of float64, or an empty tuple."""
    single: bool


class _Traced(NamedTuple):
    """All that a program depends on, but for its method."""

    words: bytes
    details: tuple[Op, ...]
    arrays: int
    numbers: int
    layouts: tuple[tuple[DType, Shape, Shape], ...]
    """Of the batch's operands."""


class _Builder(commands.ProgramBuilder):
    """The trace's arrays are followed by the operands, and then by what the method adds. Its
    numbers are followed by the extras, and then by what the method adds."""

    def __init__(self, traced: _Traced, added_arrays: int, results: tuple[DType, ...]) -> None:
        super().__init__()
        unrolled = Unrolled(expand(in_parts(decode(traced.words, traced.details, Variable)), False))
        self.formula = formula_of(tuple(unrolled.instructions), (unrolled.output,), False)
        self.shape: Shape = reduce(indexing.broadcast_shapes, [x[1] for x in traced.layouts], ())
        self.buffers += [Buffer(Role.UNUSED) for _ in range(traced.arrays)]
        self.inputs = [self._operand(*layout) for layout in traced.layouts]
        self.added = [self.add_buffer(Buffer(Role.ARGUMENT)) for _ in range(added_arrays)]
        self.outputs = [self._result(dtype) for dtype in results]
        self.extras: list[Captured | float] = []
        self.scalars: list[Parameter] = []
        for source in unrolled.scalars:
            if isinstance(source, Table):
                self.scalars.append(Parameter(True, self.table(source)))
            elif isinstance(source, int):
                self.scalars.append(Parameter(False, source))
            else:
                self.scalars.append(Parameter(False, traced.numbers + len(self.extras)))
                self.extras.append(source)

    def _operand(self, dtype: DType, shape: Shape, strides: Shape) -> Access:
        reading = indexing.broadcast_map(shape, self.shape)
        steps = indexing.combine(strides, reading, len(self.shape))[1:]
        return Access(self.add_buffer(Buffer(Role.ARGUMENT)), supported(dtype), 0, steps)

    def _result(self, dtype: DType) -> Access:
        strides = indexing.packed_strides(self.shape, tuple(range(len(self.shape))), dtype.itemsize)
        buffer = Buffer(Role.RESULT, dtype=dtype, shape=self.shape, strides=strides)
        return Access(self.add_buffer(buffer), dtype, 0, strides)

    def table(self, table: Table) -> int:
        """Copies an array to where the kernels are, as float64, and returns its buffer there."""
        source, dtype, length = table
        self.buffers[source.array].role = Role.ARGUMENT
        buffer = self.add_buffer(Buffer(Role.TABLE, FLOAT64.itemsize * length))
        copy = commands.Map(
            space=Space((length,), (0,), (False,)),
            inputs=(Access(source.array, dtype, source.offset, source.strides),),
            outputs=(Access(buffer, FLOAT64, 0, (FLOAT64.itemsize,)),),
        )
        self.commands.append(copy)
        return buffer

    def space(self, summed: Shape = ()) -> Space:
        shape = self.shape + summed
        if len(shape) > indexing.MAX_RANK or math.prod(shape) >= 2**62:
            raise ValueError(
                f"integrate: a batch of shape {self.shape} is too big; check how it broadcasts"
            )
        reduced = (False,) * len(self.shape) + (True,) * len(summed)
        return Space(shape, tuple(range(len(shape))), reduced, len(self.shape) * len(summed))

    def finish_with(self, command: commands.Command) -> _core.Program:
        """Its notes are the extras."""
        command.formula, command.scalars = self.formula, tuple(self.scalars)
        if 0 not in self.shape:
            self.commands.append(command)
        return self.finish(self.extras)


@lru_cache(maxsize=256)
def _adaptive(traced: _Traced, point_count: int, single: bool) -> _core.Program:
    builder = _Builder(traced, point_count > 0, _ADAPTIVE_RESULTS)
    points = -1
    if point_count:
        source = Input(builder.added[0], 0, (FLOAT64.itemsize,))
        points = builder.table(Table(source, FLOAT64, point_count))
    first = traced.numbers + len(builder.extras)
    command = commands.Integrate(
        space=builder.space(),
        inputs=tuple(builder.inputs),
        outputs=tuple(builder.outputs),
        rtol=first,
        atol=first + 1,
        limit=first + 2,
        points=points,
        single=single,
    )
    return builder.finish_with(command)


@lru_cache(maxsize=256)
def _summing(traced: _Traced, points: int) -> _core.Program:
    builder = _Builder(traced, 0, (FLOAT64,))
    counter = Access(builder.add_buffer(Buffer(Role.COUNTER)), INT64, 0, (0,) * len(builder.shape))
    command = commands.Reduce(
        space=builder.space((points,)),
        inputs=(
            counter._replace(strides=(*counter.strides, 1)),
            *(x._replace(strides=(*x.strides, 0)) for x in builder.inputs),
        ),
        outputs=tuple(x._replace(strides=(*x.strides, 0)) for x in builder.outputs),
        name="sum",
        dtype=FLOAT64,
    )
    return builder.finish_with(command)


def _traced(recording: Recording, operands: list[Any]) -> _Traced:
    trace = recording.trace
    words, details, arrays, _ = trace.key(recording.results)
    layouts = tuple([(each.dtype, each.shape, each.strides) for each in operands])
    return _Traced(words, details, arrays, trace.number_count, layouts)


def _number(trace: _core.Trace, extra: Captured | float) -> Any:
    if isinstance(extra, float):
        return extra
    array = trace.arrays[extra.array]
    if isinstance(array, np.ndarray):
        return _core.element(array, extra.offset)
    return array._view(extra.offset, (), ())[()]


def _run(
    trace: _core.Trace,
    program: _core.Program,
    arrays: list[Any],
    numbers: Any,
    device: Device | None,
) -> tuple[Any, ...]:
    trace.append_numbers(*[_number(trace, each) for each in program.notes], *numbers)
    trace.arrays.extend(arrays)
    return trace.run_program(program, device, None, None)


def adapt(
    recording: Recording, operands: list[Any], settings: Settings, device: Device | None
) -> Any:
    """The values, errors, statuses and evaluations. The operands start with the limits, and the
    integrand's first variable is the point."""
    count = len(settings.points)
    program = _adaptive(_traced(recording, operands), count, settings.single)
    arrays = [*operands, settings.points] if count else operands
    return _run(recording.trace, program, arrays, settings[:3], device)


def add_up(recording: Recording, operands: list[Any], points: int, device: Device | None) -> Any:
    """The sums over the integrand's first variable, which counts the points."""
    program = _summing(_traced(recording, operands), points)
    return _run(recording.trace, program, operands, (), device)[0]
