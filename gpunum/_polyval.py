"""Polynomials."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gpunum import _core
from gpunum._types import Device, takes_two

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from gpunum._core import Out


@takes_two
def polyval(
    p: ArrayLike,
    x: ArrayLike,
    *,
    ascending: bool = False,
    compensated: bool = False,
    dtype: DTypeLike | None = None,
    out: Out = None,
    device: Device | None = None,
) -> Any:
    """The polynomial with coefficients `p` at each point of `x`, as `np.polyval`.

    `p[0]` is the leading coefficient or, with `ascending=True`, the constant. The method is
    Horner's rule with fused multiply-add, in `dtype`, which defaults to the common dtype of `p` and
    `x`. With `compensated=True` the result is as accurate as if Horner's rule had run in twice
    that precision, for about eleven times the arithmetic.

    >>> gn.polyval([1, 0, -2], [0.0, 3.0])
    array([-2.,  7.])
    >>> gn.polyval([1, 0, -2], 3.0, ascending=True)
    np.float64(-17.0)
    """
    return _core.polyval(p, x, ascending, compensated, dtype, out, device)
