"""Compiles what NVRTC refuses, such as a file with its `main`. Only the device code is built."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from cuda.pathfinder import find_nvidia_binary_utility

from gpunum import _core, _toolkit

if TYPE_CHECKING:
    from collections.abc import Sequence

    from gpunum._module.source import Source

# The PTX spells out the address in each of these variables, which gives a kernel's mangled name.
NAMING = "__device__ auto *__gn_name_{number} = &{expression};\n"
NAMED = re.compile(r"\b__gn_name_(\d+) = ([\w$]+);")
# The names in an anonymous namespace hold a hash of this path, so it is always the same.
STABLE_PATH = ("-Xcudafe", "--orig_src_path_name=/source.cu")


def path() -> str | None:
    return find_nvidia_binary_utility("nvcc")


def _cache_entry(
    source: Source, architecture: int, expressions: Sequence[str]
) -> tuple[bytes, str] | None:
    """The folder and the key, unless this compilation is not cached."""
    compiler = path()
    if compiler is None or source.reads_files or _toolkit.cache_problem():
        return None
    edition = compiler, Path(compiler).stat().st_mtime_ns
    job = source.text, source.headers, source.options, architecture, tuple(expressions)
    return os.fsencode(_toolkit.cache_folder()), ascii((edition, job))


def has_compiled(source: Source, architecture: int) -> bool:
    entry = _cache_entry(source, architecture, ())
    return entry is not None and _core.read_cache(*entry) is not None


def compile(source: Source, architecture: int, expressions: Sequence[str]) -> bytes:
    """As `_core.compile` gives them: a cubin, a NUL, and a line for each expression's name."""
    entry = _cache_entry(source, architecture, expressions)
    if entry and (cached := _core.read_cache(*entry)):
        return cached
    with tempfile.TemporaryDirectory(prefix="gpunum-") as folder:
        result = _build(Path(folder), source, architecture, expressions)
    if entry:
        _core.write_cache(*entry, result)
    return result


def _build(folder: Path, source: Source, architecture: int, expressions: Sequence[str]) -> bytes:
    compiler = path()
    if compiler is None:
        raise _refusal('This source needs nvcc, which `pip install "gpunum[nvcc]"` installs.')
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
    run = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if run.returncode:
        raise _refusal(run.stdout.replace(f"{folder}/", ""))
    found = dict(NAMED.findall((folder / "source.ptx").read_text(errors="replace")))
    if len(found) != len(expressions):
        raise _refusal(f"{expressions[-1]} is no kernel.")
    names = "".join(f"{found[str(number)]}\n" for number in range(len(expressions)))
    return (folder / "source.cubin").read_bytes() + b"\0" + names.encode()


def _refusal(log: str) -> _core.CompileError:
    error = _core.CompileError(log)
    error.log = log
    return error
