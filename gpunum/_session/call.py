"""A fused call, from its arguments to its results."""

from __future__ import annotations

import copy
import itertools
import operator
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum import _core
from gpunum._compile.explain import Explanation, explain, joined
from gpunum._convert.callees import function_of, lacks_source
from gpunum._core import C, Trace, Value, hooks
from gpunum._plain import has_own_meaning, is_foreign_array
from gpunum._session.recording import Recording
from gpunum._session.replay import Replay
from gpunum._session.script import Recorder, Script
from gpunum._session.session import Box, conclude, finish, perform, show_progress, watch
from gpunum._session.symbols import Symbols
from gpunum._session.uploads import Uploads
from gpunum._trace.containers import can_stand_for, is_array, map_leaves
from gpunum._trace.kinds import CALL

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._core import Launch, Store
    from gpunum._numpy.arguments import Arguments, Keywords
    from gpunum._types import Device


class Options(NamedTuple):
    function: Callable[..., Any]
    name: str
    fastmath: bool
    strict: bool
    has_source: bool
    uploads: Uploads
    owner: object
    """Of the account in which "auto" counts its work."""

    @staticmethod
    def of(function: Callable[..., Any], name: str, fastmath: bool, strict: bool) -> Options:
        first = function_of(function)
        has_source, owner = not (first and lacks_source(first)), first.__code__ if first else name
        return Options(function, name, fastmath, strict, has_source, Uploads(), owner)


def _for_unconverted(trace: Trace, given: Any, known: dict[int, Value]) -> Any:
    """A function with no source gets values. Its lists and dicts stay the caller's own."""
    if type(given) is tuple:
        return tuple(_for_unconverted(trace, each, known) for each in given)
    given = given._real() if isinstance(given, Value) else given
    is_foreign = is_foreign_array(type(given)) and not isinstance(given, _core.Array)
    array = _core.as_array(given) if is_foreign else given
    if id(given) not in known and is_array(array) and can_stand_for(array):
        known[id(given)] = trace.array(array)
    return known.get(id(given), given)


class Call:
    __slots__ = ("_arguments", "_keywords", "_options", "_out", "trace")

    def __init__(
        self,
        options: Options,
        arguments: Arguments,
        keywords: Keywords,
        out: object,
        device: Device | None,
        mode: int = CALL,
    ) -> None:
        self._options, self._arguments, self._keywords, self._out = (
            options,
            arguments,
            keywords,
            out,
        )
        self.trace = Trace(
            options.name, mode, options.fastmath, device, options.strict, options.owner
        )

    def _begin(self) -> None:
        """Arrays on a device decide where the call runs, whether or not it uses them."""
        trace = self.trace
        for given in hooks.begin(trace, self._arguments, self._keywords):
            array = _core.as_array(given)
            if array is not given:
                trace.borrowed = {id(given): (given, array), **(trace.borrowed or {})}
            hooks.traced(trace, given, C.GNCV_TARGET)
        if not trace.small_steps:
            watch(trace)
            trace.place(None)  # so that a device that cannot be used is an error before any work

    def _record(self) -> object:
        if self._options.has_source:
            self._begin()
            return hooks.call(self._options.function)(*self._arguments, **self._keywords)
        trace, known = self.trace, dict[int, Value]()
        trace.may_write = True
        arguments = _for_unconverted(trace, self._arguments, known)
        keywords = {name: _for_unconverted(trace, x, known) for name, x in self._keywords.items()}
        trace.place(None)
        return self._options.function(*arguments, **keywords)

    def _pick_results(self, box: Box) -> Recording:
        self.trace.leftovers(box)
        recording = Recording(self.trace, box.pop(), takes_numbers=True)
        recording.detach_results()
        return recording

    def _into_out(self, trace: Trace, _: Box, recording: Recording) -> Any:
        others = trace.leftovers(None)
        if not others and trace.is_only(recording.results):
            result = recording.run(self._out, trace.device)
            trace.settle(None)
            return result
        results = list(recording.results)
        finish(trace, (*results, *others))
        trace.settle(results)
        return recording.deliver(results, self._out)

    def _conclude_usual(self, trace: Trace, box: Box, pending: tuple[Value, ...]) -> Any:
        result = conclude(trace, box, pending)
        if trace.last_device >= 0:
            self._options.uploads.note(trace, result)
        return result

    def run(self) -> Any:
        show_progress(self.trace)
        if self._out is None:
            return perform(self.trace, self._record, self._conclude_usual)
        return perform(self.trace, self._record, self._into_out, self._pick_results)

    def explain(self) -> Explanation:
        launches: dict[int, list[Any]] = {}
        # What a library does to its own objects could not be undone.
        self._arguments = tuple(
            copy.deepcopy(x) if has_own_meaning(x) else x for x in self._arguments
        )

        def observe(launch: Launch) -> None:
            launches.setdefault(self.trace.segment, []).append(launch[0])

        def describe(trace: Trace, _: Box, found: Any) -> Explanation:
            outs = None if self._out is None else found.check_outs(self._out)
            results = found if self._out is None else found.results
            if results and trace.is_only(results, outs is None):
                program, place = trace.foresee(results, outs, trace.device)
                launches[0] = [program]
            else:
                finish(trace, results)
                last = launches[max(launches)][-1:] if launches else []
                place = trace.place(*last) if last else ("cpu", "NumPy does all of it")
            counts = Counter(map(tuple, launches.values()))
            segments = [(joined([x.notes for x in each]), times) for each, times in counts.items()]
            steps = [(*key, tally.times) for key, tally in (trace.handovers or {}).items()]
            return explain(trace.name, segments, steps, *place)

        self.trace.observer = observe
        look = None if self._out is None else self._pick_results
        return perform(self.trace, self._record, describe, look)


class SymbolicCall(Call):
    """For retrace=False. The function is given values for the arrays and the floats among the
    leaves of its arguments."""

    __slots__ = ("_copies", "_leaves", "_stores")

    def with_leaves(self, leaves: tuple[Any, ...]) -> SymbolicCall:
        self._leaves = leaves
        self._stores: list[Store] = []
        self._copies: list[tuple[Any, Any, list[Any]]] = []
        self.trace.symbols = Symbols(leaves)
        return self

    def _symbol(self, position: int, given: object) -> object:
        trace, leaf = self.trace, self._leaves[position]
        if isinstance(leaf, float | np.floating):
            return trace.symbols.parameter(trace, position)
        if not is_array(leaf) or not can_stand_for(leaf):
            return given
        value = trace.array(leaf)
        assert value._store
        value._store.is_symbolic = True
        self._stores.append(value._store)
        if isinstance(trace.observer, Recorder):
            trace.observer.add(value._store)
        return value

    def _note_copies(self, original: Any, made: Any) -> None:
        if made is not original and isinstance(original, tuple | list | dict):
            if not isinstance(original, tuple):
                self._copies.append((original, made, _contents(made)))
            for pair in zip(_contents(original), _contents(made), strict=True):
                self._note_copies(*pair)

    def _record(self) -> object:
        trace, positions = self.trace, itertools.count()
        hooks.begin(trace, (), {})
        watch(trace)
        given = (self._arguments, self._keywords)
        arguments, keywords = map_leaves(lambda x: self._symbol(next(positions), x), given)
        self._note_copies((*given[0], *given[1].values()), (*arguments, *keywords.values()))
        trace.place(None)
        try:
            return hooks.call(self._options.function)(*arguments, **keywords)
        finally:
            self._write_through()

    def _write_through(self) -> None:
        """The lists and dicts that hold symbols are copies, but their changes are the caller's."""
        originals = {id(made): original for original, made, _ in self._copies}
        for original, made, before in self._copies:
            now = _contents(made)
            if self.trace.mode == CALL and (
                len(now) != len(before) or not all(map(operator.is_, now, before))
            ):
                self.trace.can_replay = False
                self.trace.note_holder(original)
                original.clear()
                if type(made) is dict:
                    original.update({key: originals.get(id(x), x) for key, x in made.items()})
                else:
                    original.extend(originals.get(id(x), x) for x in made)
        self._copies = []

    def _can_replay(self, box: Box) -> bool:
        """Whether it has had no effect but its writes to arguments."""
        trace = self.trace
        writes_others = any(
            x.is_pinned or (x.is_written and not x.is_symbolic) for x in trace.homes
        )
        return trace.can_replay and not writes_others and not trace.changed(box)

    def _look(self, box: Box) -> Recording | tuple[Value, ...]:
        pending = self.trace.leftovers(box)
        if self._can_replay(box):
            recording = Recording(self.trace, box[0], self._out is not None)
            is_new = recording.is_all_rebuilt() and all(map(_can_be_made_again, recording.results))
            if is_new and self.trace.can_replay:
                box.clear()
                return recording
            self.trace.can_replay = False
        return pending if self._out is None else self._pick_results(box)

    def _conclude(self, trace: Trace, box: Box, found: Any) -> tuple[Any, Replay | Script | None]:
        if not (trace.can_replay and isinstance(found, Recording)):
            return (self._into_out if self._out is not None else conclude)(trace, box, found), None
        recipes, recorder = trace.symbols.recipes, trace.observer
        assert isinstance(recorder, Recorder)
        if trace.is_only(found.results):
            found.detach_results()  # a view would keep this call's arrays alive
            return None, Replay(found, len(self._stores), recipes)
        finish(trace, found.results)
        script = Script(recorder, found, self._stores, recipes)
        results = list(found.results)
        trace.settle(results)
        can_keep = script.takes(self._leaves) and not any(x.is_pinned for x in self._stores)
        return found.deliver(results, self._out), script if can_keep else None

    def run_and_keep(self) -> tuple[Any, Replay | Script | None]:
        """The result, and what gives it again if anything can."""
        trace = self.trace
        show_progress(trace)
        trace.observer = Recorder(trace)
        result, kept = perform(trace, self._record, self._conclude, self._look)
        if isinstance(kept, Replay):  # the trace is the replay's now, and has nothing to salvage
            result = kept.run(self._leaves, self._out, trace.device)
        return result, kept


def _contents(holder: Any) -> list[Any]:
    return [*holder, *holder.values()] if isinstance(holder, dict) else list(holder)


def _can_be_made_again(result: Value) -> bool:
    """Not an array that was there before the call, unless it is an argument; nor a view of a part
    of complex numbers."""
    store = result._store
    is_captured = store and store.given is not None and not store.is_symbolic
    return not is_captured and not result._which_part
