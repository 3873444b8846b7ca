"""Calls that between them reach every skeleton, reducer and map, and each way to load and merge.

A case is a function of `gn` or `np`, and of `put`, which places an array. With NumPy it is its own
oracle. test_kernels.py checks the values, and test_compiling.py compiles them for each GPU.
"""

import awkward
import numpy as np
import scipy.sparse
import scipy.special

import gpunum as gn
from gpunum._ir.operations import OPERATIONS, ufunc_named

CASES = {}


def numbers(shape, dtype, holes=False):
    rng = np.random.default_rng(0)
    array = awkward.values(rng, shape, np.dtype(dtype))
    if holes and array.dtype.kind == "f":
        array[rng.random(shape) < 0.03] = np.nan
    return array


def traced(xp, function, **options):
    return gn.fuse(function, **options) if xp is gn else function


def reduction(name, shape, axis, dtype, view=...):
    def case(xp, put):
        a = put(numbers(shape, dtype, holes=name.startswith("nan")))[view]
        if xp is gn:
            return getattr(gn, name)(a, axis)
        a = a.astype("f8") if dtype == "f4" else a
        return (a.min(axis), a.max(axis)) if name == "minmax" else getattr(np, name)(a, axis)

    return case


# Each reducer, in each skeleton.
REDUCERS = {
    "sum": "f4",
    "nansum": "f8",
    "prod": "f8",
    "var": "f4",
    "nanstd": "f8",
    "minmax": "f4",
    "nanmax": "f8",
    "argmin": "f4",
    "argmax": "i2",
    "nanargmin": "f4",
    "nanargmax": "f8",
    "count_nonzero": "?",
    "mean": "i1",
    "std": "u1",
}
SKELETONS = {
    "along, and merged": ((70_001,), 0),
    "short": ((4201, 12), 1),
    "across": ((1030, 7), 0),
    "through shared memory": ((801, 100, 7), 1),
}
for _name, _dtype in [*REDUCERS.items(), ("sum", "i4"), ("prod", "u8")]:
    for _skeleton, (_shape, _axis) in SKELETONS.items():
        CASES[f"{_name} of {_dtype} {_skeleton}"] = reduction(_name, _shape, _axis, _dtype)

CASES |= {
    "across, in packs": reduction("sum", (700, 132), 0, "f8"),
    "short, of odd length": reduction("var", (4201, 3), 1, "f8"),
    "four leaves": reduction("sum", (1030, 531), 0, "f4"),
    "spread lanes": reduction("sum", (600_011,), 0, "f8", np.s_[1:]),
    "runs among each other": reduction("sum", (801, 100, 7), (0, 2), "f4"),
    "straddled": reduction("max", (801, 100, 7), (0, 2), "i4"),
    "reversed and stepped": reduction("argmin", (9, 40, 70), None, "f4", np.s_[::-1, ::3, 5:]),
    "boxes of whole rows": reduction("sum", (180_001, 3), 1, "f4"),
    "boxes of rows with a gap": reduction("var", (4200, 140), 1, "f4", np.s_[::-1, 5:133]),
    "boxes of rows in words": reduction("var", (8300, 64), 1, "u1"),
    "boxes of many columns": reduction("min", (351, 5, 301), 1, "i1"),
    "boxes of few columns": reduction("argmax", (80_003, 7), 0, "f4"),
    "boxes that round, of few columns": reduction("var", (80_003, 7), 0, "i2"),
    "boxes that round, of long rows": reduction("sum", (140, 4001), 1, "f4"),
    "boxes of long rows": reduction("sum", (14, 41_001), 1, "i1"),
}


def product(shape, dtype, transposed=False):
    def case(xp, put):
        a, x = put(numbers(shape, dtype)), put(numbers(shape[not transposed], dtype))
        if xp is gn:
            return gn.vecmat(x, a) if transposed else gn.matvec(a, x)
        a = a.astype("f8") if dtype == "f4" else a
        return x @ a if transposed else a @ x

    return case


for _dtype in ("f4", "i8", "?"):
    CASES[f"matvec of {_dtype}"] = product((41, 300), _dtype)
    CASES[f"vecmat of {_dtype}"] = product((600, 1001), _dtype, transposed=True)
CASES["matvec in words"] = product((9000, 64), "i1")


def case(function):
    CASES[function.__name__.replace("_", " ")] = function
    return function


@case
def polynomials(xp, put):
    p, x = numbers(300, "f8"), put(numbers((33, 1029), "f8") / 2)
    how = {"compensated": True} if xp is gn else {}
    return (
        xp.polyval(p[:9], x[1:, 4:-4]),
        xp.polyval(p, x[0], **how),
        xp.polyval(numbers(5, "i8"), put(numbers(5001, "i8"))),
    )


@case
def new_arrays(xp, put):
    return xp.arange(3, 9000, 2), xp.arange(0.5, 77, dtype="f4"), xp.full((3, 1029), 7, "i1")


@case
def awkward_copies(xp, put):
    a = numbers((5, 40, 12), "i2")
    return [put(layout(a))[:, ::-2].copy() for layout in awkward.LAYOUTS.values()]


def every_operation(dtype):
    def formula(x):
        ufuncs = filter(None, map(ufunc_named, OPERATIONS))
        takes = [
            f for f in ufuncs if any(t.startswith(x.dtype.char * f.nin + "-") for t in f.types)
        ]
        return [f(x) if f.nin == 1 else f(x, x[::-1]) for f in dict.fromkeys(takes)]

    def case(xp, put):
        x = np.linspace(0.05, 0.95, 1031) if dtype[0] == "f" else np.arange(1031) % 13
        with np.errstate(all="ignore"):
            return traced(xp, formula)(put(x.astype(dtype)))

    return case


for _dtype in ("f4", "f8", "i2"):
    CASES[f"every operation on {_dtype}"] = every_operation(_dtype)


FORMULAS = {
    "several results": lambda x: (x * 2 + 1, x > 1, np.where(x < 0, x, 3).astype("i1")),
    "transposed": lambda x: x[:, :130].T + x[:, 10:],
    "packs of mixed widths": lambda x: x[:, 4:] + (x * 9).astype("i2")[::-1, 4:] + x[0, :-4],
    "a table": lambda x: np.interp(x / 3, [-1, 0, 1], [2, 3, 7]),
    "rolled": lambda x: np.roll(x, (1, -3), (0, 1)) - np.roll(x, 4, 1) * x,
    "standardised": lambda x: (x - x.mean(0)) / x.std(1, keepdims=True),
    "reduced three ways": lambda x: [np.exp(x).sum(0), (x * x).sum(1), (x[:, :4] > 0).argmax(1)],
    "pairs": lambda x: scipy.special.erf(x[0, :, None] - x[1]).max(1),
}


def stencil(x):
    x = x.copy()
    for _ in range(2):
        x[1:-1, 1:-1] += 0.2 * (x[2:, 1:-1] - x[1:-1, :-2])
        x[0], x[:, -1] = 1.0, x[:, -2]
    x[3:9:2, 5] *= 2
    return x


FORMULAS["a stencil with its boundary"] = stencil


def formula_case(formula, **options):
    return lambda xp, put: traced(xp, formula, **options)(put(numbers((130, 140), "f4")))


CASES |= {f"formula: {name}": formula_case(each) for name, each in FORMULAS.items()}
CASES["formula: fastmath"] = formula_case(lambda x: np.exp(x / 3 + x * x) / x, fastmath=True)


def scan(ufunc, shape, axis, dtype):
    def case(xp, put):
        a = numbers(shape, dtype, holes=ufunc is np.maximum and len(shape) > 1)
        a = (1 + a / 99).astype(dtype) if ufunc is np.multiply else a
        if xp is np and dtype == "f4":
            return ufunc.accumulate(a.astype("f8"), axis)
        return ufunc.accumulate(put(a), axis)

    return case


SCANS = {"of one sequence": ((70_001,), 0), "along": ((37, 1100), 1), "across": ((1030, 70), 0)}
SCANS |= {"of short rows": ((4201, 12), 1), "of few columns": ((9001, 19), 0)}
for _ufunc, _dtype in [(np.add, "f4"), (np.add, "i8"), (np.multiply, "f8"), (np.maximum, "f8")]:
    for _skeleton, (_shape, _axis) in SCANS.items():
        CASES[f"running {_ufunc.__name__} of {_dtype} {_skeleton}"] = scan(
            _ufunc, _shape, _axis, _dtype
        )


def scatters(bins):
    def formula(x, i):
        last = np.zeros(bins)
        last[i] = x
        last[i[:3]] = 2
        return np.bincount(i, minlength=bins), np.bincount(i, x, bins), last, last[i]

    def case(xp, put):
        i = np.random.default_rng(1).integers(0, bins, 30_011)
        return traced(xp, formula)(put(numbers(len(i), "f8")), put(i))

    return case


CASES |= {f"scatters to {bins} places": scatters(bins) for bins in (7, 20_000)}


@case
def nearest_centres(xp, put):
    def formula(points, centres):
        squares = ((points[:, None] - centres) ** 2).sum(2)
        return squares.argmin(1), squares.min(1)

    return traced(xp, formula)(put(numbers((65_601, 2), "f8")), put(numbers((19, 2), "f8")))


def fused_sums(shape, axis, dtype):
    def formula(x, w):
        weighted = x * w
        sums = (weighted * x).sum(axis), (weighted * x * x).sum(axis)
        return weighted.sum(axis), *sums, (x + 1).mean(axis), (x * x).mean(axis)

    def case(xp, put):
        x, w = np.random.default_rng(2).random((2, *shape), dtype)
        x, w = (x.astype("f8"), w.astype("f8")) if xp is np else (put(x), put(w))
        return traced(xp, formula)(x, w)

    return case


CASES |= {
    "fused sums along": fused_sums((600_001,), 0, "f4"),
    "fused sums of rows": fused_sums((5, 1032), 1, "f8"),
    "fused sums short": fused_sums((4201, 12), 1, "f8"),
    "fused sums across": fused_sums((1030, 8), 0, "f4"),
}


@case
def complex_numbers(xp, put):
    z = put(numbers((130, 140), "f8") + 1j * numbers((140, 130), "f8").T)
    made = traced(xp, lambda z: (z * z[0] / z.conj(), z.sum(0), z.T + abs(z[0, 0])))(z)
    return [part for each in made for part in (each.real, each.imag)]


@case
def random_numbers(xp, put):
    rng = gn.default_rng(3) if xp is gn else np.random.Generator(np.random.Philox(3))
    return rng.random(1031), rng.random((3, 77), np.float32)


@case
def adaptive_integrals(xp, put):
    k = np.linspace(1, 300, 21)
    if xp is np:
        return np.arctan(k) / k + 2 / 3
    integrand = lambda x, k: 1 / (1 + (k * x) ** 2) + np.sqrt(x)  # noqa: E731
    return gn.integrate(integrand, 0, 1, put(k), points=[0.5], rtol=1e-12).value


@case
def cubature(xp, put):
    k = np.linspace(0.1, 0.9, 5)
    if xp is np:
        return np.array([(k * k + (1 - k) ** 2) / 2, k / 2])
    integrand = lambda x, y, k: (abs(x - k), k * y)  # noqa: E731
    return gn.integrate_nd(integrand, [(0, 1)] * 2, put(k), rtol=1e-12, method="adaptive").value


@case
def fixed_rules(xp, put):
    k = np.linspace(1, 3, 21)
    if xp is np:
        return k**4 / 4
    return gn.integrate(
        lambda x, k: k * k * k * k * x * x * x, 0, 1, put(k), method="simpson", n=5002
    ).value


def sparse_products(width, dtype, index):
    def case(xp, put):
        rng = np.random.default_rng(0)
        starts = np.cumsum([0, *rng.integers(0, 30, 1500), 64, 65, 0, 5000])
        columns = rng.integers(0, 900, starts[-1])
        a = scipy.sparse.csr_array((numbers(len(columns), dtype), columns, starts), (1504, 900))
        a.indptr, a.indices = a.indptr.astype(index), a.indices.astype(index)
        x = numbers((900, width), dtype)
        if xp is np and dtype == "f4":
            return a.astype("f8") @ x
        return traced(xp, lambda x: a @ x, strict=True)(put(x))

    return case


CASES |= {
    "sparse rows times a vector": sparse_products(1, "f8", "i4"),
    "sparse rows times columns": sparse_products(5, "f4", "i8"),
    "sparse rows of integers": sparse_products(1, "i8", "i4"),
}


def numpys_draws(make, method):
    def formula(x):
        return x + getattr(make(1), method)(x.shape)

    return lambda xp, put: traced(xp, formula, strict=True)(put(np.zeros(30_002)))


CASES |= {
    f"{method} of {make.__name__}": numpys_draws(make, method)
    for make in (np.random.default_rng, np.random.RandomState)
    for method in ("random", "standard_normal")
}
