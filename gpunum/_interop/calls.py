"""A library's step as a node of the graph. csrc/session/call.c has it done when its turn comes."""

from __future__ import annotations

import time
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpunum import _machine
from gpunum._interop import cupy_link, report
from gpunum._ir.nodes import Call, DType, Transform
from gpunum._lines import Line, users_line

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._core import DeviceStorage, Trace, Value
    from gpunum._ir.index_maps import Shape

SWEEPS = 4  # over its arrays, that a step is taken to make


class Work(NamedTuple):
    what: str
    line: Line
    dtype: DType
    function: Callable[..., Any]
    """It takes CuPy or NumPy, arrays of theirs and the options, and does not raise in NumPy."""
    options: tuple[object, ...]

    def __repr__(self) -> str:
        return self.what

    def by_cupy(
        self, gpu: int, stream: int, arrays: tuple[DeviceStorage, ...], failure: Exception | None
    ) -> tuple[object, int]:
        """The result and its address. The failure is cuFFT's."""
        if failure and not _machine.has_cupy():
            raise failure

        def work(*given: Any) -> tuple[object, int]:
            found = self.function(cupy_link.module(), *given, *self.options)
            found = cupy_link.apart(found, self.dtype, given)
            return found, found.data.ptr

        return cupy_link.call(gpu, stream, work, arrays)

    def note(self, trace: Trace, library: str, seconds: float) -> None:
        report.record(trace, self.what, library, seconds, self.line)

    def by_numpy(
        self,
        trace: Trace,
        arrays: tuple[NDArray[Any], ...],
        failure: Exception | None,
        fetched: int,
    ) -> NDArray[Any]:
        tally, started = report.announce(trace, self.what, line=self.line), time.perf_counter()
        with np.errstate(all="ignore"):  # as in the fused steps around it
            found = np.ascontiguousarray(self.function(np, *arrays, *self.options), self.dtype)
        advice = f"The GPU's library could not do it: {failure}." if failure else ""
        seconds = time.perf_counter() - started
        report.account(trace, self.what, tally, fetched, seconds, advice, self.line)
        return found


@lru_cache(maxsize=256)
def _call(seconds: float, cufft: Transform | None, orders: tuple[Shape, ...], *work: Any) -> Call:
    """A loop's rounds get the very same, which is then quick to find in the record."""
    return Call(Work(*work), seconds, cufft, orders)


class Step(NamedTuple):
    """One of the user's, on its way to a library."""

    trace: Trace
    what: str
    seconds: float

    def record(
        self,
        function: Callable[..., Any],
        operands: tuple[Value, ...],
        options: tuple[object, ...],
        dtype: DType,
        shape: Shape,
        cufft: Transform | None = None,
    ) -> Value:
        trace, what, seconds = self
        orders = () if cufft else tuple(each._order for each in operands)
        op = _call(seconds, cufft, orders, what, users_line(), dtype, function, options)
        return trace.add(op, dtype, shape, operands, None, False, SWEEPS, True)
