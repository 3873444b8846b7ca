"""A tail that oscillates without end, as that of sin(x) / x does.

Cut off smoothly over one octave, the integral loses almost none of what oscillates, whatever the
period. What does not oscillate leaves geometric series from octave to octave, which Wynn's epsilon
algorithm removes. The octaves go on for as long as `limit` can resolve one, and all must agree.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum._integrate.parts import Outcome, for_each, members_of
from gpunum._integrate.result import IntegrationStatus as Status

if TYPE_CHECKING:
    from collections.abc import Iterator

    from gpunum._integrate.engine import Engine, Settings

FIRST_WIDTH = 2.0**-6
MOST_OCTAVES = 64
OCTAVES_BEYOND = 40  # in which the amplitude must die down
SAMPLES_BEYOND = 256
GOLDEN_RATIO = (5**0.5 - 1) / 2
_BOTH_WAYS = np.array([[False], [True]])


def _faded(f: Any, x: Any, start: Any, width: Any, fades: Any, *args: Any) -> Any:
    """The window goes from one to zero, and all its derivatives vanish at both ends."""
    t = 2 * (x - start) / width - 1
    window = np.where(fades, 0.5 - 0.5 * np.tanh(4 * t / abs(1 - t * t)), 1.0)
    return for_each(f(x, *args), lambda y: y * window)


def _squared(f: Any, i: Any, origin: Any, width: Any, *args: Any) -> Any:
    return for_each(f(origin + width * (1 + i * GOLDEN_RATIO % 1), *args), lambda y: abs(y) ** 2.0)


def _dies_down(engine: Engine, f: Any, origin: Any, width: Any, args: Any) -> Any:
    """Steadily: the window would give a value for sin(x) too, and for one that is cut off."""
    widths = width * 2.0 ** np.arange(OCTAVES_BEYOND)[:, None]
    power = engine.add_up(partial(_squared, f), (origin, widths, *args), SAMPLES_BEYOND)
    power = np.moveaxis(np.asarray(power), -2, 0)
    is_cut_off = (power[2:] == 0) & (power[1:-1] > 1e-6 * power[:-2]) | (power[1:2] == 0)
    is_steady = (power[1:] <= 2 * power[:-1]).all(0) & ~is_cut_off.any(0)
    return is_steady & (power[-1] <= power[OCTAVES_BEYOND // 2] / 4)


def _columns(sums: Any) -> Iterator[Any]:
    """The even ones of the epsilon table. Each entry stands at the last sum that it uses."""
    older, newer = np.zeros_like(sums), sums
    for column in range(5):
        if column % 2 == 0:
            yield np.concatenate([np.full_like(sums[:column], np.nan), newer])
        older, newer = newer, older[1 : len(newer)] + 1 / np.diff(newer, axis=0)


def _limit_of(sums: Any, noise: Any) -> tuple[Any, Any]:
    """The best estimate, and its error. The sums are NaN after a member's last octave."""
    value, error = np.zeros_like(sums[0]), np.full(sums[0].shape, np.inf)
    steps = abs(np.diff(sums, axis=0, prepend=np.nan))
    for order, limits in enumerate(_columns(sums)):
        doubt = noise * 8.0**order
        for j in range(1, len(sums) - 1):
            later = abs(limits[j + 1 :] - limits[j]) - doubt[j + 1 :]
            own = (
                doubt[j + 1] + 2 * abs(limits[j + 1] - limits[j]) + np.fmax.reduce(later, initial=0)
            )
            # A series that grows has a limit in the table too.
            shrinks = order == 0 or steps[j + 1] < 0.9 * steps[j]
            is_better = shrinks & (own < error)
            value, error = np.where(is_better, limits[j], value), np.where(is_better, own, error)
    return value, error


def _by_octaves(
    engine: Engine, f: Any, origin: Any, side: int, args: Any, how: Settings
) -> Outcome:
    """From the origin to that side's infinity. The error is infinite unless the tail oscillates."""
    past_points = 2 * np.max(side * (np.array(how.table)[:, None] - origin), 0, initial=0)
    width = side * np.maximum(past_points, FIRST_WIDTH)
    total, noise, _, evaluations = engine.adapt(f, (origin, origin + width), args, how).on_host()
    windowed = how._replace(method=how.method._replace(has_window=True))
    sums: list[Any] = []
    noises: list[Any] = []
    is_active = np.ones(len(origin), bool)
    oscillates = np.zeros(total.shape, bool)
    while is_active.any() and len(sums) < MOST_OCTAVES:
        start, own, *rest = members_of((origin + width, width, *args), is_active)
        octave = engine.adapt(
            partial(_faded, f), (start, start + own), (start, own, _BOTH_WAYS, *rest), windowed
        ).on_host()
        is_resolved = np.isin(octave.status, [Status.CONVERGED, Status.ROUND_OFF]).all(-2)
        sums.append(np.full_like(total, np.nan))
        sums[-1][..., is_active] = np.where(is_resolved, octave.value[..., 1, :], np.nan)
        sums[-1] += total
        total[..., is_active] += np.where(is_resolved, octave.value[..., 0, :], np.nan)
        noise[..., is_active] += octave.error.max(-2)
        noises.append(noise.copy())
        evaluations[..., is_active] += octave.evaluations.sum(-2)
        oscillates[..., is_active] |= (octave.status == Status.SUBDIVISION_LIMIT).any(-2)
        is_active[is_active] = is_resolved.reshape(-1, len(start)).all(0)
        width = np.where(is_active, 2 * width, width)
    value, error = _limit_of(np.array(sums), np.array(noises))
    is_sound = oscillates.reshape(-1, len(origin)).any(0) & _dies_down(
        engine, f, origin, width / 4, args
    )
    return Outcome(value, np.where(is_sound, error, np.inf), None, evaluations)


def _half(engine: Engine, f: Any, origin: Any, side: int, args: Any, how: Settings) -> Outcome:
    """On the whole line, one side may not oscillate."""
    tight = how._replace(rtol=how.rtol / 64, atol=how.atol / 64)
    found = _by_octaves(engine, f, origin, side, args, tight)
    if not np.isfinite(found.error).all():
        plain = engine.adapt(f, (origin, np.array(side * np.inf)), args, tight).on_host()
        is_taken = np.isin(plain.status, [Status.CONVERGED, Status.ROUND_OFF])
        is_taken &= plain.error < found.error
        found.value[is_taken], found.error[is_taken] = plain.value[is_taken], plain.error[is_taken]
        found.evaluations[...] += plain.evaluations
    return found


def with_tails(
    engine: Engine, f: Any, a: Any, b: Any, args: Any, how: Settings, before: Outcome
) -> Outcome:
    """For members along one axis, each with an infinite limit, that the usual method gave up."""
    origin = np.where(np.isfinite(a), a, np.where(np.isfinite(b), b, 0))
    value, error = np.zeros_like(before.value), np.zeros_like(before.error)
    evaluations = before.evaluations.copy()
    with np.errstate(all="ignore"):
        for side in (-1, 1):
            sign = (b == side * np.inf) * 1 - (a == side * np.inf)
            if (chosen := sign != 0).any():
                start, *own = members_of((origin, *args), chosen)
                half = _half(engine, f, start, side, own, how)
                value[..., chosen] += sign[chosen] * half.value
                error[..., chosen] += half.error
                evaluations[..., chosen] += half.evaluations
    # No relative tolerance can be met by zero.
    is_met = error <= np.maximum(how.atol, how.rtol * abs(value))
    is_met |= (abs(value) <= 4 * error) & (error <= 2.0**-35 * abs(before.value))
    status = np.where(is_met, Status.CONVERGED, Status.ROUND_OFF).astype(np.int8)
    return Outcome(value, error, status, evaluations)
