"""Evenly spaced values."""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from gpunum._array.device_array import DeviceArray
    from gpunum._types import Device


def arange(
    start: Any,
    stop: Any = None,
    step: Any = None,
    dtype: DTypeLike | None = None,
    *,
    device: Device | None = None,
) -> DeviceArray:
    """`np.arange`, bit for bit, filled where `to_device` would put it.

    >>> gn.to_host(gn.arange(1, 10, 3))
    array([1, 4, 7])
    """
    _core.check_plain((start, stop, step))
    if stop is None:
        start, stop = 0, start
    if step is None:
        step = 1
    if dtype is None:
        dtype = np.result_type(np.intp, *(np.asarray(bound) for bound in (start, stop, step)))
    head = np.zeros(2, np.dtype(dtype).newbyteorder("="))
    length = _length(start, stop, step)
    if head.dtype == np.bool_ and length > 2:
        raise TypeError("arange of bool can have at most two elements; choose an integer dtype")
    if length > 0:
        head[0] = start
    if length > 1:
        head[1] = start + step
    return _core.arange(head, length, device)


def _length(start: Any, stop: Any, step: Any) -> int:
    if step == 0:
        raise ZeroDivisionError("arange: step must not be zero")
    steps = float((stop - start) / step)
    if not abs(steps) <= sys.maxsize:
        raise ValueError(f"arange: cannot make an array of {steps} elements; check the bounds")
    if steps == 0 and stop != start:  # the quotient underflowed
        return int(math.copysign(1, steps) > 0)
    return max(math.ceil(steps), 0)
