"""The functions that come down to a sort, for a call on a GPU. CuPy only sorts, since its own
versions of them go wrong on NaN and on mistaken arguments. The rest is fused."""

from __future__ import annotations

import operator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, NDArray

from gpunum._core import Value
from gpunum._interop.cupy_link import CupyArray, require
from gpunum._ir.nodes import BOOL, INT64, DType
from gpunum._numpy import bounds, indexing, joins, views
from gpunum._numpy.arguments import Axis, AxisList, xp
from gpunum._numpy.ufuncs import cast, where
from gpunum._trace.context import lift, materialise
from gpunum._trace.errors import ask
from gpunum._trace.kinds import READ

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType

    from gpunum._interop.calls import Step

_ROUNDINGS: dict[str, Any] = {"lower": np.floor, "higher": np.ceil, "nearest": np.around}


def _in_order(library: ModuleType, a: CupyArray, name: str, axis: int) -> Any:
    return getattr(library, name)(a, axis, kind="stable")


def _record(name: str, step: Step, a: Value, axis: int) -> Value:
    # CuPy puts a NaN first if its sign is set, as that of 0 / 0 is on x86.
    a = where(xp.isnan(a), np.nan, a) if a.dtype.kind == "f" else a
    return step.record(_in_order, (a,), (name, axis), a.dtype if name == "sort" else INT64, a.shape)


def _sorted(name: str, step: Step, a: Value, axis: int | None) -> Value:
    a, axis = (views.reshape(a, -1), 0) if axis is None else (a, axis)
    require(a.ndim, "the array has no dimensions")
    axis = normalize_axis_index(axis, a.ndim)
    found = _record(name, step, a, axis)
    if name == "argsort":
        return bounds.note(found, 0, a.shape[axis] - 1)
    return found if views.are_in_c_order(a) else found._copy(a.dtype, views.axes_in(a, "K"), False)


def _sort(
    name: str,
    step: Step,
    a: Value,
    axis: Axis | None = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: Any = None,
) -> Any:
    ask(np.sort, np.zeros(1), -1, kind, order, stable=stable)
    return _sorted(name, step, a, axis)


def _partition(
    name: str,
    step: Step,
    a: Value,
    kth: ArrayLike,
    axis: Axis | None = -1,
    kind: str = "introselect",
) -> Any:
    """A sorted array is partitioned about every element."""
    places = np.asarray(kth)
    length = a.size if axis is None else a.shape[axis]
    is_within = places.dtype.kind == "i" and ((-length <= places) & (places < length)).all()
    require(is_within and places.ndim < 2 and kind == "introselect", "it takes another kth")
    return _sorted(name, step, a, axis)


def _unique(
    step: Step,
    ar: Value,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Axis | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    require(axis is None or (ar.ndim == 1 and axis in (0, -1)), "it has an axis")
    require(ar.dtype.kind != "c" or not xp.isnan(ar).any(), "a complex number is NaN")
    line = views.reshape(ar, -1)
    order = _sorted("argsort", step, line, 0) if return_index or return_inverse else None
    line = _sorted("sort", step, line, 0) if order is None else line[order]
    is_first = joins.filled(line.shape, 1, BOOL)
    is_first[1:] = line[1:] != line[:-1]
    if equal_nan and ar.dtype.kind == "f":
        is_first[1:] &= ~xp.isnan(line[:-1])
    (starts,) = indexing.nonzero(is_first)
    results = [line[starts]]
    if return_index and order is not None:
        results.append(order[starts])
    if return_inverse:
        inverse = joins.filled(line.shape, 0, INT64)
        inverse[order] = np.cumsum(is_first) - 1
        results.append(views.reshape(inverse, ar.shape))
    if return_counts:
        results.append(xp.diff(joins.concatenate([starts, lift([line.size])])))
    return tuple(results) if len(results) > 1 else results[0]


def _rows(step: Step, a: Value, axis: AxisList | None, keepdims: bool) -> tuple[Value, list[int]]:
    """Each sequence in order along the last axis, and the shape of one number from each."""
    require(a.dtype.kind != "c", "the numbers are complex")
    axes = views.axes_of(a, axis)
    others = [each for each in range(a.ndim) if each not in axes]
    rows = views.reshape(views.transpose(a, [*others, *axes]), [a.shape[n] for n in others] + [-1])
    kept = [1 if n in axes else length for n, length in enumerate(a.shape)]
    return _record("sort", step, rows, rows.ndim - 1), kept if keepdims else list(rows.shape[:-1])


def _or_nan(found: Value, last: Value) -> Value:
    return where(xp.isnan(last), np.nan, found) if last.dtype.kind == "f" else found


def _median(
    step: Step,
    a: Value,
    axis: AxisList | None = None,
    out: object = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Any:
    require(out is None, "it has an out")
    rows, shape = _rows(step, a, axis, keepdims)
    length = rows.shape[-1]
    middle = xp.mean(rows[..., (length - 1) // 2 : length // 2 + 1], -1)
    return views.reshape(_or_nan(middle, rows[..., -1]), shape)


def _between(rows: Value, places: NDArray[Any], dtype: DType) -> Value:
    """With NumPy's arithmetic, which shows beside an infinity and in integers that wrap."""
    below = np.floor(places).astype(np.intp)
    low, high = rows[..., below], rows[..., np.minimum(below + 1, rows.shape[-1] - 1)]
    share = (places - below).astype(dtype)
    return where(share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share))


def _quantile(
    function: Callable[..., Any],
    step: Step,
    a: Value,
    q: Any,
    axis: AxisList | None = None,
    out: object = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Any:
    require(out is None and method in ("linear", "midpoint", *_ROUNDINGS), "it has other options")
    require(a.dtype.kind in "iuf", "the array holds no real numbers")
    q = materialise(q, READ) if isinstance(q, Value) else q
    require(np.size(q), "it is asked for no share")
    dtype = ask(function, np.ones(2, a.dtype), q, method=method).dtype  # which also checks q
    rows, shape = _rows(step, a, axis, keepdims)
    shares = np.ravel(q) / 100 if function is np.percentile else np.ravel(q)
    places = (rows.shape[-1] - 1) * shares
    if method == "midpoint":
        places = (np.floor(places) + np.ceil(places)) / 2
    if method in _ROUNDINGS or places.dtype.kind != "f":
        found = rows[..., _ROUNDINGS.get(method, operator.pos)(places).astype(np.intp)]
    else:
        found = _between(rows, places, dtype)
    found = views.moveaxis(_or_nan(cast(found, dtype), rows[..., -1:]), -1, 0)
    return views.reshape(found, [*np.shape(q), *shape])._copy(dtype, None, True)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "np.sort": partial(_sort, "sort"),
    "np.argsort": partial(_sort, "argsort"),
    "np.partition": partial(_partition, "sort"),
    "np.argpartition": partial(_partition, "argsort"),
    "np.unique": _unique,
    "np.median": _median,
    "np.percentile": partial(_quantile, np.percentile),
    "np.quantile": partial(_quantile, np.quantile),
}
