"""A fused call that needs more than the usual care, from its arguments to its results."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from gpunum._compile.explain import Explanation, explain
from gpunum._convert.reach import Reach
from gpunum._convert.scope import Scope
from gpunum._core import Trace
from gpunum._interop import report
from gpunum._session.call import Recording, conclude, deliver, without_labels
from gpunum._session.ending import abandon, release
from gpunum._session.observers import Plan, show_progress
from gpunum._session.replay import Replay
from gpunum._session.script import Recorder, Script
from gpunum._session.signature import Assignments, RandomNumbers
from gpunum._session.symbols import Symbols
from gpunum._trace import labels
from gpunum._trace.code import facts_of
from gpunum._trace.containers import is_array, is_traceable, map_leaves
from gpunum._trace.context import COPIED_BYTES

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._types import Device

T = TypeVar("T")


class Options(NamedTuple):
    function: Callable[..., Any]
    name: str
    fastmath: bool
    strict: bool


def _used_as_lists(function: Any, arguments: Any, keywords: Any) -> set[int]:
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
        arguments: Any,
        keywords: Any,
        out: Any,
        device: Device | None,
        leaves: tuple[Any, ...] | None = None,
    ) -> None:
        self._options = options
        self._arguments, self._keywords = arguments, keywords
        self._out, self._device = out, device
        self._leaves = leaves
        self._stores: list[Any] = []
        found: list[Any] = []
        map_leaves(found.append, (arguments, keywords))
        copied = COPIED_BYTES if leaves is None else math.inf
        # Labels are known to matter only in the end, when the plain function may have to run too.
        segments = () if any(map(labels.has_own_meaning, found)) else (device, options.strict)
        self.trace = Trace(options.name, options.fastmath, copied, *segments)
        self.scope = Scope(self.trace, Reach(options.function, (*arguments, *keywords.values())))

    def _stand_ins(self) -> tuple[Any, Any]:
        scope, trace, leaves = self.scope, self.trace, self._leaves
        lists = _used_as_lists(self._options.function, self._arguments, self._keywords)
        positions = itertools.count()
        trace.has_shown_symbols = bool(lists)

        def leaf(given: Any) -> Any:
            position = next(positions)
            if id(given) in lists:
                return given
            if leaves is None:
                return scope.leaf(given)
            if isinstance(leaves[position], float | np.floating):
                return trace.symbols.parameter(trace, position)
            if not is_array(leaves[position]) or not is_traceable(leaves[position]):
                trace.has_shown_symbols |= is_array(leaves[position])
                return scope.leaf(given)
            value = scope.array(given, leaves[position])
            value._store.is_symbolic = True
            self._stores.append(value._store)
            return value

        arguments = scope.argument(tuple(self._arguments), leaf)
        return arguments, {name: scope.argument(x, leaf) for name, x in self._keywords.items()}

    def _record(self) -> Recording:
        trace, scope = self.trace, self.scope
        trace.symbols = None if self._leaves is None else Symbols(self._leaves)
        with trace:
            arguments, keywords = self._stand_ins()
            if trace.has_segments:
                trace.choose_device()
            for store in self._stores if isinstance(trace.observer, Recorder) else ():
                trace.observer.add(store)
            scope.enter()
            recording = Recording(
                trace, self._options.function(*arguments, **keywords), scope, self._out is not None
            )
        scope.restore()
        return recording

    def _plainly(self) -> Any:
        return self._options.function(*self._arguments, **self._keywords)

    def _record_or_leave(self) -> Recording | None:
        """None if only the plain function can do what it does to labelled arrays."""
        try:
            return self._record()
        except (TypeError, AttributeError):
            if self.trace.has_segments or self._options.strict:
                raise
        self.scope.restore()
        return None

    def _guarded(self, work: Callable[[], T]) -> T:
        try:
            done = work()
        except BaseException as error:
            abandon(self.trace, self.scope, error)
            raise
        release(self.trace)
        return done

    def run(self) -> Any:
        return self._guarded(self._run)

    def run_and_keep(self) -> tuple[Any, Replay | Script | None]:
        """The result, and what gives it again if anything can."""
        result, kept = self._guarded(self._run_and_keep)
        if isinstance(kept, Replay):  # the trace is the replay's now, and has nothing to salvage
            result = kept.run(self._leaves or (), self._out, self._device)
        return result, kept

    def explain(self) -> Explanation:
        self.trace.is_dry = True
        plan = self.trace.observer = Plan()
        try:
            return self._guarded(lambda: self._explain(plan))
        finally:
            plan.close()

    def _run(self) -> Any:
        show_progress(self.trace)
        recording = self._record_or_leave()
        if recording is None:
            what = "all work on labelled arrays"
            report.account(self.trace, what, report.announce(self.trace, what), 0, 0.0)
            return without_labels(self.trace.name, self._plainly()).run(self._out, self._device)
        return self._finish(recording)

    def _finish(self, recording: Recording) -> Any:
        return conclude(recording, self.scope, self._out, self._device, self._plainly)

    def _run_and_keep(self) -> tuple[Any, Replay | Script | None]:
        assert self._leaves is not None
        trace = self.trace
        if not trace.has_segments:
            return self._run(), None
        show_progress(trace)
        random_numbers = RandomNumbers(self._options.function, *self._leaves)
        assignments = Assignments(self.scope.reach)
        recorder = trace.observer = Recorder()
        recording = self._record()
        recipes = trace.symbols.recipes
        is_unique = random_numbers.were_drawn() or assignments.were_made()
        if trace.has_shown_symbols or labels.labelled_in(trace) or is_unique:
            recorder.is_wanted = False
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
        can_keep = not self.scope.has_left_marks and script.takes(self._leaves)
        return result, script if can_keep and not any(x.is_pinned for x in self._stores) else None

    def _explain(self, plan: Plan) -> Explanation:
        trace, name = self.trace, self._options.name
        recording = self._record_or_leave()
        is_one = recording is not None and recording.is_one_program()
        if recording is None or (is_one and labels.matter(trace, recording.results)):
            return Explanation(f"{name} runs as the plain function, for its arrays' labels.")
        outs = recording.check_outs(self._out)
        if is_one:
            program, place = trace.foresee(recording.results, outs, self._device, None)
            plan.programs[program] = 1
        else:
            recording.keep_results()
            trace.finish()
            place = trace.place(plan.last) if plan.last else ("cpu", "NumPy does all of it")
        segments = [(each.notes, times) for each, times in plan.programs.items()]
        steps = [(*key, tally.times) for key, tally in (trace.handovers or {}).items()]
        return explain(name, segments, steps, *place)
