"""`explain` runs the function, and then puts back what that has changed."""

from __future__ import annotations

import random
import types
from collections import deque
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum._trace.containers import attributes

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._core import Trace

Undo = list["Callable[[], object]"]


def _restore(now: Any, saved: dict[Any, Any], put: Any, delete: Any) -> None:
    """Only what differs, since other threads may be using the rest."""
    found = dict(now())
    for key in found.keys() - saved.keys():
        delete(key)
    for key, item in saved.items():
        if key not in found or found[key] is not item:
            put(key, item)


def _refill(holder: Any, items: list[Any]) -> None:
    holder.clear()
    (holder.update if isinstance(holder, set | dict) else holder.extend)(items)


def _restore_dict(holder: dict[Any, Any], saved: dict[Any, Any]) -> None:
    _restore(holder.items, saved, holder.__setitem__, holder.__delitem__)
    if list(holder) != list(saved):
        _refill(holder, list(saved.items()))


def _save_contents(holder: Any) -> Undo:
    if isinstance(holder, dict):
        return [partial(_restore_dict, holder, dict(holder))]
    if isinstance(holder, list | set | deque):
        return [partial(_refill, holder, list(holder))]
    if isinstance(holder, types.CellType):
        with suppress(ValueError):
            return [partial(setattr, holder, "cell_contents", holder.cell_contents)]
        return [partial(delattr, holder, "cell_contents")]
    if isinstance(holder, np.ndarray) and holder.flags.writeable:
        return [partial(np.copyto, holder, holder.copy())]
    if isinstance(holder, random.Random) and not isinstance(holder, random.SystemRandom):
        return [partial(holder.setstate, holder.getstate())]
    if not type(holder).__module__.startswith("numpy.random"):
        return []
    if isinstance(holder, np.random.RandomState):
        return [partial(holder.set_state, holder.get_state(legacy=False))]
    bits = getattr(holder, "bit_generator", holder)
    return (
        [partial(setattr, bits, "state", bits.state)]
        if isinstance(bits, np.random.BitGenerator)
        else []
    )


def save(holder: Any) -> Undo:
    """C calls this before a holder first changes."""
    is_open = isinstance(holder, type | types.ModuleType | types.FunctionType)
    now = partial(vars if is_open else attributes, holder)
    owner: Any = type if isinstance(holder, type) else object
    put, delete = partial(owner.__setattr__, holder), partial(owner.__delattr__, holder)
    return [*_save_contents(holder), partial(_restore, now, dict(now()), put, delete)]


def undo(trace: Trace) -> None:
    for _, steps in trace.changed(None):
        for step in steps:
            step()
