"""The rules for the functions that a compiled loop writes out, and what they take their arguments
with. One that raises `Uncompiled` leaves the call to calls.py, if the function has no effect."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gpunum._core import C
from gpunum._loops import (
    arrays,
    calls,
    ufuncs,
)
from gpunum._loops.values import (
    DTYPES,
    NONE,
    Array,
    Constant,
    Elements,
    Number,
    Place,
    Tuple,
    Uncompiled,
    Value,
    described,
    whole,
)

if TYPE_CHECKING:
    from gpunum._ir.nodes import DType
    from gpunum._loops.expressions import Expressions

Rule = Callable[..., Value]
R = TypeVar("R", bound=Rule)
RULES: dict[object, Rule] = {}
ZERO, ONE = whole(0), whole(1)
_signature = lru_cache(maxsize=None)(inspect.signature)


def rule(*functions: object) -> Callable[[R], R]:
    def register(given: R) -> R:
        RULES.update(dict.fromkeys(functions, given))
        return given

    return register


def number_in(value: Value) -> Number:
    if not isinstance(value, Number):
        raise Uncompiled(f"{described(value)} in place of a number")
    return value


def elements_in(at: Expressions, value: Value) -> Elements:
    made = ufuncs.operand_of(at.code, at.sequences.as_tuple(value))
    if isinstance(made, Number):
        raise Uncompiled("a number in place of an array")
    return made


def array_in(at: Expressions, value: Value) -> Array:
    return arrays.stored(at.code, elements_in(at, value))


def literal(value: Value) -> Any:
    """An option, which must be a literal."""
    if isinstance(value, Tuple):
        return tuple(map(literal, value.items))
    if isinstance(value, Constant) or (isinstance(value, Number) and value.constant is not None):
        return value.object if isinstance(value, Constant) else value.constant
    raise Uncompiled("an option that is no literal")


def dtype_in(value: Value, default: DType | None) -> Any:
    try:
        dtype = default if value == NONE else np.dtype(literal(value))
    except TypeError:
        raise Uncompiled("such a dtype") from None
    if dtype is not None and (dtype.type not in DTYPES or not dtype.isnative or dtype.metadata):
        raise Uncompiled(f"the dtype {dtype}")
    return dtype


def axes_in(value: Value, rank: int) -> list[int]:
    given = literal(value)
    axes = range(rank) if given is None else given if type(given) is tuple else (given,)
    is_valid = all(type(axis) is int and -rank <= axis < rank for axis in axes)
    if not is_valid or not 0 < len(axes) == len({axis % rank for axis in axes}):
        raise Uncompiled("such axes")
    return [axis % rank for axis in axes]


def written_out(at: Expressions, function: Callable[..., Any], *arguments: Value) -> Value:
    return at.call(at.places.first(Place(C.GNLP_CONSTANT, None, Constant(function))), arguments, {})


def _ufunc(ufunc: np.ufunc, at: Expressions, *given: Value, out: Value = NONE) -> Value:
    if len(given) == ufunc.nin + 1 and out == NONE:
        given, out = given[:-1], given[-1]
    made = ufuncs.apply(at.code, ufunc, *map(at.sequences.as_tuple, given))
    return made if out == NONE else ufuncs.write_result(at.code, out, made)


def by_rule(
    found: Rule,
    at: Expressions,
    name: str,
    arguments: Sequence[Value],
    keywords: Mapping[str, Value],
) -> Value:
    try:
        (inspect.signature if isinstance(found, partial) else _signature)(found).bind(
            at, *arguments, **keywords
        )
    except TypeError:
        raise Uncompiled(f"this call of {name}") from None
    return found(at, *arguments, **keywords)


def call(
    at: Expressions, function: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    name = str(getattr(function, "__name__", type(function).__name__))
    found = RULES.get(function) if isinstance(function, Hashable) else None
    found = partial(_ufunc, function) if not found and type(function) is np.ufunc else found
    if not found and not calls.is_pure(function):
        raise Uncompiled(f"a call of {name}")

    def with_types(*given: Value) -> Value:
        own, named = (
            given[: len(arguments)],
            dict(zip(keywords, given[len(arguments) :], strict=True)),
        )
        if found:
            try:
                return by_rule(found, at, name, own, named)
            except Uncompiled:
                if not calls.is_pure(function):
                    raise
        return calls.call(at.code, function, [*map(at.sequences.as_tuple, own)], named)

    if function in (min, max) and len(arguments) > 1 and not keywords:  # it takes them in pairs
        return RULES[function](at, *arguments)
    made: Value = at.code.each(with_types, *arguments, *keywords.values())
    return made
