"""Times the programs under torch.compile, which unrolls every loop and so may never finish. Each
has a process of its own. All compile at once, and then they are timed one after another."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from program_peers import programs, with_torch
from program_runs import arguments_of, best_of, timed

import gpunum as gn

if TYPE_CHECKING:
    from collections.abc import Iterable

LIMIT = 60  # seconds to compile a program, and again to time it


def _start(name: str) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, __file__, name],
        env={**os.environ, "TORCHINDUCTOR_COMPILE_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
    )


def _stop(child: subprocess.Popen[str]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)


def _answer(child: subprocess.Popen[str], deadline: float) -> str:
    if select.select([child.stdout], [], [], max(deadline - time.monotonic(), 0))[0]:
        return child.stdout.readline().strip() or "a crash"
    _stop(child)
    return f"over {LIMIT} s"


def times(names: Iterable[str]) -> dict[str, float]:
    """Of those that finish with the right result. It prints what became of the others."""
    found = {}
    with ExitStack() as stack:
        children = {name: stack.enter_context(_start(name)) for name in names}
        for child in children.values():
            stack.callback(_stop, child)
        deadline = time.monotonic() + LIMIT
        answers = {name: _answer(child, deadline) for name, child in children.items()}
        for name, answer in answers.items():
            outcome = answer
            if answer == "compiled":
                print(file=children[name].stdin, flush=True)
                outcome = _answer(children[name], time.monotonic() + LIMIT)
            try:
                found[name] = float(outcome)
            except ValueError:
                print(f"- `{name}`, `torch.compile`: {outcome}")
    return found


def main(name: str) -> None:
    compiled = with_torch(name)
    timed(compiled, arguments_of(name), 1)
    print("compiled", flush=True)
    input()
    ours = timed(gn.fuse(programs.PROGRAMS[name][0]), arguments_of(name), 1)[1]
    seconds, agrees = best_of(name, [compiled], 2, ours)
    print(seconds if agrees else "another result", flush=True)


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except Exception as error:
        print(repr(error)[:200], flush=True)
        raise
