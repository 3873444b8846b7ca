"""NumPy functions that are jobs of gpunum's own. A DeviceArray goes to them with no tracing."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._trace import (
    jobs,
    products,
    rewrites,
)
from gpunum._trace.containers import holds_value
from gpunum._trace.context import unsupported
from gpunum._trace.totals import spread, total

if TYPE_CHECKING:
    from collections.abc import Callable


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
    return spread(name, a, axis, dtype, out, keepdims, ddof, correction, where, None)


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
    return _core.reduce(name, a, axis, None, out, keepdims, 0, None)


def _product(
    name: str, x1: Any, x2: Any, out: Any = None, *, axis: int = -1, dtype: Any = None
) -> Any:
    return _core.matvec(name, x1, x2, axis, dtype, out, None)


def need_segments(what: str, *operands: Any) -> None:
    trace = _core.current_trace()
    if trace is None or not trace.has_segments or not holds_value(operands):
        raise unsupported(what)


def _matmul(x1: Any, x2: Any, out: Any = None, *, dtype: Any = None) -> Any:
    first, second = np.ndim(x1), np.ndim(x2)
    if min(first, second) > 1:
        need_segments("a product of two matrices", x1, x2)
        return jobs.deliver("matmul", products.matmul(x1, x2, dtype), out)
    name = "matvec" if first > 1 else "vecmat" if second > 1 else "vecdot"
    is_conjugated = name != "matvec" and np.iscomplexobj(x1)  # by vecmat and vecdot
    return _product(name, np.conjugate(x1) if is_conjugated else x1, x2, out, dtype=dtype)


def _dot(a: Any, b: Any, out: Any = None) -> Any:
    if np.ndim(a) > 1 and np.ndim(b) > 1:
        need_segments("a product of two matrices", a, b)
        return jobs.deliver("dot", products.tensordot(a, b, (-1, -2)), out)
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
