"""The C parsers on damaged input. `make test-sanitized` runs this under ASan, which is its point.

FUZZ_ROUNDS makes it longer.
"""

import os
import random

import pytest
from user_kernels import SOURCE, nvcc

from gpunum import _core

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "3000"))
EXTREMES = [b"\0", b"\xff", b"\xff" * 8, b"\0" * 8, b"\xff\xff\xff\x7f", b"\x40", b"/*", b'"', b"{"]
WORDS = ["const", "unsigned", "long", "float", "x", "float4", "std::", "struct", "void", "::"]
WORDS += ["(*)", *"**,,()<>[]é"]


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 4)):
        # The headers and tables are at the two ends.
        reach = min(rng.choice([64, 256, 4096, len(data)]), len(data))
        at = rng.choice([rng.randrange(reach), len(data) - 1 - rng.randrange(reach)])
        patch = rng.choice([*EXTREMES, rng.randbytes(2)])
        data[at : at + len(patch)] = patch
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.2 else data)


@pytest.mark.parametrize("form", ["ptx", "cubin", "fatbin"])
def test_images(tmp_path, form):
    image, rng = nvcc(tmp_path, form, SOURCE).read_bytes(), random.Random(form)
    (kernels, variables, _), _ = _core.read_image(image)
    assert {"scale", "_Z5twicePi"} <= kernels
    assert {"weights", "launches"} <= variables
    refused = 0
    for _ in range(ROUNDS):
        try:
            _core.read_image(mutated(image, rng))
        except ValueError:
            refused += 1
    assert 0 < refused < ROUNDS


def test_mangled_names():
    rng = random.Random(0)
    names = ["_Z4fillIdLi3EEvPT_S0_", "_ZN7physics4stepEPd", "_Z1kPA4_KfPFviE8Particle"]
    assert _core.demangle(names[0]) == ("fill<double, 3>", "double*, double")
    for _ in range(ROUNDS):
        letters = list(rng.choice(names))
        for _ in range(rng.randint(1, 3)):
            letters[rng.randrange(2, len(letters))] = rng.choice(["", *"".join(names)])
        name, parameters = _core.demangle("".join(letters))
        assert name
        assert _core.parse_signature(parameters or "")


def test_signatures():
    rng = random.Random(0)
    for _ in range(ROUNDS):
        text = "".join(rng.choice(WORDS) + rng.choice(["", " "]) for _ in range(rng.randrange(9)))
        declarations = _core.parse_signature(text)
        assert 1 <= len(declarations) <= text.count(",") + 1
        assert all(name in whole and whole in text for whole, name, *_ in declarations)
