"""What a function can reach by name: globals, closures, attributes, and the helpers among those.

For the length of a call, some of those names are given something else. NumPy's is given a proxy,
which makes traced arrays. If the code may write, each array's is given a traced value, so that a
write under one name shows under all. NumPy itself is never changed.
"""

from __future__ import annotations

import functools
import sys
import types
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum import _core
from gpunum._convert.proxies import is_proxy, proxy_for
from gpunum._trace.code import facts_of, is_library

if TYPE_CHECKING:
    from collections.abc import Iterable

DEEPEST = 6  # objects within objects
MOST_ITEMS = 256  # of one container
_INERT = (int, float, complex, str, bytes, type(None), np.generic, np.ufunc, np.dtype, _core.Value)
_MISSING = object()


class Slot(NamedTuple):
    """A place that holds something: an item of a dict or a list, a cell, or a slot of an object."""

    holder: Any
    key: Any

    def get(self) -> Any:
        try:
            if isinstance(self.holder, dict | list):
                return self.holder[self.key]
            return getattr(self.holder, self.key)
        except (LookupError, ValueError, AttributeError):  # an empty cell raises ValueError
            return _MISSING

    def put(self, thing: Any) -> None:
        if isinstance(self.holder, dict | list):
            self.holder[self.key] = thing
        else:
            object.__setattr__(self.holder, self.key, thing)


def slots_of(thing: Any) -> list[Slot]:
    """Its items if it is a dict or a list, and else its attributes."""
    if type(thing) in (dict, list):
        return [Slot(thing, key) for key in (thing if type(thing) is dict else range(len(thing)))]
    own = getattr(thing, "__dict__", None)
    found = [Slot(own, name) for name in own] if type(own) is dict else []
    for kind in type(thing).__mro__:
        members = vars(kind).items() if "__slots__" in vars(kind) else ()
        found += [Slot(thing, n) for n, x in members if isinstance(x, types.MemberDescriptorType)]
    return found


class Reach:
    def __init__(self, function: Any, arguments: Iterable[Any]) -> None:
        self.names: set[str] = set()
        self.assigned: set[str] = set()
        self.may_write = False
        self.has_loops = False
        self.objects: dict[int, Any] = {}
        """All that it met, by id."""
        self.slots: list[Slot] = []
        self.of_arguments: set[int] = set()
        """The ids of the holders that belong to an argument."""
        self.arrays: list[Any] = []
        self.in_tuples: list[Any] = []
        """The arrays that are also held where nothing else can be put."""
        self._package = (getattr(function, "__module__", None) or "").partition(".")[0]
        self._modules: list[types.ModuleType] = []
        self._seen: set[tuple[int, Any]] = set()
        for each in arguments:
            if not isinstance(each, _core.Array | np.ndarray):
                self._visit(each, DEEPEST, is_argument=True)
        self._visit(function, DEEPEST, is_argument=False)
        while self._modules:
            own = vars(self._modules.pop())
            self._visit_slots([Slot(own, name) for name in self.names & own.keys()], DEEPEST, False)

    def _is_users(self, module: str | None, file: str) -> bool:
        package = (module or "").partition(".")[0]
        if package in ("numpy", "scipy", "gpunum"):
            return False
        return package == self._package or not is_library(file)

    def _is_users_class(self, kind: type) -> bool:

        module = sys.modules.get(kind.__module__)
        is_built_in = kind.__module__ in sys.stdlib_module_names
        file = getattr(module, "__file__", None) or ""
        return not is_built_in and self._is_users(kind.__module__, file)

    def _visit_slots(self, slots: list[Slot], depth: int, is_argument: bool) -> None:
        for slot in slots:
            if (place := (id(slot.holder), slot.key)) not in self._seen:
                self._seen.add(place)
                self.slots.append(slot)
                self.of_arguments.update([id(slot.holder)] * is_argument)
                self._visit(slot.get(), depth, is_argument)

    def _visit(self, thing: Any, depth: int, is_argument: bool) -> None:
        kind = type(thing)
        if issubclass(kind, _INERT) or is_proxy(thing) or id(thing) in self.objects or depth < 0:
            return
        self.objects[id(thing)] = thing
        parts: Iterable[Any] = ()
        if issubclass(kind, np.ndarray | _core.DeviceStorage):
            self.arrays.append(thing)
        elif kind is types.FunctionType:
            self._visit_function(thing, depth)
        elif kind is types.ModuleType:
            file = vars(thing).get("__file__") or "<frozen>"
            self._modules += [thing] * self._is_users(thing.__name__, file)
        elif kind is types.MethodType:
            parts = thing.__func__, thing.__self__
        elif kind is functools.partial:
            parts = thing.func, thing.args, thing.keywords
        elif kind in (property, staticmethod, classmethod):
            parts = [thing.fget, thing.fset] if kind is property else [thing.__func__]
        elif issubclass(kind, tuple):
            parts = thing[:MOST_ITEMS]
        elif kind in (dict, list):
            slots = slots_of(thing) if len(thing) <= MOST_ITEMS else []
            self._visit_slots(slots, depth - 1, is_argument)
        elif issubclass(kind, type):
            classes = [each for each in thing.__mro__ if self._is_users_class(each)]
            parts = [
                each for cls in classes for name, each in vars(cls).items() if name != "__dict__"
            ]
        elif kind is types.SimpleNamespace or self._is_users_class(kind):
            self._visit_slots(slots_of(thing), depth - 1, is_argument)
            parts = [kind]
        elif callable(thing):  # as a fused or a cached function is
            parts = [getattr(thing, "__dict__", {}).get("__wrapped__")]
        for part in parts:
            if issubclass(type(part), np.ndarray) and not is_argument:
                self.in_tuples.append(part)
            self._visit(part, depth - (kind is tuple), is_argument)

    def _visit_function(self, function: types.FunctionType, depth: int) -> None:
        self._visit(vars(function).get("__wrapped__"), depth, False)
        if not self._is_users(function.__module__, function.__code__.co_filename):
            return
        facts = facts_of(function.__code__)
        self.names |= facts.names
        self.assigned |= facts.assigned
        self.may_write |= facts.may_write
        self.has_loops |= facts.has_loops
        slots = [Slot(function.__globals__, name) for name in sorted(facts.names)]
        slots += [Slot(cell, "cell_contents") for cell in function.__closure__ or ()]
        self._visit_slots(slots, DEEPEST, False)
        self._visit((function.__defaults__, function.__kwdefaults__), depth, False)

    def can_hold(self, kind: type) -> bool:
        """Whether the slots of such an object are looked into."""
        is_container = kind in (dict, list, types.SimpleNamespace)
        return is_container or (
            not issubclass(kind, type | np.ndarray) and self._is_users_class(kind)
        )

    def proxies(self) -> list[tuple[Slot, Any, Any]]:
        """The slots that need one, each with what it holds and the proxy."""
        found = []
        for slot in self.slots:
            thing = slot.get()
            if not issubclass(type(thing), _INERT) and not is_proxy(thing):
                found.append((slot, thing, proxy_for(thing, self.names)))
        return [each for each in found if each[2] is not None]
