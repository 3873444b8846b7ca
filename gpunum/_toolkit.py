"""Finds NVIDIA's libraries, the cache folder and the kernels' source."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from gpunum import _core, _devices

if TYPE_CHECKING:
    from gpunum._core import Toolkit

# Importing the extension would import NumPy, which takes longer than most compilations.
_SERVE = (
    "import ctypes, os, sys;"
    "ctypes.CDLL(sys.argv[1]).gn_serve_compilations(os.fsencode(sys.argv[2]))"
)
_INTERPRETER = re.compile(r"python[\d.]*t?d?")
_CUFFT_OF_CUDA_12 = "libcufft.so.11"


def library_path(name: str) -> str | None:
    if chosen := os.environ.get(f"_GPUNUM_{name.upper()}"):  # private: the tests have stand-ins
        return chosen
    from cuda.pathfinder import load_nvidia_dynamic_lib  # slow, and the CPU needs only the cache

    try:
        found = load_nvidia_dynamic_lib(name).abs_path
    except (RuntimeError, OSError):
        found = None
    # cuda-pathfinder takes the newest that there is, whatever the driver.
    if name == "cufft" and _needs_cuda_12() and _CUFFT_OF_CUDA_12 not in Path(found or "").name:
        return _cufft_of_cuda_12()
    return found


def _needs_cuda_12() -> bool:
    """CUDA 13 needs driver 580, and has dropped the GPUs before Turing."""
    is_old = any(gpu.compute_capability < (7, 5) for gpu in _devices.all_gpus())
    return is_old or _core.cuda_versions()[0] < 13000


def _cufft_of_cuda_12() -> str | None:
    """From its wheel, or else from wherever the system's loader looks."""
    in_wheels = (Path(entry, "nvidia/cufft/lib", _CUFFT_OF_CUDA_12) for entry in sys.path)
    for path in (*(str(each.absolute()) for each in in_wheels), _CUFFT_OF_CUDA_12):
        with contextlib.suppress(OSError):
            ctypes.CDLL(path)
            return path
    return None


def cufft_wheel() -> str:
    return "nvidia-cufft-cu12" if _needs_cuda_12() else "nvidia-cufft"


def cupy_wheel() -> str:
    return "cupy-cuda12x" if _needs_cuda_12() else "cupy-cuda13x"


def nvrtc_path() -> str | None:
    return library_path("nvrtc")


def cache_folder() -> Path:
    if chosen := os.environ.get("GPUNUM_CACHE_DIR"):
        return Path(os.path.expanduser(chosen)).absolute()  # noqa: PTH111 - Path's can raise
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gpunum")  # noqa: PTH111


def cache_problem() -> str | None:
    """Create the cache folder, and say why it must not be used, if so."""
    folder = cache_folder()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        return f"cannot be created ({error.strerror})"
    if not _core.trusts_cache(os.fsencode(folder)):
        return "is another user's, or its group or others can write to it"
    return None


def _server_command(nvrtc: str) -> tuple[bytes, ...]:
    """Empty where Python is part of another program, which this would start again."""
    if hasattr(sys, "frozen") or not _INTERPRETER.fullmatch(Path(sys.executable or "").name):
        return ()
    words = sys.executable, "-I", "-S", "-c", _SERVE, _core.__file__, nvrtc
    return tuple(map(os.fsencode, words))


def find() -> Toolkit:
    """Everything as bytes; an empty path stands for something that is missing."""
    root = Path(__file__).with_name("_kernels")
    patterns = ["*.cuh", "portable/*.h", "map/*", "reduce/*", "scan/*", "integrate/*", "loop/*"]
    headers = tuple(
        (os.fsencode(path.relative_to(root)), path.read_bytes())
        for pattern in patterns
        for path in sorted(root.glob(pattern))
    )
    cache = "" if cache_problem() else cache_folder()
    nvrtc = nvrtc_path() or ""
    return os.fsencode(nvrtc), os.fsencode(cache), headers, _server_command(nvrtc)
