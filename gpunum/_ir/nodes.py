"""The kinds of node. A graph is a list of nodes, each after its operands."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum import _core

if TYPE_CHECKING:
    from gpunum._ir.index_maps import IndexMap, Shape
    from gpunum._ir.regions import Region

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
    """As in kernels/portable/scan.h."""

    SUM = 0
    PRODUCT = 1
    MAXIMUM = 2
    MINIMUM = 3


class ScatterOp(IntEnum):
    """As in kernels/portable/scatter.h."""

    LAST = 0
    ANY = 1
    ADD = 2
    RAISE = 3


class Failure(NamedTuple):
    """What a check raises: a ValueError, an IndexError or a ZeroDivisionError."""

    text: str
    error: type[Exception]


@dataclass(frozen=True, slots=True)
class Input:
    """A strided view of one of the trace's arrays. Offset and strides are in bytes."""

    array: int
    offset: int
    strides: Shape


@dataclass(frozen=True, slots=True)
class Scalar:
    """One of the trace's numbers."""

    number: int


@dataclass(frozen=True, slots=True)
class Constant(Scalar):
    """A number that a rewrite has brought in, and that the program holds. Its `number` is -1."""

    bits: int


@dataclass(frozen=True, slots=True)
class Lazy:
    """One of the trace's arrays that is Dask's. Only gpunum/_dask/ runs it."""

    array: int


@dataclass(frozen=True, slots=True)
class Variable:
    """An integrand's point, or one of its arguments. Only gpunum/_integrate/ runs it."""

    number: int
    uniform: bool


@dataclass(frozen=True, slots=True)
class Elementwise:
    """An operation from the table, on operands that are broadcast to its shape."""

    name: str


@dataclass(frozen=True, slots=True)
class View:
    index_map: IndexMap


@dataclass(frozen=True, slots=True)
class Roll:
    shifts: Shape


@dataclass(frozen=True, slots=True)
class Pack:
    """Its operand's elements in C order, in its own shape."""

    is_table: bool = False


@dataclass(frozen=True, slots=True)
class Iota:
    """The integers from zero on. A pass reads them as it would an array, but from no memory."""


@dataclass(frozen=True, slots=True)
class Pairs:
    """The parts of complex numbers, along a new last axis."""


@dataclass(frozen=True, slots=True)
class Slice:
    """A view that moves with a loop's index. Its operand lies packed, in that order."""

    region: Region
    order: Shape


@dataclass(frozen=True, slots=True)
class Update:
    """Its first operand, with the second written to a region of it."""

    region: Region
    order: Shape


@dataclass(frozen=True, slots=True)
class Assemble:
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


@dataclass(frozen=True, slots=True)
class Scatter(Assemble):
    """It has no regions. Its last two operands are positions in its memory, and what goes there.
    Without a base, the other elements are junk."""

    how: ScatterOp = ScatterOp.LAST


@dataclass(frozen=True, slots=True)
class Scan:
    how: ScanOp
    axis: int


@dataclass(frozen=True, slots=True)
class Address:
    """Where its operand, a table, lies."""


@dataclass(frozen=True, slots=True)
class Reduce:
    name: str
    axes: Shape
    dtype: DType
    """That it computes in. The node's may be narrower."""
    ddof: float = 0
    failure: Failure | None = None
    """If given, the node is a check: a true result is an error with this text."""


@dataclass(frozen=True, slots=True)
class Dot:
    """The sum of its two operands' products, over the last axis of their broadcast."""


@dataclass(frozen=True, slots=True)
class Polynomial:
    """Its operands are the points, and the coefficients with the leading one first."""

    compensated: bool
    first_number: int | None
    """If given, the coefficients are also the trace's numbers from this one on."""


@dataclass(frozen=True, slots=True)
class Result:
    """Its operand, as the caller gets it."""

    number: int
    strides: Shape
    is_given: bool
    """Whether it goes to an array of the caller's."""
    is_kept: bool = False
    """Whether it stays where it is computed, for a later segment."""
    overwrites: int | None = None
    """One of the trace's arrays, which has its layout and is not needed afterwards."""


Leaf = Input | Scalar | Lazy | Variable | Iota
Write = Slice | Update | Assemble
Move = View | Roll | Pack | Pairs
Op = Leaf | Write | Move | Elementwise | Address | Reduce | Scan | Dot | Polynomial | Result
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
