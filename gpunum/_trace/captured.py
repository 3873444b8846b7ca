"""Arrays that a function uses, but that are not traced under the name by which it knows them.

They are read only when a segment runs, but must count with the values that they had when they were
used. So they are copied. Only a large one, in a function that writes nothing, is watched instead.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._trace.kinds import ARGUMENT, EAGER, OWNED, REACHED, SHARED, STEP

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._core import Trace

COPIED_BYTES = 1 << 20  # a replay copies larger ones too
_ADVICE = (
    "A large array that a fused function has used is read only when the function returns, so it "
    "must not change until then. Write w = w * 2, not w *= 2."
)


def is_eager(trace: Trace) -> bool:
    """Whether it is of one operation, during which no code of the user's runs."""
    return trace.mode in (EAGER, STEP)


def checksum(array: Any) -> int:
    return _core.checksum(array if array.flags.forc else np.array(array, order="K"))


def _can_change(array: Any) -> bool:
    """Not if its memory is a read-only buffer, such as a file that was mapped for reading."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    try:
        return array.base is None or not memoryview(array.base).readonly
    except TypeError:  # another library's array
        return True


def _distinct(array: Any) -> Any:
    return array[(*(slice(None if step else 1) for step in array.strides), ...)]


def _differs(array: Any, copy: Any) -> bool:
    return bool(np.any((array != copy) & ((array == array) | (copy == copy))))


class Captured:
    def __init__(self) -> None:
        self.labelled: list[Any] = []
        """The arrays with a meaning of their own that were stripped, arguments too."""
        self._values: dict[Any, Any] = {}
        self._on_devices: dict[Any, Any] = {}
        self._fingerprints: dict[Any, int] = {}
        self._locked: list[Any] = []
        self._has_changed: list[Callable[[], bool]] = []

    def value_of(self, trace: Trace, array: Any) -> Any:
        layout = (array.dtype, array.shape, array.strides)
        if isinstance(array, _core.DeviceStorage):
            key: tuple[Any, ...] = (*layout, array.device, array._address)
            if key not in self._on_devices:
                self._on_devices[key] = trace.array(
                    array, ARGUMENT if trace.mode == STEP else SHARED
                )
                if array._is_shared and not is_eager(trace):  # we see no write of another's
                    self._watch_on_device(array, self._on_devices[key]._store)
            return self._on_devices[key]
        if is_eager(trace):
            return trace.array(array)
        for store in () if trace.is_plain else list(trace.homes or ()):
            is_host = store.is_written and isinstance(store.given, np.ndarray)
            if is_host and np.may_share_memory(store.given, array):
                trace.pin(store)
        is_small = array.nbytes <= COPIED_BYTES or trace.symbols is not None
        may_change = trace.has_segments and (trace.may_write or not trace.is_plain)
        if is_small or (may_change and _can_change(array)):
            distinct = _distinct(array)
            key = (*layout, distinct.tobytes() if is_small else checksum(distinct))
            if key not in self._values:
                self._values[key] = trace.array(np.array(array, order="K"), OWNED)
            return self._values[key]
        key = (*layout, array.__array_interface__["data"][0])
        if key not in self._values:
            self._values[key] = trace.array(array, REACHED)
            self._watch(array)
        # A change that is undone before the end would escape the checksum.
        if self._fingerprints.setdefault(key, now := _core.fingerprint(array)) != now:
            trace.flush()  # which finds the change too, and drops what has been recorded
            raise ValueError(f"a captured array has changed. {_ADVICE}")
        return self._values[key]

    def _watch_on_device(self, array: Any, store: Any) -> None:
        copy = _core.to_device(array, None)
        self._has_changed.append(lambda: not store.is_written and _differs(array, copy))

    def _watch(self, array: Any) -> None:
        """The lock stops most writes at their own line. Older views, and files, get past it."""
        owner = array if array.base is None else array.base
        # Only over memory that NumPy owns can the flag be set again.
        if isinstance(owner, np.ndarray) and owner.flags.owndata and owner.flags.writeable:
            self._locked.append(owner)
            owner.flags.writeable = False
        if array.flags.writeable and any(owner is each for each in self._locked):
            self._locked.append(array)
            array.flags.writeable = False
        if _can_change(array):
            distinct = _distinct(array)
            before = checksum(distinct)
            self._has_changed.append(lambda: checksum(distinct) != before)

    def let_go(self, error: BaseException | None = None) -> None:
        """C calls this when a segment ends."""
        for array in self._locked:
            array.flags.writeable = True
        if self._locked and isinstance(error, ValueError) and "read-only" in str(error):
            error.add_note(_ADVICE)
        tests = self._has_changed
        self._values, self._fingerprints, self._locked, self._has_changed = {}, {}, [], []
        if error is None and any(has_changed() for has_changed in tests):
            raise ValueError(f"a captured array has changed. {_ADVICE}")

    def close(self, error: BaseException | None) -> None:
        """C calls this when the trace is left."""
        self._on_devices = {}
        self.let_go(error)


def captured_by(trace: Trace) -> Captured:
    if trace.captured is None:
        trace.captured = Captured()
    return trace.captured
