"""The programs of tests/loops.py with independent rounds, ported by hand to Numba's `prange`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit, prange


@njit(parallel=True)
def pixels(n: int, limit: int) -> Any:
    image, xs, ys = np.zeros((n, n), np.int32), np.linspace(-2, 0.6, n), np.linspace(-1.2, 1.2, n)
    for turn in prange(n):
        row = turn * 7919 % n  # each thread has one run of rounds, and the middle rows are slow
        for column in range(n):
            c, z, rounds = complex(xs[column], ys[row]), 0j, 0
            while abs(z) <= 2 and rounds < limit:
                z, rounds = z * z + c, rounds + 1
            image[row, column] = rounds
    return image


@njit(parallel=True)
def pair_forces(position: Any, box: float, cutoff: float) -> Any:
    force = np.zeros_like(position)
    for i in prange(len(position)):
        for j in range(len(position)):
            x = position[i, 0] - position[j, 0]
            y = position[i, 1] - position[j, 1]
            z = position[i, 2] - position[j, 2]
            x -= box * np.rint(x / box)
            y -= box * np.rint(y / box)
            z -= box * np.rint(z / box)
            square = x * x + y * y + z * z
            if i != j and square < cutoff**2:
                scale = (square + 0.01) ** 2
                force[i, 0] += x / scale
                force[i, 1] += y / scale
                force[i, 2] += z / scale
    return force


@njit(parallel=True)
def snap(values: Any, levels: Any) -> Any:
    snapped = np.empty_like(values)
    for i in prange(len(values)):
        least, where = np.inf, 0
        for j in range(len(levels)):
            gap = abs(levels[j] - values[i])
            if gap < least:
                least, where = gap, j
        snapped[i] = levels[where]
    return snapped


@njit(parallel=True)
def block_peaks(stack: Any) -> Any:
    peaks = np.empty((len(stack), stack.shape[1] // 4, stack.shape[2] // 4))
    for r in prange(peaks.shape[1]):
        for c in range(peaks.shape[2]):
            for layer in range(len(stack)):
                peak = 0.0
                for i in range(4):
                    for j in range(4):
                        peak = max(peak, stack[layer, 4 * r + i, 4 * c + j] ** 2)
                peaks[layer, r, c] = peak
    return peaks


@njit(parallel=True)
def neighbour_means(starts: Any, neighbours: Any, value: Any) -> Any:
    means = np.zeros(len(starts) - 1)
    for node in prange(len(means)):
        total = 0.0
        for each in range(starts[node], starts[node + 1]):
            total += value[neighbours[each]]
        means[node] = total / max(starts[node + 1] - starts[node], 1)
    return means


@njit(parallel=True, fastmath=True)
def later_similarity(rows: Any) -> Any:
    n = len(rows)
    best = np.zeros((n, n))
    for turn in prange(n):
        i = turn * 7919 % n
        for j in range(i + 1, n):
            total = 0.0
            for k in range(rows.shape[1]):
                total += rows[j, k] * rows[i, k]
            best[i, j] = total
    return best
