"""A fixed set of calls whose results depend on every rounding, for comparing bits."""

import hashlib

import numpy as np

import gpunum as gn

SHAPES = [(600_011,), (13, 40_004), (70_001, 3), (40_000, 8), (1100, 516), (9000, 37), (7, 900, 50)]


def calls():
    """Yields (label, function, operands, keywords)."""
    rng = np.random.default_rng(0)
    for shape in SHAPES:
        for dtype in ("f4", "f8"):
            a = (rng.normal(size=shape) * 10 ** rng.uniform(-3, 3, shape)).astype(dtype)
            holed = np.where(rng.random(shape) < 0.2, np.nan, a)
            near_one = (1 + rng.normal(0, 1e-3, shape)).astype(dtype)
            label = f"{dtype}{shape}"
            for axis in [None, *range(len(shape)), (0, -1)][: 2 * len(shape) - 1]:
                wide = {"axis": axis, "dtype": "f8"}  # float32 results would hide most differences
                yield label, gn.sum, [a], wide
                yield label, gn.var, [a], wide
                yield label, gn.nanstd, [holed], wide
                yield label, gn.prod, [near_one], wide
            yield label, gn.argmax, [a.round(-3).T], {}
            yield label, gn.vecdot, [a, near_one], {}
            if len(shape) > 1:
                yield label, gn.matvec, [a, near_one[..., 0, :]], {}
                yield label, gn.vecmat, [near_one[..., 0], a], {}
    for dtype in ("f4", "f8"):
        p, x = rng.normal(size=31).astype(dtype), rng.uniform(-1, 1, 300_007).astype(dtype)
        yield dtype, gn.polyval, [p, x], {}
        yield dtype, gn.polyval, [p, x], {"compensated": True}


def digests(place, workload):
    found = []
    for label, function, operands, keywords in workload:
        result = place.call(function, *operands, **keywords)
        canonical = np.where(np.isnan(result), np.nan, result)
        digest = hashlib.sha256(canonical.tobytes()).hexdigest()[:16]
        found.append(f"{function.__name__} {label} {keywords} {digest}")
    return found
