"""The parameters of a generator's methods: numbers or arrays, with NumPy's checks."""

from __future__ import annotations

import itertools
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum import _core
from gpunum._ir.nodes import FLOAT64, INT64, UINT64, supported
from gpunum._numpy import views
from gpunum._numpy.arguments import Operand, as_shape, xp
from gpunum._numpy.ufuncs import cast, where
from gpunum._session import eager
from gpunum._trace.containers import holds_value, is_traceable, resolved
from gpunum._trace.context import lift, materialise, number_of, recording, refuse_if
from gpunum._trace.kinds import READ

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import DTypeLike

    Faults = Callable[..., tuple[Any, ...]]  # for each error, where the parameters call for it


@cache
def _checker() -> np.random.Generator:
    """Its errors for wrong numbers are ours."""
    return np.random.Generator(np.random.Philox(0))


def _are_numbers(*parameters: object) -> bool:
    return not any(isinstance(each, _core.Array | np.ndarray) for each in parameters)


def _parameter(given: Any, dtype: DTypeLike | None = None) -> Any:
    """A number, or else an array that gpunum or NumPy computes with. `dtype` is for lists."""
    if given is None or type(given) in (int, float, complex):  # an array would take None for NaN
        return given
    _core.check_plain(given)
    given = _core.adopt(resolved(given))
    if isinstance(given, _core.Value) and (given._is_weak or not given._trace.is_open):
        given = materialise(given, READ)
    if isinstance(given, _core.Array):
        return given
    array = np.asanyarray(given, None if hasattr(given, "dtype") else dtype)
    _core.check_plain(array)
    return np.asarray(array) if array.ndim else array[()]


def checked_real(parameter: object) -> Any:
    given = _parameter(parameter, FLOAT64)
    if hasattr(given, "dtype"):
        views.check_cast(given.dtype, FLOAT64, "safe")
    if _are_numbers(given):
        return float(given)
    return given if type(given) is not np.ndarray or is_traceable(given) else given.astype(FLOAT64)


def _refuse(name: str, parameters: tuple[Any, ...], faults: Faults, *errors: Exception) -> None:
    """Checks arrays before anything is drawn. A trace can put off only a ValueError."""
    if recording() is None or not holds_value(parameters):
        found = eager.run(name, lambda *x: tuple(map(np.any, faults(*map(lift, x)))), *parameters)
        for error in itertools.compress(errors, found):
            raise error
        return
    for condition, error in zip(map(lift, faults(*map(lift, parameters))), errors, strict=True):
        if type(error) is ValueError:
            refuse_if(condition, str(error))
        elif number_of(condition.any()):
            raise error


def as_float(parameter: Operand) -> Operand:
    return parameter if type(parameter) is float else cast(parameter, FLOAT64)


def _is_negative(x: Operand) -> object:
    """As NumPy sees it: -0.0 is, and no NaN is."""
    return xp.signbit(x) & (x == x)


def checked_scale(name: str, given: object) -> Any:
    scale, error = checked_real(given), ValueError("scale < 0")
    if type(scale) is not float:
        _refuse(name, (scale,), lambda x: (_is_negative(as_float(x)),), error)
    elif scale <= 0 and _is_negative(scale):
        raise error
    return scale


def checked_range(first: object, last: object) -> tuple[Any, Any]:
    low, high = checked_real(first), checked_real(last)
    if _are_numbers(low, high):
        _checker().uniform(low, high)
    else:
        errors = OverflowError("high - low is not finite"), ValueError("high - low < 0")
        _refuse("uniform", (low, high), _faults_of_range, *errors)
    return low, high


def _faults_of_range(low: Operand, high: Operand) -> tuple[Any, Any]:
    width = as_float(high) - as_float(low)
    return ~xp.isfinite(width), _is_negative(width)


class Bounds(NamedTuple):
    """How `integers` reads its bounds. As in NumPy, floats are truncated."""

    dtype: np.dtype[Any]
    is_open: bool
    """Whether the upper one is left out."""

    def _limits(self) -> tuple[int, int]:
        """The dtype's least value, and one past its greatest. Every float holds both exactly."""
        if self.dtype.kind == "b":
            return 0, 2
        return np.iinfo(self.dtype).min, np.iinfo(self.dtype).max + 1

    def _wide(self) -> np.dtype[Any]:
        return INT64 if self.dtype.kind == "i" else UINT64

    def error(self) -> ValueError:
        return ValueError(f"integers: the range from low to high is empty, or exceeds {self.dtype}")

    def within_64_bits(self, low: object, high: object) -> tuple[tuple[Any, Any], Bounds]:
        """A Python int can be 2**64, which no dtype holds. So numbers, and arrays of objects,
        become inclusive bounds here, in Python's exact arithmetic."""
        least, past = self._limits()

        def exactly(bound: Any, less: bool) -> Any:
            exact = np.asarray(np.frompyfunc(int, 1, 1)(bound) - less, object)
            if np.any((exact < least) | (exact >= past)):
                raise self.error()
            return exact.astype(self._wide())

        if _is_for_host(low):
            low = exactly(low, False)
        if _is_for_host(high):
            return (low, exactly(high, self.is_open)), self._replace(is_open=False)
        return (low, high), self

    def _end(self, bound: object, is_open: bool) -> tuple[_core.Value, _core.Value]:
        """The last value on that side that is drawn, in 64 bits; and where the dtype holds it."""
        least, past = self._limits()
        x = lift(bound)
        views.check_cast(x.dtype, FLOAT64, "safe")
        if x.dtype.kind == "f":
            x = xp.trunc(cast(x, FLOAT64))
            end = where(x == past, self._wide().type(past - 1), cast(x, self._wide()) - is_open)
        else:
            x = cast(x, UINT64 if x.dtype.kind == "u" else INT64)
            end = cast(x, self._wide()) - is_open
        return end, ((x > least) & (x <= past) if is_open else (x >= least) & (x < past))

    def faults(self, low: object, high: object) -> tuple[Any]:
        (first, has_first), (last, has_last) = self._end(low, False), self._end(high, self.is_open)
        return (~(has_first & has_last & (first <= last)),)

    def first_and_span(self, low: Any, high: Any) -> tuple[object, object]:
        """In uint64, which wraps as a negative number needs."""
        if _are_numbers(low, high):
            return np.uint64(int(low) % 2**64), np.uint64(int(high) - self.is_open - int(low))
        first = cast(self._end(low, False)[0], UINT64)
        return first, cast(self._end(high, self.is_open)[0], UINT64) - first


def _is_for_host(bound: object) -> bool:
    return _are_numbers(bound) or (type(bound) is np.ndarray and not is_traceable(bound))


def checked_bounds(
    low: Any, high: Any, size: object, dtype: Any, endpoint: bool
) -> tuple[tuple[Any, Any], Bounds]:
    given = _parameter(low), _parameter(high)
    if size is not None and 0 in as_shape(size):  # NumPy looks at no bound then
        given = 0, 1
    are_numbers = _are_numbers(*given)
    low, high = map(int, given) if are_numbers else (0, 1)
    _checker().integers(low, high, None, dtype, endpoint)
    bounds = Bounds(supported(np.dtype(dtype)), not endpoint)
    if not are_numbers:
        given, bounds = bounds.within_64_bits(*given)
        _refuse("integers", given, bounds.faults, bounds.error())
    return given, bounds
