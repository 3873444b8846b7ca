"""NumPy's Fourier transforms: by cuFFT or CuPy on a GPU, and on several threads on the CPU."""

from __future__ import annotations

import math
import operator
import os
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gpunum import _core
from gpunum._interop import cupy_link
from gpunum._interop.cupy_link import CupyArray, Refusal, require
from gpunum._numpy.arguments import Arguments, Keywords
from gpunum._options import in_force

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from numpy.typing import NDArray

    from gpunum._core import Trace, Value

    Counts = Sequence[int] | None

ELEMENTS_PER_THREAD = 1 << 15  # fewer would not repay starting it
# How many of the last axes each takes by default, where 0 is all; and whether it is an inverse.
COMPLEX = {
    f"np.fft.{prefix}fft{suffix}": (axes, bool(prefix))
    for prefix in ["", "i"]
    for suffix, axes in [("", 1), ("2", 2), ("n", 0)]
}


def is_plain(what: str, arguments: Arguments, keywords: Keywords) -> bool:
    """Whether it is a complex transform of floats with no options, as `by_cufft` takes it."""
    if what not in COMPLEX or len(arguments) != 1 or keywords:
        return False
    (a,) = arguments
    if not isinstance(a, _core.Value) or a.dtype.kind not in "fc" or not a.size:
        return False
    return 0 < (COMPLEX[what][0] or a.ndim) <= min(a.ndim, 3)


@cache
def has_cufft() -> bool:
    # Imported late: cuda-pathfinder takes long to import, and only a GPU needs it.
    from gpunum._toolkit import library_path

    path = library_path("cufft")
    return path is not None and _core.use_cufft(os.fsencode(path))


def by_cufft(trace: Trace, what: str, a: Value) -> Value:
    count, is_inverse = COMPLEX[what][0] or a.ndim, COMPLEX[what][1]
    if a.dtype.kind == "f":
        a = a._copy(np.result_type(a.dtype, np.complex64), None, False)
    try:
        try:
            result = trace.fourier(a, count, is_inverse)
        except BufferError:
            result = trace.fourier(a._copy(a.dtype, None, False), count, is_inverse)
    except _core.CudaError as error:
        raise Refusal(str(error)) from error
    return result * (1 / math.prod(a.shape[-count:])) if is_inverse else result


def on_threads(what: str, plain: Callable[[Any], Any], a: NDArray[Any]) -> Any:
    """NumPy's own transforms, and so its bits: one axis after another, from the last."""
    threads = min(in_force("cpu_threads"), a.size // ELEMENTS_PER_THREAD)
    if threads < 2 or a.ndim < 2 or not a.flags.c_contiguous:
        return plain(a)
    # Imported late, since most calls never get here.
    from concurrent.futures import ThreadPoolExecutor

    count, is_inverse = COMPLEX[what][0] or a.ndim, COMPLEX[what][1]
    result = np.empty(a.shape, np.result_type(a.dtype, np.complex64))
    errors = np.geterr()  # which a new thread does not inherit

    def transform(axis: int, source: NDArray[Any], target: NDArray[Any]) -> None:
        with np.errstate(**errors):
            (np.fft.ifft if is_inverse else np.fft.fft)(source, axis=axis, out=target)

    with ThreadPoolExecutor(threads) as pool:
        for axis in reversed(range(a.ndim - count, a.ndim)):
            across = max(set(range(a.ndim)) - {axis}, key=a.shape.__getitem__)
            parts = [np.array_split(x, min(threads, a.shape[across]), across) for x in (a, result)]
            list(pool.map(partial(transform, axis), *parts))
            a = result
    return result


def _given(
    a: CupyArray, lengths: list[Any], axes: list[Any], norm: str | None
) -> tuple[Any, Any, list[int]]:
    """The array, and the lengths and axes in full. NumPy is left to deal with unusual ones."""
    axes = [normalize_axis_index(each, a.ndim) for each in axes]
    lengths = [a.shape[axis] if n is None else n for n, axis in zip(lengths, axes, strict=True)]
    is_usual = axes and len(set(axes)) == len(axes) and min(map(operator.index, lengths)) > 0
    require(is_usual and norm in (None, "backward", "ortho", "forward"), "it has other options")
    require(cupy_link.is_finite(a), "the array holds NaN or an infinity")
    return cupy_link.inexact(a), lengths, axes


def _to_real(
    fft: Callable[..., CupyArray], a: CupyArray, length: int, axis: int, norm: str | None
) -> Any:
    """NumPy ignores the imaginary parts of the first and the middle term. cuFFT does not."""
    a = a.astype("F" if a.dtype.char in "fF" else "D")
    terms = a.swapaxes(0, axis)
    terms[:1].imag = 0
    if length % 2 == 0:
        terms[length // 2 :].imag = 0
    return fft(a, length, axis, norm)


def _transform(
    name: str, a: CupyArray, s: Sequence[int | None] | None, axes: Sequence[int], norm: str | None
) -> Any:
    """`name` is that of the transform along the last axis. Only that one can be real."""
    fft = cupy_link.module().fft
    require(a.dtype.kind != "c" or name not in ("rfft", "ihfft"), "the array is complex")
    lengths = [None] * len(axes) if s is None else list(s)
    is_to_real = name in ("irfft", "hfft")
    if is_to_real and lengths[-1] is None:
        lengths[-1] = 2 * (a.shape[axes[-1]] - 1)
    a, lengths, axes = _given(a, lengths, list(axes), norm)
    if name in ("fft", "ifft"):
        return getattr(fft, f"{name}n")(a, lengths, axes, norm)
    if is_to_real:
        a = fft.ifftn(a, lengths[:-1], axes[:-1], norm) if axes[1:] else a
        return _to_real(getattr(fft, name), a, lengths[-1], axes[-1], norm)
    a = getattr(fft, name)(a, lengths[-1], axes[-1], norm)
    return fft.fftn(a, lengths[:-1], axes[:-1], norm) if axes[1:] else a


def _on_one_axis(
    name: str, a: CupyArray, n: int | None = None, axis: int = -1, norm: str | None = None
) -> Any:
    return _transform(name, a, [n], [axis], norm)


def _on_two_axes(
    name: str, a: CupyArray, s: Counts = None, axes: Counts = (-2, -1), norm: str | None = None
) -> Any:
    return _on_all_axes(name, a, s, axes, norm)


def _on_all_axes(
    name: str, a: CupyArray, s: Counts = None, axes: Counts = None, norm: str | None = None
) -> Any:
    require(s is None or (axes is not None and None not in s), "it has lengths but no axes")
    return _transform(name, a, s, range(a.ndim) if axes is None else axes, norm)


_BY_SUFFIX: dict[str, Callable[..., Any]] = {"": _on_one_axis, "2": _on_two_axes, "n": _on_all_axes}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{
        name + suffix: partial(function, name)
        for suffix, function in _BY_SUFFIX.items()
        for name in ("fft", "ifft", "rfft", "irfft")
    },
    **{name: partial(_on_one_axis, name) for name in ("hfft", "ihfft")},
}
