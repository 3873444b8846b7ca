from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from types import ModuleType
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gpunum._device_array import DeviceArray

# These aliases exist only for type checkers.
Axes: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...] | None
Out: TypeAlias = NDArray[Any] | DeviceArray | None
Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Extents: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
SharedBytes: TypeAlias = SupportsIndex | Callable[[int], SupportsIndex]
Recorder: TypeAlias = Callable[[str, str, float, int, tuple[float, ...], str, int, int], None]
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

class DeviceStorage:
    @property
    def _owner(self) -> DeviceArray: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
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
    def _view(
        self, offset: int, shape: Sequence[int], strides: Sequence[int], /
    ) -> DeviceArray: ...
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
def copy_into(target: Out, source: ArrayLike, /) -> Out: ...
def set_defaults(options: tuple[int | None, ...], /) -> None: ...
def choose_simd(cap: int, /) -> int: ...
def device_code(name: str, /) -> int: ...
def require_device(name: str, /) -> str: ...
def list_gpus() -> list[tuple[int, str, tuple[int, int], int, int]]: ...
def gpu_limits(name: str, /) -> tuple[float, float, float]: ...
def cuda_versions() -> tuple[int, int]: ...
def set_toolkit_finder(finder: Callable[[], Toolkit], /) -> None: ...
def free_memory() -> None: ...
def set_device_array_type(subclass: type[DeviceStorage], /) -> None: ...
def set_tracer(traced: type, jobs: ModuleType, /) -> None: ...
def signature(arguments: tuple[Any, ...], /) -> tuple[Any, ...] | None: ...
def supported_dtype(dtype: DTypeLike, /) -> np.dtype[Any]: ...
def as_array(anything: ArrayLike, /) -> NDArray[Any]: ...
def check_out(out: object, /) -> None: ...
def check_reduction(
    name: str, shape: Shape, input: DTypeLike, axis: Axes, dtype: DTypeLike | None, /
) -> tuple[np.dtype[Any], bytes]: ...
def make_formula(
    inputs: int,
    uniform_inputs: int,
    outputs: tuple[np.dtype[Any], ...],
    scalars: int,
    registers: int,
    steps: tuple[Any, ...],
    weight: int,
    cuda_type: str,
    cuda_definition: str,
    /,
) -> object: ...
def make_program(
    kinds: str,
    results: tuple[Any, ...],
    slots: tuple[Any, ...],
    passes: tuple[Any, ...],
    slot_traffic: float,
    /,
) -> object: ...
def evaluate(
    program: object,
    name: str,
    values: tuple[Any, ...],
    outs: tuple[Out, ...] | None,
    device: str | None,
    uploaded: Callable[[int], tuple[Any, ...]] | None,
    /,
) -> Any: ...
def place(
    program: object,
    name: str,
    values: tuple[Any, ...],
    outs: tuple[Out, ...] | None,
    device: str | None,
    uploaded: None,
    /,
) -> tuple[str, str]: ...
def compile(
    source: str,
    header_names: tuple[str, ...],
    headers: tuple[str, ...],
    options: tuple[str, ...],
    expressions: tuple[str, ...],
    architecture: int,
    uncached: bool,
    /,
) -> bytes: ...
def read_image(image: bytes, /) -> tuple[tuple[set[str], set[str], set[int]], bool]: ...
def demangle(name: str, /) -> tuple[str, str | None]: ...
def parse_signature(text: str, /) -> list[tuple[str, str, bool, bool, int, str, int]]: ...
def load_image(image: bytes, gpu: int, title: str, architectures: str, /) -> object: ...
def list_kernels(module: object, /) -> set[str]: ...
def find_variable(module: object, name: str, /) -> DeviceArray | None: ...
def find_function(module: object, name: str, /) -> tuple[object, list[int], int, int, int, int]: ...
def make_signature(name: str, text: str, parameters: tuple[tuple[Any, ...], ...], /) -> object: ...
def check_dtype(signature: object, dtype: np.dtype[Any], size: int, /) -> None: ...
def launch(
    signature: object,
    functions: Mapping[int, tuple[Any, ...]],
    values: tuple[Any, ...],
    threads: Extents | None,
    grid: Extents | None,
    block: Extents | None,
    shared: SharedBytes,
    device: str | None,
    block_size: int,
    /,
) -> int: ...
