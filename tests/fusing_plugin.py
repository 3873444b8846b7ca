"""A pytest plugin that runs each test function under `gn.fuse`, so another project's tests become
ours. From the root of the checkout:

    PYTHONPATH=tests python -P -m pytest -p fusing_plugin -c /dev/null -p no:cacheprovider \\
        -m "not slow" --pyargs numpy.lib.tests.test_arraypad
"""

import pytest

import gpunum as gn


def pytest_addoption(parser):
    parser.addoption("--fuse-device", default="cpu", help="where the fused test functions run")


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    # Of a test that Hypothesis drives, each example is one call.
    hypothesis = getattr(pyfuncitem.obj, "hypothesis", None)
    holder, name = (hypothesis, "inner_test") if hypothesis else (pyfuncitem, "obj")
    plain = getattr(holder, name)
    fused = gn.fuse(plain)

    def call(*arguments, **keywords):
        with gn.options(device=pyfuncitem.config.getoption("--fuse-device")):
            return fused(*arguments, **keywords)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(holder, name, call)
        return (yield)
