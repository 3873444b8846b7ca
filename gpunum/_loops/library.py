"""The functions of Python's and NumPy's that a compiled loop knows. A rule that raises `Uncompiled`
leaves the call to gpunum/_loops/calls.py, if the function has no effect."""

from __future__ import annotations

import inspect
import itertools
import math
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gpunum._core import C
from gpunum._loops import (
    arrays,
    calls,
    composites,
    indexing,
    numbers,
    reductions,
    sequences,
    ufuncs,
)
from gpunum._loops.values import (
    DTYPES,
    NONE,
    Array,
    Constant,
    Elements,
    Items,
    Number,
    Operand,
    Place,
    Slice,
    Tuple,
    Uncompiled,
    Value,
    described,
    truth,
    whole,
)

if TYPE_CHECKING:
    from gpunum._ir.nodes import DType
    from gpunum._loops.expressions import Expressions

Rule = Callable[..., Value]
R = TypeVar("R", bound=Rule)
_RULES: dict[object, Rule] = {}
_OF_THE_C_LIBRARY = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
_OF_THE_C_LIBRARY += " exp expm1 log log2 log10 log1p erf erfc"
_ZERO, _ONE = whole(0), whole(1)
_signature = lru_cache(maxsize=None)(inspect.signature)


def _rule(*functions: object) -> Callable[[R], R]:
    def register(rule: R) -> R:
        _RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register


def _number(value: Value) -> Number:
    if not isinstance(value, Number):
        raise Uncompiled(f"{described(value)} in place of a number")
    return value


def _elements(at: Expressions, value: Value) -> Elements:
    made = ufuncs.operand_of(at.code, at.sequences.as_tuple(value))
    if isinstance(made, Number):
        raise Uncompiled("a number in place of an array")
    return made


def _array(at: Expressions, value: Value) -> Array:
    return arrays.stored(at.code, _elements(at, value))


def _known(value: Value) -> Any:
    """An option, which must be a literal."""
    if isinstance(value, Tuple):
        return tuple(map(_known, value.items))
    if isinstance(value, Constant) or (isinstance(value, Number) and value.constant is not None):
        return value.object if isinstance(value, Constant) else value.constant
    raise Uncompiled("an option that is no literal")


def _dtype(value: Value, default: DType | None) -> Any:
    try:
        dtype = default if value == NONE else np.dtype(_known(value))
    except TypeError:
        raise Uncompiled("such a dtype") from None
    if dtype is not None and (dtype.type not in DTYPES or not dtype.isnative or dtype.metadata):
        raise Uncompiled(f"the dtype {dtype}")
    return dtype


def _axes(value: Value, rank: int) -> list[int]:
    given = _known(value)
    axes = range(rank) if given is None else given if type(given) is tuple else (given,)
    is_valid = all(type(axis) is int and -rank <= axis < rank for axis in axes)
    if not is_valid or not 0 < len(axes) == len({axis % rank for axis in axes}):
        raise Uncompiled("such axes")
    return [axis % rank for axis in axes]


def _inline(at: Expressions, function: Callable[..., Any], *arguments: Value) -> Value:
    return at.call(at.places.first(Place(C.GNLP_CONSTANT, None, Constant(function))), arguments, {})


# Python's.

_RULES[abs] = lambda at, x, /: ufuncs.unary(at.code, "abs", x)
_RULES[int] = lambda at, x, /: numbers.as_int(at.code, _number(x))
_RULES[float] = lambda at, x, /: (
    numbers.constant(float(x.object))
    if x in map(Constant, ("inf", "-inf", "nan"))
    else numbers.as_float(at.code, x)
)
_RULES[bool] = lambda at, x, /: at.truth_of(x)
_RULES[range] = lambda at, *given: sequences.of_range(at.code, *given)
_RULES[slice] = lambda at, start, stop, step=NONE, /: Slice(start, stop, step)
_RULES[pow] = lambda at, a, b, /: ufuncs.binary(at.code, "pow", a, b)
_RULES[enumerate] = lambda at, iterable, start=_ZERO: at.sequences.enumerate(iterable, start)
_RULES[zip] = lambda at, *given, strict=NONE: at.sequences.zip(*given, strict=strict)
_RULES[reversed] = lambda at, sequence, /: at.sequences.reversed(sequence)
_RULES[itertools.product] = lambda at, *given, repeat=_ONE: at.sequences.product(
    *given, repeat=repeat
)
_RULES[np.ndindex] = lambda at, *given: at.sequences.ndindex(*given)


@_rule(len)
def _len(at: Expressions, value: Value, /) -> Value:
    if isinstance(value, Items) and not value.is_range:
        raise Uncompiled("the length of an iterator")
    return at.sequences.length_of(value)


@_rule(complex)
def _complex(at: Expressions, real: Value, imag: Value, /) -> Value:
    return numbers.pair(
        at.code, complex, *(numbers.as_float(at.code, x).text for x in (real, imag))
    )


@_rule(divmod)
def _divmod(at: Expressions, a: Value, b: Value, /) -> Value:
    return Tuple(
        tuple(ufuncs.binary(at.code, x, _number(a), _number(b)) for x in ("floordiv", "mod"))
    )


def _extreme(comparison: str, at: Expressions, *given: Value) -> Value:
    """The first of those that are equal, with its own type."""
    if len(given) == 1 and isinstance(given[0], Tuple):
        given = given[0].items
    elif len(given) == 1:
        return _inline(
            at, composites.least if comparison == "lt" else composites.greatest, given[0]
        )
    if not given:
        raise Uncompiled("the least or greatest of nothing")

    def better(best: Value, other: Value) -> Value:
        a, b = _number(best), _number(other)
        wins = at.truth_of(ufuncs.binary(at.code, comparison, b, a))
        if a.kind is b.kind:
            return numbers.make(
                at.code, a.kind, f"{wins.text} ? {b.text} : {a.text}", max(a.bound, b.bound)
            )
        return at.code.select(wins, lambda: b, lambda: a)

    best = given[0]
    for each in given[1:]:
        best = at.code.each(better, best, each)
    return best


_RULES[min], _RULES[max] = partial(_extreme, "lt"), partial(_extreme, "gt")


def check_sum(total: Value) -> Value:
    """Newer Pythons add their own floats with compensation."""
    if sys.version_info >= (3, 12) and getattr(total, "kind", None) in (float, complex):
        raise Uncompiled("a sum of Python's floats")
    return total


@_rule(sum)
def _sum(at: Expressions, items: Value, /) -> Value:
    made: Value = at.code.each(check_sum, _inline(at, composites.builtin_sum, items, whole(0)))
    return made


def _rounding(name: str, at: Expressions, value: Value, /) -> Value:
    number = _number(value)
    if number.kind in (int, bool):
        return numbers.as_int(at.code, number)
    if number.kind not in (float, np.float64):
        raise Uncompiled(f"{described(value)} that is rounded")
    return numbers.as_int(at.code, numbers.make(at.code, float, f"{name}({number.text})"))


def _of_math(name: str, at: Expressions, *given: Value) -> Value:
    code, floats = at.code, [numbers.as_float(at.code, each) for each in given]
    if len(floats) != 1 + (name in ("atan2", "pow", "copysign", "fmod")):
        raise Uncompiled(f"this call of {name}")
    if name in ("sqrt", "fabs", "copysign", "isnan", "isinf", "isfinite"):
        text = f"{name}({', '.join(each.text for each in floats)})"
    else:
        text = numbers.call_library(code, name, *floats)
    made = numbers.make(code, bool if name.startswith("is") else float, text)
    if made.kind is float:
        code.check(
            f"isfinite({made.text}) || isnan({floats[0].text})", f"math.{name} that is not finite"
        )
    return made


_RULES[round] = partial(_rounding, "rint")
for _name in ("floor", "ceil", "trunc"):
    _RULES[getattr(math, _name)] = partial(_rounding, _name)
for _name in f"{_OF_THE_C_LIBRARY} atan2 pow fmod sqrt fabs copysign isnan isinf isfinite".split():
    _RULES[getattr(math, _name)] = partial(_of_math, _name)


# NumPy's.


def _scalar(kind: type, at: Expressions, value: Value, /) -> Value:
    return ufuncs.cast(at.code, _number(value), DTYPES[kind])


_RULES.update({kind: partial(_scalar, kind) for kind in DTYPES if issubclass(kind, np.generic)})


def _reduction(
    name: str, at: Expressions, a: Value, axis: Value = NONE, *, keepdims: Value = NONE
) -> Value:
    source = _elements(at, a)
    axes = _axes(axis, len(source.shape))
    if ("arg" in name and isinstance(axis, Tuple)) or (name == "count_nonzero" and _COUNT_IS_INT):
        raise Uncompiled(f"this call of {name}")
    if keepdims != NONE and _known(keepdims):
        kept = Tuple(
            tuple(NONE if i in axes else Slice(NONE, NONE, NONE) for i in range(len(source.shape)))
        )
        made = reductions.reduce(at.code, name, source, axes)
        if isinstance(made, Array):
            return arrays.copy(at.code, indexing.get(at.code, made, kept))
        return arrays.copy(at.code, made, shape=(whole(1),) * len(axes))
    return reductions.reduce(at.code, name, source, axes)


_COUNT_IS_INT = not isinstance(np.count_nonzero(np.ones(1)), np.generic)
for _name in reductions.NAMES:
    _RULES[getattr(np, _name)] = partial(_reduction, _name)
_RULES[np.amin], _RULES[np.amax] = _RULES[np.min], _RULES[np.max]


def product(function: Callable[..., Any], at: Expressions, a: Value, b: Value, /) -> Value:
    first, second = _elements(at, a), _elements(at, b)
    return reductions.dot(
        at.code, first, second, lambda *both: calls.call(at.code, function, both, {})
    )


_RULES[np.dot], _RULES[np.matmul] = partial(product, np.dot), partial(product, np.matmul)


def _new(
    at: Expressions, shape: arrays.Shape, order: Sequence[int], dtype: DType, fill: Value
) -> Array:
    made = arrays.allocate(at.code, dtype, shape, order)
    if fill != NONE:
        arrays.assign(at.code, made, ufuncs.converted(at.code, _number(fill), dtype, wraps=False))
    return made


def _filled(fill: Value, at: Expressions, shape: Value, dtype: Value = NONE) -> Value:
    return _new(at, arrays.shape_from(at.code, shape), (), _dtype(dtype, DTYPES[float]), fill)


def _filled_like(fill: Value, at: Expressions, a: Value, /, dtype: Value = NONE) -> Value:
    like = _array(at, a)
    return _new(at, like.shape, like.order, _dtype(dtype, like.dtype), fill)


_FILLS: dict[str, Value] = {"empty": NONE, "zeros": _ZERO, "ones": _ONE}
for _name, _fill in _FILLS.items():
    _RULES[getattr(np, _name)] = partial(_filled, _fill)
    _RULES[getattr(np, f"{_name}_like")] = partial(_filled_like, _fill)


@_rule(np.full)
def _full(at: Expressions, shape: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    fill = _number(fill_value)
    return _new(at, arrays.shape_from(at.code, shape), (), _dtype(dtype, fill.dtype), fill)


@_rule(np.array, np.copy)
def _copy(at: Expressions, a: Value, /, *, dtype: Value = NONE) -> Value:
    if isinstance(a := at.sequences.as_tuple(a), Tuple):
        return ufuncs.from_items(at.code, a, _dtype(dtype, None))
    source = _elements(at, a)
    return arrays.copy(at.code, ufuncs.converted(at.code, source, _dtype(dtype, source.dtype)))


_RULES[np.array] = lambda at, a, /, dtype=NONE: _copy(at, a, dtype=dtype)
_RULES[np.ndarray.astype] = lambda at, a, /, dtype: _copy(at, a, dtype=dtype)
_RULES[np.ndarray.copy] = lambda at, a, /: arrays.copy(at.code, a, range(len(a.shape)))
_RULES[np.ndarray.fill] = lambda at, a, value, /: indexing.put(
    at.code, _array(at, a), Slice(NONE, NONE, NONE), _number(value)
)


@_rule(np.asarray)
def _asarray(at: Expressions, a: Value, /, dtype: Value = NONE) -> Value:
    return (
        a
        if isinstance(a, Elements) and _dtype(dtype, a.dtype) == a.dtype
        else _copy(at, a, dtype=dtype)
    )


@_rule(np.transpose)
def transpose(at: Expressions, a: Value, /, axes: Value = NONE) -> Value:
    array = _array(at, a)
    order = range(len(array.shape))[::-1] if axes == NONE else _axes(axes, len(array.shape))
    if len(order) != len(array.shape):
        raise Uncompiled("such axes")
    return arrays.transposed(at.code, array, order)


@_rule(np.flip)
def _flip(at: Expressions, m: Value, axis: Value = NONE) -> Value:
    array = _array(at, m)
    axes, rank = _axes(axis, len(array.shape)), len(array.shape)
    key = Tuple(tuple(Slice(NONE, NONE, whole(-1) if i in axes else NONE) for i in range(rank)))
    return indexing.get(at.code, array, key)


@_rule(np.reshape)
def _reshape(at: Expressions, a: Value, shape: Value, /) -> Value:
    code, array = at.code, _array(at, a)
    given = list(shape.items if isinstance(shape, Tuple) else (shape,))
    if free := [i for i, each in enumerate(given) if getattr(each, "constant", None) == -1]:
        rest = arrays.size_of(
            code, [arrays.length_from(code, x) for i, x in enumerate(given) if i != free[0]]
        )
        given[free[0]] = numbers.binary(code, "floordiv", arrays.size_of(code, array.shape), rest)
    return arrays.reshaped(code, array, arrays.shape_from(code, Tuple(tuple(given))))


_RULES[np.ndarray.reshape] = lambda at, a, *shape: _reshape(
    at, a, shape[0] if len(shape) == 1 else Tuple(shape)
)


@_rule(np.ndarray.flatten)
def _flatten(at: Expressions, a: Elements, /) -> Value:
    made, size = arrays.copy(at.code, a, range(len(a.shape))), arrays.size_of(at.code, a.shape)
    shape, strides = (arrays.length_from(at.code, size),), (whole(a.dtype.itemsize),)
    return Array(a.dtype, shape, (0,), strides, made.data, made.owner, made.view, made.origins)


_RULES[np.ravel] = lambda at, a, /: _reshape(at, a, whole(-1))


@_rule(np.nonzero)
def _nonzero(at: Expressions, a: Value, /) -> Value:
    return Tuple(tuple(indexing.nonzero(at.code, _elements(at, a))))


@_rule(np.where)
def _where(at: Expressions, condition: Value, *choices: Value) -> Value:
    if not choices:
        return _nonzero(at, condition)
    code, operands = at.code, [ufuncs.operand_of(at.code, each) for each in (condition, *choices)]
    if len(operands) != 3 or all(isinstance(each, Number) for each in operands):
        raise Uncompiled("this call of where")
    dtype = np.result_type(
        *(x() if isinstance(x, type) else x for x in map(ufuncs.promotable, operands[1:]))
    )

    def choose(test: Number, a: Number, b: Number) -> Number:
        return numbers.make(code, dtype.type, f"{test.text} != 0 ? {a.text} : {b.text}")

    return arrays.mapped(
        code, dtype, choose, operands[0], *(ufuncs.converted(code, x, dtype) for x in operands[1:])
    )


@_rule(np.round, np.around)
def _round(at: Expressions, a: Value, /) -> Value:
    if not isinstance(a, Operand) or a.dtype.kind != "f":
        raise Uncompiled("this call of round")
    return ufuncs.apply(at.code, np.rint, a)


@_rule(np.clip)
def _clip(at: Expressions, a: Value, low: Value, high: Value, /) -> Value:
    if not all(isinstance(each, Operand) for each in (a, low, high)):
        raise Uncompiled("this call of clip")
    return ufuncs.apply(at.code, np._core.umath.clip, ufuncs.strong(a), low, high)  # type: ignore[attr-defined, arg-type]


def part(name: str, at: Expressions, val: Value) -> Value:
    """The "real" or the "imag" one."""
    code = at.code
    if (
        isinstance(val, Operand)
        and val.dtype.kind != "c"
        and name == "real"
        and getattr(val, "kind", 0) is not bool
    ):
        return val
    if not isinstance(val, Number) or val.dtype.kind != "c":
        raise Uncompiled(f"the {name} part of {described(val)}")
    return numbers.make(code, type(val.kind().real), f"__{name}__ {val.text}")


_RULES[np.real], _RULES[np.imag] = partial(part, "real"), partial(part, "imag")


def _composite(
    function: Callable[..., Any], ranks: Sequence[int], kinds: str, at: Expressions, *given: Value
) -> Value:
    fits = all(isinstance(x, Elements) and x.dtype.kind in kinds for x in given) and len(
        given
    ) == len(ranks)
    if not fits or any(rank not in (0, len(x.shape)) for x, rank in zip(given, ranks, strict=True)):  # type: ignore[union-attr]
        raise Uncompiled(f"this call of {function.__name__}")
    return _inline(at, function, *given)


_RULES[np.outer] = partial(_composite, composites.outer, (1, 1), "biufc")
_RULES[np.linalg.norm] = partial(_composite, composites.norm, (0,), "f")
_RULES[np.cross] = partial(_composite, composites.cross, (1, 1), "iuf")
_RULES[np.diff] = partial(_composite, composites.diff, (0,), "iufc")


@_rule(np.searchsorted)
def _searchsorted(at: Expressions, a: Value, v: Value, side: Value = Constant("left")) -> Value:  # noqa: B008
    table, sought = _array(at, a), ufuncs.strong(_number(v))
    common = np.result_type(table.dtype, sought.dtype)
    if (
        len(table.shape) != 1
        or _known(side) not in ("left", "right")
        or common.kind == "c"
        or table.dtype == np.uint64
    ):
        raise Uncompiled("this call of searchsorted")
    sought = ufuncs.converted(at.code, sought, common)
    return _inline(at, composites.searchsorted, table, sought, truth(_known(side) == "right"))


def _ufunc(ufunc: np.ufunc, at: Expressions, *given: Value, out: Value = NONE) -> Value:
    if len(given) == ufunc.nin + 1 and out == NONE:
        given, out = given[:-1], given[-1]
    made = ufuncs.apply(at.code, ufunc, *map(at.sequences.as_tuple, given))
    return made if out == NONE else ufuncs.write_result(at.code, out, made)


def outer(ufunc: np.ufunc, at: Expressions, a: Value, b: Value, /) -> Value:
    first, second = _array(at, a), _elements(at, b)
    key = Tuple((*[Slice(NONE, NONE, NONE)] * len(first.shape), *[NONE] * len(second.shape)))
    return ufuncs.apply(at.code, ufunc, indexing.get(at.code, first, key), second)


def method(name: str) -> Callable[..., Any] | None:
    """Of an array."""
    own = getattr(np.ndarray, name, None)
    if own in _RULES:
        return own
    is_alike = own and name not in ("sort", "partition", "resize", "compress", "choose")
    function: Callable[..., Any] | None = getattr(np, name, None) if is_alike else None
    return function


def by_rule(
    rule: Rule,
    at: Expressions,
    name: str,
    arguments: Sequence[Value],
    keywords: Mapping[str, Value],
) -> Value:
    try:
        (inspect.signature if isinstance(rule, partial) else _signature)(rule).bind(
            at, *arguments, **keywords
        )
    except TypeError:
        raise Uncompiled(f"this call of {name}") from None
    return rule(at, *arguments, **keywords)


def call(
    at: Expressions, function: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    name = str(getattr(function, "__name__", type(function).__name__))
    rule = _RULES.get(function) if isinstance(function, Hashable) else None
    rule = partial(_ufunc, function) if not rule and type(function) is np.ufunc else rule
    if not rule and not calls.is_pure(function):
        raise Uncompiled(f"a call of {name}")

    def with_types(*given: Value) -> Value:
        own, named = (
            given[: len(arguments)],
            dict(zip(keywords, given[len(arguments) :], strict=True)),
        )
        if rule:
            try:
                return by_rule(rule, at, name, own, named)
            except Uncompiled:
                if not calls.is_pure(function):
                    raise
        return calls.call(at.code, function, [*map(at.sequences.as_tuple, own)], named)

    if function in (min, max) and len(arguments) > 1 and not keywords:  # it takes them in pairs
        return _RULES[function](at, *arguments)
    made: Value = at.code.each(with_types, *arguments, *keywords.values())
    return made
