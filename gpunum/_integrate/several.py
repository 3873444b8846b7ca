"""`integrate_nd`: integrals in several dimensions."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gpunum import _core
from gpunum._integrate import lattice, rules
from gpunum._integrate.cube import OnCube, takes_args
from gpunum._integrate.engine import Settings
from gpunum._integrate.parts import Outcome, batch_shape, home_of, members_of, retry
from gpunum._integrate.program import Method
from gpunum._integrate.regions import by_regions
from gpunum._integrate.solve import (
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


def _methods(name: str, how: Settings) -> list[str]:
    """In the order in which they are tried."""
    dimensions = how.method.dimensions
    if name != "auto":
        return [name]
    if dimensions > 8:
        return ["qmc"]
    if how.limit < 2 * rules.first_evaluations(dimensions):
        return ["qmc"]
    return ["qmc", "adaptive"] if dimensions > 5 and how.rtol >= 1e-4 else ["adaptive", "qmc"]


def _by_methods(
    name: str, how: Settings, seed: Any, engine: Engine, cube: OnCube, args: Any, count: int
) -> Outcome:
    how = how._replace(
        limit=how.limit or (DEFAULT_EVALUATIONS if engine.is_traced else DEFAULT_CALLS)
    )
    names = _methods(name, how)
    how = how._replace(limit=how.limit // len(names))
    known = {
        "adaptive": partial(by_regions, engine, cube, how=how),
        "qmc": partial(lattice.by_lattice, engine, cube, how=how, seed=seed),
    }
    outcome = known[names[0]](args, count)
    for other in names[1:]:
        retry(outcome, args, known[other], adds=True)
    return outcome


def _by_kinds(method: Callable[[Any, int], Outcome], args: Any, ends: int, count: int) -> Outcome:
    """An infinite limit changes the formula, so the members go in groups that have the same ones.
    The arguments start with so many limits."""
    places = [n for n, x in enumerate(args[:ends]) if is_array(x) and np.isinf(x).any()]
    if not places:
        return method(args, count)
    infinities = np.array([np.where(np.isinf(args[n]), args[n], 0) for n in places]).T
    kinds, groups = np.unique(infinities, axis=0, return_inverse=True)
    parts = []
    for group, kind in enumerate(kinds):
        own = list(members_of(args, groups == group))
        size = len(own[places[0]])
        for place, limit in zip(places, kind.tolist(), strict=True):
            own[place] = limit or own[place]
        found = method(own, size if any(map(is_array, own)) else 1)
        parts.append([np.broadcast_to(x, (*x.shape[:-1], size)) for x in found])
    order = np.argsort(np.argsort(groups, kind="stable"))
    return Outcome(*(np.concatenate(each, -1)[..., order] for each in zip(*parts, strict=True)))


def _over_cube(by_methods: Any, cube: OnCube, engine: Engine, operands: Any) -> Outcome:
    home, shape = home_of(operands), batch_shape(operands)
    if home and engine.device not in (None, "auto", home, home.partition(":")[0]):
        raise ValueError(
            f"integrate_nd: an array is on {home!r}, but device={engine.device!r} was asked for; "
            "drop device=, or move the array with gn.to_device"
        )
    engine.device = home or engine.device
    args, count = members_of(operands, np.ones(shape, bool)), math.prod(shape)
    outcome = _by_kinds(partial(by_methods, engine, cube), args, cube.functions.count(None), count)
    if not engine.is_traced:  # between equal limits, zero is certain
        is_empty = np.broadcast_to(cube.is_empty(args), outcome.status.shape)
        outcome.status[is_empty] = outcome.error[is_empty] = outcome.value[is_empty] = 0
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
    numbers = [x if x.ndim else float(x) for x in ends if not callable(x)]
    cube = OnCube(engine.prepared(f, len(ends) // 2), functions)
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
    on_cube = partial(_over_cube, partial(_by_methods, method, how, seed))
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
