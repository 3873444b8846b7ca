"""Gives each moment of a run to one of the user's lines, and to one place where it was spent.

What gpunum runs or hands over is timed. The time in between is shared out by sampling the stack.
"""

from __future__ import annotations

import bisect
import linecache
import sys
import threading
import time
from collections import Counter
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gpunum import _core
from gpunum._core import C
from gpunum._lines import Line, is_library, users_line
from gpunum._table import format_seconds

if TYPE_CHECKING:
    from types import FrameType

    from gpunum._core import Trace

HEADING = ["time", "share", "where", "line", "source", "why", "what to do"]
ALIGNMENT = ">><<<<<"
MOST_ROWS = 20
LONGEST_SOURCE = 50
SAMPLING_SECONDS = 0.002
_COMPILING = (
    "gpunum._compile",
    "gpunum._convert.syntax",
    "gpunum._convert.source",
    "gpunum._loops.variants",
)
SLOW_LOOPS = {
    C.GNTR_ELEMENT_LOOP: ("a loop over single elements", "Write it with slices or whole arrays."),
    C.GNTR_CHANGING_SHAPES: (
        "a loop whose shapes change with every round",
        "Keep the shapes fixed, as a mask does.",
    ),
    C.GNTR_UNLIKE_ROUNDS: (
        "a loop whose rounds differ, so that each would be compiled anew",
        "Take the same steps, on the same shapes, in every round.",
    ),
    C.GNTR_TINY_ARRAYS: (
        "a loop over tiny arrays",
        "Do many such problems at once, along a new axis.",
    ),
    C.GNTR_SMALL_SEGMENTS: (
        "a loop of brief steps on small arrays",
        "Do many such problems at once, along a new axis.",
    ),
    C.GNTR_RAISING_ERRSTATE: (
        "work under an np.errstate that raises or calls",
        "Test the results with np.isfinite instead.",
    ),
}
"""Why a loop is left to NumPy, and what to do."""

current: ContextVar[tuple[Timeline, ...]] = ContextVar("gpunum.timelines", default=())


class Cause(NamedTuple):
    line: Line | None
    where: str
    why: str = ""
    advice: str = ""


_COMPILED = Cause(None, "compiling", "its first run", "Nothing: kernels are cached on disk.")
_PREPARED = Cause(None, "compiling", "converting and scheduling, once in a process")
_COPIED = Cause(
    None,
    "copies",
    "arrays cross to or from the GPU",
    "Keep them in one fused call, or in DeviceArrays.",
)
_RECORDED = Cause(None, "Python", "recording steps", "Take fewer steps, on larger arrays.")


def _is_compiling(frame: FrameType | None) -> bool:
    while frame and (_core.is_our_frame(frame) or is_library(frame.f_code.co_filename)):
        if str(frame.f_globals.get("__name__")).startswith(_COMPILING):
            return True
        frame = frame.f_back
    return False


class Timeline:
    def __init__(self) -> None:
        self.traces: list[Trace] = []
        """Those that are being recorded, the innermost last."""
        self.has_lines = False
        self.remarks: dict[Line, tuple[str, str]] = {}
        """What is said of a line that has no time of its own: why, and what to do."""
        self._seconds: dict[Cause, float] = Counter()  # type: ignore[assignment]
        self._weights: dict[Line, float] = {}
        self._starts: list[float] = []
        self._totals = [0.0]
        self._samples: list[tuple[float, float, Cause]] = []
        self._thread = threading.get_ident()
        self._has_ended = threading.Event()
        self._sampler: threading.Thread | None = None
        self._ended: float | None = None
        self.begin()

    def begin(self) -> None:
        self._began = time.perf_counter()

    def watch(self, trace: Trace) -> None:
        """Until the caller takes it off `traces`, or this ends."""
        trace.weights = trace.weights or {}
        self.traces.append(trace)
        self.has_lines = True
        if self._sampler is None:
            self._sampler = threading.Thread(
                target=self._sample, name="gpunum's report", daemon=True
            )
            self._sampler.start()

    def end(self) -> None:
        self._ended = time.perf_counter()
        self._has_ended.set()
        if self._sampler:
            self._sampler.join()
        for trace in self.traces if not current.get() else ():
            trace.weights = None
        self.traces = []

    def _cause_of(self, frame: FrameType) -> Cause:
        line, traces = users_line(frame), self.traces[-1:]
        if _is_compiling(frame):
            return _PREPARED._replace(line=line)
        if not traces or not traces[0].is_open:
            return Cause(line, "Python", "outside fused calls" * (not traces))
        is_own = frame.f_code.co_filename == line.file  # it may be running unconverted
        if is_own and (refusal := traces[0].refusal):
            where = "NumPy" if traces[0].is_direct else "Python"
            return Cause(line, where, refusal.what, refusal.advice)
        if traces[0].is_handing and not (is_own and traces[0].is_direct):
            return Cause(line, "Python", "other code" * (not is_own))
        if traces[0].is_direct:
            return Cause(line, "NumPy", *SLOW_LOOPS[traces[0].slowness])
        is_recorded = line[:2] in {each[:2] for each in self._weights}
        return _RECORDED._replace(line=line) if is_recorded else Cause(line, "Python")

    def _sample(self) -> None:
        before = time.perf_counter()
        while not self._has_ended.wait(SAMPLING_SECONDS):
            frame, now = sys._current_frames().get(self._thread), time.perf_counter()
            if frame:
                self._samples.append((before, now, self._cause_of(frame)))
            frame, before = None, now

    def _claim(self, seconds: float) -> float:
        """The part of the last so many seconds that nothing has had yet."""
        now = time.perf_counter()
        start = max(now - seconds, self._began)
        first = bisect.bisect_left(self._starts, start)
        if first:  # events are noted a moment late, so one may seem to start within its own part
            start = max(
                start, self._starts[first - 1] + self._totals[first] - self._totals[first - 1]
            )
        own = max(now - start - (self._totals[-1] - self._totals[first]), 0)
        self._starts[first:], self._totals[first + 1 :] = [start], [self._totals[-1] + own]
        return own

    def add_step(self, seconds: float, cause: Cause) -> None:
        self._seconds[cause] += self._claim(seconds)

    def add_call(
        self, name: str, device: str, seconds: float, stages: dict[str, float], reason: str
    ) -> None:
        """A segment's time goes to the lines that recorded it, by their work."""
        line = users_line()
        is_segment = bool(self.traces) and self.traces[-1].name == name
        if is_segment and (weights := self.traces[-1].take_weights()):
            for timeline in current.get():
                timeline._weights = {Line(*site): weight for site, weight in weights.items()}
        is_spread = self._weights and (is_segment or is_library(line.file))
        shares = self._weights if is_spread else {line: 1.0}
        copying = stages["upload"] + stages["download"]
        running = max(stages["kernel"], seconds - stages["compile"] - copying)
        is_copy = copying and not stages["kernel"]
        parts = {
            _COMPILED: stages["compile"],
            _COPIED: copying + running * bool(is_copy),
            Cause(None, "cores" if device == "cpu" else "GPU", reason): running * (not is_copy),
        }
        scale = self._claim(seconds) / (sum(parts.values()) * sum(shares.values()) or 1)
        for cause, part in parts.items():
            for each, share in shares.items() if part else ():
                self._seconds[cause._replace(line=each)] += scale * part * share

    def _claimed_before(self, moment: float) -> float:
        place = bisect.bisect_right(self._starts, moment)
        if not place:
            return 0.0
        return min(self._totals[place], self._totals[place - 1] + moment - self._starts[place - 1])

    def ranked(self) -> list[tuple[Cause, float]]:
        """The seconds add up to the wall time."""
        found: dict[Cause, float] = Counter()  # type: ignore[assignment]
        sampled = (
            (cause, end - start - (self._claimed_before(end) - self._claimed_before(start)))
            for start, end, cause in list(self._samples)
            if end <= (self._ended or end)
        )
        for cause, seconds in (*self._seconds.items(), *sampled):
            line = cause.line and Line(*cause.line[:2])
            found[cause._replace(line=line)] += seconds
        wall = (self._ended or time.perf_counter()) - self._began
        found[Cause(None, "Python")] += wall - sum(found.values())
        totals: dict[tuple[Line | None, str], tuple[Cause, float]] = {}
        for cause, seconds in sorted(found.items(), key=lambda pair: -pair[1]):
            chief, before = totals.get(cause[:2], (cause, 0.0))
            totals[cause[:2]] = chief, before + seconds
        return sorted((x for x in totals.values() if x[1] > 0), key=lambda pair: -pair[1])

    def cells(self) -> list[list[str]]:
        ranked = self.ranked()
        wall = sum(seconds for _, seconds in ranked)
        listed = [pair for pair in ranked[:MOST_ROWS] if pair[0].line and pair[1] >= wall / 200]
        rest = wall - sum(seconds for _, seconds in listed)

        def row(seconds: float, *others: str) -> list[str]:
            return [
                format_seconds(seconds),
                f"{seconds / wall:.0%}",
                *others,
                *[""] * (5 - len(others)),
            ]

        rows = [row(t, x.where, *_place_and_source(x.line), x.why, x.advice) for x, t in listed]
        rows += [
            ["-", "-", "no kernel", *_place_and_source(x), *said]
            for x, said in self.remarks.items()
        ]
        return [HEADING, *rows, row(max(rest, 0), "", "the rest"), row(wall, "", "in all")]


def _place_and_source(line: Line | None) -> tuple[str, str]:
    assert line
    source = " ".join(linecache.getline(line.file, line.number).split())
    source = source if len(source) <= LONGEST_SOURCE else f"{source[: LONGEST_SOURCE - 3]}..."
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    cell = shell and shell.compile.format_code_name(line.file)
    name = cell[1] if cell else Path(line.file).name
    if cell and name == f"In[{shell.execution_count}]":  # type: ignore[union-attr]
        name = "this cell"
    return f"{name}:{line.number}", "".join(x if x.isprintable() else "?" for x in source)
