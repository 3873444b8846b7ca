"""Times a copy of NPBench (github.com/spcl/npbench): its NumPy source under gpunum, unchanged,
beside NumPy and its own ports. Exits with 1 if any of gpunum's results disagree with NumPy's."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import select
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from figures import milliseconds, print_figure, print_table

OURS = ("gpunum", "Data on the GPU")
PORTS = ("CuPy", "JAX", "Numba")
FIRST = "First call"
# The sizes at which NumPy takes about a second. The others are "L".
SIZES = {
    "M": """atax bicg cholesky2 compute contour_integral correlation covariance gemm k2mm k3mm mlp
    mvt""",
    "paper": "azimint_naive doitgen gemver gesummv go_fast",
}
CORES = len(os.sched_getaffinity(0))
# A process of gpunum's on the CPU keeps all cores busy, so few of them warm up side by side.
TURNS = threading.Semaphore(max(CORES // 4, 1))


class Worker:
    """A new process with empty caches. One that fails or is late answers None from then on."""

    def __init__(self, options: argparse.Namespace, name: str, way: str, scratch: str) -> None:
        self.name, self.way, self.limit = name, way, options.limit if way in PORTS else 120
        size = options.size or next((x for x in SIZES if name in SIZES[x].split()), "L")
        caches = dict.fromkeys(("GPUNUM_CACHE_DIR", "CUPY_CACHE_DIR"), f"{scratch}/{name}-{way}")
        script = Path(__file__).with_name("npbench_worker.py")
        self.process = subprocess.Popen(
            [sys.executable, "-P", script, options.npbench, name, size, way],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if way in PORTS else None,
            env=os.environ | caches | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
            text=True,
        )

    def ask(self, command: str, limit: float | None = None) -> Any:
        if self.process.poll() is not None:
            return None
        print(command, file=self.process.stdin, flush=True)
        is_ready = select.select([self.process.stdout], [], [], limit or self.limit)[0]
        if line := is_ready and self.process.stdout.readline():
            return json.loads(line)
        self.stop()
        return None

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


def measure(options: argparse.Namespace, names: list[str], disagreements: list[str]) -> dict:
    """Seconds, by kernel and way. Only what is not timed runs side by side."""
    seconds = {name: {} for name in names}

    def warm(worker: Worker) -> None:
        if worker.way in OURS:
            with TURNS if worker.way == "gpunum" else contextlib.nullcontext():
                worker.ask("warm")
            if options.check and not worker.ask("check"):
                disagreements.append(f"{worker.name}, {worker.way}")
        elif worker.way in PORTS:
            worker.ask("call")

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2 * CORES) as pool:
        workers = [
            Worker(options, name, way, scratch)
            for name in names
            for way in options.ways
            if f"{name}:{way}" not in options.leave_out
        ]
        list(pool.map(lambda worker: worker.ask("start", 120), workers))
        for worker in workers:
            if worker.way == "gpunum":
                seconds[worker.name][FIRST] = worker.ask("call")
        list(pool.map(warm, workers))
        for worker in workers:
            seconds[worker.name][worker.way] = worker.ask("time")
            if options.profiles and worker.way in OURS:
                path = options.profiles / f"{worker.name}-{OURS.index(worker.way)}.txt"
                path.write_text(worker.ask("profile") or "")
            worker.stop()
    return seconds


def summarise(rows: list[dict], is_smallest: bool) -> None:
    def compare(way: str, title: str, least: float, factor: float, slack: float) -> None:
        if pairs := [(row["NumPy"], row[way]) for row in rows if row.get("NumPy") and row.get(way)]:
            print_figure(
                f"{title}, against NumPy", geometric_mean(a / b for a, b in pairs), "x", least
            )
            slower = sum(b > factor * a + slack for a, b in pairs)
            print_figure(
                f"Over {factor} times NumPy's time plus {slack} s", slower, "kernels", most=0
            )

    if is_smallest:
        compare("gpunum", "Warm", 2, 1.1, 10e-6)
        return
    compare("gpunum", "Warm", 20, 1.1, 0)
    compare(FIRST, "First calls", 3, 1.25, 0.2)
    ratios = [
        min(filter(None, map(row.get, PORTS))) / row["Data on the GPU"]
        for row in rows
        if row.get("Data on the GPU") and any(map(row.get, PORTS))
    ]
    if ratios:
        print_figure(
            "With the data on the GPU, against the best port", geometric_mean(ratios), "x", 1
        )


def main() -> int:
    ways = ("NumPy", *OURS, *PORTS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("npbench", type=Path, help="the folder of your copy")
    parser.add_argument("--kernels", nargs="+", help="all by default")
    parser.add_argument("--ways", nargs="+", choices=ways, default=ways)
    parser.add_argument("--size", choices=("S", "M", "L", "paper"), help="for every kernel")
    parser.add_argument("--limit", type=float, default=20, help="seconds for a port's call")
    parser.add_argument("--leave-out", nargs="+", default=[], metavar="KERNEL:WAY")
    parser.add_argument("--no-check", dest="check", action="store_false")
    parser.add_argument("--profiles", type=Path, help="a folder for gpunum's")
    options = parser.parse_args()
    names = options.kernels or sorted(x.stem for x in options.npbench.glob("bench_info/*.json"))
    seconds, disagreements = {}, []
    together = max(min(4 * CORES // len(options.ways), 18), 1)  # kernels, whose arrays take memory
    for start in range(0, len(names), together):
        seconds |= (part := measure(options, names[start : start + together], disagreements))
        print(json.dumps(part), file=sys.stderr, flush=True)
    columns = [*options.ways, *[FIRST] * ("gpunum" in options.ways)]
    rows = [[f"`{name}`", *(milliseconds(seconds[name].get(x)) for x in columns)] for name in names]
    print_table(["Kernel (times in ms)", *columns], rows)
    summarise(list(seconds.values()), options.size == "S")
    print(*[f"DISAGREEMENT: {each}" for each in disagreements], sep="\n")
    return int(bool(disagreements))


if __name__ == "__main__":
    sys.exit(main())
