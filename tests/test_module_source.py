"""Compiling and loading. None of this needs a GPU."""

import codecs
import os
import pickle

import pytest
from cuda.pathfinder import find_nvidia_header_directory
from user_kernels import POLYNOMIAL, SOURCE, nvcc

import gpunum as gn

KERNEL = "// caf\xe9\n__global__ void k(\\\nint* x) { *x = 1; }\n"


@pytest.fixture(scope="module")
def module():
    return gn.Module.from_source(SOURCE)


@pytest.mark.parametrize(
    ("name", "signature"),
    [
        ("scale", "float* x, float k, int n"),
        ("mixed", "char c, double d, short s, double* out, Particle p, bool b"),
        ("block_minimum", "const float* x, unsigned long n, float* partial"),
        ("physics::step", "double* x"),
        ("fill<double, 3>", "double* x, double value"),
        ("fill<int>", "int* x, int value"),
    ],
)
def test_signatures_come_from_the_compiler(module, name, signature):
    assert module.kernel(name).signature == signature
    assert module.kernel(name, signature).signature == signature
    assert pickle.loads(pickle.dumps(module)).kernel(name).signature == signature


def test_macros_and_typedefs_are_seen_through():
    text = 'typedef REAL real;\n#define K(name) extern "C" __global__ void name(real x) {}\nK(k)'
    assert gn.Module.from_source(text, ["-DREAL=double"]).kernel("k").signature == "double"


@pytest.mark.parametrize("name", ["scal", "fill", "nothing<int>", "", "fill<int>; int x<1>", "a\0"])
def test_an_unknown_name_lists_the_kernels(module, name):
    with pytest.raises(
        ValueError, match=r"no kernel .* fill<\.\.\.>.* physics::step, quads, scale"
    ):
        module.kernel(name)


def test_a_template_that_cannot_be_made_leaves_the_module_whole(module):
    with pytest.raises(gn.CompileError, match="Missing"):
        module.kernel("fill<Missing>")
    assert module.kernel("fill<short>").signature == "short* x, short value"


def test_overloads_are_chosen_by_signature(module):
    with pytest.raises(ValueError, match=r"overloaded.*\(float\*\) or \(int\*\)"):
        module.kernel("twice")
    assert module.kernel("twice", "int*").signature == "int*"


@pytest.mark.parametrize("signature", ["double*, float, int", "float*, float", "float, float, int"])
def test_a_signature_cannot_overrule_the_compiler(module, signature):
    with pytest.raises(ValueError, match=r"scale takes \(float\* x, float k, int n\)"):
        module.kernel("scale", signature)


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + KERNEL.encode(),
        KERNEL.replace("\n", "\r\n").encode(),
        KERNEL.replace("\n", "\r").encode(),
        KERNEL.encode("latin-1"),
        KERNEL.encode("utf-16"),
        KERNEL.encode() + b"// no end of line",
    ],
)
def test_files_as_people_save_them(tmp_path, data):
    folder = tmp_path / os.fsdecode(b'my "own" \\ k\xe9rnels')
    folder.mkdir()
    (folder / "a header.H").write_bytes(data.replace(b"k", b"h"))
    (folder / "A FILE.CU").write_bytes(data)
    (folder / "both.cu").write_text('#include "a header.H"\n#include "A FILE.CU"')
    assert gn.Module.load(folder / "A FILE.CU").kernels == ["k"]
    assert gn.Module.load(str(folder / "both.cu")).kernels == ["h", "k"]


@pytest.mark.parametrize("include", ['#include "lib/type.h"', '#define H "lib/type.h"\n#include H'])
def test_a_changed_header_is_compiled_again(tmp_path, include):
    for folder in ("lib", "elsewhere"):
        (tmp_path / folder).mkdir()
    (tmp_path / "lib/type.h").write_text('#pragma once\n#include "type.h"\n#include <real.h>')
    (tmp_path / "k.cu").write_text(f"{include}\n__global__ void k(real x) {{}}")
    for real in ("float", "short"):
        (tmp_path / "elsewhere/real.h").write_text(f"typedef {real} real;")
        module = gn.Module.load(tmp_path / "k.cu", ["-I", str(tmp_path / "elsewhere")])
        assert module.kernel("k").signature == f"{real} x"


def test_a_module_keeps_the_headers_that_it_was_loaded_with(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "real.h").write_text("typedef float real;")
    module = gn.Module.from_source('#include "real.h"\ntemplate <int> __global__ void k(real) {}')
    (tmp_path / "real.h").unlink()
    assert module.kernel("k<1>").signature == "float"


def test_the_c_headers_have_stand_ins():
    names = ["stdio", "stdint", "stdlib", "math", "float", "limits", "assert", "stddef", "string"]
    includes = "".join(f"#include <{name}.h>\n#include <c{name}>\n" for name in names)
    module = gn.Module.from_source(f"""{includes}
        #include <stdbool.h>
        struct S {{ char c; double d; }};
        static_assert(INT_MAX == 2147483647 && UINT64_MAX + 1 == 0 && sizeof(uint16_t) == 2);
        static_assert(1 + FLT_EPSILON > 1 && 1 + FLT_EPSILON / 2 == 1 && INFINITY > DBL_MAX);
        __global__ void k(std::int64_t* x) {{
            assert(x != NULL);
            memset(x, 0, offsetof(S, d));
            printf("%f %f", std::sqrt(M_PI) + abs(-1), NAN);
        }}""")
    assert module.kernel("k").signature == "long long* x"


@pytest.mark.skipif(not find_nvidia_header_directory("cccl"), reason="no toolkit headers")
def test_the_toolkits_headers_can_be_included():
    module = gn.Module.from_source("""
        #include <stdint.h>
        #include <cuda_runtime.h>
        #include <cuda_fp16.h>
        #include <cuComplex.h>
        #include <cooperative_groups.h>
        extern "C" __global__ void k(half* x, cuDoubleComplex z) { *x = z.x; }""")
    assert module.kernel("k").signature == "__half* x, double2 z"


def test_a_compile_error_has_the_users_file_and_line(tmp_path):
    (tmp_path / "bad header.h").write_text("\n\n__device__ int z = 1 +;")
    (tmp_path / "my kernel.cu").write_text('\n__device__ int x = y;\n#include "bad header.h"')
    with pytest.raises(gn.CompileError, match=r"my kernel\.cu did not compile") as caught:
        gn.Module.load(tmp_path / "my kernel.cu")
    for text in (caught.value.log, str(caught.value)):
        assert 'my kernel.cu(2): error: identifier "y" is undefined' in text
        assert "bad header.h(3)" in text


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (gn.Module, TypeError, "from_source"),
        (lambda: gn.Module.from_source(KERNEL.encode()), TypeError, "is a string"),
        (lambda: gn.Module.from_source(KERNEL + "\0"), ValueError, "NUL"),
        (lambda: gn.Module.from_source(KERNEL, "-O3"), TypeError, "list of strings"),
        (lambda: gn.Module.from_source(KERNEL, ["--bogus"]), gn.CompileError, "--bogus"),
        (lambda: gn.Module.from_source("").kernel("k"), ValueError, "no __global__"),
        (lambda: gn.Module.load(KERNEL), ValueError, "from_source"),
        (lambda: gn.Module.load("nowhere.cu"), FileNotFoundError, "nowhere.cu"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("form", ["ptx", "cubin", "fatbin"])
def test_a_binary_that_is_cut_short_is_refused(tmp_path, form):
    path = nvcc(tmp_path, form, POLYNOMIAL.replace("LINKAGE", ""))
    whole = path.read_bytes().rstrip()
    assert gn.Module.load(path).kernel("polynomial").signature == "const float*, int, float, float*"
    for length in (0, 3, 40, len(whole) * 3 // 4, len(whole) - 9):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=rf"kernel\.{form} is (empty|truncated|not a whole)"):
            gn.Module.load(path)


def test_a_hosts_object_file_is_refused(tmp_path):
    (tmp_path / "host.cubin").symlink_to(gn._core.__file__)
    with pytest.raises(ValueError, match="another architecture"):
        gn.Module.load(tmp_path / "host.cubin")


def test_a_misspelled_type_is_not_taken_for_a_struct(tmp_path):
    module = gn.Module.load(nvcc(tmp_path, "ptx", POLYNOMIAL.replace("LINKAGE", 'extern "C"')))
    assert module.kernel("polynomial").signature is None
    with pytest.raises(ValueError, match=r"'const flaot\*', which is no type"):
        module.kernel("polynomial", "const flaot*, int, float, float*")
