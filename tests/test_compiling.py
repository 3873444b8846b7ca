"""The real NVRTC and the kernel cache, with a stand-in driver that plays each kind of GPU."""

import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import emulation
import pytest
from kernel_cases import CASES
from sweeps import in_sweeps

from gpunum import _core
from gpunum._toolkit import cache_folder

HEADER_BYTES = 16  # of an entry in the cache
ONE_OF_EACH_SKELETON = [
    "formula: several results",
    "var of f4 along, and merged",
    "argmin of f4 short",
    "sum of f4 through shared memory",
    "boxes of rows in words",
    "adaptive integrals",
    "cubature",
    "running multiply of f8 of one sequence",
    "scatters to 7 places",
    "nearest centres",
    "fused sums of rows",
    "sparse rows times a vector",
    "standard_normal of default_rng",
    "standard_normal of RandomState",
]


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "kernel cache"


def compiling(names):
    """A script. Its kernels do nothing, so test_kernels.py checks what they compute."""
    return f"""
        import warnings
        from kernel_cases import CASES
        warnings.simplefilter("ignore")
        gn.set_options(device="cuda")
        for name in {names}:
            CASES[name](gn, gn.to_device)
    """


def images(cache):
    found = [entry.read_bytes()[HEADER_BYTES:] for entry in cache.iterdir()]
    assert found
    return found


def test_the_cases_reach_every_skeleton_with_every_reducer(emulate, cache, tmp_path):
    def reached(names):
        log = tmp_path / f"{len(names)}.cu"
        keeps_the_source = f'cat >> {log}; echo nothing > "$1"'
        folder = f"{cache}{len(names)}"
        emulate(compiling(names), STAND_IN_COMPILER=keeps_the_source, GPUNUM_CACHE_DIR=folder)
        return set(
            re.findall(r"(?:gn_reducer\((\d+)\).*\n)? +(\w+)[<(].*tiling, ", log.read_text())
        )

    reducing = {"reduce_short", "reduce_long", "reduce_dense", "merge_partials"}
    skeletons = {skeleton for _, skeleton in reached(ONE_OF_EACH_SKELETON)}
    assert skeletons == {
        *reducing,
        "reduce_serial",
        "map_elements",
        "map_boxes",
        "integrate_batch",
        "refine_tiles",
        "scan_sequences",
        "scatter_elements",
        "run_tiles",
    }
    header = (emulation.KERNELS / "portable/reducers.h").read_text()
    reducers = re.findall(r"^ +GN_", header.partition("} gn_reducer;")[0], re.MULTILINE)
    assert reached(list(CASES)) >= {
        (str(n), each) for n in range(len(reducers)) for each in reducing
    }


@pytest.mark.slow
@pytest.mark.parametrize("part", [0, *in_sweeps(1, 2, 3, 4)])
def test_nvrtc_takes_every_kind_of_kernel(run, part):
    run(compiling(f"list(CASES)[{part}::5]"), GPUNUM_CACHE_DIR=str(cache_folder()))


@pytest.mark.slow
@pytest.mark.parametrize("architecture", [50, 75, 120, *in_sweeps(60, 89)])
def test_every_skeleton_compiles_to_a_cubin_that_does_not_call_the_driver(run, cache, architecture):
    nvrtc = _core.cuda_versions()[1]
    if (architecture < 75 and nvrtc >= 13000) or (architecture > 90 and nvrtc < 12080):
        pytest.skip("this NVRTC does not know that GPU")
    run(compiling(ONE_OF_EACH_SKELETON), STAND_IN_ARCHITECTURE=str(architecture))
    for image in images(cache):
        (kernels, _, architectures), _ = _core.read_image(image)
        assert (kernels, architectures) == ({"gpunum_kernel"}, {architecture})
        assert b"__cuda_syscall" not in image


@pytest.mark.parametrize("architecture", [75, 90])
def test_nvrtc_takes_the_kernels_of_loops(run, architecture):
    script = """
        import compiled_loops, loops
        for name in ("pixels", "pair_forces", "snap", "neighbour_means", "eliminate"):
            function, make = loops.PROGRAMS[name]
            with compiled_loops.compiling_cost(0), gn.profile() as profile:
                gn.fuse(function)(*make(False), device="cuda")
            print(sum(each.name == "a compiled loop" for each in profile.calls))
    """
    assert run(script, STAND_IN_ARCHITECTURE=str(architecture)).split() == ["1"] * 5


@pytest.mark.slow
def test_ptx_for_a_later_gpu_has_no_bulk_copy_that_would_call_the_driver(run, cache):
    run(compiling(["sum of f4 through shared memory"]), STAND_IN_ARCHITECTURE="500")
    assert not any(b"shared::cluster" in image for image in images(cache))
    if _core.cuda_versions()[1] >= 12080:
        assert any(b"cp.async.bulk.shared::cta" in image for image in images(cache))


@pytest.mark.slow
def test_no_kernel_writes_half_of_a_wide_register(run, cache):
    """See Pack::fill in kernels/pack.cuh."""
    names = "[name for name in CASES if name.startswith(('formula', 'every', 'poly'))]"
    run(compiling(names), STAND_IN_ARCHITECTURE="500")
    half_written = rb"(%rd\d+);\s+mov.b64\s+\1, \{"
    assert not any(re.search(half_written, image) for image in images(cache))


@pytest.mark.slow
def test_a_private_switch_gives_any_gpu_the_ptx_of_an_older_one(run, cache):
    run("gn.zeros(3, device='cuda')", _GPUNUM_PTX="75")
    assert b".target sm_75" in images(cache)[0]


@pytest.mark.slow
def test_the_cache_drops_what_was_used_longest_ago(run, cache):
    run("gn.zeros(3, device='cuda')")
    (used,) = cache.iterdir()
    os.utime(used, (0, 0))
    bystander = cache / "notes.kernel"
    old = [cache / f"{age:016x}.kernel" for age in range(10)]
    for age, path in enumerate([*old, bystander]):
        with path.open("wb") as sparse:
            sparse.truncate(30 << 20)
        os.utime(path, (0, 1000 - age))
    run("gn.zeros(3, device='cuda'), gn.arange(3, device='cuda')")
    assert [path.exists() for path in old] == [True] * 6 + [False] * 4
    assert used.exists()
    assert bystander.exists()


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
@pytest.mark.parametrize("mode", [0o777, 0o1777, 0o702, 0o770, 0o2775], ids=oct)
def test_a_cache_that_others_can_write_is_not_used(run, cache, mode):
    cache.mkdir()
    cache.chmod(mode)
    printed = run(
        "from gpunum._cli.info import report; gn.zeros(3, device='cuda'); print(report())"
    )
    assert list(cache.iterdir()) == []
    assert "group or others can write to it" in " ".join(printed.split())


def give_away(path):
    if os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    os.chown(path, 12345, -1)


def replace_by_a_link(entry):
    entry.symlink_to(entry.rename(entry.with_name("elsewhere")))


def replace_by_a_pipe(entry):
    entry.unlink()
    os.mkfifo(entry, 0o600)


def swap_the_folder(entry):
    """As whoever can write to its parent could, after the process has looked at it."""
    entry.parent.rename(entry.parent.with_name("moved"))
    shutil.copytree(entry.parent.with_name("moved"), entry.parent)
    entry.parent.chmod(0o775)


CHANGES = {
    "an entry for the group": lambda entry: entry.chmod(0o660),
    "an entry for all": lambda entry: entry.chmod(0o606),
    "another's entry": give_away,
    "another's folder": lambda entry: give_away(entry.parent),
    "a link": replace_by_a_link,
    "a pipe": replace_by_a_pipe,
    "another folder": swap_the_folder,
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_entry_that_others_could_have_written_is_not_read(cache, change):
    cache.mkdir(0o700)
    _core.write_cache(bytes(cache), "key", b"code")
    assert _core.read_cache(bytes(cache), "key") == b"code"
    CHANGES[change](*cache.iterdir())
    assert _core.read_cache(bytes(cache), "key") is None


@pytest.mark.slow
def test_the_cache_works_where_the_umask_lets_the_group_write(run, tmp_path):
    cache = tmp_path / "new" / "cache"
    script = "import os; os.umask(0o002); gn.zeros(3, device='cuda')"
    run(script, GPUNUM_CACHE_DIR=str(cache))
    (entry,) = cache.iterdir()
    written = entry.stat().st_ino
    run(script, GPUNUM_CACHE_DIR=str(cache))
    assert (cache.parent.stat().st_mode & 0o777, entry.stat().st_ino) == (0o775, written)


@pytest.mark.slow
def test_a_cache_that_cannot_be_made_costs_only_time(run, cache):
    cache.write_text("a file is in the way")
    assert run("print(gn.zeros(3, device='cuda').device)") == "cuda:0"


@pytest.mark.slow
def test_a_gpu_newer_than_nvrtc_gets_ptx(run, cache):
    run("gn.zeros(3, device='cuda')", STAND_IN_ARCHITECTURE="500")
    (entry,) = cache.iterdir()
    assert b".entry gpunum_kernel" in entry.read_bytes()


@pytest.mark.slow
def test_compile_error_carries_the_log(run):
    assert "on purpose" in run("""
        from gpunum import _core, _toolkit
        nvrtc, cache, _, server = _toolkit.find()
        headers = ((b"map/map.cuh", b"#error on purpose"),)
        _core.set_toolkit_finder(lambda: (nvrtc, cache, headers, server))
        try:
            gn.zeros(3, device="cuda")
        except gn.CompileError as error:
            print(error.log)
    """)


def with_servers_counted(script):
    """A server's socket stays open only if it has answered."""
    return f"""
        import os, pathlib, sys
        def sockets():
            return sum(each.is_socket() for each in pathlib.Path("/proc/self/fd").iterdir())
        before = sockets()
        {script}
        print("servers" if sockets() > before else "no server")
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            print("no child")
    """


@pytest.mark.slow
def test_servers_compile_and_leave_no_child_behind(run, cache):
    printed = run(with_servers_counted("gn.zeros(3, device='cuda'), gn.arange(3, device='cuda')"))
    assert (printed, len(list(cache.iterdir()))) == ("servers\nno child", 2)


@pytest.mark.slow
@pytest.mark.parametrize("executable", ["/missing/python", "/bin/false"])
def test_without_a_server_the_process_compiles_by_itself(run, cache, executable):
    script = f"sys.executable = {executable!r}; gn.zeros(3, device='cuda')"
    printed = run(with_servers_counted(script))
    assert (printed, len(list(cache.iterdir()))) == ("no server\nno child", 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "frozen"), [("python", True), ("python_tool", True), ("pythonic-host", False)]
)
def test_a_program_that_holds_python_is_not_started_again(run, cache, tmp_path, name, frozen):
    program = tmp_path / name
    program.write_text('#!/bin/sh\ntouch "$0.started"\n')
    program.chmod(0o700)
    run(f"""
        import sys
        sys.executable = {str(program)!r}
        {"sys.frozen = True" * frozen}
        gn.zeros(3, device='cuda')
    """)
    assert (list(tmp_path.glob("*.started")), len(list(cache.iterdir()))) == ([], 1)


@pytest.mark.slow
def test_a_server_does_not_keep_a_file_locked(run, tmp_path):
    """HDF5 opens and locks its files in this way."""
    script = f"""
        import fcntl
        def locked():
            file = os.open({str(tmp_path / "data")!r}, os.O_CREAT | os.O_RDWR)
            os.set_inheritable(file, True)
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return file
        file = locked()
        gn.zeros(3, device="cuda")
        os.close(file)
        locked()"""
    assert run(with_servers_counted(script)) == "servers\nno child"


@pytest.mark.slow
def test_a_process_that_adopts_orphans_is_left_no_zombie(run):
    """A subreaper adopts them as process 1 does. waitid only looks, and reaps nothing."""
    run("""
        import ctypes, os, time
        PR_SET_CHILD_SUBREAPER = 36
        assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
        def has_children():
            try:
                os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            except ChildProcessError:
                return False
            return True
        gn.zeros(3, device="cuda")
        assert has_children()
        for _ in range(600):
            time.sleep(0.1 * has_children())
        assert not has_children()
    """)


@pytest.mark.slow
def test_a_server_finds_the_builtins_that_lie_beside_nvrtc(emulate, cache, tmp_path):
    """As in the wheel of NVRTC 13.0.48, where no search path leads to them."""
    name = "libnvrtc-builtins.so.13.99"
    building = [*emulation.C_COMPILER, "-xc", os.devnull, f"-Wl,-soname,{name}"]
    subprocess.run([*building, "-o", tmp_path / name], check=True)
    nvrtc = tmp_path / "libnvrtc.so.13"
    nvrtc.symlink_to(emulation.folder() / "libcuda.so.1")
    printed = emulate(
        with_servers_counted("gn.zeros(3, device='cuda')"),
        _GPUNUM_NVRTC=str(nvrtc),
        STAND_IN_BUILTINS="1",
        GPUNUM_CACHE_DIR=str(cache),
    )
    assert printed == "servers\nno child"


@pytest.mark.slow
def test_processes_can_fill_one_cache_at_once(run, cache):
    with ThreadPoolExecutor() as pool:
        list(pool.map(run, ["gn.zeros(3, device='cuda'), gn.arange(3, device='cuda')"] * 3))
    written = {entry: entry.stat().st_ino for entry in cache.iterdir()}
    run("gn.zeros(3, device='cuda'), gn.arange(3, device='cuda')")
    assert {entry: entry.stat().st_ino for entry in cache.iterdir()} == written
    assert [entry.suffix for entry in written] == [".kernel"] * 2
