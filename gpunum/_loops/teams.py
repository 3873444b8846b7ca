"""A kernel's teams, as kernels/loop/team.cuh has them. Each runs the same source as one thread of
the host would, but divides what has no order among smaller teams."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from gpunum._core import C
from gpunum._interop.report import Refusal
from gpunum._loops.values import SMALL, Array, HostOnly, Number, Place, Uncompiled

if TYPE_CHECKING:
    from gpunum._ir.nodes import DType
    from gpunum._loops.code import Block, Code, Key, Scope

THREAD, WARP, BLOCK = "1", "WARP", "GN_BLOCK"
LOCAL_BYTES = 128  # of a new array, of which each thread keeps a copy
_BITS = 64


class Touch(NamedTuple):
    """Memory that a team reads or writes."""

    origins: frozenset[Place | int]
    lanes: object = None
    """Two that are equal and have these give each element to the same thread."""


class Addends(NamedTuple):
    """Where a round keeps those of one total: a slot for each statement."""

    slots: str
    dtype: DType


@dataclass
class Team:
    name: str
    leave: str
    """The statement for a refusal. The largest team has none of its own."""
    is_thread: bool = False
    """For certain."""
    reads: dict[Touch, None] = field(default_factory=dict)
    writes: dict[Touch, None] = field(default_factory=dict)
    step: tuple[Sequence[str], Sequence[int]] | None = None
    """If it takes one element of a step: its indices, and the order of their axes."""
    refusals: int = 0
    divisions: int = 0
    height: int = 0
    """Of the teams below it that have much to do."""
    loops: list[int] = field(default_factory=list)
    """The divisions in each of the long inner loops whose rounds it takes in turn."""
    rounds: dict[Key, str] = field(default_factory=dict)
    """For each variable that outlives its rounds, what notes the one that assigns it."""


def is_local(array: Array) -> bool:
    """The steps that allocate such arrays have odd numbers."""
    return all(isinstance(each, int) and (each < 0 or each % 2) for each in array.origins)


def _is_long(count: Number) -> bool:
    return count.constant is None or count.constant > C.GN_SHORT_SEQUENCE


class Teams:
    def __init__(self, code: Code) -> None:
        self._code = code
        self.stack = [Team("team", "")]
        self.declarations = ["auto thread = gn_part<1>(team);"]
        self.must_share: set[int] = set()
        """Steps whose arrays cannot be local after all."""
        self._barriers: list[tuple[Block, str, list[Touch], list[Touch]]] = []
        self._in_loops: dict[tuple[Scope, ...], tuple[list[Touch], list[Touch]]] = {}
        self.addends: dict[Key, Addends] = {}
        self.folds = 0
        self.round_height = 0
        """Of the outermost loop, if its rounds are independent."""

    @property
    def now(self) -> Team:
        return self.stack[-1]

    def lack(self, construct: str) -> Exception:
        """A branch of the outermost loop may be seldom taken, and Python can have those rounds."""
        is_inner = len(self._code.flow.loops) > 1
        return HostOnly(Refusal(construct, self._code.line)) if is_inner else Uncompiled(construct)

    def share(self, array: Array) -> None:
        self.must_share |= {x for x in array.origins if isinstance(x, int) and x > 0 and x % 2}

    def _note(self, block: Block, reads: Iterable[Touch], writes: Iterable[Touch]) -> None:
        team, reads, writes = self.now, list(reads), list(writes)
        team.reads |= dict.fromkeys(reads)
        team.writes |= dict.fromkeys(writes)
        if (reads or writes) and not team.is_thread:
            block.append(place := [])  # type: ignore[var-annotated]
            self._barriers.append((place, team.name, reads, writes))
        if (reads or writes) and team is self.stack[0]:
            read, written = self._in_loops.setdefault(tuple(self._code.flow.loops), ([], []))
            read += reads
            written += writes

    def _touch(self, array: Array, indices: Sequence[str]) -> list[Touch]:
        code, step = self._code, self.now.step
        origins = frozenset(
            x for x in array.origins if isinstance(x, Place) or (x > 0 and not x % 2)
        )
        lanes = code.lanes.get(array)
        is_own = step and (list(indices), list(array.order)) == tuple(map(list, step))
        is_laned = is_own and lanes and code.is_fixed(lanes.variables)
        return [Touch(origins, (lanes, array.order) if is_laned else None)] * bool(origins)

    def read(self, array: Array, indices: Sequence[str] = ()) -> None:
        self._note(self._code.out, self._touch(array, indices), ())

    def write(self, array: Array, indices: Sequence[str] = ()) -> None:
        self.share(array)
        self._note(self._code.out, (), self._touch(array, indices))

    def _may_clash(self, a: Touch, b: Touch) -> bool:
        return self._code.may_overlap(a.origins, b.origins) and not (a.lanes and a == b)

    def only_sweeps(self) -> bool:
        """Whether the largest team meets no barrier in its innermost loops."""
        around = {loops[:-1] for loops in self._in_loops}
        return not any(
            self._may_clash(a, b)
            for loops, (reads, writes) in self._in_loops.items()
            if loops not in around
            for a, b in itertools.product(writes, [*reads, *writes])
        )

    def place_barriers(self) -> None:
        """Now that all that the kernel touches is known."""
        touches = {x: None for *_, reads, writes in self._barriers for x in (*reads, *writes)}
        bits = {each: 1 << number % _BITS for number, each in enumerate(touches)}

        def mask(some: Iterable[Touch]) -> str:
            return f"{sum({bits[each] for each in some})}UL"

        def clashes(some: Sequence[Touch]) -> Iterator[Touch]:
            return (b for a, b in itertools.product(some, bits) if self._may_clash(a, b))

        for block, team, reads, writes in self._barriers:
            masks = map(mask, (reads, writes, clashes([*reads, *writes]), clashes(writes)))
            block.append(f"{team}.before({', '.join(masks)});")

    @contextmanager
    def _within(self, part: Team, count: Number) -> Iterator[None]:
        code, team = self._code, self.now
        code.out.append(before := [])  # type: ignore[var-annotated]
        self.stack.append(part)
        try:
            yield
        finally:
            self.stack.pop()
        # Which thread of a smaller team has an element says nothing of which team has it.
        reads, writes = (
            [x if part.step else Touch(x.origins) for x in each]
            for each in (part.reads, part.writes)
        )
        self._note(before, reads, writes)
        team.height = max(team.height, part.height + _is_long(count))
        team.divisions += _is_long(count)
        if part.refusals:
            code.require(f"!{team.name}.meet(batch->failed)", "what a part of a round met")

    @contextmanager
    def divided(
        self, count: Number, size: str | Callable[[int], str] = THREAD, first: str = "0L"
    ) -> Iterator[str]:
        """Gives the index that a smaller team takes. Its size may depend on its height."""
        code, team, index = self._code, self.now, self._code.new("long")
        label = f"failed{code.count()}"
        is_thread = size == THREAD or team.is_thread
        part = Team("thread" if is_thread else f"t{label[6:]}", f"goto {label};", is_thread)
        pair = f"{team.name}, {part.name}"
        head = f"{index} = {first} + gn_number({pair}); {index} < {count.text}"
        with self._within(part, count):
            try:
                with code.inside(f"for ({head}; {index} += gn_parts({pair})) {{"):
                    yield index
            finally:
                wanted = size if isinstance(size, str) else size(part.height)
                declaration = f"auto {part.name} = gn_part<{wanted}>({team.name});"
                self.declarations[1:1] = [declaration] * (not is_thread)
            code.out.append(
                f"{team.name}.note_width(({count.text} - {first}) * {part.name}.size());"
            )
            if part.refusals:
                fail = "batch->failed = true; batch->memory->outcome.has_failed = true;"
                code.out.append(f"if (false) {{ {label}: {fail} }}")

    def check_length(self, count: Number) -> None:
        self._code.check(f"{count.text} <= {SMALL // 2}L", "a slice that is too long for a GPU")

    def folded(
        self, c_type: str, call: str, count: Number, term_type: str, term: Callable[[str], str]
    ) -> str:
        """The call is to kernels/loop/folds.cuh, with `{}` for the team and the count."""
        code, team = self._code, self.now
        made, index = code.new(c_type), code.new("long")
        self.check_length(count)
        self.folds += 1
        team.divisions += 2 * _is_long(count)  # for the levels at which its parts are merged
        opening = f"{made} = {call.replace('{}', f'{team.name}, {count.text}')}, "
        opening += f"[&](int index) GN_LAMBDA -> {term_type} {{ {index} = index;"
        part = Team("thread", "{ batch->failed = true; return {}; }", is_thread=True)
        with self._within(part, count), code.inside(opening, "});"):
            text = term(index)
            code.out.append(f"return {text};")
        return made
