"""One operation on arrays that are not traced, run as a fused function of one step."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gpunum import _core
from gpunum._numpy import views
from gpunum._session.call import Recording, conclude, record
from gpunum._session.ending import abandon, release
from gpunum._trace import labels
from gpunum._trace.containers import map_leaves
from gpunum._trace.context import EAGER, check_not_traced, lift

if TYPE_CHECKING:
    from collections.abc import Callable


def _lifted(leaf: Any) -> Any:
    return lift(leaf) if isinstance(leaf, _core.DeviceStorage) else leaf


def run(
    name: str, function: Callable[..., Any], *arguments: Any, out: Any = None, **keywords: Any
) -> Any:
    """As one program."""

    def traced() -> Any:
        result = function(*map_leaves(_lifted, arguments), **map_leaves(_lifted, keywords))
        return result if out is None else views.broadcast_to(lift(result), out.shape)

    _core.check_out(out)
    recording = record(_core.Trace(name, False, EAGER), traced)
    _core.check_plain(labels.labelled_in(recording.trace))
    if labels.labelled_in(recording.trace):
        labels.warn_of_units(recording.trace, labels.depth_of_caller())
    return recording.run(out)


def run_in_segments(
    name: str, function: Callable[..., Any], arguments: Any, keywords: Any, target: Any = None
) -> Any:
    """For what needs numbers on its way, or writes to a part of `target`."""
    if isinstance(target, _core.DeviceStorage):
        check_not_traced(target)
    trace = _core.Trace(name, False, 0, None, False)
    trace.is_one_step, trace.may_write = True, target is not None

    def run() -> Any:
        with trace:
            given, named = map_leaves(_lifted, (arguments, keywords))
            returned = function(*given, **named)
            recording = Recording(trace, returned if target is None else None)
        _core.check_plain(labels.labelled_in(trace))
        result = conclude(recording, None, None, None, lambda: None)
        return result if target is None or returned is None else target

    try:
        result = run()
    except BaseException as error:
        abandon(trace, None, error)
        raise
    release(trace)
    return result
