"""Asks csrc/cpu/survey.h what a traced integrand of several variables could hide from samples."""

from __future__ import annotations

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum import _core
from gpunum._integrate.engine import number_of
from gpunum._integrate.steps import Tables, steps_of
from gpunum._integrate.unroll import Table
from gpunum._ir.nodes import FLOAT64
from gpunum._numpy import views

if TYPE_CHECKING:
    from gpunum._integrate.engine import Settings
    from gpunum._integrate.integrand import Integrand

LEAST_BOXES, MOST_BOXES = 32, 1 << 20  # the least is for each axis
MOST_STEPS = 1 << 29  # for one member, by a step's cost, which grows with the axes: a few seconds


class Findings(NamedTuple):
    """The members lie along the last axis, as an Outcome's do."""

    doubt: Any
    """For each number, a bound on the mass that could still hide."""
    narrow: Any
    """For each number, the mass in boxes that a lattice could miss."""
    is_blind: Any
    """Whether the survey gave up on some part of the formula or of the space."""
    scales: Any
    """For each axis."""
    counts: Any
    """Of a member's regions: 0 if the usual ones will do, and -1 if there was no room for them."""
    regions: Any
    """All members', one after another."""


class Request(NamedTuple):
    first: Any
    """Boxes that fill the space, in order. Each has its low edges and then its high ones."""
    resolution: float
    rtol: float
    atol: Any
    """For each number and member, or for all."""
    unseen: Any = None
    """For each member, the largest share of the cube that its lattice could miss."""
    most_steps: int = MOST_STEPS
    most_boxes: int = MOST_BOXES
    most_regions: int = 0
    cuts_tails: bool = False


def boxes_for(how: Settings) -> int:
    """To bound one takes about as long as so many evaluations."""
    return min(max(how.limit // 16, 4096), MOST_BOXES)


def _table(trace: _core.Trace, table: Table) -> Any:
    source = table.source
    part = views.strided(trace.arrays[source.array], source.offset, (table.length,), source.strides)
    return np.array(_core.to_host(part), float)


def _shared(trace: _core.Trace, sources: list[Any]) -> Any:
    bits = trace.numbers
    floats = bits.view(float).tolist()

    def number(source: Any, dtype: Any) -> Any:
        if type(source) is int:
            return floats[source] if dtype == FLOAT64 else bits[source : source + 1].view(dtype)[0]
        return 0 if type(source) is Table else number_of(trace, source)

    return np.array([number(*each) for each in sources], float)


def survey(integrand: Integrand, count: int, request: Request) -> Findings:
    """Of `count` members. A formula that is too long for it leaves them all blind."""
    form, trace, axes = integrand.form, integrand.trace, request.first.shape[-1]
    steps, width = steps_of(integrand.graph(), axes), 1 + form.is_complex
    doubt, narrow, atol = np.zeros((3, count, form.parts // width, width))
    atol.T[...] = request.atol
    scale, own = np.ones((count, axes)), np.empty((count, len(integrand.operands)))
    for place, operand in enumerate(integrand.operands):
        own[:, place] = operand
    regions, counts, is_blind = request.first[:0], np.zeros(count, int), np.ones(count, bool)
    if steps:
        record = SimpleNamespace(**steps._asdict(), **request._asdict())
        record.shared = _shared(trace, steps.shared)
        record.details = tuple(
            Tables(*(_table(trace, each) for each in x)) if type(x) is Tables else x
            for x in steps.details
        )
        affordable = request.most_steps // (len(steps.code) * (axes + 6))
        record.most_boxes = max(
            min(affordable, request.most_boxes // form.parts), LEAST_BOXES * axes
        )
        vars(record).update(axes=axes, members=count, own=own, own_count=own.shape[1])
        vars(record).update(atol=atol, doubt=doubt, narrow=narrow, scale=scale)
        regions, counts, is_blind = _core.survey(record)
    doubt, narrow = (each.sum(2).T.reshape(form.shape((count,))) for each in (doubt, narrow))
    return Findings(doubt, narrow, is_blind, scale.T, counts, regions)
