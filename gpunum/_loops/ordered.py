"""Sums and products of real arrays, with the bits that they have in a compiled loop. A loop's first
rounds call these in place of NumPy's, as does a compiled loop for what it does not write out."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import partial, update_wrapper
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpunum import _core
from gpunum._core import C

_REAL = "?bBhHiIlLfd"
FUNCTIONS: dict[object, Callable[..., Any]] = {}
MANY_TERMS = 1 << 18  # of a product of matrices, which is NumPy's then


def _is_plain(*operands: Any) -> bool:
    return all(type(x) is np.ndarray and x.dtype.char in _REAL + "FD" and x.ndim for x in operands)


def _paired(parts: Iterable[Any], dtype: np.dtype[Any]) -> Any:
    real, imag = parts
    made = np.empty_like(real, dtype)
    made.real, made.imag = real, imag
    return made[()]


def _reduce(
    name: str, a: NDArray[Any], axis: Any = None, keepdims: bool = False, ddof: int = 0
) -> Any:
    if a.dtype.kind == "c":
        return _paired((_reduce(name, x, axis, keepdims) for x in (a.real, a.imag)), a.dtype)
    return _core.reduce(name, a, axis, None, None, keepdims, ddof, "cpu", True, None)


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    name = function.__name__
    allowed = {"axis", "keepdims", *["ddof"] * (name in ("var", "std"))}

    def reduction(*arguments: Any, **keywords: Any) -> Any:
        given = dict(zip(("a", "axis", "dtype"), arguments, strict=False)) | keywords
        a = given.pop("a", None)
        is_usual = (
            _is_plain(a)
            and a.size
            and allowed >= given.keys()
            and len(given) + 1 == len(arguments) + len(keywords)
        )
        if is_usual and (a.dtype.kind != "c" or name in ("sum", "mean")):
            try:
                return _reduce(name, a, **given)
            except (TypeError, ValueError):
                pass  # NumPy words the error
        return function(*arguments, **keywords)

    return reduction


def _complex_product(a: NDArray[Any], b: NDArray[Any]) -> Any:
    dtype = np.result_type(a, b)
    a, b = a.astype(dtype, copy=False), b.T.astype(dtype, copy=False)
    a = a[:, None] if a.ndim == b.ndim == 2 else a
    parts = a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real
    made = _paired((_reduce("sum", each, -1) for each in parts), dtype)
    return np.ascontiguousarray(made) if made.ndim else made


def _product(function: Callable[..., Any]) -> Callable[..., Any]:
    def product(*arguments: Any, **keywords: Any) -> Any:
        if keywords or len(arguments) != 2 or not _is_plain(*arguments):
            return function(*arguments, **keywords)
        a, b = arguments
        is_large = a.ndim == b.ndim == 2 and (
            len(b) > C.GN_SHORT_SEQUENCE or len(a) * b.size > MANY_TERMS
        )
        if is_large or max(a.ndim, b.ndim) > 2 or a.shape[-1] != len(b):
            return function(a, b)
        if "c" in (a.dtype.kind, b.dtype.kind):
            return function(a, b) if max(a.size, b.size) > MANY_TERMS else _complex_product(a, b)
        if a.ndim == b.ndim == 2:
            if (dtype := np.result_type(a, b)).kind != "f":
                return function(a, b)
            return _core.short_product(a.astype(dtype, copy=False), b.astype(dtype, copy=False))
        name = "matvec" if a.ndim == 2 else "vecmat" if b.ndim == 2 else "vecdot"
        return _core.matvec(name, a, b, -1, None, None, "cpu")

    return update_wrapper(partial(_core.small_product_or, product), function)


def _norm(*arguments: Any, **keywords: Any) -> Any:
    if (
        keywords
        or len(arguments) != 1
        or not _is_plain(*arguments)
        or arguments[0].dtype.kind != "f"
    ):
        return np.linalg.norm(*arguments, **keywords)
    return np.sqrt(_reduce("sum", arguments[0] * arguments[0], None))


for _name in ("sum", "mean", "prod", "var", "std"):
    FUNCTIONS |= {x: _reduction(x) for x in (getattr(np, _name), getattr(np.ndarray, _name))}
FUNCTIONS |= {x: _product(x) for x in (np.dot, np.ndarray.dot, np.matmul, operator.matmul)}
FUNCTIONS[np.linalg.norm] = _norm
