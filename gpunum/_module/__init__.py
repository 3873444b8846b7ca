"""Users' own CUDA kernels."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from gpunum._module import lookup
from gpunum._module.code import Code, Image, gpu_if_any
from gpunum._module.kernel import Kernel
from gpunum._module.source import Source, decode, printable
from gpunum._module.symbol import Symbol

if TYPE_CHECKING:
    import os
    from collections.abc import Iterable

    from numpy.typing import DTypeLike


class Module:
    """Compiled CUDA code. Making one, and reading its kernels' signatures, needs no GPU.

    >>> module = gn.Module.from_source('''
    ...     __global__ void scale(float* x, float factor, int n) {
    ...         int i = blockIdx.x * blockDim.x + threadIdx.x;
    ...         if (i < n) x[i] *= factor;
    ...     }''')
    >>> module.kernel("scale")
    <kernel scale(float* x, float factor, int n)>
    """

    __module__ = "gpunum"
    _code: Code

    def __init__(self, *arguments: object) -> None:
        raise TypeError("make a module with gn.Module.from_source(text) or gn.Module.load(path)")

    @classmethod
    def _of(cls, title: str, content: Source | Image) -> Module:
        module = cls.__new__(cls)
        # So that what is wrong with the code is raised here, and not by some later launch.
        gpu = gpu_if_any()
        module._code = Code.compiled_for(gpu, title, content)
        if gpu is not None:
            module._code.on(gpu)
        return module

    @classmethod
    def from_source(cls, text: str, options: Iterable[str] = ()) -> Module:
        """Compile CUDA C++. `#include "name"` looks in the current folder, then in those of -I.

        Args:
            options: The compiler's, such as "-DTILE=16", "-I/some/folder" or "--use_fast_math".
        """
        if not isinstance(text, str):
            raise TypeError(f"the source is a string, not {text!r:.80}; Module.load reads a file")
        return cls._of("<source>", Source.of("<source>", text, Path.cwd(), _checked(options)))

    @classmethod
    def load(cls, path: str | os.PathLike[str], options: Iterable[str] = ()) -> Module:
        """Read a .cu, .cuh, .ptx, .cubin or .fatbin file. Only source takes `options`."""
        file, options = Path(path), _checked(options)
        title, suffix = str(file), file.suffix.lower()
        if suffix not in (".cu", ".cuh", ".ptx", ".cubin", ".fatbin"):
            raise ValueError(
                f"{title!r:.200} is no .cu, .cuh, .ptx, .cubin or .fatbin file. Rename it, or "
                "pass source text to Module.from_source."
            )
        data = file.read_bytes()
        if suffix in (".cu", ".cuh"):
            text = decode(title, data)
            if not text.strip():
                raise ValueError(f"{printable(title)} is empty. Has it been saved?")
            return cls._of(title, Source.of(title, text, file.absolute().parent, options))
        if options:
            raise ValueError(f"{title} is compiled already, so it takes no options")
        if suffix == ".ptx":
            data = decode(title, data.rstrip(b"\0") if data.isascii() else data).encode()
        return cls._of(title, Image.of(title, data))

    def __repr__(self) -> str:
        return f"<module {self._code.title}>"

    @property
    def kernels(self) -> list[str]:
        """Their names. A template is listed as "name<...>"."""
        return lookup.kernel_names(self._code)

    def kernel(self, name: str, signature: str | None = None) -> Kernel:
        """The kernel with this name, such as "scale", "physics::step" or "scale<float>".

        Args:
            signature: Its parameters, as in "const float*, float, int". This gives the types of
                an extern "C" kernel in a binary, or chooses among overloads.
        """
        kernel = Kernel(self._code, name, *lookup.find_kernel(self._code, name, signature))
        if gpu_if_any() is not None:
            kernel._check(None)
        return kernel

    def symbol(self, name: str, dtype: DTypeLike | None = None) -> Symbol:
        """A __constant__ or __device__ variable. `dtype` is for a struct, or one in a binary."""
        return Symbol(self._code, name, dtype)


def _checked(options: Iterable[str]) -> list[str]:
    listed = [options] if isinstance(options, str) else list(options)
    if isinstance(options, str) or not all(isinstance(option, str) for option in listed):
        raise TypeError(f'options is a list of strings, such as ["-DN=4"], not {options!r}')
    return listed
