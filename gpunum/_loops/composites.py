"""Functions of Python's and NumPy's that a compiled loop writes out, as it does the user's."""

from __future__ import annotations

from typing import Any

import numpy as np


def builtin_sum(items: Any, start: Any = 0) -> Any:
    for each in items:
        start = start + each
    return start


def outer(a: Any, b: Any) -> Any:
    return a[:, None] * b


def norm(x: Any) -> Any:
    return np.sqrt(np.sum(x * x))


def cross(a: Any, b: Any) -> Any:
    (p, q, r), (x, y, z) = a, b
    return np.array((q * z - r * y, r * x - p * z, p * y - q * x))


def diff(a: Any) -> Any:
    return a[..., 1:] - a[..., :-1]


def searchsorted(table: Any, sought: Any, is_right: Any) -> Any:
    """NaN sorts last."""
    low, high = 0, len(table)
    while low < high:
        middle = (low + high) >> 1
        x = table[middle]
        if (
            (x <= sought or sought != sought)
            if is_right
            else (x < sought or (sought != sought and x == x))
        ):
            low = middle + 1
        else:
            high = middle
    return np.int64(low)


def least(items: Any) -> Any:
    best = items[0]
    for each in items:
        if each < best:
            best = each
    return best


def greatest(items: Any) -> Any:
    best = items[0]
    for each in items:
        if each > best:
            best = each
    return best


def cumsum(a: Any) -> Any:
    made = a.copy()
    for i in range(1, len(a)):
        made[i] += made[i - 1]
    return made


def roll(made: Any, a: Any, shift: Any) -> None:
    cut = len(a) - shift % len(a)
    made[: len(a) - cut], made[len(a) - cut :] = a[cut:], a[:cut]
