"""One array gives one result, bit for bit, wherever and however it is computed."""

import awkward
import numpy as np
import pytest
import workload
from places import Place, assert_identical, run_script

import gpunum as gn


@pytest.fixture(scope="module")
def calls():
    return list(workload.calls())


@pytest.fixture(scope="module")
def reference(calls):
    with gn.options(cpu_threads=1):
        return workload.digests(Place("cpu", resident=False), calls)


@pytest.mark.parametrize("threads", [2, 3, 16])
def test_thread_counts_and_devices(place, threads, calls, reference):
    with gn.options(cpu_threads=threads):
        assert workload.digests(place, calls) == reference


@pytest.mark.parametrize("level", ["baseline", "avx2", "avx512"])
def test_simd_levels(level, reference):
    script = """
        import places, workload
        print(*workload.digests(places.Place("cpu", False), workload.calls()), sep="\\n")
    """
    assert run_script(script, GPUNUM_SIMD=level).splitlines() == reference


@pytest.mark.gpu
@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.parametrize(
    "options",
    [{"max_blocks": 1}, {"max_blocks": 7}, {"memory_limit": 300_000}, {"memory_limit": 5 << 20}],
    ids=str,
)
def test_grids_and_chunk_sizes(resident, options, calls, reference):
    with gn.options(**options):
        assert workload.digests(Place("cuda", resident), calls) == reference


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "axis"), [((9_000_001,), 0), ((40_000, 200), 0), ((70, 99_000), 1)]
)
def test_partial_states_that_exceed_the_limit(shape, axis):
    array = np.random.default_rng(1).normal(size=shape)
    resident = gn.to_device(array, device="cuda")
    for function in (gn.var, gn.argmin):
        with gn.options(memory_limit=4000):
            result = gn.to_host(function(resident, axis))
        assert_identical(result, function(array, axis, device="cpu"))


@pytest.mark.parametrize("layout", ["reversed", "stepped", "sliced", "unaligned", "big-endian"])
def test_gaps_signs_and_alignment_do_not_matter(place, layout):
    array = np.random.default_rng(2).normal(size=(21, 130, 70))
    for axis in awkward.axes_of(3, tuples=True):
        result = place.call(gn.sum, awkward.LAYOUTS[layout](array), axis=axis)
        assert_identical(result, gn.sum(array, axis, device="cpu"), axis)


def test_broadcast_arrays_agree_with_their_device_copies(place):
    rng = np.random.default_rng(3)
    for shape in [(1, 700), (300, 1)]:
        array = np.broadcast_to(rng.normal(size=shape), (300, 700))
        for axis in (None, 0, 1):
            assert_identical(
                place.call(gn.sum, array, axis=axis), gn.sum(array, axis, device="cpu")
            )
        assert_identical(
            place.call(gn.matvec, array, array[0]), gn.matvec(array, array[0], device="cpu")
        )


def documented_sum(columns):
    """The order in kernels/portable/order.h, written again in NumPy: sums down each column."""
    length, inner = columns.shape
    lanes = 1
    if length > 16:
        wanted = next(n for n in (8, 16, 32, 64, 128) if 8 * n >= length or n == 128)
        lanes = max(n for n in (1, 2, 4, 8, 16, 32, 64, 128) if n == 1 or n * inner <= 128)
        lanes = min(lanes, wanted)
    padded = np.pad(columns, [(0, -length % (32 * lanes)), (0, 0)])
    leaves = padded.reshape(-1, 32, lanes, inner)
    nodes = np.cumsum(leaves, axis=1)[:, -1].reshape(-1, inner)
    while len(nodes) > 1:
        nodes = np.pad(nodes, [(0, len(nodes) % 2), (0, 0)])
        nodes = nodes[0::2] + nodes[1::2]
    return nodes[0]


@pytest.mark.parametrize("inner", [1, 2, 5, 64, 200])
def test_the_order_is_the_documented_one(place, inner):
    rng = np.random.default_rng(4)
    for length in (2, 16, 17, 64, 65, 513, 4096, 4097, 33_000):
        columns = rng.normal(size=(length, inner))
        assert_identical(place.call(gn.sum, columns, axis=0), documented_sum(columns), length)


@pytest.mark.parametrize("inner", [1, 5, 700])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sums_that_share_their_work_keep_that_order(place, inner, dtype):
    """They are more than one command can take."""

    def terms(x, w):
        weighted = x * w
        return weighted, weighted * x, weighted - w, x / w, x + w, x - w

    @gn.fuse
    def sums(x, w):
        return tuple(each.sum(0, dtype) for each in terms(x, w))

    rng = np.random.default_rng(5)
    for length in (3, 65, 4097, 300_000 // inner):
        x, w = rng.normal(size=(length, inner)), rng.normal(size=(length, 1))
        with gn.options(cpu_threads=3):
            results = place.call(sums, x, w)
        for result, columns in zip(results, terms(x, w), strict=True):
            expected = documented_sum(columns.astype(dtype).astype("f8")).astype(dtype)
            assert_identical(result, expected, length)
