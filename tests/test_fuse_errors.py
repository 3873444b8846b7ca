"""Mistakes raise what NumPy raises, at the user's own line."""

import math
import operator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpunum as gn

X = np.arange(6.0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + x[1:],
        lambda x: x[6],
        lambda x: x[0, 0],
        lambda x: x[..., ...],
        lambda x: x[1.5],
        lambda x: x[::0],
        lambda x: x.reshape(4, -1),
        lambda x: x.reshape(-1, -1),
        lambda x: x.sum(1),
        lambda x: x[:0].max(),
        lambda x: x @ x[1:],
        lambda x: x.transpose(0, 0),
        lambda x: np.broadcast_to(x, 3),
        lambda x: np.roll(x, 1, 2),
        lambda x: (x > 0) - (x > 1),
        lambda x: np.interp(x, [1, 2], [1]),
        lambda x: len(x[0]),
        lambda x: operator.iadd(np.broadcast_to(x * 2, (2, 6)), 1),
        lambda x: np.add(x[0], 1, out=x.sum()),
        lambda x: np.sum(x, out=x * 2),
        lambda x: x.copy(order="Z"),
        lambda x: x.swapaxes(0, 1),
        lambda x: x[(None,) * 64],
        lambda x: max(x, 0),
        lambda x: range(x.sum()),
        lambda x: x[x.sum()],
        lambda x: operator.iadd(x.astype(int), 0.5),
        lambda x: operator.setitem(x * 2, slice(3), x),
        lambda x: operator.setitem(x * 2, 6, 0),
        lambda x: operator.setitem(x.sum(), ..., 0),
        lambda x: np.concatenate([x, x[None]]),
        lambda x: np.stack([x, x[1:]]),
        lambda x: np.pad(x, -1),
        lambda x: np.repeat(x, -1),
        lambda x: np.zeros(-1),
        lambda x: np.zeros(1.5),
        lambda x: np.array([x, x[1:]]),
        lambda x: np.eye(-2),
        lambda x: hash(x),
    ],
)
def test_mistakes_raise_what_numpy_raises(function):
    with pytest.raises((ValueError, TypeError, IndexError)) as in_numpy:
        function(X)
    kind = next(
        each for each in (IndexError, ValueError, TypeError) if in_numpy.errisinstance(each)
    )
    with pytest.raises(kind) as caught:
        gn.fuse(function)(X)
    places = [(str(entry.path), entry.lineno + 1) for entry in caught.traceback]
    assert (__file__, function.__code__.co_firstlineno) in places
    assert gn.fuse(lambda x: x.sum())(X) == 15


def test_symbolic_floats_are_explained():
    with pytest.raises(TypeError, match="retrace=False"):
        gn.fuse(lambda x, dt: x * math.sqrt(dt), retrace=False)(X, 0.1)
    with pytest.raises(TypeError, match="hashable"):
        gn.fuse(lambda x, names: x, retrace=False)(X, {"a"})


def test_a_branch_on_data_needs_retracing():
    with pytest.raises(TypeError, match=r"retrace=False.*np\.where"):
        gn.fuse(lambda x: x if x.sum() > 0 else -x, retrace=False)(X)


def test_another_thread_is_given_real_arrays():
    def on_a_thread(x):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(np.sum, x * 2).result()

    assert gn.fuse(on_a_thread)(X, device="cpu") == 30


def test_a_list_of_numbers_can_be_written():
    numbers = [1, 2, 3]
    gn.fuse(lambda x: operator.setitem(x, 0, 0.5))(numbers)
    assert numbers == [0.5, 2, 3]


def test_bad_arguments():
    f = gn.fuse(lambda x: x)
    with pytest.raises(ValueError, match="to_device"):
        f(gn.zeros(2, device="cpu"), device="cuda")
    with pytest.raises(TypeError, match="needs a function"):
        gn.fuse(True)
    with pytest.raises(ZeroDivisionError, match="Weights sum to zero"):
        gn.fuse(lambda x: np.average(x, weights=x * 0))(X)
