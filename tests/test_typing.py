"""What a user's type checker sees. Each ignored error must be there, or --strict complains."""

from pathlib import Path

import pytest

PROGRAM = """
from typing import Any, assert_type
import numpy as np
from numpy.typing import NDArray
import gpunum as gn

Array = NDArray[np.float64]

@gn.fuse
def scaled(x: Array, by: float = 2) -> tuple[Array, int]:
    return x * by, 1

class Solver:
    @gn.fuse(strict=True)
    def step(self, x: Array) -> Array:
        return x

x = np.ones(3)
d = gn.to_device(x, device="cuda:1")
assert_type(scaled(x, by=3), tuple[Array, int])
assert_type(scaled(x, device=d.device), tuple[Array, int])
assert_type(Solver().step(x), Array)
assert_type(gn.sum(x), np.number[Any])
assert_type(gn.argmax(d), np.intp)
assert_type(gn.mean(x, 0, keepdims=True), NDArray[Any])
assert_type(gn.var(d * 2, axis=0), gn.DeviceArray)
assert_type(gn.polyval([1, 2], d), gn.DeviceArray)
assert_type(gn.matvec(x, x, dtype="f4"), NDArray[Any])
scaled(d)
gn.polyval([1, 2], x=x)
scaled(x, bye=3)  # type: ignore[call-overload]
scaled(x, device="gpu")  # type: ignore[call-overload]
Solver().step()  # type: ignore[call-overload]
gn.sum(x, axes=0)  # type: ignore[call-overload]
gn.zeros(3, device="gpu")  # type: ignore[arg-type]
gn.integrate(np.exp, 0, 1, method="romberg")  # type: ignore[arg-type]
"""


@pytest.mark.slow
def test_signatures_and_results(monkeypatch, tmp_path):
    mypy = pytest.importorskip("mypy.api")
    monkeypatch.chdir(Path(__file__).parents[1])
    (tmp_path / "mypy.ini").write_text("[mypy]\nfollow_imports = silent\nstrict = True")
    (tmp_path / "user.py").write_text(PROGRAM)
    options = ["--config-file", tmp_path / "mypy.ini", "--cache-dir", tmp_path]
    report, _, status = mypy.run(list(map(str, [*options, tmp_path / "user.py"])))
    assert status == 0, report
