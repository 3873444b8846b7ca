"""Compiles what NVRTC refuses, such as a file with its `main`. Only the device code is built.

nvcc splits its options at commas, and pastes them and its files' names into commands for a shell.
So no macro and no path of the user's is on its command line.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from cuda.pathfinder import find_nvidia_binary_utility

from gpunum import _core, _programs
from gpunum._module import compiler_options

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from gpunum._module.source import Source

# The PTX spells out the address in each of these variables, which gives a kernel's mangled name.
NAMING = "__device__ auto *__gn_name_{number} = &{expression};\n"
NAMED = re.compile(r"\b__gn_name_(\d+) = ([\w$]+);")
# nvcc gives the shell its input's real path, and hashes that into the names in an anonymous
# namespace. So the input is always this empty one, and the source is included before it.
NO_INPUT = ("-x", "cu", "/dev/null")
# Only the preprocessor needs these. It reads them from a file, in gcc's spelling.
FOR_THE_PREPROCESSOR = {
    compiler_options.DEFINE: "-D",
    compiler_options.UNDEFINE: "-U",
    compiler_options.INCLUDE_PATH: "-I",
    compiler_options.SYSTEM_PATH: "-isystem",
    compiler_options.PRE_INCLUDE: "-include cuda_runtime.h -include",  # in nvcc's own order
}
MEANS_SOMETHING_TO_A_SHELL = re.compile(r"[^\w =,.:+/@%\[\]-]")


def path() -> str | None:
    return find_nvidia_binary_utility("nvcc")


def _found() -> str:
    compiler = path()
    if compiler is None:
        raise _programs.refusal('It needs nvcc, which `pip install "gpunum[nvcc]"` installs.')
    return compiler


def _job(source: Source, architecture: int, expressions: Sequence[str]) -> object:
    job = source.text, source.headers, source.options, architecture, tuple(expressions)
    return None if source.reads_files else job


def has_compiled(source: Source, architecture: int) -> bool:
    compiler = path()
    return bool(compiler and _programs.look_up(compiler, _job(source, architecture, ())))


def compile(source: Source, architecture: int, expressions: Sequence[str]) -> bytes:
    """As `_core.compile` gives them: a cubin, a NUL, and a line for each expression's name."""
    compiler = _found()
    build = functools.partial(_build, compiler, source, architecture, expressions)
    return _programs.cached(compiler, _job(source, architecture, expressions), build)


def trouble_with(options: Sequence[str], architecture: int) -> str | None:
    """The log, if nvcc fails even on a file with nothing in it."""
    try:
        with _programs.scratch_folder() as folder:
            _run(_found(), {"source.cu": ""}, options, architecture, Path(folder))
    except _core.CompileError as error:
        return error.log
    return None


def _build(
    compiler: str, source: Source, architecture: int, expressions: Sequence[str], folder: Path
) -> bytes:
    naming = "".join(NAMING.format(number=i, expression=each) for i, each in enumerate(expressions))
    files = {**source.headers, "source.cu": source.text + naming}
    _run(compiler, files, source.options, architecture, folder)
    found = dict(NAMED.findall((folder / "null.ptx").read_text(errors="replace")))
    if len(found) != len(expressions):
        raise _programs.refusal(f"{expressions[-1]} is no kernel.")
    names = "".join(f"{found[str(number)]}\n" for number in range(len(expressions)))
    return (folder / "source.cubin").read_bytes() + b"\0" + names.encode()


def _run(
    compiler: str, files: dict[str, str], options: Sequence[str], architecture: int, folder: Path
) -> None:
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    in_file, others = _divided(options)
    (folder / "options").write_bytes(os.fsencode(in_file))
    with _opened(folder) as descriptor:
        alias = Path(f"/proc/self/fd/{descriptor}")
        command = [compiler, "-cubin", f"-arch=sm_{architecture}", *others]
        command += [f"-Xcompiler=@{alias}/options", f"--pre-include={alias}/source.cu", *NO_INPUT]
        command += ["--keep", f"--keep-dir={alias}", f"-o={alias}/source.cubin"]
        _programs.run(command, alias, [descriptor])


def _divided(options: Sequence[str]) -> tuple[str, list[str]]:
    """The text of the preprocessor's file, and the options that are left for nvcc."""
    lines, others = [], []
    for option in options:
        if flag := next(filter(option.startswith, FOR_THE_PREPROCESSOR), None):
            escaped = re.sub(r"""[\s'"\\]""", r"\\\g<0>", option.removeprefix(flag))
            lines.append(f"{FOR_THE_PREPROCESSOR[flag]}{escaped}\n")
        elif found := MEANS_SOMETHING_TO_A_SHELL.search(option):
            raise _programs.refusal(
                f"nvcc would hand the {found[0]!r} in the option {option!r} to a shell. Only -D, "
                "-U, -I, -isystem and -include can hold any text; leave it out of the others."
            )
        else:
            others.append(option)
    return "".join(lines), others


@contextlib.contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
