"""Dask arrays, against the same call on the whole NumPy array, or NumPy in wider precision."""

import os
import signal
import warnings
from fractions import Fraction

import everyday
import numpy as np
import pytest
from oracle import assert_same, close, outcome
from places import assert_identical, run_script

import gpunum as gn

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
CHUNKS = ((0, 3, 6), (2, 0, 5), (4, 2))  # with empty ones, also at the start
PLAIN = "sum prod mean var std min max argmin argmax any all count_nonzero"
NAMES = [*PLAIN.split(), *(f"nan{name}" for name in PLAIN.split()[:9] if name != "prod")]


@pytest.fixture(autouse=True)
def one_thread_and_shallow_trees():
    with dask.config.set(scheduler="synchronous", split_every=2):
        yield


def assert_agrees(lazy, expected, rtol=1e-12):
    assert isinstance(lazy, da.Array)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    with warnings.catch_warnings(action="error"):
        actual = lazy.compute()
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, 1e-6 if expected.dtype == "f4" else rtol)
    else:
        assert_identical(actual, expected)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
def test_reductions(name, dtype):
    a = RNG.integers(-3, 4, (9, 7, 6)).astype(dtype)  # many ties
    if dtype == "f8":
        a[:3, :2, :4] = a[8, 6, 5] = np.nan  # one chunk has nothing else
    lazy = da.from_array(a, CHUNKS)
    for axis, keepdims in [(None, False), (0, True), (-2, False), ((0, 2), False), ((), False)]:
        if "arg" not in name or not isinstance(axis, tuple):
            with warnings.catch_warnings(action="ignore"):
                wide = getattr(np, name)(
                    a.astype("f8") if dtype == "f4" else a, axis, keepdims=keepdims
                )
            expected = np.asarray(wide).astype(getattr(gn, name)(a[-1, :2, 0]).dtype)
            assert_agrees(getattr(gn, name)(lazy, axis, keepdims=keepdims), expected)


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "nansum"])
@pytest.mark.parametrize("dtype", ["i1", "u8", "f4"])
def test_dtype_argument(name, dtype):
    a = RNG.uniform(1, 2.5, 50) * (1 if name == "prod" else 40)
    function = getattr(gn, name)
    assert_agrees(function(da.from_array(a, 7), dtype=dtype), function(a, dtype=dtype))


def test_chunks_run_on_the_device_that_was_asked_for(device):
    a = RNG.normal(size=(50, 40))
    lazy = da.from_array(a, 20)
    with gn.options(device=device):
        results = gn.var(lazy, 0, ddof=1), gn.polyval([1, 2], lazy), *gn.minmax(lazy)
    with gn.profile() as profile:
        spread, line, low, high = dask.compute(*results)
    np.testing.assert_allclose(spread, a.var(0, ddof=1), 1e-13)
    assert (low, high, line.tolist()) == (a.min(), a.max(), (a + 2).tolist())
    assert [call.device.split(":")[0] for call in profile.calls if call.name == "polyval"] == [
        device
    ] * 6


def test_variance_far_from_zero():
    a = 1e12 + RNG.normal(size=1000)
    exact = list(map(Fraction, a))
    mean = sum(exact) / 1000
    expected = np.float64(sum((x - mean) ** 2 for x in exact) / 1000)
    assert_agrees(gn.var(da.from_array(a, 37)), expected, 1e-14)


def test_only_the_final_product_can_overflow():
    a = np.repeat([3e300, 1 / 3e300, 0.5, 2], 3000)
    assert_agrees(
        gn.prod(da.from_array(a, 3000)),
        np.float64(float((Fraction(a[0]) * Fraction(a[3000])) ** 3000)),
        1e-11,
    )
    assert gn.prod(da.arange(1000.0, chunks=300)).compute() == 0


def test_no_elements():
    nothing = da.from_array(np.ones((0, 3)), 2)
    assert_agrees(gn.sum(nothing, 0), np.zeros(3))
    assert_agrees(gn.var(nothing, 0), np.full(3, np.nan))
    assert_agrees(gn.argmax(nothing, 1), np.zeros(0, int))
    with pytest.raises(ValueError, match="zero-size"):
        gn.min(nothing)
    with pytest.raises(ValueError, match="All-NaN"):
        gn.nanargmin(da.full(9, np.nan, chunks=2)).compute()


def test_chunks_of_unknown_size():
    x = da.arange(20.0, chunks=3)
    assert gn.min(x[x > 12]).compute() == 13
    assert gn.var(x[x > 12]).compute() == 4
    assert gn.polyval([2, 0], x[x > 17]).compute().tolist() == [36, 38]
    with pytest.raises(ValueError, match="zero-size"):
        gn.min(x[x > 50]).compute()
    for needs_sizes in (gn.argmin, gn.fuse(np.exp)):
        with pytest.raises(ValueError, match="compute_chunk_sizes"):
            needs_sizes(x[x > 12])


@pytest.mark.parametrize("dtype", ["f4", "i4"])
def test_products(dtype):
    A, x = (RNG.integers(-9, 9, shape).astype(dtype) for shape in [(2, 11, 13), 13])
    lazy = da.from_array(A, (1, 4, 5))
    assert_agrees(gn.matvec(lazy, x), A @ x)
    assert_agrees(gn.matvec(A, da.from_array(x, 3)), A @ x)
    assert_agrees(gn.vecmat(da.from_array(x[:11], 3), lazy), x[:11] @ A)
    assert_agrees(gn.vecdot(lazy, lazy, 1, dtype="f8"), (A * A).sum(1, "f8"))


def test_polyval():
    p, x = RNG.normal(size=9), RNG.normal(size=(7, 5))
    expected = gn.polyval(p, x, ascending=True, compensated=True)
    for operands in [(p, da.from_array(x, 3)), (da.from_array(p, 2), x)]:
        assert_agrees(gn.polyval(*operands, ascending=True, compensated=True), expected, 0)


FORMULAS = {
    "element-wise": lambda x, y: np.where(x > 0, np.exp(-x * y), 2.5) + 1,
    "standardised": lambda x, y: (x - x.mean()) / x.std(axis=0),
    "density": lambda x, y: np.exp(-((x[:, 0, None] - y) ** 2)).mean(axis=1),
    "stencil": lambda x, y: x[2:, 1:] + x[:-2, :-1] * np.roll(x, (1, -2), (0, 1))[1:-1, 1:],
    "views": lambda x, y: x.T[::-2, 3:0:-1] + x[4, 2] + np.broadcast_to(x[0, :3], (3, 3)),
    "reshaped": lambda x, y: x.reshape(4, 18).reshape(2, 2, 18).max(2) + y.reshape(2, 3)[::-1, 1],
    "interpolated": lambda x, y: np.interp(x, np.arange(6.0) - 3, x[0] * y).sum(1),
    "product": lambda x, y: x @ y + (x * y).argmin(),
    "constant": lambda x, y: np.ones_like(x) * np.roll(y[::-1], 1),
}


@pytest.mark.parametrize("retrace", [True, False])
@pytest.mark.parametrize("formula", FORMULAS.values(), ids=FORMULAS)
def test_fused_functions(formula, retrace):
    x, y = RNG.normal(size=(12, 6)), RNG.normal(size=6)
    fused = gn.fuse(formula, retrace=retrace)
    lazy = da.from_array(x, ((5, 0, 7), (2, 4)))
    fused(x, y)
    assert_agrees(fused(lazy, y), formula(x, y), 1e-11)
    assert_agrees(fused(lazy, y=da.from_array(y, 5)), formula(x, y), 1e-11)


def test_a_result_with_no_dimensions_is_a_scalar():
    total = da.arange(4.0, chunks=2).sum()
    results = dask.compute(gn.fuse(np.square)(total), gn.polyval([1, 1], total), gn.max(total))
    assert list(map(repr, results)) == ["np.float64(36.0)", "np.float64(7.0)", "np.float64(6.0)"]


def test_nothing_is_computed_until_it_is_asked_for():
    def broken(chunk):
        raise ZeroDivisionError

    x = da.ones(9, chunks=4).map_blocks(broken, meta=np.ones(0))
    results = (
        gn.fuse(lambda d: {"top": d["x"].max()})({"x": x})["top"],
        gn.integrate(np.exp, 0, x).value,
    )
    for result in (*results, gn.sum(x), gn.vecdot(x, x), gn.polyval([1], x)):
        with pytest.raises(ZeroDivisionError):
            result.compute()


def test_errors():
    x = da.arange(-2, 5, chunks=3)
    with pytest.raises(ValueError, match="negative integer powers"):
        gn.fuse(lambda n: 2**n)(x).compute()
    with pytest.raises(TypeError, match="store"):
        gn.sum(x, out=np.zeros(()))
    with pytest.raises(TypeError, match="float16"):
        gn.sum(x.astype("f2"))
    with pytest.raises(ValueError, match="unknown device"):
        gn.sum(x, device="gpu")
    with pytest.raises(ValueError, match="one number"):
        gn.integrate(lambda t: t * np.ones(2), 0, x)


def test_integrals():
    k, b = np.arange(1.0, 8), np.array([[1.0], [2.0]])
    lazy = gn.integrate(lambda x, k, c: c * np.cos(k * x), 0, b, (da.from_array(k, 3), 2.0))
    assert_agrees(lazy.value, 2 * np.sin(k * b) / k, 1e-8)
    (result,) = dask.compute(lazy)
    assert result.converged.all()
    with pytest.warns(gn.IntegrationWarning):
        status = gn.integrate(
            lambda x, n: x**n, 0, 1, da.from_array([1.0, -2.0], 1)
        ).status.compute()
    assert [each == gn.IntegrationStatus.CONVERGED for each in status] == [True, False]


@pytest.mark.parametrize("method", [{"points": [0.5]}, {"method": "simpson", "n": 2}])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_an_integrand_is_what_it_was_at_the_call(method, dtype):
    ones, table, scale = da.ones(3, chunks=2), np.ones(200_000), {"by": 1.0}
    grid = np.linspace(0, 1, table.size)

    def integrand(t, scale, a):
        return t * a * k * scale["by"] * np.interp(a / 2, grid, table)

    lazy = []
    for k in (2, 4, 6):  # noqa: B007 - the integrand reads it
        lazy.append(gn.integrate(integrand, 0, 1, (scale, ones), dtype=dtype, **method).value)
    table[:], scale["by"] = 0, 0
    np.testing.assert_allclose(dask.compute(*lazy), [[1] * 3, [2] * 3, [3] * 3], 1e-6)


def test_a_numpy_operand_is_what_it_was_at_the_call():
    A, x = da.ones((2, 200_000), chunks=1 << 16), np.ones(200_000)
    lazy = gn.matvec(A, x), gn.fuse(lambda A: (A * x).sum(1))(A), gn.polyval(x, A[:, 0])
    x[:] = 0
    assert np.array(dask.compute(*lazy)).tolist() == [[200_000] * 2] * 3


KEYED = {
    "matvec": gn.matvec,
    "polyval": lambda A, x: gn.polyval(x, A),
    "argument": gn.fuse(lambda A, x: (A - x).var(0)),
    "captured": lambda A, x: gn.fuse(lambda A: A * x)(A),
    "scalar": lambda A, x: gn.fuse(lambda A: A * float(x[0]))(A),
    "integrals": lambda A, x: gn.integrate(lambda t, a: t * a * x[0], 0, x, A).value,
}


@pytest.mark.parametrize("call", KEYED.values(), ids=KEYED)
def test_equal_calls_have_equal_keys_and_others_do_not(call):
    A = da.ones((6, 4), chunks=2)
    assert call(A, np.ones(4)).name == call(A, np.ones(4)).name != call(A, np.full(4, 2.0)).name


@pytest.mark.parametrize("chunks", [(1, 2, 0, 1), (0, 4), (0, 0, 3, 1, 0)])
def test_empty_chunks_can_be_moved(chunks):
    def moves(x):
        backwards = [x[::-1], x[2::-2], (x + 1)[::-1][1:], x[None].T[::-1], x[3:][::-1]]
        return [*backwards, np.roll(x, 1), x.reshape(2, 2)[::-1].T.ravel()]

    a = np.arange(4.0)
    for lazy, expected in zip(gn.fuse(moves)(da.from_array(a, (chunks,))), moves(a), strict=True):
        assert_agrees(lazy, expected)


STEPS = {
    "rolls": lambda x: (np.roll(x, 1) + np.roll(x, -1)) / 2,
    "one roll": lambda x: np.roll(x, 3) * 1.01,
    "slices": lambda x: (x[2:] + x[:-2]) / 2,
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_tasks_grow_linearly_with_the_steps(step):
    def solve(x, steps):
        for _ in range(steps):
            x = step(x)
        return x

    a = RNG.normal(size=400)
    few, many = (gn.fuse(solve)(da.from_array(a, 100), steps) for steps in (10, 40))
    assert len(many.dask) <= 4.2 * len(few.dask)
    assert many.numblocks == (4,)
    assert_agrees(many, solve(a, 40))


def test_dask_is_not_imported_before_its_array_arrives():
    assert (
        run_script("""
        import sys
        gn.sum([1]), gn.fuse(np.exp)([1.0]), gn.integrate(np.exp, 0, 1)
        print("dask" in sys.modules or "tqdm" in sys.modules)
    """)
        == "False"
    )


def die_once(chunk, marker):
    if chunk[0] == 5000 and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return chunk


def test_a_cluster_survives_a_killed_worker(device, tmp_path):
    distributed = pytest.importorskip("distributed")
    marker = tmp_path / "killed"
    x = da.arange(10_000.0, chunks=500).map_blocks(die_once, marker, meta=np.ones(0))
    standardised = gn.fuse(lambda x: (x - x.mean()) / x.std())
    with gn.options(device=device):
        lazy = standardised(x), gn.argmax(x), gn.integrate(lambda t: t, 0, x).value
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", local_directory=tmp_path, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        scores, top, areas = client.compute(lazy, sync=True)
        shipped = client.submit(standardised, gn.to_device([1.0, 3.0], device=device)).result()
    whole = np.arange(10_000.0)
    assert marker.exists()
    np.testing.assert_allclose(scores, (whole - whole.mean()) / whole.std(), 1e-12)
    np.testing.assert_allclose(areas, whole**2 / 2, 1e-12)
    assert (top, gn.to_host(shipped).tolist()) == (9999, [-1, 1])


def test_a_write_to_a_dask_argument_is_an_error():
    def clear(x):
        x[1:] = 0

    with pytest.raises(TypeError, match=r"write to an argument.*Dask.*x\.copy"):
        gn.fuse(clear)(da.ones(6, chunks=2))


def test_complex_numbers():
    z = RNG.normal(size=(9, 7)) + 1j * RNG.normal(size=(9, 7))
    lazy = da.from_array(z, 4)

    def formula(z):
        return abs(np.exp(z) - z.mean(0)) * z.imag

    assert_agrees(gn.fuse(formula)(lazy), formula(z))
    np.testing.assert_allclose(gn.sum(lazy, 1).compute(), z.sum(1))


@pytest.mark.parametrize("name", everyday.CASES)
def test_everyday_steps_are_right_or_refused(name):
    function = everyday.CASES[name]
    plain = everyday.arguments_of(function)
    try:
        lazy = gn.fuse(function)(*(da.from_array(x.copy(), (len(x) + 1) // 2) for x in plain))
    except TypeError as error:
        refusal = str(error)
        assert "Dask" in refusal or "cannot" in refusal, refusal
    else:
        assert_same(dask.compute(lazy)[0], outcome(function, plain), close)
