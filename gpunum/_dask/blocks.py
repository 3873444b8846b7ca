"""What runs on one chunk, and how chunks are lined up for it."""

from __future__ import annotations

from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import dask.array as da
import numpy as np

from gpunum import _core
from gpunum._ir.nodes import FLOAT64, Address, Pack
from gpunum._numpy import ufuncs
from gpunum._session.recording import record
from gpunum._trace.context import current
from gpunum._trace.kinds import EAGER

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from gpunum._ir.nodes import DType
    from gpunum._types import Device


@dataclass(frozen=True)
class Place:
    """The call's `device=` and the `gn.options` around it, which hold wherever its chunks run."""

    device: Device | None
    overrides: tuple[int | None, ...] | None

    @classmethod
    def of(cls, device: Device | None) -> Place:
        if device is not None:
            _core.device_code(device)  # a bad name is raised now
        return cls(device, _core.overrides.get(None))

    @contextmanager
    def entered(self) -> Iterator[None]:
        token = None if self.overrides is None else _core.overrides.set(self.overrides)
        try:
            yield
        finally:
            if token is not None:
                _core.overrides.reset(token)


class Step(NamedTuple):
    """An element-wise operation; a "scalar", which is the `detail`; or the block of that number,
    as a "leaf" or by its "address"."""

    op: str
    dtype: DType
    operands: tuple[int, ...]
    detail: Any


@dataclass(frozen=True)
class Formula:
    """An element-wise part of a graph. The last step is its value."""

    name: str
    steps: tuple[Step, ...]
    fastmath: bool

    def run(self, blocks: Sequence[Any], then: Callable[[Any], Any], place: Place) -> Any:
        """Computes `then` of the formula's value, as one fused call."""
        trace = _core.Trace(self.name, EAGER, self.fastmath)
        leaves = [trace.array(_core.as_array(block)) for block in blocks]
        recording = record(trace, lambda: then(self._replay(leaves)))
        with place.entered():
            return recording.run(device=place.device)

    def _replay(self, leaves: list[Any]) -> Any:
        trace = current()
        values: list[Any] = []
        for op, dtype, numbers, detail in self.steps:
            operands = [values[number] for number in numbers]
            if op == "leaf":
                value = leaves[detail]
            elif op == "scalar":
                value = trace.scalar(detail, dtype)
            elif op == "address":
                table = trace.add(
                    Pack(is_table=True), FLOAT64, leaves[detail].shape, (leaves[detail],)
                )
                value = trace.add(Address(), dtype, (), (table,))
            else:
                value = ufuncs.as_they_are(op, dtype, *operands)
            values.append(value)
        return values[-1]


def _formula_block(*blocks: Any, formula: Formula, place: Place) -> Any:
    return _core.to_host(formula.run(blocks, lambda value: value, place))[()]


def evaluate(formula: Formula, operands: Sequence[Any], place: Place) -> Any:
    block = partial(_formula_block, formula=formula, place=place)
    return elementwise(formula.name, block, operands, formula.steps[-1].dtype)


class Whole(NamedTuple):
    """An operand that every chunk needs all of."""

    array: Any


def _plain_chunk(chunk: Any) -> Any:
    _core.check_plain(chunk)
    return chunk


def plain(array: Any) -> Any:
    """A user's Dask array. It may not know its chunks' type, so each is checked too, before Dask's
    own steps can drop a mask or units."""
    _core.check_plain(array)
    return array.map_blocks(_plain_chunk, meta=array._meta)


def lazy(array: Any) -> Any:
    """Dask's chunks are on the host, and a worker uploads what it needs."""
    if _core.any_dask(array):
        return plain(array)
    return da.from_array(_core.to_host(_core.as_array(array)), chunks=-1)


def without_empty_chunks(array: Any) -> Any:
    """Dask's slices and reshapes go wrong on them."""
    return array.rechunk(tuple(tuple(filter(None, each)) or (0,) for each in array.chunks))


def _cut_alike(arrays: Sequence[Any]) -> list[Any]:
    """Each axis is cut as in the array with the smallest chunks. Dask would cut it wherever any
    array has an edge, and so make more chunks with each step of a stencil."""
    cuts: dict[int, list[tuple[int, ...]]] = {}
    for array in arrays:
        for axis in range(-array.ndim, 0):
            if array.shape[axis] > 1:  # also false for an unknown length
                cuts.setdefault(axis, []).append(array.chunks[axis])
    chosen = {
        axis: min(each, key=lambda sizes: (max(sizes), len(sizes))) for axis, each in cuts.items()
    }
    return [
        array.rechunk(
            {
                # Dask broadcasts only along an axis with one chunk.
                axis: chosen[axis - array.ndim] if length > 1 else 1
                for axis, length in enumerate(array.shape)
                if length > 0
            }
        )
        for array in arrays
    ]


def line_up(operands: Sequence[Any]) -> tuple[tuple[tuple[int, ...], ...], list[Any]]:
    """The chunks of the operands' broadcast, and the arrays and indices for da.blockwise."""
    arrays = _cut_alike([each for each in operands if not isinstance(each, Whole)])
    rank = max((each.ndim for each in arrays), default=0)
    pairs: list[Any] = []
    for array in arrays:
        pairs += [array, tuple(range(rank - array.ndim, rank))]
    chunks, unified = da.unify_chunks(*pairs, warn=False)
    aligned = iter(zip(unified, pairs[1::2], strict=True))
    indexed: list[Any] = []
    for number, each in enumerate(operands):
        indexed += (
            (each.array.rechunk(-1), (rank + number,)) if isinstance(each, Whole) else next(aligned)
        )
    return tuple(chunks[axis] for axis in range(rank)), indexed


def blockwise(
    name: str, block: Callable[..., Any], indexed: list[Any], chunks: Sequence[Any], dtype: Any
) -> Any:
    return da.blockwise(
        block,
        tuple(range(len(chunks))),
        *indexed,
        token=f"gpunum-{name}",
        adjust_chunks=dict(enumerate(chunks)),
        align_arrays=False,
        concatenate=True,
        meta=np.empty((0,) * len(chunks), dtype),
    )


def elementwise(name: str, block: Callable[..., Any], operands: Sequence[Any], dtype: Any) -> Any:
    chunks, indexed = line_up(operands)
    return blockwise(name, block, indexed, chunks, dtype)


def unknown_sizes(name: str) -> ValueError:
    return ValueError(
        f"{name} needs the sizes of a Dask array's chunks. Call .compute_chunk_sizes() on it first."
    )
