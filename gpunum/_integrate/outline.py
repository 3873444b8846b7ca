"""An integrand's outline: the same function as a textbook would write it, in a few operations on
float64. It ignores rounding, NaN and overflow. Slopes and bounds need rules only for these few."""

from __future__ import annotations

import dataclasses
import math
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from gpunum._core import C
from gpunum._ir.builder import Builder, Real, call, choose
from gpunum._ir.nodes import (
    BOOL,
    CAST,
    FLOAT64,
    INT64,
    Address,
    Elementwise,
    Node,
    Reduce,
    Result,
    Variable,
)
from gpunum._ir.rewrite import rewritten
from gpunum._passes import complex_functions
from gpunum._passes.complex_functions import Complex
from gpunum._passes.complex_numbers import in_parts

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence


class Growth(IntEnum):
    """How a function can make a narrow feature of a smooth argument."""

    GENTLE = C.GN_GENTLE
    STEEP = C.GN_STEEP
    """It does all that it will within a few units of its argument, as `exp` and `tanh` do."""
    POWER = C.GN_POWER
    WAVE = C.GN_WAVE
    LOGARITHM = C.GN_LOGARITHM
    LINGERING = C.GN_LINGERING
    """It is steep near zero, and like a power further out, as `arctan` is."""
    FADING_WAVE = C.GN_FADING_WAVE


class Function(NamedTuple):
    growth: Growth = Growth.GENTLE
    is_monotone: bool = True
    low: float = -math.inf
    high: float = math.inf
    """Of the floats at which it is finite, short of an overflow."""


_ABOVE_ZERO, _BELOW_ONE = 2.0**-1022, 1 - 2.0**-53
_STEEP = "exp exp2 expm1 special.expm1 sinh tanh erf erfc ndtr expit"
FUNCTIONS = {
    **dict.fromkeys(_STEEP.split(), Function(Growth.STEEP)),
    **dict.fromkeys(["arctan", "erfcx", "log_ndtr"], Function(Growth.LINGERING)),
    **dict.fromkeys(["cosh", "i0"], Function(Growth.STEEP, False)),
    **dict.fromkeys(["sin", "cos"], Function(Growth.WAVE, False)),
    **dict.fromkeys(["j0", "j1"], Function(Growth.FADING_WAVE, False)),
    "i0e": Function(Growth.LINGERING, False),
    **dict.fromkeys(["fabs", "gammaln"], Function(is_monotone=False)),
    **dict.fromkeys(["cbrt", "arcsinh"], Function()),
    **dict.fromkeys(["log", "log2", "log10"], Function(Growth.LOGARITHM, low=_ABOVE_ZERO)),
    **dict.fromkeys(["log1p", "special.log1p"], Function(low=-_BELOW_ONE)),
    **dict.fromkeys(["arcsin", "arccos"], Function(low=-1, high=1)),
    **dict.fromkeys(["arctanh", "erfinv"], Function(low=-_BELOW_ONE, high=_BELOW_ONE)),
    **dict.fromkeys(["ndtri", "logit"], Function(low=_ABOVE_ZERO, high=_BELOW_ONE)),
    "sqrt": Function(low=0),
    "arccosh": Function(low=1),
    "gamma": Function(Growth.STEEP, False),
    "reciprocal": Function(Growth.POWER),
    "power": Function(Growth.POWER, False),  # whose exponent does not depend on the point
}
OTHERS = {"add", "subtract", "multiply", "negative", "square", "maximum", "minimum", "floor"}
OTHERS |= {"less", "equal", "where", "interp", "remainder", "cast"}  # the remainder is that of one


def _less(a: Real | float, b: Real | float) -> Real:
    return call("less", a, b).cast(FLOAT64)


def _equal(a: Real, b: Real | float) -> Real:
    return a.equals(b).cast(FLOAT64)


def _either(a: Real, b: Real) -> Real:
    return 1 - (1 - a) * (1 - b)


def _square(a: Real) -> Real:
    return call("square", a)


def _over(a: Real, b: Real) -> Real:
    return a * call("reciprocal", b)


def _trunc(a: Real) -> Real:
    return choose(a < 0, -call("floor", -a), call("floor", a))


def _angle(y: Real, x: Real) -> Real:
    return call("arctan", _over(y, x)) + _less(x, 0) * choose(y < 0, -math.pi, y.constant(math.pi))


def _log_of_sum(a: Real, b: Real, unit: float) -> Real:
    return call("maximum", a, b) + call("log1p", call("exp", abs(a - b) * -unit)) * (1 / unit)


def _interp(x: Real, knots: Real, values: Real, count: Real) -> Real:
    operands = (each.number for each in (x, knots, values, count.cast(INT64)))
    return Real(x.graph, x.graph.elementwise("interp", FLOAT64, *operands))


_RULES: dict[str, Callable[..., Real]] = {
    "multiply": lambda a, b: _square(a) if a.number == b.number else a * b,
    "divide": _over,
    "multiply_add": lambda a, b, c: a * b + c,
    "positive": lambda a: a,
    "conjugate": lambda a: a,
    "absolute": abs,
    "hypot": lambda a, b: call("sqrt", _square(a) + _square(b)),
    "tan": lambda a: _over(call("sin", a), call("cos", a)),
    "arctan2": _angle,
    "logaddexp": lambda a, b: _log_of_sum(a, b, 1),
    "logaddexp2": lambda a, b: _log_of_sum(a, b, math.log(2)),
    "xlogy": lambda a, b: a * call("log", b),
    "xlog1py": lambda a, b: a * call("log1p", b),
    **dict.fromkeys(["radians", "deg2rad"], lambda a: a * (math.pi / 180)),
    **dict.fromkeys(["degrees", "rad2deg"], lambda a: a * (180 / math.pi)),
    "fmax": lambda a, b: call("maximum", a, b),
    "fmin": lambda a, b: call("minimum", a, b),
    "where": lambda test, a, b: choose(test.cast(BOOL), a, b),
    "interp": _interp,
    "less": _less,
    "greater": lambda a, b: _less(b, a),
    "less_equal": lambda a, b: 1 - _less(b, a),
    "greater_equal": lambda a, b: 1 - _less(a, b),
    "equal": _equal,
    "not_equal": lambda a, b: 1 - _equal(a, b),
    "signbit": lambda a: _less(a, 0),
    "sign": lambda a: _less(0, a) - _less(a, 0),
    "heaviside": lambda a, at_zero: _less(0, a) + _equal(a, 0) * at_zero,
    "copysign": lambda a, b: choose(b < 0, -abs(a), abs(a)),
    "ceil": lambda a: -call("floor", -a),
    "rint": lambda a: call("floor", a + 0.5),
    "trunc": _trunc,
    "modf'": _trunc,
    "modf": lambda a: a - _trunc(a),
    "floor_divide": lambda a, b: call("floor", _over(a, b)),
    "remainder": lambda a, b: b * call("remainder", _over(a, b), 1),
    "fmod": lambda a, b: a - b * _trunc(_over(a, b)),
    **dict.fromkeys(["isnan", "isinf"], lambda a: a.constant(0)),
    "isfinite": lambda a: a.constant(1),
}
_LOGIC: dict[str, Callable[..., Real]] = {  # also for the bitwise operations on bools
    "and": lambda a, b: a * b,
    "or": _either,
    "add": _either,
    "xor": lambda a, b: abs(a - b),
    "not": lambda a: 1 - a,
    "invert": lambda a: 1 - a,
    "cast": lambda a: a,
}
_TAKING_NAN = ("isnan", "isfinite", "fmax", "fmin")
_POWERS = ("power", "float_power", "integer_power")


def _norm(z: Complex) -> Real:
    return _square(z.real) + _square(z.imag)


def _polar(size: Real, angle: Real) -> Complex:
    return Complex(size * call("cos", angle), size * call("sin", angle))


def _reciprocal(z: Complex) -> Complex:
    return Complex(z.real / _norm(z), -z.imag / _norm(z))


def _power(z: Complex, w: Complex) -> Complex:
    angle = call("arctan2", z.imag, z.real)
    size = call("power", _norm(z), w.real * 0.5) * call("exp", -w.imag * angle)
    return _polar(size, w.real * angle + w.imag * 0.5 * call("log", _norm(z)))


_COMPLEX: dict[str, Callable[..., Any]] = {
    **complex_functions.FUNCTIONS,
    "absolute": lambda z: call("sqrt", _norm(z)),
    "exp": lambda z: _polar(call("exp", z.real), z.imag),
    "log": lambda z: Complex(call("log", _norm(z)) * 0.5, call("arctan2", z.imag, z.real)),
    "sqrt": lambda z: _polar(call("power", _norm(z), 0.25), call("arctan2", z.imag, z.real) * 0.5),
    "power": _power,
    "reciprocal": _reciprocal,
    "divide": lambda z, w: complex_functions.FUNCTIONS["multiply"](z, _reciprocal(w)),
}


def name_of(node: Node) -> str | None:
    return node.op.name if isinstance(node.op, Elementwise) else None


class Outline:
    """Of a graph that ends with its real results. An operation that it has no rule for, such as a
    shift of bits, stays as it was, and so do that one's operands."""

    def __init__(self, nodes: Sequence[Node], coordinates: int) -> None:
        self.graph = Builder()
        self.outputs: list[int] = []
        self._exact: list[int] = []
        self._made: list[int] = []
        self._varies: list[bool] = []
        self._nodes = rewritten(list(nodes), in_parts(_COMPLEX))
        self._forgives_nan = any(name_of(each) in _TAKING_NAN for each in nodes)
        for node in self._nodes:
            is_point = isinstance(node.op, Variable) and node.op.number < coordinates
            self._varies.append(is_point or any(self._varies[each] for each in node.operands))
            exact = node._replace(operands=tuple(self._exact[each] for each in node.operands))
            if isinstance(node.op, Reduce):  # a check would spoil the outputs
                exact = exact._replace(op=dataclasses.replace(node.op, failure=None))
            if isinstance(node.op, Result):
                self.outputs.append(self._made[node.operands[0]])
            self._exact.append(-1 if isinstance(node.op, Result) else self.graph.add(exact))
            self._made.append(-1 if isinstance(node.op, Result) else self._outline(node))

    def _outline(self, node: Node) -> int:
        graph, op = self.graph, node.op
        operands = tuple(self._made[each] for each in node.operands)
        if isinstance(op, Address) or node.dtype.kind == "c":
            return graph.add(node._replace(operands=operands))
        if isinstance(op, Reduce):
            name = {"any": "max", "all": "min"}.get(op.name, op.name)
            operands = operands if name == op.name else (self._truth(node.operands[0]).number,)
            op = Reduce(name, op.axes, FLOAT64)
        if operands and name_of(node) in (None, "real", "imag"):
            dtype = node.dtype if name_of(node) else FLOAT64
            return graph.cast(graph.add(Node(op, dtype, node.shape, operands)), FLOAT64)
        made = self._elementwise(node) if operands else None
        if made is None:
            return graph.cast(self._exact[-1], FLOAT64)
        return graph.broadcast(made.number, node.shape)

    def _truth(self, number: int) -> Real:
        value = Real(self.graph, self._made[number])
        return value if self._nodes[number].dtype == BOOL else 1 - _equal(value, 0)

    def _elementwise(self, node: Node) -> Real | None:
        name = name_of(node) or ""
        operands = [Real(self.graph, self._made[each]) for each in node.operands]
        logic = _LOGIC.get(name.removeprefix("logical_").removeprefix("bitwise_"))
        if node.dtype == BOOL and logic:
            return logic(*map(self._truth, node.operands))
        if node.op == CAST:
            is_cut = node.dtype.kind in "iu" and self._nodes[node.operands[0]].dtype.kind == "f"
            return _trunc(operands[0]) if is_cut else operands[0]
        if name in _POWERS and self._varies[node.operands[1]]:
            return call("exp", operands[1] * call("log", operands[0]))
        if name in _POWERS:
            return call("power", *operands)
        if name in FUNCTIONS and self._forgives_nan:  # so the ends of its domain are switches
            low, high = FUNCTIONS[name][2:]
            operands[0] = call("maximum", operands[0], low) if low > -math.inf else operands[0]
            operands[0] = call("minimum", operands[0], high) if high < math.inf else operands[0]
        if name in _RULES:
            return _RULES[name](*operands)
        return call(name, *operands) if name in FUNCTIONS or name in OTHERS else None

    def needed(self) -> list[int]:
        """The nodes that the outputs are made of, in order."""
        nodes, found = self.graph.nodes, set(self.outputs)
        for number in reversed(range(len(nodes))):
            name = name_of(nodes[number])
            if number in found and (name is None or name in FUNCTIONS or name in OTHERS):
                found.update(nodes[number].operands)
        return sorted(found)
