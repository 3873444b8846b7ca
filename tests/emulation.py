"""Builds the stand-ins for NVIDIA's libraries, and says how a process is made to use them."""

import ctypes
import functools
import hashlib
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from cuda.pathfinder import find_nvidia_header_directory

CHECKOUT = Path(__file__).resolve().parents[1]
KERNELS = CHECKOUT / "kernels"
SOURCES = sorted([*KERNELS.glob("emulation/*.[ch]"), *CHECKOUT.glob("tests/stand_ins/*.[ch]")])
RACES = CHECKOUT / "tests" / "races.cuh"
# A process that has AddressSanitizer gets kernels that have it too.
SANITIZED = hasattr(ctypes.CDLL(None), "__asan_init")
SANITIZER = ["-fsanitize=address", "-g1"] * SANITIZED
# A compiler that inherited the sanitizer would be slow.
WITHOUT_SANITIZER = ["env", "-u", "LD_PRELOAD"]
C_COMPILER = [
    *WITHOUT_SANITIZER,
    *["cc", "-O2", "-shared", "-fPIC", "-pthread", "-D_GNU_SOURCE", f"-I{KERNELS}"],
    *SANITIZER,
]
KERNEL_COMPILER = [
    *WITHOUT_SANITIZER,
    *shlex.split(os.environ.get("CXX", "c++")),
    *["-std=c++17", "-O1", "-pipe", "-w", "-shared", "-fPIC", "-fvisibility=hidden"],
    *["-ffp-contract=off", "-fno-strict-aliasing", "-fno-math-errno", "-fno-exceptions"],
    *SANITIZER,
    *[f"-I{KERNELS}", "-include", "emulation/device.h", "-x", "c++", "-"],
]
# Clang would still call its sanitizer for atomics.
RACE_CHECKS = [
    *["-fsanitize=thread", "--param", "tsan-distinguish-volatile=1", "-include", str(RACES)],
    *["-nodefaultlibs", "-lc", "-lm", "-lgcc"],
] * (not SANITIZED and "clang" not in os.environ.get("CXX", ""))


@functools.cache
def folder():
    """It holds the libraries and the emulated kernels, for this version of the emulator."""
    texts = [path.read_text() for path in (*SOURCES, RACES)]
    version = hashlib.sha256(repr((texts, KERNEL_COMPILER)).encode()).hexdigest()[:16]
    found = CHECKOUT / "build" / "emulation" / version
    if not (found / "libcuda.so.1").exists():
        found.mkdir(parents=True, exist_ok=True)
        _build(found)
    return found


def _build(target):
    """By rename, since other processes may be doing the same."""
    command = [*C_COMPILER, f"-I{find_nvidia_header_directory('cudart')}"]
    command += [path for path in SOURCES if path.suffix == ".c"]
    with tempfile.TemporaryDirectory(dir=target) as draft:
        library, alias = Path(draft, "libcuda.so.1"), Path(draft, "libnvidia-ml.so.1")
        linking = ["-Wl,-soname,libcuda.so.1,-Bsymbolic", "-ldl", "-lm"]
        subprocess.run([*command, *linking, "-o", library], check=True)
        alias.symlink_to(library.name)
        for made in (alias, library):
            made.replace(target / made.name)


def driver_variables():
    """For a process with the stand-in driver and the real NVRTC, whose kernels do nothing."""
    path = [str(folder()), os.environ.get("LD_LIBRARY_PATH")]
    return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, path))}


def emulator_variables():
    """For a process whose kernels are emulated."""
    for_loops = shlex.join(RACE_CHECKS)
    return {
        **driver_variables(),
        "_GPUNUM_NVRTC": str(folder() / "libcuda.so.1"),
        "_GPUNUM_CUFFT": str(folder() / "libcuda.so.1"),
        "STAND_IN_COMPILER": f'{shlex.join(KERNEL_COMPILER)} -o "$1" ${{2:+{for_loops}}}',
        "XDG_CACHE_HOME": str(folder()),
    }


def emulate_here():
    """For this process and its children. CUDA must not have started."""
    os.environ.update(emulator_variables())
    os.environ.pop("GPUNUM_CACHE_DIR", None)
    ctypes.CDLL(str(folder() / "libcuda.so.1"))  # dlopen then finds it by its name alone
