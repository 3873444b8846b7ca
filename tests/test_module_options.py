"""Options, file names and folders stay text, for NVRTC, nvcc and the host's compiler alike."""

import os
import tempfile

import numpy as np
import pytest

import gpunum as gn
from gpunum._module import nvcc

needs_nvcc = pytest.mark.skipif(not nvcc.path(), reason="no nvcc")
pytestmark = pytest.mark.hardware  # the stand-in for NVRTC takes no options

AWKWARD = """a,b 'c' "d" $HOME $(touch ran) `touch ran` \\n \\\\ ; & * # %s = @e \xe9  """
NAME = AWKWARD + os.fsdecode(b"\xff ")
ENDINGS = pytest.mark.parametrize(
    "ending",
    ["", pytest.param("\nint main() {}", marks=[needs_nvcc, pytest.mark.slow])],
    ids=["nvrtc", "nvcc"],
)
DEVICES = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


@pytest.fixture(autouse=True)
def nothing_is_run(tmp_path, monkeypatch):
    """An empty cache makes nvcc and the host's compiler work each time."""
    gn._core.cuda_versions()  # NVRTC's cache is chosen once, and later tests want the usual one
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPUNUM_CACHE_DIR", str(tmp_path / "cache"))
    yield
    assert not list(tmp_path.rglob("ran"))


def compiled(load, source, options, ending):
    module = load(source, options)
    assert module._code.content.needs_nvcc == bool(ending)
    return module


@DEVICES
@ENDINGS
def test_macros(ending, device):
    literal = AWKWARD.replace("\\", "\\\\").replace('"', '\\"')
    options = [f'-DTEXT="{literal}"', "-DPAIR=1,2", "-DUNUSED=\\", "-D", "SUM(a,b)=a + b"]
    options += ["--define-macro=QUOTE='\"'", "-DGONE", "--undefine-macro", "GONE"]
    text = """__global__ void k(char* text, int* x) {
        for (int i = 0; i < sizeof TEXT; i++) text[i] = TEXT[i];
        const int numbers[] = {PAIR, SUM(3, 4), QUOTE};
        for (int i = 0; i < 4; i++) x[i] = numbers[i];
        #ifdef GONE
            *x = 0;
        #endif
    }"""
    written, x = np.zeros(200, np.int8), np.zeros(4, np.int32)
    kernel = compiled(gn.Module.from_source, text + ending, options, ending).kernel("k")
    kernel(written, x, grid=1, block=1, device=device)
    assert written.tobytes().rstrip(b"\0").decode() == AWKWARD
    assert x.tolist() == [1, 2, 7, ord('"')]


@DEVICES
@ENDINGS
def test_files_and_folders(tmp_path, monkeypatch, ending, device):
    own, headers, temporary = (tmp_path / f"{number}{NAME}" for number in range(3))
    for folder in (own, headers, temporary):
        folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", None)
    (headers / "seven.h").write_text("#define SEVEN 7")
    file = own / f"{NAME}.cu"
    file.write_text("#include <seven.h>\n__global__ void k(int* x) { *x = SEVEN; }" + ending)
    x = np.zeros(1, np.int32)
    module = compiled(gn.Module.load, file, ["-I", headers.name], ending)
    module.kernel("k")(x, grid=1, block=1, device=device)
    assert x == 7
    assert list(temporary.iterdir()) == []


@ENDINGS
def test_headers_that_only_the_compiler_reads(tmp_path, ending):
    own, headers = (tmp_path / f"{number}{NAME}" for number in range(2))
    for folder, name in [(own, "beside"), (headers, "listed")]:
        folder.mkdir()
        (folder / f"{name}.h").write_text(f"typedef float {name};")
    (tmp_path / f"{NAME}.h").write_text("typedef float2 first;")
    text = '#define H "beside.h"\n#include H\n#include <listed.h>\n'
    (own / "k.cu").write_text(text + "__global__ void k(beside, listed, first) {}" + ending)
    options = [f"-I{headers}", "-include", str(tmp_path / f"{NAME}.h")]
    module = compiled(gn.Module.load, own / "k.cu", options, ending)
    assert module.kernel("k").signature == "float, float, float2"


@needs_nvcc
@pytest.mark.slow
def test_nvccs_own_options_still_reach_it(tmp_path):
    (tmp_path / NAME).mkdir()
    (tmp_path / NAME / "system.h").write_text("#define THREE 3")
    options = ["-isystem", NAME, "-Xcompiler", "-DONE=1,-DTWO=2", "-Xptxas", "-O1", "-lineinfo"]
    text = "#include <system.h>\nstatic_assert(ONE + TWO == THREE);\n__global__ void k() {}"
    assert gn.Module.from_source(text, options).kernels == ["k"]


@needs_nvcc
@pytest.mark.parametrize(
    "options",
    [["-Xptxas", "`touch ran`"], ["-Xcompiler=$(touch ran)"], ["-Xcudafe", "; touch ran;"]],
)
def test_what_nvcc_would_hand_to_a_shell_is_refused(options):
    with pytest.raises(gn.CompileError, match="to a shell"):
        gn.Module.from_source("int main() {}", options)


@pytest.mark.parametrize(
    ("options", "words"), [(["-DA=1\n+2"], "line break"), (["-DA", "-I"], "-I needs a value")]
)
def test_an_option_that_no_compiler_can_take(options, words):
    with pytest.raises(ValueError, match=words):
        gn.Module.from_source("", options)
