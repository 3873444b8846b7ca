"""Draws from NumPy's generators by its own C functions, so the numbers and the state are its."""

from __future__ import annotations

import copy
import ctypes
import functools
import random
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum._core import C
from gpunum._loops import arrays, calls, indexing, numbers, ufuncs
from gpunum._loops.values import (
    NONE,
    Constant,
    Number,
    Place,
    Thing,
    Tuple,
    Uncompiled,
    Value,
    whole,
)

if TYPE_CHECKING:
    from gpunum._loops.code import Code
    from gpunum._loops.places import Places

_BAD = "a parameter that the distribution does not take"
_NO_DRAWS = ("shuffle", "seed", "spawn", "set_state", "get_state", "setstate", "getstate")
_ALIASES = {
    "random_sample": "random",
    "rand": "random",
    "randn": "standard_normal",
    "randint": "integers",
}
_PARAMETERS: dict[str, dict[str, float | None]] = {
    **{name: {} for name in ("random", "standard_normal", "standard_exponential")},
    "uniform": {"low": 0.0, "high": 1.0},
    "normal": {"loc": 0.0, "scale": 1.0},
    "exponential": {"scale": 1.0},
    "poisson": {"lam": 1.0},
    "integers": {"low": None, "high": None},
    "choice": {"a": None},
}


def is_generator(sample: object) -> bool:
    kind = type(sample)
    is_numpys = kind.__module__.startswith("numpy.random")
    return kind is random.Random or (
        is_numpys and kind in (np.random.Generator, np.random.RandomState)
    )


class _State:
    """All of a generator's, with any spare normal number."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    @property
    def whole(self) -> Any:
        own = self._generator
        return own.getstate() if type(own) is random.Random else own.get_state(legacy=False)

    @whole.setter
    def whole(self, state: Any) -> None:
        own = self._generator
        (own.setstate if type(own) is random.Random else own.set_state)(state)


class _Spare:
    """A RandomState draws normal numbers in pairs, and keeps the second."""

    def __init__(self, generator: np.random.RandomState) -> None:
        self._generator = generator

    @property
    def number(self) -> tuple[bool, float]:
        state = self._generator.get_state(legacy=False)
        return bool(state["has_gauss"]), state["gauss"]

    @number.setter
    def number(self, spare: tuple[bool, float]) -> None:
        state: Any = self._generator.get_state(legacy=False)
        self._generator.set_state(state | {"has_gauss": int(spare[0]), "gauss": spare[1]})


@functools.cache
def _addresses() -> dict[str, int]:
    library = ctypes.CDLL(np.random._generator.__file__)
    names = ("standard_normal", "standard_exponential", "poisson", "bounded_uint64_fill")
    found = {name: getattr(library, f"random_{name}", None) for name in names}
    return {name: ctypes.cast(x, ctypes.c_void_p).value or 0 for name, x in found.items() if x}


class _Generator:
    def __init__(self, code: Code, places: Places, thing: Thing) -> None:
        self._code, self._places, self._thing = code, places, thing
        self._is_legacy = type(thing.sample) is np.random.RandomState
        self._spare = "", ""
        bits = places.thing(places.attribute(thing, "_bit_generator"))
        places.restore(places.attribute(bits, "state"))
        self._bits = f"((gn_bit_generator *){places.address(places.attribute(bits, 'capsule'))})"

    def _numpys(self, name: str, result: str, parameters: str, *arguments: str) -> str:
        """Its address differs from one process to the next, so it is a value of the variant's."""
        if name not in _addresses():
            raise Uncompiled("a draw from this NumPy's generators")
        found = self._places.first(Place(C.GNLP_CONSTANT, None, Constant(_addresses()[name])))
        assert isinstance(found, Number)
        function = f"(({result} (*)(void *{parameters})){found.text})"
        return f"{function}({', '.join((self._bits, *arguments))})"

    def _float(self, text: str) -> Number:
        return Number(float, self._code.load("double", text))

    def random(self) -> Number:
        return self._float(f"{self._bits}->next_double({self._bits}->state)")

    def uniform(self, low: Number, high: Number) -> Number:
        width = self._code.let("double", f"{high.text} - {low.text}")
        self._code.check(f"isfinite({width}) && !__builtin_signbit({width})", _BAD)
        return self._float(f"{low.text} + {width} * {self.random().text}")

    def standard_normal(self) -> Number:
        code = self._code
        if not self._is_legacy:
            return self._float(self._numpys("standard_normal", "double", ""))
        has_spare, spare = self._spare
        made, x, square = (Number(float, code.new("double")) for _ in range(3))
        code.out.append(f"if ({has_spare}) {made.text} = {spare}, {spare} = 0;")
        with code.inside("else {"):  # by the polar method
            with code.inside("do {", f"}} while ({square.text} >= 1 || {square.text} == 0);"):
                for each in (x, made):
                    text = f"{each.text} = 2 * {self.random().text} - 1;"
                    code.out.append(text)
                code.out.append(f"{square.text} = {x.text} * {x.text} + {made.text} * {made.text};")
            factor = self._float(
                f"sqrt(-2 * {numbers.call_library(code, 'log', square)} / {square.text})"
            )
            code.out.append(f"{spare} = {factor.text} * {x.text}; {made.text} *= {factor.text};")
        code.out.append(f"{has_spare} = !{has_spare};")
        return made

    def use_spare(self) -> None:
        """Before normal numbers are drawn, with variables that the draws then change."""
        code, places = self._code, self._places
        if self._is_legacy:
            place = places.attribute(
                places.thing(Place(C.GNLP_CALL, self._thing.place, _SPARE)), "number"
            )
            before: Any = places.read(place)
            places.spare_generators.add(self._thing.place)
            self._spare = (
                code.load("_Bool", before.items[0].text),
                code.load("double", before.items[1].text),
            )
            code.variables[place] = Tuple(tuple(map(Number, (bool, float), self._spare)))

    def _scaled(self, scale: Number, draw: Callable[[], Number]) -> str:
        self._code.check(f"!__builtin_signbit({scale.text})", _BAD)
        return f"{scale.text} * {draw().text}"

    def normal(self, loc: Number, scale: Number) -> Number:
        return self._float(f"{loc.text} + {self._scaled(scale, self.standard_normal)}")

    def standard_exponential(self) -> Number:
        if not self._is_legacy:
            return self._float(self._numpys("standard_exponential", "double", ""))
        rest = self._float(f"1 - {self.random().text}")
        return self._float(f"-{numbers.call_library(self._code, 'log', rest)}")

    def exponential(self, scale: Number) -> Number:
        return self._float(self._scaled(scale, self.standard_exponential))

    def poisson(self, lam: Number) -> Number:
        self._code.check(f"{lam.text} >= 0 && {lam.text} < 1e18", _BAD)
        return Number(
            int, self._code.load("long", self._numpys("poisson", "long", ", double", lam.text))
        )

    def integers(self, low: Number, high: Number) -> Number:
        code = self._code
        code.check(f"{low.text} < {high.text}", _BAD)
        made, types = code.buffer("long", 1), ", long, long, long, _Bool, long *"
        given = low.text, f"{high.text} - {low.text} - 1", "1", str(int(self._is_legacy)), made
        code.out.append(f"{self._numpys('bounded_uint64_fill', 'void', types, *given)};")
        text = code.load("long", f"{made}[0]")
        return (
            Number(int, text, max(low.bound, high.bound))
            if self._is_legacy
            else Number(np.int64, text)
        )

    def choice(self, among: Value) -> Value:
        code = self._code
        if isinstance(among, Number):
            return numbers.as_int(code, self.integers(whole(0), numbers.as_index(code, among)))
        table = arrays.stored(code, ufuncs.operand_of(code, among))
        if len(table.shape) > 1:
            raise Uncompiled("a choice among rows")
        return indexing.get(code, table, self.integers(whole(0), table.shape[0]))


_SPARE, _STATE = Constant(_Spare), Constant(_State)


def _bound(
    name: str, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> dict[str, Value]:
    if name in ("rand", "randn") and not keywords:
        return {"size": Tuple(tuple(arguments)) if arguments else NONE}
    parameters = {**_PARAMETERS[_ALIASES.get(name, name)], "size": None}
    given = dict(zip(parameters, arguments, strict=False))
    if (
        len(given) < len(arguments)
        or not keywords.keys() <= parameters.keys() - given
        or name in ("rand", "randn")
    ):
        raise Uncompiled(f"this call of {name}")
    return (
        {x: numbers.constant(default) for x, default in parameters.items()} | given | dict(keywords)
    )


def _by_call(
    code: Code,
    places: Places,
    thing: Thing,
    name: str,
    arguments: Sequence[Value],
    keywords: Mapping[str, Value],
) -> Value:
    kind = type(thing.sample)
    if (
        name[0] == "_"
        or name in _NO_DRAWS
        or name in getattr(thing.sample, "__dict__", ())
        or not callable(getattr(kind, name, None))
    ):
        raise Uncompiled(f"the method {name} of a generator")
    if kind is np.random.Generator:
        _Generator(code, places, thing)
    else:
        places.restore(
            places.attribute(places.thing(Place(C.GNLP_CALL, thing.place, _STATE)), "whole")
        )
        places.called_generators.add(thing.place)
    receiver = thing, copy.deepcopy(thing.sample)
    return calls.call(code, getattr(kind, name), arguments, keywords, receiver=receiver)


def draw(
    code: Code,
    places: Places,
    thing: Thing,
    name: str,
    arguments: Sequence[Value],
    keywords: Mapping[str, Value],
) -> Value:
    """What is not written out is called, if it is a draw."""
    if type(thing.sample) is not random.Random:
        with suppress(Uncompiled):
            return _written_out(code, places, thing, name, arguments, keywords)
    return _by_call(code, places, thing, name, arguments, keywords)


def _written_out(
    code: Code,
    places: Places,
    thing: Thing,
    name: str,
    arguments: Sequence[Value],
    keywords: Mapping[str, Value],
) -> Value:
    kind = _ALIASES.get(name, name)
    if kind not in _PARAMETERS or not hasattr(thing.sample, name):
        raise Uncompiled(f"a draw by {name}")
    *given, size = _bound(name, arguments, keywords).values()
    generator = _Generator(code, places, thing)
    if kind == "integers":
        given = [
            numbers.as_index(code, x) for x in (given if given[1] != NONE else (whole(0), given[0]))
        ]
    elif kind != "choice":
        given = [numbers.as_float(code, each) for each in given]
    if kind.endswith("normal"):
        generator.use_spare()
    one: Callable[..., Number] = getattr(generator, kind)
    if size == NONE:
        return one(*given)
    if kind == "choice":
        raise Uncompiled("a choice of several")
    shape = arrays.shape_from(code, size)
    count = arrays.size_of(code, shape)
    code.check(f"{count.text} > 0", "a draw of no numbers")
    made = arrays.allocate(
        code, np.dtype(np.int64 if kind in ("integers", "poisson") else float), shape
    )
    arrays.burn(code, shape)
    with arrays.over(code, shape, range(len(shape))) as indices:
        arrays.put(code, made, indices, one(*given).text)
    return made
