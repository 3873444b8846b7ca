"""`integrate`: one integral or a batch, right or flagged."""

from __future__ import annotations

import math
import operator
import warnings
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gpunum import _core
from gpunum._graph.nodes import FLOAT32, FLOAT64
from gpunum._integrate import fixed, program
from gpunum._integrate.integrand import Integrand
from gpunum._integrate.result import Integral, IntegrationWarning, complaint, integral
from gpunum._trace.containers import as_operand

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import ArrayLike, DTypeLike

    from gpunum._types import Device

DEFAULT_LIMIT = 2000
MAX_LIMIT = 1_000_000
MAX_POINTS = 100_000


def _limit(given: Any, finite: bool) -> Any:
    """A limit of integration as a float, or as an array of float64."""
    if type(given) is float or type(given) is int:
        limit: Any = float(given)
        size = abs(limit)
    else:
        limit = _core.as_array(given)
        limit = limit.astype(FLOAT64, copy=False) if limit.ndim else float(limit)
        size = max(abs(np.min(limit)), abs(np.max(limit))) if np.size(limit) else 0
    if math.isnan(size):
        raise ValueError("integrate: a limit is NaN")
    if finite and math.isinf(size):
        raise ValueError("integrate: a fixed rule needs finite limits; use method='adaptive'")
    return limit


def _count(name: str, given: Any, least: int, most: int) -> int:
    try:
        count = operator.index(given)
    except TypeError:
        raise TypeError(f"integrate: {name} must be an integer, not {given!r}") from None
    if not least <= count <= most:
        raise ValueError(f"integrate: {name} must be from {least} to {most:,}, not {count:,}")
    return count


def _break_points(given: Any) -> Any:
    points = _core.to_host(given).astype(FLOAT64)
    if points.ndim > 1 or points.size > MAX_POINTS or not np.isfinite(points).all():
        raise ValueError(
            f"integrate: points must be a flat sequence of at most {MAX_POINTS:,} finite numbers, "
            "which the whole batch shares"
        )
    return np.unique(points)


def _adaptively(
    integrand: Integrand,
    a: Any,
    b: Any,
    rtol: Any,
    atol: float,
    points: Any,
    limit: Any,
    device: Device | None,
) -> Any:
    single = integrand.dtype is FLOAT32
    breaks = () if points is None else _break_points(points)
    settings = program.Settings(
        (1e-4 if single else 1e-8) if rtol is None else float(rtol),
        float(atol),
        DEFAULT_LIMIT if limit is None else _count("limit", limit, 0, MAX_LIMIT),
        breaks,
        single,
    )
    recording = integrand.record()
    a, b = np.array(a) if type(a) is float else a, np.array(b) if type(b) is float else b
    return program.adapt(recording, [a, b, *integrand.operands], settings, device)


def _precision(dtype: Any) -> np.dtype[Any]:
    if dtype is np.float64 or np.dtype(dtype) == FLOAT64:
        return FLOAT64
    if np.dtype(dtype) != FLOAT32:
        raise TypeError(f"integrate: dtype must be float32 or float64, not {np.dtype(dtype)}")
    return FLOAT32


def integrate(
    f: Callable[..., Any],
    a: ArrayLike,
    b: ArrayLike,
    args: Any = (),
    *,
    rtol: float | None = None,
    atol: float = 0,
    points: ArrayLike | None = None,
    limit: int | None = None,
    method: Literal["adaptive", "left", "midpoint", "trapezoid", "simpson"] = "adaptive",
    n: int | None = None,
    dtype: DTypeLike = np.float64,
    device: Device | None = None,
) -> Integral:
    """The integral of `f(x, *args)` from `a` to `b`, which may be infinite or reversed.

    `f` is traced as by `fuse`, for one point. `a`, `b` and the arrays in `args` broadcast to a
    batch. The result has `value`, `error`, `converged`, `status` and `evaluations`, and one
    IntegrationWarning counts the failures. docs/integrate.md has the method and its limits.

    Args:
        rtol, atol: The error must be within the larger of `atol` and `rtol * abs(value)`. `rtol` is
            1e-8 by default, or 1e-4 in float32.
        points: Where `f` jumps, peaks or is singular. Like the limits, they are never evaluated.
        limit: The most subdivisions of one integral; 2,000 by default.
        method: "adaptive"; or the fixed rule "left", "midpoint", "trapezoid" or "simpson", with `n`
            slices. A fixed rule estimates nothing: `error` is NaN, and `converged` is False.
        dtype: Of `x` and of float arrays in `args`. Sums and results are always float64.

    >>> value, error = gn.integrate(lambda x: np.exp(-x * x), -np.inf, np.inf)
    >>> round(value**2, 12)
    np.float64(3.14159265359)
    >>> gn.integrate(lambda x, n: x**n, 0, 1, args=(np.arange(3),)).value
    array([1.        , 0.5       , 0.33333333])
    """
    if not callable(f):
        raise TypeError(f"integrate: f must be a function, not {f!r}")
    if not (0 <= atol < math.inf and (rtol is None or 0 <= rtol < math.inf)):
        raise ValueError(f"integrate: rtol={rtol} and atol={atol} must be finite and not negative")
    given = args if isinstance(args, tuple) else (args,)
    if _core.any_dask((a, b, given)):
        from gpunum._dask import integrals

        how: dict[str, Any] = {"limit": limit, "method": method, "n": n, "dtype": dtype}
        # The chunks run later, when `f` and `points` may have changed.
        frozen, batch = integrals.freeze(f, given, _precision(dtype))
        points = None if points is None else _break_points(points)
        one_chunk = partial(integrate, frozen, rtol=rtol, atol=atol, points=points, **how)
        return integrals.split(one_chunk, (a, b, *batch), device)
    integrand = Integrand(f, [as_operand(each) for each in given], _precision(dtype))
    if method == "adaptive":
        if n is not None:
            raise ValueError(f"integrate: n is for a fixed rule; give a method of {fixed.RULES}")
        parts = _adaptively(
            integrand, _limit(a, False), _limit(b, False), rtol, atol, points, limit, device
        )
    elif method not in fixed.RULES:
        raise ValueError(
            f"integrate: method must be 'adaptive' or of {fixed.RULES}, not {method!r}"
        )
    elif n is None or points is not None or limit is not None:
        raise ValueError(f"integrate: method={method!r} needs n=, and takes no points= or limit=")
    else:
        slices = _count("n", n, 1, fixed.MAX_SLICES)
        parts = fixed.by_rule(method, integrand, _limit(a, True), _limit(b, True), slices, device)
    result = integral(*parts)
    if text := complaint(result):
        warnings.warn(text, IntegrationWarning, stacklevel=2)
    return result
