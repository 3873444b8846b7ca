"""Compiles generated C with the system's compiler, and loads it."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import os
import platform
import shlex
import shutil
from pathlib import Path

from gpunum import _core, _programs

_IS_X86 = platform.machine() == "x86_64"
_HEADERS = Path(__file__).parents[1] / "_kernels"
_FLAGS = ["-std=gnu11", "-O2", "-ftree-vectorize", "-w", "-pipe", "-fPIC", "-shared", "-nostdlib"]
# The same bits as NumPy, whatever arrays share memory. The C library's functions are not folded.
_FLAGS += ["-ffp-contract=off", "-fwrapv", "-fno-strict-aliasing", "-fno-builtin"]
_FLAGS += ["-fno-math-errno", "-fno-trapping-math", "-fno-stack-protector"]
_FLAGS += ["-march=native" if _IS_X86 else "-mcpu=native"]
# GCC 12 fuses a product with a sum in one SIMD lane and a difference in the next, even so.
_WITHOUT_FUSING = ["-mno-fma", "-mno-fma4", "-mno-avx512f"] if _IS_X86 else ["-fno-tree-vectorize"]
_ABOUT_THE_PROCESSOR = ("model name", "flags", "Features", "CPU part", "cpu\t")
_FUNCTION = "gn_generated"
_LIBRARIES: dict[str, ctypes.CDLL] = {}


def compiler() -> list[str] | None:
    chosen = shlex.split(os.environ.get("GPUNUM_CC", ""))
    found = next(filter(None, map(shutil.which, chosen[:1] or ["cc", "gcc", "clang"])), None)
    return [found, *chosen[1:]] if found else None


@functools.cache
def _processor() -> list[str]:
    """A home folder, and its cache, may be shared between machines."""
    first = Path("/proc/cpuinfo").read_text(errors="replace").partition("\n\n")[0]
    return [line for line in first.splitlines() if line.startswith(_ABOUT_THE_PROCESSOR)]


@functools.cache
def _prelude() -> str:
    names = "host/arithmetic.h", "loop/shared.h", "portable/batch.h", "host/loop.h"
    return "".join((_HEADERS / name).read_text() for name in names)


def address_of(source: str, may_mix_lanes: bool) -> int:
    """Of the function gn_generated. Raises CompileError if it cannot be had."""
    if not (command := compiler()):
        raise _programs.refusal("there is no C compiler")
    source, flags = (
        _prelude() + source,
        _FLAGS + (_WITHOUT_FUSING if may_mix_lanes else ["-mprefer-vector-width=512"] * _IS_X86),
    )
    flags += ["-DGN_HAS_FMA"] * (_IS_X86 and "fma" in " ".join(_processor()).split())
    key = hashlib.sha256(repr((command, source)).encode()).hexdigest()

    def build(folder: Path) -> bytes:
        (folder / "source.c").write_text(source)
        files: list[str | Path] = [folder / "source.c", "-o", folder / "built.so"]
        _programs.run([*command, *flags, *files, "-lm", "-lc", "-lgcc"], folder)
        return (folder / "built.so").read_bytes()

    try:
        if key not in _LIBRARIES:
            built = _programs.cached(command[0], (key, flags, _processor()), build)
            with _programs.scratch_folder() as folder:
                (file := Path(folder, f"{key}.so")).write_bytes(built)
                _LIBRARIES[key] = ctypes.CDLL(str(file))
    except OSError as error:
        _core.pass_on_interrupt(error)
        raise _core.CompileError(str(error)) from None
    return ctypes.cast(_LIBRARIES[key][_FUNCTION], ctypes.c_void_p).value or 0
