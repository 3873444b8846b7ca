"""Each function that goes to CuPy, against NumPy, on data with gaps and on mistaken arguments. Run
it with the real CuPy and `--whole-sweeps` before gpunum takes another release of that."""

import operator
import zlib

import numpy as np
import pytest
from test_fuse_keywords import outcome

import gpunum as gn
from gpunum._interop.libraries import LISTED

pytestmark = pytest.mark.gpu
A, B, TRANSPOSED, COLUMN, FILTER = "<a>", "<b>", "<b transposed>", "<column>", "<filter>"


def _with(a, rng, *numbers):
    a.flat[rng.permutation(a.size)[: max(a.size // 4, 1)]] = numbers
    return a


def _integers(dtype):
    limits = np.iinfo(dtype)
    return lambda a, rng: rng.integers(limits.min, limits.max, a.shape, dtype, True)


def _singular(a, rng):
    """Whole numbers, of which a row is the sum of two others."""
    a = np.rint(3 * a)
    if a.ndim > 1 and a.shape[-2] > 2:
        a[..., 2, :] = a[..., 0, :] + a[..., 1, :]
    return a


def _definite(a, rng):
    is_square = a.ndim > 1 and a.shape[-1] == a.shape[-2]
    return a @ a.swapaxes(-1, -2).conj() if is_square else a


def _complex(a, rng):
    return a + 1j * rng.normal(size=a.shape)


# Each makes its kind of array from normal numbers.
KINDS = {
    "plain": lambda a, rng: a,
    "float32": lambda a, rng: a.astype("f4"),
    "complex": _complex,
    "complex64": lambda a, rng: _complex(a, rng).astype("c8"),
    "gaps": lambda a, rng: _with(a, rng, np.nan, -np.nan),
    "float32 gaps": lambda a, rng: _with(a, rng, np.nan, -np.nan).astype("f4"),
    "complex gaps": lambda a, rng: _with(_complex(a, rng), rng, np.nan, complex(1, np.nan)),
    "only gaps": lambda a, rng: a * np.nan,
    "infinities": lambda a, rng: _with(a, rng, np.inf, -np.inf),
    "ties": lambda a, rng: _with(np.rint(a), rng, 0.0, -0.0),
    "zeros": lambda a, rng: a * 0,
    "bool": lambda a, rng: a > 0,
    **{dtype: _integers(dtype) for dtype in ("int8", "uint8", "int64", "uint64")},
    "singular": _singular,
    "definite": _definite,
    "complex definite": lambda a, rng: _definite(_complex(a, rng), rng),
    "semidefinite": lambda a, rng: _definite(_singular(a, rng), rng),
    "collinear": lambda a, rng: 1 + 1e-15 * a,
    "tiny": lambda a, rng: a * 1e-200,
    "huge": lambda a, rng: a * 1e200,
    "reversed": lambda a, rng: (
        np.flip(np.repeat(a, 2, -1) if a.ndim else a)[..., ::2] if a.ndim else a
    ),
    "Fortran": lambda a, rng: np.array(a, order="F"),
}
SEQUENCES = [(), (0,), (1,), (9,), (4, 6), (3, 4, 5), (0, 3), (20_001,)]
MATRICES = [(3,), (0, 0), (1, 1), (5, 5), (7, 4), (4, 7), (3, 4, 4), (2, 5, 3), (40, 40)]
SUMS = tuple(
    f"np.{name}"
    for name in ["fft", "matmul", "dot", "inner", "tensordot", "einsum", "convolve", "correlate"]
)
LARGE = [(90, 90), (2, 70, 70)]


def each(names, shapes, *forms):
    """A form is a call's arguments after the first, and a dict of keywords if it has any."""
    return {f"np.{name}": (shapes, [(), *forms]) for name in names.split()}


CASES = {
    **each(
        "fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft",
        SEQUENCES[:-1],
        *[(1,), (4,), (7, 0, "ortho"), (None, 0, "forward"), (0,), (-1,), (2.5,), (None, 3)],
        (None, -1, "other"),
    ),
    **each(
        "fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn fft.ifftn fft.rfftn fft.irfftn",
        SEQUENCES[:-1],
        *[((3, 7), (0, 1)), ((6, 2), (1, 0), "ortho"), (None, (0,), "forward"), (None, (2, 0))],
        *[(None, (0, 0)), (None, ()), ((-1, 4), (0, 1)), ((3,),), ((0, 2), (0, 1)), (None, (0, 3))],
    ),
    **each("sort", SEQUENCES, (0,), (None,), (3,), (0, "heap"), (0, "x"), ({"stable": True},)),
    "np.argsort": (SEQUENCES, [(axis, "stable") for axis in (-1, 0, None, 3)]),
    **each(
        "partition argpartition",
        SEQUENCES,
        *[(0,), (3,), (-1, 0), ([1, 3],), (2, None), (9,), (-10,), (1.5,), (1, 3)],
    ),
    **each(
        "unique",
        SEQUENCES,
        *[(True,), (False, True), (False, False, True), (True, True, True), ({"axis": 0},)],
        (True, True, True, {"equal_nan": False}),
    ),
    **each("median", SEQUENCES, (0,), (-1, {"keepdims": True}), ((0, 2),), (3,), ((),)),
    **{
        f"np.{name}": (
            SEQUENCES,
            [
                *(
                    (q,)
                    for q in (0, top, float(top), 0.3 * top, [0.5 * top, 1.5 * top], np.nan, [])
                ),
                *((top * np.array(q), -1) for q in ([0.5], [0.1, 1], [[0.2], [0.75]], -0.1)),
                ([0.5 * top], 0, {"keepdims": True}),
                (0.25 * top, (0, 2), {"keepdims": True}),
                *(
                    ([0, 0.5 * top, 0.7 * top], {"method": method})
                    for method in ("lower", "higher", "nearest", "midpoint", "hazen", "other")
                ),
            ],
        )
        for name, top in [("quantile", 1), ("percentile", 100)]
    },
    **each("linalg.inv linalg.det linalg.slogdet", MATRICES),
    **each("linalg.cholesky", MATRICES, ({"upper": True},)),
    **each("linalg.eigh linalg.eigvalsh", MATRICES, ("U",), ("X",)),
    **each("linalg.qr", MATRICES, ("complete",), ("r",), ("raw",), ("other",)),
    **each("linalg.svd", MATRICES, (False,), (True, False), (False, False, True)),
    **each("linalg.pinv", MATRICES, (0.2,), (1e-8,), (None, True), ({"rtol": 0.2},)),
    **each("linalg.matrix_rank", MATRICES, (0.5,), ({"rtol": 0.2},)),
    **each("linalg.matrix_power", MATRICES, *((n,) for n in (0, 1, 2, 3, 6, -1, -2, 1.5))),
    **each(
        "linalg.norm",
        MATRICES,
        *((order,) for order in (1, -1, 2, -2, np.inf, -np.inf, "nuc", 3)),
        *((order, (-1, 0), True) for order in (1, 2, np.inf)),
        (2, (0, 0)),
    ),
    **each("linalg.solve", MATRICES, (B,), (COLUMN,), (TRANSPOSED,), (FILTER,)),
    **each("linalg.lstsq", MATRICES, (B,), (COLUMN,), (COLUMN, 0.2), (COLUMN, -1), (FILTER,)),
    **each("matmul dot inner", LARGE, (B,), (TRANSPOSED,), (B, {"dtype": "f4"})),
    **each("tensordot", LARGE, (B, 1), (B, (-1, -2)), (B, ([0], [0])), (B, 5)),
    "np.einsum": (LARGE, [(text, A, B, {"optimize": True}) for text in ("...ij,...kj", "ij,ki")]),
    **each(
        "convolve correlate",
        [(1,), (19,), (20,), (50,), (2, 20)],
        *((x, mode) for x in (B, FILTER) for mode in ("full", "same", "valid", 1, "other")),
    ),
}


def arrays_of(kind, shape):
    rng = np.random.default_rng(0)
    make = KINDS[kind]
    a, b = (np.asarray(make(np.array(rng.normal(size=shape)), rng)) for _ in range(2))
    column = np.asarray(make(rng.normal(size=shape[-2:-1] or 3), rng))
    weights = np.rint(rng.normal(size=20))
    return {A: a, B: b, TRANSPOSED: b.T, COLUMN: column, FILTER: weights}


def perform(name, hidden, arrays):
    """`hidden` gives the form, so that its lists are not taken for arrays."""
    form = hidden()
    given, named = (form[:-1], form[-1]) if form and type(form[-1]) is dict else (form, {})
    given = [arrays.get(x, x) if type(x) is str else x for x in given]
    function = operator.attrgetter(name[3:])(np)
    return function(*([] if name == "np.einsum" else [arrays[A]]), *given, **named)


def _product(left, values, right):
    count = values.shape[-1]
    return (left[..., :count] * values[..., None, :]) @ right[..., :count, :]


def _adjoint(a):
    return a.swapaxes(-1, -2).conj()


def settled(name, form, a, result):
    """Without what NumPy leaves open: the signs of vectors, and the order within a partition."""
    if name.endswith("partition"):
        axis = form[1] if form[1:] else -1
        found = (
            np.take_along_axis(a.ravel() if axis is None else a, result, axis or 0)
            if "arg" in name
            else result
        )
        return np.take(found, form[0], axis or 0), np.sort(found, axis or 0), result.dtype.str
    if name.endswith("svd") and isinstance(result, tuple):
        return result.S, _product(*result), _adjoint(result.U) @ result.U
    if name.endswith("eigh"):
        values, vectors = result
        return values, _product(vectors, values, _adjoint(vectors))
    if name.endswith("qr") and form != ("raw",):
        r = result.R if isinstance(result, tuple) else result
        gram = _adjoint(r / abs(a).max(initial=1e-300)) @ r
        return (gram, np.tril(r, -1)) if r is result else (gram, result.Q @ r)
    return result


def difference(name, actual, expected, scale=0):
    if isinstance(expected, Exception) or isinstance(actual, Exception):
        is_alike = isinstance(expected, Exception) and isinstance(actual, type(expected))
        return None if is_alike else f"{actual!r:.150}, not {expected!r:.150}"
    # A result with no dimensions is always a scalar.
    actual, expected = (x[()] if type(x) is np.ndarray else x for x in (actual, expected))
    if type(actual) is not type(expected):
        return f"a {type(actual)}, not a {type(expected)}"
    if isinstance(expected, tuple):
        pairs = zip(actual, expected, strict=True)
        return next(filter(None, (difference(name, *pair, scale) for pair in pairs)), None)
    actual, expected = np.asarray(actual), np.asarray(expected)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype} {actual.shape}, not {expected.dtype} {expected.shape}"
    if expected.dtype.kind in "fc":
        is_finite = np.isfinite(expected)
        # Whether an infinity turns into NaN on the way depends on the order of a sum.
        if name.startswith(SUMS) or expected.dtype.kind == "c":
            actual, expected = (np.where(np.isfinite(x), x, np.nan) for x in (actual, expected))
        tolerance = np.finfo(expected.dtype).eps ** 0.6
        size = max(abs(expected[is_finite]).max(initial=0), scale)
        is_close = np.allclose(actual, expected, tolerance, tolerance * size, equal_nan=True)
    else:
        is_close = np.array_equal(actual, expected)
    return None if is_close else f"{actual.ravel()[:6]}, not {expected.ravel()[:6]}"


def check(name, form, kind, shape):
    """What is wrong, or None; and whether the step stayed on the GPU."""
    arrays = arrays_of(kind, shape)
    with gn.profile() as log:
        actual = outcome(gn.fuse(perform), name, lambda: form, arrays, device="cuda")
    stayed = not any(" hands it to NumPy" in call.reason for call in log.calls)
    expected = outcome(perform, name, lambda: form, arrays)
    if not isinstance(expected, Exception) and type(actual) is type(expected):
        actual, expected = (outcome(settled, name, form, arrays[A], x) for x in (actual, expected))
    # The least singular value is only as accurate as the largest.
    scale = outcome(lambda: float(abs(arrays[A]).max())) if name.endswith("norm") else 0
    return difference(name, actual, expected, scale if type(scale) is float else 0), stayed


def test_every_listed_function_is_swept():
    """test_scipy.py has SciPy's."""
    assert CASES.keys() == {name for name in LISTED if not name.startswith("scipy.")}


@pytest.mark.parametrize("name", CASES)
def test_as_in_numpy(name, share):
    shapes, forms = CASES[name]
    wrong = []
    for case in ((form, kind, shape) for form in forms for kind in KINDS for shape in shapes):
        if zlib.crc32(repr(case).encode()) % -(-share // 10) == 0 and (
            text := check(name, *case)[0]
        ):
            wrong.append(f"{case}: {text}")
    assert not wrong, "\n".join(wrong[:30])
