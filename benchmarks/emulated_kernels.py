"""A user's kernel with device="cpu"."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from cubature import best_time
from figures import print_figure
from kernels import SOURCE

import gpunum as gn

TEXTBOOK = Path(__file__).parents[1] / "tests" / "cuda_files" / "textbook.cu"


def _time_a_first_launch() -> None:
    start = time.perf_counter()
    kernel = gn.Module.from_source(SOURCE).kernel("cap")
    loaded = time.perf_counter()
    kernel(np.ones(1, np.float32), 0.5, 1, threads=1, device="cpu")
    print(loaded - start, time.perf_counter() - loaded)


def report(disagreements: list[str]) -> None:
    with tempfile.TemporaryDirectory() as empty:
        variables = {**os.environ, "GPUNUM_CACHE_DIR": empty, "GPUNUM_DEVICE": "cpu"}
        first, again = (
            np.float64(subprocess.check_output([sys.executable, __file__], env=variables).split())
            for _ in range(2)
        )
    print_figure("First emulated launch, empty cache", first.sum(), "s", most=3)
    print_figure("A cached module's load, in a new process", 1e3 * again[0], "ms", most=50)
    print_figure("Its first emulated launch", 1e3 * again[1], "ms")

    cap, x = gn.Module.from_source(SOURCE).kernel("cap"), np.ones(10**6, np.float32)
    seconds, _ = best_time(lambda: cap(x, 0.5, x.size, threads=x.size, device="cpu"))
    print_figure("1e6 emulated threads", seconds, "s", most=0.1)

    product = gn.Module.load(TEXTBOOK).kernel("product")
    a, b, c = np.random.default_rng(0).random((3, 256, 256), np.float32)
    seconds, _ = best_time(
        lambda: product(a, b, c, 256, grid=(16, 16), block=(16, 16), device="cpu")
    )
    print_figure("An emulated tiled product of 256 x 256", seconds, "s", most=1)
    if np.any(x != 0.5) or not np.allclose(c, a @ b, rtol=1e-5):
        disagreements.append("emulated kernels")


if __name__ == "__main__":
    _time_a_first_launch()
