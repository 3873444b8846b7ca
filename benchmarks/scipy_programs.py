"""The programs of tests/habits.py beside NumPy and SciPy, and beside their ports to CuPy."""

from __future__ import annotations

import importlib.util
import os
import statistics
import sys
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from figures import milliseconds, print_figure, print_table
from python_loops import first_and_best, timed

import gpunum as gn

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import habits

# Of NumPy's speed. Their ports draw other numbers, which are easier to make.
WITH_DRAWS = {"langevin": 50, "checkerboard": 20}
OF_PORTS, OF_CUSPARSE = 1.5, 0.9
PRODUCTS = 50, 450


def agree(found: Any, expected: Any) -> bool:
    return bool(np.allclose(found, expected, rtol=1e-6, atol=1e-7))


def report(has_gpu: bool, disagreements: list[str]) -> None:
    has_ports = has_gpu and importlib.util.find_spec("cupy")
    rows, on_cpu, of_ports, figures = [], [], [], []
    for name, (function, make) in habits.LIBRARIES.items():
        plain, expected = timed(function, make(True))
        plain = min(plain, timed(function, make(True))[0]) if plain < 1 else plain
        runs = [first_and_best(gn.fuse(function, device="cpu"), make)[1:]]
        runs += [first_and_best(gn.fuse(function), make)[1:]] if has_gpu else []
        if has_ports:
            from cupyx_ports import port_of

            runs.append(first_and_best(port_of(function), make)[1:])
        seconds, results = zip(*runs, strict=True)
        if not all(agree(x, expected) for x in results[: 2 if name in WITH_DRAWS else 3]):
            disagreements.append(name)
        on_cpu.append(plain / seconds[0])
        if has_gpu and name in WITH_DRAWS:
            figures.append(
                (f"`{name}`, of NumPy's speed", plain / seconds[1], "x", WITH_DRAWS[name])
            )
        elif has_ports:
            of_ports.append(seconds[2] / seconds[1])
        rows.append([f"`{name}`", *map(milliseconds, (plain, *seconds))])
    print_table(
        ["Program (times in ms)", "NumPy", "All cores", "GPU", "CuPy"][: len(rows[0])], rows
    )
    cores = len(os.sched_getaffinity(0))
    print_figure(
        "On the CPU, of NumPy's speed",
        statistics.geometric_mean(on_cpu),
        "x",
        8 if cores >= 16 else 2,
    )
    print_figure("The least of those", min(on_cpu), "x", 1)
    for figure in figures:
        print_figure(*figure)
    if has_ports:
        print_figure(
            "The others, of their ports' speed", statistics.geometric_mean(of_ports), "x", OF_PORTS
        )
        print_figure("The least of those", min(of_ports), "x", 1)
        report_products(disagreements)


def with_lengths(lengths: Any) -> Any:
    rng, starts = np.random.default_rng(0), np.concatenate([[0], np.cumsum(lengths)])
    columns = rng.integers(0, len(lengths), starts[-1], np.int32)
    matrix = scipy.sparse.csr_matrix((rng.random(starts[-1]), columns, starts), (len(lengths),) * 2)
    matrix.sum_duplicates()
    return matrix


MATRICES = {
    "A stencil's": lambda: scipy.sparse.csr_matrix(
        scipy.sparse.diags([1.0, 1, 4, 1, 1], [-2048, -1, 0, 1, 2048], (1 << 22,) * 2)
    ),
    "Random": lambda: with_lengths(np.random.default_rng(1).poisson(16, 1 << 21)),
    "A power law": lambda: with_lengths(
        np.random.default_rng(1).zipf(2.0, 1 << 21).clip(0, 100_000)
    ),
}


def products(matrix: Any, x: Any, count: int) -> Any:
    """Each takes the last one's result, so that none can be left out."""
    for _ in range(count):
        x = matrix @ x
    return x


def report_products(disagreements: list[str]) -> None:
    """The difference between two counts leaves out the upload, and the cutting of long rows."""
    import cupyx_ports

    rows, speeds = [], []
    for name, make in MATRICES.items():
        matrix = make()
        matrix.data /= np.repeat(abs(matrix).sum(1).A1, np.diff(matrix.indptr))
        x, seconds, results = habits.uniform(matrix.shape[1]), [], []
        for function in (gn.fuse(products, device="cuda"), cupyx_ports.port_of(products)):
            results.append(function(matrix, x, PRODUCTS[0]))
            few, many = (
                min(timed(function, (matrix, x, n))[0] for _ in range(2)) for n in PRODUCTS
            )
            seconds.append((many - few) / (PRODUCTS[1] - PRODUCTS[0]))
        if not agree(*results):
            disagreements.append(f"{name} matrix")
        speeds.append(seconds[1] / seconds[0])
        rows.append([name, f"{matrix.nnz:,}", *map(milliseconds, seconds)])
    print_table(["Matrix (times in ms)", "Entries", "gpunum", "cuSPARSE"], rows)
    print_figure("The least speed, of cuSPARSE's", min(speeds), "x", OF_CUSPARSE)
