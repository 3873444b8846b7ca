"""Decides whether threads may share a loop's rounds, as csrc/loops/tasks.h has them do.

Each round must own what it writes. Along some axes of a written array it has the indices that
start at a multiple of one of its coordinates. The source suggests which; checks before the accesses
make sure, and refuse a round that would stray. So a wrong suggestion costs only time.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpunum._core import C
from gpunum._loops import arrays, forms
from gpunum._loops.accesses import Access, Coordinate, Given, Path, Reach, sum_text
from gpunum._loops.code import NAMES, Block, lines_of
from gpunum._loops.values import Array, Place

if TYPE_CHECKING:
    from gpunum._loops.code import Code, Key

Checks = list[tuple[Block, str]]
# Numbers whose order csrc/loops/task.c knows, and which is the same for any two of them.
_ORDERED: list[set[type]] = [{float, np.float64}, {np.float32}, {int, np.int64}]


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

    def checks(self, length: str) -> Iterator[tuple[Block, str]]:
        """What all rounds read must lie outside of what any that is left will write."""
        rounds = ["batch->first_shared", f"({length} - 1)"][:: 1 if self.factor > 0 else -1]
        low, last = (f"{self.factor}L * {each} + {self.base}" for each in rounds)
        for reach in self.reaches:
            for first in dict.fromkeys(reach.firsts):
                end = f"{first} + {reach.extent}"
                own = f"{first} >= {self.base} && {end} <= {self.base} + {self.width}"
                apart = f"{end} <= {low} || {first} >= {last} + {self.width}"
                yield reach.block, f"{reach.extent} <= 0 || ({own if reach.coordinate else apart})"


def _claim(code: Code, accesses: Sequence[Access], axis: int) -> _Claim | None:
    found = [each.reaches[axis] for each in accesses]
    reaches = [each for each in found if each]
    own = [each for each in reaches if each.coordinate]
    is_common_written = any(
        each.mark in code.written and reach and not reach.coordinate
        for each, reach in zip(accesses, found, strict=True)
    )
    kinds = {(each.coordinate, each.factor) for each in own}
    if len(reaches) < len(found) or len(kinds) != 1 or is_common_written:
        return None
    coordinate, factor = kinds.pop()
    bases = {
        frozenset(x for x in each.terms.items() if x[0] in code.early and x[1]) for each in own
    }
    steps = [each.terms.get("", 0) for each in own]
    assert coordinate
    varies = any(dict(_terms(each)).keys() - code.early - {""} for each in own)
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


def _set_aside(code: Code, accesses: list[Access], array: Array) -> Checks:
    """Takes out the reads of other planes than the one that is written, such as an earlier time."""
    checks = Checks()
    for axis, length in enumerate(array.shape):
        written = [each.reaches[axis] for each in accesses if each.mark in code.written]
        planes = {x and not x.coordinate and x.extent == "1L" and _terms(x) for x in written}
        plane = planes.pop() if len(planes) == 1 else None
        if not isinstance(plane, frozenset) or not code.early >= dict(plane).keys() - {""}:
            continue
        index = sum_text(dict(sorted(plane)))
        index = f"({index} + ({index} < 0 ? {length.text} : 0))"
        for each in list(accesses):
            if (reach := each.reaches[axis]) and not reach.coordinate and _terms(reach) != plane:
                accesses.remove(each)
                first = reach.firsts[0]
                checks.append(
                    (reach.block, f"{first} > {index} || {first} + {reach.extent} <= {index}")
                )
    return checks


def _terms(reach: Reach) -> frozenset[tuple[str, int]]:
    return frozenset(each for each in reach.terms.items() if each[1])


def _claims(code: Code, accesses: Sequence[Access], array: Array) -> list[_Claim]:
    """As few as tell all rounds apart; or none."""
    found = (_claim(code, accesses, axis) for axis in array.order)
    claims = sorted(filter(None, found), key=lambda each: each.has_common_reads)
    alone = ([each] for each in claims)
    together = [each for each in claims if not each.has_common_reads]
    choices = (x for x in (*alone, together) if _determine({y.coordinate.path for y in x}))
    return next(choices, [])


def _only_added_to(group: Sequence[Given]) -> bool:
    are_additions = all(x.is_addition for each in group for x in each.accesses)
    return are_additions and not any(each.is_written_in_runs for each in group)


def _apart(a: Given, b: Given) -> str:
    """Or, if their samples were, the same."""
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


def _named(key: Key) -> str:
    name = key.key if isinstance(key, Place) else None
    return name if type(name) is str and name.isidentifier() else "a value"


def _role(code: Code, key: Key, type_: forms.Type) -> int:
    uses = code.accesses.uses
    if not (isinstance(key, Place) and code.findings.read.get(key)):
        return C.GNLP_PRIVATE
    holds_arrays = any(isinstance(each, forms.ArrayForm | forms.TupleForm) for each in type_)
    role = uses.only_role(key)
    if role != C.GNLP_TOTAL and not any(uses.candidates.get(key, set()) <= x for x in _ORDERED):
        role = None
    if holds_arrays or (not role and key in uses.always_changed):
        raise Dependent(f"{_named(key)} passes from round to round")
    return role or C.GNLP_WATCHED


def share(code: Code, body: Block, length: str | None) -> dict[Key, int]:
    """Adds the checks, and returns the role of each variable that the loop writes."""
    accesses, given = code.accesses, list(code.accesses.given.values())
    if not length:
        raise Dependent("the number of its rounds is not known")
    if accesses.touches_objects:
        raise Dependent("it draws random numbers or uses a list")
    roles = {key: _role(code, key, type_) for key, type_ in code.findings.carried[()].items()}
    places = {x for x in code.written if isinstance(x, Place) and x.way != C.GNLP_RESULT}
    if not places <= {each.place for each in given}:
        raise Dependent("it writes to an array whose variable it also assigns to")
    named, checks = set(NAMES.findall(" ".join(lines_of(body)))), Checks()
    defers = [name for key, name in accesses.uses.defers.items() if roles.get(key) == C.GNLP_TOTAL]
    for layout in {each.layout: None for each in given if each.place in places}:
        group = [each for each in given if each.layout == layout]
        own, array = [x for each in group for x in each.accesses], group[0].array
        is_used_whole = any(each.array.data in named for each in group)
        aside = _set_aside(code, own, array)
        if not is_used_whole and (claims := _claims(code, own, array)):
            checks += [*aside, *(each for claim in claims for each in claim.checks(length))]
        elif not is_used_whole and _only_added_to(group):
            defers += [each.defers for each in group]
        else:
            raise Dependent(f"a round may use what another writes to {_named(group[0].place)}")
        checks += [(code.prologue, _apart(a, b)) for a in group for b in given if a is not b]
    for block, condition in checks:
        block.append(f"if (__builtin_expect(is_task && !({condition}), 0)) goto refuse0;")
    code.prologue += [f"{name} = is_task;" for name in defers]
    accesses.defers_elements = any(each.defers in defers for each in given)
    return roles
