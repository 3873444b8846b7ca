"""Options, the environment, placement under "auto", and threads."""

import asyncio
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from places import run_python, run_script

import gpunum as gn
from gpunum._machine import cpu_quota

MISSING = "cuda:99"


def runs_on_missing_gpu():
    try:
        gn.sum([1])
    except gn.NoDeviceError:
        return True
    return False


def test_options_nest_and_restore():
    with gn.options(device=MISSING):
        with gn.options(cpu_threads=2):
            assert runs_on_missing_gpu()
        with gn.options(device="cpu"):
            assert not runs_on_missing_gpu()
        assert gn.sum([1], device="cpu") == 1
        assert runs_on_missing_gpu()
    with pytest.raises(KeyError), gn.options(device=MISSING):
        raise KeyError
    assert not runs_on_missing_gpu()


def test_options_belong_to_a_thread_and_set_options_to_the_process():
    with ThreadPoolExecutor(1) as other:
        other.submit(int).result()  # started outside the block
        with gn.options(device=MISSING):
            assert not other.submit(runs_on_missing_gpu).result()
        try:
            with gn.options(cpu_threads=1):
                gn.set_options(device=MISSING)
                assert runs_on_missing_gpu()
            assert other.submit(runs_on_missing_gpu).result()
        finally:
            gn.set_options(device=None)
    assert not runs_on_missing_gpu()


def test_options_belong_to_a_task():
    async def under(device):
        with gn.options(device=device):
            await asyncio.sleep(0)
            return runs_on_missing_gpu()

    async def both():
        return await asyncio.gather(under(MISSING), under("cpu"))

    assert asyncio.run(both()) == [True, False]


@pytest.mark.parametrize("name", ["cpu_threads", "max_blocks", "memory_limit"])
@pytest.mark.parametrize(
    ("value", "error"),
    [(0, ValueError), (-1, ValueError), (2**63, ValueError), (1.5, TypeError), (True, TypeError)],
)
def test_bad_values_change_nothing(name, value, error):
    for setter in (gn.options, gn.set_options):
        with pytest.raises(error, match=name):
            setter(device=MISSING, **{name: value})
    assert not runs_on_missing_gpu()


def test_import_starts_nothing_and_small_calls_do_not_start_cuda():
    script = """
        import os, sys
        import numpy as np
        threads = len(os.listdir("/proc/self/task"))
        import gpunum as gn
        gn.sum(np.ones(1000)), gn.polyval([1, 2], np.ones(1000)), gn.free_memory()
        assert len(os.listdir("/proc/self/task")) == threads
        gn.sum(np.ones(1_000_000))
        assert "libcuda" not in open("/proc/self/maps").read()
        assert "cuda.pathfinder" not in sys.modules
    """
    run_python("-c", "if True:" + script)


def test_environment():
    script = """
        import os
        before = len(os.listdir("/proc/self/task"))
        gn.sum(np.ones(20_000_000), device="cpu")
        print(len(os.listdir("/proc/self/task")) - before)
        try:
            gn.sum([1])
        except gn.NoDeviceError:
            print("refused")
    """
    assert run_script(script, GPUNUM_CPU_THREADS="5", GPUNUM_DEVICE=MISSING).split() == [
        "5",  # the calling thread only watches a long call
        "refused",
    ]


@pytest.mark.parametrize("variable", ["DEVICE", "CPU_THREADS", "MEMORY_LIMIT", "SIMD"])
def test_a_bad_variable_is_named(variable):
    finished = run_python("-c", "import gpunum", check=False, **{f"GPUNUM_{variable}": "lots"})
    assert f"ValueError: GPUNUM_{variable}=lots is not valid" in finished.stderr


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("0::/a/b", {"a/cpu.max": "150000 100000", "a/b/cpu.max": "max 100000"}, 1.5),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("3:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "400", "cpu/cpu.cfs_period_us": "100"}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, math.inf),
    ],
)
def test_cgroup_quota(tmp_path, groups, files, quota):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(tmp_path) == quota


@pytest.mark.slow
def test_auto_weighs_arithmetic_against_transfers():
    x = np.zeros(4_000_000, np.float32)
    with gn.options(device="auto", cpu_threads=2), gn.profile() as report:
        gn.min(x)
        gn.polyval(np.ones(1_000_000), 0.5)
        gn.polyval(np.ones(1000, np.float32), x)
    heavy = "cuda:0" if gn.devices() else "cpu"
    assert [call.device for call in report.calls] == ["cpu", "cpu", heavy]


@pytest.mark.gpu
def test_a_limit_too_small_for_one_leaf_is_explained():
    with (
        gn.options(memory_limit=100),
        pytest.raises(gn.OutOfMemoryError, match="memory_limit is 100"),
    ):
        gn.sum(np.ones(100_000), device="cuda")


def test_calls_from_many_threads(place):
    def work(seed):
        array = np.random.default_rng(seed).integers(0, 100, (700, 900))
        return all(
            np.array_equal(place.call(gn.sum, array, axis=axis), array.sum(axis))
            for axis in [0, 1, None] * 5
        )

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(work, range(8)))
