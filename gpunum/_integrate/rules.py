"""The cubature rules, as the tables that kernels/portable/cubature.h reads.

Each has nodes just inside its faces, with no weight in the integral. What they hold is compared
with the polynomial through the other nodes on their line. That gives each axis an error, and finds
a jump that lies beyond the outermost node.
"""

from __future__ import annotations

import itertools
import math
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss

MOST_DIMENSIONS = 10
FACE = 1 - 2.0**-20
GAUSS_POINTS = {1: 15, 2: 15, 3: 9}
FIRST_PIECES = {1: (16,), 2: (4, 4), 3: (3, 3, 3)}  # and else two, along the first five axes
# The change in the argument of an `exp`, along an axis, that the nodes resolve.
RESOLUTION, LEAST_RESOLUTION = {1: 32, 2: 32, 3: 16}, 8
AXIS_COLUMNS = 3
COLUMNS_AT_ONCE = 8


class Rule(NamedTuple):
    table: Any
    """It lacks the first regions."""
    nodes: int
    inner_nodes: int


def _mismatches(line: Any, weights: Any) -> Any:
    """Two null rules on the line's nodes and then its two faces. They are scaled so that together
    they cover the error of `weights` on a jump, wherever it lies."""
    others = [np.delete(line, n) for n in range(len(line))]
    pairs = list(zip(line, others, strict=True))
    rules = np.array(
        [
            [*(-np.prod((face - rest) / (x - rest)) for x, rest in pairs), face < 0, face > 0]
            for face in (-FACE, FACE)
        ]
    )
    places = np.linspace(-0.9999, 0.9999, 2001)
    steps = np.concatenate([line, [-FACE, FACE]])[:, None] > places
    errors = abs(weights @ steps[:-2] - (1 - places) / 2)
    return rules * np.float32(np.max(errors / abs(rules @ steps).sum(0)))


def _tensor(dimensions: int) -> tuple[Any, Any, int]:
    """Gauss-Legendre along each axis."""
    line, weights = leggauss(GAUSS_POINTS[dimensions])
    weights = weights / 2
    places, plain = np.append(line, [-FACE, FACE]), np.append(weights, [0, 0])
    columns = [[plain] * dimensions, [0 * plain] * dimensions, [0 * plain] * dimensions]
    for axis, null in itertools.product(range(dimensions), _mismatches(line, weights)):
        columns.append([null if n == axis else plain for n in range(dimensions)])
    table = np.stack([reduce(np.multiply.outer, each).ravel() for each in columns], 1)
    index = np.indices((len(places),) * dimensions).reshape(dimensions, -1).T
    faces = (index >= len(line)).sum(1)
    kept = np.concatenate([np.flatnonzero(faces == 0), np.flatnonzero(faces == 1)])
    return places[index[kept]], table[kept], len(line) ** dimensions


def _orbit(dimensions: int, count: int, size: float) -> Any:
    """The points with so many coordinates of that size, and no others."""
    points = []
    for axes in itertools.combinations(range(dimensions), count):
        for signs in itertools.product((-size, size), repeat=count):
            points.append(np.zeros(dimensions))
            points[-1][list(axes)] = signs
    return np.array(points)


def _symmetric(d: int) -> tuple[Any, Any, int]:
    """The rule of degree 7 of Genz and Malik (1980), whose first null rule is its difference from
    theirs of degree 5. The second looks into the edges where two faces meet."""
    near, far, corner = (math.sqrt(9 / n) for n in (70, 10, 19))
    mixed = (FACE / far) ** 4
    # For each orbit: how many coordinates it has, their size, and its three weights.
    orbits = [
        (0, 0, (12824 - 9120 * d + 400 * d * d) / 19683, (729 - 950 * d + 50 * d * d) / 729,
         2 * d * (d - 1) * (1 - mixed)),
        (1, near, 980 / 6561, 245 / 486, 0),
        (1, far, (1820 - 400 * d) / 19683, (265 - 100 * d) / 1458, 2 * (d - 1) * mixed),
        (2, far, 200 / 19683, 25 / 729, -mixed),
        (d, corner, 6859 / 19683 / 2**d, 0, 0),
        (1, FACE, 0, 0, -2 * (d - 1)),
        (2, FACE, 0, 0, 1),
    ]  # fmt: skip
    points = [_orbit(d, count, size) for count, size, *_ in orbits]
    own = [(seventh, seventh - fifth, edge * (1 - far) / 8) for *_, seventh, fifth, edge in orbits]
    nodes = np.concatenate(points)
    table = np.zeros((len(nodes), AXIS_COLUMNS + 2 * d))
    table[:, :AXIS_COLUMNS] = np.repeat(own, list(map(len, points)), 0)
    line = np.array([-far, -near, 0, near, far])
    weights = np.linalg.solve(np.vander(line, increasing=True).T, [1, 0, 1 / 3, 0, 1 / 5])
    for axis, (place, nulls) in itertools.product(
        range(d), zip([*line, -FACE, FACE], _mismatches(line, weights).T, strict=True)
    ):
        is_there = (nodes == place * np.eye(d)[axis]).all(1)
        table[is_there, AXIS_COLUMNS + 2 * axis : AXIS_COLUMNS + 2 * axis + 2] = nulls
    return nodes, table, sum(map(len, points[:-2]))


@cache
def first_boxes(dimensions: int) -> Any:
    """Each has its low edges and then its high ones. Each axis is cut a little differently, which
    keeps the nodes off the diagonals."""
    counts = FIRST_PIECES.get(dimensions, ((2,) * 5 + (1,) * dimensions)[:dimensions])
    pieces = []
    for axis, count in enumerate(counts):
        edges = np.arange(count + 1) / count
        edges += np.round(edges * (1 - edges) * (axis + 1) * 9) / 1024
        pieces.append(itertools.pairwise(edges))
    return np.array(list(itertools.product(*pieces))).transpose(0, 2, 1).copy()


def as_regions(boxes: Any) -> Any:
    """Each has its centre and then its half-widths."""
    return np.stack([boxes[:, 1] + boxes[:, 0], boxes[:, 1] - boxes[:, 0]], 1) / 2


@cache
def rule_for(dimensions: int) -> Rule:
    nodes, weights, inner = (_tensor if dimensions in GAUSS_POINTS else _symmetric)(dimensions)
    weights = np.pad(weights, [(0, 0), (0, -weights.shape[1] % COLUMNS_AT_ONCE)])
    return Rule(np.concatenate([nodes.T.ravel(), weights.ravel()]), len(nodes), inner)


def first_evaluations(dimensions: int) -> int:
    return rule_for(dimensions).nodes * len(first_boxes(dimensions))
