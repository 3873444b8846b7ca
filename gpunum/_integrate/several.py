"""`integrate_nd`: integrals in several dimensions."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gpunum import _core
from gpunum._integrate import lattice, rules
from gpunum._integrate.cube import OnCube, takes_args
from gpunum._integrate.engine import Settings
from gpunum._integrate.parts import Outcome, batch_shape, home_of, members_of
from gpunum._integrate.program import Method
from gpunum._integrate.result import IntegrationStatus as Status
from gpunum._integrate.solve import (
    asked_device,
    check_call,
    check_operands,
    checked_count,
    checked_limit,
    solve,
)
from gpunum._trace.containers import is_array

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from numpy.typing import ArrayLike

    from gpunum._integrate.engine import Engine
    from gpunum._integrate.result import Integral
    from gpunum._types import Device

    Limit = ArrayLike | Callable[..., Any]

METHODS = ("auto", "adaptive", "qmc")
DEFAULT_RTOL = {1: 1e-8, 2: 1e-8, 3: 1e-6, 4: 1e-4, 5: 1e-4}  # and else 1e-3
DEFAULT_EVALUATIONS = 1 << 28
DEFAULT_CALLS = 1 << 23  # for an integrand that is not traced
EASY_EVALUATIONS = 1 << 20
HARD_SAMPLES = 1 << 26


def _retry(outcome: Outcome, args: Any, method: Callable[[Any, int], Outcome], adds: bool) -> None:
    """Gives the members that have not converged to another method, and keeps what is better."""
    count = outcome.status.shape[-1]
    chosen = (outcome.status != Status.CONVERGED).reshape(-1, count).any(0)
    if chosen.any():
        before = Outcome(*(each[..., chosen] for each in outcome))
        after = method(members_of(args, chosen), int(chosen.sum()))
        # A rule's nodes come far nearer to a pole, or into a corner, than a lattice's points.
        is_better = (after.error < before.error) & (before.status == Status.SUBDIVISION_LIMIT)
        outcome.put(chosen, after, is_better | (not adds))
        outcome.evaluations[..., chosen] = after.evaluations + adds * before.evaluations


def _by_cubature(engine: Engine, f: Any, args: Any, count: int, how: Settings) -> Outcome:
    """Nothing tells beforehand how hard it is. So "auto" takes it for easy, and then for hard."""
    rule = rules.rule_for(how.method.dimensions)
    first = rule.nodes * rule.first_regions
    if how.limit < first:
        raise ValueError(
            f"integrate_nd: method='adaptive' needs max_evaluations of {first:,} at least here"
        )

    def run(limit: int, samples: int, args: Any, count: int) -> Outcome:
        method = Method(False, False, samples, len(rule.table), how.method.dimensions, *rule[1:])
        found = engine.adapt(
            f, (), args, how._replace(limit=limit, table=rule.table, method=method)
        )
        if not any(map(is_array, args)):
            return Outcome(*(np.array(each)[..., None] for each in found))
        return found

    is_auto = asked_device(engine.device) == _core.device_code("auto")
    if not is_auto or how.limit <= EASY_EVALUATIONS:
        return run(how.limit, min(how.limit, HARD_SAMPLES), args, count)
    outcome = run(EASY_EVALUATIONS, 4 * first, args, count)
    _retry(outcome, args, partial(run, how.limit, HARD_SAMPLES), adds=False)
    return outcome


def _methods(name: str, how: Settings) -> list[str]:
    """In the order in which they are tried."""
    dimensions = how.method.dimensions
    if name != "auto":
        return [name]
    if dimensions > 8:
        return ["qmc"]
    rule = rules.rule_for(dimensions)
    if how.limit < 2 * rule.nodes * rule.first_regions:
        return ["qmc"]
    return ["qmc", "adaptive"] if dimensions > 5 and how.rtol >= 1e-4 else ["adaptive", "qmc"]


def _over_cube(
    name: str, how: Settings, seed: Any, f: Any, engine: Engine, operands: Any
) -> Outcome:
    home, shape = home_of(operands), batch_shape(operands)
    if home and engine.device not in (None, "auto", home, home.partition(":")[0]):
        raise ValueError(
            f"integrate_nd: an array is on {home!r}, but device={engine.device!r} was asked for; "
            "drop device=, or move the array with gn.to_device"
        )
    engine.device = home or engine.device
    args, count = members_of(operands, np.ones(shape, bool)), int(np.prod(shape))
    how = how._replace(
        limit=how.limit or (DEFAULT_EVALUATIONS if engine.is_traced else DEFAULT_CALLS)
    )
    names = _methods(name, how)
    how = how._replace(limit=how.limit // len(names))
    known = {
        "adaptive": partial(_by_cubature, engine, f, how=how),
        "qmc": partial(lattice.by_lattice, engine, f, how=how, seed=seed),
    }
    outcome = known[names[0]](args, count)
    for other in names[1:] if count else ():
        _retry(outcome, args, known[other], adds=True)
    return Outcome(*(x.reshape(x.shape[:-1] + shape) for x in outcome)).on(home)


def _within(f: Any, ends: list[Any], on_cube: Any, engine: Engine, operands: Any) -> Outcome:
    """The operands start with the limits that are no functions."""
    given = iter(operands)
    ends = [each if callable(each) else checked_limit(next(given)) for each in ends]
    args = list(given)

    def prepared(place: int, limit: Any) -> Any:
        earlier, own = place // 2, engine.prepared(limit, place // 2)
        if takes_args(limit, earlier, len(args)):
            return own
        return lambda *all_of_them: own(*all_of_them[:earlier])

    functions = tuple(prepared(n, end) if callable(end) else None for n, end in enumerate(ends))
    is_far = [not callable(x) and x.ndim > 0 and bool(np.any(np.isinf(x))) for x in ends]
    numbers = [x if x.ndim else float(x) for x in ends if not callable(x)]
    may_be_infinite = tuple(map(max, is_far[::2], is_far[1::2]))
    cube = OnCube(engine.prepared(f, len(ends) // 2), functions, may_be_infinite)
    args = [x.astype(float, copy=False) if is_array(x) and x.dtype.kind == "f" else x for x in args]
    outcome: Outcome = on_cube(cube, engine, [*numbers, *args])
    return outcome


def _ends(limits: Any, method: str) -> list[Any]:
    try:
        pairs = [(low, high) for low, high in limits]
    except (TypeError, ValueError):
        raise TypeError(
            "integrate_nd: limits must hold a (low, high) pair for each variable, outermost first"
        ) from None
    most = rules.MOST_DIMENSIONS if method == "adaptive" else lattice.MOST_DIMENSIONS
    if not 0 < len(pairs) <= most:
        raise ValueError(
            f"integrate_nd: method={method!r} takes 1 to {most} variables, not {len(pairs)}"
        )
    return [end for pair in pairs for end in pair]


def integrate_nd(
    f: Callable[..., Any],
    limits: Sequence[Sequence[Limit]],
    args: Any = (),
    rtol: float | None = None,
    atol: float = 0,
    method: Literal["auto", "adaptive", "qmc"] = "auto",
    max_evaluations: int | None = None,
    seed: int | None = 0,
    *,
    device: Device | None = None,
) -> Integral:
    """The integral of `f(x, y, ..., *args)`, with the result, batches and warning of `integrate`.

    Args:
        limits: A (low, high) pair for each variable, outermost first. Each end is a number, which
            may be infinite; an array, for a batch; or a function of earlier variables and `args`.
        rtol, atol: The error must be within the larger of `atol` and `rtol * abs(value)`. By
            default `rtol` is 1e-8 in two dimensions, 1e-6 in three, 1e-4 up to five, and else 1e-3.
        method: "adaptive" halves regions, in up to 10 dimensions. "qmc" is randomised quasi-Monte
            Carlo, in up to 100. "auto" chooses, and tries the other if the first stalls.
        max_evaluations: For one integral; 2**28 by default, or 2**23 if `f` cannot be traced.
        seed: For "qmc". The same seed gives the same result.

    >>> triangle = gn.integrate_nd(lambda x, y: x * y, [(0, 1), (0, lambda x: x)])
    >>> round(triangle.value, 12)
    np.float64(0.125)
    """
    check_call("integrate_nd", f, rtol, atol)
    if method not in METHODS:
        raise ValueError(f"integrate_nd: method must be one of {METHODS}, not {method!r}")
    ends = _ends(limits, method)
    limit = 0
    if max_evaluations is not None:
        is_whole = isinstance(max_evaluations, float) and max_evaluations % 1 == 0
        limit = checked_count(
            "integrate_nd: max_evaluations",
            int(max_evaluations) if is_whole else max_evaluations,
            lattice.FEWEST_EVALUATIONS,
            lattice.MOST_EVALUATIONS,
        )
    dimensions = len(ends) // 2
    rtol = DEFAULT_RTOL.get(dimensions, 1e-3) if rtol is None else float(rtol)
    how = Settings(rtol, float(atol), limit, (), Method(False, False, 0, 0, dimensions))
    given = (*(x for x in ends if not callable(x)), *(args if isinstance(args, tuple) else (args,)))
    check_operands(given)
    on_cube = partial(_over_cube, method, how, seed)
    if not _core.any_dask(given):
        return solve("integrate_nd", partial(_within, f, ends, on_cube), given, device)
    from gpunum._dask import integrals

    args = given[sum(not callable(each) for each in ends) :]
    f = integrals.frozen(f, dimensions, args)
    ends = [
        integrals.frozen(end, n // 2, args if takes_args(end, n // 2, len(args)) else None)
        if callable(end)
        else None
        for n, end in enumerate(ends)
    ]
    return integrals.split("integrate_nd", partial(_within, f, ends, on_cube), given, device)
