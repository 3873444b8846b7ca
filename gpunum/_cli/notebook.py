"""`%load_ext gpunum`: each later cell is a fused call. So is what %time and %timeit are given."""

from __future__ import annotations
import __future__

import ast
import inspect
import itertools
import linecache
import sys
from collections import OrderedDict
from typing import TYPE_CHECKING, Any

from gpunum import _core
from gpunum._convert.source import keep_definitions
from gpunum._lines import without_our_frames
from gpunum._profile import Report, recording_into
from gpunum._session.statements import Statements

if TYPE_CHECKING:
    from types import FrameType

MOST_CELLS = 256  # that wait for their turn, or for %timeit's next
_RESULT = ".result"  # a name that no program can have
_AWAITING = (ast.Await, ast.AsyncFor, ast.AsyncWith)
_CALL = "__import__('gpunum._cli.notebook', fromlist='.').run({})"
_numbers = itertools.count()
_cells: OrderedDict[int, ast.Module | Statements] = OrderedDict()


def _must_stay(node: ast.AST) -> bool:
    """A call cannot wait for a task, and IPython itself must see what changes its compiler."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        return False
    is_special = isinstance(node, (*_AWAITING, ast.Return)) or getattr(node, "is_async", False)
    is_future = getattr(node, "module", None) == "__future__"
    return is_special or is_future or any(map(_must_stay, ast.iter_child_nodes(node)))


def _as_call(body: list[ast.stmt]) -> ast.stmt:
    """It gives the value of a last expression, for IPython to show."""
    if isinstance(last := body[-1], ast.Expr):
        body[-1] = ast.copy_location(ast.Assign([ast.Name(_RESULT, ast.Store())], last.value), last)
    _cells[number := next(_numbers)] = ast.fix_missing_locations(ast.Module(body, []))
    if len(_cells) > MOST_CELLS:
        _cells.popitem(last=False)
    call = ast.parse(_CALL.format(number)).body[0]
    for node in ast.walk(call):
        ast.copy_location(node, body[0])
    return call


class _Fusing(ast.NodeTransformer):
    def __init__(self, shell: Any) -> None:
        self._shell = shell

    def visit_Module(self, node: ast.Module) -> ast.Module:
        shown = self._shell.ast_node_interactivity
        if shown == "last_expr_or_assign" and isinstance(
            last := (node.body or [ast.Pass()])[-1], ast.Assign | ast.AugAssign
        ):
            targets = last.targets if isinstance(last, ast.Assign) else [last.target]
            if len(targets) == 1 and isinstance(targets[0], ast.Name):
                node.body.append(
                    ast.copy_location(ast.Expr(ast.Name(targets[0].id, ast.Load())), last)
                )
        body: list[ast.stmt] = []
        waiting: list[ast.stmt] = []
        for each in node.body:
            stays = _must_stay(each)
            waiting += [] if stays else [each]
            if waiting and (
                stays or each is node.body[-1] or (shown == "all" and isinstance(each, ast.Expr))
            ):
                body.append(_as_call(waiting))
                waiting = []
            body += [each] if stays else []
        node.body = body
        return node


def _namespaces(frame: FrameType) -> tuple[dict[str, Any], Any]:
    """%timeit puts its statements in a function, whose variables are not the notebook's."""
    if frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        own = frame.f_locals
        if _RESULT not in own:
            own[_RESULT] = dict(frame.f_globals)
        return own[_RESULT], None
    return frame.f_globals, None if frame.f_locals is frame.f_globals else frame.f_locals


def run(number: int) -> Any:
    """Only the caller's frame knows the name of the cell's file."""
    frame = sys._getframe(1)
    names, own = _namespaces(frame)
    if isinstance(cell := _cells[number], ast.Module):
        file, flags = (
            frame.f_code.co_filename,
            frame.f_code.co_flags & __future__.annotations.compiler_flag,
        )
        original = compile(cell, file, "exec", flags, dont_inherit=True)
        if not linecache.getlines(file):
            keep_definitions(cell, file)
        cell = _cells[number] = Statements(cell, original, names)
    try:
        cell.run("this cell", names, own)
        return (names if own is None else own).get(_RESULT)
    finally:
        (names if own is None else own).pop(_RESULT, None)


def _trim_traceback() -> None:
    """The statement that stands for a cell would show as its first line."""
    first = each = sys.exc_info()[2]
    while each and (after := each.tb_next):
        if after.tb_next and after.tb_next.tb_frame.f_code is run.__code__:
            each.tb_next = after.tb_next
        each = each.tb_next
    if first and not _core.is_our_frame(first.tb_frame):
        without_our_frames(first)


def load(shell: Any) -> None:
    show = shell.showtraceback

    def show_trimmed(*arguments: Any, **keywords: Any) -> Any:
        _trim_traceback()
        return show(*arguments, **keywords)

    def report(line: str, cell: str) -> None:
        """Runs the cell, and then ranks its lines by time."""
        from IPython.display import display

        with recording_into(Report()) as found:
            outcome = shell.run_cell(cell)
        display(found)  # type: ignore[no-untyped-call]
        if not outcome.success:
            raise _Shown

    shell.ast_transformers.append(_Fusing(shell))
    shell.showtraceback = show_trimmed
    shell.register_magic_function(report, "cell", "gpunum.report")


class _Shown(Exception):
    """The cell has failed, and has shown why."""

    def _render_traceback_(self) -> list[str]:
        return []


def unload(shell: Any) -> None:
    shell.ast_transformers[:] = [x for x in shell.ast_transformers if not isinstance(x, _Fusing)]
    vars(shell).pop("showtraceback", None)
    shell.magics_manager.magics["cell"].pop("gpunum.report", None)
