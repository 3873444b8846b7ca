"""Arrays to and from CuPy, which works on our stream and is imported only when a GPU needs it."""

from __future__ import annotations

import importlib
import importlib.util
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from gpunum._core import Trace


class Refusal(Exception):
    """CuPy cannot be trusted to give what NumPy would."""


@cache
def is_installed() -> bool:
    return importlib.util.find_spec("cupy") is not None


@cache
def module() -> Any:
    return importlib.import_module("cupy")


class _Stream(NamedTuple):
    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


@cache
def stream(handle: int) -> Any:
    cuda = module().cuda
    if hasattr(cuda.Stream, "from_external"):  # CuPy 14
        return cuda.Stream.from_external(_Stream(handle))
    return cuda.ExternalStream(handle)


def borrowed(array: Any, gpu: int) -> Any:
    cupy = module()
    memory = cupy.cuda.UnownedMemory(array._address, array.nbytes, array, gpu)
    return cupy.ndarray(array.shape, array.dtype, cupy.cuda.MemoryPointer(memory, 0), array.strides)


def adopted(trace: Trace, array: Any) -> Any:
    """A value that owns CuPy's array."""
    return trace.take_from_gpu(array, array.data.ptr, array.dtype, (0, array.shape, array.strides))


def inexact(a: Any) -> Any:
    """CuPy would take a narrow integer for a float32."""
    return a if a.dtype.kind in "fc" else a.astype(float)
