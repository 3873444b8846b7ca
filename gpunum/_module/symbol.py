"""A module's __constant__ and __device__ variables."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._module import emulate, lookup, parameters
from gpunum._module.code import architecture_of, asks_for_cpu, chosen_gpu, readable
from gpunum._module.parameters import Kind
from gpunum._module.source import Source

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    from gpunum._array.device_array import DeviceArray
    from gpunum._module.code import Code
    from gpunum._module.parameters import Parameter
    from gpunum._types import Device


class Symbol:
    """Get one from `Module.symbol`. Index it and assign to it as to a NumPy array."""

    def __init__(self, code: Code, name: str, dtype: DTypeLike | None) -> None:
        self._code = code
        gpu = self._gpu(None)
        names = code.image(gpu).variables
        self.name = name
        self._mangled = (lookup.named(name, names) or [name])[0]
        if (data := self._bytes(gpu)) is None:
            listing = ", ".join(sorted(map(readable, names))) or "none that can be listed"
            raise ValueError(f"{code.title} has no variable {name!r}. It has: {listing}.")
        size = data.size
        declared = self._declaration(gpu)
        self._constant = declared.constant
        own, self.shape = _layout(declared, size)
        self._typed = bool(declared.kind) or dtype is not None
        self.dtype: np.dtype[Any] = own if dtype is None else np.dtype(dtype)
        if dtype is not None:
            parameters.check_dtype(name, declared, self.dtype, size)
            if not self.dtype.itemsize or size % self.dtype.itemsize or not self.dtype.isnative:
                raise TypeError(f"{name} has {size} bytes, which cannot be read as {self.dtype}")
            if self.dtype.itemsize != own.itemsize or not declared.kind:
                self.shape = (size // self.dtype.itemsize,)

    def __repr__(self) -> str:
        return f"<symbol {self.name}, shape={self.shape}, dtype={self.dtype}>"

    def _gpu(self, device: Device | None) -> int | None:
        """None for the emulator's copy."""
        if asks_for_cpu(device) and (device is not None or self._code.was_emulated):
            return None
        try:
            return chosen_gpu(device)
        except _core.NoDeviceError:
            if device is None and isinstance(self._code.content, Source):
                return None
            raise

    def _bytes(self, gpu: int | None) -> DeviceArray | NDArray[np.uint8] | None:
        if gpu is not None:
            return _core.find_variable(self._code.on(gpu), self._mangled)
        found = self._code.emulate("", emulate.NOTHING, ()).get(self._mangled)
        return None if found is None else found.data.copy()

    def _declaration(self, gpu: int | None) -> Parameter:
        """As a pointer to it."""
        source, name = self._code.content, readable(self._mangled)
        if isinstance(source, Source) and (
            answer := source.probe(architecture_of(gpu), f"void(decltype({name})*)")
        ):
            return parameters.from_probe(*answer)[0]
        return parameters.Parameter("untyped")

    def read(self, *, device: Device | None = None) -> Any:
        """A copy, as an array or a NumPy scalar. Each device has a variable of its own."""
        return self._read(device)[()]

    def _read(self, device: Device | None) -> NDArray[Any]:
        data = self._bytes(self._gpu(device))
        assert data is not None
        return _core.to_host(data).view(self.dtype).reshape(self.shape)

    def write(self, value: ArrayLike) -> None:
        """Set all of it, on every GPU. A number that does not fit is an error."""
        _core.check_plain(value)
        if self._typed or not isinstance(value, np.ndarray | np.generic):
            self[...] = value
        elif value.nbytes == self.shape[0] and value.dtype.isnative and not value.dtype.hasobject:
            self._store(np.array(value, order="C"))
        else:
            raise ValueError(
                f"{self.name} has {self.shape[0]} bytes, and the {value.dtype} given has "
                f"{value.nbytes}. Say what it holds with module.symbol(name, dtype=...)."
            )

    def __getitem__(self, key: Any) -> Any:
        return self._read(None)[key]

    def __setitem__(self, key: Any, value: ArrayLike) -> None:
        if not self._typed:
            raise TypeError(
                f"the binary does not hold the type of {self.name}. Give it, as in "
                "module.symbol(name, dtype=np.float32)."
            )
        _core.check_plain(value)
        whole = self._read(None)
        whole[key] = self._converted(value)
        self._store(whole)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self._read(None)

    def _store(self, whole: NDArray[Any]) -> None:
        if self._constant:
            raise ValueError(f"{self.name} is const, so kernels have its value built in")
        self._code.write(self._mangled, whole.reshape(-1).view(np.uint8))

    def _converted(self, value: ArrayLike) -> NDArray[Any]:
        if self.dtype.names:
            return np.asarray(value, self.dtype)
        if self.dtype.kind == "V":
            raise TypeError(
                f"{self.name} holds structs of {self.dtype.itemsize} bytes. Give their fields, as "
                "in module.symbol(name, dtype=np.dtype([...], align=True))."
            )
        given = np.asarray(value)
        if given.dtype.kind not in {"c": "biufc", "f": "biuf"}.get(self.dtype.kind, "biu"):
            raise TypeError(f"{self.name} holds {self.dtype}, and cannot take {given.dtype}")
        with np.errstate(over="ignore"):
            converted = given.astype(self.dtype)
        floats = self.dtype.kind in "fc"
        if np.any(np.isfinite(converted) != np.isfinite(given) if floats else converted != given):
            raise OverflowError(f"{self.name} holds {self.dtype}, and a value does not fit that")
        return converted


def _layout(declared: Parameter, size: int) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """A vector type gets one more axis; another struct is raw bytes, and so is an unknown type."""
    if not declared.bytes:
        return np.dtype(np.uint8), (size,)
    shape = tuple(map(int, re.findall(r"\[(\d+)\]", declared.type)))
    codes = declared.fields.replace("c", "b").replace("P", "Q")
    if declared.kind == Kind.NUMBER:
        return np.dtype(codes), shape
    if len(set(codes)) == 1 and len(codes) * np.dtype(codes[0]).itemsize == declared.bytes:
        return np.dtype(codes[0]), (*shape, len(codes))
    return np.dtype((np.void, declared.bytes)), shape
