"""Where the time of each call goes."""

from __future__ import annotations

from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from gpunum import _core
from gpunum._table import format_seconds, format_table

if TYPE_CHECKING:
    from collections.abc import Iterator

STAGES = ("compile", "allocate", "upload", "kernel", "download")


class Call(NamedTuple):
    """One finished call."""

    name: str
    device: str
    seconds: float
    bytes: int
    """Of the operands and results; for a call that copies or makes an array, of that array."""
    stages: dict[str, float]
    """Seconds in each stage. Stages overlap, so they may add up to more than `seconds`."""


class Profile:
    """The calls that finished inside a `profile` block. It prints as a table."""

    def __init__(self) -> None:
        self.calls: list[Call] = []

    def __repr__(self) -> str:
        rows = [["call", "device", "time", "GB/s", *STAGES]]
        for call in self.calls:
            rate = f"{call.bytes / call.seconds / 1e9:.1f}"
            stages = map(format_seconds, call.stages.values())
            rows.append([call.name, call.device, format_seconds(call.seconds), rate, *stages])
        return format_table(rows, text_columns=2)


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

    def record(
        name: str, device: str, seconds: float, size: int, stages: tuple[float, ...]
    ) -> None:
        report.calls.append(
            Call(name, device, seconds, size, dict(zip(STAGES, stages, strict=True)))
        )
        if enclosing is not None:
            enclosing(name, device, seconds, size, stages)

    token = _core.recorder.set(record)
    try:
        yield report
    finally:
        _core.recorder.reset(token)
