"""The life of a call: its trace opens, concludes or is abandoned, and is released."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, TypeVar

from gpunum import _core
from gpunum._options import in_force
from gpunum._session.ending import abandon
from gpunum._session.recording import Recording, without_labels
from gpunum._trace import labels
from gpunum._trace.kinds import DELIVER

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import FrameType

    from gpunum._convert.scope import Scope
    from gpunum._core import Trace
    from gpunum._types import Device

T = TypeVar("T")


def perform(
    trace: Trace,
    function: Callable[..., object],
    arguments: Sequence[object],
    conclude: Callable[[Recording], T],
    device: Device | None = None,
    scope: Scope | None = None,
    has_out: bool = False,
) -> T | Any:
    """Records the function, and has `conclude` run what is left."""
    try:
        with trace:
            returned: Any = function(*arguments)
            is_usual = scope is None and trace.is_usual(returned)
            if not is_usual:
                returned = Recording(trace, returned, scope, has_out)
        if is_usual:
            return trace.run((returned,), None, device)[0]
        if scope:
            scope.restore()
        return conclude(returned)
    except BaseException as error:
        returned = None  # or it would be computed
        abandon(trace, scope, error)
        raise
    finally:
        if trace.bar is not None:
            trace.bar.close()
        trace.release()


def show_progress(trace: Trace) -> None:
    if in_force("progress"):
        from gpunum._progress import Count

        trace.bar = Count(trace.name)


def conclude(
    recording: Recording,
    scope: Scope | None,
    out: object,
    device: Device | None,
    plainly: Callable[[], Any],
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


def deliver(recording: Recording, scope: Scope | None, out: object) -> Any:
    """After the last of several segments: materialises all that the call leaves behind."""
    results = [scope.real(x) if scope else x._materialise(DELIVER) for x in recording.results]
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
