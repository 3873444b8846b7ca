"""`np.linalg` and large products, on CuPy's arrays. Where rounding would decide the outcome, as it
does for a singular matrix, they refuse, and NumPy decides."""

from __future__ import annotations

import importlib
import operator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum._interop import cupy_link
from gpunum._interop.cupy_link import CupyArray, is_finite, require
from gpunum._numpy.ufuncs import cast

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType

    from gpunum._core import Value
    from gpunum._interop.calls import Step

EPSILON = float(np.finfo(float).eps)
WORST_CONDITION = 1e-4 / EPSILON
FARTHEST = 1e100  # from one, of a matrix's largest element; cuSOLVER does not scale as LAPACK does


def _largest(a: CupyArray) -> Any:
    return abs(a).max((-2, -1))


def _matrices(a: CupyArray, is_square: bool = False) -> Any:
    """In double precision, in which NumPy factors every matrix."""
    require(a.ndim > 1 and not (is_square and a.shape[-2] != a.shape[-1]), "it has another shape")
    a = a.astype(complex if a.dtype.kind == "c" else float, order="C")
    sizes = _largest(a)
    is_usual = ((sizes > 1 / FARTHEST) & (sizes < FARTHEST)).all()
    require(is_usual and is_finite(a), "a matrix is zero, tiny or huge, or holds NaN")
    return a


def _checked(function: Callable[..., Any]) -> Callable[..., Any]:
    """Only if it is told to does CuPy raise for a failure."""

    def call(*arguments: object, **keywords: object) -> Any:
        with importlib.import_module("cupyx").errstate(linalg="raise"):
            return function(cupy_link.module(), *arguments, **keywords)

    return call


def _require_regular(a: CupyArray, solution: CupyArray) -> None:
    """For the solution of a system whose right-hand sides are about one in size."""
    require((_largest(a) * _largest(solution) < WORST_CONDITION).all(), "a matrix is near singular")
    require(is_finite(solution), "a matrix is singular")


def _probe(cupy: ModuleType, a: CupyArray) -> Any:
    """A right-hand side that no singular matrix is likely to have a solution for."""
    column = cupy.asarray(np.sin(np.arange(1.0, a.shape[-1] + 1) ** 2).astype(a.dtype))
    return cupy.broadcast_to(column[:, None], (*a.shape[:-1], 1))


def _inv(cupy: ModuleType, a: CupyArray) -> Any:
    a = _matrices(a, is_square=True)
    _require_regular(a, inverse := cupy.linalg.inv(a))
    return inverse


def _solve(cupy: ModuleType, a: CupyArray, b: CupyArray) -> Any:
    a, columns = _matrices(a, is_square=True), b[:, None] if b.ndim == 1 else b
    require(columns.shape[-2] == a.shape[-1] and is_finite(b), "b has another shape, or holds NaN")
    stack = np.broadcast_shapes(a.shape[:-2], columns.shape[:-2])
    dtype = np.result_type(a.dtype, b.dtype)
    a, columns = (cupy.broadcast_to(x, stack + x.shape[-2:]).astype(dtype) for x in (a, columns))
    both = cupy.linalg.solve(a, cupy.concatenate([columns, _probe(cupy, a)], -1))
    _require_regular(a, both[..., -1:])
    return both[..., 0] if b.ndim == 1 else both[..., :-1]


def _determinant(name: str, cupy: ModuleType, a: CupyArray) -> Any:
    a = _matrices(a, is_square=True)
    _require_regular(a, cupy.linalg.solve(a, _probe(cupy, a).copy()))
    sign, logarithm = cupy.linalg.slogdet(a)
    return sign * cupy.exp(logarithm) if name == "det" else (sign, logarithm)


def _matrix_power(cupy: ModuleType, a: CupyArray, n: int) -> Any:
    """NumPy's products, in its order."""
    n = operator.index(n)
    require(n and a.dtype.kind in "fc", "the power is zero, or the matrix holds integers")
    require(a.shape[-2] == a.shape[-1] and is_finite(a), "it is not square, or holds NaN")
    factor, power = _inv(cupy, a).astype(a.dtype) if n < 0 else a, None
    for place, digit in enumerate(f"{abs(n):b}"[::-1]):
        factor = factor @ factor if place else factor
        if digit == "1":
            power = factor if power is None else power @ factor
    require(power is not None and is_finite(power), "it overflows")
    return power


def _cholesky(cupy: ModuleType, a: CupyArray, /) -> Any:
    a = _hermitian(cupy, a, "L")
    lower = cupy.linalg.cholesky(a)
    pivots, given = (abs(x.diagonal(0, -2, -1)) for x in (lower, a))
    is_definite = (pivots * pivots * WORST_CONDITION > given).all() and is_finite(lower)
    require(is_definite, "a matrix is not clearly positive definite")
    return lower


def _hermitian(cupy: ModuleType, a: CupyArray, triangle: str) -> Any:
    """NumPy reads only one triangle, and the real part of the diagonal."""
    a = _matrices(a, is_square=True)
    rows = cupy.arange(a.shape[-1])[:, None]
    is_read = rows > rows.T if triangle.upper() == "L" else rows < rows.T
    return cupy.where(is_read, a, cupy.where(rows == rows.T, a.real, a.swapaxes(-1, -2).conj()))


def _eigen(name: str, cupy: ModuleType, a: CupyArray, UPLO: str = "L") -> Any:
    found = getattr(cupy.linalg, name)(_hermitian(cupy, a, UPLO))
    return tuple(found) if name == "eigh" else found


def _qr(cupy: ModuleType, a: CupyArray, mode: str = "reduced") -> Any:
    require(mode in ("reduced", "complete", "r"), "it has another mode")
    return cupy.linalg.qr(_matrices(a), mode)


def _svd(
    cupy: ModuleType, a: CupyArray, full_matrices: bool = True, compute_uv: bool = True
) -> Any:
    return cupy.linalg.svd(_matrices(a), bool(full_matrices), bool(compute_uv))


def _significant(values: CupyArray, share: float) -> Any:
    """Which singular values are above that share of the largest."""
    require(share >= 0, "the cutoff is negative")
    top = values[..., :1]
    is_clear = (abs(values - share * top) > (8 * EPSILON + share / 2) * top).all()
    require(is_clear, "a singular value is near the cutoff")
    return values > share * top


def _pseudo_inverse(cupy: ModuleType, a: CupyArray, share: float) -> tuple[Any, Any, Any, Any]:
    """Its two factors, the singular values, and which of those count."""
    u, values, vh = cupy.linalg.svd(_matrices(a), False)
    counts = _significant(values, share)
    scales = cupy.where(counts, 1 / values, 0)
    left, right = (each.swapaxes(-1, -2).conj() for each in (vh, u))
    return left * scales[..., None, :], right, values, counts


def _pinv(cupy: ModuleType, a: CupyArray, rcond: float | None = None) -> Any:
    left, right, _, _ = _pseudo_inverse(cupy, a, 1e-15 if rcond is None else float(rcond))
    return left @ right


def _lstsq(cupy: ModuleType, a: CupyArray, b: CupyArray, rcond: float | None = None) -> Any:
    require(a.ndim == 2 and len(a) == len(b) and is_finite(b), "b has another shape, or holds NaN")
    share = EPSILON * max(a.shape) if rcond is None else float(rcond)
    require(share < 1, "the cutoff is above every singular value")
    left, right, values, counts = _pseudo_inverse(cupy, a, share)
    x, rank = left @ (right @ b), int(counts.sum())
    residuals = (abs(b - a @ x) ** 2).sum(0).reshape(-1)
    return x, residuals if len(a) > rank == a.shape[1] else residuals[:0], np.int32(rank), values


def _matrix_rank(cupy: ModuleType, A: CupyArray) -> Any:
    share = float(np.finfo(A.dtype if A.dtype.kind in "fc" else float).eps) * max(A.shape[-2:])
    return _significant(cupy.linalg.svd(_matrices(A), compute_uv=False), share).sum(-1)


def _norm(
    cupy: ModuleType, x: CupyArray, ord: Any = None, axis: Any = None, keepdims: bool = False
) -> Any:
    """Of matrices. Those of vectors are fused."""
    axes = (0, 1) if axis is None and x.ndim == 2 else axis
    matrices = _matrices(cupy.moveaxis(x, axes, (-2, -1)))
    if ord in (2, -2, "nuc"):
        sizes = cupy.linalg.svd(matrices, compute_uv=False)
    else:
        require(ord in (1, -1, np.inf, -np.inf), "it has another order")
        sizes = abs(matrices).sum(-2 if abs(ord) == 1 else -1)
    norms = sizes.sum(-1) if ord == "nuc" else sizes.max(-1) if ord > 0 else sizes.min(-1)
    return cupy.expand_dims(norms, axes) if keepdims else norms


def multiply_stack(product: Callable[..., Any], a: Any, b: Any) -> Any:
    """A stack of matrices times one matrix is one product, where the libraries would take many."""
    is_stack = getattr(a, "ndim", 0) > 2 and getattr(b, "ndim", 0) == 2 and type(a) is type(b)
    is_plain = is_stack and type(a).__name__ == "ndarray" and a.size and a.flags.c_contiguous
    if not (is_plain and a.dtype.kind in "fc" and a.shape[-1] == len(b)):
        return product(a, b)
    return product(a.reshape(-1, len(b)), b).reshape(*a.shape[:-1], b.shape[1])


def _multiplied(library: ModuleType, a: CupyArray, b: CupyArray, name: str) -> Any:
    return multiply_stack(getattr(library, name), a, b)


def _record_product(name: str, step: Step, a: Value, b: Value) -> Value:
    dtype = np.result_type(a.dtype, b.dtype)
    is_plain = dtype.kind in "fc" and min(a.ndim, b.ndim) > 1 and a.shape[-1] == b.shape[-2]
    require(is_plain, "it takes other arguments")
    shape = (*a.shape[:-1], *b.shape[:-2], b.shape[-1])
    if name == "matmul":
        shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    return step.record(_multiplied, (cast(a, dtype), cast(b, dtype)), (name,), dtype, shape)


def _product(name: str, cupy: ModuleType, *arguments: object, **keywords: object) -> Any:
    """Those of integers are fused."""
    arrays = [each for each in arguments if isinstance(each, cupy.ndarray)]
    dtype = np.result_type(*(each.dtype for each in arrays))
    is_plain = keywords.keys() <= {"axes", "optimize"} and all(each.ndim for each in arrays)
    require(dtype.kind in "fc" and is_plain, "it takes other arguments")
    given = [x.astype(dtype, copy=False) if isinstance(x, cupy.ndarray) else x for x in arguments]
    return getattr(cupy, name)(*given, **keywords)


def _convolve(
    name: str, cupy: ModuleType, a: CupyArray, v: CupyArray, mode: str | None = None
) -> Any:
    """CuPy's own may choose an FFT, whose errors would drown small elements and spread a NaN. Its
    direct method passes over weights that are zero, and pads with zeros."""
    mode = mode if mode is not None else ("full" if name == "convolve" else "valid")
    a, v = (v, a) if len(v) > len(a) and name == "convolve" else (a, v)
    dtype = np.result_type(a.dtype, v.dtype)
    require(a.ndim == v.ndim == 1 and len(v) <= len(a), "the second array is too long")
    require(dtype.kind in "fc" and mode in ("full", "same", "valid"), "it takes other arguments")
    is_sure = is_finite(v) and ((dtype.kind == "f" and v.all()) or is_finite(a))
    require(is_sure, "a weight of zero would meet NaN or an infinity")
    v = v if name == "convolve" else v[::-1].conj()
    signal = importlib.import_module("cupyx.scipy.signal")
    return signal.convolve(a.astype(dtype, copy=False), v.astype(dtype), mode, "direct")


def _named(function: Callable[..., Any], names: str) -> dict[str, Callable[..., Any]]:
    return {name: _checked(partial(function, name)) for name in names.split()}


OF_ONE_MATRIX = {
    **{
        each.__name__[1:]: _checked(each)
        for each in (_inv, _pinv, _cholesky, _qr, _svd, _matrix_rank, _matrix_power, _norm)
    },
    **_named(_eigen, "eigh eigvalsh"),
    **_named(_determinant, "det slogdet"),
}
SOLVERS = {"solve": _checked(_solve), "lstsq": _checked(_lstsq)}
MATRIX_PRODUCTS = {name: partial(_record_product, name) for name in ("matmul", "dot")}
PRODUCTS = _named(_product, "tensordot inner einsum")
CONVOLUTIONS = _named(_convolve, "convolve correlate")
