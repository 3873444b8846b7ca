"""Seeded random programs with writes, aliases, loops, branches, exceptions and steps that are
handed over. Their numbers are small integers, so every result must be NumPy's exactly."""

import operator

import awkward
import numpy as np
import pytest
from oracle import check_program
from places import assert_identical

LENGTHS = [1, 2, 3, 5, 8, 13, 30]
MODULUS = 97


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def window(rng, length, wanted):
    """A slice of so many elements."""
    step = pick(rng, [1, 1, 1, 1, -1, 2]) if 2 * wanted <= length else pick(rng, [1, 1, 1, -1])
    span = (wanted - 1) * abs(step) + 1
    start = int(rng.integers(length - span + 1))
    if step > 0:
        return slice(start, start + span, step)
    return slice(start + span - 1, start - 1 if start else None, step)


def part_shape(rng, x):
    """None stands for an axis that an integer takes."""
    return [pick(rng, [None, n, n, max(n - 1, 1), max(n - 2, 1), (n + 1) // 2]) for n in x.shape]


def key_for(rng, x, lengths):
    return tuple(
        pick(rng, [0, -1, int(rng.integers(n))]) if wanted is None else window(rng, n, wanted)
        for n, wanted in zip(x.shape, lengths, strict=True)
    )


def source(rng, arrays, lengths):
    fitting = [
        y
        for y in arrays
        if y.ndim == len(lengths)
        and all((n or 1) <= m for n, m in zip(lengths, y.shape, strict=True))
    ]
    y = pick(rng, fitting)
    return y[key_for(rng, y, lengths)]


def expression(rng, arrays, lengths):
    total = source(rng, arrays, lengths)
    for _ in range(pick(rng, [0, 0, 1, 2, 3])):
        other = source(rng, arrays, lengths) if rng.random() < 0.8 else pick(rng, arrays).max()
        total = pick(rng, [operator.add, operator.sub, np.maximum])(total, other) % MODULUS
    return total


def write(rng, arrays, x, kept):
    lengths = part_shape(rng, x)
    key = key_for(rng, x, lengths)
    value = expression(rng, arrays, lengths) if rng.random() < 0.8 else int(rng.integers(9))
    how = rng.integers(4)
    if how == 0:
        x[key] += np.asarray(value).astype(x.dtype)
    elif how == 1:
        np.minimum(np.asarray(value).astype(x.dtype), 50, out=x[(*key, ...)])
    else:
        x[key] = value


def boundary(rng, arrays, x, kept):
    if min(x.shape) < 3:
        return
    inside = (slice(1, -1),) * x.ndim
    x[inside] = (x[(slice(2, None),) * x.ndim] + x[(slice(-2),) * x.ndim] + 1) % MODULUS
    for axis in rng.permutation(x.ndim):
        view = np.moveaxis(x, axis, 0)
        view[0] = pick(rng, [lambda v: 3, lambda v: v[1], lambda v: 2 * v[1] - v[2]])(view)
        view[-1] = pick(rng, [lambda v: 0, lambda v: v[-2], lambda v: v[1]])(view)


def masked(rng, arrays, x, kept):
    mask = x % 3 == 0
    x[mask] = x[mask] + 1 if rng.random() < 0.3 else 7


def sweep(rng, arrays, x, kept):
    view = np.moveaxis(x, int(rng.integers(x.ndim)), 0)
    other = source(rng, arrays, list(x.shape)).sum() % 5
    for k in range(1, len(view)):
        view[k] = (view[k - 1] + view[k] + other) % MODULUS
    kept.append(view[-1].sum())


def alias(rng, arrays, x, kept):
    views = [x.T, x[::-1], x.reshape(-1), x[key_for(rng, x, [n - n // 3 for n in x.shape])]]
    arrays.append(pick(rng, views))


def new(rng, arrays, x, kept):
    makers = [
        lambda: x.copy(),
        lambda: x + 1,
        lambda: np.zeros(x.shape, x.dtype),
        lambda: np.full(x.shape, 3.0, order="F"),
        lambda: np.arange(x.size).reshape(x.shape),
        lambda: np.roll(x, 1, 0),
        lambda: np.pad(x, 1, pick(rng, ["constant", "edge", "wrap", "symmetric"])),
        lambda: np.concatenate([x[1:], x[:1] * 2], 0),
        lambda: np.sort(x, axis=0),
        lambda: np.cumsum(x, axis=-1) % MODULUS,
        lambda: x[np.arange(len(x))[::-1]],
    ]
    made = pick(rng, makers)()
    if made.size < 5000:
        arrays.append(made)


def swap(rng, arrays, x, kept):
    if len(arrays) > 3:
        kept.append(arrays.pop(int(rng.integers(len(arrays)))).min())


def branch(rng, arrays, x, kept):
    if x.sum() % 2:
        x[0] = 1
    kept.append(int(x.max()))
    x[x.argmax() % len(x)] += 1


def hand_over(rng, arrays, x, kept):
    how = rng.integers(4)
    if how == 0:
        x.sort(axis=0)
    elif how == 1:
        np.add.at(x, [0, 0], 1)
    elif how == 2:
        x.flat[:: x.shape[-1] + 1] = 5
    else:
        kept.append(np.median(x))


def remember(rng, arrays, x, kept):
    kept.append(pick(rng, [lambda: x.sum(), lambda: x[0] * 2, lambda: x[-1].copy()])())


STEPS = [write] * 8 + [boundary, boundary, masked, sweep, alias, new, new, swap, remember, remember]
INTERRUPTIONS = [branch, hand_over]


def program(seed, kept, *arguments, steps=STEPS + INTERRUPTIONS):
    rng = np.random.default_rng(seed)
    arrays = list(arguments)
    for _ in range(rng.integers(1, 6)):
        loop, rounds = int(rng.integers(1 << 30)), pick(rng, [1, 1, 1, 2, 3, 12])
        for _ in range(rounds):
            own = np.random.default_rng(loop)
            for _ in range(own.integers(1, 7)):
                pick(own, steps)(own, arrays, pick(own, arrays[:6]), kept)
        if rng.random() < 0.04:
            raise ZeroDivisionError(len(arrays))
    return arrays[len(arguments) :][:4]


def arguments_for(seed, place):
    """Overlapping ones are views that are taken where the array lives."""
    rng = np.random.default_rng([seed, 1])
    shape = rng.choice(LENGTHS[: 7 - seed % 3], 1 + seed % 3)
    layouts = [pick(rng, list(awkward.LAYOUTS.values())) for _ in range(2)]
    made = [lay(rng.integers(9, size=shape).astype(pick(rng, ["i8", "f8"]))) for lay in layouts]
    made = [
        x if x.flags.writeable and x.dtype.isnative else np.array(x, x.dtype.name) for x in made
    ]
    if place.resident:
        made = [np.array(x, order="C") for x in made]
    return made, pick(rng, [None] * 5 + [lambda x: x, lambda x: x[::-1], lambda x: x[-1:]])


def check_seed(place, seed, function=program, **options):
    def make(put=lambda x: x):
        arrays, overlap = arguments_for(seed, place)
        arrays = [put(x) for x in arrays]
        return seed, [], *arrays, *([overlap(arrays[0])] if overlap else [])

    def compare(actual, expected, context):
        assert_identical(actual, expected, f"seed {seed}, {context}")

    check_program(place, function, make, compare, on_device=lambda *_: make(place.put), **options)


def seeds(place, batch):
    return range(1000 * batch, 1000 * batch + (40 if place.device == "cpu" else 2))


@pytest.mark.parametrize("batch", range(3))
def test_random_programs(place, batch):
    for seed in seeds(place, batch):
        check_seed(place, seed)


def without_branches(seed, unused, *arguments):
    kept = []
    return program(seed, kept, *arguments, steps=STEPS), kept


def test_random_programs_traced_once(place):
    for seed in seeds(place, 3):
        check_seed(place, seed, without_branches, retrace=False, calls=3)
