"""A kernel that writes by a mask or by indices may store the other elements again, unchanged. That
must not undo what another thread or process has written there meanwhile."""

from __future__ import annotations

import ctypes
import mmap
import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core

if TYPE_CHECKING:
    from numpy.typing import NDArray


def may_be_shared(array: NDArray[Any]) -> bool:
    """The threads that a notebook or a progress bar keeps are daemons."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    others = (x for x in threading.enumerate() if x is not threading.current_thread())
    is_mapped = isinstance(array.base, mmap.mmap | memoryview | ctypes.Array)
    return is_mapped or not all(each.daemon for each in others)


def _bits(array: NDArray[Any]) -> NDArray[Any]:
    return array.view(f"u{array.itemsize}" if array.itemsize <= 8 else f"V{array.itemsize}")


def copy_changes(home: NDArray[Any], source: Any, before: NDArray[Any]) -> None:
    now = _core.to_host(source).astype(before.dtype, copy=False)
    np.copyto(home, now, where=_bits(now) != _bits(before))
