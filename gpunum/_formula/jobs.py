"""gpunum's own jobs on traced values. `_core` hands its calls to the functions of the same name."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._formula.graph import BOOL, FLOAT64, Reduction, Value, lift, supported
from gpunum._formula.ufuncs import cast, multiply_add, result_type, where
from gpunum._formula.views import broadcast_to, check_cast, overwrite

if TYPE_CHECKING:
    from gpunum._formula.graph import DType


def _deliver(result: Any, out: Any) -> Any:
    return result if out is None else overwrite(out, result)


def reduce(
    name: str, a: Any, axis: Any, dtype: Any, out: Any, keepdims: bool, ddof: float, device: Any
) -> Any:
    if name == "minmax":
        return tuple(
            reduce(end, a, axis, None, None, keepdims, 0, device) for end in ("min", "max")
        )
    return _deliver(_reduced(name, lift(a), axis, dtype, keepdims, float(ddof)), out)


def _reduced(
    name: str,
    a: Any,
    axis: Any,
    dtype: Any = None,
    keepdims: bool = False,
    ddof: float = 0,
    stored_as: DType | None = None,
) -> Any:
    computed_as, reduced = _core.check_reduction(name, a.shape, a.dtype, axis, dtype)
    if name == "nansum" and a.dtype.kind == "f" and computed_as.kind != "f":
        a = where(np.isnan(a), 0, a)  # the cast would lose the NaN
    axes = tuple(axis for axis in range(a.ndim) if reduced[axis])
    shape = tuple(
        1 if gone else n for n, gone in zip(a.shape, reduced, strict=True) if keepdims or not gone
    )
    detail = Reduction(name, axes, computed_as, ddof)
    return a.graph.add("reduce", stored_as or computed_as, shape, a.node, detail=detail)


def _common_dtype(dtype: Any, *operands: Any) -> DType:
    common = supported(
        result_type(*(each.dtype for each in operands)) if dtype is None else np.dtype(dtype)
    )
    for operand in operands:
        check_cast(operand.dtype, common)
    return common


def matvec(name: str, first: Any, second: Any, axis: Any, dtype: Any, out: Any, device: Any) -> Any:
    a, b = lift(first), lift(second)
    shapes = f"shapes {a.shape} and {b.shape}"
    if a.ndim < 1 + (name == "matvec") or b.ndim < 1 + (name == "vecmat"):
        raise ValueError(f"{name}: operands of {shapes} have too few dimensions")
    if name == "matvec":
        b = b[..., None, :]
    elif name == "vecmat":
        a, b = a[..., None, :], b.swapaxes(-1, -2)
    else:
        a, b = np.moveaxis(a, axis, -1), np.moveaxis(b, axis, -1)
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"{name}: {shapes} have a mismatch in the axis that is summed over")
    common = _common_dtype(dtype, a, b)
    a, b = cast(a, common), cast(b, common)
    if common.kind == "f":
        total = _reduced("sum", cast(a, FLOAT64) * cast(b, FLOAT64), -1, stored_as=common)
    else:
        total = _reduced("any", a & b, -1) if common == BOOL else _reduced("sum", a * b, -1, common)
    return _deliver(total, out)


def polyval(
    p: Any, x: Any, ascending: bool, compensated: bool, dtype: Any, out: Any, device: Any
) -> Any:
    """kernels/portable/polyval.h, step for step."""
    x = lift(x)
    if isinstance(p, list | tuple) and any(isinstance(each, Value) for each in p):
        given: Any = [lift(each) for each in p]
        common = _common_dtype(dtype, *given, x)
    else:
        given = p if isinstance(p, Value) else _core.as_array(p)
        if np.ndim(given) != 1:
            raise ValueError("polyval: p must be a sequence of coefficients with one dimension")
        common = _common_dtype(dtype, *[given] * (len(given) > 0), x)
    coefficients = (cast(each, common) for each in (given[::-1] if ascending else given))
    x = cast(x, common)
    value = next(coefficients) if len(given) else cast(0, common)
    if compensated and common.kind == "f":
        correction = cast(0, common)
        for coefficient in coefficients:
            product = value * x
            product_error = multiply_add(common, value, x, -product)
            value = product + coefficient
            from_coefficient = value - product
            sum_error = (product - (value - from_coefficient)) + (coefficient - from_coefficient)
            correction = multiply_add(common, correction, x, product_error + sum_error)
        value = where(np.isfinite(correction), value + correction, value)
    else:
        for coefficient in coefficients:
            value = multiply_add(common, value, x, coefficient)
    shape = np.broadcast_shapes(x.shape, value.shape)
    return _deliver(cast(broadcast_to(value, shape), common), out)
