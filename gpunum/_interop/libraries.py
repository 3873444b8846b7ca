"""The steps that go to CuPy or cuFFT if the call is on a GPU: on our stream, and with no copy."""

from __future__ import annotations

import math
import operator
import warnings
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum import _core, _machine
from gpunum._interop import cupy_link, fourier, linear_algebra, sorting
from gpunum._interop.calls import Step
from gpunum._interop.cupy_link import Refusal, require
from gpunum._numpy.arguments import Arguments, Keywords, Signature
from gpunum._trace.containers import holds_value, is_array, is_traceable, resolved
from gpunum._trace.context import lift

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._core import Trace, Value

LONG = 0.05  # seconds in NumPy. CuPy starts on such a step at once, while tracing goes on

# Each with the seconds that it takes to start, which "auto" must first have lost without it.
CUPY = "CuPy", 1.0
CUFFT = "cuFFT", 0.25
CUSOLVER = "cuSOLVER", 8.0


class Listed(NamedTuple):
    call: Callable[..., Any]
    """It takes the arguments, with CuPy's arrays; or a Step and then those, if it is RECORDED."""
    seconds: Callable[..., float]
    """About NumPy's, from the arrays. It decides nothing but where "auto" runs the call."""
    arrays: int = 1
    """How many of the first arguments are."""
    library: tuple[str, float] = CUPY


def _sorting_seconds(a: Value, *others: Value) -> float:
    return float(5e-10 * a.size * math.log2(a.size + 1))


def _factoring_seconds(a: Value, *others: Value) -> float:
    """Factorisations keep the threads less busy than products do."""
    return _machine.blas_seconds(
        4 * (a.size + sum(x.size for x in others)) * min(a.shape[-2:], default=1)
    )


def _product_seconds(*arrays: Value) -> float:
    a, b = arrays[0], arrays[-1]
    if min(a.ndim, b.ndim) > 1 and a.shape[-1] == b.shape[-2]:
        return _machine.blas_seconds(max(a.size * b.shape[-1], b.size * a.shape[-2]))
    return _machine.blas_seconds(math.pow(a.size * b.size, 0.75))


def _listed(prefix: str, functions: dict[str, Any], *how: Any) -> dict[str, Listed]:
    return {prefix + name: Listed(function, *how) for name, function in functions.items()}


_TRANSFORMS = {name: partial(fourier.record, name) for name in fourier.FORMS}
RECORDED = {
    **_listed("np.fft.", _TRANSFORMS, _sorting_seconds, 1, CUFFT),
    **_listed("scipy.fft.", _TRANSFORMS, _sorting_seconds, 1, CUFFT),
    **_listed("", sorting.FUNCTIONS, _sorting_seconds),
    **_listed("np.", linear_algebra.MATRIX_PRODUCTS, _product_seconds, 2),
}
"""These become nodes. The others may raise on their numbers, or have results of many kinds."""
LISTED = {
    **RECORDED,
    **_listed("np.linalg.", linear_algebra.OF_ONE_MATRIX, _factoring_seconds, 1, CUSOLVER),
    **_listed("np.linalg.", linear_algebra.SOLVERS, _factoring_seconds, 2, CUSOLVER),
    **_listed("np.", linear_algebra.PRODUCTS, _product_seconds, 2),
    **_listed("np.", linear_algebra.CONVOLUTIONS, lambda a, v: 3e-10 * a.size * v.size, 2),
    "np.einsum": Listed(linear_algebra.PRODUCTS["einsum"], _product_seconds, 0),
}


def advice(what: str) -> str:
    """For a step whose arrays would have to leave the GPU."""
    if what not in LISTED or _machine.has_cupy():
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


def taken(trace: Trace, given: Arguments, result: Any, like: Any) -> Any:
    cupy = cupy_link.module()
    if isinstance(result, tuple):
        likes = like if isinstance(like, tuple) else [None] * len(result)
        parts = list(map(partial(taken, trace, given), result, likes))
        return type(like)(*parts) if hasattr(like, "_fields") else tuple(parts)
    if not isinstance(result, cupy.ndarray):
        return result
    dtype = getattr(like, "dtype", result.dtype)
    if not result.size:
        return lift(np.empty(result.shape, dtype))
    result = cupy_link.apart(result, dtype, given)
    value = trace.take_from_gpu(result, result.data.ptr, dtype, (0, result.shape, result.strides))
    return value if value.ndim else value[()]


def _lift_arrays(what: str, arguments: list[Any], keywords: Keywords) -> slice:
    """Makes values of those arguments that are arrays, and says which they are."""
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
    arguments[places] = map(lift, arrays)
    return places


def _at_once(step: Step, arguments: list[Any], places: slice, keywords: Keywords) -> Any:
    trace, what, seconds = step
    whole = (x._copy(x.dtype, None, False) if x._which_part else x for x in arguments[places])
    lent = trace.lend_on_gpu(tuple(whole), seconds)
    if lent is None:
        raise Refusal("its arrays must stay on the host")

    def work(*given: object) -> Any:
        like = _sample(what, arguments, keywords)
        arguments[places] = given
        return taken(trace, given, LISTED[what].call(*arguments, **keywords), like)

    return cupy_link.call(trace.last_device, lent[0], work, lent[1])


@cache
def _signature_of(what: str) -> Signature:
    return Signature(what, LISTED[what].call)


def _recorded(step: Step, arguments: list[Any], keywords: Keywords) -> Any:
    segment = step.trace.segment
    try:
        if ".fft." in step.what:
            return LISTED[step.what].call(step, *arguments, **keywords)
        return "CuPy", _signature_of(step.what).call((step, *arguments), keywords)
    except (TypeError, ValueError, IndexError) as error:  # NumPy will word it
        if step.trace.segment != segment and not isinstance(error, TypeError):
            raise  # it may be an earlier step's
        raise Refusal(str(error)) from error


def run(trace: Trace, what: str, arguments: Arguments, keywords: Keywords) -> tuple[str, Any]:
    """The library and its result, which is None if the call is not on a GPU or that is missing."""
    is_transform = ".fft." in what
    if not (is_transform or _machine.has_cupy()):
        return "NumPy", None
    if fourier.is_plain(what, arguments, keywords):
        given, places = [lift(arguments[0])], slice(1)
    else:
        places = _lift_arrays(what, given := list(map(resolved, arguments)), keywords)
    step = Step(trace, what, LISTED[what].seconds(*given[places]))
    crossing = sum(x.nbytes for x in given[places]) if trace.last_device < 0 else 0
    saving = max(step.seconds - crossing / _machine.LINK_RATE, 0)
    if not trace.goes_to_gpu(saving, LISTED[what].library):
        return "NumPy", None
    if not is_transform:
        cupy_link.module()  # which may refuse, before anything is uploaded
    if what not in RECORDED:
        return "CuPy", _at_once(step, given, places, keywords)
    library, result = _recorded(step, given, keywords)
    if library == "CuPy" and step.seconds > LONG:
        trace.flush()
    return library, result
