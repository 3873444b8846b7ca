"""NumPy's Fourier transforms: by cuFFT or CuPy on a GPU, and on several threads on the CPU."""

from __future__ import annotations

import math
import os
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._options import in_force
from gpunum._trace import cupy_link
from gpunum._trace.cupy_link import Refusal

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._core import Trace

ELEMENTS_PER_THREAD = 1 << 15  # fewer would not repay starting it
# How many of the last axes each takes by default, where 0 is all; and whether it is an inverse.
COMPLEX = {
    f"np.fft.{prefix}fft{suffix}": (axes, bool(prefix))
    for prefix in ["", "i"]
    for suffix, axes in [("", 1), ("2", 2), ("n", 0)]
}


def is_plain(what: str, arguments: Any, keywords: Any) -> bool:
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


def by_cufft(trace: Trace, what: str, a: Any) -> Any:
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


def on_threads(what: str, plain: Callable[[Any], Any], a: Any) -> Any:
    """NumPy's own steps, and so its bits: one axis after another, from the last."""
    threads = min(in_force("cpu_threads"), a.size // ELEMENTS_PER_THREAD)
    if threads < 2 or a.ndim < 2 or not a.flags.c_contiguous:
        return plain(a)
    # Imported late, since most calls never get here.
    from concurrent.futures import ThreadPoolExecutor

    count, is_inverse = COMPLEX[what][0] or a.ndim, COMPLEX[what][1]
    result = np.empty(a.shape, np.result_type(a.dtype, np.complex64))
    errors = np.geterr()  # which a new thread does not inherit

    def transform(axis: int, source: Any, target: Any) -> None:
        with np.errstate(**errors):
            (np.fft.ifft if is_inverse else np.fft.fft)(source, axis=axis, out=target)

    with ThreadPoolExecutor(threads) as pool:
        for axis in reversed(range(a.ndim - count, a.ndim)):
            across = max(set(range(a.ndim)) - {axis}, key=a.shape.__getitem__)
            parts = [np.array_split(x, min(threads, a.shape[across]), across) for x in (a, result)]
            list(pool.map(partial(transform, axis), *parts))
            a = result
    return result


def general(function: Any, a: Any, *arguments: Any, **keywords: Any) -> Any:
    if not a.size or (a.dtype.kind == "c" and function.__name__.startswith(("rfft", "ihfft"))):
        raise Refusal("the array is empty, or complex")
    return function(cupy_link.inexact(a), *arguments, **keywords)


def to_real(function: Any, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    """NumPy ignores the imaginary parts of the first and the middle term. cuFFT does not."""
    a = cupy_link.inexact(a)
    a = a.astype("F" if a.dtype.char in "fF" else "D")
    terms = a.swapaxes(0, axis)
    length = 2 * (len(terms) - 1) if n is None else n
    if not a.size or length < 1:
        raise Refusal("the array or its transform is empty")
    terms[:1].imag = 0
    if length % 2 == 0:
        terms[length // 2 :].imag = 0
    return function(a, n, axis, norm)


def to_real_on_axes(
    function: Any, a: Any, s: Any = None, axes: Any = None, norm: Any = None
) -> Any:
    """Only the last step gives real numbers."""
    if axes is None:
        axes = range(-2 if function.__name__ == "irfft2" else -len(s or a.shape), 0)
    *first, last = axes
    if s is not None and (len(s) != len(axes) or min(s) < 1):
        raise Refusal("the lengths are not all given")
    fft = cupy_link.module().fft
    a = general(fft.ifftn, a, s and s[:-1], first, norm) if first else a
    return to_real(fft.irfft, a, s and s[-1], last, norm)
