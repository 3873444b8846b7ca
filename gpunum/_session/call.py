"""One call: tracing a function on its arguments, and running what that recorded."""

from __future__ import annotations

import copy
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._core import Value
from gpunum._numpy import views
from gpunum._plain import extra_of
from gpunum._trace import labels
from gpunum._trace.captured import captured_by
from gpunum._trace.containers import Deferred, as_operand, can_stand_for, is_array, replace
from gpunum._trace.context import lift
from gpunum._trace.kinds import DELIVER, EAGER

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

    from gpunum._convert.scope import Scope
    from gpunum._core import Trace
    from gpunum._types import Device


@dataclass(frozen=True, slots=True)
class _Placeholder:
    """Stands for the result of this number in what the function returned."""

    number: int


_ONLY_RESULT = _Placeholder(0)


def argument(trace: Trace, leaf: Any) -> Any:
    """What a function gets for one of its arguments, in a trace that has no segments."""
    operand = as_operand(leaf)
    if not is_array(operand):
        return operand
    if labels.has_own_meaning(leaf):
        captured_by(trace).labelled.append(leaf)
    return trace.array(operand)


def _each_out(out: Any) -> tuple[Any, ...]:
    return out if isinstance(out, tuple) else (out,)


class Recording:
    """What a function did to arrays of certain layouts. It can be run on any such arrays."""

    __slots__ = ("_returned", "results", "trace")

    def __init__(
        self, trace: Trace, returned: Any, scope: Scope | None = None, has_out: bool = False
    ) -> None:
        """The trace must still be open. What was there before the call is returned as it is."""
        self.trace = trace
        if isinstance(returned, Value | Deferred):
            self.results: tuple[Any, ...] = (lift(returned),)
            self._returned = _ONLY_RESULT
            return
        results: list[Any] = []
        # Once a segment has run, NumPy's arrays are as good as ours, unless they must be copied.
        takes_arrays = (
            has_out or trace.is_plain or trace.resident_on != _core.C.GN_AUTO or trace.symbols
        )

        def is_result(thing: Any, is_in_object: bool) -> bool:
            if (is_traced := isinstance(thing, Value | Deferred)) or is_in_object:
                return is_traced
            if is_array(thing) and not ((extra := extra_of(thing)) and extra.kind == "mask"):
                return bool(not trace.has_segments or (takes_arrays and can_stand_for(thing)))
            return has_out and trace.has_segments and isinstance(thing, np.number | np.bool_)

        def collect(leaf: Any) -> Any:
            if scope and not has_out and (original := scope.original_of(leaf)) is not None:
                return original
            results.append(lift(leaf))
            return _Placeholder(len(results) - 1)

        self._returned = replace(returned, collect, is_result, scope.reach.objects if scope else ())
        self.results = tuple(results)

    def check_outs(self, out: Any) -> tuple[Any, ...] | None:
        """`out`, which is as the caller gave it, with an array or None for each result."""
        if out is None:
            return None
        name = self.trace.name
        outs = tuple(map(_core.check_out, _each_out(out)))
        if len(outs) != len(self.results):
            raise ValueError(
                f"{name}: out needs an array or None for each of {len(self.results)} results"
            )
        for result, each in zip(self.results, outs, strict=True):
            if each is not None:
                views.check_cast(result.dtype, each.dtype)
                if each.shape != result.shape:
                    raise ValueError(
                        f"{name}: out has shape {each.shape}, "
                        f"but the result has shape {result.shape}"
                    )
        return outs

    def run(
        self, out: Any = None, device: Device | None = None, given: Any = None, uploaded: Any = None
    ) -> Any:
        """As one program."""
        results = self.trace.run(self.results, self.check_outs(out), device, given, uploaded)
        return self.present(results, out)

    def is_one_program(self) -> bool:
        return not self.trace.has_segments or self.trace.is_only(self.results)

    def keep_results(self) -> None:
        """Before the last of several segments. A result is a new array, unless it is a view of one
        that the function made or wrote to."""
        results = []
        for result in self.results:
            store = result._store
            is_untouched = (
                store and not store.is_written and (store.given is not None or store.is_borrowed)
            )
            if is_untouched:
                result = result._copy(result.dtype, result._order, True)
            elif (
                not result.ndim
                and not result._is_scalar
                and not (store and store.given is not None)
            ):
                result = result._copy(result.dtype, (), True)
            result._is_wanted = True
            results.append(result)
        self.results = tuple(results)

    def detach_results(self) -> bool:
        """For a replay, which must keep no argument alive, as a view of one would. False if the
        function has left a result somewhere else too."""
        self.results = tuple(x._copy(x.dtype, x._order, True) for x in self.results)
        return self.is_one_program()

    def without_numbers(self) -> Recording:
        """For a script, which needs only the results' dtypes, shapes and nesting."""
        made = copy.copy(self)
        made.trace = _core.Trace(self.trace.name, EAGER)
        made.results = tuple(np.broadcast_to(x.dtype.type(0), x.shape) for x in self.results)
        return made

    def deliver(self, results: list[Any], out: Any) -> Any:
        """Of several segments."""
        for result, each in zip(results, self.check_outs(out) or (), strict=False):
            if each is not None:
                each[...] = _core.to_host(result) if isinstance(each, np.ndarray) else result
        return self.present(tuple(results), out)

    def present(self, results: tuple[Any, ...], out: Any = None) -> Any:
        if out is not None:  # another library's array is returned as it was given
            pairs = zip(results, _each_out(out), strict=True)
            results = tuple(result if each is None else each for result, each in pairs)
        if self._returned is _ONLY_RESULT:
            return results[0]
        return replace(
            self._returned,
            lambda placeholder: results[placeholder.number],
            lambda thing, _: type(thing) is _Placeholder,
        )


def record(
    trace: Trace, function: Callable[..., Any], /, *arguments: Any, **keywords: Any
) -> Recording:
    with trace:
        return Recording(trace, function(*arguments, **keywords))


def without_labels(name: str, returned: Any) -> Recording:
    numbers = replace(returned, np.asarray, lambda x, _: labels.has_own_meaning(x))
    return record(_core.Trace(name, EAGER), lambda: numbers)


def conclude(
    recording: Recording, scope: Scope | None, out: Any, device: Any, plainly: Callable[[], Any]
) -> Any:
    """Runs what is left of a call. Where labels matter, the plain function's results take the place
    of the traced ones."""
    trace = recording.trace
    if not recording.is_one_program():
        if labelled := labels.labelled_in(trace):
            labels.warn_of_dropping(trace.name, labelled, labels.depth_of_caller())
        recording.keep_results()
        trace.finish()
        return deliver(recording, scope, out)
    if labels.matter(trace, recording.results):
        try:
            recording = without_labels(trace.name, plainly())
        except (TypeError, ValueError, LookupError):  # it was written for their numbers alone
            labels.warn_of_dropping(trace.name, labels.labelled_in(trace), labels.depth_of_caller())
    result = recording.run(out, device)
    if scope and trace.has_segments:
        scope.settle()
    return result


def deliver(recording: Recording, scope: Scope | None, out: Any) -> Any:
    """After the last of several segments: makes real all that the call leaves behind."""
    results = [scope.real(x) if scope else x._real(DELIVER) for x in recording.results]
    if scope:
        scope.settle()
    return recording.deliver(results, out)


def _is_signal_handler(frame: FrameType) -> bool:
    """Python hands one the frame that it interrupted."""
    for local in frame.f_locals.values():
        if any(each is frame.f_back for each in (local if type(local) is tuple else [local])):
            return True
    return False


def is_called_by(trace: Trace) -> bool:
    """Whether the fused call that asks comes from the function that is being traced. A signal
    handler, a task or a thread may only have started while that ran."""
    frame = sys._getframe(2)
    while frame.f_back and _core.is_our_frame(frame):  # as for a method
        frame = frame.f_back
    while frame.f_back and not _core.is_our_frame(frame):
        if _is_signal_handler(frame):
            return False
        frame = frame.f_back
    return trace.is_here and not trace.is_handing
