"""An observer is shown each of a call's segments, which then waits until its numbers are needed."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from gpunum._options import in_force

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._core import Program, Trace

Step = tuple[Any, ...]
"""As csrc/trace/launch.h describes it."""


def show_progress(trace: Trace) -> None:
    if in_force("progress"):
        from gpunum._progress import Count

        trace.bar = Count(trace.name)


class Plan:
    """For `explain`."""

    def __init__(self) -> None:
        self.programs: Counter[Program] = Counter()
        self.last: Step | None = None
        self.undo: list[Callable[[], object]] = []

    def close(self) -> None:
        while self.undo:
            self.undo.pop()()

    def take(self, trace: Trace, step: Step) -> None:
        self.programs[step[0]] += 1
        self.last = step
