"""What a pass over a loop notes of each round's reads and writes, for independence.py."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from gpunum._core import C
from gpunum._loops.values import SMALL, Array, Number, Place

if TYPE_CHECKING:
    from gpunum._loops.code import Block, Code, Key

Path = tuple[tuple[object, int, int], ...]
"""From the round's number to a coordinate. Each step is part k of the n that determine the last."""


class Coordinate(NamedTuple):
    """A variable that tells rounds apart, alone or with others."""

    path: Path
    spacing: str = "1L"
    """The least distance between two of its values."""


class Reach(NamedTuple):
    """The indices that a subscript picks along one axis."""

    coordinate: Coordinate | None
    """None if they are the same in every round."""
    factor: int
    terms: dict[str, int]
    """Of the first, less the coordinate's multiple, and before it is counted from the start."""
    firsts: list[str]
    """The same afterwards. In a quick copy, its values in the first and the last round."""
    extent: str
    block: Block
    """Where they can be checked, before the access."""


@dataclass(eq=False)
class Access:
    reaches: list[Reach | None]
    mark: Place
    """An origin of the view that it gives, which shows whether that is written."""
    is_addition: bool = False


@dataclass
class Given:
    """An array from a place that the loop does not write. Subscripts go by way of an alias, so any
    other use of its memory shows in the source."""

    place: Place
    array: Array
    alias: str
    layout: object
    """Of its sample."""
    defers: str
    """A variable: whether additions to its elements are deferred."""
    accesses: list[Access] = field(default_factory=list)
    is_written_in_runs: bool = False
    """By a quick copy, whose SIMD would gain more than threads that defer."""


@dataclass
class Uses:
    """Of the variables."""

    reads: Counter[Key] = field(default_factory=Counter)
    writes: Counter[Key] = field(default_factory=Counter)
    updates: dict[Key, list[int]] = field(default_factory=dict)
    """The role that each statement suits which reads a variable once, and then writes it."""
    candidates: dict[Key, set[type]] = field(default_factory=dict)
    """The kinds of number that may replace a maximum or a minimum."""
    always_changed: set[Key] = field(default_factory=set)
    defers: dict[Key, str] = field(default_factory=dict)

    def only_role(self, key: Key) -> int | None:
        roles = self.updates.get(key, [])
        is_all = len(roles) == self.reads[key] == self.writes[key]
        return roles[0] if is_all and len(set(roles)) == 1 else None


class Accesses:
    def __init__(self, code: Code) -> None:
        self._code = code
        self.given: dict[Array, Given] = {}
        self.coordinates: dict[str, Coordinate] = {}
        self.uses = Uses()
        self.additions = 0
        """To elements. One amid another's operands would be lost in Python."""
        self.defers_elements = False
        self.touches_objects = False
        """Generators, or lists that it does not only append to."""

    def add_given(self, place: Place, array: Array, sample: NDArray[Any]) -> None:
        layout = sample.ctypes.data, sample.shape, sample.strides, sample.dtype
        alias, defers = self._code.load("char *", array.data), self._code.new("_Bool")
        self.given[array] = Given(place, array, alias, layout, defers)

    def split(self, index: Number, how: object, parts: Sequence[tuple[str, str]]) -> None:
        """Those variables, each with its spacing, determine the index in every round."""
        if (whole := self.coordinates.get(index.text)) and whole.spacing == "1L":
            for number, (name, spacing) in enumerate(parts):
                path = (*whole.path, (how, number, len(parts)))
                self.coordinates.setdefault(name, Coordinate(path, spacing))

    def _moving(self, terms: dict[str, int]) -> list[str]:
        return [name for name, factor in terms.items() if factor and name in self.coordinates]

    def note_product(self, product: str, a: Number, b: Number) -> None:
        """As in `flat[i * n + j]`."""
        is_fixed = self._code.is_fixed
        a, b = (b, a) if is_fixed(a.text) else (a, b)
        terms = dict(a.terms or {a.text: 1})
        if len(moving := self._moving(terms)) == 1 and is_fixed(b.text):
            factor = terms.pop(moving[0])
            if is_fixed(" ".join(terms)):
                how = factor, frozenset(x for x in terms.items() if x[1]), b.text
                self.split(Number(int, moving[0]), how, [(product, f"magnitude({b.text})")])

    def reach(self, written: Number, first: Number, extent: str) -> Reach | None:
        """`written` is the first index as the program has it."""
        code, terms = self._code, dict(written.terms or {written.text: 1})
        moving, offset = self._moving(terms), dict(first.terms or {first.text: 1})
        coordinate, factor = None, 0
        if len(moving) == 1:
            coordinate, factor = self.coordinates[moving[0]], terms.pop(moving[0])
            offset[moving[0]] = offset.get(moving[0], 0) - factor
        elif not code.is_fixed(f"{first.text} {extent}"):
            return None
        block: Block = []
        if (hoisting := code.hoisting) and hoisting.is_invariant(extent):
            ends = hoisting.at_ends(Number(int, "", SMALL, offset))
            if ends:
                hoisting.before.append(block)
                return Reach(coordinate, factor, terms, ends, extent, block)
        code.out.append(block)
        return Reach(coordinate, factor, terms, [sum_text(offset)], extent, block)

    def subscript(self, array: Array, reaches: list[Reach | None]) -> Array:
        """The array that it should go by."""
        if not (given := self.given.get(array)):
            return array
        mark = Place(C.GNLP_RESULT, given.place, len(given.accesses))
        given.accesses.append(Access(reaches, mark))
        return replace(array, data=given.alias, origins=array.origins | {mark})


def sum_text(terms: dict[str, int]) -> str:
    return f"({' + '.join(f'{factor}L * {name or 1}' for name, factor in terms.items()) or '0L'})"
