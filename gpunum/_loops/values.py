"""What a loop's expressions give while it is translated. Their parts are C variables or literals,
and none is assigned again while the value is in use."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gpunum._core import C
from gpunum._ir.nodes import DType

NAMES = re.compile(r"\bv\d+\b")  # of C variables
SMALL = 1 << C.GNLP_SMALL_BITS
UNBOUNDED = 1 << 63
PYTHONS: dict[type, DType] = {each: np.dtype(each) for each in (bool, int, float, complex)}
DTYPES: dict[type, DType] = PYTHONS | {np.dtype(x).type: np.dtype(x) for x in "?bBhHiIlLfdFD"}


class Uncompiled(Exception):
    """Names a construct, which Python must take."""


class HostOnly(Exception):
    """The loop has a construct that is compiled, but not for a GPU. It holds the refusal."""


@dataclass(frozen=True, eq=False)
class Number:
    kind: type
    """Python's class, or NumPy's."""
    text: str
    bound: int = UNBOUNDED
    """On the size of an int."""
    terms: dict[str, int] | None = None
    """An int as a sum of multiples of variables, and of "", which is one."""
    constant: Any = None
    counts: str = ""
    """The variable at the head of the innermost loop, if it is that, or a small step from it."""

    @property
    def dtype(self) -> DType:
        return DTYPES[self.kind]

    @property
    def is_weak(self) -> bool:
        return self.kind in PYTHONS


@dataclass(frozen=True, eq=False)
class Array:
    dtype: DType
    shape: tuple[Number, ...]
    order: tuple[int, ...]
    """Its axes, by falling stride."""
    strides: tuple[Number, ...]
    data: str
    owner: str
    view: str
    origins: frozenset[Place | int]
    """The places that its memory may come from, and the steps that may allocate it. The negative
    numbers mark the subscripts that it has come by."""


class Lanes(NamedTuple):
    """Two arrays that have the same share only elements that have the same indices in both."""

    base: object
    variables: str = ""
    """That they depend on, as text."""


@dataclass(frozen=True, eq=False)
class Lazy:
    """A new array whose elements are computed where they are used. No variable holds one."""

    dtype: DType
    shape: tuple[Number, ...]
    order: tuple[int, ...]
    element: Callable[[Sequence[str]], str]
    reads: tuple[tuple[Array, bool], ...] = ()
    """Each with whether it is read only at the element's own index."""


@dataclass(frozen=True, eq=False)
class Tuple:
    """Or a list that nothing changes."""

    items: tuple[Value, ...]
    kind: type = tuple


class Constant:
    """An object that is the same in every run of the variant."""

    def __init__(self, given: Any) -> None:
        self.object = given

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Constant):
            return False
        are_texts = type(self.object) is type(other.object) is str
        return self.object is other.object or (are_texts and self.object == other.object)

    def __hash__(self) -> int:
        return hash(self.object) if type(self.object) is str else id(self.object)


class Place(NamedTuple):
    """Where a loop finds an object, as csrc/loops/variant.h describes."""

    way: int
    parent: Place | None
    key: Any


@dataclass(frozen=True)
class Thing:
    """Any object of the sample's class, which the loop finds in a place that it does not write."""

    place: Place
    sample: Any = field(compare=False)


@dataclass(frozen=True, eq=False)
class Either:
    """A value whose type is known only when the loop runs, from a variable."""

    tag: str
    options: dict[int, Value]


@dataclass(frozen=True)
class Kept:
    """What a variable had before the batch, or nothing. A round that reads it is refused."""


@dataclass(frozen=True, eq=False)
class Method:
    function: Value | str
    receiver: Value


@dataclass(frozen=True, eq=False)
class Slice:
    start: Value
    stop: Value
    step: Value


@dataclass(frozen=True, eq=False)
class Items:
    """What a loop goes over. A list's length can change meanwhile."""

    length: Callable[[], Number]
    item: Callable[[Number], Value]
    is_fixed: bool = True
    is_range: bool = False


Elements = Array | Lazy
Operand = Number | Array | Lazy
Value = Operand | Tuple | Constant | Thing | Either | Kept | Method | Slice | Items
KEPT = Kept()
NONE = Constant(None)


def whole(number: int) -> Number:
    if abs(number) >= UNBOUNDED:
        raise Uncompiled("an integer of over 63 bits")
    text = f"{number}L" if number >= 0 else f"({number}L)"
    return Number(int, text, abs(number), {"": number}, number)


def truth(is_true: bool) -> Number:
    return Number(bool, str(int(is_true)), 1, None, is_true)


def arrays_in(value: Value) -> Iterator[Array]:
    if isinstance(value, Array):
        yield value
    elif isinstance(value, Lazy):
        yield from (array for array, _ in value.reads)
    elif isinstance(value, Tuple | Either):
        for each in value.items if isinstance(value, Tuple) else value.options.values():
            yield from arrays_in(each)


def described(value: Value) -> str:
    if isinstance(value, Number | Tuple):
        return f"a {value.kind.__name__}"
    if isinstance(value, Thing):
        is_long = type(value.sample) is int
        return "an integer of over 63 bits" if is_long else f"a {type(value.sample).__name__}"
    if isinstance(value, Constant):
        return str(getattr(value.object, "__name__", None) or f"a {type(value.object).__name__}")
    return "an array" if isinstance(value, Elements) else f"a {type(value).__name__.lower()}"
