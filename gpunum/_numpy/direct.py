"""NumPy functions that are jobs of gpunum's own. A DeviceArray goes to them with no tracing."""

from __future__ import annotations

import inspect
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._array.totals import spread, total
from gpunum._numpy import products, rewrites, views, writes
from gpunum._trace.containers import holds_value
from gpunum._trace.context import asked_for, can_hand_over, lift, unsupported

if TYPE_CHECKING:
    from collections.abc import Callable


# NumPy's default for these, which code that passes its own arguments on gives explicitly.
_NO_VALUE = inspect.signature(np.sum).parameters["keepdims"].default


def _given(argument: Any, default: Any) -> Any:
    return default if argument is _NO_VALUE else argument


def _check_dtypes(name: str, a: Any, dtype: Any, out: Any, initial: Any = None) -> None:
    """NumPy keeps its running result in `out`, so one of another kind changes more than the last
    rounding. It also takes a real `dtype` for a complex variance to mean the real parts' mean."""
    if dtype is not None:
        asked_for(dtype)
        is_moment = name.endswith(("var", "std", "nanmean"))
        if is_moment and np.dtype(dtype).kind != "c" and np.iscomplexobj(a):
            raise unsupported(f"np.{name} of complex numbers with a real dtype")
    if out is None or not hasattr(out, "dtype") or not hasattr(a, "dtype"):
        return
    own = np.dtype(a.dtype if dtype is None else dtype)
    if initial is not None:
        is_alike = out.dtype == own or own.kind == out.dtype.kind == "f"
    elif name.endswith(("mean", "var", "std")):
        is_alike = out.dtype.kind in "fc" and (own.kind in "fc" or dtype is None)
    elif "arg" in name:
        is_alike = out.dtype.kind != "c" and np.can_cast(out.dtype, np.intp)
    else:
        is_exact = np.can_cast(own, out.dtype) or own.kind == out.dtype.kind == "f"
        is_total = name.endswith(("sum", "prod")) and not can_hand_over()
        is_alike = is_exact or is_total or name in ("any", "all")
    if not is_alike:
        raise unsupported(f"np.{name} of {own} with an out of {out.dtype}")


def _total(
    name: str,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    keepdims, initial, where = _given(keepdims, False), _given(initial, None), _given(where, True)
    _check_dtypes(name, a, dtype, out, initial)
    return total(name, a, axis, dtype, out, keepdims, initial, where, None)


def _mean(
    name: str,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    return _total(name, a, axis, dtype, out, keepdims, None, where)


def _spread(
    name: str,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: Any = None,
) -> Any:
    _check_dtypes(name, a, dtype, out)
    keepdims, where = _given(keepdims, False), _given(where, True)
    return spread(name, a, axis, dtype, out, keepdims, ddof, _given(correction, None), where, None)


def _extreme(
    name: str,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return _total(name, a, axis, None, out, keepdims, initial, where)


def _extremes(
    name: str,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    if out is not None or _given(initial, None) is not None or _given(where, True) is not True:
        raise unsupported("np.minmax with out=, initial= or where=", "Use np.min and np.max.")
    return _choice(name, a, axis, None, keepdims)


def _truth(
    name: str,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    return _total(name, a, axis, None, out, keepdims, None, where)


def _choice(name: str, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    _check_dtypes(name, a, None, out)
    return _core.reduce(name, a, axis, None, out, _given(keepdims, False), 0, None)


def _delivered(name: str, result: Any, out: Any) -> Any:
    return result if out is None else writes.overwrite(out, writes.fitting(result, out, name))


def _product(
    name: str, x1: Any, x2: Any, out: Any = None, *, axis: int = -1, dtype: Any = None
) -> Any:
    dtype = None if dtype is None else asked_for(dtype)
    if not can_hand_over() or not holds_value((x1, x2)):
        return _core.matvec(name, x1, x2, axis, dtype, out, None)
    result = _core.matvec(name, x1, x2, axis, dtype, None, None)
    if name == "matvec" and result.ndim > 1:
        result = views.laid_out_as(result, _matvec, lift(x1), lift(x2))
    return _delivered(name, result, out)


def _matvec(a: Any, x: Any) -> Any:
    return (a @ x[..., None])[..., 0]


def need_segments(what: str, *operands: Any) -> None:
    trace = _core.current_trace()
    if trace is None or not trace.has_segments or not holds_value(operands):
        raise unsupported(what)


def _matmul(x1: Any, x2: Any, out: Any = None, *, dtype: Any = None) -> Any:
    first, second = np.ndim(x1), np.ndim(x2)
    if min(first, second) > 1:
        need_segments("a product of two matrices", x1, x2)
        return _delivered("matmul", products.matmul(x1, x2, dtype), out)
    name = "matvec" if first > 1 else "vecmat" if second > 1 else "vecdot"
    is_conjugated = name != "matvec" and np.iscomplexobj(x1)  # by vecmat and vecdot
    return _product(name, np.conjugate(x1) if is_conjugated else x1, x2, out, dtype=dtype)


def _dot(a: Any, b: Any, out: Any = None) -> Any:
    if out is not None:
        dtype = np.result_type(*(x if hasattr(x, "dtype") else np.asarray(x) for x in (a, b)))
        if not (
            np.ndim(a)
            and np.ndim(b)
            and out.ndim
            and out.dtype == dtype
            and views.is_packed(out, "C")
        ):
            raise unsupported("np.dot with such an out")
    if np.ndim(a) > 1 and np.ndim(b) > 1:
        need_segments("a product of two matrices", a, b)
        return _delivered("dot", products.tensordot(a, b, (-1, -2)), out)
    if np.ndim(a) and np.ndim(b):
        return _matmul(a, b, out)
    a, b = (np.asarray(each) if type(each) in (int, float, complex) else each for each in (a, b))
    return np.multiply(a, b, out=out)


def _polyval(p: Any, x: Any) -> Any:
    coefficients = p.coeffs if isinstance(p, np.poly1d) else p
    return _core.polyval(coefficients, x, False, False, None, None, None)


def _by_name(function: Callable[..., Any], names: str) -> dict[Any, Callable[..., Any]]:
    return {
        getattr(np, name): partial(function, name) for name in names.split() if hasattr(np, name)
    }


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **_by_name(_total, "sum prod nansum"),
    **_by_name(_mean, "mean nanmean"),
    **_by_name(_spread, "var std nanvar nanstd"),
    **_by_name(_extreme, "min max nanmin nanmax"),
    **_by_name(_truth, "any all"),
    **_by_name(_choice, "argmin argmax nanargmin nanargmax count_nonzero"),
    **_by_name(_product, "matvec vecmat vecdot"),
    **_by_name(_extremes, "minmax"),
    np.amin: partial(_extreme, "min"),
    np.amax: partial(_extreme, "max"),
    np.matmul: _matmul,
    np.dot: _dot,
    np.polyval: _polyval,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
    np.iscomplexobj: lambda x: x.dtype.kind == "c",
    np.isrealobj: lambda x: x.dtype.kind != "c",
    np.may_share_memory: rewrites.may_share_memory,
}
