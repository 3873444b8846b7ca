"""Where the time of each call goes."""

from __future__ import annotations

from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from gpunum import _core
from gpunum._limits import limits
from gpunum._table import Tabular, format_seconds

if TYPE_CHECKING:
    from collections.abc import Iterator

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


class Profile(Tabular):
    """The calls that finished inside a `profile` block. It prints as a table."""

    def __init__(self) -> None:
        self.calls: list[Call] = []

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
def profile() -> Iterator[Profile]:
    """Record every call that this thread or asyncio task makes inside a `with` block.

    >>> with gn.profile() as p:
    ...     total = gn.sum(np.ones(1000), device="cpu")
    >>> p.calls[0].name, p.calls[0].device, p.calls[0].bytes
    ('sum', 'cpu', 8008)
    """
    report = Profile()
    enclosing = _core.recorder.get(None)

    def record(*figures: Any) -> None:
        report.calls.append(_call_of(*figures))
        if enclosing is not None:
            enclosing(*figures)

    token = _core.recorder.set(record)
    try:
        yield report
    finally:
        _core.recorder.reset(token)
