"""Work that a call must not do: a needless pass, a slow product, a compilation that cannot pay."""

import tracemalloc
import warnings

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
def test_a_product_with_few_rows_and_long_sums_is_left_to_blas(dtype):
    a, b = (RNG.random(shape).astype(dtype) for shape in [(8, 300), (300, 200)])
    assert_identical(gn.fuse(lambda a, b: a @ b, device="cpu")(a, b), a @ b)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "shapes",
    [
        [(30_000, 3), (3, 3)],
        [(2, 2), (2, 9001)],
        [(301, 16), (16, 263)],
        [(7, 500, 5), (5, 9)],
        [(4000, 16), (16, 8)],
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_a_product_with_short_sums_has_the_bits_of_its_definition(place, dtype, shapes, order):
    a, b = (RNG.standard_normal(shape).astype(dtype, order)[::-1] for shape in shapes)
    a.flat[3], b.flat[1] = np.inf, -0.0
    expected = 0.0
    with np.errstate(invalid="ignore"):
        for k in range(len(b)):
            expected = expected + (a[..., k, None] * b[k]).astype("f8")
    assert_identical(place.call(gn.fuse(lambda a, b: a @ b), a, b), expected.astype(dtype))


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize(
    "shapes", [[(9000, 2), (2, 3)], [(2, 2), (2,) * 14], [(40, 16), (16, 131)]]
)
def test_a_complex_one_has_the_bits_of_its_pass(place, dtype, shapes):
    a, b = ((RNG.random(shape) - 1j * RNG.random(shape)).astype(dtype) for shape in shapes)

    def product(a, b):
        return np.tensordot(a, b, (1, b.ndim // 3))

    result = place.call(gn.fuse(product), a, b)
    assert_identical(result, gn.fuse(product, strict=True, device="cpu")(a, b))
    np.testing.assert_allclose(result, product(a, b), atol=1e-5)


@pytest.mark.parametrize("product", [np.matmul, np.dot, np.inner])
@pytest.mark.parametrize("dtypes", [(">f8", "f8"), ("f8", ">f8"), (">i4", "i4")], ids=str)
@pytest.mark.parametrize("rows", [3, 4, 9000])
def test_a_factor_in_the_other_byte_order(product, dtypes, rows):
    fused = gn.fuse(lambda a, b: product(a, b))
    for _ in range(2):
        a, b = (
            RNG.integers(9, size=(n, 3)).astype(x) for n, x in zip((rows, 3), dtypes, strict=True)
        )
        assert_identical(fused(a, b), product(a, b))


@pytest.mark.parametrize("step", [lambda p: p @ np.eye(8), lambda p: np.sort(p, axis=1)])
def test_a_loop_of_steps_that_are_not_fused_lets_go_of_its_arrays(step):
    def repeat(p):
        for _ in range(400):
            p = step(p)
        return p

    tracemalloc.start()
    with warnings.catch_warnings(action="ignore", category=gn.PerformanceWarning):
        gn.fuse(repeat, device="cpu")(np.ones((16384, 8)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150 << 20  # of 400 MiB in all


def test_totals_of_slices_that_keep_changing_are_not_each_given_a_program():
    def lags(x):
        return np.array([x[: len(x) - k] @ x[k:] for k in range(1500)])

    x = RNG.random(5000)
    assert_close(gn.fuse(lags, device="cpu")(x), lags(x))
    assert facts(lags, x, device="cpu").passes < 500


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
            y[x > 2] = (x[x > -np.inf] - y.min()).argmax()
            x[:] = np.minimum(x, 1) - y[::-1].argmin()

    def operations_before_compiling(function, each):
        fused, before, calls = gn.fuse(function), _core.compiled_rounds(), 0
        while _core.compiled_rounds() == before:
            fused(np.ones(9), np.ones(9), 100)
            calls += 1
        return calls * 100 * each

    assert operations_before_compiling(rich, 25 * 8) > 2 * operations_before_compiling(short, 5)
