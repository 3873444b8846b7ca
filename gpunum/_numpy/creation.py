"""Arrays that a fused function makes. NumPy's protocols do not see these functions, so the user's
code is given these in their place, as reach.py describes."""

from __future__ import annotations

import functools
import math
import operator
import types
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum._core import Value, current_trace
from gpunum._interop.handover import hand_over
from gpunum._ir.nodes import FLOAT64, INT64
from gpunum._numpy import joins, rewrites, views, writes
from gpunum._numpy.ufuncs import where
from gpunum._trace.containers import can_stand_for, holds_value, is_traceable, map_items, resolved
from gpunum._trace.context import current, lift, real, unsupported
from gpunum._trace.kinds import OWNED, READ

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._core import Trace

FEW = 1 << 16  # elements, which NumPy makes sooner than a kernel would
BOOKKEEPING = 64  # so few integers in a literal are shapes or indices, and stay NumPy's


def recording() -> Trace | None:
    trace = current_trace()
    is_ours = trace is not None and trace.has_segments and trace.is_here and not trace.is_handing
    return trace if is_ours else None


def _adopt(made: Any) -> Any:
    """For what NumPy has just made."""
    if type(made) is not np.ndarray:
        return made
    if not can_stand_for(made):
        raise unsupported(f"an array of {made.dtype}")
    return current().array(made, OWNED)


def _in_numpy(function: Any, *arguments: Any, **keywords: Any) -> Any:
    """For a function whose arguments are numbers."""
    given, named = map_items(
        lambda x: real(x, READ) if isinstance(x, Value) else x, (arguments, keywords)
    )
    return map_items(_adopt, function(*given, **named))


def _full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    shape = views.as_shape(shape)
    dtype = np.dtype(lift(fill_value).dtype if dtype is None else dtype)
    if order not in ("C", "F") or not dtype.isnative:
        raise unsupported(f"order={order!r}")
    return joins.filled(shape, fill_value, dtype, range(len(shape))[:: 1 if order == "C" else -1])


def _filled(filling: int, shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return _full(shape, filling, np.dtype(dtype), order)


def _like(function: Any, prototype: Any, *arguments: Any, **keywords: Any) -> Any:
    if type(prototype) is np.ndarray and is_traceable(prototype):
        prototype = _full(prototype.shape, 0, prototype.dtype, "F" if prototype.flags.fnc else "C")
    return function(prototype, *arguments, **keywords)


def _nested(items: Any, dtype: Any) -> Any:
    if not isinstance(items, list | tuple):
        return lift(items) if dtype is None else writes.assigned(items, np.dtype(dtype))
    can_wait = current().undo is None and current().symbols is None
    if can_wait and len(items) > joins.MANY and np.ndim(items[0]) == 0:
        return _in_numpy(np.array, items, dtype)
    return joins.stack([_nested(each, dtype) for each in items], dtype=dtype, casting="unsafe")


def _array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0
) -> Any:
    object = resolved(object)
    if copy is False and holds_value(object):
        raise unsupported("copy=False")
    if isinstance(object, Value):
        source = lift(object)
        source = views.copy(source) if source._is_scalar else source
        dtype = source.dtype if dtype is None else dtype
        made = views.astype(source, dtype, order or "K", copy=bool(copy))
    elif holds_value(object):
        made = views.copy(_nested(object, dtype), "F" if order == "F" else "C")
    else:
        made = np.array(object, dtype, copy=copy, order=order, ndmin=ndmin)
        is_new = copy or isinstance(object, list | tuple)
        is_numbers = made.dtype.kind in "fc" or made.size > BOOKKEEPING
        return _adopt(made) if is_new and is_numbers and can_stand_for(made) else made
    if made.ndim < ndmin:
        return views.reshape(made, (1,) * (ndmin - made.ndim) + made.shape)
    return made


def _asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    return _array(a, dtype, copy=copy, order=order)


def _asanyarray(a: Any, *arguments: Any, **keywords: Any) -> Any:
    is_subclass = not isinstance(a, Value) and isinstance(a, np.ndarray)
    return (np.asanyarray if is_subclass else _asarray)(a, *arguments, **keywords)


def _contiguous(order: str, a: Any, dtype: Any = None) -> Any:
    return _array(a, dtype, copy=None, order=order, ndmin=1)


def _are_numbers(*things: Any) -> bool:
    return all(type(each) in (int, float) and abs(each) < 2**52 for each in things)


def _arange(*limits: Any, **keywords: Any) -> Any:
    if 1 <= len(limits) <= 3 and _are_numbers(*limits) and keywords.keys() <= {"dtype"}:
        start, stop, step = (0, *limits, 1) if len(limits) == 1 else (*limits, 1)[:3]
        length = math.ceil((stop - start) / step) if step else 0
        own = np.result_type(*limits)
        dtype = np.dtype(keywords.get("dtype") or own)
        trace = current()
        if length <= FEW and dtype == INT64 and trace.arrays and not trace.may_write:
            return np.arange(*limits, **keywords)  # a formula's indices cost its kernel less so
        if length > FEW and own == INT64 and (dtype.kind in "iu" or dtype == FLOAT64):
            np.arange(start, start + 2 * step, step, dtype=dtype)  # it may not hold the first two
            return views.astype(start + joins.iota(length) * step, dtype)
        if length > FEW and dtype == FLOAT64:
            index, second = joins.iota(length), float(start + step)
            later = where(index == 1, second, float(start) + index * (second - start))
            return views.copy(where(index == 0, float(start), later))
    return _in_numpy(np.arange, *limits, **keywords)


def _linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, *more: Any, **keywords: Any
) -> Any:
    is_usual = not more and not keywords and _are_numbers(start, stop) and operator.index(num) > FEW
    if not is_usual or not (step := (float(stop) - float(start)) / (num - bool(endpoint))):
        return _in_numpy(np.linspace, start, stop, num, endpoint, *more, **keywords)
    index = joins.iota(num)
    points = index * step + float(start)
    return views.copy(where(index == num - 1, float(stop), points)) if endpoint else points


def _eye(N: int, M: Any = None, k: int = 0, dtype: Any = float, order: Any = "C") -> Any:
    rows, columns = views.as_shape((N, N if M is None else M))
    if order not in ("C", "F"):
        raise unsupported(f"order={order!r}")
    if min(rows, columns) < 0:
        raise ValueError("negative dimensions are not allowed")
    on_diagonal = views.reshape(joins.iota(rows), (rows, 1)) + operator.index(k) == joins.iota(
        columns
    )
    return views.astype(on_diagonal, np.dtype(dtype), order)


def _indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    if np.dtype(dtype).kind == "b":
        raise unsupported("np.indices of bools")
    lines = [views.astype(joins.iota(length), dtype) for length in views.as_shape(dimensions)]
    grids = joins.meshgrid(*lines, sparse=sparse, indexing="ij")
    return grids if sparse else joins.stack(grids)


def _fromfunction(function: Any, shape: Any, *, dtype: Any = float, **keywords: Any) -> Any:
    if recording() is None or not is_traceable(np.empty(0, dtype)):
        return np.fromfunction(function, shape, dtype=dtype, **keywords)
    lines = [views.astype(joins.iota(length), dtype) for length in views.as_shape(shape)]
    return function(*joins.meshgrid(*lines, indexing="ij"), **keywords)


def _grid(is_open: bool, key: Any) -> Any:
    lines = _in_numpy(np.ogrid.__getitem__, key)
    if is_open or not isinstance(key, tuple):
        return lines
    return joins.stack(joins.meshgrid(*lines, indexing="ij"))


def _stand_in(name: str, original: Any, traced: Callable[..., Any]) -> Callable[..., Any]:
    def create(*arguments: Any, **keywords: Any) -> Any:
        trace = recording()
        if trace is None:
            return original(*arguments, **keywords)
        if not trace.is_direct and trace.step(0, 1):
            try:
                return traced(*arguments, **keywords)
            except (TypeError, AttributeError):
                return hand_over(trace, f"np.{name}", original, arguments, keywords, ())
        made = original(*arguments, **keywords)
        is_large = type(made) is np.ndarray and made.size > FEW and can_stand_for(made)
        return _adopt(made) if is_large and "array" not in name else made

    return functools.update_wrapper(create, original, updated=())


class _Grid:
    def __init__(self, name: str) -> None:
        traced = functools.partial(_grid, name == "ogrid")
        self._make = _stand_in(name, getattr(np, name).__getitem__, traced)

    def __getitem__(self, key: Any) -> Any:
        return self._make(key)


_TRACED: dict[str, Callable[..., Any]] = {
    "zeros": functools.partial(_filled, 0),
    "empty": functools.partial(_filled, 0),
    "ones": functools.partial(_filled, 1),
    "full": _full,
    **{
        name: functools.partial(_like, getattr(np, name))
        for name in ("zeros_like", "empty_like", "ones_like", "full_like")
    },
    "array": _array,
    "asarray": _asarray,
    "asanyarray": _asanyarray,
    "ascontiguousarray": functools.partial(_contiguous, "C"),
    "asfortranarray": functools.partial(_contiguous, "F"),
    "arange": _arange,
    "linspace": _linspace,
    "logspace": functools.partial(_in_numpy, np.logspace),
    "geomspace": functools.partial(_in_numpy, np.geomspace),
    "eye": _eye,
    "identity": lambda n, dtype=None: _eye(n, dtype=dtype),
    "indices": _indices,
    "meshgrid": joins.meshgrid,
}
CREATORS: dict[str, Any] = {
    **{name: _stand_in(name, getattr(np, name), traced) for name, traced in _TRACED.items()},
    "fromfunction": _fromfunction,
    "mgrid": _Grid("mgrid"),
    "ogrid": _Grid("ogrid"),
}
_ELSEWHERE: dict[tuple[str, str], Callable[..., Any]] = {
    ("numpy.fft", "fftfreq"): _in_numpy,
    ("numpy.fft", "rfftfreq"): _in_numpy,
    ("scipy.special._logsumexp", "logsumexp"): rewrites.logsumexp,
}
NAMES_ELSEWHERE = {name for _, name in _ELSEWHERE}


@functools.cache
def _stand_in_elsewhere(original: Any, traced: Callable[..., Any]) -> Any:
    return _stand_in(original.__name__, original, functools.partial(traced, original))


def stand_in_for(thing: Any) -> Any:
    """For a function of a module other than `np` itself that no protocol sees; or None."""
    name = getattr(thing, "__name__", None) if isinstance(thing, types.FunctionType) else None
    traced = _ELSEWHERE.get((thing.__module__, name)) if name else None
    return traced and _stand_in_elsewhere(thing, traced)


# For code that only calls the class, and never tests for it.
NDARRAY = _stand_in("ndarray", np.ndarray, functools.partial(_filled, 0))
