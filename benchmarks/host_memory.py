"""Prints the most host memory that any of some large calls takes beyond its result, in MiB.

The peak never falls, so this needs a process of its own. Starting CUDA and compiling happen once a
process, and are not counted.
"""

import resource
import sys

import numpy as np

import gpunum as gn


def peak_bytes() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def extra_bytes(device: str, side: int) -> int:
    matrix = np.ones((side, side), ">f4")[::-1]  # swapped and reversed, which tempts a copy
    calls = [  # by rising size of the result
        lambda: gn.min(matrix),
        lambda: gn.var(matrix, axis=0),
        lambda: gn.matvec(matrix.T, matrix[0], dtype=np.float64),
        lambda: gn.polyval(matrix[0, :33], matrix),
    ]
    before = peak_bytes()
    extra = 0
    with gn.options(device=device):
        for call in calls:
            result_bytes = call().nbytes
            extra = max(extra, peak_bytes() - before - result_bytes)
    return extra


if __name__ == "__main__":
    extra_bytes(sys.argv[1], 1 << 8)
    print(round(extra_bytes(sys.argv[1], 1 << 14) / 2**20))
