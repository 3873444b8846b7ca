"""The adaptive method in several dimensions, from the first regions that a survey has chosen."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum import _core
from gpunum._integrate import rules
from gpunum._integrate.cube import Axis, Space, unmapped
from gpunum._integrate.parts import Outcome, members_of, retry, tolerance_of, with_doubts
from gpunum._integrate.program import Method
from gpunum._integrate.result import IntegrationStatus as Status
from gpunum._integrate.solve import asked_device
from gpunum._integrate.survey import Request, boxes_for, survey

if TYPE_CHECKING:
    from gpunum._integrate.cube import OnCube
    from gpunum._integrate.engine import Engine, Settings
    from gpunum._integrate.integrand import Integrand
    from gpunum._integrate.survey import Findings

EASY_EVALUATIONS = 1 << 20
HARD_SAMPLES = 1 << 26
MOST_REGIONS = 1 << 18  # to start with


class _Start(NamedTuple):
    regions: Any
    limits: tuple[Any, Any]
    """Where each member's regions begin and end."""
    scales: list[Any]


class _Second(NamedTuple):
    """The first survey goes by a rough integral of |f|, and where that cancels it may leave too
    much in doubt. The second then has an `atol`. Or else it cuts off a tail that overflowed."""

    atol: Any


@lru_cache(maxsize=64)
def _usual(axes: tuple[Axis, ...]) -> tuple[Any, _Start]:
    """The first boxes for a survey; and the start that they give."""
    boxes = rules.first_boxes(len(axes)) - [each.zero for each in axes]
    limits = np.array(0.0), np.array(float(len(boxes)))
    start = _Start(rules.as_regions(boxes), limits, [1.0 for each in axes if each.infinities])
    for place, axis in enumerate(axes):
        boxes[..., place] = (
            unmapped(axis, boxes[..., place]) if axis.infinities else boxes[..., place]
        )
    return boxes, start


def _start_from(found: Findings, axes: tuple[Axis, ...]) -> _Start:
    """Members with no regions of their own share the usual ones."""
    usual = _usual(axes)[1]
    if not len(found.regions):
        return usual
    scales = [x for x, axis in zip(found.scales, axes, strict=True) if axis.infinities]
    first, has_own = len(usual.regions), found.counts > 0
    ends = first + np.cumsum(found.counts, dtype=float)
    limits = np.where(has_own, ends - found.counts, 0), np.where(has_own, ends, first)
    count = first + len(found.regions)
    regions = np.zeros((1 << count.bit_length(), 2, len(axes)))  # a program is kept for each length
    regions[:first], regions[first:count] = usual.regions, found.regions
    return _Start(regions, limits, [float(x[0]) if x.min() == x.max() else x for x in scales])


def _integrate(
    engine: Engine, f: Any, args: Any, start: _Start, how: Settings, traced: Integrand | None
) -> Outcome:
    """Nothing tells beforehand how hard it is. So "auto" takes it for easy, and then for hard."""
    dimensions, rule = how.method.dimensions, rules.rule_for(how.method.dimensions)
    table, spare = np.concatenate([rule.table, start.regions.ravel()]), [traced] if traced else []

    def run(limit: int, samples: int, operands: Any, count: int) -> Outcome:
        method = Method(
            False, False, samples, len(table), dimensions, *rule[1:], len(start.regions)
        )
        own, limits = how._replace(limit=limit, table=table, method=method), operands[:2]
        if spare:
            found = engine.adapt_traced(spare.pop(), limits, own)
        else:
            found = engine.adapt(f, limits, operands[2:], own)
        is_batch = any(np.ndim(each) for each in operands if type(each) is np.ndarray)
        return found if is_batch else Outcome(*(np.array(each)[..., None] for each in found))

    operands = (*start.limits, *args, *start.scales)
    first = rule.nodes * len(start.regions) // start.limits[0].size
    is_auto = asked_device(engine.device) == _core.device_code("auto")
    if not is_auto or how.limit <= EASY_EVALUATIONS or first > EASY_EVALUATIONS:
        return run(how.limit, min(how.limit, HARD_SAMPLES), operands, 0)
    outcome = run(EASY_EVALUATIONS, 4 << first.bit_length() - 1, operands, 0)
    retry(outcome, operands, partial(run, how.limit, HARD_SAMPLES), adds=False)
    return outcome


def _surveyed(
    engine: Engine, cube: OnCube, args: Any, count: int, how: Settings, second: _Second | None
) -> Outcome:
    traced = engine.traced(cube.within(Space.SURVEY), cube.dimensions, args)
    axes = tuple(cube.axes)
    resolution = rules.RESOLUTION.get(len(axes), rules.LEAST_RESOLUTION)
    request = Request(
        *(_usual(axes)[0], resolution, how.rtol, how.atol),
        most_boxes=boxes_for(how),
        most_regions=min(how.limit // rules.rule_for(len(axes)).nodes, MOST_REGIONS),
        cuts_tails=bool(second),
    )
    if second and second.atol is not None:
        request = request._replace(rtol=0.0, atol=second.atol, cuts_tails=False)
    found = survey(traced, count, request)

    def of_some(chosen: Any, second: _Second | None) -> Outcome:
        own = second and _Second(None if second.atol is None else second.atol[..., chosen])
        return _surveyed(engine, cube, members_of(args, chosen), int(chosen.sum()), how, own)

    if (found.counts < 0).any():
        is_early = np.arange(count) < count // 2
        halves = of_some(is_early, second), of_some(~is_early, second)
        return Outcome(*(np.concatenate(each, -1) for each in zip(*halves, strict=True)))
    start = _start_from(found, axes)
    spare = None if start.scales else traced
    outcome = _integrate(engine, cube.within(Space.REGIONS), args, start, how, spare)
    allowed = np.maximum(tolerance_of(outcome, how), outcome.error)
    with_doubts(outcome, found.doubt > allowed / 4, found.is_blind)
    if second is None and outcome.status.any():
        is_doubted = (outcome.status == Status.UNRESOLVED) & ~found.is_blind
        is_lost = (outcome.status == Status.NON_FINITE) & bool(start.scales)
        for is_wanted, atol in [(is_doubted, allowed), (is_lost, None)]:
            if (chosen := is_wanted.reshape(-1, count).any(0)).any():
                outcome.put(chosen, of_some(chosen, _Second(atol)), is_wanted[..., chosen])
    return outcome


def by_regions(engine: Engine, cube: OnCube, args: Any, count: int, how: Settings) -> Outcome:
    if how.limit < (first := rules.first_evaluations(cube.dimensions)):
        raise ValueError(
            f"integrate_nd: method='adaptive' needs max_evaluations of {first:,} at least here"
        )
    if engine.is_traced:
        return _surveyed(engine, cube, args, count, how, None)
    outcome = _integrate(engine, cube, args, _usual((Axis(0),) * cube.dimensions)[1], how, None)
    with_doubts(outcome, False, True)
    return outcome
