"""gpunum and its peers behind one interface: move an array in, wait for a result, read it back."""

from __future__ import annotations

import importlib
import importlib.util
import os
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

import gpunum as gn

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

NAMES = ("gpunum", "numpy", "numexpr", "scipy", "cupy", "torch", "jax")
SETTLING_SECONDS = (
    0.2  # BLAS's and OpenMP's threads spin after a call, and would slow the next library
)


def unchanged(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Library:
    name: str
    module: Any
    """Where the functions with NumPy's names are."""
    version: str
    put: Callable[[Any], Any] = unchanged
    """From NumPy to the library's own array."""
    get: Callable[[Any], Any] = np.asarray
    finish: Callable[[Any], Any] = unchanged
    """Returns once its argument has been computed."""
    compile: Callable[[Any], Any] = unchanged
    on_gpu: bool = False
    """For a library that has both back ends."""


def _gpunum(on_gpu: bool) -> Library:
    put = partial(gn.to_device, device="cuda") if on_gpu else unchanged
    return Library("gpunum", gn, gn.__version__, put, gn.to_host, compile=gn.fuse)


def _numexpr() -> Library:
    numexpr = importlib.import_module("numexpr")
    numexpr.set_num_threads(min(len(os.sched_getaffinity(0)), numexpr.MAX_THREADS))
    return Library("numexpr", numexpr, numexpr.__version__)


def _cupy() -> Library:
    cupy = importlib.import_module("cupy")
    device = cupy.cuda.Device()
    return Library(
        "cupy", cupy, cupy.__version__, cupy.asarray, cupy.asnumpy, lambda _: device.synchronize()
    )


def _torch(on_gpu: bool) -> Library:
    torch = importlib.import_module("torch")
    return Library(
        "torch",
        torch,
        torch.__version__,
        put=lambda array: torch.from_numpy(array).to("cuda" if on_gpu else "cpu"),
        get=lambda tensor: tensor.cpu().numpy(),
        finish=(lambda _: torch.cuda.synchronize()) if on_gpu else unchanged,
        compile=partial(torch.compile, dynamic=False, fullgraph=True),
        on_gpu=on_gpu,
    )


def _jax() -> Library:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leave memory to the others
    jax = importlib.import_module("jax")
    jax.config.update("jax_enable_x64", True)
    return Library(
        "jax",
        jax.numpy,
        jax.__version__,
        put=jax.device_put,
        finish=jax.block_until_ready,
        compile=jax.jit,
    )


def installed(wanted: list[str], on_gpu: bool) -> Iterator[Library]:
    """The wanted libraries that are installed and can run on that kind of device."""

    def available(name: str) -> bool:
        return name in wanted and importlib.util.find_spec(name) is not None

    yield _gpunum(on_gpu)
    if available("numpy") and not on_gpu:
        yield Library("numpy", np, np.__version__)
    if available("numexpr") and not on_gpu:
        yield _numexpr()
    if available("scipy") and not on_gpu:
        version = importlib.import_module("scipy").__version__
        yield Library("scipy", importlib.import_module("scipy.integrate"), version)
    if available("cupy") and on_gpu:
        yield _cupy()
    if available("torch") and (not on_gpu or importlib.import_module("torch").cuda.is_available()):
        yield _torch(on_gpu)
    if available("jax") and on_gpu:
        jax = _jax()
        if importlib.import_module("jax").default_backend() == "gpu":
            yield jax
