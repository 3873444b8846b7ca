"""The most bytes a second that this machine's hardware moves, for a profile's table."""

import contextvars
import functools
import timeit

import numpy as np

from gpunum import _core

HOST_BYTES = 256 << 20  # past any cache


@functools.cache
def limits(device: str) -> dict[str, float]:
    """For each stage that has one. They are measured when a table first needs them."""
    if device == "cpu":
        # An empty context has no profile to record these calls, and no options to slow them.
        return {"kernel": contextvars.Context().run(_host_read_rate)}
    try:
        return dict(zip(("kernel", "upload", "download"), _core.gpu_limits(device), strict=True))
    except _core.Error:
        return {}  # a profile must still print after the GPU was lost, or in another process


def _host_read_rate() -> float:
    array = np.ones(HOST_BYTES // 8, np.int64)

    def read() -> None:
        _core.reduce("sum", array, None, None, None, False, 0, "cpu")

    return HOST_BYTES / min(timeit.repeat(read, number=1, repeat=5))
