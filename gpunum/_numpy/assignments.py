"""The functions that write to their first argument."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpunum._core import Value
from gpunum._ir import index_maps
from gpunum._ir.index_maps import Shape
from gpunum._ir.nodes import BOOL, FLOAT64, INT64, UINT64, DType, ScatterOp
from gpunum._numpy import indexing, indirect, joins, ufuncs, views, writes
from gpunum._numpy.arguments import Axis, Out
from gpunum._numpy.registry import RULES, Rule, rule
from gpunum._numpy.ufuncs import cast, where
from gpunum._trace.context import lift, require_gpu, unsupported
from gpunum._trace.errors import Unsupported, ask

_LOWEST = -(2**63)

# These are handed over, and NumPy must then be lent memory that it may write to.
for _key in (np.put, "x.sort", "x.partition", "x.put", "x.setfield", "x.byteswap"):
    RULES[_key] = Rule(_key, writes_first=True)


def _assign_by_mask(a: Value, items: list[Any], value: Value) -> bool:
    """If the key has no array but one mask, and the value is the same for all that it picks."""
    places = [place for place, item in enumerate(items) if isinstance(item, Value)]
    if len(places) > 1 or not writes.is_mask(mask := items[places[0]]):
        return False
    after = sum(item is None or type(item) is slice for item in items[places[0] + 1 :])
    is_alone = not any(type(item) is int for item in items)
    if value.size > 1 and not (is_alone and value.ndim <= after):
        return False
    key = (*items[: places[0]], *[slice(None)] * mask.ndim, *items[places[0] + 1 :])
    target = views.assigned_part(a, key)
    value = views.reshape(value, ()) if value.size == 1 else value
    if not value.size or index_maps.broadcast_shapes(value.shape, target.shape) != target.shape:
        return False
    writes.overwrite(target, where(views.reshape(mask, mask.shape + (1,) * after), value, target))
    return True


def assign(a: Value, key: object, value: ArrayLike) -> None:
    """`a[key] = value`, for a key with an array in it."""
    items = indexing.items_of(a, key)
    if len(items) == 1 and writes.is_mask(items[0]) and np.ndim(value) > 1:
        raise Unsupported(
            f"x[mask] = y needs y to have one dimension at most, not {np.ndim(value)}"
        )
    source = writes.assigned(writes.unchecked(value), a.dtype)
    if _assign_by_mask(a, items, source):
        return
    positions, order, _, are_distinct = indexing.locate(a, items)
    how = ScatterOp.ANY if are_distinct or source.size == 1 else ScatterOp.LAST
    source = writes.assigned(source, a.dtype, positions.ndim)
    try:
        source = views.broadcast_to(source, positions.shape)
    except ValueError:
        raise ValueError(
            f"shape mismatch: value array of shape {source.shape} could not be broadcast to "
            f"indexing result of shape {positions.shape}"
        ) from None
    writes.overwrite(a, indirect.scatter(how, a, order, positions, source) if source.size else a)


@rule(np.put_along_axis, needs_segments=True, writes_first=True)
def _put_along_axis(arr: object, indices: Out, values: ArrayLike, axis: Axis) -> None:
    assign(a := writes.traced(arr), indexing.along_axis(a, indices, axis), values)


def _keys(x: Value, is_falling: bool) -> Value:
    """Integers in the order of the numbers, or in its reverse. A NaN has the greatest."""
    if x.dtype.kind != "f":
        keys = cast(x, INT64) ^ (_LOWEST if x.dtype == UINT64 else 0)
        return ~keys if is_falling else keys
    bits = ufuncs.as_they_are("reinterpret", INT64, cast(-x if is_falling else x, FLOAT64))
    return where(x == x, bits ^ (bits >> 63 & ~_LOWEST), ~_LOWEST)


def _of_keys(keys: Value, dtype: DType, is_falling: bool) -> Value:
    if dtype.kind != "f":
        return cast((~keys if is_falling else keys) ^ (_LOWEST if dtype == UINT64 else 0), dtype)
    x = ufuncs.as_they_are("reinterpret", FLOAT64, keys ^ (keys >> 63 & ~_LOWEST))
    return cast(-x if is_falling else x, dtype)


def _keep_extremes(is_least: bool, a: Value, key: object, b: Value) -> None:
    positions, order, _, _ = indexing.locate(a, indexing.items_of(a, key))
    if positions.size:
        start, values = (_keys(cast(each, a.dtype), is_least) for each in (a, b))
        keys = indirect.scatter(ScatterOp.RAISE, start, order, positions, values)
        writes.overwrite(a, _of_keys(keys, a.dtype, is_least))


@rule("ufunc.at", needs_segments=True, writes_first=True)
def _at(ufunc: Any, array: object, key: object, given: object = None) -> None:
    if (
        ufunc not in (np.add, np.subtract, np.maximum, np.minimum)
        or given is None
        or not views.has_index_array(key)
    ):
        raise unsupported(f"this form of np.{ufunc.__name__}.at")
    a = writes.traced(array)
    if type(given) is int:  # whether it must fit is NumPy's to say
        ask(ufunc.at, np.zeros(1, a.dtype), [0], given)
    b = lift(given)
    common = np.result_type(a.dtype, b.dtype)
    if ufunc in (np.maximum, np.minimum):
        is_whole = type(given) is int and a.dtype.kind in "iu"
        holds = is_whole and np.iinfo(a.dtype).min <= given <= np.iinfo(a.dtype).max  # type: ignore[operator]
        if common.kind == "c" or not (holds or common == a.dtype or a.dtype.kind == "f"):
            raise unsupported(f"np.{ufunc.__name__}.at of {b.dtype} on an array of {a.dtype}")
        require_gpu(3e-9 * b.size)
        _keep_extremes(ufunc is np.minimum, a, key, cast(b, common))
        return
    if a.dtype == BOOL or (a.dtype.kind in "iu" and common.kind not in "iu"):
        raise unsupported(f"np.{ufunc.__name__}.at of {b.dtype} on an array of {a.dtype}")
    views.check_cast(b.dtype, a.dtype, "unsafe" if a.dtype.kind in "iu" else "same_kind")
    b = cast(b, common) if b.dtype.kind in "iu" and common.kind in "fc" else b
    positions, order, _, _ = indexing.locate(a, indexing.items_of(a, key))
    sums = indirect.totals(a.size, positions, views.broadcast_to(b, positions.shape))
    sums = views.reshape(sums, [a.shape[n] for n in order])
    sums = views.transpose(sums, np.argsort(order).tolist())
    if a.dtype.kind in "iu":
        writes.overwrite(a, ufunc(a, cast(sums, a.dtype)))
    else:  # a zero that nothing is added to keeps its sign
        writes.overwrite(a, where(sums == 0, a, ufunc(a, sums)))


def _cycled(given: object, shape: Shape, dtype: DType) -> Value:
    """Repeated as often as it takes to fill that shape."""
    values = writes.assigned(given, dtype)
    if not values.size:
        raise unsupported("an empty array of values")
    if values.size not in (1, math.prod(shape)):
        values = indirect.gather(values, joins.iota(math.prod(shape)) % values.size)
    return views.reshape(values, () if values.size == 1 else shape)


@rule(np.fill_diagonal, needs_segments=True, writes_first=True)
def _fill_diagonal(a: object, val: object, wrap: bool = False) -> None:
    if not isinstance(a, Value) or a.ndim != 2 or (wrap and a.shape[0] > a.shape[1]):
        raise unsupported("this form of np.fill_diagonal")
    target = views.diagonal(a, writes=True)
    writes.overwrite(target, _cycled(writes.unchecked(val), target.shape, a.dtype))


@rule(np.putmask, needs_segments=True, writes_first=True)
def _putmask(a: object, mask: Value, values: object) -> None:
    a = writes.traced(a)
    if mask.size != a.size:
        raise ValueError("putmask: mask and data must be the same size")
    if hasattr(values, "dtype"):
        views.check_cast(values.dtype, a.dtype, "safe")
    writes.overwrite(a, where(views.reshape(mask, a.shape), _cycled(values, a.shape, a.dtype), a))


@rule(np.copyto, needs_segments=True, writes_first=True)
def _copyto(dst: object, src: object, casting: str = "same_kind", where: object = True) -> None:
    dst = writes.traced(dst)
    source = writes.copied(src, dst.dtype, dst.ndim, casting)
    if where is not True:
        views.check_cast((mask := lift(where)).dtype, BOOL, "safe")
        src = source = ufuncs.where(mask, source, dst)
    writes.copy_into(dst, src, source)
