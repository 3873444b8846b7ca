"""How the other libraries run the programs of tests/programs.py, from and to NumPy arrays."""

from __future__ import annotations

import importlib
import os
import sys
import types
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Callable

sys.path.append(str(Path(__file__).parents[1] / "tests"))
programs = importlib.import_module("programs")


def with_cupy(name: str) -> Callable[..., Any]:
    """The same source, with CuPy's module for `np`."""
    import cupy

    function = programs.PROGRAMS[name][0]
    names = {**vars(programs), "np": cupy}
    if name == "antenna":  # its source is a number on the host
        names["np"] = types.SimpleNamespace(**{**vars(cupy), "sin": np.sin})
    same = types.FunctionType(function.__code__, names, None, function.__defaults__)

    def call(*arguments: Any) -> Any:
        placed = [cupy.asarray(x) if isinstance(x, np.ndarray) else x for x in arguments]
        if name == "asian_option":
            placed[0] = cupy.random.default_rng(0)
        results = same(*placed)
        return tuple(map(cupy.asnumpy, results if isinstance(results, tuple) else [results]))

    return call


def with_jax(name: str, platform: str) -> list[Callable[..., Any]]:
    """Each port of it."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax
    import jax_ports

    def call(port: Callable[..., Any], *arguments: Any) -> Any:
        with jax.default_device(jax.devices(platform)[0]):
            return tuple(map(np.asarray, port(*arguments)))

    return [partial(call, port) for port in jax_ports.PORTS[name]]


def with_torch(name: str) -> Callable[..., Any]:
    """The same source under torch.compile, which traces NumPy's functions. It makes the GPU this
    process's default, since version 2.11 cannot trace them under `torch.device`."""
    import torch

    torch.set_default_tensor_type(torch.cuda.FloatTensor)
    compiled = torch.compile(torch.compiler.wrap_numpy(programs.PROGRAMS[name][0]))

    def call(*arguments: Any) -> Any:
        placed = [torch.from_numpy(x).cuda() if isinstance(x, np.ndarray) else x for x in arguments]
        if name == "asian_option":
            placed[0] = np.random.default_rng(0)
        results = compiled(*placed)
        return tuple(
            torch.as_tensor(each).numpy(force=True)
            for each in (results if isinstance(results, tuple) else [results])
        )

    return call
