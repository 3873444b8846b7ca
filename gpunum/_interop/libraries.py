"""The steps that go to CuPy or cuFFT if the call is on a GPU: on our stream, and with no copy."""

from __future__ import annotations

import math
import operator
import warnings
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum import _core
from gpunum._interop import cupy_link, fourier, linear_algebra, sorting
from gpunum._interop.cupy_link import Refusal, require
from gpunum._numpy.arguments import Arguments, Keywords, Signature, xp
from gpunum._trace.containers import holds_value, is_array, is_traceable, resolved
from gpunum._trace.context import lift
from gpunum._trace.errors import Unsupported

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._core import Trace, Value


class Listed(NamedTuple):
    call: Callable[..., Any]
    """It takes the arguments, with CuPy's arrays; or it is one of sorting.py's."""
    seconds: Callable[..., float]
    """About NumPy's, from the arrays. It decides nothing but where "auto" runs the call."""
    arrays: int = 1
    """How many of the first arguments are."""


def _sorting_seconds(a: Value, *others: Value) -> float:
    return float(5e-10 * a.size * math.log2(a.size + 1))


def _factoring_seconds(a: Value, *others: Value) -> float:
    return float(1e-10 * a.size * min(a.shape[-2:], default=1))


def _product_seconds(*arrays: Value) -> float:
    return 2e-11 * math.pow(math.prod(each.size for each in arrays[-2:]), 0.75)


def _listed(prefix: str, functions: dict[str, Any], *how: Any) -> dict[str, Listed]:
    return {prefix + name: Listed(function, *how) for name, function in functions.items()}


LISTED = {
    **_listed("np.fft.", fourier.FUNCTIONS, _sorting_seconds),
    **_listed("", sorting.FUNCTIONS, _sorting_seconds),
    **_listed("np.linalg.", linear_algebra.OF_ONE_MATRIX, _factoring_seconds),
    **_listed("np.linalg.", linear_algebra.SOLVERS, _factoring_seconds, 2),
    **_listed("np.", linear_algebra.PRODUCTS, _product_seconds, 2),
    **_listed("np.", linear_algebra.CONVOLUTIONS, lambda a, v: 3e-10 * a.size * v.size, 2),
    "np.einsum": Listed(linear_algebra.PRODUCTS["einsum"], _product_seconds, 0),
}


def advice(what: str) -> str:
    """For a step whose arrays would have to leave the GPU."""
    if what not in LISTED or cupy_link.is_installed():
        return "Move it out of the loop, or write it in functions that fuse."
    from gpunum._toolkit import cupy_wheel

    return f"With the package {cupy_wheel()}=={cupy_link.CHECKED}.*, it stays on the GPU."


def _small(thing: object) -> Any:
    """Of the same dtype and rank; and positive definite, if it is a matrix."""
    if not isinstance(thing, _core.Array):
        return thing
    shape = [min(length, 2) for length in thing.shape]
    diagonal = np.eye(shape[-2], shape[-1]) if len(shape) > 1 else 0
    return (np.ones(shape) + diagonal).astype(thing.dtype)


def _sample(what: str, arguments: Arguments, keywords: Keywords) -> Any:
    """NumPy's result for small arrays, which shows its types and finds mistaken options."""
    with warnings.catch_warnings(action="ignore"):
        function = operator.attrgetter(what.removeprefix("np."))(np)
        return function(*map(_small, arguments), **keywords)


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


def _lifted_arrays(what: str, arguments: list[Any], keywords: Keywords) -> tuple[slice, list[Any]]:
    """Which of the arguments are arrays, and their values."""
    how = LISTED[what]
    places = slice(how.arrays) if how.arrays else slice(1, None)
    arrays = [
        np.asarray(x) if type(x) is list and not holds_value(x) else x for x in arguments[places]
    ]
    others = arguments[how.arrays :] if how.arrays else arguments[:1]
    are_plain = all(isinstance(x, _core.Value) or (is_array(x) and is_traceable(x)) for x in arrays)
    is_usual = what in sorting.FUNCTIONS or not holds_value((others, keywords))
    require(arrays and are_plain and is_usual, "it takes other arguments")
    require(all(each.size for each in arrays), "an array is empty")
    return places, list(map(lift, arrays))


def _by_cupy(trace: Trace, seconds: float, work: Callable[..., Any], *values: Value) -> Any:
    """`work` takes the values as CuPy's arrays. It gives its result, and one with NumPy's types."""
    cupy_link.module()  # which may refuse, before anything is uploaded
    whole = tuple(x._copy(x.dtype, None, False) if x._which_part else x for x in values)
    lent = trace.lend_on_gpu(whole, seconds)
    if lent is None:
        raise Refusal("its arrays must stay on the host")
    (stream, ours), gpu = lent, trace.last_device

    def on_gpu() -> Any:
        given = [cupy_link.borrowed(each, gpu) for each in ours]
        return _taken(trace, given, *work(*given))

    try:
        return cupy_link.call(gpu, stream, on_gpu)
    except Refusal:
        raise
    except Exception as error:  # NumPy will raise what it should, or do better
        raise Refusal(f"{type(error).__name__}: {error}") from error


@cache
def _signature_of(what: str) -> Signature:
    return Signature(what, LISTED[what].call)


def _by_sorting(
    trace: Trace, seconds: float, what: str, arguments: Arguments, keywords: Keywords
) -> Any:
    def sort(name: str, a: Value, axis: int) -> Any:
        def work(array: object) -> Any:
            return getattr(cupy_link.module(), name)(array, axis, kind="stable"), None

        # CuPy puts a NaN first if its sign is set, as that of 0 / 0 is on x86.
        a = xp.where(xp.isnan(a), np.nan, a) if a.dtype.kind == "f" else a
        return _by_cupy(trace, seconds, work, a)

    try:
        return _signature_of(what).call((sort, *arguments), keywords)
    except (Unsupported, ValueError, IndexError) as error:  # NumPy will word it
        raise Refusal(str(error)) from error


def _on_gpu(
    trace: Trace, what: str, arguments: Arguments, keywords: Keywords, is_counted: bool
) -> Any:
    arguments = list(map(resolved, arguments))
    places, values = _lifted_arrays(what, arguments, keywords)
    arguments[places], seconds = values, LISTED[what].seconds(*values)
    if not is_counted and not trace.goes_to_gpu(seconds):
        return None
    if what in sorting.FUNCTIONS:
        return _by_sorting(trace, seconds, what, arguments, keywords)

    def work(*given: object) -> Any:
        like = None if what.startswith("np.fft") else _sample(what, arguments, keywords)
        arguments[places] = given
        return LISTED[what].call(*arguments, **keywords), like

    return _by_cupy(trace, seconds, work, *values)


def run(trace: Trace, what: str, arguments: Arguments, keywords: Keywords) -> tuple[str, Any]:
    """The library and its result, which is None if the call is not on a GPU or that is missing."""
    is_plain = fourier.is_plain(what, arguments, keywords)
    if is_plain and not trace.goes_to_gpu(LISTED[what].seconds(*arguments)):
        return "NumPy", None
    if is_plain and fourier.has_cufft():
        try:
            return "cuFFT", fourier.by_cufft(trace, what, lift(arguments[0]))
        except Refusal:
            if not cupy_link.is_installed():
                raise
    if not cupy_link.is_installed():
        return "NumPy", None
    return "CuPy", _on_gpu(trace, what, arguments, keywords, is_plain)
