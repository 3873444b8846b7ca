"""The work that is timed, written for each library at its best."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Callable

    from libraries import Library

ELEMENTS = 1 << 28  # 1 GiB of four-byte elements


@dataclass(frozen=True)
class Job:
    name: str
    operands: Callable[[], tuple[Any, ...]]
    function: Callable[[Library], Callable[..., Any] | None]
    """Gives the library's way to do the job, or None if it has none."""
    result_bytes: int = field(default=0, kw_only=True)
    expression: str | None = field(default=None, kw_only=True)
    """For numexpr, with the one operand as x."""
    strays: float = field(default=0, kw_only=True)
    """The share of elements that may disagree, where a rounding can tip a branch."""
    is_integral: bool = field(default=False, kw_only=True)

    def way_of(self, library: Library) -> Callable[..., Any] | None:
        if library.name == "scipy" and not self.is_integral:
            return None
        if library.name != "numexpr":
            return self.function(library)
        if self.expression is None:
            return None
        return lambda x: library.module.evaluate(self.expression, {"x": x})


@cache
def numbers(dtype: str) -> Any:
    """Random, since zeros can run faster than real data; positive, so that sums do not cancel."""
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return rng.random(4 * ELEMENTS // np.dtype(dtype).itemsize, dtype=dtype)
    return rng.integers(0, 100, ELEMENTS, dtype=dtype)


def _shape_text(shape: tuple[int, ...]) -> str:
    return " x ".join(f"2^{n.bit_length() - 1}" if n > 1 << 16 else str(n) for n in shape)


def _jitted(library: Library, function: Callable[..., Any]) -> Any:
    """For work that is a single call: only JAX gains from compiling it."""
    return library.compile(function) if library.name == "jax" else function


def reduction(name: str) -> Job:
    return Job(
        name,
        lambda: (numbers("float32"),),
        lambda library: _jitted(library, getattr(library.module, name)),
    )


def axis_sum(shape: tuple[int, int], axis: int) -> Job:
    return Job(
        f"sum {_shape_text(shape)}, axis {axis}",
        lambda: (numbers("float32").reshape(shape),),
        lambda library: _jitted(library, partial(library.module.sum, axis=axis)),
        result_bytes=4 * shape[1 - axis],
    )


def matvec(shape: tuple[int, int], dtype: str) -> Job:
    def function(library: Library) -> Any:
        if library.name == "gpunum":
            return library.module.matvec
        if library.name == "torch" and dtype == "int32":
            return None  # refused on a GPU
        return _jitted(library, library.module.matmul)

    return Job(
        f"matvec {dtype}, {_shape_text(shape)}",
        lambda: (numbers(dtype).reshape(shape), numbers(dtype)[: shape[1]]),
        function,
        result_bytes=4 * shape[0],
    )


def polyval(degree: int) -> Job:
    p = np.random.default_rng(1).random(degree + 1, dtype=np.float32)
    leading, second, *rest = p.tolist()

    def horner(x: Any) -> Any:
        y = x * leading + second
        for coefficient in rest:
            y = y * x + coefficient
        return y

    def horner_in_place(x: Any) -> Any:
        y = x * leading
        y += second
        for coefficient in rest:
            y *= x
            y += coefficient
        return y

    def function(library: Library) -> Any:
        if library.name in ("gpunum", "numpy"):
            return partial(library.module.polyval, p)
        # cupy.polyval builds a table of powers, and runs out of memory.
        return horner_in_place if library.name == "cupy" else library.compile(horner)

    return Job(
        f"polyval, degree {degree}",
        lambda: (numbers("float32"),),
        function,
        result_bytes=4 * ELEMENTS,
    )
