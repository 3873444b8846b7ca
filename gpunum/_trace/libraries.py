"""The steps that go to CuPy or cuFFT if the call is on a GPU: on our stream, and with no copy."""

from __future__ import annotations

import importlib
import math
import operator
import warnings
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum import _core
from gpunum._trace import cupy_link, fourier
from gpunum._trace.containers import holds_value, is_array, is_traceable, resolved
from gpunum._trace.context import lift
from gpunum._trace.cupy_link import Refusal, inexact

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._core import Trace


class Listed(NamedTuple):
    call: Callable[..., Any]
    """It takes CuPy's function, and the arguments."""
    seconds: Callable[..., float]
    """About NumPy's, from the arrays. It decides nothing but where "auto" runs the call."""
    arrays: int = 1
    """How many of the first arguments are."""


def _sorting_seconds(a: Any, *others: Any) -> float:
    return float(5e-10 * a.size * math.log2(a.size + 1))


def _factoring_seconds(a: Any, *others: Any) -> float:
    return float(1e-10 * a.size * min(a.shape[-2:], default=1))


def _product_seconds(*arrays: Any) -> float:
    return 2e-11 * math.prod(each.size for each in arrays[-2:]) ** 0.75


def _plain(function: Any, *arguments: Any, **keywords: Any) -> Any:
    return function(*arguments, **keywords)


def _of_floats(function: Any, a: Any, *arguments: Any, **keywords: Any) -> Any:
    if not a.size:
        raise Refusal("the array is empty")
    return function(inexact(a), *arguments, **keywords)


def _factor(function: Any, *arguments: Any, **keywords: Any) -> Any:
    """Only if it is told to does CuPy raise for a singular matrix."""
    cupy = cupy_link.module()
    given = [inexact(each) if isinstance(each, cupy.ndarray) else each for each in arguments]
    if not all(cupy.isfinite(each).all() for each in given if isinstance(each, cupy.ndarray)):
        raise Refusal("a matrix holds NaN or an infinity")
    with importlib.import_module("cupyx").errstate(linalg="raise"):
        return function(*given, **keywords)


def _quantile(function: Any, a: Any, *arguments: Any, **keywords: Any) -> Any:
    """CuPy sorts NaN to the end, and then counts it as a number."""
    if not a.size or a.dtype.kind in "bc":
        raise Refusal("the array is empty, or holds no real numbers")
    result = function(inexact(a), *arguments, **keywords)
    is_median = function.__name__ == "median"
    names = ["axis", "out", "overwrite_input", *["method"] * (not is_median), "keepdims"]
    options = dict(zip(names, arguments[not is_median :], strict=False)) | keywords
    has_nan = (
        cupy_link.module()
        .isnan(a)
        .any(options.get("axis"), keepdims=options.get("keepdims", False))
    )
    return cupy_link.module().where(has_nan, np.nan, result)


def _convolve(function: Any, a: Any, v: Any, mode: str = "full") -> Any:
    """CuPy's own may choose an FFT, whose errors would drown small elements and spread a NaN."""
    signal = importlib.import_module("cupyx.scipy.signal")
    if len(v) > len(a) and function.__name__ == "convolve":
        a, v = v, a
    dtype = np.result_type(a.dtype, v.dtype)
    if (
        a.ndim != 1
        or not 0 < len(v) <= len(a)
        or dtype.kind not in "fc"
        or not cupy_link.module().isfinite(v).all()
    ):
        raise Refusal("the second array is empty, too long or not finite, or both hold integers")
    v = v if function.__name__ == "convolve" else v[::-1].conj()
    return signal.convolve(a.astype(dtype, copy=False), v.astype(dtype), mode, "direct")


def _listed(prefix: str, names: str, *how: Any) -> dict[str, Listed]:
    return {prefix + name: Listed(*how) for name in names.split()}


_TRANSFORMS = "fft ifft fft2 ifft2 fftn ifftn rfft rfft2 rfftn ihfft"
LISTED = {
    **_listed("np.fft.", _TRANSFORMS, fourier.general, _sorting_seconds),
    **_listed("np.fft.", "irfft hfft", fourier.to_real, _sorting_seconds),
    **_listed("np.fft.", "irfft2 irfftn", fourier.to_real_on_axes, _sorting_seconds),
    **_listed(
        "np.linalg.",
        "inv pinv cholesky qr svd eigh eigvalsh matrix_rank",
        _factor,
        _factoring_seconds,
    ),
    **_listed("np.linalg.", "solve lstsq", _factor, _factoring_seconds, 2),
    **_listed("np.linalg.", "det slogdet norm", _of_floats, _factoring_seconds),
    **_listed("np.linalg.", "matrix_power", _plain, _factoring_seconds),
    **_listed("np.", "sort argsort partition argpartition unique", _plain, _sorting_seconds),
    **_listed("np.", "median percentile quantile", _quantile, _sorting_seconds),
    **_listed("np.", "matmul dot tensordot inner", _plain, _product_seconds, 2),
    **_listed("np.", "einsum", _plain, _product_seconds, 0),
    **_listed("np.", "convolve correlate", _convolve, lambda a, v: 3e-10 * a.size * v.size, 2),
}


def advice(what: str) -> str:
    """For a step whose arrays would have to leave the GPU."""
    if what not in LISTED or cupy_link.is_installed():
        return "Move it out of the loop, or write it in functions that fuse."
    return f"With the package cupy-cuda{_core.cuda_versions()[0] // 1000}x, it stays on the GPU."


def _small(thing: Any) -> Any:
    """Of the same dtype and rank; and positive definite, if it is a matrix."""
    if not isinstance(thing, _core.Array):
        return thing
    shape = [min(length, 2) for length in thing.shape]
    return (np.ones(shape) + (np.eye(shape[-2], shape[-1]) if len(shape) > 1 else 0)).astype(
        thing.dtype
    )


def _sample(what: str, arguments: Any, keywords: Any) -> Any:
    """NumPy's result for small arrays, which shows its types; or None."""
    try:
        with warnings.catch_warnings(action="ignore"):
            function = operator.attrgetter(what.removeprefix("np."))(np)
            return function(*map(_small, arguments), **keywords)
    except (ValueError, IndexError):  # an argument does not fit such small ones
        return None


def _taken(trace: Trace, given: list[Any], result: Any, like: Any) -> Any:
    cupy = cupy_link.module()
    if isinstance(result, tuple):
        likes = like if isinstance(like, tuple) else [None] * len(result)
        parts = list(map(partial(_taken, trace, given), result, likes))
        return type(like)(*parts) if hasattr(like, "_fields") else tuple(parts)
    if not isinstance(result, cupy.ndarray):
        return result
    dtype = getattr(like, "dtype", result.dtype)
    if not result.size:
        return lift(np.empty(result.shape, dtype))
    start = result.data.ptr
    is_given = any(x.data.mem is result.data.mem or x.data.ptr == start for x in given)
    if dtype != result.dtype or is_given or not result.flags.c_contiguous:
        result = result.astype(dtype, order="C")
    value = cupy_link.adopted(trace, result)
    return value if value.ndim else value[()]


def _lifted_arrays(how: Listed, arguments: list[Any], keywords: Any) -> tuple[slice, list[Any]]:
    """Which of the arguments are arrays, and their values."""
    places = slice(how.arrays) if how.arrays else slice(1, None)
    arrays = [
        np.asarray(x) if type(x) is list and not holds_value(x) else x for x in arguments[places]
    ]
    others = arguments[how.arrays :] if how.arrays else arguments[:1]
    are_plain = all(isinstance(x, _core.Value) or (is_array(x) and is_traceable(x)) for x in arrays)
    writes = keywords.get("out") is not None or keywords.get("overwrite_input")
    if not arrays or not are_plain or writes or holds_value((others, keywords)):
        raise Refusal("it takes other arguments")
    return places, [
        x._copy(x.dtype, None, False) if x._which_part else x for x in map(lift, arrays)
    ]


def _by_cupy(trace: Trace, what: str, arguments: Any, keywords: Any, is_counted: bool) -> Any:
    arguments = list(map(resolved, arguments))
    places, values = _lifted_arrays(LISTED[what], arguments, keywords)
    is_on_gpu = is_counted or trace.goes_to_gpu(LISTED[what].seconds(*values))
    lent = trace.lend_on_gpu(tuple(values), LISTED[what].seconds(*values)) if is_on_gpu else None
    if lent is None:
        return None
    (stream, ours), gpu = lent, trace.last_device
    try:
        with cupy_link.module().cuda.Device(gpu), cupy_link.stream(stream):
            arguments[places] = ours
            like = None if what.startswith("np.fft") else _sample(what, arguments, keywords)
            given = arguments[places] = [cupy_link.borrowed(x, gpu) for x in ours]
            function = operator.attrgetter(what.removeprefix("np."))(cupy_link.module())
            return _taken(trace, given, LISTED[what].call(function, *arguments, **keywords), like)
    except Exception as error:  # NumPy will raise what it should, or do better
        raise Refusal(f"{type(error).__name__}: {error}") from error


def run(trace: Trace, what: str, arguments: Any, keywords: Any) -> tuple[str, Any]:
    """The library and its result, which is None if the call is not on a GPU or that is missing."""
    is_plain = fourier.is_plain(what, arguments, keywords)
    if is_plain and not trace.goes_to_gpu(LISTED[what].seconds(*arguments)):
        return "NumPy", None
    if is_plain and fourier.has_cufft():
        return "cuFFT", fourier.by_cufft(trace, what, lift(arguments[0]))
    if not cupy_link.is_installed():
        return "NumPy", None
    return "CuPy", _by_cupy(trace, what, arguments, keywords, is_plain)
