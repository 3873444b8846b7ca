"""Runs the compilers that are programs of their own, and caches what they make."""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path
from typing import IO, TYPE_CHECKING

from gpunum import _core, _toolkit

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence


def refusal(log: str) -> _core.CompileError:
    error = _core.CompileError(log)
    error.log = log
    return error


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """The children of a compiler that Ctrl-C has stopped may still write to it as it is removed.
    That failure must not take the place of the KeyboardInterrupt."""
    return tempfile.TemporaryDirectory(prefix="gpunum-", ignore_cleanup_errors=True)


def run(
    command: Sequence[str | Path],
    folder: Path,
    descriptors: Sequence[int] = (),
    output: IO[bytes] | None = None,
) -> str:
    """Returns its log, in which the files of `folder` have their short names.

    That has the standard output too, unless `output` takes it.
    """
    # What is preloaded is meant for Python, and nvcc crashes under a sanitizer's library.
    inherited = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    finished = subprocess.run(
        command,
        # Logs are read, so they must be in English.
        env=inherited | {"TMPDIR": str(folder), "LC_ALL": "C"},
        pass_fds=descriptors,
        stdin=subprocess.DEVNULL,
        stdout=output or subprocess.PIPE,
        stderr=subprocess.PIPE if output else subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    log = (finished.stderr if output else finished.stdout).replace(f"{folder}/", "")
    if finished.returncode:
        raise refusal(log)
    return log


def _entry(compiler: str, job: object) -> tuple[bytes, str] | None:
    if job is None or _toolkit.cache_problem():
        return None
    key = compiler, Path(compiler).stat().st_mtime_ns, job
    return os.fsencode(_toolkit.cache_folder()), ascii(key)


def look_up(compiler: str, job: object) -> bytes | None:
    entry = _entry(compiler, job)
    return _core.read_cache(*entry) if entry else None


def cached(compiler: str, job: object, build: Callable[[Path], bytes]) -> bytes:
    """`build` gets an empty folder. `job` names all that it depends on; None is never cached."""
    if found := look_up(compiler, job):
        return found
    with scratch_folder() as folder:
        result = build(Path(folder))
    if entry := _entry(compiler, job):
        _core.write_cache(*entry, result)
    return result
