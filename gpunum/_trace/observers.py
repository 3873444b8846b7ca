"""Observers take a call's segments as they are recorded, and choose when to launch them."""

from __future__ import annotations

from collections import Counter, deque
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._core import Program, Trace
    from gpunum._progress import Count

Step = tuple[Any, ...]
"""As csrc/trace/launch.h describes it."""

LOOK_AHEAD = 1024  # segments whose work "auto" sees before it places the first


class Observer:
    """It launches each at once, and shows their number if the call is to have a bar."""

    def __init__(self, name: str, shows_progress: bool) -> None:
        self._bar: Count | None = None
        if shows_progress:
            from gpunum._progress import Count

            self._bar = Count(name)

    def launch(
        self, trace: Trace, step: Step, given: tuple[Any, ...] | None = None, times: int = 1
    ) -> None:
        for count in [1] * times if self._bar else [times]:
            trace.launch(step, given, count)
            if self._bar:
                self._bar.advance()

    def take(self, trace: Trace, step: Step) -> None:
        self.launch(trace, step)

    def catch_up(self, trace: Trace) -> None:
        pass

    def close(self) -> None:
        if self._bar:
            self._bar.close()


class Queue(Observer):
    """It puts them off until numbers are needed."""

    def __init__(self, name: str, shows_progress: bool) -> None:
        super().__init__(name, shows_progress)
        self._waiting: deque[Step] = deque()

    def take(self, trace: Trace, step: Step) -> None:
        trace.count_in(step)
        self._waiting.append(step)

    def catch_up(self, trace: Trace) -> None:
        while self._waiting:
            self.launch(trace, self._waiting.popleft())


class Plan(Queue):
    """For `explain`."""

    def __init__(self, name: str) -> None:
        super().__init__(name, shows_progress=False)
        self.programs: Counter[Program] = Counter()
        self.last: Step | None = None
        self.undo: list[Callable[[], object]] = []

    def close(self) -> None:
        while self.undo:
            self.undo.pop()()

    def take(self, trace: Trace, step: Step) -> None:
        super().take(trace, step)
        self.programs[step[0]] += 1
        self.last = step
