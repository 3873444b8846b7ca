"""Each call of calls.py with one argument of an odd kind, which NumPy may take or refuse."""

import inspect
from fractions import Fraction

import numpy as np
from calls import CALLS, ROW, A


class Subclass(np.ndarray):
    pass


class Odd(str):
    """It stands for what this expression gives, which is new for each call."""

    def make(self, arrays):
        return eval(self, {"np": np, "Fraction": Fraction, "Subclass": Subclass, "a": arrays[A]})


_EXPRESSIONS = """None ... True 0 -1 1.0 1.5 1j 'x' 'F' b'C' object() float Fraction(1) {0} {} [] ()
[0] (0,) [0,1] (1,0) (1.0,0) [None] ['x'] [[1],[0]] range(2) iter([0,1]) slice(1) np.int8(1)
np.True_ np.float32(1) np.float16(1) np.array(1) np.array(1.0) np.array([1,0]) np.ones(4,'f2')
np.ones(4,object) np.ones(4,'m8[s]') np.ones(4).view(Subclass) np.ma.ones(4) np.datetime64(1,'s')
a a[0] a.sum() (a>9).argmax() (a>99).any() a[a>1] [a[0],None]"""
ODD = list(map(Odd, _EXPRESSIONS.split()))


def _parameters(call):
    """NumPy's that the call does not give."""
    function = call.function or getattr(np, call.name[3:])
    if call.name.startswith("x."):
        function = getattr(np.ndarray, call.name[2:], None)
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return []
    named = [x.name for x in parameters[len(call.arguments) :] if x.default is not x.empty]
    return [name for name in named if name != "like"]


def odd_calls():
    forms = {}
    for call in CALLS:
        is_ufunc = isinstance(call.function, np.ufunc) and not call.function.signature
        kinds = (type(x) if x not in (A, ROW) else "array" for x in map(_hashable, call.arguments))
        name = f"ufunc of {len(call.arguments)}" if is_ufunc else call.name
        forms.setdefault((name, *kinds, *call.keywords), call)
    for call in forms.values():
        for odd in ODD:
            for place in range(call.name.startswith("x."), len(call.arguments)):
                arguments = (*call.arguments[:place], odd, *call.arguments[place + 1 :])
                yield call._replace(arguments=arguments)
            for name in sorted({*_parameters(call), *call.keywords}):
                # NumPy can crash on an `out` of objects, and in a scan on one of another shape.
                if name != "out" or not ("cum" in call.name or "object" in odd):
                    yield call._replace(keywords=call.keywords | {name: odd})


def _hashable(argument):
    return argument if isinstance(argument, str) else 0
