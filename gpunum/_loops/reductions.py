"""Reductions and products of slices. Floats are added in the order of kernels/portable/order.h."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum._codegen.c import c_type
from gpunum._core import C
from gpunum._ir.nodes import BOOL, FLOAT64, INT64, DType
from gpunum._loops import arrays, calls, numbers, ordered, teams, ufuncs
from gpunum._loops.values import (
    Array,
    Elements,
    Lazy,
    Number,
    Operand,
    Uncompiled,
    Value,
    truth,
    whole,
)

if TYPE_CHECKING:
    from gpunum._loops.code import Code

NAMES = ("sum", "mean", "min", "max", "argmin", "argmax", "any", "all", "count_nonzero")
_COMPLEX128 = np.dtype(np.complex128)
_MANY_TERMS = 1 << 14  # of a product, which the built-in job then takes
_MOST_KERNEL_TERMS = 1 << 24  # of a product of matrices, which a library does better
_LONG_FOR_A_THREAD = 32
Term = Callable[[Sequence[str]], Number]


class _Sequence:
    """The elements that give one result."""

    def __init__(
        self, code: Code, source: Elements, axes: Sequence[int], kept: Sequence[str]
    ) -> None:
        self.code, self.source, self._kept = code, source, kept
        self.axes = [axis for axis in source.order if axis in axes]
        self.length = arrays.size_of(code, [source.shape[axis] for axis in axes])

    def visit(self, step: Callable[[Number], str], axes: Sequence[int] = ()) -> None:
        with arrays.over(self.code, self.source.shape, axes or self.axes) as own:
            indices = [own[i] if i in self.axes else each for i, each in enumerate(self._kept)]
            text = step(arrays.element(self.code, self.source, indices))
            self.code.out.append(text)

    def fold(
        self,
        dtype: DType,
        call: str,
        term: str = "{}",
        of: DType | None = None,
        is_sorted: bool = False,
    ) -> str:
        """By a kernel's team. The terms have that dtype too, unless it is `of`."""
        code, axes = self.code, sorted(self.axes) if is_sorted else self.axes
        assert code.teams

        def one(number: str) -> str:
            own = arrays.digits(code, self.source.shape, axes, number)
            indices = [own[i] if i in axes else each for i, each in enumerate(self._kept)]
            return term.format(arrays.element(code, self.source, indices).text)

        code.array_steps += 1
        return code.teams.folded(c_type(dtype), call, self.length, c_type(of or dtype), one)

    def inner(self) -> str:
        """The results whose elements lie between two of these."""
        after = self.source.order[self.source.order.index(self.axes[-1]) + 1 :]
        return arrays.size_of(self.code, [self.source.shape[axis] for axis in after]).text

    def run(self, array: Array) -> str:
        """The address and the stride of that array's elements along the one axis."""
        own = ["0L" if n.constant == 1 else i for i, n in zip(self._kept, array.shape, strict=True)]
        return f"{arrays.address(array, own)}, {array.strides[self.axes[0]].text}"


def _float_sum(each: _Sequence, factors: Sequence[Array]) -> Number:
    """In float64. The elements are the products of the factors, if there are any."""
    code, source, length = each.code, each.source, each.length
    wide = _COMPLEX128 if source.dtype.kind == "c" else FLOAT64
    if code.teams:
        return Number(wide.type, each.fold(wide, f"gn_float_sum({{}}, {each.inner()}"))
    total = code.load(c_type(wide), "0")
    is_short = numbers.compare(code, "le", length, whole(C.GN_SHORT_SEQUENCE))

    def one_by_one() -> Value:
        each.visit(lambda x: f"{total} += {x.text};")
        return length

    def in_lanes() -> Value:
        ending = f"{length.text}, {each.inner()})"
        if factors:
            runs = ", ".join([*map(each.run, factors), "0, 0"][:2])
            code.out.append(f"{total} = batch->dot({factors[0].dtype.itemsize}, {runs}, {ending};")
            return length
        terms, count = arrays.allocate(code, wide, (length,)).data, code.load("long", "0")
        each.visit(lambda x: f"(({c_type(wide)} *){terms})[{count}++] = {x.text};")
        for offset, part in enumerate(["__real__", "__imag__"] if wide.kind == "c" else [""]):
            call = f"batch->dot(8, {terms} + {8 * offset}, {wide.itemsize}, 0, 0, {ending}"
            code.out.append(f"{part} {total} = {call};")
        return length

    code.select(is_short, one_by_one, in_lanes)
    return Number(wide.type, total)


def _extreme(each: _Sequence, name: str) -> Number:
    code, dtype, is_least = each.code, each.source.dtype, name.endswith("min")
    code.check(f"{each.length.text} > 0", f"the {name} of nothing")
    sign = "<" if is_least else ">"
    if dtype.kind == "f" and "arg" not in name:
        worst, term = "~" * (not is_least) + "INT64_MAX", f"gn_order_key({{}}, {int(is_least)})"
        if code.teams:
            key = each.fold(INT64, f"gn_extreme<{int(is_least)}>({{}}, (long){worst}", term)
            return numbers.make(code, dtype.type, f"gn_of_order_key({key})")
        key = code.load("long", worst)

        def by_key(x: Number) -> str:
            own = code.let("long", term.format(x.text))
            return f"{key} = {own} {sign} {key} ? {own} : {key};"

        each.visit(by_key)
        return numbers.make(code, dtype.type, f"gn_of_order_key({key})")
    worst = "GN_INFINITY" if is_least else "-GN_INFINITY"
    if dtype.kind != "f":
        ends = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        worst = f"{ends[is_least] % (1 << 64)}UL"
    best = code.load(c_type(dtype), worst)
    given = f"<{int(is_least)}>({{}}, {best}"
    if code.teams and "arg" in name:
        return Number(np.int64, each.fold(INT64, f"gn_search{given}", of=dtype, is_sorted=True))
    if code.teams:
        return Number(dtype.type, each.fold(dtype, f"gn_extreme{given}"))
    if "arg" not in name:
        each.visit(lambda x: f"{best} = {x.text} {sign} {best} ? {x.text} : {best};")
        return Number(dtype.type, best)
    found, count = code.load("long", "0"), code.load("long", "0")

    has_nan = code.load("_Bool", "0")

    def search(x: Number) -> str:
        """With no branch, which would often be mispredicted."""
        wins = f"{x.text} {sign} {best}"
        move = f"{found} ^= ({found} ^ {count}++) & -(long)({wins});"
        return f"{move} {best} = {wins} ? {x.text} : {best}; {has_nan} |= {x.text} != {x.text};"

    def first_nan(x: Number) -> str:
        return (
            f"if ({has_nan} && {x.text} != {x.text}) {found} = {count}, {has_nan} = 0; {count}++;"
        )

    each.visit(search, sorted(each.axes))
    if dtype.kind == "f":
        with code.inside(f"if ({has_nan}) {{ {count} = 0;"):
            each.visit(first_nan, sorted(each.axes))
    return Number(np.int64, found)


def _result_dtype(name: str, dtype: DType) -> DType:
    if name == "sum" and dtype.kind in "biu":
        return np.dtype(np.uint64) if dtype.kind == "u" else INT64
    if name == "mean" and dtype.kind in "biu":
        return FLOAT64
    return BOOL if name in ("any", "all") else dtype if name in NAMES[:4] else INT64


def _one(each: _Sequence, name: str, dtype: DType, factors: Sequence[Array]) -> Number:
    code = each.code
    if name.endswith(("min", "max")):
        return _extreme(each, name)
    if dtype.kind in "fc":
        total = _float_sum(each, factors)
        if name == "mean":
            total = numbers.make(code, total.kind, f"{total.text} / (double){each.length.text}")
        return ufuncs.cast(code, total, dtype)
    made = code.load(c_type(dtype), str(int(name == "all")))
    sign, test = {"sum": ("+", ""), "any": ("|", " != 0"), "all": ("&", " != 0")}.get(
        name, ("+", " != 0")
    )
    if code.teams:
        function = "gn_whole_sum" if sign == "+" else f"gn_extreme<{int(name == 'all')}>"
        return Number(dtype.type, each.fold(dtype, f"{function}({{}}, {made}", f"{{}}{test}"))
    each.visit(lambda x: f"{made} {sign}= {x.text}{test};")
    return Number(dtype.type, made)


def reduce(
    code: Code,
    name: str,
    source: Elements,
    axes: Sequence[int],
    dtype: DType | None = None,
    factors: Sequence[Array] = (),
) -> Operand:
    if source.dtype.kind == "c" and name.endswith(("min", "max")):
        raise Uncompiled(f"the {name} of complex numbers")
    dtype = _result_dtype(name, source.dtype) if dtype is None else dtype
    if isinstance(source, Array) and source.dtype.kind == "f" and len(axes) == 1:
        factors = (source,)
    kept = [axis for axis in range(len(source.shape)) if axis not in axes]
    arrays.burn(code, source.shape)
    if not kept:
        return _one(_Sequence(code, source, axes, ["0L"] * len(axes)), name, dtype, factors)
    if name.endswith(("min", "max")):
        length = arrays.size_of(code, [source.shape[axis] for axis in axes])
        code.check(f"{length.text} > 0", f"the {name} of nothing")
    loops = [axis for axis in source.order if axis in kept]
    order = () if "arg" in name else [kept.index(axis) for axis in loops]
    made = arrays.allocate(code, dtype, tuple(source.shape[axis] for axis in kept), order)

    def by(size: str, target: Array | None = made) -> Value:
        with arrays.over(code, source.shape, loops, target, size) as indices:
            result = _one(_Sequence(code, source, axes, indices), name, dtype, factors)
            arrays.put(code, made, [indices[axis] for axis in kept], result.text)
        return made

    if not code.teams or not arrays.is_divided(code, made):
        by(teams.THREAD, None)
        return made
    # A warp takes a long sequence, unless threads can read neighbouring ones and are busy enough.
    length = arrays.size_of(code, [source.shape[axis] for axis in axes])
    code.teams.check_length(length)
    is_warps = numbers.compare(code, "gt", length, whole(_LONG_FOR_A_THREAD))
    if source.order[-1] in kept and is_warps.constant is not False:
        is_few = f"{arrays.size_of(code, made.shape).text} * 8 <= {code.teams.now.name}.size()"
        is_warps = Number(bool, f"{is_warps.text} && {is_few}")
    code.select(is_warps, partial(by, teams.WARP), partial(by, teams.THREAD))
    return made


def spread(code: Code, name: str, source: Elements, ddof: Number) -> Number:
    """The "var" or the "std" of a vector of floats."""
    array = arrays.stored(code, source)
    arrays.burn(code, array.shape)
    given = f"{array.dtype.itemsize}, {array.data}, {array.strides[0].text}, {array.shape[0].text}"
    if code.teams:
        variance = _Sequence(code, array, [0], ["0L"]).fold(FLOAT64, f"gn_spread({{}}, {ddof.text}")
    else:
        variance = code.load("double", f"batch->variance({given}, {ddof.text})")
    return numbers.make(code, array.dtype.type, f"sqrt({variance})" if name == "std" else variance)


def _of_matrices(code: Code, a: Array, b: Array) -> Value:
    """Row by row, which suits SIMD, and still adds each element's terms one by one."""
    dtype = np.result_type(a.dtype, b.dtype)
    wide = {"f": FLOAT64, "c": _COMPLEX128}.get(dtype.kind, dtype)
    made = arrays.allocate(code, wide, (a.shape[0], b.shape[1]))
    arrays.assign(code, made, ufuncs.cast(code, whole(0), wide))
    arrays.burn(code, space := (*a.shape, b.shape[1]))
    with arrays.over(code, space, (0, 1)) as (i, k, _):
        x = ufuncs.cast(code, arrays.element(code, a, (i, k)), dtype)
        with arrays.over(code, space, (2,), made) as (_, _, j):
            y = ufuncs.cast(code, arrays.element(code, b, (k, j)), dtype)
            total = arrays.element(code, made, (i, j)).text
            arrays.put(code, made, (i, j), f"{total} + {_term(code, dtype, x, y).text}")
    return ufuncs.converted(code, made, dtype)


def _term(code: Code, dtype: DType, x: Number, y: Number) -> Number:
    if dtype.kind == "c":
        return numbers.product(code, dtype.type, x, y)
    return numbers.make(code, dtype.type, f"wrapping({x.text}) * wrapping({y.text})")


def _with_axis(code: Code, array: Array, place: int) -> Array:
    axes = arrays.axes_of(array)
    axes.insert(place, (whole(1), whole(0), -1))
    return arrays.view(code, array, array.data, axes)


def _contract(code: Code, a: Elements, b: Elements, order: tuple[int, ...]) -> Operand:
    """Along the last axis. They have the same rank. Products for a vector are not rounded."""
    dtype = np.result_type(a.dtype, b.dtype)
    wide = FLOAT64 if dtype.kind == "f" and len(order) < 3 else dtype

    def term(x: Number, y: Number) -> Number:
        x, y = (ufuncs.cast(code, ufuncs.cast(code, each, dtype), wide) for each in (x, y))
        return _term(code, wide, x, y)

    terms = arrays.mapped(code, wide, term, a, b)
    assert isinstance(terms, Lazy)
    terms = Lazy(wide, terms.shape, order, terms.element, terms.reads)
    factors = [x for x in (a, b) if isinstance(x, Array) and x.dtype == dtype and dtype.kind == "f"]
    name = "any" if dtype == BOOL else "sum"
    return reduce(
        code,
        name,
        terms,
        [len(order) - 1],
        dtype,
        factors if len(factors) == 2 else (),
    )


def dot(code: Code, function: Callable[..., Any], a: Elements, b: Elements) -> Value:
    """Of vectors and matrices, with the bits of ordered.py, which takes the large ones."""
    ranks = len(a.shape), len(b.shape)
    if ranks == (1, 1):
        arrays.same_length(code, a.shape[0], b.shape[0])
        return _contract(code, a, b, (0,))
    first, second = arrays.stored(code, a), arrays.stored(code, b)
    by_call = partial(calls.call, code, function, (first, second), {})
    if max(ranks) > 2:
        return by_call()
    length = arrays.same_length(code, a.shape[-1], b.shape[0])
    terms = arrays.size_of(code, (*a.shape, *b.shape[1:]))
    if ranks == (2, 2) and code.teams:
        code.check(f"{terms.text} <= {_MOST_KERNEL_TERMS}", "a large product of matrices")
        columns = _with_axis(code, arrays.transposed(code, second, (1, 0)), 0)
        return _contract(code, _with_axis(code, first, 1), columns, (0, 1, 2))
    if ranks == (2, 2):
        is_short = numbers.compare(code, "le", length, whole(C.GN_SHORT_SEQUENCE))
        is_few = numbers.compare(code, "le", terms, whole(ordered.MANY_TERMS))
        is_small: Any = code.select(is_short, lambda: is_few, lambda: is_short)
        in_line = partial(_of_matrices, code, first, second)
        return code.select(is_small, in_line, partial(by_call, is_ordered=False))
    if ranks == (2, 1):
        pair, order = (first, _with_axis(code, second, 0)), first.order
    else:
        turned = arrays.transposed(code, second, (1, 0))
        pair, order = (_with_axis(code, first, 0), turned), turned.order
    is_small = truth(True) if code.teams else numbers.compare(code, "le", terms, whole(_MANY_TERMS))
    return code.select(is_small, partial(_contract, code, *pair, order), by_call)
