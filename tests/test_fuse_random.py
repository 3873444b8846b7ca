"""Seeded random formulas, shapes and dtypes against NumPy. Every step is exact, so bits agree."""

import awkward
import numpy as np
import pytest
from formulas import in_numpy
from places import assert_identical

import gpunum as gn

LENGTHS = [1, 2, 3, 4, 6, 12, 33, 132]
BINARY = [np.add, np.multiply, np.divide, np.less, np.not_equal, np.logical_xor, np.floor_divide]


def any_axis(rng, x):
    return int(rng.integers(x.ndim))


def subscripted(rng, x):
    key = []
    for length in x.shape:
        start, stop = rng.integers(0, 1 + length // 4, 2).tolist()
        ways = [
            slice(None),
            slice(start, length - stop),
            slice(None, None, -1),
            slice(start, None, 2),
        ]
        key += [[*ways, start][rng.integers(4 + (length > 0))]] + [None] * (
            x.ndim < 4 and rng.random() < 0.1
        )
    return x[tuple(key)]


def reshaped(rng, x):
    factors = [n for n in LENGTHS if x.size and x.size % n == 0] or [1]
    return x.reshape(factors[rng.integers(len(factors))], -1) if x.size else x


def reduced(rng, x):
    how = {"axis": any_axis(rng, x), "keepdims": bool(rng.integers(2))}
    name = rng.choice(["sum", "max", "argmin", "any"] if x.size else ["sum", "any"])
    if x.dtype.kind == "f" and name in ("sum", "max"):  # these differ from NumPy's by design
        x = x > 0
    return getattr(np, name)(x, **how)


def shifted_sum(rng, x):
    before = (slice(None),) * any_axis(rng, x)
    return x[(*before, slice(1, None))] + x[(*before, slice(-1))] * 3


WITH_AXES = [
    subscripted,
    reshaped,
    reduced,
    shifted_sum,
    lambda rng, x: x.transpose(rng.permutation(x.ndim).tolist()),
    lambda rng, x: np.roll(x, int(rng.integers(-5, 6)), any_axis(rng, x)),
]


def fitting(values, x):
    def fits(y):
        pairs = list(zip(x.shape[::-1], y.shape[::-1], strict=False))
        return (
            all(a == b or 1 in (a, b) for a, b in pairs)
            and max(x.size, 1) * max(y.size, 1) < 1e9
            and np.prod(np.broadcast_shapes(x.shape, y.shape)) < 60_000
        )

    return [y for y in values if fits(y)] or [x]


def formula(seed, *arrays):
    """The choices depend only on shapes and dtypes, so they are the same when it is traced."""
    rng = np.random.default_rng(seed)
    values = list(arrays)
    for _ in range(rng.integers(3, 30)):
        x = values[max(rng.integers(len(values), size=2))]
        partners = fitting(values, x)
        y = partners[rng.integers(len(partners))]
        choice = rng.random()
        if choice < 0.4 and x.ndim:
            values.append(WITH_AXES[rng.integers(len(WITH_AXES))](rng, x))
        elif choice < 0.5:
            values.append(np.where(x > y, y, x * 2))
        elif choice < 0.6:
            values.append(x * [3, 0.37, np.float32(1.5), np.uint8(7)][rng.integers(4)])
        else:
            values.append(BINARY[rng.integers(len(BINARY))](x, y))
    return (values[-1], *(values[i] for i in rng.integers(len(values), size=rng.integers(3))))


def check_seed(place, seed):
    rng = np.random.default_rng([seed, 1])
    shape = rng.choice(LENGTHS, rng.integers(1, 4)).tolist()
    arrays = []
    for each in (
        shape,
        shape[rng.integers(len(shape)) :],
        [n if rng.random() < 0.7 else 1 for n in shape],
    ):
        values = awkward.values(
            rng, each if np.prod(each) < 60_000 else each[1:], rng.choice(awkward.DTYPES)
        )
        arrays.append(awkward.LAYOUTS[rng.choice(list(awkward.LAYOUTS))](values))
    fused = gn.fuse(lambda *arrays: formula(seed, *arrays), retrace=bool(seed % 2))
    expected = in_numpy(lambda *arrays: formula(seed, *arrays), *arrays)
    for result, wanted in zip(place.call(fused, *arrays), expected, strict=True):
        assert_identical(result, wanted, f"seed {seed}")


@pytest.mark.parametrize(
    "batch", [pytest.param(n, marks=[pytest.mark.slow] * (n >= 4)) for n in range(16)]
)
@pytest.mark.filterwarnings("ignore:overflow encountered in scalar")  # NumPy does those itself
def test_random_formulas(place, batch):
    count = 40 if place.device == "cpu" else 4  # a GPU compiles each
    for seed in range(
        1000 * batch + 500 * place.resident, 1000 * batch + 500 * place.resident + count
    ):
        check_seed(place, seed)
