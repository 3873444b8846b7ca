"""Decides whether threads may share a loop's rounds, on the host or in a kernel.

Each round must own what it writes. Along some axes of a written array it has the indices that
start at a multiple of one of its coordinates; or it has a part of its row and of its column. The
source suggests which; checks before the accesses make sure, and refuse a round that would stray.
So a wrong suggestion costs only time.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from gpunum._core import C
from gpunum._loops import arrays, forms
from gpunum._loops.accesses import Access, Coordinate, Footprint, Given, Path, Reach, sum_text
from gpunum._loops.code import Block, lines_of
from gpunum._loops.plans import ORDERED
from gpunum._loops.teams import is_local
from gpunum._loops.values import NAMES, Array, Place

if TYPE_CHECKING:
    from gpunum._loops.code import Code, Key

Checks = list[tuple[Block, str, str]]
"""Each has its place, its statement for a refusal, and its condition."""


class Dependent(Exception):
    """Says why the rounds cannot be shared."""


class _Claim(NamedTuple):
    """A round's own indices along an axis: `width` of them, from `factor * coordinate + base`."""

    coordinate: Coordinate
    factor: int
    base: str
    reaches: list[Reach]

    @property
    def width(self) -> str:
        return f"{abs(self.factor)}L * {self.coordinate.spacing}"

    @property
    def has_common_reads(self) -> bool:
        return not all(each.coordinate for each in self.reaches)

    def checks(self, first_round: str, length: str) -> Iterator[tuple[Block, str, str]]:
        """What all rounds read must lie outside of what any that is left will write."""
        rounds = [first_round, f"({length} - 1)"][:: 1 if self.factor > 0 else -1]
        low, last = (f"{self.factor}L * {each} + {self.base}" for each in rounds)
        for reach in self.reaches:
            for first in dict.fromkeys(reach.firsts):
                end = f"{first} + {reach.extent}"
                own = f"{first} >= {self.base} && {end} <= {self.base} + {self.width}"
                apart = f"{end} <= {low} || {first} >= {last} + {self.width}"
                yield (
                    reach.block,
                    reach.leave,
                    f"{reach.extent} <= 0 || ({own if reach.coordinate else apart})",
                )


def _claim(loop: Footprint, accesses: Sequence[Access], axis: int) -> _Claim | None:
    found = [each.reaches[axis] for each in accesses]
    reaches = [each for each in found if each]
    own = [each for each in reaches if each.coordinate]
    is_common_written = any(
        each.mark in loop.written and reach and not reach.coordinate
        for each, reach in zip(accesses, found, strict=True)
    )
    kinds = {(each.coordinate, each.factor) for each in own}
    if len(reaches) < len(found) or len(kinds) != 1 or is_common_written:
        return None
    coordinate, factor = kinds.pop()
    bases = {
        frozenset(x for x in each.terms.items() if loop.is_early(x[0]) and x[1]) for each in own
    }
    steps = [each.terms.get("", 0) for each in own]
    assert coordinate
    varies = any(name and not loop.is_early(name) for each in own for name, _ in _terms(each))
    spread = max(steps) - min(steps) + varies
    if len(bases) > 1 or (coordinate.spacing == "1L" and spread >= abs(factor)):
        return None
    claim = _Claim(
        coordinate, factor, sum_text(dict(sorted(bases.pop())) | {"": min(steps)}), reaches
    )
    return None if claim.has_common_reads and coordinate.path else claim


def _determine(paths: set[Path], whole: Path = ()) -> bool:
    splits = {x[len(whole)] for x in paths if len(x) > len(whole) and x[: len(whole)] == whole}
    return whole in paths or any(
        all(_determine(paths, (*whole, (how, number, count))) for number in range(count))
        for how, _, count in splits
    )


def _set_aside(loop: Footprint, accesses: list[Access], array: Array) -> Checks:
    """Takes out the reads of other planes than the one that is written, such as an earlier time."""
    checks = Checks()
    for axis, length in enumerate(array.shape):
        written = [each.reaches[axis] for each in accesses if each.mark in loop.written]
        planes = {x and not x.coordinate and x.extent == "1L" and _terms(x) for x in written}
        plane = planes.pop() if len(planes) == 1 else None
        if not isinstance(plane, frozenset) or not all(loop.is_early(x) for x, _ in plane if x):
            continue
        index = sum_text(dict(sorted(plane)))
        index = f"({index} + ({index} < 0 ? {length.text} : 0))"
        for each in list(accesses):
            if (reach := each.reaches[axis]) and not reach.coordinate and _terms(reach) != plane:
                accesses.remove(each)
                first = reach.firsts[0]
                checks.append(
                    (
                        reach.block,
                        reach.leave,
                        f"{first} > {index} || {first} + {reach.extent} <= {index}",
                    )
                )
    return checks


def _terms(reach: Reach) -> frozenset[tuple[str, int]]:
    return frozenset(each for each in reach.terms.items() if each[1])


def _claims(loop: Footprint, accesses: Sequence[Access], array: Array) -> list[_Claim]:
    """As few as tell all rounds apart; or none."""
    found = (_claim(loop, accesses, axis) for axis in array.order)
    claims = sorted(filter(None, found), key=lambda each: each.has_common_reads)
    alone = ([each] for each in claims)
    together = [each for each in claims if not each.has_common_reads]
    choices = (x for x in (*alone, together) if _determine({y.coordinate.path for y in x}))
    return next(choices, [])


def _gnomon(loop: Footprint, accesses: Sequence[Access]) -> Checks:
    """As in `d[i, j] = d[j, i] = x`, each round owns a row and a column, either up to the diagonal
    or from there on. There are no checks if the source does not suggest that."""
    number, coordinate = next(iter(loop.coordinates.items()))

    def is_line(reach: Reach) -> bool:
        is_steady = all(loop.is_early(name) for name, _ in _terms(reach) if name)
        return (reach.coordinate, reach.factor, reach.extent) == (coordinate, 1, "1L") and is_steady

    both = [[reach for reach in each.spans[:2] if reach] for each in accesses]
    bases = [{_terms(reach) for reach in each if is_line(reach)} for each in both]
    common = set.intersection(*bases) if both and all(len(each) == 2 for each in both) else set()
    if len(common) != 1:
        return []
    pairs = [(a, b) if is_line(a) and _terms(a) in common else (b, a) for a, b in both]
    if any(x.coordinate and (x.coordinate, x.factor) != (coordinate, 1) for _, x in pairs):
        return []
    base, checks = sum_text(dict(sorted(common.pop()))), Checks()
    starts_there = all(along.coordinate for _, along in pairs)
    for line, along in pairs:
        checks += [(line.block, line.leave, f"{first} == {base}") for first in line.firsts]
        diagonal = base if along.coordinate else f"{number} + {base}"
        for first in along.firsts:
            own = (
                f"{first} >= {base}"
                if starts_there
                else f"{first} + {along.extent} <= {diagonal} + 1"
            )
            checks.append((along.block, along.leave, f"{along.extent} <= 0 || {own}"))
    return checks


def _apart(a: Given, b: Given) -> str:
    """Or, if their samples were, the same."""
    a, b = (replace(each, array=replace(each.array, data=each.alias)) for each in (a, b))
    (low, high), (start, end) = (arrays.span(each.array) for each in (a, b))
    condition = f"{high} <= {start} || {end} <= {low}"
    if len(a.array.shape) == len(b.array.shape) == 1:  # as two columns are
        step, gap = a.array.strides[0].text, f"({b.array.data} - {a.array.data})"
        offset = f"({gap} % {step} + {step}) % {step}"
        room = (
            f"{offset} >= {a.array.dtype.itemsize} && {offset} + {b.array.dtype.itemsize} <= {step}"
        )
        condition += f" || ({step} > 0 && {step} == {b.array.strides[0].text} && {room})"
    if a.layout != b.layout:
        return condition
    x, y = ([z.data, *(n.text for n in z.shape + z.strides)] for z in (a.array, b.array))
    return f"{condition} || ({' && '.join(f'{p} == {q}' for p, q in zip(x, y, strict=True))})"


def _named(key: Key | None) -> str:
    name = key.key if isinstance(key, Place) else None
    return name if type(name) is str and name.isidentifier() else "a value"


def _role(code: Code, key: Key, type_: forms.Type) -> int:
    uses = code.accesses.uses
    if not (isinstance(key, Place) and code.findings.read.get(key)):
        return C.GNLP_PRIVATE
    holds_arrays = any(isinstance(each, forms.ArrayForm | forms.TupleForm) for each in type_)
    role = uses.only_role(key)
    if role != C.GNLP_TOTAL and not any(uses.candidates.get(key, set()) <= x for x in ORDERED):
        role = None
    if holds_arrays or (not role and key in uses.always_changed):
        raise Dependent(f"{_named(key)} passes from round to round")
    return role or C.GNLP_WATCHED


class Conditions(NamedTuple):
    """On which a loop's rounds are independent."""

    checks: Checks
    """Each goes before an access."""
    apart: list[str]
    deferred: list[Given]


def conditions_for(code: Code, body: Block, first_round: str, length: str) -> Conditions:
    """Of the innermost footprint."""
    loop, named = code.accesses.footprints[-1], set(NAMES.findall(" ".join(lines_of(body))))
    given = [x for x in code.accesses.given.values() if {x.alias, x.array.data} & named]
    known = {name for each in given for name in (each.alias, each.array.data)}
    pointers = (x for x in named - known if code.declarations[int(x[1:])].startswith("char *"))
    if code.teams and any(map(loop.is_early, pointers)):
        raise Dependent("it reaches an array by a way that is not followed")
    found = Conditions([], [], [])
    for layout in {each.layout: None for each in given}:
        group = [each for each in given if each.layout == layout]
        own, array = (
            [x for each in group for x in loop.accesses.get(each.array, ())],
            group[0].array,
        )
        whole = [each.array for each in group if each.array.data in named]
        marks = {each.mark for each in own}
        if loop.written.isdisjoint(marks.union(*(each.origins for each in whole))):
            continue
        aside, can_share = (
            _set_aside(loop, own, array),
            not whole and not (code.teams and is_local(array)),
        )
        if can_share and (claims := _claims(loop, own, array)):
            found.checks.extend(
                [*aside, *(x for y in claims for x in y.checks(first_round, length))]
            )
        elif (
            can_share
            and marks <= code.accesses.added
            and not any(x.is_written_in_runs for x in group)
        ):
            found.deferred.extend(group)
        elif can_share and (checks := _gnomon(loop, own)):
            found.checks.extend([*aside, *checks])
        else:
            raise Dependent(f"a round may use what another writes to {_named(group[0].place)}")
        others = [x for x in given if code.may_overlap(x.array.origins, array.origins)]
        found.apart.extend(_apart(a, b) for a in group for b in others if a is not b)
    return found


def add_checks(loop: Footprint, checks: Checks) -> None:
    for block, leave, condition in checks:
        block.append(f"if (__builtin_expect({loop.is_shared} && !({condition}), 0)) {leave}")


def share(code: Code, body: Block, length: str | None) -> dict[Key, int]:
    """For the host's outermost loop. It adds the checks, and returns each variable's role."""
    accesses = code.accesses
    if not length:
        raise Dependent("the number of its rounds is not known")
    if accesses.touched_objects:
        raise Dependent("it draws random numbers or uses a list")
    roles = {key: _role(code, key, type_) for key, type_ in code.findings.carried[()].items()}
    places = {x for x in code.written if isinstance(x, Place)}
    if not places <= {each.place for each in accesses.given.values()}:
        raise Dependent("it writes to an array whose variable it also assigns to")
    (loop,), found = accesses.footprints, conditions_for(code, body, "batch->first_shared", length)
    add_checks(loop, [*found.checks, *((code.prologue, "goto refuse0;", x) for x in found.apart)])
    defers = [name for key, name in accesses.uses.defers.items() if roles.get(key) == C.GNLP_TOTAL]
    code.prologue += [
        f"{name} = is_task;" for name in (*defers, *(x.defers for x in found.deferred))
    ]
    accesses.defers_elements = bool(found.deferred)
    return roles
