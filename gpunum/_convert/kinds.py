"""What a class's instances can do to arrays. csrc/convert/kinds.h describes the kinds."""

from __future__ import annotations

import collections
import enum
import types

import numpy as np

from gpunum import _core
from gpunum._core import C
from gpunum._plain import is_foreign_array

_ATOMS = (complex, bytes, range, slice, types.EllipsisType, types.NotImplementedType, np._CopyMode)
_CONTAINERS = (list, tuple, dict, set, frozenset)
_CONTAINERS += (collections.deque, collections.OrderedDict, collections.defaultdict)  # type: ignore[assignment]
_VIEWS_OF_DICTS = ("dict_keys", "dict_values", "dict_items")
_OF_NAMED_TUPLES = {"__new__", "__repr__", "__getnewargs__", "__replace__", "_make", "_replace"}
_OF_NAMED_TUPLES |= {"_asdict", "__annotate__", "__annotate_func__", "_generate_next_value_"}
_QUIET_MODULES = ("_io.", "pathlib.", "re.", "datetime.", "decimal.", "logging.", "random.")
_QUIET_MODULES += ("numpy.random.", "tqdm.", "gpunum._random.")  # type: ignore[assignment]
_QUIET = (
    np.errstate,
    np.finfo,
    np.iinfo,
    np.ndindex,
    *map(type, (np.mgrid, np.ogrid, np.r_, np.c_, np.s_)),
)


def _adds_code(kind: type, module: str) -> bool:
    """Whether it has methods or properties beyond those of a named tuple and of that module."""
    return any(
        isinstance(each, types.FunctionType | property) or hasattr(type(each), "__set_name__")
        for base in kind.__mro__
        if base.__module__ not in ("builtins", "typing", module)
        for name, each in vars(base).items()
        if name not in _OF_NAMED_TUPLES and not isinstance(each, enum.Enum)
    )


def kind_of(kind: type) -> int:
    module = f"{kind.__module__}."
    is_numpys = module.startswith("numpy.")
    if kind is np.memmap or issubclass(kind, _core.DeviceStorage):
        return C.GNCV_ARRAY
    if kind in _ATOMS or kind in (types.ModuleType, np.ufunc):
        return C.GNCV_ATOM
    if issubclass(kind, type) and (is_numpys or module in ("builtins.", "abc.", "enum.")):
        return C.GNCV_ATOM
    if is_numpys and issubclass(kind, np.generic | np.dtype) and not issubclass(kind, np.void):
        return C.GNCV_ATOM
    if kind in _CONTAINERS or (issubclass(kind, tuple) and not _adds_code(kind, "")):
        return C.GNCV_CONTAINER
    is_pythons = module in ("builtins.", "itertools.", "collections.", "_collections.")
    if is_pythons and (hasattr(kind, "__next__") or kind.__name__.endswith(_VIEWS_OF_DICTS)):
        return C.GNCV_ITERATOR
    if kind in _QUIET or module.startswith(_QUIET_MODULES):
        return C.GNCV_QUIET
    if issubclass(kind, enum.Enum) and not _adds_code(kind, "enum"):
        return C.GNCV_QUIET
    return C.GNCV_FOREIGN if is_foreign_array(kind) else C.GNCV_OBJECT
