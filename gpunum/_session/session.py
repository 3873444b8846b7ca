"""The life of a call: its trace opens, concludes or is abandoned, and is released."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from gpunum import _timeline
from gpunum._options import in_force
from gpunum._session.ending import abandon, settle_unnoted
from gpunum._session.undo import undo
from gpunum._trace.kinds import CALL, EXPLAIN

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._core import Trace, Value

T = TypeVar("T")
Box = list[Any]
"""Holds what a function returned, so that C can put real arrays in its place."""


def perform(
    trace: Trace,
    record: Callable[[], object],
    conclude: Callable[[Trace, Box, Any], T],
    look: Callable[[Box], object] | None = None,
) -> T:
    """`conclude` runs what is left. It is also given the values that are still to be computed, or
    what `look` has made of the box while the trace was open."""
    try:
        with trace:
            box = [record()]
            found = look(box) if look else trace.leftovers(box)
        return conclude(trace, box, found)
    except BaseException as error:
        box = found = []  # or they would be computed
        abandon(trace, error)
        raise
    finally:
        box = found = []
        if trace.bar is not None:
            trace.bar.close()
        for timeline in _timeline.current.get() if trace.is_profiled else ():
            timeline.traces[:] = [each for each in timeline.traces if each is not trace]
        if trace.mode == EXPLAIN:
            undo(trace)
        trace.release()
        if not trace.is_converted and trace.mode == CALL:
            settle_unnoted(trace)


def show_progress(trace: Trace) -> None:
    if in_force("progress"):
        from gpunum._progress import Count

        trace.bar = Count(trace.name)


def watch(trace: Trace) -> None:
    for timeline in _timeline.current.get() if trace.is_profiled else ():
        timeline.watch(trace)


def finish(trace: Trace, pending: tuple[Value, ...]) -> None:
    """Runs the last of several segments."""
    for value in pending:
        value._is_wanted = True
    trace.finish()


def conclude(trace: Trace, box: Box, pending: tuple[Value, ...]) -> Any:
    if pending and trace.is_only(pending, True):
        trace.run(pending, None, trace.device)
    elif not trace.is_idle:
        finish(trace, pending)
    trace.settle(box, False, len(pending))
    return box[0]
