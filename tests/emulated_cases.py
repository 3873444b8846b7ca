"""Reads the small kernels of a file in cuda_files/, which cases.cuh describes."""

import functools
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import gpunum as gn

FOLDER = Path(__file__).with_name("cuda_files")
CASE = re.compile(
    r"^(BUG|CORRECT|ALLOWED)\((\w+), (\d+), (\d+)(?:, (.*))?\) \{$(?s:.*?)^\}", re.MULTILINE
)


@functools.cache
def _kernel(file):
    """One for all, since each kernel takes a compilation of its own."""
    names = [found[2] for found in CASE.finditer((FOLDER / file).read_text())]
    calls = "".join(f"if (case_ == {i}) {name}(x, in);\n" for i, name in enumerate(names))
    text = f'#include "{file}"\n__global__ void k(int case_, int* x, const int* in) {{\n{calls}}}'
    return gn.Module.from_source(text, [f"-I{FOLDER}"]).kernel("k")


class Case(NamedTuple):
    file: str
    number: int
    blocks: int
    threads: int
    answer: int | None
    lines: set[int]

    def run(self, device="cpu", cores=3):
        x, numbers = np.zeros(1024, np.int32), np.arange(1, 1025, dtype=np.int32)
        launch = {"grid": self.blocks, "block": self.threads, "shared": 512, "device": device}
        with gn.options(cpu_threads=cores):
            _kernel(self.file)(self.number, x, numbers, **launch)
        return x[0]

    def error(self, cores=3):
        with pytest.raises(gn.CudaError) as raised:
            self.run(cores=cores)
        return str(raised.value)

    def lines_in(self, error):
        return set(map(int, re.findall(rf"{self.file}:(\d+)", error)))


def cases(file, kind):
    text = (FOLDER / file).read_text()
    for number, found in enumerate(CASE.finditer(text)):
        if found[1] == kind:
            lines = enumerate(found[0].splitlines(), text.count("\n", 0, found.start()) + 1)
            marked = {line for line, code in lines if code.endswith("// here")}
            answer = found[5] and eval(found[5])
            case = Case(file, number, int(found[3]), int(found[4]), answer, marked)
            yield pytest.param(case, id=found[2])
