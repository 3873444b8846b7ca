"""The programs of tests/loops.py, ported by hand: those with independent rounds to plain CUDA
kernels, and those with steps on arrays to JAX and CuPy. Each port waits for its result."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import cupy as cp
import jax
import jax.numpy as jnp
from jax import lax

if TYPE_CHECKING:
    from collections.abc import Callable

jax.config.update("jax_enable_x64", True)
BLOCK = 128
KERNELS = cp.RawModule(
    code=r"""
#define THREAD(name, count) \
    const long name = blockIdx.x * (long)blockDim.x + threadIdx.x; \
    if (name >= (count)) return

extern "C" {
__global__ void pixels(int *image, const double *xs, const double *ys, long n, long limit) {
    THREAD(i, n * n);
    const double x = xs[i % n], y = ys[i / n];
    double real = 0, imag = 0;
    int rounds = 0;
    for (; hypot(real, imag) <= 2 && rounds < limit; rounds++) {
        const double next = real * real - imag * imag + x;
        imag = 2 * real * imag + y;
        real = next;
    }
    image[i] = rounds;
}

__global__ void pair_forces(double *force, const double *p, long n, double box, double cutoff) {
    THREAD(i, n);
    double total[3] = {};
    for (long j = 0; j < n; j++) {
        double gap[3], square = 0;
        for (int k = 0; k < 3; k++) {
            gap[k] = p[3 * i + k] - p[3 * j + k];
            gap[k] -= box * rint(gap[k] / box);
            square += gap[k] * gap[k];
        }
        for (int k = 0; k < 3 && i != j && square < cutoff * cutoff; k++) {
            total[k] += gap[k] / ((square + 0.01) * (square + 0.01));
        }
    }
    for (int k = 0; k < 3; k++) force[3 * i + k] = total[k];
}

__global__ void snap(double *snapped, const double *values, long n, const double *levels, long m) {
    THREAD(i, n);
    const double value = values[i];
    double least = fabs(levels[0] - value);
    int where = 0;
    for (int j = 1; j < m; j++) {
        const double gap = fabs(levels[j] - value);
        if (gap < least) least = gap, where = j;
    }
    snapped[i] = levels[where];
}

__global__ void block_peaks(double *peaks, const double *stack, long depth, long rows, long width) {
    THREAD(i, depth * rows * width);
    const double *block = stack + i / width * 16 * width + i % width * 4;
    double peak = 0;
    for (int r = 0; r < 4; r++)
        for (int c = 0; c < 4; c++)
            peak = fmax(peak, block[4 * width * r + c] * block[4 * width * r + c]);
    peaks[i] = peak;
}

__global__ void neighbour_means(double *means, long n, const long *starts, const long *neighbours,
                                const double *value) {
    THREAD(i, n);
    double total = 0;
    for (long k = starts[i]; k < starts[i + 1]; k++) total += value[neighbours[k]];
    means[i] = total / max(starts[i + 1] - starts[i], 1L);
}

// A warp takes each pair.
__global__ void later_similarity(double *best, const double *rows, long n, long width) {
    THREAD(lane, 32 * n * n);
    const long i = lane / 32 / n, j = lane / 32 % n;
    if (j <= i) return;
    double total = 0;
    for (long k = lane % 32; k < width; k += 32) total += rows[j * width + k] * rows[i * width + k];
    for (int step = 16; step; step /= 2) total += __shfl_xor_sync(~0U, total, step);
    if (lane % 32 == 0) best[i * n + j] = total;
}
}
""",
    options=("--fmad=false",),
)


def _launch(name: str, threads: int, result: Any, *arguments: Any) -> Any:
    KERNELS.get_function(name)((-(-threads // BLOCK),), (BLOCK,), (result, *arguments))
    return result


def pixels(n: int, limit: int) -> Any:
    xs, ys = cp.linspace(-2, 0.6, n), cp.linspace(-1.2, 1.2, n)
    return _launch("pixels", n * n, cp.empty((n, n), cp.int32), xs, ys, n, limit)


def pair_forces(position: Any, box: float, cutoff: float) -> Any:
    n = len(position)
    return _launch("pair_forces", n, cp.empty_like(position), position, n, box, cutoff)


def snap(values: Any, levels: Any) -> Any:
    n = len(values)
    return _launch("snap", n, cp.empty_like(values), values, n, levels, len(levels))


def block_peaks(stack: Any) -> Any:
    peaks = cp.empty((len(stack), stack.shape[1] // 4, stack.shape[2] // 4))
    return _launch("block_peaks", peaks.size, peaks, stack, *peaks.shape)


def neighbour_means(starts: Any, neighbours: Any, value: Any) -> Any:
    n = len(starts) - 1
    return _launch("neighbour_means", n, cp.empty(n), n, starts, neighbours, value)


def later_similarity(rows: Any) -> Any:
    n = len(rows)
    return _launch("later_similarity", 32 * n * n, cp.zeros((n, n)), rows, *rows.shape)


def eliminate(m: Any) -> Any:
    for k in range(len(m) - 1):
        m[k + 1 :, k + 1 :] -= cp.outer(m[k + 1 :, k] / m[k, k], m[k, k + 1 :])
    return m


@jax.jit
def eliminate_by_masks(m: Any) -> Any:
    index = jnp.arange(len(m))

    def step(k: Any, m: Any) -> Any:
        column, row = (jnp.where(index > k, x, 0) for x in (m[:, k] / m[k, k], m[k]))
        return m - jnp.outer(column, row)

    return lax.fori_loop(0, len(m) - 1, step, m)


@jax.jit
def leaky(signal: Any, keep: float) -> Any:
    def step(level: Any, column: Any) -> Any:
        return (keep * level + (1 - keep) * column,) * 2

    first = jnp.zeros(len(signal))
    return jnp.vstack([first, lax.scan(step, first, signal.T[1:], unroll=10)[1]]).T


@partial(jax.jit, static_argnums=2)
def springs(x: Any, stiffness: Any, steps: int) -> Any:
    def step(_: Any, state: Any) -> Any:
        x, v = state
        gaps = x[:, None, 0] - x[None, :, 0], x[:, None, 1] - x[None, :, 1]
        v -= 0.001 * jnp.hstack([(g / (1 + g * g)) @ stiffness for g in gaps])
        return x + 0.001 * v, v

    return lax.fori_loop(0, steps, step, (x, jnp.zeros_like(x)), unroll=10)[0]


def steps_to_one(n: Any) -> Any:
    where, steps = cp.arange(len(n)), cp.zeros(len(n), cp.int64)
    while len(n):
        going = n > 1
        n, where = n[going], where[going]
        n = cp.where(n & 1, 3 * n + 1, n >> 1)
        steps[where] += 1
    return steps


def _done(array: Any) -> Any:
    cp.cuda.runtime.deviceSynchronize()
    return array


Port = tuple["Callable[..., Any]", "Callable[[Any], Any]"]
"""With what puts an array on the GPU for it."""


def _of_cupy(function: Callable[..., Any]) -> Port:
    return lambda *given: _done(function(*given)), lambda x: _done(cp.asarray(x))


def _of_jax(function: Callable[..., Any]) -> Port:
    wait = jax.block_until_ready
    return lambda *given: wait(function(*given)), lambda x: wait(jnp.asarray(x))


_IN_CUPY = pixels, pair_forces, snap, block_peaks, neighbour_means, later_similarity, steps_to_one
PORTS = {each.__name__: [_of_cupy(each)] for each in _IN_CUPY} | {
    "eliminate": [_of_cupy(eliminate), _of_jax(eliminate_by_masks)],
    "leaky": [_of_jax(leaky)],
    "springs": [_of_jax(springs)],
}
