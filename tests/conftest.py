import sys
from pathlib import Path

import pytest

# `python -m pytest` puts the checkout first on the path, where it would hide an installed gpunum.
CHECKOUT = Path(__file__).resolve().parents[1]
if not list(CHECKOUT.glob("gpunum/_core.*.so")):
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != CHECKOUT]

from places import PLACES  # noqa: E402

from gpunum._devices import problem_with  # noqa: E402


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
