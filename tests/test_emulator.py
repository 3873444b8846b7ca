"""The emulator itself: what it computes, and the faults that it must show."""

import ctypes
import subprocess
from pathlib import Path

import emulation
import numpy as np
import pytest
from places import run_python

import gpunum as gn

SOURCE = Path(__file__).with_name("emulator_kernels.cu")
FORWARD, REVERSE, RANDOM = range(3)
ORDERS = [(FORWARD, 0), (REVERSE, 0), (RANDOM, 1), (RANDOM, 2)]


class Launch(ctypes.Structure):
    """A gn_emulated_launch."""

    _fields_ = [
        ("kernel", ctypes.c_void_p),
        ("arguments", ctypes.c_void_p),
        ("grid_size", ctypes.c_uint * 3),
        ("block_size", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("order", ctypes.c_int),
        ("seed", ctypes.c_uint64),
    ]


class KernelError(Exception):
    pass


def launcher(folder):
    """Loading the stand-ins would hide a real driver from this process, so this has its own."""
    kernels, scheduler = Path(folder, "kernels.so"), Path(folder, "scheduler.so")
    if not kernels.exists():
        source = f'#include "{SOURCE}"'
        subprocess.run(
            [*emulation.KERNEL_COMPILER, "-o", kernels], input=source.encode(), check=True
        )
        parts = sorted(emulation.KERNELS.glob("emulation/*.c"))
        subprocess.run([*emulation.C_COMPILER, *parts, "-o", scheduler], check=True)
    emulate = ctypes.CDLL(str(scheduler)).gn_emulate
    emulate.restype = ctypes.c_bool
    library = ctypes.CDLL(str(kernels))

    def launch(name, out, grid=(1, 1, 1), block=(64, 1, 1), order=(FORWARD, 0), shared=0):
        kernel = ctypes.addressof(ctypes.c_char.in_dll(library, f"gn_emulated_{name}"))
        pointer = ctypes.pointer(ctypes.c_void_p(out.ctypes.data))
        complaint = ctypes.create_string_buffer(1024)
        asked = Launch(kernel, ctypes.addressof(pointer), grid, block, shared, *order)
        if not emulate(ctypes.byref(asked), complaint):
            raise KernelError(complaint.value.decode())
        return out

    return launch


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("emulator")


@pytest.fixture(scope="module")
def emulated(folder):
    return launcher(folder)


@pytest.fixture(
    params=[*ORDERS, pytest.param(None, marks=[pytest.mark.gpu, pytest.mark.hardware])], ids=str
)
def launch(request):
    """Emulated in each order, and on a GPU, which shows that the expected values are CUDA's."""
    if request.param:
        emulated = request.getfixturevalue("emulated")
        return lambda *given, **how: emulated(*given, **how, order=request.param)

    def on_gpu(name, out, grid=1, block=64):
        gn.Module.load(SOURCE).kernel(name)(out, grid=grid, block=block)
        return out

    return on_gpu


def test_three_dimensions(launch):
    out = launch("places", np.zeros((4, 3, 2, 3, 5, 7, 7), "i4"), grid=(2, 3, 4), block=(7, 5, 3))
    indices = np.moveaxis(np.indices(out.shape[:-1]), 0, -1)
    assert np.array_equal(out[..., :6], indices)
    # A warp is 32 threads in the order of x, then y, then z, and the last one is not full.
    assert (out[..., 6] == np.arange(105).reshape(3, 5, 7) // 32 * 32).all()


def test_shuffles(launch):
    out = launch("shuffles", np.zeros((6, 64), "i4"))
    thread = np.arange(64)
    assert out[0].tolist() == (thread // 8 * 8 + 3).tolist()
    assert out[1].tolist() == np.where(thread % 16 >= 2, thread - 2, thread).tolist()
    assert out[2].tolist() == np.where(thread % 32 < 27, thread + 5, thread).tolist()
    assert out[3].tolist() == (thread ^ 6).tolist()
    assert out[4].tolist() == np.where(thread & 8, thread ^ 8, thread).tolist()
    assert out[5].tolist() == (thread // 32 * 32 + np.where(thread % 2, 1, 30)).tolist()


def test_votes_and_masks(launch):
    out = launch("votes", np.zeros((6, 64), "u4"))
    assert out[0].tolist() == [0x49249249] * 32 + [0x92492492] * 32
    assert out[1].tolist() == [0] * 32 + [1] * 32
    assert out[2].tolist() == [1] * 32 + [0] * 32
    assert out[3].tolist() == ([0x00FF00FF & 0xAAAAAAAA] * 8 + [0] * 8) * 4
    assert out[4].tolist() == [22 + 100] * 64
    assert out[5].tolist() == ([0x3FF] * 10 + [0] * 22) * 2  # the other lanes have ended


def test_atomics(launch):
    out = launch("atomics", np.array([0, 0, 999, 0, -1, 0, 0, 0, 0, 0, 0], "i4"), grid=(3, 1, 1))
    total = sum(range(192))
    assert out[:9].tolist() == [total, -total, 0, 191, -256, 255, 0, 192 % 10, -192 % 10]
    assert out[9:].view("f4").tolist() == [total / 2, 192]


def test_a_barrier_orders_shared_memory(launch):
    out = launch("reverse", np.zeros((2, 64), "i4"), grid=(2, 1, 1))
    assert out.tolist() == np.arange(128).reshape(2, 64)[:, ::-1].tolist()


@pytest.mark.parametrize("name", ["reads_too_early", "writes_too_early", "lane_reads_too_early"])
def test_a_missing_barrier_changes_the_result(emulated, name):
    results = [emulated(name, np.zeros(64, "i4"), order=each, shared=256) for each in ORDERS[:2]]
    assert results[0].tolist() != results[1].tolist()


def test_a_seed_gives_an_order_of_its_own(emulated):
    def arrivals(order):
        return emulated("arrivals", np.zeros(257, "i4"), grid=(4, 1, 1), order=order)[1:].tolist()

    forward, reverse, first, second = map(arrivals, ORDERS)
    assert forward == reverse[::-1] == sorted(first) == list(range(256))
    assert forward != first != second
    assert arrivals(ORDERS[2]) == first


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ends_before_barrier", "thread (40, 0, 0) of block (1, 0, 0) does not reach the barrier"),
        ("two_barriers", "thread (32, 0, 0) of block (0, 0, 0) does not reach the barrier"),
        ("lanes_stay_away", "thread (0, 0, 0) of block (0, 0, 0) waits for lanes of its mask"),
        ("outside_own_mask", "thread (16, 0, 0) of block (0, 0, 0) is not in the mask"),
        ("misaligned", "thread (1, 0, 0) of block (0, 0, 0) uses a misaligned address"),
    ],
)
def test_a_broken_rule_is_named_and_the_next_launch_works(emulated, name, words):
    with pytest.raises(KernelError) as raised:
        emulated(name, np.zeros(64, "i4"), grid=(2, 1, 1))
    complaint, _, line = str(raised.value).rpartition(":")
    assert complaint.startswith(f"{name}: {words}")
    assert complaint.endswith(SOURCE.name)
    assert "// here" in SOURCE.read_text().splitlines()[int(line) - 1]
    assert emulated("reverse", np.zeros(64, "i4")).tolist() == list(range(64))[::-1]


@pytest.mark.skipif(not emulation.SANITIZED, reason="needs AddressSanitizer")
@pytest.mark.parametrize(
    ("name", "report"),
    [("past_static_shared", "global-buffer"), ("past_dynamic_shared", "heap-buffer")],
)
def test_the_sanitizer_guards_shared_memory(emulated, folder, name, report):
    script = f"""if True:
        import numpy, test_emulator
        test_emulator.launcher({str(folder)!r})({name!r}, numpy.zeros(64, "i4"), shared=256)
    """
    assert f"{report}-overflow" in run_python("-c", script, check=False).stderr


@pytest.mark.skipif(not emulation.SANITIZED, reason="needs AddressSanitizer")
@pytest.mark.parametrize("offset", [-8, 8])
def test_the_sanitizer_guards_device_memory(offset):
    script = f"""if True:
        import gpunum as gn
        array = gn.to_device([1.0] * 100, device="cuda")
        whole = array.__cuda_array_interface__
        class Shifted:
            __cuda_array_interface__ = {{**whole, "data": (whole["data"][0] + {offset}, False)}}
        gn.sum(Shifted())
    """
    finished = run_python("-c", script, check=False, **emulation.emulator_variables())
    assert ("use-after-poison" if offset < 0 else "heap-buffer-overflow") in finished.stderr


@pytest.mark.skipif(not emulation.RACE_CHECKS, reason="needs GCC, and no other sanitizer")
def test_a_loops_kernel_that_lacks_a_barrier_races_even_if_its_result_is_right(emulate, tmp_path):
    (tmp_path / "racing.py").write_text(
        "def f(a):\n    for i in range(len(a)):\n        a[i, 1:] = 1\n        a[i, :-1] = 1\n"
    )
    emulate(f"""
        import sys
        import numpy as np, pytest, gpunum as gn
        from gpunum._loops import teams
        sys.path.append({str(tmp_path)!r})
        from racing import f
        gn._core.set_compiling_cost(0)
        teams.Teams.place_barriers = lambda self: None
        with pytest.raises(gn.CudaError, match="writes in a race"):
            gn.fuse(f)(np.ones((19, 300)), device="cuda")
    """)
