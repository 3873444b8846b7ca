import os
import subprocess
import sys
from pathlib import Path

import pytest
from cuda.pathfinder import find_nvidia_header_directory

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


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (problem := problem_with("cuda")):
        if item.config.getoption("--require-gpu"):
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


@pytest.fixture(scope="session")
def driver_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    source = Path(__file__).with_name("stand_in_driver.c")
    headers = find_nvidia_header_directory("cudart")
    library = folder / "libcuda.so.1"
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{headers}", source, "-o", library], check=True)
    return folder


@pytest.fixture
def cache():
    """The usual one, since compiling is most of what a test against the stand-in costs."""
    return cache_folder()


@pytest.fixture
def run(driver_folder, cache):
    """Runs a script against the stand-in driver."""
    path = os.pathsep.join(filter(None, [str(driver_folder), os.environ.get("LD_LIBRARY_PATH")]))

    def run_with_stand_in(script, **environment):
        return run_script(script, LD_LIBRARY_PATH=path, GPUNUM_CACHE_DIR=str(cache), **environment)

    return run_with_stand_in
