"""One of NPBench's kernels, run in one way. npbench.py starts this, and sends it commands."""

from __future__ import annotations

import importlib.util
import json
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

# gpunum warms up for about so many seconds, going by its best call, and within so many calls.
WARM_UP_SECONDS, FEWEST_CALLS, MOST_CALLS, MOST_SMALLEST_CALLS = 2, 8, 40, 300
TIMED_SECONDS, TIMED_CALLS = 0.1, 20
LONG_CALL = 0.3  # seconds. Another library is then timed only once
# A change in the last bit of an input moves NumPy's own answer to these.
CHAOTIC = ("nbody", "durbin")
LARGE = 1 << 26  # bytes
TOLERANCE = 1e-4  # of a result's norm


class Way(NamedTuple):
    function: Callable[..., Any]
    put: Callable[[Any], Any] = np.copy
    wait: Callable[[Any], Any] = lambda result: result


class Run(NamedTuple):
    seconds: float
    arrays: list[Any]
    """The results, and the arguments as the call left them."""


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

    def function(self, suffix: str, name: str | None = None) -> Callable[..., Any]:
        spec = importlib.util.spec_from_file_location(self.path(suffix).stem, self.path(suffix))
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return getattr(module, name or self.about["func_name"])

    def run(self, way: Way, kept: dict[int, Any] | None = None) -> Run:
        """It gets new copies of the arrays, but for those that are kept."""
        given = list(self.arguments)
        for n, each in enumerate(given):
            if isinstance(each, np.ndarray):
                given[n] = kept[n] if kept and n in kept else way.wait(way.put(each))
        began = time.perf_counter()
        result = way.wait(way.function(*given))
        seconds = time.perf_counter() - began
        return Run(seconds, [*(result if isinstance(result, tuple) else [result]), *given])


def way_of(kernel: Kernel, name: str) -> Way:
    if name == "NumPy":
        return Way(kernel.function("_numpy"))
    if name == "JAX":
        import jax

        jax.config.update("jax_enable_x64", True)
        return Way(kernel.function("_jax"), jax.numpy.array, jax.block_until_ready)
    if name == "CuPy":
        import cupy

        def wait(result: Any) -> Any:
            cupy.cuda.Device().synchronize()
            return result

        return Way(kernel.function("_cupy"), cupy.asarray, wait)
    if name == "Numba":
        ports = (x for x in ("_numba_n", "_numba_np", "_numba_o") if kernel.path(x).exists())
        return Way(kernel.function(next(ports)))
    import gpunum as gn

    return Way(gn.fuse(kernel.function("_numpy")), np.copy if name == "gpunum" else gn.to_device)


def agrees_with_numpy(kernel: Kernel, way: Way) -> bool:
    import gpunum as gn

    pairs = zip(kernel.run(way_of(kernel, "NumPy")).arrays, kernel.run(way).arrays, strict=True)
    finite = (
        (np.nan_to_num(np.ravel(x), posinf=0, neginf=0) for x in (numpys, gn.to_host(ours)))
        for numpys, ours in pairs
        if numpys is not None
    )
    return all(np.linalg.norm(a - b) <= TOLERANCE * np.linalg.norm(a) for a, b in finite)


def serve(root: str, name: str, size: str, way_name: str) -> None:
    warnings.simplefilter("ignore")
    kernel = Kernel(Path(root), name, size)
    way, times = way_of(kernel, way_name), []
    # To copy a large array takes longer than most calls do, and these are only read.
    names = kernel.about["input_args"]
    written = names if name == "doitgen" else kernel.about["output_args"]  # which it leaves empty
    kept = {
        n: x if way.put is np.copy else way.put(x)
        for n, x in enumerate(kernel.arguments)
        if getattr(x, "nbytes", 0) > LARGE and names[n] not in written
    }

    def call() -> float:
        times.append(kernel.run(way, kept).seconds)
        return times[-1]

    def warm() -> None:
        most = MOST_SMALLEST_CALLS if size == "S" else MOST_CALLS
        while len(times) < FEWEST_CALLS or len(times) < min(most, WARM_UP_SECONDS / min(times)):
            call()

    def best() -> float:
        own = [call()]
        fewest = 1 if own[0] > LONG_CALL and not hasattr(way.function, "explain") else 2
        while len(own) < fewest or (len(own) < TIMED_CALLS and sum(own) < TIMED_SECONDS):
            own.append(call())
        return min(own)

    def profile() -> str:
        import gpunum as gn

        with gn.profile() as calls:
            kernel.run(way)
        return f"Each call's ms: {[round(each * 1e3, 1) for each in times]}\n{calls}"

    commands = {"start": lambda: True, "call": call, "warm": warm, "time": best, "profile": profile}
    commands["check"] = lambda: name in CHAOTIC or agrees_with_numpy(kernel, way)
    for line in sys.stdin:
        print(json.dumps(commands[line.strip()]()), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
