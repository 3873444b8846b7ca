"""`python -m gpunum`, and importing it."""

import dataclasses
import shutil
from pathlib import Path

import pytest
from places import run_python

import gpunum as gn
from gpunum._cli import demo


def test_info_names_each_gpu_or_says_why_there_is_none():
    report = run_python("-m", "gpunum", "info", GPUNUM_CPU_THREADS="3").stdout
    assert "3 threads" in report
    assert all(gpu.name in report for gpu in gn.devices())
    hidden = run_python("-m", "gpunum", "info", CUDA_VISIBLE_DEVICES="").stdout
    assert "calls run on the CPU" in hidden
    assert "--gpus all" in " ".join(hidden.split())


@pytest.mark.slow
def test_demo_runs_every_job_on_every_device():
    table = run_python("-m", "gpunum", "demo", "--small").stdout
    for words in (
        "degree 30",
        "degree 120",
        "int32 matvec",
        "minimum",
        "type K",
        "heat",
        "gpunum run ripples.py",
        "loop over elements",
        "To try next",
        "is right",
    ):
        assert words in table
    assert ("cuda:0 +copies" in table) == bool(gn.devices())


@pytest.mark.slow
@pytest.mark.parametrize("index", range(len(list(demo.jobs.all_jobs(small=True)))))
@pytest.mark.parametrize("error", [1, float("nan")])
def test_demo_fails_on_a_wrong_result(monkeypatch, capsys, index, error):
    job = list(demo.jobs.all_jobs(small=True))[index]
    wrong = dataclasses.replace(job, run=lambda *a, **k: gn.to_host(job.run(*a, **k)) + error)
    monkeypatch.setattr(demo.jobs, "all_jobs", lambda small: [wrong])
    monkeypatch.setattr(demo.script, "compare", lambda small: True)
    monkeypatch.setattr(demo, "_seconds", lambda job, call: 1.0)
    assert demo.run(small=True) == 1
    assert "WRONG" in capsys.readouterr().out


def test_an_unbuilt_checkout_says_how_to_build(tmp_path):
    unbuilt = shutil.ignore_patterns("*.so", "_kernels")
    shutil.copytree(Path(gn.__file__).parent, tmp_path / "gpunum", ignore=unbuilt)
    finished = run_python("-S", "-c", "import gpunum", check=False, PYTHONPATH=str(tmp_path))
    assert "pip install -e ." in finished.stderr
