"""What the user's code is given in place of the functions that no protocol of NumPy's sees, as
reach.py describes. Outside a fused function each acts as the original."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpunum._interop.handover import hand_over
from gpunum._numpy import creation, joins
from gpunum._numpy.arguments import Arguments, Keywords, as_shape
from gpunum._numpy.registry import RULES, Rule
from gpunum._trace.containers import can_stand_for, holds_value, is_traceable
from gpunum._trace.context import recording
from gpunum._trace.errors import Unsupported

Function = Callable[..., object]


def _stand_in(name: str, original: Function, record: Callable[..., object]) -> Function:
    def create(*arguments: object, **keywords: object) -> object:
        trace = recording()
        if trace is None:
            return original(*arguments, **keywords)
        if not trace.is_direct and trace.step(0, 1):
            try:
                return record(arguments, keywords)
            except Unsupported:
                return hand_over(trace, f"np.{name}", original, arguments, keywords, ())
        made = original(*arguments, **keywords)
        is_large = type(made) is np.ndarray and made.size > creation.FEW and can_stand_for(made)
        return creation.adopt(made) if is_large and "array" not in name else made

    return functools.update_wrapper(create, original, updated=())


def _like(function: Function, arguments: Arguments, keywords: Keywords) -> object:
    """NumPy's protocol sees it once the prototype is a value, which needs only its layout."""
    if arguments and type(a := arguments[0]) is np.ndarray and is_traceable(a):
        arguments = creation.full(a.shape, 0, a.dtype, "CF"[a.flags.fnc]), *arguments[1:]
    return function(*arguments, **keywords)


def _fromfunction(function: Function, shape: Any, *, dtype: DTypeLike = float, **more: Any) -> Any:
    if recording() is None or not can_stand_for(np.empty(0, dtype)):
        return np.fromfunction(function, shape, dtype=dtype, **more)
    lines = creation.lines(as_shape(shape), np.dtype(dtype))
    return function(*joins.meshgrid(*lines, indexing="ij"), **more)


class _Grid:
    def __init__(self, name: str) -> None:
        self._make = _stand_in(name, getattr(np, name).__getitem__, RULES[f"np.{name}"].result)

    def __getitem__(self, key: object) -> object:
        return self._make(key)


_HIDDEN = {each.name: each for each in RULES.values() if each.is_hidden or each.key is np.meshgrid}
CREATORS: dict[str, object] = {
    **{
        name: _stand_in(name, function, functools.partial(_like, function))
        for name in ("zeros_like", "empty_like", "ones_like", "full_like")
        for function in [getattr(np, name)]
    },
    **{
        name[3:]: _stand_in(name[3:], each.key, each.result)
        for name, each in _HIDDEN.items()
        if callable(each.key) and name.count(".") == 1
    },
    "fromfunction": _fromfunction,
    "mgrid": _Grid("mgrid"),
    "ogrid": _Grid("ogrid"),
}
NDARRAY = CREATORS.pop("ndarray")  # for code that only calls the class, and never tests for it
NAMES_ELSEWHERE = {name.rpartition(".")[2] for name in _HIDDEN if name.count(".") > 1}


@functools.cache
def _elsewhere(original: Function, name: str) -> Function:
    def record(arguments: Arguments, keywords: Keywords) -> object:
        if name.startswith("np.") or holds_value((arguments, keywords)):
            return _HIDDEN[name].result(arguments, keywords)
        return original(*arguments, **keywords)

    return _stand_in(original.__name__, original, record)


def stand_in_for(thing: object) -> Function | None:
    """For a function of a module other than `np` itself."""
    if not isinstance(thing, types.FunctionType) or thing.__name__ not in NAMES_ELSEWHERE:
        return None
    name = Rule(thing).name
    return _elsewhere(thing, name) if name in _HIDDEN else None
