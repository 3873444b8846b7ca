"""Ctrl-C and progress bars. benchmarks/endurance.py measures how soon a call stops."""

import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from places import run_script

import gpunum as gn

ROW = np.linspace(0, 1, 1 << 20)
# Each would take minutes or more on any device.
ENDLESS = {
    "sum": lambda put: gn.var(np.broadcast_to(ROW, (1 << 30, ROW.size))),
    "matvec": lambda put: gn.vecdot(*[np.broadcast_to(1.0, 1 << 50)] * 2),
    "polyval": lambda put: gn.polyval(np.broadcast_to(ROW[:1], 1 << 26), put(np.ones(1 << 24))),
    "formula": lambda put: gn.fuse(lambda x: np.sin(x[:, None, None] * x[:, None] + x).sum())(
        put(ROW)
    ),
    "fixed rule": lambda put: gn.integrate(np.sin, 0, 1, method="left", n=1 << 50),
    "adaptive": lambda put: gn.integrate(
        lambda x, k: np.sin(k * x), 0, 1, put(1e9 + ROW), limit=20_000
    ),
}


@contextmanager
def alarms(handler, every):
    before = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, every, every)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@pytest.mark.slow
@pytest.mark.parametrize("job", ENDLESS)
def test_ctrl_c_stops_a_call_and_the_next_works(place, job):
    assert (
        run_script(f"""
        import os, signal, threading
        from places import Place
        from test_long_calls import ENDLESS
        gn.set_options(device={place.device!r})
        gn.sum([1])
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            ENDLESS[{job!r}]({place!r}.put)
        except KeyboardInterrupt:
            print(gn.sum(np.arange(10**7)), gn.integrate(lambda x: 2 * x, 0, 3).value.round(9))
    """)
        == "49999995000000 9.0"
    )


def test_a_signal_handler_may_call_gpunum():
    totals = []

    def handler(number, frame):
        totals.append(gn.sum(ROW > 0.5, device="cpu"))
        if len(totals) == 3:
            raise TimeoutError

    with pytest.raises(TimeoutError), alarms(handler, 0.2), gn.options(device="cpu"):
        ENDLESS["sum"](None)
    assert totals[:3] == [ROW.size // 2] * 3


@pytest.mark.gpu
def test_slices_of_a_long_kernel_give_the_same_bits():
    x = np.linspace(0, 1, 40_000)
    for formula in (
        lambda x: np.sqrt(x[:, None] + x[:9000]).sum(0),
        lambda x: gn.polyval(ROW[:999], x),
    ):
        with gn.options(max_blocks=1):
            sliced = gn.fuse(formula)(x, device="cuda")
        assert np.array_equal(sliced, gn.fuse(formula)(x, device="cpu"))
    p = np.tile(ROW[:1000], 150)  # past the run between two looks at the stop flag
    assert np.array_equal(gn.polyval(p, x[:99], device="cuda"), gn.polyval(p, x[:99], device="cpu"))


LONG = {
    "formula": lambda put, n: gn.fuse(lambda x: np.sin(x[:, None] * x[:n]).sum(1) / x.max())(
        put(ROW)
    ),
    "integrals": lambda put, n: gn.integrate(
        lambda x, k: np.sin(k * x) + 1, 0, 1, put(ROW[: 99 * n] + 2000)
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("job", LONG)
def test_progress_rises(place, job, monkeypatch, capsys):
    pytest.importorskip("tqdm")
    from gpunum._progress import Bar

    shares = []
    show = Bar.show
    monkeypatch.setattr(Bar, "show", lambda bar, share: (shares.append(share), show(bar, share)))
    size = 8
    while len({share for share in shares if 0 < share < 1}) < 2:
        assert size <= ROW.size
        shares.clear()
        with gn.options(progress=True, device=place.device):
            LONG[job](place.put, size)
        size *= 2
    assert "100%" in capsys.readouterr().err
    assert shares[-1] == 1


def test_a_brief_call_shows_no_bar(capsys):
    pytest.importorskip("tqdm")
    with gn.options(progress=True):
        gn.sum([1, 2])
    assert capsys.readouterr().err == ""


def test_progress_without_tqdm_says_what_to_install(monkeypatch):
    monkeypatch.delitem(sys.modules, "gpunum._progress", raising=False)
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(ImportError, match="pip install tqdm"):
        gn.set_options(progress=True)
    with pytest.raises(TypeError, match="True, False or None"):
        gn.options(progress="yes")


@pytest.mark.slow
def test_progress_shows_in_a_notebook():
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    source = f"""
        import sys
        sys.path.insert(0, {str(Path(gn.__file__).parents[1])!r})
        import numpy as np, gpunum as gn
        with gn.options(progress=True, device="cpu", cpu_threads=1):
            gn.integrate(np.tan, 0, 1, method="left", n=200_000_000)
    """
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    nbclient.execute(notebook)
    outputs = str(notebook.cells[0].outputs)
    assert "100%" in outputs or "jupyter.widget-view" in outputs  # text, without ipywidgets


def test_ctrl_c_is_heard_while_kernels_compile(run, tmp_path):
    script = """
        import os, pathlib, signal, threading, time

        def unlike(x):
            y = x
            for choice in np.random.default_rng(0).integers(3, size=12_000):
                x, y = [np.add, np.multiply, np.hypot][choice](x, y), x
            return x

        def kernels():
            return len(list(pathlib.Path(os.environ["GPUNUM_CACHE_DIR"]).glob("*.kernel")))

        def interrupt():
            while not kernels():
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        x = gn.empty(100, device="cuda")
        passes = gn.fuse(unlike).explain(x)._facts.passes
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt).start()
        try:
            with gn.options(cpu_threads=1):
                gn.fuse(unlike)(x)
        except KeyboardInterrupt:
            print(kernels() < passes, (x + 1).shape)
    """
    assert run(script, GPUNUM_CACHE_DIR=str(tmp_path)) == "True (100,)"


def test_finding_the_kernels_does_not_go_through_all_of_a_huge_reduction(run):
    """It is cut into more boxes than could ever be counted, and kernels here do nothing."""
    script = """
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        gn.set_options(device="cuda", memory_limit=100_000)
        x = gn.empty(1 << 20)
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            gn.fuse(lambda x: (x[:, None, None] * x[:, None] + x).sum())(x)
        except KeyboardInterrupt:
            print("stopped")
    """
    assert run(script) == "stopped"
