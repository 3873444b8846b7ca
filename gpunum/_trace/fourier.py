"""NumPy's Fourier transforms, by CuPy's."""

from __future__ import annotations

import importlib
import math
import threading
from typing import Any

from gpunum._trace import cupy_link
from gpunum._trace.cupy_link import Refusal

FORWARD, INVERSE = -1, 1  # as cuFFT has them
MOST_PLANS = 8
# How many of the last axes each takes by default, where 0 is all of them; and its direction.
COMPLEX = {
    f"np.fft.{prefix}fft{suffix}": (axes, direction)
    for prefix, direction in [("", FORWARD), ("i", INVERSE)]
    for suffix, axes in [("", 1), ("2", 2), ("n", 0)]
}


class _Plans(threading.local):
    def __init__(self) -> None:
        self.known: dict[Any, Any] = {}


_PLANS = _Plans()


def is_plain(what: str, a: Any) -> bool:
    """Whether `by_plan` can take it."""
    if what not in COMPLEX or a.dtype.kind != "c" or not a.size:
        return False
    return bool(0 < (COMPLEX[what][0] or a.ndim) <= min(a.ndim, 3))


def by_plan(what: str, a: Any, gpu: int) -> tuple[Any, float]:
    """The transform, and a factor that it still lacks. CuPy's functions spend longer on their
    arguments than a GPU does on a million points."""
    count, direction = COMPLEX[what][0] or a.ndim, COMPLEX[what][1]
    a = a if a.flags.c_contiguous else a.copy("C")
    plans, key = _PLANS.known, (gpu, a.shape, a.dtype, count)
    if key not in plans:
        if len(plans) == MOST_PLANS:
            del plans[next(iter(plans))]
        axes = tuple(range(a.ndim - count, a.ndim))
        plans[key] = importlib.import_module("cupyx.scipy.fft").get_fft_plan(a, axes=axes)
    result = cupy_link.module().empty(a.shape, a.dtype)
    plans[key].fft(a, result, direction)
    return result, 1 / math.prod(a.shape[-count:]) if direction == INVERSE else 1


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
