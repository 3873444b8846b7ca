"""One operation on arrays that are not traced, run as a fused function of one step."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gpunum import _core
from gpunum._numpy import views
from gpunum._session.recording import Recording, record
from gpunum._session.session import conclude, perform
from gpunum._trace import labels
from gpunum._trace.containers import map_leaves
from gpunum._trace.context import check_not_traced, lift
from gpunum._trace.kinds import EAGER, STEP

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._numpy.arguments import Arguments, Keywords


def _lifted(leaf: object) -> Any:
    return lift(leaf) if isinstance(leaf, _core.DeviceStorage) else leaf


def run(
    name: str,
    function: Callable[..., Any],
    *arguments: object,
    out: Any = None,
    **keywords: object,
) -> Any:
    """As one program."""

    def traced() -> Any:
        result = function(*map_leaves(_lifted, arguments), **map_leaves(_lifted, keywords))
        return result if out is None else views.broadcast_to(lift(result), out.shape)

    _core.check_out(out)
    recording = record(_core.Trace(name, EAGER), traced)
    _core.check_plain(labels.labelled_in(recording.trace))
    if labels.labelled_in(recording.trace):
        labels.warn_of_units(recording.trace, labels.depth_of_caller())
    return recording.run(out)


def run_in_segments(
    name: str,
    function: Callable[..., Any],
    arguments: Arguments,
    keywords: Keywords,
    target: object = None,
) -> Any:
    """For what needs numbers on its way, or writes to a part of `target`."""
    if isinstance(target, _core.DeviceStorage):
        check_not_traced(target)
    trace = _core.Trace(name, STEP)
    trace.may_write = target is not None
    returned: object = None
    lifted: list[Any] = []  # a write to a value is dropped with that value

    def record() -> object:
        nonlocal returned
        lifted.extend(map_leaves(_lifted, (arguments, keywords)))
        returned = function(*lifted[0], **lifted[1])
        return returned if target is None else None

    def finish(recording: Recording) -> object:
        _core.check_plain(labels.labelled_in(trace))
        result = conclude(recording, None, None, None, lambda: None)
        return result if target is None or returned is None else target

    return perform(trace, record, (), finish)
