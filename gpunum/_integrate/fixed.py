"""The fixed rules. Each is a formula of a point's index, with a sum after it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum._graph.nodes import FLOAT64, INT64
from gpunum._integrate import program
from gpunum._integrate.result import IntegrationStatus
from gpunum._trace.call import record
from gpunum._trace.ufuncs import multiply_add, where

if TYPE_CHECKING:
    from gpunum._integrate.integrand import Integrand
    from gpunum._types import Device

RULES = ("left", "midpoint", "trapezoid", "simpson")
MAX_SLICES = 2**52  # an index must be exact as a float64


def _term(rule: str, integrand: Integrand, n: int, start: Any, step: Any, b: Any) -> Any:
    i = integrand.first_variable(INT64)
    x = multiply_add(FLOAT64, i, integrand.variable(step, False), integrand.variable(start, False))
    if rule in ("left", "midpoint"):
        return integrand.at(x, False)
    is_last = i == n
    y = integrand.at(where(is_last, integrand.variable(b, False), x), False)  # never beyond b
    inside = 2.0 if rule == "trapezoid" else where((i & 1) == 1, 4.0, 2.0)
    return y * where(is_last | (i == 0), 1.0, inside)


def by_rule(rule: str, integrand: Integrand, a: Any, b: Any, n: int, device: Device | None) -> Any:
    """The values, errors, statuses and evaluations."""
    n += n % 2 if rule == "simpson" else 0
    divisor = {"trapezoid": 2, "simpson": 3}.get(rule, 1)
    points = n + (divisor > 1)
    with np.errstate(all="ignore"):
        step = (b - a) / n
        start = a + step / 2 if rule == "midpoint" else a
        recording = record(integrand.trace, _term, rule, integrand, n, start, step, b)
        value = program.add_up(recording, integrand.operands, points, device) * step / divisor
    finite, spoilt = np.int8(IntegrationStatus.FIXED_RULE), np.int8(IntegrationStatus.NON_FINITE)
    status = np.where(np.isfinite(value), finite, spoilt)
    error = np.full_like(value, math.nan) if value.ndim else np.float64(math.nan)
    return value, error, status, np.full_like(value, points, INT64)
