"""A user's kernel, ready to call."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from gpunum import _core
from gpunum._module import parameters, tune
from gpunum._module.code import Functions, asks_for_cpu, chosen_gpu

if TYPE_CHECKING:
    from collections.abc import Sequence

    from gpunum._core import Extents, SharedBytes
    from gpunum._module.code import Code
    from gpunum._module.parameters import Parameters
    from gpunum._types import Device


class Kernel:
    """Get one from `Module.kernel`, and call it with the kernel's own arguments."""

    def __init__(
        self, code: Code, name: str, mangled: str, known: Parameters | None, block_size: int = 0
    ) -> None:
        self.name = name
        self._functions = Functions(code, mangled)
        self._known = known
        self._block_size = block_size  # from tune
        self._checked: object = None
        self._prints = False

    def __reduce__(self) -> tuple[Any, ...]:
        code, mangled = self._functions.code, self._functions.mangled
        return Kernel, (code, self.name, mangled, self._known, self._block_size)

    def __repr__(self) -> str:
        return f"<kernel {self.name}({'...' if self.signature is None else self.signature})>"

    @property
    def signature(self) -> str | None:
        """The parameters, as in C; None if a binary does not hold their types."""
        return None if self._known is None else parameters.spell(self._known)

    @property
    def registers(self) -> int:
        """For each thread. This and the next three need a GPU."""
        return self._functions[chosen_gpu()].registers

    @property
    def shared_memory(self) -> int:
        """The bytes that the kernel declares for each block, without those of `shared=`."""
        return self._functions[chosen_gpu()].shared_memory

    @property
    def local_memory(self) -> int:
        """The bytes of each thread's stack and spilled registers."""
        return self._functions[chosen_gpu()].local_memory

    @property
    def max_threads(self) -> int:
        """The most that a block can have."""
        return self._functions[chosen_gpu()].max_threads

    def _check(self, device: Device | None) -> object:
        """The parameters for C. Only a GPU's driver can confirm their sizes."""
        if self._known is None and asks_for_cpu(device):
            self._functions.code.source_to_emulate()
        try:
            gpu = chosen_gpu(device)
        except _core.NoDeviceError:
            if self._known is None or (_core.list_gpus() and not asks_for_cpu(device)):
                raise
            return parameters.for_marshalling(self.name, self._known)
        sized = parameters.with_sizes(self.name, self._known, self._functions[gpu].parameter_sizes)
        image = self._functions.code.image(gpu)
        self._prints = image.compressed or b"vprintf" in image.data
        self._checked = parameters.for_marshalling(self.name, sized)
        return self._checked

    def __call__(
        self,
        *arguments: Any,
        threads: Extents | None = None,
        grid: Extents | None = None,
        block: Extents | None = None,
        shared: SharedBytes = 0,
        device: Device | None = None,
    ) -> None:
        """Run the kernel, and wait for it.

        NumPy arrays are uploaded in C order, and copied back unless their pointer is const.

        Args:
            threads: How many to start, in 1 to 3 dimensions. They are rounded up to whole blocks,
                so the kernel must check its bounds.
            grid: The blocks, instead of `threads`.
            block: The threads in a block. With `threads` it defaults to the best for occupancy.
            shared: Bytes of dynamic shared memory, or a function from a block's threads to them.
            device: "cpu" emulates the kernel, and checks its accesses and barriers.
        """
        checked = self._checked or self._check(device)
        if self._prints:
            sys.stdout.flush()  # so that what Python printed first comes first
        size = self._block_size
        try:
            _core.launch(
                checked, self._functions, arguments, threads, grid, block, shared, device, size
            )
        except _core.NoDeviceError as error:
            error.args = (f'{error} To emulate the kernel on the CPU, pass device="cpu".',)
            raise

    def tune(
        self,
        *arguments: Any,
        threads: Extents,
        shared: SharedBytes = 0,
        blocks: Sequence[int] = tune.BLOCK_SIZES,
        rtol: float = 0,
        device: Device | None = None,
    ) -> tune.Tuning:
        """Time each block size on copies of the arguments, and keep the fastest for `threads=`.

        A size is left out if its output is not that of the untuned launch.

        Args:
            blocks: The threads in a block to try.
            rtol: How far floats may differ, if the order of additions follows the blocks.
        """
        arguments = tuple(map(_core.adopt, arguments))
        resident = [each.device for each in arguments if isinstance(each, _core.DeviceStorage)]
        if asks_for_cpu(resident[0] if resident else device):
            raise ValueError(f"{self.name}: tuning times a GPU, so it cannot run on the CPU")
        gpu = chosen_gpu(resident[0] if resident else device)
        checked, functions = self._checked or self._check(device), self._functions

        def launch(values: tuple[Any, ...], count: Extents, size: int) -> int:
            return _core.launch(checked, functions, values, count, None, None, shared, device, size)

        launch(arguments, 0, 0)  # with no threads, this only checks
        sized = parameters.with_sizes(self.name, self._known, functions[gpu].parameter_sizes)
        trial = tune.Trial(launch, sized, arguments, threads, functions.code.variables(gpu))
        tuning = tune.compare(trial, blocks, rtol)
        self._block_size = tuning.best
        return tuning
