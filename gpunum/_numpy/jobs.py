"""gpunum's own jobs on traced values. `_core` hands its calls to the functions of the same name."""

from __future__ import annotations

import functools
import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._core import Value
from gpunum._ir.index_maps import broadcast_shapes
from gpunum._ir.nodes import Dot, Polynomial, Reduce, supported
from gpunum._numpy import bounds, reductions
from gpunum._numpy.ufuncs import as_they_are, cast, where
from gpunum._numpy.views import broadcast_to, check_cast
from gpunum._numpy.writes import overwrite
from gpunum._passes.expand import horner
from gpunum._trace.containers import Deferred, resolved
from gpunum._trace.context import asked_for, current, is_exact_about_errors, lift, real, refuse_if
from gpunum._trace.kinds import LEND

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._ir.index_maps import Shape
    from gpunum._ir.nodes import DType

_DOT = Dot()


def _or_on_real_arrays(traced: Callable[..., Any]) -> Callable[..., Any]:
    """A value that has outlived its call is only an array."""

    @functools.wraps(traced)
    def job(*arguments: Any) -> Any:
        trace = _core.current_trace()
        arguments = tuple(map(resolved, arguments))
        if any(isinstance(x, Value) and x._trace is trace for x in arguments):
            return traced(*arguments)
        given = [real(x, LEND) if isinstance(x, Value) else x for x in arguments]
        is_traced = trace is not None and not any(map(operator.is_not, given, arguments))
        return (traced if is_traced else getattr(_core, traced.__name__.lstrip("_")))(*given)

    return job


def deliver(name: str, result: Any, out: Any, casting: str = "same_kind") -> Any:
    if out is None:
        return result
    if isinstance(out, Value) and out.shape != result.shape:
        raise ValueError(
            f"{name}: out has shape {out.shape}, but the result has shape {result.shape}"
        )
    return overwrite(out, result, casting)


def _has_complex(given: DType, asked: Any) -> bool:
    return given.kind == "c" or (asked is not None and np.dtype(asked).kind == "c")


def _order_without(a: Any, gone: Shape) -> Shape:
    return tuple(axis - sum(each < axis for each in gone) for axis in a._order if axis not in gone)


@functools.lru_cache(maxsize=256)
def _plan(
    name: str,
    shape: Shape,
    given: DType,
    axis: Any,
    dtype: Any,
    out: Any,
    keepdims: bool,
    ddof: float,
) -> tuple[Reduce, Shape]:
    computed_as, reduced = _core.check_reduction(name, shape, given, axis, dtype, out)
    axes = tuple([axis for axis, gone in enumerate(reduced) if gone])
    lengths = zip(shape, reduced, strict=True)
    kept = tuple([1 if gone else n for n, gone in lengths if keepdims or not gone])
    return Reduce(name, axes, computed_as, float(ddof)), kept


def total(name: str, a: Any) -> Any:
    """The usual reduction, of all of one of the current trace's values, by the shortest way."""
    if a.dtype.kind == "c":
        return reductions.of_complex(name, a, reductions.Along())
    how, _ = _plan(name, a.shape, a.dtype, None, None, None, False, 0)
    return a._trace.add(how, how.dtype, (), (a,))


def reduce(name: str, a: Any, *how: Any) -> Any:
    axis, dtype, out, keepdims, ddof, _ = how
    if isinstance(a, Deferred) and out is None:
        return a._reduce(name, reductions.Along(axis, dtype, keepdims, ddof))
    return _reduce(name, a, *how)


@_or_on_real_arrays
def _reduce(
    name: str, a: Any, axis: Any, dtype: Any, out: Any, keepdims: bool, ddof: float, device: Any
) -> Any:
    if name == "minmax":
        return tuple(
            reduce(end, a, axis, None, None, keepdims, 0, device) for end in ("min", "max")
        )
    a = lift(a)
    if _has_complex(a.dtype, dtype):
        along = reductions.Along(axis, dtype, keepdims, ddof)
        return deliver(name, reductions.of_complex(name, a, along), out, "unsafe")
    stored_as = out.dtype if isinstance(out, Value) else None
    if stored_as is not None and stored_as.kind == "c":
        a, stored_as = reductions.widened(name, a, dtype, out), None
    is_usual = type(axis) in (int, type(None)) and dtype is None and type(ddof) in (int, float)
    plan = _plan if is_usual else _plan.__wrapped__
    how, shape = plan(name, a.shape, a.dtype, axis, dtype, stored_as, bool(keepdims), ddof)
    axes, computed_as = how.axes, how.dtype
    if name == "nansum" and a.dtype.kind == "f" and computed_as.kind != "f":
        a = where(np.isnan(a), 0, a)  # the cast would lose the NaN
    order = _order_without(a, () if keepdims else axes) if shape and "arg" not in name else None
    if name.startswith("nanarg") and a.dtype.kind == "f" and is_exact_about_errors(a._trace):
        refuse_if(np.isnan(a).all(axes), "All-NaN slice encountered")
    result = a._trace.add(how, computed_as, shape, (a,), order)
    if "arg" in name and shape:
        bounds.note(result, 0, math.prod(a.shape[each] for each in axes) - 1)
    return deliver(name, result, out, "unsafe")


def _common_dtype(dtype: Any, *dtypes: DType) -> DType:
    common = asked_for(np.result_type(*dtypes) if dtype is None else dtype)
    for each in dtypes:
        check_cast(each, common)
    return common


@_or_on_real_arrays
def matvec(name: str, first: Any, second: Any, axis: Any, dtype: Any, out: Any, device: Any) -> Any:
    a, b = given = lift(first), lift(second)

    def mistake(what: str) -> ValueError:
        return ValueError(f"{name}: shapes {given[0].shape} and {given[1].shape} have {what}")

    if a.ndim < 1 + (name == "matvec") or b.ndim < 1 + (name == "vecmat"):
        raise mistake("too few dimensions")
    if name == "matvec":
        b = b[..., None, :]
    elif name == "vecmat":
        a, b = a[..., None, :], b.swapaxes(-1, -2)
    elif axis != -1:
        a, b = np.moveaxis(a, axis, -1), np.moveaxis(b, axis, -1)
    if a.shape[-1] != b.shape[-1]:
        raise mistake("a mismatch in the axis that is summed over")
    common = _common_dtype(dtype, a.dtype, b.dtype)
    space = broadcast_shapes(a.shape, b.shape)
    if common.kind == "c":
        a = cast(a, common) if name == "matvec" else np.conjugate(cast(a, common))
        return deliver(name, np.sum(a * cast(b, common), -1), out)
    lead = a if a.size >= b.size else b
    order = _order_without(lead, (len(space) - 1,)) if lead.ndim == len(space) else None
    total = current().add(_DOT, common, space[:-1], (cast(a, common), cast(b, common)), order)
    return deliver(name, total, out)


def _complex_polynomial(coefficients: list[Any], x: Any) -> Any:
    value = functools.reduce(lambda value, next_one: value * x + next_one, coefficients)
    return cast(broadcast_to(value, broadcast_shapes(x.shape, value.shape)), x.dtype)


def _polynomial(p: Any, x: Any, ascending: bool, compensated: bool, dtype: Any) -> Any:
    """With coefficients that are one array."""
    p = p if isinstance(p, Value) else _core.as_array(p)
    if p.ndim != 1:
        raise ValueError("polyval: p must be a sequence of coefficients with one dimension")
    if not len(p):
        common = _common_dtype(dtype, x.dtype)
        return broadcast_to(cast(0, common), x.shape)._copy(common, x._order, True)
    common = _common_dtype(dtype, supported(p.dtype), x.dtype)
    p = p[::-1] if ascending else p
    if common.kind == "c":
        return _complex_polynomial([cast(each, common) for each in p], cast(x, common))
    trace = current()
    first_number = None
    if type(p) is np.ndarray:
        first_number = trace.number_count
        trace.append_numbers(*p.astype(common))
    how = Polynomial(compensated and common.kind == "f", first_number)
    return trace.add(how, common, x.shape, (cast(x, common), cast(p, common)), x._order)


@_or_on_real_arrays
def polyval(
    p: Any, x: Any, ascending: bool, compensated: bool, dtype: Any, out: Any, device: Any
) -> Any:
    x = lift(x)
    if not (isinstance(p, list | tuple) and any(isinstance(each, Value) for each in p)):
        return deliver("polyval", _polynomial(p, x, ascending, bool(compensated), dtype), out)
    given = [lift(each) for each in (p[::-1] if ascending else p)]
    common = _common_dtype(dtype, *(each.dtype for each in given), x.dtype)
    coefficients = [cast(each, common) for each in given]
    if common.kind == "c":
        return deliver("polyval", _complex_polynomial(coefficients, cast(x, common)), out)
    exactly = compensated and common.kind == "f"
    value = horner(as_they_are, common, coefficients, cast(x, common), exactly)
    spread = broadcast_to(value, broadcast_shapes(x.shape, value.shape))
    return deliver("polyval", cast(spread, common), out)
