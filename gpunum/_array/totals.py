"""Sends a reduction to C or, if it has `where=` or `initial=`, to a trace. That is slow to import,
and so waits until it is used."""

from __future__ import annotations

from typing import Any

from gpunum._core import reduce


def total(
    name: str,
    a: Any,
    axis: Any,
    dtype: Any,
    out: Any,
    keepdims: bool,
    initial: Any,
    where: Any,
    device: Any,
) -> Any:
    if where is True and initial is None:
        return reduce(name, a, axis, dtype, out, keepdims, 0, device)
    from gpunum._array.composite import reduce_where

    return reduce_where(name, a, (axis, dtype, keepdims, 0), where, initial, out, device)


def spread(
    name: str,
    a: Any,
    axis: Any,
    dtype: Any,
    out: Any,
    keepdims: bool,
    ddof: float,
    correction: Any,
    where: Any,
    device: Any,
) -> Any:
    if correction is not None and ddof != 0:
        raise ValueError("ddof and correction can't be provided simultaneously.")
    ddof = ddof if correction is None else correction
    if where is True:
        return reduce(name, a, axis, dtype, out, keepdims, ddof, device)
    from gpunum._array.composite import reduce_where

    return reduce_where(name, a, (axis, dtype, keepdims, ddof), where, None, out, device)
