"""Writes to traced values, and what an assignment makes of the value that is assigned."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpunum._core import Value
from gpunum._ir.nodes import BOOL
from gpunum._numpy import views
from gpunum._numpy.ufuncs import cast, paired, result_type, where
from gpunum._trace.containers import holds_value
from gpunum._trace.context import (
    can_hand_over,
    current,
    lift,
    real,
    unsupported,
    warn_if_discarding,
)
from gpunum._trace.kinds import LEND, READ


def overwrite(target: Any, result: Any, casting: Any = "same_kind") -> Any:
    """Make `target`, and all that shares its memory, hold `result` from now on."""
    trace = current()
    if not isinstance(target, Value):
        raise unsupported("a write to an array that is not traced", "Write x = x + y, not x += y.")
    if target._trace is not trace or target._is_scalar:
        raise TypeError("a scalar cannot be written to; out= and x[...] = y need an array")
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
    if not trace.has_segments:
        raise unsupported("a write to a part of an array", "Build the new array with np.where.")
    # Other code holds its memory, or another array overlaps it, so the write cannot wait.
    source = real(cast(result, target.dtype), READ)
    real(target, LEND)[...] = source
    return target


def fitting(result: Any, out: Any, name: str, is_scan: bool = False) -> Any:
    """Some of NumPy's functions broadcast to an `out` of another shape, and most raise. Its scans
    can write past the end."""
    if result.shape != out.shape:
        text = f"{name}: out has shape {out.shape}, but the result has shape {result.shape}"
        raise TypeError(text) if can_hand_over() and not is_scan else ValueError(text)
    return result


def is_mask(key: Any) -> bool:
    return bool(getattr(key, "dtype", None) == BOOL)


def _may_not_fit(value: Any, dtype: Any) -> bool:
    """NumPy casts an array without a word, but refuses a scalar that an integer cannot hold."""
    is_number = isinstance(value, Value) and value._is_scalar and value._trace.has_segments
    return is_number and np.dtype(dtype).kind in "iu" and not np.can_cast(value.dtype, dtype)


def unchecked(value: Any) -> Any:
    """For where NumPy makes an array of its own scalars first, and so casts them without a word."""
    return views.copy(lift(value)) if isinstance(value, np.generic) else value


def copied(value: Any, dtype: Any, rank: int, casting: Any = "unsafe") -> Any:
    """`value` as `np.copyto` puts it in an array of that dtype and rank, which is how NumPy fills
    its new arrays."""
    if isinstance(value, Value) and value._is_weak and np.dtype(dtype).kind not in "fc":
        value = real(value, READ)
    if type(value) in (int, float, complex):
        made = np.empty((), dtype)
        with np.errstate(all="ignore"):
            np.copyto(made, value, casting)
        return cast(made, dtype)
    value = lift(value)
    views.check_cast(result_type(value, dtype) if value._is_weak else value.dtype, dtype, casting)
    return _within(cast(value, dtype), rank)


def _within(value: Any, rank: int) -> Any:
    """A value may have leading axes of length one beyond the array's."""
    extra = max(value.ndim - rank, 0)
    return views.reshape(value, value.shape[extra:]) if set(value.shape[:extra]) == {1} else value


def assigned(value: Any, dtype: Any, rank: int | None = None) -> Any:
    """`value` as it would be after an assignment to an array of that dtype and rank."""
    if _may_not_fit(value, dtype):
        value = real(value, READ)
    if not holds_value(value) and (type(value) in (list, tuple) or np.isscalar(value)):
        number, value = value, np.empty(np.shape(value), dtype)
        value[...] = number
    return cast(value, dtype) if rank is None else _within(cast(value, dtype), rank)


def target_of(array: Any, key: Any, value: Any) -> Any:
    """For `array[key] = value`, with no array in the key."""
    target = views.assigned_part(array, key)
    # NumPy's releases differ on these.
    if not target.ndim and np.ndim(value):
        raise unsupported("assigning an array to one element", "Assign its .item().")
    return target


def with_masked(array: Any, mask: Any, value: Any) -> Any:
    """What `array` holds after `array[mask] = value`."""
    array, mask, value = lift(array), lift(mask), assigned(unchecked(value), array.dtype)
    if mask.shape != array.shape[: mask.ndim]:
        raise IndexError(
            f"a mask of shape {mask.shape} does not match an array of shape {array.shape}"
        )
    if value.shape:
        raise unsupported("x[mask] = array", "Write np.where(mask, y, x), with y of x's shape.")
    return where(views.reshape(mask, mask.shape + (1,) * (array.ndim - mask.ndim)), value, array)
