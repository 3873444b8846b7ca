"""Runs a script with no edit, in a process of its own, and again in plain Python."""

from __future__ import annotations

import subprocess
import sys
import time
from pathlib import Path

from gpunum._table import format_seconds, format_table

SCRIPT = Path(__file__).with_name("ripples.py")
COMMANDS = {"python": [], "python -m gpunum run": ["-m", "gpunum", "run"]}


def compare(small: bool) -> bool:
    """Prints the times, and returns whether both runs printed the same."""
    arguments = ["100", "20"] if small else ["1200", "400"]
    rows, outputs = [["command", "time", "output"]], set()
    for name, words in COMMANDS.items():
        started = time.perf_counter()
        # With -P, the script's neighbours do not hide modules of the same names.
        command = [sys.executable, "-P", *words, str(SCRIPT), *arguments]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        seconds = format_seconds(time.perf_counter() - started)
        rows.append([" ".join([name, SCRIPT.name, *arguments]), seconds, output.strip()])
        outputs.add(output)
    print(f"\nA script with a stencil and a loop over elements, from start to exit:\n{SCRIPT}\n")
    print(format_table(rows, "<><"))
    return len(outputs) == 1
