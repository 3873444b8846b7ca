"""When a function with retrace=False may use an earlier trace."""

from __future__ import annotations

import functools
import pickle
import random
import sys
import types
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum._trace.captured import checksum
from gpunum._trace.containers import attributes, is_array, items_of

if TYPE_CHECKING:
    from collections.abc import Iterator

    from gpunum._convert.reach import Reach

DEEPEST = 4  # objects within objects
MOST_ITEMS = 1000  # of one container
_ARRAYS = ("__array__", "__dlpack__", "__cuda_array_interface__")
_MAKERS_OF_GENERATORS = {"default_rng", "RandomState", "SystemRandom", "urandom"}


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
    return type(leaf) if isinstance(leaf, float | np.floating) else (leaf, _state(leaf, DEEPEST))


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _neighbours(thing: object) -> list[Any]:
    """What a function, or an object, can get at directly. A name stands for itself."""
    if isinstance(thing, types.FunctionType):
        names = list(_names_in(thing.__code__))
        cells = [cell for cell in thing.__closure__ or () if cell != types.CellType()]
        return [
            *_MAKERS_OF_GENERATORS.intersection(names),
            *(thing.__globals__.get(name) for name in names),
            *(cell.cell_contents for cell in cells),
            *(thing.__defaults__ or ()),
            *(thing.__kwdefaults__ or {}).values(),
        ]
    if isinstance(thing, types.MethodType | types.BuiltinMethodType):
        return [thing.__self__, getattr(thing, "__func__", None)]
    if isinstance(thing, functools.partial):
        return [thing.func, thing.args, thing.keywords]
    return [*list(items_of(thing).values())[:MOST_ITEMS], *attributes(thing).values()]


class RandomNumbers:
    """Tells whether a function drew any, which a trace would repeat on every call."""

    def __init__(self, *roots: object) -> None:
        reached = {id(each): each for each in roots}
        newest = list(roots)
        for _ in range(DEEPEST):
            found = (each for thing in newest for each in _neighbours(thing))
            newest = list({id(each): each for each in found if id(each) not in reached}.values())
            reached |= {id(each): each for each in newest}
        things = reached.values()
        self._makes_generator = any(type(x) is str and x in _MAKERS_OF_GENERATORS for x in things)
        self._generators = [
            x for x in things if type(x).__module__.startswith(("random", "numpy.r"))
        ]
        self._before = self._states()

    def _states(self) -> bytes:
        states: list[Any] = [random.getstate()]
        if numpy_random := sys.modules.get("numpy.random"):
            states.append(numpy_random.get_state(legacy=False))
            for each in self._generators:
                if isinstance(each, numpy_random.Generator):
                    states.append(each.bit_generator.state)
                elif isinstance(each, numpy_random.RandomState):
                    states.append(each.get_state(legacy=False))
        states += [x.getstate() for x in self._generators if type(x) is random.Random]
        return pickle.dumps(states)  # some hold arrays, which == cannot compare

    def were_drawn(self) -> bool:
        return self._makes_generator or self._states() != self._before


class Assignments:
    """Tells whether a function assigned to a global or an attribute, which a replay would not."""

    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._held = [(x, x.get()) for x in reach.slots if x.key in reach.assigned]
        self._counts = self._count_attributes()

    def _count_attributes(self) -> list[int]:
        things = self._reach.objects.values()
        return [len(getattr(x, "__dict__", ())) for x in things if self._reach.can_hold(type(x))]

    def were_made(self) -> bool:
        """A flag that was set already shows no change. An argument's is part of the signature."""
        return self._count_attributes() != self._counts or any(
            slot.get() is not held or id(slot.holder) not in self._reach.of_arguments
            for slot, held in self._held
        )
