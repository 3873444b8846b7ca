"""The user's line, to which a step, a warning or a share of the time belongs."""

from __future__ import annotations

import os
import sys
import sysconfig
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from gpunum import _core

if TYPE_CHECKING:
    from types import FrameType, TracebackType

_LIBRARIES = (sysconfig.get_path("stdlib") + os.sep, "<frozen")


class Line(NamedTuple):
    file: str
    number: int
    module: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


@lru_cache(maxsize=4096)
def is_library(file: str) -> bool:
    is_generated = file == "<string>" and sys.argv[:1] != ["-c"]
    return is_generated or file.startswith(_LIBRARIES) or f"-packages{os.sep}" in file


def users_line(frame: FrameType | None = None) -> Line:
    """The innermost that is not gpunum's, nor an installed library's if there is such a one."""
    frame = inner = frame or sys._getframe(1)
    while _core.is_our_frame(frame) and frame.f_back:
        frame = inner = frame.f_back
    while frame and (is_library(frame.f_code.co_filename) or _core.is_our_frame(frame)):
        frame = frame.f_back
    frame = frame or inner
    module = frame.f_globals.get("__name__", "<unknown>")
    return Line(frame.f_code.co_filename, frame.f_lineno or 0, module)


def without_our_frames(traceback: TracebackType | None) -> TracebackType | None:
    """The same traceback, from which they have been unlinked."""
    kept = []
    while traceback:
        kept += [] if _core.is_our_frame(traceback.tb_frame) else [traceback]
        traceback = traceback.tb_next
    for each in reversed(kept):
        each.tb_next, traceback = traceback, each
    return traceback
