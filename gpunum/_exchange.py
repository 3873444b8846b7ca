"""The Python side of DLPack and the CUDA Array Interface. csrc/python/ lends and borrows."""

from __future__ import annotations

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._ir.index_maps import is_packed

if TYPE_CHECKING:
    from numpy.typing import NDArray

CPU, CUDA = 1, 2  # DLPack's device types


def dlpack_device(array: _core.DeviceStorage) -> tuple[int, int]:
    kind, _, index = array.device.partition(":")
    return (CPU, 0) if kind == "cpu" else (CUDA, int(index))


def dlpack(
    array: Any,
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    """No stream need wait for ours, since a call is finished when it returns."""
    here = dlpack_device(array)
    if stream == 0 and here[0] == CUDA:
        raise ValueError("DLPack forbids stream=0: pass 1 for the legacy default stream")
    kind, index = dl_device or here
    if kind not in (CPU, CUDA) or ((kind, index) != here and copy is False):
        raise BufferError(f"an array on {array.device} cannot be lent on DLPack device {dl_device}")
    copied = bool(copy) or (kind, index) != here
    if copied:
        array = _core.to_device(array, "cpu" if kind == CPU else f"cuda:{index}")
    if any(step < 0 and n > 1 for step, n in zip(array.strides, array.shape, strict=True)):
        raise BufferError("a reversed view cannot be lent, as it would crash PyTorch; use .copy()")
    return _core.lend_capsule(array, max_version is not None and max_version[0] >= 1, copied)


def interface(array: _core.DeviceStorage) -> dict[str, Any]:
    return {
        "version": 3,
        "shape": array.shape,
        "typestr": array.dtype.str,
        "strides": None if is_packed(array.shape, array.strides, array.itemsize) else array.strides,
        "data": (_core.lend_address(array), array._is_read_only),
        "stream": None,
    }


def read_interface(given: dict[str, Any]) -> tuple[NDArray[Any], int]:
    """An ndarray with that layout, which must not be read; and the stream to wait for."""
    if given.get("mask") is not None:
        raise TypeError("gpunum does not support masked arrays. Fill the masked elements first.")
    address, read_only = given["data"]
    if not address and 0 not in given["shape"]:
        raise ValueError("__cuda_array_interface__ has a null address for an array with elements")
    described = {
        **given,
        "version": 3,
        "shape": tuple(given["shape"]),
        "strides": tuple(given["strides"]) if given.get("strides") else None,
        "data": (address or 0, read_only),
    }
    layout = np.asarray(SimpleNamespace(__array_interface__=described))
    if layout.dtype.hasobject:
        raise TypeError("a GPU array cannot hold Python objects")
    return layout, given.get("stream") or 0
