"""The ufuncs of complex numbers, in real arithmetic. Infinities, NaN and signed zeros are as in
Annex G of the C standard, which NumPy follows."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpunum._ir.builder import Real, call, choose
from gpunum._ir.nodes import BOOL, FLOAT64


class Complex(NamedTuple):
    real: Real
    imag: Real


def _where(condition: Real, z: Complex, w: Complex) -> Complex:
    return Complex(choose(condition, z.real, w.real), choose(condition, z.imag, w.imag))


def _multiply(z: Complex, w: Complex) -> Complex:
    """With the roundings of NumPy's loop on a processor that has fused multiply-add."""
    (a, b), (c, d) = z, w
    return Complex(call("multiply_add", a, c, -(b * d)), call("multiply_add", a, d, b * c))


def _divide(z: Complex, w: Complex) -> Complex:
    """Smith's method, which squares nothing."""
    (a, b), (c, d) = z, w
    is_wide = abs(d) <= abs(c)
    large, small = choose(is_wide, c, d), choose(is_wide, d, c)
    is_zero = large.equals(0) & is_wide
    ratio = small / large
    scale = 1 / choose(is_zero, 0, large + small * ratio)
    real = choose(is_wide, a + b * ratio, a * ratio + b)
    imag = choose(is_wide, b - a * ratio, b * ratio - a)
    return Complex(choose(is_zero, a, real) * scale, choose(is_zero, b, imag) * scale)


def _reciprocal(z: Complex) -> Complex:
    a, b = z
    is_wide = abs(b) <= abs(a)
    large, small = choose(is_wide, a, b), choose(is_wide, b, a)
    ratio = small / large
    size = large + small * ratio
    real, imag = choose(is_wide, 1, ratio) / size, -choose(is_wide, ratio, 1) / size
    with np.errstate(all="ignore"):  # NaN before NumPy 2.6, and infinite since
        of_zero = float(np.reciprocal(np.zeros(1, complex)).real[0])
    return Complex(choose(large.equals(0) & is_wide, of_zero, real), imag)


def _sizes(z: Complex) -> tuple[Real, Real]:
    """The larger part's size, and the smaller's as a share of it. An infinity beats a NaN."""
    a, b = abs(z.real), abs(z.imag)
    large = choose(call("isinf", a) | call("isinf", b), math.inf, call("maximum", a, b))
    is_plain = (large > 0) & (large < math.inf)
    return large, choose(is_plain, call("minimum", a, b) / large, 0)


def _absolute(z: Complex) -> Real:
    large, share = _sizes(z)
    return call("sqrt", call("multiply_add", share, share, 1)) * large


def _largest_exponent(x: Real) -> float:
    return math.floor(math.log(np.finfo(x.dtype).max))


def _times_or_zero(size: Real, factor: Real) -> Real:
    """An exact zero stays one, even beside an infinity or a NaN."""
    return choose(factor.equals(0), factor * call("copysign", 1, size), size * factor)


def _exp(z: Complex) -> Complex:
    """The size alone may overflow where neither part does, so a large one comes in two halves."""
    a, b = z
    is_large = a > _largest_exponent(a)
    size = call("exp", choose(is_large, a * 0.5, a))
    again = choose(is_large, size, 1)
    has_no_angle = call("isinf", a) & ~call("isfinite", b)
    real = choose(has_no_angle, size, size * call("cos", b) * again)
    imag = choose(has_no_angle & (a < 0), 0, size * call("sin", b) * again)
    return Complex(real, choose(b.equals(0), b, imag))


def _log(z: Complex) -> Complex:
    """Near the unit circle, log1p keeps the digits that tell the size from one."""
    large, share = _sizes(z)
    small = call("minimum", abs(z.real), abs(z.imag))
    is_near = (large > 0.5) & (large < 2)
    excess = call("multiply_add", large - 1, large + 1, small * small)
    rest = call("log1p", choose(is_near, excess, share * share))
    real = call("log", choose(is_near, 1, large)) + 0.5 * rest
    return Complex(real, call("arctan2", z.imag, z.real))


def _sqrt(z: Complex) -> Complex:
    """Parts near either end of the range are scaled by a power of four first."""
    a, b = z
    limits = np.finfo(a.dtype)
    large = call("maximum", abs(a), abs(b))
    root = choose(large > float(limits.max) / 4, 0.5, a.constant(1))
    root = choose(large < float(limits.tiny) * 4, 2.0**limits.nmant, root)
    x, y = a * root * root, b * root * root
    major = call("sqrt", (abs(x) + _absolute(Complex(x, y))) * 0.5) / root
    major = choose(call("isinf", b), math.inf, major)
    minor = choose(major.equals(0), 0, abs(b) / (major + major))
    minor = choose(call("isinf", b), math.inf, minor)
    is_left = a < 0
    return Complex(
        choose(is_left, minor, major), call("copysign", choose(is_left, major, minor), b)
    )


def _plain_product(z: Complex, w: Complex) -> Complex:
    (a, b), (c, d) = z, w
    return Complex(a * c - b * d, a * d + b * c)


def _whole_power(z: Complex, n: Real) -> Complex:
    """By squaring, for an exponent below 100 in size. The first three skip the factor of one."""
    one = Complex(n.constant(1), n.constant(0))
    square = _plain_product(z, z)
    result, factor, rest = one, z, abs(n)
    for _ in range(7):
        half = call("floor", rest * 0.5)
        result = _where(rest > half + half, _plain_product(result, factor), result)
        factor, rest = _plain_product(factor, factor), half
    result = _where(n < 0, _divide(one, result), result)
    for exponent, power in enumerate([z, square, _plain_product(z, square)], 1):
        result = _where(n.equals(exponent), power, result)
    return result


def _power(z: Complex, w: Complex) -> Complex:
    """The exponent magnifies the logarithm's error, so that is always found in float64. As in
    NumPy, a small whole exponent needs none, which keeps a power of i exact."""
    base, exponent = (Complex(*(part.cast(FLOAT64) for part in each)) for each in (z, w))
    real, imag = (part.cast(z.real.dtype) for part in _exp(_multiply(exponent, _log(base))))
    is_whole = w.imag.equals(0) & w.real.equals(call("floor", w.real)) & (abs(w.real) < 100)
    real, imag = _where(is_whole, _whole_power(z, w.real), Complex(real, imag))
    of_zero = choose(w.real > 0, 0, real.constant(math.nan))
    is_zero, is_one = (x.real.equals(0) & x.imag.equals(0) for x in (z, w))
    return Complex(
        choose(is_one, 1, choose(is_zero, of_zero, real)),
        choose(is_one, 0, choose(is_zero, of_zero, imag)),
    )


def _hyperbolic(first: str, second: str) -> Callable[[Complex], Complex]:
    def function(z: Complex) -> Complex:
        a, b = z
        sizes = [call(name, a) for name in (first, second)]
        turns = [call("cos", b), call("sin", b)]
        real, imag = (
            choose(size.equals(0), _times_or_zero(turn, size), _times_or_zero(size, turn))
            for size, turn in zip(sizes, turns, strict=True)
        )
        has_no_angle = call("isinf", a) & ~call("isfinite", b)
        return Complex(choose(has_no_angle, math.inf, real), imag)

    return function


def _tanh(z: Complex) -> Complex:
    """Past 20, the real part has become one."""
    a, b = z
    is_far = abs(a) > 20
    angle = choose(call("isinf", a) & ~call("isfinite", b), 0, b)
    sine, cosine, sinh = call("sin", angle), call("cos", angle), call("sinh", a)
    scale = sinh * sinh + cosine * cosine
    real = choose(is_far, call("copysign", 1, a) + 0 * abs(sine), sinh * call("cosh", a) / scale)
    imag = sine * cosine * choose(is_far, 4 * call("exp", -2 * abs(a)), 1 / scale)
    return Complex(choose(a.equals(0), a, real), choose(b.equals(0), b, imag))


def _turned(z: Complex) -> Complex:
    """Times i."""
    return Complex(-z.imag, z.real)


def _turned_back(z: Complex) -> Complex:
    return Complex(z.imag, -z.real)


def _scaled(z: Complex, factor: float) -> Complex:
    return Complex(z.real * factor, z.imag * factor)


def _has_nan(z: Complex) -> Real:
    return call("isnan", z.real) | call("isnan", z.imag)


def _less(z: Complex, w: Complex, name: str = "less") -> Real:
    """As in a dictionary."""
    are_numbers = ~(call("isnan", z.imag) | call("isnan", w.imag))
    return ((z.real < w.real) & are_numbers) | (z.real.equals(w.real) & call(name, z.imag, w.imag))


def _each(name: str) -> Callable[..., Complex]:
    return lambda *z: Complex(*(call(name, *parts) for parts in zip(*z, strict=True)))


def _truth(name: str) -> Callable[..., Real]:
    return lambda *z: call(name, *(x.real.cast(BOOL) | x.imag.cast(BOOL) for x in z))


_sinh, _cosh = _hyperbolic("sinh", "cosh"), _hyperbolic("cosh", "sinh")

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _each(name) for name in ("add", "subtract", "negative", "rint")},
    **{f"logical_{name}": _truth(f"logical_{name}") for name in ("and", "or", "xor", "not")},
    "complex": Complex,
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "where": _where,
    "positive": lambda z: z,
    "conjugate": lambda z: Complex(z.real, -z.imag),
    "multiply": _multiply,
    "square": lambda z: _multiply(z, z),
    "divide": _divide,
    "reciprocal": _reciprocal,
    "absolute": _absolute,
    "exp": _exp,
    "exp2": lambda z: _exp(_scaled(z, math.log(2))),
    "log": _log,
    "log2": lambda z: _scaled(_log(z), math.log2(math.e)),
    "log10": lambda z: _scaled(_log(z), math.log10(math.e)),
    "sqrt": _sqrt,
    "power": _power,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": lambda z: _turned_back(_sinh(_turned(z))),
    "cos": lambda z: _cosh(_turned(z)),
    "tan": lambda z: _turned_back(_tanh(_turned(z))),
    "equal": lambda z, w: z.real.equals(w.real) & z.imag.equals(w.imag),
    "not_equal": lambda z, w: ~(z.real.equals(w.real) & z.imag.equals(w.imag)),
    "less": _less,
    "less_equal": lambda z, w: _less(z, w, "less_equal"),
    "greater": lambda z, w: _less(w, z),
    "greater_equal": lambda z, w: _less(w, z, "less_equal"),
    "maximum": lambda z, w: _where(_has_nan(z) | _less(w, z, "less_equal"), z, w),
    "minimum": lambda z, w: _where(_has_nan(z) | _less(z, w, "less_equal"), z, w),
    "isnan": _has_nan,
    "isinf": lambda z: call("isinf", z.real) | call("isinf", z.imag),
    "isfinite": lambda z: call("isfinite", z.real) & call("isfinite", z.imag),
}
