"""The usual distributions of scipy.stats, with SciPy's formulas. SciPy picks the elements within
the support first, which needs their number. These compute all, and choose afterwards."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpunum._core import Value
from gpunum._ir.nodes import FLOAT64
from gpunum._ir.operations import ufunc_named
from gpunum._numpy import ufuncs
from gpunum._numpy.arguments import xp
from gpunum._numpy.offers import offered
from gpunum._numpy.ufuncs import cast, where
from gpunum._scipy.filters import require
from gpunum._trace.context import lift, number_of
from gpunum._trace.errors import ask

_INFRASTRUCTURE = "scipy.stats._distn_infrastructure"
_ROOT = math.sqrt(2 * math.pi)
Formula = Callable[..., Any]


def _special(name: str, *operands: object) -> Any:
    return ufuncs.apply(ufunc_named(name), *operands)


def _normal(x: Value) -> Value:
    return -(x**2) / 2 - math.log(_ROOT)


def _lognormal(x: Value, s: Value) -> Value:
    return -(xp.log(x) ** 2) / (2 * s**2) - xp.log(s * x * _ROOT)


def _gamma(x: Value, a: Value) -> Any:
    return _special("xlogy", a - 1.0, x) - x - _special("gammaln", a)


def _student(x: Value, df: Value) -> Value:
    """The difference of two `gammaln` would lose the constant's digits, so SciPy works it out."""
    require(not df.ndim and df.itemsize == 8, "an array of degrees of freedom")
    if (number := number_of(df)) == math.inf:
        return _normal(x)
    with np.errstate(all="ignore"):
        ratio = sys.modules["scipy.special"].poch(number / 2, 0.5)
        constant = float(np.log(ratio) - (np.log(number) + np.log(np.pi)) / 2)
    return constant - (number + 1) / 2 * xp.log1p(x * x / number)  # type: ignore[no-any-return]


def _cauchy(x: Value) -> Value:
    far = 2 * xp.log(abs(x)) + xp.log1p((1 / x) ** 2)
    return -math.log(math.pi) - where(abs(x) < 1, xp.log1p(x**2), far)


class _Distribution(NamedTuple):
    support: tuple[float, float]
    logpdf: Formula
    pdf: Formula | None = None
    cdf: Formula | None = None
    is_open: bool = False


_LINE, _HALF_LINE = (-math.inf, math.inf), (0, math.inf)
_DISTRIBUTIONS = {
    "norm_gen": _Distribution(
        _LINE, _normal, lambda x: xp.exp(-(x**2) / 2) / _ROOT, lambda x: _special("ndtr", x)
    ),
    "expon_gen": _Distribution(
        _HALF_LINE, lambda x: -x, cdf=lambda x: -_special("special.expm1", -x)
    ),
    "lognorm_gen": _Distribution(
        _HALF_LINE, _lognormal, cdf=lambda x, s: _special("ndtr", xp.log(x) / s), is_open=True
    ),
    "gamma_gen": _Distribution(_HALF_LINE, _gamma),
    "t_gen": _Distribution(_LINE, _student),
    "cauchy_gen": _Distribution(
        _LINE, _cauchy, lambda x: 1 / math.pi / (1 + x * x), lambda x: xp.arctan2(1, -x) / math.pi
    ),
    "uniform_gen": _Distribution((0, 1), lambda x: 0.0, lambda x: 1.0, lambda x: x),
}


def _name_of(distribution: Any, support: tuple[float, float] | None = None) -> str:
    """Or nothing, if it is not as SciPy makes it."""
    kind, own = type(distribution), vars(distribution)
    is_usual = kind.__module__.startswith("scipy.stats.") and own["badvalue"] != own["badvalue"]
    return kind.__name__ if is_usual and support in (None, (own["a"], own["b"])) else ""


def _parameters(distribution: Any, x: Value, args: Any, kwds: Any) -> list[Value]:
    """Its shapes, its location and its scale."""
    shapes, *others = ask(distribution._parse_args, *args, **kwds)
    values = [
        lift(cast(y, y.dtype) if (y := lift(each))._is_weak else y) for each in (*shapes, *others)
    ]
    is_real = (
        all(y.dtype.kind in "iuf" and y.itemsize >= 4 for y in values) and x.dtype.kind in "iuf"
    )
    require(is_real, "such parameters")
    return values


@offered(_INFRASTRUCTURE, "rv_continuous.pdf rv_continuous.logpdf rv_continuous.cdf")
def _continuous(name: str, self: Any, x: Value, *args: Any, **kwds: Any) -> Value:
    known = _DISTRIBUTIONS.get(_name_of(self))
    require(
        known and _name_of(self, known.support) and (known.cdf or name != "cdf"), "this function"
    )
    assert known
    *shapes, loc, scale = _parameters(self, x, args, kwds)
    z, (low, high), is_valid = cast((x - loc) / scale, FLOAT64), known.support, scale > 0
    for each in shapes:
        is_valid = is_valid & (each > 0)
    is_open = known.is_open or name == "cdf"
    is_inside = (z > low) & (z < high) if is_open else (z >= low) & (z <= high)
    if name == "logpdf":
        found = where(is_inside, known.logpdf(z, *shapes) - xp.log(scale), -math.inf)
    elif known.cdf and name == "cdf":
        found = where(is_inside, known.cdf(z, *shapes), cast(z >= high, FLOAT64))
    else:
        density = known.pdf(z, *shapes) if known.pdf else xp.exp(known.logpdf(z, *shapes))
        found = where(is_inside, cast(density, FLOAT64) / scale, 0.0)
    return where(is_valid & (z == z), found, math.nan)._copy(FLOAT64, None, True)


@offered(_INFRASTRUCTURE, "rv_discrete.logpmf")
def _discrete(self: Any, k: Value, *args: Any, **kwds: Any) -> Value:
    require(_name_of(self, _HALF_LINE) == "poisson_gen", "this distribution")
    mu, loc, _ = _parameters(self, k, args, kwds)
    k = k - loc
    found = _special("xlogy", k, mu) - _special("gammaln", k + 1) - mu
    found = where((k >= 0) & (xp.floor(k) == k), cast(found, FLOAT64), -math.inf)
    return where((mu >= 0) & (k == k), found, math.nan)._copy(FLOAT64, None, True)
