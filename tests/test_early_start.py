"""In a graph, a kernel may start before the one ahead of it ends, unless it reads a table."""

import re

import numpy as np
import pytest
from places import assert_identical

import gpunum as gn

READERS = {
    "neighbours": lambda v, i: v[2:] + v[:-2],
    "gather": lambda v, i: v[i],
    "take": lambda v, i: np.take(v, i, mode="clip"),
    "search": lambda v, i: np.searchsorted(v, i + 0.5) * 1.0,
    "interp": lambda v, i: np.interp(i * 1.0, np.arange(len(v) * 1.0), v),
}


def steps(u):
    """Asking for a number ends a segment. Equal segments then become a graph."""
    for _ in range(40):
        yield from range(4)
        bool(u.sum() > 0)


def rounds(reader, u, v, i):
    """`v` stays sorted, and is read as soon as it has been written."""
    for _ in steps(u):
        v[1:-1] = np.arange(len(i)) + (u[2:] + u[:-2] + v[1:-1]) * 8 % 7 // 1 / 8
        u[1:-1] = READERS[reader](v, i)
    return u, v


def only_readers(reader, u, v, i):
    for _ in steps(u):
        v[1:-1] = READERS[reader](u, i)
        u[1:-1] = READERS[reader](v, i)


def arguments(size):
    v = np.arange(size) - 1.0
    return np.zeros(size), v, np.random.default_rng(0).permutation(size - 2)


def counting(reader):
    return f"""
        from stand_in import driver
        from test_early_start import arguments, only_readers
        gn.fuse(only_readers)({reader!r}, *arguments(1000), device="cuda")
        assert driver.graph_launches
        print(driver.early_starts)
    """


@pytest.mark.slow
@pytest.mark.parametrize("reader", READERS)
def test_only_kernels_without_tables_start_early(run, reader):
    assert (int(run(counting(reader))) > 0) == (reader == "neighbours")


@pytest.mark.slow
def test_those_touch_no_memory_before_they_wait_and_never_use_the_read_only_cache(run, tmp_path):
    run(counting("neighbours"), _GPUNUM_PTX="90", GPUNUM_CACHE_DIR=str(tmp_path))
    texts = [entry.read_bytes() for entry in tmp_path.iterdir()]
    waiting = [text for text in texts if b"griddepcontrol.wait" in text]
    assert waiting
    for text in waiting:
        assert b"ld.global.nc" not in text
        before = text.partition(b"griddepcontrol.wait")[0]
        assert set(re.findall(rb"\b(?:ld|ldu|st|atom|red)\.(\w+)", before)) == {b"param"}


@pytest.mark.gpu
@pytest.mark.parametrize("size", [1000, pytest.param(10_000, marks=pytest.mark.hardware)])
@pytest.mark.parametrize("reader", READERS)
def test_each_round_sees_what_the_last_one_wrote(reader, size):
    actual = gn.fuse(rounds, strict=True)(reader, *arguments(size), device="cuda")
    assert_identical(actual, rounds(reader, *arguments(size)))
