"""A user's CUDA source, with its headers, as it was when it was loaded."""

from __future__ import annotations

import codecs
import functools
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gpunum import _core
from gpunum._module import nvcc
from gpunum._module.compiler_options import INCLUDE_PATH, PRE_INCLUDE, spelled_alike, values_of
from gpunum._version import __version__

if TYPE_CHECKING:
    from collections.abc import Sequence

SUPPORT = Path(__file__).parents[1] / "_kernels" / "user"
INCLUDE = re.compile(r'^([ \t]*#[ \t]*include[ \t]*)(?:"([^"\n]+)"|<([^>\n]+)>)', re.MULTILINE)
# With these, only the compiler can tell which files are read.
COMPUTED_INCLUDE = re.compile(r"^[ \t]*#[ \t]*include[ \t]+\w|__has_include", re.MULTILINE)
COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
KERNEL = r"__global__[\w\s]*?\b(\w+)\s*\("
DIAGNOSTIC = re.compile(r"^(?=\S.*?\b(?:error|warning|remark)\b[ #\w-]*:)", re.MULTILINE)
ERROR = re.compile(r".*?\berror\b[ #\w-]*:")
ERRORS_SHOWN = 5
NVCC_ADVICE = (
    " If it holds host code, such as main, or uses the toolkit's headers, it needs nvcc: "
    'pip install "gpunum[nvcc]".'
)
NVCC_TROUBLE = (
    "That is NVRTC's verdict. Host code and the toolkit's headers need nvcc, but it compiles "
    "nothing here. It needs g++, and options that it knows:"
)


def decode(title: str, data: bytes) -> str:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return _cleaned(title, data.decode("utf-16" if wide else "utf-8", errors="replace"))


def _cleaned(title: str, text: str) -> str:
    if "\0" in text:
        raise ValueError(f"{title} holds a NUL character, so it is no text. Save it as UTF-8.")
    return re.sub(r"\r\n?", "\n", printable(text).removeprefix("\ufeff"))


def printable(text: str) -> str:
    """Without the surrogates that stand for a file name's stray bytes."""
    return text.encode(errors="replace").decode()


def _titled(title: str, text: str) -> str:
    """So that the compiler's log has the user's file name and line numbers."""
    escaped = re.sub(r'["\\\x00-\x1f]', lambda found: f"\\{ord(found[0]):03o}", printable(title))
    return f'#line 1 "{escaped}"\n{text}\n'


@functools.cache
def toolkit_folders() -> tuple[Path, ...]:
    from cuda.pathfinder import find_nvidia_header_directory

    found = filter(None, map(find_nvidia_header_directory, ("cudart", "cccl", "nvcc")))
    return tuple(dict.fromkeys(map(Path, found)))


@functools.cache
def _system_options() -> tuple[str, ...]:
    """The toolkit's headers, then the stand-ins for the C library's."""
    folders = [*toolkit_folders(), SUPPORT / "libc"]
    # An upgrade changes this, and with it the cache's key.
    edition = "_".join(str(folder.stat().st_mtime_ns) for folder in folders)
    return (*(f"-I{folder}" for folder in folders), f"-DGPUNUM_HEADERS={__version__}_{edition}")


class _Headers:
    """Reads every header of the user's that a text includes, and renames it in the text."""

    def __init__(self, folders: list[Path]) -> None:
        self.folders = folders
        self.names: dict[Path, str] = {}
        self.texts: dict[str, str] = {}

    def gather(self, text: str, beside: Path) -> str:
        def renamed(directive: re.Match[str]) -> str:
            start, quoted, angled = directive.groups()
            for folder in [beside, *self.folders] if quoted else self.folders:
                path = folder / (quoted or angled)
                # The toolkit's own headers compute their includes, and are far too many.
                if path.is_file() and not (folder / "driver_types.h").exists():
                    return f'{start}"{self._name_of(path)}"'
            return directive[0]

        return INCLUDE.sub(renamed, text)

    def _name_of(self, path: Path) -> str:
        real = path.resolve()
        if real not in self.names:
            name = self.names[real] = f"gpunum_header_{len(self.names)}"
            text = decode(str(path), path.read_bytes())
            self.texts[name] = _titled(str(path), self.gather(text, path.parent))
        return self.names[real]


class Source(NamedTuple):
    """Later compilations, for a template or another GPU, must not see a header that has changed."""

    title: str
    text: str
    headers: dict[str, str]
    options: tuple[str, ...]
    reads_files: bool
    """It may include files that are not among the headers, so it is never cached."""
    needs_nvcc: bool = False

    @classmethod
    def of(cls, title: str, text: str, beside: Path, options: Sequence[str]) -> Source:
        text = _cleaned(title, text)
        options = tuple(spelled_alike(options))
        if not any(option.startswith(("-std", "--std")) for option in options):
            options += ("--std=c++17",)
        headers = _Headers(list(map(Path, values_of(INCLUDE_PATH, options))))
        renamed = headers.gather(text, beside)
        computed = any(map(COMPUTED_INCLUDE.search, [text, *headers.texts.values()]))
        if computed or values_of(PRE_INCLUDE, options):
            return cls(title, _titled(title, text), {}, (f"{INCLUDE_PATH}{beside}", *options), True)
        return cls(title, _titled(title, renamed), headers.texts, options, False)

    def with_its_compiler(self, architecture: int) -> tuple[Source, bytes]:
        """Compiles it for the first time. NVRTC is the faster, and nvcc takes more."""
        whole = self._replace(needs_nvcc=True)
        if nvcc.has_compiled(self, architecture):
            return whole, whole.compile(architecture, ())[0]
        try:
            return self, self.compile(architecture, ())[0]
        except _core.CompileError as error:
            if nvcc.path() is None:
                raise
            of_nvrtc = error
        try:
            return whole, whole.compile(architecture, ())[0]
        except _core.CompileError:
            trouble = nvcc.trouble_with(self.options, architecture)
            if trouble is None:
                raise
        # What stopped nvcc was not the source, so only NVRTC has said what is wrong with that.
        of_nvrtc.args = (f"{of_nvrtc}\n\n{NVCC_TROUBLE}\n{first_errors(trouble)}",)
        raise of_nvrtc

    def compile(self, architecture: int, expressions: Sequence[str]) -> tuple[bytes, list[str]]:
        """A cubin or PTX, and the expressions' mangled names."""
        compiler = nvcc.compile if self.needs_nvcc else _with_nvrtc
        try:
            result = compiler(self, architecture, expressions)
        except _core.CompileError as error:
            advice = "" if nvcc.path() else NVCC_ADVICE
            error.args = (f"{self.title} did not compile.{advice}\n{first_errors(error.log)}",)
            raise
        image, _, names = result.rpartition(b"\0")
        return image, names.decode().splitlines()

    def probe(self, architecture: int, function_type: str) -> tuple[str, list[int]] | None:
        """The type's parameter list, and the numbers of kernels/user/probe.cuh."""
        shortcut = () if self.needs_nvcc else ("--fdevice-syntax-only",)
        probing = self._replace(text=_probe_text() + self.text, options=self.options + shortcut)
        questions = [f"gn_probe<{function_type}>", f"gn_probe<gn_facts<{function_type}>::gn_list>"]
        try:
            _, (types, facts) = probing.compile(architecture, questions)
        except _core.CompileError:
            return None  # it cannot be named from outside
        listed = _core.demangle(types)[0].partition("(")[2].rpartition(")")[0]
        return listed, [int(number) for number in re.findall(r"Ly(\d+)E", facts)]

    def _bare_text(self) -> str:
        return _bare(*self.headers.values(), self.text)

    def declares(self, name: str) -> bool:
        """False for the toolkit's variables, and for those inside functions or templates."""
        return all(map(self.mentions, name.split("::")))

    # The next three read the text without the preprocessor, so they may miss what a macro makes.

    def mentions(self, word: str) -> bool:
        return self.reads_files or word in _words(self._bare_text())

    def declared_kernels(self) -> list[tuple[str, str]]:
        """Names and parameter lists."""
        return re.findall(KERNEL + r"([^;{]*)\)\s*\{", self._bare_text())

    def declared_templates(self) -> list[str]:
        return re.findall(r"\btemplate\s*<[^;{]*?" + KERNEL, self._bare_text())


# Each emulated launch asks for these again, once for each of the toolkit's variables.
@functools.lru_cache(8)
def _bare(*texts: str) -> str:
    """Without comments, strings, and attributes such as __launch_bounds__."""
    return re.sub(r"__\w+__\s*\([^()]*\)", " ", COMMENT_OR_STRING.sub(" ", "\n".join(texts)))


@functools.lru_cache(8)
def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[\w$]+", text))


def _for_nvrtc(option: str) -> bytes:
    """It drops the spaces at an option's end, which may belong to a folder's name."""
    return os.fsencode(option + "/" * (option.startswith(INCLUDE_PATH) and option[-1].isspace()))


def _with_nvrtc(source: Source, architecture: int, expressions: Sequence[str]) -> bytes:
    texts = [source.text, *source.headers.values()]
    needs_system = source.reads_files or any(map(INCLUDE.search, texts))
    options = source.options + (_system_options() if needs_system else ())
    return _core.compile(
        source.text,
        tuple(source.headers),
        tuple(source.headers.values()),
        tuple(map(_for_nvrtc, options)),
        tuple(expressions),
        architecture,
        source.reads_files,
    )


def first_errors(log: str) -> str:
    """Without the warnings before them, or the errors that most likely follow from them."""
    errors = list(filter(ERROR.match, DIAGNOSTIC.split(log))) or [log]
    rest = len(errors) - ERRORS_SHOWN
    more = f"\n\nThe exception's .log has {rest} more." if rest > 0 else ""
    return "".join(errors[:ERRORS_SHOWN]).rstrip() + more


@functools.cache
def _probe_text() -> str:
    return (SUPPORT / "probe.cuh").read_text()
