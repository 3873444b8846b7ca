"""Indexing by arrays: seeded random keys against NumPy, errors, and sums that repeat."""

import math

import numpy as np
import pytest
from formulas import passes
from oracle import check_program
from places import assert_identical

import gpunum as gn


def random_key(rng, shape):
    key, axis = [], 0
    common = [(3,), (2, 3), (2, 1), ()]
    while axis < len(shape) and (not key or rng.random() < 0.85):
        length, kind = shape[axis], rng.integers(8)
        if kind < 3:
            key.append(rng.integers(-length, length, common[rng.integers(4)]))
        elif kind == 3:
            key.append(rng.permutation(length) < 3)
        elif kind == 4:
            key.append(int(rng.integers(-length, length)))
        else:
            key.append([slice(None), slice(None, None, -2), None][kind - 5])
        axis += key[-1] is not None
    return tuple(key)


def use_key(a, key, how):
    view = a[:, ::-1].swapaxes(0, 2)
    taken = view[key] * 1
    fresh = np.arange(taken.size).reshape(taken.shape) + 0.5
    if how == 0:
        view[key] = fresh
    elif how == 1:
        np.add.at(view, key, fresh)
    else:
        view[key] *= 2
    return taken, a.sum(0)


@pytest.mark.parametrize("seed", range(12))
def test_random_keys(device, seed):
    place = type("Host", (), {"device": device, "put": staticmethod(lambda x: x)})
    for number in range(30 if device == "cpu" else 2):

        def make(number=number):
            rng = np.random.default_rng([seed, number])
            a = rng.integers(99, size=rng.integers(3, 6, rng.integers(3, 5))).astype(float)
            return a, random_key(rng, a.swapaxes(0, 2).shape), (seed + number) % 3

        check_program(place, use_key, make, assert_identical)


def assign(x, i):
    x[i] = 1


def write_and_then_fail(x, i):
    x[0] = 9
    x[i] = 1
    x[1] = 9


OUTSIDE = {
    "gather": lambda x, i: x[i],
    "unused": lambda x, i: (x[i], 0)[1],
    "computed": lambda x, i: x[i * 2 - i].sum(),
    "one axis of two": lambda x, i: x.reshape(2, 5).repeat(2, 1)[0, i],
    "take": lambda x, i: np.take(x, i),
    "take_along_axis": lambda x, i: np.take_along_axis(x, i, 0),
    "scatter": assign,
    "after a write": write_and_then_fail,
    "add.at": lambda x, i: np.add.at(x, i, 1),
    "mask": lambda x, i: x[i > 0],
    "floats": lambda x, i: x[i * 0.0],
}


@pytest.mark.parametrize("index", [10, -11, 2**62, -(2**63)])
@pytest.mark.parametrize("name", OUTSIDE)
def test_an_index_out_of_range(place, name, index):
    plain, i = np.arange(10.0), np.array([3, index, -10])
    given = place.put(plain.copy())
    with pytest.raises(IndexError):
        OUTSIDE[name](plain, i)
    with pytest.raises(IndexError):
        gn.fuse(OUTSIDE[name])(given, place.put(i), device=place.device)
    assert_identical(gn.to_host(given), plain)


def test_an_index_error_can_be_caught_where_it_is_raised(place):
    def careful(x, i):
        try:
            return x[i + 1]
        except IndexError:
            return x[i] * 2

    check_program(place, careful, lambda: (np.arange(5.0), np.array([1, 4])))


def test_float_sums_are_accurate_and_repeat(device):
    rng = np.random.default_rng(2)
    i = rng.integers(0, 40, 100_000)
    x = rng.standard_normal(len(i)) * 10.0 ** rng.integers(-6, 6, len(i)) * 1e15 ** (i - 20.0)
    totals = gn.fuse(lambda i, x: np.bincount(i, x), strict=True)
    expected = totals(i, x, device="cpu")
    np.testing.assert_allclose(expected, [math.fsum(x[i == n]) for n in range(40)], 3e-16)
    order = rng.permutation(len(i))
    for options in [{"cpu_threads": 1}, {"max_blocks": 3}, {"memory_limit": 1 << 20}]:
        with gn.options(device=device, **options):
            assert_identical(totals(i[order], x[order]), expected)


def test_the_last_of_many_duplicates_stays(place):
    def last(x, i):
        x[i] = np.arange(len(i))

    check_program(place, last, lambda: (np.zeros(7), np.arange(300_000) ** 2 % 7), assert_identical)


def test_a_masked_formula_is_one_pass():
    def update(x, y):
        m = x > y
        x[m] = np.sqrt(x[m] - y[m])

    assert passes(update, np.ones(1000), np.ones(1000), device="cpu") == (1, 0)
