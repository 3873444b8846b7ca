"""The public reductions. Each goes straight to C, which has it traced where it must be."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, SupportsIndex

from gpunum._core import reduce
from gpunum._types import Device, gives_bool, gives_index, gives_number

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from gpunum._core import Axes, Out


def ddof_of(ddof: float, correction: float | None) -> float:
    if correction is not None and ddof != 0:
        raise ValueError("ddof and correction can't be provided simultaneously.")
    return ddof if correction is None else correction


@gives_number
def sum(
    a: ArrayLike,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
    device: Device | None = None,
) -> Any:
    """Sum of the elements, as `np.sum`.

    Floats accumulate in float64, pairwise, on every axis. Integers wrap.

    >>> gn.sum([[1, 2], [3, 4]], axis=1)
    array([3, 7])
    """
    return reduce("sum", a, axis, dtype, out, keepdims, 0, device, where, initial)


@gives_number
def prod(
    a: ArrayLike,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
    device: Device | None = None,
) -> Any:
    """Product of the elements, as `np.prod`.

    For floats the exponent is carried apart, so only the final result can overflow.

    >>> gn.prod([2.0**900, 2.0**900, 2.0**-900, 2.0**-899])
    np.float64(2.0)
    """
    return reduce("prod", a, axis, dtype, out, keepdims, 0, device, where, initial)


@gives_number
def mean(
    a: ArrayLike,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    where: ArrayLike = True,
    device: Device | None = None,
) -> Any:
    """Arithmetic mean, as `np.mean`, accumulated in float64."""
    return reduce("mean", a, axis, dtype, out, keepdims, 0, device, where, None)


@gives_number
def var(
    a: ArrayLike,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    where: ArrayLike = True,
    correction: float | None = None,
    device: Device | None = None,
) -> Any:
    """Variance, as `np.var`, in one pass and in float64. The divisor is `n - ddof`.

    >>> gn.var([1e9 + 1, 1e9 + 2, 1e9 + 3], ddof=1)
    np.float64(1.0)
    """
    ddof = ddof_of(ddof, correction)
    return reduce("var", a, axis, dtype, out, keepdims, ddof, device, where, None)


@gives_number
def std(
    a: ArrayLike,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    where: ArrayLike = True,
    correction: float | None = None,
    device: Device | None = None,
) -> Any:
    """Standard deviation, as `np.std`: the square root of `var`."""
    ddof = ddof_of(ddof, correction)
    return reduce("std", a, axis, dtype, out, keepdims, ddof, device, where, None)


@gives_number
def min(
    a: ArrayLike,
    axis: Axes = None,
    *,
    out: Out = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
    device: Device | None = None,
) -> Any:
    """Smallest element, as `np.min`. NaN propagates, and -0 is less than +0."""
    return reduce("min", a, axis, None, out, keepdims, 0, device, where, initial)


@gives_number
def max(
    a: ArrayLike,
    axis: Axes = None,
    *,
    out: Out = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
    device: Device | None = None,
) -> Any:
    """Largest element, as `np.max`. NaN propagates, and +0 is greater than -0."""
    return reduce("max", a, axis, None, out, keepdims, 0, device, where, initial)


def minmax(
    a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, device: Device | None = None
) -> tuple[Any, Any]:
    """`(min, max)` in one pass over the array.

    >>> gn.minmax([3, -1, 7])
    (np.int64(-1), np.int64(7))
    """
    low, high = reduce("minmax", a, axis, None, None, keepdims, 0, device)
    return low, high


@gives_index
def argmin(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    *,
    out: Out = None,
    keepdims: bool = False,
    device: Device | None = None,
) -> Any:
    """Index of the first smallest element, or of the first NaN, as `np.argmin`."""
    return reduce("argmin", a, axis, None, out, keepdims, 0, device)


@gives_index
def argmax(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    *,
    out: Out = None,
    keepdims: bool = False,
    device: Device | None = None,
) -> Any:
    """Index of the first largest element, or of the first NaN, as `np.argmax`."""
    return reduce("argmax", a, axis, None, out, keepdims, 0, device)


@gives_bool
def any(
    a: ArrayLike,
    axis: Axes = None,
    *,
    out: Out = None,
    keepdims: bool = False,
    where: ArrayLike = True,
    device: Device | None = None,
) -> Any:
    """Whether any element is nonzero, as `np.any`."""
    return reduce("any", a, axis, None, out, keepdims, 0, device, where, None)


@gives_bool
def all(
    a: ArrayLike,
    axis: Axes = None,
    *,
    out: Out = None,
    keepdims: bool = False,
    where: ArrayLike = True,
    device: Device | None = None,
) -> Any:
    """Whether every element is nonzero, as `np.all`."""
    return reduce("all", a, axis, None, out, keepdims, 0, device, where, None)


@gives_index
def count_nonzero(
    a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, device: Device | None = None
) -> Any:
    """Number of nonzero elements, as `np.count_nonzero`."""
    return reduce("count_nonzero", a, axis, None, None, keepdims, 0, device)


@gives_number
def nansum(
    a: ArrayLike,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
    device: Device | None = None,
) -> Any:
    """`sum` that takes NaN as zero."""
    return reduce("nansum", a, axis, dtype, out, keepdims, 0, device, where, initial)


@gives_number
def nanmean(
    a: ArrayLike,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    where: ArrayLike = True,
    device: Device | None = None,
) -> Any:
    """`mean` of the elements that are not NaN; NaN if there are none."""
    return reduce("nanmean", a, axis, dtype, out, keepdims, 0, device, where, None)


@gives_number
def nanvar(
    a: ArrayLike,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    where: ArrayLike = True,
    correction: float | None = None,
    device: Device | None = None,
) -> Any:
    """`var` of the elements that are not NaN; NaN if there are `ddof` or fewer."""
    ddof = ddof_of(ddof, correction)
    return reduce("nanvar", a, axis, dtype, out, keepdims, ddof, device, where, None)


@gives_number
def nanstd(
    a: ArrayLike,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    where: ArrayLike = True,
    correction: float | None = None,
    device: Device | None = None,
) -> Any:
    """`std` of the elements that are not NaN; NaN if there are `ddof` or fewer."""
    ddof = ddof_of(ddof, correction)
    return reduce("nanstd", a, axis, dtype, out, keepdims, ddof, device, where, None)


@gives_number
def nanmin(
    a: ArrayLike,
    axis: Axes = None,
    *,
    out: Out = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
    device: Device | None = None,
) -> Any:
    """`min` of the elements that are not NaN; NaN if there are none."""
    return reduce("nanmin", a, axis, None, out, keepdims, 0, device, where, initial)


@gives_number
def nanmax(
    a: ArrayLike,
    axis: Axes = None,
    *,
    out: Out = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
    device: Device | None = None,
) -> Any:
    """`max` of the elements that are not NaN; NaN if there are none."""
    return reduce("nanmax", a, axis, None, out, keepdims, 0, device, where, initial)


@gives_index
def nanargmin(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    *,
    out: Out = None,
    keepdims: bool = False,
    device: Device | None = None,
) -> Any:
    """`argmin` that passes over NaN. Raises ValueError if a slice holds nothing else."""
    return reduce("nanargmin", a, axis, None, out, keepdims, 0, device)


@gives_index
def nanargmax(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    *,
    out: Out = None,
    keepdims: bool = False,
    device: Device | None = None,
) -> Any:
    """`argmax` that passes over NaN. Raises ValueError if a slice holds nothing else."""
    return reduce("nanargmax", a, axis, None, out, keepdims, 0, device)
