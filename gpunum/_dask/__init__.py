"""gpunum's jobs on Dask arrays. It is imported only when one arrives.

`_core` hands its calls to the functions of the same name. Each returns a lazy array.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._array import jobs
from gpunum._dask import blocks, partials
from gpunum._dask.translate import Translation, lazy_argument
from gpunum._ir.nodes import Reduce, supported
from gpunum._session.recording import record
from gpunum._trace.containers import map_leaves
from gpunum._trace.kinds import FORMULA

if TYPE_CHECKING:
    from collections.abc import Callable


def _refuse_out(name: str, out: Any) -> None:
    if out is not None:
        raise TypeError(
            f"{name}: the result for a Dask array is lazy, so there is no out=. "
            "Write it with dask.array.store."
        )


def reduce(
    name: str, a: Any, axis: Any, dtype: Any, out: Any, keepdims: bool, ddof: float, device: Any
) -> Any:
    _refuse_out(name, out)
    if name == "minmax":
        return tuple(
            reduce(end, a, axis, None, None, keepdims, 0, device) for end in ("min", "max")
        )
    if a.dtype.kind == "c" or (dtype is not None and np.dtype(dtype).kind == "c"):
        return jobs.reduce(name, a, axis, dtype, None, keepdims, ddof, device)
    lengths = [1 if np.isnan(length) else length for length in a.shape]
    computed_as, reduced = _core.check_reduction(name, lengths, a.dtype, axis, dtype, None)
    how = Reduce(name, tuple(np.flatnonzero(list(reduced)).tolist()), computed_as, float(ddof))
    whole = blocks.Formula(name, (blocks.Step("leaf", supported(a.dtype), (), 0),), False)
    place = blocks.Place.of(device)
    return partials.reduce(whole, [blocks.plain(a)], how, computed_as, bool(keepdims), place)


def matvec(name: str, first: Any, second: Any, axis: Any, dtype: Any, out: Any, device: Any) -> Any:
    def product(a: Any, b: Any) -> Any:
        return jobs.matvec(name, a, b, axis, dtype, None, None)

    operands = tuple(
        each if _core.any_dask(each) else _core.as_array(each) for each in (first, second)
    )
    return call(_core.Trace(name, FORMULA), product, operands, {}, out, device)


def _polyval_block(p: Any, x: Any, *, how: tuple[bool, bool, Any], place: blocks.Place) -> Any:
    with place.entered():
        return _core.to_host(_core.polyval(p, x, *how, None, place.device))[()]


def polyval(
    p: Any, x: Any, ascending: bool, compensated: bool, dtype: Any, out: Any, device: Any
) -> Any:
    _refuse_out("polyval", out)
    p, x = blocks.lazy(p), blocks.lazy(x)
    how = (bool(ascending), bool(compensated), dtype)
    few = np.zeros([min(1, length) for length in p.shape], p.dtype)
    meta = _core.polyval(few, np.zeros(0, x.dtype), *how, None, "cpu")
    block = partial(_polyval_block, how=how, place=blocks.Place.of(device))
    return blocks.elementwise("polyval", block, [blocks.Whole(p), x], meta.dtype)


def call(
    trace: _core.Trace,
    function: Callable[..., Any],
    arguments: Any,
    keywords: Any,
    out: Any,
    device: Any,
) -> Any:
    """A fused function is traced once, on the whole arrays' shapes, and that graph is cut up."""
    _refuse_out(trace.name, out)

    arguments, keywords = map_leaves(partial(lazy_argument, trace), (arguments, keywords))
    recording = record(trace, function, *arguments, **keywords)
    return recording.present(Translation(recording, blocks.Place.of(device)).results())
