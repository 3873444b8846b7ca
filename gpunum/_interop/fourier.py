"""NumPy's Fourier transforms: by cuFFT or CuPy on a GPU, and on several threads on the CPU."""

from __future__ import annotations

import math
import operator
import os
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gpunum import _core, _machine
from gpunum._interop import cupy_link
from gpunum._interop.cupy_link import CupyArray, require
from gpunum._ir.nodes import DType, Pack, Transform, part_dtype
from gpunum._numpy.arguments import Arguments, Keywords
from gpunum._numpy.ufuncs import cast, inexact
from gpunum._options import in_force

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import ModuleType

    from numpy.typing import NDArray

    from gpunum._core import Value
    from gpunum._interop.calls import Step
    from gpunum._ir.index_maps import Shape

TO_REAL, FROM_REAL = ("irfft", "hfft"), ("rfft", "ihfft")
ELEMENTS_PER_THREAD = 1 << 15  # fewer would not repay starting it
# How many of the last axes each takes by default, where 0 is all; and whether it is an inverse.
COMPLEX = {
    f"np.fft.{prefix}fft{suffix}": (axes, bool(prefix))
    for prefix in ["", "i"]
    for suffix, axes in [("", 1), ("2", 2), ("n", 0)]
}


def is_plain(what: str, arguments: Arguments, keywords: Keywords) -> bool:
    """Whether it is a complex transform of floats with no options, as `on_threads` takes it."""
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


def _transformed(
    library: ModuleType, a: CupyArray, name: str, lengths: Shape, axes: Shape, norm: str | None
) -> Any:
    """`name` is that of the transform along the last axis. Only that one can be real."""
    fft = library.fft
    if library is np and "h" not in name:
        return getattr(fft, f"{name}n")(a, lengths, axes, norm)
    require(library is np or cupy_link.is_finite(a), "the array holds NaN or an infinity")
    if name in ("fft", "ifft"):
        return getattr(fft, f"{name}n")(a, lengths, axes, norm)
    if name in TO_REAL:
        a = fft.ifftn(a, lengths[:-1], axes[:-1], norm) if axes[1:] else a
        return _to_real(getattr(fft, name), a, lengths[-1], axes[-1], norm)
    a = getattr(fft, name)(a, lengths[-1], axes[-1], norm)
    return fft.fftn(a, lengths[:-1], axes[:-1], norm) if axes[1:] else a


class Form(NamedTuple):
    """A transform of an array of some dtype and shape."""

    options: tuple[str, Shape, Shape, str | None]
    """As `_transformed` takes them."""
    dtype: DType
    shape: Shape
    cufft: Transform | None
    """If it neither pads nor crops, and is of the last axes."""


def _form(
    name: str,
    dtype: DType,
    given: Shape,
    s: Sequence[Any] | None,
    axes: Sequence[int],
    norm: str | None,
) -> Form:
    """NumPy is left to deal with unusual lengths and axes."""
    require(dtype.kind != "c" or name not in FROM_REAL, "the array is complex")
    axes = tuple(normalize_axis_index(each, len(given)) for each in axes)
    require(axes and len(set(axes)) == len(axes), "it has other axes")
    shape, asked = list(given), [None] * len(axes) if s is None else s
    if name in TO_REAL:
        shape[axes[-1]] = 2 * (shape[axes[-1]] - 1)
    for axis, n in zip(axes, asked, strict=True):
        shape[axis] = shape[axis] if n is None else operator.index(n)
    is_usual = min(shape) > 0 and not any(isinstance(n, bool) for n in asked)
    require(is_usual and norm in (None, "backward", "ortho", "forward"), "it has other options")
    lengths, halved = tuple(shape[axis] for axis in axes), list(shape)
    halved[axes[-1]] = lengths[-1] // 2 + 1
    is_whole = tuple(halved if name in TO_REAL else shape) == given
    is_last = axes == tuple(range(len(given)))[-len(axes) :] and len(axes) <= 3
    cufft = Transform(len(axes), name[0] == "i", lengths[-1] * ("r" in name))
    dtype = np.result_type(dtype if dtype.kind in "fc" else float, np.complex64)
    return Form(
        (name, lengths, axes, norm),
        part_dtype(dtype) if name in TO_REAL else dtype,
        tuple(halved if name in FROM_REAL else shape),
        cufft if is_whole and is_last and "h" not in name else None,
    )


def _on_one_axis(
    name: str, dtype: DType, shape: Shape, /, n: Any = None, axis: Any = -1, norm: Any = None
) -> Form:
    return _form(name, dtype, shape, [n], [axis], norm)


def _on_two_axes(
    name: str, dtype: DType, shape: Shape, /, s: Any = None, axes: Any = (-2, -1), norm: Any = None
) -> Form:
    return _on_all_axes(name, dtype, shape, s, axes, norm)


def _on_all_axes(
    name: str, dtype: DType, shape: Shape, /, s: Any = None, axes: Any = None, norm: Any = None
) -> Form:
    require(s is None or (axes is not None and None not in s), "it has lengths but no axes")
    return _form(name, dtype, shape, s, range(len(shape)) if axes is None else axes, norm)


_BY_SUFFIX: dict[str, Callable[..., Form]] = {
    "": _on_one_axis,
    "2": _on_two_axes,
    "n": _on_all_axes,
}
FORMS: dict[str, Callable[..., Form]] = {
    **{
        name + suffix: partial(function, name)
        for suffix, function in _BY_SUFFIX.items()
        for name in ("fft", "ifft", "rfft", "irfft")
    },
    **{name: partial(_on_one_axis, name) for name in ("hfft", "ihfft")},
}


@lru_cache(maxsize=256)
def _usual_form(name: str, dtype: DType, shape: Shape) -> Form:
    return FORMS[name](dtype, shape)


def _by_cufft(step: Step, a: Value, form: Form, how: Transform) -> Value:
    """cuFFT scales nothing."""
    name, lengths, axes, norm = form.options
    dtype = np.result_type(form.dtype, np.complex64)
    dtype = part_dtype(dtype) if name in FROM_REAL else dtype
    if a.dtype != dtype:
        a = cast(a, dtype)
    elif a._store and (a._base is not None or a._store.is_pinned):  # which might not go to a GPU
        a = step.trace.add(Pack(), dtype, a.shape, (a,))
    unscaled = name, lengths, axes, "forward" if how.is_inverse else None
    result = step.record(_transformed, (a,), unscaled, form.dtype, form.shape, how)
    if norm == "ortho":
        return result * (1 / math.sqrt(math.prod(lengths)))
    return result * (1 / math.prod(lengths)) if (norm == "forward") != how.is_inverse else result


def record(
    name: str, step: Step, a: Value, *given: object, **named: object
) -> tuple[str, Value | None]:
    """The library, and its result if it is installed."""
    if given or named:
        form = FORMS[name](a.dtype, a.shape, *given, **named)
    else:
        form = _usual_form(name, a.dtype, a.shape)
    if form.cufft and has_cufft():
        return "cuFFT", _by_cufft(step, a, form, form.cufft)
    if not _machine.has_cupy():
        return "NumPy", None
    cupy_link.module()  # which may refuse
    a = inexact(a)  # CuPy would take a narrow integer for a float32
    return "CuPy", step.record(_transformed, (a,), form.options, form.dtype, form.shape)
