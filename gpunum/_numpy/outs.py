"""`out=` for the functions that are neither ufuncs nor jobs of gpunum's. Each treats an `out` of
another dtype in its own way, and what is not listed here is left to NumPy."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np

from gpunum._numpy import functions, scans, writes
from gpunum._trace.context import lift, unsupported


class _Out(NamedTuple):
    place: int = sys.maxsize
    """Among the arguments."""
    casting: Any = "no"
    """The casts that NumPy leaves until the end."""
    operands: slice | None = None
    """If NumPy computes in a dtype that holds these arguments and `out`."""


_OUTS: dict[Any, _Out] = {
    **dict.fromkeys(scans.FUNCTIONS, _Out(3, "same_kind", slice(1))),
    np.trace: _Out(5, "same_kind", slice(1)),
    np.einsum: _Out(casting="safe", operands=slice(1, None)),
    np.clip: _Out(3, "same_kind"),
    np.outer: _Out(2, "same_kind"),
    np.take: _Out(3),
    **dict.fromkeys([np.concatenate, np.stack, np.round, np.around, np.ptp], _Out(2)),
}
_BROADCASTING = (np.clip, np.outer)


def split(function: Any, arguments: Any, keywords: Any) -> tuple[Any, Any, dict[str, Any]]:
    """The call's `out` or None, and its other arguments."""
    if function not in _OUTS:
        return None, arguments, keywords
    keywords = dict(keywords)
    if len(arguments) == _OUTS[function].place + 1 and "out" not in keywords:
        return arguments[-1], arguments[:-1], keywords
    return keywords.pop("out", None), arguments, keywords


def _with_dtype(out: Any, function: Any, arguments: Any, keywords: Any) -> tuple[Any, Any]:
    """The arguments, with the `dtype` that `out` implies."""
    place, _, operands = _OUTS[function]
    if operands and len(arguments) == place:
        arguments, keywords = arguments[:-1], {"dtype": arguments[-1], **keywords}
    dtype = keywords.get("dtype")
    if function in (np.concatenate, np.stack):
        if dtype is not None:
            raise TypeError(f"{function.__name__} takes `out` or `dtype`, but not both")
        return arguments, keywords | {"dtype": out.dtype}
    if function is np.einsum and dtype is not None and dtype != out.dtype:
        raise unsupported("np.einsum with a dtype that is not its out's")
    if not operands or dtype is not None:
        return arguments, keywords
    if not arguments[operands]:
        raise unsupported(f"this form of {functions.name_of(function)} with out=")
    dtypes = [lift(each).dtype for each in arguments[operands]]
    return arguments, keywords | {"dtype": np.result_type(*dtypes, out.dtype)}


def result_for(out: Any, function: Any, arguments: Any, keywords: Any) -> Any:
    """What the function would put in that `out`."""
    name = functions.name_of(function)
    result = functions.call(function, *_with_dtype(out, function, arguments, keywords))
    if function not in _BROADCASTING:
        writes.fitting(result, out, name, function in scans.FUNCTIONS)
    is_alike = np.can_cast(result.dtype, out.dtype, _OUTS[function].casting)
    if function in (np.round, np.around):  # it scales its numbers in `out`
        is_alike = out.dtype.kind in "fc" and is_alike
    if not is_alike:
        raise unsupported(f"{name} of {result.dtype} with an out of {out.dtype}")
    return result
