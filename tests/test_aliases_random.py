"""Seeded random programs of views, copies and writes. NumPy says which arrays share memory."""

import itertools
import operator

import awkward
import numpy as np
import pytest
from places import assert_identical
from test_fuse_random import LENGTHS, any_axis, reshaped, subscripted

import gpunum as gn


def order(rng, letters="CFAK"):
    return str(rng.choice(list(letters)))


def permuted(rng, x):
    return x.transpose(rng.permutation(x.ndim).tolist())


def element(rng, x):
    return x[(*(int(rng.integers(n)) for n in x.shape), *[...] * int(rng.integers(2)))]


ANY_RANK = [
    lambda rng, x: x,
    lambda rng, x: x.T,
    lambda rng, x: x[...],
    lambda rng, x: x[None] if x.ndim < 4 else x,
    lambda rng, x: x.ravel(order(rng, "CFA")),
    lambda rng, x: x.flatten(order(rng, "CF")),
    lambda rng, x: x.reshape(-1, order=order(rng, "CFA")),
    lambda rng, x: x.copy(),
    lambda rng, x: x.copy(order(rng)),
    lambda rng, x: np.copy(x),
    lambda rng, x: x.astype(x.dtype, copy=False),
    lambda rng, x: x.astype("f8", order(rng), copy=bool(rng.integers(2))),
    lambda rng, x: x.squeeze(),
    lambda rng, x: x.real,
    lambda rng, x: np.ones_like(x),
    lambda rng, x: np.broadcast_to(x, (2, *x.shape)) if x.ndim < 4 else x,
    lambda rng, x: np.where(x > 2, x, 1),
    lambda rng, x: x + 1,
    lambda rng, x: x + x.T if x.shape == x.shape[::-1] else -x,
    reshaped,
    element,
]
WITH_AXES = [
    subscripted,
    permuted,
    permuted,
    lambda rng, x: np.flip(x, any_axis(rng, x)),
    lambda rng, x: np.roll(x, 1, any_axis(rng, x)),
    lambda rng, x: np.moveaxis(x, any_axis(rng, x), 0),
    lambda rng, x: x.max(any_axis(rng, x), keepdims=bool(rng.integers(2))),
    lambda rng, x: x[(slice(None),) * any_axis(rng, x) + (slice(1),)] - x,
]
WRITES = [
    lambda x, y: operator.iadd(x, 3),
    lambda x, y: operator.isub(x, y),
    lambda x, y: np.maximum(y, 1, out=x),
    lambda x, y: np.clip(y, -5, 5, out=x),
    lambda x, y: x.__setitem__(..., y),
    lambda x, y: x.__setitem__(x > 4, 2),
]


def run(seed, first, may_write):
    """`may_write` is asked before each write, and has a say in that alone."""
    rng = np.random.default_rng(seed)
    values = [first]
    for _ in range(rng.integers(4, 30)):
        x = values[max(rng.integers(len(values), size=2))]
        if rng.random() < 0.75:
            steps = ANY_RANK + WITH_AXES * (x.ndim > 0)
            values.append(steps[rng.integers(len(steps))](rng, x))
            continue
        alike = [y for y in values if (y.shape, y.dtype.kind) == (x.shape, x.dtype.kind)]
        y, write = alike[rng.integers(len(alike))], WRITES[rng.integers(len(WRITES))]
        if may_write(x):
            write(x, y)
    return tuple(values)


def first_array(seed):
    rng = np.random.default_rng([seed, 1])
    values = rng.integers(-9, 9, rng.choice(LENGTHS[:6], rng.integers(1, 4))).astype("i8")
    return awkward.LAYOUTS[rng.choice(list(awkward.LAYOUTS))](values)


def is_writable(x):
    return isinstance(x, np.ndarray) and x.flags.writeable


def recording(test, answers):
    return lambda x: answers.append(test(x)) or answers[-1]


def seeds(place, batch):
    return range(1000 * batch, 1000 * batch + (150 if place.device == "cpu" else 3))


@pytest.mark.parametrize("batch", range(3))
def test_traced_values(place, batch):
    for seed in seeds(place, batch):
        first = first_array(seed)
        first = gn.to_host(place.put(first))  # so that both have the same strides

        def is_all_of_its_memory(x, first=first):
            if not is_writable(x) or np.may_share_memory(x, first):
                return False
            owner = x if x.base is None else x.base
            return x.size == owner.size and all(
                n == 1 or s > 0 for n, s in zip(x.shape, x.strides, strict=True)
            )

        answers = []
        expected = run(seed, first, recording(is_all_of_its_memory, answers))
        replies = iter(answers)
        fused = gn.fuse(lambda x, seed=seed, replies=replies: run(seed, x, lambda _: next(replies)))
        actual = map(gn.to_host, fused(place.put(first), device=place.device))
        for number, pair in enumerate(zip(actual, expected, strict=True)):
            assert_identical(*pair, f"seed {seed}, value {number}")


def shares(a, b):
    return isinstance(a, gn.DeviceArray) and isinstance(b, gn.DeviceArray) and a._root is b._root


def owner_of(x):
    return x if x.base is None else x.base


@pytest.mark.parametrize("batch", range(3))
def test_device_arrays(device, batch):
    for seed in range(1000 * batch, 1000 * batch + (150 if device == "cpu" else 3)):
        d = gn.to_device(first_array(seed), device=device)
        answers = []
        # A computed result of no dimensions is on the host, so only views of others are written.
        expected = run(
            seed,
            gn.to_host(d),
            recording(lambda x: is_writable(x) and owner_of(x).size > 1, answers),
        )
        replies = iter(answers)
        actual = run(seed, d, lambda _, replies=replies: next(replies))
        for number, (a, b) in enumerate(zip(actual, expected, strict=True)):
            assert_identical(gn.to_host(a), b, f"seed {seed}, value {number}")
        arrays = [
            (a, b)
            for a, b in zip(actual, expected, strict=True)
            if type(a) is gn.DeviceArray and owner_of(b).size > 1
        ]
        for (a, plain_a), (b, plain_b) in itertools.combinations(arrays, 2):
            assert shares(a, b) == (owner_of(plain_a) is owner_of(plain_b)), f"seed {seed}"
