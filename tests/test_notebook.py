"""`%load_ext gpunum`, in a real kernel."""

import os
import re
import sys
import textwrap
from pathlib import Path

import pytest

import gpunum as gn

manager = pytest.importorskip("jupyter_client.manager")
pytest.importorskip("ipykernel")
pytestmark = pytest.mark.slow


class Kernel:
    def __init__(self, client):
        self.client = client

    def __call__(self, cell, typed=()):
        """What it shows, as (kind, content)."""
        shown, typed = [], iter(typed)
        self.reply = self.client.execute_interactive(
            textwrap.dedent(cell).strip(),
            output_hook=lambda message: shown.append((message["msg_type"], message["content"])),
            stdin_hook=lambda _: self.client.input(next(typed)),
            allow_stdin=True,
            timeout=120,
        )["content"]
        return [each for each in shown if each[0] not in ("status", "execute_input")]

    def text(self, cell, typed=()):
        parts = (
            x.get("text") or x.get("data", {}).get("text/plain") or "\n".join(x["traceback"])
            for _, x in self(cell, typed)
        )
        return re.sub(r"\x1b\[[0-9;]*m", "", "".join(parts))


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    names = {"IPYTHONDIR": str(folder), "PYTHONPATH": str(Path(gn.__file__).parents[1])}
    started = manager.KernelManager(transport="ipc", ip=str(folder / "socket"))
    started.kernel_spec.argv[0] = sys.executable
    started.start_kernel(cwd=folder, env={**os.environ, **names})
    client = started.client()
    client.start_channels()
    client.wait_for_ready(120)
    kernel = Kernel(client)
    assert kernel("%load_ext gpunum") == []
    kernel("import numpy as np, gpunum as gn\ngn.set_options(device='cpu')")
    kernel("def passes(profile):\n    return [x.name for x in profile.calls].count('this cell')")
    yield kernel
    client.stop_channels()
    started.shutdown_kernel(now=True)


def test_a_cell_is_one_call_and_leaves_real_arrays(kernel):
    kernel("u = np.ones(10_000)\nv = [np.sin(u) * 0 + 2]\ns = u.sum()")
    assert kernel.text("%who_ls ndarray float64") == "['s', 'u']"
    assert (
        kernel.text("v[0][:2], type(v[0]), s")
        == "(array([2., 2.]), numpy.ndarray, np.float64(10000.0))"
    )
    assert kernel.text("_[2] + 1") == "np.float64(10001.0)"
    assert kernel("u * 2;") == kernel("w = u * 2") == kernel("") == []
    assert "cores" in kernel.text("%%gpunum.report\nnp.exp(np.ones(10**7) * 2).sum();")
    assert kernel.text("[name for name in globals() if name.startswith('.')]") == "[]"


def test_a_function_from_an_earlier_cell_is_converted(kernel):
    kernel("def step(x):\n    x += 1\n    return np.median(x)")
    assert "np.median" in kernel.text("%%gpunum.report\nstep(np.ones(10**7));")


def test_time_and_timeit(kernel):
    kernel("x = np.ones(10_000)")
    assert re.fullmatch(
        r"CPU times.*np.float64\(20000.0\)", kernel.text("%time (x * 2).sum()"), re.S
    )
    kernel("%time y = x * 3")
    kernel("%%time\ndef kind(a):\n    return type(a * 2)\nz = kind(y)")
    assert kernel.text("y[0], z") == "(np.float64(3.0), numpy.ndarray)"
    assert "per loop" in kernel.text("%timeit -n 2 -r 2 fresh = x * 2")
    assert "per loop" in kernel.text("%%timeit -n 2 -r 2 k = 2\n[x * k for _ in 'ab']")
    assert kernel.text("'fresh' in globals(), 'k' in globals()") == "(False, False)"
    kernel("with gn.profile() as p:\n    %time (x * 2).sum()")
    assert kernel.text("passes(p)") == "1"


def test_await(kernel):
    cell = """
        import asyncio
        a = np.ones(10_000) * 2
        await asyncio.sleep(0)
        a += 1
        a.sum()
    """
    assert kernel.text(cell) == "np.float64(30000.0)"


def test_a_traceback_and_the_debugger(kernel):
    kernel("def fail(a):\n    b = a * 2\n    return b + np.ones(3)")
    text = kernel.text("c = np.ones(10_000)\nc += 1\nfail(c)")
    assert re.findall(r"^Cell.*line (\d+)", text, re.M) == ["3", "3"]
    assert "gpunum" not in text
    assert "40000.0" in kernel.text("%debug", ["p b.sum()", "q"])
    assert kernel.text("c.sum()") == "np.float64(20000.0)"


def test_a_plot(kernel):
    pytest.importorskip("matplotlib")
    shown = kernel(
        "%matplotlib inline\nimport matplotlib.pyplot as plt\nplt.plot(np.ones(9000) * 2);"
    )
    assert ["image/png" in content.get("data", {}) for _, content in shown].count(True) == 1


def test_the_report_keeps_source_as_text(kernel):
    ((_, shown),) = kernel("%%gpunum.report\nq = np.exp(np.ones(10**7)).sum()  # <b>&")
    assert "&lt;b&gt;&amp;" in shown["data"]["text/html"]
    assert "<b>" not in shown["data"]["text/html"]
    kernel("%%gpunum.report\n1 / 0")
    assert kernel.reply["status"] == "error"


def test_unloading(kernel):
    cell = "with gn.profile() as p:\n    print((np.ones(10_000) * 2).sum())\npasses(p)"
    assert kernel.text(cell) == "20000.0\n1"
    kernel("%unload_ext gpunum")
    assert kernel.text(cell) == "20000.0\n0"
    kernel("%load_ext gpunum")
