"""A script, or a notebook's cell, is a fused function with no arguments."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gpunum._convert.syntax import convert_module
from gpunum._core import C, Trace, hooks
from gpunum._session.session import conclude, perform, show_progress, watch
from gpunum._trace.kinds import CALL

if TYPE_CHECKING:
    import ast
    from types import CodeType


class Statements:
    def __init__(self, tree: ast.Module, original: CodeType, names: dict[str, Any]) -> None:
        self._code = convert_module(tree, original, names)

    def run(self, name: str, names: dict[str, Any], own: Any = None) -> None:
        """With those globals; and locals, if they are others."""
        trace = Trace(name, CALL)

        def record() -> None:
            hooks.begin(trace, (), {})
            if not trace.small_steps:
                trace.place(None)
            # A device that was named is for the large steps, and a report must not change the run.
            trace.small_steps = C.GNTR_EXACT_SMALL_STEPS
            trace.may_write = trace.is_script = True
            watch(trace)
            for each in (names, own) if type(own) is dict else (names,):
                trace.note_names(each, self._code.co_names)
            exec(self._code, names, own)

        show_progress(trace)
        perform(trace, record, conclude)
