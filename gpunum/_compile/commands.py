"""A program, as the records that csrc/python/program.c reads. csrc/runtime/program.h says what
each field means."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from types import SimpleNamespace
from typing import ClassVar, NamedTuple, dataclass_transform

from gpunum import _core
from gpunum._codegen.boxes import Kernel
from gpunum._codegen.formula import Formula
from gpunum._core import C
from gpunum._ir.index_maps import Shape
from gpunum._ir.nodes import DType


class Role(IntEnum):
    ARGUMENT = C.GN_ARGUMENT
    RESULT = C.GN_RESULT
    TEMPORARY = C.GN_TEMPORARY
    TABLE = C.GN_TABLE
    FLAG = C.GN_FLAG
    COUNTER = C.GN_COUNTER
    UNUSED = C.GN_UNUSED
    UPDATED = C.GN_UPDATED


class Kind(IntEnum):
    MAP = C.GN_MAP
    REDUCE = C.GN_REDUCE
    DOT = C.GN_DOT
    POLY = C.GN_POLY
    ARANGE = C.GN_ARANGE
    INTEGRATE = C.GN_INTEGRATE
    CHECK = C.GN_CHECK
    SCAN = C.GN_SCAN
    SCATTER = C.GN_SCATTER
    SPARSE = C.GN_SPARSE
    DRAW = C.GN_DRAW


@dataclass
class Buffer:
    role: Role
    size: int = 0
    dtype: DType | None = None
    shape: Shape = ()
    strides: Shape = ()
    lies_in: int = -1
    is_given: bool = False


class Space(NamedTuple):
    shape: Shape = ()
    order: Shape = ()
    reduced: tuple[bool, ...] = ()
    outer_axes: int = 0


class Seam(NamedTuple):
    group: int
    period: int
    cut: int
    jump: int


class Access(NamedTuple):
    buffer: int
    dtype: DType
    offset: int
    strides: Shape
    seams: tuple[Seam, ...] = ()
    farthest: int = 0
    moved_by: int = -1


class Parameter(NamedTuple):
    """One of a formula's scalars: a number of the trace's, a buffer's address, or a constant."""

    is_address: bool
    number: int
    bits: int = 0


@dataclass_transform(kw_only_default=True)
class _Record:
    kind: ClassVar[Kind]

    def __init_subclass__(cls, kind: Kind = Kind.MAP) -> None:
        dataclass(kw_only=True)(cls).kind = kind


class Command(_Record):
    space: Space = Space()
    origin: Shape = ()
    """Of its box, in the space of its pass."""
    inputs: tuple[Access, ...] = ()
    outputs: tuple[Access, ...] = ()
    formula: Formula | None = None
    scalars: tuple[Parameter, ...] = ()
    fused: Command | None = None
    fused_commands: int = 0

    @property
    def accesses(self) -> tuple[Access, ...]:
        return self.inputs + self.outputs


class Map(Command, kind=Kind.MAP):
    fused_kernel: Kernel | None = None
    is_optional: bool = False


class Arange(Command, kind=Kind.ARANGE):
    pass


class Reduce(Command, kind=Kind.REDUCE):
    name: str
    dtype: DType
    ddof: float = 0


class Dot(Command, kind=Kind.DOT):
    dtype: DType


class Poly(Command, kind=Kind.POLY):
    coefficients: Access
    count: int
    dtype: DType
    compensated: bool


class Integrate(Command, kind=Kind.INTEGRATE):
    rtol: int
    atol: int
    limit: int
    points: int
    single: bool
    is_complex: bool
    switches: int
    has_turns: bool
    is_blind: bool
    forgives: bool
    samples: float
    dimensions: int = 0
    nodes: int = 0
    inner_nodes: int = 0
    first_regions: int = 0


class Check(Command, kind=Kind.CHECK):
    flag: int
    failure: str
    error: type[Exception]


class Scan(Command, kind=Kind.SCAN):
    op: int


class Scatter(Command, kind=Kind.SCATTER):
    op: int
    length: int


class Sparse(Command, kind=Kind.SPARSE):
    width: int


class Draw(Command, kind=Kind.DRAW):
    method: int


class ProgramBuilder:
    """Buffers are numbered as they are added: the arguments, then the results, then the rest."""

    def __init__(self) -> None:
        self.buffers: list[Buffer] = []
        self.commands: list[Command] = []

    def add_buffer(self, buffer: Buffer) -> int:
        self.buffers.append(buffer)
        return len(self.buffers) - 1

    def finish(self, notes: object = None) -> _core.Program:
        """Has C verify the program and prepare it."""
        formulas = {each.formula for each in self.commands if each.formula}
        seconds = [each.compile_seconds for each in formulas]
        record = SimpleNamespace(
            buffers=tuple(self.buffers),
            commands=tuple(self.commands),
            compile_seconds=sum(seconds),
            longest_compile_seconds=max(seconds, default=0),
            calls_scipy=any(each.calls_scipy for each in formulas),
        )
        return _core.Program(record, notes)
