"""The relaxation, in plain NumPy."""

from typing import Any

import numpy as np


def relax(a: Any, c: Any) -> Any:
    """Branching arithmetic with a transpose and a reversed vector, then each row's mean."""
    column = np.arange(a.shape[1])
    b = a.T
    for _ in range(50):
        b = b + ((a.T + a) / 2 + c)
        b = np.where(b < 50, b / 100 * (c / 20), b)
        b = np.where(column % 2 == 0, b - 20 + c[::-1], b)
    return np.where(column == column[-1], b.mean(axis=1, keepdims=True), b)


def operands(n: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(n)
    return 100 * rng.random((n, n), np.float32), 100 * rng.random(n, np.float32)
