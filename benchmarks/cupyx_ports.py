"""The programs of tests/habits.py, ported to CuPy by changing their imports where that will do."""

from __future__ import annotations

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


_log_density = cupy.ElementwiseKernel(
    "float64 x, float64 share, float64 centre, float64 width, float64 life",
    "float64 y",
    """double z = (x - centre) / width;
    y = log(share * exp(-0.5 * z * z) / (width * sqrt(2 * 3.141592653589793))
            + (1 - share) * exp(-x / life) / life);""",
)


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
