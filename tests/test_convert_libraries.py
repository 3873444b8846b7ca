"""What other people's code does, and a converted function must bear."""

import collections
import functools
import io
import itertools
import operator
import types
import weakref

import numpy as np
import pytest
import scipy.optimize
from hidden_aliases import differences, picture

import gpunum as gn

pytestmark = pytest.mark.filterwarnings("ignore::gpunum.PerformanceWarning")
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


@case
def a_closure_that_other_code_draws_from_a_generator(x):
    y = x * 2
    return list(zip(np.fromiter((f() for f in (lambda: y[0] for _ in "ab")), float)))


@case
def big_endian_views_and_copies(x):
    b = x.astype(">f8")
    view = b[1:]
    swapped = view.byteswap().view(view.dtype.newbyteorder())
    copies = b[b > 1], b[[1, 2]], np.roll(b, 1), b.copy(), np.zeros_like(b), b.T, b * 2
    return swapped[0], np.asarray(view, float).tobytes(), [each.dtype.str for each in copies]


@case
def sets_in_place(x):
    a = b = {1}
    a |= {2}
    a |= frozenset({3})
    a -= {1}
    return sorted(b)


@case
def an_init_that_is_no_function(x):
    class Scaled:
        def setup(self, k, u):
            self.u = k * u

        __init__ = functools.partialmethod(setup, 3)

    return Scaled(x).u


@case
def a_missing_attribute_is_made(x):
    class Lazy:
        def __getattr__(self, name):
            return x * len(name)

    return Lazy().never_asked_for


@case
def duck_typing(x):
    names = "__len__ __iter__ __index__ dot is_integer __round__ __array_priority__ __array_wrap__"
    found = [[hasattr(each, name) for name in names.split()] for each in (x * 2, x.mean())]
    return found, (x * 2).__array_wrap__(x + 1), next((x * 2).flat)


@case
def sought_by_identity(x):
    y = x * 2
    items = [y]
    np.sort(y)
    return items.index(y), items.count(y)


@case
def an_id_lasts(x):
    y = x * 2
    before = id(y)
    np.sort(y)
    return before == id(y)


@case
def a_weak_reference(x):
    y, known = x * 2, weakref.WeakValueDictionary()
    known["y"] = y
    y += 1
    return known["y"][0], known["y"] is y


@case
def pythons_complex_takes_a_float64(x):
    return (x.astype("f4") * (1j * x.max())).dtype.name


@case
def a_class_reads_a_variable(x):
    y = x * 2

    class Like:
        def __array__(self, dtype=None, copy=None):
            return y

    y = y + 1
    return np.array(Like())


@case
def a_bound_method_goes_to_other_code(x):
    y = x * 2
    operator.methodcaller("__call__", 0, 5.0)(y.__setitem__)
    return y


@case
def an_array_of_arrays(x):
    y = x * 2
    both = np.array([y, [y]], dtype=object)
    y += 1
    return both[0] is y, both[0][0]


@case
def long_containers_move_their_items(x):
    items, window = [0.0] * 1000, collections.deque([0.0] * 1000, 1000)
    holder = types.SimpleNamespace(items=items, window=window)
    for k in range(5):
        items.append(x[:2] * k)
        del items[0]
        items.insert(0, 1.0)
        window.append(x.sum() * k)
        window.append(0.5)
    window.rotate(3)
    return holder, [[x[0] * k] for k in range(300)]


def test_iterators_and_slices_are_left_with_real_arrays():
    def f(x):
        return zip([x * 2], itertools.chain([x.sum()]), strict=True), slice(0, (x > 0).sum())

    pairs, part = gn.fuse(f)(np.ones(6000))
    assert [*map(type, (*next(pairs), part.stop))] == [np.ndarray, np.float64, np.int64]


@pytest.mark.parametrize("size", [6, 6000])
@pytest.mark.parametrize("where", ["auto", "cpu"])
@pytest.mark.parametrize("name", CASES)
def test_as_unfused(name, where, size):
    x, y = np.arange(float(size)), np.arange(float(size))
    actual, expected = gn.fuse(CASES[name])(x, device=where), CASES[name](y)
    assert differences(picture((actual, x)), picture((expected, y))) == []


@pytest.mark.parametrize("method", ["krylov", "broyden1", "anderson"])
def test_scipys_root(method):
    def root(x):
        return scipy.optimize.root(lambda v: v**3 + v - x, np.ones(len(x)), method=method).x

    np.testing.assert_allclose(gn.fuse(root)(np.ones(5), device="cpu"), root(np.ones(5)), 1e-5)


def test_joblib_and_tqdm():
    joblib, tqdm = pytest.importorskip("joblib"), pytest.importorskip("tqdm")

    @gn.fuse
    def f(x):
        y = x * 2
        for _ in tqdm.tqdm(range(3), file=io.StringIO()):
            y += 1
        return joblib.Parallel(1)(joblib.delayed(lambda k: y[k])(k) for k in range(3))

    assert f(np.ones(6000)) == [5, 5, 5]


def test_a_mapped_file_is_read_as_written(tmp_path):
    np.save(tmp_path / "a.npy", np.ones(6000))

    @gn.fuse
    def f(path):
        mapped = np.load(path, mmap_mode="r+")
        part = mapped[10:]
        part += 1
        return np.load(path)[10], part.filename == mapped.filename

    assert f(tmp_path / "a.npy") == (2, True)


def test_to_consume_an_iterator_is_an_effect():
    f, counts = gn.fuse(lambda x: x * next(counts), retrace=False), itertools.count(1)
    assert [f(np.ones(3))[0] for _ in range(3)] == [1, 2, 3]


def test_a_replay_returns_nothing_twice():
    f = gn.fuse(lambda x: (x * 2, []), retrace=False)
    f(np.ones(3))[1].append("mine")
    assert f(np.ones(3))[1] == []


def test_explain_leaves_a_table_alone():
    table = pytest.importorskip("pandas").DataFrame({"a": [1.0, 2.0]})
    gn.fuse(lambda d: operator.setitem(d, "b", d["a"].to_numpy() * 2)).explain(table)
    assert list(table) == ["a"]


def test_helpers_that_are_called_very_often():
    def helper(k, box, u):
        box[0][k] += u[0]

    def loop(x, y):
        u, box = x * 2, [y]
        for k in range(600):
            if k % 200 == 199:
                y += u
            helper(k, box, [1.0])
        u += 1
        for k in range(300):
            helper(k, [u], [2.0])
        return u, fibonacci(15)

    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    ours, plain = ((np.ones(6000), np.ones(6000)) for _ in range(2))
    assert differences(picture((gn.fuse(loop)(*ours), ours)), picture((loop(*plain), plain))) == []
