"""Compiled arithmetic on scalars has the bits, the types and the exceptions of Python's."""

import itertools
import math
import random
import warnings

import numpy as np
import pytest
from compiled_loops import check, compiling_cost, described, module_of

import gpunum as gn
from gpunum import _core

INTEGERS = [
    0,
    1,
    -1,
    2,
    3,
    -7,
    63,
    64,
    127,
    255,
    -128,
    300,
    2**31,
    -(2**31),
    2**53 + 1,
    2**63 - 1,
    -(2**63),
]
FLOATS = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    2.0,
    2.5,
    -3.5,
    0.1,
    1e-30,
    1e30,
    1e200,
    7.3,
    math.inf,
    -math.inf,
    math.nan,
]
COMPLEXES = [
    0j,
    complex(-0.0, -0.0),
    1 + 0j,
    0.1 + 0.7j,
    -2.3 + 1.1j,
    3j,
    complex(1e200, 1),
    complex(math.inf, 0),
]
KINDS = [
    bool,
    int,
    float,
    complex,
    np.bool_,
    np.int8,
    np.uint8,
    np.int32,
    np.int64,
    np.uint64,
    np.float32,
    np.float64,
    np.complex64,
    np.complex128,
]
BINARY = [
    f"a {sign} b"
    for sign in ["+", "-", "*", "/", "//", "%", "&", "|", "^", ">>", "<", "<=", "==", "!=", ">"]
]
BINARY += [
    "a ** b if abs(b) < 70 else 0",
    "a << b if abs(b) < 70 else 0",
    "min(a, b)",
    "max(a, b)",
    "a and b",
]
BINARY += [
    "divmod(a, b)",
    "np.minimum(a, b)",
    "np.maximum(a, b)",
    "np.multiply(a, b)",
    "np.hypot(a, b)",
]
BINARY += [
    "math.atan2(a, b)",
    "math.pow(a, b)",
    "math.fmod(a, b)",
    "math.hypot(a, b)",
    "complex(a, b)",
]
UNARY = [
    "-a",
    "+a",
    "~a",
    "abs(a)",
    "not a",
    "a**2",
    "a**3",
    "a**0.5",
    "a**-1",
    "2**-3 * a",
    "a % 4",
    "a // 8",
    "a / 256",
]
UNARY += [
    "a << 3",
    "a * 1j",
    "a.real",
    "a.imag",
    "a.conjugate()",
    "round(a, 1)",
    "np.clip(a, 0, 2)",
    "np.round(a)",
]
UNARY += [
    f"{name}(a)"
    for name in [
        "int",
        "float",
        "bool",
        "round",
        "np.float32",
        "np.int16",
        "np.uint8",
        "np.complex128",
    ]
]
UNARY += [
    f"math.{name}(a)"
    for name in [
        "sqrt",
        "exp",
        "log",
        "log2",
        "sin",
        "tan",
        "acos",
        "tanh",
        "erf",
        "gamma",
        "floor",
        "ceil",
        "isnan",
        "fabs",
    ]
]
UNARY += [
    f"np.{name}(a)"
    for name in [
        "sqrt",
        "exp",
        "log",
        "sin",
        "tanh",
        "floor",
        "sign",
        "abs",
        "square",
        "isfinite",
        "conj",
        "logical_not",
    ]
]


def _values(kind):
    family = np.dtype(kind).kind
    if family in "iu":
        return [kind(x) for x in INTEGERS if np.iinfo(kind).min <= x <= np.iinfo(kind).max]
    with np.errstate(all="ignore"):
        return [*map(kind, {"b": [False, True], "f": FLOATS, "c": COMPLEXES}[family])]


def _source(expressions):
    cases = "".join(
        f"        if which == {i}:\n            out.append({x})\n"
        for i, x in enumerate(expressions)
    )
    return (
        "import math\nimport numpy as np\ndef f(whiches, first, second, out):\n"
        "    for i in range(len(out), len(whiches)):\n"
        "        which, a, b = whiches[i], first[i], second[i]\n" + cases
    )


def _results(function, rows):
    out, columns = [], [list(each) for each in zip(*rows, strict=True)]
    with warnings.catch_warnings(action="ignore"):
        while len(out) < len(rows):
            try:
                function(*columns, out)
            except (ArithmeticError, TypeError, ValueError, AttributeError) as error:
                out.append(error)
    return [described(each) for each in out]


def _check(expressions, first, second, folder):
    function = module_of(_source(expressions), folder, "table").f
    rows = list(itertools.product(range(len(expressions)), first, second))
    expected, before = _results(function, rows), _core.compiled_rounds()
    with compiling_cost(0):
        found = _results(gn.fuse(function), rows)
    triples = zip(rows, found, expected, strict=True)
    assert [(expressions[row[0]], *row[1:], a, b) for row, a, b in triples if a != b][:10] == []
    assert _core.compiled_rounds() - before > len(rows) / 10


PAIRS = [*itertools.product(KINDS, KINDS)]
USUAL = [
    (int, int),
    (float, float),
    (int, np.float64),
    (np.float32, float),
    (np.uint8, int),
    (complex, float),
]


@pytest.mark.parametrize(
    "pair", PAIRS, ids=lambda pair: "-".join(np.dtype(x).char + x.__name__ for x in pair)
)
def test_operators(pair, tmp_path, share):
    if share > 1 and pair not in USUAL + random.Random(0).sample(PAIRS, 6):
        pytest.skip("in the whole sweep")
    _check(BINARY, *map(_values, pair), tmp_path)


@pytest.mark.parametrize("kind", KINDS, ids=lambda x: np.dtype(x).char + x.__name__)
def test_functions(kind, tmp_path):
    is_complex = np.dtype(kind).kind == "c"  # whose square is tested below
    expressions = [each for each in UNARY if not (is_complex and "square" in each)]
    _check(expressions, _values(kind), [0], tmp_path)


@pytest.mark.parametrize("exponent", [2, 3, 7, 16, -1, -2, -6, 0.5, -0.5, 1.5, -2.5, 2.0, 1])
def test_a_small_power_is_the_c_librarys(exponent, tmp_path, share):
    text = f"def f(x):\n    for i in range(len(x)):\n        x[i] = x[i] ** {exponent}\n"
    function, rng = module_of(text, tmp_path, "power").f, np.random.default_rng(0)
    x = rng.uniform(-0.3, 3, count := 4_000_000 // share) * 10.0 ** rng.integers(-3, 4, count) ** 3
    with np.errstate(all="ignore"):
        function(expected := x.copy())
        with compiling_cost(0):
            gn.fuse(function)(x)
    assert np.array_equal(x, expected, equal_nan=True)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_ufuncs_of_scalars_on_many_numbers(dtype):
    # NumPy's own square of a complex scalar rounds in one of two ways, by where its buffers lie.
    def apply(x, squared, out):
        for i in range(1, len(x)):
            a, b = x[i], x[i - 1]
            out.append(
                (np.square(squared[i]), np.exp(a), np.log(a), np.arctan(a), np.power(a, b), a * b)
            )
            out.append((np.abs(a), np.multiply(a, b), a / b, np.tanh(a), np.cos(a), a**2, a**b))

    parts = np.random.default_rng(0).uniform(0.1, 3, (2, 2000))
    x = (parts[0] + 1j * parts[1] if "c" in dtype else parts[0]).astype(dtype)
    assert check(apply, x, np.round(x * 64) if "c" in dtype else x, [])
