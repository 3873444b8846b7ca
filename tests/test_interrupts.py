"""Wherever in gpunum a signal's handler raises, the caller gets that exception."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from compiled_loops import compiling_cost
from interrupts import heard_as_ctrl_c
from places import run_script

import gpunum as gn


@pytest.mark.parametrize(
    "sweep",
    [
        "first_call(gathering, KeyboardInterrupt())",
        "first_call(gathering, Late())",
        pytest.param("first_call(in_segments, SystemExit(3), False)", marks=pytest.mark.slow),
        pytest.param("first_call(by_elements, Late())", marks=pytest.mark.slow),
        "untraced_integral(Late())",
        "property_that_is_looked_for(KeyboardInterrupt())",
    ],
)
def test_no_place_swallows_it(sweep):
    """In a process of its own, since an `np.errstate` whose exit is interrupted stays in force."""
    assert (
        run_script(f"from interrupted_calls import *\nprint({sweep})", GPUNUM_DEVICE="cpu") == "[]"
    )


@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError])
def test_while_a_compiler_runs_whose_linker_outlives_it(monkeypatch, tmp_path, error):
    def interrupted(*_):
        raise error

    def after_the_linker(folder, rmdir=os.rmdir, **keywords):
        Path(folder, "built.so").touch()
        rmdir(folder, **keywords)

    def new_loop(x):
        for k in range(len(x)):
            x[k] = x[k - 1] * 0.8125 + 1.0625

    monkeypatch.setattr("gpunum._codegen.host._LIBRARIES", {})
    monkeypatch.setenv("GPUNUM_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: signal.raise_signal(signal.SIGALRM))
    monkeypatch.setattr(os, "rmdir", after_the_linker)
    with heard_as_ctrl_c(signal.SIGALRM), compiling_cost(0):
        signal.signal(signal.SIGALRM, interrupted)
        with pytest.raises(error):
            gn.fuse(new_loop)(np.ones(5000), device="cpu")
    assert list(tmp_path.glob("gpunum-*/built.so"))
