"""What a pass over a loop notes of each round's reads and writes, for independence.py."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from gpunum._loops.values import NAMES, SMALL, Array, Number, Place, Value, arrays_in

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
    leave: str
    """The statement there for a refusal."""
    is_loose: bool = False
    """They change in some other way than by a coordinate's multiple."""


class Access(NamedTuple):
    spans: list[Reach | None]
    mark: int
    """An origin of the view that it gives, which shows whether that is written."""

    @property
    def reaches(self) -> list[Reach | None]:
        return [None if each and each.is_loose else each for each in self.spans]


@dataclass
class Given:
    """An array from before the loop, whose variable stays as it is. Subscripts go by way of an
    alias, so any other use of its memory shows in the source."""

    place: Place | None
    array: Array
    alias: str
    layout: object
    """Of its sample."""
    defers: str
    """A variable: whether additions to its elements are deferred."""
    depth: int = 0
    """Of the outermost footprint that it is given to."""
    marks: list[int] = field(default_factory=list)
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
    sums: dict[Key, set[type | None]] = field(default_factory=dict)
    """The kinds of number that additions give. None stands for any other, or for an inner loop."""
    always_changed: set[Key] = field(default_factory=set)
    defers: dict[Key, str] = field(default_factory=dict)

    def only_role(self, key: Key) -> int | None:
        roles = self.updates.get(key, [])
        is_all = len(roles) == self.reads[key] == self.writes[key]
        return roles[0] if is_all and len(set(roles)) == 1 else None

    def copy(self) -> Uses:
        updates = {key: list(each) for key, each in self.updates.items()}
        return Uses(self.reads.copy(), self.writes.copy(), updates)

    def since(self, start: Uses) -> Uses:
        updates = {key: x[len(start.updates.get(key, ())) :] for key, x in self.updates.items()}
        reads, writes = self.reads - start.reads, self.writes - start.writes
        return Uses(reads, writes, updates, self.candidates, self.sums)


class Footprint:
    """What the rounds of one loop reach."""

    def __init__(self, code: Code, first_variable: int) -> None:
        self._code, self._first_variable = code, first_variable
        self.coordinates: dict[str, Coordinate] = {}
        self.accesses: dict[Array, list[Access]] = {}
        self.written: set[Place | int] = set()
        self.fixed: set[str] = set()
        """The variables that its rounds set, all to the same values."""
        self.is_shared = ""

    def begin(self, counter: str, is_shared: str = "") -> None:
        """On that condition its rounds run side by side."""
        self.coordinates[counter] = Coordinate(())
        self.is_shared = is_shared

    def is_early(self, name: str) -> bool:
        """Whether it is a variable that is set before the first round."""
        is_older = bool(NAMES.fullmatch(name)) and int(name[1:]) < self._first_variable
        return is_older or name in self._code.early

    def is_fixed(self, text: str) -> bool:
        return all(
            x in self._code.fixed or x in self.fixed or self.is_early(x)
            for x in NAMES.findall(text)
        )

    def split(self, index: str, how: object, parts: Sequence[tuple[str, str]]) -> None:
        if (whole := self.coordinates.get(index)) and whole.spacing == "1L":
            for number, (name, spacing) in enumerate(parts):
                path = (*whole.path, (how, number, len(parts)))
                self.coordinates.setdefault(name, Coordinate(path, spacing))

    def _moving(self, terms: dict[str, int]) -> list[str]:
        return [name for name, factor in terms.items() if factor and name in self.coordinates]

    def note_product(self, product: str, a: Number, b: Number) -> None:
        """As in `flat[i * n + j]`."""
        a, b = (b, a) if self.is_fixed(a.text) else (a, b)
        terms = dict(a.terms or {a.text: 1})
        if len(moving := self._moving(terms)) == 1 and self.is_fixed(b.text):
            factor = terms.pop(moving[0])
            if self.is_fixed(" ".join(terms)):
                how = factor, frozenset(x for x in terms.items() if x[1]), b.text
                self.split(moving[0], how, [(product, f"magnitude({b.text})")])

    def reach(self, written: Number, first: Number, extent: str, *ends: str) -> Reach:
        code, terms = self._code, dict(written.terms or {written.text: 1})
        moving, offset = self._moving(terms), dict(first.terms or {first.text: 1})
        coordinate, factor, is_loose = None, 0, len(set(map(self.is_fixed, ends))) > 1
        if len(moving) == 1:
            coordinate, factor = self.coordinates[moving[0]], terms.pop(moving[0])
            offset[moving[0]] = offset.get(moving[0], 0) - factor
        else:
            is_loose |= not self.is_fixed(f"{first.text} {extent}")
        block: Block = []
        leave = (code.teams and code.teams.now.leave) or "goto refuse0;"
        if (hoisting := code.hoisting) and hoisting.is_invariant(extent):
            firsts = hoisting.at_ends(Number(int, "", SMALL, offset))
            if firsts:
                hoisting.before.append(block)
                return Reach(coordinate, factor, terms, firsts, extent, block, leave, is_loose)
        code.out.append(block)
        return Reach(coordinate, factor, terms, [sum_text(offset)], extent, block, leave, is_loose)


Reaches = dict[Footprint, Reach]


class Accesses:
    def __init__(self, code: Code) -> None:
        self._code = code
        self.given: dict[Array, Given] = {}
        self.footprints: list[Footprint] = []
        """Of the loops that are under way and may be independent, the innermost last."""
        self.uses = Uses()
        self.additions = 0
        """To elements. One amid another's operands would be lost in Python."""
        self.added: set[int] = set()
        """The marks of their accesses."""
        self.defers_elements = False
        self.touched_objects = 0
        """Uses of generators, or of lists that it does not only append to."""

    def _give(self, place: Place | None, array: Array, layout: object, depth: int) -> None:
        alias, defers = self._code.load("char *", array.data), self._code.new("_Bool")
        self.given[array] = Given(place, array, alias, layout, defers, depth)

    def add_given(self, place: Place, array: Array, sample: NDArray[Any]) -> None:
        self._give(
            place, array, (sample.ctypes.data, sample.shape, sample.strides, sample.dtype), 0
        )

    def enter(self, first_variable: int, values: Iterable[Value] = ()) -> Footprint:
        """The arrays among those values are given to it."""
        for array in (each for value in values for each in arrays_in(value)):
            if array not in self.given:
                self._give(None, array, object(), len(self.footprints))
        self.footprints.append(Footprint(self._code, first_variable))
        return self.footprints[-1]

    def leave(self) -> None:
        self.footprints.pop()
        depth = len(self.footprints)
        self.given = {key: x for key, x in self.given.items() if x.place or x.depth < depth}

    def split(self, index: Number, how: str, parts: Sequence[tuple[str, str]]) -> None:
        """Those variables, each with its spacing, determine the index while `how` is fixed."""
        for each in self.footprints:
            if each.is_fixed(how):
                each.split(index.text, how, parts)

    def note_product(self, product: str, a: Number, b: Number) -> None:
        for each in self.footprints:
            each.note_product(product, a, b)

    def reach(self, written: Number, first: Number, extent: str, *ends: str) -> Reaches:
        """`written` is the first index as the program has it, and `ends` are those of a slice."""
        return {each: each.reach(written, first, extent, *ends) for each in self.footprints}

    def subscript(self, array: Array, reaches: list[Reaches]) -> Array:
        """The array that it should go by."""
        if not (given := self.given.get(array)):
            return array
        given.marks.append(mark := -self._code.count())
        for each in self.footprints[given.depth :]:
            access = Access([axis.get(each) for axis in reaches], mark)
            each.accesses.setdefault(array, []).append(access)
        return replace(array, data=given.alias, origins=array.origins | {mark})


def sum_text(terms: dict[str, int]) -> str:
    return f"({' + '.join(f'{factor}L * {name or 1}' for name, factor in terms.items()) or '0L'})"
