"""The integrals. They have no resident operands: numbers go in and come out on the host."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from jobs import Job

import gpunum as gn

if TYPE_CHECKING:
    from libraries import Library

SLICES = 10**9


def _quarter_circle(x: Any) -> Any:
    return 4 / (1 + x * x)


def _damped(x: Any, k: Any) -> Any:
    return np.exp(-x) * np.cos(k * x)


def _bell(x: Any) -> Any:
    return np.exp(-x * x)


def _pi(library: Library) -> Any:
    if library.name == "gpunum":
        return lambda device: (
            gn.integrate(_quarter_circle, 0, 1, method="midpoint", n=SLICES, device=device).value
        )
    if library.name != "jax":
        return None
    index = partial(library.module.arange, SLICES, dtype="float64")
    return library.compile(lambda: _quarter_circle((index() + 0.5) * (1 / SLICES)).mean())


def sweep(count: int, peer: str | None) -> Job:
    def function(library: Library) -> Any:
        scipy = library.module
        if library.name == "gpunum":
            return lambda k, device: gn.integrate(_damped, 0, 5, k, rtol=1e-10, device=device).value
        if library.name != "scipy" or peer is None:
            return None
        if peer == "quad_vec":
            return lambda k: scipy.quad_vec(_damped, 0, 5, epsrel=1e-10, args=(k,))[0]
        return lambda k: np.array(
            [scipy.quad(_damped, 0, 5, (each,), epsabs=0, epsrel=1e-10)[0] for each in k]
        )

    return Job(
        f"{count:,} integrals" + f", against {peer}" * bool(peer),
        lambda: (np.linspace(1, 50, count),),
        function,
        is_integral=True,
    )


def _one(library: Library) -> Any:
    if library.name == "gpunum":
        return lambda device: gn.integrate(_bell, 0, 1, device=device).value
    return (lambda: library.module.quad(_bell, 0, 1)[0]) if library.name == "scipy" else None


PI = Job("pi from 1e9 slices", tuple, _pi, is_integral=True)
ONE = Job("one smooth integral, against quad", tuple, _one, is_integral=True)
