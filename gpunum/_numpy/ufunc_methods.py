"""Calls of ufuncs with keywords, and their methods. Each rule takes the ufunc first."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
from numpy.typing import ArrayLike

from gpunum._core import Value
from gpunum._ir.nodes import DType
from gpunum._numpy import ufuncs, views, writes
from gpunum._numpy.arguments import Out
from gpunum._numpy.registry import RULES, Rule, rule, rule_for
from gpunum._numpy.ufuncs import cast
from gpunum._trace.context import lift, unsupported

_REDUCTIONS = {
    np.add: "sum",
    np.multiply: "prod",
    np.minimum: "min",
    np.maximum: "max",
    np.fmin: "nanmin",
    np.fmax: "nanmax",
    np.logical_and: "all",
    np.logical_or: "any",
}


@lru_cache(maxsize=1024)
def rule_of(ufunc: np.ufunc, method: str) -> Rule:
    if method == "__call__" and ufunc.signature:
        return rule_for(ufunc)
    name = Rule(ufunc).name + f".{method}" * (method != "__call__")
    general = RULES.get(f"ufunc.{method}", Rule(name))
    return replace(general, key=name, record=general.record and partial(general.record, ufunc))


@rule("ufunc.__call__", out="ufunc")
def _call(
    ufunc: np.ufunc,
    *inputs: ArrayLike,
    out: Out | None = None,
    dtype: DType | None = None,
    where: object = True,
) -> object:
    if where is True:
        return ufuncs.apply(ufunc, *inputs, dtype=dtype)
    if ufunc.nout > 1 or not writes.is_mask(mask := lift(where)):
        raise unsupported("where= with two results, or with a mask whose dtype is not bool")
    if ufunc is np.power and np.ndim(inputs[1]) and lift(inputs[1]).dtype.kind == "i":
        inputs = (inputs[0], ufuncs.where(mask, inputs[1], 0))
    result = ufuncs.apply(ufunc, *inputs, dtype=dtype)
    if out is None:
        return ufuncs.where(mask, result, cast(0, result.dtype))
    views.check_cast(result.dtype, out.dtype)
    return ufuncs.where(mask, cast(result, out.dtype), out)


@rule("ufunc.outer", out="ufunc")
def _outer(ufunc: np.ufunc, a: Value, b: Value, out: Out | None = None, **more: object) -> object:
    a = views.reshape(a, a.shape + (1,) * b.ndim)
    return rule_of(ufunc, "__call__").result((a, b), {"out": out, **more})


@rule("ufunc.reduce", is_untraced=True)
def _reduce(ufunc: np.ufunc, array: object, axis: object = 0, **more: object) -> object:
    if ufunc not in _REDUCTIONS:
        raise unsupported(rule_of(ufunc, "reduce").name)
    return rule_for(getattr(np, _REDUCTIONS[ufunc])).result((array, axis), more)
