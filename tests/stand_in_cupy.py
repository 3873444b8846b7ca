"""Plays CuPy for the emulator, whose device memory is the host's. NumPy does the work."""

import contextlib
import ctypes
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.signal

from gpunum._interop.cupy_link import CHECKED

_RESULTS = []  # CuPy's pool would not use their memory again before the stream had passed them


class ndarray(np.ndarray):
    def __new__(cls, shape, dtype, address, strides):
        interface = {"shape": shape, "typestr": dtype.str, "data": (address, False), "version": 3}
        return np.asarray(
            SimpleNamespace(__array_interface__=interface | {"strides": strides})
        ).view(cls)

    def __array_finalize__(self, _):
        _RESULTS.append(self)

    @property
    def data(self):
        return SimpleNamespace(ptr=self.ctypes.data, mem=object())


def _ours(result):
    if isinstance(result, tuple):
        return tuple(map(_ours, result))
    return np.asarray(result).view(ndarray)


class _Functions:
    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        found = getattr(self._module, name)
        if not callable(found):
            return _Functions(found) if isinstance(found, ModuleType) else found

        def function(*arguments, **keywords):
            plain = [np.asarray(x) if isinstance(x, ndarray) else x for x in arguments]
            return _ours(found(*plain, **keywords))

        function.__name__ = name
        return function


class _Stream(contextlib.nullcontext):
    def __enter__(self):
        assert ctypes.CDLL("libcuda.so.1").finish_all_streams() == 0


def install():
    cupy = _Functions(np)
    cupy.__spec__, cupy.__version__, cupy.ndarray = __spec__, f"{CHECKED}.0", ndarray
    cupy.cuda = SimpleNamespace(
        Stream=SimpleNamespace(from_external=_Stream),
        UnownedMemory=lambda address, *_: address,
        MemoryPointer=lambda address, _: address,
    )
    cupy.fft = _Functions(np.fft)
    cupy.fft.config = SimpleNamespace(get_plan_cache=list)
    cupy.get_default_memory_pool = lambda: SimpleNamespace(free_all_blocks=lambda _: None)
    sys.modules["cupy"] = cupy
    sys.modules["cupyx"] = SimpleNamespace(errstate=lambda **_: contextlib.nullcontext())
    sys.modules["cupyx.scipy.signal"] = _Functions(scipy.signal)
