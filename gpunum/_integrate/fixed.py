"""The fixed rules. Each is a formula of a point's index, with a sum after it."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._integrate.parts import Outcome, for_each
from gpunum._integrate.result import IntegrationStatus
from gpunum._ir.nodes import FLOAT64, INT64
from gpunum._numpy.ufuncs import multiply_add

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from gpunum._integrate.engine import Engine

RULES = ("left", "midpoint", "trapezoid", "simpson")
MAX_SLICES = 2**52  # an index must be exact as a float64


def _term(rule: str, f: Any, n: int, i: Any, step: Any, start: Any, b: Any, *args: Any) -> Any:
    x = multiply_add(FLOAT64, i, step, start) if isinstance(i, _core.Value) else i * step + start
    if rule in ("left", "midpoint"):
        return f(x, *args)
    is_last = i == n
    inside = 2.0 if rule == "trapezoid" else np.where((i & 1) == 1, 4.0, 2.0)
    weight = np.where(is_last | (i == 0), 1.0, inside)
    return for_each(f(np.where(is_last, b, x), *args), lambda y: y * weight)  # never beyond b


def by_rule(
    rule: str, engine: Engine, f: Callable[..., Any], a: Any, b: Any, args: Sequence[Any], n: int
) -> Outcome:
    if np.any(np.isinf(a)) or np.any(np.isinf(b)):
        raise ValueError("integrate: a fixed rule needs finite limits; use method='adaptive'")
    a, b = (each if each.ndim else float(each) for each in (a, b))
    n += n % 2 if rule == "simpson" else 0
    divisor = {"trapezoid": 2, "simpson": 3}.get(rule, 1)
    points = n + (divisor > 1)
    with np.errstate(all="ignore"):
        step = (b - a) / n
        start = a + step / 2 if rule == "midpoint" else a
        operands = (step, start, b if divisor > 1 else None, *args)
        value = engine.add_up(partial(_term, rule, f, n), operands, points) * step / divisor
    finite, spoilt = np.int8(IntegrationStatus.FIXED_RULE), np.int8(IntegrationStatus.NON_FINITE)
    status = np.where(np.isfinite(value), finite, spoilt)
    error = np.full_like(value, math.nan, FLOAT64) if value.ndim else np.float64(math.nan)
    return Outcome(value, error, status, np.full_like(value, points, INT64))
