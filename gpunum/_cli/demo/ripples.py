"""Rain on a pond, in plain NumPy. The demo runs this file as it is, with and without gpunum."""

import sys

import numpy as np

n, steps = map(int, sys.argv[1:])
rng = np.random.default_rng(0)
height, before = np.zeros((n, n)), np.zeros((n, n))

# Steps on whole arrays.
height[1:-1, 1:-1] = rng.random((n - 2, n - 2)) < 0.001
for _ in range(steps):
    around = height[2:, 1:-1] + height[:-2, 1:-1] + height[1:-1, 2:] + height[1:-1, :-2]
    before[1:-1, 1:-1] = 0.995 * (0.5 * around - before[1:-1, 1:-1])
    height, before = before, height

# A loop over elements.
crests = 0
for i in range(1, n - 1):
    for j in range(1, n - 1):
        if height[i, j] > max(
            height[i - 1, j], height[i + 1, j], height[i, j - 1], height[i, j + 1]
        ):
            crests += 1

print(f"{crests} crests, the highest at {height.max():.12f}")
