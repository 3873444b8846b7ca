"""A reduction over chunks: each leaves a state, and Dask's tree merges them.

A chunk that is empty along a reduced axis leaves a state that is empty along it too, and so drops
out when Dask concatenates states.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np

from gpunum import _core
from gpunum._dask import blocks
from gpunum._dask.states import Search, state_for

if TYPE_CHECKING:
    from collections.abc import Sequence

    from gpunum._dask.states import Fields, State
    from gpunum._ir.index_maps import Shape
    from gpunum._ir.nodes import DType, Reduce


def _kept(shape: Shape, axes: Shape) -> Shape:
    return tuple(min(n, 1) if axis in axes else n for axis, n in enumerate(shape))


def _packed(fields: Fields, shape: Shape) -> Any:
    arrays = {name: _core.to_host(value) for name, value in fields.items()}
    packed = np.empty(shape, np.dtype([(name, each.dtype) for name, each in arrays.items()], True))
    for name, each in arrays.items():
        packed[name] = each
    return packed


def _start(
    *chunks: Any, formula: blocks.Formula, state: State, dtype: Any, place: blocks.Place
) -> Any:
    tables = {step.detail for step in formula.steps if step.op == "address"}
    shapes = [np.shape(chunk) for number, chunk in enumerate(chunks) if number not in tables]
    shape = _kept(np.broadcast_shapes(*shapes), state.how.axes)
    if 0 in shape:
        return np.empty(shape, dtype)
    return _packed(formula.run(chunks, state.start, place), shape)


def _to_whole_indices(states: Any, block_id: Shape, *, edges: dict[int, Any]) -> Any:
    """`edges` has, for each reduced axis, where its chunks begin and end."""
    if not states.size or not edges:
        return states
    begin, end = (np.array([at[block_id[axis] + k] for axis, at in edges.items()]) for k in (0, 1))
    within = np.unravel_index(states["index"].ravel(), end - begin)
    whole = np.ravel_multi_index(tuple(within + begin[:, None]), [at[-1] for at in edges.values()])
    moved = states.copy()
    moved["index"] = whole.reshape(states.shape)
    return moved


def _unchanged(states: Any, axis: Any, keepdims: bool) -> Any:
    return states


def _merge(states: Any, axis: Any, keepdims: bool, *, state: State) -> Any:
    shape = _kept(states.shape, state.how.axes)
    if 0 in shape:
        return np.empty(shape, states.dtype)
    with np.errstate(all="ignore"):
        return _packed(state.merge(states), shape)


def _finish(states: Any, axis: Any, keepdims: bool, *, state: State, dtype: DType) -> Any:
    how = state.how
    if not states.size:  # so the answer, or the error, is that for no elements
        along = (
            how.axes[0] if len(how.axes) == 1 else None if isinstance(state, Search) else how.axes
        )
        nothing = np.empty(states.shape, state.element)
        asked = how.dtype if how.name.endswith(("sum", "prod", "mean", "var", "std")) else None
        result = _core.reduce(how.name, nothing, along, asked, None, True, how.ddof, "cpu")
    else:
        with np.errstate(all="ignore"):
            result = state.finish(_merge(states, axis, True, state=state))
    if how.failure and result.any():
        raise how.failure.error(how.failure.text)
    with np.errstate(all="ignore"):
        result = np.asarray(result).astype(how.dtype).astype(dtype, copy=False)
    return (result if keepdims else result.squeeze(how.axes))[()]


def reduce(
    formula: blocks.Formula,
    operands: Sequence[Any],
    how: Reduce,
    dtype: DType,
    keepdims: bool,
    place: blocks.Place,
) -> Any:
    """The reduction of the formula's value, which is never stored."""
    chunks, indexed = blocks.line_up(operands)
    element = formula.steps[-1].dtype
    state = state_for(how, element)
    one = blocks.Formula(formula.name, (blocks.Step("leaf", element, (), 0),), False)
    shape = (1,) * len(chunks)
    layout = _packed(
        one.run([np.ones(shape, element)], state.start, blocks.Place("cpu", None)), shape
    ).dtype

    start = partial(_start, formula=formula, state=state, dtype=layout, place=place)
    kept = [(1,) * len(each) if axis in how.axes else each for axis, each in enumerate(chunks)]
    # da.reduction needs a dtype that casts to the result's, whatever the chunks really hold.
    states = blocks.blockwise(formula.name, start, indexed, kept, dtype)
    if isinstance(state, Search):
        if any(np.isnan(sum(chunks[axis])) for axis in how.axes):
            raise blocks.unknown_sizes(how.name)
        edges = {axis: np.cumsum([0, *chunks[axis]]) for axis in how.axes}
        states = states.map_blocks(
            partial(_to_whole_indices, edges=edges), meta=np.empty((0,) * len(chunks), dtype)
        )
    rank = len(chunks) if keepdims else len(chunks) - len(how.axes)
    return da.reduction(
        states,
        _unchanged,
        partial(_finish, state=state, dtype=dtype),
        axis=how.axes,
        keepdims=keepdims,
        dtype=dtype,
        combine=partial(_merge, state=state),
        name=f"gpunum-{how.name}",
        meta=np.empty((0,) * rank, dtype),
    )
