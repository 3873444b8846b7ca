"""Finds the rounds of a user's loop again, in the straight run of statements that it became."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

FEWEST_ROUNDS = 4
PATTERN = 6  # statements that must recur before a period is tried
PERIODS_TRIED = 12


class Statement(NamedTuple):
    form: str
    """A C++ expression of {0}, {1} and so on."""
    type: str
    operands: tuple[int, ...]
    weight: int
    """For the compiler."""


class Loop(NamedTuple):
    """Statements from `start` on, each of which is like the one `period` before it.

    From round to round, an operand stays the same, or moves on by the period to a value of the same
    round or the one before, or goes evenly through the scalars.
    """

    start: int
    period: int
    rounds: int

    @property
    def end(self) -> int:
        return self.start + self.period * self.rounds


def _move_is_regular(operand: int, move: int, loop: Loop, scalars: int) -> bool:
    """For an operand in the loop's first round."""
    if move == 0:
        return operand < loop.start
    if operand < scalars:
        return 0 <= operand + move * loop.rounds < scalars
    return move == loop.period and operand >= loop.start - loop.period


def _has_another_round(statements: Sequence[Statement], loop: Loop, scalars: int) -> bool:
    if loop.end + loop.period > len(statements):
        return False
    for number in range(loop.start, loop.start + loop.period):
        first, second = statements[number], statements[number + loop.period]
        added = statements[number + loop.period * loop.rounds]
        if added[:2] != first[:2] or second[:2] != first[:2]:
            return False
        for a, b, last in zip(first.operands, second.operands, added.operands, strict=True):
            if (
                last != a + (b - a) * loop.rounds
                or statements[last].type != statements[a].type
                or not _move_is_regular(a, b - a, loop, scalars)
            ):
                return False
    return True


def _longest(
    statements: Sequence[Statement], start: int, period: int, scalars: int, last_use: list[int]
) -> Loop:
    """Only the last round's values outlast a loop, so it ends with one that is needed later."""
    loop = Loop(start, period, 1)
    while (
        _has_another_round(statements, loop, scalars)
        and max(last_use[loop.end - period : loop.end]) < loop.end + period
    ):
        loop = loop._replace(rounds=loop.rounds + 1)
    return loop


def find(statements: Sequence[Statement], outputs: Sequence[int], scalars: int) -> Iterator[Loop]:
    """The first statements are the scalars, and then come the inputs."""
    count = len(statements)
    last_use = [0] * count
    for number, statement in enumerate(statements):
        for operand in statement.operands:
            last_use[operand] = number
    for output in outputs:
        last_use[output] = 2 * count
    forms = [each.form for each in statements]
    patterns = [tuple(forms[number : number + PATTERN]) for number in range(count)]
    places: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for number in reversed(range(count)):
        places[patterns[number]].append(number)
    taken = 0
    for start, pattern in enumerate(patterns):
        places[pattern].pop()
        if start < taken or not statements[start].operands:
            continue
        for again in places[pattern][: -PERIODS_TRIED - 1 : -1]:
            loop = _longest(statements, start, again - start, scalars, last_use)
            if loop.rounds >= FEWEST_ROUNDS:
                taken = loop.end
                yield loop
                break
