"""Stored DeviceArrays name this module."""

from gpunum._array.device_array import _unpickled

__all__ = ["_unpickled"]
