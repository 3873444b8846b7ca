"""One generator of awkward arrays, which every function is tested against."""

import numpy as np

DTYPES = [
    np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")
]


def values(rng, shape, dtype):
    """Floats are near +-1, so that long products stay in range. Integers use all their bits."""
    if dtype.kind == "f":
        sign = rng.choice([-1.0, 1.0], shape, p=[0.3, 0.7])
        return np.asarray(sign * np.exp(rng.normal(0, 0.02, shape)), dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < rng.choice([0.001, 0.5, 0.999]))
    limits = np.iinfo(dtype)
    drawn = np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    drawn |= dtype.type(rng.integers(2))  # a product of odd numbers never wraps to zero
    return drawn


def sprinkled(rng, array):
    """A copy with a few special values."""
    array = array.copy()
    if array.dtype.kind == "f":
        special = [np.nan, -np.nan, np.nan, 0.0, -0.0, np.inf, -np.inf][: rng.choice([3, 5, 7])]
    elif array.dtype.kind == "b":
        special = [False]
    else:
        special = [0, np.iinfo(array.dtype).min, np.iinfo(array.dtype).max]
    count = min(array.size, 2 + array.size // 300)
    special = np.array(special, array.dtype)
    array.flat[rng.integers(max(array.size, 1), size=count)] = rng.choice(special, count)
    return array


def _inside(array, index, growth):
    """`array` as a view of a larger one, whose other elements would spoil any result."""
    larger = np.full([growth(n) for n in array.shape], np.nan if array.dtype.kind == "f" else 77)
    view = larger.astype(array.dtype)[(*[index] * array.ndim, ...)]
    view[...] = array
    return view


def _unaligned(array):
    view = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), offset=1)
    view[...] = array
    return view


def _permuted(array):
    order = np.roll(np.arange(array.ndim), 1)
    return array.transpose(order).copy().transpose(np.argsort(order))


def _read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def _broadcast(array):
    return np.broadcast_to(array[:1] if array.ndim else array, array.shape)


# All keep the values, but for the broadcast.
LAYOUTS = {
    "packed": np.copy,
    "fortran": lambda array: array.copy(order="F"),
    "reversed": lambda array: _inside(array, slice(None, None, -1), lambda n: n),
    "stepped": lambda array: _inside(array, slice(None, None, 2), lambda n: 2 * n),
    "permuted": _permuted,
    "sliced": lambda array: _inside(array, slice(1, -2), lambda n: n + 3),
    "unaligned": _unaligned,
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "read-only": _read_only,
    "broadcast": _broadcast,
    "big-endian fortran": lambda array: array.astype(array.dtype.newbyteorder(">"), order="F"),
}

# Each side of the limits of a short sequence, a pack, a lane, a leaf, a tile and a block.
SHAPES = [
    (),
    (1,),
    (7,),
    (17,),
    (4099,),
    (70001,),
    (0, 4),
    (3, 0, 2),
    (1500, 4),
    (701, 3),
    (37, 16),
    (9, 4100),
    (300, 132),
    (33, 1029),
    (5, 40, 12),
    (6, 1, 35, 7),
]


def arrays(dtype, seed, layouts_per_shape):
    """Yields (label, array). Different seeds pair the shapes with different layouts."""
    rng = np.random.default_rng(seed)
    for shape in SHAPES:
        for layout in rng.permutation(list(LAYOUTS))[:layouts_per_shape]:
            array = values(rng, shape, dtype)
            if rng.random() < 0.4:
                array = sprinkled(rng, array)
            yield f"{layout} {dtype}{list(shape)}", LAYOUTS[layout](array)


def axes_of(rank, tuples):
    single = [None, *range(rank - 1), *[-1] * (rank > 0)]
    several = [(), (0, 2), (-1, 1), (0, 1)] if tuples and rank > 2 else []
    return single + several
