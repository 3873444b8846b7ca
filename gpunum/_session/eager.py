"""One operation on arrays that are not traced, run as a fused function of one step."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gpunum import _core
from gpunum._numpy import views
from gpunum._session.recording import record
from gpunum._session.session import conclude, perform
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
    return record(_core.Trace(name, EAGER), traced).run(out)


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
    has_result = False
    lifted: list[Any] = []  # a write to a value is dropped with that value

    def record() -> object:
        nonlocal has_result
        lifted.extend(map_leaves(_lifted, (arguments, keywords)))
        returned = function(*lifted[0], **lifted[1])
        has_result = returned is not None
        return returned if target is None else None

    result = perform(trace, record, conclude)
    return result if target is None or not has_result else target
