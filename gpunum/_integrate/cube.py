"""An integral with limits, as one over the unit cube."""

from __future__ import annotations

import inspect
import math
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum import _core
from gpunum._integrate.parts import for_each

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator


class Axis(NamedTuple):
    infinities: int
    """Among its two limits."""
    zero: float = 0
    """The cube's coordinate at which the variable is zero, if that lies between the limits."""

    @property
    def surveyed(self) -> tuple[float, float]:
        low = -math.inf if self.infinities == 2 else -self.zero
        return low, math.inf if self.infinities else 1 - self.zero


class Space(Enum):
    """What the coordinates are."""

    CUBE = 0
    REGIONS = 1
    """Those of the cube, less each axis's zero, since floats are dense there. The
    last arguments are the scales of the infinite axes."""
    SURVEY = 2
    """The same, but an infinite axis is not mapped at all."""


def _half_line(u: Any) -> tuple[Any, Any]:
    stretch = 1 / (1 - u)
    return u * stretch, stretch * stretch


def _line(v: Any) -> tuple[Any, Any]:
    t, stretch = 2 * v, 0.25 / ((0.5 + v) * (0.5 - v))
    return t * stretch, 2 * (1 + t * t) * stretch * stretch


_MAPS = {1: _half_line, 2: _line}


def unmapped(axis: Axis, v: Any) -> Any:
    """The survey's coordinate for that of the regions, at a scale of one. csrc/cpu/findings.c
    has the reverse."""
    with np.errstate(divide="ignore"):
        return _MAPS[axis.infinities](v)[0]


def _anywhere(u: Any, low: Any, high: Any) -> tuple[Any, Any]:
    """For limits of which each point's may be infinite or not."""
    has_low, has_high = np.isfinite(low), np.isfinite(high)
    w, size = (
        np.where(has_low | has_high, *pair)
        for pair in zip(_half_line(u), _line(u - 0.5), strict=True)
    )
    x = np.where(has_low, low + np.sign(high) * w, np.where(has_high, high + np.sign(low) * w, w))
    is_finite = has_low & has_high
    sign = np.where(low < high, 1.0, np.where(low > high, -1.0, 0.0))
    return np.where(is_finite, low + (high - low) * u, x), np.where(
        is_finite, high - low, size * sign
    )


def _axis_of(low: Any, high: Any) -> Axis:
    infinities = sum(type(each) is float and math.isinf(each) for each in (low, high))
    if infinities:
        return Axis(infinities, 0.5 * (infinities == 2))
    is_across = type(low) is type(high) is float and low * high < 0
    return Axis(0, low / (low - high) if is_across else 0)


def _placed(u: Any, low: Any, high: Any, space: Space, scales: Iterator[Any]) -> tuple[Any, Any]:
    """The variable, and its derivative by the coordinate."""
    axis = _axis_of(low, high)
    if any(type(x) is np.ndarray and np.isinf(x).any() for x in (low, high)):
        return _anywhere(u, low, high)
    if not axis.infinities:
        is_shifted = axis.zero and space is not Space.CUBE
        return (high - low) * u if is_shifted else low + (high - low) * u, high - low
    w, size = u, 1.0
    if space is Space.CUBE:
        w, size = _MAPS[axis.infinities](u - axis.zero if axis.zero else u)
    elif space is Space.REGIONS:
        scale = next(scales)
        w, size = (scale * each for each in _MAPS[axis.infinities](u))
    is_far_above = type(high) is float and math.isinf(high)
    sign = math.copysign(1, high if is_far_above else -low)
    if axis.infinities == 2:
        return w, size * (sign if low != high else 0.0)
    return low + sign * w if is_far_above else high - sign * w, size * sign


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
    """It takes the coordinates, each limit that is no function, and the arguments."""

    f: Callable[..., Any]
    functions: tuple[Callable[..., Any] | None, ...]
    """For each limit. It takes the earlier variables and the arguments."""
    space: Space = Space.CUBE
    axes: list[Axis] = field(default_factory=list)
    """As the last call found them, which only the functions' results tell."""

    @property
    def dimensions(self) -> int:
        return len(self.functions) // 2

    def within(self, space: Space) -> OnCube:
        return replace(self, space=space)

    def is_empty(self, operands: Iterable[Any]) -> Any:
        """For each member, whether two limits that are numbers are equal."""
        numbers = iter(operands)
        ends = [next(numbers) if each is None else math.nan for each in self.functions]
        return reduce(np.logical_or, map(np.equal, ends[::2], ends[1::2]))

    def __call__(self, *given: Any) -> Any:
        scaled = sum(x.infinities > 0 for x in self.axes) if self.space is Space.REGIONS else 0
        last = len(given) - scaled
        numbers, scales = iter(given[self.dimensions : last]), iter(given[last:])
        ends = [next(numbers) if each is None else each for each in self.functions]
        args = tuple(numbers)
        point: list[Any] = []
        volume: Any = 1.0
        self.axes.clear()
        for axis, u in enumerate(given[: self.dimensions]):
            low, high = (
                _number(end(*point, *args) if callable(end) else end)
                for end in ends[2 * axis : 2 * axis + 2]
            )
            x, size = _placed(u, low, high, self.space, scales)
            self.axes.append(_axis_of(low, high))
            point.append(x)
            volume = volume * size
        return for_each(self.f(*point, *args), lambda y: y * volume)


def _number(limit: Any) -> Any:
    _core.check_plain(limit)
    if isinstance(limit, _core.Value) or np.ndim(limit):
        return limit.astype(float)
    return float(limit)
