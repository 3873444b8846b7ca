"""Notes on objects, which go when their object does."""

from __future__ import annotations

import weakref
from functools import partial
from typing import Generic, TypeVar

Thing = TypeVar("Thing")
Note = TypeVar("Note")


class WeakNotes(Generic[Thing, Note]):
    """The standard library's weak dicts run Python when an object goes. That is often just after a
    long step, where Ctrl-C is heard, and Python ignores what such a callback raises."""

    def __init__(self) -> None:
        self._by_id: dict[int, tuple[weakref.ref[Thing], Note]] = {}

    def __setitem__(self, thing: Thing, note: Note) -> None:
        self._by_id[id(thing)] = weakref.ref(thing, partial(self._by_id.pop, id(thing))), note

    def get(self, thing: Thing, default: Note) -> Note:
        found = self._by_id.get(id(thing))
        return found[1] if found else default

    def things(self) -> list[Thing]:
        return [thing for ref, _ in [*self._by_id.values()] if (thing := ref()) is not None]
