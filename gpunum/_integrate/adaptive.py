"""The adaptive method along a line, and its second tries for the members that fail."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum._integrate.parts import Outcome, batch_shape, home_of, members_of
from gpunum._integrate.result import IntegrationStatus as Status

if TYPE_CHECKING:
    from gpunum._integrate.engine import Engine, Settings

SAMPLES = 23  # of a panel
FIRST_SAMPLES = 54 * SAMPLES


def _any_number(flags: Any, rank: int) -> Any:
    """For each member, over the numbers of a tuple."""
    return np.asarray(flags.any(0) if flags.ndim > rank else flags)


def _forgive(engine: Engine, f: Any, operands: Any, how: Settings, outcome: Outcome) -> None:
    """Telling an overflow from any other NaN would slow every integrand, so only these get it."""
    is_lost = outcome.status == Status.NON_FINITE
    chosen = _any_number(is_lost, len(batch_shape(operands)))
    if engine.is_traced and chosen.any():
        a, b, *args = members_of(operands, chosen)
        again = engine.adapt(f, (a, b), args, how).on_host()
        again.evaluations[...] += outcome.evaluations[..., chosen]
        outcome.put(chosen, again, is_lost[..., chosen])


def _follow_tails(engine: Engine, f: Any, operands: Any, how: Settings, outcome: Outcome) -> None:
    from gpunum._integrate.oscillation import with_tails

    is_given_up = (outcome.status != Status.CONVERGED) & (outcome.status != Status.NON_FINITE)
    is_given_up &= outcome.evaluations >= SAMPLES * how.limit
    is_given_up &= np.asarray(np.isinf(operands[0])) | np.asarray(np.isinf(operands[1]))
    chosen = _any_number(is_given_up, len(batch_shape(operands)))
    if chosen.any():
        a, b, *args = members_of(operands, chosen)
        before = Outcome(*(each[..., chosen] for each in outcome))
        after = with_tails(engine, f, a, b, args, how, before)
        is_better = (after.status == Status.CONVERGED) | (after.error < 1e-4 * abs(after.value))
        outcome.put(chosen, after, is_given_up[..., chosen] & is_better)


def adaptively(engine: Engine, f: Any, a: Any, b: Any, args: Any, how: Settings) -> Outcome:
    outcome = engine.adapt(f, (a, b), args, how)
    if not (np.any(outcome.status) if outcome.status.ndim else outcome.status):
        return outcome
    operands, home = (a, b, *args), home_of(outcome)
    engine.device = home or engine.device
    outcome = outcome.on_host()
    forgiving = how._replace(method=how.method._replace(forgives=True))
    _forgive(engine, f, operands, forgiving, outcome)
    _follow_tails(engine, f, operands, how, outcome)
    return outcome.on(home)
