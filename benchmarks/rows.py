"""The table's rows: a job, where its data starts and ends, and the target that gpunum must meet."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import formulas
import integrals
import jobs
import kernels

if TYPE_CHECKING:
    from collections.abc import Callable

    from libraries import Library


class Route(enum.Enum):
    RESIDENT = enum.auto()
    UPLOAD = enum.auto()
    DOWNLOAD = enum.auto()
    THROUGH_GPU = enum.auto()
    SELF_SERVED = enum.auto()  # the job makes its own copies
    CPU = enum.auto()

    @property
    def heading(self) -> str:
        headings = {Route.RESIDENT: "Data on the GPU", Route.CPU: "On the CPU"}
        return headings.get(self, "Host data, through the GPU")


READ_LIMIT = "the read limit"
BEST_PEER = "the best peer"
DEADLINES = {"30 ms": 30e-3, "10 ms": 10e-3}


@dataclass(frozen=True)
class Row:
    job: jobs.Job
    route: Route
    factor: float
    rival: str
    """gpunum must be `factor` times as fast as this library, or as one of the above."""

    def prepare(self, library: Library) -> Callable[[], Any] | None:
        """The call to time, with all set-up done; None if the library cannot do the job."""
        function = self.job.way_of(library)
        operands = self.job.operands()
        if function is None:
            return None
        if self.route is Route.UPLOAD:
            return partial(library.put, *operands)
        if self.route is Route.SELF_SERVED:
            return partial(function, *operands)
        if self.route is Route.THROUGH_GPU:
            if library.name == "gpunum":
                return partial(function, *operands, device="cuda")
            return lambda: library.get(function(*map(library.put, operands)))
        placed = [library.put(operand) for operand in operands]
        if self.route is Route.DOWNLOAD:
            if library.name == "jax":
                # JAX keeps an array's host copy, so each download needs a new array.
                return lambda: library.get(placed[0].copy())
            return partial(library.get, *placed)
        if self.route is Route.CPU and library.name == "gpunum":
            return partial(function, *placed, device="cpu")
        return partial(function, *placed)


def _copy(name: str) -> jobs.Job:
    return jobs.Job(name, lambda: (jobs.numbers("float32"),), lambda library: library.put)


SQUARE = (1 << 14, 1 << 14)
MEMORY_BOUND = [
    *map(jobs.reduction, ["sum", "min", "argmin", "var"]),
    *(jobs.axis_sum(shape, axis) for shape in [SQUARE, (1 << 26, 4)] for axis in (0, 1)),
    *(jobs.matvec(shape, "float32") for shape in [SQUARE, (1 << 24, 16), (16, 1 << 24)]),
]
ROWS = [
    *(Row(job, Route.RESIDENT, 0.75, READ_LIMIT) for job in MEMORY_BOUND),
    Row(jobs.matvec(SQUARE, "int32"), Route.RESIDENT, 8, "cupy"),
    Row(jobs.polyval(32), Route.RESIDENT, 1 / 1.15, "torch"),
    Row(formulas.WAVE, Route.RESIDENT, 1 / 1.1, "torch"),
    *(
        Row(formulas.relaxation(n, fastmath), Route.RESIDENT, 1 if fastmath else 0.5, BEST_PEER)
        for n in (200, 8192)
        for fastmath in (True, False)
    ),
    *(
        Row(formulas.stencil(step), Route.RESIDENT, 1, "jax")
        for step in (formulas.shrinking, formulas.periodic)
    ),
    Row(formulas.DENSITY, Route.RESIDENT, 1, BEST_PEER),
    Row(kernels.LAUNCH, Route.RESIDENT, 1, "cupy"),
    Row(kernels.LOAD, Route.RESIDENT, 1, "10 ms"),
    Row(_copy("to_device"), Route.UPLOAD, 3, BEST_PEER),
    Row(_copy("to_host"), Route.DOWNLOAD, 5, BEST_PEER),
    Row(jobs.reduction("min"), Route.THROUGH_GPU, 3, BEST_PEER),
    Row(jobs.polyval(32), Route.THROUGH_GPU, 5, BEST_PEER),
    Row(formulas.WAVE, Route.THROUGH_GPU, 7, BEST_PEER),
    Row(kernels.IN_AND_OUT, Route.SELF_SERVED, 4, "cupy"),
    Row(integrals.PI, Route.THROUGH_GPU, 1.5, "jax"),
    Row(integrals.sweep(1_000_000, None), Route.THROUGH_GPU, 1, "30 ms"),
    Row(jobs.reduction("min"), Route.CPU, 1, "torch"),
    Row(jobs.reduction("sum"), Route.CPU, 1, "torch"),
    Row(jobs.polyval(32), Route.CPU, 15, "numpy"),
    Row(jobs.matvec(SQUARE, "int32"), Route.CPU, 3, "numpy"),
    Row(formulas.WAVE, Route.CPU, 2, "numexpr"),
    Row(formulas.relaxation(2048, fastmath=False), Route.CPU, 40, "numpy"),
    Row(formulas.tiny(retrace=True), Route.CPU, 1 / 10, "numpy"),
    Row(formulas.tiny(retrace=False), Route.CPU, 1 / 1.5, "numpy"),
    Row(integrals.sweep(10_000, "quad_vec"), Route.CPU, 10, "scipy"),
    Row(integrals.sweep(10_000, "quad"), Route.CPU, 200, "scipy"),
    Row(integrals.ONE, Route.CPU, 1 / 5, "scipy"),
]
