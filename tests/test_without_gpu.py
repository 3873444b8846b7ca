"""The GPU back end, as far as it can be tested with no GPU: real NVRTC and a stand-in driver."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

ASK_FOR_A_GPU = """
    try:
        gn.sum([1.0], device="cuda")
    except gn.NoDeviceError as error:
        print(error)
    assert gn.devices() == []
    assert gn.to_device([1.0]).device == "cpu"
"""


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "kernel cache"


@pytest.mark.slow
@pytest.mark.parametrize("half", [0, 1])
def test_every_skeleton_compiles_with_every_reducer_and_map(run, cache, half):
    run(f"""
        gn.set_options(device="cuda")
        names = "sum nansum prod var nanstd minmax nanmax argmin nanargmax all".split()
        floats = [(getattr(gn, name), "f4" if i % 2 else "f8") for i, name in enumerate(names)]
        integers = [(gn.sum, "i2"), (gn.prod, "u8"), (gn.argmax, "?"), (gn.mean, "i1")]
        for function, dtype in (floats + integers)[{half}::2]:
            function(np.ones(70_000, dtype))  # along, and a merge
            function(np.ones((50, 4), dtype), 1)  # short
            function(np.ones((50, 7), dtype), 0)  # across
            function(gn.empty((80_000, 7), dtype), {half})  # through shared memory
        if {half}:
            for dtype in ("f4", "i8", "?"):
                matrix = np.ones((40, 24), dtype)
                gn.matvec(matrix, matrix[0]), gn.vecmat(matrix[:, 0], matrix)
                for rows in (gn.empty((9000, 64), dtype), gn.empty((600, 1001), dtype).T):
                    gn.matvec(rows, gn.empty(rows.shape[1], dtype))  # in words; four leaves
                gn.polyval(matrix[0], matrix), gn.arange(2, dtype=dtype), gn.zeros(5, dtype)
        else:
            cube = gn.to_device(np.ones((6, 5, 8)).T)
            gn.sum(gn.empty((90, 5, 7), "f4"), (0, 2))  # a sequence of short runs
            gn.sum(cube, (0, 2)), gn.argmin(cube), gn.nansum(cube, dtype=int)
            gn.polyval(np.ones(300), cube, compensated=True, out=gn.empty(cube.shape, "f4"))
    """)
    assert len(list(cache.iterdir())) > 28


FORMULAS = """
    import scipy.special
    from gpunum._formula.operations import OPERATIONS, ufunc_named

    def every_operation(x, n):
        ufuncs = filter(None, map(ufunc_named, OPERATIONS))
        takes = lambda f, each: any(t.startswith(each.dtype.char * f.nin + "-") for t in f.types)
        pairs = [(f, each) for f in ufuncs for each in (x, n) if takes(f, each)]
        return [f(*[each] * f.nin) for f, each in pairs], np.interp(x / 3, [0, 1], [2, 3])

    gn.set_options(device="cuda")
    x = gn.to_device(np.ones((130, 140), "f4"))
    gn.fuse(every_operation)(x.astype("f8"), x.astype("i2"))
    gn.fuse(lambda x: [np.exp(x / 3 + x * x).sum(axis) for axis in (0, 1)], fastmath=True)(x)
    gn.fuse(lambda x: (x[:, :130].T + x[:, 10:], (x[:, :4] > 0).argmax(1)))(x)
    gn.integrate(np.hypot, 0, 1, x, points=[0.5])
    gn.integrate(np.hypot, 0, 1, x, method="simpson", n=100)
    gn.polyval([2, 1], x[1:, 4:-4])
    gn.fuse(lambda x, y: x[:, 4:] + y[:, 4:])(x, x.astype("i2"))
"""


@pytest.mark.slow
def test_every_operation_compiles(run, cache):
    run(FORMULAS)
    assert len(list(cache.iterdir())) > 15


@pytest.mark.slow
def test_no_kernel_writes_half_of_a_wide_register(run, cache):
    """See Pack::fill in kernels/pack.cuh."""
    run(FORMULAS, STAND_IN_MAJOR="50")
    half_written = rb"(%rd\d+);\s+mov.b64\s+\1, \{"
    assert not [entry for entry in cache.iterdir() if re.search(half_written, entry.read_bytes())]


def test_staging_moves_every_byte(run):
    run("""
        import awkward
        array = np.arange(201 * 157 * 131, dtype=np.int32).reshape(201, 157, 131)
        gn.set_options(device="cuda", cpu_threads=5)
        for layout in awkward.LAYOUTS.values():
            given = layout(array)
            assert np.array_equal(gn.to_host(gn.to_device(given)), given)
        gn.free_memory()
        with gn.options(memory_limit=300_000), gn.profile():
            gn.sum(array, 0), gn.sum(array[::-1]), gn.polyval([1, 2], array)
    """)


def test_devices_are_described(run):
    assert run("print(gn.devices())") == (
        "[Device(index=0, name='Stand-in', compute_capability=(9, 0), memory=1073741824, "
        "multiprocessors=132)]"
    )


@pytest.mark.parametrize(
    ("environment", "words"),
    [
        ({"STAND_IN_VERSION": "11080"}, ["CUDA 11.8", "needs 12.4", "550"]),
        ({"STAND_IN_INIT_CODE": "100"}, ["found no GPU", "nvidia-smi"]),
        ({"STAND_IN_INIT_CODE": "34"}, ["stub", "LD_LIBRARY_PATH"]),
        ({"STAND_IN_INIT_CODE": "803"}, ["803", "reboot"]),
        ({"STAND_IN_MAJOR": "3"}, ["too new", 'pip install "gpunum[cu12]"']),
    ],
)
def test_no_device_error_says_what_to_do(run, environment, words):
    message = run(ASK_FOR_A_GPU, **environment)
    assert all(word in message for word in words), message


@pytest.mark.parametrize(("driver", "extra"), [("12040", "cu12"), ("13000", "cu13")])
def test_missing_nvrtc_names_the_extra_that_fits_the_driver(run, driver, extra):
    hide = """
    from gpunum import _toolkit
    _toolkit.nvrtc_path = lambda: None
    """
    assert f'pip install "gpunum[{extra}]"' in run(hide + ASK_FOR_A_GPU, STAND_IN_VERSION=driver)


def test_cache_is_private_reused_and_repaired(run, cache):
    script = "gn.sum(np.ones(100), device='cuda'), gn.sum(np.ones(5000), device='cuda')"
    run(script)
    (entry,) = cache.iterdir()
    good, written = entry.read_bytes(), entry.stat().st_ino
    assert cache.stat().st_mode & 0o777 == 0o700
    run(script)
    assert entry.stat().st_ino == written
    for damaged in (b"", good[:100], good[:-1] + bytes([good[-1] ^ 1]), b"\xff" * 64):
        entry.write_bytes(damaged)
        run(script)
        assert entry.read_bytes() == good


@pytest.mark.slow
def test_a_cache_that_others_can_write_is_not_used(run, cache):
    cache.mkdir()
    cache.chmod(0o777)
    run("gn.zeros(3, device='cuda')")
    assert list(cache.iterdir()) == []


@pytest.mark.slow
def test_a_cache_that_cannot_be_made_costs_only_time(run, cache):
    cache.write_text("a file is in the way")
    assert run("print(gn.zeros(3, device='cuda').device)") == "cuda:0"


@pytest.mark.slow
def test_a_gpu_newer_than_nvrtc_gets_ptx(run, cache):
    run("gn.zeros(3, device='cuda')", STAND_IN_MAJOR="50")
    (entry,) = cache.iterdir()
    assert b".entry gpunum_kernel" in entry.read_bytes()


@pytest.mark.slow
def test_compile_error_carries_the_log(run):
    assert "on purpose" in run("""
        from gpunum import _core, _toolkit
        nvrtc, cache, _ = _toolkit.find()
        _core.set_toolkit_finder(lambda: (nvrtc, cache, ((b"map.cuh", b"#error on purpose"),)))
        try:
            gn.zeros(3, device="cuda")
        except gn.CompileError as error:
            print(error.log)
    """)


@pytest.mark.slow
def test_processes_can_fill_one_cache_at_once(run, cache):
    with ThreadPoolExecutor() as pool:
        list(pool.map(run, ["gn.zeros(3, device='cuda'), gn.arange(3, device='cuda')"] * 3))
    written = {entry: entry.stat().st_ino for entry in cache.iterdir()}
    run("gn.zeros(3, device='cuda'), gn.arange(3, device='cuda')")
    assert {entry: entry.stat().st_ino for entry in cache.iterdir()} == written
    assert [entry.suffix for entry in written] == [".kernel"] * 2
