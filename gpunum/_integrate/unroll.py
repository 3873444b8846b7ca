"""Turns an integrand's graph into one run of arithmetic on numbers.

The point and the arguments are single numbers, so any array in the graph comes from captured ones.
Its elements are worked out one by one, and those of the captured arrays become kernel parameters.
"""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum._codegen.formula import Instruction
from gpunum._ir.nodes import (
    CAST,
    FLOAT64,
    Address,
    Constant,
    Elementwise,
    Input,
    Iota,
    Pack,
    Reduce,
    Result,
    Roll,
    Scalar,
    Variable,
    View,
    part_dtype,
)

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from gpunum._ir.index_maps import Shape
    from gpunum._ir.nodes import DType, Node

MAX_OPERATIONS = 10_000
ANALYSIS_SHARE = 4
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
    """Of the node with this number."""

    number: int
    at: Shape


class _Pending(NamedTuple):
    element: Element
    wanted: list[Element]
    made: list[Any]
    """For as many of those as are done; of a reduction, its totals so far."""


class Captured(NamedTuple):
    """An element of one of the trace's arrays."""

    array: int
    offset: int


class Table(NamedTuple):
    """A captured array that `np.interp` searches."""

    source: Input
    dtype: DType
    length: int


Source = int | Captured | Table | float
"""Of a scalar. An int numbers one of the trace's numbers, and a float is a constant."""


def _refusal(what: str, instead: str) -> TypeError:
    return TypeError(f"{what} is not supported in an integrand. {instead}")


def _check_size(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise ValueError(
            f"an integrand can have {limit:,} {things} at most, and each element of an array in it "
            "counts. Pass a long array in args=, and add up the batch of integrals."
        )


def _reduced_indices(how: Reduce, shape: Shape, at: Shape) -> Iterator[Shape]:
    name, axes = how.name, how.axes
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
    op = node.op
    if isinstance(op, Reduce):
        yield from _reduced_indices(op, shape, at)
    elif isinstance(op, View):
        yield tuple(start + sum(map(int.__mul__, steps, at)) for start, *steps in op.index_map)
    elif isinstance(op, Roll):
        yield tuple((i - shift) % n for i, shift, n in zip(at, op.shifts, shape, strict=True))
    elif isinstance(op, Pack):
        flat = np.ravel_multi_index(at, node.shape) if at else 0
        yield tuple(map(int, np.unravel_index(flat, shape)))
    elif not isinstance(op, Address):
        yield tuple(
            0 if n == 1 else i for i, n in zip(at[len(at) - len(shape) :], shape, strict=True)
        )


class Unrolled:
    """The graph's variables are its inputs, and the graph ends with its results. So many of those
    are the user's `own`, and the others may take several times as many operations."""

    def __init__(self, nodes: Sequence[Node], own: int) -> None:
        self.instructions: list[Instruction] = []
        self.scalars: list[Source] = []
        self._nodes = nodes
        self._operations = 0
        self._most_operations = MAX_OPERATIONS
        self._made: dict[Element, Any] = {}
        """An instruction for each; or two, for a complex number."""
        for number, (op, dtype, _, _) in enumerate(nodes):
            if isinstance(op, Variable):
                self.instructions.append(Instruction("input", dtype, (), op.uniform))
                self._made[Element(number, ())] = len(self.instructions) - 1
        results = [each.operands[0] for each in nodes if isinstance(each.op, Result)]
        outputs = list(map(self._work_out, results[:own]))
        self._most_operations *= ANALYSIS_SHARE
        outputs += map(self._work_out, results[own:])
        for number, node in enumerate(nodes):
            if node.is_check:  # what a fused function would raise for spoils one integral
                fails, spoilt = self._work_out(number), self._scalar(math.nan, FLOAT64)
                outputs = [self._compute("where", FLOAT64, fails, spoilt, x) for x in outputs]
        self.outputs = tuple(outputs)
        _check_size(len(self.scalars), MAX_NUMBERS, "numbers")

    def _operands(self, element: Element) -> list[Element]:
        node = self._nodes[element.number]
        operands = [
            Element(operand, index)
            for operand in node.operands
            for index in _indices(node, self._nodes[operand].shape, element.at)
        ]
        self._operations += len(operands) if isinstance(node.op, Reduce) else bool(operands)
        _check_size(self._operations, self._most_operations, "operations")
        return operands

    def _work_out(self, root: int) -> int:
        """Depth first, and a sum takes in each term as soon as it is there. So the terms repeat
        like the rounds of a loop, which is what the CUDA source makes of them."""
        first = Element(root, ())
        stack = [] if first in self._made else [_Pending(first, self._operands(first), [])]
        while stack:
            element, wanted, made = stack[-1]
            op = self._nodes[element.number].op
            if len(made) == len(wanted):
                self._made[element] = self._make(stack.pop().element, made)
            elif (operand := wanted[len(made)]) not in self._made:
                stack.append(_Pending(operand, self._operands(operand), []))
            elif isinstance(op, Reduce):
                made.append(self._combine(op, made[-1] if made else None, self._made[operand]))
            else:
                made.append(self._made[operand])
        return int(self._made[first])

    def _make(self, element: Element, operands: list[Any]) -> Any:
        node = self._nodes[element.number]
        match node.op:
            case Constant(bits=bits):
                value = np.frombuffer(np.int64(bits).tobytes(), node.dtype)[0]
                return self._compute("cast", node.dtype, self._scalar(float(value), FLOAT64))
            case Scalar(number):
                return self._scalar(number, node.dtype)
            case Input(array, offset, strides):
                offset += sum(map(int.__mul__, strides, element.at))
                part = part_dtype(node.dtype)
                places = range(offset, offset + node.dtype.itemsize, part.itemsize)
                parts = [self._scalar(Captured(array, each), part) for each in places]
                return parts if node.dtype.kind == "c" else parts[0]
            case Iota():
                return self._compute(
                    "cast", node.dtype, self._scalar(float(element.at[0]), FLOAT64)
                )
            case Address():
                return self._scalar(self._table(self._nodes[node.operands[0]]), node.dtype)
            case Reduce():
                return self._compute("cast", node.dtype, self._total(node.op, operands))
            case Elementwise("complex"):
                return operands
            case Elementwise("real" | "imag" as name):
                return operands[0][name == "imag"]
            case Elementwise(name):
                return self._compute(name, node.dtype, *operands)
        return operands[0]  # of a node that only moves elements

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

    def _combine(self, how: Reduce, total: int | None, term: int) -> int:
        wide = FLOAT64 if how.name == "mean" or how.dtype.kind == "f" else how.dtype
        term = self._compute("cast", wide, term)
        return term if total is None else self._compute(_COMBINERS[how.name], wide, total, term)

    def _total(self, how: Reduce, totals: list[int]) -> int:
        if how.name != "mean":
            return totals[-1]
        count = self._scalar(float(len(totals)), FLOAT64)
        return self._compute("divide", FLOAT64, totals[-1], count)

    def _table(self, pack: Node) -> Table:
        source = self._nodes[pack.operands[0]]
        if source.op == CAST and source.dtype == FLOAT64:
            source = self._nodes[source.operands[0]]
        if not isinstance(source.op, Input):
            raise _refusal(
                "a table that depends on x or on args",
                "Interpolate in a table from the closure, and work on the result.",
            )
        return Table(source.op, source.dtype, source.size)
