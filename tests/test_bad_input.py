"""Bad input raises before any work, says what is wrong, and leaves `out` as it was."""

import pickle

import numpy as np
import pytest

import gpunum as gn

AxisError = np.exceptions.AxisError
MATRIX = np.ones((3, 4))


@pytest.mark.parametrize(
    ("function", "operands", "keywords", "error", "words"),
    [
        (gn.sum, [MATRIX], {"axis": 2}, AxisError, "axis 2 is out of bounds"),
        (gn.sum, [MATRIX], {"axis": (1, -1)}, ValueError, "duplicate"),
        (gn.sum, [MATRIX], {"axis": 0}, ValueError, r"out has shape \(3,\).*\(4,\)"),
        (gn.sum, [MATRIX], {"axis": 1, "keepdims": True}, ValueError, "out has shape"),
        (gn.sum, [MATRIX], {"axis": 1, "dtype": "f2"}, TypeError, "float16"),
        (gn.var, [MATRIX], {"axis": 1, "dtype": int}, TypeError, "float64"),
        (gn.var, [MATRIX], {"axis": 1, "ddof": "1"}, TypeError, "real number"),
        (gn.argmin, [MATRIX], {"axis": 1}, TypeError, "int64 array as out"),
        (gn.min, [np.ones((3, 0))], {"axis": 1}, ValueError, "axis 1 is empty"),
        (gn.matvec, [MATRIX, np.ones(3)], {}, ValueError, r"\(3, 4\) and \(3,\)"),
        (gn.matvec, [MATRIX, np.ones(1)], {}, ValueError, "mismatch"),
        (gn.matvec, [np.ones(4), np.ones(4)], {}, ValueError, "too few dimensions"),
        (gn.matvec, [MATRIX, np.ones(4)], {"dtype": int}, TypeError, "same_kind"),
        (gn.vecdot, [MATRIX, np.ones((2, 4))], {}, ValueError, "broadcast"),
        (gn.polyval, [MATRIX, np.ones(3)], {}, ValueError, "one dimension"),
        (gn.polyval, [2.0, np.ones(3)], {}, TypeError, "one dimension"),
        (gn.polyval, [[1.5], np.ones(3)], {"dtype": int}, TypeError, "same_kind"),
        (gn.polyval, [[1.5], np.ones(4)], {}, ValueError, "out has shape"),
    ],
)
def test_out_is_untouched(place, function, operands, keywords, error, words):
    out = place.put(np.full(3, 7.0))
    with pytest.raises(error, match=words):
        function(*map(place.put, operands), out=out, device=place.device, **keywords)
    assert gn.to_host(out).tolist() == [7, 7, 7]


def test_an_all_nan_slice_leaves_out_untouched(place):
    array = np.ones((5000, 3))
    array[-1] = np.nan
    out = place.put(np.full(5000, 7))
    with pytest.raises(ValueError, match="All-NaN"):
        gn.nanargmin(place.put(array), 1, out=out, device=place.device)
    assert np.all(gn.to_host(out) == 7)


@pytest.mark.parametrize("dtype", ["f2", "g", "G", "O", "U3", "M8[s]", "m8[s]", "i4,f4"])
def test_unsupported_dtypes_are_named(dtype):
    array = np.zeros(3, dtype)
    for call in (
        gn.sum,
        gn.to_device,
        lambda a: gn.polyval([1], a),
        lambda a: gn.zeros(2, a.dtype),
    ):
        with pytest.raises(TypeError, match=r"astype|\.real") as caught:
            call(array)
        assert str(array.dtype) in str(caught.value)


def test_masked_arrays_are_refused():
    masked = np.ma.array([1.0, 2.0], mask=[True, False])
    for call in (
        gn.sum,
        gn.to_device,
        lambda a: gn.full(2, a),
        lambda a: gn.polyval([1], [1, 2], out=a),
    ):
        with pytest.raises(TypeError, match=r"masked.*filled"):
            call(masked)


def test_unusable_out():
    frozen = np.zeros(3)
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        gn.sum(MATRIX, 1, out=frozen)
    with pytest.raises(TypeError, match="not list"):
        gn.sum(MATRIX, 1, out=[0, 0, 0])
    with pytest.raises(TypeError, match="same_kind"):
        gn.matvec(MATRIX, np.ones(4), out=np.zeros(3, int))


@pytest.mark.parametrize(
    "name",
    ["gpu", "CPU", "", "cuda:", "cuda:-1", "cuda:0 ", "cuda:0\0", "cuda:" + "9" * 30, "\ud800"],
    ids=ascii,
)
def test_unknown_devices(name):
    for call in (lambda: gn.sum([], device=name), lambda: gn.set_options(device=name)):
        with pytest.raises(ValueError, match="'auto', 'cpu', 'cuda' or 'cuda:N'"):
            call()


def test_a_gpu_that_is_not_there_is_never_a_cpu_run():
    for array in ([1.0], []):
        with pytest.raises(gn.NoDeviceError):
            gn.sum(array, device="cuda:99")


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: gn.zeros(-1), ValueError),
        (lambda: gn.zeros(2.5), TypeError),
        (lambda: gn.zeros(None), TypeError),
        (lambda: gn.empty((2**40, 2**40)), ValueError),
        (lambda: gn.empty((1,) * 65), ValueError),
        (lambda: gn.full(3, [1, 2]), ValueError),
        (lambda: gn.full(3, 300, np.uint8), OverflowError),
        (lambda: gn.arange(0, 5, 0), ZeroDivisionError),
        (lambda: gn.arange(np.nan), ValueError),
        (lambda: gn.arange(np.inf), ValueError),
        (lambda: gn.arange(2**62), ValueError),
        (lambda: gn.arange(3, dtype=bool), TypeError),
        (lambda: gn.sum([1], device=0), TypeError),
        (lambda: gn.sum([1], 0, None), TypeError),
    ],
)
def test_bad_arguments(call, error):
    with pytest.raises(error):
        call()


def test_error_classes():
    for error in (gn.NoDeviceError, gn.CompileError, gn.CudaError):
        assert error.__bases__ == (gn.Error,)
    assert gn.OutOfMemoryError.__bases__ == (gn.CudaError, MemoryError)
    assert gn.DeviceLostError.__bases__ == (gn.CudaError,)
    assert type(pickle.loads(pickle.dumps(gn.NoDeviceError("why")))) is gn.NoDeviceError
