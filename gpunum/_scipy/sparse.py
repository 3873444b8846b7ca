"""Products of sparse matrices with dense arrays. These rules are for the compiled functions that
all of SciPy's operators come down to, each of which adds its product to its last argument."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpunum._core import C, Value, hooks
from gpunum._interop.handover import hand_over
from gpunum._ir.index_maps import Shape
from gpunum._ir.nodes import FLOAT64, INT64, DType, SparseSums, part_dtype
from gpunum._numpy import bounds, indirect, joins, views, writes
from gpunum._numpy.offers import OFFERS, SECOND_OFFERS, offered
from gpunum._numpy.ufuncs import cast, paired
from gpunum._scipy.filters import MOST_TERMS, require
from gpunum._trace.context import current, lift, materialise, require_gpu
from gpunum._trace.kinds import CALL, READ

_TOOLS = "scipy.sparse._sparsetools"
FEWEST_PRODUCTS = 4  # with a vector, which take SciPy about as long as to rearrange the matrix

Indices = NDArray[np.signedinteger[Any]]
Rows = tuple[Indices, Indices, NDArray[Any]]
"""The starts, the columns and the values."""


@dataclass
class _Matrix:
    """What a call knows of one, for as long as nothing writes to its arrays."""

    calls: int = 0
    products: int = 0
    has_long_rows: bool | None = None
    levels: list[Indices] = field(default_factory=list)
    """The starts of its leaves, and then of the leaves of their totals."""
    entries: tuple[Indices, NDArray[Any]] | None = None
    """Its columns and values, unless it has them by rows already."""


def _levels(starts: Indices, leaf: int = C.GN_SPARSE_LEAF) -> list[Indices]:
    """As kernels/portable/order.h cuts the rows."""
    lengths = np.diff(starts)
    if lengths.max() <= leaf:
        return [starts]
    leaves = -(lengths // -leaf)
    firsts = np.concatenate([[0], np.cumsum(leaves)])
    shifts = np.repeat(starts[:-1] - leaf * firsts[:-1], leaves)
    own = np.append(shifts + leaf * np.arange(firsts[-1]), starts[-1])
    return [own.astype(starts.dtype), *_levels(firsts.astype(starts.dtype), C.GN_SPARSE_TOTALS)]


def _of_columns(shape: Shape, starts: Indices, rows: Indices, values: NDArray[Any]) -> Rows:
    matrix = sys.modules["scipy.sparse"].csc_array((values, rows, starts), shape).tocsr()
    return matrix.indptr, matrix.indices, matrix.data


def _of_triples(height: int, rows: Indices, columns: Indices, values: NDArray[Any]) -> Rows:
    """With a column for each entry at first, since SciPy would add up those with one place."""
    starts = np.arange(len(rows) + 1, dtype=rows.dtype if len(rows) < 2**31 - 1 else INT64)
    starts, entries, values = _of_columns((height, len(rows)), starts, rows, values)
    return starts, columns[entries].astype(starts.dtype, copy=False), values


def _known(arrays: tuple[Value, ...], form: object) -> _Matrix:
    """Each array's notes have a token, which goes when that is written."""
    notes = [bounds.notes_on(each) for each in arrays]
    tokens = [
        x.setdefault((y._offset, y.shape, y.strides, "token"), object())
        for x, y in zip(notes, arrays, strict=True)
    ]
    known: dict[Any, _Matrix] = notes[0].setdefault("matrices", {})
    if (key := (form, *tokens)) not in known and len(known) > FEWEST_PRODUCTS:
        known.clear()
    return known.setdefault(key, _Matrix())


def _rearranged(matrix: _Matrix, width: int) -> bool:
    """Whether that has begun to repay."""
    matrix.products += width
    trace = current()
    return matrix.products >= FEWEST_PRODUCTS or trace.is_strict or trace.mode != CALL


def _real_product(
    levels: list[Value], columns: Value, values: Value, x: Value, width: int
) -> Value:
    wide, entries = FLOAT64 if x.dtype.kind == "f" else INT64, [columns, values]
    for starts in levels:
        count = (len(starts) - 1) * width
        x, entries = indirect.from_tables(SparseSums(width), wide, count, starts, x, *entries), []
    return x


def _as(array: Value, dtype: DType) -> Value:
    return array if array.dtype == dtype else cast(array, dtype)


def _add_product(
    levels: list[Value], columns: Value, values: Value, x: Value, y: Value, width: int
) -> None:
    element = part_dtype(y.dtype) if y.dtype.kind in "fc" else INT64
    if is_complex := x.dtype.kind == "c":
        x = joins.stack([x.real, x.imag], -1)
    product = partial(
        _real_product, levels, columns, x=_as(x, element), width=width * (1 + is_complex)
    )
    parts = [values.real, values.imag] if values.dtype.kind == "c" else [values]
    sums = [product(_as(each, element)) for each in parts]
    if is_complex:
        sums = [paired(each[::2], each[1::2], np.dtype(complex)) for each in sums]
    total = sums[0]
    if sums[1:]:
        real, imag = (
            (sums[0].real - sums[1].imag, sums[0].imag + sums[1].real) if is_complex else sums
        )
        total = paired(real, imag, np.dtype(complex))
    total = _as(views.reshape(total, y.shape), y.dtype)
    is_zeros = y._constant == 0 and y.dtype == FLOAT64  # and a sum from zero is never -0
    writes.overwrite(y, total if is_zeros else y + total)


def _multiply(
    arrays: tuple[Value, ...],
    by_rows: Callable[..., Rows] | None,
    form: object,
    x: Value,
    y: object,
    width: int,
) -> None:
    """`by_rows` takes the real arrays. Without it, they are the starts, columns and values."""
    target = writes.traced(y)
    require(
        target.dtype.kind != "b" and all(each.size for each in (*arrays, x, target)),
        "such a product",
    )
    matrix = _known(arrays if by_rows else arrays[:1], form)
    matrix.calls += 1
    if matrix.calls == 1:  # a lone product does not repay a look at the rows and a further pass
        require_gpu(1e-9 * arrays[-1].size * width)
    if not by_rows and matrix.has_long_rows is None:
        matrix.has_long_rows = bool(np.diff(materialise(arrays[0], READ)).max() > C.GN_SPARSE_LEAF)
    if (by_rows or matrix.has_long_rows) and not matrix.levels:
        require(_rearranged(matrix, width), "a first product")
        rows = by_rows(*(materialise(each, READ) for each in arrays)) if by_rows else None
        require(not rows or rows[1].size, "an empty matrix")
        matrix.levels = _levels(rows[0] if rows else materialise(arrays[0], READ))
        matrix.entries = rows and rows[1:]
    columns, values = map(lift, matrix.entries or arrays[1:])
    levels = [*map(lift, matrix.levels or arrays[:1])]
    _add_product(levels, _as(columns, levels[0].dtype), values, x, target, width)


@offered(_TOOLS, "csr_matvecs csc_matvecs", needs_segments=True)
def _compressed(
    name: str,
    height: int,
    length: int,
    width: int,
    starts: Value,
    indices: Value,
    values: Value,
    x: Value,
    y: object,
) -> None:
    by_rows = partial(_of_columns, (height, length)) if name.startswith("csc") else None
    _multiply((starts, indices, values), by_rows, (name[:3], height), x, y, width)


@offered(_TOOLS, "csr_matvec csc_matvec", needs_segments=True)
def _compressed_vector(
    name: str,
    height: int,
    length: int,
    starts: Value,
    indices: Value,
    values: Value,
    x: Value,
    y: object,
) -> None:
    _compressed(name, height, length, 1, starts, indices, values, x, y)


@offered(_TOOLS, "coo_matmat_dense", needs_segments=True)
def _triples(
    count: int, width: int, rows: Value, columns: Value, values: Value, x: Value, y: Any
) -> None:
    require(width and count == len(rows), "an empty product")
    height = y.size // width
    _multiply((rows, columns, values), partial(_of_triples, height), ("coo", height), x, y, width)


@offered(_TOOLS, "coo_matvec", needs_segments=True)
def _triples_vector(
    count: int, rows: Value, columns: Value, values: Value, x: Value, y: Any
) -> None:
    _triples(count, 1, rows, columns, values, x, y)


@offered(_TOOLS, "dia_matvecs", needs_segments=True)
def _diagonals(
    height: int,
    length: int,
    count: int,
    stored: int,
    offsets: Value,
    values: Value,
    width: int,
    x: Value,
    y: object,
) -> None:
    """A sum of shifted views, which needs no indices."""
    target = writes.traced(y)
    require(0 < count <= MOST_TERMS and target.size and x.size, "such a product")
    total, x = views.reshape(target, (height, width)), views.reshape(x, (length, width))
    for diagonal, offset in zip(values, materialise(offsets, READ).tolist(), strict=True):
        first, last = max(offset, 0), min(height + offset, length, stored)
        if first < last:
            terms = _as(diagonal[first:last, None], target.dtype) * _as(x[first:last], target.dtype)
            total = total + joins.padded(
                terms, ((first - offset, height + offset - last), (0, 0)), "constant"
            )
    writes.overwrite(target, views.reshape(total, target.shape))


@offered(_TOOLS, "dia_matvec", needs_segments=True)
def _diagonals_vector(
    height: int,
    length: int,
    count: int,
    stored: int,
    offsets: Value,
    values: Value,
    x: Value,
    y: object,
) -> None:
    _diagonals(height, length, count, stored, offsets, values, 1, x, y)


def _by_scipy(function: Any, /, *arguments: object) -> Any:
    """As other code it might write to the matrix, so that nothing would be known of that."""
    trace = hooks.converted()
    if trace is None or not trace.has_segments:
        return NotImplemented
    return hand_over(trace, function.__name__, function, arguments, {}, arguments[-1:])


SECOND_OFFERS.update({name: _by_scipy for name in OFFERS if name.startswith(_TOOLS)})
