"""What a rule may be given. Each annotation of a rule names a kind, to which the user's argument is
converted. One that is not of that kind is Unsupported, so the rule need not check it."""

from __future__ import annotations

import inspect
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, Protocol, SupportsFloat, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from gpunum._core import Array, DeviceStorage, Value
from gpunum._ir.index_maps import MAX_RANK, Shape
from gpunum._trace.context import asked_for, can_hand_over, lift, unsupported
from gpunum._trace.errors import Unsupported, ask

ArrayT = TypeVar("ArrayT", bound=Array)
Operand = Value | complex  # a Python number has no dtype, and takes that of the other operands
Axis = int
Axes = Axis | tuple[Axis, ...]
AxisList = Axis | Sequence[Axis]
Order = str
Out = Array | NDArray[Any]  # it stays as it is, and must be an array already
Arguments = Sequence[Any]
Keywords = Mapping[str, Any]
Kind = Callable[[Any], object]


class _OnValues(Protocol):
    def __getattr__(self, name: str) -> Callable[..., Value]: ...


xp = cast("_OnValues", np)
"""NumPy, for a call that is given a value. Its own stubs cannot know that it then gives one."""

# NumPy's default for many parameters, which code that passes its own arguments on gives explicitly.
_NO_VALUE = inspect.signature(np.sum).parameters["keepdims"].default


def weak_or_lifted(thing: object) -> Operand:
    if type(thing) is float or type(thing) is int or type(thing) is complex:
        return thing
    return lift(thing)


def as_array(thing: object) -> Array:
    return thing if isinstance(thing, DeviceStorage) else lift(thing)


def _as_int(given: Any) -> int:
    return given if type(given) is int else ask(operator.index, given)


def _as_axis(given: object) -> int:
    if type(given) is not int and isinstance(given, bool):  # NumPy's functions differ on that
        raise Unsupported("an axis or a length must be an integer, not a bool")
    return given if type(given) is int else _as_int(given)


def _as_flag(given: object) -> bool:
    """Some of NumPy's functions take the truth of anything. It decides, if it can be asked."""
    if not isinstance(given, (int, np.bool_)) and can_hand_over():
        raise unsupported(f"a flag of type {given.__class__.__name__}")
    return bool(given)


def as_shape(given: Any) -> Shape:
    if type(given) is int:
        return (given,)
    is_several = isinstance(given, (tuple, list, range)) or getattr(given, "ndim", 0) > 0
    shape = tuple(map(_as_axis, given)) if is_several else (_as_axis(given),)
    if len(shape) > MAX_RANK:
        raise ValueError(f"an array can have {MAX_RANK} dimensions at most")
    return shape


def _of_types(kind: Kind, *types: type) -> Kind:
    def convert(given: object) -> object:
        if not isinstance(given, types):
            raise unsupported(f"an argument of type {given.__class__.__name__} in this place")
        return kind(given)

    return convert


def _as_given(given: object) -> object:
    return given


def _as_out(given: object) -> object:
    if not hasattr(given, "__dlpack__") and not hasattr(given, "__cuda_array_interface__"):
        raise Unsupported(f"expected an array, not {type(given).__name__}")
    return given


_SEQUENCES = (list, tuple, np.ndarray, Sequence)  # values pass for ndarrays
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["object", "Any", "ArrayLike", "DTypeLike", "Step"], _as_given),
    **dict.fromkeys(["Array", "ArrayT"], as_array),
    "Value": lift,
    "Sequence[Value]": _of_types(lambda x: [*map(lift, x)], *_SEQUENCES),
    "Operand": weak_or_lifted,
    "Sequence[Operand]": _of_types(lambda x: [*map(weak_or_lifted, x)], *_SEQUENCES),
    "Out": _as_out,
    "DType": asked_for,
    "Shape": as_shape,
    "Axis": _as_axis,
    "Axes": lambda x: tuple(map(_as_axis, x)) if isinstance(x, tuple) else _as_axis(x),
    "AxisList": lambda x: tuple(map(_as_int, x)) if np.iterable(x) else _as_int(x),
    "int": _as_int,
    "float": _of_types(partial(ask, float), int, float, SupportsFloat),
    "bool": _as_flag,
    "str": _of_types(str, str),
    "Order": _of_types(str.upper, str),
}
_READY: dict[str, type] = dict.fromkeys(["Axis", "Axes", "AxisList", "int", "float"], int)
_READY["bool"] = bool
"""The types that need no converting, which saves a call for the usual argument."""


def _kind_of(parameter: inspect.Parameter) -> Kind:
    name, default = parameter.annotation.removesuffix(" | None"), parameter.default
    kind, takes_none = _KINDS[name], name != parameter.annotation
    if default is parameter.empty and not takes_none:
        return kind
    ready = {_READY.get(name), type(None) if takes_none else None}
    return lambda x: x if type(x) in ready else default if x is _NO_VALUE else kind(x)


def _parameters_of(function: object) -> list[inspect.Parameter] | None:
    try:
        return list(inspect.signature(function).parameters.values()) if callable(function) else None
    except ValueError:  # older releases of NumPy do not describe what is written in C
        return None


class Signature:
    """A rule's, which is the part of NumPy's that it supports. A keyword-only parameter is taken
    where NumPy's function has it, and by position if that takes it so."""

    def __init__(self, name: str, record: Callable[..., object], numpys: object = None) -> None:
        own = list(inspect.signature(record).parameters.values())
        self._name, self._record, self._further = name, record, ["out"]
        self.places = sum(x.kind <= x.POSITIONAL_OR_KEYWORD for x in own)
        if any(x.kind == x.VAR_POSITIONAL for x in own):
            self.places = sys.maxsize
        if theirs := _parameters_of(numpys):
            names = [x.name for x in theirs if x.kind <= x.POSITIONAL_OR_KEYWORD]
            self._further = names[self.places :]
            if theirs[-1].kind != theirs[-1].VAR_KEYWORD:
                known = {each.name for each in theirs}
                own = [x for x in own if x.kind != x.KEYWORD_ONLY or x.name in known]
        self._own = inspect.Signature(own)
        self.kinds = {each.name: _kind_of(each) for each in own}
        self._kinds_for = lru_cache(maxsize=64)(self._bind)

    def named(self, arguments: Arguments, keywords: Keywords) -> tuple[Arguments, Keywords]:
        """The same call, with keywords for what the rule does not take by position."""
        if len(arguments) <= self.places:
            return arguments, keywords
        further = dict(zip(self._further, arguments[self.places :], strict=False))
        if self.places + len(further) < len(arguments) or further.keys() & keywords.keys():
            return arguments, keywords
        return arguments[: self.places], {**further, **keywords}

    def _bind(self, count: int, *names: str) -> tuple[list[Kind], dict[str, Kind]]:
        try:
            self._own.bind(*range(count), **dict.fromkeys(names))
        except TypeError as mismatch:
            raise unsupported(f"this form of {self._name} (it {mismatch})") from None
        own = [self.kinds[x.name] for x in self._own.parameters.values() if x.kind < x.KEYWORD_ONLY]
        by_name = {name: self.kinds.get(name, _as_given) for name in names}
        return (own + own[-1:] * count)[:count], by_name

    def call(self, arguments: Arguments, keywords: Keywords, **more: object) -> Any:
        """The rule, with the arguments converted. `more` is given to it as it is."""
        if len(arguments) > self.places:
            arguments, keywords = self.named(arguments, keywords)
        if not keywords and not more:
            return self._record(*map(operator.call, self._kinds_for(len(arguments))[0], arguments))
        kinds, by_name = self._kinds_for(len(arguments), *keywords)
        for name, each in keywords.items():
            more[name] = by_name[name](each)
        return self._record(*map(operator.call, kinds, arguments), **more)
