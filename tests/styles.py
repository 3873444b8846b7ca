"""Programs in other styles than programs.py's. STYLES maps each to what makes its arguments."""

import dataclasses
import functools
import itertools
import math

import numpy as np
import scipy.linalg
import scipy.ndimage
import scipy.sparse
from numpy import linspace, zeros

STYLES = {}


def numbers(*shape):
    return np.random.default_rng(shape).random(shape)


def given(make):
    def register(function):
        STYLES[function.__name__] = function, make
        return function

    return register


class Wave:
    def __init__(self, n):
        self.now = np.exp(-100 * (np.linspace(0, 1, n) - 0.3) ** 2)
        self.before = self.now.copy()
        self.time = 0
        self.energies = []

    def next_level(self):
        level = np.zeros(len(self.now))
        level[1:-1] = 2 * self.now[1:-1] - self.before[1:-1] + 0.81 * np.diff(self.now, 2)
        return level

    def step(self):
        self.before, self.now = self.now, self.next_level()
        self.time += 1


@given(lambda: (Wave(200), 150))
def a_solver_object(wave, steps):
    for _ in range(steps):
        wave.step()
        if wave.time % 50 == 0:
            wave.energies.append(np.sum(wave.now**2))
    return wave


def generations(board):
    while True:
        shifts = itertools.product((-1, 0, 1), repeat=2)
        around = sum(np.roll(board, shift, (0, 1)) for shift in shifts) - board
        board = ((around == 3) | ((board == 1) & (around == 2))).astype(np.int8)
        yield board


@given(lambda: ((numbers(24, 40) < 0.3).astype(np.int8), 12))
def a_generator(board, count):
    return [each.sum() for each in itertools.islice(generations(board), count)]


@given(lambda: (numbers(33, 33), 3))
def nested_helpers(load, cycles):
    def around(u):
        return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]

    def smooth(u, f):
        for i, j in [(1, 1), (2, 2), (1, 2), (2, 1)]:
            u[i:-1:2, j:-1:2] = (around(u) + f[1:-1, 1:-1])[i - 1 :: 2, j - 1 :: 2] / 4

    def cycle(u, f):
        smooth(u, f)
        if len(u) > 9:
            residual = np.pad(f[1:-1, 1:-1] + around(u) - 4 * u[1:-1, 1:-1], 1)
            coarse = cycle(zeros((len(u) // 2 + 1,) * 2), 2 * residual[::2, ::2])
            u += np.repeat(np.repeat(coarse, 2, 0), 2, 1)[:-1, :-1]
        return u

    return functools.reduce(lambda u, _: cycle(u, load), range(cycles), np.zeros_like(load))


@given(lambda: (numbers(6, 7, 60), numbers(6, 7, 60)))
def a_sweep_along_the_last_axis(lower, rhs):
    upper = np.empty_like(rhs)
    upper[..., 0] = 0.25
    for k in range(1, rhs.shape[-1]):
        pivot = 4 - lower[..., k] * upper[..., k - 1]
        upper[..., k] = 1 / pivot
        rhs[..., k] = (rhs[..., k] - lower[..., k] * rhs[..., k - 1]) / pivot
    for k in reversed(range(rhs.shape[-1] - 1)):
        rhs[..., k] -= upper[..., k] * rhs[..., k + 1]


@given(lambda: (numbers(50, 50),))
def shortest_paths(length):
    for k in range(len(length)):
        np.minimum(length, np.add.outer(length[:, k], length[k]), out=length)
    return length


VELOCITIES = np.array([(x, y) for x in (0, 1, -1) for y in (0, 1, -1)])
WEIGHTS = np.outer([4, 1, 1], [4, 1, 1]).ravel() / 36


@given(lambda: (WEIGHTS[:, None, None] * (1 + numbers(9, 12, 20) / 50), 4))
def tables_in_globals(f, steps):
    for _ in range(steps):
        density = f.sum(axis=0)
        flow = sum(c[:, None, None] * each for c, each in zip(VELOCITIES, f, strict=True)) / density
        for i, (cx, cy) in enumerate(VELOCITIES):
            along = 3 * (cx * flow[0] + cy * flow[1])
            settled = WEIGHTS[i] * density * (1 + along + along**2 / 2)
            f[i] = np.roll(f[i] + 0.6 * (settled - f[i]), (cx, cy), (0, 1))
    return density


@given(lambda: ({"u": 1 - numbers(20, 20) / 9, "v": numbers(20, 20) / 4, "feed": 0.04}, 30))
def fields_in_a_dict(state, steps):
    def spread(a):
        ring = np.pad(a, 1, "wrap")
        return ring[2:, 1:-1] + ring[:-2, 1:-1] + ring[1:-1, 2:] + ring[1:-1, :-2] - 4 * a

    for _ in range(steps):
        reaction = state["u"] * state["v"] ** 2
        state["u"] += 0.16 * spread(state["u"]) - reaction + state["feed"] * (1 - state["u"])
        state["v"] = state["v"] + 0.08 * spread(state["v"]) + reaction - 0.1 * state["v"]
    state["steps"] = steps


@dataclasses.dataclass
class Fit:
    weights: np.ndarray
    losses: list


@given(lambda: (numbers(300, 5), numbers(300) > 0.5, [1.0]))
def a_line_search(x, y, history):
    def loss(w):
        return np.mean(np.logaddexp(0, x @ w) - y * (x @ w))

    w = zeros(x.shape[1])
    while len(history) < 6:
        slope = (1 / (1 + np.exp(-x @ w)) - y) @ x / len(x)
        step = 8.0
        while loss(w - step * slope) > loss(w) - step * (slope @ slope) / 2:
            step /= 2
        w -= step * slope
        history.append(math.log(loss(w)))
    return Fit(w, history)


@given(lambda: (np.eye(24) * 24 + 1,))
def single_elements(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - np.dot(a[i, :j], a[j, :j])) / a[j, j]
        a[i, i] = math.sqrt(a[i, i] - sum(a[i, k] ** 2 for k in range(i)))
    return np.tril(a)


@given(lambda: (np.eye(70) * 70 + numbers(70, 70),))
def shrinking_blocks(a):
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])


@given(lambda: (80, 10))
def with_scipy(n, steps):
    x = linspace(0, 1, n)
    bands = np.vstack([np.full(n, -1.0), np.full(n, 3.0), np.full(n, -1.0)])
    second = scipy.sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], (n, n)).tocsr()
    u, smoothed = np.sin(np.pi * x), np.empty(n)
    for _ in range(steps):
        u[:] = scipy.linalg.solve_banded((1, 1), bands, u + 0.1 * (second @ u))
    scipy.ndimage.gaussian_filter1d(u * x, 2, output=smoothed)
    return smoothed, np.column_stack([x, u])


@given(lambda: (np.random.default_rng(1), 500, 20))
def random_walks(rng, walkers, steps):
    place, paths = zeros((walkers, 2)), zeros((steps, walkers))
    alive = np.ones(walkers, bool)
    for t in range(steps):
        place[alive] += rng.normal(size=(int(alive.sum()), 2))
        alive &= np.hypot(*place.T) < 5
        paths[t] = place[:, 0]
    rng.shuffle(paths)
    return paths, alive


@given(lambda: (np.array([1.0, 0.0, 20.0]), 60))
def tiny_vectors(state, steps):
    def rate(s):
        x, y, z = s
        return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    path = [state.copy()]
    for _ in range(steps):
        state += 0.01 * rate(state + 0.005 * rate(state))
        path.append(state.copy())
        if abs(state[0]) > 100:
            break
    return np.array(path)


@given(lambda: (40,))
def grids(n):
    y, x = np.mgrid[0:n, -1 : 1 : n * 1j]
    rows, columns = np.meshgrid(np.arange(n), np.arange(n), indexing="ij")
    table = np.fromfunction(lambda i, j: (i * j) % 7, (n, n), dtype=int) + np.eye(n, k=1)
    table[rows > 2 * columns] = -1
    return np.hstack([np.tile(x * y, 2), table]), np.stack([rows, np.indices((n, n))[1]], axis=-1)
