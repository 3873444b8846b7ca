"""Data races in users' kernels, which device="cpu" reports."""

import numpy as np
import pytest
from cuda.pathfinder import find_nvidia_header_directory
from emulated_cases import cases
from places import run_script

import gpunum as gn

pytestmark = pytest.mark.hardware  # the stand-in for NVRTC cannot tell a kernel's signature

SHIFT = """__global__ void shift(int* to, const int* from, int by) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    const int value = from[i + by];
    to[i] = value;
}"""


@pytest.mark.parametrize("case", list(cases("races.cu", "BUG")))
def test_a_race_is_named_with_its_lines_on_any_number_of_cores(case):
    error = case.error()
    assert error.startswith("k: a data race: thread")
    assert case.lines_in(error) == case.lines
    assert case.error(cores=1) == error


@pytest.mark.parametrize("case", list(cases("races.cu", "CORRECT")))
def test_a_correct_kernel_runs(case, device):
    assert case.run(device) == case.run(device, cores=1) == case.answer


@pytest.mark.parametrize("case", list(cases("races.cu", "ALLOWED")))
def test_a_common_habit_is_allowed(case):
    assert case.run() == case.run(cores=1) == case.answer


@pytest.fixture(scope="module")
def shift():
    return gn.Module.from_source(SHIFT).kernel("shift")


def test_the_same_array_twice(shift):
    x = np.arange(9, dtype=np.int32)
    shift(x, x, 0, grid=4, block=2, device="cpu")
    with pytest.raises(gn.CudaError) as raised:
        shift(x, x, 2, grid=3, block=2, device="cpu")
    assert str(raised.value) == (
        "shift: a data race: thread (0, 0, 0) of block (1, 0, 0) writes byte 8 of parameter 1 at "
        "<source>:4, and thread (0, 0, 0) of block (0, 0, 0) reads it at <source>:3. No barrier "
        "orders two blocks: use atomics, a second launch, or __threadfence() and then a flag."
    )
    assert x.tolist() == list(range(9))


def test_views_of_one_device_array(shift):
    x = gn.to_device(np.arange(8, dtype=np.int32), device="cpu")
    shift(x[4:], x[:5], 0, grid=2, block=2, device="cpu")
    assert gn.to_host(x).tolist() == [0, 1, 2, 3] * 2
    with pytest.raises(gn.CudaError, match=r"data race.*__syncwarp"):
        shift(x[3:], x[:5], 0, grid=1, block=4, device="cpu")


def test_a_lost_update_in_shared_memory():
    source = """extern "C" __global__ void k(int* o) { __shared__ int s;
        if (threadIdx.y == 0) s = 0;
        __syncthreads(); s += 1; __syncthreads();
        if (threadIdx.y == 0) *o = s; }"""
    kernel, out = gn.Module.from_source(source).kernel("k"), np.zeros(1, np.int32)
    with pytest.raises(
        gn.CudaError, match=r"race: thread \(0, 1, 0\).*thread \(0, 0, 0\)"
    ) as raised:
        kernel(out, grid=1, block=(1, 64), device="cpu")
    assert "byte 0 of the __shared__ variable s at" in str(raised.value)
    assert str(raised.value).endswith(":3. Update it with an atomic function, such as atomicAdd().")


@pytest.mark.slow
def test_the_records_take_eight_bytes_for_each_number_that_is_written():
    text = "__global__ void k(char* to, const char* from, int n) { memcpy(to, from, n); }"
    printed = run_script(f"""
        import os, resource
        gn.set_options(device="cpu")
        x, y = np.zeros((2, 1 << 25), np.int8)
        copy = gn.Module.from_source({text!r}).kernel("k")
        copy(x, y, 1, grid=1, block=1)
        if not os.fork():  # which forgets the compiler's memory
            copy(x, y, x.size, grid=1, block=1)
            most = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
            print(most / x.size, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert 1 + 1 + 8 < float(printed) < 14  # the two arrays, and the records of one


@pytest.mark.skipif(not find_nvidia_header_directory("cccl"), reason="no toolkit headers")
def test_the_atomics_of_libcudacxx_order_data_if_they_release():
    kernel = gn.Module.from_source("""#include <cuda/atomic>
        __global__ void k(int* x, bool releases) {
            cuda::atomic_ref<int, cuda::thread_scope_device> lock(x[1]), count(x[2]);
            for (int free = 0; !lock.compare_exchange_strong(free, 1, cuda::memory_order_acquire);)
                free = 0;
            *x += count.fetch_add(2, cuda::memory_order_relaxed) < 100 && lock.load();
            if (releases) lock.store(0, cuda::memory_order_release);
            else lock.store(0, cuda::memory_order_relaxed);
        }""").kernel("k")
    x = np.zeros(3, np.int32)
    kernel(x, True, grid=2, block=3, device="cpu")
    assert x.tolist() == [6, 0, 12]
    with pytest.raises(gn.CudaError, match=r"data race.*:6, and .*:6\."):
        kernel(x, False, grid=2, block=3, device="cpu")


def test_what_blocks_learn_from_atomics_does_not_depend_on_the_cores():
    source = """__global__ void tickets(int* count, int* taken) {
        for (int i = blockIdx.x ? 0 : 200000; i > 0; i--) taken[0] = i;
        taken[blockIdx.x] = atomicAdd(count, 1);
    }"""
    count, taken = np.zeros(1, np.int32), np.zeros(4, np.int32)
    with gn.options(cpu_threads=3):
        gn.Module.from_source(source).kernel("tickets")(count, taken, grid=4, block=1, device="cpu")
    assert taken.tolist() == [0, 1, 2, 3]
