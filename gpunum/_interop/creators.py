"""What converted code calls in place of the functions that no protocol of NumPy's sees."""

from __future__ import annotations

import types
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpunum._core import hooks
from gpunum._interop.handover import hand_over
from gpunum._numpy import creation, joins
from gpunum._numpy.arguments import as_shape
from gpunum._numpy.registry import RULES, Rule
from gpunum._trace.containers import can_stand_for
from gpunum._trace.context import current
from gpunum._trace.errors import Unsupported

Function = Callable[..., object]
_HIDDEN = {each.name: each for each in RULES.values() if each.is_hidden}
_SUBSCRIPT_OF_GRIDS = type(np.mgrid).__getitem__


def _create(rule: Rule, original: Function, /, *arguments: object, **keywords: object) -> object:
    trace = current()
    if not trace.is_direct and trace.step(0, 1):
        try:
            return rule.result(arguments, keywords)
        except Unsupported:
            pass
    return hand_over(trace, rule.name, original, arguments, keywords, ())


def _grid(grid: Any, key: object) -> object:
    return _create(RULES["np.ogrid" if grid.sparse else "np.mgrid"], grid.__getitem__, key)


def creator_for(callee: Any) -> Function | None:
    if callee is _SUBSCRIPT_OF_GRIDS:
        return _grid
    is_routine = isinstance(
        callee, types.FunctionType | types.BuiltinFunctionType | type(np.sum) | type
    )
    rule = _HIDDEN.get(Rule(callee).name) if is_routine else None
    is_it = rule and (rule.key is callee or isinstance(rule.key, str))
    return partial(_create, rule, callee) if rule and is_it else None


def from_function(function: Function, shape: Any, *, dtype: DTypeLike = float, **more: Any) -> Any:
    trace = hooks.converted()
    if trace is None or trace.is_direct or not can_stand_for(np.empty(0, dtype)):
        grids: Any = np.indices(shape, dtype)
    else:
        grids = joins.meshgrid(*creation.lines(as_shape(shape), np.dtype(dtype)), indexing="ij")
    more.pop("like", None)
    return hooks.call(function)(*grids, **more)
