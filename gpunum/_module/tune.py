"""Finds a kernel's fastest block size."""

from __future__ import annotations

import math
import operator
import statistics
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum import _core
from gpunum._copy import to_host, zeros
from gpunum._profile import profile
from gpunum._table import Tabular, format_seconds

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from numpy.typing import NDArray

    from gpunum._array.device_array import DeviceArray
    from gpunum._core import Extents
    from gpunum._module.parameters import Parameters

BLOCK_SIZES = (32, 64, 128, 256, 512, 1024)
MOST_THREADS = 1024
REPEATS = 5


class Row(NamedTuple):
    block: int
    seconds: float | None
    """The median time of the kernel alone; None if the size was left out."""
    note: str


class Tuning(Tabular):
    """What `Kernel.tune` found: `rows`, and the `best` number of threads in a block."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        self.best = min((row.seconds, row.block) for row in rows if row.seconds is not None)[1]

    def _cells(self) -> tuple[list[list[str]], str]:
        cells = [["block", "kernel time", ""]]
        for block, seconds, note in self.rows:
            notes = filter(None, ["best" * (block == self.best), note])
            cells.append([str(block), format_seconds(seconds or 0), ", ".join(notes)])
        return cells, ">><"


class Trial(NamedTuple):
    """One launch, which can be repeated without a trace."""

    launch: Callable[[tuple[Any, ...], Extents, int], int]
    parameters: Parameters
    arguments: tuple[Any, ...]
    threads: Extents
    variables: dict[str, DeviceArray]

    def _padded(self, array: Any, element_bytes: int, smallest: int) -> Any:
        """A flat copy, with room for the extra blocks or threads that another size may start."""
        blocks = math.prod(np.asarray(self.threads).ravel().tolist()) // smallest
        padding = (2 * blocks + MOST_THREADS) * max(element_bytes // array.itemsize, 1)
        if isinstance(array, _core.DeviceStorage):
            copy = zeros(array.size + padding, array.dtype, device=array.device)
            _core.copy_into(copy._view(0, array.shape, array.strides), array)
            return copy
        return np.concatenate([array.ravel(), np.zeros(padding, array.dtype)], dtype=array.dtype)

    def _copies(self, smallest: int) -> dict[int, Any]:
        """By the id of each array that the kernel may write."""
        copies = {}
        for parameter, argument in zip(self.parameters, self.arguments, strict=True):
            resident = isinstance(argument, _core.DeviceStorage)
            points = parameter.pointer or resident or isinstance(argument, np.ndarray)
            by_value = parameter.kind and not parameter.pointer
            if points and not (by_value or parameter.constant or argument is None):
                array = argument if resident else np.asarray(argument)
                copies[id(argument)] = self._padded(array, parameter.bytes, smallest)
        return copies

    def run(self, size: int, smallest: int) -> tuple[int, float, list[Any]]:
        """The block size that ran, the kernel's seconds, and all that it may have written."""
        copies = self._copies(smallest)
        saved = {name: to_host(variable) for name, variable in self.variables.items()}
        values = tuple(copies.get(id(each), each) for each in self.arguments)
        with profile() as report:
            size = self.launch(values, self.threads, size)
        outputs = [*copies.values(), *map(to_host, self.variables.values())]
        for name, variable in self.variables.items():
            _core.copy_into(variable, saved[name])
        return size, report.calls[-1].stages["kernel"], outputs


def _agree(a: NDArray[Any], b: NDArray[Any], rtol: float) -> bool:
    if a.dtype.names:
        return all(_agree(a[name], b[name], rtol) for name in a.dtype.names)
    if a.dtype.kind in "fc" and rtol:
        return bool(np.allclose(b, a, rtol=rtol, atol=0, equal_nan=True))
    return bool(np.array_equal(a, b, equal_nan=a.dtype.kind in "fc"))


def compare(trial: Trial, blocks: Sequence[int], rtol: float) -> Tuning:
    sizes = set(map(operator.index, blocks))
    if not sizes or not 1 <= min(sizes) <= max(sizes) <= MOST_THREADS:
        raise ValueError(f"blocks= takes sizes from 1 to {MOST_THREADS}, not {blocks!r}")
    if not rtol >= 0:
        raise ValueError(f"rtol must not be negative, and is {rtol!r}")
    smallest = min(*sizes, *BLOCK_SIZES)
    default, _, outputs = trial.run(0, smallest)
    expected = list(map(to_host, outputs))
    rows = []
    for size in sorted({default, *sizes}):
        try:
            _, _, outputs = trial.run(size, smallest)
        except ValueError as past_a_limit:
            rows.append(Row(size, None, str(past_a_limit).split(": ", 1)[-1].partition(". ")[0]))
            continue
        pairs = zip(expected, map(to_host, outputs), strict=True)
        if size == default or all(_agree(a, b, rtol) for a, b in pairs):
            seconds = statistics.median(trial.run(size, smallest)[1] for _ in range(REPEATS))
            rows.append(Row(size, seconds, "untuned" * (size == default)))
        else:
            rows.append(Row(size, None, "its output differs"))
    return Tuning(rows)
