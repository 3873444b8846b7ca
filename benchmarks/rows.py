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


BEST_PEER = "the best peer"
CPU_PEERS = "PyTorch and numexpr"
PINNED_COPY = "a pinned copy"
DEADLINES = {"12 ms": 12e-3, "10 ms": 10e-3, "15 us": 15e-6, "1 us": 1e-6}
LEVEL = 0.98  # with the best peer, but for noise


@dataclass(frozen=True)
class Row:
    job: jobs.Job
    route: Route
    targets: dict[str, float]
    """How many times as fast gpunum must be as a library, or as one of the above."""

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
RESIDENT = [
    *((job, {BEST_PEER: LEVEL}) for job in MEMORY_BOUND),
    (jobs.matvec(SQUARE, "int32"), {BEST_PEER: LEVEL, "cupy": 10}),
    (jobs.SMALL_MIN, {BEST_PEER: LEVEL, "15 us": 1}),
    (jobs.polyval(32), {BEST_PEER: LEVEL}),
    (formulas.WAVE, {BEST_PEER: LEVEL}),
    *(
        (formulas.relaxation(n, fastmath), {BEST_PEER: LEVEL if fastmath else 0.8})
        for n in (200, 8192)
        for fastmath in (True, False)
    ),
    *((formulas.stencil(step), {"jax": 1}) for step in (formulas.shrinking, formulas.periodic)),
    (formulas.DENSITY, {BEST_PEER: 1}),
    *((job, {"torch": 1}) for job in (jobs.SMALL_SUM, jobs.ROW_ASSIGNMENT)),
    (jobs.SLICE, {"1 us": 1}),
    (kernels.LAUNCH, {"cupy": 1}),
    (kernels.LOAD, {"10 ms": 1}),
]
ON_CPU = [
    *((job, {CPU_PEERS: 1}) for job in MEMORY_BOUND),
    (jobs.matvec(SQUARE, "int32"), {CPU_PEERS: 1, "numpy": 3}),
    (jobs.polyval(32), {CPU_PEERS: 1, "numpy": 15}),
    (formulas.WAVE, {CPU_PEERS: 1, "numexpr": 2}),
    (formulas.FAST_WAVE, {"torch": 1}),
    (formulas.relaxation(2048, fastmath=False), {CPU_PEERS: 1, "numpy": 40}),
    (formulas.tiny(retrace=True), {"numpy": 1 / 1.5}),
    (formulas.tiny(retrace=False), {"numpy": 1 / 1.5}),
    (integrals.sweep(10_000, "quad_vec"), {"scipy": 10}),
    (integrals.sweep(10_000, "quad"), {"scipy": 200}),
    (integrals.ONE, {"scipy": 0.98}),
]
ROWS = [
    *(Row(job, Route.RESIDENT, targets) for job, targets in RESIDENT),
    Row(_copy("to_device"), Route.UPLOAD, {BEST_PEER: 3}),
    Row(_copy("to_host"), Route.DOWNLOAD, {BEST_PEER: 6}),
    Row(jobs.reduction("min"), Route.THROUGH_GPU, {BEST_PEER: 4, PINNED_COPY: 0.8}),
    Row(jobs.polyval(32), Route.THROUGH_GPU, {BEST_PEER: 7}),
    Row(formulas.WAVE, Route.THROUGH_GPU, {BEST_PEER: 7}),
    Row(kernels.IN_AND_OUT, Route.SELF_SERVED, {"cupy": 4}),
    Row(integrals.PI, Route.THROUGH_GPU, {"jax": 1.5}),
    Row(integrals.sweep(1_000_000, None), Route.THROUGH_GPU, {"12 ms": 1}),
    *(Row(job, Route.CPU, targets) for job, targets in ON_CPU),
]
