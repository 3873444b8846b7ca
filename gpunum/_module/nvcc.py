"""Compiles what NVRTC refuses, such as a file with its `main`. Only the device code is built."""

from __future__ import annotations

import functools
import re
from typing import TYPE_CHECKING

from cuda.pathfinder import find_nvidia_binary_utility

from gpunum._module import programs

if TYPE_CHECKING:
    from collections.abc import Sequence
    from pathlib import Path

    from gpunum._module.source import Source

# The PTX spells out the address in each of these variables, which gives a kernel's mangled name.
NAMING = "__device__ auto *__gn_name_{number} = &{expression};\n"
NAMED = re.compile(r"\b__gn_name_(\d+) = ([\w$]+);")
# The names in an anonymous namespace hold a hash of this path, so it is always the same.
STABLE_PATH = ("-Xcudafe", "--orig_src_path_name=/source.cu")


def path() -> str | None:
    return find_nvidia_binary_utility("nvcc")


def _job(source: Source, architecture: int, expressions: Sequence[str]) -> object:
    job = source.text, source.headers, source.options, architecture, tuple(expressions)
    return None if source.reads_files else job


def has_compiled(source: Source, architecture: int) -> bool:
    compiler = path()
    return bool(compiler and programs.look_up(compiler, _job(source, architecture, ())))


def compile(source: Source, architecture: int, expressions: Sequence[str]) -> bytes:
    """As `_core.compile` gives them: a cubin, a NUL, and a line for each expression's name."""
    compiler = path()
    if compiler is None:
        raise programs.refusal('It needs nvcc, which `pip install "gpunum[nvcc]"` installs.')
    build = functools.partial(_build, compiler, source, architecture, expressions)
    return programs.cached(compiler, _job(source, architecture, expressions), build)


def _build(
    compiler: str, source: Source, architecture: int, expressions: Sequence[str], folder: Path
) -> bytes:
    naming = "".join(NAMING.format(number=i, expression=each) for i, each in enumerate(expressions))
    for name, text in {**source.headers, "source.cu": source.text + naming}.items():
        (folder / name).write_text(text, encoding="utf-8")
    command = [compiler, "-cubin", f"-arch=sm_{architecture}", *STABLE_PATH, *source.options]
    command += [
        "--keep",
        f"--keep-dir={folder}",
        f"-o={folder}/source.cubin",
        f"{folder}/source.cu",
    ]
    programs.run(command, folder)
    found = dict(NAMED.findall((folder / "source.ptx").read_text(errors="replace")))
    if len(found) != len(expressions):
        raise programs.refusal(f"{expressions[-1]} is no kernel.")
    names = "".join(f"{found[str(number)]}\n" for number in range(len(expressions)))
    return (folder / "source.cubin").read_bytes() + b"\0" + names.encode()
