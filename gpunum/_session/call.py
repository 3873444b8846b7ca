"""A fused call that needs more than the usual care, from its arguments to its results."""

from __future__ import annotations

import itertools
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from gpunum._compile.explain import Explanation, explain, joined
from gpunum._convert.reach import Reach
from gpunum._convert.scope import Scope
from gpunum._core import Trace
from gpunum._interop import report
from gpunum._session.recording import Recording, without_labels
from gpunum._session.replay import Replay
from gpunum._session.script import Recorder, Script
from gpunum._session.session import conclude, deliver, perform, show_progress
from gpunum._session.signature import Assignments, RandomNumbers
from gpunum._session.symbols import Symbols
from gpunum._trace import labels
from gpunum._trace.code import facts_of
from gpunum._trace.containers import is_array, is_traceable, map_leaves
from gpunum._trace.kinds import CALL, FORMULA

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._core import Launch
    from gpunum._numpy.arguments import Arguments, Keywords
    from gpunum._types import Device

T = TypeVar("T")


class Options(NamedTuple):
    function: Callable[..., Any]
    name: str
    fastmath: bool
    strict: bool


def _used_as_lists(function: object, arguments: Arguments, keywords: Keywords) -> set[int]:
    """The ids of the arguments on which it calls a list's methods, which no array has."""
    code = getattr(function, "__code__", None)
    if code is None or not (names := facts_of(code).lists):
        return set()
    given = {**dict(zip(code.co_varnames[: code.co_argcount], arguments, strict=False)), **keywords}
    return {id(given[name]) for name in names if type(given.get(name)) is list}


class Call:
    """With `leaves`, those of its arguments, its floats become parameters."""

    def __init__(
        self,
        options: Options,
        arguments: Arguments,
        keywords: Keywords,
        out: object,
        device: Device | None,
        leaves: tuple[Any, ...] | None = None,
        mode: int = CALL,
    ) -> None:
        self._options = options
        self._arguments, self._keywords = arguments, keywords
        self._out, self._device = out, device
        self._leaves = leaves
        self._stores: list[Any] = []
        found: list[Any] = []
        map_leaves(found.append, (arguments, keywords))
        # Labels are known to matter only in the end, when the plain function may have to run too.
        own = FORMULA if any(map(labels.has_own_meaning, found)) else mode
        self.trace = Trace(options.name, own, options.fastmath, device, options.strict)
        self._is_recorded = False
        self.scope = Scope(self.trace, Reach(options.function, (*arguments, *keywords.values())))

    def _stand_ins(self) -> tuple[Any, Any]:
        scope, trace, leaves = self.scope, self.trace, self._leaves
        lists = _used_as_lists(self._options.function, self._arguments, self._keywords)
        positions = itertools.count()
        trace.can_replay = not lists

        def leaf(given: object) -> Any:
            position = next(positions)
            if id(given) in lists:
                return given
            if leaves is None:
                return scope.leaf(given)
            if isinstance(leaves[position], float | np.floating):
                return trace.symbols.parameter(trace, position)
            if not is_array(leaves[position]) or not is_traceable(leaves[position]):
                trace.can_replay &= not is_array(leaves[position])
                return scope.leaf(given)
            value = scope.array(given, leaves[position])
            value._store.is_symbolic = True
            self._stores.append(value._store)
            return value

        arguments = scope.argument(tuple(self._arguments), leaf)
        return arguments, {name: scope.argument(x, leaf) for name, x in self._keywords.items()}

    def _record(self) -> object:
        trace = self.trace
        trace.symbols = None if self._leaves is None else Symbols(self._leaves)
        arguments, keywords = self._stand_ins()
        if trace.has_segments:
            trace.place(None)  # so that a device that cannot be used is an error before any work
        if isinstance(trace.observer, Recorder):
            for store in self._stores:
                trace.observer.add(store)
        self.scope.enter()
        return self._options.function(*arguments, **keywords)

    def _plainly(self) -> Any:
        return self._options.function(*self._arguments, **self._keywords)

    def _perform(self, finish: Callable[[Recording], T], for_labels: Callable[[], T]) -> T:
        """The second serves if only the plain function can do what it does to labelled arrays."""

        def noting(recording: Recording) -> T:
            self._is_recorded = True
            return finish(recording)

        try:
            return perform(
                self.trace, self._record, (), noting, None, self.scope, self._out is not None
            )
        except (TypeError, AttributeError):
            if self.trace.has_segments or self._options.strict or self._is_recorded:
                raise
        return for_labels()

    def run(self) -> Any:
        show_progress(self.trace)
        return self._perform(self._finish, self._run_plainly)

    def run_and_keep(self) -> tuple[Any, Replay | Script | None]:
        """The result, and what gives it again if anything can."""
        assert self._leaves is not None
        if not self.trace.has_segments:
            return self.run(), None
        show_progress(self.trace)
        random_numbers = RandomNumbers(self._options.function, *self._leaves)
        assignments = Assignments(self.scope.reach)
        recorder = self.trace.observer = Recorder(self.trace)

        def finish(recording: Recording) -> tuple[Any, Replay | Script | None]:
            is_unique = random_numbers.were_drawn() or assignments.were_made()
            self.trace.can_replay &= not (is_unique or labels.labelled_in(self.trace))
            return self._finish_and_keep(recording, recorder)

        result, kept = perform(
            self.trace, self._record, (), finish, None, self.scope, self._out is not None
        )
        if isinstance(kept, Replay):  # the trace is the replay's now, and has nothing to salvage
            result = kept.run(self._leaves, self._out, self._device)
        return result, kept

    def explain(self) -> Explanation:
        launches: dict[int, list[Any]] = {}

        def observe(launch: Launch) -> None:
            launches.setdefault(self.trace.segment, []).append(launch[0])

        self.trace.observer = observe
        undo = self.trace.undo = []
        try:
            return self._perform(lambda x: self._explain(x, launches), self._explain_labels)
        finally:
            while undo:
                undo.pop()()

    def _run_plainly(self) -> Any:
        what = "all work on labelled arrays"
        report.account(self.trace, what, report.announce(self.trace, what), 0, 0.0)
        return without_labels(self.trace.name, self._plainly()).run(self._out, self._device)

    def _finish(self, recording: Recording) -> Any:
        return conclude(recording, self.scope, self._out, self._device, self._plainly)

    def _finish_and_keep(
        self, recording: Recording, recorder: Recorder
    ) -> tuple[Any, Replay | Script | None]:
        trace, recipes = self.trace, self.trace.symbols.recipes
        if not trace.can_replay:
            return self._finish(recording), None
        if recording.is_one_program():
            has_left_values = self.scope.reach.may_write and self.scope.holds_values()
            if has_left_values or not recording.detach_results():
                return self._finish(recording), None
            return None, Replay(recording, len(self._stores), recipes)
        recording.keep_results()
        trace.finish()
        script = Script(recorder, recording, self._stores, recipes)
        result = deliver(recording, self.scope, self._out)
        can_keep = not self.scope.has_left_marks and script.takes(self._leaves or ())
        return result, script if can_keep and not any(x.is_pinned for x in self._stores) else None

    def _explain_labels(self) -> Explanation:
        return Explanation(f"{self.trace.name} runs as the plain function, for its arrays' labels.")

    def _explain(self, recording: Recording, launches: dict[int, list[Any]]) -> Explanation:
        trace, is_one = self.trace, recording.is_one_program()
        if is_one and labels.matter(trace, recording.results):
            return self._explain_labels()
        outs = recording.check_outs(self._out)
        if is_one:
            program, place = trace.foresee(recording.results, outs, self._device)
            launches[0] = [program]
        else:
            recording.keep_results()
            trace.finish()
            last = launches[max(launches)][-1:] if launches else []
            place = trace.place(*last) if last else ("cpu", "NumPy does all of it")
        counts = Counter(map(tuple, launches.values()))
        segments = [(joined([x.notes for x in each]), times) for each, times in counts.items()]
        steps = [(*key, tally.times) for key, tally in (trace.handovers or {}).items()]
        return explain(trace.name, segments, steps, *place)
