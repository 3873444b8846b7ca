"""Arrays with a meaning of their own: pandas' and xarray's labels, units, and np.matrix.

A trace sees only their numbers. That is right where the labels line up and nothing but element-wise
arithmetic is done. Anywhere else only the plain function knows the answer.
"""

from __future__ import annotations

import sys
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._ir.decode import decode
from gpunum._ir.nodes import Elementwise, Input, Result, Scalar, View
from gpunum._plain import extra_of

if TYPE_CHECKING:
    from gpunum._ir.nodes import Node

_DIFFERENT_IN_PANDAS = {"floor_divide", "remainder"}  # of integers by zero


def has_own_meaning(thing: Any) -> bool:
    """A masked array has none in this sense: it is not traced at all, and so keeps its mask."""
    kind = type(thing)
    if extra := extra_of(thing):
        return extra.kind != "mask" and not _core.any_dask(thing)
    own = getattr(kind, "__array_ufunc__", None) not in (None, np.ndarray.__array_ufunc__)
    follows_numpy = issubclass(kind, _core.Array) or hasattr(kind, "__cuda_array_interface__")
    return issubclass(kind, np.matrix) or (own and not follows_numpy and not _core.any_dask(thing))


def as_array(thing: Any) -> Any:
    """`_core.as_array`, which also takes the numbers of an array with a meaning of its own."""
    if extra_of(thing) and has_own_meaning(thing):
        thing = _core.to_host(thing).view(np.ndarray)
    return _core.as_array(thing)


def _axes_of(array: Any) -> dict[Any, Any] | None:
    """For each axis, its labels or None; or None if what it has are not only labels."""
    library = None if extra_of(array) else type(array).__module__.partition(".")[0]
    if library == "pandas" and hasattr(array, "axes"):
        return dict(enumerate(array.axes))
    if library == "xarray" and hasattr(array, "indexes"):
        return {name: array.indexes.get(name) for name in array.dims}
    return None


def _are_alike(first: Any, second: Any) -> bool:
    a, b = _axes_of(first), _axes_of(second)
    if a is None or b is None or first.shape != second.shape or list(a) != list(b):
        return False
    return all(
        a[axis] is b[axis] or (a[axis] is not None and a[axis].equals(b[axis])) for axis in a
    )


def _is_elementwise(node: Node, nodes: list[Node], arrays: list[Any]) -> bool:
    op = node.op
    if isinstance(op, Input):
        array = arrays[op.array]
        strides = tuple(step * (n != 1) for n, step in zip(array.shape, array.strides, strict=True))
        return (node.shape, op.offset, op.strides) == (array.shape, 0, strides)
    if isinstance(op, View):
        return isinstance(nodes[node.operands[0]].op, Scalar)
    if isinstance(op, Elementwise):
        return op.name not in _DIFFERENT_IN_PANDAS
    return isinstance(op, Scalar | Result)


def labelled_in(trace: _core.Trace) -> list[Any]:
    return trace.captured.labelled if trace.captured else []


def matter(trace: _core.Trace, results: tuple[Any, ...]) -> bool:
    labelled = labelled_in(trace)
    if not labelled or not all(_are_alike(labelled[0], each) for each in labelled):
        return bool(labelled)
    nodes = decode(*trace.key(results)[:2])
    return not all(_is_elementwise(node, nodes, trace.arrays) for node in nodes)


def depth_of_caller() -> int:
    """The `stacklevel` of the first frame that is not gpunum's."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and _core.is_our_frame(frame):
        frame, level = frame.f_back, level + 1
    return level


def warn_of_dropping(name: str, labelled: list[Any], stacklevel: int) -> None:
    kinds = ", ".join(sorted({type(each).__name__ for each in labelled}))
    warnings.warn(
        f"{name} took only the numbers of a {kinds}, and dropped its labels, units or operators. "
        "If that is what you mean, pass np.asarray of it.",
        stacklevel=stacklevel + 1,
    )


def warn_of_units(trace: _core.Trace, stacklevel: int) -> None:
    """For a trace that has no plain function to turn to. Next to an ndarray, labels are ignored."""
    if with_units := [each for each in labelled_in(trace) if _axes_of(each) is None]:
        warn_of_dropping(trace.name, with_units, stacklevel + 1)
