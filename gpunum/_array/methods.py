"""The methods that traced values and DeviceArrays share. Their operators are in csrc/array/."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpunum._core import Array, current_trace
from gpunum._numpy import views
from gpunum._numpy.arguments import Order, as_shape
from gpunum._numpy.registry import rule


def _method(function: Callable[..., object]) -> Callable[..., Any]:
    def method(self: Any, *arguments: object, **keywords: object) -> Any:
        return self.__array_function__(function, (), (self, *arguments), keywords)

    method.__doc__ = f"As `np.{function.__name__}`."
    return method


def _part(function: Callable[..., object]) -> property:
    is_imag, otherwise = function is np.imag, _method(function)

    def get(self: Any) -> Any:
        trace: Any = getattr(self, "_trace", None)
        is_view = trace is None or (not trace.is_direct and trace is current_trace())
        return self._part(is_imag) if is_view and self.dtype.kind == "c" else otherwise(self)

    def put(self: Array, value: object) -> None:
        if is_imag and self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        get(self)[...] = value

    return property(get, put, doc=f"As `np.{function.__name__}`.")


class ArrayMethods:
    """For a subclass of _core.Array that has `__array_function__`."""

    __slots__ = ()

    sum = _method(np.sum)
    prod = _method(np.prod)
    mean = _method(np.mean)
    var = _method(np.var)
    std = _method(np.std)
    min = _method(np.min)
    max = _method(np.max)
    argmin = _method(np.argmin)
    argmax = _method(np.argmax)
    any = _method(np.any)
    all = _method(np.all)
    dot = _method(np.dot)
    astype = _method(np.astype)
    clip = _method(np.clip)
    round = _method(np.round)
    ravel = _method(np.ravel)
    squeeze = _method(np.squeeze)
    swapaxes = _method(np.swapaxes)
    cumsum = _method(np.cumsum)
    cumprod = _method(np.cumprod)
    take = _method(np.take)
    nonzero = _method(np.nonzero)
    searchsorted = _method(np.searchsorted)
    diagonal = _method(np.diagonal)
    trace = _method(np.trace)
    repeat = _method(np.repeat)
    argsort = _method(np.argsort)
    real, imag = _part(np.real), _part(np.imag)

    @property
    def mT(self: Any) -> Any:
        """A view with the last two axes swapped."""
        if self.ndim < 2:
            raise ValueError("matrix transpose with ndim < 2 is undefined")
        return self.swapaxes(-1, -2)

    def conjugate(self: Any, out: Any = None, /) -> Any:
        """As `np.conjugate`; but real numbers are not copied."""
        if out is not None:
            return np.conjugate(self, out)
        return np.conjugate(self) if self.dtype.kind == "c" else self

    conj = conjugate

    def __matmul__(self: Any, other: ArrayLike) -> Any:
        if getattr(other, "__array_priority__", 0) > 0 and not hasattr(other, "__array_ufunc__"):
            return NotImplemented  # as NumPy defers to a sparse matrix
        return self.__array_function__(np.matmul, (), (self, other), {})

    def __rmatmul__(self: Any, other: ArrayLike) -> Any:
        return np.matmul(other, self)

    def __imatmul__(self: Any, other: ArrayLike) -> Any:
        product = self @ other
        if np.shape(product) != self.shape:
            raise ValueError(f"@= needs a product of shape {self.shape}, not {np.shape(product)}")
        np.copyto(self, product)
        return self

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        """NumPy, whose functions come back to this array's protocols."""
        # With SCIPY_ARRAY_API=1, SciPy mixes arrays only if they name its own wrapper of NumPy.
        scipy = sys.modules.get("scipy._lib._array_api")
        if getattr(scipy, "SCIPY_ARRAY_API", False):
            return getattr(scipy, "np_compat", np)
        return np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]

    def __iter__(self: Any) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __reversed__(self: Any) -> Iterator[Any]:
        return (self[i] for i in reversed(range(len(self))))

    def __contains__(self: Any, item: object) -> bool:
        return bool(np.any(self == item))

    def __copy__(self: Any) -> Any:
        return self.copy("K")

    @rule("x.copy")
    def copy(self: Any, order: Order = "C") -> Any:
        """A copy, in C order unless another is named."""
        return views.astype(self, self.dtype, order)

    @rule("x.transpose")
    def transpose(self: Any, *axes: object) -> Any:
        """As `np.transpose`."""
        given = axes[0] if len(axes) == 1 else axes or None
        return views.transpose(self, None if given is None else as_shape(given))

    @rule("x.reshape")
    def reshape(
        self: Any, *shape: object, order: Order | None = "C", copy: bool | None = None
    ) -> Any:
        """As `np.reshape`."""
        return views.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def flatten(self: Any, order: Order = "C") -> Any:
        """A copy with one dimension."""
        return views.flatten(self, order)
