"""A call of each function that is fused, and its variants: with `out=`, `dtype=` and the other
keywords that NumPy's functions share, on arrays of every kind."""

import inspect
import itertools
import operator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpunum._ir.operations import NUMPY

# They stand for arrays of one shape. MASK holds bools, and INDEX zeros and ones.
A, B, MASK, INDEX = "<a>", "<b>", "<mask>", "<index>"
# And for lines as long as their last axis.
ROW, SORTED, SHUFFLED = "<row>", "<sorted>", "<shuffled>"
# And for scalars that are computed from them.
SCALARS = {
    "<nan>": lambda arrays: arrays[SORTED].sum() * np.nan,
    "<2.5>": lambda arrays: arrays[SORTED][:1].sum() + 2.5,
    "<1000>": lambda arrays: arrays[INDEX].sum() * 0 + 1000,
}
NUMBERS = [2.5, np.nan, 1000, -1, 1j, np.float32(np.nan), np.int64(1000), *SCALARS]


class Call(NamedTuple):
    name: str
    function: Any
    arguments: tuple
    keywords: dict

    def __str__(self):
        named = [f"{name}={each!r}" for name, each in self.keywords.items()]
        return f"{self.name}({', '.join([*map(repr, self.arguments), *named])})"


def calls(names, *arguments, **keywords):
    found = [(name, operator.attrgetter(name), name.partition(".")[0]) for name in names.split()]
    return [
        Call(f"np.{name}", get(np), arguments, keywords)
        for name, get, first in found
        if hasattr(np, first)
    ]


def creators(names, *arguments, **keywords):
    """A fused function must look them up itself."""
    return [Call(f"np.{name}", None, arguments, keywords) for name in names.split()]


def _method(name, a, /, *arguments, **keywords):
    return getattr(a, name)(*arguments, **keywords)


def methods(names, *arguments, **keywords):
    return [
        Call(f"x.{name}", partial(_method, name), (A, *arguments), keywords)
        for name in names.split()
    ]


def _setting(name, a, value):
    setattr(a, name, value)


def _freezing(how, a):
    how(a)
    a += 1


TOTALS = "sum prod mean var std min max any all argmin argmax"
NAN_TOTALS = "nansum nanmean nanvar nanstd nanmin nanmax nanargmin nanargmax"
SCANS = "cumsum cumprod nancumsum nancumprod cumulative_sum cumulative_prod"
UNARY = """minmax amin amax count_nonzero ptp average linalg.norm round around sinc angle real imag
nan_to_num copy transpose matrix_transpose ravel squeeze flip flipud fliplr atleast_1d atleast_2d
atleast_3d diagonal diag trace triu tril diff gradient trapezoid fft.fftshift fft.ifftshift nonzero
flatnonzero argwhere zeros_like ones_like shape ndim size iscomplexobj isrealobj histogram where"""
BINARY = """dot inner vdot outer kron cross convolve correlate isclose allclose array_equal append
matmul matvec vecmat vecdot broadcast_arrays meshgrid result_type may_share_memory trapezoid"""
UFUNCS = [getattr(np, name) for name in [*NUMPY, "divmod"] if hasattr(np, name)]
ARITHMETIC = [
    np.add,
    np.subtract,
    np.multiply,
    np.maximum,
    np.minimum,
    np.fmin,
    np.logical_or,
    np.power,
]

CALLS = [
    *calls(f"{TOTALS} {NAN_TOTALS} {SCANS} {UNARY}", A),
    *calls(f"{TOTALS} {NAN_TOTALS} {SCANS} count_nonzero ptp average linalg.norm flip", A, axis=0),
    *calls(f"{TOTALS} {NAN_TOTALS} ptp average linalg.norm", A, axis=-1, keepdims=True),
    *calls("sum prod min max nansum nanmin", A, axis=0, initial=2),
    *calls("amin amax", A, 0),
    *calls("split array_split hsplit vsplit", A, [1, 3]),
    *calls("split array_split", A, 2, axis=-1),
    *calls("split", A, 3),
    *calls("var std nanvar", A, ddof=1),
    *calls("var std", A, axis=0, ddof=1, mean=np.full((1, 4), 2.0)),
    *calls("cumulative_sum", A, axis=0, include_initial=True),
    *calls(BINARY, A, B),
    *calls(f"{BINARY} polyval", ROW, A),
    *calls(BINARY, A, ROW),
    *calls("tensordot", A, B, axes=(0, 0)),
    *calls("tensordot", A, ROW, axes=1),
    *calls("average", A, weights=B),
    *calls("average", A, axis=-1, weights=ROW),
    *(
        call
        for order in (0, 1, 3, -1, np.inf, -np.inf, "fro")
        for call in calls("linalg.norm", A, order) + calls("linalg.norm", A, order, 0)
    ),
    *(
        call
        for subscripts in ("ij,ij->ij", "ij,ij->i", "ij,kj", "...,...", "ij,ij->ji", "i...,i...")
        for call in calls("einsum", subscripts, A, B)
    ),
    *calls("einsum", "...j,j", A, ROW),
    *calls("einsum", "ij->ji", A),
    *calls("einsum", "i...->...", A),
    *calls("where", MASK, A, B),
    *calls("where", MASK, ROW, 2),
    *calls("select", [MASK], [A], B),
    *calls("clip", A, 1, 2.5),
    *calls("clip", A, B, 3),
    *calls("clip", A, None, ROW),
    *calls("round", A, 1),
    *calls("round", A, -1),
    *calls("interp", A, SORTED, ROW),
    *calls("nan_to_num", A, False),
    *(
        call
        for x in NUMBERS
        for call in [
            *calls("full_like fill_diagonal copyto", A, x),
            *calls("copyto", A, x, "unsafe"),
            *calls("putmask", A, MASK, x),
            *calls("pad", A, (0, 2), constant_values=x),
            *calls("max sum", A, initial=x),
            *calls("where", MASK, A, x),
            *calls("select", [MASK], [A], x),
            *calls("put_along_axis", A, INDEX, x, 0),
            *calls("nan_to_num", A, nan=x),
            *methods("fill", x),
        ]
    ),
    *calls("full_like", A, ROW),
    *calls("astype", A, np.int16),
    *calls("reshape", A, -1),
    *calls("reshape", A, (2, -1)),
    *calls("broadcast_to", A, (2, 3, 4)),
    *calls("expand_dims roll repeat tile pad diff diag triu diagonal trace", A, 1),
    *calls("roll", A, 1, 0),
    *calls("repeat", A, 2, -1),
    *calls("tile", A, (2, 1)),
    *calls("pad", A, 1, "wrap"),
    *calls("swapaxes moveaxis", A, 0, -1),
    *calls("gradient", A, 0.5, axis=0),
    *calls("gradient", A, SORTED, axis=-1, edge_order=2),
    Call("sliding_window_view", sliding_window_view, (A, 2, -1), {}),
    *calls("concatenate stack hstack vstack dstack column_stack", [A, B]),
    *calls("concatenate stack", [A, MASK], axis=-1),
    *calls("concatenate", [A, ROW], axis=None),
    *calls("append", A, B, axis=0),
    *calls("take", A, INDEX),
    *calls("take", A, INDEX, 0, mode="wrap"),
    *calls("take", A, 1, -1),
    *calls("take_along_axis", A, INDEX, 0),
    *calls("put_along_axis", ROW, SHUFFLED, SORTED, -1),
    *calls("searchsorted", SORTED, A),
    *calls("digitize histogram", A, SORTED),
    *calls("histogram", A, 3, weights=B, density=True),
    *calls("bincount", INDEX),
    *calls("bincount", INDEX, A, 5),
    *calls("fill_diagonal copyto", A, ROW),
    *calls("putmask place", A, MASK, B),
    *calls("place", A, MASK, 2),
    *calls("extract", MASK, A),
    *(call for x in (None, B) for call in calls("average", A, 0, x, returned=True)),
    *calls("average", A, returned=True),
    *calls("rot90 unstack", A),
    *(call for k in (2, -1) for call in calls("rot90", A, k, (-1, 0))),
    *calls("dsplit", A, 2),
    *calls("block", [A, B]),
    *calls("block", [[A, B], [MASK, A]]),
    *(call for x in (1, slice(1, 3), [0, -1], INDEX) for call in calls("delete", A, x, -1)),
    *calls("delete", A, slice(None, None, 2)),
    *(call for x in (1, [1], [2, 0], slice(2)) for call in calls("insert", A, x, 7, 0)),
    *calls("insert", A, 1, ROW, 0),
    *calls("insert", A, -1, ROW),
    *calls("choose", INDEX, [A, B]),
    *calls("choose", INDEX, [A, 2.5, ROW], mode="wrap"),
    *(call for x in (B, ROW, [1, 2], range(40)) for call in calls("isin", A, x)),
    *calls("isin", A, np.arange(40) * 2**30, invert=True),
    *calls("unravel_index", INDEX, (2, 3)),
    *calls("unravel_index", INDEX, (2, 3), "F"),
    *calls("ravel_multi_index", (INDEX, MASK), (2, 3)),
    *calls("ravel_multi_index", (INDEX, 4), (2, 3), ("clip", "wrap"), "F"),
    *creators("zeros ones eye identity arange", 3),
    *creators("zeros ones indices", (2, 3)),
    *creators("arange", 1, 70_000, 0.9),
    *creators("arange", -2, 70_000),
    *creators("linspace", 0, 300, 70_000),
    *creators("eye", 3, 4, -1),
    *(call for x in [*NUMBERS, ROW] for call in creators("full", (2, 4), x)),
    *creators("array asarray asanyarray ascontiguousarray asfortranarray zeros_like", A),
    *creators("array asarray", [A, B]),
    *creators("array", [*SCALARS, 1]),
    *creators("array", [[1.5, 1000]]),
    *(Call(f"np.{f.__name__}", f, (A, B)[: f.nin], {}) for f in UFUNCS),
    *(Call(f"np.{f.__name__}", f, (A, x), {}) for f in ARITHMETIC for x in (ROW, 3, 2.5, 1j)),
    *(Call(f"np.{f.__name__}", f, (x, A), {}) for f in ARITHMETIC for x in (1000, -1.5, 1j)),
    *(
        Call(f"np.{f.__name__}.{name}", getattr(f, name), arguments, {})
        for f in ARITHMETIC
        for name, arguments in [
            ("reduce", (A,)),
            ("accumulate", (A,)),
            ("outer", (A, ROW)),
            *(("at", (A, INDEX, x)) for x in (1, 300, 2.5, 1j)),
            ("at", (A, (INDEX, INDEX), B)),
        ]
    ),
    *methods(f"{TOTALS} cumsum cumprod round copy ravel flatten squeeze conj conjugate nonzero"),
    *methods("diagonal trace transpose sort argsort byteswap"),
    *methods(f"{TOTALS} cumsum cumprod sort", 0),
    *methods("dot", ROW),
    *methods("clip", 1),
    *methods("clip", 1, B),
    *methods("astype view", np.int16),
    *methods("astype", np.float32, "F"),
    *methods("astype", np.int64, "C", "safe", True, False),
    *methods("reshape", -1),
    *methods("take", INDEX),
    *methods("repeat partition round", 1),
    *methods("put", INDEX, 2.5),
    *methods("fill", ROW),
    *(call for x in (12, (4, 3), 5, (5, 3), 0) for call in methods("resize", x, refcheck=False)),
    *methods("resize", 4, 3, refcheck=False),
    *methods("setflags", write=False),
    *(
        Call(name, getattr(operator, name), (A, x), {})
        for name in "iadd isub imul itruediv ifloordiv imod ipow iand ilshift imatmul".split()  # noqa: SIM905
        for x in (B, ROW, 2, 2.5, 1000, MASK)
    ),
    *(
        Call(f"x.{name} =", partial(_setting, name), (A, x), {})
        for name, values in {
            "shape": [-1, (4, 3), 5],
            "real": [B, 2.5],
            "imag": [B],
            "flat": [ROW, 7],
        }.items()
        for x in values
    ),
    *(
        Call("read-only", partial(_freezing, how), (A,), {})
        for how in (
            lambda a: a.setflags(write=False),
            lambda a: setattr(a.flags, "writeable", False),
            lambda a: operator.setitem(a.flags, "WRITEABLE", False),
        )
    ),
    *(
        Call("setitem", operator.setitem, (A, key, x), {})
        for key in (..., 0, (0, 0), MASK, INDEX, slice(1))
        for x in (*NUMBERS, ROW, B, [1.5], [1000])
    ),
    *(Call("getitem", operator.getitem, (A, x), {}) for x in (MASK, INDEX, (..., INDEX), [], B)),
]


class Form(NamedTuple):
    """Of a call's arrays."""

    dtype: str = "f8"
    shape: tuple = (3, 4)
    layout: str = "C"
    second: str = ""
    """The dtype of B and ROW, if it is another."""


FORMS = [
    *(Form(dtype) for dtype in ("f8", "f4", "i8", "i2", "u1", "?", "c16")),
    *(Form(dtype, shape) for dtype in ("f8", "i2") for shape in [(0, 4), (3, 0), (0,), (), (4,)]),
    *(Form("f8", shape) for shape in [(1, 1), (4, 4), (2, 3, 3)]),
    *(Form("f4", shape, layout) for shape in [(3, 4), (2, 3, 4)] for layout in ("F", "mixed")),
    *(Form(a, second=b) for a, b in [("i2", "f4"), ("f4", "i8"), ("f8", "c8"), ("u8", "i1")]),
]


def _numbers(rng, shape, dtype):
    """Large enough for narrow integers to overflow, and with sums that are exact in float32."""
    dtype = np.dtype(dtype)
    whole = rng.choice([0, 1, 2, 3, 7, 100, 120, -1, -90], shape)
    if dtype.kind in "fc":
        whole = whole / 4 + (1j * rng.integers(-2, 3, shape) if dtype.kind == "c" else 0)
    return np.array(abs(whole) if dtype.kind == "u" else whole).astype(dtype)


def _laid_out(array, layout):
    if layout != "mixed":
        return np.array(array, order=layout)
    return np.repeat(array.swapaxes(0, 1), 2, -1).copy()[..., ::-2].swapaxes(0, 1)


def arrays_of(form):
    rng = np.random.default_rng(0)
    shape, second = form.shape, form.second or form.dtype
    made = {
        A: _numbers(rng, shape, form.dtype),
        B: _numbers(rng, shape, second),
        MASK: np.array(rng.random(shape) < 0.6),
        INDEX: np.array(rng.integers(2, size=shape)),
    }
    length = shape[-1] if shape else 1
    lines = {ROW: _numbers(rng, length, second), SORTED: np.arange(length) ** 2 * 1.5}
    lines[SHUFFLED] = rng.permutation(length)
    return {name: _laid_out(x, form.layout) for name, x in made.items()} | lines


class Out(NamedTuple):
    """An `out` for a result of the shape that NumPy gives without one."""

    dtype: str = ""
    how: str = "C"

    def like(self, result):
        shape = {
            "larger": (2, *result.shape),
            "wrong": tuple(length + 1 for length in result.shape) or (2,),
            "flat": (result.size,),
        }.get(self.how, result.shape)
        made = np.full(shape, 3, self.dtype or result.dtype, "F" if self.how == "F" else "C")
        made.flags.writeable = self.how != "read-only"
        return made


DTYPES = ["?", "i1", "u1", "i8", "f4", "f8", "c16"]
KEYWORDS = [
    {},
    *({"out": Out(dtype)} for dtype in ["", *DTYPES]),
    *({"out": Out("", how)} for how in ("F", "larger", "wrong", "flat", "read-only")),
    {"out": A},
    {"out": None},
    *({"dtype": np.dtype(dtype)} for dtype in [*DTYPES, ">f8", "f2"]),
    *({"dtype": np.dtype(a), "out": Out(b)} for a, b in [("f4", "f8"), ("f8", "i8"), ("i8", "f4")]),
    *({"casting": rule} for rule in ("no", "unsafe", "same_value", "some")),
    *(
        {"casting": rule, name: Out(dtype) if name == "out" else np.dtype(dtype)}
        for rule, name, dtype in itertools.product(["safe", "unsafe"], ["out", "dtype"], "hf")
    ),
    *({"where": MASK, "out": Out(dtype)} for dtype in ("", "f4", "c16")),
    {"where": MASK},
    {"where": MASK, "initial": 1},
    {"where": MASK, "dtype": np.dtype("f4")},
    {"where": False, "out": Out()},
    {"where": INDEX, "out": Out()},
    *({"order": order} for order in "CFAK"),
    {"subok": False},
    {"copy": False},
]


def positional(call):
    """The same call, with as many keywords as possible by position; or None."""
    try:
        signature = inspect.signature(call.function or getattr(np, call.name[3:]))
        bound = signature.bind(*call.arguments, **call.keywords)
    except (TypeError, ValueError):
        return None
    last = max(map(list(signature.parameters).index, bound.arguments))
    for name, parameter in list(signature.parameters.items())[:last]:
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            bound.arguments.setdefault(name, parameter.default)
    moved = call._replace(arguments=bound.args, keywords=bound.kwargs)
    return moved if len(moved.arguments) > len(call.arguments) else None
