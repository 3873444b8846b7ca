"""The edit distance of two sequences, in plain NumPy."""

from typing import Any

import numpy as np


def distance(a: Any, b: Any) -> Any:
    cost = np.add.outer(np.arange(len(a) + 1), np.arange(len(b) + 1))
    for i in range(len(a)):
        for j in range(len(b)):
            replaced = cost[i, j] + (a[i] != b[j])
            cost[i + 1, j + 1] = min(replaced, cost[i, j + 1] + 1, cost[i + 1, j] + 1)
    return cost[-1, -1]
