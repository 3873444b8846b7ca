"""The same kernels, emulated and on a GPU, against NumPy.

Integers are equal. Floats have the bound that each test states: a GPU fuses multiplications with
additions, and has its own maths functions.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from cuda.pathfinder import find_nvidia_header_directory
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import gpunum as gn

pytestmark = [
    pytest.mark.hardware,
    pytest.mark.skipif(not find_nvidia_header_directory("cccl"), reason="no toolkit headers"),
]
N = 1024
RANDOM = np.random.default_rng(0)
FLOATS = RANDOM.uniform(0.01, 0.99, N).astype(np.float32)
INTEGERS = RANDOM.integers(0, 100, N, np.int32)
BLOCKS = {"grid": N // 128, "block": 128}


@pytest.fixture(scope="module")
def module():
    return gn.Module.load(Path(__file__).parent / "cuda_files" / "textbook.cu")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def kernel(module, device):
    return lambda *name: partial(module.kernel(*name), device=device)


def test_a_loop_over_the_grid(kernel):
    y = np.ones(1000, np.float32)
    kernel("axpy")(3, FLOATS, y, 1000, grid=3, block=50)
    assert_allclose(y, 1 + 3.0 * FLOATS[:1000], 2e-7)


def test_a_tiled_product(kernel):
    a, c = FLOATS.reshape(32, 32), np.zeros((32, 32), np.float32)
    kernel("product")(a, a.T, c, 32, grid=(2, 2), block=(16, 16))
    assert_allclose(c, a.astype(float) @ a.T, 1e-6)


def test_a_scan_in_dynamic_shared_memory(kernel):
    x = INTEGERS.astype(np.int64)
    kernel("scan<long long>")(x, **BLOCKS, shared=lambda threads: 8 * threads)
    assert_array_equal(x, INTEGERS.reshape(-1, 128).cumsum(1).ravel())


def test_a_histogram(kernel):
    x, counts = np.tile(INTEGERS.astype(np.uint8), 200), np.zeros(256, np.int32)
    kernel("histogram")(x, counts, threads=x.size, block=256, shared=1024)
    assert_array_equal(counts, np.bincount(x, minlength=256))


def test_a_transposition(kernel):
    x, out = INTEGERS.reshape(16, 64), np.zeros((64, 16), np.int32)
    kernel("transpose")(x, out, 16, 64, grid=(4, 1), block=(16, 16))
    assert_array_equal(out, x.T)


def test_a_stencil_in_three_dimensions(kernel):
    u, out = INTEGERS[:1000].reshape(10, 10, 10).astype(float), np.zeros((10, 10, 10))
    kernel("stencil")(u, out, 10, threads=(10, 10, 10))
    neighbours = sum(np.roll(u, step, axis) for step in (1, -1) for axis in range(3))
    assert_array_equal(out, np.pad(neighbours[1:-1, 1:-1, 1:-1], 1))


def test_a_sum_whose_last_warp_is_volatile(kernel):
    sums = np.zeros(8, np.int32)
    kernel("tree_sum")(INTEGERS, sums, **BLOCKS)
    assert_array_equal(sums, INTEGERS.reshape(8, -1).sum(1))


def test_a_sum_by_shuffles(kernel):
    total = np.zeros(1)
    kernel("shuffled_sum")(FLOATS.astype(float), total, **BLOCKS)
    assert_allclose(total, FLOATS.sum(dtype=float), 1e-14)


def test_a_scan_in_segments_of_a_warp(kernel):
    x = INTEGERS.copy()
    kernel("warp_scan")(x, **BLOCKS)
    assert_array_equal(x, INTEGERS.reshape(-1, 8).cumsum(1).ravel())


def test_n_bodies(kernel):
    bodies, pulls = FLOATS.reshape(-1, 4), np.zeros((256, 3), np.float32)
    kernel("pull")(bodies, pulls, 256, grid=4, block=64)
    d = bodies[None, :, :3].astype(float) - bodies[:, None, :3]
    sizes = bodies[:, 3] * ((d * d).sum(2) + 1) ** -1.5
    assert_allclose(pulls, (sizes[..., None] * d).sum(1), atol=1e-4)


def test_packing_by_ballot(kernel):
    out = np.zeros((32, 32), np.int32)
    kernel("pack_odd")(INTEGERS, out, **BLOCKS)
    for row, packed in zip(INTEGERS.reshape(32, 32), out, strict=True):
        assert_array_equal(np.trim_zeros(packed, "b"), row[row % 2 == 1])


def test_votes(kernel):
    out, warps = np.zeros((N, 4), np.int32), INTEGERS.reshape(32, 32)
    kernel("votes")(INTEGERS, out, **BLOCKS)
    assert_array_equal(out[:, 0], (warps == 0).any(1).repeat(32))
    assert_array_equal(out[:, 1], (warps[:, None] == warps[..., None]).sum(2).ravel())
    assert_array_equal(out[:, 2], (INTEGERS > 50).reshape(8, -1).sum(1).repeat(128))
    assert_array_equal(out[:, 3], INTEGERS[np.arange(N) ^ 5])


def test_a_bitonic_sort(kernel):
    x = INTEGERS.copy()
    kernel("bitonic_sort")(x, **BLOCKS)
    assert_array_equal(x, np.sort(INTEGERS.reshape(8, -1)).ravel())


def test_atomics(kernel):
    x, integers, largest = INTEGERS + 3, np.int32([50, 50, 0, 0]), np.zeros(1, np.float32)
    kernel("atomics")(x, integers, largest, **BLOCKS)
    assert_array_equal(integers, [x.min(), x.max(), np.bitwise_xor.reduce(x), -x.sum()])
    assert largest == x.max()


def test_variables_last_from_one_launch_to_the_next(module, kernel, device):
    x, out = INTEGERS.astype(np.float32), np.zeros(1000, np.float32)
    module.symbol("calls").write(5)
    for weights in ([1, 0, -1], [3, 2, 1]):
        module.symbol("weights").write(weights)
        kernel("smooth")(x, out, grid=10, block=100)
        assert_array_equal(out, np.correlate(x, weights)[:1000])
    assert module.symbol("calls").read(device=device) == 2005


def test_half(kernel):
    x, out = (INTEGERS % 16).astype(np.float16).reshape(-1, 2) / 2, np.zeros(512, np.float16)
    kernel("halves")(x, out, grid=4, block=128)
    assert_array_equal(out, 2 * x[:, 0] ** 2 + x[:, 1] ** 2 + 1)


def test_maths_functions(kernel):
    x, out = FLOATS.astype(float), np.zeros((N, 10))
    kernel("functions")(FLOATS, out, **BLOCKS)
    expected = [np.sin(x), np.cos(x), np.exp(x), special.erfinv(x), special.ndtr(x)]
    expected += [np.sin(3 * np.pi * x), np.cos(3 * np.pi * x), x**1.5, np.minimum(2 * x, 1)]
    assert_allclose(out.T, [*expected, 1 / np.cbrt(x)], 1e-6, 1e-6)


def test_integer_intrinsics(kernel):
    x, out = np.arange(N, dtype=np.uint32) ** 3, np.zeros((N, 4), np.uint32)
    kernel("bits")(x, out, **BLOCKS)
    expected = [(int(f"{n:032b}"[::-1], 2), 32 - n.bit_length(), n * n >> 32) for n in x.tolist()]
    assert_array_equal(out, np.column_stack([expected, x.byteswap()]))


def test_cooperative_groups(kernel):
    out = np.zeros(64, np.int32)
    kernel("groups")(INTEGERS, out, **BLOCKS)
    assert_array_equal(out, INTEGERS.reshape(64, 16).sum(1))


def test_an_overload_that_takes_a_struct(kernel):
    line = np.array((-3, 0.5), np.dtype([("offset", "i2"), ("slope", "f8")], align=True))[()]
    out = np.zeros(N)
    kernel("shapes::along", "Line, double*")(line, out, **BLOCKS)
    assert_array_equal(out, np.arange(N) / 2 - 3)


def test_the_last_block_sees_what_the_others_wrote(kernel):
    total = np.zeros(1, np.int32)
    kernel("last_block")(np.zeros(N, np.int32), np.zeros(1, np.uint32), total, grid=N, block=1)
    assert total == N * (N - 1) // 2


def test_printf(kernel, capfd):
    kernel("greet")(1.5, grid=4, block=32)
    assert capfd.readouterr().out == "1.5 from block 2\n"


def test_groups_of_any_lanes(kernel):
    count, out = np.zeros(1, np.int32), np.zeros((N, 4), np.int32)
    kernel("keep_odd")(INTEGERS, count, out, **BLOCKS)
    assert_array_equal(np.sort(out[: count[0], 0]), np.sort(INTEGERS[INTEGERS % 2 == 1]))
    warps = INTEGERS.reshape(32, 32)
    alike = warps[:, None] % 2 == warps[..., None] % 2
    assert_array_equal(out[:, 1], (alike * warps[:, None]).sum(2).ravel())
    assert_array_equal(out[:, 2], (warps.cumsum(1) - warps).ravel())
    assert_array_equal(out[:, 3], INTEGERS[np.arange(N) ^ 1])


def test_ways_of_rounding(kernel):
    out, exact = np.zeros((N, 5)), 1 / FLOATS.astype(float)
    kernel("roundings")(FLOATS, out, **BLOCKS)
    assert np.all((out[:, 0] < exact) & (exact < out[:, 1]))
    assert_array_equal(np.nextafter(np.float32(out[:, 0]), np.float32(np.inf)), out[:, 1])
    assert_array_equal(out.T[2:], [np.floor(-9 * FLOATS), np.zeros(N), np.floor(100 * FLOATS)])
