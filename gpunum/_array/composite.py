"""The built-in jobs for which C has no single command: those on complex numbers, which `_core`
hands to the functions of the same name, and reductions with `where=` or `initial=`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gpunum import _core
from gpunum._numpy import jobs, reductions, views
from gpunum._numpy.ufuncs import cast
from gpunum._session.call import argument, record
from gpunum._trace.containers import holds_value
from gpunum._trace.context import lift
from gpunum._trace.kinds import EAGER, FORMULA

if TYPE_CHECKING:
    from collections.abc import Callable


def _target(out: Any) -> Any:
    return out if holds_value(out) else _core.check_out(out)


def _run(
    name: str, job: Callable[..., Any], operands: Any, out: Any, device: Any, casting: str
) -> Any:
    if holds_value((operands, out)):
        return jobs.deliver(name, job(*operands), out, casting)
    _core.check_plain(operands)
    if _core.any_dask(operands):
        from gpunum import _dask

        return _dask.call(_core.Trace(name, FORMULA), job, operands, {}, out, device)
    trace, target = _core.Trace(name, EAGER), _core.check_out(out)

    def traced() -> Any:
        result = job(*(argument(trace, each) for each in operands))
        if target is None:
            return result
        views.check_cast(result.dtype, target.dtype, casting)
        return cast(result, target.dtype)

    return record(trace, traced).run(out, device)


def reduce(
    name: str, a: Any, axis: Any, dtype: Any, out: Any, keepdims: bool, ddof: float, device: Any
) -> Any:
    def job(a: Any) -> Any:
        a = reductions.widened(name, lift(a), dtype, target)
        return jobs.reduce(name, a, axis, dtype, None, keepdims, ddof, None)

    target = _target(out)
    return _run(name, job, (a,), out, device, "unsafe")


def reduce_where(
    name: str, a: Any, along: tuple[Any, ...], mask: Any, initial: Any, out: Any, device: Any
) -> Any:
    def job(a: Any, mask: Any) -> Any:
        a = reductions.widened(name, lift(a), along[1], target)
        return reductions.masked(name, a, mask, reductions.Along(*along), initial)

    _core.check_plain(initial)
    target = _target(out)
    return _run(name, job, (a, mask), out, device, "unsafe")


def matvec(name: str, first: Any, second: Any, axis: Any, dtype: Any, out: Any, device: Any) -> Any:
    def job(a: Any, b: Any) -> Any:
        return jobs.matvec(name, a, b, axis, dtype, None, None)

    return _run(name, job, (first, second), out, device, "same_kind")


def polyval(
    p: Any, x: Any, ascending: bool, compensated: bool, dtype: Any, out: Any, device: Any
) -> Any:
    def job(x: Any) -> Any:
        return jobs.polyval(p, x, ascending, compensated, dtype, None, None)

    return _run("polyval", job, (x,), out, device, "same_kind")
