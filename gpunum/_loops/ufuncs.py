"""NumPy's arithmetic, on its scalars and on arrays. NumPy resolves the dtypes."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum._codegen.c import c_type, expression
from gpunum._ir.operations import OPERATIONS, operation_of
from gpunum._loops import arrays, calls, numbers
from gpunum._loops.values import (
    DTYPES,
    Array,
    Either,
    Elements,
    Number,
    Operand,
    Tuple,
    Uncompiled,
    Value,
    described,
    whole,
)

if TYPE_CHECKING:
    from gpunum._ir.nodes import DType
    from gpunum._loops.code import Code

OF_OPERATORS: dict[str, np.ufunc] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide},
    **{"floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "xor": np.bitwise_xor},
    **{"lshift": np.left_shift, "rshift": np.right_shift, "and_": np.bitwise_and},
    **{"or_": np.bitwise_or, "lt": np.less, "le": np.less_equal, "gt": np.greater},
    **{"ge": np.greater_equal, "eq": np.equal, "ne": np.not_equal, "neg": np.negative},
    **{"pos": np.positive, "invert": np.invert, "abs": np.absolute},
}
_COMPARISONS = {OF_OPERATORS[name]: sign for name, sign in numbers.COMPARISONS.items()}
_COMPLEX_FORMS: dict[np.ufunc, str] = {
    np.multiply: "gn_complex_product({0}, {1})",
    np.square: "gn_complex_product({0}, {0})",
    np.divide: "gn_complex_quotient({0}, {1})",
    np.exp: "gn_complex_exp({0})",
    np.absolute: "gn_modulus({0})",
}
_OUT_OF_RANGE = "a number that its dtype cannot hold"
_SPACING = 16  # words between a loop's scalars, which it would otherwise take for overlapping
_MOST_CASES = 16


def _range_check(code: Code, number: Number, dtype: DType) -> None:
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    if number.dtype.kind == "f":
        above = f"> {low - 1}.0" if low > -(1 << 63) else f">= {low}.0"
        code.check(f"{number.text} {above} && {number.text} < {high + 1}.0", _OUT_OF_RANGE)
    elif number.constant is not None:
        if not low <= number.constant <= high:
            raise Uncompiled(_OUT_OF_RANGE)
    elif not np.can_cast(number.dtype, dtype) and not (low and number.bound <= high):
        tests = [f"{number.text} >= {low}"] * (number.dtype.kind == "i")
        tests += [f"{number.text} <= {high}L"] * (high < np.iinfo(number.dtype).max)
        code.check(" && ".join(tests), _OUT_OF_RANGE)


def cast(code: Code, number: Number, dtype: DType, wraps: bool = True) -> Number:
    """Only an integer of NumPy's may wrap."""
    kind = number.dtype.kind
    if kind == "c" and dtype.kind in "iuf":
        raise Uncompiled("a complex number that is made real")
    if dtype.kind in "iu" and (kind == "f" or (kind in "iu" and (number.is_weak or not wraps))):
        _range_check(code, number, dtype)
    if number.dtype == dtype:
        return Number(dtype.type, number.text, constant=number.constant)
    text = f"(double){number.text}" if number.kind is int and dtype.kind in "fc" else number.text
    text = f"{text} != 0" if kind == "c" and dtype.kind == "b" else text
    is_kept = dtype.kind in "iuf" and numbers.is_small_exponent(number.constant)
    kept = number.constant if is_kept and (dtype.kind == "f" or kind != "f") else None
    return Number(dtype.type, code.let(c_type(dtype), text), constant=kept)


def converted(code: Code, operand: Operand, dtype: DType, wraps: bool = True) -> Operand:
    if isinstance(operand, Number):
        return cast(code, operand, dtype, wraps)
    if operand.dtype == dtype:
        return operand
    return arrays.mapped(code, dtype, lambda each: cast(code, each, dtype), operand)


def _leaves(value: Value) -> list[Value]:
    return (
        [x for each in value.items for x in _leaves(each)] if isinstance(value, Tuple) else [value]
    )


def _nesting(value: Value) -> tuple[int, ...]:
    if not isinstance(value, Tuple):
        return ()
    inner = {_nesting(each) for each in value.items}
    if len(inner) != 1:
        raise Uncompiled("an array that is made of unlike parts, or of none")
    return (len(value.items), *inner.pop())


def from_items(code: Code, items: Tuple, dtype: DType | None = None) -> Value:
    """As np.array makes it."""
    nesting, leaves = _nesting(items), _leaves(items)
    if np.prod([len(x.options) for x in set(leaves) if isinstance(x, Either)]) > _MOST_CASES:
        raise Uncompiled("an array that is made of numbers of changing types")

    def build(*parts: Value) -> Array:
        known = [each for each in parts if isinstance(each, Operand)]
        if len(known) < len(parts) or len({len(arrays.shape_of(each)) for each in known}) > 1:
            raise Uncompiled("an array that is made of unlike parts, or of none")
        common = np.result_type(*(each.dtype for each in known)) if dtype is None else dtype
        inner = arrays.shape_of(known[0])
        for each in known:
            inner = tuple(
                map(lambda a, b: arrays.same_length(code, a, b), inner, arrays.shape_of(each))
            )
        made = arrays.allocate(code, common, (*map(whole, nesting), *inner))
        for place, each in zip(np.ndindex(nesting), known, strict=True):
            source = converted(code, each, common, wraps=False)
            with arrays.over(code, inner, range(len(inner))) as indices:
                text = arrays.element(code, source, indices).text
                arrays.put(code, made, [*(f"{i}L" for i in place), *indices], text)
        return made

    made: Value = code.each(build, *leaves)
    return made


def operand_of(code: Code, value: Value) -> Operand:
    value = from_items(code, value) if isinstance(value, Tuple) else value
    if not isinstance(value, Operand):
        raise Uncompiled(f"arithmetic on {described(value)}")
    return value


def strong(operand: Operand) -> Operand:
    """As np.asarray would make it."""
    return Number(operand.dtype.type, operand.text) if isinstance(operand, Number) else operand


def promotable(operand: Operand) -> Any:
    is_weak = isinstance(operand, Number) and operand.kind in (int, float, complex)
    return operand.kind if is_weak else operand.dtype  # type: ignore[union-attr]


@lru_cache(maxsize=1024)
def _resolve(ufunc: np.ufunc, *given: tuple[bool, Any]) -> tuple[DType, ...]:
    """Each is marked as a class or not, since a dtype is equal to its class."""
    homes = np, sys.modules["numpy._core.umath"], sys.modules.get("scipy.special")
    is_known = any(getattr(each, ufunc.__name__, None) is ufunc for each in homes)
    if not is_known or ufunc.signature or ufunc.nout != 1 or len(given) != ufunc.nin:
        raise Uncompiled(f"this call of {ufunc.__name__}")
    try:
        found: tuple[DType, ...] = ufunc.resolve_dtypes((*(each for _, each in given), None))
    except TypeError:
        found = ()
    if not found or not all(each.type in DTYPES for each in found):
        raise Uncompiled(f"{ufunc.__name__} of such dtypes")
    return found


def resolve(ufunc: np.ufunc, operands: Sequence[Operand]) -> tuple[DType, ...]:
    is_weak = all(isinstance(each, Number) and each.is_weak for each in operands)
    given = [each.dtype if is_weak else promotable(each) for each in operands]
    return _resolve(ufunc, *((isinstance(each, type), each) for each in given))


def _by_numpy(
    code: Code, ufunc: np.ufunc, dtypes: Sequence[DType], operands: Sequence[Operand]
) -> Operand:
    """With its own loop, on arrays with no gaps."""
    if "".join(x.char for x in dtypes) not in (x.replace("->", "") for x in ufunc.types):
        raise Uncompiled(f"{ufunc.__name__} of such dtypes")
    if all(isinstance(each, Number) for each in operands) and dtypes[0].kind == "c":
        # The loop takes another path for some strides, and NumPy's releases give it different ones.
        return operand_of(code, calls.call(code, ufunc, operands, {}))
    loop = f"batch->loops[{code.loops.setdefault((ufunc, *dtypes), len(code.loops))}]"
    shape = arrays.broadcast(code, [arrays.shape_of(each) for each in operands])
    order, room = (
        arrays.order_for(len(shape), operands),
        code.buffer("long", _SPACING * len(dtypes)),
    )
    places, strides = [], []
    for number, each in enumerate(operands):
        if isinstance(each, Number):
            places.append(f"(char *)({room} + {_SPACING * number})")
            code.out.append(f"*({c_type(each.dtype)} *){places[-1]} = {each.text};")
        else:
            is_packed = isinstance(each, Array) and [x.constant for x in each.strides] == [
                each.dtype.itemsize
            ]
            is_ready = is_packed and len(shape) == 1 and each.shape[0].constant != 1
            places.append((each if is_ready else arrays.copy(code, each, order, shape)).data)  # type: ignore[union-attr]
        strides.append(0 if isinstance(each, Number) else each.dtype.itemsize)
    made = arrays.allocate(code, dtypes[-1], shape, order) if shape else None
    result = made.data if made else f"(char *)({room} + {_SPACING * len(operands)})"
    count = arrays.size_of(code, shape).text
    steps = ", ".join(map(str, (*strides, dtypes[-1].itemsize)))
    code.out.append(
        f"if ({count}) {loop}.run((char *[]){{{', '.join(places)}, {result}}}, "
        f"(long[]){{{count}}}, (long[]){{{steps}}}, {loop}.data); fuel -= 8 * {count};"
    )
    return made or Number(
        dtypes[-1].type, code.load(c_type(dtypes[-1]), f"*({c_type(dtypes[-1])} *){result}")
    )


def _for_cuda(code: Code, ufunc: np.ufunc, dtypes: Sequence[DType]) -> Callable[..., Number]:
    """As a formula has it."""
    assert code.teams
    name, result = operation_of(ufunc), dtypes[-1]
    if name and dtypes[0].kind == "f" and all(each == dtypes[0] for each in dtypes[:-1]):
        form = "gn_power({0}, {1})" if ufunc is np.power else OPERATIONS[name].cuda
    elif not (form := _COMPLEX_FORMS.get(ufunc, "") * (dtypes[0].kind == "c")):
        raise code.teams.lack(f"{ufunc.__name__} of {dtypes[0]}")

    def compute(*each: Number) -> Number:
        if ufunc is np.exp and result.kind == "c":
            real, imag = numbers.parts(each[0])
            largest = math.floor(math.log(np.finfo(result).max))
            code.check(f"{real} <= {largest} && isfinite({imag})", "an exp that is not finite")
        return numbers.make(
            code, result.type, form.format(*(x.text for x in each), T=c_type(result))
        )

    return compute


def _compare_integers(code: Code, sign: str, a: Number, b: Number) -> Number:
    is_wide = any(each.dtype == np.uint64 for each in (a, b))
    if not is_wide:
        return numbers.make(code, np.bool_, f"(long){a.text} {sign} (long){b.text}")
    x, y = (f"({each.text} >= 0)" for each in (a, b))
    alike = f"(unsigned long){a.text} {sign} (unsigned long){b.text}"
    return numbers.make(code, np.bool_, f"{x} == {y} ? {alike} : {x} {sign} {y}")


def _integer_power(code: Code, dtype: DType, a: Number, b: Number) -> Number:
    if b.constant == 2:
        return numbers.make(code, dtype.type, f"wrapping({a.text}) * wrapping({a.text})")
    code.check(f"{b.text} >= 0", "an integer to a negative power")
    made = code.new("long")
    code.out.append(f"gn_whole_power({a.text}, {b.text}, &{made});")
    return numbers.make(code, dtype.type, made)


def apply(code: Code, ufunc: np.ufunc, *given: Value) -> Operand:
    operands = [operand_of(code, each) for each in given]
    dtypes, name = resolve(ufunc, operands), ufunc.__name__
    result = dtypes[-1]
    if ufunc in _COMPARISONS and all(each.dtype.kind in "iu" for each in operands):
        return arrays.mapped(
            code, result, lambda a, b: _compare_integers(code, _COMPARISONS[ufunc], a, b), *operands
        )
    operands = [converted(code, each, dtype) for each, dtype in zip(operands, dtypes, strict=False)]
    if ufunc is np.power and result.kind in "iu":
        return arrays.mapped(
            code, result, lambda a, b: _integer_power(code, result, a, b), *operands
        )
    if ufunc is np.conjugate and result.kind == "c":
        return arrays.mapped(
            code, result, lambda a: numbers.make(code, result.type, f"~{a.text}"), *operands
        )
    is_shared = getattr(np, name, None) is ufunc and expression(name, dtypes[0], "abc")
    if code.teams and not is_shared:
        return arrays.mapped(code, result, _for_cuda(code, ufunc, dtypes), *operands)
    if not is_shared:
        return _by_numpy(code, ufunc, dtypes, operands)

    def compute(*each: Number) -> Number:
        text = expression(name, dtypes[0], [x.text for x in each]) or ""
        return numbers.make(code, result.type, text)

    return arrays.mapped(code, result, compute, *operands)


def _on_scalars(code: Code, name: str, a: Number, b: Number) -> Value:
    """NumPy's scalars have arithmetic of their own, if one of the two has the result's dtype."""
    if a.kind is complex and b.kind is np.float64:  # which is a float, and so Python's to take
        return numbers.binary(code, name, a, Number(float, b.text))
    if name in ("lt", "le", "gt", "ge") and "c" in (a.dtype.kind, b.dtype.kind):
        raise Uncompiled("an order of complex numbers")
    dtype = resolve(OF_OPERATORS[name], (a, b))[-1]
    is_own = any(each.dtype == dtype and not each.is_weak for each in (a, b))
    if name == "pow" and is_own and dtype.kind == "f":
        return numbers.power(code, dtype.type, cast(code, a, dtype), cast(code, b, dtype))
    if name == "mul" and dtype.kind == "c" and is_own:
        return numbers.product(code, dtype.type, cast(code, a, dtype), cast(code, b, dtype))
    return apply(code, OF_OPERATORS[name], a, b)


def _power(code: Code, a: Elements, b: Number) -> Operand:
    """An array's operator takes other ufuncs for a few of Python's numbers."""
    others = {(int, 2): np.square, (int, -1): np.reciprocal, (float, 0.5): np.sqrt}
    other = others.get((b.kind, b.constant))
    if other and (a.dtype.kind in "fc" or other is np.square):
        return apply(code, other, a)
    if b.constant is None and a.dtype.kind in "bc":
        code.check(f"{b.text} != 2 && {b.text} != -1 && {b.text} != 0.5", "such a power")
    return apply(code, np.power, a, b)


def binary(code: Code, name: str, a: Value, b: Value) -> Value:
    if isinstance(a, Number) and isinstance(b, Number):
        if not (a.is_weak and b.is_weak):
            return _on_scalars(code, name, a, b)
        if name not in ("floordiv", "mod") or {a.kind, b.kind} - {int, bool} != {float}:
            return numbers.binary(code, name, a, b)
        code.check(f"{b.text} != 0", "a division by zero")
        return Number(float, apply(code, OF_OPERATORS[name], a, b).text)  # type: ignore[union-attr]
    if not isinstance(a, Elements) and not isinstance(b, Elements):
        raise Uncompiled(f"arithmetic on {described(b if isinstance(a, Number) else a)}")
    if name == "pow" and isinstance(a, Elements) and isinstance(b, Number) and b.is_weak:
        return _power(code, a, b)
    return apply(code, OF_OPERATORS[name], a, b)


def unary(code: Code, name: str, a: Value) -> Value:
    if not isinstance(a, Operand):
        raise Uncompiled(f"arithmetic on {described(a)}")
    if isinstance(a, Number) and a.is_weak:
        return numbers.unary(code, name, a)
    if isinstance(a, Number) and name == "abs" and a.dtype.kind == "c":
        return numbers.modulus(code, type(a.dtype.type().real), a)
    return apply(code, OF_OPERATORS[name], a)


def write_result(code: Code, target: Value, result: Value) -> Array:
    """To the `out` of a ufunc."""
    if not isinstance(target, Array) or not isinstance(result, Operand):
        raise Uncompiled(f"{described(target)} as out=")
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise Uncompiled(f"a cast from {result.dtype} to {target.dtype}")
    arrays.assign(code, target, converted(code, result, target.dtype))
    return target
