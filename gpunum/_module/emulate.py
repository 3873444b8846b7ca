"""Runs a user's kernel on the CPU, in kernels/emulation/runner/, on copies of its arguments."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import io
import math
import mmap
import os
import re
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum import _core
from gpunum._module import host_build, verdict
from gpunum._module.verdict import Finding, Outcome, Plan
from gpunum._options import in_force

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from numpy.typing import NDArray

    from gpunum._module.source import Source

    # These come from csrc/python/emulate.c.
    Geometry = tuple[Sequence[int], Sequence[int], int]  # the grid, the block and shared bytes
    Argument = bytes | tuple[NDArray[Any], bool] | tuple[memoryview, bool, int]

ALIGNMENT = 256  # as cudaMalloc's
GAP = 1 << 28  # between arrays, so that a stray access misses the others. It takes no memory
MFD_CLOEXEC = 1
CALLS = re.compile("\1(.*?)\2")  # as in runner/findings.h
NOTHING = (0, 0, 0), (1, 1, 1), 0


class Variable(NamedTuple):
    data: NDArray[np.uint8]
    changed: bool


class _Copy(NamedTuple):
    offset: int
    array: NDArray[Any]
    written: bool

    def within(self, memory: mmap.mmap) -> NDArray[Any]:
        dtype = self.array.dtype.newbyteorder("=")
        return np.ndarray(self.array.shape, dtype, memory, self.offset)


def _rounded(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _lay_out(arguments: Sequence[Argument], end: int) -> tuple[list[_Copy], int]:
    """A copy for each argument, from `end` on. Views of one DeviceArray overlap as they did."""
    copies: dict[int, _Copy] = {}
    resident: list[tuple[int, int, NDArray[Any], bool]] = []
    offsets: dict[int, int] = {}
    for number, each in enumerate(arguments):
        if isinstance(each, bytes):
            copies[number] = _Copy(_rounded(end), np.frombuffer(each, np.uint8), False)
            end = _rounded(end) + len(each)
        elif len(each) == 3:
            # No wider than the parts of a complex64, which are accessed one at a time.
            view = np.frombuffer(each[0], f"u{min(each[2], 4)}")
            resident.append((view.ctypes.data, number, view, each[1]))
        else:
            if id(each[0]) not in offsets:
                offsets[id(each[0])] = _rounded(end + GAP)
                end = offsets[id(each[0])] + each[0].nbytes + GAP
            copies[number] = _Copy(offsets[id(each[0])], each[0], each[1])
    shift = reached = 0
    for address, number, view, written in sorted(resident):
        if address >= reached:
            shift = _rounded(end + GAP - address)
        copies[number] = _Copy(address + shift, view, written)
        reached = max(reached, address + view.nbytes)
        end = reached + shift + GAP
    return [copies[number] for number in range(len(arguments))], end


@contextlib.contextmanager
def _file_in_memory(data: bytes) -> Iterator[int]:
    """Unlike the cache's folder, it can always be executed."""
    # A Python that was built against an old glibc, as conda's is, has no os.memfd_create.
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"gpunum", MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    with os.fdopen(descriptor, "r+b") as file:
        file.write(data)
        file.flush()
        yield file.fileno()


def _path(file: int) -> str:
    return f"/proc/self/fd/{file}"


def _stop(runner: subprocess.Popen[bytes]) -> None:
    """Its workers die with it. They are ours to reap if this is process 1, or a subreaper."""
    runner.kill()
    runner.wait()
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-runner.pid, 0)


def _grain(dtype: np.dtype[Any]) -> int:
    """A number of which every access to such elements is likely a multiple."""
    if dtype.fields:
        fields = dtype.fields.values()
        return math.gcd(dtype.itemsize, *(_grain(each[0].base) | each[1] for each in fields))
    return dtype.alignment


def _read_variable(results: io.BytesIO) -> tuple[NDArray[np.uint8], bool]:
    size, changed = struct.unpack("2q", results.read(16))
    return np.frombuffer(results.read(size), np.uint8), bool(changed)


def _start(runner: int, library: int, job: int, variables: bytes) -> tuple[bytes, list[Finding]]:
    # In a session of its own it gets no Ctrl-C, and is killed instead.
    with subprocess.Popen(
        ["gpunum", _path(library), _path(job)],
        executable=_path(runner),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pass_fds=(runner, library, job),
        env={},
        start_new_session=True,
    ) as process:
        try:
            printed, errors = process.communicate(variables)
        finally:
            _stop(process)
    trouble, *reports = errors.decode(errors="replace").split("\0")
    parts = (each.split(" ", 2) for each in reports)
    findings = [Finding(kind, int(suspect), text, library) for kind, suspect, text in parts]
    if process.returncode and (trouble or not findings):
        cause = trouble.removeprefix("gpunum").strip() or ": the emulator was killed"
        findings.append(Finding("fault", 0, cause, library))
    return printed, findings


class _Launch:
    """Each run of it starts from the same arguments and variables."""

    def __init__(
        self,
        geometry: Geometry,
        arguments: Sequence[Argument],
        variables: Sequence[NDArray[np.uint8] | None],
    ) -> None:
        grid, block, shared = geometry
        self._before_plan = [0, 0, *grid, *block, shared]
        self._after_plan = [len(variables), len(arguments)]
        words = len(self._before_plan) + len(Plan._fields) + 2 + 4 * len(arguments)
        self._copies, self._size = _lay_out(arguments, 8 * words)
        for argument, copy in zip(arguments, self._copies, strict=True):
            is_array = not isinstance(argument, bytes)
            self._after_plan += [is_array, copy.offset, copy.array.nbytes]
            self._after_plan.append(_grain(copy.array.dtype) * copy.written)
        self.written = [copy for copy in self._copies if copy.written]
        self._variables = [b"" if each is None else each.tobytes() for each in variables]

    def run(self, runner: int, library: int, plan: Plan) -> Outcome:
        header = [*self._before_plan, *plan, *self._after_plan]
        given = b"".join(struct.pack("q", len(each)) + each for each in self._variables)
        with _file_in_memory(struct.pack(f"{len(header)}q", *header)) as job:
            os.ftruncate(job, self._size)
            memory = mmap.mmap(job, self._size)
            for copy in self._copies:
                copy.within(memory)[...] = copy.array
            start = time.monotonic()
            printed, findings = _start(runner, library, job, given)
            seconds = time.monotonic() - start
            results = os.pread(job, os.fstat(job).st_size - self._size, self._size)
        stream = io.BytesIO(results)
        variables = [_read_variable(stream) for _ in self._variables if results]
        arrays = [copy.within(memory) for copy in self.written]
        return Outcome(findings, printed, arrays, variables, seconds)


class Program:
    """One kernel, or none, with the module's variables."""

    def __init__(self, source: Source, kernel: str, variables: Sequence[str]) -> None:
        self._library = functools.cache(
            functools.partial(host_build.library, source, kernel, variables)
        )
        with ThreadPoolExecutor(1) as pool:
            runner = pool.submit(host_build.runner)
            self._library(False)
            self._runner = runner.result()
        self._titles = {_title(text) for text in (source.text, *source.headers.values())}

    def run(
        self,
        name: str,
        geometry: Geometry,
        arguments: Sequence[Argument],
        variables: Sequence[NDArray[np.uint8] | None],
    ) -> list[Variable]:
        """A variable that is None has its initial value."""
        launch = _Launch(geometry, arguments, variables)
        workers = min(in_force("cpu_threads"), math.prod(geometry[0]))
        with contextlib.ExitStack() as files:
            runner = files.enter_context(_file_in_memory(self._runner))

            @functools.cache
            def library(has_steps: bool) -> int:
                return files.enter_context(_file_in_memory(self._library(has_steps)))

            outcome, bug = verdict.decide(
                lambda plan: launch.run(runner, library(plan.stepped != 0), plan), workers
            )
            sys.stdout.write(outcome.printed.decode(errors="replace"))
            if bug and bug.kind == "refused":
                raise host_build.refusal(name, bug.text)
            if bug:
                text = CALLS.sub(
                    lambda found: self._line_of(bug.library, found[1].split()), bug.text
                )
                raise _core.CudaError(f"{name}{text}".rstrip(","))
        for copy, result in zip(launch.written, outcome.arrays, strict=True):
            copy.array[...] = result
        return [Variable(*each) for each in outcome.variables]

    def _line_of(self, library: int, calls: Sequence[str]) -> str:
        """The innermost that is the user's."""
        lines = subprocess.run(
            ["addr2line", "--inlines", f"--exe={_path(library)}", *calls],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            pass_fds=(library,),
        ).stdout
        for path, line in re.findall(r"^(.*):([1-9]\d*)", lines, re.MULTILINE):
            if titles := [
                each for each in self._titles if f"/{path}".endswith("/" + each.lstrip("/"))
            ]:
                return f" at {max(titles, key=len)}:{line}"
        return ""


def _title(text: str) -> str:
    """From the #line directive at its start."""
    return re.sub(r"\\(\d{3})", lambda found: chr(int(found[1], 8)), text.split('"', 2)[1])
