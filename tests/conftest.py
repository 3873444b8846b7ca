import importlib
import os
import signal
import sys
from functools import partial
from pathlib import Path

import emulation
import pytest
from interrupts import heard_as_ctrl_c

os.environ["_GPUNUM_PREPAID"] = "1"  # "auto" chooses as in a warm call, but in test_first_calls.py
os.environ["_GPUNUM_VERIFY"] = "1"  # every graph is checked after every rewrite

# `python -m pytest` puts the checkout first on the path, where it would hide an installed gpunum.
CHECKOUT = Path(__file__).resolve().parents[1]
if not list(CHECKOUT.glob("gpunum/_core.*.so")):
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != CHECKOUT]

from places import PLACES, run_script  # noqa: E402

from gpunum._devices import problem_with  # noqa: E402
from gpunum._toolkit import cache_folder  # noqa: E402


def pytest_addoption(parser):
    parser.addoption(
        "--require-gpu", action="store_true", help="fail, rather than skip, tests that need a GPU"
    )
    parser.addoption(
        "--emulate", action="store_true", help="run only the tests that need a GPU, on the emulator"
    )
    parser.addoption("--whole-sweeps", action="store_true", help="take every case of a long sweep")
    parser.addoption("--shard", metavar="I/N", help="run only every N-th test, from the I-th on")


def pytest_configure(config):
    if config.getoption("--emulate"):
        emulation.emulate_here()
        importlib.import_module("stand_in_cupy").install()


@pytest.hookimpl(trylast=True)  # after -k and -m
def pytest_collection_modifyitems(config, items):
    if not config.getoption("--whole-sweeps"):
        items[:] = [item for item in items if not item.get_closest_marker("sweep")]
    if config.getoption("--emulate"):
        marks = [(item, {mark.name for mark in item.iter_markers()}) for item in items]
        items[:] = [item for item, names in marks if "gpu" in names and "hardware" not in names]
    if shard := config.getoption("--shard"):
        first, step = map(int, shard.split("/"))
        items[:] = items[first - 1 :: step]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (problem := problem_with("cuda")):
        if item.config.getoption("--require-gpu") or item.config.getoption("--emulate"):
            pytest.fail(problem, pytrace=False)
        pytest.skip("no usable GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(
    params=[
        pytest.param(place, id=str(place), marks=[pytest.mark.gpu] * (place.device == "cuda"))
        for place in PLACES
    ]
)
def place(request):
    return request.param


@pytest.fixture
def share(request):
    """A long sweep takes one of so many cases."""
    return 1 if request.config.getoption("--whole-sweeps") else 200


@pytest.fixture
def cache():
    """The usual one, since compiling is most of what a test against the stand-in costs."""
    return cache_folder()


@pytest.fixture
def run(cache):
    """Runs a script against the stand-in driver, with kernels that compile but do nothing."""
    return partial(run_script, **emulation.driver_variables(), GPUNUM_CACHE_DIR=str(cache))


@pytest.fixture
def emulate():
    """Runs a script against the stand-in driver, with emulated kernels."""
    return partial(run_script, **emulation.emulator_variables())


@pytest.fixture
def ctrl_c_is_heeded():
    """A background job starts with it ignored."""
    with heard_as_ctrl_c(signal.SIGINT):
        yield


@pytest.fixture
def every_loss_is_long(monkeypatch):
    """So that a warning does not depend on the machine's speed."""
    monkeypatch.setattr("gpunum._interop.report.LONG", 0)
