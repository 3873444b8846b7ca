"""Compiled loops mean what Python's do: control, variables, aliases, objects and exceptions."""

import itertools
import math
import random
from collections import namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from compiled_loops import check

SCALE = 0.5
MOVES = [(0, 1), (1, 0), (0, -1), (-1, 0)]
TABLE = tuple(range(100, 140))
Pair = namedtuple("Pair", "low high")
CASES = {}


def ramp(*shape, dtype=float):
    return (np.arange(math.prod(shape)) * 7 % 23).astype(dtype).reshape(shape)


def case(*arguments):
    def register(function):
        CASES[function.__name__] = function, arguments
        return function

    return register


# Control.


@case(ramp(30), 13)
def search_with_else(x, wanted):
    found = []
    for start in range(len(x)):
        for i in range(start, len(x)):
            if x[i] == wanted:
                break
        else:
            found.append(None)
            continue
        found.append(i)
        if start > 25:
            break
    else:
        found.append("all")
    return found, i


@case(ramp(30))
def a_break_skips_the_else(x):
    for i in range(len(x)):
        if i > 20:
            break
    else:
        i = -1
    return i


@case(ramp(9, 9))
def an_early_return(x):
    for i, j in np.ndindex(x.shape):
        x[i, j] += 1
        if i > 4 and x[i, j] > 20:
            return i, x[i], x
    return None


@case(27)
def a_while_with_a_walrus(n):
    steps = 0
    while (n := n // 2 if n % 2 == 0 else 3 * n + 1) != 1:
        steps += 1
    return n, steps


@case(ramp(12), ramp(10, 3), [1, 2.5, 3] * 4)
def iterables(x, rows, weights):
    total = 0
    for i, (a, row) in enumerate(zip(x, rows, strict=False), start=2):
        total += i * a + row[1]
    for w, (p, q, r) in zip(weights, reversed(rows), strict=False):
        total += w * p - q * r
    for i, j, k in itertools.product(range(3), (4, 5), range(6, 0, -2)):
        total += i * j - k
    for w in weights:
        total *= w
    return total, row, p, w, i


@case(ramp(12), ramp(11))
def a_strict_zip(x, y):
    for _ in range(3):
        for a, b in zip(x, y[: 11 - _], strict=False):
            x[0] += a * b
    for _ in range(3):
        for a, b in zip(x[: 11 + _ // 2], y, strict=True):
            x[1] += a * b


@case([5])
def a_list_that_grows_while_it_is_gone_through(queue):
    for n in queue:
        if n < 60:
            queue.append(n + 3)
    return n


@case(ramp(6, 6))
def neighbours_from_a_list(grid):
    for i in range(6):
        for j in range(6):
            for di, dj in MOVES:
                if 0 <= i + di < 6 and 0 <= j + dj < 6 and (i, j)[0] not in (2, 3):
                    grid[i, j] += grid[i + di][j + dj] * SCALE + TABLE[i * j]


@case(ramp(20))
def comprehensions(x):
    out = []
    for i in range(1, len(x)):
        out.append(sum(x[k] * k for k in range(i) if k % 2) + max(abs(v) for v in x[:i]))
        out.append(any(v > 20 for v in x[:i]) and not all(x[k] for k in range(i)))
        out.append(np.array([x[i] * k for k in (1, 2, 3)]))
    return out


@case(ramp(40))
def a_rare_round_is_pythons(x):
    notes = []
    for i in range(len(x)):
        x[i] += x[i - 1]
        notes.append(i)
        if i % 9 == 0:
            notes.append(f"{x[i]}")
    return notes


# Numbers.


@case(ramp(10, dtype=np.float32))
def float32_stays(x):
    totals = []
    for n in range(len(x)):
        total = 0
        for i in range(n):
            total += x[i] * 0.1
        totals.append(total)
    return totals


@case()
def integers_do_not_wrap():
    n, small = 1, []
    for i in range(1, 40):
        n *= i
        small.append(n % 1000)
    return n, small


@case(ramp(5000), 2**63 - 3000, 2**62 - 9)
def a_counter_near_the_end(x, count, other):
    for i in range(len(x)):
        if x[i] > 2:
            count += 1
        other = other - 1 if i != 99 else -(2**63) + 4000
    return count, other


@case(ramp(8, dtype=np.uint8))
def a_number_that_does_not_fit(x):
    for i in range(100):
        x[i % 8] = i * 3


# Errors come after the earlier writes.


@case(ramp(50), ramp(7, 7))
def out_of_bounds(x, grid):
    try:
        for i in range(10):
            x[i:] += 1
            for j in range(7):
                x[j] *= 2
                grid[j, i + j // 5] = x[j]
    except IndexError as error:
        return i, j, error
    return None


@case(np.zeros(300_000), np.random.default_rng(1))
def a_late_error_leaves_the_generator(x, rng):
    for i in range(len(x)):
        x[i] = rng.random()
        x[i] /= 1 // (i < 299_990)


@case(np.broadcast_to(1.0, 9), ramp(9))
def read_only(x, y):
    x = np.broadcast_to(x, 9)
    for i in range(9):
        y[i] = x[i]
        if i > 5:
            x[i] = 1


@case(ramp(9))
def shapes_that_do_not_match(x):
    for i in range(1, 9):
        x[:i] = x[: min(i, 5)] * 2


@case(ramp(9))
def an_unbound_name(x):
    for i in range(9):
        if i > 20:
            late = 1
        x[i] = late if i > 5 else 0


# Arrays and their aliases.


@case(ramp(12), ramp(12))
def swapped_buffers(u, v):
    for _ in range(9):
        v[1:-1] = (u[2:] + u[:-2]) / 2
        u, v = v, u
    return u, v


@case(ramp(3))
def appended_arrays_stay_aliases(state):
    states = []
    for i in range(12):
        if i % 3 == 0:
            state = state * 0.5
        state += 1
        tail = other = state[1:]
        states.append(state)
        states.append((i, tail, other))
    return states, state, tail


@case(ramp(40))
def overlapping_writes(x):
    for i in range(1, 12):
        x[i:] += x[:-i]
        x[:-i] = x[i:] * 0.25
        x[::-1][:i] -= x[:i]
        x[i :: i + 1] = 3


@case(ramp(9, 9))
def a_row_that_crosses_a_column(grid):
    for i in range(1, 9):
        grid[:i, -i] = grid[i // 2, :i]
        grid[i, ::-1] = grid[::-1, 8 - i] + 0
        grid[8 - i, ::-1] = grid[::-1, i]
        grid[2, ::2] = grid[2, 1:6]


@case(ramp(3))
def a_real_conjugate_is_the_array(x):
    for _ in range(9):
        y = x.conj()
        y[0] += 1
    return y


@case(ramp(4, 4))
def tuples_are_compared(grid):
    for (i, j), value in np.ndenumerate(grid):
        if (i, j) != (1, 2) and (i, value) not in ((0, 7), (3, 15)):
            grid[j, i] += value


@case(ramp(5, 6, 4), np.array([3, -1, 0]), ramp(6) > 8)
def indices_and_masks(x, picks, mask):
    out = []
    for i in range(5):
        out.append((x[i, picks], x[picks, :, i % 4], x[i, :, picks], x[:, mask], x[..., None, 1]))
        out.append((x[x > 20 - i], x[picks, picks], x[i][mask, 1:], np.nonzero(x[i] > 9)))
        x[picks, i] += 1
        x[i, mask] = x[i, mask] * 2
    return out


@case(ramp(6, 5), ramp(5, dtype=np.int32))
def functions_of_slices(m, v):
    out = []
    for i in range(1, 6):
        a, row = m[:i], m[i]
        out.append((a.sum(), a.mean(axis=0), a.max(1), a.argmin(), a.argmax(axis=0), a.T.argmin()))
        out.append((a @ v, v[:i] @ a, a @ m.T, row.dot(v), np.outer(row, v), np.add.outer(v, v)))
        out.append((np.linalg.norm(row), np.cross(row[:3], row[2:]), np.diff(a), np.flip(a, 1)))
        out.append((np.where(a > 9, a, 0), np.clip(row, 3, 9), np.round(row / 3), (a > 3).all()))
        out.append((np.zeros((i, 2), int), np.full(i, 0.5), np.ones_like(v), a.astype("f4")))
        out.append((a.reshape(-1, 5), a.T.flatten(), a.copy(), a.sum(1, keepdims=True), a.size))
        out.append((np.sort(row), np.concatenate([row, v]), np.interp(0.3 * i, np.arange(5), row)))
        out.append((np.searchsorted(np.sort(row), 7), np.roll(v, i), np.exp(a), row**2.5))
        out.append(
            (np.cumsum(row), np.roll(a, -i, 1), np.roll(a, 2, axis=0), np.hstack((v, row[i:])))
        )
        out.append(
            (np.triu(a, i - 2), np.tril(a > 4), np.tril(a.T, 1), np.triu(row), np.triu(a * 1j))
        )
        np.multiply(row, 2, out=row)
    return out


@case(ramp(4, 3) + 1j * ramp(3), ramp(3, dtype=np.complex64))
def complex_slices(z, w):
    out = []
    for i in range(4):
        out.append((z[i] * w, z[i] / (w + 1), abs(z[i]), z[i] @ w, z[: i + 1].sum(0), z[i].conj()))
        z[i] = z[i] ** 2 + z[i, 0].real
    return out


@case(ramp(9))
def an_operand_is_read_before_a_later_one_writes(x):
    def bump():
        x[0] += 1
        return 1.0

    for _ in range(5):
        x[3:6] = x[:3] * 2 + bump()
        x[6:] = np.add(x[:3] * 2, bump())


# Helpers and objects.


class Spring:
    stiffness = 3.0

    def __init__(self):
        self.x, self.v, self.__calls, self.path = np.ones(2), 0, 0, []

    @property
    def force(self):
        return -self.stiffness * self.x

    @staticmethod
    def damping(v, *, share=0.1):
        return -share * v

    def step(self, dt=0.01):
        self.__calls += 1
        self.v = self.v + dt * (self.force + self.damping(self.v))
        self.x += dt * self.v
        self.path.append(self.x[0])


@dataclass(slots=True)
class Counter:
    n: int = 0


@case(Spring(), Counter(), {"dt": 0.02, "t": 0}, SimpleNamespace(k=2), Pair(1, 2.0))
def objects(spring, counter, options, space, pair):
    for _ in range(20):
        spring.step()
        spring.step(dt=options["dt"])
        options["t"] += options["dt"] * pair.high
        counter.n += space.k
        space.last = counter.n


@case(Counter(), Counter())
def one_object_or_two(a, b):
    def add(first, second):
        for _ in range(9):
            first.n += 1
            second.n += first.n

    for pair in ((a, b), (a, a), (b, a)):
        add(*pair)
        str(pair)


@case(ramp(9))
def closures(x):
    total, scale = 0, 1

    def add(value):
        nonlocal total
        total += scale * value

    twice = lambda value, by=2: value * by  # noqa: E731
    for scale in range(9):
        add(twice(x[scale]))
    return total


@case([0.0], [1.0], [0] * 7)
def lists_of_numbers(x, v, counts):
    for i in range(30):
        x.append(x[-1] + 0.1 * v[-1])
        v.append(v[-1] - 0.1 * x[i])
        counts[i % len(counts)] += x[-1] > 0


@pytest.mark.parametrize("name", CASES)
def test_as_in_python(name):
    function, arguments = CASES[name]
    assert check(function, *arguments) > 0


def test_globals():
    def count():
        global TOTAL
        TOTAL = 0
        for i in range(9):
            TOTAL += i * SCALE
        return TOTAL, globals()["TOTAL"]

    assert check(count) > 0


def test_what_has_changed_since_is_seen(monkeypatch):
    def scaled(x):
        for i in range(len(x)):
            x[i] = math.sqrt(x[i]) * SCALE + Spring.stiffness

    assert check(scaled, ramp(9)) > 0
    monkeypatch.setitem(globals(), "SCALE", 3)
    monkeypatch.setattr(math, "sqrt", math.cos)
    monkeypatch.setattr(Spring, "stiffness", np.float32(2))
    for x in (ramp(9), ramp(18)[::-2], ramp(9, dtype=np.int16)):
        assert check(scaled, x) > 0


@pytest.mark.parametrize("dtype", [">f8", "f2", "O", "g", "q"])
def test_other_dtypes_are_left_to_numpy(dtype):
    def running(x):
        for i in range(1, len(x)):
            x[i] += x[i - 1]

    assert check(running, ramp(9, dtype=dtype)) == 0


def test_an_array_that_overlaps_itself():
    def bump(base):
        x = np.lib.stride_tricks.as_strided(base, (5, 4), (0, 8))
        for _ in range(9):
            x[:, 0] += 1

    assert check(bump, np.zeros(4)) == 0


GENERATORS = {
    "pcg": lambda: np.random.default_rng(3),
    "philox": lambda: np.random.Generator(np.random.Philox(3)),
    "twister": lambda: np.random.Generator(np.random.MT19937(3)),
    "legacy": lambda: np.random.RandomState(3),
}


@pytest.mark.parametrize("name", GENERATORS)
def test_draws_are_numpys(name):
    def draws(rng, integers):
        out = []
        for i in range(1, 40):
            out.append((rng.random(), rng.uniform(-1, i), rng.normal(i, 2), rng.exponential(3)))
            out.append((integers(i), integers(-5, 2**40), rng.poisson(i), rng.choice([-1, 1])))
            out.append((rng.standard_normal(size=i % 3 + 1), rng.random((2, 2)), rng.choice(i)))
            out.append(integers(0, 7, 3) / (i % 13 or int("1")))
        return out, rng.normal(), rng.normal(0, -1)

    def make():
        rng = GENERATORS[name]()
        return rng, getattr(rng, "integers", None) or rng.randint

    assert check(draws, make=make) > 60


@pytest.mark.parametrize("name", GENERATORS)
def test_rarer_draws(name):
    def draws(rng, p):
        out = []
        for i in range(1, 40):
            out.append((rng.gamma(i), rng.binomial(i, 0.3), rng.choice(3, p=p), rng.random()))
            out.append(
                (rng.choice(p, 2), rng.permutation(4), rng.standard_t(3) / (i % 13 or int("1")))
            )
        return out

    assert check(draws, make=lambda: (GENERATORS[name](), np.array([0.5, 0.2, 0.3]))) > 60


def test_pythons_own_generator():
    def walk():
        random.seed(1)
        x = 0
        for i in range(40):
            x += random.random() + random.gauss(0, 1) * random.randint(1, 6) / (i % 13 or int("1"))
        return x, random.gauss(0, 1)

    assert check(walk) > 60


def test_the_global_generator():
    def walk():
        np.random.seed(5)
        x = 0
        for _ in range(31):
            x += np.random.randn() * np.random.rand() + np.random.randint(3)
        return x, np.random.randn(2)

    assert check(walk) > 0


def test_the_first_nan_or_the_first_of_equals_is_found():
    def search(rows, out):
        for row in rows:
            out.append((row.argmin(), (-row).argmax(), row.reshape(2, -1).argmax(axis=0)))

    rng = np.random.default_rng(0)
    assert check(search, rng.choice([0.0, -0.0, 1, np.inf, -np.inf, np.nan], (300, 6)), [])
