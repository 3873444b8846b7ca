"""Views and copies of traced values and DeviceArrays, each wherever NumPy makes one.

Both kinds of array have NumPy's strides, so a view is only arithmetic on those.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.typing import ArrayLike, NDArray

from gpunum._core import Array, DeviceStorage, Value
from gpunum._ir import index_maps
from gpunum._ir.index_maps import Shape
from gpunum._ir.nodes import DType
from gpunum._numpy.arguments import ArrayT, Axes, Axis, AxisList, Order, as_array, as_shape
from gpunum._numpy.registry import RULES, family, rule
from gpunum._trace.containers import Deferred, holds_value
from gpunum._trace.context import lift, unsupported, warn_if_discarding
from gpunum._trace.errors import Unsupported, ask


def _ours(a: ArrayT) -> ArrayT:
    """In direct mode, an operator within a built-in job gives NumPy's array."""
    return a if isinstance(a, Array) else lift(a)


def _view(a: ArrayT, shape: Shape, strides: Shape) -> ArrayT:
    return a if a._is_scalar and not shape else a._view(0, shape, strides)


def strided(array: NDArray[Any] | DeviceStorage, offset: int, shape: Shape, strides: Shape) -> Any:
    """The part of an array that an input node describes."""
    if isinstance(array, DeviceStorage):
        return array._view(offset, shape, strides)
    if 0 in shape:
        return np.empty(shape, array.dtype)
    first = as_strided(array, (2,), (offset,))[1:]
    return as_strided(first, shape, strides)


def axes_of(a: Array, axis: AxisList | None) -> Shape:
    """Each counted from zero. None stands for all."""
    return tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)


def is_packed(a: Array | NDArray[Any], order: str) -> bool:
    way = 1 if order == "C" else -1
    return index_maps.is_packed(a.shape[::way], a.strides[::way], a.itemsize)


def _c_or_f(a: Array, order: Order) -> str:
    """What NumPy's `order` means for this array: "C", "F", or "K" if it is neither."""
    letter = str(order).upper()
    if letter not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    if letter in "CF":
        return letter
    if is_packed(a, "C"):
        return "C"
    return "F" if is_packed(a, "F") else "C" if letter == "A" else "K"


def axes_in(a: Array, order: Order) -> Shape:
    """The axes of a copy in that order, from slowest to fastest."""
    letter = _c_or_f(a, order)
    axes = tuple(range(a.ndim))
    if letter == "K":
        return tuple(sorted(axes, key=lambda axis: -abs(a.strides[axis])))
    return axes if letter == "C" else axes[::-1]


@rule(np.copy, is_untraced=True)
def copy(a: ArrayT, order: Order = "K") -> ArrayT:
    return a._copy(a.dtype, axes_in(a, order), False)


def are_in_c_order(*arrays: Array) -> bool:
    return all(each._order == tuple(range(each.ndim)) for each in arrays)


class _Sample(NamedTuple):
    shape: Shape
    order: Shape

    def make(self) -> NDArray[Any]:
        return np.zeros([self.shape[x] for x in self.order], int).transpose(np.argsort(self.order))


@lru_cache(maxsize=256)
def _numpys_order(function: Callable[..., NDArray[Any]], *arguments: object) -> Shape:
    made = function(*(x.make() if type(x) is _Sample else x for x in arguments))
    return index_maps.memory_order(made.shape, made.strides)


def laid_out_as(result: Value, function: Callable[..., NDArray[Any]], *arguments: object) -> Value:
    """The result, with its axes in the order that NumPy's function would give them. Tiny arrays
    show that, where NumPy's rule is not worth writing again."""
    if result.ndim < 2 or not result.size:
        return result
    tiny = [
        _Sample(tuple(min(n, 2) for n in x.shape), x._order) if isinstance(x, Array) else x
        for x in arguments
    ]
    return result._copy(result.dtype, _numpys_order(function, *tiny), True)


@rule(np.astype, "x.astype", is_untraced=True)
def astype(
    x: ArrayT, dtype: DType, order: Order = "K", casting: str = "unsafe", *, copy: bool = True
) -> ArrayT:
    if casting != "unsafe":
        check_cast(x.dtype, dtype, casting)
    if not copy and x.dtype == dtype and (order == "K" or is_packed(x, _c_or_f(x, order))):
        return x
    warn_if_discarding(x.dtype, dtype)
    return x._copy(dtype, axes_in(x, order), x._is_scalar)


def check_cast(source: DType, target: DType, casting: Any = "same_kind") -> None:
    if casting == "same_value":  # only the numbers can tell
        raise unsupported("casting='same_value'")
    if not np.can_cast(source, target, casting):
        raise Unsupported(
            f"cannot cast from {source} to {target} with casting rule {casting!r}. Choose another "
            "dtype, or convert with .astype."
        )


def key_items(key: object) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def is_plain_item(item: object) -> bool:
    return item is None or item is Ellipsis or type(item) is slice


def is_index_array(item: object) -> bool:
    """Whether one item of a key makes it an advanced index."""
    if isinstance(item, Value):
        return not item._is_scalar
    return isinstance(item, list | tuple | range | Deferred) or getattr(item, "ndim", 0) > 0


def has_index_array(key: object) -> bool:
    return any(map(is_index_array, key_items(key)))


def integer(item: Any) -> int:
    is_number = isinstance(item, Value) and item._is_scalar and item._trace.has_segments
    is_array = is_index_array(item) or (isinstance(item, Value) and not is_number)
    if is_array or isinstance(item, bool) or getattr(item, "dtype", None) == np.bool_:
        raise unsupported("indexing by an array" if is_array else "indexing by True or False")
    is_whole = getattr(item, "dtype", np.dtype(int)).kind in "iu"
    if not is_whole or not hasattr(item, "__index__"):
        raise IndexError(f"only integers, slices, ... and None are valid indices, not {item!r}")
    return ask(operator.index, item)


def _basic_key(key: object) -> tuple[object, ...]:
    """The key in the terms that csrc/record/index.c takes."""
    return tuple(item if is_plain_item(item) else integer(item) for item in key_items(key))


def assigned_part(a: ArrayT, key: object) -> ArrayT:
    """What `a[key] = ...` writes to: a view, even if it is one element."""
    items = _basic_key(key)
    return a[items if ... in items else (*items, ...)]


def subscript(a: ArrayT, key: object) -> ArrayT:
    """`a[key]`, for a key with more in it than C takes. An array in the key makes it a copy."""
    part = a[_basic_key(key)]
    return copy(part) if part.ndim and np.ndarray in map(type, key_items(key)) else part


@rule(np.transpose, is_untraced=True)
def transpose(a: ArrayT, axes: AxisList | None = None) -> ArrayT:
    a = _ours(a)
    if axes is None:
        return _view(a, a.shape[::-1], a.strides[::-1])
    order = normalize_axis_tuple(axes, a.ndim)
    if len(order) != a.ndim:
        raise ValueError("axes don't match array")
    shape, strides = a.shape, a.strides
    return _view(a, tuple([shape[x] for x in order]), tuple([strides[x] for x in order]))


@rule(np.broadcast_to, is_untraced=True)
def broadcast_to(array: ArrayT, shape: Shape) -> ArrayT:
    array = _ours(array)
    if min(shape, default=0) < 0 or index_maps.broadcast_shapes(array.shape, shape) != shape:
        raise ValueError(f"could not broadcast an array of shape {array.shape} to shape {shape}")
    own = [
        stride * (length != 1) for length, stride in zip(array.shape, array.strides, strict=True)
    ]
    return array._view(0, shape, [0] * (len(shape) - len(own)) + own, True)


@lru_cache(maxsize=256)
def _complete(shape: Shape, size: int) -> Shape:
    known = math.prod(length for length in shape if length >= 0)
    unknown = sum(length < 0 for length in shape)
    full = tuple(size // known if length < 0 and known else length for length in shape)
    if unknown > 1 or min(full, default=0) < 0 or math.prod(full) != size:
        raise ValueError(f"cannot reshape array of size {size} into shape {shape}")
    return full


@rule(np.reshape, is_untraced=True)
def reshape(
    a: ArrayT, shape: object, order: Order | None = "C", *, copy: bool | None = None
) -> ArrayT:
    a = _ours(a)
    shape = _complete(as_shape(shape), a.size)
    if order == "K":
        raise unsupported(f"order={order!r}", "Say 'C' or 'F'.")
    if _c_or_f(a, order or "C") == "F":
        return transpose(reshape(transpose(a), shape[::-1], copy=copy))
    strides = None if copy else index_maps.reshaped_strides(a.shape, a.strides, shape)
    if strides is None and copy is False:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    if strides is None or not a.size:
        a = a._copy(a.dtype, None, a._is_scalar) if strides is None else a
        strides = index_maps.packed_strides(shape, tuple(range(len(shape))), a.itemsize)
    return _view(a, shape, strides)


@rule("x.flatten")
def flatten(a: ArrayT, order: Order = "C") -> ArrayT:
    return reshape(a, -1, order, copy=True) if a.ndim else copy(reshape(a, 1))


@rule(np.ravel, is_untraced=True)
def ravel(a: ArrayT, order: Order = "C") -> ArrayT:
    return reshape(a, -1, order) if is_packed(a, _c_or_f(a, order)) else flatten(a, order)


@family("flip flipud fliplr", is_untraced=True)
def _flip(name: str, m: Array, axis: AxisList | None = None) -> Array:
    axes = axes_of(m, axis if name == "flip" else int(name == "fliplr"))
    return m[tuple(slice(None, None, -1 if each in axes else 1) for each in range(m.ndim))]


@rule(np.rot90, is_untraced=True)
def _rot90(m: Array, k: int = 1, axes: Shape = (0, 1)) -> Array:
    if len(axes) != 2 or len(set(axes_of(m, axes))) != 2:
        raise ValueError("rot90 needs two axes that differ")
    turned = swapaxes(m, *axes) if k % 2 else m
    return _flip("flip", turned, [(), axes[:1], axes, axes[1:]][k % 4])


@family("unstack", is_untraced=True)
def _unstack(name: str, x: Array, *, axis: Axis = 0) -> tuple[Array, ...]:
    moved = moveaxis(x, axis, 0)
    return tuple(moved[place] for place in range(len(moved)))


@rule(np.expand_dims, is_untraced=True)
def _expand_dims(a: Array, axis: Shape) -> Array:
    rank = a.ndim + len(axis)
    added = normalize_axis_tuple(axis, rank)
    return a[(*(None if each in added else slice(None) for each in range(rank)), ...)]


@rule(np.squeeze, is_untraced=True)
def _squeeze(a: Array, axis: Axes | None = None) -> Array:
    ones = [each for each, length in enumerate(a.shape) if length == 1]
    gone = ones if axis is None else axes_of(a, axis)
    if not set(gone) <= set(ones):
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return reshape(a, [n for each, n in enumerate(a.shape) if each not in gone]) if gone else a


@rule(np.swapaxes, is_untraced=True)
def swapaxes(a: ArrayT, axis1: Axis, axis2: Axis) -> ArrayT:
    order = list(range(a.ndim))
    first, second = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    order[first], order[second] = second, first
    return transpose(a, order)


@rule(np.matrix_transpose, is_untraced=True)
def _matrix_transpose(x: Array) -> Array:
    return swapaxes(x, -1, -2)


@rule(np.moveaxis, is_untraced=True)
def moveaxis(a: ArrayT, source: AxisList, destination: AxisList) -> ArrayT:
    moved = normalize_axis_tuple(source, a.ndim, "source")
    places = normalize_axis_tuple(destination, a.ndim, "destination")
    if len(moved) != len(places):
        raise ValueError("moveaxis needs as many destinations as sources")
    arrivals = dict(zip(places, moved, strict=True))
    others = (axis for axis in range(a.ndim) if axis not in moved)
    return transpose(a, [arrivals[n] if n in arrivals else next(others) for n in range(a.ndim)])


@rule(np.real, is_untraced=True)
def _real(val: Array) -> Array:
    return val._part(False) if val.dtype.kind == "c" else val


def at_least(rank: int, a: ArrayT) -> ArrayT:
    return a if a.ndim >= rank else reshape(a, (1,) * (rank - a.ndim) + a.shape)


def at_least_3d(a: ArrayT) -> ArrayT:
    return a[..., None] if a.ndim == 2 else a if a.ndim > 2 else reshape(a, (1, a.size, 1))


@family("split array_split hsplit vsplit dsplit", is_untraced=True)
def _split(name: str, ary: ArrayLike, indices_or_sections: Any, *axis: Any, **named: Any) -> object:
    """NumPy's own code takes only views, but ten times as long."""
    a, count = as_array(ary), indices_or_sections
    if isinstance(count, Array):
        raise unsupported(f"np.{name} at computed indices")
    is_usual = name == "split" and not axis and not named and type(count) is int and a.ndim
    if is_usual and count > 0 and len(a) % count == 0:
        length = len(a) // count
        return [a[start * length : (start + 1) * length] for start in range(count)]
    return ask(getattr(np, name)._implementation, a, count, *axis, **named)


@family("atleast_1d atleast_2d atleast_3d", is_untraced=True)
def _each_at_least(name: str, *arys: ArrayLike) -> object:
    def one(a: Array) -> Array:
        return at_least_3d(a) if name == "atleast_3d" else at_least(int(name[-2]), a)

    given = [
        RULES[np.array].result((x,), {}) if isinstance(x, list | tuple) and holds_value(x) else x
        for x in arys
    ]
    made = [one(as_array(x)) if isinstance(x, Array) else getattr(np, name)(x) for x in given]
    return made[0] if len(made) == 1 else tuple(made)


@rule(np.broadcast_arrays, is_untraced=True)
def _broadcast_arrays(*args: ArrayLike) -> object:
    arrays: list[Any] = [as_array(x) if isinstance(x, Array) else np.asarray(x) for x in args]
    shape = np.broadcast_shapes(*(each.shape for each in arrays))
    return tuple(x if x.shape == shape else np.broadcast_to(x, shape) for x in arrays)


# Dask's slices cannot express these two.
@rule(np.diagonal, is_untraced=True, needs_segments=True)
def diagonal(
    a: ArrayT, offset: int = 0, axis1: Axis = 0, axis2: Axis = 1, *, writes: bool = False
) -> ArrayT:
    if a.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    if normalize_axis_index(axis1, a.ndim) == normalize_axis_index(axis2, a.ndim):
        raise ValueError("axis1 and axis2 cannot be the same")
    a = moveaxis(a, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    shape, strides = (*a.shape[:-2], min(a.shape[-2:])), (*a.strides[:-2], sum(a.strides[-2:]))
    return a._view(0, shape, strides, not writes)


@rule(sliding_window_view, is_untraced=True, needs_segments=True)
def windows(x: ArrayT, window_shape: Shape, axis: AxisList | None = None) -> ArrayT:
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, None, True)
    if len(window_shape) != len(axes) or min(window_shape, default=0) < 0:
        raise ValueError("window_shape needs one length for each axis, and none that is negative")
    shape = list(x.shape)
    for along, length in zip(axes, window_shape, strict=True):
        if length > shape[along]:
            raise ValueError("window shape cannot be larger than input array shape")
        shape[along] -= length - 1
    return x._view(0, (*shape, *window_shape), (*x.strides, *(x.strides[a] for a in axes)), True)
