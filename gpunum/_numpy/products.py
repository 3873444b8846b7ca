"""Matrix products, `einsum` and convolutions, as a map and a sum. That reads its operands once for
each term, so a large product of floats is left to a library."""

from __future__ import annotations

import math
import string
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gpunum import _core
from gpunum._ir.nodes import BOOL
from gpunum._numpy import views
from gpunum._numpy.joins import filled
from gpunum._numpy.ufuncs import cast
from gpunum._passes.short_sums import LONGEST
from gpunum._trace.context import asked_for, lift, unsupported

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    Labels = Sequence[Any]

MOST_TERMS = 16  # for each element of the largest array, operand or result
FEW_TERMS = 1 << 18  # in all, which take less time than to end a segment


def _lengths(
    operands: Sequence[Any], labels: Sequence[Labels], stretching: Labels
) -> dict[Any, int]:
    """Only along the axes that are `stretching` is a length of one broadcast."""
    lengths: dict[Any, int] = {}
    for operand, own in zip(operands, labels, strict=True):
        for label, length in zip(own, operand.shape, strict=True):
            known = lengths.setdefault(label, length)
            stretches = label in stretching and 1 in (known, length) and own.count(label) == 1
            if known != length and not stretches:
                shapes = " and ".join(str(each.shape) for each in operands)
                raise ValueError(f"shapes {shapes} are not aligned: {known} is not {length}")
            lengths[label] = known if length == 1 else length
    return lengths


def _arranged(operand: Any, own: Labels, space: Labels) -> Any:
    """With an axis for each label of the space. A label that it has twice takes a diagonal."""
    lengths = dict(zip(own, operand.shape, strict=True))
    steps = Counter[Any]()
    for label, step in zip(own, operand.strides, strict=True):
        steps[label] += step
    return operand._view(
        0, [lengths.get(each, 1) for each in space], [steps[each] for each in space]
    )


def contract(
    operands: Sequence[Any],
    labels: Sequence[Labels],
    kept: Labels,
    dtype: Any = None,
    stretching: Labels = (),
    may_be_large: bool = False,
) -> Any:
    """The sum of the operands' products over every label that is not kept."""
    lengths = _lengths(operands, labels, stretching)
    dtype = asked_for(np.result_type(*(x.dtype for x in operands)) if dtype is None else dtype)
    summed = [label for label in lengths if label not in kept]
    largest = max(math.prod(lengths[each] for each in kept), *(each.size for each in operands))
    is_large = math.prod(lengths.values()) > max(MOST_TERMS * largest, FEW_TERMS)
    if is_large and dtype.kind in "fc" and not may_be_large:
        raise unsupported("a product of two large matrices")
    for each in operands:
        views.check_cast(each.dtype, dtype)
    factors = [
        _arranged(cast(x, dtype), own, [*kept, *summed])
        for x, own in zip(operands, labels, strict=True)
    ]
    is_long = len(summed) == 1 and all(each.shape[-1] > LONGEST for each in factors)
    if len(factors) == 2 and is_long and dtype.kind != "c":
        total = _core.matvec("vecdot", factors[0], factors[1], -1, dtype, None, None)
    else:
        total = math.prod(factors[1:], start=factors[0])
        axes = tuple(range(len(kept), total.ndim))
        if summed:
            total = np.any(total, axes) if dtype == BOOL else np.sum(total, axes, dtype)
    return total._copy(dtype, None, True)


def matmul(a: Any, b: Any, dtype: Any = None) -> Any:
    a, b = lift(a), lift(b)
    stacked = range(2 - max(a.ndim, b.ndim), 0)
    labels = [[*range(2 - a.ndim, 0), "i", "k"], [*range(2 - b.ndim, 0), "k", "j"]]
    return contract([a, b], labels, [*stacked, "i", "j"], dtype, stacked)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = lift(a), lift(b)
    of_a, of_b = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    of_a, of_b = normalize_axis_tuple(of_a, a.ndim), normalize_axis_tuple(of_b, b.ndim)
    if len(of_a) != len(of_b):
        raise ValueError("shape-mismatch for sum")
    shared = dict(zip(of_b, of_a, strict=True))
    labels = [list(range(a.ndim)), [shared.get(axis, a.ndim + axis) for axis in range(b.ndim)]]
    return contract([a, b], labels, [x for own in labels for x in own if x not in of_a])


def _labels(term: str, rank: int) -> list[Any]:
    """The axes of an ellipsis are numbered from its end."""
    before, dots, after = term.partition("...")
    spare = rank - len(before) - len(after)
    if not set(before + after) <= set(string.ascii_letters) or spare < 0 or (spare and not dots):
        raise ValueError(
            f"einsum: the subscripts {term!r} do not fit an array of {rank} dimensions"
        )
    return [*before, *range(-spare, 0), *after]


def is_view(subscripts: Any, *operands: Any, **keywords: Any) -> bool:
    """Whether an `einsum` sums over nothing."""
    if not isinstance(subscripts, str) or len(operands) != 1 or keywords.get("out") is not None:
        return False
    given, arrow, kept = subscripts.replace(" ", "").replace(".", "").partition("->")
    return np.ndim(operands[0]) > 0 and (
        set(given) == set(kept) if arrow else len(set(given)) == len(given)
    )


def _einsum(subscripts: Any, *given: Any, dtype: Any = None, optimize: Any = False) -> Any:
    """Without `optimize`, NumPy too takes every term."""
    if not isinstance(subscripts, str):
        raise unsupported("np.einsum with lists for subscripts")
    operands = list(map(views.ours, given))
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
    if is_view(subscripts, *given):
        if dtype is not None and dtype != operands[0].dtype:  # NumPy's releases differ on it
            raise unsupported("np.einsum of one array with another dtype")
        _lengths(operands, labels, ())
        return _arranged(operands[0], labels[0], kept)
    for each in operands if dtype is not None else ():
        views.check_cast(each.dtype, dtype, "safe")
    total = contract(operands, labels, kept, dtype, list(counts), may_be_large=not optimize)
    return total if optimize else views.laid_out_as(total, np.einsum, subscripts, *operands)


def _inner(a: Any, b: Any) -> Any:
    return tensordot(a, b, (-1, -1) if np.ndim(a) and np.ndim(b) else 0)


def _vdot(a: Any, b: Any) -> Any:
    a, b = lift(a), lift(b)
    if a.shape == b.shape and a.dtype.kind in "fc":
        return np.sum(np.conjugate(a) * b)
    return _core.matvec("vecdot", views.reshape(a, -1), views.reshape(b, -1), -1, None, None, None)


def _kron(a: Any, b: Any) -> Any:
    a, b = lift(a), lift(b)
    rank = max(a.ndim, b.ndim)
    first, second = ((1,) * (rank - each.ndim) + each.shape for each in (a, b))
    a = views.reshape(a, [n for length in first for n in (length, 1)])
    b = views.reshape(b, [n for length in second for n in (1, length)])
    return views.reshape(a * b, [m * n for m, n in zip(first, second, strict=True)])


def _correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    """With a short filter, as a sum of shifted copies of the signal."""
    a, v = lift(a), lift(v)
    dtype = np.result_type(a.dtype, v.dtype)
    if not (a.ndim == v.ndim == 1 and 0 < len(v) <= min(len(a), MOST_TERMS) and dtype.kind == "f"):
        raise unsupported("this convolution or correlation")
    reach = len(v) - 1
    borders = {"valid": (0, 0), "same": (len(v) // 2, reach // 2), "full": (reach, reach)}
    if not isinstance(mode, str) or mode not in borders:
        raise unsupported(f"the mode {mode!r}")
    windows = partial(np.lib.stride_tricks.sliding_window_view, window_shape=len(v))
    if mode == "valid":
        return np.sum(windows(cast(a, dtype)) * v, 1)
    # An infinite weight must not meet the zeros of the border.
    exists = windows(np.pad(filled(a.shape, 1, BOOL), borders[mode]))
    return np.sum(np.where(exists, windows(np.pad(cast(a, dtype), borders[mode])) * v, 0), 1)


def _convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = lift(a), lift(v)
    if a.ndim != 1 or v.ndim != 1:
        raise unsupported("a convolution of other than vectors")
    return _correlate(v, a[::-1], mode) if len(v) > len(a) else _correlate(a, v[::-1], mode)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.tensordot: tensordot,
    np.einsum: _einsum,
    np.inner: _inner,
    np.vdot: _vdot,
    np.kron: _kron,
    np.convolve: _convolve,
    np.correlate: _correlate,
}
