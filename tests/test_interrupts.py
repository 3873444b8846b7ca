"""Wherever in gpunum a signal's handler raises, the caller gets that exception."""

import inspect
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from types import FunctionType

import numpy as np
import pytest
from compiled_loops import compiling_cost
from interrupts import heard_as_ctrl_c

import gpunum as gn


class Interrupter:
    """Raises where a function is first called from a line. Python hears no signal as it closes a
    generator, though a profiler sees a call then."""

    def __init__(self, error):
        self.error, self.places, self.place = error, set(), None

    def __call__(self, frame, event, _):
        if event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR:
            caller = frame.f_back
            place = frame.f_code.co_qualname, caller.f_code.co_qualname, caller.f_lineno
            if place not in self.places and "importlib" not in frame.f_code.co_filename:
                self.places.add(place)
                self.place = place
                raise self.error


def places_that_lose(error, prepare):
    """`prepare` gives a call to make."""
    interrupter, lost = Interrupter(error), []
    while True:
        call, interrupter.place = prepare(), None
        try:
            sys.setprofile(interrupter)
            call()
            sys.setprofile(None)
        except type(error) as raised:
            if raised is error:
                error.__traceback__ = None
                continue
        finally:
            sys.setprofile(None)
        if not interrupter.place:
            assert interrupter.places
            return lost
        lost.append(interrupter.place)


class Picky(type):
    def __subclasscheck__(cls, other):
        return False


class Nothing(metaclass=Picky):
    pass


def gathering(thing, x, i):
    for _ in range(3):
        x = x[(i + 1) % len(x)] + isinstance(x, Nothing)
    thing.total = x.sum()


def in_segments(thing, x, i):
    for _ in range(300):
        x = x * 2 + i
        x[::2] = np.sin(x[1::2])
    return x


def by_elements(thing, x, i):
    for k in range(len(x)):
        x[k] += i[k] * thing.step


@pytest.mark.parametrize(
    ("function", "retrace", "error"),
    [
        (gathering, True, KeyboardInterrupt()),
        (in_segments, False, SystemExit(3)),
        pytest.param(by_elements, True, KeyboardInterrupt(), marks=pytest.mark.slow),
    ],
)
def test_in_a_first_call(function, retrace, error):
    def prepare():
        unseen = FunctionType(function.__code__.replace(), globals())
        fused = gn.fuse(unseen, retrace=retrace, device="cpu")
        thing = type("New", (), {"step": 2})() if retrace else None
        x, i = np.ones(5000), np.arange(5000)
        return lambda: fused(thing, x, i)

    with compiling_cost(0 if function is by_elements else 1 << 40), heard_as_ctrl_c(signal.SIGINT):
        prepare()()
        assert places_that_lose(error, prepare) == []


def test_while_a_compiler_runs_whose_linker_outlives_it(monkeypatch, tmp_path):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    def after_the_linker(folder, rmdir=os.rmdir, **keywords):
        Path(folder, "built.so").touch()
        rmdir(folder, **keywords)

    def new_loop(x):
        for k in range(len(x)):
            x[k] = x[k - 1] * 0.8125 + 1.0625

    monkeypatch.setenv("GPUNUM_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(subprocess, "run", interrupted)
    monkeypatch.setattr(os, "rmdir", after_the_linker)
    with compiling_cost(0), pytest.raises(KeyboardInterrupt):
        gn.fuse(new_loop)(np.ones(5000), device="cpu")
    assert list(tmp_path.glob("gpunum-*/built.so"))


def test_in_a_property_that_is_only_looked_for():
    class Lender:
        @property
        def __dlpack_device__(self):
            raise AttributeError

        def __array__(self, dtype=None, copy=None):
            return np.ones(3)

    def prepare():
        return lambda: [gn.sum(Lender()), prepare()]

    assert places_that_lose(KeyboardInterrupt(), prepare) == []
