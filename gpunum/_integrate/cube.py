"""An integral with limits, as one over the unit cube."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._integrate.parts import for_each

if TYPE_CHECKING:
    from collections.abc import Callable


def _to_infinity(u: Any, origin: Any, side: Any) -> tuple[Any, Any]:
    stretch = 1 / (1 - u)
    return origin + side * u * stretch, stretch * stretch


def _whole_line(u: Any) -> tuple[Any, Any]:
    t, stretch = 2 * u - 1, 0.25 / (u * (1 - u))
    return t * stretch, 2 * (1 + t * t) * stretch * stretch


def _anywhere(u: Any, low: Any, high: Any) -> tuple[Any, Any]:
    """For limits of which each member's may be infinite or not."""
    has_low, has_high = np.isfinite(low), np.isfinite(high)
    half = _to_infinity(u, np.where(has_low, low, high), np.sign(np.where(has_low, high, low)))
    x, size = (
        np.where(has_low | has_high, *pair) for pair in zip(half, _whole_line(u), strict=True)
    )
    is_finite = has_low & has_high
    sign = np.where(low < high, 1.0, np.where(low > high, -1.0, 0.0))
    return np.where(is_finite, low + (high - low) * u, x), np.where(
        is_finite, high - low, size * sign
    )


def _placed(u: Any, low: Any, high: Any, may_be_infinite: bool) -> tuple[Any, Any]:
    """The coordinate, and its derivative by u."""
    is_far = [type(each) is float and np.isinf(each) for each in (low, high)]
    if may_be_infinite:
        return _anywhere(u, low, high)
    if not any(is_far):
        return low + (high - low) * u, high - low
    sign = np.sign(high) if is_far[1] else -np.sign(low)
    if all(is_far):
        x, size = _whole_line(u)
        return x, size * (sign if low != high else 0.0)
    x, size = _to_infinity(u, low, sign) if is_far[1] else _to_infinity(u, high, -sign)
    return x, size * sign


def takes_args(limit: Callable[..., Any], earlier: int, args: int) -> bool:
    """A limit may leave the arguments out."""
    try:
        inspect.signature(limit).bind(*range(earlier + args))
    except TypeError:
        return False
    except ValueError:  # it has no signature
        pass
    return not isinstance(limit, np.ufunc) or limit.nin == earlier + args


@dataclass(frozen=True)
class OnCube:
    """It takes the cube's coordinates, each limit that is no function, and the arguments."""

    f: Callable[..., Any]
    functions: tuple[Callable[..., Any] | None, ...]
    """For each limit. It takes the earlier variables and the arguments."""
    may_be_infinite: tuple[bool, ...]
    """For each variable, whether an array of its limits holds an infinity."""

    def __call__(self, *given: Any) -> Any:
        dimensions = len(self.may_be_infinite)
        numbers = iter(given[dimensions:])
        ends = [next(numbers) if each is None else each for each in self.functions]
        args = tuple(numbers)
        point: list[Any] = []
        volume: Any = 1.0
        for axis, u in enumerate(given[:dimensions]):
            low, high = (
                _number(end(*point, *args) if callable(end) else end)
                for end in ends[2 * axis : 2 * axis + 2]
            )
            is_unknown = any(type(x) is np.ndarray and np.isinf(x).any() for x in (low, high))
            x, size = _placed(u, low, high, self.may_be_infinite[axis] or is_unknown)
            point.append(x)
            volume = volume * size
        return for_each(self.f(*point, *args), lambda y: y * volume)


def _number(limit: Any) -> Any:
    _core.check_plain(limit)
    if isinstance(limit, _core.Value) or np.ndim(limit):
        return limit.astype(float)
    return float(limit)
