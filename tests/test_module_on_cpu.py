"""What device="cpu" does with a user's kernel, beyond its results: bugs, arrays and limits."""

import os
import pickle
import signal
import threading

import numpy as np
import pytest
from places import run_script
from user_kernels import POLYNOMIAL, nvcc

import gpunum as gn

pytestmark = pytest.mark.hardware  # the stand-in for NVRTC cannot tell a kernel's signature

BUGGY = """#include <assert.h>
__device__ int table[8];
__device__ int deep(int n) { volatile int a[999]; a[n % 9] = n; return deep(n + 1) + a[0]; } // 12
__device__ void clear(int* p, int i) { p[i] = 0; } // 3
__global__ void buggy(int bug, int* x, const int* y, int n) {
    __shared__ int a[64], b[64];
    extern __shared__ int dynamic[];
    int local[4] = {n, n, n, n};
    const int t = threadIdx.x;
    x[blockIdx.x * 64 + t] = a[t] = b[t] = 1;
    if (blockIdx.x != 1 || t != 9) { if (bug == 0) __syncthreads(); } // 0
    else if (bug == 1) x[n] = 1; // 1
    else if (bug == 2) x[0] = y[t - 10]; // 2
    else if (bug == 3) clear(n ? a : x, 55 + t);
    else if (bug == 4) dynamic[t] = 1; // 4
    else if (bug == 5) x[0] = local[t]; // 5
    else if (bug == 6) atomicAdd(x + n, 1); // 6
    else if (bug == 7) assert(n < 0); // 7
    else if (bug == 8) x[0] = 1 / y[0]; // 8
    else if (bug == 9) *(int4*)(x + t) = make_int4(1, 2, 3, 4); // 9
    else if (bug == 10) x[0] = __shfl_sync(1, t, 0); // 10
    else if (bug == 11) memset(x, 0, 5 * n); // 11
    else if (bug == 12) x[0] = deep(0);
    else if (bug == 13) table[t] = 1; // 13
    else if (bug == 14) *(int*)(long)y[0] = 1; // 14
    else if (bug == 15) asm volatile("trap;"); // 15
    else if (bug == 16) x[0] = 1 << n; // 16
    else if (bug == 17) x[0] = 1e30f * n; // 17
    else if (bug == 18) x[0] = (long)malloc(4); // 18
    else if (bug == 19) { static int count; x[0] = ++count; } // 19
    else if (bug == 20) memset(x, 0, 4096); // 20
    else if (bug == 21) __builtin_memcpy(x, y, 24); // 21
    else if (bug == 22) sincosf(n, (float*)x, (float*)x + n); // 22
    else if (bug == 23) (n ? table : x)[t] = 1; // 23
    else if (bug == -2) while (*(volatile int*)y == 0) {}
    if (n < 0) x[t] = a[63 - t] + b[63 - t];
}
"""
COMPLAINTS = [
    "does not reach the barrier",
    "writes 4 bytes at byte 512 of parameter 2, which has 512 bytes",
    "reads 4 bytes at byte -4 of parameter 3",
    "writes 4 bytes at byte 256 of the __shared__ variable a, which has 256 bytes",
    "at byte 36 of the dynamic shared memory, which has 32 bytes",
    "uses index 9, which is outside its array",
    "writes 4 bytes at byte 512 of parameter 2",
    r"fails assert\(n < 0\)",
    "divides an integer by zero",
    "uses a misaligned address",
    "is not in the mask that it gives",
    "writes 640 bytes at byte 0 of parameter 2",
    "overflows its stack",
    "uses index 9",
    "at address 0, which is in no argument",
    "runs inline PTX",
    "shifts by more bits",
    "converts a float to an integer that cannot hold it",
    "allocates memory",
    "uses a static variable inside a function",
    "writes 4096 bytes at byte 0 of parameter 2",
    "reads 24 bytes at byte 0 of parameter 3",
    "writes 4 bytes at byte 512 of parameter 2",
    "at byte 36 of the variable table, which has 32 bytes",
]
ADD = "__global__ void add(int* to, const int* from) { to[threadIdx.x] += from[threadIdx.x]; }"


@pytest.fixture(scope="module")
def buggy(tmp_path_factory):
    path = tmp_path_factory.mktemp("my kernels") / "b\xe4d one.cu"
    path.write_text(BUGGY, encoding="utf-8")
    kernel = gn.Module.load(path).kernel("buggy")
    return lambda bug, x: kernel(
        bug, x, np.int32([0]), 128, grid=2, block=64, shared=32, device="cpu"
    )


@pytest.fixture(scope="module")
def add():
    return gn.Module.from_source(ADD).kernel("add")


@pytest.mark.parametrize("bug", range(len(COMPLAINTS)))
def test_a_bug_is_named_with_its_place_and_changes_nothing(buggy, bug):
    line = [each.endswith(f"// {bug}") for each in BUGGY.splitlines()].index(True) + 1
    x = np.zeros(128, np.int32)
    where = rf"^buggy: thread \(9, 0, 0\) of block \(1, 0, 0\) .*{COMPLAINTS[bug]}"
    with pytest.raises(gn.CudaError, match=rf"{where}.* at .*b\xe4d one\.cu:{line}$"):
        buggy(bug, x)
    assert not x.any()
    buggy(-1, x)
    assert x.all()


def test_a_fault_leaves_a_device_array_as_it_was(buggy):
    x = gn.zeros(128, np.int32, device="cpu")
    with pytest.raises(gn.CudaError, match="parameter 2"):
        buggy(1, x)
    assert not gn.to_host(x).any()


@pytest.mark.usefixtures("ctrl_c_is_heeded")
def test_ctrl_c_stops_an_endless_kernel(buggy):
    x = np.zeros(128, np.int32)
    buggy(-1, x.copy())
    timer = threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        buggy(-2, x)
    assert not x.any()


def test_any_layout_and_byte_order(add):
    whole = np.arange(12, dtype=">i4").reshape(3, 4)
    add(whole.T[::2], 10 * np.arange(1, 7, dtype="i4"), grid=1, block=6, device="cpu")
    assert whole.tolist() == [[10, 1, 42, 3], [24, 5, 56, 7], [38, 9, 70, 11]]


def test_views_of_a_device_array_share_its_memory():
    text = "__global__ void k(int* a, int* b) { a[1] += 5; b[1] = *(volatile int*)b; }"
    x = gn.to_device(np.int32([0, 1, 2, 3]), device="cpu")
    gn.Module.from_source(text).kernel("k")(x[1:], x[2:], grid=1, block=1, device="cpu")
    assert gn.to_host(x).tolist() == [0, 1, 7, 7]


def test_the_option_chooses_the_emulator_and_auto_never_does(add):
    x = np.ones(4, np.int32)
    with gn.options(device="cpu"):
        pickle.loads(pickle.dumps(add))(x, x, grid=1, block=4)
        with pytest.raises(ValueError, match="cannot run on the CPU"):
            add.tune(x, x, threads=4)
    assert x.tolist() == [2] * 4
    with gn.options(device="auto"):
        with pytest.raises(ValueError, match='device="cpu" to emulate'):
            add(gn.to_device(x, device="cpu"), x, grid=1, block=4)
        if not gn.devices():
            with pytest.raises(gn.NoDeviceError, match='pass device="cpu"'):
                add(x, x, grid=1, block=4)


def test_the_checks_are_those_of_a_gpu(add):
    x = np.ones(4, np.int32)
    with pytest.raises(TypeError, match="needs an array of int32"):
        add(np.ones(4), x, threads=4, device="cpu")
    with pytest.raises(ValueError, match="limit is 1024"):
        add(x, x, grid=1, block=2000, device="cpu")
    with pytest.raises(ValueError, match="shared memory"):
        add(x, x, grid=1, block=4, shared=1 << 20, device="cpu")


def test_options_and_the_compilers_macros_are_seen():
    text = """__global__ void k(int* x) {
        #if defined(__CUDACC__) && __CUDA_ARCH__ >= 600
            *x = A + B + sizeof "asm(<<<>>>)";
        #endif
    }"""
    x = np.zeros(1, np.int32)
    module = gn.Module.from_source(text, ["-DA=100", "--define-macro=B=1000", "--use_fast_math"])
    module.kernel("k")(x, grid=1, block=1, device="cpu")
    assert x == 1112


def test_what_only_a_gpu_has_is_refused():
    text = "__global__ void k(float* x, unsigned long long t) { *x = tex1Dfetch<float>(t, 0); }"
    with pytest.raises(gn.CompileError, match=r"(?s)cannot be emulated.*tex1Dfetch"):
        gn.Module.from_source(text).kernel("k")(None, 0, threads=1, device="cpu")


@pytest.mark.parametrize("linkage", ["", 'extern "C"'])
def test_a_binary_is_refused(tmp_path, linkage):
    module = gn.Module.load(nvcc(tmp_path, "ptx", POLYNOMIAL.replace("LINKAGE", linkage)))
    with pytest.raises(ValueError, match="needs its source"):
        module.kernel("polynomial")(None, np.int32(0), np.float32(1), None, threads=1, device="cpu")


def test_without_a_compiler_the_error_says_so(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(gn.CompileError, match=r"needs a C\+\+ compiler.*no-such-compiler"):
        gn.Module.from_source(ADD).kernel("add")(None, None, threads=1, device="cpu")


def test_a_python_built_against_an_old_glibc_will_do(add, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    x = np.ones(4, np.int32)
    add(x, x, grid=1, block=4, device="cpu")
    assert x.tolist() == [2] * 4


@pytest.mark.slow
def test_a_fault_leaves_no_worker_to_a_process_that_adopts_orphans():
    text = "__global__ void k(volatile int* x) { while (blockIdx.x && !*x) {} x[9] = 1; }"
    printed = run_script(f"""
        import ctypes, os
        PR_SET_CHILD_SUBREAPER = 36
        assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
        gn.set_options(device="cpu", cpu_threads=3)
        try:
            gn.Module.from_source({text!r}).kernel("k")(np.int32([0]), grid=3, block=1)
        except gn.CudaError:
            print("fault")
        try:
            os.wait()
        except ChildProcessError:
            print("no child")
    """)
    assert printed == "fault\nno child"
