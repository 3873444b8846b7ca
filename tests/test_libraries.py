"""The steps that go to CuPy or cuFFT on a GPU, against NumPy."""

import importlib.util
from functools import partial

import numpy as np
import pytest
from everyday import arguments_of
from oracle import assert_same, check_program, close, outcome
from places import Place, assert_identical, run_script

import gpunum as gn
from gpunum._interop import fourier
from gpunum._interop.libraries import LISTED


def square(a):
    return a.T @ a + np.eye(7)


def spread(a):
    return np.tile(a, (9, 14))


def rebuilt(left, values, right):
    """The signs of the vectors are the library's choice."""
    return (left * values) @ right, values


def from_eigenvectors(a):
    found = np.linalg.eigh(square(a))
    return rebuilt(found.eigenvectors, found.eigenvalues, found.eigenvectors.T)


def on_each_dtype(function):
    return lambda a, u, w: [function(each) for each in (a, u, w.real, a[::-2, 1:].T)]


TRANSFORMS = [name for name in LISTED if name.startswith("np.fft.")]
CASES = {
    **{name: on_each_dtype(getattr(np.fft, name[7:])) for name in TRANSFORMS},
    "np.fft.fft, with options": lambda w: (np.fft.fft(w, 16, 0, "ortho"), np.fft.fft(w, n=4)),
    "np.fft.fft, complex": lambda w, z, c: [
        getattr(np.fft, name)(x)
        for name in ["fft", "ifft", "fft2", "ifft2", "fftn", "ifftn"]
        for x in (w, w.T, z[None], c * 1j)
    ],
    "np.fft.irfft, of no real signal": lambda z, w: [
        *(f(z, n) for f in (np.fft.irfft, np.fft.hfft) for n in (None, 64, 65, 1024)),
        *(np.fft.irfftn(w, *each) for each in [(), ((8, 5), (1, 0), "ortho"), ([16], [0])]),
    ],
    "np.linalg.inv": lambda a, w: (np.linalg.inv(square(a)), np.linalg.inv(w[:2, :2])),
    "np.linalg.inv, of integers": lambda u: np.linalg.inv(u[:7]),
    "np.linalg.pinv": lambda a: np.linalg.pinv(a),
    "np.linalg.cholesky": lambda a: np.linalg.cholesky(square(a)),
    "np.linalg.qr": lambda a: [abs(each) for each in np.linalg.qr(a)],
    "np.linalg.svd": lambda a: rebuilt(*np.linalg.svd(a, full_matrices=False)),
    "np.linalg.svd, values": lambda w: np.linalg.svd(w, compute_uv=False),
    "np.linalg.eigh": from_eigenvectors,
    "np.linalg.eigvalsh": lambda a: np.linalg.eigvalsh(a[:7], "U"),
    "np.linalg.matrix_rank": lambda a: np.linalg.matrix_rank(a[:, :2] @ a[:2] + 1e-9 * a),
    "np.linalg.solve": lambda a, b: [np.linalg.solve(a[:7], each) for each in (b, b[:, 0])],
    "np.linalg.lstsq": lambda a, t: np.linalg.lstsq(a, t[:, 0]),
    "np.linalg.det": lambda c, u: (np.linalg.det(c[:, :7]), np.linalg.det(u[:3, :3])),
    "np.linalg.slogdet": lambda a: np.linalg.slogdet(a[:7]),
    "np.linalg.norm": lambda a: (np.linalg.norm(a, 2), np.linalg.norm(a, "nuc")),
    "np.linalg.matrix_power": lambda a: [np.linalg.matrix_power(a[:7], n) for n in (1, 3, -1)],
    "np.sort": lambda g, t, u, k: (np.sort(g), np.sort(t, 0), np.sort(u, None), np.sort(k)),
    "np.argsort": lambda g, u: (np.argsort(g, kind="stable"), np.argsort(u, 0, kind="stable")),
    "np.partition": lambda x: np.partition(x, 7)[7],
    "np.argpartition": lambda x: np.argpartition(x, 7)[7],
    "np.unique": lambda n, g: (np.unique(n, True, True, True), np.unique(g)),
    "np.median": lambda g, u, f: (np.median(g.reshape(60, 5), 1), np.median(u), np.median(f)),
    "np.percentile": lambda c, f, u: [np.percentile(x, 95, axis=0) for x in (c, f, u)],
    "np.quantile": lambda g, a: (np.quantile(g, 0.1), np.quantile(a, [0, 0.3], 1, keepdims=True)),
    "np.matmul": lambda a, w: [spread(x) @ spread(x).T for x in (a, w)],
    "np.dot": lambda a: np.dot(spread(a).T, spread(a)),
    "np.tensordot": lambda a: np.tensordot(spread(a), spread(a), (0, 0)),
    "np.inner": lambda a: np.inner(spread(a), spread(a)),
    "np.einsum": lambda a: np.einsum("ij,kj", spread(a), spread(a), optimize=True),
    "np.convolve": lambda g, y: [
        np.convolve(y[:20], g, mode) for mode in ("full", "same", "valid")
    ],
    "np.correlate": lambda z: [np.correlate(z, z[:4], mode) for mode in ("full", "same", "valid")],
}
# CuPy refuses these, or might differ.
LEFT_TO_NUMPY = {
    "integers": lambda n: np.convolve(n, [1, 2]),
    "nan": lambda g: np.linalg.inv(g[:49].reshape(7, 7) * np.nan),
    "empty": lambda a: np.sort(a[:0]) + np.median(a[:0]),
    "rank": lambda a: np.linalg.pinv(np.ones((3, 3)) + 0 * a[0, 0]),
    "no power": lambda a: np.linalg.matrix_power(a[:7], 0),
    "out": lambda z: np.fft.fft(z, out=z),
}
ERRORS = {
    "singular": (lambda a: np.linalg.inv(a[:7] * 0), np.linalg.LinAlgError),
    "singular system": (lambda a: np.linalg.solve(a[:7] * 0, a[0]), np.linalg.LinAlgError),
    "indefinite": (lambda a: np.linalg.cholesky(-square(a)), np.linalg.LinAlgError),
    "not square": (lambda a: np.linalg.det(a), np.linalg.LinAlgError),
    "axis": (lambda a: np.sort(a, 2), np.exceptions.AxisError),
    "share": (lambda a: np.percentile(a, 101), ValueError),
    "length": (lambda a: np.fft.fft(a, 0), ValueError),
    "kth": (lambda x: np.partition(x, 300), ValueError),
}


def test_every_listed_function_has_a_case():
    assert {name.partition(",")[0] for name in CASES} == {x for x in LISTED if x.startswith("np.")}


@pytest.mark.parametrize("name", CASES)
def test_as_in_numpy(device, name):
    with gn.profile() as profile:
        check_program(Place(device, False), CASES[name], partial(arguments_of, CASES[name]), close)
    library = "CuPy" if device == "cuda" and importlib.util.find_spec("cupy") else "NumPy"
    reasons = [call.reason for call in profile.calls if " hands it to " in call.reason]
    assert reasons
    has_cufft = device == "cuda" and name.startswith("np.fft") and fourier.has_cufft()
    assert all(library in reason or (has_cufft and "cuFFT" in reason) for reason in reasons)


@pytest.mark.parametrize("name", ["fft", "ifft", "fft2", "ifft2", "fftn", "ifftn"])
@pytest.mark.parametrize("dtype", ["f4", "c8", "c16"])
def test_transforms_on_several_threads_have_numpys_bits(name, dtype):
    a = np.random.default_rng(0).random((3, 190, 175)).astype(dtype)
    a += a[::-1] * (1j if a.dtype.kind == "c" else 1)
    with gn.options(device="cpu", cpu_threads=3):
        actual = gn.fuse(lambda a: getattr(np.fft, name)(a))(a)
    assert_identical(actual, getattr(np.fft, name)(a))


@pytest.mark.parametrize("code", [0, 2, 8])
def test_complex_transforms_need_no_cupy_and_survive_a_refusal(emulate, code):
    script = """
        import sys
        sys.modules["cupy"] = None
        def spectra(z):
            return [np.fft.ifft(np.fft.fft(z[:n]) * 2) for n in range(20, 32)]
        z = np.exp(1j * np.arange(32.0))
        with gn.profile() as profile:
            for each in gn.fuse(spectra)(z, device="cuda"):
                np.testing.assert_allclose(each, 2 * z[: len(each)], 1e-12)
        print({x.device for x in profile.calls if " hands it to " in x.reason})
    """
    assert emulate(script, STAND_IN_CUFFT_CODE=str(code)) == str({"cpu" if code else "cuda:0"})


@pytest.mark.parametrize("name", LEFT_TO_NUMPY)
def test_what_cupy_cannot_do_is_still_right(place, name):
    check_program(place, LEFT_TO_NUMPY[name], partial(arguments_of, LEFT_TO_NUMPY[name]), close)


@pytest.mark.parametrize("name", ERRORS)
def test_errors_are_numpys(place, name):
    function, error = ERRORS[name]
    with pytest.raises(error):
        place.call(gn.fuse(function), *arguments_of(function))


def test_on_device_arrays(device):
    if device == "cuda":
        pytest.importorskip("cupy")

    def steps(a, g):
        a[0] = np.sort(a[0])
        return np.fft.ifft2(np.fft.fft2(a) * 2), np.linalg.inv(a[:7]), np.median(g[g < 9])

    plain = arguments_of(steps)
    given = [gn.to_device(each, device=device) for each in plain]
    results = steps(*given)
    assert results[0].device == given[0].device
    assert_same(results, outcome(steps, plain), close)
    with pytest.raises(np.linalg.LinAlgError):
        np.linalg.inv(given[0][:7] * 0)


def test_a_result_is_not_its_argument(place):
    def power_of_one(a):
        same = np.linalg.matrix_power(a[:7] * 1, 1)
        ordered = np.sort(a, 0)
        ordered[0] = 0
        same += 1
        return same, ordered

    check_program(place, power_of_one, partial(arguments_of, power_of_one))


def test_without_cupy_the_warning_names_its_package(emulate):
    script = """
        import sys, warnings
        import gpunum._interop.report
        gpunum._interop.report.LONG = 0
        sys.modules["cupy"] = None
        x = np.linspace(1, 0, 200_000)
        with warnings.catch_warnings(record=True) as caught:
            ordered = gn.fuse(lambda x: np.sort(x * 2))(x, device="cuda")
        assert np.array_equal(ordered, 2 * x[::-1])
        print(*[each.message for each in caught])
        try:
            np.sort(gn.to_device(x))
        except TypeError as error:
            print(error)
    """
    assert emulate(script, STAND_IN_VERSION="13020").count("cupy-cuda13x") == 2


def test_only_a_gpu_imports_cupy():
    script = """
        import sys
        gn.fuse(lambda x: np.sort(x * 2))(np.ones(9))
        print("cupy" in sys.modules)
    """
    assert run_script(script) == "False"


# Each went wrong in CuPy's function of that name.
UNUSUAL = {
    "a share out of range": (lambda a: np.percentile(a, [50, 150]), np.arange(5.0)),
    "beside a gap": (lambda a: np.percentile(a, 100, axis=1), np.array([[1, 2], [np.nan] * 2])),
    "rows": (lambda a: np.unique(a, axis=0), np.array([[np.inf, 1], [np.inf, 0], [np.inf, 1]])),
    "singular": (lambda a: np.linalg.matrix_power(a, -1), np.ones((2, 2))),
    "kept axes": (lambda a: np.quantile(a, [0.5], axis=0, keepdims=True), np.ones((3, 2))),
    "gaps": (
        lambda a: np.partition(a, 3)[3],
        np.where(np.arange(100_000) % 3, np.random.default_rng(0).random(100_000), np.nan),
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", UNUSUAL)
def test_unusual_input(place, name):
    function, a = UNUSUAL[name]
    try:
        expected = function(a)
    except ValueError as error:
        with pytest.raises(type(error)):
            place.call(gn.fuse(function), a)
    else:
        assert_identical(place.call(gn.fuse(function), a), expected)


def test_what_cupy_is_not_given_works_on_device_arrays_too(device):
    if device == "cuda":
        pytest.importorskip("cupy")
    rows = np.array([[2.0, 1], [0, 3], [2, 1]])
    found = np.unique(d := gn.to_device(rows, device=device), axis=0)
    assert found.device == d.device
    assert_identical(gn.to_host(found), np.unique(rows, axis=0))


WITH_STAND_IN = """
    import sys, warnings, stand_in_cupy
    stand_in_cupy.install()
    def libraries(function, x, **keywords):
        with gn.profile() as profile:
            np.testing.assert_allclose(gn.fuse(function)(x, **keywords), function(x), 1e-12, 1e-9)
        return [x.reason.split()[4] for x in profile.calls if " hands it to " in x.reason]
"""


def test_a_release_of_cupy_that_has_not_been_checked_is_not_used(emulate):
    script = """
    import gpunum._interop.report
    gpunum._interop.report.LONG = 0
    sys.modules["cupy"].__version__ = "13.6.0"
    with warnings.catch_warnings(record=True) as caught:
        print(*libraries(lambda x: np.sort(x * 2), np.linspace(1, 0, 200_000), device="cuda"))
    print(*[each.message for each in caught])
    """
    library, warning = emulate(WITH_STAND_IN + script).splitlines()
    assert library == "NumPy"
    assert "only CuPy 14.2, and this is 13.6.0" in warning


def test_cupy_is_tried_if_cufft_fails(emulate):
    script = "    print(*libraries(lambda z: np.fft.fft(z), np.arange(32.0) * 1j, device='cuda'))"
    assert emulate(WITH_STAND_IN + script, STAND_IN_CUFFT_CODE="8") == "CuPy"


def test_cupy_works_in_the_context_of_the_calls_gpu_alone(emulate):
    script = """
    from stand_in import driver
    depths = []
    def sort(a, *arguments, **keywords):
        depths.append(driver.pushed_contexts)
        return stand_in_cupy._ours(np.sort(a))
    sys.modules["cupy"].sort = sort
    print(*libraries(lambda x: np.sort(x), np.arange(9.0), device="cuda:1"))
    print(depths, driver.pushed_contexts, driver.retained_contexts)
    """
    assert emulate(WITH_STAND_IN + script, STAND_IN_GPUS="2").split() == ["CuPy", "[1]", "0", "1"]


@pytest.mark.gpu
@pytest.mark.hardware
def test_free_memory_empties_what_cupy_kept():
    pytest.importorskip("cupy")
    script = """
        import cupy
        gn.fuse(lambda x: np.fft.rfft(np.sort(x)).sum())(np.ones(1 << 20), device="cuda")
        pool = cupy.get_default_memory_pool()
        before = pool.total_bytes()
        gn.free_memory()
        print(before > 1 << 23, pool.total_bytes())
    """
    assert run_script(script) == "True 0"
