"""What is particular to DeviceArrays. test_fuse_functions.py runs NumPy's functions on them."""

import operator

import numpy as np
import pytest
from places import assert_identical

import gpunum as gn

A = np.arange(1.0, 4201).reshape(30, 140)
ARITHMETIC = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift".split()  # noqa: SIM905


@pytest.mark.parametrize("name", [*ARITHMETIC, "lt", "le", "gt", "ge", "eq", "ne"])
def test_operators(device, name):
    function = getattr(operator, name)
    host = np.arange(1, 9, dtype="i4")
    resident = gn.to_device(host, device=device)
    for pair, plain in [
        ((resident, 3), (host, 3)),
        ((3, resident), (3, host)),
        ((host, resident), (host, host)),
    ]:
        result = function(*pair)
        assert result.device == resident.device
        assert_identical(gn.to_host(result), function(*plain))
    if name in ARITHMETIC and name != "truediv":
        assert getattr(operator, f"i{name.rstrip('_')}")(resident, 3) is resident
        assert_identical(gn.to_host(resident), function(host, 3))


def edit(a):
    a[0] = 5
    a[1:, ::-3] = np.arange(47)
    a[2, 3] = -1.5
    a[3:] = a[:-1][2:]
    a[4:9, 1:] *= 2
    a[a > 4000] = 0
    a.T[7] = a[:1, :30]
    a.reshape(-1)[::11] += a[5, 5]
    np.flip(a)[0, :3] = [7, 8, 9]
    np.add(a[0], 1, out=a[-2:])
    np.clip(a, 1, 3000, out=a)
    a.sum(0, out=a[6])
    a.copy()[:] = 0
    a += a[::-1]


def test_views_share_memory_and_assignment_follows_numpy(device):
    resident, expected = gn.to_device(A, device=device), A.copy()
    edit(resident)
    edit(expected)
    assert_identical(gn.to_host(resident), expected)


def test_a_view_keeps_its_memory_alive(device):
    view = gn.to_device(A, device=device)[3:][::-2, 1::3].T
    gn.free_memory()
    others = [gn.zeros(A.shape, device=device) for _ in range(3)]
    assert_identical(gn.to_host(view), A[3:][::-2, 1::3].T)
    assert view.strides == A[3:][::-2, 1::3].T.strides
    assert not gn.any(others[0])


@pytest.mark.parametrize(
    "key", [np.s_[:, 1:], np.s_[::-1, ::-1], np.s_[1:, 4:-4], np.s_[:, 3]], ids=str
)
def test_every_job_takes_views(device, key):
    host = np.sin(A).astype("f4")
    view = gn.to_device(host, device=device)[key]
    for job in (
        gn.sum,
        gn.argmin,
        lambda x: gn.var(x, 0),
        lambda x: gn.vecdot(x, x),
        lambda x: gn.polyval([2, 1], x),
    ):
        with gn.options(device="cpu"):
            assert_identical(gn.to_host(job(view)), job(host[key]))


def test_numbers(device):
    resident = gn.to_device(A, device=device)
    assert_identical(resident[1, 2], A[1, 2])
    assert (float(resident[:1, 0]), int(resident[:1, 1]), list(resident[0, :2])) == (1.0, 2, [1, 2])


def test_a_host_array_can_be_updated_from_a_device(device):
    host = np.ones(3)
    host += gn.arange(3, device=device)
    assert host.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "operation",
    [
        np.unwrap,
        np.hypot.accumulate,
        float,
        lambda d: d[True],
        lambda d: np.arcsin(d * 1j),
        lambda d: np.histogram(d, "auto"),
    ],
)
def test_what_is_lacking_names_to_host(device, operation):
    with pytest.raises(TypeError, match=r"gn\.to_host"):
        operation(gn.to_device(A, device=device))


def test_mistakes_change_nothing(device):
    resident = gn.arange(6, device=device)
    with pytest.raises(AttributeError, match=r"gn\.to_host"):
        resident.tobytes()
    with pytest.raises(TypeError, match="same_kind"):
        resident += 0.5
    with pytest.raises(ValueError, match="broadcast"):
        resident[:] = [1, 2]
    with pytest.raises(IndexError):
        resident[6] = 1
    assert gn.to_host(resident).tolist() == list(range(6))


@pytest.mark.skipif(not hasattr(np, "minmax"), reason="NumPy 2.6")
def test_minmax(device):
    a = np.array([[3.0, -1, 2], [0, 7, 5]])
    assert np.minmax(gn.to_device(a, device=device)) == (-1, 7)
    found = gn.fuse(lambda a: np.minmax(a, 0, keepdims=True), strict=True)(a, device=device)
    np.testing.assert_array_equal(found, np.minmax(a, 0, keepdims=True))


def test_a_product_of_bools_in_place():
    flip = np.array([[False, True], [True, False]])
    d = gn.to_device(flip)
    d @= flip
    assert gn.to_host(d).tolist() == (flip @ flip).tolist()


def test_fill():
    filled = gn.zeros((2, 3), "i4", device="cpu")
    filled.fill(2.5)
    assert filled.tolist() == [[2] * 3] * 2
