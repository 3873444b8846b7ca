"""Decides whether an emulated launch is right, by running it as often as that takes.

A run on all cores can only show that the blocks have nothing to do with each other. Otherwise a
serial run decides, so that the verdict does not depend on the cores. A doubtful read is a bug if
the launch ends differently when that read gets another value that it could have had.
"""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from numpy.typing import NDArray

JUNK = 0xA7  # as GN_JUNK
# A probe may turn a loop endless. It gets this many times the seconds of the plain run, and more.
PATIENCE, MORE_SECONDS = 10, 3


class Probe(enum.IntEnum):
    """As gn_probe."""

    NONE = 0
    STALE = 1
    ALONE = 2
    ZERO = 3
    HIGHEST = 4
    LOWEST = 5


# What the unwritten bytes of a struct hold when it is copied, as in runner/unwritten.c.
JUNK_IN_COPIES = {Probe.ZERO: 0, Probe.HIGHEST: 0x7E, Probe.LOWEST: 0xFE}


class Plan(NamedTuple):
    """As in gn_job_header."""

    workers: int
    is_reversed: bool = False
    keeps_values: bool = False
    stepped: int = 0
    probe: Probe = Probe.NONE
    suspect: int = 0
    seconds: int = 0


class Finding(NamedTuple):
    """As in runner/findings.h."""

    kind: str
    suspect: int
    text: str
    library: int  # the descriptor of the build that its offsets are in


class Outcome(NamedTuple):
    findings: list[Finding]
    printed: bytes
    arrays: list[NDArray[Any]]  # those that the kernel may write
    variables: list[tuple[NDArray[np.uint8], bool]]  # with whether each has changed
    seconds: float

    def of_kind(self, *kinds: str) -> list[Finding]:
        return [each for each in self.findings if each.kind in kinds]

    @property
    def failures(self) -> list[Finding]:
        return self.of_kind("race") or self.of_kind("fault", "refused")


def _same_bytes(plain: NDArray[Any], probed: NDArray[Any], probe: Probe) -> bool:
    if plain.dtype.names:
        return all(_same_bytes(plain[name], probed[name], probe) for name in plain.dtype.names)
    before, after = (np.ascontiguousarray(each).ravel().view(np.uint8) for each in (plain, probed))
    if np.array_equal(before, after):
        return True
    # Where the fields are not known, junk that was only copied may be a struct's padding.
    if plain.dtype.kind != "V" and plain.dtype != np.uint8:
        return False
    is_padding = (before == JUNK) & (after == JUNK_IN_COPIES.get(probe, JUNK))
    return bool(np.all(is_padding | (before == after)))


def _differs(plain: Outcome, probed: Outcome, probe: Probe) -> bool:
    if plain.failures or probed.failures:
        return plain.failures != probed.failures
    before, after = (
        [*each.arrays, *(data for data, _ in each.variables)] for each in (plain, probed)
    )
    return plain.printed != probed.printed or not all(
        _same_bytes(a, b, probe) for a, b in zip(before, after, strict=True)
    )


def _completed(run: Callable[[Plan], Outcome], plan: Plan) -> tuple[Plan, Outcome]:
    """What is costly and seldom needed is left out, until a run ends by asking for it."""
    while True:
        outcome = run(plan)
        if outcome.of_kind("values"):
            plan = plan._replace(keeps_values=True)
        elif asked := outcome.of_kind("steps"):
            plan = plan._replace(stepped=plan.stepped | 1 << asked[0].suspect)
        else:
            return plan, outcome


class _Trial:
    """A plain run, and the probes of its doubts."""

    def __init__(self, run: Callable[[Plan], Outcome], plan: Plan) -> None:
        self._run = run
        self.plan, self.outcome = _completed(run, plan)
        self._undefined = self.outcome.of_kind("undefined")  # those that each junk has led to

    def depends_on(self, probe: Probe, suspect: int = 0) -> bool:
        seconds = round(PATIENCE * self.plan.workers * self.outcome.seconds + MORE_SECONDS)
        plan = self.plan._replace(probe=probe, suspect=suspect, seconds=seconds)
        _, probed = _completed(self._run, plan)
        if probed.of_kind("undecided"):
            return self.plan.workers > 1
        if probe in JUNK_IN_COPIES:
            again = {each.suspect for each in probed.of_kind("undefined")}
            self._undefined = [each for each in self._undefined if each.suspect in again]
        return _differs(self.outcome, probed, probe)

    def _blame(self, doubts: Sequence[Finding], probe: Probe) -> Finding | None:
        first = {each.suspect: each for each in reversed(doubts)}
        suspects = (each for each in doubts if first[each.suspect] is each)
        return next((each for each in suspects if self.depends_on(probe, each.suspect)), None)

    def _confirmed(self, bug: Finding | None) -> Finding | None:
        """A serial launch that differs from run to run anyway, as in an address, shows nothing."""
        return None if bug and self.plan.workers == 1 and self.depends_on(Probe.NONE) else bug

    def unwritten_use(self) -> Finding | None:
        doubts = self.outcome.of_kind("unwritten")
        for probe in JUNK_IN_COPIES if doubts else ():
            if self.depends_on(probe):
                blamed = self._blame(doubts, probe) if len(doubts) > 1 else None
                return self._confirmed(blamed or doubts[0])
        return next(iter(self._undefined), None)

    def harmful_race(self) -> Finding | None:
        doubts = self.outcome.of_kind("stale")
        if not doubts or (len(doubts) > 1 and not self.depends_on(Probe.STALE)):
            return None
        return self._confirmed(self._blame(doubts, Probe.STALE))

    def lost_update(self) -> Finding | None:
        return self._confirmed(self._blame(self.outcome.of_kind("lost"), Probe.ALONE))

    def race_in_reverse(self) -> Finding | None:
        """A read that came before the write cannot be given its value. Now it may come after."""
        if not self.outcome.of_kind("early", "unproven"):
            return None
        reverse = _Trial(self._run, self.plan._replace(is_reversed=True))
        if races := reverse.outcome.of_kind("race"):
            return races[0]
        unproven = self.outcome.of_kind("unproven")
        if reverse.outcome.of_kind("undecided"):
            return next(iter(unproven), None)
        again = {each.suspect for each in reverse.outcome.of_kind("unproven")}
        return reverse.harmful_race() or next((f for f in unproven if f.suspect in again), None)


def decide(run: Callable[[Plan], Outcome], workers: int) -> tuple[Outcome, Finding | None]:
    """The launch's outcome, and its bug if it has one."""
    if workers != 1:
        trial = _Trial(run, Plan(workers))
        outcome = trial.outcome
        if not (outcome.failures or outcome.of_kind("undecided") or trial.unwritten_use()):
            return outcome, None
        del trial, outcome  # with their copies of the arrays
    trial = _Trial(run, Plan(1))
    outcome = trial.outcome
    if races := outcome.of_kind("race"):
        return outcome, races[0]
    bug = trial.harmful_race() or trial.lost_update() or trial.race_in_reverse()
    # A race or junk may be the cause of a fault.
    return outcome, bug or trial.unwritten_use() or next(iter(outcome.failures), None)
