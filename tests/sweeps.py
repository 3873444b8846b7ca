"""Cases that only `make test-sweeps` takes."""

import pytest


def in_sweeps(*cases):
    return [pytest.param(case, marks=pytest.mark.sweep) for case in cases]
