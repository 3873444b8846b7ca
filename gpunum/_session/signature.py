"""When a function with retrace=False may use an earlier trace."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpunum._interop.handover import checksum
from gpunum._trace.containers import attributes, is_array, items_of

DEEPEST = 4  # objects within objects
MOST_ITEMS = 1000  # of one container
_ARRAYS = ("__array__", "__dlpack__", "__cuda_array_interface__", "tobytes")


class Unwatchable(Exception):
    """An argument holds an array whose changes cannot be seen cheaply, such as one on a GPU."""


class _Identity:
    """It keeps the thing alive, so that no other can take its id."""

    def __init__(self, thing: object) -> None:
        self.thing = thing

    def __hash__(self) -> int:
        return id(self.thing)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.thing is self.thing


def _hashable(thing: object) -> Any:
    try:
        hash(thing)
    except TypeError:
        return _Identity(thing)
    return thing


def _state(thing: Any, depth: int) -> Any:
    """It is equal only while the function would find the same numbers, of the same types, in it."""
    kind = type(thing)
    if isinstance(thing, float | complex | np.generic):
        return kind, np.asarray(thing).tobytes()
    if isinstance(thing, int | str | bytes | type(None)):
        return kind, thing
    if kind is np.ndarray and thing.dtype.kind in "biufc":
        return kind, thing.dtype, thing.shape, checksum(thing)
    items = items_of(thing)
    if len(items) > MOST_ITEMS or (not callable(thing) and any(hasattr(kind, x) for x in _ARRAYS)):
        raise Unwatchable
    parts = [*items.items(), *attributes(thing).items()]
    if depth == 0 or not (parts or isinstance(thing, list | dict)):
        return kind, _hashable(thing)
    return kind, *((key, _state(part, depth - 1)) for key, part in parts)


def signature_of(leaf: Any) -> Any:
    if is_array(leaf):
        return leaf.dtype, leaf.shape, leaf.strides
    if isinstance(leaf, float | np.floating):
        return type(leaf)
    state = _state(leaf, DEEPEST)
    return state if type(leaf) is list else (leaf, state)
