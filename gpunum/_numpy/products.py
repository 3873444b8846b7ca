"""Matrix products, `einsum` and convolutions, as a map and a sum. That reads its operands once for
each term, so a large product of floats is left to a library."""

from __future__ import annotations

import math
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gpunum import _core, _machine
from gpunum._core import Value
from gpunum._ir.index_maps import broadcast_shapes
from gpunum._ir.nodes import BOOL, Dot, DType
from gpunum._numpy import joins, reductions, views, writes
from gpunum._numpy.arguments import ArrayT, Axis, Out, as_array, as_shape, xp
from gpunum._numpy.registry import family, need_segments, rule
from gpunum._numpy.ufuncs import cast
from gpunum._passes.short_sums import LONGEST
from gpunum._trace.containers import holds_value
from gpunum._trace.context import (
    asked_for,
    can_hand_over,
    current,
    lift,
    materialise,
    may_choose_library,
    unsupported,
)
from gpunum._trace.kinds import OWNED, READ

Label = int | str
Labels = Sequence[Label]

MOST_TERMS = 16  # for each element of the largest array, operand or result
FEW_TERMS = 1 << 18  # in all, which take a GPU less time than to end a segment
SHORT_TERMS = 1 << 14  # in all, from which the CPU does better to take a product by itself


def common_dtype(asked: DTypeLike | None, *dtypes: DType) -> DType:
    if asked is None and all(each == dtypes[0] for each in dtypes):
        return dtypes[0]
    common = asked_for(np.result_type(*dtypes) if asked is None else asked)
    for each in dtypes:
        views.check_cast(each, common)
    return common


def matvec(name: str, first: Value, second: Value, axis: Axis, dtype: DTypeLike | None) -> Value:
    """The built-in job, which is also "vecmat" and "vecdot"."""
    a, b = first, second

    def mistake(what: str) -> ValueError:
        return ValueError(f"{name}: shapes {first.shape} and {second.shape} have {what}")

    if a.ndim < 1 + (name == "matvec") or b.ndim < 1 + (name == "vecmat"):
        raise mistake("too few dimensions")
    if name == "matvec":
        b = b[..., None, :]
    elif name == "vecmat":
        a, b = a[..., None, :], views.swapaxes(b, -1, -2)
    elif axis != -1:
        a, b = views.moveaxis(a, axis, -1), views.moveaxis(b, axis, -1)
    if a.shape[-1] != b.shape[-1]:
        raise mistake("a mismatch in the axis that is summed over")
    common = common_dtype(dtype, a.dtype, b.dtype)
    space = broadcast_shapes(a.shape, b.shape)
    if common.kind == "c":
        a = cast(a, common) if name == "matvec" else xp.conjugate(cast(a, common))
        return xp.sum(a * cast(b, common), -1)
    lead = lift(a if a.size >= b.size else b)
    order = reductions.order_without(lead, (len(space) - 1,)) if lead.ndim == len(space) else None
    return current().add(Dot(), common, space[:-1], (cast(a, common), cast(b, common)), order)


def _lengths(
    operands: Sequence[_core.Array], labels: Sequence[Labels], stretching: Labels
) -> dict[Label, int]:
    """Only along the axes that are `stretching` is a length of one broadcast."""
    lengths: dict[Label, int] = {}
    for operand, own in zip(operands, labels, strict=True):
        for label, length in zip(own, operand.shape, strict=True):
            known = lengths.setdefault(label, length)
            stretches = label in stretching and 1 in (known, length) and own.count(label) == 1
            if known != length and not stretches:
                if 1 in (known, length) and label in stretching and can_hand_over():
                    raise unsupported("a diagonal that is broadcast")
                shapes = " and ".join(str(each.shape) for each in operands)
                raise ValueError(f"shapes {shapes} are not aligned: {known} is not {length}")
            lengths[label] = known if length == 1 else length
    return lengths


def _arranged(operand: ArrayT, own: Labels, space: Labels) -> ArrayT:
    """With an axis for each label of the space. A label that it has twice takes a diagonal."""
    lengths = dict(zip(own, operand.shape, strict=True))
    strides = Counter[Label]()
    for label, stride in zip(own, operand.strides, strict=True):
        strides[label] += stride
    return operand._view(0, [lengths.get(x, 1) for x in space], [strides[x] for x in space])


def _rows_and_columns(a: Value, b: Value) -> int | None:
    """For the factors of a product of two matrices: how many of the axes are the first one's."""
    split = max((axis + 1 for axis, n in enumerate(a.shape[:-1]) if n > 1), default=0)
    are_matrices = math.prod(b.shape[:split]) == 1 and split and math.prod(b.shape[split:-1]) > 1
    return split if are_matrices and a.shape[-1] == b.shape[-1] > 1 else None


def _by_itself(a: Value, b: Value, split: int) -> Value | None:
    """A pass would read each factor once for each row or column of the other. So long sums are left
    to a library, and the CPU has a loop for short ones, with the same bits."""
    length, trace = a.shape[-1], current()
    terms = a.size * b.size // length
    if length > LONGEST and terms > FEW_TERMS:
        if _machine.has_cupy() or not trace.goes_to_gpu(0):
            raise unsupported("a product of two large matrices")
        return None
    is_short = length <= LONGEST and terms > SHORT_TERMS
    if not is_short or trace.symbols is not None:
        return None
    # The host writes about as fast as the link carries, and a GPU need not store the product.
    spared_bytes = terms // length * a.dtype.itemsize - 2 * (a.nbytes + b.nbytes)
    if trace.goes_to_gpu(max(_machine.blas_seconds(terms) + spared_bytes / _machine.LINK_RATE, 0)):
        return None
    rows = np.asarray(materialise(a, READ), a.dtype).reshape(-1, length)
    columns = np.moveaxis(np.asarray(materialise(b, READ), a.dtype), -1, 0).reshape(length, -1)
    made = _core.short_product(rows, columns).reshape(a.shape[:split] + b.shape[split:-1])
    return trace.array(made, OWNED)


def contract(
    operands: Sequence[Value],
    labels: Sequence[Labels],
    kept: Labels,
    dtype: DType | None = None,
    stretching: Labels = (),
    may_be_large: bool = False,
) -> Value:
    """The sum of the operands' products over every label that is not kept."""
    current().steps_in_python += 3  # this takes as long as four rules
    lengths = _lengths(operands, labels, stretching)
    dtype = common_dtype(dtype, *(each.dtype for each in operands))
    summed = [label for label in lengths if label not in kept]
    largest = max(math.prod(lengths[each] for each in kept), *(each.size for each in operands))
    is_large = math.prod(lengths.values()) > max(MOST_TERMS * largest, FEW_TERMS)
    if is_large and dtype.kind in "fc" and not may_be_large:
        raise unsupported("a product of two large matrices")
    factors = [
        _arranged(cast(x, dtype), own, [*kept, *summed])
        for x, own in zip(operands, labels, strict=True)
    ]
    is_pair = len(factors) == 2 and len(summed) == 1 and dtype.kind in "fc" and not may_be_large
    split = is_pair and may_choose_library() and _rows_and_columns(*factors)
    if split and (made := _by_itself(factors[0], factors[1], split)) is not None:
        return made
    is_long = len(summed) == 1 and all(each.shape[-1] > LONGEST for each in factors)
    if len(factors) == 2 and is_long and dtype.kind != "c":
        total = matvec("vecdot", factors[0], factors[1], -1, dtype)
    else:
        total = math.prod(factors[1:], start=factors[0])
        axes = tuple(range(len(kept), total.ndim))
        if summed:
            total = xp.any(total, axes) if dtype == BOOL else xp.sum(total, axes, dtype)
    return total._copy(dtype, None, True)


def _delivered(name: str, result: Value, out: Out | None) -> Value:
    return result if out is None else writes.overwrite(out, writes.fitting(result, out, name))


def _plain_matvec(a: NDArray[Any], x: NDArray[Any]) -> Any:
    return (a @ x[..., None])[..., 0]


@family("matvec vecmat vecdot", is_untraced=True)
def _with_vector(
    name: str,
    x1: ArrayLike,
    x2: ArrayLike,
    *,
    out: Out | None = None,
    axis: Axis = -1,
    dtype: DType | None = None,
) -> object:
    if not can_hand_over() or not holds_value((x1, x2)):
        return _core.matvec(name, x1, x2, axis, dtype, out, None)
    result = matvec(name, a := lift(x1), b := lift(x2), axis, dtype)
    if name == "matvec":
        result = views.laid_out_as(result, _plain_matvec, a, b)
    return _delivered(name, result, out)


def _rank(operand: ArrayLike) -> int:
    """NumPy would ask a value by way of its protocol, which takes as long as to record a step."""
    return operand.ndim if isinstance(operand, Value) else np.ndim(operand)


def _are_matrices(*operands: ArrayLike, **keywords: object) -> bool:
    return len(operands) > 1 and min(map(_rank, operands[:2])) > 1


@rule(np.matmul, is_untraced=True, needs_segments=_are_matrices)
def _matmul(
    x1: ArrayLike, x2: ArrayLike, *, out: Out | None = None, dtype: DType | None = None
) -> object:
    first, second = _rank(x1), _rank(x2)
    if min(first, second) > 1:
        need_segments("a product of two matrices", x1, x2)
        stacked = range(2 - max(first, second), 0)
        labels: list[Labels] = [[*range(2 - first, 0), "i", "k"], [*range(2 - second, 0), "k", "j"]]
        product = contract([lift(x1), lift(x2)], labels, [*stacked, "i", "j"], dtype, stacked)
        return _delivered("matmul", product, out)
    name = "matvec" if first > 1 else "vecmat" if second > 1 else "vecdot"
    is_complex = x1.dtype.kind == "c" if isinstance(x1, Value) else np.iscomplexobj(x1)
    is_conjugated = name != "matvec" and is_complex  # by vecmat and vecdot
    return _with_vector(name, xp.conjugate(x1) if is_conjugated else x1, x2, out=out, dtype=dtype)


@rule(np.dot, is_untraced=True, needs_segments=_are_matrices)
def _dot(a: Any, b: Any, *, out: Out | None = None) -> object:
    a, b = (x if hasattr(x, "dtype") else np.asarray(x) for x in (a, b))
    if out is not None:
        is_alike = out.dtype == np.result_type(a, b) and views.is_packed(out, "C")
        if not (a.ndim and b.ndim and out.ndim and is_alike):
            raise unsupported("np.dot with such an out")
    if _are_matrices(a, b):
        need_segments("a product of two matrices", a, b)
        return _delivered("dot", _tensordot(lift(a), lift(b), (-1, -2)), out)
    return _matmul(a, b, out=out) if a.ndim and b.ndim else xp.multiply(a, b, out=out)


@rule(np.tensordot, needs_segments=True)
def _tensordot(a: Value, b: Value, axes: Any = 2) -> Value:
    if not isinstance(axes, tuple | list | range) and not getattr(axes, "ndim", 0):
        (count,) = as_shape(axes)
        axes = range(-count, 0), range(count)
    of_a, of_b = (views.axes_of(x, as_shape(own)) for x, own in zip((a, b), axes, strict=True))
    if len(of_a) != len(of_b):
        raise ValueError("shape-mismatch for sum")
    shared = dict(zip(of_b, of_a, strict=True))
    labels = [list(range(a.ndim)), [shared.get(axis, a.ndim + axis) for axis in range(b.ndim)]]
    return contract([a, b], labels, [x for own in labels for x in own if x not in of_a])


def _labels(term: str, rank: int) -> list[Label]:
    """The axes of an ellipsis are numbered from its end."""
    before, dots, after = term.partition("...")
    spare = rank - len(before) - len(after)
    if not set(before + after) <= set(string.ascii_letters) or spare < 0 or (spare and not dots):
        raise ValueError(
            f"einsum: the subscripts {term!r} do not fit an array of {rank} dimensions"
        )
    return [*before, *range(-spare, 0), *after]


def _is_view(subscripts: object, *operands: ArrayLike, **keywords: object) -> bool:
    """Whether an `einsum` sums over nothing."""
    if not isinstance(subscripts, str) or len(operands) != 1 or keywords.get("out") is not None:
        return False
    given, arrow, kept = subscripts.replace(" ", "").replace(".", "").partition("->")
    return np.ndim(operands[0]) > 0 and (
        set(given) == set(kept) if arrow else len(set(given)) == len(given)
    )


@rule(np.einsum, is_untraced=_is_view, needs_segments=True, out="safe")
def _einsum(
    subscripts: str,
    *operands: Any,
    out: Out | None = None,
    dtype: DType | None = None,
    optimize: object = False,
) -> object:
    """Without `optimize`, NumPy too takes every term."""
    if out is not None and dtype is not None and dtype != out.dtype:
        raise unsupported("np.einsum with a dtype that is not its out's")
    operands = tuple(map(as_array, operands))
    dtype = writes.dtype_for(out, dtype, *operands)
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    if len(terms := inputs.split(",")) != len(operands):
        raise ValueError(f"einsum: {subscripts!r} names {len(terms)} arrays, not {len(operands)}")
    labels = [_labels(term, each.ndim) for term, each in zip(terms, operands, strict=True)]
    counts = Counter(label for own in labels for label in own)
    spare = sum(type(label) is int for label in counts)
    if not arrow:
        output = "..." + "".join(sorted(x for x, n in counts.items() if n == 1 and type(x) is str))
    kept = _labels(output, len(output.replace("...", "")) + spare)
    if len(set(kept)) < len(kept) or not set(kept) <= counts.keys():
        raise ValueError(f"einsum: {output!r} must name labels of the inputs, and each only once")
    if _is_view(subscripts, *operands):
        if dtype is not None and dtype != operands[0].dtype:  # NumPy's releases differ on it
            raise unsupported("np.einsum of one array with another dtype")
        _lengths(operands, labels, ())
        return _arranged(operands[0], labels[0], kept)
    for each in operands:
        views.check_cast(each.dtype, each.dtype if dtype is None else dtype, "safe")
    total = contract(
        [*map(lift, operands)], labels, kept, dtype, list(counts), may_be_large=not optimize
    )
    return total if optimize else views.laid_out_as(total, np.einsum, subscripts, *operands)


@rule(np.inner, needs_segments=True)
def _inner(a: Value, b: Value) -> Value:
    return _tensordot(a, b, (-1, -1) if a.ndim and b.ndim else 0)


@rule(np.outer, out="ufunc")
def _outer(a: Value, b: Value) -> Value:
    return xp.multiply(views.reshape(a, (a.size, 1)), views.reshape(b, -1))


@rule(np.vdot, needs_segments=True)
def _vdot(a: Value, b: Value) -> Value:
    if a.shape == b.shape and a.dtype.kind in "fc":
        return xp.sum(xp.conjugate(a) * b)
    return matvec("vecdot", views.reshape(a, -1), views.reshape(b, -1), -1, None)


@rule(np.cross, needs_segments=True)
def _cross(
    a: Value,
    b: Value,
    axisa: Axis = -1,
    axisb: Axis = -1,
    axisc: Axis = -1,
    axis: Axis | None = None,
) -> Value:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    a, b = views.moveaxis(a, axisa, -1), views.moveaxis(b, axisb, -1)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise unsupported("a cross product of vectors that do not have three components")
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in [(1, 2), (2, 0), (0, 1)]]
    return views.moveaxis(joins.stack([*map(lift, parts)], -1), -1, axisc)


@rule(np.kron, needs_segments=True)
def _kron(a: Value, b: Value) -> Value:
    rank = max(a.ndim, b.ndim)
    first, second = ((1,) * (rank - each.ndim) + each.shape for each in (a, b))
    a = views.reshape(a, [n for length in first for n in (length, 1)])
    b = views.reshape(b, [n for length in second for n in (1, length)])
    return views.reshape(a * b, [m * n for m, n in zip(first, second, strict=True)])


@rule(np.correlate, needs_segments=True)
def _correlate(a: Value, v: Value, mode: str = "valid") -> Value:
    """With a short filter, as a sum of shifted copies of the signal."""
    dtype = np.result_type(a.dtype, v.dtype)
    if not (a.ndim == v.ndim == 1 and 0 < len(v) <= min(len(a), MOST_TERMS) and dtype.kind == "f"):
        raise unsupported("this convolution or correlation")
    reach = len(v) - 1
    borders = {"valid": (0, 0), "same": (len(v) // 2, reach // 2), "full": (reach, reach)}
    if mode not in borders:
        raise unsupported(f"the mode {mode!r}")
    if mode == "valid":
        return xp.sum(views.windows(cast(a, dtype), v.shape) * v, 1)
    # An infinite weight must not meet the zeros of the border.
    exists, near = (
        views.windows(xp.pad(each, borders[mode]), v.shape)
        for each in (joins.filled(a.shape, 1, BOOL), cast(a, dtype))
    )
    return xp.sum(xp.where(exists, near * v, 0), 1)


@rule(np.convolve, needs_segments=True)
def _convolve(a: Value, v: Value, mode: str = "full") -> Value:
    if a.ndim != 1 or v.ndim != 1:
        raise unsupported("a convolution of other than vectors")
    return _correlate(v, a[::-1], mode) if len(v) > len(a) else _correlate(a, v[::-1], mode)
