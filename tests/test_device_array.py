"""Making, moving and inspecting DeviceArrays."""

import weakref

import awkward
import numpy as np
import pytest
from places import assert_identical

import gpunum as gn


@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_round_trip(device, dtype):
    for label, array in awkward.arrays(dtype, seed=0, layouts_per_shape=len(awkward.LAYOUTS)):
        resident = gn.to_device(array, device=device)
        assert (resident.shape, resident.dtype) == (array.shape, dtype), label
        assert_identical(gn.to_host(resident), array, label)


@pytest.mark.parametrize("layout", ["packed", "permuted", "sliced"])
def test_round_trip_in_many_pieces(device, layout):
    array = awkward.LAYOUTS[layout](
        np.arange(301 * 257 * 131, dtype=np.int32).reshape(301, 257, 131)
    )
    back = gn.to_host(gn.to_device(array, device=device))
    assert_identical(back, array)
    assert np.argsort(back.strides).tolist() == np.argsort(array.strides).tolist()


def test_attributes(device):
    array = gn.zeros((3, 5), np.int16, device=device)
    assert (array.ndim, array.size, array.itemsize, array.nbytes, len(array)) == (2, 15, 2, 30, 3)
    assert array.device == {"cpu": "cpu", "cuda": "cuda:0"}[device]
    reference = weakref.ref(array)
    del array
    assert reference() is None


def test_repr(device):
    small, large = gn.arange(3, device=device), gn.empty((100, 9), "f4", device=device)
    where = f"device='{small.device}')"
    assert repr(small) == f"DeviceArray([0, 1, 2], shape=(3,), dtype=int64, {where}"
    assert repr(large) == f"DeviceArray(shape=(100, 9), dtype=float32, {where}"


def test_copies_share_nothing(device):
    host = np.ones(4)
    resident = gn.to_device(host, device=device)
    second = gn.to_device(resident)
    host[0] = 5
    gn.to_host(resident)[1] = 5
    np.asarray(resident)[2] = 5
    gn.polyval([9], host, out=second)
    assert second.device == resident.device
    assert gn.to_host(resident).tolist() == [1, 1, 1, 1]


def test_numpy_conversions(device):
    resident = gn.arange(3, device=device)
    assert_identical(np.asarray(resident, dtype="f4"), np.arange(3, dtype="f4"))
    with pytest.raises(ValueError, match="to_host"):
        np.asarray(resident, copy=False)
    host = np.ones(3)
    assert gn.to_host(host) is host


def test_truth(device):
    resident = gn.zeros(3, device=device)
    with pytest.raises(ValueError, match=r"gn\.any"):
        bool(resident)
    assert not gn.zeros(1, device=device)
    with pytest.raises(TypeError):
        gn.DeviceArray()


@pytest.mark.gpu
def test_moves_between_devices():
    on_cpu = gn.arange(5, device="cpu")
    on_gpu = gn.to_device(on_cpu, device="cuda")
    back = gn.to_device(on_gpu, device="cpu")
    assert (on_gpu.device, back.device) == ("cuda:0", "cpu")
    assert gn.to_host(back).tolist() == [0, 1, 2, 3, 4]
    with pytest.raises(ValueError, match="both 'cpu' and 'cuda:0'"):
        gn.vecdot(on_cpu, on_gpu)


def test_operands_decide_the_device(device):
    resident = gn.arange(5, device=device)
    other = {"cpu": "cuda", "cuda": "cpu"}[device]
    with gn.options(device=other):
        assert gn.polyval([1, 0], resident).device == resident.device
    assert gn.sum(resident, device="auto") == 10
    with pytest.raises(ValueError, match="to_device"):
        gn.sum(resident, device=other)


def test_auto_takes_a_gpu_if_there_is_one():
    expected = "cuda:0" if gn.devices() else "cpu"
    assert gn.to_device([1], device="auto").device == expected
    assert gn.zeros(1, device="auto").device == expected


@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_full_and_zeros(device, dtype):
    for shape in [(), 5, (0, 3), (300, 1001)]:
        assert_identical(
            gn.to_host(gn.full(shape, 3, dtype, device=device)), np.full(shape, 3, dtype)
        )
        assert_identical(gn.to_host(gn.zeros(shape, dtype, device=device)), np.zeros(shape, dtype))
        assert gn.empty(shape, dtype, device=device).shape == np.empty(shape).shape


def test_full_follows_numpy(device):
    for value in (-0.0, True, np.float32(2), [1, 2, 3], [[1.5], [2.5]]):
        assert_identical(gn.to_host(gn.full((2, 3), value, device=device)), np.full((2, 3), value))
    assert gn.zeros(2, device=device).dtype == np.float64


@pytest.mark.parametrize(
    "arguments",
    [
        (0,),
        (1,),
        (100_003,),
        (5, 2),
        (5, -70_000, -3),
        (0.1, 777.7, 0.013),
        (0.1, 777.7, 0.013, "f4"),
        (-0.0, 2.0),
        (0, 3, 0.5, int),
        (250, 9000, 1, "u1"),
        (5, 0, -1, "u2"),
        (2**62, 2**62 + 9),
        (np.float32(3),),
        (0, 1, np.inf),
        (0, 2, 1, bool),
    ],
    ids=str,
)
def test_arange_follows_numpy(device, arguments):
    assert_identical(gn.to_host(gn.arange(*arguments, device=device)), np.arange(*arguments))


def test_free_memory_keeps_live_arrays(device):
    kept = gn.to_device(np.arange(2_000_000), device=device)
    gn.free_memory()
    assert_identical(gn.to_host(kept), np.arange(2_000_000))


@pytest.mark.gpu
def test_out_of_memory_names_the_sizes_and_is_survivable():
    with pytest.raises(gn.OutOfMemoryError, match="MiB are free") as caught:
        gn.empty(2 * gn.devices()[0].memory, np.uint8, device="cuda")
    assert (caught.value.code, caught.value.name) == (2, "CUDA_ERROR_OUT_OF_MEMORY")
    assert gn.sum(gn.arange(5, device="cuda")) == 10
