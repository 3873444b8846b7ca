"""Decides whether threads may share a loop's rounds, as csrc/loops/tasks.h has them do.

Each round must own what it writes. Along some axes of a written array it has the indices that
start at a multiple of one of its coordinates. The source suggests which; checks before the accesses
make sure, and refuse a round that would stray. So a wrong suggestion costs only time.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from gpunum._core import C
from gpunum._loops import arrays, forms
from gpunum._loops.accesses import Coordinate, Given, Path, Reach, common_mark, sum_text
from gpunum._loops.code import NAMES, Block, lines_of
from gpunum._loops.values import Place

if TYPE_CHECKING:
    from gpunum._loops.code import Code, Key

Checks = list[tuple[Block, str]]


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


def _claim(code: Code, group: Sequence[Given], axis: int) -> _Claim | None:
    found = [access.reaches[axis] for each in group for access in each.accesses]
    reaches = [each for each in found if each]
    own = [each for each in reaches if each.coordinate]
    is_common_written = any(common_mark(each.place, axis) in code.written for each in group)
    kinds = {(each.coordinate, each.factor) for each in own}
    if len(reaches) < len(found) or len(kinds) != 1 or is_common_written:
        return None
    coordinate, factor = kinds.pop()
    bases = {
        frozenset(x for x in each.terms.items() if x[0] in code.early and x[1]) for each in own
    }
    steps = [each.terms.get("", 0) for each in own]
    assert coordinate
    if len(bases) > 1 or (coordinate.spacing == "1L" and max(steps) - min(steps) >= abs(factor)):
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


def _claims(code: Code, group: Sequence[Given]) -> list[_Claim]:
    """As few as tell all rounds apart; or none."""
    found = (_claim(code, group, axis) for axis in group[0].array.order)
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
    if a.layout != b.layout:
        return condition
    x, y = ([z.data, *(n.text for n in z.shape + z.strides)] for z in (a.array, b.array))
    return f"{condition} || ({' && '.join(f'{p} == {q}' for p, q in zip(x, y, strict=True))})"


def _role(code: Code, key: Key, type_: forms.Type) -> int | None:
    """None if it passes from each round to the next."""
    uses = code.accesses.uses
    if not (isinstance(key, Place) and code.findings.read.get(key)):
        return C.GNLP_PRIVATE
    if any(isinstance(each, forms.ArrayForm | forms.TupleForm) for each in type_):
        return None
    if uses.is_total(key):
        return C.GNLP_TOTAL
    return None if key in uses.always_changed else C.GNLP_WATCHED


def share(code: Code, body: Block, length: str) -> dict[Key, int] | None:
    """Adds the checks, and returns the role of each variable that the loop writes. None if its
    rounds depend on each other."""
    accesses, carried = code.accesses, code.findings.carried[()]
    found = {key: _role(code, key, type_) for key, type_ in carried.items()}
    roles = {key: role for key, role in found.items() if role is not None}
    given = list(accesses.given.values())
    places = {x for x in code.written if isinstance(x, Place) and x.way != C.GNLP_RESULT}
    if accesses.touches_objects or len(roles) < len(found) or places - {x.place for x in given}:
        return None
    layouts = {each.layout: None for each in given if each.place in places}
    named = set(NAMES.findall(" ".join(lines_of(body))))
    checks: Checks = []
    defers = [name for key, name in accesses.uses.defers.items() if roles.get(key) == C.GNLP_TOTAL]
    for layout in layouts:
        group = [each for each in given if each.layout == layout]
        if any(each.array.data in named for each in group):
            return None
        if claims := _claims(code, group):
            checks += [each for claim in claims for each in claim.checks(length)]
        elif _only_added_to(group):
            defers += [each.defers for each in group]
        else:
            return None
        pairs = ((a, b) for a in group for b in given if a is not b)
        checks += [(code.prologue, _apart(a, b)) for a, b in pairs]
    for block, condition in checks:
        block.append(f"if (__builtin_expect(is_task && !({condition}), 0)) goto refuse0;")
    code.prologue += [f"{name} = is_task;" for name in defers]
    return roles
