"""What this machine offers gpunum, and what is missing."""

import math
import platform
import textwrap

import numpy as np

from gpunum import _core, _devices, _options, _toolkit
from gpunum._codegen import host
from gpunum._version import __version__

_NO_COMPILER = "stay in Python, for want of a C compiler. Install gcc or clang, or set GPUNUM_CC."


def report() -> str:
    driver, nvrtc = _core.cuda_versions()
    cache_problem, compiler = _toolkit.cache_problem(), host.compiler()
    rows = [
        ("gpunum", f"{__version__}, Python {platform.python_version()}, NumPy {np.__version__}"),
        ("CPU", f"{_options.START_UP['cpu_threads']} threads, SIMD level {_options.SIMD_LEVEL}"),
        ("Loops", f"compiled by {' '.join(compiler)}" if compiler else _NO_COMPILER),
        ("Driver", f"for CUDA {_dotted(driver)}" if driver else "not found"),
        ("NVRTC", f"{_dotted(nvrtc)}, {_toolkit.nvrtc_path()}" if nvrtc else "not found"),
    ]
    if _devices.all_gpus():
        missing = f"none that fits was found. For FFTs: pip install {_toolkit.cufft_wheel()}"
        rows.append(("cuFFT", _toolkit.library_path("cufft") or missing))
    rows.append(("Cache", str(_toolkit.cache_folder())))
    if cache_problem:
        advice = "so each process compiles again. Set GPUNUM_CACHE_DIR to a new folder."
        rows.append(("", f"It {cache_problem}, {advice}"))
    for gpu in _devices.all_gpus():
        major, minor = gpu.compute_capability
        size = f"{gpu.memory / 2**30:.1f} GiB, {gpu.multiprocessors} multiprocessors"
        rows.append(
            (f"cuda:{gpu.index}", f"{gpu.name}, compute capability {major}.{minor}, {size}")
        )
        if problem := _devices.problem_with(f"cuda:{gpu.index}"):
            rows.append(("", f"Not usable: {problem}"))
        elif math.isfinite(rate := _core.link_rate(f"cuda:{gpu.index}")):
            rows.append(("", f'"auto" counts on a link of {rate / 1e9:.0f} GB/s'))
    if not _devices.all_gpus():
        rows.append(("GPU", f"none, so calls run on the CPU: {_devices.problem_with('cuda')}"))
    return "\n".join(_wrapped(label, text) for label, text in rows)


def _dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def _wrapped(label: str, text: str) -> str:
    return textwrap.fill(
        text,
        width=100,
        initial_indent=label.ljust(8),
        subsequent_indent=" " * 8,
        break_long_words=False,
        break_on_hyphens=False,
    )
