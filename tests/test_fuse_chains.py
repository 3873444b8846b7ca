"""Runs of float arithmetic on the CPU, which stay in registers and must keep NumPy's bits."""

import itertools

import numpy as np
import pytest
from compiled_loops import compiling_cost
from formulas import in_numpy
from places import assert_identical, run_script

import gpunum as gn
from gpunum._codegen import runs

CHAINED = [np.add, np.subtract, np.multiply, np.divide, np.negative, np.abs, np.square, np.sqrt]
OTHERS = [np.fabs, np.maximum, np.floor, lambda a, b: np.where(a < b, a, 2)]
LENGTHS = [1, 7, 8, 17, 31, 32, 33, 63, 64, 65, 127, 129, 510, 1023, 1025, 2100]


def random_formula(rng):
    """Of a matrix, a column, a row and a 0-d array. Values are read again, near and far."""
    steps = []
    for count in range(5, 5 + rng.integers(1, 40)):
        kinds = OTHERS if rng.random() < 0.1 else CHAINED
        function = kinds[rng.integers(len(kinds))]
        near = [count - 1, count - 1, count - 2, *rng.integers(count, size=3)]
        steps.append((function, rng.choice(near, getattr(function, "nin", 2))))
    kept = rng.integers(5, 5 + len(steps))

    def formula(*arrays):
        values = [*arrays, arrays[0].dtype.type(0.3)]
        for function, operands in steps:
            values.append(function(*(values[each] for each in operands)))
        return values[-1] + arrays[0], values[kept] * arrays[0]

    return formula


def check_random(seed):
    rng = np.random.default_rng(seed)
    formula, dtype = random_formula(rng), rng.choice(["f4", "f8"])
    for length in rng.choice(LENGTHS, 3):
        wider = rng.uniform(-1, 4, (5, length + 3)).astype(dtype)
        matrix = wider[:, 1:-2] if rng.random() < 0.5 else wider[:, :length].copy()
        row = rng.uniform(0, 4, (length, 2)).astype(dtype)[:, 0]
        arrays = matrix, wider[:, -1:], row, np.array(1.7, dtype)
        wanted = in_numpy(formula, *arrays)
        for result, right in zip(gn.fuse(formula)(*arrays, device="cpu"), wanted, strict=True):
            assert_identical(result, right, seed)

        largest = gn.fuse(lambda *each: formula(*each)[0].max(axis=1))(*arrays, device="cpu")
        np.testing.assert_array_equal(largest, wanted[0].max(axis=1), str(seed))

        around = wider.copy()
        gn.fuse(formula)(*arrays, out=(None, matrix), device="cpu")
        assert_identical(matrix, wanted[1], seed)
        assert_identical(wider[:, [0, -2, -1]], around[:, [0, -2, -1]], seed)


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # from steps on NumPy scalars alone
def test_random_formulas(seed):
    check_random(seed)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_compiled_formulas(share, monkeypatch):
    made, compiled = [], runs.compiled
    monkeypatch.setattr(runs, "compiled", lambda *x: made.append(compiled(*x)) or made[-1])
    with compiling_cost(0):
        for seed in range(1000, 1300 if share == 1 else 1008):
            check_random(seed)
    assert sum(each is not None for each in made) > 8


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "f4", "f8"])
def test_compiled_operations(dtype):
    def formula(a, b, column):
        less, wide = a < b, a.astype(float) + column
        narrow = np.where(less ^ (a == column), np.maximum(a, b), np.minimum(a, column))
        whole = (a << b) ^ (~a >> b) if a.dtype.kind in "iu" else np.floor(wide) * np.sign(wide)
        return narrow * a + b, whole, (np.exp(wide) > b) & ~np.isnan(wide), abs(narrow).astype("f4")

    values = np.array([0, -0.0, 1, -1, 2.5, 3, 7, 64, 127, -128, np.inf, np.nan])
    with np.errstate(all="ignore"):
        a, b = np.random.default_rng(0).choice(values, (2, 9, 333)).astype(dtype)
        wanted = formula(a, b, b[:, :1])
    with compiling_cost(0):
        found = gn.fuse(formula)(a, b, b[:, :1], device="cpu")
    for result, right in zip(found, wanted, strict=True):
        assert_identical(result, right)


@pytest.mark.slow
@pytest.mark.parametrize("level", ["baseline", "avx2"])
def test_simd_levels(level):
    script = """
        from test_fuse_chains import check_random
        for seed in range(60):
            check_random(seed)
    """
    run_script(script, GPUNUM_SIMD=level)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "formula",
    [
        lambda x, a, b: (x / 3 + a * b - np.square(a) - b * a + np.square(b),),
        lambda x, a, b: (a * b - x / 3, a * x + x / 7),
        lambda x, a, b: ((total := x / 3) + a * b, total),
        lambda x, a, b: (((total := x / 3) - a * b) / total,),
        lambda x, a, b: ((x / 3 + (product := a * b)) / product,),
        lambda x, a, b: ((total := x / 3) + total * a - b * b,),
    ],
)
def test_a_product_is_rounded_before_it_is_added(formula, dtype):
    rng = np.random.default_rng(0)
    for length in (5, 29, 301):
        x, *factors = (
            rng.uniform(1, 2, shape).astype(dtype)
            for shape in [(3, length), (3, length), (3, 1), (length,), ()]
        )
        for a, b in itertools.product(factors, repeat=2):
            results = gn.fuse(formula)(x, a, b, device="cpu")
            for result, right in zip(results, formula(x, a, b), strict=True):
                assert_identical(result, right)


def test_a_number_outlasts_the_chain_that_reads_it():
    """Its register is free once it is read, and a later step's result must not spoil it."""

    def formula(x, s):
        y = (x + 1) * (s * 3)
        z = y - x
        return (z * y + z) / (z - y * y)

    x, s = np.linspace(1, 2, 300), np.array(0.7)
    assert_identical(gn.fuse(formula)(x, s, device="cpu"), formula(x, s))


def test_arrays_that_are_written_in_place_and_read_afterwards():
    def rotate(x, y):
        x[:], y[:] = 0.6 * x + 0.8 * y, np.floor(0.6 * y) - 0.8 * x

    given, wanted = (np.arange(600.0).reshape(2, 300) for _ in range(2))
    gn.fuse(lambda x, y: (0.6 * x + 0.8 * y, np.floor(0.6 * y) - 0.8 * x))(
        *given, out=tuple(given), device="cpu"
    )
    rotate(*wanted)
    assert_identical(given, wanted)


def test_a_run_longer_than_any_chain():
    def logistic(x):
        for _ in range(300):
            x = 3.7 * x * (1 - x)
        return x

    x = np.linspace(0.1, 0.9, 100)
    assert_identical(gn.fuse(logistic)(x, device="cpu"), logistic(x))
