"""retrace=False for a call of several segments: their programs are kept, and launched again."""

from __future__ import annotations

import itertools
from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum import _core
from gpunum._core import Store
from gpunum._session.session import perform, show_progress
from gpunum._session.symbols import with_derived
from gpunum._trace.containers import is_array
from gpunum._trace.kinds import CALL
from gpunum._weak import WeakNotes

if TYPE_CHECKING:
    from gpunum._compile.stages import Task
    from gpunum._core import Launch, Program, Trace, Value
    from gpunum._session.recording import Recording
    from gpunum._types import Device


class _Entry(NamedTuple):
    """A launch, with a number for each store."""

    program: Program | Task
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    rest: tuple[bytes, bytes, bool]


class Recorder:
    """The observer of a call that may become a script."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.entries: list[list[Any]] = []
        """Each with how many times it comes in a row."""
        self.constants: dict[int, Store] = {}
        self._known: WeakNotes[Store, tuple[int, int | None]] = WeakNotes()
        self._count = itertools.count()
        self._shared: dict[Any, Any] = {}

    def add(self, store: Store) -> int:
        number = next(self._count)
        self._known[store] = number, store.version
        return number

    def _current_number(self, store: Store) -> int | None:
        number, version = self._known.get(store, (0, None))
        return number if version == store.version else None

    def number_of(self, store: Store) -> int:
        """One that no segment has made, or that the host has written since, is a constant."""
        number = self._current_number(store)
        if number is None:
            number = self.add(store)
            self.constants[number] = store.snapshot()
        return number

    def __call__(self, launch: Launch) -> None:
        if self._trace.can_replay:
            (program, inputs, outputs), rest = launch[:3], launch[3:]
            read = tuple(map(self.number_of, inputs))
            written = tuple(
                self.add(each) if (number := self._current_number(each)) is None else number
                for each in outputs
            )
            entry = _Entry(program, read, written, self._shared.setdefault(rest, rest))
            if self.entries and self.entries[-1][0] == entry:
                self.entries[-1][1] += 1
            else:
                self.entries.append([entry, 1])


def _is_usual(array: object) -> bool:
    return not isinstance(array, np.ndarray) or (array.dtype.isnative and array.flags.aligned)


def _can_write(array: Any, others: list[Any]) -> bool:
    if isinstance(array, np.ndarray):
        shared = (isinstance(x, np.ndarray) and np.may_share_memory(array, x) for x in others)
        return array.flags.writeable and not any(shared)
    return not array._is_read_only and all(
        getattr(x, "_root", None) is not array._root for x in others
    )


def _view_of(value: Value) -> tuple[Any, ...]:
    return value._offset, value.shape, value.strides, value._is_read_only


class Script:
    def __init__(
        self, recorder: Recorder, recording: Recording, arguments: list[Store], recipes: list[Any]
    ) -> None:
        """The arguments' stores must have been the first that the recorder was given."""
        trace = recording.trace
        self._name, self._fastmath = trace.name, trace.fastmath
        self._recipes = recipes
        self._written = [place for place, store in enumerate(arguments) if store.is_written]
        self._results = [
            (recorder.number_of(x._store), _view_of(x), x._is_scalar) for x in recording.results
        ]
        self._constants = recorder.constants
        self._recording = recording.without_numbers()
        needed = {*range(len(arguments)), *(number for number, _, _ in self._results)}
        self._entries: deque[tuple[_Entry, int, set[int]]] = deque()
        for entry, times in reversed(recorder.entries):
            expiring = {*entry.inputs, *entry.outputs} - needed
            needed |= expiring
            self._entries.appendleft((entry, times, expiring))

    def takes(self, leaves: tuple[Any, ...]) -> bool:
        """A signature does not show which arrays overlap, or whether a float leads to an error.
        That must come at its line, after the steps before it."""
        try:
            with_derived(leaves, self._recipes)
        except ArithmeticError:
            return False
        arrays = [each for each in leaves if is_array(each)]
        return all(map(_is_usual, arrays)) and all(
            _can_write(arrays[place], arrays[:place] + arrays[place + 1 :])
            for place in self._written
        )

    def run(self, leaves: tuple[Any, ...], out: object, device: Device | None) -> Any:
        trace = _core.Trace(self._name, CALL, self._fastmath, device)
        arrays: list[Any] = [trace.array(each) for each in leaves if is_array(each)]
        stores = {place: each._store for place, each in enumerate(arrays)}
        stores |= {number: each.borrow() for number, each in self._constants.items()}
        show_progress(trace)
        trace.may_write = trace.is_converted = True  # no code runs that we cannot see

        def finish(*_: object) -> Any:
            self._launch_all(trace, stores, with_derived(leaves, self._recipes))
            results = [trace.deliver(stores[n], view, scalar) for n, view, scalar in self._results]
            return self._recording.deliver(results, out)

        return perform(trace, lambda: None, finish)

    def _launch_all(self, trace: Trace, stores: dict[int, Store], given: tuple[Any, ...]) -> None:
        try:
            for entry, times, expiring in self._entries:
                inputs = tuple([stores[number] for number in entry.inputs])
                outputs = tuple(
                    [stores.get(n) or stores.setdefault(n, Store()) for n in entry.outputs]
                )
                trace.queue_again((entry.program, inputs, outputs, *entry.rest), given, times)
                for number in expiring:
                    del stores[number]
            trace.finish()
        finally:
            trace.drop_queue()  # the function would not have come so far
