import pickle

import awkward
import numpy as np
import pytest
from places import assert_identical, run_script
from user_kernels import PARTICLE, POLYNOMIAL, SOURCE, nvcc

import gpunum as gn

pytestmark = [pytest.mark.gpu, pytest.mark.hardware]


@pytest.fixture
def module():
    return gn.Module.from_source(SOURCE)


def test_a_python_float_becomes_the_declared_float(module):
    x = np.arange(1001, dtype=np.float32)
    module.kernel("scale")(x, 1.5, x.size, threads=x.size)
    resident = gn.to_device(x)
    module.kernel("scale")(resident[1:], 2, 1000, threads=1000)
    assert_identical(gn.to_host(resident), np.arange(1001, dtype=np.float32) * 3)


@pytest.mark.parametrize("linkage", ["", 'extern "C"'])
@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("ptx", ()),
        ("cubin", ()),
        ("fatbin", ()),
        ("fatbin", ("-arch=all-major", "-Xfatbin=-compress-all")),
    ],
)
def test_the_polynomial_in_each_binary_form(tmp_path, form, options, linkage):
    module = gn.Module.load(nvcc(tmp_path, form, POLYNOMIAL.replace("LINKAGE", linkage), *options))
    assert module.kernels == ["polynomial"]
    kernel = module.kernel("polynomial")
    p, result = np.array([1, -2, 0.5, 4], np.float32), np.zeros(1, np.float32)
    if linkage:
        with pytest.raises(TypeError, match=r"parameter 2 .*ambiguous.*signature="):
            kernel(p, 3, 1.5, result, threads=1)
        with pytest.raises(TypeError, match=r"parameter 3 .* 4 bytes"):
            kernel(p, np.int32(3), np.float64(1.5), result, threads=1)
        with pytest.raises(TypeError, match="takes 4 arguments"):
            kernel(p, threads=1)
        with pytest.raises(ValueError, match="parameter 3 has 4 bytes"):
            module.kernel("polynomial", "const float*, int, double, float*")
        with pytest.raises(ValueError, match="has 4 parameters"):
            module.kernel("polynomial", "const float*, int")
        kernel(p, np.int32(3), np.float32(2), result, threads=1)
        assert result == np.polyval(p[::-1], 2)
        kernel = module.kernel("polynomial", signature="const float*, int, float, float*")
    kernel(p, 3, 1.5, result, grid=1, block=1)
    assert result == np.polyval(p[::-1], 1.5)
    assert module.symbol("counter", np.int32).read().tolist() == [7]
    with pytest.raises(TypeError, match="dtype="):
        module.symbol("counter").write(3)


def test_a_binary_for_another_gpu(tmp_path):
    other = 80 if gn.devices()[0].compute_capability[0] != 8 else 90
    path = nvcc(tmp_path, "cubin", POLYNOMIAL.replace("LINKAGE", ""), f"-arch=sm_{other}")
    with pytest.raises(gn.CudaError, match=f"built for the architecture sm_{other}, and .* is sm_"):
        gn.Module.load(path)


def test_mixed_parameters_each_land_in_their_place(module):
    out = np.zeros(8)
    particle = np.array([(-3, 1e300, (1, 2, -7), 0.25)], PARTICLE)[0]
    module.kernel("mixed")(-128, 0.1, -32768, out, particle, True, grid=1, block=1)
    assert out.tolist() == [-128, 0.1, -32768, -3, 1e300, -7, 0.25, 1]


def test_structs_vectors_and_enums(module):
    points, particles = np.zeros((4, 3), np.float32), np.ones(8, PARTICLE)
    module.kernel("move")(points, np.float32([0, 1.5, 0]), 1, particles[::2], grid=1, block=4)
    assert points.tolist() == [[0, 3, 0]] * 4
    assert particles["cell"][:, 1].tolist() == [0, 1, 1, 1, 2, 1, 3, 1]


def test_halves_and_complex_numbers():
    kernel = gn.Module.from_source("""
        #include <cuda_fp16.h>
        #include <cuComplex.h>
        __global__ void k(half* h, half add, cuFloatComplex* z, cuFloatComplex by) {
            h[threadIdx.x] += add;
            z[threadIdx.x] = cuCmulf(z[threadIdx.x], by);
        }""").kernel("k")
    h, z = np.array([1, 2], ">f2"), np.array([1 + 2j, 3j], ">c8")
    kernel(h, 0.5, z, 1j, grid=1, block=2)
    assert (h.tolist(), z.tolist()) == ([1.5, 2.5], [-2 + 1j, -3])


@pytest.mark.parametrize("n", [1, 1000, 3_000_001])
def test_a_shared_memory_minimum(module, n):
    x = np.random.default_rng(n).normal(size=n).astype(np.float32)
    partial = np.full(n // 32 + 1, np.inf, np.float32)
    module.kernel("block_minimum")(x, n, partial, threads=n, shared=lambda block: 4 * block)
    assert partial.min() == x.min()


@pytest.mark.parametrize("layout", awkward.LAYOUTS)
def test_any_layout_is_packed_in_c_order_and_written_back(module, layout):
    a = np.arange(61 * 257 * 131, dtype=np.int32).reshape(61, 257, 131)
    given, total = awkward.LAYOUTS[layout](a), awkward.LAYOUTS[layout](a.copy())
    if not total.flags.writeable:
        total = total.copy()
    module.kernel("add")(given, np.ascontiguousarray(given), total, given.size, threads=given.size)
    assert np.array_equal(total, 2 * given)


def test_the_gaps_of_a_view_are_left_alone(module):
    x = np.ones((6, 10), np.float32)
    module.kernel("scale")(x[::2, 1::3], 5, 9, threads=9)
    assert x.sum() == 60 + 4 * 9
    assert (x[::2, 1::3] == 5).all()


def test_the_same_array_twice_is_one_buffer(module):
    x, same = np.arange(4.0), np.zeros((), np.int32)
    module.kernel("swap")(x, x[:], same, grid=1, block=4)
    assert same == 1
    module.kernel("swap")(x[::2], x[1::2], same, grid=1, block=2)
    assert (same, x.tolist()) == (0, [1, 0, 3, 2])


def test_a_const_pointer_is_not_copied_back(module):
    x = np.ones(4, np.float32)
    module.kernel("scale", "const float*, float, int")(x, 2, 4, threads=4)
    assert x.tolist() == [1] * 4


@pytest.mark.parametrize("threads", [(70,), (33, 9), (5, 3, 70), (1, 70_000), (0, 4)])
def test_threads_cover_each_cell_once(module, threads):
    width, height, depth = (*threads, 1, 1)[:3]
    cells = np.zeros((depth, height, width), np.int32)
    module.kernel("number_cells")(cells, width, height, depth, threads=threads)
    z, y, x = np.indices(cells.shape)
    assert np.array_equal(cells, x + 100 * y + 10000 * z)


def test_shared_memory_above_48_kib():
    kernel = gn.Module.from_source("""__global__ void k(int* out, int n) {
        __shared__ volatile int own[100];
        extern __shared__ volatile int tile[];
        tile[n - 1] = own[n % 100] = 21;
        *out = tile[n - 1] + own[n % 100];
    }""").kernel("k")
    out = np.zeros(1, np.int32)
    kernel(out, 15_000, threads=1, shared=60_000)
    assert (out[0], kernel.shared_memory, kernel.local_memory) == (42, 400, 0)
    assert 0 < kernel.registers < 64


@pytest.mark.parametrize(
    ("launch", "words"),
    [
        ({"grid": 1, "block": 1025}, "1025 threads in x, and the GPU's limit is 1024"),
        ({"grid": 1, "block": (1, 1, 65)}, "limit is 64"),
        ({"grid": 1, "block": (32, 32)}, "limit is 512, from .*__launch_bounds__"),
        ({"grid": (1, 65536), "block": 1}, "limit is 65535"),
        ({"threads": 10**30}, "limit is"),
        ({"threads": 1, "shared": 1 << 20}, r"1048576 bytes of shared memory.* limit"),
    ],
)
def test_a_launch_past_a_limit_names_it(module, launch, words):
    with pytest.raises(ValueError, match=words):
        module.kernel("block_minimum")(None, 0, None, **launch)


def test_variables(module):
    weights, out = module.symbol("weights"), np.zeros(1, np.float32)
    assert (weights.shape, weights.dtype) == ((2, 3), np.float32)
    weights.write([[1, 2, 3], [4, 5, 6]])
    weights[1, 2] += 0.5
    module.symbol("favourite", PARTICLE).write((1, 2, (3, 4, 5), 10))
    module.kernel("weigh")(out, grid=1, block=3)
    assert out == 16.5
    assert_identical(module.symbol("launches").read(), np.uint32(3))
    assert module.symbol("physics::gravity").read().tolist() == [0, 0, -9.81]
    assert pickle.loads(pickle.dumps(module)).symbol("weights")[1, 2] == 6.5
    with pytest.raises(OverflowError, match="uint32"):
        module.symbol("launches").write(-1)
    with pytest.raises(TypeError, match="cannot take float64"):
        module.symbol("launches").write(1.5)
    with pytest.raises(TypeError, match="float32"):
        module.symbol("weights", np.int32)
    with pytest.raises(ValueError, match=r"no variable 'weight'.*launches.*weights"):
        module.symbol("weight")


def test_a_new_template_shares_the_variables(module):
    weigh, out = module.kernel("weigh"), np.zeros(1, np.float32)
    weigh(out, grid=1, block=2)
    fill = module.kernel("fill<float, 3>")
    module.symbol("weights")[0, 0] = 100
    weigh(out, grid=1, block=2)
    fill(out, 10, grid=1, block=1)
    assert out == 10 * 3 + 100 + 4


def test_printf_comes_in_order():
    assert run_script("""
        from user_kernels import SOURCE
        greet = gn.Module.from_source(SOURCE).kernel("greet")
        print("before")
        greet(1, grid=1, block=1)
        print("after")
    """).splitlines() == ["before", "hello from thread 0 of 1", "after"]


@pytest.mark.slow  # compute-sanitizer would report the fault
@pytest.mark.parametrize("fault", ["*(volatile int*)8 = 1", "assert(n < 0)"])
def test_a_fault_names_the_kernel_and_spares_the_host(fault):
    *_, first, later, rest = run_script(f"""
        text = "__global__ void clumsy(int* x, int n) {{ *x = n; {fault}; }}"
        x, kept = np.zeros(4, "i4"), gn.zeros(4)
        clumsy = gn.Module.from_source(text).kernel("clumsy")
        for call in (lambda: clumsy(x, 5, threads=1), kept.sum):
            try:
                call()
            except gn.DeviceLostError as error:
                print(error)
        print(x, gn.sum([1, 2], device="cpu"))
    """).splitlines()
    assert all("'clumsy'" in message and "restart" in message for message in (first, later))
    assert rest == "[0 0 0 0] 3"


@pytest.mark.parametrize("put", [np.array, gn.to_device])
def test_tune_works_on_copies_and_keeps_the_best(put):
    module = gn.Module.from_source("""
        __device__ unsigned calls;
        __global__ void k(float* x, int n, int* block) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) x[i] += blockDim.x == 64 ? 2 : 1;
            if (i == 0) calls++;
            if (block) *block = blockDim.x;
        }""")
    kernel, x = module.kernel("k"), put(np.ones(1 << 20, np.float32))
    tuning = kernel.tune(x, x.size, None, threads=x.size)
    assert [row.block for row in tuning.rows] == [32, 64, 128, 256, 512, 1024]
    assert [row.block for row in tuning.rows if row.seconds is None] == [64]
    assert tuning.best == min((row.seconds or 1, row.block) for row in tuning.rows)[1]
    assert "its output differs" in str(tuning)
    assert (gn.max(x), module.symbol("calls").read()) == (1, 0)
    block = np.zeros((), np.int32)
    for each in (kernel, pickle.loads(pickle.dumps(kernel))):
        each(x, x.size, block, threads=x.size)
        assert block == tuning.best


def test_tune_leaves_out_sizes_that_would_overrun_an_output(module):
    x, partial = np.ones(1 << 20, np.float32), gn.zeros((1 << 20) // 256, np.float32)
    tuning = module.kernel("block_minimum").tune(
        x, x.size, partial, threads=x.size, shared=lambda block: 4 * block
    )
    assert [row.block for row in tuning.rows if row.seconds] == [256]
    assert "limit is 512" in tuning.rows[-1].note
