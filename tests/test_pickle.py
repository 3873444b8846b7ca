"""What travels to another process, or to a later release."""

import copy
import pickle

import numpy as np
import pytest
from formulas import cuda_source
from pickles import program
from pickles.write import FOLDER, contents_of
from places import assert_identical, run_script

import gpunum as gn
from gpunum._module import nvcc


@gn.fuse
def halved(x):
    return x / 2


@gn.fuse(fastmath=True, retrace=False)
def scaled(x, k):
    return x * k


def round_trip(thing):
    return pickle.loads(pickle.dumps(thing))


def test_device_arrays(device):
    a = np.arange(24, dtype="i2").reshape(4, 6).T[::2]
    d = gn.to_device(a, device=device)
    for again in (round_trip(d), copy.deepcopy(d)):
        assert (again.device, again.strides) == (d.device, d.strides)
        assert_identical(gn.to_host(again), a)


def test_fused_functions_reach_a_new_process():
    scaled(X, 2.0)
    stored = pickle.dumps([round_trip(halved), scaled, gn.fuse(np.negative)])
    assert (
        run_script(f"""
        import pickle, numpy
        halved, scaled, negated = pickle.loads({stored!r})
        print(halved, negated(scaled(halved(numpy.array([3.0])), 4.0)))
    """)
        == "<fused function halved> [-6.]"
    )


def test_results(place):
    with gn.profile() as report:
        result = gn.integrate(np.multiply, 0, 2, place.put(np.ones(2)), device=place.device)
    assert_identical(gn.to_host(round_trip(result).value), gn.to_host(result.value))
    assert round_trip(report).calls == report.calls
    assert round_trip(gn.integrate(np.exp, 0, 1)).status is gn.IntegrationStatus.CONVERGED


def test_exceptions_keep_their_attributes():
    with pytest.raises(gn.CompileError) as raised, gn.options(device="cpu"):
        gn.Module.from_source("#error on purpose")
    assert "on purpose" in round_trip(raised.value).log
    full = gn.OutOfMemoryError("full")
    full.code = 2
    assert type(gn.OutOfMemoryError.__new__(gn.OutOfMemoryError)) is type(full)  # as Dask does
    assert (type(round_trip(full)), round_trip(full).code, str(round_trip(full))) == (
        type(full),
        2,
        "full",
    )


# The rest open what each release stored. pickles/write.py says how each thing was made.
STORED = {
    (path.stem, name): pair
    for path in sorted(FOLDER.glob("*.pickle"))
    for name, pair in pickle.loads(path.read_bytes()).items()
}
X = np.linspace(0, 1, 3)
POINT = np.dtype([("x", "f4"), ("id", "i2")], align=True)


def stored(*kinds):
    """Gives a test the `name` and the `thing` of all whose names start so."""
    keys = [key for key in STORED if key[1].startswith(kinds)]
    assert keys
    return pytest.mark.parametrize(
        ("name", "thing"),
        [(key[1], key) for key in keys],
        ids=map(" ".join, keys),
        indirect=["thing"],
    )


def opened(key):
    if "nvcc" in key[1] and not nvcc.path():
        pytest.skip("no nvcc")
    return pickle.loads(STORED[key][0])


@pytest.fixture
def thing(request):
    return opened(request.param)


@pytest.mark.parametrize("key", STORED, ids=" ".join)
def test_stored_things_open_whole(key):
    with gn.options(device="cpu"):  # a binary may be for another GPU than this machine's
        assert contents_of(opened(key)) == STORED[key][1]
        assert contents_of(round_trip(opened(key))) == STORED[key][1]


def test_stored_names_open_in_a_process_that_has_imported_nothing():
    paths = [str(path) for path in FOLDER.glob("*.pickle")]
    script = f"""
        import pathlib, pickle
        for path in {paths!r}:
            names = pickle.loads(pickle.loads(pathlib.Path(path).read_bytes())["names"][0])
            print(all(each is getattr(gn, name) for name, each in names.items()), end=" ")
    """
    assert run_script(script).split() == ["True"] * len(paths)


def assert_fused(function, name, offset=0):
    program.calls.clear()
    for k in (2.0, 3.0):
        np.testing.assert_allclose(function(X, k, device="cpu"), np.exp(X + offset) * k + 1)
    assert len(program.calls) == 2
    with pytest.raises(TypeError, match="hashable" if "once" in name else "unsupported operand"):
        function(X, {2.0})
    assert ("fma" in cuda_source(function, X, 2.0)) == ("fastmath" in name)


@stored("fused")
def test_a_stored_fused_function_keeps_its_options(name, thing):
    assert_fused(thing, name)


@stored("model", "unbound method", "decorator", "ufunc", "job", "partial")
def test_other_stored_functions_work(name, thing):
    if name == "model":
        assert_fused(thing.method, "", offset=1.5)
        assert_fused(thing.own, "fastmath")
    elif name == "unbound method":
        assert_identical(thing(program.Model(0), X, 0.0), np.ones(3))
    elif name == "decorator":
        assert_fused(thing(program.formula), "fastmath once")
    else:
        assert_identical(thing(X), {"ufunc": -X, "job": 1.5, "partial": 0.25}[name])


@stored("strict", "lenient")
def test_a_stored_function_stays_strict(name, thing):
    if name == "strict":
        with pytest.raises(TypeError, match="strict=True"):
            thing(X, device="cpu")
    else:
        assert_identical(thing(X, device="cpu"), X - 0.5)


@stored("explanation")
def test_a_stored_explanation_shows_as_itself(name, thing):
    assert repr(thing).startswith("decorated runs on cpu")


@stored("array")
def test_a_stored_array_computes_where_it_was(name, thing):
    has_gpu = name == "array on a GPU" and gn.devices()
    assert thing.device == ("cuda:0" if has_gpu else "cpu")
    assert_identical(gn.to_host(thing + thing), gn.to_host(thing) + gn.to_host(thing))


@stored("integral")
def test_a_stored_integral_unpacks(name, thing):
    value, error = thing
    assert value is thing.value
    assert error is thing.error
    assert_identical(gn.to_host(thing.status == gn.IntegrationStatus.CONVERGED), thing.converged)


@stored("error")
def test_a_stored_error_is_caught_as_before(name, thing):
    kinds = {
        "base": gn.Error,
        "no device": gn.NoDeviceError,
        "compile": gn.CompileError,
        "integration": gn.IntegrationWarning,
        "no number": ValueError,
        "nested": TypeError,
        "performance": gn.PerformanceWarning,
        "out_of_memory": gn.OutOfMemoryError,
        "unknown": gn.CudaError,
        "fault": gn.DeviceLostError,
    }
    assert isinstance(thing, kinds[name.removeprefix("error ")])


@stored("generator")
def test_a_stored_generator_goes_on_from_its_position(name, thing):
    same = np.random.Generator(np.random.Philox(7))
    if name != "generator new":
        same.random(5), same.random(3, np.float32)
    draw = getattr(thing, "random", thing)
    for dtype in (np.float32, np.float64):
        assert_identical(gn.to_host(draw(4, dtype)), same.random(4, dtype))


@stored("profile", "benchmark")
def test_a_stored_table_prints(name, thing):
    call = getattr(thing, "profile", thing).calls[0]
    assert call._stage_bytes["kernel"] == call.bytes == 8008
    for text in (str(thing), thing._repr_html_()):
        assert call.reason in text
        assert "kernel" in text


@pytest.mark.hardware  # the emulator's NVRTC cannot compile a user's kernel
@pytest.mark.slow
@stored("module", "kernel", "template")
def test_stored_source_runs(name, thing, device):
    how = {"grid": 1, "block": 2, "device": device}
    if not name.startswith("template"):
        points = np.array([(1, 7), (3, 8)], POINT)
        (thing.kernel("move") if name.startswith("module") else thing)(points, 2, **how)
        assert points.tolist() == [(4, 7), (6, 8)]
    if not name.startswith("kernel"):
        x = np.zeros(2, np.float32)
        (thing.kernel("fill<float>") if name.startswith("module") else thing)(x, 0.5, **how)
        assert x.tolist() == [0.5, 0.5]


@pytest.mark.hardware
@pytest.mark.slow
@stored("tuned")
def test_a_stored_kernel_keeps_its_variables_and_its_tuning(name, thing, device):
    module, symbol, kernel, tuning = thing
    x = np.zeros(2, np.float32)
    with gn.options(device=device):
        assert symbol.read().tolist() == module.symbol("shift").read().tolist() == [0.25, 0.5]
        symbol[0] = 10
        kernel(x, **({"threads": 2} if device == "cuda" else {"grid": 1, "block": 2}))
    assert x.tolist() == [12, 2.5]
    assert tuning.best == kernel._block_size == 2
    assert "best" in str(tuning)


def skip_unless_it_loads(name):
    for gpu in gn.devices()[:1] if name != "binary ptx" else ():
        if gpu.compute_capability != (9, 0) or gn._core.cuda_versions()[0] < 13000:
            pytest.skip("it was built by CUDA 13, for Hopper")


@stored("binary")
def test_a_stored_binary_checks_its_arguments(name, thing):
    skip_unless_it_loads(name)
    for kernel, arguments in [(thing[1], [X]), (thing[2], [X, 1.0])]:
        with pytest.raises(TypeError, match="float32"):
            kernel(*arguments, threads=1, device="cpu")


@pytest.mark.gpu
@pytest.mark.hardware
@stored("binary")
def test_a_stored_binary_runs(name, thing):
    skip_unless_it_loads(name)
    module, twice, add, untyped = thing
    x = np.ones(2, np.float32)
    twice(x, grid=1, block=2)
    add(x, 1, grid=1, block=2)
    untyped(x, np.float32(2), grid=1, block=2)
    module.kernel("twice")(x, grid=1, block=2)
    assert x.tolist() == [10, 10]
