"""Reductions that are written in the built-in ones: those of complex numbers, and those with
`where=` or `initial=`."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gpunum import _core
from gpunum._ir.nodes import BOOL, FLOAT64, Pairs, part_dtype
from gpunum._numpy import views, writes
from gpunum._numpy.ufuncs import cast, paired, where
from gpunum._passes.short_sums import LONGEST
from gpunum._trace.context import current, lift, refuse_if
from gpunum._trace.kinds import EAGER

COMPLEX128 = np.dtype(np.complex128)
_IDENTITIES = {"sum": 0, "prod": 1, "any": False, "all": True, "count_nonzero": False}
_JOINS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}
_JOINS |= {"nansum": np.add, "nanmin": np.fmin, "nanmax": np.fmax}


class Along(NamedTuple):
    """A reduction's options."""

    axis: Any = None
    dtype: Any = None
    keepdims: bool = False
    ddof: float = 0

    def axes(self, a: Any) -> tuple[int, ...]:
        is_all = self.axis is None or (not a.ndim and self.axis in (0, -1))
        return tuple(range(a.ndim)) if is_all else normalize_axis_tuple(self.axis, a.ndim)

    def length(self, a: Any) -> int:
        return math.prod(a.shape[each] for each in self.axes(a))

    def reduce(self, name: str, a: Any, dtype: Any = None) -> Any:
        return _core.reduce(name, a, self.axis, dtype, None, self.keepdims, self.ddof, None)

    @property
    def kept(self) -> Along:
        return self._replace(keepdims=True)


def widened(name: str, a: Any, dtype: Any, out: Any) -> Any:
    """NumPy keeps the running result in `out`, so integers are combined as its floats."""
    is_running = name.removeprefix("nan") in _JOINS and dtype is None and out is not None
    if is_running and a.dtype.kind in "biu" and out.dtype.kind in "fc":
        return cast(a, np.result_type(a.dtype, part_dtype(out.dtype)))
    return a


def _complex_total(name: str, z: Any, along: Along) -> Any:
    """One pass takes both parts, except where the sum is short enough to be written out."""
    trace, axes = current(), along.axes(z)
    if along.length(z) <= LONGEST or not (trace.has_segments or trace.mode == EAGER):
        return paired(along.reduce(name, z.real), along.reduce(name, z.imag), z.dtype)
    pairs = trace.add(Pairs(), part_dtype(z.dtype), (*z.shape, 2), (z,), (*z._order, z.ndim))
    totals = along._replace(axis=axes).reduce(name, pairs)
    return paired(totals[..., 0], totals[..., 1], z.dtype)


def _complex_product(z: Any, along: Along) -> Any:
    """Pairwise, by halving each axis."""
    dtype, axes = z.dtype, along.axes(z)
    if not along.length(z):
        return cast(along.reduce("all", z), dtype)
    z = cast(z, COMPLEX128)
    for axis in axes:
        z, odd_ones = np.moveaxis(z, axis, 0), []
        while len(z) > 1:
            odd_ones += [z[-1:]] * (len(z) % 2)
            z = z[: len(z) // 2] * z[len(z) // 2 : len(z) // 2 * 2]
        z = np.moveaxis(math.prod(odd_ones, start=z), 0, axis)
    return cast(z if along.keepdims else np.squeeze(z, axes), dtype)


def _complex_extreme(name: str, z: Any, along: Along) -> Any:
    """The real part decides, and then the imaginary one. A NaN in either comes first."""
    end = name[-3:]
    worst = math.inf if end == "min" else -math.inf
    has_nan = np.isnan(z)
    is_best = z.real == along.kept.reduce(end, z.real)
    is_best &= z.imag == along.kept.reduce(end, where(is_best, z.imag, worst))
    is_best = where(along.kept.reduce("any", has_nan), has_nan, is_best)
    if name.startswith("arg"):
        return along.reduce("argmax", is_best)
    real, imag = (along.reduce(end, where(is_best, part, worst)) for part in (z.real, z.imag))
    return paired(real, imag, z.dtype)


def _without_nan(name: str, z: Any, along: Along) -> Any:
    is_number = ~np.isnan(z)
    if not name.endswith(("min", "max")):
        return masked(name, z, is_number, along, is_nan_if_few=True)
    worst = complex(math.inf, math.inf) if name.endswith("min") else complex(-math.inf, -math.inf)
    best, has_any = along.reduce(name, where(is_number, z, worst)), along.reduce("any", is_number)
    if name.startswith("arg"):
        refuse_if(~has_any, "All-NaN slice encountered")
        return best
    return where(has_any, best, math.nan)


def of_complex(name: str, z: Any, along: Along) -> Any:
    """Also for real numbers with a complex `dtype`."""
    if name.startswith("nan"):
        return _without_nan(name[3:], z, along)
    if name in ("any", "all", "count_nonzero"):
        return along.reduce(name, cast(z, BOOL))
    if name in ("var", "std"):
        return masked(name, z, True, along)
    z = z if along.dtype is None else cast(z, along.dtype)
    if z.dtype.kind != "c":
        return along.reduce(name, z, along.dtype)
    if name in ("sum", "mean"):
        return _complex_total(name, z, along)
    return _complex_product(z, along) if name == "prod" else _complex_extreme(name, z, along)


def _divided(total: Any, count: Any) -> Any:
    if total.dtype.kind == "c":
        return paired(total.real / count, total.imag / count, total.dtype)
    return total / count


def _moment(name: str, a: Any, mask: Any, along: Along, is_nan_if_few: bool) -> Any:
    wide = COMPLEX128 if a.dtype.kind == "c" else FLOAT64
    own = FLOAT64 if a.dtype.kind in "biu" else a.dtype if name == "mean" else part_dtype(a.dtype)
    first = (along if name == "mean" else along.kept)._replace(ddof=0)
    count = along.length(a) if mask is True else first.reduce("count_nonzero", mask)
    result = _divided(first.reduce("sum", _chosen(mask, a, 0), wide), count)
    if name != "mean":
        gap = a - result
        square = gap.real**2 + gap.imag**2 if wide == COMPLEX128 else gap**2
        total = along._replace(ddof=0).reduce("sum", _chosen(mask, square, 0))
        freedom = np.maximum(count - along.ddof, 0)
        freedom = views.reshape(freedom, total.shape) if np.ndim(freedom) else freedom
        result = where(freedom > 0, total / freedom, math.nan) if is_nan_if_few else total / freedom
    return cast(np.sqrt(result) if name == "std" else result, along.dtype or own)


def _chosen(mask: Any, a: Any, otherwise: Any) -> Any:
    return a if mask is True else where(mask, a, writes.assigned(otherwise, a.dtype))


def masked(
    name: str, a: Any, mask: Any, along: Along, initial: Any = None, is_nan_if_few: bool = False
) -> Any:
    """`mask` may be True."""
    a = lift(a)
    if mask is not True:
        views.check_cast(lift(mask).dtype, BOOL, "safe")
        mask = views.broadcast_to(mask, a.shape)
    plain = name.removeprefix("nan")
    if plain in ("mean", "var", "std"):
        mask = mask if plain == name else mask & ~np.isnan(a)
        return _moment(plain, a, mask, along, is_nan_if_few or plain != name)
    if plain in _IDENTITIES:
        result = along.reduce(name, _chosen(mask, a, _IDENTITIES[plain]), along.dtype)
    elif initial is None:
        raise ValueError(
            f"reduction operation '{_JOINS[name].__name__}' does not have an identity, so to use a "
            "where mask one has to specify 'initial'"
        )
    elif along.length(a):
        result = along.reduce(name, _chosen(mask, a, initial))
    else:
        result = _chosen(along.reduce("any", a), cast(0, a.dtype), initial)
    if initial is None:
        return result
    initial = writes.assigned(initial, result.dtype)
    if plain == name or plain == "sum" or result.dtype.kind != "c":
        return _JOINS[name](result, initial)
    return where(np.isnan(result), initial, _JOINS[plain](result, initial))


def extreme(end: str, a: Any, mask: Any) -> Any:
    """The "min" or "max" of the real numbers that the mask picks; junk if it picks none."""
    if a.dtype.kind in "iu":
        ends: tuple[Any, Any] = np.iinfo(a.dtype).min, np.iinfo(a.dtype).max
    else:
        ends = (False, True) if a.dtype == BOOL else (-math.inf, math.inf)
    return Along().reduce(end, _chosen(mask, a, ends[end == "min"]))
