"""The rules for Python's own functions, and for the math module."""

from __future__ import annotations

import itertools
import math
import sys
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gpunum._loops import (
    composites,
    numbers,
    sequences,
    ufuncs,
)
from gpunum._loops.rules import (
    ONE,
    RULES,
    ZERO,
    array_in,
    number_in,
    rule,
    written_out,
)
from gpunum._loops.values import (
    NONE,
    Constant,
    Items,
    Slice,
    Tuple,
    Uncompiled,
    Value,
    described,
    whole,
)

if TYPE_CHECKING:
    from gpunum._loops.expressions import Expressions

_OF_THE_C_LIBRARY = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
_OF_THE_C_LIBRARY += " exp expm1 log log2 log10 log1p erf erfc"


RULES[abs] = lambda at, x, /: ufuncs.unary(at.code, "abs", x)
RULES[int] = lambda at, x, /: numbers.as_int(at.code, number_in(x))
RULES[float] = lambda at, x, /: (
    numbers.constant(float(x.object))
    if x in map(Constant, ("inf", "-inf", "nan"))
    else numbers.as_float(at.code, x)
)
RULES[bool] = lambda at, x, /: at.truth_of(x)
RULES[range] = lambda at, *given: sequences.of_range(at.code, *given)
RULES[slice] = lambda at, start, stop, step=NONE, /: Slice(start, stop, step)
RULES[pow] = lambda at, a, b, /: ufuncs.binary(at.code, "pow", a, b)
RULES[enumerate] = lambda at, iterable, start=ZERO: at.sequences.enumerate(iterable, start)
RULES[zip] = lambda at, *given, strict=NONE: at.sequences.zip(*given, strict=strict)
RULES[reversed] = lambda at, sequence, /: at.sequences.reversed(sequence)
RULES[itertools.product] = lambda at, *given, repeat=ONE: at.sequences.product(
    *given, repeat=repeat
)
RULES[np.ndenumerate] = lambda at, arr: at.sequences.ndenumerate(array_in(at, arr))
RULES[np.ndindex] = lambda at, *given: at.sequences.ndindex(*given)


@rule(len)
def _len(at: Expressions, value: Value, /) -> Value:
    if isinstance(value, Items) and not value.is_range:
        raise Uncompiled("the length of an iterator")
    return at.sequences.length_of(value)


@rule(complex)
def _complex(at: Expressions, real: Value, imag: Value, /) -> Value:
    return numbers.pair(
        at.code, complex, *(numbers.as_float(at.code, x).text for x in (real, imag))
    )


@rule(divmod)
def _divmod(at: Expressions, a: Value, b: Value, /) -> Value:
    return Tuple(
        tuple(ufuncs.binary(at.code, x, number_in(a), number_in(b)) for x in ("floordiv", "mod"))
    )


def _extreme(comparison: str, at: Expressions, *given: Value) -> Value:
    """The first of those that are equal, with its own type."""
    if len(given) == 1 and isinstance(given[0], Tuple):
        given = given[0].items
    elif len(given) == 1:
        return written_out(
            at, composites.least if comparison == "lt" else composites.greatest, given[0]
        )
    if not given:
        raise Uncompiled("the least or greatest of nothing")

    def better(best: Value, other: Value) -> Value:
        a, b = number_in(best), number_in(other)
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


RULES[min], RULES[max] = partial(_extreme, "lt"), partial(_extreme, "gt")


def check_sum(total: Value) -> Value:
    """Newer Pythons add their own floats with compensation."""
    if sys.version_info >= (3, 12) and getattr(total, "kind", None) in (float, complex):
        raise Uncompiled("a sum of Python's floats")
    return total


@rule(sum)
def _sum(at: Expressions, items: Value, /) -> Value:
    made: Value = at.code.each(check_sum, written_out(at, composites.builtin_sum, items, whole(0)))
    return made


def _rounding(name: str, at: Expressions, value: Value, /) -> Value:
    number = number_in(value)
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


RULES[round] = partial(_rounding, "rint")
for _name in ("floor", "ceil", "trunc"):
    RULES[getattr(math, _name)] = partial(_rounding, _name)
for _name in f"{_OF_THE_C_LIBRARY} atan2 pow fmod sqrt fabs copysign isnan isinf isfinite".split():
    RULES[getattr(math, _name)] = partial(_of_math, _name)
