"""The rules for NumPy's functions, and for the methods of arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum._codegen.c import c_type
from gpunum._loops import (
    arrays,
    calls,
    composites,
    indexing,
    numbers,
    reductions,
    ufuncs,
)
from gpunum._loops.rules import (
    ONE,
    RULES,
    ZERO,
    array_in,
    axes_in,
    dtype_in,
    elements_in,
    literal,
    number_in,
    rule,
    written_out,
)
from gpunum._loops.values import (
    DTYPES,
    NONE,
    SMALL,
    Array,
    Constant,
    Elements,
    Lazy,
    Number,
    Operand,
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


_LONG_SEARCH = 400  # elements, for which NumPy's SIMD repays a call


def _scalar(kind: type, at: Expressions, value: Value, /) -> Value:
    return ufuncs.cast(at.code, number_in(value), DTYPES[kind])


RULES.update({kind: partial(_scalar, kind) for kind in DTYPES if issubclass(kind, np.generic)})


def _reduction(
    name: str, at: Expressions, a: Value, axis: Value = NONE, *, keepdims: Value = NONE
) -> Value:
    source = elements_in(at, a)
    axes = axes_in(axis, len(source.shape))
    if ("arg" in name and isinstance(axis, Tuple)) or (name == "count_nonzero" and _COUNT_IS_INT):
        raise Uncompiled(f"this call of {name}")
    if "arg" in name and len(source.shape) == 1 and keepdims == NONE and not at.code.teams:
        is_short = numbers.compare(at.code, "le", source.shape[0], whole(_LONG_SEARCH))
        search = partial(reductions.reduce, at.code, name, source, axes)
        return at.code.select(
            is_short, search, partial(calls.call, at.code, getattr(np.ndarray, name), [source], {})
        )
    if keepdims != NONE and literal(keepdims):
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
    RULES[getattr(np, _name)] = partial(_reduction, _name)
RULES[np.amin], RULES[np.amax] = RULES[np.min], RULES[np.max]


def _spread(name: str, at: Expressions, a: Value, *, ddof: Value = ZERO) -> Value:
    source = elements_in(at, a)
    if len(source.shape) > 1 or source.dtype.kind != "f":
        raise Uncompiled(f"this call of {name}")
    return reductions.spread(at.code, name, source, numbers.as_float(at.code, ddof))


RULES[np.var], RULES[np.std] = partial(_spread, "var"), partial(_spread, "std")


@rule(np.cumsum)
def _cumsum(at: Expressions, a: Value, /) -> Value:
    """gpunum adds a short run of float64 as NumPy does."""
    source = array_in(at, a)
    if len(source.shape) > 1 or source.dtype not in (np.float64, np.int64):
        raise Uncompiled("this call of cumsum")
    return written_out(at, composites.cumsum, source)


@rule(np.roll)
def _roll(at: Expressions, a: Value, shift: Value, axis: Value = NONE) -> Value:
    code, array = at.code, array_in(at, a)
    first, *others = axes_in(axis, len(array.shape))
    if others:
        raise Uncompiled("a roll along several axes")
    made, changes = arrays.allocate(code, array.dtype, array.shape, array.order), code.shapes_change
    order = [first, *(each for each in range(len(array.shape)) if each != first)]
    code.held.append(made)
    turned = (arrays.transposed(code, each, order) for each in (made, array))
    written_out(at, composites.roll, *turned, numbers.as_index(code, shift))
    code.shapes_change = changes
    return made


def _joined(at: Expressions, parts: Value, axis_for: Callable[[int], Value]) -> Value:
    code, given = at.code, getattr(at.sequences.as_tuple(parts), "items", ())
    pieces = [each for each in given if isinstance(each, Array)]
    if len(pieces) < len(given) or len({len(each.shape) for each in pieces}) != 1:
        raise Uncompiled("this call of concatenate")
    rank, starts = len(pieces[0].shape), [ZERO]
    (axis, *others), order = axes_in(axis_for(rank), rank), tuple(range(rank))
    if others or any(each.order != order for each in pieces):
        raise Uncompiled("this call of concatenate")
    shape = list(pieces[0].shape)
    for each in pieces:
        starts.append(numbers.arithmetic(code, "add", starts[-1], each.shape[axis]))
        for other in (x for x in order if x != axis):
            shape[other] = arrays.same_length(code, shape[other], each.shape[other])
    shape[axis] = arrays.length_from(code, starts[-1])
    made = arrays.allocate(code, np.result_type(*(each.dtype for each in pieces)), tuple(shape))
    for each, start in zip(pieces, starts, strict=False):
        first = [start.text if x == axis else "0L" for x in order]
        part = replace(made, shape=each.shape, data=code.let("char *", arrays.address(made, first)))
        arrays.assign(code, part, ufuncs.converted(code, each, made.dtype))
    return made


RULES[np.concatenate] = lambda at, parts, /, axis=ZERO: _joined(at, parts, lambda _: axis)
RULES[np.hstack] = lambda at, parts, /: _joined(at, parts, lambda rank: ONE if rank > 1 else ZERO)


@rule(np.linspace)
def _linspace(at: Expressions, start: Value, stop: Value, num: Value) -> Value:
    code, ends = at.code, [number_in(each) for each in (start, stop)]
    if any(each.kind not in (int, float, np.float64) for each in ends):
        raise Uncompiled("this call of linspace")
    first, last = (numbers.as_float(code, each).text for each in ends)
    length = arrays.length_from(code, num)
    step = code.let("double", f"({last} - {first}) / (double)({length.text} - 1)")
    code.check(f"{length.text} > 1 && {step} != 0", "a linspace that does not move")

    def element(indices: Sequence[str]) -> str:
        point = f"(double){indices[0]} * {step} + {first}"
        return code.let("double", f"{indices[0]} == {length.text} - 1 ? {last} : {point}")

    return Lazy(DTYPES[float], (length,), (0,), element)


@rule(np.pad)
def _pad(at: Expressions, array: Value, pad_width: Value) -> Value:
    """With zeros, as many on each side."""
    code, source, width = at.code, array_in(at, array), literal(pad_width)
    if type(width) is not int or width < 0 or source.order != tuple(range(len(source.shape))):
        raise Uncompiled("this call of pad")
    lengths = (numbers.arithmetic(code, "add", each, whole(2 * width)) for each in source.shape)

    def element(indices: Sequence[str]) -> str:
        own, made = (
            [f"({each} - {width})" for each in indices],
            code.load(c_type(source.dtype), "0"),
        )
        tests = (f"(unsigned long){i} < {n.text}" for i, n in zip(own, source.shape, strict=True))
        with code.inside(f"if ({' && '.join(tests)}) {{"):
            inner = arrays.read(code, source, own)
            code.out.append(f"{made} = {inner};")
        return made

    shape = tuple(arrays.length_from(code, each) for each in lengths)
    return Lazy(source.dtype, shape, source.order, element, ((source, False),))


def _triangle(test: str, at: Expressions, m: Value, k: Value = ZERO) -> Value:
    code, source = at.code, elements_in(at, m)
    if len(source.shape) != 2 or source.order != (0, 1) or number_in(k).kind not in (int, np.int64):
        raise Uncompiled("this call of triu or tril")
    diagonal = numbers.within(code, numbers.as_index(code, k), SMALL, "such a diagonal")
    zero = ufuncs.cast(code, ZERO, source.dtype)

    def element(indices: Sequence[str]) -> str:
        is_kept = f"{indices[1]} - {indices[0]} {test} {diagonal.text}"
        kept = arrays.element(code, source, indices).text
        return code.let(c_type(source.dtype), f"{is_kept} ? {kept} : {zero.text}")

    return Lazy(source.dtype, source.shape, source.order, element, arrays.reads_of(source))


RULES[np.triu], RULES[np.tril] = partial(_triangle, ">="), partial(_triangle, "<=")


@rule(np.ndarray.conj, np.ndarray.conjugate)
def _conjugate(at: Expressions, a: Elements, /) -> Value:
    return ufuncs.apply(at.code, np.conjugate, a) if a.dtype.kind == "c" else a


def product(function: Callable[..., Any], at: Expressions, a: Value, b: Value, /) -> Value:
    return reductions.dot(at.code, function, elements_in(at, a), elements_in(at, b))


RULES[np.dot], RULES[np.matmul] = partial(product, np.dot), partial(product, np.matmul)


def _new(
    at: Expressions, shape: arrays.Shape, order: Sequence[int], dtype: DType, fill: Value
) -> Array:
    made = arrays.allocate(at.code, dtype, shape, order)
    if fill != NONE:
        arrays.assign(at.code, made, ufuncs.converted(at.code, number_in(fill), dtype, wraps=False))
    return made


def _filled(fill: Value, at: Expressions, shape: Value, dtype: Value = NONE) -> Value:
    return _new(at, arrays.shape_from(at.code, shape), (), dtype_in(dtype, DTYPES[float]), fill)


def _filled_like(fill: Value, at: Expressions, a: Value, /, dtype: Value = NONE) -> Value:
    like = array_in(at, a)
    return _new(at, like.shape, like.order, dtype_in(dtype, like.dtype), fill)


_FILLS: dict[str, Value] = {"empty": NONE, "zeros": ZERO, "ones": ONE}
for _name, _fill in _FILLS.items():
    RULES[getattr(np, _name)] = partial(_filled, _fill)
    RULES[getattr(np, f"{_name}_like")] = partial(_filled_like, _fill)


@rule(np.full)
def _full(at: Expressions, shape: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    fill = number_in(fill_value)
    return _new(at, arrays.shape_from(at.code, shape), (), dtype_in(dtype, fill.dtype), fill)


@rule(np.array, np.copy)
def _copy(at: Expressions, a: Value, /, *, dtype: Value = NONE) -> Value:
    if isinstance(a := at.sequences.as_tuple(a), Tuple):
        return ufuncs.from_items(at.code, a, dtype_in(dtype, None))
    source = elements_in(at, a)
    return arrays.copy(at.code, ufuncs.converted(at.code, source, dtype_in(dtype, source.dtype)))


RULES[np.array] = lambda at, a, /, dtype=NONE: _copy(at, a, dtype=dtype)
RULES[np.ndarray.astype] = lambda at, a, /, dtype: _copy(at, a, dtype=dtype)
RULES[np.ndarray.copy] = lambda at, a, /: arrays.copy(at.code, a, range(len(a.shape)))
RULES[np.ndarray.fill] = lambda at, a, value, /: indexing.put(
    at.code, array_in(at, a), Slice(NONE, NONE, NONE), number_in(value)
)


@rule(np.asarray)
def _asarray(at: Expressions, a: Value, /, dtype: Value = NONE) -> Value:
    return (
        a
        if isinstance(a, Elements) and dtype_in(dtype, a.dtype) == a.dtype
        else _copy(at, a, dtype=dtype)
    )


@rule(np.transpose)
def transpose(at: Expressions, a: Value, /, axes: Value = NONE) -> Value:
    array = array_in(at, a)
    order = range(len(array.shape))[::-1] if axes == NONE else axes_in(axes, len(array.shape))
    if len(order) != len(array.shape):
        raise Uncompiled("such axes")
    return arrays.transposed(at.code, array, order)


@rule(np.flip)
def _flip(at: Expressions, m: Value, axis: Value = NONE) -> Value:
    array = array_in(at, m)
    axes, rank = axes_in(axis, len(array.shape)), len(array.shape)
    key = Tuple(tuple(Slice(NONE, NONE, whole(-1) if i in axes else NONE) for i in range(rank)))
    return indexing.get(at.code, array, key)


@rule(np.reshape)
def _reshape(at: Expressions, a: Value, shape: Value, /) -> Value:
    code, array = at.code, array_in(at, a)
    given = list(shape.items if isinstance(shape, Tuple) else (shape,))
    if free := [i for i, each in enumerate(given) if getattr(each, "constant", None) == -1]:
        rest = arrays.size_of(
            code, [arrays.length_from(code, x) for i, x in enumerate(given) if i != free[0]]
        )
        given[free[0]] = numbers.binary(code, "floordiv", arrays.size_of(code, array.shape), rest)
    return arrays.reshaped(code, array, arrays.shape_from(code, Tuple(tuple(given))))


RULES[np.ndarray.reshape] = lambda at, a, *shape: _reshape(
    at, a, shape[0] if len(shape) == 1 else Tuple(shape)
)


@rule(np.ndarray.flatten)
def _flatten(at: Expressions, a: Elements, /) -> Value:
    made, size = arrays.copy(at.code, a, range(len(a.shape))), arrays.size_of(at.code, a.shape)
    shape, strides = (arrays.length_from(at.code, size),), (whole(a.dtype.itemsize),)
    return Array(a.dtype, shape, (0,), strides, made.data, made.owner, made.view, made.origins)


RULES[np.ravel] = lambda at, a, /: _reshape(at, a, whole(-1))


@rule(np.nonzero)
def _nonzero(at: Expressions, a: Value, /) -> Value:
    return Tuple(tuple(indexing.nonzero(at.code, elements_in(at, a))))


@rule(np.where)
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


@rule(np.round, np.around)
def _round(at: Expressions, a: Value, /) -> Value:
    if not isinstance(a, Operand) or a.dtype.kind != "f":
        raise Uncompiled("this call of round")
    return ufuncs.apply(at.code, np.rint, a)


@rule(np.clip)
def _clip(at: Expressions, a: Value, low: Value, high: Value, /) -> Value:
    if not all(isinstance(each, Operand) for each in (a, low, high)):
        raise Uncompiled("this call of clip")
    if at.code.teams:
        raised = ufuncs.apply(at.code, np.maximum, ufuncs.strong(a), low)  # type: ignore[arg-type]
        return ufuncs.apply(at.code, np.minimum, raised, high)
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
    return numbers.make(code, type(val.kind().real), f"gn_{name}({val.text})")


RULES[np.real], RULES[np.imag] = partial(part, "real"), partial(part, "imag")


def _composite(
    function: Callable[..., Any], ranks: Sequence[int], kinds: str, at: Expressions, *given: Value
) -> Value:
    fits = all(isinstance(x, Elements) and x.dtype.kind in kinds for x in given) and len(
        given
    ) == len(ranks)
    if not fits or any(rank not in (0, len(x.shape)) for x, rank in zip(given, ranks, strict=True)):  # type: ignore[union-attr]
        raise Uncompiled(f"this call of {function.__name__}")
    return written_out(at, function, *given)


RULES[np.outer] = partial(_composite, composites.outer, (1, 1), "biufc")
RULES[np.linalg.norm] = partial(_composite, composites.norm, (0,), "f")
RULES[np.cross] = partial(_composite, composites.cross, (1, 1), "iuf")
RULES[np.diff] = partial(_composite, composites.diff, (0,), "iufc")


@rule(np.searchsorted)
def _searchsorted(at: Expressions, a: Value, v: Value, side: Value = Constant("left")) -> Value:  # noqa: B008
    table, sought = array_in(at, a), ufuncs.strong(number_in(v))
    common = np.result_type(table.dtype, sought.dtype)
    if (
        len(table.shape) != 1
        or literal(side) not in ("left", "right")
        or common.kind == "c"
        or table.dtype == np.uint64
    ):
        raise Uncompiled("this call of searchsorted")
    sought = ufuncs.converted(at.code, sought, common)
    return written_out(at, composites.searchsorted, table, sought, truth(literal(side) == "right"))


def outer(ufunc: np.ufunc, at: Expressions, a: Value, b: Value, /) -> Value:
    first, second = array_in(at, a), elements_in(at, b)
    key = Tuple((*[Slice(NONE, NONE, NONE)] * len(first.shape), *[NONE] * len(second.shape)))
    return ufuncs.apply(at.code, ufunc, indexing.get(at.code, first, key), second)


def method(name: str) -> Callable[..., Any] | None:
    """Of an array."""
    own = getattr(np.ndarray, name, None)
    if own in RULES:
        return own
    is_alike = own and name not in ("sort", "partition", "resize", "compress", "choose")
    function: Callable[..., Any] | None = getattr(np, name, None) if is_alike else None
    return function
