"""Runs a function in plain Python and with its loops compiled, and compares all that it leaves."""

import copy
import importlib.util
import warnings
from contextlib import contextmanager

import numpy as np

import gpunum as gn
from gpunum import _core


@contextmanager
def compiling_cost(operations):
    before = _core.set_compiling_cost(operations)
    try:
        yield
    finally:
        _core.set_compiling_cost(before)


@contextmanager
def out_of_order():
    """Each independent round is a task, and each thread runs three at a time, the last first."""
    _core.reverse_tasks(3)
    try:
        with gn.options(cpu_threads=3):
            yield
    finally:
        _core.reverse_tasks(0)


def described(thing, seen=None):
    """Equal for two things of the same types, bits and aliases. All NaNs are alike."""
    seen = {} if seen is None else seen
    if isinstance(thing, np.ndarray | list | dict):
        if id(thing) in seen:
            return "the same as", seen[id(thing)][0]
        seen[id(thing)] = len(seen), thing
    if isinstance(thing, np.ndarray):
        shared = [
            n for n, x in seen.values() if type(x) is np.ndarray and np.shares_memory(x, thing)
        ]
        return thing.dtype.str, thing.shape, repr(thing.tolist()), shared, thing.flags.writeable
    if isinstance(thing, list | tuple):
        return type(thing).__name__, [described(each, seen) for each in thing]
    if isinstance(thing, dict):
        return {key: described(each, seen) for key, each in thing.items()}
    if isinstance(thing, np.random.Generator):
        return described(thing.bit_generator.state)
    if isinstance(thing, np.random.RandomState):
        return described(thing.get_state(legacy=False))
    if isinstance(thing, BaseException):
        return type(thing).__name__, str(thing)
    if hasattr(thing, "__slots__"):
        return [described(getattr(thing, name, None), seen) for name in thing.__slots__]
    if hasattr(thing, "__dict__") and not callable(thing):
        return described(vars(thing), seen)
    return type(thing).__name__, "" if callable(thing) else repr(thing)


def outcome(function, arguments, **keywords):
    with warnings.catch_warnings(action="ignore"):
        try:
            result = function(*arguments, **keywords)
        except Exception as error:
            result = error
    return described((result, arguments))


def check(function, *arguments, make=None, **keywords):
    """A second call is compiled from its first round, and a third shares what rounds it can.
    Returns the compiled rounds of the first two."""
    make = make or (lambda: copy.deepcopy(arguments))
    expected, fused, before = outcome(function, make()), gn.fuse(function), _core.compiled_rounds()
    with compiling_cost(0):
        with gn.options(cpu_threads=1):
            for _ in range(2):
                assert outcome(fused, make(), **keywords) == expected
        rounds = _core.compiled_rounds() - before
        with out_of_order():
            assert outcome(fused, make(), **keywords) == expected
    return rounds


def check_on_gpu(function, make, calls=1):
    """Each of four calls gives an independent round another team. Returns the kernels' rounds."""
    expected, fused, before = outcome(function, make()), gn.fuse(function), _core.kernel_rounds()
    with compiling_cost(0):
        for _ in range(calls):
            assert outcome(fused, make(), device="cuda") == expected
    return _core.kernel_rounds() - before


def module_of(text, folder, name):
    path = folder / f"{name}.py"
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
