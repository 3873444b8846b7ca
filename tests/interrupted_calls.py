"""Calls that are interrupted at each place in turn, to find those that swallow the exception."""

import gc
import inspect
import math
import signal
import sys
from types import FunctionType

import numpy as np
from compiled_loops import compiling_cost

import gpunum as gn


class Late(Exception):
    pass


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
                self.handle()

    def handle(self, *_):
        raise self.error


def places_that_lose(error, prepare):
    """`prepare` gives a call to make."""
    interrupter, lost = Interrupter(error), []
    prepare()()
    gc.disable()
    signal.signal(signal.SIGALRM, interrupter.handle)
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


def first_call(function, error, retrace=True):
    def prepare():
        unseen = FunctionType(function.__code__.replace(), globals())
        fused = gn.fuse(unseen, retrace=retrace, device="cpu")
        thing = type("New", (), {"step": 2})() if retrace else None
        x, i = np.ones(5000), np.arange(5000)
        return lambda: fused(thing, x, i)

    with compiling_cost(0 if function is by_elements else 1 << 40):
        return places_that_lose(error, prepare)


def untraced_integral(error):
    return places_that_lose(error, lambda: lambda: gn.integrate(lambda x: math.exp(-x), 0, 1))


class Lender:
    @property
    def __dlpack_device__(self):
        raise AttributeError

    def __array__(self, dtype=None, copy=None):
        return np.ones(3)


def property_that_is_looked_for(error):
    def prepare():
        return lambda: [gn.sum(Lender()), prepare()]  # Python hears signals as a function begins

    return places_that_lose(error, prepare)
