"""The fused jobs. Each formula is written once, for any module `xp` that has NumPy's names."""

from __future__ import annotations

from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from jobs import Job, numbers

from gpunum._cli.demo.relaxation import operands as relaxation_operands

if TYPE_CHECKING:
    from collections.abc import Callable

    from libraries import Library

POINTS = 100_000
STEPS = 100


def wave(xp: Any, x: Any) -> Any:
    return xp.exp(-x * x) * xp.cos(7 * x) + 2 * x


def relax(xp: Any, a: Any, c: Any) -> Any:
    """The demo's, spelled so that PyTorch takes it too."""
    column = xp.arange(len(c), **({"device": a.device} if xp.__name__ == "torch" else {}))
    b = a.T
    for _ in range(50):
        b = b + ((a.T + a) / 2 + c)
        b = xp.where(b < 50, b / 100 * (c / 20), b)
        b = xp.where(column % 2 == 0, b - 20 + xp.flip(c, (0,)), b)
    return xp.where(column == len(c) - 1, b.mean(axis=1, keepdims=True), b)


def shrinking(xp: Any, u: Any) -> Any:
    return 0.2 * (u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def periodic(xp: Any, u: Any) -> Any:
    return 0.2 * (u + xp.roll(u, 1, 0) + xp.roll(u, -1, 0) + xp.roll(u, 1, 1) + xp.roll(u, -1, 1))


def density(xp: Any, x: Any, samples: Any) -> Any:
    return xp.exp(-0.5 * (x[:, None] - samples) ** 2).mean(axis=1)


def ten_operations(xp: Any, x: Any, y: Any) -> Any:
    return xp.sqrt(x * x + y * y) / (1 + xp.exp(-x)) - 3 * y


@cache
def _compiled(formula: Callable[..., Any], library: Library, **options: bool) -> Any:
    if library.name == "gpunum":
        return library.compile(partial(formula, np), **options)
    return library.compile(partial(formula, library.module))


def _by(
    peers: str, formula: Callable[..., Any], **options: bool
) -> Callable[[Library], Callable[..., Any] | None]:
    """The formula as gpunum, with these options, and as each of the named peers compiles it."""

    def function(library: Library) -> Any:
        if library.name == "gpunum":
            return _compiled(formula, library, **options)
        return _compiled(formula, library) if library.name in peers.split() else None

    return function


def _wave(fastmath: bool) -> Job:
    def function(library: Library) -> Any:
        if library.name == "cupy":
            return library.module.fuse(kernel_name="wave")(lambda x: wave(library.module, x))
        return _compiled(wave, library, fastmath=fastmath)

    return Job(
        "exp(-x\\*x)\\*cos(7\\*x)+2\\*x, float64" + ", fastmath" * fastmath,
        lambda: (numbers("float64"),),
        function,
        expression="exp(-x*x)*cos(7*x)+2*x",
    )


WAVE, FAST_WAVE = _wave(fastmath=False), _wave(fastmath=True)
DENSITY = Job(
    "density, 1e5 x 1e5",
    lambda: tuple(np.random.default_rng(0).normal(size=(2, POINTS))),
    _by("torch jax", density),  # the others would store all the pairs
)


def relaxation(n: int, fastmath: bool) -> Job:
    def function(library: Library) -> Any:
        if library.name == "torch" and not library.on_gpu:
            return partial(relax, library.module)  # version 2.11 compiles it to wrong results there
        return _by("numpy cupy torch jax", relax, fastmath=fastmath, retrace=False)(library)

    return Job(
        f"relaxation, {n} x {n}" + ", fastmath" * fastmath,
        cache(partial(relaxation_operands, n)),
        function,
        strays=0.001,
    )


def stencil(step: Callable[..., Any]) -> Job:
    def unrolled(xp: Any, u: Any) -> Any:
        for _ in range(STEPS):
            u = step(xp, u)
        return u

    def function(library: Library) -> Any:
        if library.name == "jax" and step is periodic:  # its own loop needs a fixed shape
            from jax.lax import fori_loop

            body = partial(step, library.module)
            return library.compile(partial(fori_loop, 0, STEPS, lambda _, u: body(u), unroll=10))
        return _by("cupy jax", unrolled, retrace=False)(library)

    return Job(
        f"stencil, {step.__name__}, {STEPS} steps",
        lambda: (numbers("float32")[: 4096**2].reshape(4096, 4096),),
        function,
    )


def tiny(retrace: bool) -> Job:
    return Job(
        "ten operations on 10 elements" + ", retrace=False" * (not retrace),
        lambda: (np.linspace(1, 2, 10), np.linspace(3, 4, 10)),
        _by("numpy", ten_operations, retrace=retrace),
    )
