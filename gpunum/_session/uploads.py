"""Warns of a function that sends the same arrays to a GPU in call after call."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpunum._core import C
from gpunum._interop import report
from gpunum._lines import users_line

if TYPE_CHECKING:
    from gpunum._core import Trace

FEWEST_CALLS = 3


def _sizes_by_address(things: object) -> dict[int, int]:
    each = things if isinstance(things, tuple | list) else [things]
    return {x.__array_interface__["data"][0]: x.nbytes for x in each[:64] if type(x) is np.ndarray}


class Uploads:
    """Those of one function."""

    def __init__(self) -> None:
        self._before: set[int] = set()
        self._calls = 0
        self._lost = 0.0
        self._has_warned = False

    def note(self, trace: Trace, result: object) -> None:
        """After a call that ran on a GPU."""
        if self._has_warned or trace.resident_on != C.GN_AUTO:
            return
        used = _sizes_by_address([each.given for each in trace.homes])
        lost = (
            sum(size for address, size in used.items() if address in self._before)
            / report.COPY_RATE
        )
        self._before = {*used, *_sizes_by_address(result)}
        self._calls, self._lost = (
            (self._calls + 1, self._lost + lost)
            if lost > trace.seconds / 4 or (lost and not report.LONG)
            else (0, 0.0)
        )
        if self._calls >= FEWEST_CALLS and self._lost >= report.LONG:
            self._has_warned = True
            report.warn(
                users_line(),
                f"{trace.name} uploads the same arrays in call after call. Put @gn.fuse on the "
                "function that has the loop, run the script with `python -m gpunum run`, or pass "
                "gn.to_device of them.",
            )
