"""Element-wise operations on traced values, with NumPy's promotion and broadcasting."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpunum._core import Value
from gpunum._ir.nodes import BOOL, FLOAT32, FLOAT64, INT64, UINT64, DType, part_dtype
from gpunum._ir.operations import NUMBERS, operation_of, ufunc_named
from gpunum._numpy.arguments import weak_or_lifted
from gpunum._passes import complex_functions
from gpunum._trace.context import (
    asked_for,
    current,
    lift,
    refuse_if,
    scalar,
    unsupported,
    warn_if_discarding,
)
from gpunum._trace.errors import Unsupported, ask

_COMPARISONS = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}
_WEAK = (int, float, complex)
_NEGATIVE_POWER = "Integers to negative integer powers are not allowed."
_SIMPLE_POWERS = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}
_OPERATORS = """add:add subtract:sub multiply:mul divide:truediv floor_divide:floordiv remainder:mod
power:pow left_shift:lshift right_shift:rshift bitwise_and:and_ bitwise_or:or_ bitwise_xor:xor
less:lt less_equal:le greater:gt greater_equal:ge equal:eq not_equal:ne negative:neg positive:pos
absolute:abs invert:invert"""
IN_PYTHON: dict[np.ufunc, Callable[..., Any]] = {
    getattr(np, ufunc): getattr(operator, name)
    for ufunc, name in (pair.split(":") for pair in _OPERATORS.split())
} | {np.divmod: divmod}


def in_place(ufunc: np.ufunc) -> Any:
    """Python's operator, as `+=` is for np.add."""
    return getattr(operator, f"__i{IN_PYTHON[ufunc].__name__.rstrip('_')}__")


@cache
def _resolve(
    ufunc: np.ufunc, kinds: tuple[Any, ...], dtype: DType | None
) -> tuple[str, tuple[DType, ...]]:
    """The operation, and the dtypes of its inputs and outputs."""
    name = operation_of(ufunc)
    if name is None:
        name = ufunc.__name__
        raise unsupported(f"the ufunc {name}", f"Use np.{name}." if ufunc_named(name) else "")
    signature = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    forced: dict[str, Any] = {} if dtype is None else {"signature": signature}
    resolved = ask(ufunc.resolve_dtypes, (*kinds, *[None] * ufunc.nout), **forced)
    dtypes = tuple(FLOAT32 if each == np.float16 else asked_for(each) for each in resolved)
    if any(each.kind == "c" for each in dtypes) and name not in complex_functions.FUNCTIONS:
        raise unsupported(f"{name} of complex numbers")
    if name == "invert" and dtypes[0] == BOOL:
        name = "logical_not"
    elif name == "power" and dtypes[0].kind in "biu":
        name = "integer_power"
    return name, dtypes


def resolve_for_c(ufunc: np.ufunc, *kinds: DType | type) -> tuple[object, ...] | None:
    """The operation's number and its dtypes, if it is a single node. If not, `apply` is called."""
    try:
        op, dtypes = _resolve(ufunc, kinds, None)
    except Unsupported:
        return None
    if op == "power" and dtypes[0].kind == "c":
        return None
    is_special = dtypes[0].kind in "biu" and (
        op in ("reciprocal", "integer_power") or (op in _COMPARISONS and dtypes[0] != dtypes[1])
    )
    return None if is_special or ufunc.nout > 1 else (NUMBERS[op], *dtypes)


def _kind(operand: object) -> DType | type:
    """What counts for promotion: a dtype, or the type of a Python number."""
    if not isinstance(operand, Value):
        return type(operand)
    return operand.__class__ if operand._is_weak and operand.dtype != BOOL else operand.dtype


def _as_value(operand: Any, dtype: DType) -> Value:
    """A Python int must fit the dtype."""
    trace = current()
    if not isinstance(operand, Value):
        operand = bool(operand) if dtype == BOOL else operand
        is_large = type(operand) is int and abs(operand) >= 2**63
        return scalar(trace, np.array(operand, dtype) if is_large else operand, dtype)
    if _kind(operand) is int and dtype.kind in "iu" and dtype != INT64:
        return lift(trace.symbols.derive(trace, dtype.type, operand))
    return operand


def elementwise(
    op: str, dtype: DType, operands: Sequence[object], dtypes: Sequence[DType]
) -> Value:
    """One node, with each operand, a value or a Python number, converted to its dtype first."""
    values = tuple(map(_as_value, operands, dtypes))
    return current().elementwise(NUMBERS[op], dtype, values, tuple(dtypes))


def as_they_are(op: str, dtype: DType, *operands: Value) -> Value:
    return elementwise(op, dtype, operands, [each.dtype for each in operands])


def apply(ufunc: np.ufunc, *given: Any, dtype: DType | None = None) -> Any:
    operands = list(map(weak_or_lifted, given))
    if all(map(_is_weak, operands)):  # with no array to follow, they take their own dtypes
        operands = [cast(x, x.dtype) if isinstance(x, Value) else x for x in operands]
    if ufunc is np.divmod:
        return tuple(
            apply(each, *operands, dtype=dtype) for each in (np.floor_divide, np.remainder)
        )
    op, dtypes = _resolve(ufunc, tuple(map(_kind, operands)), dtype)
    if op in _COMPARISONS and dtypes[0].kind in "biu":
        return _compare_integers(ufunc, operands, dtypes)
    if op == "reciprocal" and dtypes[0].kind in "biu":
        return _integer_reciprocal(cast(operands[0], dtypes[0]))
    if op == "power" and dtypes[0].kind == "c" and _is_small_integer(given[1]):
        return _multiplied_out(cast(operands[0], dtypes[0]), int(given[1].real))
    result = elementwise(op, dtypes[len(operands)], operands, dtypes)
    if op == "integer_power" and result.size:
        _refuse_negative(operands[1])
    if len(dtypes) == len(operands) + 1:
        return result
    return result, elementwise(op + "'", dtypes[-1], operands, dtypes)


def operate(ufunc: np.ufunc, first: object, *second: object) -> Any:
    """`apply` for an operator, which differs from its ufunc on Python numbers and in `**`."""
    if all(map(_is_weak, (first, *second))):
        if ufunc is np.divmod:
            return operate(np.floor_divide, first, *second), operate(np.remainder, first, *second)
        trace = current()
        operands = (lift(each) if isinstance(each, Value) else each for each in (first, *second))
        return trace.symbols.derive(trace, IN_PYTHON[ufunc], *operands)
    if ufunc is np.power and type(second[0]) in (int, float) and second[0] in _SIMPLE_POWERS:
        first = lift(first)
        if first.dtype.kind in "fc" or (second[0] == 2 and type(second[0]) is int):
            ufunc, second = _SIMPLE_POWERS[second[0]], ()
    return apply(ufunc, first, *second)


def _is_weak(operand: object) -> bool:
    return operand._is_weak if isinstance(operand, Value) else type(operand) in (*_WEAK, bool)


def _is_small_integer(exponent: Any) -> bool:
    is_number = issubclass(type(exponent), int | float | complex | np.number)
    return is_number and abs(exponent) < 100 and exponent == int(exponent.real)


def _multiplied_out(z: Value, exponent: int) -> Value:
    """An exponent that is known needs only its own products."""
    if exponent < 0:
        return where(z == 0, complex(math.nan, math.nan), 1 / _multiplied_out(z, -exponent))
    if exponent < 2:
        return z if exponent else where(z == z, 1, cast(1, z.dtype))
    rest = _multiplied_out(z * z, exponent // 2)
    return z * rest if exponent % 2 else rest


def _compare_integers(ufunc: np.ufunc, operands: list[Any], dtypes: Sequence[DType]) -> object:
    """NumPy compares integers by value, also where no dtype holds them both."""
    for side, (operand, other) in enumerate([operands, operands[::-1]]):
        if isinstance(operand, Value) and _kind(operand) is int:
            operands[side] = cast(operand, INT64)
            return apply(ufunc, *operands)
        if type(operand) is int and other.dtype.kind in "iu":
            limits = np.iinfo(other.dtype)
            if not limits.min <= operand <= limits.max:
                operands[side] = math.inf if operand > 0 else -math.inf
                return apply(ufunc, *operands)
    if dtypes[0] == dtypes[1]:
        return elementwise(ufunc.__name__, BOOL, operands, dtypes)
    if_negative = ufunc(*(-1 if dtype == INT64 else 0 for dtype in dtypes[:2]))
    unsigned = elementwise(ufunc.__name__, BOOL, operands, [UINT64, UINT64])
    return where(operands[dtypes.index(INT64)] < 0, if_negative, unsigned)


def _integer_reciprocal(x: Value) -> Value:
    """For zero NumPy casts an infinity, and what that gives depends on the processor."""
    with np.errstate(all="ignore"):
        of_zero = np.reciprocal(x.dtype.type(0))
    return where(x == 0, of_zero, where(abs(x) == 1, x, 0))


def _refuse_negative(exponent: Any) -> None:
    if isinstance(exponent, Value):
        if exponent.dtype.kind == "i":
            refuse_if(apply(np.less, exponent, 0), _NEGATIVE_POWER)
    elif exponent < 0:
        raise ValueError(_NEGATIVE_POWER)


def result_type(*things: Any) -> DType:
    """np.result_type, for values too."""

    def stand_in(value: Value) -> Any:
        return value.__class__() if value._is_weak else value.dtype

    return np.result_type(*(stand_in(x) if isinstance(x, Value) else x for x in things))


def cast(thing: object, dtype: DTypeLike) -> Value:
    """A new value, laid out as a ufunc's result would be."""
    value, dtype = lift(thing), asked_for(dtype)
    warn_if_discarding(value.dtype, dtype)
    return value._copy(dtype, value._order, True)


def inexact(a: Value) -> Value:
    return a if a.dtype.kind in "fc" else cast(a, FLOAT64)


def paired(real: object, imag: object, dtype: DType) -> Value:
    """The complex numbers with those parts."""
    return elementwise("complex", dtype, [real, imag], [part_dtype(dtype)] * 2)


def where(condition: object, if_true: object, if_false: object) -> Value:
    choices: list[object] = [weak_or_lifted(if_true), weak_or_lifted(if_false)]
    dtype = asked_for(result_type(*choices))
    if dtype.kind in "iu":  # whether an int that is out of range wraps around is NumPy's to say
        zero = np.zeros((), dtype)
        choices = [np.where(True, x, zero)[()] if type(x) is int else x for x in choices]
    return elementwise("where", dtype, [lift(condition), *choices], [BOOL, dtype, dtype])


def multiply_add(dtype: DType, *operands: object) -> Value:
    return elementwise("multiply_add", dtype, operands, [dtype] * 3)
