"""The one table of element-wise operations."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np


class Operation(NamedTuple):
    weight: int
    """About the multiply-adds that it costs."""
    cuda: str
    """A C++ expression of {0}, {1} and so on, which is converted to the result's type, {T}."""
    cuda_for_integers: str | None = None
    """Used instead if the first operand is an integer or a bool."""

    @property
    def compile_weight(self) -> int:
        """What it adds to the compile time of a long kernel, which calls the heavy ones."""
        return LIGHT if self.weight == LIGHT else CALL


LIGHT, CALL, DIVIDING, HEAVY = 1, 2, 4, 16


def _calls(weight: int, arguments: int, names: str) -> dict[str, Operation]:
    """Operations that are one C++ function, given as `name` or `name:function`."""
    listed = ", ".join(f"{{{i}}}" for i in range(arguments))
    pairs = ((entry.split(":")[0], entry.split(":")[-1]) for entry in names.split())
    return {name: Operation(weight, f"{function}({listed})") for name, function in pairs}


def _infix(form: str, **signs: str) -> dict[str, Operation]:
    return {name: Operation(LIGHT, form.replace("?", sign)) for name, sign in signs.items()}


_LARGER = "{0} > {1} || {0} != {0} ? {0} : {1}"
_SMALLER = "{0} < {1} || {0} != {0} ? {0} : {1}"
_TO_RADIANS = Operation(LIGHT, f"{{0}} * ({{T}}({np.pi!r}) / 180)")
_TO_DEGREES = Operation(LIGHT, f"{{0}} * (180 / {{T}}({np.pi!r}))")

# By the ufunc's name. A second output of a ufunc has the name with a prime.
NUMPY = {
    **_infix("wrapping({0}) ? wrapping({1})", add="+", subtract="-", multiply="*"),
    **_infix("{0} ? {1}", less="<", less_equal="<=", greater=">", greater_equal=">="),
    **_infix("{0} ? {1}", equal="==", not_equal="!="),
    **_infix("{0} ? {1}", bitwise_and="&", bitwise_or="|", bitwise_xor="^"),
    **_infix("bool({0}) ? bool({1})", logical_and="&&", logical_or="||", logical_xor="!="),
    **_calls(LIGHT, 1, "fabs rint sign signbit"),
    **_calls(LIGHT, 2, "copysign heaviside left_shift right_shift"),
    **_calls(DIVIDING, 1, "sqrt spacing modf:fraction_of modf':trunc"),
    **_calls(DIVIDING, 1, "frexp:mantissa_of frexp':exponent_of"),
    **_calls(DIVIDING, 2, "nextafter ldexp:scaled_by_power_of_two"),
    **_calls(HEAVY, 1, "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan sinh cosh tanh"),
    **_calls(HEAVY, 1, "arcsin:asin arccos:acos arctan:atan"),
    **_calls(HEAVY, 1, "arcsinh:asinh arccosh:acosh arctanh:atanh"),
    **_calls(2 * HEAVY, 2, "arctan2:atan2 hypot:hypotenuse logaddexp logaddexp2 gcd lcm"),
    **_calls(4 * HEAVY, 2, "power:pow float_power:pow"),
    "positive": Operation(LIGHT, "{0}"),
    "conjugate": Operation(LIGHT, "{0}"),
    "negative": Operation(LIGHT, "-{0}", "0 - wrapping({0})"),
    "absolute": Operation(LIGHT, "fabs({0})", "magnitude({0})"),
    "square": Operation(LIGHT, "wrapping({0}) * wrapping({0})"),
    "invert": Operation(LIGHT, "~{0}"),
    "logical_not": Operation(LIGHT, "!{0}"),
    "bitwise_count": Operation(LIGHT, "__popcll(magnitude({0}))"),
    "maximum": Operation(LIGHT, _LARGER),
    "minimum": Operation(LIGHT, _SMALLER),
    "fmax": Operation(LIGHT, "fmax({0}, {1})", _LARGER),
    "fmin": Operation(LIGHT, "fmin({0}, {1})", _SMALLER),
    "floor": Operation(LIGHT, "floor({0})", "{0}"),
    "ceil": Operation(LIGHT, "ceil({0})", "{0}"),
    "trunc": Operation(LIGHT, "trunc({0})", "{0}"),
    "isnan": Operation(LIGHT, "isnan({0})", "false"),
    "isinf": Operation(LIGHT, "isinf({0})", "false"),
    "isfinite": Operation(LIGHT, "isfinite({0})", "true"),
    "deg2rad": _TO_RADIANS,
    "radians": _TO_RADIANS,
    "rad2deg": _TO_DEGREES,
    "degrees": _TO_DEGREES,
    "divide": Operation(DIVIDING, "{0} / {1}"),
    "reciprocal": Operation(DIVIDING, "1 / {0}"),
    "floor_divide": Operation(
        HEAVY, "float_floor_divide({0}, {1})", "integer_floor_divide({0}, {1})"
    ),
    "remainder": Operation(HEAVY, "float_remainder({0}, {1})", "integer_remainder({0}, {1})"),
    "fmod": Operation(HEAVY, "fmod({0}, {1})", "integer_fmod({0}, {1})"),
}

SCIPY = {
    **_calls(2 * HEAVY, 1, "erf erfc erfinv ndtr:normcdf ndtri:normcdfinv"),
    **_calls(4 * HEAVY, 1, "gamma:tgamma gammaln:lgamma j0 j1 i0:cyl_bessel_i0"),
    **_calls(HEAVY, 2, "xlogy"),
    **_calls(HEAVY, 2, "xlog1py"),
    **_calls(HEAVY, 1, "special.expm1:expm1 special.log1p:log1p"),
    **_calls(2 * HEAVY, 1, "logit erfcx"),
    **_calls(4 * HEAVY, 1, "log_ndtr i0e"),
    "expit": Operation(HEAVY, "1 / (1 + exp(-{0}))"),
}

# These have loops in csrc/cpu/own_loops.c.
OWN = {
    "cast": Operation(LIGHT, "from_bits<{T}>(gn_cast({FROM}, {TO}, to_bits({0})))"),
    "reinterpret": Operation(LIGHT, "from_bits<{T}>(to_bits({0}))"),
    "where": Operation(LIGHT, "{0} ? {1} : {2}"),
    "multiply_add": Operation(LIGHT, "fma({0}, {1}, {2})", "wrapping({0}) * wrapping({1}) + {2}"),
    "integer_power": Operation(HEAVY, "gn_integer_power({0}, {1})"),
    "interp": Operation(2 * HEAVY, "interp({0}, {1}, {2}, {3})"),
    "gather": Operation(DIVIDING, "gather<{TO}>({0}, {1}, {2}, {3})"),
    "search": Operation(2 * HEAVY, "search<{FROM}>({0}, {1}, {2}, {3})"),
    "random_bits": Operation(4 * HEAVY, "Draws().bits({0}, {1}, {2})"),
    "random_below": Operation(4 * HEAVY, "gn_random_below({0}, gn_uint128{{{{{1}, {2}}}}}, {3})"),
    "random_normal": Operation(4 * HEAVY, "Draws().normal({0}, {1}, {2})"),
    "random_exponential": Operation(
        4 * HEAVY, "gn_random_exponential({0}, gn_uint128{{{{{1}, {2}}}}})"
    ),
}
# Only the first operand of these need be an array.
TAKE_NUMBERS = {"interp", "gather", "search", *(name for name in OWN if name.startswith("random"))}

# A pass takes complex numbers apart as it loads them, and puts them together as it stores them.
PARTS = dict.fromkeys(["real", "imag", "complex"], Operation(0, ""))

OPERATIONS = NUMPY | SCIPY | OWN | PARTS
NUMBERS = {name: number for number, name in enumerate(OPERATIONS)}  # by which C knows them


def ufunc_named(name: str) -> Any:
    """None if there is no such ufunc. SciPy's exist only once the user has imported them."""
    name = name.rstrip("'")
    if name in SCIPY:
        function = getattr(sys.modules.get("scipy.special"), name.removeprefix("special."), None)
        return getattr(function, "__wrapped__", function)  # as it is with SCIPY_ARRAY_API=1
    return getattr(np, name, None) if name in NUMPY else None


def operation_of(ufunc: Any) -> str | None:
    names = (ufunc.__name__, f"special.{ufunc.__name__}")
    return next((name for name in names if ufunc_named(name) is ufunc), None)


_SCALAR_LOOPS = {*SCIPY, "hypot", "logaddexp", "logaddexp2", "float_power", "gcd", "lcm", "interp"}
_SCALAR_LOOPS |= {"floor_divide", "remainder", "fmod", "gather", "search"}
_SCALAR_LOOPS |= {"random_bits", "random_below"}


def scalar_weight(name: str, dtype: np.dtype[Any]) -> int:
    """What the operation costs on a CPU if its loop takes one element at a time, and else zero."""
    if name in ("sin", "cos") and dtype == np.float64:
        return HEAVY  # csrc/cpu/sine.c leaves one in ten to such a loop
    if name in ("divide", "sqrt") and dtype == np.float64:
        return 2 * LIGHT  # wider vectors do not make the divider faster
    return OPERATIONS[name].weight if name in _SCALAR_LOOPS else 0


# For csrc/session/estimate.c: each operation's weight, and its scalar weight in float64.
WEIGHTS = bytes(
    weight
    for name, operation in OPERATIONS.items()
    for weight in (operation.weight, scalar_weight(name, np.dtype(np.float64)))
)


def inline_weight(name: str, dtype: np.dtype[Any]) -> int:
    """What the operation adds to a kernel's compile time if it is written out in full."""
    if name in ("floor_divide", "remainder", "fmod") and dtype.kind == "f":
        return 400  # CUDA's exact remainder has long loops
    return min(OPERATIONS[name].weight ** 2, 64)
