"""A traced function means what the plain one means. The oracle is the same function in NumPy."""

import asyncio
import collections
import dataclasses
import inspect
import pickle
import signal
import time

import numpy as np
import pytest
from formulas import check, in_numpy, passes
from places import assert_identical

import gpunum as gn

X = np.arange(12.0).reshape(3, 4)


def reshaped_in_place(x):
    y = x * 2
    row = y[1]
    y.shape = (2, 6)
    y += 1
    return y.sum(1), row


def ravel_of_a_column_is_a_copy(x):
    y = x + 1
    copied, viewed = y[:, 0].ravel(), y[:, 0].reshape(-1)
    y *= 0
    return copied, viewed


def ravel_follows_the_layout(x):
    y = x.T + 1
    copied, viewed = y.ravel(), y.ravel("F")
    y += 1
    return copied, viewed


def copy_is_in_c_order(x):
    y, z = x.T.copy(), np.copy(x.T)
    viewed, copied = y.ravel(), z.ravel()
    y += 1
    z += 1
    return viewed, copied


def no_dimensions_is_no_scalar(x):
    y = z = np.zeros_like(x.sum())
    y += 1
    s = t = x.sum()
    s += 1
    return z, t


def element_is_a_copy(x):
    y = x * 2
    element, view = y[1, 1], y[1, 1, ...]
    y += 1
    return element, view


def write_through_a_whole_view(x):
    y = x * 2
    transposed = y.T
    transposed += x[:, 0]
    y.reshape(-1)[...] -= 1
    y[:] = y[::-1]
    return y, transposed


def product_into_floats(x):
    tens = np.full_like(x, 10, dtype=int, shape=(40, 2))
    out, again = np.zeros_like(x[0, :2]), np.zeros_like(x[0, :2])
    np.prod(tens[:22], axis=0, out=out)
    np.multiply.reduce(tens[:22], out=again)
    return out, again


def product_in_place(x):
    v = alias = x[0] * 2
    v @= x.T[:, :1] * x[1]
    return alias


def branches_on_types(x):
    s = x.sum()
    answers = [isinstance(x, np.ndarray), np.isscalar(s), np.isscalar(x), isinstance(s, float)]
    answers += [isinstance(s, np.ndarray), isinstance(x[0, 0, ...], np.ndarray)]
    answers += [isinstance((x > 0).any(), np.bool_), isinstance(np.where(s, s, s), np.ndarray)]
    return x * sum(answer << place for place, answer in enumerate(answers))


@pytest.mark.parametrize(
    "function",
    [
        reshaped_in_place,
        ravel_of_a_column_is_a_copy,
        ravel_follows_the_layout,
        copy_is_in_c_order,
        no_dimensions_is_no_scalar,
        element_is_a_copy,
        write_through_a_whole_view,
        product_into_floats,
        product_in_place,
        branches_on_types,
        lambda x: (x.real, x.imag, np.real(x * 2)),
        lambda x: x[np.array(1), np.int8(2) :],
    ],
)
@pytest.mark.parametrize("retrace", [True, False])
def test_as_in_numpy(place, function, retrace):
    check(place, function, X, retrace=retrace)


def test_a_new_shape_is_checked():
    def folded(x):
        y = x * 2
        y.shape = (100_000, 3)
        return y.sum(1)

    assert_identical(gn.fuse(folded)(np.ones(300_000)), np.full(100_000, 6.0))
    with pytest.raises(ValueError, match="cannot reshape"):
        gn.fuse(folded)(np.ones(30))
    with pytest.raises(AttributeError, match="in-place"):
        gn.fuse(lambda x: setattr(x.T * 2, "shape", 12))(X)


@pytest.mark.parametrize("name", ["size", "_node", "_trace", "new"])
def test_no_other_attribute_can_be_set(name):
    with pytest.raises(AttributeError):
        gn.fuse(lambda x: setattr(x * 2, name, 1))(X, device="cpu")


def test_where_takes_an_int_out_of_range_as_numpy_does():
    def choose(x):
        return np.where(x > 3, x.astype("u1"), -1)

    try:
        expected = choose(X)
    except OverflowError:
        with pytest.raises(OverflowError):
            gn.fuse(choose)(X)
    else:
        assert_identical(gn.fuse(choose)(X), expected)


def test_sixty_four_dimensions():
    x = np.arange(6.0).reshape(2, *[1] * 62, 3)
    for function in (lambda x: x.swapaxes(0, -1) + 1, lambda x: np.moveaxis(x, 0, 30) + 1):
        assert np.array_equal(gn.fuse(function)(x).ravel(), function(x).ravel())


def test_views_that_are_dropped_cost_nothing_later():
    def decay(x):
        y = x * 1
        for _ in range(10_000):
            y *= 0.9999
            first = y[0]
        return first

    assert_identical(gn.fuse(decay)(X, device="cpu"), in_numpy(decay, X))
    assert passes(decay, X)[0] < 20


def changes_an_older_view(w, tmp_path):
    view = w[:]
    return w, lambda: np.multiply(view, 2, out=view)


def changes_one_element(w, tmp_path):
    view = w[:]
    return w, lambda: view.__setitem__(12_345, -1.0)


def changes_a_file(w, tmp_path):
    mapped = np.memmap(tmp_path / "w", w.dtype, "w+", shape=w.shape)
    mapped[:] = w
    return mapped, lambda: mapped.__setitem__(7, 0)


def changes_what_was_lent(w, tmp_path):
    d = gn.to_device(w, device="cpu")
    borrowed = np.from_dlpack(d)
    if not borrowed.flags.writeable:
        pytest.skip("this NumPy borrows only for reading")
    return d, lambda: borrowed.__setitem__(7, 0)


@pytest.mark.parametrize(
    "prepare", [changes_an_older_view, changes_one_element, changes_a_file, changes_what_was_lent]
)
def test_a_captured_array_that_changes(prepare, tmp_path):
    w, change = prepare(np.ones(200_000), tmp_path)
    hidden = iter([change])

    def twice(x, change):
        a = x * w
        change()
        return a + x * w

    before = np.array(w)
    result = gn.fuse(twice)(np.ones(1), lambda: next(hidden)())
    assert_identical(result, before + np.array(w))
    assert not np.array_equal(before, np.array(w))


@pytest.mark.gpu
def test_another_librarys_captured_gpu_array_that_changes():
    owner = gn.to_device(np.ones(200_000), device="cuda")

    class Foreign:
        __cuda_array_interface__ = owner.__cuda_array_interface__

    w = Foreign()

    def twice(x):
        a = x * w
        np.multiply(owner, 2, out=owner)
        return a + x * w

    assert (gn.to_host(gn.fuse(twice)(gn.to_device(np.ones(1), device="cuda"))) == 3).all()


def test_an_argument_that_changes_under_another_name():
    w = np.ones(100)

    def twice(x, change):
        a = x + 1
        change()
        return a + x

    def change():
        np.multiply(w, 2, out=w)

    assert_identical(gn.fuse(twice)(w, change), np.full(100, 4.0))
    hidden = iter([change])
    assert_identical(gn.fuse(twice)(w, lambda: next(hidden)(), device="cpu"), np.full(100, 7.0))


@dataclasses.dataclass(frozen=True, slots=True)
class Moments:
    name: str
    mean: object
    parts: list


class Plain:
    def __init__(self, value):
        self.value = value
        self.table = X
        self.itself = self


@pytest.mark.parametrize("retrace", [True, False])
def test_results_come_back_in_any_container(retrace):
    @gn.fuse(retrace=retrace)
    def nested(x):
        ordered = collections.OrderedDict(twice=x * 2)
        return [0.0, x * 2], Moments("x", x.mean(), [1, x + 1]), Plain(-x), ordered

    for x in (X, X + 1):
        mixed, moments, plain, ordered = nested(x)
        assert (mixed[0], moments.name, moments.parts[0]) == (0.0, "x", 1)
        assert plain.table is X
        found = [mixed[1], moments.mean, moments.parts[1], plain.value, ordered["twice"]]
        for actual, expected in zip(found, [x * 2, x.mean(), x + 1, -x, x * 2], strict=True):
            assert type(actual) is type(expected)
            assert_identical(actual, expected)


def test_a_web_of_objects_in_a_result_is_walked_once():
    web = [Plain(None) for _ in range(40)]
    for each in web:
        each.value = list(web)
    doubled, returned = gn.fuse(lambda x: (x * 2, web))(X)
    assert returned is web
    assert_identical(doubled, X * 2)


def test_a_signal_handler_gets_its_own_result():
    doubled = gn.fuse(lambda x: x * 2)
    results = []

    def interrupted(x):
        signal.raise_signal(signal.SIGUSR1)
        while not results:
            time.sleep(0)
        return doubled(x) + doubled(X)

    before = signal.signal(signal.SIGUSR1, lambda *_: results.append(doubled(X)))
    try:
        assert_identical(gn.fuse(interrupted)(X), X * 4)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert type(results[0]) is np.ndarray
    assert_identical(results[0], X * 2)


def test_a_task_gets_its_own_result():
    async def doubled():
        return gn.fuse(lambda x: x * 2)(X)

    async def starts_during_a_trace():
        tasks = []
        gn.fuse(lambda x: tasks.append(asyncio.ensure_future(doubled())))(X)
        return await tasks[0]

    results = [asyncio.run(starts_during_a_trace())]
    gn.fuse(lambda x: results.append(asyncio.run(doubled())))(X)
    for result in results:
        assert type(result) is np.ndarray
        assert_identical(result, X * 2)


class Model:
    k = 3

    @gn.fuse
    def scaled(self, x):
        """Times k."""
        return x * self.k


def test_a_method_is_bound():
    model = Model()
    assert passes(model.scaled, X)[0] == 1
    assert model.scaled == model.scaled != Model().scaled
    assert (model.scaled.__name__, model.scaled.__doc__) == ("scaled", "Times k.")
    assert list(inspect.signature(model.scaled).parameters) == ["x"]
    assert_identical(pickle.loads(pickle.dumps(model.scaled))(X), X * 3)


def test_device_arrays_copy_where_numpy_does(device):
    d = gn.to_device(X, device=device)
    column = d[:, 0].ravel()
    column += 10
    assert_identical(gn.to_host(d), X)
    for copy in (lambda a: a.T.copy(), lambda a: a.T.copy(order="F"), lambda a: np.copy(a.T)):
        assert copy(d).strides == copy(X).strides
    assert (2.0 in d, 2.5 in d) == (True, False)
    with pytest.raises(ValueError, match="read-only"):
        np.broadcast_to(d, (1, 3, 4))[0] = 1


def test_a_view_of_a_device_array_runs_nothing(device):
    d = gn.to_device(X, device=device)
    with gn.profile() as report:
        views = d[1:, ::-2], d.T, d.reshape(6, 2), d.ravel(), d[0, 0, ...], np.flip(d), d.real
    assert not report.calls
    assert all(type(view) is gn.DeviceArray for view in views)
