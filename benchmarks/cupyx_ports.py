"""The programs of tests/habits.py, ported to CuPy by changing their imports where that will do."""

from __future__ import annotations

import math
import types
from typing import TYPE_CHECKING, Any

import cupy
import cupyx.scipy.fft
import cupyx.scipy.ndimage
import cupyx.scipy.signal
import cupyx.scipy.sparse.linalg
import habits
import numpy as np
import scipy.sparse

if TYPE_CHECKING:
    from collections.abc import Callable


@cupy.fuse
def _log_density(x: Any, share: float, centre: float, width: float, life: float) -> Any:
    peak = cupy.exp(-0.5 * ((x - centre) / width) ** 2) / (width * math.sqrt(2 * math.pi))
    return cupy.log(share * peak + (1 - share) * cupy.exp(-x / life) / life)


def likelihood(parameters: list[float], masses: Any) -> Any:
    return -_log_density(masses, *parameters).mean()


def put(thing: Any) -> Any:
    if isinstance(thing, np.random.Generator):
        return cupy.random.default_rng(0)
    if scipy.sparse.issparse(thing):
        return cupyx.scipy.sparse.csr_matrix(thing)
    return cupy.asarray(thing) if isinstance(thing, np.ndarray) else thing


def port_of(function: Any) -> Callable[..., Any]:
    """With NumPy's arrays in and out."""
    names = vars(habits) | {"np": cupy, "scipy": cupyx.scipy}
    own = globals().get(function.__name__) or types.FunctionType(function.__code__, names)

    def port(*arguments: Any) -> Any:
        result = own(*map(put, arguments))
        return [*map(cupy.asnumpy, result)] if isinstance(result, tuple) else cupy.asnumpy(result)

    return port
