"""A call's arguments, and the names that it can reach: traced for its length, and real after it."""

from __future__ import annotations

import copy
import operator
import threading
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._convert.proxies import is_proxy, original_of, proxy_for
from gpunum._convert.reach import DEEPEST, slots_of
from gpunum._core import Value
from gpunum._interop import report
from gpunum._trace import labels
from gpunum._trace.captured import captured_by
from gpunum._trace.containers import (
    Deferred,
    as_operand,
    holds_value,
    is_array,
    is_list_of_numbers,
    is_traceable,
    resolved,
)
from gpunum._trace.kinds import ARGUMENT, DELIVER, EXPOSE, REACHED

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._convert.reach import Reach, Slot
    from gpunum._core import Trace

_COPY_NOTE = (
    "A fused function takes a list of numbers, or a dataset in a file, as a read-only array. Pass "
    "np.array of it."
)
_LENDING = ("__array_interface__", "__dlpack__", "tobytes")


def _lends_its_memory(leaf: Any) -> bool:
    """So that a write to the array that is made of it reaches it."""
    return isinstance(leaf, np.ndarray | bytearray) or any(hasattr(leaf, x) for x in _LENDING)


def _share_memory(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return bool(np.may_share_memory(a, b))
    return getattr(a, "_root", a) is getattr(b, "_root", b)


class Scope:
    def __init__(self, trace: Trace, reach: Reach) -> None:
        self.trace = trace
        self.reach = reach
        self.has_left_marks = False
        """Whether the call wrote to something that is no array among its arguments."""
        self._values: dict[int, tuple[Any, Any]] = {}
        """By the id of each of the caller's arrays: itself, and what stands for it."""
        self._real: dict[int, tuple[Any, Any]] = {}
        """The same by the id of what stands for something."""
        self._copies: list[tuple[Any, Any]] = []
        self._swapped: list[tuple[Slot, Any]] = []
        self._reached: list[Any] = []
        self._undo: list[Callable[[], object]] = []
        self._has_copies = False
        trace.may_write = reach.may_write

    def _stand_in(self, given: Any, made: Any) -> Any:
        self._real[id(made)] = made, given
        self._values[id(given)] = given, made
        return made

    def array(self, leaf: Any, operand: Any) -> Any:
        if labels.has_own_meaning(leaf):
            captured_by(self.trace).labelled.append(leaf)
        if type(operand) is np.ndarray and not _lends_its_memory(leaf):
            operand = operand.view()
            operand.flags.writeable = False
            self._has_copies = True
        return self._stand_in(leaf, self.trace.array(operand, ARGUMENT))

    def leaf(self, leaf: Any) -> Any:
        """What the function gets for an argument that is no container."""
        if id(leaf) in self._values:
            return self._values[id(leaf)][1]
        operand = as_operand(leaf, self.trace.has_segments)
        if not is_array(operand):
            proxy = proxy_for(operand, self.reach.names) if self.trace.has_segments else None
            if proxy is not None:
                self._real[id(proxy)] = proxy, operand
            return operand if proxy is None else proxy
        if is_traceable(operand) or not self.trace.has_segments:
            return self.array(leaf, operand)
        what = f"all work on a {type(leaf).__name__} of {operand.dtype}"
        report.account(self.trace, what, report.announce(self.trace, what), 0, 0.0)
        self.reach.arrays.append(operand)
        return leaf

    def argument(self, given: Any, leaf: Callable[[Any], Any]) -> Any:
        """A list or a dict that holds arrays is copied, and what is done to it is copied back."""
        kind = type(given)
        if kind is tuple or (isinstance(given, tuple) and hasattr(given, "_make")):
            items = [self.argument(each, leaf) for each in given]
            return tuple(items) if kind is tuple else kind._make(items)
        if kind not in (dict, list) or is_list_of_numbers(given):
            return leaf(given)
        made = copy.copy(given)
        for slot in slots_of(made):
            slot.put(self.argument(slot.get(), leaf))
        if all(slot.get() is given[slot.key] for slot in slots_of(made)):
            return given
        self._copies.append((made, copy.copy(made)))
        self._real[id(made)] = made, given
        self.reach.slots = [slot for slot in self.reach.slots if slot.holder is not given]
        return made

    def enter(self) -> None:
        if self.trace.undo is not None:
            self._prepare_to_undo()
        if not self.trace.has_segments:
            return
        for slot, original, proxy in self.reach.proxies():
            self._real[id(proxy)] = proxy, original
            self._swap(slot, proxy)
        if self.reach.may_write:
            self.trace.left_behind = self.left_behind
            self._swap_arrays()

    def _swap(self, slot: Slot, stand_in: Any) -> None:
        self._swapped.append((slot, stand_in))
        slot.put(stand_in)

    def _can_swap(self, slot: Slot, thing: Any) -> bool:
        is_item = isinstance(slot.holder, list) or slot.key not in self.reach.names
        if type(thing) is np.ndarray:
            is_fixed = self.trace.symbols is not None and not thing.flags.forc
            return is_traceable(thing) and not is_fixed
        is_given = id(slot.holder) in self.reach.of_arguments and not is_item
        return isinstance(thing, _core.DeviceStorage) and is_given and self.trace.symbols is None

    def _swap_arrays(self) -> None:
        """Only on the main thread, since others may be running the same code on the same names."""
        is_main = threading.current_thread() is threading.main_thread()
        for slot in self.reach.slots if is_main else ():
            thing = slot.get()
            if self._can_swap(slot, thing):
                if id(thing) not in self._values:
                    self._reached.append(self._stand_in(thing, self.trace.array(thing, REACHED)))
                self._swap(slot, self._values[id(thing)][1])
        # What is still real under some name must be an ordinary array under all.
        named = {id(slot.get()) for slot in self.reach.slots}
        others = [x for x in self.reach.arrays if id(x) in named or id(x) not in self._values]
        others += self.reach.in_tuples
        for _, value in self._values.values() if others and self.trace.undo is None else ():
            given = value._store.given
            if any(_share_memory(given, each) for each in others):
                if isinstance(given, np.ndarray):
                    value._materialise(EXPOSE)
                else:
                    self.trace.pin(value._store)

    def _prepare_to_undo(self) -> None:
        """For `explain`, which must leave all as it was."""
        reach = self.reach
        for thing in reach.objects.values():
            own = getattr(thing, "__dict__", None)
            holder = own if id(own) in reach.of_arguments else thing
            if type(holder) in (dict, list):
                self._undo.append(partial(_refill, holder, copy.copy(holder)))
            if type(thing).__name__ == "Generator" and (
                bits := getattr(thing, "bit_generator", None)
            ):
                self._undo.append(partial(setattr, bits, "state", bits.state))
        for slot in reach.slots:
            if id(slot.holder) in reach.of_arguments and not isinstance(slot.holder, dict | list):
                self._undo.append(partial(slot.put, slot.get()))
        for array in reach.arrays if reach.may_write else ():
            if isinstance(array, np.ndarray) and array.flags.writeable:
                self._undo.append(partial(np.copyto, array, array.copy()))

    def original_of(self, thing: Any) -> Any:
        """The array that it stands for under a name, if that is on the host; or None."""
        is_reached = any(thing is each for _, each in self._swapped)
        return (
            self._real[id(thing)][1]
            if is_reached and isinstance(thing, Value) and self.trace.resident_on == _core.C.GN_AUTO
            else None
        )

    def note(self, error: BaseException) -> None:
        if self._has_copies and isinstance(error, ValueError) and "read-only" in str(error):
            error.add_note(_COPY_NOTE)

    def real(self, thing: Any) -> Any:
        """What the caller should find in place of something, once the call has run."""
        thing = resolved(thing)
        if id(thing) not in self._real:
            if not isinstance(thing, Value) or thing._trace is not self.trace:
                return thing
            self._real[id(thing)] = thing, thing._materialise(DELIVER)
        return self._real[id(thing)][1]

    def restore(self) -> None:
        """Gives the names back what they had, unless the function has given them something else."""
        for slot, stand_in in reversed(self._swapped):
            if slot.get() is stand_in:
                slot.put(self._real[id(stand_in)][1])
            else:
                self.has_left_marks = True
        for undo in self._undo:
            undo()

    def _real_if_computed(self, thing: Any) -> Any:
        if id(thing) in self._real or not _pending_in(thing):
            with suppress(Exception):  # it is lost, and says so when it is used
                return self.real(thing)
        return thing

    def take_back_lost(self) -> bool:
        """Gives a name its old array back if the new one cannot be computed. False if none has."""
        lost = [(slot, old) for slot, old in self._swapped if _pending_in(slot.get())]
        for slot, old in lost:
            slot.put(self._real[id(old)][1])
        return bool(lost)

    def left_behind(self) -> list[Any]:
        """The values that the caller can reach, and that have not been computed."""
        found: list[Any] = []

        def note(thing: Any) -> Any:
            found.extend(x for x in _pending_in(thing) if x._trace is self.trace)
            return thing

        if self.reach.may_write:
            self._replace_all(note, [made for made, _ in self._copies])
        return found

    def settle(self, is_lenient: bool = False) -> None:
        """After the call has run: puts real arrays wherever it has left values. If it `is_lenient`,
        those that have no numbers stay."""
        self.has_left_marks |= any(each._store.is_written for each in self._reached)
        if not self.reach.may_write or self.trace.undo is not None:
            return
        for given, value in self._values.values():
            if type(given) is np.ndarray:
                self.has_left_marks |= _changed_like(given, value)
        for made, before in self._copies:
            now, was = (
                list(x.items() if type(x) is dict else enumerate(x)) for x in (made, before)
            )
            if [(k, id(x)) for k, x in now] != [(k, id(x)) for k, x in was]:
                self.has_left_marks = True
                _refill(self._real[id(made)][1], made)
        real = self._real_if_computed if is_lenient else self.real
        self._replace_all(lambda thing: original_of(real(thing)), [])

    def _replace_all(self, replace: Callable[[Any], Any], containers: list[Any]) -> None:
        """Each value and stand-in that the caller can reach, or that these containers hold."""
        seen: set[int] = set()
        for thing in list(self.reach.objects.values()):
            self._replaced(replace, thing, seen, DEEPEST)
        for slot in (*self.reach.slots, *(x for each in containers for x in slots_of(each))):
            self._replace_in(replace, slot, seen, DEEPEST)

    def holds_values(self) -> bool:
        """Whether the call has left one where the caller can find it."""
        slots = [
            s
            for x in self.reach.objects.values()
            if self.reach.can_hold(type(x))
            for s in slots_of(x)
        ]
        has_changed = any(len(made) != len(before) for made, before in self._copies)
        return has_changed or any(holds_value(slot.get()) for slot in (*slots, *self.reach.slots))

    def _replace_in(
        self, replace: Callable[[Any], Any], slot: Slot, seen: set[int], depth: int
    ) -> None:
        thing = slot.get()
        if (made := self._replaced(replace, thing, seen, depth)) is not thing:
            self.has_left_marks = True
            slot.put(made)

    def _replaced(
        self, replace: Callable[[Any], Any], thing: Any, seen: set[int], depth: int
    ) -> Any:
        if isinstance(thing, Value | Deferred) or id(thing) in self._real or is_proxy(thing):
            return replace(thing)
        kind = type(thing)
        if kind is tuple and any(isinstance(each, Value | Deferred) for each in thing):
            made = tuple(map(replace, thing))
            return thing if all(map(operator.is_, made, thing)) else made
        if id(thing) in seen or depth == 0 or not self.reach.can_hold(kind):
            return thing
        seen.add(id(thing))
        if kind is list and len(thing) > 1 and type(thing[0]) is type(thing[-1]) is float:
            return thing
        for slot in slots_of(thing):
            self._replace_in(replace, slot, seen, depth - 1)
        return thing


def _changed_like(given: Any, value: Any) -> bool:
    """Gives the caller's array the size, the shape and the flag that the function gave the value.
    Returns whether any was another."""
    is_changed = given.shape != value.shape or given.flags.writeable == value._is_read_only
    if value._base is not None:  # it has been resized
        given.resize(value.shape, refcheck=False)
        given[...] = value._materialise(DELIVER)
    elif given.shape != value.shape and given.flags.forc:
        given.resize(value.shape)
    elif given.shape != value.shape:
        given.shape = value.shape
    if value._is_read_only and given.flags.writeable:
        given.flags.writeable = False
    return bool(is_changed)


def _pending_in(thing: Any) -> list[Any]:
    parts = thing._parts() if issubclass(type(thing), Deferred) else [thing]
    return [each for each in parts if issubclass(type(each), Value) and each._is_pending]


def _refill(container: Any, contents: Any) -> None:
    if type(container) is list:
        container[:] = contents
    else:
        container.clear()
        container.update(contents)
