"""Steps that are handed to NumPy are never quiet: `explain` and `profile` list each with its line,
a slow one warns, and `strict=True` raises."""

from __future__ import annotations

import os
import sys
import sysconfig
import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from gpunum import _core
from gpunum._core import C
from gpunum._trace.kinds import EXPLAIN

if TYPE_CHECKING:
    from gpunum._core import Trace

MUCH = 1 << 20  # bytes that one line may copy from a GPU in a call, without a warning
LARGE = 2048  # elements, of an array whose steps are reported wherever they run

_LIBRARIES = (sysconfig.get_path("stdlib") + os.sep, "<frozen")
_SHOWN: dict[str, dict[Any, Any]] = {}  # each file's registry of warnings
_SLOW_LOOPS = {
    C.GNTR_ELEMENT_LOOP: ("a loop over single elements", "Write it with slices or whole arrays."),
    C.GNTR_CHANGING_SHAPES: (
        "a loop whose shapes change with every round",
        "Keep the shapes fixed, as a mask does.",
    ),
    C.GNTR_TINY_ARRAYS: (
        "a loop over tiny arrays",
        "Do many such problems at once, along a new axis.",
    ),
    C.GNTR_SMALL_SEGMENTS: (
        "a loop of brief steps on small arrays",
        "Do many such problems at once, along a new axis.",
    ),
    C.GNTR_RAISING_ERRSTATE: (
        "work under an np.errstate that raises or calls",
        "Test the results with np.isfinite instead.",
    ),
}


class PerformanceWarning(UserWarning):
    """A step of a fused function is right, but much slower than it could be."""

    __module__ = "gpunum"


class Line(NamedTuple):
    file: str
    number: int
    module: str

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


@dataclass
class Tally:
    times: int = 0
    fetched: int = 0


class Handovers(dict[tuple[str, str, Line], Tally]):
    """Those of one call, by the library, what was handed to it, and where."""

    def __init__(self) -> None:
        self.warned: set[Line] = set()


@lru_cache(maxsize=4096)
def _is_library(file: str) -> bool:
    return file.startswith(_LIBRARIES) or f"-packages{os.sep}" in file


def users_line() -> Line:
    """The innermost that is not gpunum's, nor an installed library's if there is such a one."""
    frame, outer = sys._getframe(1), None
    while _core.is_our_frame(frame) and (back := frame.f_back):
        frame = back
    while _is_library((outer or frame).f_code.co_filename) and (back := (outer or frame).f_back):
        outer = back
    frame = outer if outer and not _core.is_our_frame(outer) else frame
    module = frame.f_globals.get("__name__", "<unknown>")
    return Line(frame.f_code.co_filename, frame.f_lineno, module)


def _warn(trace: Trace, line: Line, text: str) -> None:
    if line not in trace.handovers.warned:
        trace.handovers.warned.add(line)
        warnings.warn_explicit(text, PerformanceWarning, *line, _SHOWN.setdefault(line.file, {}))


def check_not_strict(trace: Trace, what: str, why: str = "") -> None:
    if trace.is_strict:
        raise TypeError(
            f"{trace.name}: {what} at {users_line()} cannot be fused, and strict=True "
            f"forbids handing it to NumPy or CuPy. {why}".rstrip()
        )


def announce(
    trace: Trace, what: str, why: str = "", library: str = "NumPy", line: Line | None = None
) -> Tally:
    """Before a step is handed over."""
    check_not_strict(trace, what, why)
    if trace.handovers is None:
        trace.handovers = Handovers()
    tally: Tally = trace.handovers.setdefault((library, what, line or users_line()), Tally())
    tally.times += 1
    return tally


def record(trace: Trace, what: str, library: str, seconds: float, line: Line | None = None) -> None:
    if (recorder := _core.recorder.get(None)) is not None:
        device = "cpu" if library == "NumPy" else f"cuda:{trace.last_device}"
        reason = f"{trace.name} hands it to {library} at {line or users_line()}"
        recorder(what, device, seconds, 0, (0.0,) * 5, reason, 0, 0)


def account(
    trace: Trace,
    what: str,
    tally: Tally,
    fetched: int,
    seconds: float,
    advice: str = "",
    line: Line | None = None,
) -> None:
    """After a step of NumPy's."""
    tally.fetched += fetched
    record(trace, what, "NumPy", seconds, line)
    if fetched and tally.fetched >= MUCH:
        text = (
            f"{trace.name}: {what} cannot be fused, so its arrays are copied from the GPU for "
            f"NumPy. {advice}"
        )
        _warn(trace, line or users_line(), text)


def _holds_large(thing: Any, depth: int = 3) -> bool:
    if type(thing) in (tuple, list):
        return depth > 0 and any(_holds_large(each, depth - 1) for each in thing[:LARGE])
    is_array = hasattr(type(thing), "__array__") and not isinstance(thing, _core.Array)
    return is_array and isinstance(size := getattr(thing, "size", 0), int) and size >= LARGE


def _name_of(function: object) -> str:
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    module = str(getattr(function, "__module__", ""))
    if module == "_operator":
        return f"operator.{name}"
    is_numpys = module.partition(".")[0] == "numpy" and "." not in str(name)
    return f"np{module[5:]}.{name}" if is_numpys else str(name or type(function).__name__)


def note_other_code(
    trace: Trace, function: object, things: Any, took_array: bool, fetched: int, seconds: float
) -> None:
    """C calls this after code that is not converted; and before it too, under `strict`. The things
    are its arguments and its result."""
    if took_array or fetched or _holds_large(things):
        what = _name_of(function)
        if function is getattr:
            what = f"x.{(things[0] if type(things[0]) is tuple else things)[1]}"
        account(trace, what, announce(trace, what), fetched, seconds)


def note_on_gpu(trace: Trace, what: str, library: str, seconds: float | None) -> None:
    """After a step of CuPy's or cuFFT's. One that has only been recorded is timed when it runs."""
    if trace.mode == EXPLAIN:
        announce(trace, what, library=library)
    if seconds is not None:
        record(trace, what, library, seconds)


def note_slow_loop(trace: Trace, kind: int, has_gone_on: bool) -> None:
    """C calls this before it leaves a loop to NumPy, and once more if that goes on for long."""
    what, advice = _SLOW_LOOPS[kind]
    if has_gone_on:
        text = (
            f"{trace.name}: this is {what}. Python does most of its work, so it runs in plain "
            f"NumPy, and gains nothing from being fused. {advice}"
        )
        _warn(trace, users_line(), text)
    else:
        account(trace, what, announce(trace, what, advice), 0, 0.0)
