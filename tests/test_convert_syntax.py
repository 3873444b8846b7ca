"""Every piece of Python's syntax means the same once converted. The oracle is the plain function.

Each case gets `x`, and `y`, which is `x` reversed. The global `G` and `BOX.u` are views of it too.
So a write to one that is still pending must show through all the others.
"""

# ruff: noqa: B023, C417, E731, F821, F842, SIM300

import asyncio
import collections
import contextlib
import copy
import dataclasses
import doctest
import enum
import functools
import inspect
import itertools
import linecache
import math
import operator
import pickle
import runpy
import sys
import traceback
import types

import numpy as np
import pytest
from formulas import facts
from hidden_aliases import Pair, Plain, Slots, Stop, defined, differences, picture, raised_by
from numpy.testing import assert_array_equal

import gpunum as gn

pytestmark = pytest.mark.filterwarnings("ignore::gpunum.PerformanceWarning")

CASES = {}
G = BOX = LEFT = None


def case(function):
    CASES[function.__name__] = function
    return function


def noted(label, value):
    """Notes its turn and what memory holds then, and changes that."""
    BOX.log.append((label, G[0]))
    G[0] += 1
    return value


# Names and scopes


@case
def closures_bind_late(x, y):
    readers = [lambda: z.sum() + k for k in range(2)]
    z = x + 1
    first = readers[0]()
    z = y
    x *= 2
    return first, readers[1]()


@case
def nonlocal_names(x, y):
    total = x * 0

    def add(z):
        def deeper():
            nonlocal total, x
            total, x = total + z, x[::-1]

        deeper()
        z += 1

    add(y)
    add(x)
    return total, x


@case
def global_names(x, y):
    global G, LEFT
    x += 1
    G *= 2
    LEFT, G = G + y, x * 3
    return G is globals()["G"], LEFT.sum()


@case
def parameters_of_every_kind(x, y):
    def f(a, /, b=x * 2, *rest, c=y, **more):
        a += 1
        return b + c, rest, more

    return f(x), f(y, x, x + 1, c=G, a=x.sum()), f.__defaults__, f.__kwdefaults__


@case
def builtins_can_be_shadowed(x, y):
    type, len, np, sum = x, y.sum, G, max
    type += 1
    return len(), np + 1, sum(x[:3])


@case
def an_unbound_local(x, y):
    x += 1
    if y.sum() < 0:
        z = x
    return z


@case
def an_unknown_global(x, y):
    x += 1
    return y + nowhere


@case
def deleting(x, y):
    z, items, BOX.extra = x * 2, [x + 1, y, G], x - 1
    view = z[1:]
    del z, items[0], BOX.extra
    x += 1
    return view, items, hasattr(BOX, "extra"), "z" in locals()


@case
def deleting_an_element(x, y):
    x += 1
    del y[0]


@case
def looking_at_locals(x, y):
    x += 1
    z = y * 2
    return sorted(locals()), dir(), vars()["z"], eval("z + G + x")


@case
def executing_text(x, y):
    x += 1
    z = y * 2
    exec("G[:] += z")
    return x.sum(), z


@case
def importing(x, y):
    import os.path
    from math import floor as down

    import numpy.linalg as algebra
    from numpy import roll

    x += 1
    return roll(y, 1), down(y[0]), algebra.norm(y, 1), os.path.sep


@case
def functions_describe_themselves(x, y):
    def inner(a: np.ndarray, b: "later" = 2) -> float:
        """Its text."""
        return sys._getframe().f_code.co_name

    z: np.ndarray = x + 1
    w: nowhere
    BOX.u: int = z
    return inner.__qualname__, inner.__doc__, str(inspect.signature(inner)), inner(y)


# Classes


class Base:
    def __init__(self, u):
        self.__u = self.v = u

    def step(self, amount):
        self.__u += amount
        return self.__total()

    def __total(self):
        return self.__u.sum()

    @classmethod
    def of(cls, u):
        return cls(u[::-1])

    @staticmethod
    def double(u):
        u *= 2


class Mixin(Base):
    def step(self, amount):
        return super().step(amount * 2) + 1


class _Derived(Mixin, Base):
    def __init__(self, u):
        super().__init__(u)
        self.__u = u + 1

    def step(self, amount, __scale=3):
        __local = super().step(amount) * __scale
        again = lambda: super(_Derived, self).step(self.__u)
        return __local, again(), [self.__u[k] for k in (0, 1)], __class__

    @classmethod
    def of(cls, u):
        return super().of(u[::-1])


@case
def methods(x, y):
    thing = Base.of(y)
    bound = thing.step
    x += 1
    Base.double(G)
    return bound(1), Base.step(thing, y), thing, bound.__self__ is thing


@case
def super_and_private_names(x, y):
    thing = _Derived.of(y)
    x += 1
    return thing.step(x), thing


class Cell:
    def __set_name__(self, owner, name):
        self.name = f"_{name}"

    def __get__(self, thing, owner):
        return getattr(thing, self.name) + G

    def __set__(self, thing, value):
        G[1] += 1
        setattr(thing, self.name, value)

    def __delete__(self, thing):
        G[:] = -G


class Computed:
    cell = Cell()

    @property
    def total(self):
        return G.sum()

    @total.setter
    def total(self, value):
        G[0] = value

    @total.deleter
    def total(self):
        G[:2] = 0

    @functools.cached_property
    def doubled(self):
        return G * 2

    of_c = property(operator.attrgetter("u.T"))
    summed_in_c = property(operator.methodcaller("summer"))


class Dynamic:
    def __getattr__(self, name):
        if name != "u":
            raise AttributeError(name)
        return noted(name, G + 1)

    def __setattr__(self, name, value):
        super().__setattr__(name, noted(name, value))


@case
def properties(x, y):
    thing = Computed()
    x += 1
    before = y * 1
    thing.total += 2
    kept = thing.doubled
    del thing.total
    return before, x + 0, kept is thing.doubled, thing


@case
def properties_written_in_c(x, y):
    thing = Computed()
    thing.u, thing.summer = y, G.sum
    x += 1
    return thing.summed_in_c, thing.of_c


@case
def descriptors(x, y):
    thing = Computed()
    thing.cell = x * 2
    x += 1
    first = thing.cell
    del thing.cell
    return first, y + thing.cell, thing


@case
def attribute_hooks(x, y):
    thing = Dynamic()
    x += 1
    thing.v = thing.u + y
    return getattr(thing, "other", y * 2), hasattr(thing, "u"), thing.v


@case
def slots(x, y):
    thing = Slots(x * 2)
    thing.value += y
    x += 1
    BOX.log.append(thing)
    thing.other = y


@dataclasses.dataclass
class State:
    u: np.ndarray
    total: float = dataclasses.field(init=False, default=0.0)
    copied: np.ndarray = dataclasses.field(default_factory=lambda: G + 0)

    def __post_init__(self):
        self.u += 1
        self.total = G.sum()


@dataclasses.dataclass(frozen=True, slots=True, order=True)
class Frozen:
    u: np.ndarray

    def __post_init__(self):
        object.__setattr__(self, "u", self.u * 2)


@case
def a_dataclass(x, y):
    x += 1
    state = State(y)
    return state, dataclasses.replace(state, u=x * 2), dataclasses.asdict(state)


@case
def a_frozen_dataclass(x, y):
    x += 1
    BOX.log += [Frozen(y), Frozen(x[0]) < Frozen(x[1]), repr(Frozen(y.sum()))]
    BOX.log[0].u += 1


@case
def a_namedtuple(x, y):
    pair = Pair(x * 2, second=y)
    x += 1
    first, second = pair
    return pair, pair._replace(first=second + first), pair._asdict(), Pair._make([x.sum(), G])


class Odd:
    """Each of its hooks reads and writes the memory."""

    __array_ufunc__ = None

    def __add__(self, other):
        return noted("+", G + other)

    def __radd__(self, other):
        return noted("reflected +", other - G)

    def __isub__(self, other):
        other += 1
        return noted("-=", self)

    def __mul__(self, other):
        return noted("*", NotImplemented)

    def __rmatmul__(self, other):
        return noted("reflected @", other.sum())

    def __neg__(self):
        return noted("-", -G)

    def __lt__(self, other):
        return noted("<", G < other)

    def __eq__(self, other):
        return noted("==", True)

    def __hash__(self):
        return noted("hash", 1)

    def __bool__(self):
        return noted("bool", bool(G[0] % 2))

    def __len__(self):
        return 2  # whether list() asks for it is up to Python

    def __index__(self):
        return int(G[1]) % 3

    def __float__(self):
        return float(G.sum())

    def __contains__(self, item):
        return noted("in", item in G)

    def __getitem__(self, index):
        return noted("[]", G[index])

    def __setitem__(self, index, value):
        G[index] = noted("[]=", value)

    def __delitem__(self, index):
        G[index] = 0

    def __iter__(self):
        return noted("iter", iter([G + 0, G]))

    def __call__(self, z):
        return noted("()", z + G)

    def __format__(self, specification):
        return noted("format", format(G.sum(), specification))

    def __repr__(self):
        return f"Odd({G[0]})"

    def keys(self):
        return noted("keys", [])


def after_a_write(x, *uses):
    results = []
    for use in uses:
        x += 1
        before = x * 1
        results.append((use(), before, x[0]))
    return results


@case
def operators_of_a_class(x, y):
    odd = Odd()
    return after_a_write(x, lambda: odd + y, lambda: y + odd, lambda: y @ odd, lambda: -odd)


@case
def comparisons_of_a_class(x, y):
    odd = Odd()
    return after_a_write(x, lambda: y > odd, lambda: y[0] in odd, lambda: [1] == [odd])


@case
def truth_of_a_class(x, y):
    odd = Odd()
    return after_a_write(x, lambda: not odd, lambda: 1 if odd else 2, lambda: (odd and 3) == 3)


@case
def conversions_of_a_class(x, y):
    odd = Odd()
    uses = lambda: y[odd], lambda: "abc"[odd], lambda: math.fabs(odd), lambda: len(odd)
    return after_a_write(x, *uses, lambda: f"{odd:.1f} {odd!r}", lambda: f"{[odd]}")


@case
def hashing_a_class(x, y):
    odd, table = Odd(), {1: 2}
    uses = lambda: len({odd}), lambda: len({odd: 1}), lambda: table[odd], lambda: odd in table
    return after_a_write(x, *uses, lambda: table.get(odd), lambda: [1].index(odd))


@case
def a_class_as_a_container(x, y):
    odd = Odd()
    x += 1
    odd[1:3] += y[:2]
    del odd[4]
    odd -= y
    return after_a_write(x, lambda: [*odd], lambda: {**odd}, lambda: odd(y), lambda: list(odd))


@case
def an_operator_that_declines(x, y):
    x += 1
    return Odd() * Plain(y)


@case
def hooks_that_numpy_calls(x, y):
    class Lazy:
        def __array__(self, dtype=None, copy=None):
            return G * 2

    class Overriding:
        def __array_ufunc__(self, ufunc, method, *inputs):
            return G.sum()

        def __array_function__(self, function, types, arguments, keywords):
            return G.max()

    uses = lambda: y + Lazy(), lambda: np.sum(Lazy()), lambda: y * Overriding()
    return after_a_write(x, *uses, lambda: np.concatenate([y, Overriding()]))


@case
def a_subclass_of_ndarray(x, y):
    class Reversing(np.ndarray):
        def __add__(self, other):
            return super().__sub__(other)

    z = y.view(Reversing)
    x += 1
    first = z + x
    z *= 2
    return first, x.sum(), x * z


@case
def subclasses_of_containers(x, y):
    class Table(dict):
        def __missing__(self, key):
            return noted(key, G * 2)

    class Log(list):
        def append(self, item):
            super().append(noted("append", item + G))

    table, log, default = Table(), Log(), collections.defaultdict(G.copy)
    return after_a_write(x, lambda: table["p"], lambda: log.append(y), lambda: default[0]), log


@case
def a_class_statement(x, y):
    class Meta(type):
        def __call__(cls, z):
            return noted("call", super().__call__())

    class Parent(metaclass=Meta):
        def __init_subclass__(cls, start):
            cls.start = noted("subclass", start)

    x += 1

    class Child(Parent, start=y * 2):
        x = G + 1
        __hidden = x * y
        each = tuple(y[k] for k in range(2))
        G[1] = 9

        def method(self):
            return x + self.__hidden

    names = sorted(name for name in vars(Child) if not name.endswith("__"))
    return Child(y).method(), Child.x, Child.each, Child.start, Child, names


@case
def an_enum(x, y):
    x += 1

    class Level(enum.Enum):
        LOW, HIGH = y.min(), y.max()

    return Level(x.max()).name, Level.LOW.value


@case
def a_finaliser(x, y):
    class Temporary:
        def __del__(self):
            BOX.log.append("gone")

    thing = Temporary()
    thing.u = x + 1
    del thing
    BOX.log.append("after")


# Generators and coroutines


def sums(u):
    try:
        while True:
            amount = yield G.sum()
            u += 1 if amount is None else amount
    except Stop:
        yield u * 2
    finally:
        u[0] = -1


@case
def a_generator(x, y):
    running = sums(y)
    x += 1
    results = [next(running), running.send(x * 2), x + 0, running.throw(Stop())]
    running.close()
    return results, x[-1], inspect.isgenerator(running)


@case
def yield_from(x, y):
    def inner():
        received = yield y * 2
        return received + G

    def outer():
        z = yield from inner()
        yield from (z, x.sum())
        yield from x[:2]

    running = outer()
    first = next(running)
    x += 1
    return first, running.send(x), list(running)


@case
def a_generator_from_before_the_call(x, y):
    return after_a_write(x, lambda: next(BOX.running), lambda: BOX.running.send(y * 2))


@case
def a_loop_over_a_generator_from_before_the_call(x, y):
    for _, total in zip(range(3), BOX.running, strict=False):
        x += 1
        BOX.log.append((total, y * 1))


@case
def a_generator_that_outlives_the_call(x, y):
    def later(z):
        w = z * 2
        yield w.sum()
        w += y
        yield w, z, isinstance(w, np.ndarray)
        G[:] += w

    running = later(x + 1)
    next(running)
    x += 1
    return running


@case
def a_generator_function(x, y):
    x += 1
    yield y * 2
    G[0] = 5
    yield x.sum()


@case
def a_function_that_outlives_the_call(x, y):
    z = x * 2
    x += 1
    return lambda w=y + 1: (z, w, z + G, type(z))


@case
def coroutines(x, y):
    @contextlib.asynccontextmanager
    async def shifted():
        G[:] += 1
        yield G * 2

    async def each():
        for k in range(2):
            await asyncio.sleep(0)
            yield y + k

    async def main():
        async with shifted() as z:
            async for w in each():
                z += w
        return z, [w.sum() async for w in each()]

    x += 1
    return asyncio.run(main())


# Expressions


@case
def comprehensions(x, y):
    k = "outer"
    rows = [np.add(x, k, out=x) + y for k in range(3) if G[0] != k for _ in "ab"]
    nested = [[x * j for j in range(k)] for k in range(3)]
    return rows, nested, {float(v): y + v for v in x[:2]}, {float(v) for v in y[:3]}, k


@case
def a_generator_expression_is_lazy(x, y):
    lazy = (y + k for k in noted("source", range(2)))
    x += 1
    BOX.log.append(next(lazy))
    x += 1
    return lazy


@case
def rows_are_views_and_elements_are_not(x, y):
    for row in x.reshape(2, -1):
        row += 1
    for k, element in enumerate(x[:4]):
        x[k + 1] += element
        element += 1
    return element, y + 0


@case
def walruses(x, y):
    total = 0
    rows = [(total := total + np.add(x, 1, out=x)) for _ in range(2)]
    while (top := y.max()) < 12:
        x += 1
    return rows, total, top, x + (x := y * 2) + x


@case
def chained_comparisons(x, y):
    x += 1
    first = x[0] < noted("middle", y[0]) <= noted("right", 99) != x[1]
    second = x[0] < noted("low", -1) < noted("never", 0)
    return first, second, x is x is not y, x[1] in y[:] is not None, 9 not in G


@case
def a_chained_comparison_of_arrays(x, y):
    x += 1
    return 0 < y < 3


@case
def short_circuits(x, y):
    x += 1
    zero = x[0] * 0
    chosen = noted("a", x) if y.any() else noted("b", y)
    return zero and noted("c", x), zero or y, x[0] and zero, not zero, chosen


@case
def every_operator(x, y):
    i = y.astype(int)
    x += 1
    j = x.astype(int)
    floats = x - y, x * y, x / 2, x // 2, x % 3, x**2, 2**x, x @ y, -x, +x, abs(x), divmod(x, 2)
    return floats, i << 1, i >> 1, i & j, i | j, i ^ j, ~i, x == y, x != G, x >= 2, x <= 2


@case
def every_operator_in_place(x, y):
    x **= 2
    y //= 2
    x %= 5
    y /= 2
    x -= y
    i = j = (G * 2).astype(int)
    i <<= 2
    i |= 1
    i ^= 7
    i &= 29
    i >>= 1
    m = x[:4].reshape(2, 2)
    m @= m
    return j, m


@case
def an_item_of_a_tuple_in_place(x, y):
    pair = (x, y)
    pair[0] += 1


@case
def unpacking(x, y):
    x += 1
    (a, b), *rest, [c, *_] = y[:2], x, G, x[:3]
    x[0], x[1] = x[1], x[0]
    x[:2], x[2:4] = x[2:4], x[:2]
    BOX.u = z = rest[0] = x * 2
    for BOX.last, y[0] in [(x + 1, 7)]:
        z += 1
    return a, b, c, rest, (*x[:2], *[y]), {**{"p": z}, "q": x[*(1,)]}


@case
def too_many_to_unpack(x, y):
    x += 1
    a, b = y  # noqa: RUF059


@case
def star_arguments(x, y):
    def f(*given, **named):
        return given, named

    x += 1
    np.add(*(y, 1), **{"out": G})
    return f(*y[:2], x, *[G * 2], self=x, **{"function": y.sum()}), max(*y[:3])


@case
def a_keyword_twice(x, y):
    x += 1
    return dict(a=y, **{"a": x})


@case
def formatting(x, y):
    x += 1
    width = y.max().astype(int)
    old = "%d %s" % (y[0], y[:2])  # noqa: UP031
    return f"{y.sum():{width}.1f} {y[:2]!r} {G[0]=} {x[0] + 1 = !s:>5} {[y[1]]}", old, str(BOX.u)


@case
def order_in_expressions(x, y):
    first = x + noted("a", y) * noted("b", 2)
    second = x * 1 + noted("c", 0), x[0] + noted("d", 0), x[noted("e", 0) : noted("f", 2)] * 1
    table = {noted("key", 1): noted("value", x * 1), 2: x[0]}
    return first, second, table, noted("f", np.add)(x * 1, noted("g", y), out=noted("out", None))


@case
def order_in_assignments(x, y):
    noted("target", x)[noted("index", 1)] = noted("value", y[-1])
    noted("target", x)[noted("index", 0)] += noted("value", 1)
    noted("owner", BOX).u += noted("value", y)
    k = x[k] = 2
    return x + 0


@case
def a_method_is_found_before_its_arguments(x, y):
    z = [x + 1]
    return z[0].dot(z.__setitem__(0, y * 2) or z[0]), z


@case
def lambdas_on_one_line(x, y):
    f, g, h = (lambda: y + 1), (lambda: y + 2), (lambda k: lambda: y * k)
    x += 1
    return f(), g(), h(3)(), f.__name__


CASES["a_first_lambda"], CASES["a_second_lambda"] = (lambda x, y: x + 1), (lambda x, y: x + 2)
CASES["an_inner_lambda"] = (lambda k: lambda x, y: np.add(x, k, out=y) + G)(3)
CASES["a_partial"] = functools.partial(lambda k, x, y, *, j: np.add(x, k, out=y) + G * j, 1, j=2)


# Statements


@case
def loops_with_else(x, y):
    for k in range(5):
        x += 1
        if k == 0:
            continue
        if y.max() > 8:
            break
    else:
        x *= 0
    while G[0] < 6:
        y += 1
    else:
        x *= 2
    return k


class Restoring:
    def __enter__(self):
        self.saved = G.copy()
        return G

    def __exit__(self, kind, error, frames):
        BOX.log.append((kind, error, G.sum()))
        G[:] = self.saved
        return kind is Stop


@case
def with_a_class(x, y):
    x += 1
    with Restoring() as z, Restoring() as BOX.inner:
        z *= 2
        inside = y + 0
        raise Stop(inside)
    with Restoring():
        x += 5
        return inside, y * 1


@case
def with_contextlib(x, y):
    with (
        raised_by(y, 2) as z,
        contextlib.ExitStack() as stack,
        contextlib.suppress(IndexError),
    ):
        stack.callback(G.__imul__, 2)
        x += z
        x[len(x)] = 0
        x += 100
    return y + 0


@case
def with_what_is_no_manager(x, y):
    x += 1
    with y:
        x += 1


@case
def try_with_every_clause(x, y):
    for index in 0, len(x):
        try:
            x += 1
            y[[index]] += 1
        except (KeyError, IndexError) as error:
            BOX.log.append((type(error), sys.exc_info()[0], G * 1))
        else:
            x *= 2
        finally:
            x -= 1
    return "error" in locals(), sys.exc_info()


@case
def finally_after_return(x, y):
    try:
        return y, y * 1
    finally:
        x += 1


@case
def an_exception_carries_arrays(x, y):
    try:
        x += 1
        x + x[1:]
    except ValueError as error:
        raise Stop(y * 2, x.sum(), G) from error
    finally:
        x += 1


@case
def exception_groups(x, y):
    try:
        x += 1
        raise ExceptionGroup("both", [Stop(y * 2), KeyError()])
    except* Stop as group:
        x += group.exceptions[0].args[0]
    except* KeyError:
        G[0] = y.sum()
    return y + 0


@case
def match_statements(x, y):
    def kind(subject):
        match subject:
            case np.ndarray(shape=(2,)) as whole:
                return whole + 1
            case np.float64() | None if subject == G[0]:
                return "the first"
            case float(3.0):
                return "three"
            case [first, *rest]:
                return first * 2, rest
            case {"p": value, **others}:
                return value + G, others
            case Computed(total=total):
                return total
            case State(u, copied=copied):
                return u + copied
            case _:
                return "no sequence"

    subjects = lambda: (y[:2], x[0], x[0] * 0 + 3, [x, y], {"p": y}, Computed(), State(x), x)
    return after_a_write(x, *(lambda k=k: kind(subjects()[k]) for k in range(8)))


# Functions of functions


def twice(function):
    @functools.wraps(function)
    def wrapper(*given, **named):
        function(*given, **named)
        return function(*given, **named)

    return wrapper


@case
@twice
def a_decorated_function(x, y):
    x += 1
    return y * 2


@case
def decorators(x, y):
    @noted("outer", twice)
    @noted("inner", lambda function: functools.partial(function, y * 2))
    def f(z, k=noted("default", 1)):  # noqa: B008
        G[:] += z + k

    f()
    return x + 0


@case
def functools_and_operator(x, y):
    bump, total = functools.partial(np.add, y, out=G), functools.partial(np.sum, BOX.u)
    bump(1)
    first = total()
    functools.reduce(operator.iadd, [x, 1, y * 2])
    dispatch = functools.singledispatch(lambda z: "other")
    dispatch.register(np.ndarray, lambda z: z + G)
    return first, operator.itemgetter(0, 1)(y), dispatch(x * 2), dispatch(x.sum())


@case
def a_cache(x, y):
    @functools.lru_cache
    def scaled(k):
        return G * k

    x += 1
    first = scaled(x[0])
    first += 1
    x += 1
    return first, scaled(x[0] - 1), scaled.cache_info().hits


@case
def builtins_that_iterate(x, y):
    x += 1
    z = y[:5]
    totals = sum(z), sum([x, y], start=G), min(z), max(z[0], 2), any(z > 9), all(z)
    return totals, sorted(z), list(reversed(z)), tuple(enumerate(z)), sorted([x, y], key=np.argmax)


@case
def lazy_builtins(x, y):
    pairs, doubled = zip(y, G, strict=True), map(lambda v: v * 2 + G[0], y)
    kept, running = filter(None, y), itertools.accumulate([y, G, x])
    totals, rows = iter(G.sum, None), map(np.sum, [BOX.u] * 2)
    lazy = pairs, doubled, kept, running, totals, rows
    return after_a_write(x, *(lambda each=each: next(each) * 1 for each in lazy))


@case
def builtins_that_convert(x, y):
    x += 1
    s = y.sum()
    numbers = int(s), float(s), complex(s), bool(s), round(s / 4), round(s, 1), pow(s, 2)
    return numbers, hash(s), {s: 1}, repr(s), bytes(y[:1]), range(s.astype(int)), math.sqrt(s)


@case
def attributes_by_name(x, y):
    getattr(BOX, "u").__iadd__(1)  # noqa: B009
    setattr(BOX, "v", getattr(y, "sum")())  # noqa: B009, B010
    return getattr(x, "nothing", G * 2), hasattr(x + 1, "mask"), callable(x), vars(BOX)["u"] + 0


@case
def types_of_values(x, y):
    z = x + 1
    kinds = type(z), type(z.sum()), type(z[0] > 1), z.__class__, list(map(type, [z, z[0]]))
    return kinds, isinstance(z[0], float), isinstance(z, collections.abc.Hashable), type(z)(0)


@case
def identities(x, y):
    x += 1
    z = BOX.v = x * 2
    same = x is BOX.x, np.asarray(x) is x, z is BOX.v, x.__iadd__(1) is x, y.base is x
    return same, x is G, x[:] is x, id(x) == BOX.id, id(z) == id(BOX.v), x in [x], z[1:].base is z


@case
def copying_and_pickling(x, y):
    x += 1
    copies = copy.copy(y), copy.deepcopy([y, y, BOX.u]), pickle.loads(pickle.dumps(Plain(G)))
    x += 1
    return copies


@case
def deep_recursion(x, y):
    def descend(depth):
        return descend(depth - 1) + 1 if depth else y.sum()

    x += 1
    return descend(sys.getrecursionlimit() * 3 // 4)


@case
def endless_recursion(x, y):
    def descend():
        return descend()

    x += 1
    try:
        descend()
    except RecursionError:
        return y + 1


@case
def the_line_of_an_error(x, y):
    def inner(z):
        return np.add(
            z,
            [
                y[1:]  # this is one too short
                + x
                for _ in range(2)
            ],
        )

    x += 1
    return noted(
        "never",
        inner(x * 2),
    )


@case
def the_line_of_an_error_in_a_chain(x, y):
    x += 1
    # fmt: off
    return (y
        .copy()
        .reshape(7, -1)
        .sum())
    # fmt: on


NEWER = {
    "type_parameters": (
        (3, 12),
        """
        def f(x, y):
            type Lazy[T] = (T, G.sum())

            def scaled[T: np.ndarray, *Ts, **P](z: T) -> T:
                return z * 2, T.__name__

            class Holder[T](Plain):
                def get[U](self):
                    return self.value + G, T.__name__, U.__name__

            x += 1
            return scaled(y), Holder[int](y).get(), Lazy.__value__[1]
        """,
    ),
    "a_generic_function": (
        (3, 12),
        """
        def f[T](x: T, y: T):
            x += 1
            return y + G, T.__name__
        """,
    ),
    "nested_quotes": (
        (3, 12),
        """
        def f(x, y):
            x += 1
            return f"{f"{y[0]:{"03"}}"} {"\\n".join(f"{v}" for v in G[:2])} {
                y.sum()  # a comment
            = }"
        """,
    ),
    "inlined_comprehensions": (
        (3, 12),
        """
        def f(x, y):
            class Child(Plain):
                def __getitem__(self, k):
                    return [super().__getitem__(j) for j in range(k)]

            x += 1
            return Child(y)[2], [sorted(locals()) for k in range(1)], [x * 2 for x in (y, G)], x
        """,
    ),
    "the_buffer_protocol": (
        (3, 12),
        """
        def f(x, y):
            class Exporter:
                def __buffer__(self, flags):
                    return memoryview(G)

            x += 1
            first = bytes(Exporter())
            np.frombuffer(Exporter())[0] = 9
            return first, y + 0
        """,
    ),
    "defaults_of_type_parameters": (
        (3, 13),
        """
        def f(x, y):
            def g[T = G.sum()]():
                return T.__default__

            x += 1
            return g()
        """,
    ),
    "locals_that_write_through": (
        (3, 13),
        """
        def f(x, y):
            z = x + 1
            sys._getframe().f_locals["z"] = y * 2
            return z, copy.replace(Pair(x, y), first=z + 1)
        """,
    ),
    "template_strings": (
        (3, 14),
        """
        def f(x, y):
            x += 1
            template = t"a {y * 2} b {G.sum()!r:>{x[0]}}"
            x += 1
            parts = [(p.value, p.expression, p.format_spec) for p in template.interpolations]
            return template.strings, parts
        """,
    ),
    "except_without_brackets": (
        (3, 14),
        """
        def f(x, y):
            try:
                x += 1
                y[len(y)]
            except KeyError, IndexError:
                return G * 2
        """,
    ),
    "lazy_annotations": (
        (3, 14),
        """
        def f(x: nowhere, y):
            def g(z: G.sum()): ...

            def h(z: nowhere): ...

            class Holder:
                u: y * 2

            x += 1
            return g.__annotations__, Holder.__annotations__
        """,
    ),
}
ODD_TEXTS = {
    "postponed_annotations": """
        from __future__ import annotations

        def f(x: nowhere, y):
            def g(z: np.ndarray[G] | nowhere) -> x + y: ...

            x += 1
            return g.__annotations__, y + G
        """,
    "semicolons_and_one_line": "k = 2; g = lambda: 0\ndef f(x, y): x += k; x *= 2; return y + G",
    "tabs_and_continuations": "if 1:\n\tdef f(x, y):\n\t\tx += \\\n1\n\t\treturn y, '''\n a\nb'''",
    "unicode": "def f(x, y):\n    é = 'ü'; \ufb01 = lambda: y + 1; x += 1\n    return fi(), é",
    "two_of_one_name": "def f(x, y): return x + 1\ng = f\ndef f(x, y): return g(x, y) + 2",
    "a_long_expression": "def f(x, y):\n    x += 1\n    return " + " + ".join(["y"] * 300),
    "many_branches": "def f(x, y):\n    if G[1] < 0: pass\n"
    + "".join(f"    elif G[1] == {k}: x += {k}\n" for k in range(150, 0, -1)),
    "deep_blocks": "def f(x, y):\n"
    + "".join(" " * k + "for _ in [0]:\n" for k in range(1, 20))
    + " " * 20
    + "x += y",
    "assertions": """
        def f(x, y):
            x += 1
            assert y.all(), noted("never", 2)
            assert G[0] < 0, noted("message", 4)
        """,
}


def outcome(function, n, wrap):
    x = np.arange(float(n)) % 7
    y, box = x[::-1], types.SimpleNamespace(u=x[:], x=x, id=id(x), log=[], running=sums(x[:]))
    inner = getattr(function, "func", function)
    for names in globals(), inner.__globals__:
        names.update(G=x[:], BOX=box, LEFT=None)
    next(box.running)
    lines = None
    try:
        result = wrap(function)(x, y)
        if inspect.isgenerator(result):
            result = list(result)
        elif inspect.isfunction(result):
            result = result()
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)[1:]
        own = (each for each in frames if each.filename == inner.__code__.co_filename)
        result, lines = error, [(each.name, each.lineno) for each in own]
    left = {name: each for name, each in vars(box).items() if name not in ("id", "running")}
    with contextlib.closing(box.running):
        return picture({"result": result, "lines": lines, "x": x, "y": y, **left, "G": (G, LEFT)})


@pytest.fixture(
    params=[
        pytest.param(("auto", 8), id="small"),
        pytest.param(("auto", 400), id="large"),
        pytest.param(("cpu", 8), id="cpu"),
        pytest.param(("cuda", 8), id="cuda", marks=pytest.mark.gpu),
    ]
)
def check(request):
    def check(function):
        device, n = request.param
        expected = outcome(function, n, lambda f: f)
        with gn.options(device=device):
            actual = outcome(function, n, gn.fuse)
        assert differences(actual, expected)[:6] == []
        return expected

    return check


RAISING = {
    *("an_unbound_local", "an_unknown_global", "deleting_an_element", "slots"),
    *("a_frozen_dataclass", "an_operator_that_declines", "a_chained_comparison_of_arrays"),
    *("an_item_of_a_tuple_in_place", "too_many_to_unpack", "a_keyword_twice"),
    *("with_what_is_no_manager", "an_exception_carries_arrays", "the_line_of_an_error"),
    *("the_line_of_an_error_in_a_chain", "assertions"),
}


def has_raised(found):
    return found["['lines']"] != ("NoneType", None)


@pytest.mark.parametrize("name", CASES)
def test_as_unfused(check, name):
    assert has_raised(check(CASES[name])) == (name in RAISING)


def from_text(text):
    return defined(text, sys=sys, copy=copy, noted=noted, Pair=Pair, Plain=Plain)["f"]


@pytest.mark.parametrize("name", NEWER)
def test_newer_syntax(check, name):
    version, text = NEWER[name]
    if sys.version_info < version:
        pytest.skip("this Python is too old")
    assert not has_raised(check(from_text(text)))


@pytest.mark.parametrize("name", ODD_TEXTS)
def test_odd_texts(check, name):
    assert has_raised(check(from_text(ODD_TEXTS[name]))) == (name in RAISING)


LOOK_AT_THEIR_FRAME = {"deleting", "looking_at_locals", "executing_text", "try_with_every_clause"}
LOOK_AT_THEIR_FRAME |= {"inlined_comprehensions", "locals_that_write_through"}


def is_converted(function):
    """What cannot be converted is right all the same, so the tests above cannot tell."""
    plain, codes, before = getattr(function, "func", function).__code__, [], sys.getprofile()

    def watched(fused):
        def call(x, y):
            sys.setprofile(lambda frame, event, _: codes.append(frame.f_code))
            try:
                return fused(x, y)
            finally:
                sys.setprofile(before)

        return call

    with gn.options(device="cpu"):
        outcome(function, 8, lambda f: watched(gn.fuse(f)))
    return not any(code is plain for code in codes)


def test_the_cases_are_converted():
    texts = {name: text for name, (version, text) in NEWER.items() if sys.version_info >= version}
    functions = CASES | {name: from_text(text) for name, text in (texts | ODD_TEXTS).items()}
    names = functions.keys() - LOOK_AT_THEIR_FRAME - {"a_long_expression", "many_branches"}
    assert [name for name in sorted(names) if not is_converted(functions[name])] == []


# Where the source comes from. Work on a global is fused only if the function was converted.

TABLE = np.arange(4096.0)


def passes(function):
    return facts(function, device="cpu").passes


def test_a_fused_method_has_super_and_private_names(device):
    class Child(Base):
        @gn.fuse
        def step(self, amount):
            self.__last = super().step(amount)
            return __class__

    child = Child(np.zeros(8))
    with gn.options(device=device):
        assert child.step(2) is Child
    assert (child._Child__last, child.v.tolist()) == (16, [2] * 8)


def test_an_assertion_that_pytest_rewrote(device):
    @gn.fuse
    def f(x):
        x += 1
        assert x.sum() == 3

    with gn.options(device=device), pytest.raises(AssertionError, match=r"np.float64\(8.0\) == 3"):
        f(np.zeros(8))


def test_a_function_that_pytest_rewrote_is_converted():
    def f():
        assert len(TABLE) > 1
        return TABLE * 2

    assert passes(f) == 1


def test_lambdas_on_one_line_are_converted():
    functions = [lambda: TABLE + 1, lambda: TABLE + 2, lambda: (lambda: TABLE + 3)()]
    assert [gn.fuse(f)(device="cpu")[0] for f in functions] == [1, 2, 3]
    assert [passes(f) for f in functions] == [1, 1, 1]


def test_a_doctest_is_converted():
    text = """
    >>> def f():
    ...     return (TABLE * 2).sum()
    >>> gn.fuse(f)(device="cpu"), passes(f)
    (np.float64(16773120.0), 1)
    >>> passes(lambda: TABLE + 1)
    1
    """
    names = {"gn": gn, "TABLE": TABLE, "passes": passes}
    examples = doctest.DocTestParser().get_doctest(text, names, "example", None, 0)
    assert doctest.DocTestRunner().run(examples).failed == 0


def test_a_cell_that_is_compiled_a_statement_at_a_time():
    """As IPython does. A call through a name that the same text imports compiles differently."""
    text, file = "import numpy as np\ndef f(): return np.add(TABLE, 1)\n", "<a cell>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    names = {"TABLE": TABLE}
    for number, line in enumerate(text.splitlines()):
        exec(compile("\n" * number + line, file, "exec"), names)
    assert passes(names["f"]) == 1


@pytest.mark.parametrize(
    "edited",
    [
        "def f(x):\n    x += 2\n    return x * 2\n",
        "def f(x):\n    x += 1.0\n    return x * 2.0\n",
        "def f(x):\n    x -= 1\n    return x * 2\n",
        "\n\n\ndef g(x):\n    return x\n",
        "def f(x):\n    x += (\n",
        "",
        None,
    ],
    ids=["a_number", "a_type", "an_operator", "moved", "broken", "emptied", "deleted"],
)
def test_an_edited_file_is_not_trusted(device, tmp_path, edited):
    file = tmp_path / "model.py"
    file.write_text("def f(x):\n    x += 1\n    return x * 2\n")
    f = runpy.run_path(str(file))["f"]
    if edited is None:
        file.unlink()
    else:
        file.write_text(edited)
    x = np.zeros(8, int)
    with gn.options(device=device):
        result = gn.fuse(f)(x)
    assert_array_equal(np.stack([x, result]), [[1] * 8, [2] * 8], strict=True)


def test_a_tracer_sees_the_users_lines(device):
    """As pdb and coverage do."""

    def f(x):
        for _ in range(2):
            x += 1
        if x[0] < 0:
            x *= 2
        return x

    def lines(function):
        seen, before = set(), sys.gettrace()

        def trace(frame, event, _):
            if (frame.f_code.co_filename, frame.f_code.co_name, event) == (__file__, "f", "line"):
                seen.add(frame.f_lineno)
            return trace

        sys.settrace(trace)
        try:
            function(np.zeros(8))
        finally:
            sys.settrace(before)
        return seen - {f.__code__.co_firstlineno}

    with gn.options(device=device):
        assert lines(gn.fuse(f)) == lines(f)
