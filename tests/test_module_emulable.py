"""What loads also runs with device="cpu", whatever else its file holds."""

import numpy as np
import pytest
from emulated_cases import FOLDER, cases

import gpunum as gn
from gpunum._module import nvcc

pytestmark = pytest.mark.hardware  # the stand-in for NVRTC cannot tell a kernel's signature


def reverses(kernel, *more):
    out = np.zeros(32, np.float32)
    kernel(out, *more, grid=1, block=32, device="cpu")
    return out.tolist() == list(range(32))[::-1]


@pytest.mark.parametrize("case", list(cases("spellings.cu", "CORRECT")))
def test_a_spelling(case, device):
    assert case.run(device) == case.answer


@pytest.mark.parametrize(
    "other",
    [
        "#include <cuda_runtime.h>\n__constant__ float gain;\n"
        "void set(float v) { cudaMemcpyToSymbol(gain, &v, 4); }",
        "__global__ void other(float* o, cudaTextureObject_t x) { *o = tex1Dfetch<float>(x, 0); }",
    ],
    ids=["host code", "a texture"],
)
def test_other_code_blocks_nothing(other):
    own = 'extern "C" __global__ void k(float* o) { o[threadIdx.x] = 31 - threadIdx.x; }'
    assert reverses(gn.Module.from_source(f"{other} {own}").kernel("k"))


@pytest.mark.slow
@pytest.mark.skipif(not nvcc.path(), reason="no nvcc")
def test_only_the_call_of_what_cannot_be_emulated_is_refused():
    kernel = gn.Module.load(FOLDER / "mixed.cu").kernel("beside")
    assert reverses(kernel, False)
    with pytest.raises(gn.CompileError, match=r"(?s)^beside cannot be .*mixed.cu:33.*tex1Dfetch"):
        reverses(kernel, True)
