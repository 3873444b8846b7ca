"""One of NPBench's kernels, run in one way. npbench.py starts this, and sends it commands."""

from __future__ import annotations

import importlib.util
import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np

WARM_UP_CALLS = 10  # as many as NPBench itself makes
WARM_UP_SECONDS = 1
TIMED_CALLS = 20
TIMED_SECONDS = 0.1
LONG_CALL = 0.3  # seconds. Another library then makes only one
# A change in the last bit of an input moves NumPy's own answer to these.
CHAOTIC = ("nbody", "durbin")


class Kernel:
    def __init__(self, root: Path, name: str, size: str) -> None:
        self.about = json.loads((root / "bench_info" / f"{name}.json").read_text())["benchmark"]
        self.folder = root / "npbench" / "benchmarks" / self.about["relative_path"]
        values = dict(self.about["parameters"][size])
        if init := self.about.get("init"):
            made = self.function("", init["func_name"])(*map(values.get, init["input_args"]))
            names = init["output_args"]
            values.update(zip(names, made if len(names) > 1 else [made], strict=True))
        self.arguments = [values[each] for each in self.about["input_args"]]

    def path(self, suffix: str) -> Path:
        return self.folder / f"{self.about['module_name']}{suffix}.py"

    def function(self, suffix: str, name: str | None = None):
        spec = importlib.util.spec_from_file_location(self.path(suffix).stem, self.path(suffix))
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return getattr(module, name or self.about["func_name"])

    def call(self, function, put=np.copy, wait=lambda result: result):
        """The seconds; and the results, with the arguments as the call left them."""
        given = [wait(put(x)) if isinstance(x, np.ndarray) else x for x in self.arguments]
        began = time.perf_counter()
        result = wait(function(*given))
        seconds = time.perf_counter() - began
        return seconds, (result if isinstance(result, tuple) else (result,), given)


def prepare(kernel: Kernel, way: str):
    """The arguments for `Kernel.call`, and what brings a result to the host."""
    if way == "NumPy":
        return [kernel.function("_numpy")], np.asarray
    if way == "JAX":
        import jax

        jax.config.update("jax_enable_x64", True)
        return [kernel.function("_jax"), jax.numpy.array, jax.block_until_ready], np.asarray
    if way == "CuPy":
        import cupy

        def wait(result):
            cupy.cuda.Device().synchronize()
            return result

        return [kernel.function("_cupy"), cupy.asarray, wait], cupy.asnumpy
    if way == "Numba":
        ports = (
            each for each in ("_numba_n", "_numba_np", "_numba_o") if kernel.path(each).exists()
        )
        return [kernel.function(next(ports))], np.asarray
    import gpunum as gn

    fused = gn.fuse(kernel.function("_numpy"), device="cpu" if way == "On the CPU" else None)
    return [fused, gn.to_device if way == "Data on the GPU" else np.copy], gn.to_host


def agree(ours, numpys, fetch) -> bool:
    return all(
        x is None or np.linalg.norm(np.ravel(fetch(y) - x)) <= 1e-4 * np.linalg.norm(np.ravel(x))
        for x, y in zip(numpys, ours, strict=False)
        if np.all(np.isfinite(x if x is not None else 0))
    )


def repeat(kernel: Kernel, how, calls: int, seconds: float) -> float:
    times = [kernel.call(*how)[0]]
    is_single = times[0] > LONG_CALL and not hasattr(how[0], "explain")
    while len(times) < calls and (sum(times) < seconds or (len(times) < 2 and not is_single)):
        times.append(kernel.call(*how)[0])
    return min(times)


def serve(root: str, name: str, size: str, way: str) -> None:
    warnings.simplefilter("ignore")
    kernel = Kernel(Path(root), name, size)
    how, fetch = prepare(kernel, way)

    def check() -> bool:
        results, arguments = kernel.call(*how)[1]
        expected = kernel.call(kernel.function("_numpy"))[1]
        return name in CHAOTIC or (
            agree(results, expected[0], fetch) and agree(arguments, expected[1], fetch)
        )

    def profile() -> str:
        import gpunum as gn

        with gn.profile() as calls:
            kernel.call(*how)
        return repr(calls)

    commands = {
        "start": lambda: True,
        "call": lambda: kernel.call(*how)[0],
        "warm": lambda: repeat(kernel, how, WARM_UP_CALLS, WARM_UP_SECONDS),
        "time": lambda: repeat(kernel, how, TIMED_CALLS, TIMED_SECONDS),
        "check": check,
        "profile": profile,
    }
    for line in sys.stdin:
        print(json.dumps(commands[line.strip()]()), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
