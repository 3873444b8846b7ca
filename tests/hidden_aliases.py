"""Seeded random programs that reach a few buffers by every road, and a picture of what they leave.

All arrays that a program names are float64 vectors of one length, with small integers in them. So
any two can be combined, and every result is exact in any order of summation.
"""

import collections
import contextlib
import ctypes
import functools
import itertools
import linecache
import random
import textwrap
import threading
import types
import weakref

import numpy as np
import scipy.sparse

_NUMBERS = itertools.count()


def defined(source, has_source=True, **names):
    """The namespace of a module with this text, which is in `linecache` as a notebook's cell is."""
    source, file = textwrap.dedent(source), f"<generated {next(_NUMBERS)}>"
    if has_source:
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    namespace = {"__name__": "generated", "np": np, **names}
    exec(compile(source, file, "exec"), namespace)
    return namespace


def picture(thing):
    """Plain data that holds the types, values and identities in `thing`, and what shares memory."""
    found, seen, arrays = {}, {}, {}

    def visit(each, path):
        kind = type(each)
        if each is None or kind in (bool, int, float, complex, str, bytes, range, slice):
            found[path] = kind.__name__, each
        elif issubclass(kind, np.generic):
            found[path] = kind.__name__, each.item()
        elif issubclass(kind, type):
            found[path] = "the class", each.__module__, each.__qualname__
        elif id(each) in seen and kind is not tuple:
            found[path] = "the same as", seen[id(each)][0]
        else:
            seen[id(each)] = path, each
            found[path] = kind.__module__, kind.__qualname__
            if issubclass(kind, np.ndarray):
                arrays[path] = each
                found[path] += str(each.dtype), each.shape, each.flags.writeable
                found[f"{path}.tolist()"] = each.tolist()
            for name, part in _parts(each):
                visit(part, f"{path}{name}")

    visit(thing, "")
    pairs = itertools.combinations(arrays.items(), 2)
    found["sharing"] = {(p, q) for (p, a), (q, b) in pairs if np.shares_memory(a, b)}
    return found


def _parts(thing):
    kind = type(thing)
    if issubclass(kind, np.ndarray):
        return []
    if issubclass(kind, dict):
        return [(".keys()", list(thing)), *((f"[{key!r}]", each) for key, each in thing.items())]
    if issubclass(kind, list | tuple | collections.deque):
        return [(f"[{number}]", each) for number, each in enumerate(thing)]
    if issubclass(kind, set | frozenset):
        return [(".sorted()", sorted(thing))]
    if issubclass(kind, BaseException):
        return [(".args", thing.args)] * issubclass(kind, Stop)  # others may be worded otherwise
    names = [*getattr(thing, "__dict__", ()), *getattr(kind, "__slots__", ())]
    return [(f".{name}", getattr(thing, name, None)) for name in names]


def differences(actual, expected):
    """Of two pictures."""
    paths = [path for path in expected | actual if actual.get(path) != expected.get(path)]
    pairs = {path: (actual.get(path), expected.get(path)) for path in paths}
    if "sharing" in pairs:
        got, right = pairs["sharing"]
        pairs["sharing"] = got - right, right - got
    return [f"{path}: {got!s:.200}, not {right!s:.200}" for path, (got, right) in pairs.items()]


class Stop(Exception):
    """What a program raises on purpose."""


class Plain:
    def __init__(self, value):
        self.value = value

    def lower(self, amount):
        self.value -= amount

    def __add__(self, other):
        return self.value + other

    def __getitem__(self, index):
        return self.value[index]


class Slots:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value


class Guarded:
    """Its property writes when it is set."""

    def __init__(self, value, counter):
        self._value, self._counter = value, counter

    @property
    def value(self):
        return self._value

    @value.setter
    def value(self, new):
        self._counter[1] += 1
        self._value = new


Pair = collections.namedtuple("Pair", "first second")

BLIND = defined(
    """
    def call(function):
        return function()

    def bump(x):
        x += 1

    def same(x):
        return x

    def bump_an_item(w):
        w.items[0][::2] += 1

    def total(w):
        return w.table["p"].sum() % 7

    def keep(w, x):
        w.space.value = x
    """,
    has_source=False,
)


def ticking(x):
    while True:
        x[:2] += 1
        yield x.sum() % 7


@contextlib.contextmanager
def raised_by(x, amount):
    x += amount
    try:
        yield x
    finally:
        x -= 1


def on_a_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


class World:
    """Three buffers, and overlapping views of them in every kind of holder."""

    def __init__(self, seed, n, pool, pandas):
        rng = random.Random(seed)
        self.buffers = [np.empty(3 * n), np.frombuffer(bytearray(24 * n)), np.empty(n)]
        for buffer in self.buffers:
            buffer[:] = np.random.default_rng(rng.randrange(99)).integers(-4, 5, len(buffer))

        def dense():
            start = rng.randrange(2 * n + 1)
            return rng.choice([*(x[start : start + n] for x in self.buffers[:2]), self.buffers[2]])

        def new_view():
            whole, start, k = rng.choice(self.buffers[:2]), rng.randrange(n), rng.randrange(3)
            spread = whole[start : start + 2 * n : 2], whole.reshape(n, 3)[:, k]
            return rng.choice([dense(), dense(), dense()[::-1], *spread])

        views = [new_view() for _ in range(8)]
        self.view = view = functools.partial(rng.choice, views)
        self.items, self.fixed, self.pair = [view(), view()], (view(),), Pair(view(), view())
        self.table, self.ordered = {"p": view()}, collections.OrderedDict(p=view(), q=view())
        self.default = collections.defaultdict(functools.partial(np.ones, n), p=view())
        self.queue = collections.deque([view(), view()])
        self.space = types.SimpleNamespace(value=view())
        self.plain, self.slots = Plain(view()), Slots(view())
        self.guarded = Guarded(view(), view())
        self.log, self.notes = [], collections.defaultdict(list)
        self.kept = views, *vars(self).keys() - {"view"}

        self.chain = collections.ChainMap({}, self.table)
        self.objects = np.empty(1, object)
        self.objects[0] = view()
        self.weak, self.cached = weakref.ref(view()), functools.cache(lambda x=view(): x)  # noqa: B008
        self.bound_sum, self.add_to = view().sum, functools.partial(np.add, out=view())
        self.flat, self.ticker, self.pool = view().flat, ticking(view()), pool
        self.sparse = scipy.sparse.eye(n, format="csr")
        self.sparse.data = dense()
        self.series = pandas.Series(view(), copy=False)
        self.frame = pandas.DataFrame(self.buffers[0].reshape(n, 3), copy=False)
        self.masked = np.ma.masked_array(view(), np.arange(n) % 3 == 0)
        self.memory, self.c_array = memoryview(view()), (ctypes.c_double * n).from_buffer(dense())

    def state(self):
        views, *names = self.kept
        held = {name: getattr(self, name) for name in sorted(names)}
        libraries = self.sparse.data, self.series.to_numpy(copy=True), self.masked
        return {"views": views, **held, "object": self.objects[0], "libraries": libraries}


# In the templates, a field stands for a new draw from one of these lists. The fields p and q
# are drawn once for each template.
NAMES = ["a", "b", "u", "v", "c", "G"]
HOLDERS = [
    *("w.items[0]", "w.items[-1]", "w.table['p']", "w.ordered['q']", "w.default['p']"),
    *("w.default['new']", "w.queue[0]", "w.space.value", "w.plain.value", "w.slots.value"),
    *("w.guarded.value", "w.objects[0]"),
]
ONLY_READ = [
    *("w.fixed[0]", "w.pair.first", "w.pair[1]", "w.chain['p']", "w.weak()", "w.cached()"),
    *("w.table.get('p')", "next(iter(w.ordered.values()))", "getattr(w.slots, 'value')"),
    *("vars(w.plain)['value']", "globals()['G']", "w.sparse.data", "w.masked.data"),
    *("np.asarray(w.memory)", "np.frombuffer(w.c_array)", "blind['same']({name})"),
    *("{name}[::-1]", "{name}[...]", "np.asarray({name})", "w.buffers[0][{i} :][:n]"),
]
VALUES = [
    *("({array} + {value})", "({value} - {array})", "({array} * {array} % 5)", "(-{array})"),
    *("({array} + {scalar})", "np.maximum({array}, {value})", "np.roll({array}, {i})"),
    *("np.where({array} > {k}, {array}, {k})", "({array}.cumsum() % 7)", "{array}.copy()"),
    *("np.full(n, {scalar}, float)", "(np.arange(n) % 3.0)", "np.sort({array})"),
    *("(w.sparse @ ({array} % 3) % 7)", "(w.series + {array}).to_numpy(copy=True)"),
    *("(w.masked * 2).filled(0)", "(w.plain + {array})", "np.array(w.memory.tolist())"),
]
SCALARS = [
    *("{k}", "{array}[{i}]", "({array}.sum() % 7)", "{array}.max()", "float({array}[{i}])"),
    *("({value}.sum() % 7)", "(w.series.sum() % 7)", "w.frame.iloc[{i}, 1]", "w.masked.max()"),
    *("(w.sparse.sum() % 7)", "w.memory[{i}]", "w.c_array[{i}]", "w.flat[{i}]", "w.plain[{i}]"),
    *("(w.bound_sum() % 7)", "next(w.ticker)", "blind['total'](w)", "max({array}[:3])"),
    "(sum(x[{i}] for x in w.queue) % 7)",
]
WRITES = [
    *("{target} += {value}", "{target} -= {array}", "{array}[...] += {k}", "{array}[:] = {value}"),
    *("{array}[1:] = {array}[:-1]", "{array}[::2] -= {value}[::2]", "{array}[{i}] = {scalar}"),
    *("{array}[{value} > 1] = {k}", "{array}[[0, {i}]] += 1", "{array}.fill({scalar})"),
    *("np.add({array}, {k}, out={array})", "np.negative({value}, {array})", "{array}.sort()"),
    *("np.copyto({array}, {value})", "np.add.at({array}, [1, 1, {i}], 1)"),
    *("w.buffers[{buffer}] += 1", "w.buffers[{buffer}][{i} :: 2] *= -1"),
]
WRITES_BY_OTHERS = [
    *("w.sparse *= -1", "w.series.iloc[{i}] = {k}", "w.frame.iloc[{i}, 0] = {k}"),
    *("w.masked += {array}", "w.masked.data[{i}] = {scalar}", "w.memory[{i}] = {scalar}"),
    *("w.c_array[{i}] = {scalar}", "w.flat[{i}] = {scalar}", "memoryview({array})[{i}] = {k}"),
    *("w.add_to({array}, {k})", "w.plain.lower({value})", "blind['bump']({array})"),
    *("blind['bump_an_item'](w)", "np.random.default_rng({i}).shuffle({array})"),
    *("w.pool.submit({array}.fill, {k}).result()", "w.pool.submit(np.copyto, {p}, {q}).result()"),
]
BINDINGS = [
    *("{target} = {array}", "{target} = {value}", "{target} = {value}", "{p}, {q} = {q}, {p}"),
    *("{p} = {q} = {value}", "w.queue.rotate()", "w.items.reverse()", "w.items.append({value})"),
    *("w.queue.appendleft({value})", "w.ordered.move_to_end('p')", "w.table.update(p={value})"),
    *("setattr(w.slots, 'value', {value})", "blind['keep'](w, {value})"),
    *("w.memory = memoryview({array})", "w.sparse.data = np.ascontiguousarray({array})"),
]
LEAVINGS = [
    *("w.log.append({value})", "w.log.append({scalar})", "w.log.append({array}[{i} :])"),
    *("w.notes[{i}].append({scalar})", "w.log += [Plain({value}), Slots({array})]"),
    *("w.log.append(Pair({array}, {scalar}))", "w.log.append({array}.tolist())"),
    *("w.log.append({array} is {array})", "w.log.append(np.shares_memory({array}, {array}))"),
]
TYPE_TESTS = ["w.log.append(type({value}))", "w.log.append(type({scalar}))"]
BLOCKS = [
    "for _ in range(3):\n{block}",
    "for u in list(w.queue)[:2]:\n{block}",
    "if {scalar} > 1:\n{block}\nelse:\n{block}",
    "with raised_by({array}, {k}) as v:\n{block}",
    "try:\n{block}\n    {array}[n] = 0\nexcept IndexError:\n{block}",
]
CALLS = [
    *("{f}()", "blind['call']({f})", "sorted([0, 1], key={f})", "list(map({f}, [0]))"),
    *("functools.reduce({f}, [0, 1])", "np.apply_along_axis({f}, 0, {array})"),
    *("w.series.pipe({f})", "on_a_thread({f})", "w.pool.submit({f}).result()"),
]
FAILURES = ["raise Stop({value}, {scalar})", "{array}[n] += 1", "{target} += np.ones(n + 1)"]
DECLARATIONS = "global G\nnonlocal a, b, c, u, v"
PROGRAM = """\
def enclosing(c):
    def program(w, a, b):
        global G
        nonlocal c
        u, v = a + 1, b
{body}
    return program, lambda: c
"""


class Writer:
    def __init__(self, seed, tests_types):
        self.rng, self.depth, self.is_in_a_function = random.Random(seed), 0, False
        self.leavings = LEAVINGS + TYPE_TESTS * tests_types
        # A program takes only some roads. One that took all would never have much pending.
        self.targets = self.some(NAMES, 4) + self.some(HOLDERS, 3)
        self.fields = {
            "name": NAMES,
            "target": self.targets,
            "array": self.targets + self.some(ONLY_READ, 2),
            "value": VALUES[:12] + self.some(VALUES[12:], 1),
            "scalar": SCALARS[:4] + self.some(SCALARS[4:], 3),
            "i": "01234",
            "k": ["-2.0", "1.0", "2.0", "3.0"],
            "buffer": "012",
        }

    def some(self, choices, count):
        return self.rng.sample(choices, count)

    def __getitem__(self, field):
        if field == "block":
            return textwrap.indent(self.block(self.rng.randint(1, 3)), "    ")
        return self.filled(self.fields[field])

    def filled(self, templates):
        template = self.rng.choice(templates)
        for field in "{p}", "{q}":
            template = template.replace(field, self.rng.choice(self.targets))
        return template.format_map(self)

    def block(self, length):
        self.depth += 1
        lines = [self.statement() for _ in range(length)]
        self.depth -= 1
        return "\n".join(lines)

    def statement(self):
        kinds = [WRITES, WRITES_BY_OTHERS, BINDINGS, self.leavings, BLOCKS, CALLS]
        may_nest = self.depth < 3
        weights = [8, 2, 4, 3, may_nest, may_nest and not self.is_in_a_function]
        [kind] = self.rng.choices(kinds, weights)
        if kind is not CALLS:
            return self.filled(kind)
        self.is_in_a_function = True
        body = f"{DECLARATIONS}\n{self.block(self.rng.randint(1, 3))}\nreturn 0"
        self.is_in_a_function = False
        call = self.filled([each.replace("{f}", "inner") for each in CALLS])
        return f"def inner(*_):\n{textwrap.indent(body, '    ')}\n{call}"

    def program(self):
        endings = FAILURES if self.rng.random() < 0.2 else ["return {array}, {value}, {scalar}, u"]
        body = f"{self.block(self.rng.randint(4, 14))}\n{self.filled(endings)}"
        return PROGRAM.format(body=textwrap.indent(body, " " * 8))


def program_text(seed, tests_types=True):
    return Writer(seed, tests_types).program()


def run(text, world, wrap, has_source=True):
    """A picture of all that the program leaves, when `wrap` is applied to it."""
    helpers = {each.__name__: each for each in (Pair, Plain, Slots, Stop, on_a_thread, raised_by)}
    arguments, first = (world.view(), world.view()), world.view()
    names = {"functools": functools, "blind": BLIND, "n": len(first), "G": first, **helpers}
    module = defined(text, has_source, **names)
    program, enclosed = module["enclosing"](world.view())
    try:
        result = wrap(program)(world, *arguments)
    except (Stop, IndexError, ValueError) as error:
        result = error
    return picture({**world.state(), "result": result, "c": enclosed(), "G": module["G"]})
