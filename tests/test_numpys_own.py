"""The installed NumPy's own tests, with each test function fused: an oracle that we did not write.

fusing_plugin.py says how to run one of them by hand.
"""

import os
from importlib.util import find_spec
from xml.etree import ElementTree

import pytest
from places import run_python

pytestmark = pytest.mark.slow

QUICK = [
    "lib.tests.test_shape_base",
    "lib.tests.test_twodim_base",
    "lib.tests.test_index_tricks",
]
THE_REST = [
    "lib.tests.test_arraypad",
    "lib.tests.test_arraysetops",
    "lib.tests.test_function_base",
    "lib.tests.test_histograms",
    "lib.tests.test_nanfunctions",
    "lib.tests.test_polynomial",
    "lib.tests.test_stride_tricks",
    "lib.tests.test_type_check",
    "lib.tests.test_ufunclike",
    "_core.tests.test_function_base",
    "_core.tests.test_indexing",
    "_core.tests.test_item_selection",
    "_core.tests.test_numeric",
    "_core.tests.test_shape_base",
    "fft.tests.test_helper",
    "ma.tests.test_subclassing",
    "matrixlib.tests.test_interaction",
]

REASONS = WARNINGS, WORDING, REFERENCES = "warnings", "the wording of an error", "reference counts"
# For each module, its tests that may fail and what they are about. Parameters are left out.
MAY_FAIL = {
    "_core.tests.test_indexing": {
        "TestIndexing.test_small_regressions": REFERENCES,
        "TestMultiIndexingAutomated.test_multidim": REFERENCES,
        "TestMultiIndexingAutomated.test_1d": REFERENCES,
        "TestBroadcastedAssignments.test_broadcast_error_reports_correct_shape": WORDING,
    },
    "_core.tests.test_numeric": {
        "TestFloatExceptions.test_warnings": WARNINGS,
        "TestIsclose.test_tol_warnings": WARNINGS,
        "TestCreationFuncs.test_for_reference_leak": REFERENCES,
    },
}


def outcomes(module, folder):
    """The number of tests that passed, and the name and report of each that failed."""
    report = folder / "report.xml"
    finished = run_python(
        *("-m", "pytest", "-p", "fusing_plugin", "-p", "no:cacheprovider", "-c", os.devnull),
        *("-m", "not slow", "--tb=short", f"--junitxml={report}", f"--basetemp={folder / 'files'}"),
        *(f"--rootdir={folder}", "--pyargs", f"numpy.{module}"),
        check=False,
        PYTEST_ADDOPTS="",
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )
    assert finished.returncode in (0, 1), finished.stdout[-3000:] + finished.stderr[-6000:]
    passed, failed = 0, []
    for case in ElementTree.parse(report).iter("testcase"):
        group = case.get("classname").rpartition(".")[2]
        name = f"{group}." * group.startswith("Test") + case.get("name")
        failed += [(name, each.text) for each in case if each.tag in ("failure", "error")]
        passed += len(case) == 0
    return passed, failed


@pytest.mark.parametrize("module", QUICK + THE_REST)
def test_they_pass_when_fused(module, share, tmp_path):
    if share > 1 and module not in QUICK:
        pytest.skip("only with --whole-sweeps")
    if not find_spec("hypothesis"):
        pytest.skip("NumPy's tests need hypothesis")
    passed, failed = outcomes(module, tmp_path)
    excused = MAY_FAIL.get(module, {})
    failed = [(name, text) for name, text in failed if name.partition("[")[0] not in excused]
    first_few = "\n\n".join(f"{name}\n{text}" for name, text in failed[:5])
    assert [name for name, _ in failed] == [], first_few
    assert passed > 0


def test_only_three_reasons_excuse_a_failure():
    assert MAY_FAIL.keys() <= {*QUICK, *THE_REST}
    assert {reason for tests in MAY_FAIL.values() for reason in tests.values()} <= {*REASONS}


def test_the_plugin_fuses_functions_and_methods(tmp_path):
    """Inside another fused call, the outer options hold, so `strict=True` has no effect."""
    (tmp_path / "test_inside.py").write_text(
        "import numpy as np\n"
        "import gpunum as gn\n"
        "median = gn.fuse(lambda x: np.median(x), strict=True)\n"
        "def test_function():\n"
        "    assert median(np.ones(4096)) == 1\n"
        "class TestClass:\n"
        "    def test_method(self, tmp_path):\n"
        "        assert median(np.ones(4096)) == 1\n"
    )
    command = "-m", "pytest", "-p", "no:cacheprovider", "-c", os.devnull, str(tmp_path)
    assert "2 failed" in run_python(*command, check=False).stdout
    assert "2 passed" in run_python(*command, "-p", "fusing_plugin").stdout
