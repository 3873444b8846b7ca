"""Turns a traced graph into Dask's. Element-wise parts, and a reduction after one, run as one fused
call for each chunk. Whatever moves elements between chunks is left to Dask."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np

from gpunum import _core
from gpunum._dask import blocks, partials
from gpunum._ir.decode import decode, numbers_of
from gpunum._ir.nodes import (
    Address,
    Elementwise,
    Input,
    Lazy,
    Pack,
    Reduce,
    Result,
    Roll,
    Scalar,
    View,
    cone,
    supported,
)
from gpunum._ir.rewrite import rewritten
from gpunum._numpy import views
from gpunum._passes.expand import EXPAND_ALL
from gpunum._session.recording import argument

if TYPE_CHECKING:
    from gpunum._ir.index_maps import IndexMap, Shape
    from gpunum._session.recording import Recording

_MOVES = View | Roll | Pack


def lazy_argument(trace: _core.Trace, leaf: Any) -> Any:
    """What a function gets for one of its arguments."""
    if not _core.any_dask(leaf):
        return argument(trace, leaf)
    if np.isnan(leaf.size):
        raise blocks.unknown_sizes(trace.name)
    trace.arrays.append(blocks.plain(leaf))
    return trace.add(Lazy(len(trace.arrays) - 1), supported(leaf.dtype), leaf.shape, ())


def _unfold(array: Any, axis: int, start: int, walks: list[tuple[int, int]]) -> Any:
    """In place of that axis, one for each walk along it. A walk is a length and a positive step,
    and the walks after it stay within one of its steps."""
    before = (slice(None),) * axis
    if not walks:
        return array[(*before, start)]
    (length, step), *inner = walks
    if not inner:
        return array[(*before, slice(start, start + (length - 1) * step + 1, step))]
    rows = array[(*before, slice(start, start + length * step))]
    if missing := length * step - rows.shape[axis]:  # the last row is short
        rows = da.concatenate([rows, rows[(*before, slice(missing))]], axis)
    shape = (*rows.shape[:axis], length, step, *rows.shape[axis + 1 :])
    return _unfold(blocks.without_empty_chunks(rows).reshape(shape), axis + 1, 0, inner)


def _view(base: Any, shape: Shape, index_map: IndexMap) -> Any:
    if 0 in shape:
        return da.empty(shape, dtype=base.dtype, chunks=-1)
    axes: list[int] = []  # of the view, in the order in which the part has them
    part = base
    for start, *steps in index_map:
        own = sorted((a for a, step in enumerate(steps) if step), key=lambda a: -abs(steps[a]))
        lowest = start + sum(min(steps[a], 0) * (shape[a] - 1) for a in own)
        part = _unfold(part, len(axes), lowest, [(shape[a], abs(steps[a])) for a in own])
        part = blocks.without_empty_chunks(part)
        part = part[
            (*[slice(None)] * len(axes), *(slice(None, None, np.sign(steps[a])) for a in own))
        ]
        axes += own
    part = part.transpose(np.argsort(axes).tolist()) if axes else part
    spread = part[tuple(slice(None) if axis in axes else None for axis in range(len(shape)))]
    return da.broadcast_to(spread, shape)


def _roll(base: Any, shifts: Shape) -> Any:
    """In the same chunks, of which Dask would add one with each roll."""
    axes = tuple(axis for axis, shift in enumerate(shifts) if shift)
    return da.roll(base, tuple(shifts[axis] for axis in axes), axes).rechunk(base.chunks)


def _first(block: Any, *checks: Any) -> Any:
    return block


class Translation:
    def __init__(self, recording: Recording, place: blocks.Place) -> None:
        trace = self._trace = recording.trace
        self._place = place
        self._nodes = rewritten(decode(*trace.key(recording.results)[:2]), EXPAND_ALL)
        self._numbers = numbers_of(self._nodes, trace.numbers)
        self._results = [node.operands[0] for node in self._nodes if isinstance(node.op, Result)]
        self._checks = [number for number, node in enumerate(self._nodes) if node.is_check]
        self._arrays: dict[int, Any] = {}
        # In order, so that a long chain of steps needs no recursion.
        for number in sorted(self._to_store()):
            self._arrays[number] = self._translate(number)

    def results(self) -> tuple[Any, ...]:
        arrays = [self._arrays[number] for number in self._results]
        if checks := [self._arrays[number] for number in self._checks]:
            arrays = [blocks.elementwise("checked", _first, [x, *checks], x.dtype) for x in arrays]
        return tuple(arrays)

    def _to_store(self) -> set[int]:
        stored = {*self._results, *self._checks}
        live = set(stored)
        for number in reversed(range(len(self._nodes))):
            op, _, _, operands = self._nodes[number]
            if number in live:
                live.update(operands)
                if isinstance(op, _MOVES):
                    stored.update(operands)
                if isinstance(op, Lazy | Input | Reduce | _MOVES):
                    stored.add(number)
        return stored

    def _translate(self, number: int) -> Any:
        op, dtype, shape, operands = self._nodes[number]
        match op:
            case Lazy(array):
                return self._trace.arrays[array].astype(dtype)
            case Input(array, offset, strides):
                part = views.strided(self._trace.arrays[array], offset, shape, strides)
                return blocks.lazy(part).astype(dtype)
            case View(index_map):
                return _view(self._to_move(operands[0]), shape, index_map)
            case Roll(shifts):
                return _roll(self._to_move(operands[0]), shifts)
            case Pack():  # Dask's reshape merges axes or splits them, but not both at once
                return self._to_move(operands[0]).ravel().reshape(shape)
            case Reduce():
                keepdims = len(shape) == len(self._nodes[operands[0]].shape)
                return partials.reduce(
                    *self._formula(operands[0]), op, dtype, keepdims, self._place
                )
        return blocks.evaluate(*self._formula(number), self._place)

    def _to_move(self, number: int) -> Any:
        return blocks.without_empty_chunks(self._arrays[number])

    def _formula(self, root: int) -> tuple[blocks.Formula, list[Any]]:
        """The element-wise part that ends in this node, and the arrays that it starts from."""
        members = cone(
            self._nodes, [root], lambda n: n not in self._arrays and self._nodes[n].op != Address()
        )
        places = {number: place for place, number in enumerate(members)}
        steps = []
        leaves: list[Any] = []
        for number in places:
            op, dtype, _, operands = self._nodes[number]
            if number in self._arrays:
                steps.append(blocks.Step("leaf", dtype, (), len(leaves)))
                leaves.append(self._arrays[number])
            elif isinstance(op, Elementwise):
                steps.append(blocks.Step(op.name, dtype, tuple(places[n] for n in operands), None))
            elif isinstance(op, Scalar):
                steps.append(blocks.Step("scalar", dtype, (), self._numbers[op.number]))
            else:
                steps.append(blocks.Step("address", dtype, (), len(leaves)))
                leaves.append(blocks.Whole(self._arrays[operands[0]]))
        formula = blocks.Formula(self._trace.name, tuple(steps), self._trace.fastmath)
        return formula, leaves or [blocks.lazy(np.zeros(()))]  # Dask needs an array to start from
