"""Polynomials."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpunum import _core
from gpunum._core import Value
from gpunum._ir.index_maps import broadcast_shapes
from gpunum._ir.nodes import Polynomial, supported
from gpunum._numpy import views
from gpunum._numpy.products import common_dtype
from gpunum._numpy.registry import rule
from gpunum._numpy.ufuncs import as_they_are, cast
from gpunum._passes.expand import horner
from gpunum._trace.context import can_hand_over, current, lift, unsupported
from gpunum._trace.errors import ask


@rule(np.polyval, is_untraced=True)
def _polyval(p: ArrayLike, x: ArrayLike) -> object:
    if isinstance(x, np.poly1d):
        raise unsupported("np.polyval at a polynomial")
    coefficients = p.coeffs if isinstance(p, np.poly1d) else p
    if can_hand_over() and np.ndim(coefficients) != 1:
        raise unsupported("np.polyval with a table of coefficients")
    return _core.polyval(coefficients, x, False, False, None, None, None)


def polyval(p: Any, x: Value, ascending: bool, compensated: bool, dtype: DTypeLike | None) -> Value:
    """The coefficients are one array, or a list of values that broadcast with x."""
    if is_list := isinstance(p, list | tuple) and any(isinstance(each, Value) for each in p):
        p = list(map(lift, p))
    elif (p := p if isinstance(p, Value) else ask(_core.as_array, p)).ndim != 1:
        raise ValueError("polyval: p must be a sequence of coefficients with one dimension")
    if not len(p):
        common = common_dtype(dtype, x.dtype)
        return views.broadcast_to(cast(0, common), x.shape)._copy(common, x._order, True)
    common = common_dtype(dtype, *(supported(y.dtype) for y in (p if is_list else [p])), x.dtype)
    p, compensated = p[::-1] if ascending else p, compensated and common.kind == "f"
    if is_list or common.kind == "c":
        terms, z = [cast(each, common) for each in p], cast(x, common)
        if common.kind == "c":
            value = functools.reduce(lambda value, term: value * z + term, terms)
        else:
            value = horner(as_they_are, common, terms, z, compensated)
        return cast(views.broadcast_to(value, broadcast_shapes(x.shape, value.shape)), common)
    operands = cast(x, common), cast(p, common)  # first, since that may end the segment
    trace, first_number = current(), None
    if type(p) is np.ndarray:
        first_number = trace.number_count
        trace.append_numbers(*p.astype(common))
    how = Polynomial(compensated, first_number)
    return trace.add(how, common, x.shape, operands, x._order)
