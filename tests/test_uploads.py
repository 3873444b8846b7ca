"""An array crosses the link once in a call, however often it is read."""

import numpy as np
import pytest
from formulas import assert_close

import gpunum as gn

pytestmark = pytest.mark.gpu
RNG = np.random.default_rng(0)


def softmax(x):
    e = np.exp(x - x.min(1, keepdims=True))
    return e / e.mean(1, keepdims=True)


def overlap(h, g):
    return np.minimum(h[:, None], g).sum(2)


def blur(x):
    return x[2:] + x[1:-1] + x[:-2]


def moved(stage, function, *arguments):
    """The result, and the bytes."""
    with gn.profile() as seen:
        result = gn.fuse(function, device="cuda")(*arguments)
    return result, sum(call._stage_bytes[stage] for call in seen.calls)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [(softmax, [(300, 1000)]), (overlap, [(150, 64), (130, 64)]), (blur, [(200_001,)])],
)
@pytest.mark.parametrize("view", [np.s_[...], np.s_[::-1], np.s_[1:]], ids=str)
def test_a_host_array_goes_up_once(function, shapes, view):
    arrays = [RNG.random(shape)[view] for shape in shapes]
    result, uploaded = moved("upload", function, *arrays)
    assert_close(result, function(*arrays))
    assert uploaded == sum(each.nbytes for each in arrays)


def test_one_that_does_not_fit_is_streamed():
    x = RNG.random((600, 1000))
    with gn.options(memory_limit=4 << 20):
        result, uploaded = moved("upload", softmax, x)
    assert_close(result, softmax(x))
    assert uploaded > x.nbytes


def by_element(a):
    s = 0.0
    for i in range(len(a)):
        if a[i, i] > s / 2:
            s = s * 0.5 + a[i][0]
    return s


def test_an_array_that_a_loop_only_reads_does_not_go_back():
    a = RNG.random((300, 300))
    result, uploaded = moved("upload", by_element, gn.to_device(a))
    assert (result, uploaded) == (by_element(a), 0)


def test_a_write_through_a_row_of_it_does():
    def scale(a):
        s = by_element(a)
        for i in range(len(a)):
            row = a[i]
            if row[0] > 0.5:
                row[1] = s + i

    there = gn.to_device(a := RNG.random((300, 300)))
    gn.fuse(scale)(there)
    scale(a)
    assert np.array_equal(gn.to_host(there), a)
