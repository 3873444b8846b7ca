"""What changes an array itself, and not its elements: its shape, its size and its flags."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gpunum._core import Value
from gpunum._interop.handover import give_out
from gpunum._numpy import views
from gpunum._trace.context import unsupported
from gpunum._trace.kinds import OWNED, READ
from gpunum._weak import WeakNotes

_RESIZED: WeakNotes[Value, bool] = WeakNotes()
"""The values whose new memory has a root that only they know."""


def _owns_data(a: Value) -> bool:
    given = a._store.given if a._store else None
    is_root = a._base is None or _RESIZED.get(a, False)
    return is_root and (not isinstance(given, np.ndarray) or given.flags.owndata)


def _check_is_own(a: Value) -> None:
    """Converted code changes the real array instead, if there is one."""
    if a._refuses_writes or a._twin is not None:
        raise unsupported("a change to an argument's shape or flags", "Change a view of it.")


def set_shape(a: Value, shape: object) -> None:
    _check_is_own(a)
    view = views.reshape(a, shape)
    if a._is_scalar or view._base is not (a if a._base is None else a._base):
        raise AttributeError(
            "Incompatible shape for in-place modification. Use `.reshape()` to make a copy with "
            "the desired shape."
        )
    a._become(view)


def resize(a: Value, *shape: Any, refcheck: bool = True) -> None:
    _check_is_own(a)
    if not views.is_packed(a, "C") and not views.is_packed(a, "F"):
        raise ValueError("resize only works on single-segment arrays")
    made = np.array(give_out(a, "x.resize", READ), order="A")
    made.resize(*shape, refcheck=False)
    if made.size == a.size:
        a._become(a._view(0, made.shape, made.strides))
    elif not _owns_data(a):
        raise ValueError("cannot resize this array: it does not own its data")
    elif a._has_views:
        raise ValueError("cannot resize an array that is referenced by another; use np.resize")
    else:
        a._become(a._trace.array(made, OWNED))
        _RESIZED[a] = True


def set_writeable(a: Value, is_writeable: object) -> None:
    _check_is_own(a)
    if is_writeable and a._is_read_only and a._base is not None and a._base._is_read_only:
        raise ValueError("cannot set WRITEABLE flag to True of this array")
    a._is_read_only = not is_writeable


def setflags(a: Value, write: object = None, align: object = None, uic: object = None) -> None:
    if align is not None or uic is not None:
        raise unsupported("x.setflags with align= or uic=")
    if write is not None:
        set_writeable(a, write)


class Flags:
    """They follow from the layout, so they need no numbers."""

    def __init__(self, a: Value) -> None:
        vars(self)["_array"] = a

    def _numpys(self) -> Any:
        a = self._array
        layout = (a.shape, a.strides)
        return as_strided(np.empty(1, a.dtype), *layout, writeable=not a._is_read_only).flags

    def __getattr__(self, name: str) -> Any:
        return _owns_data(self._array) if name == "owndata" else getattr(self._numpys(), name)

    def __getitem__(self, key: str) -> Any:
        return _owns_data(self._array) if key in ("O", "OWNDATA") else self._numpys()[key]

    def __setattr__(self, name: str, value: object) -> None:
        setattr(np.empty(1).flags, name, value)  # for its error
        setflags(self._array, **{"write" if name == "writeable" else "align": value})

    def __setitem__(self, key: str, value: bool) -> None:
        np.empty(1).flags[key] = value  # type: ignore[index]
        setflags(self._array, **{"write" if key in ("W", "WRITEABLE") else "align": value})

    def __repr__(self) -> str:
        owns = _owns_data(self._array)
        return repr(self._numpys()).replace("OWNDATA : False", f"OWNDATA : {owns}")
