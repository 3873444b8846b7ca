"""Programs that lean on SciPy and on NumPy's generators. Each has a function that makes its
arguments, large or small."""

import numpy as np
import scipy.fft
import scipy.ndimage
import scipy.signal
import scipy.sparse
import scipy.sparse.linalg
import scipy.stats


def langevin(x, rng, steps, dt):
    for _ in range(steps):
        x += (x - x * x * x) * dt + np.sqrt(0.5 * dt) * rng.standard_normal(x.shape)
    return x.var(), rng.random()


def checkerboard(spins, beta, sweeps):
    np.random.seed(2)
    colour = np.indices(spins.shape).sum(axis=0) % 2
    for half in range(2 * sweeps):
        near = (
            np.roll(spins, 1, 0)
            + np.roll(spins, -1, 0)
            + np.roll(spins, 1, 1)
            + np.roll(spins, -1, 1)
        )
        spins[
            (colour == half % 2) & (np.random.rand(*spins.shape) < np.exp(-2 * beta * spins * near))
        ] *= -1
    return spins.mean()


def deblur(seen, rounds):
    guess = np.full_like(seen, seen.mean())
    for _ in range(rounds):
        guess *= scipy.ndimage.gaussian_filter(seen / scipy.ndimage.gaussian_filter(guess, 2), 2)
    return guess


def inpaint(image, known, rounds):
    weights = np.array([[1, 2, 1], [2, 0, 2], [1, 2, 1]]) / 12
    for _ in range(rounds):
        image = np.where(known, image, scipy.signal.convolve2d(image, weights, "same", "symm"))
    return image


def stripes(u, steps):
    k = 2 * np.pi * scipy.fft.fftfreq(len(u))
    damp = 1 / (1 + 0.2 * ((1 - k[:, None] ** 2 - k[: len(u) // 2 + 1] ** 2) ** 2 - 0.3))
    for _ in range(steps):
        u = scipy.fft.irfft2(damp * scipy.fft.rfft2(u - 0.2 * u * u * u), u.shape)
    return u


def sparse_cg(matrix, load):
    return scipy.sparse.linalg.cg(matrix, load, rtol=1e-10)[0]


def likelihood(parameters, masses):
    share, centre, width, life = parameters
    peak, rest = (
        scipy.stats.norm.pdf(masses, centre, width),
        scipy.stats.expon.pdf(masses, scale=life),
    )
    return -np.log(share * peak + (1 - share) * rest).mean()


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).random(shape)


def screened(n):
    line = scipy.sparse.diags([-1.0, 2.005, -1.0], [-1, 0, 1], (n, n))
    return scipy.sparse.kronsum(line, line).tocsr(), uniform(n * n)


def side(big):
    return 1024 if big else 48


LIBRARIES = {
    "langevin": (
        langevin,
        lambda big: (np.full(side(big) ** 2, -1.0), np.random.default_rng(0), 100, 0.05),
    ),
    "checkerboard": (checkerboard, lambda big: (np.ones((side(big), side(big))), 0.4, 40)),
    "deblur": (deblur, lambda big: (1 + uniform(side(big), side(big)), 30)),
    "inpaint": (
        inpaint,
        lambda big: (
            uniform(side(big), side(big)),
            uniform(side(big), side(big), seed=1) < 0.1,
            60,
        ),
    ),
    "stripes": (stripes, lambda big: (uniform(side(big), side(big)) - 0.5, 80)),
    "sparse_cg": (sparse_cg, lambda big: screened(side(big))),
    "likelihood": (
        likelihood,
        lambda big: ([0.3, 2.9, 0.3, 1.5], 6 * uniform(16 * side(big) ** 2)),
    ),
}
