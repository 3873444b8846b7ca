"""Writes to traced values, and what an assignment makes of the value that is assigned."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpunum._core import Array, C, Value, hooks
from gpunum._ir.nodes import BOOL, DType
from gpunum._numpy import views
from gpunum._numpy.arguments import ArrayT, Out
from gpunum._numpy.ufuncs import cast, paired, result_type, where
from gpunum._trace.containers import holds_value
from gpunum._trace.context import (
    can_hand_over,
    current,
    lift,
    materialise,
    unsupported,
    warn_if_discarding,
)
from gpunum._trace.errors import Unsupported, ask
from gpunum._trace.kinds import LEND, READ


def traced(target: object) -> Value:
    """An array that is to be written to."""
    if not isinstance(target, Value) and (trace := hooks.converted()):
        target = hooks.traced(trace, target, C.GNCV_TARGET)
    if not isinstance(target, Value):
        raise unsupported("a write to an array that is not traced", "Write x = x + y, not x += y.")
    if target._trace is not current() or target._is_scalar:
        raise Unsupported("a scalar cannot be written to; out= and x[...] = y need an array")
    return target


def overwrite(array: object, result: Value, casting: str = "same_kind") -> Value:
    """Make the array, and all that shares its memory, hold `result` from now on."""
    target = traced(array)
    if target._is_read_only:
        raise ValueError("the array is read-only; write to a copy")
    if target._refuses_writes:
        raise unsupported("a write to an argument", "Start with x = x.copy(), and return x.")
    if result.dtype != target.dtype:
        views.check_cast(result.dtype, target.dtype, casting)
        warn_if_discarding(result.dtype, target.dtype)
    if result.shape != target.shape:
        result = views.broadcast_to(result, target.shape)
    if target._which_part:
        whole = target._part(None)
        parts = [whole._part(False), whole._part(True)]
        parts[target._which_part - 1] = result
        overwrite(whole, paired(parts[0], parts[1], whole.dtype))
        return target
    if target._write(result):
        return target
    if not target._trace.has_segments:
        raise unsupported("a write to a part of an array", "Build the new array with np.where.")
    # The write cannot wait: other code holds its memory, or another array or the source overlaps.
    result = result if result.dtype == target.dtype else cast(result, target.dtype)
    source = materialise(result, READ)
    materialise(target, LEND)[...] = source
    return target


def copy_into(target: Any, given: object, converted: Value) -> None:
    """A vector goes as it is, since its place in the target's memory may matter to NumPy."""
    if isinstance(given, Value) and given.ndim == target.ndim == 1 and given.dtype == target.dtype:
        converted = given
    overwrite(target, converted)


def fitting(result: Value, out: Out | None, name: str, is_sure: bool = False) -> Value:
    """Most of NumPy's functions raise for an `out` of another shape, but some broadcast to it. So
    NumPy decides, unless the error `is_sure`."""
    if out is not None and result.shape != out.shape:
        text = f"{name}: out has shape {out.shape}, but the result has shape {result.shape}"
        raise Unsupported(text) if can_hand_over() and not is_sure else ValueError(text)
    return result


def dtype_for(out: Out | None, asked: DType | None, *operands: Array) -> DType | None:
    """For a function that computes in a dtype that holds its operands and its `out`."""
    if out is None or asked is not None:
        return asked
    return np.result_type(*(each.dtype for each in operands), out.dtype)


def is_mask(key: object) -> bool:
    return bool(getattr(key, "dtype", None) == BOOL)


def unchecked(value: object) -> object:
    """For where NumPy makes an array of its own scalars first, and so casts them without a word."""
    return views.copy(lift(value)) if isinstance(value, np.generic) else value


def copied(value: Any, dtype: DType, rank: int, casting: Any = "unsafe") -> Value:
    """`value` as `np.copyto` puts it in an array of that dtype and rank, which is how NumPy fills
    its new arrays."""
    if isinstance(value, Value) and value._is_weak and dtype.kind not in "fc":
        value = materialise(value, READ)
    if type(value) in (int, float, complex):
        made = np.empty((), dtype)
        with np.errstate(all="ignore"):
            ask(np.copyto, made, value, casting)
        return cast(made, dtype)
    value = lift(value)
    views.check_cast(result_type(value, dtype) if value._is_weak else value.dtype, dtype, casting)
    return _within(cast(value, dtype), rank)


def _within(value: Value, rank: int) -> Value:
    """A value may have leading axes of length one beyond the array's."""
    extra = max(value.ndim - rank, 0)
    return views.reshape(value, value.shape[extra:]) if set(value.shape[:extra]) == {1} else value


def assigned(value: Any, dtype: DType, rank: int | None = None) -> Value:
    """`value` as it would be after an assignment to an array of that dtype and rank."""
    is_number = isinstance(value, Value) and value._is_scalar and value._trace.has_segments
    if is_number and dtype.kind in "iu" and not np.can_cast(value.dtype, dtype):
        value = materialise(value, READ)  # NumPy refuses a scalar that an integer cannot hold
    if not holds_value(value) and (type(value) in (list, tuple) or np.isscalar(value)):
        number, value = value, np.empty(np.shape(value), dtype)
        ask(value.__setitem__, ..., number)
    return cast(value, dtype) if rank is None else _within(cast(value, dtype), rank)


def target_of(array: ArrayT, key: object, value: ArrayLike) -> ArrayT:
    """For `array[key] = value`, with no array in the key."""
    target = views.assigned_part(array, key)
    # NumPy's releases differ on these.
    if not target.ndim and np.ndim(value):
        raise unsupported("assigning an array to one element", "Assign its .item().")
    return target


def with_masked(array: Value, key: object, given: object) -> Value:
    """What `array` holds after `array[key] = given`, where the key is a mask."""
    mask, value = lift(key), assigned(unchecked(given), array.dtype)
    if mask.shape != array.shape[: mask.ndim]:
        raise IndexError(
            f"a mask of shape {mask.shape} does not match an array of shape {array.shape}"
        )
    if value.shape:
        raise unsupported("x[mask] = array", "Write np.where(mask, y, x), with y of x's shape.")
    return where(views.reshape(mask, mask.shape + (1,) * (array.ndim - mask.ndim)), value, array)
