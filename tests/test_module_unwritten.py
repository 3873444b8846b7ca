"""Uses of shared memory and of locals that nothing wrote, which device="cpu" reports."""

import numpy as np
import pytest
from emulated_cases import cases

import gpunum as gn

pytestmark = pytest.mark.hardware  # the stand-in for NVRTC cannot tell a kernel's signature

SOURCE = """struct Padded { char tag; double mass; };
__device__ Padded kept;
extern "C" __global__ void sum(int* x) {
    int total;
    for (int i = 0; i < 8; i++) total += x[i];
    x[8] = total;
}
__global__ void copy(Padded* out, bool has_mass) {
    __shared__ Padded tile[2];
    Padded own;
    own.tag = 1;
    if (has_mass) own.mass = 2;
    tile[threadIdx.x] = own;
    __syncthreads();
    out[threadIdx.x] = tile[1 - threadIdx.x];
    if (threadIdx.x == 0) { kept = own; printf("once"); }
}
__global__ void shift(int* x, int bits) {
    __shared__ int s[2];
    s[0] = bits;
    const int idle = 1 << s[1], own = 1 << s[threadIdx.x];
    if (x[threadIdx.x]) x[threadIdx.x] = bits ? own : idle;
}"""
PADDED = np.dtype([("tag", "i1"), ("mass", "f8")], align=True)


@pytest.mark.parametrize("case", list(cases("unwritten.cu", "BUG")))
def test_a_use_is_named_with_its_line_on_any_number_of_cores(case):
    error = case.error()
    assert "has written, and the result depends on it" in error
    assert case.lines_in(error) == case.lines
    assert case.error(cores=1) == error


@pytest.mark.parametrize("case", list(cases("unwritten.cu", "CORRECT")))
def test_a_correct_kernel_runs(case, device):
    assert case.run(device) == case.run(device, cores=1) == case.answer


@pytest.mark.parametrize("case", list(cases("unwritten.cu", "ALLOWED")))
def test_a_common_habit_is_allowed(case):
    assert case.run() == case.run(cores=1) == case.answer


@pytest.fixture(scope="module")
def module():
    return gn.Module.from_source(SOURCE)


def test_a_local_is_named(module):
    x = np.ones(9, np.int32)
    with pytest.raises(gn.CudaError) as raised:
        module.kernel("sum")(x, grid=1, block=1, device="cpu")
    assert str(raised.value) == (
        "sum: thread (0, 0, 0) of block (0, 0, 0) reads the local variable total at <source>:5, "
        "which nothing has written, and the result depends on it. Give it an initial value."
    )
    assert x.tolist() == [1] * 9


@pytest.mark.parametrize("dtype", [PADDED, np.uint8])
def test_padding_need_not_be_written(module, dtype, capfd):
    out = np.zeros(2, PADDED)
    module.kernel("copy")(out.view(dtype), True, grid=1, block=2, device="cpu")
    assert out.tolist() == [(1, 2)] * 2
    assert capfd.readouterr().out == "once"


def test_junk_elsewhere_excuses_no_bad_shift(module):
    x = np.int32([1, 0])
    module.kernel("shift")(x, 3, grid=1, block=2, device="cpu")
    assert x.tolist() == [8, 0]
    with pytest.raises(gn.CudaError, match=r"thread \(0, 0, 0\).* shifts by more.*<source>:21$"):
        module.kernel("shift")(x, 40, grid=1, block=2, device="cpu")


def test_a_field_must_be(module):
    with pytest.raises(gn.CudaError, match="the local variable own"):
        module.kernel("copy")(np.zeros(2, PADDED), False, grid=1, block=2, device="cpu")
