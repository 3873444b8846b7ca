"""The four ways to run a call: on the CPU or a GPU, from host or resident arrays."""

import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import gpunum as gn


@dataclass(frozen=True)
class Place:
    device: str
    resident: bool

    def __str__(self):
        return f"{self.device}-{'resident' if self.resident else 'host'}"

    def put(self, array):
        return gn.to_device(array, device=self.device) if self.resident else array

    def call(self, function, *operands, **keywords):
        """Run `function` here, check the type of its result, and return that on the host."""
        device = None if self.resident else self.device
        result = function(*map(self.put, operands), device=device, **keywords)
        if isinstance(result, tuple):
            return tuple(map(self.fetch, result))
        return self.fetch(result)

    def fetch(self, result):
        if result.shape == ():
            assert isinstance(result, np.generic)
            return result
        assert type(result) is (gn.DeviceArray if self.resident else np.ndarray)
        return gn.to_host(result)


PLACES = [Place(device, resident) for device in ("cpu", "cuda") for resident in (False, True)]


def assert_identical(actual, expected, context=""):
    """Same dtype, shape and bits. NaNs may differ in sign and payload."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    native = expected.dtype.newbyteorder("=")
    assert actual.dtype in (native, expected.dtype), context  # a view of an argument has its order
    assert actual.shape == expected.shape, context
    np.testing.assert_array_equal(actual, expected, err_msg=str(context))
    if native.kind == "f":
        zeros = expected == 0
        assert np.array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros])), context


def run_python(*arguments, check=True, cwd=None, input=None, **environment):
    """Run a fresh interpreter that imports the gpunum under test, and these helpers."""
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("GPUNUM_")}
    path = [str(Path(gn.__file__).parents[1]), str(Path(__file__).parent)]
    finished = subprocess.run(
        [sys.executable, *["-P"] * (cwd is None), *arguments],
        cwd=cwd,
        input=input,
        env={**inherited, "PYTHONPATH": os.pathsep.join(path), **environment},
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert not check or finished.returncode == 0, finished.stdout + finished.stderr
    return finished


def run_script(script, **environment):
    """Run `script` with `np` and `gn` imported, and return what it printed."""
    source = "import numpy as np\nimport gpunum as gn\n" + textwrap.dedent(script)
    return run_python("-c", source, **environment).stdout.strip()


@contextmanager
def counting_runs(name):
    """A list that grows when a function of that name starts. Counting in the function itself would
    be an effect, which rules out a replay."""
    runs = []
    sys.setprofile(
        lambda f, event, _: event == "call" and f.f_code.co_name == name and runs.append(1)
    )
    try:
        yield runs
    finally:
        sys.setprofile(None)
