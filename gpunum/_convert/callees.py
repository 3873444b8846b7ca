"""The verdict on a callee: its converted copy, or what is known of it."""

from __future__ import annotations

import atexit
import importlib
import inspect
import operator
import os
import sysconfig
import types
from functools import cache, partial
from typing import Any

import numpy as np

from gpunum._convert import implicit, known
from gpunum._convert.syntax import Copy, convert
from gpunum._core import Array, C, Known, Masked, hooks
from gpunum._interop.creators import creator_for, from_function
from gpunum._numpy.offers import OFFERS, size_of
from gpunum._numpy.registry import RULES, Rule
from gpunum._plain import forget_array_types
from gpunum._trace.context import require_gpu
from gpunum._trace.errors import Unsupported

_STANDARD_LIBRARY = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")
_ASYNCHRONOUS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_DISPATCHER = type(np.sum)
_MEMOISED = type(cache(int))
_SCALARS = (str, bytes, int, float, complex, range, slice, np.generic, np.dtype)
# The rules in these files only move numbers, and those in the next few add none up.
_MOVING_RULES = {"views", "creation", "joins", "indexing", "methods"}
_EXACT_RULES = _MOVING_RULES | {"assignments", "elementwise", "inspection", "traced"}
_EXACT_TOTALS = {"min", "max", "amin", "amax", "argmin", "argmax", "any", "all", "count_nonzero"}


def _is_within(module: str, packages: tuple[str, ...]) -> bool:
    return f"{module}.".startswith(tuple(f"{each}." for each in packages))


def _by_module(module: str) -> Known:
    while module and module not in known.BY_MODULE:
        module = module.rpartition(".")[0]
    return known.BY_MODULE.get(module, known.UNKNOWN)


def _module_of(function: types.FunctionType) -> str:
    """A wrapper's `__module__` is that of what it wraps."""
    return str(function.__globals__.get("__name__"))


def is_wanted(function: types.FunctionType) -> bool:
    code, module = function.__code__, _module_of(function)
    file = code.co_filename
    is_standard = file.startswith(_STANDARD_LIBRARY) and f"-packages{os.sep}" not in file
    is_listed = _is_within(module, known.CONVERTED) or code.co_qualname.startswith(
        known.CONVERTED_NAMES
    )
    is_listed |= any(code is each._implementation.__code__ for each in known.WRITTEN)
    is_left_out = is_standard or module.partition(".")[0] in known.NOT_CONVERTED
    return (is_listed or not is_left_out) and not code.co_flags & _ASYNCHRONOUS


def _of_function(function: types.FunctionType) -> Known | Copy:
    module = _module_of(function)
    if not is_wanted(function):
        is_ours = module == "gpunum._random" and "." not in function.__qualname__
        return known.READS if is_ours else _by_module(module)
    if module.startswith("namedtuple_") and "_tuple_new" in function.__globals__:
        return known.INERT
    if function.__code__.co_qualname == "__create_fn__.<locals>.__init__":
        return known.replaced(implicit.dataclass_init(function))
    try:
        return convert(function) or known.UNKNOWN
    except RecursionError:  # an expression of hundreds of terms
        return known.UNKNOWN


def _of_numpys(how: int, name: str, rule: Rule | None) -> Known:
    record: Any = rule and rule.record
    record = getattr(record, "func", record)
    file = record.__module__.rpartition(".")[2] if record else ""
    accumulates = bool(record) and file not in _EXACT_RULES and name not in _EXACT_TOTALS
    return Known(
        how, accumulates=accumulates, keeps_byte_order=file in _MOVING_RULES or name == "astype"
    )


def _of_method(descriptor: Any) -> Known:
    owner, name = descriptor.__objclass__, descriptor.__name__
    if owner is np.ndarray:
        rule = RULES.get(f"x.{name}") or RULES.get(getattr(np, name, ""))
        return _of_numpys(C.GNCV_METHOD, name, rule)
    if issubclass(owner, Array | Masked):
        return known.OF_ARRAYS
    if issubclass(owner, _SCALARS) and owner.__module__.partition(".")[0] in ("builtins", "numpy"):
        return known.COMPUTES
    return _of_compiled(owner.__module__)


def _of_compiled(module: str) -> Known:
    if _is_within(module, ("scipy.optimize", "scipy.integrate")):
        return known.SOLVES
    return known.WRITES if _is_within(module, ("scipy",)) else _by_module(module)


def _of_class(kind: Any) -> Known:
    parts = (kind.__new__, kind.__init__)
    written = [each for each in parts if isinstance(each, types.FunctionType)]
    if any(map(is_wanted, written)) and type(kind).__call__ is type.__call__:
        return known.CONSTRUCTOR
    if parts == (object.__new__, object.__init__):
        return known.INERT
    is_scalar = issubclass(kind, np.generic) and kind.__module__ == "numpy"
    is_plain = not written and issubclass(kind, BaseException)
    return known.READS if is_scalar or is_plain else _of_compiled(kind.__module__)


def _full_name(callee: Any) -> str:
    """A Python function's verdict stays with its code, which wrappers share."""
    if type(callee) is types.FunctionType:
        return f"{_module_of(callee)}.{callee.__code__.co_qualname}"
    module = getattr(callee, "__module__", None)
    if not isinstance(module, str) or not _is_within(module, ("numpy", "scipy")):
        return ""
    package = "numpy.random" if module.startswith("numpy.random") else module
    return f"{package}.{getattr(callee, '__qualname__', '')}"


def _as_written(function: Any, /, *arguments: object, **keywords: object) -> object:
    if function in (np.cov, np.corrcoef):  # BLAS takes half the products, and is quicker at each
        try:
            require_gpu(5e-9 * size_of((*arguments, *keywords.values())))
        except Unsupported:
            return NotImplemented
    return hooks.call(function._implementation)(*arguments, **keywords)


def verdict_on(callee: Any) -> Known | Copy:
    name = _full_name(callee)
    is_draw = name.startswith("numpy.random.")
    if is_draw or name.startswith("scipy."):  # most programs need neither's rules
        importlib.import_module("gpunum._numpy.draws" if is_draw else "gpunum._scipy")
    usual = known.BY_FULL_NAME.get(name) or _without_rule(callee)
    offer = (
        _as_written
        if callee.__class__ is _DISPATCHER and callee in known.WRITTEN
        else OFFERS.get(name)
    )
    if offer is None:
        return usual
    return Known(C.GNCV_RULED, "-n"[is_draw], replacement=offer, otherwise=usual)


def _without_rule(callee: Any) -> Known | Copy:
    if entry := known.BY_ID.get(id(callee)):
        return entry[1]
    kind = type(callee)
    if kind is np.ufunc:
        if all("O" in each for each in callee.types):  # from np.frompyfunc
            return known.UNKNOWN
        return Known(C.GNCV_UFUNC, "v" * callee.nin + "-", accumulates=bool(callee.signature))
    if callee is np.fromfunction:
        return known.replaced(from_function)
    if creator := creator_for(callee):
        return Known(C.GNCV_CREATOR, replacement=creator, keeps_byte_order=True)
    if kind is _DISPATCHER:
        return _of_numpys(C.GNCV_FUNCTION, callee.__name__, RULES.get(callee))
    if kind is types.FunctionType:
        return _of_function(callee)
    if issubclass(kind, type):
        return _of_class(callee)
    if kind in (types.MethodDescriptorType, types.WrapperDescriptorType):
        return _of_method(callee)
    if kind in (operator.itemgetter, operator.attrgetter):
        return known.replaced(implicit.getter(callee))
    if kind.__name__ == "fortran":  # from f2py, as LAPACK and BLAS are in SciPy
        return known.WRITES
    if kind is _MEMOISED and "array_api" in callee.__module__:  # it asks what kind an array is
        return known.INERT
    if kind is types.BuiltinFunctionType or kind.__name__.endswith("cython_function_or_method"):
        return known.BY_NAME.get(callee.__qualname__) or _of_compiled(str(callee.__module__))
    return known.UNKNOWN


def function_of(callee: Any) -> types.FunctionType | None:
    """The Python function that a call of it begins with, if any."""
    while isinstance(callee, partial | types.MethodType):
        callee = callee.func if isinstance(callee, partial) else callee.__func__
    callee = callee if isinstance(callee, types.FunctionType) else type(callee).__call__
    return callee if isinstance(callee, types.FunctionType) else None


def lacks_source(function: types.FunctionType) -> bool:
    """Whether it would be converted if it had any."""
    verdict = hooks.verdict(function)
    return verdict is known.UNKNOWN and is_wanted(function)


@atexit.register
def _forget_classes() -> None:
    hooks.forget()
    forget_array_types()
