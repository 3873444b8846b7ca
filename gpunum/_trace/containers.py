"""Finds the arrays in what a function is given, and the values in what it returns."""

from __future__ import annotations

import copy
import operator
import types
from collections import deque
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._trace.kinds import DELIVER

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._numpy.reductions import Along

LONG_LIST = 64


class Deferred:
    """It stands for an array whose shape is not known yet, as `x[mask]` does."""

    __slots__ = ()

    def _array(self) -> Any:
        raise NotImplementedError

    def _real(self) -> Any:
        array = self._array()
        return array._real() if isinstance(array, _core.Value) else array

    def _parts(self) -> list[Any]:
        """The values that it is made of."""
        raise NotImplementedError

    def _reduce(self, name: str, along: Along) -> _core.Value | None:
        """None if the array must be made first."""
        raise NotImplementedError


def resolved(thing: Any) -> Any:
    return thing._array() if issubclass(type(thing), Deferred) else thing


ARRAYS = (np.ndarray, _core.DeviceStorage)
MOST_NUMBERS = 64  # in a list whose items are leaves of their own
DEEPEST = 8  # objects within objects
_NEVER_ARRAYS = (_core.Array, int, float, complex, str, bytes, type, np.generic, type(None))
_ARRAY_PROTOCOLS = ("__array__", "__array_interface__", "__dlpack__", "__buffer__", "tobytes")
_OPAQUE = (*_NEVER_ARRAYS, np.ndarray, types.ModuleType, types.FunctionType)


def is_array(thing: object) -> bool:
    """One that holds numbers. A traced value passes for an ndarray with isinstance."""
    return issubclass(type(thing), ARRAYS)


def is_traceable(array: Any) -> bool:
    """Whether an array is of a kind and a dtype that a value can stand for."""
    is_plain = type(array) is np.ndarray or isinstance(array, _core.DeviceStorage | np.memmap)
    return is_plain and array.dtype.char in "?bBhHiIlLqQfdFD"


def can_stand_for(made: Any) -> bool:
    """For a new array. A value's dtype would not show the byte order that it was asked to have."""
    return is_traceable(made) and bool(made.dtype.isnative)


def as_operand(leaf: object) -> Any:
    """A NumPy array or a DeviceArray if a job's argument is any kind of array, and else itself."""
    leaf = resolved(leaf)
    if isinstance(leaf, _core.Value) and not leaf._trace.is_open:
        leaf = leaf._materialise(DELIVER)
    if type(leaf) is np.ndarray or isinstance(leaf, _NEVER_ARRAYS):
        return leaf
    if callable(leaf) or _core.any_dask(leaf):  # np.poly1d is callable
        return leaf
    if isinstance(leaf, list | bytearray) or any(hasattr(leaf, name) for name in _ARRAY_PROTOCOLS):
        return _core.as_array(leaf)
    return _core.adopt(leaf)


def _is_long_list_of_numbers(items: list[Any]) -> bool:
    return len(items) > MOST_NUMBERS and issubclass(
        type(items[0]), int | float | complex | np.number
    )


def _map(function: Callable[[Any], Any], nested: Any, takes_long_lists: bool) -> Any:
    kind = type(nested)
    if kind is list and not takes_long_lists and _is_long_list_of_numbers(nested):
        return function(nested)
    if kind in (tuple, list, dict) or (isinstance(nested, tuple) and hasattr(nested, "_make")):
        given = nested.values() if kind is dict else nested
        items = [_map(function, each, takes_long_lists) for each in given]
        if all(map(operator.is_, items, given)):
            return nested
        if kind is dict:
            return dict(zip(nested, items, strict=True))
        return kind(items) if kind in (tuple, list) else kind._make(items)
    return function(nested)


def map_leaves(function: Callable[[Any], Any], nested: Any) -> Any:
    """Applies it to all but tuples, lists and dicts, and copies those in which anything changes."""
    return _map(function, nested, False)


def map_items(function: Callable[[Any], Any], nested: Any) -> Any:
    """The same for the arguments of a NumPy function, where any item of a list may be a value."""
    return _map(function, nested, True)


def holds_value(nested: object) -> bool:
    if isinstance(nested, (tuple, list, dict)):
        items = nested.values() if isinstance(nested, dict) else nested
        is_long = len(items) > LONG_LIST  # and so probably of numbers, whose types tell sooner
        if is_long and all(issubclass(x, (int, float, np.generic)) for x in set(map(type, items))):
            return False
        return any(map(holds_value, items))
    return isinstance(nested, (_core.Value, Deferred))


def attributes(thing: object) -> dict[str, Any]:
    """Those in its `__dict__` and its slots."""
    if isinstance(thing, _OPAQUE):
        return {}
    found = dict(getattr(thing, "__dict__", {}))
    for kind in type(thing).__mro__:
        for name, member in vars(kind).items() if "__slots__" in vars(kind) else ():
            if isinstance(member, types.MemberDescriptorType) and hasattr(thing, name):
                found[name] = getattr(thing, name)
    return found


def items_of(thing: object) -> dict[Any, Any]:
    if isinstance(thing, dict):
        return thing
    return dict(enumerate(thing)) if isinstance(thing, list | tuple | deque) else {}


def _rebuilt(thing: Any, items: dict[Any, Any], fields: dict[str, Any]) -> Any:
    if isinstance(thing, tuple):
        made = tuple.__new__(type(thing), (items_of(thing) | items).values())
    else:
        made = copy.copy(thing)
        for key, item in items.items():
            made[key] = item
    for name, field in fields.items():
        object.__setattr__(made, name, field)  # a dataclass may be frozen
    return made


class _Replacing:
    def __init__(
        self, function: Callable[[Any], Any], is_wanted: Callable[[Any, bool], bool]
    ) -> None:
        self._function = function
        self._is_wanted = is_wanted
        self._visited: dict[int, Any] = {}

    def _changes(self, parts: dict[Any, Any], depth: int) -> dict[Any, Any]:
        made = [(key, self.visit(part, depth)) for key, part in parts.items()]
        return {key: new for key, new in made if new is not parts[key]}

    def visit(self, thing: object, depth: int) -> Any:
        if self._is_wanted(thing, depth > 0):
            return self._function(thing)
        if type(thing) is tuple and depth == 0:  # the usual case
            return tuple([self.visit(part, depth) for part in thing])
        if isinstance(thing, _OPAQUE) or depth > DEEPEST:
            return thing
        if id(thing) not in self._visited:
            self._visited[id(thing)] = thing  # for a part that refers back to it
            items = self._changes(items_of(thing), depth)
            fields = self._changes(attributes(thing), depth + 1)
            if items or fields:
                self._visited[id(thing)] = _rebuilt(thing, items, fields)
        return self._visited[id(thing)]


def replace(
    whole: object,
    function: Callable[[Any], Any],
    is_wanted: Callable[[Any, bool], bool],
) -> Any:
    """`whole`, or a copy of as much of it as holds what is wanted, with `function` applied to that.
    `is_wanted` is also told whether it lies within an object, and not just in containers."""
    return _Replacing(function, is_wanted).visit(whole, 0)
