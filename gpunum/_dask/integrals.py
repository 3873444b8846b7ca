"""A batch of integrals, a chunk at a time."""

from __future__ import annotations

from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._dask import blocks
from gpunum._integrate.integrand import Integrand, Untraceable
from gpunum._integrate.result import Integral
from gpunum._integrate.solve import solve
from gpunum._trace.containers import as_operand, is_array

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from gpunum._integrate.solve import Method

_FIELDS = [each.name for each in fields(Integral)]


def _block(
    *chunks: Any, name: str, method: Method, given: dict[int, Any], place: blocks.Place, layout: Any
) -> Any:
    """One record for each member. With no `layout`, it finds its own."""
    remaining = iter(chunks)
    count = len(chunks) + len(given)
    operands = [given[i] if i in given else _core.as_array(next(remaining)) for i in range(count)]
    with place.entered():
        result = solve(name, method, operands, place.device)
    shape = np.broadcast_shapes(*map(np.shape, chunks))
    found = {field: _core.to_host(getattr(result, field)) for field in _FIELDS}
    found["status"] = found["status"].astype(np.int8)
    numbers = found["value"].shape[: found["value"].ndim - len(shape)]
    packed = np.empty(shape, layout or [(x, each.dtype, numbers) for x, each in found.items()])
    if packed.size and packed.dtype["value"] != np.dtype((found["value"].dtype, numbers)):
        raise TypeError(
            f"{name}: with Dask, an integrand that cannot be traced must give one real number"
        )
    for field, each in found.items() if packed.size else ():
        packed[field] = np.moveaxis(each, 0, -1) if numbers else each
    return packed


def _is_batched(operand: Any) -> bool:
    return _core.any_dask(operand) or is_array(operand)


def frozen(
    f: Callable[..., Any], coordinates: int, args: Sequence[Any] | None, traced: Any = None
) -> Callable[..., Any]:
    """The chunks run later, when what `f` refers to may have changed. Only a function that cannot
    be traced has to stay as it is."""
    operands = list(map(as_operand, args or ()))
    empty = [np.empty(0, _widened(x.dtype)) if _is_batched(x) else x for x in operands]
    try:
        integrand = Integrand("integrate", traced or f, coordinates, empty)
    except Untraceable:
        return f
    return integrand.frozen((*[True] * coordinates, *map(_is_batched, operands)))


def _widened(dtype: Any) -> Any:
    return float if dtype.kind == "f" else dtype


def split(name: str, method: Method, inputs: Sequence[Any], device: Any) -> Integral:
    """`inputs` are the limits, then the arguments. The result's fields are lazy."""
    operands = dict(enumerate(map(as_operand, inputs)))
    batched = [i for i, each in operands.items() if _is_batched(each)]
    arrays = [blocks.lazy(operands.pop(i)) for i in batched]
    block = partial(_block, name=name, method=method, given=operands)
    # An empty batch raises now for whatever is wrong with the call or the integrand.
    nothing = [np.empty(0, each.dtype) for each in arrays]
    layout = block(*nothing, place=blocks.Place("cpu", None), layout=None).dtype
    packed = blocks.elementwise(
        name, partial(block, place=blocks.Place.of(device), layout=layout), arrays, layout
    )
    lazy = (packed[field] for field in _FIELDS)
    return Integral(*(np.moveaxis(x, -1, 0) if x.ndim > packed.ndim else x for x in lazy))
