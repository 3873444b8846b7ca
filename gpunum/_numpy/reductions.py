"""Reductions, from NumPy's functions to the nodes that record them. Those of complex numbers, and
those with `where=` or `initial=`, are written in the built-in ones."""

from __future__ import annotations

import math
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpunum import _core
from gpunum._core import Value
from gpunum._ir.index_maps import Shape
from gpunum._ir.nodes import BOOL, FLOAT64, DType, Pairs, Reduce, part_dtype
from gpunum._numpy import bounds, views, writes
from gpunum._numpy.arguments import Axes, Operand, Out, xp
from gpunum._numpy.registry import rule
from gpunum._numpy.ufuncs import cast, paired, where
from gpunum._passes.short_sums import LONGEST
from gpunum._reduce import ddof_of
from gpunum._trace.context import (
    can_hand_over,
    current,
    is_exact_about_errors,
    lift,
    refuse_if,
    unsupported,
)
from gpunum._trace.errors import ask
from gpunum._trace.kinds import EAGER

COMPLEX128 = np.dtype(np.complex128)
TOTALS = {"sum", "prod", "mean", "var", "std", "min", "max", "any", "all", "count_nonzero"}
TOTALS |= {"nansum", "nanmean", "nanvar", "nanstd"}
_OTHERS = {"nanmin", "nanmax", "argmin", "argmax", "nanargmin", "nanargmax", "minmax"}
_ARRAYS = (_core.Array, np.ndarray)
_IDENTITIES = {"sum": 0, "prod": 1, "any": False, "all": True, "count_nonzero": False}
_JOINS = {"sum": xp.add, "prod": xp.multiply, "min": xp.minimum, "max": xp.maximum}
_JOINS |= {"nansum": xp.add, "nanmin": xp.fmin, "nanmax": xp.fmax}


class Along(NamedTuple):
    """A reduction's options."""

    axis: Axes | None = None
    dtype: DType | None = None
    keepdims: bool = False
    ddof: float = 0

    def axes(self, a: Value) -> Shape:
        return views.axes_of(a, None if not a.ndim and self.axis in (0, -1) else self.axis)

    def length(self, a: Value) -> int:
        return math.prod(a.shape[each] for each in self.axes(a))

    def reduce(self, name: str, a: Value, dtype: DType | None = None) -> Value:
        return record(name, lift(a), self._replace(dtype=dtype))

    @property
    def kept(self) -> Along:
        return self._replace(keepdims=True)


def _check_out(name: str, own: DType, is_asked: bool, out: DType, has_initial: bool) -> None:
    """NumPy keeps its running result in `out`, so one of another kind changes more than the last
    rounding."""
    are_floats = own.kind == out.kind == "f"
    if has_initial:
        is_alike = out == own or are_floats
    elif name.endswith(("mean", "var", "std")):
        is_alike = out.kind in "fc" and (own.kind in "fc" or not is_asked)
    elif "arg" in name:
        is_alike = out.kind != "c" and np.can_cast(out, np.intp)
    else:
        is_total = name.endswith(("sum", "prod")) and not can_hand_over()
        is_alike = np.can_cast(own, out) or are_floats or is_total or name in ("any", "all")
    if not is_alike:
        raise unsupported(f"np.{name} of {own} with an out of {out}")


def _reduction(
    name: str,
    a: ArrayLike,
    axis: Axes | None = None,
    *,
    dtype: DType | None = None,
    out: Out | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
    ddof: float = 0,
    correction: float | None = None,
    mean: ArrayLike | None = None,
) -> object:
    """C runs it if it can, and otherwise gpunum/_array/jobs.py has it recorded."""
    is_moment = dtype is not None and dtype.kind != "c" and name.endswith(("var", "std", "nanmean"))
    # NumPy takes that to mean the real parts' mean. x[mask] is not compacted for its dtype.
    if is_moment and np.iscomplexobj(np.empty(0, a.dtype) if hasattr(a, "dtype") else a):
        raise unsupported(f"np.{name} of complex numbers with a real dtype")
    if name == "minmax" and (out is not None or initial is not None or where is not True):
        raise unsupported("np.minmax with out=, initial= or where=", "Use np.min and np.max.")
    if initial is not None and np.ndim(initial):
        raise unsupported(f"np.{name} with an array as initial=")
    if out is not None and isinstance(out, _ARRAYS) and isinstance(a, _ARRAYS):
        own = a.dtype if dtype is None else dtype
        _check_out(name, own, dtype is not None, out.dtype, initial is not None)
    ddof = ddof if correction is None else ddof_of(ddof, correction)
    if mean is not None:
        if (
            name not in ("var", "std")
            or out is not None
            or dtype is not None
            or not can_hand_over()
        ):
            raise unsupported(f"this form of np.{name} with mean=")
        return _about(name, lift(a), lift(mean), Along(axis, None, keepdims, ddof), where)
    return _core.reduce(name, a, axis, dtype, out, keepdims, ddof, None, where, initial)


def _about(name: str, a: Value, mean: Value, along: Along, mask: ArrayLike) -> Value:
    """As in NumPy, the array's own mean gives the very bits that no mean does."""
    if a.dtype != FLOAT64 or mean.dtype != FLOAT64 or mean.ndim != a.ndim:
        raise unsupported(f"np.{name} with such a mean")
    kept = along.kept
    own = record("mean", a, kept._replace(ddof=0), mask=mask)
    if mean.shape != own.shape:
        raise unsupported(f"np.{name} with a mean of another shape")
    count = (
        along.length(a)
        if mask is True
        else xp.sum(views.broadcast_to(lift(mask), a.shape), along.axis, keepdims=True)
    )
    given = record("sum", (a - mean) ** 2, kept._replace(ddof=0), mask=mask) / xp.maximum(
        count - along.ddof, 0
    )
    result = where(
        own == mean, record(name, a, kept, mask=mask), xp.sqrt(given) if name == "std" else given
    )
    return (result if along.keepdims else xp.squeeze(result, along.axes(a)))[()]


for _key, _name in {"amin": "min", "amax": "max", **{x: x for x in TOTALS | _OTHERS}}.items():
    if hasattr(np, _key):
        _total = _name * (_name in TOTALS)
        rule(getattr(np, _key), is_untraced=True, total=_total)(partial(_reduction, _name))


@lru_cache(maxsize=256)
def _plan(
    name: str, shape: Shape, given: DType, along: Along, out: DType | None
) -> tuple[Reduce, Shape]:
    dtype, reduced = ask(_core.check_reduction, name, shape, given, along.axis, along.dtype, out)
    axes = tuple([axis for axis, gone in enumerate(reduced) if gone])
    lengths = zip(shape, reduced, strict=True)
    kept = tuple([1 if gone else n for n, gone in lengths if along.keepdims or not gone])
    return Reduce(name, axes, dtype, float(along.ddof)), kept


def order_without(a: Value, gone: Shape) -> Shape:
    return tuple(axis - sum(each < axis for each in gone) for axis in a._order if axis not in gone)


_WHOLE = Along()


def total(name: str, a: Value) -> Value:
    """The usual reduction, of all of one of the current trace's values, by the shortest way."""
    if a.dtype.kind == "c":
        return _of_complex(name, a, _WHOLE)
    how, _ = _plan(name, a.shape, a.dtype, _WHOLE, None)
    return a._trace.add(how, how.dtype, (), (a,))


def record(
    name: str,
    a: Value,
    along: Along,
    out: DType | None = None,
    mask: object = True,
    initial: object = None,
) -> Value:
    """What would be written to an `out` of that dtype."""
    is_masked = mask is not True or initial is not None
    if out is not None and (is_masked or out.kind == "c"):
        is_running = name.removeprefix("nan") in _JOINS and along.dtype is None
        if is_running and a.dtype.kind in "biu" and out.kind in "fc":  # as NumPy's, in `out`
            a = cast(a, np.result_type(a.dtype, part_dtype(out)))
        out = None
    if is_masked:
        return masked(name, a, None if mask is True else lift(mask), along, initial)
    if a.dtype.kind == "c" or (along.dtype is not None and along.dtype.kind == "c"):
        return _of_complex(name, a, along)
    is_usual = along.axis is None or type(along.axis) is int
    plan = _plan if is_usual and type(along.ddof) in (int, float) else _plan.__wrapped__
    how, shape = plan(name, a.shape, a.dtype, along, out)
    if name == "nansum" and a.dtype.kind == "f" and how.dtype.kind != "f":
        a = where(xp.isnan(a), 0, a)  # the cast would lose the NaN
    if "arg" not in name:
        order = order_without(a, () if along.keepdims else how.axes) if shape else None
        return a._trace.add(how, how.dtype, shape, (a,), order)
    if name.startswith("nan") and a.dtype.kind == "f" and is_exact_about_errors(a._trace):
        refuse_if(xp.all(xp.isnan(a), how.axes), "All-NaN slice encountered")
    found = a._trace.add(how, how.dtype, shape, (a,))
    return bounds.note(found, 0, math.prod(a.shape[x] for x in how.axes) - 1) if shape else found


def _complex_total(name: str, z: Value, along: Along) -> Value:
    """One pass takes both parts, except where the sum is short enough to be written out."""
    trace, axes = current(), along.axes(z)
    if along.length(z) <= LONGEST or not (trace.has_segments or trace.mode == EAGER):
        return paired(along.reduce(name, z.real), along.reduce(name, z.imag), z.dtype)
    pairs = trace.add(Pairs(), part_dtype(z.dtype), (*z.shape, 2), (z,), (*z._order, z.ndim))
    totals = along._replace(axis=axes).reduce(name, pairs)
    return paired(totals[..., 0], totals[..., 1], z.dtype)


def _complex_product(z: Value, along: Along) -> Value:
    """Pairwise, by halving each axis."""
    dtype, axes = z.dtype, along.axes(z)
    if not along.length(z):
        return cast(along.reduce("all", z), dtype)
    z = cast(z, COMPLEX128)
    for axis in axes:
        z, odd_ones = views.moveaxis(z, axis, 0), list[Value]()
        while len(z) > 1:
            odd_ones += [z[-1:]] * (len(z) % 2)
            z = z[: len(z) // 2] * z[len(z) // 2 : len(z) // 2 * 2]
        z = views.moveaxis(math.prod(odd_ones, start=z), 0, axis)
    return cast(z if along.keepdims else xp.squeeze(z, axes), dtype)


def _complex_extreme(name: str, z: Value, along: Along) -> Value:
    """The real part decides, and then the imaginary one. A NaN in either comes first."""
    end = name[-3:]
    worst = math.inf if end == "min" else -math.inf
    has_nan = xp.isnan(z)
    is_best = z.real == along.kept.reduce(end, z.real)
    is_best &= z.imag == along.kept.reduce(end, where(is_best, z.imag, worst))
    is_best = where(along.kept.reduce("any", has_nan), has_nan, is_best)
    if name.startswith("arg"):
        return along.reduce("argmax", is_best)
    real, imag = (along.reduce(end, where(is_best, part, worst)) for part in (z.real, z.imag))
    return paired(real, imag, z.dtype)


def _without_nan(name: str, z: Value, along: Along) -> Value:
    is_number = ~xp.isnan(z)
    if not name.endswith(("min", "max")):
        return masked(name, z, is_number, along, is_nan_if_few=True)
    worst = complex(math.inf, math.inf) if name.endswith("min") else complex(-math.inf, -math.inf)
    best, has_any = along.reduce(name, where(is_number, z, worst)), along.reduce("any", is_number)
    if name.startswith("arg"):
        refuse_if(~has_any, "All-NaN slice encountered")
        return best
    return where(has_any, best, math.nan)


def _of_complex(name: str, z: Value, along: Along) -> Value:
    """Also for real numbers with a complex `dtype`."""
    if name.startswith("nan"):
        return _without_nan(name[3:], z, along)
    if name in ("any", "all", "count_nonzero"):
        return along.reduce(name, cast(z, BOOL))
    if name in ("var", "std"):
        return masked(name, z, None, along)
    z = z if along.dtype is None else cast(z, along.dtype)
    if z.dtype.kind != "c":
        return along.reduce(name, z, along.dtype)
    if name in ("sum", "mean"):
        return _complex_total(name, z, along)
    return _complex_product(z, along) if name == "prod" else _complex_extreme(name, z, along)


def _moment(name: str, a: Value, mask: Value | None, along: Along, is_nan_if_few: bool) -> Value:
    wide = COMPLEX128 if a.dtype.kind == "c" else FLOAT64
    own = FLOAT64 if a.dtype.kind in "biu" else a.dtype if name == "mean" else part_dtype(a.dtype)
    first = (along if name == "mean" else along.kept)._replace(ddof=0)
    count: int | Value = along.length(a)
    if mask is not None and a.dtype.kind == "f":  # a sum like the total, so one pass takes both
        count = first.reduce("sum", cast(mask, a.dtype), FLOAT64)
    elif mask is not None:
        count = first.reduce("count_nonzero", mask)
    total = first.reduce("sum", _chosen(mask, a, 0), wide)
    is_real = wide == FLOAT64
    result = total / count if is_real else paired(total.real / count, total.imag / count, wide)
    if name != "mean":
        gap = a - result
        square = gap**2 if is_real else gap.real**2 + gap.imag**2
        total = along._replace(ddof=0).reduce("sum", _chosen(mask, square, 0))
        freedom = xp.maximum(count - along.ddof, 0)
        freedom = views.reshape(freedom, total.shape) if freedom.ndim else freedom
        result = where(freedom > 0, total / freedom, math.nan) if is_nan_if_few else total / freedom
    result = xp.sqrt(result) if name == "std" else result
    return cast(result, own if along.dtype is None else along.dtype)


def _chosen(mask: Value | None, a: Value, otherwise: object) -> Value:
    return a if mask is None else where(mask, a, writes.assigned(otherwise, a.dtype))


def masked(
    name: str,
    a: Value,
    mask: Value | None,
    along: Along,
    initial: object = None,
    is_nan_if_few: bool = False,
) -> Value:
    if mask is not None:
        views.check_cast(mask.dtype, BOOL, "safe")
        mask = views.broadcast_to(mask, a.shape)
    plain = name.removeprefix("nan")
    if plain in ("mean", "var", "std"):
        if plain != name:
            mask = ~xp.isnan(a) if mask is None else mask & ~xp.isnan(a)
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
    start = writes.assigned(initial, result.dtype)
    if plain == name or plain == "sum" or result.dtype.kind != "c":
        return _JOINS[name](result, start)
    return where(xp.isnan(result), start, _JOINS[plain](result, start))


def extreme(end: str, a: Value, mask: Value | None) -> Value:
    """The "min" or "max" of the real numbers that the mask picks; junk if it picks none."""
    ends: tuple[Operand, Operand] = (False, True) if a.dtype == BOOL else (-math.inf, math.inf)
    if a.dtype.kind in "iu":
        ends = np.iinfo(a.dtype).min, np.iinfo(a.dtype).max
    return _WHOLE.reduce(end, _chosen(mask, a, ends[end == "min"]))
