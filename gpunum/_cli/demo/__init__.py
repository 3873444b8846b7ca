"""`python -m gpunum demo`: times a script, and each job on each device, against NumPy. It checks
the results."""

from __future__ import annotations

import statistics
import timeit
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum._cli.demo import jobs, script
from gpunum._copy import to_device, to_host
from gpunum._devices import devices
from gpunum._profile import Profile, profile
from gpunum._table import format_seconds, format_table

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

HEADING = ["job", "device", "time", "GB/s", "vs NumPy", "difference", "vs CPU", "check"]
NOTES = """\
Times are warm medians. The relaxation is 50 element-wise steps with branches, and its time is the
mean of 100 calls. A "+copies" row starts and ends in NumPy arrays; on the other GPU rows the data
stays there. The difference is from the reference: for the polynomials, float64, relative to
sum(|c| |x|**k); for NIST's table, in mV; for the relaxation, NumPy, relative to a row's size; for
the heat equation and the loop, NumPy; for pi, the error.
"vs CPU" is the largest CPU-GPU difference."""
NEXT = """\
To try next:
  python -m gpunum run --report your_script.py   your own script, with its lines ranked by time
  %load_ext gpunum                               every later cell of a notebook
  @gpunum.fuse                                   one function, and all that it calls"""


class Measurement(NamedTuple):
    where: str
    seconds: float
    stages: Profile
    result: Any


def run(small: bool) -> int:
    """Print the table. Returns the exit status: 1 if any result is wrong."""
    gpus = [f"cuda:{gpu.index}" for gpu in devices()[:1]]
    print(f"Running on the CPU and {devices()[0].name}." if gpus else "No GPU: running on the CPU.")
    is_script_right = script.compare(small)
    rows = [HEADING]
    stages = Profile()
    for job in jobs.all_jobs(small):
        numpy_seconds = _seconds(job, partial(job.numpy, *job.operands))
        measurements = list(_measure(job, gpus))
        for measurement in measurements:
            rows.append(_row(job, measurement, measurements[0], numpy_seconds))
        if job.show_stages:
            stages.calls = [call for each in measurements for call in each.stages.calls]
    print(f"\n{format_table(rows, '<<>>>>>>')}\n\n{NOTES}")
    print(f"\nThe stages of the last minimum:\n\n{stages}")
    wrong = sum(row[-1] == "WRONG" for row in rows) + (not is_script_right)
    print(f"\n{wrong} results are WRONG." if wrong else "\nEvery result is right.")
    print(f"\n{NEXT}")
    return int(wrong > 0)


def _measure(job: jobs.Job, gpus: list[Any]) -> Iterator[Measurement]:
    calls = {"cpu": partial(job.run, *job.operands, device="cpu")}
    for gpu in gpus:
        if job.operands:
            calls[f"{gpu} +copies"] = partial(job.run, *job.operands, device=gpu)
        resident = [to_device(operand, device=gpu) for operand in job.operands]
        calls[gpu] = partial(job.run, *resident, device=gpu)
    for where, call in calls.items():
        call()  # compiles
        seconds = _seconds(job, call)
        with profile() as stages:
            result = call()
        yield Measurement(where, seconds, stages, to_host(result))


def _seconds(job: jobs.Job, call: Callable[[], object]) -> float:
    if job.mean_of:
        return timeit.timeit(call, number=job.mean_of) / job.mean_of
    samples: list[float] = []
    while sum(samples) < 0.2 and len(samples) < 200:
        samples.append(timeit.timeit(call, number=1))
    return statistics.median(samples)


def _row(
    job: jobs.Job, measured: Measurement, on_cpu: Measurement, numpy_seconds: float
) -> list[str]:
    difference = job.difference(measured.result)
    from_cpu = float(np.max(abs(measured.result - on_cpu.result)))
    moved = sum(call.bytes for call in measured.stages.calls)
    return [
        job.name if measured is on_cpu else "",
        measured.where,
        format_seconds(measured.seconds),
        f"{moved / measured.seconds / 1e9:.1f}" if moved else "",
        f"{numpy_seconds / measured.seconds:.1f}x",
        f"{difference:.2g}",
        "" if measured is on_cpu else f"{from_cpu:.2g}",
        "ok" if difference <= job.tolerance and from_cpu == 0 else "WRONG",
    ]
