"""Seeded random programs that reach a few buffers by every road. The oracle is plain NumPy."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hidden_aliases import World, differences, program_text, run

import gpunum as gn

pandas = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("ignore::gpunum.PerformanceWarning")


@pytest.fixture
def check(share):
    def check(batch, n, device, has_source=True):
        count = 4000 // share if device != "cuda" else 2 + 40 // share
        for seed in range(10_000 * batch, 10_000 * batch + count):
            # Only converted code can be told that a traced value's type is an array's.
            text = program_text(seed, tests_types=has_source)
            if not has_source and ("submit(" in text or "on_a_thread(" in text):
                continue  # nothing makes its values real for another thread, which is an error
            expected = run(text, World(seed, n, pool, pandas), lambda f: f)
            with gn.options(device=device):
                actual = run(text, World(seed, n, pool, pandas), gn.fuse, has_source)
            assert differences(actual, expected)[:6] == [], f"seed {seed}, n = {n}:\n{text}"

    with ThreadPoolExecutor(2) as pool:  # a task may wait for another
        yield check


@pytest.mark.parametrize("batch", range(4))
def test_every_step_is_recorded(check, device, batch):
    check(batch, 6, device)


@pytest.mark.parametrize("n", [6, 60, 200])
def test_small_steps_are_numpys(check, n):
    """With 60 elements a view is small enough to be left to NumPy, and its buffer is not."""
    check(n, n, "auto")


def test_with_no_source(check, device):
    check(4, 6, device, has_source=False)
