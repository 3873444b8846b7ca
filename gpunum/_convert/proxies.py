"""What a fused function finds in place of NumPy, and of libraries that need real arrays. Outside
such a function, as on another thread, each acts as the original."""

from __future__ import annotations

import sys
import types
from functools import cache
from typing import Any

import numpy as np

from gpunum._core import current_trace
from gpunum._interop.handover import hand_over
from gpunum._interop.stand_ins import CREATORS, NAMES_ELSEWHERE, NDARRAY, stand_in_for
from gpunum._trace.containers import holds_value

_CREATORS_BY_ID = {id(getattr(np, name)): creator for name, creator in CREATORS.items()}
_TESTS_OF_TYPES = {"isinstance", "issubclass", "type", "view", "__class__", "__build_class__"}
# Their compiled parts take nothing else for an ndarray. SciPy's special functions are ufuncs.
_REAL_ONLY = ("scipy", "numpy.random", "numpy.ctypeslib", "numpy.lib.stride_tricks", "numba")
_WITHIN_NUMPY = {"random", "ctypeslib", "lib", "fft"}
_NEED_PROXIES = (_WITHIN_NUMPY - {"fft"}) | NAMES_ELSEWHERE
_WITH_STAND_INS = ("numpy.fft", "scipy.special")


def _package_of(thing: Any) -> str:
    """That of its type for a compiled function, whose own may be the user's."""
    if isinstance(thing, types.ModuleType):
        return thing.__name__
    if isinstance(thing, types.FunctionType | types.BuiltinFunctionType):
        return (
            getattr(thing, "__module__", None) or type(getattr(thing, "__self__", None)).__module__
        )
    is_cython = type(thing).__name__.endswith("cython_function_or_method")
    return "numba" if is_cython else type(getattr(thing, "__self__", thing)).__module__


def _needs_real_arrays(thing: Any) -> bool:
    if isinstance(thing, type | np.ufunc) or not (
        callable(thing) or isinstance(thing, types.ModuleType)
    ):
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


def _has_stand_ins(thing: Any) -> bool:
    return isinstance(thing, types.ModuleType) and thing.__name__ in _WITH_STAND_INS


def _is_generator(thing: Any) -> bool:
    return type(thing).__module__.startswith("numpy.random") and hasattr(thing, "shuffle")


class Proxy:
    """A module, a function or a random generator, that needs real arrays. The generators that it
    makes get proxies only in code that may `shuffle` with one, or give it an `out`."""

    def __init__(self, original: Any, shuffles: bool) -> None:
        object.__setattr__(self, "parts", (original, shuffles))

    def __getattribute__(self, name: str) -> Any:
        original, shuffles = _parts_of(self)
        found = getattr(original, name)
        if name in NAMES_ELSEWHERE:
            return stand_in_for(found) or found
        if original is np.fft:  # a loop looks its transforms up in every round
            return found
        if _has_stand_ins(found):
            return Proxy(found, shuffles)
        makes_generators = shuffles and name in ("Generator", "RandomState")
        is_needed = makes_generators or (name[:2] != "__" and _needs_real_arrays(found))
        return Proxy(found, shuffles) if is_needed else found

    def __instancecheck__(self, thing: Any) -> bool:
        return isinstance(thing, original_of(self))

    def __or__(self, other: Any) -> Any:
        return original_of(self) | other

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(original_of(self), name, value)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        (function, shuffles), trace = _parts_of(self), current_trace()
        given = [original_of(each) for each in arguments]
        named = {name: original_of(each) for name, each in keywords.items()}
        if trace is not None and trace.has_segments and holds_value((given, named)):
            what = getattr(function, "__name__", type(function).__name__)
            return hand_over(trace, what, function, given, named)
        made = function(*given, **named)
        return Proxy(made, shuffles) if shuffles and trace and _is_generator(made) else made


def _parts_of(proxy: Proxy) -> tuple[Any, bool]:
    parts: tuple[Any, bool] = object.__getattribute__(proxy, "parts")
    return parts


def original_of(thing: Any) -> Any:
    return _parts_of(thing)[0] if is_proxy(thing) else thing


@cache
def _numpy(calls_ndarray: bool, shuffles: bool) -> Any:
    stand_ins = CREATORS | ({"ndarray": NDARRAY} if calls_ndarray else {})

    class NumPy(Proxy):
        def __getattribute__(self, name: str) -> Any:
            if name in stand_ins:
                return stand_ins[name]
            found = getattr(np, name)
            return Proxy(found, shuffles) if name in _WITHIN_NUMPY else found

    return NumPy(np, shuffles)


def proxy_for(thing: Any, names: set[str]) -> Any:
    """None if code that uses these names can have the thing itself."""
    shuffles = not names.isdisjoint(("shuffle", "out"))
    if thing is np:
        calls_ndarray = "ndarray" in names and names.isdisjoint(_TESTS_OF_TYPES)
        is_needed = not names.isdisjoint(CREATORS) or not names.isdisjoint(_NEED_PROXIES)
        return _numpy(calls_ndarray, shuffles) if calls_ndarray or is_needed else None
    if _needs_real_arrays(thing) or (shuffles and _is_generator(thing)):
        return Proxy(thing, shuffles)
    if _has_stand_ins(thing) and not names.isdisjoint(NAMES_ELSEWHERE):
        return Proxy(thing, shuffles)
    return _CREATORS_BY_ID.get(id(thing)) or stand_in_for(thing)


def is_proxy(thing: Any) -> bool:
    return issubclass(type(thing), Proxy)
