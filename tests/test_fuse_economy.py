"""Work that a call must not do: a needless pass, a slow product, a compilation that cannot pay."""

import numpy as np
import pytest
from formulas import assert_close, facts, passes
from oracle import check_program
from places import assert_identical

import gpunum as gn
from gpunum import _core

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    "function", [lambda x: np.cumsum(x[::-1])[::-1], lambda x: (x * 2).reshape(-1)[::-1]]
)
def test_a_result_that_is_returned_backwards_is_not_copied(place, function):
    check_program(place, function, lambda: (np.arange(6000.0).reshape(60, 100),))
    assert passes(function, np.ones(6000)) == (1, 0)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
@pytest.mark.parametrize("name", ["mean", "std"])
def test_the_mean_of_a_selection(place, dtype, name):
    def function(value, h):
        return getattr(value[(h >= 0.2) & (h < 0.5)], name)()

    value, h = (100 * RNG.random(9000)).astype(dtype), RNG.random(9000)
    assert_close(place.call(gn.fuse(function), value, h), function(value, h))


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
@pytest.mark.parametrize(
    "shapes", [[(5000, 3), (3, 3)], [(8, 300), (300, 200)], [(2, 2), (2, 9000)], [(40, 40)] * 2]
)
def test_on_the_cpu_a_product_of_matrices_is_numpys_own(dtype, shapes):
    a, b = (RNG.random(shape).astype(dtype) for shape in shapes)
    assert_identical(gn.fuse(lambda a, b: a @ b, device="cpu")(a, b), a @ b)
    assert_close(gn.fuse(lambda a, b: abs(a @ b), device="cpu", strict=True)(a, b), abs(a @ b))


def test_a_stack_of_tiny_products_stays_fused():
    assert facts(lambda a: a @ a + 1, np.ones((5000, 3, 3))).passes > 0


@pytest.mark.parametrize("product", [np.matmul, np.dot])
@pytest.mark.parametrize("view", [np.s_[...], np.s_[:, ::2], np.s_[..., ::-1]], ids=str)
def test_a_stack_times_one_matrix(place, product, view):
    def make():
        rng = np.random.default_rng(1)
        return rng.random((20, 30, 1, 64)), rng.random((64, 50))

    check_program(place, lambda a, b: product(a[view], b), make)


def test_a_long_loop_body_waits_longer_for_the_compiler():
    def short(x, y, rounds):
        for i in range(rounds):
            x[i % 9] = y[i % 7] + 1

    def rich(x, y, rounds):
        for i in range(rounds):
            x[1:] = np.where(y[1:] > i, x[:-1], y[:-1]).max() + x[1:] * y[1:]
            y[x > 2] = (x[x > 2] - y.min()).argmax()
            x[:] = np.minimum(x, 1) - y[::-1].argmin()

    def operations_before_compiling(function, each):
        fused, before, calls = gn.fuse(function), _core.compiled_rounds(), 0
        while _core.compiled_rounds() == before:
            fused(np.ones(9), np.ones(9), 100)
            calls += 1
        return calls * 100 * each

    assert operations_before_compiling(rich, 25 * 8) > 2 * operations_before_compiling(short, 5)
