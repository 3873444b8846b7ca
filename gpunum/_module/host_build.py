"""Builds a user's kernel, and the program that runs it, with the host's C++ compiler."""

from __future__ import annotations

import functools
import os
import re
import shlex
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from gpunum import _core
from gpunum._module import programs
from gpunum._module.compiler_options import DEFINE, UNDEFINE
from gpunum._module.source import SUPPORT, first_errors, toolkit_folders

if TYPE_CHECKING:
    from collections.abc import Sequence

    from gpunum._module.source import Source

KERNELS = SUPPORT.parent
EMULATOR = KERNELS / "emulation"
COMMON = ["-w", "-pipe", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE", f"-I{KERNELS}"]
CHECKS = "thread,bounds,alignment,integer-divide-by-zero,shift-exponent,float-cast-overflow"
LINE_NUMBERS = ["-gdwarf-4", "-g1"]  # with version 5, addr2line may name the wrong file
AS_ON_A_GPU = ["-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-math-errno"]
# With these and the linker's script, host code is dropped, and no static object is constructed.
ONLY_THE_KERNEL = ["-fvisibility=hidden", "-ffunction-sections", "-fdata-sections"]
SCRIPT = "SECTIONS { /DISCARD/ : { *(.init_array*) *(.fini_array*) } } INSERT AFTER .text;"
WRAPPED = ["memcpy", "memmove", "memset", "malloc", "_Znwm", "_Znam", "__assert_fail"]
# But for macros, the other options only tune the code for a GPU. The emulator itself needs C++17.
KEPT_OPTION = re.compile(r"-I|--?std=c\+\+2")

RENAMED = {
    "__CUDACC__": "GN_CUDACC",
    "__CUDA_ARCH__": "GN_CUDA_ARCH",
    "__noinline__": "GN_NOINLINE",
}
REWRITTEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'
    |\b(?P<word>__CUDACC__|__CUDA_ARCH__|__noinline__)\b
    |(?P<launch><<<[^;]*?>>>)
    |(?P<ptx>\b(?:asm|__asm|__asm__)(?:\s+_*volatile_*)?)(?=\s*\()
    |\bextern\b(?P<type>[^;{}"]*?\b__shared__\b[^;{}]*?)(?P<name>\w+)\s*\[\s*\](?P<axes>[^;,]*);""",
    re.DOTALL | re.VERBOSE,
)
NO_PART_OF_A_TYPE = re.compile(
    r"__shared__|__device__|\b(__align__|alignas)\s*\((\([^()]*\)|[^()])*\)"
)
ENDING = """
#line 1 "gpunum"
#define GN_QUOTED(...) #__VA_ARGS__
#define GN_EXPANDED(...) GN_QUOTED(__VA_ARGS__)
static_assert(GN_EXPANDED(__shared__)[0] == 't', "a header has redefined __shared__");
#define GN_EXPORTED extern "C" __attribute__((visibility("default")))
GN_EXPORTED thread_local char gn_thread_local = 0;
GN_EXPORTED const gn_emulated_variable gn_variables[] = {{{variables}{{}}}};
GN_EXPORTED const gn_emulated_kernel gn_kernel = gn_emulation::Entry<{kernel}>::named("");
"""


def _compiler() -> list[str]:
    name, *options = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if (found := shutil.which(name)) is None:
        raise programs.refusal(
            f'A kernel on device="cpu" needs a C++ compiler, and there is no {name}. Install g++ '
            "or clang, of version 11 or later, or set CXX."
        )
    return [found, *options]


@functools.cache
def _edition() -> list[int]:
    return [path.stat().st_mtime_ns for path in sorted(EMULATOR.rglob("*.[ch]"))]


def _rewritten(found: re.Match[str]) -> str:
    """Each keeps its number of lines."""
    if found["word"]:
        return RENAMED[found["word"]]
    if found["name"]:
        array = f"{NO_PART_OF_A_TYPE.sub('', found['type'])} (*)[]{found['axes']}"
        return f"static auto &{found['name']} = *({array})gn_dynamic_shared;"
    if found["launch"] or found["ptx"]:
        return "GN_INLINE_PTX" * bool(found["ptx"]) + "\n" * found[0].count("\n")
    return found[0]


def _macros(options: Sequence[str]) -> str:
    """Those of -D and -U, which must not reach the emulator's own headers."""
    lines = []
    for option in options:
        if option.startswith((DEFINE, UNDEFINE)):
            name, has_value, value = option[len(DEFINE) :].partition("=")
            lines.append(f"#undef {name.partition('(')[0]}")
            if option.startswith(DEFINE):
                # The comment keeps a backslash at the end from joining the next line.
                lines.append(f"#define {name} {value if has_value else 1} /**/")
    return "\n".join([*lines, "#include <assert.h>\n"])  # which heeds NDEBUG each time


def runner() -> bytes:
    compiler = _compiler()

    def build(folder: Path) -> bytes:
        command = [*compiler, "-O2", "-fPIE", "-pie", "-rdynamic", *COMMON, f"-o{folder}/runner"]
        for path in [*EMULATOR.glob("*.c"), *EMULATOR.glob("runner/*.c")]:
            command += ["-xc", str(path)]  # g++ forgets the language after each file
        programs.run([*command, "-pthread", "-ldl"], folder)
        return (folder / "runner").read_bytes()

    return programs.cached(compiler[0], ("runner", compiler, _edition()), build)


def library(source: Source, kernel: str, variables: Sequence[str]) -> bytes:
    """`kernel` and `variables` are expressions."""
    if source.reads_files:
        raise programs.refusal(
            f"{source.title} cannot be emulated, since a macro or an option names a header of it. "
            'Write `#include "name"` instead.'
        )
    compiler = _compiler()
    listed = "".join(f"{{&{name}, sizeof {name}}}, " for name in variables)
    ending = ENDING.format(kernel=kernel, variables=listed)
    key = compiler, _edition(), source, ending, toolkit_folders()
    return programs.cached(compiler[0], key, functools.partial(_build, compiler, source, ending))


def _build(compiler: list[str], source: Source, ending: str, folder: Path) -> bytes:
    whole = _macros(source.options) + source.text + ending
    for name, text in {**source.headers, "source.cpp": whole}.items():
        (folder / name).write_text(REWRITTEN.sub(_rewritten, text), "utf-8", "surrogateescape")
    (folder / "script").write_text(SCRIPT)
    is_clang = "clang" in programs.run([*compiler, "--version"], folder)
    flags = ["-std=c++17", "-O1", *LINE_NUMBERS, "-fPIC", "-fno-plt", f"-fsanitize={CHECKS}"]
    for setting in ("tsan-distinguish-volatile=1", "tsan-instrument-func-entry-exit=0"):
        flags += ["-mllvm", f"-{setting}"] if is_clang else ["--param", setting]
    flags += ["-mllvm", "-tsan-instrument-atomics=0"] * is_clang  # they check for themselves
    flags += [*COMMON, *AS_ON_A_GPU, *ONLY_THE_KERNEL, f"-I{EMULATOR / 'user'}"]
    flags += [
        *filter(KEPT_OPTION.match, source.options),
        *(f"-I{each}" for each in toolkit_folders()),
    ]
    flags += [f"-idirafter{SUPPORT / 'libc'}", "-include", "emulation/user/prelude.h"]
    flags += ["-include", "cuda_runtime.h"] * source.needs_nvcc
    linking = ["-Wl,--gc-sections,-z,now", *(f"-Wl,--wrap={each}" for each in WRAPPED)]
    linking += ["-T", f"{folder}/script"]  # -Wl would split the path at its commas
    built, linked = folder / "source.o", folder / "kernel.so"
    try:
        programs.run([*compiler, *flags, "-c", folder / "source.cpp", "-o", built], folder)
        programs.run([*compiler, "-shared", built, *linking, "-o", linked], folder)
    except _core.CompileError as error:
        error.args = (
            f"{source.title} cannot be emulated, since the host's compiler refused it. It may use "
            f"what only a GPU has, such as textures.\n{first_errors(error.log)}",
        )
        raise
    return linked.read_bytes()
