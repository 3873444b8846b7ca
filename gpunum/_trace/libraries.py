"""The steps that go to CuPy if the call is on a GPU: on our stream, and with no copy."""

from __future__ import annotations

import importlib
import importlib.util
import math
import operator
import warnings
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum import _core
from gpunum._graph.nodes import FLOAT64
from gpunum._trace.containers import holds_value, is_array, is_traceable, resolved
from gpunum._trace.context import lift

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._core import Trace


class Refusal(Exception):
    """CuPy cannot be trusted to give what NumPy would."""


class Listed(NamedTuple):
    call: Callable[..., Any]
    """It takes CuPy's function, and the arguments."""
    seconds: Callable[..., float]
    """About NumPy's, from the arrays. It decides nothing but where "auto" runs the call."""
    arrays: int = 1
    """How many of the first arguments are."""


def _sorting_seconds(a: Any, *others: Any) -> float:
    return 5e-10 * a.size * math.log2(a.size + 1)


def _factoring_seconds(a: Any, *others: Any) -> float:
    return 1e-10 * a.size * min(a.shape[-2:], default=1)


def _product_seconds(*arrays: Any) -> float:
    return 2e-11 * math.prod(each.size for each in arrays[-2:]) ** 0.75


def _plain(function: Any, *arguments: Any, **keywords: Any) -> Any:
    return function(*arguments, **keywords)


def _inexact(a: Any) -> Any:
    """CuPy would take a narrow integer for a float32."""
    return a if a.dtype.kind in "fc" else a.astype(FLOAT64)


def _transform(function: Any, a: Any, *arguments: Any, **keywords: Any) -> Any:
    if not a.size or (a.dtype.kind == "c" and function.__name__.startswith(("rfft", "ihfft"))):
        raise Refusal("the array is empty, or complex")
    return function(_inexact(a), *arguments, **keywords)


def _factor(function: Any, *arguments: Any, **keywords: Any) -> Any:
    """Only if it is told to does CuPy raise for a singular matrix."""
    cupy = _cupy()
    given = [_inexact(each) if isinstance(each, cupy.ndarray) else each for each in arguments]
    if not all(cupy.isfinite(each).all() for each in given if isinstance(each, cupy.ndarray)):
        raise Refusal("a matrix holds NaN or an infinity")
    with importlib.import_module("cupyx").errstate(linalg="raise"):
        return function(*given, **keywords)


def _quantile(function: Any, a: Any, *arguments: Any, **keywords: Any) -> Any:
    """CuPy sorts NaN to the end, and then counts it as a number."""
    if not a.size or a.dtype.kind in "bc":
        raise Refusal("the array is empty, or holds no real numbers")
    result = function(_inexact(a), *arguments, **keywords)
    is_median = function.__name__ == "median"
    names = ["axis", "out", "overwrite_input", *["method"] * (not is_median), "keepdims"]
    options = dict(zip(names, arguments[not is_median :], strict=False)) | keywords
    has_nan = _cupy().isnan(a).any(options.get("axis"), keepdims=options.get("keepdims", False))
    return _cupy().where(has_nan, np.nan, result)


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
        or not _cupy().isfinite(v).all()
    ):
        raise Refusal("the second array is empty, too long or not finite, or both hold integers")
    v = v if function.__name__ == "convolve" else v[::-1].conj()
    return signal.convolve(a.astype(dtype, copy=False), v.astype(dtype), mode, "direct")


def _listed(prefix: str, names: str, *how: Any) -> dict[str, Listed]:
    return {prefix + name: Listed(*how) for name in names.split()}


_TRANSFORMS = "fft ifft fft2 ifft2 fftn ifftn rfft irfft rfft2 irfft2 rfftn irfftn hfft ihfft"
LISTED = {
    **_listed("np.fft.", _TRANSFORMS, _transform, _sorting_seconds),
    **_listed(
        "np.linalg.",
        "inv pinv cholesky qr svd eigh eigvalsh matrix_rank",
        _factor,
        _factoring_seconds,
    ),
    **_listed("np.linalg.", "solve lstsq", _factor, _factoring_seconds, 2),
    **_listed("np.linalg.", "det slogdet norm", _transform, _factoring_seconds),
    **_listed("np.linalg.", "matrix_power", _plain, _factoring_seconds),
    **_listed("np.", "sort argsort partition argpartition unique", _plain, _sorting_seconds),
    **_listed("np.", "median percentile quantile", _quantile, _sorting_seconds),
    **_listed("np.", "matmul dot tensordot inner", _plain, _product_seconds, 2),
    **_listed("np.", "einsum", _plain, _product_seconds, 0),
    **_listed("np.", "convolve correlate", _convolve, lambda a, v: 3e-10 * a.size * v.size, 2),
}


@cache
def _is_installed() -> bool:
    return importlib.util.find_spec("cupy") is not None


@cache
def _cupy() -> Any:
    return importlib.import_module("cupy")


def advice(what: str) -> str:
    """For a step whose arrays would have to leave the GPU."""
    if what not in LISTED or _is_installed():
        return "Move it out of the loop, or write it in functions that fuse."
    return f"With the package cupy-cuda{_core.cuda_versions()[0] // 1000}x, it stays on the GPU."


class _Stream(NamedTuple):
    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


@cache
def _stream(handle: int) -> Any:
    cuda = _cupy().cuda
    if hasattr(cuda.Stream, "from_external"):  # CuPy 14
        return cuda.Stream.from_external(_Stream(handle))
    return cuda.ExternalStream(handle)


def _borrowed(array: Any, gpu: int) -> Any:
    cupy = _cupy()
    memory = cupy.cuda.UnownedMemory(array._address, array.nbytes, array, gpu)
    return cupy.ndarray(array.shape, array.dtype, cupy.cuda.MemoryPointer(memory, 0), array.strides)


def _small(thing: Any) -> Any:
    """Of the same dtype and rank; and positive definite, if it is a matrix."""
    if not isinstance(thing, _core.Array):
        return thing
    shape = [min(length, 2) for length in thing.shape]
    return (np.ones(shape) + (np.eye(*shape[-2:]) if len(shape) > 1 else 0)).astype(thing.dtype)


def _sample(what: str, arguments: Any, keywords: Any) -> Any:
    """NumPy's result for small arrays, which shows its types; or None."""
    try:
        with warnings.catch_warnings(action="ignore"):
            function = operator.attrgetter(what.removeprefix("np."))(np)
            return function(*map(_small, arguments), **keywords)
    except (ValueError, IndexError):  # an argument does not fit such small ones
        return None


def _taken(trace: Trace, given: list[Any], result: Any, like: Any) -> Any:
    cupy = _cupy()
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
    value = trace.take_from_gpu(result, result.data.ptr, dtype, (0, result.shape, result.strides))
    return value if value.ndim else value[()]


def run(trace: Trace, what: str, arguments: Any, keywords: Any) -> Any:
    """None if the call is not on a GPU, or CuPy is not there."""
    how = LISTED[what]
    if not _is_installed():
        return None
    arguments = list(map(resolved, arguments))
    places = range(min(how.arrays, len(arguments))) if how.arrays else range(1, len(arguments))
    others = [x for place, x in enumerate(arguments) if place not in places], keywords
    arrays = [
        np.asarray(arguments[n])
        if type(arguments[n]) is list and not holds_value(arguments[n])
        else arguments[n]
        for n in places
    ]
    are_plain = all(isinstance(x, _core.Value) or (is_array(x) and is_traceable(x)) for x in arrays)
    if (
        not arrays
        or not are_plain
        or holds_value(others)
        or keywords.get("out") is not None
        or keywords.get("overwrite_input")
    ):
        raise Refusal("it takes other arguments")
    values = tuple(
        [x._copy(x.dtype, None, False) if x._which_part else x for x in map(lift, arrays)]
    )
    lent = trace.lend_on_gpu(values, how.seconds(*values))
    if lent is None:
        return None
    arguments[places.start : places.stop] = lent[1]
    is_transform = how.call is _transform and what.startswith("np.fft")
    like = None if is_transform else _sample(what, arguments, keywords)
    gpu = trace.last_device
    try:
        cupy = _cupy()
        with cupy.cuda.Device(gpu), _stream(lent[0]):
            given = arguments[places.start : places.stop] = [_borrowed(x, gpu) for x in lent[1]]
            function = operator.attrgetter(what.removeprefix("np."))(cupy)
            return _taken(trace, given, how.call(function, *arguments, **keywords), like)
    except Exception as error:  # NumPy will raise what it should, or do better
        raise Refusal(f"{type(error).__name__}: {error}") from error
