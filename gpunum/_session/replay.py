"""retrace=False: a function is traced once for each signature, and that trace is run again."""

from __future__ import annotations

import functools
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._compile import program_for
from gpunum._plain import is_foreign_array
from gpunum._session.signature import Unwatchable, signature_of
from gpunum._session.symbols import with_derived
from gpunum._trace.containers import can_stand_for, is_array, map_leaves

if TYPE_CHECKING:
    from gpunum._numpy.arguments import Keywords
    from gpunum._session.recording import Recording
    from gpunum._session.script import Script
    from gpunum._types import Device

MAX_SIGNATURES = 256  # that one function remembers


def _upload(arrays: list[Any], gpu: int) -> tuple[Any, ...]:
    return tuple(
        _core.to_device(each, f"cuda:{gpu}") if isinstance(each, np.ndarray) else None
        for each in arrays
    )


class Replay:
    """One program, whose first arrays, and whose parameters, are those of each call."""

    def __init__(self, recording: Recording, arguments: int, recipes: list[Any]) -> None:
        self._recording = recording
        trace = self._trace = recording.trace
        self._program = program_for(*trace.key(recording.results))
        self._recipes, self._is_single = recipes, recording.is_single
        fixed = [
            np.array(each, order="K")
            if isinstance(each, np.ndarray)
            else _core.to_device(each, None)
            for each in trace.arrays[arguments:]
        ]
        trace.arrays[:] = [None] * arguments + fixed
        trace.stores[:] = [_core.Store() for _ in trace.stores]
        self._uploaded = None
        if any(isinstance(each, np.ndarray) for each in fixed):
            self._uploaded = functools.cache(functools.partial(_upload, list(trace.arrays)))

    def takes(self, leaves: tuple[Any, ...]) -> bool:
        return True

    def run(self, leaves: tuple[Any, ...], out: object, device: Device | None) -> Any:
        given = with_derived(leaves, self._recipes) if self._recipes else leaves
        if out is not None:
            return self._recording.run(out, device, given, self._uploaded)
        results = self._trace.run((), None, device, given, self._uploaded, self._program)
        return results[0] if self._is_single else self._recording.present(results)


def _leaf(given: object) -> Any:
    """C reads no subclass of float but NumPy's."""
    if isinstance(given, _core.Value):
        return given._real()
    if is_foreign_array(type(given)) and not isinstance(given, _core.Array):
        return _core.as_array(given)
    return np.float64(given) if isinstance(given, float) and type(given) is not float else given


class Replays(dict[Any, "Replay | Script"]):
    """Those of one function, by signature."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.RLock()

    def key_for(
        self, arguments: tuple[object, ...], keywords: Keywords
    ) -> tuple[Any, tuple[Any, ...]]:
        """The key, or None if nothing can be kept; and the arguments flattened to their leaves."""
        given: list[Any] = []
        nesting = map_leaves(given.append, (arguments, keywords))
        leaves = tuple(map(_leaf, given))
        is_flat = not keywords and len(leaves) == len(arguments)
        key = _core.signature(tuple(map(_leaf, arguments))) if is_flat else None
        if not all(can_stand_for(x) for x in leaves if is_array(x)):
            return None, leaves
        if key is None:
            with suppress(Unwatchable):
                key = (repr(nesting), *map(signature_of, leaves))
        try:
            hash(key)
        except TypeError as error:
            raise TypeError(
                f"{self._name}: with retrace=False, an argument that is not an array or a float is "
                f"part of the signature, and must be hashable ({error})"
            ) from None
        return key, leaves

    def keep(self, key: object, replay: Replay | Script) -> None:
        with self._lock:
            if len(self) >= MAX_SIGNATURES:
                del self[next(iter(self))]
            self[key] = replay
