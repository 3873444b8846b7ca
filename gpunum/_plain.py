"""What an array has besides its numbers, which `np.asarray` would silently drop.

Libraries agree on the names: `mask`; `unit` or `units`; and a dtype's `na_value`. A wrapper, such
as xarray's or Dask's, has whatever the array inside it has.
"""

from __future__ import annotations

import inspect
from collections import UserList, deque
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from gpunum import _core

if TYPE_CHECKING:
    from collections.abc import Iterator

_OWN_MEMORY = ("__array_interface__", "__cuda_array_interface__", "__dlpack__")
_NAMES = ("mask", "unit", "units", "data", "magnitude", "_meta", "dtype", "dtypes", "isna")
_NO_UNIT = ("", "dimensionless")
_DEEPEST = 4  # wrappers within wrappers
_OPENING = "gpunum would drop the"
_ADVICE = {
    "mask": "It takes no masked arrays: pass .filled(np.nan) to a nan function such as gn.nansum, "
    "or only the elements that are not masked.",
    "missing values": "Pass .to_numpy(float, na_value=np.nan) to a nan function such as "
    "gn.nansum, or pass .dropna().",
    "units": "Convert it to the units that you mean, and pass np.asarray of it.",
}


class Extra(NamedTuple):
    kind: Literal["mask", "missing values", "units"]
    holder: str
    detail: str = ""


@lru_cache(maxsize=256)
def _facts(kind: type) -> tuple[frozenset[str], bool] | None:
    """Which of the names an array type defines, and whether it may wrap another array."""
    has_memory = any(hasattr(kind, name) for name in _OWN_MEMORY)
    if issubclass(kind, _core.Array | np.generic) or not (has_memory or hasattr(kind, "__array__")):
        return None
    return frozenset(name for name in _NAMES if hasattr(kind, name)), not has_memory


forget_array_types = _facts.cache_clear


def _inner(thing: Any, names: set[str]) -> Iterator[Any]:
    for name in sorted(names & {"data", "magnitude", "_meta"}):
        yield getattr(thing, name, None)
    if "isna" not in names or "_meta" in names:  # the rest is for pandas, whose values cost nothing
        return
    if "dtype" in names:
        yield getattr(thing, "values", None) if isinstance(thing.dtype, np.dtype) else None
    elif "dtypes" in names and not all(isinstance(each, np.dtype) for each in thing.dtypes):
        yield from (column for _, column in thing.items())


def extra_of(thing: Any, depth: int = _DEEPEST) -> Extra | None:
    """None for a plain array, and for what is no array."""
    kind: Any = type(thing)
    if kind is np.ndarray or not (facts := _facts(kind)):
        return None
    # Not through __getattr__, which also finds a table's columns and xarray's attrs.
    names = {name for name in _NAMES if name in getattr(thing, "__dict__", ())} | facts[0]
    mask = getattr(thing, "mask", None) if "mask" in names else None
    if mask is not None and not callable(mask):
        return Extra("mask", kind.__name__)
    for each in _inner(thing, names) if facts[1] and depth else ():
        if extra := extra_of(each, depth - 1):
            return extra._replace(holder=f"{kind.__name__}'s {extra.holder}")
    dtype = getattr(thing, "dtype", None) if "dtype" in names else None
    units = [getattr(thing, name, None) for name in ("unit", "units") if name in names]
    for unit in (*units, getattr(dtype, "units", None)):
        if unit is not None and not inspect.isroutine(unit) and str(unit) not in _NO_UNIT:
            return Extra("units", kind.__name__, f" ({unit})")
    is_nullable = not isinstance(getattr(dtype, "na_value", np.nan), float)
    if is_nullable and "isna" in names and np.asarray(thing.isna()).any():
        return Extra("missing values", kind.__name__, " (its mask of NA)")
    return None


def refuse_extras(thing: Any) -> None:
    """`_core.check_plain` calls this for all that it cannot tell by its type."""
    if extra := extra_of(thing):
        raise TypeError(
            f"{_OPENING} {extra.kind}{extra.detail} of this {extra.holder}. {_ADVICE[extra.kind]}"
        )
    if isinstance(thing, deque | UserList):
        _core.check_plain(list(thing))


def is_refusal(error: Exception) -> bool:
    return isinstance(error, TypeError) and str(error).startswith(_OPENING)


def _has_own_operators(kind: type) -> bool:
    own = getattr(kind, "__array_ufunc__", None) not in (None, np.ndarray.__array_ufunc__)
    follows_numpy = issubclass(kind, _core.Array) or hasattr(kind, "__cuda_array_interface__")
    return issubclass(kind, np.matrix) or (own and not follows_numpy)


def has_own_meaning(thing: Any) -> bool:
    """Whether its arithmetic is not that of its numbers, as with labels, units and np.matrix."""
    return (_has_own_operators(type(thing)) or bool(extra_of(thing))) and not _core.any_dask(thing)


def has_only_labels(thing: object) -> bool:
    """Beside an ndarray, those are ignored."""
    return type(thing).__module__.partition(".")[0] in ("pandas", "xarray")


def is_foreign_array(kind: type) -> bool:
    """One of another library's, which lends its memory and adds no meaning."""
    is_lent = hasattr(kind, "__dlpack__") or hasattr(kind, "__cuda_array_interface__")
    return is_lent and not issubclass(kind, np.ndarray) and not _has_own_operators(kind)
