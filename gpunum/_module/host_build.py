"""Builds a user's kernel, and the program that runs it, with the host's C++ compiler."""

from __future__ import annotations

import functools
import os
import re
import shlex
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from gpunum import _core, _programs
from gpunum._module.compiler_options import DEFINE, SYSTEM_PATH, UNDEFINE, values_of
from gpunum._module.source import INCLUDE, SUPPORT, first_errors, toolkit_folders

if TYPE_CHECKING:
    from collections.abc import Sequence

    from gpunum._module.source import Source

KERNELS = SUPPORT.parent
EMULATOR = KERNELS / "emulation"
COMMON = ["-w", "-pipe", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE", f"-I{KERNELS}"]
CHECKS = "thread,bounds,alignment,integer-divide-by-zero,shift-exponent,float-cast-overflow"
LINE_NUMBERS = ["-gdwarf-4", "-g1"]  # with version 5, addr2line may name the wrong file
AS_ON_A_GPU = ["-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-math-errno"]
FOR_GCC = [
    "-fno-tree-loop-im",  # it would read what only a branch of a loop reads
    "-fno-tree-dse",  # a write that its own thread replaces can still race
    "-fno-diagnostics-show-caret",
]
FOR_CLANG = ["-ferror-limit=0", "-fno-caret-diagnostics"]
FOR_LLVM = [
    "tsan-instrument-read-before-write",
    "capture-tracking-max-uses-to-explore=0",  # or it leaves out the elements of local arrays
    "enable-tail-merge=false",  # each access keeps its own instruction, and its line
]
# With these, no static constructors and only the runner's exports, the linker drops host code.
ONLY_THE_KERNEL = ["-fvisibility=hidden", "-ffunction-sections", "-fdata-sections"]
CONSTRUCTORS = [".init_array*", ".fini_array*"]
SCRIPT = "VERSION { { global: gn_*; local: *; }; }"
# These touch the caller's memory, so runner/libc.c checks them. The compiler must leave the calls.
COPIES = ["memcpy", "memmove", "memset"]
CHECKED = COPIES + [name + f for name in ("sincos", "modf", "frexp", "remquo") for f in ("", "f")]
WRAPPED = [*CHECKED, "malloc", "_Znwm", "_Znam", "__assert_fail", "clock"]
# But for macros, the other options only tune the code for a GPU. The emulator itself needs C++17.
KEPT_OPTION = re.compile(r"-I|--?std=c\+\+2")

RENAMED = {
    "__CUDACC__": "GN_CUDACC",
    "__CUDACC_VER_MAJOR__": "GN_CUDACC_VER_MAJOR",
    "__CUDA_ARCH__": "GN_CUDA_ARCH",
    "__noinline__": "GN_NOINLINE",
    **{f"__builtin_{name}": name for name in COPIES},
}
REWRITTEN = re.compile(
    rf"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'
    |\b(?P<word>{"|".join(RENAMED)})\b
    |(?P<ptx>\b(?:asm|__asm|__asm__)(?:\s+_*volatile_*)?)(?=\s*\((?!\s*""\s*[:)]))""",
    re.DOTALL | re.VERBOSE,
)
MAIN = "source.cpp"
EXPORTED = 'extern "C" __attribute__((visibility("default")))'
VARIABLE = (
    " const gn_emulated_variable gn_variable_{0} = {{&{1}, sizeof {1}, alignof(decltype({1}))}};\n"
)
ENDING = f"""
#line 1 "gpunum"
#define GN_QUOTED(...) #__VA_ARGS__
#define GN_EXPANDED(...) GN_QUOTED(__VA_ARGS__)
static_assert(true, GN_EXPANDED(__shared__));
{EXPORTED} thread_local char gn_thread_local = 0;
{EXPORTED} const gn_emulated_kernel gn_kernel = gn_emulation::Entry<{{kernel}}>::named("");
"""


def _compiler() -> list[str]:
    name, *options = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if (found := shutil.which(name)) is None:
        raise _programs.refusal(
            f'A kernel on device="cpu" needs a C++ compiler, and there is no {name}. Install g++ '
            "or clang, of version 11 or later, or set CXX."
        )
    return [found, *options]


@functools.cache
def _edition() -> list[int]:
    paths = [*EMULATOR.rglob("*.[ch]"), *Path(__file__).parent.glob("*.py")]
    return [path.stat().st_mtime_ns for path in sorted(paths)]


def _rewritten(found: re.Match[str]) -> str:
    """Each keeps its number of lines."""
    if found["ptx"]:
        return "GN_INLINE_PTX" + "\n" * found[0].count("\n")
    return RENAMED.get(found["word"], found[0])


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
        _programs.run([*command, "-pthread", "-ldl", "-lm"], folder)
        return (folder / "runner").read_bytes()

    return _programs.cached(compiler[0], ("runner", compiler, _edition()), build)


def library(source: Source, kernel: str, variables: Sequence[str], has_steps: bool) -> bytes:
    """`kernel` and `variables` are expressions. With steps, each thread says where it is."""
    if source.reads_files:
        raise _programs.refusal(
            f"{source.title} cannot be emulated, since a macro or an option names a header of it. "
            'Write `#include "name"` instead.'
        )
    compiler = _compiler()
    ending = ENDING.format(kernel=kernel)
    ending += "".join(EXPORTED + VARIABLE.format(*each) for each in enumerate(variables))
    key = compiler, _edition(), source, ending, has_steps, toolkit_folders()
    return _programs.cached(
        compiler[0], key, lambda folder: _Build(compiler, source, ending, has_steps, folder).run()
    )


def refusal(name: str, log: str) -> _core.CompileError:
    error = _programs.refusal(log)
    error.args = (
        f"{name} cannot be emulated, since the host's compiler refused it. It may use what only a "
        f"GPU has, such as textures.\n{first_errors(log)}",
    )
    return error


class _Build:
    def __init__(
        self, compiler: list[str], source: Source, ending: str, has_steps: bool, folder: Path
    ) -> None:
        self.compiler, self.source, self.ending, self.folder = compiler, source, ending, folder
        texts = {**source.headers, MAIN: source.text}
        self.files = {name: REWRITTEN.sub(_rewritten, text) for name, text in texts.items()}
        self.has_steps, self.note = has_steps, ""
        is_clang = "clang" in _programs.run([*compiler, "--version"], folder)
        flags = ["-std=c++17", "-O1", *LINE_NUMBERS, "-fPIC", "-fno-plt", f"-fsanitize={CHECKS}"]
        settings = ["tsan-distinguish-volatile=1", "tsan-instrument-func-entry-exit=0"]
        for setting in settings + FOR_LLVM * is_clang:
            flags += ["-mllvm", f"-{setting}"] if is_clang else ["--param", setting]
        flags += FOR_CLANG if is_clang else FOR_GCC
        flags += [f"-fno-builtin-{name}" for name in CHECKED]
        flags += [*COMMON, *AS_ON_A_GPU, *ONLY_THE_KERNEL, f"-I{EMULATOR / 'user'}"]
        self.command = [*compiler, *flags, *filter(KEPT_OPTION.match, source.options)]

    def _write(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text, "utf-8", "surrogateescape")
        return self.folder / name

    def _preprocessed(self) -> str:
        for name in self.source.headers:
            self._write(name, self.files[name])
        main = self._write(MAIN, _macros(self.source.options) + self.files[MAIN] + self.ending)
        flags = [f"-I{each}" for each in toolkit_folders()]
        flags += [f"-isystem{each}" for each in values_of(SYSTEM_PATH, self.source.options)]
        flags += [f"-idirafter{SUPPORT / 'libc'}", "-include", "emulation/user/prelude.h"]
        flags += ["-include", "cuda_runtime.h"] * self.source.needs_nvcc
        result, log = self.folder / "preprocessed", ""
        with result.open("wb") as output:
            try:
                _programs.run([*self.command, *flags, "-E", main], self.folder, output=output)
            except _core.CompileError as error:
                log = error.log  # after an #error, the code for a GPU will fail by itself
        text = result.read_text("utf-8", "surrogateescape")
        if '"gn_shared"' not in text:  # from the ending
            raise refusal(self.source.title, log or "A header has redefined __shared__.")
        return text

    def _errors(self, text: str, *flags: str | Path) -> str:
        try:
            _programs.run([*self.command, self._write("source.ii", text), *flags], self.folder)
        except _core.CompileError as error:
            return error.log or "The compiler was killed."
        return ""

    def _compile(self, built: Path) -> None:
        """Leaves out what it must. Without a header, it starts again."""
        # They are slow to import, and a cached kernel needs none of them.
        from gpunum._module import adapt, steps
        from gpunum._module.outline import Outline
        from gpunum._module.prune import Pruner

        outline = Outline(self._preprocessed(), self.source.headers)
        adapt.adapt_shared(outline)
        adapt.watch_locals(outline)
        if self.has_steps:
            steps.mark_statements(outline)
        pruner = Pruner(outline, self.note)
        if not self._errors(outline.source(), "-c", "-o", built):
            return
        while log := self._errors(outline.source(numbered=True), "-fsyntax-only"):
            if not pruner.prune(log):
                raise refusal(self.source.title, pruner.readable(log))
            if pruner.headers:
                self._leave_out(pruner.headers, pruner.readable(log))
                self._compile(built)
                return
            if cause := pruner.why_no_kernel():
                raise refusal(self.source.title, cause + self.note)
        if log := self._errors(outline.source(), "-c", "-o", built):
            raise refusal(self.source.title, log)

    def _leave_out(self, directives: set[tuple[str, int]], log: str) -> None:
        for name, line in directives:
            lines = self.files[name or MAIN].split("\n")  # after the #line at its start
            found = INCLUDE.match(lines[line]) if 0 < line < len(lines) else None
            if not found:
                raise refusal(self.source.title, log)
            self.note += (
                f"\nThe header {found[2] or found[3]} cannot be emulated, and was left out."
            )
            lines[line] = INCLUDE.sub("", lines[line])
            self.files[name or MAIN] = "\n".join(lines)

    def run(self) -> bytes:
        built, linked = self.folder / "source.o", self.folder / "kernel.so"
        self._compile(built)
        linking = ["-Wl,--gc-sections,-z,now", *(f"-Wl,--wrap={each}" for each in WRAPPED)]
        linking += [str(self._write("script", SCRIPT))]
        try:
            # The linker would keep what they call, even if it were told to discard them.
            _programs.run(["objcopy", *(f"-R{each}" for each in CONSTRUCTORS), built], self.folder)
            _programs.run([*self.compiler, "-shared", built, *linking, "-o", linked], self.folder)
        except _core.CompileError as error:
            raise refusal(self.source.title, error.log) from None
        return linked.read_bytes()
