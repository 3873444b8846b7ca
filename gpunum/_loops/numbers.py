"""Python's own numbers. What would raise, or leave 64 bits, refuses the round."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING

import numpy as np

from gpunum._codegen.c import c_type
from gpunum._loops.values import (
    DTYPES,
    SMALL,
    UNBOUNDED,
    Constant,
    Number,
    Uncompiled,
    Value,
    described,
    truth,
    whole,
)

if TYPE_CHECKING:
    from gpunum._loops.code import Code

EXACT = 1 << 53  # integers up to this are floats too
COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "and_": "&", "or_": "|", "xor": "^"}
_RANKS: list[type] = [bool, int, float, complex]
_OVERFLOW = "an integer of over 63 bits"
_BY_ZERO = "a division by zero"
_WIDEST_SHIFT = 62
_FEW_FACTORS = 8


def _literal(number: float) -> str:
    if math.isfinite(number):
        return f"({number.hex()})"
    name = "INFINITY" if math.isinf(number) else "NAN"
    return f"({'-' * (math.copysign(1, number) < 0)}GN_{name})"


def constant(given: object) -> Value:
    if type(given) is bool:
        return truth(given)
    if type(given) is int:
        return whole(given)
    if type(given) is float:
        return Number(float, _literal(given), constant=given)
    if type(given) is complex:
        parts = _literal(given.real), _literal(given.imag)
        return Number(complex, "gn_complex({}, {})".format(*parts), constant=given)
    return Constant(given)


def make(code: Code, kind: type, text: str, bound: int = UNBOUNDED) -> Number:
    return Number(kind, code.let(c_type(DTYPES[kind]), text), min(bound, UNBOUNDED))


def pair(code: Code, kind: type, real: str, imag: str) -> Number:
    part = "float" if kind is np.complex64 else "double"
    return make(code, kind, f"gn_complex(({part})({real}), ({part})({imag}))")


def parts(number: Number) -> tuple[str, str]:
    return f"gn_real({number.text})", f"gn_imag({number.text})"


def terms_of(number: Number) -> dict[str, int]:
    return number.terms or {number.text: 1}


def _sum_of(a: Number, b: Number, sign: int) -> dict[str, int]:
    first, second = terms_of(a), terms_of(b)
    all_of_them = {x: first.get(x, 0) + sign * second.get(x, 0) for x in {"": 0} | first | second}
    return {name: factor for name, factor in all_of_them.items() if factor or not name}


def difference(a: Number, b: Number) -> dict[str, int]:
    return _sum_of(a, b, -1)


def arithmetic(code: Code, name: str, a: Number, b: Number) -> Number:
    """The "add", "sub" or "mul" of two ints."""
    if a.constant is not None and b.constant is not None:
        return whole(getattr(operator, name)(a.constant, b.constant))
    if name == "mul" and b.constant is None:
        a, b = b, a
    if b.constant == (name == "mul"):
        return a
    bound = a.bound * b.bound if name == "mul" else a.bound + b.bound
    if a.counts and name != "mul" and b.bound <= SMALL:
        code.counters.add(a.counts)
        if code.hoisting and a.counts in code.hoisting.counters:
            return Number(
                int, code.load("long", f"{a.text} {_SIGNS[name]} {b.text}"), counts=a.counts
            )
    if bound >= UNBOUNDED:
        made = code.new("long")
        code.require(f"!gn_{name}_overflows({a.text}, {b.text}, &{made})", _OVERFLOW)
        return Number(int, made)
    made, terms = code.let("long", f"{a.text} {_SIGNS[name]} {b.text}"), None
    if name != "mul":
        terms = _sum_of(a, b, 1 if name == "add" else -1)
    elif b.constant is not None:
        terms = {each: factor * b.constant for each, factor in terms_of(a).items()}
    else:
        code.accesses.note_product(made, a, b)
    return Number(int, made, bound, terms)


def within(code: Code, number: Number, bound: int, construct: str) -> Number:
    """An int that is no larger than that."""
    if number.bound <= bound:
        return number
    code.check(f"{number.text} <= {bound}L && {number.text} >= -{bound}L", construct)
    return Number(int, number.text, bound)


def as_int(code: Code, number: Number) -> Number:
    """As `int` does it."""
    kind, size = number.dtype.kind, number.dtype.itemsize
    if number.kind is int:
        return number
    if number.constant is not None and kind == "b":
        return whole(int(number.constant))
    if kind == "c":
        raise Uncompiled("a complex number that is made an integer")
    if kind == "f" or (kind, size) == ("u", 8):
        limit = "0x1p63" if kind == "f" else f"{UNBOUNDED}UL"
        code.check(f"magnitude({number.text}) < {limit}", _OVERFLOW)
    return make(
        code, int, number.text, UNBOUNDED if kind == "f" else 1 if kind == "b" else 1 << 8 * size
    )


def as_float(code: Code, number: Value) -> Number:
    if not isinstance(number, Number) or number.dtype.kind == "c":
        raise Uncompiled(f"{described(number)} that is made a float")
    if number.constant is not None:
        return Number(float, _literal(float(number.constant)), constant=float(number.constant))
    return number if number.kind is float else make(code, float, number.text)


def as_index(code: Code, value: Value) -> Number:
    if not isinstance(value, Number) or (value.dtype.kind not in "iu" and value.kind is not bool):
        raise Uncompiled(f"{described(value)} as an index")
    return as_int(code, value)


def is_true(code: Code, number: Number) -> Number:
    if number.constant is not None:
        return truth(bool(number.constant))
    return (
        Number(bool, number.text)
        if number.dtype.kind == "b"
        else make(code, bool, f"{number.text} != 0")
    )


def _divide(code: Code, name: str, a: Number, b: Number) -> Number:
    divisor = b.constant or 0
    bound = a.bound if name == "floordiv" else b.bound
    if divisor > 0 and divisor.bit_count() == 1:
        tail = f">> {divisor.bit_length() - 1}" if name == "floordiv" else f"& {divisor - 1}L"
        return make(code, int, f"{a.text} {tail}", bound)
    code.check(f"{b.text} != 0", _BY_ZERO)
    if a.bound == UNBOUNDED and divisor <= 0:
        code.check(f"{a.text} != -INT64_MAX - 1", _OVERFLOW)
    rest, low = f"{a.text} % {b.text}", f"GN_ROUNDS_UP({a.text}, {b.text})"
    if name == "floordiv":
        return Number(int, code.load("long", f"{a.text} / {b.text} - {low}"), bound)
    # An index that wraps round is seldom far out, and a division takes long.
    slow = f"{rest} + ({low} ? {b.text} : 0)"
    is_near = f"{a.text} >= 0 && {a.text} < {b.text}"
    return Number(
        int, code.load("long", slow if divisor else f"{is_near} ? {a.text} : {slow}"), bound
    )


def _shift(code: Code, name: str, a: Number, b: Number) -> Number:
    if name == "rshift":
        code.check(f"{b.text} >= 0", "a negative shift")
        return make(
            code, int, f"{a.text} >> ((unsigned long){b.text} < 63 ? {b.text} : 63)", a.bound
        )
    if b.constant is not None and b.constant >= 0:
        return arithmetic(code, "mul", a, whole(1 << min(b.constant, 64)))
    code.check(f"(unsigned long){b.text} <= {_WIDEST_SHIFT}", _OVERFLOW)
    return arithmetic(code, "mul", a, make(code, int, f"1L << ({b.text} & 63)"))


def _whole_power(code: Code, a: Number, b: Number) -> Value:
    if a.constant is not None and b.constant in range(64):
        return whole(a.constant**b.constant)
    if b.constant is not None and 0 <= b.constant <= _FEW_FACTORS:
        product = whole(1)
        for _ in range(b.constant):
            product = arithmetic(code, "mul", product, a)
        return product

    def exact() -> Number:
        made = code.new("long")
        code.require(f"gn_whole_power({a.text}, {b.text}, &{made})", _OVERFLOW)
        return Number(int, made)

    def inexact() -> Number:
        return _on_floats(code, "pow", as_float(code, a), as_float(code, b))

    return code.select(compare(code, "ge", b, whole(0)), exact, inexact)


def _on_ints(code: Code, name: str, a: Number, b: Number) -> Value:
    if name in ("add", "sub", "mul"):
        return arithmetic(code, name, a, b)
    if name in ("floordiv", "mod"):
        is_known = a.constant is not None and b.constant
        return (
            whole(getattr(operator, name)(a.constant, b.constant))
            if is_known
            else _divide(code, name, a, b)
        )
    if name in ("lshift", "rshift"):
        return _shift(code, name, a, b)
    if name == "pow":
        return _whole_power(code, a, b)
    if name == "truediv":
        exact = (
            as_float(code, within(code, x, EXACT, "a quotient of long integers")) for x in (a, b)
        )
        return _on_floats(code, name, *exact)
    masks = [
        x.constant for x in (a, b) if name == "and_" and x.constant is not None and x.constant >= 0
    ]
    bound = min(masks, default=1 << max(a.bound, b.bound).bit_length())
    return make(code, int, f"{a.text} {_SIGNS[name]} {b.text}", bound)


def is_small_exponent(given: object) -> bool:
    """Whole or half."""
    return isinstance(given, int | float) and 0 < abs(given) <= 16 and 2 * given % 1 == 0


def power(code: Code, kind: type, a: Number, b: Number) -> Number:
    """Of two floats of that kind, as the C library has it."""
    if code.teams and (kind is np.float32 or b.constant == 2 or not is_small_exponent(b.constant)):
        return make(code, kind, f"gn_power({a.text}, {b.text})")
    if kind is np.float32:
        return make(code, kind, f"powf({a.text}, {b.text})")
    if is_small_exponent(b.constant):
        return make(code, kind, f"gn_small_power({a.text}, {int(2 * b.constant)})")
    return make(code, kind, f"pow({a.text}, {b.text})")


def _on_floats(code: Code, name: str, a: Number, b: Number) -> Number:
    if name == "pow":
        made = power(code, float, a, b)
        code.check(f"isfinite({made.text}) || !isfinite({a.text})", "a power that is not finite")
        return made
    if name == "truediv" and not b.constant:
        code.check(f"{b.text} != 0", _BY_ZERO)
    if name not in ("add", "sub", "mul", "truediv"):
        raise Uncompiled(f"the operator {name} on floats")
    return make(code, float, f"{a.text} {_SIGNS[name]} {b.text}")


def product(code: Code, kind: type, a: Number, b: Number) -> Number:
    """Of two complex numbers, with nothing fused."""
    (p, q), (r, s) = parts(a), parts(b)
    return pair(code, kind, f"{p} * {r} - {q} * {s}", f"{p} * {s} + {q} * {r}")


def _is_ordinary(*texts: str) -> str:
    return " && ".join(f"isfinite({each})" for each in texts)


def _quotient(code: Code, a: Number, b: Number) -> Number:
    """By Smith's method, as in Python."""
    (p, q), (r, s) = parts(a), parts(b)
    is_wide = code.let("_Bool", f"fabs({r}) >= fabs({s})")
    ratio = code.let("double", f"{is_wide} ? {s} / {r} : {r} / {s}")
    scale = code.let("double", f"{is_wide} ? {r} + {s} * {ratio} : {r} * {ratio} + {s}")
    real = f"({is_wide} ? {p} + {q} * {ratio} : {p} * {ratio} + {q}) / {scale}"
    imag = f"({is_wide} ? {q} - {p} * {ratio} : {q} * {ratio} - {p}) / {scale}"
    return pair(code, complex, real, imag)


_KEEPS_REALS_APART = math.copysign(1, (complex(0, -0.0) + 1.0).imag) < 0  # from Python 3.14 on


def _with_real(code: Code, name: str, a: Number, b: Number) -> Number:
    (p, q), (r, s) = (
        parts(x) if x.kind is complex else (as_float(code, x).text, "") for x in (a, b)
    )
    sign = _SIGNS[name]
    if name in ("add", "sub"):
        return pair(code, complex, f"{p} {sign} {r}", q or f"{sign}{s}")
    if name == "truediv" and s:
        raise Uncompiled("a real number that is divided by a complex one")
    return pair(code, complex, f"{p} {sign} {r}", f"{q or p} {sign} {s or r}")


def _on_complex(code: Code, name: str, a: Number, b: Number) -> Number:
    if name == "pow" and a.kind is complex and b.constant in range(1, _FEW_FACTORS + 1):
        made, factor = pair(code, complex, "1", "0"), a
        for bit in range(int(b.constant).bit_length()):
            made = product(code, complex, made, factor) if int(b.constant) >> bit & 1 else made
            factor = product(code, complex, factor, factor)
    elif name not in ("add", "sub", "mul", "truediv"):
        raise Uncompiled(f"the operator {name} on complex numbers")
    elif _KEEPS_REALS_APART and a.kind is not b.kind:
        made = _with_real(code, name, a, b)
    else:
        a, b = (x if x.kind is complex else pair(code, complex, x.text, "0") for x in (a, b))
        if name in ("add", "sub"):
            return make(code, complex, f"{a.text} {_SIGNS[name]} {b.text}")
        made = product(code, complex, a, b) if name == "mul" else _quotient(code, a, b)
    # Python's releases differ on infinities.
    code.check(_is_ordinary(*parts(made)), "a complex number that is not finite")
    return made


def compare(code: Code, name: str, a: Number, b: Number) -> Number:
    kinds = {a.kind, b.kind}
    if complex in kinds and name not in ("eq", "ne"):
        raise Uncompiled("an order of complex numbers")
    if a.constant is not None and b.constant is not None:
        return truth(getattr(operator, name)(a.constant, b.constant))
    if int in kinds and kinds & {float, complex}:
        within(code, a if a.kind is int else b, EXACT, "a comparison of a long integer and a float")
    return make(code, bool, f"{a.text} {COMPARISONS[name]} {b.text}")


def binary(code: Code, name: str, a: Number, b: Number) -> Value:
    """The name is that in the operator module."""
    kind = max(a.kind, b.kind, key=_RANKS.index)
    if name in COMPARISONS:
        return compare(code, name, a, b)
    if name == "matmul":
        raise Uncompiled("a matrix product of numbers")
    if kind is bool and name in ("and_", "or_", "xor"):
        return make(code, bool, f"{a.text} {_SIGNS[name]} {b.text}")
    if kind is complex:
        return _on_complex(code, name, a, b)
    if kind is float:
        return _on_floats(code, name, as_float(code, a), as_float(code, b))
    return _on_ints(code, name, as_int(code, a), as_int(code, b))


def call_library(code: Code, name: str, *arguments: Number, c_type: str = "double") -> str:
    declaration = f"{c_type} {name}({', '.join([c_type] * len(arguments))}) __attribute__((const));"
    code.prototypes[declaration] = None
    return f"{name}({', '.join(each.text for each in arguments)})"


def modulus(code: Code, kind: type, number: Number) -> Number:
    real, imag = (make(code, kind, each) for each in parts(number))
    name = "hypotf" if kind is np.float32 else "hypot"
    return make(code, kind, call_library(code, name, real, imag, c_type=c_type(DTYPES[kind])))


def unary(code: Code, name: str, a: Number) -> Value:
    if a.constant is not None and (name != "invert" or a.kind is int):
        return constant(getattr(operator, name)(a.constant))
    if a.kind is int or (a.kind is bool and name != "invert"):
        a = as_int(code, a)
        if name == "abs":
            a = within(code, a, UNBOUNDED - 1, _OVERFLOW)
            return make(code, int, f"magnitude({a.text})", a.bound)
        return a if name == "pos" else arithmetic(code, "sub", whole(-(name == "invert")), a)
    if name == "invert":
        raise Uncompiled(f"the operator ~ on {described(a)}")
    if name == "abs" and a.kind is complex:
        made = modulus(code, float, a)
        code.check(_is_ordinary(made.text), "a complex number that is not finite")
        return made
    return (
        a if name == "pos" else make(code, a.kind, f"{'fabs' if name == 'abs' else '-'}({a.text})")
    )
