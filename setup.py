"""Builds the C extension. Everything else is in pyproject.toml.

Set GPUNUM_SANITIZE=address,undefined for a build with those sanitizers.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from cuda.pathfinder import find_nvidia_header_directory
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

COMPILE_FLAGS = [
    "-std=gnu11",
    "-D_GNU_SOURCE",
    "-Wall",
    "-Wextra",
    "-fvisibility=hidden",
    "-fwrapv",
    # The same bits on every SIMD level and on the GPU: fuse only where the source says fma.
    "-ffp-contract=off",
    # These two change no result, and let loops with sqrt or a comparison vectorise.
    "-fno-math-errno",
    "-fno-trapping-math",
]
LINK_FLAGS = ["-pthread"]

if sanitizers := os.environ.get("GPUNUM_SANITIZE"):
    COMPILE_FLAGS += ["-O1", "-g1", "-DGN_SANITIZED"]
    COMPILE_FLAGS += [f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"]
    LINK_FLAGS += [f"-fsanitize={sanitizers}"]
else:
    COMPILE_FLAGS += ["-O3", "-g0"]
GCC_FLAGS = [
    # A second, narrower vector loop for the remainder would double the build time for no gain.
    "--param=vect-epilogues-nomask=0",
    # -O3 implies this. Without it GCC 12 leaves out vzeroupper, and on Intel's CPUs the scalar code
    # that follows an AVX function is many times slower.
    "-fexpensive-optimizations",
]


def cuda_headers() -> str:
    # cuda-pathfinder does not look into pip's isolated build environment.
    for entry in sys.path:
        for header in Path(entry).glob("nvidia/cu*/include/cuda.h"):
            return str(header.parent)
    if folder := find_nvidia_header_directory("cudart"):
        return folder
    raise RuntimeError("cuda.h was not found. Run `pip install nvidia-cuda-runtime`.")


class ParallelBuild(build_ext):
    """Compiles the sources side by side; setuptools does that only for separate extensions."""

    def build_extensions(self) -> None:
        self.compiler.add_include_dir(cuda_headers())
        macros = subprocess.check_output([*self.compiler.compiler, "-dM", "-E", "-"], input=b"")
        if b"__clang__" not in macros:
            self.extensions[0].extra_compile_args += GCC_FLAGS
        compile_all = self.compiler.compile

        def compile_each(sources: list[str], **options: object) -> list[str]:
            with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
                return list(pool.map(lambda source: compile_all([source], **options)[0], sources))

        self.compiler.compile = compile_each
        super().build_extensions()


def files(*patterns: str) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in Path().glob(pattern))


setup(
    ext_modules=[
        Extension(
            "gpunum._core",
            sources=files("csrc/*/*.c"),
            depends=files("csrc/*/*.h", "kernels/portable/*.h"),
            include_dirs=["csrc", "kernels", np.get_include()],
            # libstdc++, which NumPy loads too, is for its demangler.
            libraries=["dl", "m", ":libstdc++.so.6"],
            extra_compile_args=COMPILE_FLAGS,
            extra_link_args=LINK_FLAGS,
        )
    ],
    cmdclass={"build_ext": ParallelBuild},
)
