"""Runs NumPy programs, under `@gn.fuse`, on an NVIDIA GPU or on all of the CPU's cores.

>>> import numpy as np
>>> import gpunum as gn
>>> gn.sum(np.arange(12).reshape(3, 4), axis=0)
array([12, 15, 18, 21])

Every computing call takes `device=`: "auto", "cpu", "cuda" or "cuda:N".
"""

import importlib
from typing import TYPE_CHECKING

try:
    from gpunum._core import Error
except ModuleNotFoundError as error:
    if error.name == "gpunum._core":
        error.add_note(
            "This is a source checkout whose extension is not built. Run `pip install -e .` in it, "
            "or start Python in another folder to use an installed gpunum."
        )
    raise

from gpunum import _hooks as _hooks
from gpunum._arange import arange
from gpunum._copy import empty, full, to_device, to_host, zeros
from gpunum._core import (
    CompileError,
    CudaError,
    DeviceLostError,
    NoDeviceError,
    OutOfMemoryError,
)
from gpunum._devices import devices, free_memory
from gpunum._matvec import matvec, vecdot, vecmat
from gpunum._options import options, set_options
from gpunum._polyval import polyval
from gpunum._reduce import (
    all,
    any,
    argmax,
    argmin,
    count_nonzero,
    max,
    mean,
    min,
    minmax,
    nanargmax,
    nanargmin,
    nanmax,
    nanmean,
    nanmin,
    nanstd,
    nansum,
    nanvar,
    prod,
    std,
    sum,
    var,
)
from gpunum._version import __version__ as __version__

# Stored pickles name private modules. Those that have moved since keep their old names in there.
__path__.append(f"{__path__[0]}/_moved")

# These take most of the time to import, so each waits until it is first used.
if TYPE_CHECKING:
    from gpunum._array.device_array import DeviceArray
    from gpunum._benchmark import benchmark
    from gpunum._fuse import fuse
    from gpunum._integrate import integrate
    from gpunum._integrate.result import IntegrationStatus, IntegrationWarning
    from gpunum._integrate.several import integrate_nd
    from gpunum._interop.report import PerformanceWarning
    from gpunum._module import Module
    from gpunum._profile import profile
    from gpunum._random import default_rng
else:
    _LATE = {
        "benchmark": "_benchmark",
        "default_rng": "_random",
        "DeviceArray": "_array.device_array",
        "fuse": "_fuse",
        "integrate": "_integrate",
        "integrate_nd": "_integrate.several",
        "IntegrationStatus": "_integrate.result",
        "IntegrationWarning": "_integrate.result",
        "Module": "_module",
        "PerformanceWarning": "_interop.report",
        "profile": "_profile",
    }

    def __getattr__(name: str) -> object:
        if name not in _LATE:
            raise AttributeError(f"module 'gpunum' has no attribute {name!r}")
        found = globals()[name] = getattr(importlib.import_module(f"gpunum.{_LATE[name]}"), name)
        return found

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__} - {"importlib", "TYPE_CHECKING"})


def load_ipython_extension(shell: object) -> None:
    """For `%load_ext gpunum`."""
    importlib.import_module("gpunum._cli.notebook").load(shell)


def unload_ipython_extension(shell: object) -> None:
    importlib.import_module("gpunum._cli.notebook").unload(shell)


__all__ = [
    "CompileError",
    "CudaError",
    "DeviceArray",
    "DeviceLostError",
    "Error",
    "IntegrationStatus",
    "IntegrationWarning",
    "Module",
    "NoDeviceError",
    "OutOfMemoryError",
    "PerformanceWarning",
    "all",
    "any",
    "arange",
    "argmax",
    "argmin",
    "benchmark",
    "count_nonzero",
    "default_rng",
    "devices",
    "empty",
    "free_memory",
    "full",
    "fuse",
    "integrate",
    "integrate_nd",
    "matvec",
    "max",
    "mean",
    "min",
    "minmax",
    "nanargmax",
    "nanargmin",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanstd",
    "nansum",
    "nanvar",
    "options",
    "polyval",
    "prod",
    "profile",
    "set_options",
    "std",
    "sum",
    "to_device",
    "to_host",
    "var",
    "vecdot",
    "vecmat",
    "zeros",
]
