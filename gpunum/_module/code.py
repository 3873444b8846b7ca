"""A module's compiled code, and its copy on each GPU that has used it."""

from __future__ import annotations

import re
import threading
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum import _core, _devices, _options
from gpunum._module import emulate
from gpunum._module.source import Source, printable
from gpunum._weak import WeakNotes

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import NDArray

    from gpunum._array.device_array import DeviceArray
    from gpunum._types import Device

ARCHITECTURE_WITHOUT_GPU = 90


def readable(mangled: str) -> str:
    """nvcc puts what is private to a file in a namespace of its own."""
    return re.sub(r"(\(anonymous namespace\)|\b_INTERNAL_\w+)::", "", _core.demangle(mangled)[0])


def asks_for_cpu(device: Device | None) -> bool:
    code = _options.in_force("device") if device is None else _core.device_code(device)
    return bool(code == _core.device_code("cpu"))


def chosen_gpu(device: Device | None = None) -> int:
    """The GPU that `device` or the option names, or else the first usable one."""
    code = _options.in_force("device") if device is None else _core.device_code(device)
    return int(_core.require_device(f"cuda:{code}" if code >= 0 else "cuda").partition(":")[2])


def gpu_if_any() -> int | None:
    if asks_for_cpu(None):
        return None
    try:
        return chosen_gpu()
    except _core.NoDeviceError:
        return None


def architecture_of(gpu: int | None) -> int:
    if gpu is None:
        return ARCHITECTURE_WITHOUT_GPU
    major, minor = _devices.all_gpus()[gpu].compute_capability
    return 10 * major + minor


class Image(NamedTuple):
    """A cubin, a fatbin or PTX that is safe to give to the driver. Names are mangled."""

    data: bytes
    kernels: set[str]
    variables: set[str]
    architectures: set[int]
    compressed: bool

    @classmethod
    def of(cls, title: str, data: bytes) -> Image:
        try:
            (kernels, variables, architectures), compressed = _core.read_image(data)
        except ValueError as error:
            raise ValueError(f"{title} {error}") from None
        # The others are the compiler's own, such as the text of a printf.
        variables = {name for name in variables if not name.startswith(("$", "__"))}
        return cls(data, kernels, variables, architectures, compressed)


class Function(NamedTuple):
    handle: object
    parameter_sizes: list[int]
    registers: int
    shared_memory: int
    local_memory: int
    max_threads: int


class Functions(dict[int, Function]):
    """One kernel, by the index of the GPU. A launch reads it without running any Python."""

    def __init__(self, code: Code, mangled: str) -> None:
        self.code = code
        self.mangled = mangled
        code.functions[self] = None

    def __missing__(self, gpu: int) -> Function:
        with self.code.lock:
            self[gpu] = Function(*_core.find_function(self.code.on(gpu), self.mangled))
            return self[gpu]

    def emulate(self, geometry: emulate.Geometry, arguments: Sequence[emulate.Argument]) -> None:
        self.code.emulate(self.mangled, geometry, arguments)


class Code:
    """It is compiled and loaded for a GPU when that first needs it."""

    def __init__(
        self,
        title: str,
        content: Source | Image,
        instances: dict[str, str],
        written: dict[str, NDArray[np.uint8]],
    ) -> None:
        self.title = printable(title)
        self.content = content
        # The templates that were asked for, and their mangled names.
        self.instances = instances
        # What the user last wrote to each variable, which every later load gets too.
        self.written = written
        self.lock = threading.RLock()
        self.functions: WeakNotes[Functions, None] = WeakNotes()
        self._images: dict[int, Image] = {}
        self._modules: dict[int, object] = {}
        self._replaced: list[object] = []  # a variable may still point into one
        self._programs: dict[str, emulate.Program] = {}
        self._changed_on_cpu: dict[str, NDArray[np.uint8]] = {}  # by emulated kernels
        self.was_emulated = False

    @classmethod
    def compiled_for(cls, gpu: int | None, title: str, content: Source | Image) -> Code:
        code = cls(title, content, {}, {})
        if isinstance(content, Source):
            architecture = architecture_of(gpu)
            code.content, data = content.with_its_compiler(architecture)
            code._images[architecture] = Image.of(code.title, data)
        return code

    def __reduce__(self) -> tuple[Any, ...]:
        return Code, (self.title, self.content, dict(self.instances), dict(self.written))

    def image(self, gpu: int | None) -> Image:
        if isinstance(self.content, Image):
            return self.content
        architecture = architecture_of(gpu)
        with self.lock:
            if architecture not in self._images:
                data, _ = self.content.compile(architecture, list(self.instances))
                self._images[architecture] = Image.of(self.title, data)
            return self._images[architecture]

    def _load(self, gpu: int) -> object:
        image = self.image(gpu)
        architectures = " and ".join(f"sm_{each}" for each in sorted(image.architectures))
        return _core.load_image(image.data, gpu, self.title, architectures)

    def on(self, gpu: int) -> object:
        with self.lock:
            if gpu not in self._modules:
                module = self._load(gpu)
                for name, data in self.written.items():
                    _core.copy_into(_core.find_variable(module, name), data)
                self._modules[gpu] = module
            return self._modules[gpu]

    def kernels(self) -> set[str]:
        gpu = gpu_if_any()
        image = self.image(gpu)
        if image.compressed and (gpu is not None or not image.kernels):
            return _core.list_kernels(self.on(chosen_gpu()))
        return image.kernels

    def variables(self, gpu: int) -> dict[str, DeviceArray]:
        """The bytes of each."""
        return _variables_of(self.on(gpu), self.image(gpu).variables | set(self.written))

    def write(self, name: str, data: NDArray[np.uint8]) -> None:
        with self.lock:
            for module in self._modules.values():
                _core.copy_into(_core.find_variable(module, name), data)
            self.written[name] = data
            self._changed_on_cpu.pop(name, None)

    def emulate(
        self, mangled: str, geometry: emulate.Geometry, arguments: Sequence[emulate.Argument]
    ) -> dict[str, emulate.Variable]:
        """Runs a kernel on the CPU, or none if it has no name. Returns the variables after it."""
        source = self.source_to_emulate()
        with self.lock:
            image = next(iter(self._images.values()), None) or self.image(None)
            names = sorted(each for each in image.variables if source.declares(readable(each)))
            if mangled not in self._programs:
                kernel = self._expression(mangled, image) if mangled else "__threadfence"
                self._programs[mangled] = emulate.Program(
                    source, kernel, list(map(readable, names))
                )
            before = list(map((self.written | self._changed_on_cpu).get, names))
            title = readable(mangled) if mangled else self.title
            results = self._programs[mangled].run(title, geometry, arguments, before)
            # One that the host's compiler refused has no bytes.
            after = {
                name: each for name, each in zip(names, results, strict=True) if each.data.size
            }
            self._changed_on_cpu |= {
                name: each.data for name, each in after.items() if each.changed
            }
            self.was_emulated |= bool(mangled)
            return after

    def source_to_emulate(self) -> Source:
        if isinstance(self.content, Source):
            return self.content
        raise ValueError(
            f'{self.title} is compiled already, and device="cpu" needs its source. Load that.'
        )

    def _expression(self, mangled: str, image: Image) -> str:
        name = {value: key for key, value in self.instances.items()}.get(mangled, readable(mangled))
        is_overloaded = sum(readable(each) == name for each in image.kernels) > 1
        return f"(void (*)({_core.demangle(mangled)[1]})){name}" if is_overloaded else name

    def instantiate(self, source: Source, template: str) -> str:
        """Builds the module again with one more kernel, so that all share its variables."""
        with self.lock:
            if template not in self.instances:
                architecture = architecture_of(gpu_if_any())
                data, names = source.compile(architecture, [*self.instances, template])
                before = {gpu: self.variables(gpu) for gpu in self._modules}
                self.instances[template] = names[-1]
                self._images = {architecture: Image.of(self.title, data)}
                replaced, self._modules = self._modules, {}
                for functions in self.functions.things():
                    functions.clear()
                for gpu, variables in before.items():
                    if variables:
                        self._replaced.append(replaced[gpu])
                        self._carry_over(gpu, variables)
            return self.instances[template]

    def _carry_over(self, gpu: int, old: dict[str, DeviceArray]) -> None:
        # A variable that starts as an address differs between two loads, and must keep its own.
        first, second = (_variables_of(self._load(gpu), set(old)) for _ in range(2))
        for name, new in _variables_of(self.on(gpu), set(old)).items():
            if np.array_equal(_core.to_host(first[name]), _core.to_host(second[name])):
                _core.copy_into(new, _core.to_host(old[name]))


def _variables_of(module: object, names: set[str]) -> dict[str, DeviceArray]:
    found = {name: _core.find_variable(module, name) for name in names}
    return {name: variable for name, variable in found.items() if variable is not None}
