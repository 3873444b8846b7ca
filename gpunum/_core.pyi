from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, SupportsIndex, TypeAlias, final

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

# These aliases exist only for type checkers.
Axes: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...] | None
Out: TypeAlias = NDArray[Any] | DeviceArray | None
Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Recorder: TypeAlias = Callable[[str, str, float, int, tuple[float, ...]], None]
Toolkit: TypeAlias = tuple[bytes, bytes, tuple[tuple[bytes, bytes], ...]]

class Error(Exception): ...
class NoDeviceError(Error): ...

class CompileError(Error):
    log: str

class CudaError(Error):
    code: int
    name: str

class OutOfMemoryError(CudaError, MemoryError): ...
class DeviceLostError(CudaError): ...

@final
class DeviceArray:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def device(self) -> str: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def itemsize(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    def __len__(self) -> int: ...
    def __bool__(self) -> bool: ...
    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[Any]: ...

overrides: ContextVar[tuple[int | None, ...]]
recorder: ContextVar[Recorder]

def reduce(
    name: str,
    a: ArrayLike,
    axis: Axes,
    dtype: DTypeLike | None,
    out: Out,
    keepdims: bool,
    ddof: float,
    device: str | None,
    /,
) -> Any: ...
def matvec(
    name: str,
    first: ArrayLike,
    second: ArrayLike,
    axis: SupportsIndex,
    dtype: DTypeLike | None,
    out: Out,
    device: str | None,
    /,
) -> Any: ...
def polyval(
    p: ArrayLike,
    x: ArrayLike,
    ascending: bool,
    compensated: bool,
    dtype: DTypeLike | None,
    out: Out,
    device: str | None,
    /,
) -> Any: ...
def arange(head: NDArray[Any], length: int, device: str | None, /) -> DeviceArray: ...
def create(
    name: str, shape: Shape, value: NDArray[Any], filled: bool, device: str | None, /
) -> DeviceArray: ...
def to_device(a: ArrayLike, device: str | None, /) -> DeviceArray: ...
def to_host(a: ArrayLike, /) -> NDArray[Any]: ...
def set_defaults(options: tuple[int | None, ...], /) -> None: ...
def choose_simd(cap: int, /) -> int: ...
def device_code(name: str, /) -> int: ...
def require_device(name: str, /) -> str: ...
def list_gpus() -> list[tuple[int, str, tuple[int, int], int, int]]: ...
def cuda_versions() -> tuple[int, int]: ...
def set_toolkit_finder(finder: Callable[[], Toolkit], /) -> None: ...
def free_memory() -> None: ...
