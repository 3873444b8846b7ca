"""Prints the generating vector of gpunum/_integrate/lattice.py. It takes a few minutes.

The components are chosen one after another (Cools, Kuo and Nuyens, 2006). Each is the one, of some
drawn at random, whose lattices of 2^9 to 2^22 points have the least worst-case errors in a weighted
Korobov space.
"""

from __future__ import annotations

import textwrap
from typing import Any

import numpy as np

import gpunum as gn

DIMENSIONS = 100
CANDIDATES = 96
FEWEST, MOST = 9, 22


def factors(places: Any, component: Any, weight: float) -> Any:
    x = (places * component) * 2.0**-32
    return 1 + weight * 2 * np.pi**2 * (x * x - x + 1 / 6)


@gn.fuse
def squared_errors(products: Any, places: Any, component: Any, weight: float) -> Any:
    terms = products * factors(places, component, weight) - 1
    return [terms[:: 1 << MOST - power].mean() for power in range(FEWEST, MOST + 1)]


def main() -> None:
    rng = np.random.default_rng(0)
    places = np.arange(1 << MOST, dtype=np.uint32) << 32 - MOST
    products = np.ones(len(places))
    chosen = []
    for axis in range(DIMENSIONS):
        weight = 0.3 / (1 + axis / 4) ** 1.2
        drawn = (
            rng.integers(2**32, size=CANDIDATES, dtype=np.uint32) | 1 if axis else [np.uint32(1)]
        )
        errors = np.array([squared_errors(products, places, each, weight) for each in drawn])
        chosen.append(drawn[np.argmin((errors / errors.min(0)).max(1))])
        products *= factors(places, chosen[-1], weight)
    print(textwrap.indent(textwrap.fill(" ".join(f"{each}," for each in chosen), 96), "    "))


if __name__ == "__main__":
    main()
