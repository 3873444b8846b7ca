"""Filters, as sums of shifted views. Their terms come in SciPy's order, which gives its bits. That
matters most where the result is truncated to integers."""

from __future__ import annotations

import itertools
import math
import operator
import sys
from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, NDArray

from gpunum._core import Value
from gpunum._ir.index_maps import Shape
from gpunum._ir.nodes import FLOAT64, INT64, DType
from gpunum._numpy import joins, views, writes
from gpunum._numpy.arguments import Axis, as_shape, xp
from gpunum._numpy.offers import offered
from gpunum._numpy.ufuncs import cast
from gpunum._trace.context import asked_for, lift, materialise, number_of, unsupported
from gpunum._trace.errors import ask
from gpunum._trace.kinds import READ

MOST_TERMS = 256  # past which a filter takes too long to schedule and compile
_FILTERS = "scipy.ndimage._filters"
_PADS = {"nearest": "edge", "mirror": "reflect", "reflect": "symmetric", "grid-mirror": "symmetric"}
_PADS |= {f"{prefix}{mode}": mode for prefix in ("", "grid-") for mode in ("wrap", "constant")}
_BOUNDARIES = {"fill": "constant", "symm": "symmetric", "wrap": "wrap"}


def require(condition: object, what: str) -> None:
    if not condition:
        raise unsupported(what)


def numbers_of(given: Any, dtype: DType | None = None) -> NDArray[Any]:
    """Of weights, which become the numbers of a formula."""
    is_traced = isinstance(given, Value) or not isinstance(given, list | tuple)
    numbers = materialise(lift(given), READ) if is_traced else ask(np.asarray, given)
    require(
        numbers.size and np.can_cast(numbers.dtype, dtype or complex, "same_kind"), "such weights"
    )
    return np.asarray(numbers, dtype)


class Output:
    """What ndimage's `output=` asks for: an array, a dtype, or that of the input."""

    def __init__(self, given: Any, a: Value, shape: Shape | None = None) -> None:
        self._given, self._array = given, None
        if hasattr(given, "shape") and not isinstance(given, type | np.dtype):
            self._array = writes.traced(given)
            is_fit = self._array.shape == (shape or a.shape) and not self._array._is_read_only
            require(is_fit, "an output of another shape")
            own = self._array
            is_input = shape is None and (own._offset, own.strides) == (a._offset, a.strides)
            require(is_input or not np.may_share_memory(own, a), "an overlapping output")
        self.dtype = (
            a.dtype if given is None else asked_for(given if self._array is None else given.dtype)
        )
        require(a.size and a.ndim and "c" not in (a.dtype.kind, self.dtype.kind), "such an array")

    def take(self, result: Value, is_exact: bool = False) -> Any:
        """C takes an unsigned integer by way of a signed one."""
        is_open = self.dtype.kind == "b" or self.dtype == np.uint64
        require(not is_open or (is_exact and result.dtype == self.dtype), "a filter to that dtype")
        is_wrapped = self.dtype.kind == "u" and result.dtype.kind == "f"
        result = (cast(result, INT64) if is_wrapped else result)._copy(self.dtype, None, False)
        if self._array is None:
            return result
        writes.overwrite(self._array, result)
        return self._given


def _holds(dtype: DType, number: complex) -> bool:
    with np.errstate(all="ignore"):
        array = np.array(number)
        return np.can_cast(array.dtype, dtype) or (
            array.dtype.kind != "c" and bool(array.astype(dtype) == number)
        )


def _widths(length: int, origin: Any) -> Shape:
    before = length // 2 + (origin if type(origin) is int else ask(operator.index, origin))
    require(0 <= before < length, "this origin")
    return before, length - 1 - before


def _bordered(a: Value, widths: tuple[Shape, ...], mode: object, cval: float) -> Value:
    """It keeps its dtype if that holds the border."""
    if not isinstance(mode, str) or mode not in _PADS:
        raise unsupported(f"mode={mode!r}")
    if _PADS[mode] != "constant" or (cval == 0 and math.copysign(1, cval) > 0):
        return joins.padded(a, widths, _PADS[mode])
    a = a if _holds(a.dtype, cval) else cast(a, FLOAT64)
    return joins.padded(a, widths, "constant", a.dtype.type(cval))


def _padded(a: Value, lengths: Shape, origins: Iterable[Any], mode: object, cval: float) -> Value:
    """For a filter with those lengths."""
    return _bordered(a, tuple(map(_widths, lengths, origins)), mode, cval)


def _padded_along(a: Value, axis: int, length: int, origin: int, mode: str, cval: float) -> Value:
    widths = ((0, 0),) * axis + (_widths(length, origin),) + ((0, 0),) * (a.ndim - axis - 1)
    return _bordered(a, widths, mode, cval)


def _doubles(a: Value) -> Value:
    return a if a.dtype == FLOAT64 else cast(a, FLOAT64)


def _shifted(padded: Value, shape: Shape, by: Sequence[int]) -> Value:
    strides = padded.strides
    return padded._view(sum(map(operator.mul, by, strides)), shape, strides)


def _windows(padded: Value, shape: Shape, axis: int, count: int) -> list[Value]:
    strides = padded.strides
    return [padded._view(each * strides[axis], shape, strides) for each in range(count)]


@offered(_FILTERS, "correlate1d", needs_segments=True)
def _correlate1d(
    input: Value,
    weights: ArrayLike,
    axis: Axis = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> Any:
    """SciPy pairs the terms of weights that are their own mirror image, or its negative."""
    target, line = Output(output, input), numbers_of(weights, FLOAT64)
    require(line.ndim == 1 and len(line) <= 2 * MOST_TERMS, "so many weights")
    axis, w, middle = normalize_axis_index(axis, input.ndim), line.tolist(), len(line) // 2
    padded = _doubles(_padded_along(input, axis, len(w), origin, mode, cval))
    x = _windows(padded, input.shape, axis, len(w))
    for pair, gap in [(operator.add, operator.sub), (operator.sub, operator.add)] * (len(w) % 2):
        if not any(abs(gap(w[i], w[~i])) > sys.float_info.epsilon for i in range(middle)):
            terms = (pair(x[i], x[~i]) * w[i] for i in range(middle))
            return target.take(reduce(operator.add, terms, x[middle] * w[middle]))
    return target.take(reduce(operator.add, map(operator.mul, x[:-1], w), x[-1] * w[-1]))


def _per_axis(given: Any, rank: int) -> list[Any]:
    each = list(given) if np.iterable(given) else [given] * rank
    require(len(each) == rank, "an option for another number of axes")
    return each


@offered(_FILTERS, "correlate convolve", needs_segments=True)
def _correlate(
    name: str,
    input: Value,
    weights: ArrayLike,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    """SciPy passes over weights that are all but zero."""
    target, w = Output(output, input), numbers_of(weights, FLOAT64)
    own = range(input.ndim) if axes is None else views.axes_of(input, as_shape(axes))
    require(w.ndim == len(own) and list(own) == sorted(own), "weights of another rank")
    origins = dict(zip(own, _per_axis(origin, w.ndim), strict=True))
    w = np.expand_dims(w, [each for each in range(input.ndim) if each not in own])
    starts = [ask(operator.index, origins.get(each, 0)) for each in range(input.ndim)]
    if name == "convolve":
        w, starts = np.flip(w), [n % 2 - 1 - x for n, x in zip(w.shape, starts, strict=True)]
    places = np.argwhere(abs(w) > sys.float_info.epsilon).tolist()
    require(0 < len(places) <= MOST_TERMS, "so many weights")
    padded = _doubles(_padded(input, w.shape, starts, mode, cval))
    terms = (_shifted(padded, input.shape, each) * w.item(*each) for each in places)
    return target.take(reduce(operator.add, terms, 0.0))  # type: ignore[arg-type]


@offered(_FILTERS, "uniform_filter1d", needs_segments=True)
def _uniform_filter1d(
    input: Value,
    size: int,
    axis: Axis = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> Any:
    """A running sum, as SciPy's is, so a NaN spoils the rest of its line here too."""
    target, axis = Output(output, input), normalize_axis_index(axis, input.ndim)
    require(size > 0, "an empty filter")
    padded = _padded_along(input, axis, size, origin, mode, cval)
    is_exact = padded.dtype.kind != "f" and padded.itemsize < 8
    require(is_exact or target.dtype.kind == "f", "a running sum that is rounded and truncated")
    line = views.moveaxis(cast(padded, FLOAT64), axis, 0)
    changes = views.moveaxis(joins.filled(input.shape, 0, FLOAT64), axis, 0)
    writes.overwrite(changes[:1], xp.sum(line[:size], 0))
    writes.overwrite(changes[1:], line[size:] - line[:-size])
    return target.take(xp.cumsum(views.moveaxis(changes, 0, axis), axis) / size)


def _require_order(a: Value, cval: float) -> None:
    """What SciPy makes of a NaN depends on where it lies, and it rounds long integers."""
    has_nan = cval != cval or (a.dtype.kind == "f" and number_of(xp.any(a != a)))
    require(not has_nan and (a.dtype.kind == "f" or a.itemsize < 8 or _is_short(a)), "such numbers")


def _is_short(a: Value) -> bool:
    return bool(number_of(xp.all(abs(cast(a, FLOAT64)) < 2.0**53)))


@offered(_FILTERS, "minimum_filter1d maximum_filter1d", needs_segments=True)
def _extreme_filter1d(
    name: str,
    input: Value,
    size: int,
    axis: Axis = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> Any:
    """Each step doubles the run that an element stands for."""
    target, axis = Output(output, input), normalize_axis_index(axis, input.ndim)
    require(size > 0, "an empty filter")
    _require_order(input, cval)
    extreme, covered = getattr(np, name.partition("_")[0]), 1
    line = views.moveaxis(_padded_along(input, axis, size, origin, mode, cval), axis, 0)
    while step := min(covered, size - covered):
        line, covered = extreme(line[:-step], line[step:]), covered + step
    line = views.moveaxis(line, 0, axis)
    return target.take(line if line.dtype == target.dtype else cast(line, FLOAT64), is_exact=True)


@offered("scipy.ndimage._nd_image", "min_or_max_filter", needs_segments=True)
def _extreme_filter(
    input: Value,
    footprint: ArrayLike,
    structure: Any,
    output: Any,
    mode: int,
    cval: float,
    origins: Any,
    is_minimum: bool,
) -> None:
    """What `minimum_filter` and `maximum_filter` call if their footprint is no box."""
    target, chosen = Output(output, input), numbers_of(footprint)
    code_of = sys.modules["scipy.ndimage._ni_support"]._extend_mode_to_code
    name = next((each for each in _PADS if code_of(each) == mode), None)
    places = np.argwhere(chosen).tolist()
    is_plain = structure is None and (name != "constant" or _holds(input.dtype, cval))
    require(is_plain and len(places) <= MOST_TERMS and name != "grid-constant", "such a footprint")
    _require_order(input, cval)
    padded = _padded(input, chosen.shape, origins, name, cval)
    terms = (_shifted(padded, input.shape, each) for each in places)
    found = reduce(xp.minimum if is_minimum else xp.maximum, terms)
    target.take(found if found.dtype == target.dtype else cast(found, FLOAT64), is_exact=True)


@lru_cache(maxsize=64)
def _plan(
    name: str, first: DType, shape: Shape, second: DType, window: Shape, mode: str, boundary: str
) -> tuple[DType, tuple[Shape, ...], Shape, list[list[Shape]]]:
    """The result's dtype, the pad's widths, the result's shape, and each weight's number and shift.
    SciPy adds up a row's terms in fours."""
    dtype, way = asked_for(np.result_type(first, second)), -1 if name == "convolve2d" else 1
    is_usual = len(shape) == len(window) == 2 and boundary in _BOUNDARIES and dtype.kind != "b"
    is_small = math.prod(window) <= MOST_TERMS and all(map(operator.le, window, shape))
    require(is_usual and is_small and mode in ("full", "same", "valid"), f"this form of {name}")
    halves = tuple(((n - 1) // 2, n // 2)[::way] for n in window)
    widths = halves if mode == "same" else tuple(((n - 1) * (mode == "full"),) * 2 for n in window)
    shape = tuple(x + sum(pad) - n + 1 for x, pad, n in zip(shape, widths, window, strict=True))
    places = [(i, *x) for i, x in enumerate([*itertools.product(*map(range, window))][::way])]
    fours = window[1] // 4 * 4
    groups = [
        places[row + i :][: 4 if i < fours else 1]
        for row in range(0, len(places), window[1])
        for i in [*range(0, fours, 4), *range(fours, window[1])]
    ]
    return dtype, widths, shape, groups


@offered("scipy.signal._signaltools", "convolve2d correlate2d", needs_segments=True)
def _convolve2d(
    name: str,
    in1: Value,
    in2: ArrayLike,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: Any = 0,
) -> Value:
    w = numbers_of(in2)
    require(isinstance(mode, str) and isinstance(boundary, str), "such options")
    dtype, widths, shape, groups = _plan(
        name, in1.dtype, in1.shape, w.dtype, w.shape, mode, boundary
    )
    is_filled = type(fillvalue) in (int, float) and (dtype.kind in "fc" or _holds(dtype, fillvalue))
    require(is_filled, "such a fillvalue")
    border = 0 if type(fillvalue) is int and not fillvalue else dtype.type(fillvalue)
    a = in1 if in1.dtype == dtype else cast(in1, dtype)
    padded = joins.padded(a, widths, _BOUNDARIES[boundary], border)
    weights = (w if name == "convolve2d" else w.conj()).astype(dtype).ravel().tolist()
    strides, total = padded.strides, 0
    for group in groups:
        terms = [
            padded._view(row * strides[0] + column * strides[1], shape, strides) * weights[i]
            for i, row, column in group
        ]
        total = total + reduce(operator.add, terms)
    return lift(total)._copy(dtype, None, False)
