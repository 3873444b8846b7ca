"""`integrate`: one integral or a batch, right or flagged."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gpunum import _core
from gpunum._copy import to_host
from gpunum._integrate import fixed
from gpunum._integrate.adaptive import FIRST_SAMPLES, adaptively
from gpunum._integrate.engine import Settings
from gpunum._integrate.program import Method
from gpunum._integrate.solve import check_call, check_operands, checked_count, checked_limit, solve
from gpunum._ir.nodes import FLOAT32, FLOAT64

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import ArrayLike, DTypeLike

    from gpunum._integrate.engine import Engine
    from gpunum._integrate.parts import Outcome
    from gpunum._integrate.result import Integral
    from gpunum._ir.nodes import DType
    from gpunum._types import Device

DEFAULT_LIMIT = 2000
MAX_LIMIT = 1_000_000
MAX_POINTS = 100_000
_USUAL = Settings(1e-8, 0.0, DEFAULT_LIMIT, (), Method(False, False, FIRST_SAMPLES, 0))


def _break_points(given: Any) -> Any:
    points = to_host(given)
    _core.check_plain(points)
    points = points.astype(FLOAT64)
    if points.ndim > 1 or points.size > MAX_POINTS or not np.isfinite(points).all():
        raise ValueError(
            f"integrate: points must be a flat sequence of at most {MAX_POINTS:,} finite numbers, "
            "which the whole batch shares"
        )
    return np.unique(points)


def _settings(rtol: Any, atol: float, points: Any, limit: Any, single: bool) -> Settings:
    if rtol is None and points is None and limit is None and not (atol or single):
        return _USUAL
    breaks = () if points is None else _break_points(points)
    return Settings(
        (1e-4 if single else 1e-8) if rtol is None else float(rtol),
        float(atol),
        DEFAULT_LIMIT if limit is None else checked_count("integrate: limit", limit, 0, MAX_LIMIT),
        breaks,
        Method(single, False, FIRST_SAMPLES, len(breaks)),
    )


def _in_precision(f: Callable[..., Any], dtype: DType, *given: Any) -> Any:
    is_float = [
        issubclass(type(x), _core.Value | np.floating) and x.dtype.kind == "f" for x in given
    ]
    x, *args = (
        x.astype(dtype) if casts and x.dtype != dtype else x
        for x, casts in zip(given, is_float, strict=True)
    )
    return f(x.astype(dtype) if type(x) is np.ndarray else x, *args)


def _along_a_line(
    f: Any, dtype: DType, rule: str, how: Any, engine: Engine, operands: list[Any]
) -> Outcome:
    """`how` has the adaptive method's settings, or a fixed rule's slices."""
    a, b, args = checked_limit(operands[0]), checked_limit(operands[1]), operands[2:]
    f = engine.prepared(f, 1)
    if args or dtype is not FLOAT64:
        f = partial(_in_precision, f, dtype)
    if rule == "adaptive":
        return adaptively(engine, f, a, b, args, how)
    return fixed.by_rule(rule, engine, f, a, b, args, how)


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

    `f` is traced as by `fuse`, for one point, or else called on the CPU. It may return a complex
    number, or a tuple. `a`, `b` and the arrays in `args` broadcast to a batch.
    The result has `value`, `error`, `converged`, `status` and `evaluations`, and one
    IntegrationWarning counts the failures. docs/integrate.md has the method and its limits.

    Args:
        rtol, atol: The error must be within the larger of `atol` and `rtol * abs(value)`. `rtol` is
            1e-8 by default, or 1e-4 in float32.
        points: Where `f` jumps, peaks or is singular. Like the limits, they are never evaluated.
        limit: The most subdivisions of one integral; 2,000 by default.
        method: "adaptive"; or the fixed rule "left", "midpoint", "trapezoid" or "simpson", with `n`
            slices. A fixed rule estimates nothing: `error` is NaN, and `converged` is False.
        dtype: Of `x` and of float arrays in `args`. Sums are always in float64.

    >>> value, error = gn.integrate(lambda x: np.exp(-x * x), -np.inf, np.inf)
    >>> round(value**2, 12)
    np.float64(3.14159265359)
    >>> gn.integrate(lambda x, n: x**n, 0, 1, args=(np.arange(3),)).value
    array([1.        , 0.5       , 0.33333333])
    """
    check_call("integrate", f, rtol, atol)
    precision = _precision(dtype)
    if method == "adaptive":
        if n is not None:
            raise ValueError(f"integrate: n is for a fixed rule; give a method of {fixed.RULES}")
        how: Any = _settings(rtol, atol, points, limit, precision is FLOAT32)
    elif method not in fixed.RULES:
        raise ValueError(
            f"integrate: method must be 'adaptive' or of {fixed.RULES}, not {method!r}"
        )
    elif n is None or points is not None or limit is not None:
        raise ValueError(f"integrate: method={method!r} needs n=, and takes no points= or limit=")
    else:
        how = checked_count("integrate: n", n, 1, fixed.MAX_SLICES)
    given = (a, b, *args) if isinstance(args, tuple) else (a, b, args)
    check_operands(given)
    if _core.any_dask(given):
        from gpunum._dask import integrals

        f = integrals.frozen(f, 1, given[2:], partial(_in_precision, f, precision))
        return integrals.split(
            "integrate", partial(_along_a_line, f, precision, method, how), given, device
        )
    return solve("integrate", partial(_along_a_line, f, precision, method, how), given, device)
