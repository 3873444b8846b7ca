"""Arrays of CuPy, PyTorch, JAX and Numba, both ways. The protocols' own rules need none of them."""

import gc
import textwrap
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from places import assert_identical, run_python

import gpunum as gn

A = np.arange(24, dtype="f4").reshape(4, 6)


class Lent:
    """An array that has DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


@pytest.mark.parametrize("dtype", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"])
def test_dlpack_shares_memory_both_ways(device, dtype):
    d = gn.to_device(A.astype(dtype), device=device)
    out = Lent(d.T[::2, 1])
    assert gn.min(Lent(d[:3, 1:4]), 0, out=out) is out
    expected = A.astype(dtype)
    expected[1, ::2] = expected[0, 1:4]
    assert_identical(gn.to_host(d), expected)
    assert_identical(np.from_dlpack(d, device="cpu"), expected)


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_capsule_keeps_its_array_alive(device, version):
    d = gn.zeros(3, device=device)
    capsule, alive = d.__dlpack__(max_version=version), weakref.ref(d)
    assert ("versioned" in repr(capsule)) == bool(version)
    del d
    assert alive() is not None
    del capsule
    assert alive() is None


def test_what_cannot_be_lent(device):
    d = gn.arange(4, device=device)
    with pytest.raises(BufferError, match="reversed"):
        d[::-1].__dlpack__()
    with pytest.raises(BufferError, match="cannot be lent"):
        d.__dlpack__(dl_device=(2, 7), copy=False)
    assert np.from_dlpack(d[::-1], device="cpu", copy=True).tolist() == [3, 2, 1, 0]
    assert hasattr(d, "__cuda_array_interface__") == (device == "cuda")


def test_bad_interfaces_are_refused(run):
    assert (
        run("""
        from types import SimpleNamespace
        d = gn.to_device(np.ones(4), device="cuda")
        good = d.__cuda_array_interface__
        address = good["data"][0]
        for change in [
            {"mask": good}, {"typestr": "<f2"}, {"typestr": ">f8"}, {"data": (address + 1, False)},
            {"data": (0, False)}, {"data": (address, True)}, {"strides": (0,)}, {"strides": (8, 8)},
        ]:
            try:
                gn.polyval([1], d, out=SimpleNamespace(__cuda_array_interface__=good | change))
            except (TypeError, ValueError) as error:
                print(type(error).__name__[0], end="")
    """)
        == "TTVVVVVV"
    )


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture(params=["cupy", "torch", "jax", "numba.cuda"])
def library(request, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module = pytest.importorskip(request.param)
    put, view, get = {
        "cupy": lambda: (module.asarray, module.asarray, module.asnumpy),
        "torch": lambda: (
            lambda a: module.tensor(a).cuda(),
            module.from_dlpack,
            lambda t: t.cpu().numpy(),
        ),
        "jax": lambda: (module.device_put, module.numpy.from_dlpack, np.asarray),
        "numba.cuda": lambda: (module.to_device, module.as_cuda_array, lambda d: d.copy_to_host()),
    }[request.param]()
    return SimpleNamespace(name=request.param, put=put, view=view, get=get)


@pytest.mark.gpu
@pytest.mark.hardware
def test_as_inputs(library):
    theirs = library.put(A)
    results = {
        "sum": (gn.sum(theirs, 0), A.sum(0)),
        "matvec": (gn.matvec(theirs[1:, ::2], A[0, :3]), A[1:, ::2] @ A[0, :3]),
        "polyval": (gn.polyval(theirs[0], A[0]), np.polyval(A[0], A[0])),
        "fused": (gn.fuse(lambda x: x * theirs - x.max())(theirs), A * A - 23),
        "kept": (gn.fuse(np.square, retrace=False)(theirs), A * A),
        "operator": (gn.to_device(A) + theirs, 2 * A),
        "integral": (gn.integrate(lambda x, k: k, 0, theirs, theirs).value, (A * A).astype("f8")),
        "empty": (gn.sum(library.put(A[:0]), 0), A[0] * 0),
    }
    for name, (result, expected) in results.items():
        assert result.device == "cuda:0", name
        np.testing.assert_allclose(gn.to_host(result), expected, 1e-6, err_msg=name)
    assert_identical(gn.to_host(theirs), A)
    with pytest.raises(ValueError, match="cuda:0"):
        gn.sum(theirs, device="cpu")


@pytest.mark.gpu
@pytest.mark.hardware
def test_as_outputs(library):
    theirs = library.put(A)
    double = gn.Module.from_source("__global__ void k(float* x) { x[threadIdx.x] *= 2; }").kernel(
        "k"
    )
    calls = [
        lambda: gn.polyval([1, 1], theirs, out=theirs),
        lambda: gn.fuse(lambda x: x[::-1])(theirs, out=theirs),
        lambda: double(theirs, grid=1, block=A.size) or theirs,
    ]
    for call in calls:
        if library.name == "jax":
            with pytest.raises(ValueError, match="read-only"):
                call()
        else:
            assert call() is theirs
    assert_identical(library.get(theirs), A if library.name == "jax" else 2 * (A + 1)[::-1])


@pytest.mark.gpu
@pytest.mark.hardware
def test_a_device_array_is_shared_and_outlives_its_name(library):
    d = gn.to_device(A)
    theirs = library.view(d)
    assert theirs.__cuda_array_interface__["data"][0] == d.__cuda_array_interface__["data"][0]
    del d
    gc.collect()
    gn.zeros(A.shape, A.dtype)  # would take the memory, if that were free
    assert_identical(library.get(theirs), A)


SLOW_FILL = """extern "C" __global__ void fill(float* x, float value) {
    for (long long start = clock64(); clock64() - start < 200000000;) {}
    x[threadIdx.x] = value;
}"""


@pytest.mark.gpu
@pytest.mark.hardware
def test_work_queued_on_a_side_stream_comes_first(cupy, torch):
    fill = cupy.RawKernel(SLOW_FILL, "fill")
    x, t, d = cupy.zeros(32, "f4"), torch.zeros(32, device="cuda"), gn.zeros(32, "f4")
    gn.sum(x), gn.sum(t), t.add_(0)  # nothing compiles or loads later
    with cupy.cuda.Stream(non_blocking=True):
        fill((1,), (32,), (x, np.float32(1)))
        assert gn.sum(x) == 32
        fill((1,), (32,), (x, np.float32(2)))
        assert gn.sum(SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__)) == 64
        fill((1,), (32,), (cupy.asarray(d), np.float32(3)))
        assert gn.sum(d) == 96
        fill((1,), (32,), (cupy.asarray(d), np.float32(4)))
        del d
        reused = gn.zeros(32, "f4")
    cupy.cuda.Device().synchronize()
    assert gn.sum(reused) == 0
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        assert gn.sum(t.add_(5)) == 160


@pytest.mark.gpu
@pytest.mark.hardware
def test_jax_work_that_is_still_queued_comes_first(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    count = jax.jit(lambda x: jax.lax.fori_loop(0, 500, lambda _, x: x + 1, x))
    assert gn.minmax(count(jax.numpy.zeros(1 << 26, "f4"))) == (500, 500)


@pytest.mark.gpu
@pytest.mark.hardware
def test_tensors_that_cannot_be_taken(torch):
    for device in ("cuda", "cpu"):
        with pytest.raises(TypeError, match="detach"):
            gn.fuse(np.exp)(torch.ones(3, device=device, requires_grad=True))
    ones = torch.ones(3, device="cuda")
    with pytest.raises(TypeError, match="resolve_neg"):
        gn.sum((ones * 1j).conj().imag)
    for dtype in (torch.bfloat16, torch.float16):
        with pytest.raises(TypeError, match=r"float16.*float32"):
            gn.sum(ones.to(dtype))
    with pytest.raises(ValueError, match="broadcast"):
        gn.polyval([1], ones, out=ones[:1].expand(3))
    on_host = torch.zeros(2)
    assert gn.sum(A[:2], 1, out=on_host).tolist() == [15, 51]
    assert type(gn.sum(on_host.pin_memory()[None], 0)) is np.ndarray


@pytest.mark.gpu
@pytest.mark.hardware
@pytest.mark.slow
@pytest.mark.parametrize("ours_first", [True, False])
def test_the_current_context_is_left_alone_in_either_order(ours_first, torch, cupy):
    script = f"""
        import ctypes
        def context():
            found = ctypes.c_void_p()
            ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(found))
            return found.value

        if {ours_first}:
            import gpunum as gn
            assert gn.sum(gn.arange(4)) == 6 and context() is None
        import torch, cupy
        t, c = torch.arange(4, device="cuda"), cupy.arange(4)
        import gpunum as gn, numpy as np
        before = context()
        assert torch.from_dlpack(gn.fuse(np.add)(t, c)).tolist() == [0, 2, 4, 6]
        assert context() == before
        held_at_exit = torch.from_dlpack(gn.arange(4)), cupy.from_dlpack(gn.arange(4))
    """
    run_python("-c", textwrap.dedent(script))
