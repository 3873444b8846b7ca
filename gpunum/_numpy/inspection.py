"""What NumPy tells of an array without looking at its numbers."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from gpunum._core import Array, DeviceStorage, Value
from gpunum._numpy import ufuncs
from gpunum._numpy.arguments import Axis
from gpunum._numpy.registry import family, rule
from gpunum._trace.context import unsupported

rule(np.result_type)(ufuncs.result_type)


@family("shape ndim", is_untraced=True)
def _attribute(name: str, a: Array) -> object:
    return getattr(a, name)


@rule(np.size, is_untraced=True)
def _size(a: Array, axis: Axis | None = None) -> int:
    return a.size if axis is None else a.shape[axis]


@family("iscomplexobj isrealobj", is_untraced=True)
def _is_of_kind(name: str, x: Array) -> bool:
    return (x.dtype.kind == "c") == (name == "iscomplexobj")


def _extent(a: Array | NDArray[np.generic], start: int) -> range:
    reaches = [(n - 1) * stride for n, stride in zip(a.shape, a.strides, strict=True)]
    start += sum(min(each, 0) for each in reaches)
    return range(start, start + sum(map(abs, reaches)) + a.itemsize if a.size else start)


def _memory_of(a: object) -> tuple[object, range]:
    """What tells one memory from another, and the bytes that the array spans in it."""
    if isinstance(a, DeviceStorage):
        return a.device, _extent(a, a._address)
    if isinstance(a, Value):
        offset = a._offset + a.itemsize * (a._which_part == 2)
        return id(a if a._base is None else a._base), _extent(a, offset)
    array = np.asarray(a)
    return "cpu", _extent(array, array.__array_interface__["data"][0])


def _real_memory(a: object) -> object:
    """The caller's array that it is a part of, if there is one."""
    if not isinstance(a, Value):
        return a
    if a._version < 0:
        raise unsupported("np.may_share_memory of memory that other code holds")
    return a if a._store is None or a._store.given is None else a._store.given


def _overlap(a: object, b: object) -> bool:
    (memory, first), (other, second) = _memory_of(a), _memory_of(b)
    return memory == other and max(first.start, second.start) < min(first.stop, second.stop)


@rule(np.may_share_memory, is_untraced=True)
def _may_share_memory(a: object, b: object) -> bool:
    if _memory_of(a)[0] != _memory_of(b)[0] and _overlap(_real_memory(a), _real_memory(b)):
        raise unsupported("np.may_share_memory of two arguments that overlap")
    return _overlap(a, b)
