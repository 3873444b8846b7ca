"""The C function that a pass over a loop writes: its variables, its checks and its branches."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from gpunum._interop.report import Refusal
from gpunum._loops import forms
from gpunum._loops.accesses import Accesses, sum_text
from gpunum._loops.plans import Flow, Plan
from gpunum._loops.teams import Teams
from gpunum._loops.values import (
    KEPT,
    NAMES,
    NONE,
    UNBOUNDED,
    Array,
    Either,
    Lanes,
    Lazy,
    Number,
    Place,
    Uncompiled,
    Value,
)

if TYPE_CHECKING:
    from gpunum._ir.nodes import DType
    from gpunum._lines import Line

Block = list["str | Block"]
Scope = tuple[int, ...]
Key = Place | tuple[Scope, str]
"""A variable: a place, or one of a function that is written out in line."""
T = TypeVar("T")
MOST_VARIABLES = 20_000


class Ended(Exception):
    """Control does not get past here."""


@dataclass
class Findings:
    """What earlier passes have found out. The last one adds nothing."""

    carried: dict[Scope, dict[Key, forms.Type]] = field(default_factory=dict)
    """For each loop, the variables that its rounds change."""
    read: dict[Place, bool] = field(default_factory=dict)
    """The places whose first values are read, each with whether that is certain."""
    listed: dict[Place, forms.Type] = field(default_factory=dict)
    """The numbers that go into each list."""
    stored: set[int] = field(default_factory=set)
    """Expressions whose arrays must be computed before a later operand writes."""
    have_grown: bool = False
    is_kernel: bool = False
    are_places_apart: bool = False
    """So the arrays in two of them share no memory that is written."""
    plans: dict[Scope, Plan] = field(default_factory=dict)
    """For a kernel's loops."""
    shared: set[int] = field(default_factory=set)
    """Its steps whose small arrays cannot be local."""


class Exit(NamedTuple):
    """The end of one of the paths that meet."""

    block: Block
    variables: dict[Key, Value]
    value: Value
    assigned: frozenset[tuple[Scope, Key]]


@dataclass
class Hoisting:
    """For the quick copy of an innermost loop, which runs if all of its accesses are in bounds."""

    first_variable: int
    counter: str
    fixed: set[str]
    before: Block = field(default_factory=list)
    conditions: dict[str, None] = field(default_factory=dict)
    saves: dict[str, None] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)
    counters: set[str] = field(default_factory=set)
    """Those that start far from overflowing, so that small steps need no check."""

    def is_invariant(self, text: str) -> bool:
        newer = {x for x in NAMES.findall(text) if int(x[1:]) >= self.first_variable}
        return newer - self.fixed <= self.names

    def at_ends(self, index: Number) -> list[str]:
        """Its first and last values, if it moves by the same step in each round."""
        terms = dict(index.terms or {index.text: 1})
        step = terms.pop(self.counter, 0)
        if index.bound == UNBOUNDED or not self.is_invariant(" ".join(terms)):
            return []
        return [sum_text(terms | {each: step}) for each in (self.counter, "(last - 1)")]


class Code:
    def __init__(
        self, findings: Findings, line: Line, store: Callable[[Code, Lazy], Array]
    ) -> None:
        self.findings, self.line, self._store = findings, line, store
        self.declarations: list[str] = []
        self.prototypes: dict[str, None] = {}
        self.prologue: Block = []
        self.out: Block = []
        self.variables: dict[Key, Value] = {}
        self.scope: Scope = ()
        """Tells the copies of one piece of source apart."""
        self.held: list[Value] = []
        """By the statements that are under way, so their memory is in use."""
        self.pending: list[tuple[int, Lazy]] = []
        self.reasons = {Refusal("a change by another thread", line): 0}
        self.last_refusal = next(iter(self.reasons))
        self.types: dict[forms.Type, int] = {}
        self.loops: dict[tuple[np.ufunc | DType, ...], int] = {}
        self.written: set[Place | int] = set()
        self.read_only: set[Place | int] = set()
        self.fixed: set[str] = set()
        """The variables that are the same in every round."""
        self.early: set[str] = set()
        """Those of them that are set before the first."""
        self.accesses = Accesses(self)
        self.teams = Teams(self) if findings.is_kernel else None
        self.flow = Flow()
        self.lanes: dict[Array, Lanes] = {}
        self.of_masks: set[Array] = set()
        """Indices that are in bounds, and whose number varies."""
        self.results: dict[object, Any] = {}
        """For `once`, until the next statement or write."""
        self.counters: set[str] = set()
        self.hoisting: Hoisting | None = None
        self.array_steps = self.inner_loops = self.jumps = 0
        self.shapes_change = False
        self.has_gaps = False
        """Some path has a construct that is left to Python."""
        self.count = itertools.count(1).__next__
        self._known: dict[str, str] = {}

    # Variables.

    def new(self, c_type: str, word: int = 0) -> str:
        if len(self.declarations) > MOST_VARIABLES:
            raise Uncompiled("its length")
        name = f"v{len(self.declarations)}"
        self.declarations.append(f"{c_type} {name} = 0;")
        return name

    def buffer(self, c_type: str, length: int, first: str = "0") -> str:
        name = f"v{len(self.declarations)}"
        self.declarations.append(f"{c_type} {name}[{length}] = {{{first}}};")
        return name

    def load(self, c_type: str, text: str) -> str:
        name = self.new(c_type)
        self.out.append(f"{name} = {text};")
        return name

    def is_fixed(self, text: str) -> bool:
        return self.fixed.issuperset(NAMES.findall(text))

    def let(self, c_type: str, text: str) -> str:
        """For what reads no memory and cannot trap, and so may be shared or moved."""
        key = f"{c_type} {text}"
        if not (name := self._known.get(key)):
            name = self._known[key] = self.new(c_type)
            block = self.out
            if self.hoisting and self.hoisting.is_invariant(text):
                block = self.hoisting.before
                self.hoisting.names.add(name)
            block.append(f"{name} = {text};")
            if self.is_fixed(text):
                self.fixed.add(name)
            for each in self.accesses.footprints:
                each.fixed.update([name] * each.is_fixed(text))
        return name

    def forget_addresses(self) -> None:
        """So that a loop works them out again, by ways that its footprint sees."""
        self._known = {key: x for key, x in self._known.items() if not key.startswith("char *")}

    def once(self, key: object, make: Callable[[], T]) -> T:
        if key not in self.results or str(id(key)) not in self._known:
            self.results[key], self._known[str(id(key))] = make(), ""
        made: T = self.results[key]
        return made

    def may_overlap(self, a: frozenset[Place | int], b: frozenset[Place | int]) -> bool:
        """Arrays with those origins."""
        are_given = all(Place in map(type, each) for each in (a, b))
        return (are_given and not self.findings.are_places_apart) or not a.isdisjoint(b)

    # Refusals.

    def refusal(self, construct: str) -> str:
        if self.teams and self.teams.now.leave:
            self.teams.now.refusals += 1
            return self.teams.now.leave
        number = self.reasons.setdefault(Refusal(construct, self.line), len(self.reasons))
        return f"goto refuse{number};"

    def refuse(self, construct: str) -> None:
        self.out.append(self.refusal(construct))
        self.last_refusal, self.has_gaps = Refusal(construct, self.line), True

    def require(self, condition: str, construct: str) -> None:
        """The round is left to Python unless it holds. It may read memory, or call."""
        self.out.append(f"if (__builtin_expect(!({condition}), 0)) {self.refusal(construct)}")

    def check(self, condition: str, construct: str) -> None:
        """The same for a condition as `let` takes."""
        if condition not in self._known:
            self._known[condition] = ""
            if self.hoisting and self.hoisting.is_invariant(condition):
                self.hoisting.conditions[condition] = None
            else:
                self.require(condition, construct)

    # Blocks.

    @contextmanager
    def inside(self, opening: str, closing: str = "}") -> Iterator[Block]:
        """What is worked out in there is forgotten afterwards."""
        outer, known, block = self.out, self._known, Block()
        outer += [opening, block, closing]
        self.out, self._known, assigned = block, dict(known), self.flow.assigned
        try:
            yield block
        finally:
            self.out, self._known, self.flow.assigned = outer, known, assigned

    def until_ended(self) -> AbstractContextManager[None]:
        return suppress(Ended)

    def stored(self, value: Value) -> Value:
        return self._store(self, value) if isinstance(value, Lazy) else value

    def exit(self, value: Value = NONE, label: str = "") -> Exit:
        made = Exit([], dict(self.variables), self.stored(value), self.flow.assigned)
        self.out += [made.block, f"goto {label};" if label else ""]
        self.jumps += bool(label)
        return made

    def move(self, block: Block, pairs: Sequence[tuple[Value, Value]]) -> None:
        """All at once, as in `a, b = b, a`."""
        found = [each for pair in pairs for each in forms.moves(*pair)]
        targets, later = {name for _, name, _ in found}, []
        for c_type, name, text in found:
            if not targets.isdisjoint(NAMES.findall(text)):
                block.append(f"{(spare := self.new(c_type))} = {text};")
                later.append(f"{name} = {spare};")
            else:
                later.append(f"{name} = {text};")
        block += later

    def _common(self, exits: Sequence[Exit], values: Sequence[Value]) -> Value:
        if all(each == values[0] for each in values):
            return values[0]
        common = forms.instance(forms.join(*map(forms.type_of, values)), self.new)
        for each, value in zip(exits, values, strict=True):
            self.move(each.block, [(common, value)])
        if (
            isinstance(common, Number)
            and len(counts := {getattr(x, "counts", "") for x in values}) == 1
        ):
            return replace(common, counts=counts.pop())
        return common

    def merge(self, exits: Sequence[Exit]) -> Value:
        if not exits:
            raise Ended
        self.flow.assigned = frozenset.intersection(*(each.assigned for each in exits))
        keys = {key: None for each in exits for key in each.variables}
        self.variables = {
            key: self._common(exits, [each.variables.get(key, KEPT) for each in exits])
            for key in keys
        }
        return self._common(exits, [each.value for each in exits])

    def branch(self, *cases: tuple[str, Callable[[], Value]]) -> Value:
        """The first whose condition holds. That of the last is not tested."""
        before, scope, exits = self.variables, self.scope, []
        for number, (condition, body) in enumerate(cases):
            opening = "else " * bool(number) + f"if ({condition}) " * (number < len(cases) - 1)
            self.variables, self.scope = dict(before), (*scope, number)
            with self.inside(f"{opening}{{"):
                try:
                    exits.append(self.exit(body()))
                except Uncompiled as error:
                    self.refuse(str(error))
                except Ended:
                    pass
        self.scope = scope
        return self.merge(exits)

    def each(self, body: Callable[..., Value], *values: Value) -> Any:
        """Calls it with each of the types that the values may have."""
        for value in values:
            if isinstance(value, Either):

                def case(option: Value, value: Value = value) -> Callable[[], Value]:
                    others = [option if x is value else x for x in values]
                    return lambda: self.each(body, *others)

                options = value.options.items()
                return self.branch(*((f"{value.tag} == {tag}", case(x)) for tag, x in options))
        return body(*values)

    def select(self, condition: Number, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
        if condition.constant is not None:
            return yes() if condition.constant else no()
        return self.branch((condition.text, yes), ("", no))

    # Words.

    def type_number(self, type_: forms.Type) -> int:
        return self.types.setdefault(type_, len(self.types))

    def to_words(self, value: Value, words: str, first: int = 0) -> None:
        for c_type, word, text in forms.stores(value, first):
            self.out.append(f"*({c_type} *)({words} + {word}) = {text};")

    def from_words(self, type_: forms.Type, words: str, first: int = 0) -> Value:
        return forms.instance(
            type_, lambda c, word: self.load(c, f"*({c} *)({words} + {word})"), first
        )

    @contextmanager
    def at_start(self) -> Iterator[None]:
        outer, self.out, first = self.out, self.prologue, len(self.declarations)
        try:
            yield
        finally:
            self.out = outer
        made = {f"v{number}" for number in range(first, len(self.declarations))}
        self.fixed |= made
        self.early |= made


def lines_of(block: Block) -> Iterator[str]:
    for each in block:
        if isinstance(each, list):
            yield from lines_of(each)
        elif each:
            yield each
