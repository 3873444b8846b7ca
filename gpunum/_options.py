"""Options: from the environment, for the process, and for a block of code."""

from __future__ import annotations

import enum
import importlib
import operator
import os
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from gpunum import _core
from gpunum._machine import usable_cores

if TYPE_CHECKING:
    from collections.abc import Iterator
    from contextlib import AbstractContextManager

    from gpunum._types import Device

SIMD_LEVELS = ("baseline", "avx2", "avx512")
MAX_THREADS = 1024


class _Keep(enum.Enum):
    """The default of every option, since None means "back to the start-up value"."""

    KEEP = enum.auto()

    def __repr__(self) -> str:
        return "<unchanged>"


_KEEP = _Keep.KEEP
# The options as C takes them: in gn_options' order, with a device as its code and 0 for no limit.
_Encoded = tuple[int | None, ...]


def options(
    *,
    device: Device | _Keep | None = _KEEP,
    cpu_threads: int | _Keep | None = _KEEP,
    max_blocks: int | _Keep | None = _KEEP,
    memory_limit: int | _Keep | None = _KEEP,
    progress: bool | _Keep | None = _KEEP,
) -> AbstractContextManager[None]:
    """Change options inside a `with` block, for this thread or asyncio task. Blocks nest.

    `set_options` describes the options.

    >>> with gn.options(device="cpu", cpu_threads=2):
    ...     gn.zeros(3).device
    'cpu'
    """
    return _overriding(_encode(device, cpu_threads, max_blocks, memory_limit, progress))


def set_options(
    *,
    device: Device | _Keep | None = _KEEP,
    cpu_threads: int | _Keep | None = _KEEP,
    max_blocks: int | _Keep | None = _KEEP,
    memory_limit: int | _Keep | None = _KEEP,
    progress: bool | _Keep | None = _KEEP,
) -> None:
    """Change options for the whole process. None restores an option's start-up value.

    No option changes a result's bits.

    Args:
        device: Where calls on host arrays run: "auto", "cpu", "cuda" or "cuda:N".
        cpu_threads: The most threads that a call uses, to compute or to feed a GPU.
        max_blocks: The most blocks in one kernel launch.
        memory_limit: The most bytes of device workspace for one call. Resident arrays do not count.
        progress: Whether long calls show a bar. It needs tqdm.
    """
    global _defaults
    _defaults = _overlay(
        _defaults, _encode(device, cpu_threads, max_blocks, memory_limit, progress)
    )
    _core.set_defaults(_defaults)


def in_force(name: str) -> int:
    """An option's value for this thread or task, as C takes it."""
    place = _PLACES[name]
    value = _core.overrides.get(_defaults)[place]
    return (_defaults[place] if value is None else value) or 0


@contextmanager
def _overriding(changes: _Encoded) -> Iterator[None]:
    token = _core.overrides.set(_overlay(_core.overrides.get(changes), changes))
    try:
        yield
    finally:
        _core.overrides.reset(token)


def _overlay(base: _Encoded, changes: _Encoded) -> _Encoded:
    return tuple(old if new is None else new for old, new in zip(base, changes, strict=True))


def _encode(*values: Any) -> _Encoded:
    encoded: list[int | None] = []
    for (name, start_up), value in zip(START_UP.items(), values, strict=True):
        if value is _KEEP:
            encoded.append(None)
        else:
            encoded.append(start_up if value is None else _check(name, value))
    return tuple(encoded)


def _check(name: str, value: Any) -> int:
    if name == "device":
        return _core.device_code(value)
    if name == "progress":
        if value not in (True, False):
            raise TypeError(f"progress must be True, False or None, not {value!r}")
        if value:
            importlib.import_module("gpunum._progress")  # a missing tqdm is reported here
        return int(value)
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer or None, not {value!r}")
    highest = MAX_THREADS if name == "cpu_threads" else 2**63 - 1
    if not 1 <= operator.index(value) <= highest:
        raise ValueError(f"{name} must be from 1 to {highest}, not {value}")
    return operator.index(value)


def _from_environment(name: str, default: int) -> int:
    variable = f"GPUNUM_{name.upper()}"
    text = os.environ.get(variable, "").strip()
    try:
        return _check(name, int(text) if text.isdecimal() else text) if text else default
    except (TypeError, ValueError) as error:
        raise ValueError(f"{variable}={text} is not valid: {error}") from None


def _choose_simd() -> str:
    cap = os.environ.get("GPUNUM_SIMD", "").strip() or SIMD_LEVELS[-1]
    if cap not in SIMD_LEVELS:
        raise ValueError(f"GPUNUM_SIMD={cap} is not valid: use one of {', '.join(SIMD_LEVELS)}")
    return SIMD_LEVELS[_core.choose_simd(SIMD_LEVELS.index(cap))]


SIMD_LEVEL = _choose_simd()
START_UP = {
    "device": _from_environment("device", _core.device_code("auto")),
    "cpu_threads": _from_environment("cpu_threads", min(usable_cores(), MAX_THREADS)),
    "max_blocks": 0,
    "memory_limit": _from_environment("memory_limit", 0),
    "progress": 0,
}
_PLACES = {name: place for place, name in enumerate(START_UP)}
_defaults: _Encoded = tuple(START_UP.values())
_core.set_defaults(_defaults)
