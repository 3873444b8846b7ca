"""What a fused function finds in place of NumPy, and of libraries that need real arrays. Outside
such a function, as on another thread, each acts as the original."""

from __future__ import annotations

import sys
import types
from typing import Any

import numpy as np

from gpunum._core import current_trace
from gpunum._trace.containers import holds_value
from gpunum._trace.creation import CREATORS, NDARRAY
from gpunum._trace.handover import hand_over

_CREATORS_BY_ID = {id(getattr(np, name)): creator for name, creator in CREATORS.items()}
_TESTS_OF_TYPES = {"isinstance", "issubclass", "type", "view", "__class__", "__build_class__"}
# Their compiled parts take nothing else for an ndarray. SciPy's special functions are ufuncs.
_REAL_ONLY = ("scipy", "numpy.random", "numpy.ctypeslib", "numpy.lib.stride_tricks", "numba")
_WITHIN_NUMPY = {"random", "ctypeslib", "lib"}


def _package_of(thing: Any) -> str:
    """That of its type for a compiled function, whose own may be the user's."""
    if isinstance(thing, types.ModuleType):
        return thing.__name__
    if isinstance(thing, types.FunctionType | types.BuiltinFunctionType):
        return getattr(thing, "__module__", None) or type(getattr(thing, "__self__", None)).__module__
    is_cython = type(thing).__name__.endswith("cython_function_or_method")
    return "numba" if is_cython else type(getattr(thing, "__self__", thing)).__module__


def _needs_real_arrays(thing: Any) -> bool:
    if isinstance(thing, type | np.ufunc) or not (callable(thing) or isinstance(thing, types.ModuleType)):
        return False
    package = _package_of(thing)
    if isinstance(thing, types.ModuleType):
        is_compiled = getattr(getattr(thing, "__spec__", None), "origin", "") or ""
        if is_compiled.endswith(".so") and package not in sys.stdlib_module_names:
            return True
    elif isinstance(thing, types.BuiltinFunctionType):
        root = package.partition(".")[0]
        if root not in (*sys.stdlib_module_names, "numpy", "gpunum"):
            return True
    is_listed = f"{package}.".startswith(tuple(f"{each}." for each in _REAL_ONLY))
    return (is_listed and not package.startswith("scipy.special")) or package == "numpy.lib"


class Proxy:
    """A module, or a function, that needs real arrays."""

    def __init__(self, original: Any) -> None:
        object.__setattr__(self, "original", original)

    def __getattribute__(self, name: str) -> Any:
        found = getattr(_original_of(self), name)
        return Proxy(found) if _needs_real_arrays(found) and name[:2] != "__" else found

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_original_of(self), name, value)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        function, trace = _original_of(self), current_trace()
        if trace is None or not trace.has_segments or not holds_value((arguments, keywords)):
            return function(*arguments, **keywords)
        what = getattr(function, "__name__", type(function).__name__)
        return hand_over(trace, what, function, arguments, keywords)


def _original_of(proxy: Proxy) -> Any:
    return object.__getattribute__(proxy, "original")


def _numpy_with(stand_ins: dict[str, Any]) -> Any:
    class NumPy(Proxy):
        def __getattribute__(self, name: str) -> Any:
            if name in stand_ins:
                return stand_ins[name]
            return Proxy(getattr(np, name)) if name in _WITHIN_NUMPY else getattr(np, name)

    return NumPy(np)


_NUMPY = _numpy_with(CREATORS)
_NUMPY_WITH_CLASS = _numpy_with({**CREATORS, "ndarray": NDARRAY})


def proxy_for(thing: Any, names: set[str]) -> Any:
    """None if code that uses these names can have the thing itself."""
    if thing is np:
        if "ndarray" in names and names.isdisjoint(_TESTS_OF_TYPES):
            return _NUMPY_WITH_CLASS
        is_needed = not names.isdisjoint(CREATORS) or not names.isdisjoint(_WITHIN_NUMPY)
        return _NUMPY if is_needed else None
    return _CREATORS_BY_ID.get(id(thing)) or (Proxy(thing) if _needs_real_arrays(thing) else None)


def is_proxy(thing: Any) -> bool:
    return issubclass(type(thing), Proxy)
