"""The one table of NumPy functions that work on traced values and DeviceArrays.

Each has NumPy's signature, or the part of it that is supported, and is written in simpler ones.
"""

from __future__ import annotations

import inspect
from functools import lru_cache
from typing import Any

import numpy as np

from gpunum._numpy import (
    direct,
    elementwise,
    histograms,
    indexing,
    joins,
    products,
    rewrites,
    scans,
    ufuncs,
    views,
    writes,
)
from gpunum._numpy.ufuncs import cast, where
from gpunum._trace.containers import holds_value
from gpunum._trace.context import can_hand_over, lift, unsupported

IN_SEGMENTS = {
    **views.OVERLAPPING,
    **joins.WRITING,
    **indexing.FUNCTIONS,
    **histograms.FUNCTIONS,
    **scans.FUNCTIONS,
    **products.FUNCTIONS,
    **rewrites.IN_SEGMENTS,
}
"""Those that write, may need numbers, or have no counterpart in an integrand or a chunk."""
DIRECT = direct.FUNCTIONS
FUNCTIONS = {
    **DIRECT,
    **views.FUNCTIONS,
    **joins.FUNCTIONS,
    **elementwise.FUNCTIONS,
    **rewrites.FUNCTIONS,
    **IN_SEGMENTS,
}
WRITE_TO_FIRST = {np.copyto, np.put, np.putmask, np.place, np.put_along_axis, np.fill_diagonal}
# What `ufunc.reduce` is called as a function.
_REDUCERS = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.minimum: np.min,
    np.maximum: np.max,
    np.fmin: np.nanmin,
    np.fmax: np.nanmax,
    np.logical_and: np.all,
    np.logical_or: np.any,
}


@lru_cache(maxsize=1024)
def name_of(function: Any) -> str:
    module = getattr(function, "__module__", None) or "numpy"
    return f"{module}.{function.__name__}".replace("numpy.", "np.", 1)


def call(function: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    if function not in FUNCTIONS:
        raise unsupported(name_of(function))
    if can_hand_over():  # NumPy will say what is wrong
        return FUNCTIONS[function](*arguments, **keywords)
    if function in IN_SEGMENTS and holds_value((arguments, keywords)):
        direct.need_segments(name_of(function), arguments, keywords)
    try:
        return FUNCTIONS[function](*arguments, **keywords)
    except TypeError:
        try:
            inspect.signature(FUNCTIONS[function]).bind(*arguments, **keywords)
        except TypeError as mismatch:
            raise unsupported(f"this form of {name_of(function)} (it {mismatch})") from None
        raise


def only_out(ufunc: Any, outs: tuple[Any, ...] | None) -> Any:
    if outs and len(outs) > 1:
        raise unsupported(f"{ufunc.__name__} with out=", "Use the results that it returns.")
    return outs[0] if outs else None


def job_for(ufunc: Any, method: str, keywords: dict[str, Any]) -> Any:
    """The function in DIRECT that this call of a ufunc is, or None. It completes the keywords."""
    if method == "reduce" and ufunc in _REDUCERS:
        keywords.setdefault("axis", 0)
        return _REDUCERS[ufunc]
    return ufunc if method == "__call__" and ufunc.signature else None


def _accumulate(ufunc: Any, out: Any, array: Any, axis: Any = 0, dtype: Any = None) -> Any:
    if out is None:
        return scans.accumulate(ufunc, array, axis, dtype)
    is_logical = ufunc in (np.logical_or, np.logical_and)
    dtype = (
        np.result_type(lift(array).dtype, out.dtype) if dtype is None and not is_logical else dtype
    )
    return writes.fitting(scans.accumulate(ufunc, array, axis, dtype), out, name_of(ufunc), True)


def call_ufunc(ufunc: Any, method: str, *inputs: Any, before: Any = None, **keywords: Any) -> Any:
    """What `ufunc.method(*inputs)` gives. Writing to `out` is left to the caller, and `before` is
    that array as it was."""
    if method in ("accumulate", "at"):
        direct.need_segments(f"{name_of(ufunc)}.{method}", *inputs)
        if method == "at":
            return indexing.add_at(ufunc, *inputs, **keywords)
        return _accumulate(ufunc, before, *inputs, **keywords)
    if method == "outer":
        method, inputs = "__call__", rewrites.crossed(*inputs)
    if method != "__call__":
        raise unsupported(f"{name_of(ufunc)}.{method}")
    dtype, mask = keywords.pop("dtype", None), keywords.pop("where", True)
    if keywords:
        raise unsupported(f"{ufunc.__name__} with {', '.join(keywords)}=")
    if mask is not True and (ufunc.nout > 1 or not writes.is_mask(mask := lift(mask))):
        raise unsupported("where= with two results, or with a mask whose dtype is not bool")
    if mask is not True and ufunc is np.power and lift(inputs[1]).dtype.kind == "i":
        inputs = (inputs[0], where(mask, inputs[1], 0) if np.ndim(inputs[1]) else inputs[1])
    result = ufuncs.apply(ufunc, *inputs, dtype=dtype if dtype is None else np.dtype(dtype))
    if mask is True:
        return result
    if before is None:
        return where(mask, result, cast(0, result.dtype))
    views.check_cast(result.dtype, before.dtype)
    return where(mask, cast(result, before.dtype), before)
