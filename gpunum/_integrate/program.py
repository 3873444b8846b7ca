"""A traced integrand and its batch, as a program like a fused function's."""

from __future__ import annotations

import math
from functools import lru_cache, reduce
from typing import TYPE_CHECKING, NamedTuple

from gpunum._codegen.formula import formula_of
from gpunum._compile import commands
from gpunum._compile.commands import Access, Buffer, Parameter, Role, Space
from gpunum._compile.schedule import MAX_INPUTS
from gpunum._integrate import switches
from gpunum._integrate.integrand import Graph, Untraceable
from gpunum._integrate.outline import Outline
from gpunum._integrate.unroll import Captured, Table, Unrolled
from gpunum._ir import index_maps
from gpunum._ir.builder import Builder
from gpunum._ir.decode import decode
from gpunum._ir.nodes import FLOAT64, INT64, Input, Node, Result, Variable, supported
from gpunum._ir.rewrite import Rewriter, rewritten
from gpunum._passes.complex_numbers import in_parts
from gpunum._passes.expand import EXPAND_ALL

if TYPE_CHECKING:
    from gpunum import _core
    from gpunum._codegen.formula import Formula
    from gpunum._ir.index_maps import Shape
    from gpunum._ir.nodes import DType

SETTINGS = 3  # numbers: the two tolerances, and the limit


class Method(NamedTuple):
    """What an adaptive program depends on. A gn_rule has the four counts."""

    single: bool
    forgives: bool
    samples: float
    """That one integral is expected to take, which only decides where it runs."""
    table_length: int
    """Of the break points, or of the rule."""
    dimensions: int = 0
    nodes: int = 0
    inner_nodes: int = 0
    first_regions: int = 0
    has_window: bool = False
    """Whether the first argument is that of a smooth window, in which there is no turn to find."""


Layouts = tuple[tuple["DType", "Shape", "Shape"], ...]


def _real_parts(graph: Graph) -> tuple[Rewriter, list[int]]:
    built = Rewriter()
    nodes = rewritten(decode(graph.words, graph.details, Variable), EXPAND_ALL)
    numbers = built.add_all(nodes, {Result: lambda _graph, _op, node: node.operands[0]})
    outputs = numbers[-(graph.form.numbers or 1) :]
    if graph.form.is_complex:
        outputs = [built.elementwise(x, FLOAT64, z) for z in outputs for x in ("real", "imag")]
    return built, outputs


def with_results(built: Builder, outputs: list[int]) -> list[Node]:
    results = [Node(Result(n, (), False), FLOAT64, (), (x,)) for n, x in enumerate(outputs)]
    return built.nodes + results


def outline_of(graph: Graph, coordinates: int) -> Outline:
    return Outline(with_results(*_real_parts(graph)), coordinates)


class _Integrand(NamedTuple):
    formula: Formula
    unrolled: Unrolled
    switches: int
    is_blind: bool
    """Whether it lacks the signature that it should have."""


@lru_cache(maxsize=256)
def _integrand(
    graph: Graph, parts: range, signs: bool = False, marks: bool = False, has_window: bool = False
) -> _Integrand:
    built, outputs = _real_parts(graph)
    outputs = outputs[parts.start : parts.stop]
    overflows = switches.any_overflow(built) if marks else None
    outline = Outline(with_results(built, outputs), 1) if signs else None
    more, count = switches.signature(built, outline, has_window) if outline else ([], 0)
    if overflows is not None:
        outputs = [switches.marked(built, each, overflows) for each in outputs]
    try:
        unrolled = Unrolled(
            rewritten(with_results(built, outputs + more), in_parts()), len(outputs)
        )
    except (TypeError, ValueError) as error:
        if count:  # the signature may be what made it too long
            return _integrand(graph, parts, False, marks)._replace(is_blind=True)
        raise Untraceable from error
    formula = formula_of(tuple(unrolled.instructions), unrolled.outputs, False)
    return _Integrand(formula, unrolled, count, False)


class _Builder(commands.ProgramBuilder):
    """The trace's arrays are followed by the operands, and then by the method's table. Its numbers
    are followed by the settings, and then by the extras, which are the program's notes."""

    def __init__(
        self, graph: Graph, layouts: Layouts, has_table: bool, results: tuple[DType, ...]
    ) -> None:
        super().__init__()
        self._graph = graph
        self.shape: Shape = reduce(index_maps.broadcast_shapes, [x[1] for x in layouts], ())
        self.buffers += [Buffer(Role.UNUSED) for _ in range(graph.arrays)]
        self.inputs = [self._operand(*layout) for layout in layouts]
        self.own_table = self.add_buffer(Buffer(Role.ARGUMENT)) if has_table else -1
        self._results = [self._result(dtype) for dtype in results]
        self._tables: dict[Table, int] = {}
        self.extras: list[Captured | float] = []

    def _operand(self, dtype: DType, shape: Shape, strides: Shape) -> Access:
        reading = index_maps.broadcast_map(shape, self.shape)
        steps = index_maps.combine(strides, reading, len(self.shape))[1:]
        return Access(self.add_buffer(Buffer(Role.ARGUMENT)), supported(dtype), 0, steps)

    def _result(self, dtype: DType) -> Access:
        shape = self._graph.form.shape(self.shape)
        strides = index_maps.packed_strides(shape, tuple(range(len(shape))), dtype.itemsize)
        buffer = Buffer(Role.RESULT, dtype=dtype, shape=shape, strides=strides)
        return Access(self.add_buffer(buffer), dtype, 0, strides[len(shape) - len(self.shape) :])

    def outputs(self, part: int) -> list[Access]:
        """Both parts of a complex number write its error, its status and its evaluations."""
        number, which = divmod(part, 1 + self._graph.form.is_complex)
        before = number * math.prod(self.shape)
        value, *rest = (x._replace(offset=before * x.dtype.itemsize) for x in self._results)
        return [value._replace(dtype=FLOAT64, offset=value.offset + 8 * which), *rest]

    def table(self, table: Table) -> int:
        """Copies an array to where the kernels are, as float64, and returns its buffer there."""
        source, dtype, length = table
        if table not in self._tables:
            self.buffers[source.array].role = Role.ARGUMENT
            self._tables[table] = self.add_buffer(Buffer(Role.TABLE, FLOAT64.itemsize * length))
            copy = commands.Map(
                space=Space((length,), (0,), (False,)),
                inputs=(Access(source.array, dtype, source.offset, source.strides),),
                outputs=(Access(self._tables[table], FLOAT64, 0, (FLOAT64.itemsize,)),),
            )
            self.commands.append(copy)
        return self._tables[table]

    def space(self, summed: Shape = ()) -> Space:
        shape = self.shape + summed
        if len(shape) >= index_maps.MAX_RANK or math.prod(shape) >= 2**62:
            raise ValueError(
                f"integrate: a batch of shape {self.shape} is too big; check how it broadcasts"
            )
        reduced = (False,) * len(self.shape) + (True,) * len(summed)
        return Space(shape, tuple(range(len(shape))), reduced, len(self.shape) * len(summed))

    def add(self, command: commands.Command, formula: Formula, unrolled: Unrolled) -> None:
        scalars = []
        for source in unrolled.scalars:
            if isinstance(source, Table):
                scalars.append(Parameter(True, self.table(source)))
            elif isinstance(source, int):
                scalars.append(Parameter(False, source))
            else:
                scalars.append(Parameter(False, self._graph.numbers + SETTINGS + len(self.extras)))
                self.extras.append(source)
        command.formula, command.scalars = formula, tuple(scalars)
        if 0 not in self.shape:
            self.commands.append(command)


@lru_cache(maxsize=256)
def adaptive(graph: Graph, layouts: Layouts, method: Method) -> _core.Program:
    """The operands start with the limits."""
    if len(layouts) + max(method.dimensions - 2, 0) > MAX_INPUTS:
        raise ValueError(
            f"integrate_nd: the variables and the batch's arrays can be {MAX_INPUTS} at most"
        )
    builder = _Builder(graph, layouts, method.table_length > 0, graph.form.dtypes)
    table = -1
    if method.table_length:
        source = Input(builder.own_table, 0, (FLOAT64.itemsize,))
        table = builder.table(Table(source, FLOAT64, method.table_length))
    how = method._asdict()
    del how["table_length"], how["has_window"]
    for parts in graph.form.groups():
        integrand = _integrand(
            graph, parts, not method.dimensions, method.forgives, method.has_window
        )
        command = commands.Integrate(
            space=builder.space(),
            inputs=tuple(builder.inputs),
            outputs=tuple(access for part in parts for access in builder.outputs(part)),
            rtol=graph.numbers,
            atol=graph.numbers + 1,
            limit=graph.numbers + 2,
            points=table,
            is_complex=graph.form.is_complex,
            switches=integrand.switches,
            has_turns=len(integrand.formula.outputs) > len(parts) + 1,
            is_blind=integrand.is_blind,
            **how,
        )
        builder.add(command, integrand.formula, integrand.unrolled)
    return builder.finish(builder.extras)


@lru_cache(maxsize=256)
def summing(graph: Graph, layouts: Layouts, points: int) -> _core.Program:
    """The sums over the integrand's first variable, which counts the points."""
    builder = _Builder(graph, layouts, False, graph.form.dtypes[:1])
    counter = Access(builder.add_buffer(Buffer(Role.COUNTER)), INT64, 0, (0,) * len(builder.shape))
    for parts in graph.form.groups(1):
        command = commands.Reduce(
            space=builder.space((points,)),
            inputs=(
                counter._replace(strides=(*counter.strides, 1)),
                *(x._replace(strides=(*x.strides, 0)) for x in builder.inputs),
            ),
            outputs=tuple(x._replace(strides=(*x.strides, 0)) for x in builder.outputs(parts[0])),
            name="sum",
            dtype=FLOAT64,
        )
        builder.add(command, *_integrand(graph, parts)[:2])
    return builder.finish(builder.extras)
