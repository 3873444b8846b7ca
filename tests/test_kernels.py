"""The values that each kind of kernel gives, against NumPy and against the CPU's bits."""

import numpy as np
import pytest
from kernel_cases import CASES, numbers
from places import assert_identical

import gpunum as gn

pytestmark = pytest.mark.gpu

# Their functions round differently on a GPU.
TRANSCENDENTAL = (
    "every operation on f",
    "formula: reduced",
    "formula: pairs",
    "formula: fast",
    "standard_normal",
)


def flat(results):
    if isinstance(results, tuple | list):
        return [leaf for each in results for leaf in flat(each)]
    return [gn.to_host(results)]


def computed(case, device, **options):
    with gn.options(device=device, **options):
        return flat(case(gn, gn.to_device))


@pytest.mark.parametrize("name", CASES)
def test_values(name):
    case = CASES[name]
    expected = flat(case(np, np.asarray))
    # With few blocks each takes several tiles, and so uses its shared memory again.
    for blocks in (None, 3):
        results = zip(computed(case, "cuda", max_blocks=blocks), computed(case, "cpu"), strict=True)
        for (on_gpu, on_cpu), in_numpy in zip(results, expected, strict=True):
            if not name.startswith(TRANSCENDENTAL):
                assert_identical(on_gpu, on_cpu)
            assert on_gpu.shape == in_numpy.shape
            if on_gpu.dtype.kind == "f":
                tolerance = 2e-6 if on_gpu.dtype == "f4" else 1e-11
                np.testing.assert_allclose(on_gpu, in_numpy, tolerance, tolerance)
            else:
                assert_identical(on_gpu, in_numpy)


@pytest.mark.slow
def test_operands_that_pass_every_gpus_limit_on_parameters():
    x = numbers(50_000, "i8")
    shape, strides = (2,) * 19, [8 * (1 + axis * 7 % 23) for axis in range(19)]
    d = gn.to_device(x, device="cuda")
    on_host = [np.lib.stride_tricks.as_strided(x[i:], shape, strides) for i in range(48)]
    on_gpu = [d._view(8 * i, shape, strides) for i in range(48)]
    assert_identical(gn.to_host(gn.fuse(sum)(on_gpu)), sum(on_host))
