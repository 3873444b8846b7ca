"""`default_rng`: random numbers that are computed where they are used.

Each is a function of the seed and its position in the stream; see kernels/portable/random.h.
"""

from __future__ import annotations

import math
import threading
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._copy import empty
from gpunum._ir.nodes import FLOAT32, FLOAT64, INT64, UINT64
from gpunum._numpy import joins, ufuncs, views
from gpunum._numpy.arguments import Operand, Out, as_shape
from gpunum._numpy.ufuncs import cast, where
from gpunum._random_parameters import (
    as_float,
    checked_bounds,
    checked_range,
    checked_real,
    checked_scale,
)
from gpunum._session import eager
from gpunum._trace.containers import holds_value
from gpunum._trace.context import lift, recording
from gpunum._trace.kinds import EXPLAIN

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import ArrayLike, DTypeLike

    from gpunum._array.device_array import DeviceArray
    from gpunum._core import Shape, Value
    from gpunum._ir.nodes import DType

    Drawn = DeviceArray | Any  # the second is for a number, or a traced array

_LOCK = threading.Lock()


def _precision(name: str, dtype: DTypeLike) -> DType:
    precision: DType = np.dtype(dtype)
    if precision not in (FLOAT32, FLOAT64):
        raise TypeError(f"Unsupported dtype {precision!r} for {name}")
    return precision


def _shape(
    name: str, parameters: tuple[Any, ...], size: Shape | None, dtype: DType, out: Out | None
) -> Any:
    own = np.broadcast_shapes(*map(np.shape, parameters))
    shape = (own if out is None else out.shape) if size is None else as_shape(size)
    if out is not None and out.dtype != dtype:
        raise TypeError(f"{name}: out must have the dtype {dtype}, not {out.dtype}")
    if np.broadcast_shapes(own, shape) != shape or (out is not None and out.shape != shape):
        raise ValueError(f"{name}: size, out and the parameters must fit the shape {shape}")
    return shape


class Generator:
    """The methods have the arguments of `np.random.Generator`'s. Each gives a DeviceArray, where
    `to_device` would put it; or a number, if there is no size. In a fused function it gives an
    array like any other."""

    def __init__(self, seed: Any) -> None:
        seed = np.asarray(seed).tolist() if holds_value(seed) else seed
        self._key = tuple(np.random.Philox(seed).state["state"]["key"])
        self._state: tuple[int, int | None] = 0, None
        """The next position; and one whose upper half float32 has not used, as NumPy keeps it."""

    def __repr__(self) -> str:
        return f"<gpunum generator at position {self._state[0]}>"

    def _positions(self, count: int, in_halves: bool) -> Value:
        with _LOCK:
            first, spare = self._state
            if in_halves:
                new = count - (spare is not None and count > 0)
                rest = first + new // 2 if new % 2 else None if count else spare
                self._state = first + (new + 1) // 2, rest
            else:
                self._state = first + count, spare
        index = cast(joins.iota(count), UINT64)
        if not in_halves or spare is None:
            return index + first * (1 + in_halves)
        return where(index == 0, 2 * spare + 1, index + 2 * first - 1)

    def _stream(self, name: str, count: int) -> Value:
        return self._at(name, self._positions(count, False))

    def _at(self, name: str, positions: Value, *more: object) -> Value:
        dtype = UINT64 if name in ("bits", "below") else FLOAT64
        # In direct mode, an operator gives NumPy's array.
        operands = [lift(positions), *self._key, *map(lift, more)]
        return ufuncs.elementwise(f"random_{name}", dtype, operands, [UINT64] * len(operands))

    def _unit(self, count: int, dtype: DType = FLOAT64) -> Value:
        if dtype == FLOAT64:
            return cast(cast(self._stream("bits", count) >> 11, INT64), FLOAT64) * 2.0**-53
        halves = self._positions(count, True)
        word = self._at("bits", halves >> 1) >> ((halves & 1) << 5)
        return cast(cast(word, np.uint32) >> 8, FLOAT32) * 2.0**-24

    def _draw(
        self,
        name: str,
        make: Callable[[int], Any],
        then: Callable[..., Any],
        parameters: tuple[Any, ...],
        size: Shape | None,
        dtype: DType,
        out: Any = None,
    ) -> Any:
        """`make` gives so many numbers, and `then` takes them and the parameters."""
        target = out if holds_value(out) else _core.check_out(out)
        shape = _shape(name, parameters, size, dtype, target)

        def traced(*parameters: object) -> Value:
            made = make(math.prod(shape))
            if len(shape) > 1 and target is not None and views.is_packed(target, "F"):
                made = views.reshape(made, shape[::-1]).T  # NumPy fills it in that order
            return cast(then(views.reshape(made, shape), *parameters), dtype)

        trace = recording()
        if trace is not None:
            trace.can_replay = False  # a replay would draw the same numbers
            if trace.mode == EXPLAIN:
                trace.note_change(self)
        is_number = size is None and out is None and not shape
        if trace is not None and (
            holds_value((parameters, out)) or not (is_number or trace.is_direct)
        ):
            made = traced(*parameters)
            return made if out is None else np.positive(made, out=out)
        if out is not None:
            return eager.run(name, traced, *parameters, out=out)
        if trace is not None or is_number:
            made = eager.run(name, traced, *parameters, out=np.empty(shape, dtype))
            return (made.item() if dtype.kind == "f" else made[()]) if is_number else made
        devices = (x.device for x in parameters if isinstance(x, _core.DeviceStorage))
        return eager.run(
            name, traced, *parameters, out=empty(shape, dtype, device=next(devices, None))
        )

    def random(
        self, size: Shape | None = None, dtype: DTypeLike = np.float64, out: Any = None
    ) -> Drawn:
        """In [0, 1), with the bits of `np.random.Generator(np.random.Philox(seed)).random`."""
        precision = _precision("random", dtype)
        make = partial(self._unit, dtype=precision)
        return self._draw("random", make, lambda unit: unit, (), size, precision, out)

    def uniform(
        self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Shape | None = None
    ) -> Drawn:
        """In [low, high)."""

        def stretched(unit: Value, low: Operand, high: Operand) -> Value:
            return as_float(low) + (as_float(high) - as_float(low)) * unit

        return self._draw("uniform", self._unit, stretched, checked_range(low, high), size, FLOAT64)

    def standard_normal(
        self, size: Shape | None = None, dtype: DTypeLike = np.float64, out: Any = None
    ) -> Drawn:
        """With mean 0 and standard deviation 1."""
        precision, make = _precision("standard_normal", dtype), partial(self._stream, "normal")
        return self._draw("standard_normal", make, lambda z: z, (), size, precision, out)

    def normal(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Shape | None = None
    ) -> Drawn:
        """With mean `loc` and standard deviation `scale`."""

        def moved(z: Value, loc: Operand, scale: Operand) -> Value:
            return as_float(loc) + as_float(scale) * z

        given = checked_real(loc), checked_scale("normal", scale)
        return self._draw("normal", partial(self._stream, "normal"), moved, given, size, FLOAT64)

    def exponential(self, scale: ArrayLike = 1.0, size: Shape | None = None) -> Drawn:
        """With mean `scale`."""
        make, given = partial(self._stream, "exponential"), (checked_scale("exponential", scale),)
        return self._draw(
            "exponential", make, lambda x, scale: as_float(scale) * x, given, size, FLOAT64
        )

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Shape | None = None,
        dtype: DTypeLike = np.int64,
        endpoint: bool = False,
    ) -> Drawn:
        """From `low` to `high`, which is left out unless `endpoint`; or from 0 to `low`."""
        low, high = (0, low) if high is None else (low, high)
        given, bounds = checked_bounds(low, high, size, dtype, endpoint)

        def between(positions: Value, low: object, high: object) -> Value:
            first, span = bounds.first_and_span(low, high)
            return self._at("below", positions, span) + first

        make = partial(self._positions, in_halves=False)
        made = self._draw("integers", make, between, given, size, bounds.dtype)
        is_python = size is None and (dtype is int or dtype is bool)
        return made.item() if is_python and issubclass(type(made), np.generic) else made


def default_rng(seed: Any = None) -> Generator:
    """A generator with `random`, `uniform`, `standard_normal`, `normal`, `exponential` and
    `integers`. A number depends only on the seed and on how many were drawn before it, whatever
    the device. In a fused function the numbers are computed where they are used.

    >>> rng = gn.default_rng(1)
    >>> same = np.random.Generator(np.random.Philox(1))
    >>> np.array_equal(gn.to_host(rng.random(5)), same.random(5))
    True
    """
    return seed if isinstance(seed, Generator) else Generator(seed)
