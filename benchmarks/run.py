"""Prints the figures of docs/performance.md beside their targets. Exits with 1 if any results
disagree."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

import comparison
import conversion
import cubature
import emulated_kernels
import endurance
import everyday_jobs
import footprint
import libraries
import placement
import python_loops
import scipy_programs
import sweep
import tracing
import whole_programs

import gpunum as gn

PARTS = (
    "footprint",
    "endurance",
    "tracing",
    "conversion",
    "programs",
    "cpu-programs",
    "loops",
    "python-loops",
    "shared-loops",
    "gpu-loops",
    "scipy",
    "everyday",
    "cubature",
    "emulation",
    "peers",
    "sweep",
    "auto",
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, help="all, or with --jobs only peers")
    parser.add_argument("--peers", nargs="*", choices=libraries.NAMES, default=libraries.NAMES)
    parser.add_argument("--jobs", default="", help="only jobs whose name matches this pattern")
    parser.add_argument(
        "--out", type=Path, default=Path("build/bench"), help="for every case's time"
    )
    arguments = parser.parse_args()
    arguments.parts = arguments.parts or (["peers"] if arguments.jobs else PARTS)
    return arguments


def main() -> int:
    os.environ["_GPUNUM_PREPAID"] = "1"  # "auto" chooses as it does once a process is warm
    arguments = parse_arguments()
    arguments.out.mkdir(parents=True, exist_ok=True)
    gpus = gn.devices()
    print(f"- {gpus[0].name if gpus else 'No GPU'}, {len(os.sched_getaffinity(0))} CPU cores")
    # First, because a child's peak memory starts from its parent's.
    if "footprint" in arguments.parts:
        footprint.report(bool(gpus))

    on_cpu = list(libraries.installed(arguments.peers, on_gpu=False))
    on_gpu = list(libraries.installed(arguments.peers, on_gpu=True)) if gpus else []
    versions = {library.name: library.version for library in on_cpu + on_gpu}
    print("-", ", ".join(f"{comparison.TITLES[name]} {each}" for name, each in versions.items()))
    read_rate, link_rate = comparison.limits(on_gpu) or (None, None)
    if read_rate and link_rate:
        print(f"- Read limit: {read_rate / 1e9:,.0f} GB/s; pinned copy: {link_rate / 1e9:.1f} GB/s")
    if "endurance" in arguments.parts:
        endurance.report(on_gpu)
    if "tracing" in arguments.parts:
        tracing.report(bool(gpus))

    disagreements: list[str] = []
    if "conversion" in arguments.parts:
        conversion.report(bool(gpus), disagreements)
    if "programs" in arguments.parts and gpus:
        whole_programs.report_gpu(disagreements)
    if "cpu-programs" in arguments.parts:
        whole_programs.report_cpu(disagreements)
    if "loops" in arguments.parts:
        whole_programs.report_loops(bool(gpus))
    if "python-loops" in arguments.parts:
        python_loops.report(disagreements)
    if "shared-loops" in arguments.parts:
        python_loops.report_threads(disagreements)
    if "gpu-loops" in arguments.parts and gpus:
        python_loops.report_gpu(disagreements)
    if "scipy" in arguments.parts:
        scipy_programs.report(bool(gpus), disagreements)
    if "everyday" in arguments.parts:
        everyday_jobs.report(on_cpu, on_gpu, read_rate, disagreements)
    if "cubature" in arguments.parts:
        cubature.report(bool(gpus), disagreements)
    if "emulation" in arguments.parts:
        emulated_kernels.report(disagreements)
    if "sweep" in arguments.parts and read_rate:
        print()
        disagreements += sweep.report(read_rate, arguments.out / "sweep.tsv")
    if "auto" in arguments.parts:
        print()
        placement.report(bool(gpus), arguments.out / "auto.tsv")
    if "peers" in arguments.parts:
        print()
        for cells in comparison.table(on_cpu, on_gpu, arguments.jobs, link_rate, disagreements):
            print(f"| {' | '.join(cells)} |", flush=True)
    print(
        "", *[f"DISAGREEMENT: {each}" for each in disagreements] or ["All results agree."], sep="\n"
    )
    return int(bool(disagreements))


if __name__ == "__main__":
    sys.exit(main())
