"""The kinds of node. A graph is a list of nodes, each after its operands."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple, dataclass_transform

import numpy as np

from gpunum import _core
from gpunum._core import C
from gpunum._ir import index_maps
from gpunum._ir.index_maps import IndexMap, Shape
from gpunum._ir.regions import Region, region_of, whole

DType = np.dtype[Any]
BOOL, INT64, UINT64, FLOAT32, FLOAT64 = map(np.dtype, ["?", "i8", "u8", "f4", "f8"])


@cache
def supported(dtype: Any) -> DType:
    """The dtype in the machine's byte order, or a TypeError that names the way out."""
    return _core.supported_dtype(dtype)


@cache
def part_dtype(dtype: DType) -> DType:
    """That of a complex number's two parts; and any other dtype itself."""
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


class ScanOp(IntEnum):
    SUM = C.GN_SCAN_SUM
    PRODUCT = C.GN_SCAN_PRODUCT
    MAXIMUM = C.GN_SCAN_MAXIMUM
    MINIMUM = C.GN_SCAN_MINIMUM


class ScatterOp(IntEnum):
    LAST = C.GN_SCATTER_LAST
    ANY = C.GN_SCATTER_ANY
    ADD = C.GN_SCATTER_ADD
    RAISE = C.GN_SCATTER_RAISE


class Failure(NamedTuple):
    """What a check raises: a ValueError, an IndexError or a ZeroDivisionError."""

    text: str
    error: type[Exception]


@dataclass_transform(frozen_default=True)
class Op:
    """Each kind of node is a subclass. Its fields say what the dtype, shape and operands do not."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)


class Input(Op):
    """A strided view of one of the trace's arrays. Offset and strides are in bytes."""

    array: int
    offset: int
    strides: Shape


class Scalar(Op):
    """One of the trace's numbers."""

    number: int


class Constant(Scalar):
    """A number that a rewrite has brought in, and that the program holds. Its `number` is -1."""

    bits: int


class Lazy(Op):
    """One of the trace's arrays that is Dask's. Only gpunum/_dask/ runs it."""

    array: int


class Variable(Op):
    """An integrand's point, or one of its arguments. Only gpunum/_integrate/ runs it."""

    number: int
    uniform: bool


class Elementwise(Op):
    """An operation from the table, on operands that are broadcast to its shape."""

    name: str


class View(Op):
    index_map: IndexMap


class Roll(Op):
    shifts: Shape


class Pack(Op):
    """Its operand's elements in C order, in its own shape."""

    is_table: bool = False


class Iota(Op):
    """The integers from zero on. A pass reads them as it would an array, but from no memory."""


class Pairs(Op):
    """The parts of complex numbers, along a new last axis."""


class Slice(Op):
    """A view that moves with a loop's index. Its operand lies packed, in that order."""

    region: Region
    order: Shape


class Update(Op):
    """Its first operand, with the second written to a region of it."""

    region: Region
    order: Shape


class Assemble(Op):
    """An array that lies packed in that order, with an operand for each of some regions that do
    not overlap. If it has a base, that is the first operand, lies alike, and gives the rest."""

    order: Shape
    regions: tuple[Region, ...]
    has_base: bool
    kept: tuple[Region, ...] | None = None
    """The rest, if that is a few boxes."""

    def is_small(self, size: int) -> bool:
        """Whether it would cost more to copy the rest than to write the regions."""
        return self.has_base and 2 * sum(math.prod(each.shape) for each in self.regions) < size


class Gather(Op):
    """Its first operand's elements, counted in C order, at the positions that the second gives. A
    position outside gives zero."""


class Scatter(Op):
    """An array that lies packed in that order. Its last two operands are positions in its memory,
    and what goes there. A position outside is passed over. If it adds, it starts as zeros. If
    not, it starts as the operand before those, or as junk if there is none."""

    how: ScatterOp
    order: Shape


class IndexedWrite(Assemble):
    """A Scatter that one command can do. It has no regions, and starts as its base or as junk."""

    how: ScatterOp = ScatterOp.LAST


class Scan(Op):
    how: ScanOp
    axis: int


class Address(Op):
    """Where its operand, a table, lies."""


class Reduce(Op):
    name: str
    axes: Shape
    dtype: DType
    """That it computes in. The node's may be narrower."""
    ddof: float = 0
    failure: Failure | None = None
    """If given, the node is a check: a true result is an error with this text."""


class Dot(Op):
    """The sum of its two operands' products, over the last axis of their broadcast."""


class Polynomial(Op):
    """Its operands are the points, and the coefficients with the leading one first."""

    compensated: bool
    first_number: int | None
    """If given, the coefficients are also the trace's numbers from this one on."""


class FromTables(Op):
    """A vector of eight-byte numbers, which a command of its own makes from tables."""


class SparseSums(FromTables):
    """Its operands are the starts and x of kernels/portable/sparse.h, and perhaps the columns and
    the values."""

    width: int


class Draw(FromTables):
    """The numbers and the ending of kernels/portable/draws.h."""

    method: int


class Transform(NamedTuple):
    """A Fourier transform of the last axes, which is not scaled."""

    axes: int
    is_inverse: bool
    real_length: int
    """Of the last axis, on the side that is real; or zero if both are complex."""


class Call(Op):
    """A library's step, whose result lies in C order. It parts two stages of its segment."""

    work: object
    seconds: float
    """About NumPy's."""
    cufft: Transform | None = None
    """If that takes it."""
    orders: tuple[Shape, ...] = ()
    """If not, those in which its operands are best stored: NumPy's, which need no transposing."""


class Result(Op):
    """Its operand, as the caller gets it."""

    number: int
    strides: Shape
    is_given: bool
    """Whether it goes to an array of the caller's."""
    is_kept: bool = False
    """Whether it stays where it is computed, for a later segment."""
    overwrites: int | None = None
    """One of the trace's arrays, which has its layout and is not needed afterwards."""
    spares_rest: bool = False
    """Whether that array may be written only in place, since other threads may write the rest."""
    is_there: bool = False
    """Whether its operand is that very array, so that nothing is copied."""


COMPUTED = View | Elementwise
"""The kinds that a pass can compute from their operands, at any index."""
CAST = Elementwise("cast")


class Node(NamedTuple):
    op: Op
    dtype: DType
    shape: Shape
    operands: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_check(self) -> bool:
        return isinstance(self.op, Reduce) and self.op.failure is not None

    def packed(self, order: Shape | None = None) -> Shape:
        """The strides with which it lies packed in that order of axes, or else in C's."""
        order = tuple(range(len(self.shape))) if order is None else order
        return index_maps.packed_strides(self.shape, order, self.dtype.itemsize)

    def everything(self, strides: Shape) -> Region:
        return region_of(whole(self.shape), strides)

    def reading(self, operand: Node, at: IndexMap, rank: int) -> IndexMap:
        """Where an operand is read, if this is read `at` those indices of a space of that rank."""
        if isinstance(self.op, View):
            return index_maps.compose(self.op.index_map, at, rank)
        if operand.shape == self.shape:
            return at
        return index_maps.compose(index_maps.broadcast_map(operand.shape, self.shape), at, rank)

    def footprint(self, order: Shape, space: Shape, at: IndexMap) -> Region:
        """The memory that the space reads, of an input, a slice, or what lies in that order."""
        if isinstance(self.op, Slice):
            start, _, lying, moved_by = self.op.region
        elif isinstance(self.op, Input):
            start, lying, moved_by = self.op.offset, self.op.strides, None
        else:
            start, lying, moved_by = 0, self.packed(order), None
        offset, *strides = index_maps.combine(lying, at, len(space), start)
        return Region(offset, space, tuple(strides), moved_by)


def behind_views(nodes: list[Node], number: int) -> int:
    return nodes[number].operands[0] if isinstance(nodes[number].op, View) else number


def alias_class(nodes: list[Node], number: int) -> int:
    """What a stored node's memory is known by. All inputs from one array have the same."""
    op = nodes[number].op
    return ~op.array if isinstance(op, Input) else number


def cone(nodes: list[Node], roots: Sequence[int], enters: Callable[[int], bool]) -> list[int]:
    """In order, the roots and the operands of each of these nodes that it `enters`."""
    members, pending = set(roots), list(roots)
    while pending:
        if enters(number := pending.pop()):
            pending += set(nodes[number].operands) - members
            members.update(nodes[number].operands)
    return sorted(members)
