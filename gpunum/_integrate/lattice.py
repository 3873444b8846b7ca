"""Randomised quasi-Monte Carlo over the unit cube: copies of one lattice, each shifted at random
and folded by the tent map. Their spread gives the error, and each round doubles their points."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._integrate.cube import Space
from gpunum._integrate.parts import Outcome, members_of, tolerance_of, with_doubts
from gpunum._integrate.result import IntegrationStatus as Status
from gpunum._integrate.rules import LEAST_RESOLUTION
from gpunum._integrate.survey import Request, boxes_for, survey

if TYPE_CHECKING:
    from gpunum._integrate.cube import OnCube
    from gpunum._integrate.engine import Engine, Settings

# tools/lattice.py prints these.
GENERATOR = (
    1, 3090273955, 3874382101, 1171057023, 3707073049, 4232260549, 1556100799, 3940523943,
    461611181, 2637975079, 2980640917, 185742219, 352908747, 1769723423, 1572302953, 1177709913,
    624873629, 2208293867, 1971905395, 1044316313, 4063896579, 2925137301, 1215826513, 2011262669,
    87480401, 1943547759, 2218392225, 4204529581, 3492337201, 151836063, 3438459751, 3443261649,
    2915812343, 4102044333, 1905220651, 3901957501, 1378161595, 262498339, 2521336263, 1326851667,
    494406803, 522590761, 2753529295, 3201575173, 2427118375, 2921770961, 2564073809, 2149639673,
    4120159089, 1196369929, 3348764531, 2090207445, 2903195853, 988012423, 741080851, 4280851261,
    2374663527, 2389358731, 2098973959, 1219610617, 3345911039, 2799988365, 49878483, 1069145775,
    3734280885, 2605009011, 485859889, 1837919339, 1433631829, 1792375663, 2866535385, 3509362067,
    884213475, 4155622833, 1782636589, 1584180845, 1416055635, 1817363479, 533442451, 96018529,
    3946573197, 1348355785, 3244847385, 3349089845, 822781741, 94527811, 288786653, 2016093153,
    2628952769, 4098709527, 795223979, 1376816093, 3798586481, 2111066701, 1294562879, 2997767905,
    3061647771, 3686082995, 1181654667, 2864371439,
)  # fmt: skip
MOST_DIMENSIONS = 100
FEWEST_COPIES = 16
FIRST_POINTS = 512
FEWEST_EVALUATIONS = FEWEST_COPIES * 2
MOST_EVALUATIONS = FEWEST_COPIES << 32
BELIEVED = 1 << 22  # evaluations, after which copies that all agree exactly are
UNSEEN_POINTS = 8  # a feature that should hold so many may hold none
MOST_CLEARED = 5  # dimensions
BRIEF_STEPS = 1 << 23  # of a survey in more
STANDARD_ERRORS = 3.3  # with 16 copies, the error is beyond so many once in 200 times


def _term(f: Any, mixers: Any, step: int, first: int, i: Any, key: Any, *args: Any) -> Any:
    """A uint64 is a share of the circle, on which the lattice's arithmetic wraps around. A copy's
    shift is its key times each axis's mixer."""
    place = i.astype(np.uint64) * np.uint64(step) + np.uint64(first)
    turns = (place * np.uint64(z) + key * c for z, c in zip(GENERATOR, mixers, strict=False))
    return f(*(abs(each.astype(np.int64) * 2.0**-63) for each in turns), *args)


def _judge(sums: Any, points: int, before: Any, how: Settings) -> Outcome:
    """The copies can agree by chance, so the error falls by no more than a lattice's can."""
    copies = sums.shape[-2]
    value = sums.mean(-2) / points
    spread = sums.std(-2, ddof=1) / points
    rounding = 2.0**-50 * abs(value)
    error = np.maximum(STANDARD_ERRORS * spread / copies**0.5 + rounding, before / 8)
    is_met = error <= np.maximum(how.atol, how.rtol * abs(value))
    is_met &= (spread > 8 * rounding) | (copies * points >= BELIEVED)
    status = np.where(is_met, Status.CONVERGED, Status.SUBDIVISION_LIMIT)
    is_lost = ~np.isfinite(value + spread)
    return Outcome(
        np.where(is_lost, np.nan, value),
        np.where(is_lost, np.inf, error),
        np.where(is_lost, Status.NON_FINITE, status).astype(np.int8),
        np.full(value.shape, copies * points),
    )


def _sampled(engine: Engine, f: Any, args: Any, count: int, how: Settings, seed: Any) -> Outcome:
    most_points = 1 << (how.limit // FEWEST_COPIES).bit_length() - 1
    copies = how.limit // most_points
    bits = np.random.Philox(seed).random_raw(copies + how.method.dimensions)
    keys, mixers = bits[:copies, None], bits[copies:] | 1

    def sums_of(is_active: Any, points: int, is_between: bool) -> Any:
        step = 2**64 // points
        term = partial(_term, f, mixers, step % 2**64, step // 2 * is_between)
        spread = np.broadcast_to(keys, (copies, int(is_active.sum())))
        return _core.to_host(engine.add_up(term, (spread, *members_of(args, is_active)), points))

    is_active, points = np.ones(count, bool), min(FIRST_POINTS, most_points // 2)
    with np.errstate(all="ignore"):
        sums = sums_of(is_active, points, False)
        outcome = _judge(sums, points, 0, how)
        while is_active.any() and points < most_points:
            sums[..., is_active] = sums[..., is_active] + sums_of(is_active, points, True)
            points *= 2
            now = _judge(sums[..., is_active], points, outcome.error[..., is_active], how)
            outcome.put(is_active, now, True)
            is_active = (outcome.status == Status.SUBDIVISION_LIMIT).reshape(-1, count).any(0)
    return outcome


def _check(engine: Engine, cube: OnCube, args: Any, how: Settings, outcome: Outcome) -> None:
    """Marks the members whose formulas have, or may have, mass that lies between the points. In
    many dimensions no survey could rule that out, so there it must be found."""
    dimensions, count = cube.dimensions, outcome.status.shape[-1]
    traced = engine.traced(cube.within(Space.SURVEY), dimensions, args)
    allowed = tolerance_of(outcome, how)
    unseen = UNSEEN_POINTS / outcome.evaluations.reshape(-1, count).min(0)
    whole = np.array([each.surveyed for each in cube.axes], float).T.copy()[None]
    request = Request(whole, LEAST_RESOLUTION, 0.0, allowed, unseen, most_boxes=boxes_for(how))
    if dimensions > MOST_CLEARED:
        request = request._replace(most_steps=BRIEF_STEPS)
    found = survey(traced, count, request)
    is_open = found.doubt > allowed / 4
    is_doubted = (found.narrow > allowed) | (is_open & (dimensions <= MOST_CLEARED))
    with_doubts(outcome, is_doubted, found.is_blind | is_open)


def by_lattice(
    engine: Engine, cube: OnCube, args: Any, count: int, how: Settings, seed: Any
) -> Outcome:
    """For `count` members along one axis."""
    outcome = _sampled(engine, cube, args, count, how, seed)
    if engine.is_traced and count:
        _check(engine, cube, args, how, outcome)
    else:
        with_doubts(outcome, False, True)
    return outcome
