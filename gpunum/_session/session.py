"""The life of a call: its trace opens, concludes or is abandoned, and is released."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from gpunum._options import in_force
from gpunum._session.call import Recording
from gpunum._session.ending import abandon

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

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
