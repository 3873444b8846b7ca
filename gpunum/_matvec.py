"""Products of matrices and vectors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, SupportsIndex

from gpunum import _core
from gpunum._types import Device, takes_two

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from gpunum._core import Out


@takes_two
def matvec(
    A: ArrayLike,
    x: ArrayLike,
    *,
    dtype: DTypeLike | None = None,
    out: Out = None,
    device: Device | None = None,
) -> Any:
    """Matrix times vector, as `np.matvec`: shapes (..., m, n) and (..., n) give (..., m).

    Floats accumulate in float64. Integers are exact, and wrap in the result's dtype; pass a
    wider `dtype` to keep them whole.

    >>> gn.matvec([[1, 2], [3, 4]], [10, 1])
    array([12, 34])
    """
    return _core.matvec("matvec", A, x, -1, dtype, out, device)


@takes_two
def vecmat(
    x: ArrayLike,
    A: ArrayLike,
    *,
    dtype: DTypeLike | None = None,
    out: Out = None,
    device: Device | None = None,
) -> Any:
    """Vector times matrix, as `np.vecmat`: shapes (..., n) and (..., n, m) give (..., m).

    >>> gn.vecmat([10, 1], [[1, 2], [3, 4]])
    array([13, 24])
    """
    return _core.matvec("vecmat", x, A, -1, dtype, out, device)


@takes_two
def vecdot(
    x: ArrayLike,
    y: ArrayLike,
    axis: SupportsIndex = -1,
    *,
    dtype: DTypeLike | None = None,
    out: Out = None,
    device: Device | None = None,
) -> Any:
    """Dot products along `axis`, as `np.vecdot`. The other axes broadcast.

    >>> gn.vecdot([1.0, 2.0], [3.0, 4.0])
    np.float64(11.0)
    """
    return _core.matvec("vecdot", x, y, axis, dtype, out, device)
