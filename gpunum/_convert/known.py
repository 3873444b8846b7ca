"""The table of what callees touch. One that is missing is other code: slow, but never wrong.

csrc/convert/callees.h says what each verdict means, and calls.c what the letters do.
"""

from __future__ import annotations

import builtins
import collections
import contextvars
import functools
import inspect
import itertools
import math
import operator
import random
import sys
import time
import types
from typing import Any

import numpy as np

from gpunum._convert import implicit
from gpunum._core import C, Known, hooks


def _prepared(letters: str, **traits: Any) -> Known:
    return Known(C.GNCV_PREPARED, letters, **traits)


def replaced(replacement: object) -> Known:
    return Known(C.GNCV_REPLACED, replacement=replacement)


def _other(reach: int, **traits: Any) -> Known:
    return Known(C.GNCV_OTHER, reach=reach, **traits)


INERT = Known(C.GNCV_INERT)
CONSTRUCTOR = Known(C.GNCV_CONSTRUCTOR)
UNKNOWN = _other(C.GNCV_TOUCHES_ALL, has_effect=True)
READS = _other(C.GNCV_READS_ARGUMENTS)
RECORDS = _other(C.GNCV_READS_ARGUMENTS, has_effect=True)
WRITES = _other(C.GNCV_WRITES_ARGUMENTS, has_effect=True)
SOLVES = _other(C.GNCV_WRITES_ARGUMENTS, has_effect=True, calls_back=True)
COMPUTES = _prepared("v")
OF_ARRAYS = _prepared("o-")
_TAKES_VALUES = _prepared("a")

BY_ID: dict[int, tuple[object, Known]] = {}
"""With each callee, so that its id stays its own."""


def _enter(owner: object, table: dict[str, Known | str]) -> None:
    """The keys list attributes of `owner`, which it need not have. A string is letters."""
    for names, verdict in table.items():
        known = _prepared(verdict) if isinstance(verdict, str) else verdict
        for callee in (getattr(owner, name, None) for name in names.split()):
            BY_ID[id(callee)] = callee, known


_enter(
    builtins,
    {
        "callable issubclass slice object super property staticmethod classmethod": INERT,
        "locals globals vars": INERT,
        "bool int float complex range round divmod pow chr ord bin hex oct": COMPUTES,
        "str repr ascii format": "p",
        "print": _prepared("p", has_effect=True),
        "open": RECORDS,
        "bytes bytearray memoryview": WRITES,
        "len": _prepared("m", replacement=implicit.length),
        "min max": "x",
        "sum any all sorted": "jv",
        "list tuple zip": "i",
        "enumerate": "iv",
        "set frozenset": "l",
        "dict reversed": "d",
        "map filter": "fi",
        "next": "n-",
        "hash": "k",
        "id": "t",
        "abs": replaced(hooks.abs),
        "type": replaced(hooks.type_of),
        "isinstance": replaced(hooks.is_instance),
        "getattr": replaced(hooks.attribute),
        "hasattr": replaced(implicit.has_attribute),
        "setattr": replaced(implicit.set_attribute),
        "iter": replaced(implicit.iterator),
    },
)
_enter(
    object,
    {
        "__new__ __init__": INERT,
        "__getattribute__": replaced(hooks.own_attribute),
        "__setattr__": replaced(hooks.set_own_attribute),
    },
)
_enter(str, {"format": "p", "join": "vj"})
_kind: type
for _kind in (list, tuple, collections.deque):
    _enter(_kind, {"__len__ __iter__ __reversed__ copy": INERT, "__getitem__": "-v"})
    _enter(_kind, {"index count __contains__": "c", "append": "A-", "extend __iadd__": "Ai"})
    _enter(_kind, {"pop popleft clear reverse rotate __delitem__": "Wv", "appendleft": "W-"})
    _enter(_kind, {"insert": "Wv-"})
_enter(tuple, {"__new__": "-i"})
for _kind in (dict, collections.OrderedDict, collections.defaultdict):
    _enter(_kind, {"__len__ __iter__ keys values items copy": INERT, "update __ior__": "Wd"})
    _enter(_kind, {"get __contains__": "-k-", "setdefault __setitem__": "Kk-"})
    _enter(_kind, {"pop popitem clear move_to_end __delitem__": "Wk-"})
_enter(dict, {"__getitem__": "-k"})
_enter(collections.defaultdict, {"__missing__": replaced(implicit.default_item)})
for _kind in (set, frozenset):
    _enter(_kind, {"add discard remove pop clear": "Wk", "update": "Wl", "__ior__": "W-"})
    _enter(_kind, {"union intersection difference issubset issuperset isdisjoint copy": "-l"})
_enter(collections, {"deque": "iv", "OrderedDict": "d", "defaultdict": "-d"})
_enter(types, {"SimpleNamespace MethodType": INERT})
_enter(types.GeneratorType, {"send throw close __next__": "d-"})
_enter(contextvars.ContextVar, {"get": INERT})
_enter(functools, {"partial": INERT, "reduce": "fi-"})
_enter(
    itertools,
    {
        "chain product zip_longest cycle pairwise": "i",
        "islice combinations combinations_with_replacement permutations batched tee": "iv",
        "starmap takewhile dropwhile filterfalse": "fi",
        "accumulate": "jf",
        "repeat": "-v",
        "count": COMPUTES,
    },
)
_enter(math, {"fsum prod dist sumprod": "j"})
_enter(
    operator,
    {
        **{
            f"__{name}__": replaced(hook)
            for name, hook in vars(hooks).items()
            if not name.startswith("_") and name != "call" and hasattr(operator, f"__{name}__")
        },
        "getitem": replaced(hooks.item),
        "setitem": replaced(implicit.set_item),
        "itemgetter attrgetter": INERT,
        "index truth not_": COMPUTES,
    },
)
_enter(random.Random, {"random getrandbits": _prepared("Wv", has_effect=True)})
_enter(sys, {"exc_info exception _getframe intern getrecursionlimit": INERT})

_enter(implicit, {"_resize": UNKNOWN, "_hand_back": _other(C.GNCV_WRITES_ARGUMENTS)})
for _name in ("perf_counter", "time", "monotonic", "process_time"):
    for _clock in (_name, f"{_name}_ns"):
        _enter(time, {_clock: replaced(implicit.timer(getattr(time, _clock)))})
_enter(np, {"save savez savez_compressed savetxt": RECORDS})
_enter(np, {"errstate isscalar": INERT, "dtype finfo iinfo issubdtype promote_types": READS})
_enter(np, {"ndindex broadcast_shapes": READS, "iterable": replaced(implicit.is_iterable)})
_enter(inspect, {"getattr_static isfunction ismethod isclass isdatadescriptor": INERT})
_enter(inspect.Signature, {"bind bind_partial": INERT})
_enter(inspect.BoundArguments, {"apply_defaults": INERT})
_enter(np, {"load fromfile memmap": UNKNOWN})  # the file may be mapped, and written there
_enter(np.errstate, {"__enter__ __exit__ __call__": INERT})
_enter(np.ndindex, {"__iter__ __next__": INERT})
_enter(type(np.s_), {"__getitem__": INERT})
_enter(np.ndarray, {"resize": replaced(implicit.resize), "setflags __setstate__": UNKNOWN})
_enter(
    np.ufunc,
    {
        "reduce accumulate reduceat": Known(C.GNCV_UFUNC, "-v-", accumulates=True),
        "outer": Known(C.GNCV_UFUNC, "-vv-"),
        "at": Known(C.GNCV_UFUNC, "--v"),
    },
)
del BY_ID[id(None)]

BY_NAME = {"chain.from_iterable": replaced(implicit.chained)}
"""For class methods, which are new objects each time."""

BY_FULL_NAME = {"scipy.ndimage._filters._gaussian_kernel1d": READS}
"""A filter's weights must have NumPy's bits, and be known before its formula is."""

WRITTEN: list[Any] = [np.cov, np.corrcoef, np.piecewise, np.histogram2d, np.histogramdd]
"""NumPy writes these in functions that have rules, so its own source is converted."""

BY_MODULE = {
    "math": COMPUTES,
    "cmath": COMPUTES,
    "time": _prepared("v", has_effect=True),
    "logging": RECORDS,
    "tqdm": RECORDS,
    "_warnings": RECORDS,
    "pathlib": RECORDS,
    "re": READS,
    "_io": WRITES,
    "numpy": WRITES,
    "gpunum": _other(C.GNCV_TOUCHES_ALL, has_effect=True, takes_devices=True),
    "gpunum._array": OF_ARRAYS,
    "gpunum._random": _prepared("-a"),
    **dict.fromkeys(("gpunum._reduce", "gpunum._matvec", "gpunum._polyval"), _TAKES_VALUES),
    "gpunum._integrate": _TAKES_VALUES,
    **dict.fromkeys(
        ("gpunum._copy", "gpunum._arange"),
        _other(C.GNCV_READS_ARGUMENTS, has_effect=True, takes_devices=True),
    ),
}
"""For all else in a module or a package. A callee that is given an object may still touch all."""

CONVERTED = (
    *("collections", "_collections_abc", "contextlib", "copy", "dataclasses", "functools"),
    *("random", "typing", "numpy.polynomial", "gpunum._cli.demo"),
)
"""These are converted, though the rest of the standard library and of NumPy is not."""
CONVERTED_NAMES = ("tqdm.__iter__", "poly1d.", "errstate.__call__.<locals>.", "_get_outer_edges")

NOT_CONVERTED = {
    *("numpy", "pandas", "xarray", "dask", "distributed", "matplotlib", "h5py", "sympy", "joblib"),
    *("numba", "llvmlite", "jax", "jaxlib", "torch", "tensorflow", "cupy", "cupyx", "warp"),
    *("pytest", "_pytest", "IPython", "ipykernel", "cloudpickle", "gpunum", "tqdm"),
}
"""Packages that have an engine of their own, or that do no arithmetic."""
