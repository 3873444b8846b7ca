"""New arrays: filled ones, ranges, grids and triangles."""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpunum._core import Value
from gpunum._ir.index_maps import Shape
from gpunum._ir.nodes import FLOAT64, INT64, DType
from gpunum._numpy import joins, views, writes
from gpunum._numpy.arguments import Order, as_shape
from gpunum._numpy.registry import family, rule
from gpunum._numpy.ufuncs import cast, where
from gpunum._trace.containers import can_stand_for, holds_value, map_items, resolved
from gpunum._trace.context import asked_for, current, lift, materialise, unsupported
from gpunum._trace.errors import Unsupported
from gpunum._trace.kinds import EXPLAIN, OWNED, READ

FEW = 1 << 16  # elements, which NumPy makes sooner than a kernel would
BOOKKEEPING = 64  # so few integers in a literal are shapes or indices, and stay NumPy's


def adopt(made: object) -> object:
    """For what NumPy has just made."""
    if type(made) is not np.ndarray:
        return made
    if not can_stand_for(made):
        raise unsupported(f"an array of {made.dtype}")
    return current().array(made, OWNED)


def _in_numpy(function: Callable[..., object], /, *arguments: object, **keywords: object) -> Any:
    """For a function whose arguments are numbers."""
    given, named = map_items(
        lambda x: materialise(x, READ) if isinstance(x, Value) else x, (arguments, keywords)
    )
    return map_items(adopt, function(*given, **named))


for _function in (np.logspace, np.geomspace, np.fft.fftfreq, np.fft.rfftfreq):
    rule(_function, is_hidden=True)(partial(_in_numpy, _function))


@rule(np.full, is_hidden=True)
def full(shape: Shape, fill_value: object, dtype: DType | None = None, order: Order = "C") -> Value:
    if order not in ("C", "F"):
        raise unsupported(f"order={order!r}")
    dtype = lift(fill_value).dtype if dtype is None else dtype
    return joins.filled(shape, fill_value, dtype, range(len(shape))[:: 1 if order == "C" else -1])


@family("zeros empty ones ndarray", is_hidden=True)
def _filled(name: str, shape: Shape, dtype: DType = FLOAT64, order: Order = "C") -> Value:
    return full(shape, int(name == "ones"), dtype, order)


@rule(np.full_like)
def _full_like(
    a: Value,
    fill_value: object,
    dtype: DType | None = None,
    order: Order = "K",
    *,
    shape: Shape | None = None,
) -> Value:
    shape = a.shape if shape is None else shape
    is_fortran = order == "F" or (
        order == "A" and views.is_packed(a, "F") and not views.is_packed(a, "C")
    )
    plain = range(len(shape))[:: -1 if is_fortran else 1]
    axes = views.axes_in(a, order) if len(shape) == a.ndim else plain
    return joins.filled(shape, fill_value, a.dtype if dtype is None else dtype, axes)


@family("zeros_like empty_like ones_like")
def _filled_like(
    name: str,
    a: Value,
    dtype: DType | None = None,
    order: Order = "K",
    *,
    shape: Shape | None = None,
) -> Value:
    return _full_like(a, int(name == "ones_like"), dtype, order, shape=shape)


@rule(np.imag, is_untraced=lambda val: val.dtype.kind == "c")
def _imag(val: Any) -> object:
    if val.dtype.kind == "c":
        return val._part(True)
    zeros = _full_like(val, 0, order="A")
    return zeros._view(0, zeros.shape, zeros.strides, True) if val.ndim else zeros[()]


def _nested(items: object, dtype: DType | None) -> Value:
    if not isinstance(items, list | tuple):
        return lift(items) if dtype is None else writes.assigned(items, dtype)
    can_wait = current().mode != EXPLAIN and current().symbols is None
    if can_wait and len(items) > joins.MANY and np.ndim(items[0]) == 0:
        return lift(_in_numpy(np.array, items, dtype))
    return joins.stack([_nested(each, dtype) for each in items], dtype=dtype, casting="unsafe")


@rule(np.array, is_hidden=True)
def _array(
    object: Any,
    dtype: DTypeLike | None = None,
    *,
    copy: Any = True,
    order: Order | None = "K",
    ndmin: int = 0,
) -> object:
    if isinstance(copy, Enum):  # as the array API's wrappers give it
        copy = {"ALWAYS": True, "NEVER": False}.get(copy.name)
    if not holds_value(object := resolved(object)):
        how: dict[str, Any] = {"dtype": dtype, "copy": copy, "order": order, "ndmin": ndmin}
        made = np.array(object, **how)
        is_new = copy or isinstance(object, list | tuple)
        is_numbers = made.dtype.kind in "fc" or made.size > BOOKKEEPING
        return adopt(made) if is_new and is_numbers and can_stand_for(made) else made
    if copy is False:
        raise unsupported("copy=False")
    asked = None if dtype is None else asked_for(dtype)
    if not isinstance(object, Value):
        return views.at_least(ndmin, views.copy(_nested(object, asked), "CF"[order == "F"]))
    source = lift(object)
    source = views.copy(source) if source._is_scalar else source
    asked = source.dtype if asked is None else asked
    return views.at_least(ndmin, views.astype(source, asked, order or "K", copy=bool(copy)))


@family("asarray asanyarray", is_hidden=True)
def _asarray(
    name: str,
    a: Any,
    dtype: DTypeLike | None = None,
    order: Order | None = None,
    *,
    copy: bool | None = None,
) -> object:
    if (
        isinstance(a, Value)
        and dtype is None
        and order is None
        and copy is None
        and not a._is_scalar
    ):
        return lift(a)
    if name == "asanyarray" and not isinstance(a, Value) and isinstance(a, np.ndarray):
        return getattr(np, name)(a, dtype, order, copy=copy)
    return _array(a, dtype, copy=copy, order=order)


@family("ascontiguousarray asfortranarray", is_hidden=True)
def _contiguous(name: str, a: object, dtype: DTypeLike | None = None) -> object:
    return _array(a, dtype, copy=None, order="CF"["fortran" in name], ndmin=1)


def _are_numbers(*things: object) -> bool:
    return all((type(x) is int or type(x) is float) and abs(x) < 2**52 for x in things)


@rule(np.arange, is_hidden=True)
def _arange(*limits: Any, **keywords: Any) -> object:
    if 1 <= len(limits) <= 3 and _are_numbers(*limits) and keywords.keys() <= {"dtype"}:
        start, stop, spacing = (0, *limits, 1) if len(limits) == 1 else (*limits, 1)[:3]
        length = math.ceil((stop - start) / spacing) if spacing else 0
        own, asked = np.result_type(*limits), keywords.get("dtype")
        dtype = own if asked is None else asked_for(asked)
        if length > FEW and own == INT64 and (dtype.kind in "iu" or dtype == FLOAT64):
            np.arange(
                start, start + 2 * spacing, spacing, dtype=dtype
            )  # it may not hold the first two
            return views.astype(start + joins.iota(length) * spacing, dtype)
        if length > FEW and dtype == FLOAT64:
            index, second = joins.iota(length), float(start + spacing)
            later = where(index == 1, second, float(start) + index * (second - start))
            return views.copy(where(index == 0, float(start), later))
    return _in_numpy(np.arange, *limits, **keywords)


@rule(np.linspace, is_hidden=True)
def _linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, *more: object, **keywords: object
) -> object:
    is_usual = not more and not keywords and _are_numbers(start, stop) and num > FEW
    if not is_usual or not (spacing := (float(stop) - float(start)) / (num - endpoint)):
        return _in_numpy(np.linspace, start, stop, num, endpoint, *more, **keywords)
    index = joins.iota(num)
    points = index * spacing + float(start)
    return views.copy(where(index == num - 1, float(stop), points)) if endpoint else points


def lines(shape: Shape, dtype: DType) -> list[Value]:
    """The indices along each axis."""
    return [views.astype(joins.iota(length), dtype) for length in shape]


@rule(np.indices, is_hidden=True)
def _indices(dimensions: object, dtype: DType = INT64, sparse: bool = False) -> object:
    if (
        dtype.kind == "b"
        or not isinstance(dimensions, tuple | list | range | np.ndarray)
        or np.ndim(dimensions) != 1
        or not len(dimensions)
    ):
        raise unsupported("this form of np.indices")
    grids = joins.meshgrid(*lines(as_shape(dimensions), dtype), sparse=sparse, indexing="ij")
    return grids if sparse else joins.stack(grids)


def _grid(name: str, key: object) -> object:
    lines = _in_numpy(np.ogrid.__getitem__, key)
    if name == "ogrid" or not isinstance(key, tuple):
        return lines
    return joins.stack(joins.meshgrid(*lines, indexing="ij"))


for _name in ("mgrid", "ogrid"):
    rule(f"np.{_name}", is_hidden=True)(partial(_grid, _name))


def _above_diagonal(rows: int, columns: int) -> Value:
    """How far each element is."""
    return joins.iota(columns) - views.reshape(joins.iota(rows), (rows, 1))


@rule(np.eye, is_hidden=True)
def _eye(
    N: int, M: int | None = None, k: int = 0, dtype: DType = FLOAT64, order: Order = "C"
) -> Value:
    if order not in ("C", "F") or min(N, M or 0) < 0:
        raise unsupported("this form of np.eye")
    return views.astype(_above_diagonal(N, N if M is None else M) == k, dtype, order)


@rule(np.identity, is_hidden=True)
def _identity(n: int, dtype: DType = FLOAT64) -> Value:
    return _eye(n, dtype=dtype)


@rule(np.diag, needs_segments=True)
def _diag(v: Value, k: int = 0) -> Value:
    if v.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    if v.ndim == 2:
        return views.diagonal(v, k)
    line = joins.concatenate([v, joins.filled((abs(k),), 0, v.dtype)]) if k else v
    is_on_it = _above_diagonal(len(line), len(line)) == k
    return views.copy(where(is_on_it, line[:, None] if k >= 0 else line, cast(0, v.dtype)), "C")


@family("triu tril", needs_segments=True)
def _triangle(name: str, m: Value, k: int = 0) -> Value:
    if not m.ndim:
        raise Unsupported("a triangle needs an array with a dimension")
    distances = _above_diagonal(m.shape[-min(m.ndim, 2)], m.shape[-1])
    return where(distances >= k if name == "triu" else distances <= k, m, cast(0, m.dtype))
