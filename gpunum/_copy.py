"""Moving arrays to and from a device, and making them there."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    from gpunum._array.device_array import DeviceArray
    from gpunum._core import Shape
    from gpunum._types import Device


def to_device(a: ArrayLike, *, device: Device | None = None) -> DeviceArray:
    """Copy `a` to a DeviceArray, keeping the order of its axes in memory.

    "auto" takes a GPU if there is one, and else "cpu". A DeviceArray is copied on its own device
    unless `device` names another.

    >>> gn.to_device([1.5, 2.5], device="cpu")
    DeviceArray([1.5, 2.5], shape=(2,), dtype=float64, device='cpu')
    """
    return _core.to_device(a, device)


def to_host(a: ArrayLike) -> NDArray[Any]:
    """Copy a DeviceArray to a NumPy array. A NumPy array passes through."""
    if not isinstance(a, np.ndarray):
        _core.check_plain(a)
    return _core.to_host(a)


def empty(
    shape: Shape, dtype: DTypeLike | None = None, *, device: Device | None = None
) -> DeviceArray:
    """A DeviceArray with arbitrary contents, float64 by default, where `to_device` would put it."""
    return _core.create("empty", shape, np.zeros((), np.dtype(dtype)), False, device)


def zeros(
    shape: Shape, dtype: DTypeLike | None = None, *, device: Device | None = None
) -> DeviceArray:
    """A DeviceArray of zeros, float64 by default, filled where `to_device` would put it."""
    return _core.create("zeros", shape, np.zeros((), np.dtype(dtype)), True, device)


def full(
    shape: Shape,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: Device | None = None,
) -> DeviceArray:
    """A DeviceArray of `fill_value`, as `np.full`, filled where `to_device` would put it.

    >>> gn.to_host(gn.full((2, 2), [7, 8]))
    array([[7, 8],
           [7, 8]])
    """
    _core.check_plain(fill_value)
    return _core.create("full", shape, np.asanyarray(fill_value, dtype), True, device)
