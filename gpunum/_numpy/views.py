"""Views and copies of traced values and DeviceArrays, each wherever NumPy makes one.

Both kinds of array have NumPy's strides, so a view is only arithmetic on those.
"""

from __future__ import annotations

import math
import operator
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided

from gpunum import _core
from gpunum._ir import index_maps
from gpunum._trace.containers import Deferred
from gpunum._trace.context import asked_for, lift, unsupported, warn_if_discarding

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._ir.index_maps import Shape


def ours(thing: Any) -> Any:
    return thing if isinstance(thing, _core.DeviceStorage) else lift(thing)


def _view(a: Any, shape: Shape, strides: Shape) -> Any:
    return a if a._is_scalar and not shape else a._view(0, shape, strides)


def strided(array: Any, offset: int, shape: Shape, strides: Shape) -> Any:
    """The part of an ndarray or a DeviceArray that an input node describes."""
    if isinstance(array, _core.DeviceStorage):
        return array._view(offset, shape, strides)
    if 0 in shape:
        return np.empty(shape, array.dtype)
    first = as_strided(array, (2,), (offset,))[1:]
    return as_strided(first, shape, strides)


def as_shape(given: Any) -> Shape:
    shape = tuple(map(operator.index, given if np.iterable(given) else [given]))
    if len(shape) > index_maps.MAX_RANK:
        raise ValueError(f"an array can have {index_maps.MAX_RANK} dimensions at most")
    return shape


def is_packed(a: Any, order: str) -> bool:
    way = 1 if order == "C" else -1
    return index_maps.is_packed(a.shape[::way], a.strides[::way], a.itemsize)


def _c_or_f(a: Any, order: Any) -> str:
    """What NumPy's `order` means for this array: "C", "F", or "K" if it is neither."""
    letter = str(order).upper()
    if letter not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    if letter in "CF":
        return letter
    if is_packed(a, "C"):
        return "C"
    return "F" if is_packed(a, "F") else "C" if letter == "A" else "K"


def axes_in(a: Any, order: Any) -> Shape:
    """The axes of a copy in that order, from slowest to fastest."""
    letter = _c_or_f(a, order)
    axes = tuple(range(a.ndim))
    if letter == "K":
        return tuple(sorted(axes, key=lambda axis: -abs(a.strides[axis])))
    return axes if letter == "C" else axes[::-1]


def copy(a: Any, order: Any = "K") -> Any:
    return a._copy(a.dtype, axes_in(a, order), False)


def are_in_c_order(*arrays: Any) -> bool:
    return all(each._order == tuple(range(each.ndim)) for each in arrays)


class _Sample(NamedTuple):
    shape: Shape
    order: Shape

    def make(self) -> Any:
        return np.zeros([self.shape[x] for x in self.order], int).transpose(np.argsort(self.order))


@lru_cache(maxsize=256)
def _numpys_order(function: Callable[..., Any], *arguments: Any) -> Shape:
    made = function(*(x.make() if type(x) is _Sample else x for x in arguments))
    return index_maps.memory_order(made.shape, made.strides)


def laid_out_as(result: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """The result, with its axes in the order that NumPy's function would give them. Tiny arrays
    show that, where NumPy's rule is not worth writing again."""
    if result.ndim < 2 or not result.size:
        return result
    tiny = [
        _Sample(tuple(min(n, 2) for n in x.shape), x._order) if isinstance(x, _core.Array) else x
        for x in arguments
    ]
    return result._copy(result.dtype, _numpys_order(function, *tiny), True)


def astype(
    x: Any, dtype: Any, order: Any = "K", casting: Any = "unsafe", *, copy: bool = True
) -> Any:
    check_cast(x.dtype, dtype, casting)
    is_in_order = order == "K" or is_packed(x, _c_or_f(x, order))
    if not copy and x.dtype == dtype and is_in_order:
        return x
    warn_if_discarding(x.dtype, np.dtype(dtype))
    return x._copy(asked_for(dtype), axes_in(x, order), x._is_scalar)


def check_cast(source: Any, target: Any, casting: Any = "same_kind") -> None:
    if casting == "same_value":  # only the numbers can tell
        raise unsupported("casting='same_value'")
    if not np.can_cast(source, target, casting):
        raise TypeError(
            f"cannot cast from {source} to {target} with casting rule {casting!r}. Choose another "
            "dtype, or convert with .astype."
        )


def is_index_array(item: Any) -> bool:
    """Whether one item of a key makes it an advanced index."""
    if isinstance(item, _core.Value):
        return not item._is_scalar
    return isinstance(item, list | tuple | range | Deferred) or getattr(item, "ndim", 0) > 0


def has_index_array(key: Any) -> bool:
    return any(map(is_index_array, key if isinstance(key, tuple) else [key]))


def integer(item: Any) -> int:
    is_number = isinstance(item, _core.Value) and item._is_scalar and item._trace.has_segments
    is_array = is_index_array(item) or (isinstance(item, _core.Value) and not is_number)
    if is_array or isinstance(item, bool) or getattr(item, "dtype", None) == np.bool_:
        raise unsupported("indexing by an array" if is_array else "indexing by True or False")
    if (is_number and item.dtype.kind in "fc") or not hasattr(item, "__index__"):
        raise IndexError(f"only integers, slices, ... and None are valid indices, not {item!r}")
    return operator.index(item)


def _basic_key(key: Any) -> tuple[Any, ...]:
    """The key in the terms that csrc/record/index.c takes."""
    return tuple(
        item if item is None or item is Ellipsis or type(item) is slice else integer(item)
        for item in (key if isinstance(key, tuple) else [key])
    )


def assigned_part(a: Any, key: Any) -> Any:
    """What `a[key] = ...` writes to: a view, even if it is one element."""
    items = _basic_key(key)
    return a[items if ... in items else (*items, ...)]


def subscript(a: Any, key: Any) -> Any:
    """`a[key]`, for a key with more in it than C takes. An array in the key makes it a copy."""
    part = a[_basic_key(key)]
    has_array = any(type(item) is np.ndarray for item in (key if isinstance(key, tuple) else [key]))
    return copy(part) if has_array and np.ndim(part) else part


def transpose(a: Any, axes: Any = None) -> Any:
    a = ours(a)
    order = tuple(range(a.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    if len(order) != a.ndim:
        raise ValueError("axes don't match array")
    shape, strides = a.shape, a.strides
    return _view(
        a, tuple([shape[axis] for axis in order]), tuple([strides[axis] for axis in order])
    )


def broadcast_to(array: Any, shape: Any) -> Any:
    array, shape = ours(array), as_shape(shape)
    if min(shape, default=0) < 0 or index_maps.broadcast_shapes(array.shape, shape) != shape:
        raise ValueError(f"could not broadcast an array of shape {array.shape} to shape {shape}")
    own = [step * (length != 1) for length, step in zip(array.shape, array.strides, strict=True)]
    return array._view(0, shape, [0] * (len(shape) - len(own)) + own, True)


def _complete(shape: Shape, size: int) -> Shape:
    known = math.prod(length for length in shape if length >= 0)
    unknown = sum(length < 0 for length in shape)
    full = tuple(size // known if length < 0 and known else length for length in shape)
    if unknown > 1 or min(full, default=0) < 0 or math.prod(full) != size:
        raise ValueError(f"cannot reshape array of size {size} into shape {shape}")
    return full


def reshape(a: Any, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Any:
    a = ours(a)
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


def flatten(a: Any, order: Any = "C") -> Any:
    return reshape(a, -1, order, copy=True) if a.ndim else copy(reshape(a, 1))


def ravel(a: Any, order: Any = "C") -> Any:
    a = ours(a)
    return reshape(a, -1, order) if is_packed(a, _c_or_f(a, order)) else flatten(a, order)


def _flip(m: Any, axis: Any = None) -> Any:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if each in axes else 1) for each in range(m.ndim))]


def _expand_dims(a: Any, axis: Any) -> Any:
    rank = a.ndim + np.size(axis)
    added = normalize_axis_tuple(axis, rank)
    return a[(*(None if each in added else slice(None) for each in range(rank)), ...)]


def _squeeze(a: Any, axis: Any = None) -> Any:
    ones = [each for each, length in enumerate(a.shape) if length == 1]
    gone = ones if axis is None else normalize_axis_tuple(axis, a.ndim)
    if not set(gone) <= set(ones):
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return reshape(a, [n for each, n in enumerate(a.shape) if each not in gone]) if gone else a


def _swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    order = list(range(a.ndim))
    first, second = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    order[first], order[second] = second, first
    return transpose(a, order)


def _moveaxis(a: Any, source: Any, destination: Any) -> Any:
    moved = normalize_axis_tuple(source, a.ndim, "source")
    places = normalize_axis_tuple(destination, a.ndim, "destination")
    if len(moved) != len(places):
        raise ValueError("moveaxis needs as many destinations as sources")
    arrivals = dict(zip(places, moved, strict=True))
    others = (axis for axis in range(a.ndim) if axis not in moved)
    return transpose(a, [arrivals[n] if n in arrivals else next(others) for n in range(a.ndim)])


def _real(val: Any) -> Any:
    return val._part(False) if val.dtype.kind == "c" else val


def _each(function: Callable[[Any], Any], *arrays: Any) -> Any:
    made = tuple(function(ours(x) if isinstance(x, _core.Array) else np.asarray(x)) for x in arrays)
    return made[0] if len(made) == 1 else made


def _at_least_3d(a: Any) -> Any:
    return a[..., None] if a.ndim == 2 else a if a.ndim > 2 else a.reshape(1, a.size, 1)


def _at_least(rank: int, a: Any) -> Any:
    return a if a.ndim >= rank else a.reshape((1,) * (rank - a.ndim) + a.shape)


def _broadcast_arrays(*args: Any) -> Any:
    shape = np.broadcast_shapes(*map(np.shape, args))
    return tuple(
        _each(lambda a: a if a.shape == shape else np.broadcast_to(a, shape), x) for x in args
    )


def diagonal(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, *, writes: bool = False
) -> Any:
    if a.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    if normalize_axis_index(axis1, a.ndim) == normalize_axis_index(axis2, a.ndim):
        raise ValueError("axis1 and axis2 cannot be the same")
    a = _moveaxis(a, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    shape, strides = (*a.shape[:-2], min(a.shape[-2:])), (*a.strides[:-2], sum(a.strides[-2:]))
    return a._view(0, shape, strides, not writes)


def _sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    window = as_shape(window_shape)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, None, True)
    if len(window) != len(axes) or min(window, default=0) < 0:
        raise ValueError("window_shape needs one length for each axis, and none that is negative")
    shape = list(x.shape)
    for along, length in zip(axes, window, strict=True):
        if length > shape[along]:
            raise ValueError("window shape cannot be larger than input array shape")
        shape[along] -= length - 1
    return x._view(0, (*shape, *window), (*x.strides, *(x.strides[a] for a in axes)), True)


OVERLAPPING: dict[Any, Callable[..., Any]] = {
    np.diagonal: diagonal,
    np.lib.stride_tricks.sliding_window_view: _sliding_window_view,
}
"""Views that Dask's slices cannot express."""
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.atleast_1d: partial(_each, partial(_at_least, 1)),
    np.atleast_2d: partial(_each, partial(_at_least, 2)),
    np.atleast_3d: partial(_each, _at_least_3d),
    np.broadcast_arrays: _broadcast_arrays,
    np.matrix_transpose: partial(_swapaxes, axis1=-1, axis2=-2),
    np.astype: astype,
    np.copy: copy,
    np.real: _real,
    np.transpose: transpose,
    np.reshape: reshape,
    np.ravel: ravel,
    np.broadcast_to: broadcast_to,
    np.expand_dims: _expand_dims,
    np.squeeze: _squeeze,
    np.swapaxes: _swapaxes,
    np.moveaxis: _moveaxis,
    np.flip: _flip,
    np.flipud: partial(_flip, axis=0),
    np.fliplr: partial(_flip, axis=1),
}
