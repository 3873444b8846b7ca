"""Arguments, results, `out`, and never being stale."""

import array
import functools
import gc
import math
import weakref
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import awkward
import numpy as np
import pytest
from formulas import cuda_source
from places import assert_identical, counting_runs, run_script

import gpunum as gn

X = np.arange(6.0)
both_modes = pytest.mark.parametrize("retrace", [True, False])


def test_changed_closures_are_seen(place):
    state = {"scale": 2.0, "table": np.ones(6), "power": 2}
    f = gn.fuse(lambda x: x ** state["power"] * state["scale"] + state["table"])
    assert_identical(place.call(f, X), X**2 * 2 + 1)
    state["table"][3] = 9
    state.update(scale=-0.0, power=0.5)
    assert_identical(place.call(f, X), state["table"])


def test_python_numbers_stay_concrete(place):
    @gn.fuse
    def f(x, steps, dt, *, flag):
        for _ in range(steps):
            x = x + math.sqrt(dt) if flag else x - dt
        return x

    assert_identical(place.call(f, X, steps=3, dt=4.0, flag=True), X + 6)
    assert_identical(place.call(f, X, steps=2, dt=np.float64(4), flag=False), X - 8)


def test_new_numbers_and_sizes_give_the_same_kernel():
    f = gn.fuse(lambda x, a, b: np.clip(a * x + 2.0 * x, a, b) * b + np.polyval([a, b, 2.0], x))
    calls = [(X, 2.0, 2.0), (X, 3.0, 2.0), (np.ones(70_001), 0.0, 1)]
    assert len({cuda_source(f, *arguments) for arguments in calls}) == 1


@pytest.mark.gpu
def test_new_numbers_and_sizes_compile_nothing():
    f = gn.fuse(lambda x, k: np.sin(x * k) + 2.0)
    f(X, 2.0, device="cuda")
    with gn.profile() as report:
        f(np.ones(100_003), 7.5, device="cuda")
    assert (report.calls[0].name, report.calls[0].stages["compile"]) == ("<lambda>", 0)


def test_a_captured_array_counts_as_it_was_when_used(place):
    def f(x):
        w = np.ones(6)
        y = x * w
        w *= 5
        return y + w

    assert_identical(place.call(gn.fuse(f), X), X + 5)


def test_a_large_captured_array_is_read_before_it_changes():
    w = np.ones(200_000)
    write = functools.partial(np.copyto, w, 2)
    before, _, after = gn.fuse(lambda x: (x * w[1:], write(), x * w[1:]))(X[1:2])
    assert (before.sum(), after.sum(), w.sum()) == (199_999, 399_998, 400_000)


def test_captured_device_arrays(device):
    d = gn.to_device(X, device=device)
    always, once = (
        gn.fuse(lambda x: d * x + np.where(x > 9, d, 0), retrace=each) for each in (True, False)
    )
    assert [each(X).device for each in (always, once)] == [d.device] * 2
    d += 1
    assert_identical(gn.to_host(always(X)), (X + 1) * X)
    assert_identical(gn.to_host(once(X)), X * X)


def test_without_retracing_each_signature_is_traced_once(place):
    table = np.arange(6, dtype="f4")

    @gn.fuse(retrace=False)
    def f(x, dt, steps=1, mode="up"):
        return x * (dt / 3) ** 2 + steps * (table if mode == "up" else -table)

    x, original = X.astype("f4"), table.copy()
    with counting_runs("f") as traces:
        for dt in (0.1, 0.7):
            assert_identical(place.call(f, x, dt=dt), x * (dt / 3) ** 2 + original)
            table[:] = 0
    assert len(traces) == 1
    for arguments in [
        (x, 0.1, 2),
        (x, 0.2, 2),
        (x, 0.1, True),
        (x, 0.1, 1),
        (x, 0.1, 1, "down"),
        (X, 0.1, 1),
        (x[::-1], 0.1, 1),
    ]:
        with counting_runs("f") as more:
            f(*arguments)
        traces += more
    assert len(traces) == 7
    assert f(x, np.float64(0.1)).dtype == np.float64
    assert f(x, np.float32(0.5)).tolist() == (x * (np.float32(0.5) / 3) ** 2).tolist()


@pytest.mark.gpu
def test_without_retracing_captured_arrays_are_uploaded_once():
    captured = np.ones(6)
    f = gn.fuse(lambda x: x + captured + captured, retrace=False)
    with gn.profile() as report:
        results = [f(X, device="cuda") for _ in range(3)]
    assert [call.name for call in report.calls].count("to_device") == 1
    assert_identical(results[2], X + 2)


@both_modes
def test_arguments_are_not_kept_alive(retrace):
    x = np.ones(5)
    f, alive = gn.fuse(lambda x: x[1:] + 1, retrace=retrace), weakref.ref(x)
    gc.disable()
    try:
        f(x)
        del x
        assert alive() is None
    finally:
        gc.enable()


@both_modes
def test_kinds_of_argument_and_result(retrace):
    Pair = namedtuple("Pair", "low high")

    @gn.fuse(retrace=retrace)
    def f(listed, pair, *, named):
        total = np.add(listed, pair.low[0]) + np.asarray(named["x"]) * pair.high
        return {"pair": Pair(total.min(), [total, None]), "constant": np.arange(2), "text": "done"}

    result = f([1, 2], Pair([array.array("d", [10, 20])], 2), named={"x": memoryview(b"\1\2")})
    assert result["pair"].low == 13
    assert result["pair"].high[0].tolist() == [13, 26]
    assert (result["pair"].high[1], result["constant"].tolist(), result["text"]) == (
        None,
        [0, 1],
        "done",
    )
    assert gn.fuse(lambda k: k + 1, retrace=retrace)(2) == 3


def test_results_are_in_the_order_of_their_input():
    x = np.ones((3, 4), order="F")
    same, again, doubled = gn.fuse(lambda x: (x, x, x * 2))(x)
    assert same is again is x
    assert doubled.flags.f_contiguous
    assert gn.fuse(lambda v: v[:, None] * v)(X).flags.c_contiguous


@both_modes
def test_fused_functions_call_one_another(retrace):
    inner = gn.fuse(lambda x, y: x * y, retrace=retrace)
    outer = gn.fuse(lambda x: inner(x, 2.0) + inner(X, X))
    with gn.profile() as report:
        assert_identical(outer(X), X * 2 + X * X)
    assert len(report.calls) == 1


def test_own_parameters_win_and_metadata_is_kept():
    @gn.fuse
    def f(x, out=1, device=2):
        """Mine."""
        return x * out + device

    class Model:
        scale = 3

        @gn.fuse
        def predict(self, x):
            return x * self.scale

    assert_identical(f(X, out=5, device=7), X * 5 + 7)
    assert (f.__name__, f.__doc__, f.__wrapped__(1)) == ("f", "Mine.", 3)
    assert_identical(Model().predict(X), X * 3)


@both_modes
@pytest.mark.parametrize("layout", ["packed", "reversed", "fortran", "unaligned", "big-endian"])
def test_out(place, layout, retrace):
    a = np.arange(9000.0).reshape(60, 150)
    outs = [
        place.put(awkward.LAYOUTS[layout](np.zeros(shape, "f4"))) for shape in [a.shape, 60, 9000]
    ]
    f = gn.fuse(lambda a: (b := a / 7, b.max(1), a.sum(), (a.T + 1).ravel()), retrace=retrace)
    results = f(a, out=(outs[0], outs[1], None, outs[2]), device=place.device)
    assert results[0] is outs[0]
    assert results[2] == a.sum()
    for out, expected in zip(outs, [a / 7, a.max(1) / 7, (a.T + 1).ravel()], strict=True):
        np.testing.assert_array_equal(gn.to_host(out), expected.astype("f4"))


@pytest.mark.parametrize(
    "formula",
    [
        lambda a: a + a.T,
        lambda a: (a + 1) * a,
        lambda a: a - a[0],
        lambda a: np.roll(a, 1, 0),
        lambda a: a / a.max(0),
    ],
)
def test_out_may_be_an_input(place, formula):
    a = np.arange(40_000.0).reshape(200, 200)
    given = place.put(a.copy())
    assert gn.fuse(formula)(given, out=given, device=place.device) is given
    assert_identical(gn.to_host(given), formula(a))


def test_outs_may_swap_their_inputs(place):
    x, y = place.put(X.copy()), place.put(-X[:3])
    gn.fuse(lambda x, y: (x * y.sum(), x[:3] + y))(x, y, out=(x, y), device=place.device)
    assert (gn.to_host(x).tolist(), gn.to_host(y).tolist()) == ((X * -3).tolist(), [0, 0, 0])


@pytest.mark.parametrize(
    ("out", "error"),
    [
        (np.zeros(5), ValueError),
        (np.zeros(6, int), TypeError),
        (np.broadcast_to(0.0, 6), ValueError),
        ([0.0] * 6, TypeError),
        ((np.zeros(6), np.zeros(6)), ValueError),
    ],
)
def test_bad_out(out, error):
    with pytest.raises(error):
        gn.fuse(lambda x: x + 1)(X, out=out)
    assert not np.any(out)


def test_a_late_failure_leaves_out_alone(place):
    outs = place.put(np.zeros(2)), None
    with pytest.raises(ValueError, match="All-NaN"):
        gn.fuse(lambda x: (x, np.nanargmin(x)))(np.full(2, np.nan), out=outs, device=place.device)
    assert not gn.any(outs[0])


def test_explain(place):
    def centred(x):
        return np.exp(x - x.mean())

    text = gn.fuse(centred).explain(place.put(X), device=None if place.resident else place.device)
    reason = "a DeviceArray is there" if place.resident else "it was asked for"
    for words in (
        f"centred runs on {place.device}",
        reason,
        "2 passes",
        "mean along (0,)",
        "exp(v" * (place.device == "cuda"),
    ):
        assert words in repr(text)


def test_names_stay_out_of_the_source():
    f = lambda x: x + 1  # noqa: E731
    f.__name__ = "*/ %s \n#error"
    assert "error" not in cuda_source(gn.fuse(f), X)


@both_modes
def test_calls_from_many_threads(place, retrace):
    f = gn.fuse(lambda x, k: (x * k - x.max()).min(0), retrace=retrace)

    def work(seed):
        x = np.random.default_rng(seed).normal(size=(100, 300 + seed % 2))
        return all(
            np.array_equal(place.call(f, x, k=k), (x * k - x.max()).min(0)) for k in [0.5, 1.5] * 5
        )

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(work, range(8)))


def test_scipy_is_not_imported():
    assert (
        run_script("import sys; gn.fuse(np.exp)([1.0]); print('scipy' in sys.modules)") == "False"
    )


@both_modes
def test_a_tensor_with_gradients_is_refused(retrace):
    class Tensor:
        requires_grad = True
        __dlpack__ = __dlpack_device__ = None

    with pytest.raises(TypeError, match="detach"):
        gn.fuse(np.exp, retrace=retrace)(Tensor())
