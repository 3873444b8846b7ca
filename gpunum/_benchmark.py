"""Times a function honestly: the first call apart, and the warm ones with their spread."""

from __future__ import annotations

from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum._profile import Profile, profile
from gpunum._table import Tabular, format_seconds

if TYPE_CHECKING:
    from collections.abc import Callable

WARM_UP_SECONDS = 0.05  # long enough for a GPU to raise its clocks
TIMED_SECONDS = 0.5
FEWEST_CALLS = 5
MOST_CALLS = 10_000


class Benchmark(Tabular):
    """What `benchmark` measured, in seconds. It prints as a table."""

    def __init__(self, first: float, times: list[float], stages: Profile) -> None:
        self.first = first
        self.times = times
        self.minimum = min(times)
        low, median, high = np.percentile(times, [25, 50, 75]).tolist()
        self.median: float = median
        self.spread: float = high - low
        """The width of the middle half of the times."""
        self.profile = stages
        """Of one more warm call."""

    def _cells(self) -> tuple[list[list[str]], str]:
        (heading, *stages), alignment = self.profile._cells()
        figures = {
            "first call": self.first,
            f"median of {len(self.times)}": self.median,
            "minimum": self.minimum,
            "spread": self.spread,
        }
        rows = [[name, "", format_seconds(each), "", "", ""] for name, each in figures.items()]
        return [heading, *rows, *stages], alignment


def benchmark(fn: Callable[..., object], /, *args: Any, **kwargs: Any) -> Benchmark:
    """Call `fn(*args, **kwargs)` once, warm it up, and then time it for about half a second.

    The result has `first`, `median`, `minimum`, `spread`, `times` and `profile`. Every call gets
    the same arguments. Another library's GPU work counts only if `fn` waits for it.

    >>> timing = gn.benchmark(gn.sum, np.ones(1000), device="cpu")
    >>> timing.minimum <= timing.median, timing.profile.calls[0].reason
    (True, 'it was asked for')
    """

    def repeat(seconds: float, fewest: int) -> list[float]:
        times: list[float] = []
        deadline = perf_counter() + seconds
        while len(times) < fewest or (perf_counter() < deadline and len(times) < MOST_CALLS):
            start = perf_counter()
            result = fn(*args, **kwargs)
            times.append(perf_counter() - start)
            del result  # freeing it is not the call's work
        return times

    (first,) = repeat(0, 1)
    repeat(WARM_UP_SECONDS, 1)
    times = repeat(TIMED_SECONDS, FEWEST_CALLS)
    with profile() as stages:  # apart from the timed calls, which it would slow
        fn(*args, **kwargs)
    return Benchmark(first, times, stages)
