"""The heat equation, in plain NumPy."""

from typing import Any

import numpy as np


def plate(n: int, steps: int) -> Any:
    """A square plate that is hot along one edge, cold along the opposite one, and insulated."""
    u = np.zeros((n, n))
    for _ in range(steps):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u[1:-1, 1:-1] += 0.2 * (around - 4 * u[1:-1, 1:-1])
        u[0], u[-1] = 100.0, 0.0
        u[:, 0], u[:, -1] = u[:, 1], u[:, -2]
    return u
