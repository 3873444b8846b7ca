"""Turns an integrand's graph into one run of arithmetic on numbers.

The point and the arguments are single numbers, so any array in the graph comes from captured ones.
Its elements are worked out one by one, and those of the captured arrays become kernel parameters.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpunum._formula.graph import FLOAT64
from gpunum._formula.tape import Instruction

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from gpunum._formula.graph import DType, Node
    from gpunum._formula.indexing import Shape

MAX_OPERATIONS = 10_000
MAX_NUMBERS = 3_000  # a kernel's parameters must fit in 32 KiB
_COMBINERS = {
    "sum": "add",
    "mean": "add",
    "prod": "multiply",
    "min": "minimum",
    "max": "maximum",
    "any": "logical_or",
    "all": "logical_and",
}


class Element(NamedTuple):
    """Of the node, or of the graph's value, with this number."""

    number: int
    at: Shape


class Table(NamedTuple):
    """A captured array that `np.interp` searches, by its node."""

    node: Node


Source = int | Element | Table | float
"""Of a scalar: the graph's value with that number, a part of one, or a constant."""


def _refusal(what: str, instead: str) -> TypeError:
    return TypeError(f"{what} is not supported in an integrand. {instead}")


def _check_size(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise ValueError(
            f"an integrand can have {limit:,} {things} at most, and each element of an array in it "
            "counts. Pass a long array in args=, and add up the batch of integrals."
        )


def _reduced_indices(node: Node, shape: Shape, at: Shape) -> Iterator[Shape]:
    name, axes = node.detail.name, node.detail.axes
    if name not in _COMBINERS or 0 in shape:
        raise _refusal(f"{name} of an array of shape {shape}", f"Use {', '.join(_COMBINERS)}.")
    _check_size(math.prod(shape[axis] for axis in axes), MAX_OPERATIONS, "operations")
    kept = [axis for axis in range(len(shape)) if len(at) == len(shape) or axis not in axes]
    place = dict(zip(kept, at, strict=True))
    return itertools.product(
        *(range(n) if axis in axes else [place[axis]] for axis, n in enumerate(shape))
    )


def _indices(node: Node, shape: Shape, at: Shape) -> Iterator[Shape]:
    """The elements of an operand of that `shape` that the node's element `at` is made from."""
    if node.op == "reduce":
        yield from _reduced_indices(node, shape, at)
    elif node.op == "view":
        yield tuple(start + sum(map(int.__mul__, steps, at)) for start, *steps in node.detail)
    elif node.op == "roll":
        yield tuple((i - shift) % n for i, shift, n in zip(at, node.detail, shape, strict=True))
    elif node.op == "pack":
        flat = np.ravel_multi_index(at, node.shape) if at else 0
        yield tuple(map(int, np.unravel_index(flat, shape)))
    elif node.op != "address":
        yield tuple(
            0 if n == 1 else i for i, n in zip(at[len(at) - len(shape) :], shape, strict=True)
        )


class Unrolled:
    """A "variable" node is an input. Its detail is its number, and whether it is uniform."""

    def __init__(self, nodes: Sequence[Node], result: int) -> None:
        self.instructions: list[Instruction] = []
        self.scalars: list[Source] = []
        self._nodes = nodes
        self._captured = {node.detail[0]: node for node in reversed(nodes) if node.op == "input"}
        made: dict[Element, int] = {}
        for number, node in enumerate(nodes):
            if node.op == "variable":
                self.instructions.append(Instruction("input", node.dtype, (), node.detail[1]))
                made[Element(number, ())] = len(self.instructions) - 1
        for element, operands in reversed(self._needed(result).items()):
            if element not in made:
                made[element] = self._make(element, [made[each] for each in operands])
        self.output = made[Element(result, ())]
        _check_size(len(self.scalars), MAX_NUMBERS, "numbers")

    def _needed(self, result: int) -> dict[Element, list[Element]]:
        """Each element that the result depends on, last first, with its operands."""
        wanted: dict[int, dict[Shape, None]] = defaultdict(dict, {result: {(): None}})
        needed: dict[Element, list[Element]] = {}
        operations = 0
        for number in reversed(range(result + 1)):
            node = self._nodes[number]
            for at in wanted.pop(number, ()):
                operands = needed[Element(number, at)] = [
                    Element(operand, index)
                    for operand in node.operands
                    for index in _indices(node, self._nodes[operand].shape, at)
                ]
                for operand in operands:
                    wanted[operand.number][operand.at] = None
                operations += len(operands) if node.op == "reduce" else bool(operands)
                _check_size(operations, MAX_OPERATIONS, "operations")
        return needed

    def _make(self, element: Element, operands: list[int]) -> int:
        node = self._nodes[element.number]
        if node.op == "scalar":
            return self._scalar(node.detail, node.dtype)
        if node.op == "input":
            if self._captured[node.detail[0]] != node:
                raise _refusal("reshaping or rolling a captured array", "Do it before the call.")
            return self._scalar(Element(node.detail[0], element.at), node.dtype)
        if node.op == "address":
            return self._scalar(self._table(self._nodes[node.operands[0]]), node.dtype)
        if node.op == "reduce":
            return self._reduce(node, operands)
        if node.op in ("view", "roll", "pack"):
            return operands[0]
        return self._compute(node.op, node.dtype, *operands)

    def _scalar(self, source: Source, dtype: DType) -> int:
        self.scalars.append(source)
        self.instructions.append(Instruction("scalar", dtype, (), True))
        return len(self.instructions) - 1

    def _compute(self, op: str, dtype: DType, *operands: int) -> int:
        if op == "cast" and self.instructions[operands[0]].dtype == dtype:
            return operands[0]
        uniform = all(self.instructions[each].uniform for each in operands)
        self.instructions.append(Instruction(op, dtype, operands, uniform))
        return len(self.instructions) - 1

    def _reduce(self, node: Node, terms: list[int]) -> int:
        name = node.detail.name
        wide = FLOAT64 if name == "mean" or node.detail.dtype.kind == "f" else node.detail.dtype
        total = self._compute("cast", wide, terms[0])
        for term in terms[1:]:
            total = self._compute(_COMBINERS[name], wide, total, self._compute("cast", wide, term))
        if name == "mean":
            total = self._compute("divide", wide, total, self._scalar(float(len(terms)), wide))
        return self._compute("cast", node.dtype, total)

    def _table(self, pack: Node) -> Table:
        source = self._nodes[pack.operands[0]]
        if source.op == "cast" and source.dtype == FLOAT64:
            source = self._nodes[source.operands[0]]
        if source.op != "input":
            raise _refusal(
                "a table that depends on x or on args",
                "Interpolate in a table from the closure, and work on the result.",
            )
        return Table(source)
