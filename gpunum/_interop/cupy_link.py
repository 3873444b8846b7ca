"""Arrays to and from CuPy, which works on our stream and is imported only when a GPU needs it."""

from __future__ import annotations

import importlib
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from numpy.typing import NDArray

from gpunum import _core

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from gpunum._ir.nodes import DType

T = TypeVar("T")
CupyArray = NDArray[Any]
"""CuPy has no stubs, but its arrays have the methods of NumPy's."""

CHECKED = "14.2"
"""The release that has passed tests/test_libraries_sweep.py. Each has mistakes of its own."""

_STREAMS: dict[int, Any] = {}
"""Ours as CuPy knows them, by GPU."""


class Refusal(Exception):
    """CuPy cannot be trusted to give what NumPy would."""


@cache
def module() -> Any:
    cupy = importlib.import_module("cupy")
    if not f"{cupy.__version__}.".startswith(f"{CHECKED}."):
        raise Refusal(f"gpunum uses only CuPy {CHECKED}, and this is {cupy.__version__}")
    return cupy


class _Stream(NamedTuple):
    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


def _borrowed(array: _core.DeviceStorage, gpu: int) -> Any:
    cupy = module()
    memory = cupy.cuda.UnownedMemory(array._address, array.nbytes, array, gpu)
    return cupy.ndarray(array.shape, array.dtype, cupy.cuda.MemoryPointer(memory, 0), array.strides)


def call(gpu: int, stream: int, work: Callable[..., T], arrays: Sequence[_core.DeviceStorage]) -> T:
    """`work` takes the arrays as CuPy's. CuPy's own way to choose a GPU would start GPU 0."""
    cupy = module()

    def on_our_stream() -> T:
        if gpu not in _STREAMS:
            _STREAMS[gpu] = cupy.cuda.Stream.from_external(_Stream(stream))
        with _STREAMS[gpu]:
            return work(*(_borrowed(each, gpu) for each in arrays))

    try:
        found: T = _core.call_on_gpu(gpu, on_our_stream)
    except Refusal:
        raise
    except Exception as error:  # NumPy will raise what it should, or do better
        _core.pass_on_interrupt(error)
        raise Refusal(f"{type(error).__name__}: {error}") from error
    return found


def _free(stream: object) -> None:
    module().fft.config.get_plan_cache().clear()
    module().get_default_memory_pool().free_all_blocks(stream)


def free_memory() -> None:
    """CuPy's pool keeps what was freed on each stream apart."""
    for gpu, stream in _STREAMS.items():
        with suppress(_core.Error):  # a GPU that is lost has nothing to free
            _core.call_on_gpu(gpu, partial(_free, stream))


def apart(result: Any, dtype: DType, given: Sequence[Any]) -> Any:
    """In C order, and in memory that is not that of those arrays."""
    is_given = any(x.data.mem is result.data.mem or x.data.ptr == result.data.ptr for x in given)
    is_fit = dtype == result.dtype and result.flags.c_contiguous and not is_given
    return result if is_fit else result.astype(dtype, order="C")


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Refusal(otherwise)


def is_finite(*arrays: CupyArray) -> bool:
    return all(module().isfinite(each).all() for each in arrays)
