"""The built-in jobs that C cannot run as one command: those on traced values, those on complex
numbers, and reductions with `where=` or `initial=`. `_core` hands each to its namesake here."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from numpy.typing import DTypeLike

from gpunum import _core
from gpunum._ir.nodes import DType
from gpunum._numpy import polynomials, products, reductions, views, writes
from gpunum._numpy.arguments import Axes, Axis
from gpunum._numpy.ufuncs import cast
from gpunum._session.recording import argument, record
from gpunum._trace.containers import Deferred, holds_value
from gpunum._trace.context import asked_for, lift, outside
from gpunum._trace.errors import ask
from gpunum._trace.kinds import EAGER, FORMULA
from gpunum._types import Device


def _run(
    name: str,
    job: Callable[..., Any],
    operands: tuple[object, ...],
    out: object,
    device: Device | None,
    casting: str = "same_kind",
) -> object:
    """`job` takes the dtype of `out` or None, and the operands."""
    if isinstance(out, _core.Value) or any(map(holds_value, operands)):
        if device not in (None, "auto"):  # the fused call decides, but a mistake must still show
            _core.require_device(device)
        if out is None:
            return job(None, *operands)
        target = writes.traced(out)
        result = writes.fitting(job(target.dtype, *operands), target, name, is_sure=True)
        return writes.overwrite(target, result, casting)
    _core.check_plain(operands)
    if _core.any_dask(operands):
        from gpunum import _dask

        trace = _core.Trace(name, FORMULA)
        return _dask.call(trace, functools.partial(job, None), operands, {}, out, device)
    trace = _core.Trace(name, EAGER)
    dtype = None if out is None else _core.check_out(out).dtype

    def traced() -> object:
        result = job(dtype, *(argument(trace, each) for each in operands))
        if dtype is None:
            return result
        views.check_cast(result.dtype, dtype, casting)
        return cast(result, dtype)

    return record(trace, traced).run(out, device)


def _has_outsiders(*things: object) -> bool:
    """A value that has outlived its call is only an array, which C may be able to take."""
    return any(map(operator.is_not, map(outside, things), things))


def reduce(
    name: str,
    a: Any,
    axis: Axes | None,
    dtype: DTypeLike | None,
    out: Any,
    keepdims: bool,
    ddof: float,
    device: Device | None,
    where: Any = True,
    initial: Any = None,
) -> object:
    along = reductions.Along(
        axis, None if dtype is None else asked_for(dtype), bool(keepdims), ddof
    )
    is_plain = out is None and where is True and initial is None
    if is_plain and isinstance(a, Deferred) and (total := a._reduce(name, along)) is not None:
        return total
    if outside(a) is not a or (not is_plain and _has_outsiders(out, where)):
        a, out, where = map(outside, (a, out, where))
        return _core.reduce(name, a, axis, dtype, out, keepdims, ddof, device, where, initial)
    if initial is not None:
        ask(_core.check_plain, initial)

    def job(stored_as: DType | None, a: object, mask: object = True) -> object:
        if name == "minmax":
            return tuple(reductions.record(end, lift(a), along) for end in ("min", "max"))
        return reductions.record(name, lift(a), along, stored_as, mask, initial)

    return _run(name, job, (a,) if where is True else (a, where), out, device, "unsafe")


def matvec(
    name: str, a: Any, b: Any, axis: Axis, dtype: DTypeLike | None, out: Any, device: Device | None
) -> object:
    if _has_outsiders(a, b, out):
        return _core.matvec(name, outside(a), outside(b), axis, dtype, outside(out), device)

    def job(_: object, a: object, b: object) -> object:
        return products.matvec(name, lift(a), lift(b), axis, dtype)

    return _run(name, job, (a, b), out, device)


def polyval(
    p: Any,
    x: Any,
    ascending: bool,
    compensated: bool,
    dtype: DTypeLike | None,
    out: Any,
    device: Device | None,
) -> object:
    if _has_outsiders(p, x, out):
        p, x, out = map(outside, (p, x, out))
        return _core.polyval(p, x, ascending, compensated, dtype, out, device)

    def job(_: object, x: object) -> object:
        return polynomials.polyval(p, lift(x), ascending, bool(compensated), dtype)

    return _run("polyval", job, (lift(x) if isinstance(p, _core.Value) else x,), out, device)
