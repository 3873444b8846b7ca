"""The machine's GPUs."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, NamedTuple

from gpunum import _core

if TYPE_CHECKING:
    from gpunum._core import Toolkit


class Device(NamedTuple):
    """One GPU. Pass it to a call as `device=f"cuda:{index}"`."""

    index: int  # type: ignore[assignment]  # hides tuple.index
    name: str
    compute_capability: tuple[int, int]
    memory: int
    """In bytes."""
    multiprocessors: int


def devices() -> list[Device]:
    """The GPUs that gpunum can use; `[]` without one. This starts CUDA.

    `python -m gpunum info` says why a GPU is not on the list.
    """
    return [gpu for gpu in all_gpus() if problem_with(f"cuda:{gpu.index}") is None]


def free_memory() -> None:
    """Hand cached device memory and pinned host memory back. Live arrays are not affected."""
    if (cupy_link := sys.modules.get("gpunum._interop.cupy_link")) is not None:
        cupy_link.free_memory()
    _core.free_memory()


def all_gpus() -> list[Device]:
    """The GPUs that the driver sees, usable or not."""
    return [Device(*row) for row in _core.list_gpus()]


def problem_with(device: str) -> str | None:
    """Why the device cannot be used, and what to do about it."""
    try:
        _core.probe_device(device)
    except _core.Error as error:
        return str(error)
    return None


def _find_toolkit() -> Toolkit:
    # Imported late: cuda-pathfinder takes longer to import than all the rest of gpunum.
    from gpunum import _toolkit

    return _toolkit.find()


_core.set_toolkit_finder(_find_toolkit)
