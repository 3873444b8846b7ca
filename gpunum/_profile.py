"""Where the time of each call goes."""

from __future__ import annotations

import textwrap
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from gpunum import _core, _timeline
from gpunum._limits import limits
from gpunum._table import Tabular, format_seconds, format_table, html_table

if TYPE_CHECKING:
    from collections.abc import Iterator

R = TypeVar("R", bound="Report")
STAGES = ("compile", "allocate", "upload", "kernel", "download")
HEADING = ["call", "device", "time", "GB/s", "of limit", "why there"]
ALIGNMENT = "<<>>><"


class _Totals(NamedTuple):
    name: str
    device: str
    seconds: float
    bytes: int
    """Of the operands and results; for a call that copies or makes an array, of that array."""
    stages: dict[str, float]
    """Seconds in each stage. Stages overlap, so they may add up to more than `seconds`."""


class Call(_Totals):
    """One finished call."""

    reason: str
    """Why it ran on its device."""
    _stage_bytes: dict[str, int]


def _rate_cells(size: int, seconds: float, limit: float | None) -> list[str]:
    rate = size / seconds if seconds else 0
    share = f"{rate / limit:.0%}" if rate and limit else ""
    return [format_seconds(seconds), f"{rate / 1e9:.1f}" if rate else "", share]


def _rows_of(calls: list[Call]) -> Iterator[list[str]]:
    """For calls of one name, device and reason: their sum, and then that of each stage."""
    first = calls[0]
    name = first.name if len(calls) == 1 else f"{first.name} ({len(calls)} calls)"
    total = _rate_cells(sum(call.bytes for call in calls), sum(c.seconds for c in calls), None)
    yield [name, first.device, *total, first.reason]
    for stage in STAGES:
        if seconds := sum(call.stages[stage] for call in calls):
            size = sum(call._stage_bytes.get(stage, 0) for call in calls)
            yield [
                f"  {stage}",
                "",
                *_rate_cells(size, seconds, limits(first.device).get(stage)),
                "",
            ]


def _format_lines(rows: list[list[str]]) -> str:
    """A terminal is too narrow for the last two columns, so they go underneath."""
    lines = format_table([row[:-2] for row in rows], _timeline.ALIGNMENT[:-2]).splitlines()
    indent = " " * lines[0].index("line")
    for place, (*_, why, advice) in enumerate(rows[1:], 2):
        if why:
            note = textwrap.wrap(f"({why}) {advice}", 100 - len(indent))
            lines[place] += "".join(f"\n{indent}{each}" for each in note)
    return "\n".join(lines)


class Report(Tabular):
    """The user's lines, ranked by time."""

    def __init__(self) -> None:
        self._timeline = _timeline.Timeline()

    def _cells(self) -> tuple[list[list[str]], str]:
        return self._timeline.cells(), _timeline.ALIGNMENT

    def __repr__(self) -> str:
        return _format_lines(self._timeline.cells())

    def _add(self, call: Call) -> None:
        """It keeps no call, since a script may make millions."""


class Profile(Report):
    """The calls that finished inside a `profile` block. It prints as a table, after one of the
    user's lines if a function was fused."""

    _stored_lines: list[list[str]] | None = None

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []

    def _add(self, call: Call) -> None:
        self.calls.append(call)

    def _lines(self) -> list[list[str]] | None:
        timeline = vars(self).get("_timeline")  # one that was pickled has none
        return timeline.cells() if timeline and timeline.has_lines else self._stored_lines

    def __getstate__(self) -> dict[str, Any]:
        return {"calls": self.calls, "_stored_lines": self._lines()}

    def __repr__(self) -> str:
        lines = self._lines()
        return (f"{_format_lines(lines)}\n\n" if lines else "") + format_table(*self._cells())

    def _repr_html_(self) -> str:
        lines = self._lines()
        return html_table(*self._cells(), html_table(lines, _timeline.ALIGNMENT) if lines else "")

    def _cells(self) -> tuple[list[list[str]], str]:
        alike: dict[tuple[str, ...], list[Call]] = {}
        for call in self.calls:
            alike.setdefault((call.name, call.device, call.reason), []).append(call)
        return [HEADING, *(row for calls in alike.values() for row in _rows_of(calls))], ALIGNMENT


def _call_of(
    name: str,
    device: str,
    seconds: float,
    size: int,
    stages: tuple[float, ...],
    reason: str,
    uploaded: int,
    downloaded: int,
) -> Call:
    call = Call(name, device, seconds, size, dict(zip(STAGES, stages, strict=True)))
    call.reason = reason
    call._stage_bytes = {"upload": uploaded, "kernel": size, "download": downloaded}
    return call


@contextmanager
def recording_into(report: R) -> Iterator[R]:
    enclosing, timeline = _core.recorder.get(None), report._timeline

    def record(*figures: Any) -> None:
        """After C's figures may come the cause of a step that was handed over."""
        call = _call_of(*figures[:8])
        report._add(call)
        if figures[8:]:
            timeline.add_step(call.seconds, figures[8])
        else:
            timeline.add_call(call.name, call.device, call.seconds, call.stages, call.reason)
        if enclosing is not None:
            enclosing(*figures)

    if around := _core.hooks.around():  # the block is in a fused function, a script or a cell
        around.wait()
        timeline.begin()
        timeline.watch(around)
    tokens = _core.recorder.set(record), _timeline.current.set((*_timeline.current.get(), timeline))
    try:
        yield report
        if around and around.is_open:
            around.wait()
    finally:
        _core.recorder.reset(tokens[0])
        _timeline.current.reset(tokens[1])
        timeline.end()


def profile() -> AbstractContextManager[Profile]:
    """Record every call that this thread or asyncio task makes inside a `with` block.

    >>> with gn.profile() as p:
    ...     total = gn.sum(np.ones(1000), device="cpu")
    >>> p.calls[0].name, p.calls[0].device, p.calls[0].bytes
    ('sum', 'cpu', 8008)
    """
    return recording_into(Profile())
