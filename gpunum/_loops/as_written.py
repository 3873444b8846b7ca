"""The rest of a loop that cannot be compiled, as a function with no hooks, which is as quick as
the loop that the user wrote."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType, FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum._convert.source import Source, compiled
from gpunum._core import C, Site
from gpunum._loops.inlining import own_names

if TYPE_CHECKING:
    from gpunum._convert.loops import Loop
    from gpunum._core import Trace

# These look at the frame, or would mean something else in another.
_NAMES = {
    "locals",
    "vars",
    "dir",
    "eval",
    "exec",
    "super",
    "_getframe",
    "currentframe",
    "breakpoint",
}
_NODES = (
    ast.Delete,
    ast.FunctionDef,
    ast.AsyncFunctionDef,
    ast.ClassDef,
    ast.Global,
    ast.Nonlocal,
    ast.AnnAssign,
)
_TEMPLATE = """
def outer():
    def inner(VARIABLES, CHANGED, RECIPE, ITERATOR, ROUND, REST, KEEP, LOCALS):
        try:
            pass
        finally:
            KEEP(CHANGED, LOCALS())
        return BROKE
"""


def _is_recipe(thing: Any) -> bool:
    return type(thing) is tuple and len(thing) == C.GNLP_RECIPE_PARTS and thing[C.GNLP_MARK] is Site


def _has_array(thing: Any) -> bool | None:
    """None if it cannot be made again."""
    if not _is_recipe(thing):
        return (
            True
            if type(thing) is np.ndarray
            else False
            if type(thing) in (range, list, tuple, int, bool)
            else None
        )
    found = [_has_array(each) for each in thing[C.GNLP_ARGUMENTS]]
    return (
        None
        if None in found or thing[C.GNLP_CALLEE] not in (enumerate, zip, reversed)
        else any(found)
    )


def _made_again(thing: Any) -> Any:
    if not _is_recipe(thing):
        return thing
    given, names = [*map(_made_again, thing[C.GNLP_ARGUMENTS])], thing[C.GNLP_KEYWORDS] or ()
    count = len(given) - len(names)
    return thing[C.GNLP_CALLEE](*given[:count], **dict(zip(names, given[count:], strict=True)))


def _rest(recipe: Any, iterator: Iterator[Any], done: int) -> Any:
    """NumPy's own iterator is quicker than the one that converted code has for an array."""
    if type(recipe) is np.ndarray:
        return recipe[done:]
    return itertools.islice(_made_again(recipe), done, None) if _has_array(recipe) else iterator


class _Returns(ast.NodeTransformer):
    def visit_Return(self, node: ast.Return) -> ast.AST:
        node.value = ast.Tuple([node.value or ast.Constant(None)], ast.Load())
        return node


def _is_movable(node: ast.AST) -> bool:
    name = getattr(node, "id", None) or getattr(node, "attr", "")
    is_private = name.startswith("__") and not name.endswith("__")
    unbinds = isinstance(node, ast.ExceptHandler) and node.name
    return not (
        isinstance(node, _NODES)
        or name in _NAMES
        or is_private
        or unbinds
        or (isinstance(node, ast.alias) and node.name == "*")
    )


def _code_of(
    node: ast.For | ast.While, around: CodeType, cells: Sequence[str]
) -> tuple[CodeType, set[str]] | None:
    """And the frame's variables that it may assign. Its own have names that no program can have."""
    head = node.test if isinstance(node, ast.While) else node.target
    nodes = [x for each in (head, *node.body) for x in ast.walk(each)]
    if not all(map(_is_movable, nodes)):
        return None
    used = {x.id for x in nodes if isinstance(x, ast.Name)}
    bound = {x.id for x in nodes if isinstance(x, ast.Name) and type(x.ctx) is ast.Store}
    bound |= {(x.asname or x.name).partition(".")[0] for x in nodes if isinstance(x, ast.alias)}
    bound |= {
        name
        for x in nodes
        if isinstance(x, ast.pattern)
        and (name := getattr(x, "name", None) or getattr(x, "rest", None))
    }
    if not bound.isdisjoint({*around.co_cellvars, *around.co_freevars} - set(cells)):
        return None
    own = sorted((used | bound) & own_names(around) - set(cells))
    module: Any = ast.parse(_TEMPLATE)
    outer = module.body[0]
    inner = outer.body[0]

    def parsed(text: str) -> Any:
        return ast.parse(text).body[0]

    ending = parsed(f"return {C.GN_FINISHED}")
    inner.body[-1].value = ast.Constant(C.GN_BROKE)
    items = parsed("REST(RECIPE, ITERATOR, ROUND)").value
    takes = [parsed("if '' in VARIABLES: _ = VARIABLES.pop('')") for _ in own]
    for each in ast.walk(ast.Module([module, items, ending, *takes], [])):
        for field in ("id", "arg"):
            if str(getattr(each, field, "")).isupper():
                setattr(each, field, f".{getattr(each, field).lower()}")
        if hasattr(each, "lineno"):
            ast.copy_location(each, node.test if isinstance(node, ast.While) else node.iter)
    for name, each in zip(own, takes, strict=True):
        each.test.left.value = each.body[0].targets[0].id = each.body[0].value.args[0].value = name
    node = _Returns().visit(node)
    node.orelse = [ending]
    if isinstance(node, ast.For):
        node.iter = items
    inner.body[0].body = [node]
    shared = {ast.Nonlocal: sorted(cells), ast.Global: sorted(bound - {*own, *cells})}
    inner.body[:0] = [*(kind(names) for kind, names in shared.items() if names), *takes]
    outer.args.args = [ast.arg(name) for name in cells]
    code = compiled(Source(ast.fix_missing_locations(module), None, 2, ""), around)
    return code.replace(co_name=around.co_name), bound & set(own)


def prepare(
    trace: Trace,
    loop: Loop,
    frame: FrameType,
    variables: dict[str, Any],
    roots: Sequence[Any],
    _: int,
) -> tuple[FunctionType, dict[str, Any]] | None:
    """The function takes the variables, a dict for those that it assigns, the recipe, the iterator
    and the round. It returns how the loop ended, or a tuple of what that returned."""
    closure = roots[C.GNLP_CELLS]
    cells = (
        dict(zip(closure.__code__.co_freevars, closure.__closure__, strict=True)) if closure else {}
    )
    if loop.as_written is None:
        loop.as_written = _code_of(loop.tree(), frame.f_code, [*cells]) or ()
    if not loop.as_written or (variables and frame.f_code.co_name == "<module>"):
        return None
    code, assigned = loop.as_written

    def keep(changed: dict[str, Any], all_of_them: dict[str, Any]) -> None:
        changed.update((name, all_of_them[name]) for name in assigned & all_of_them.keys())

    its_cells = tuple(cells[name] for name in code.co_freevars)
    function = FunctionType(code, roots[C.GNLP_GLOBALS], None, (_rest, keep, locals), its_cells)
    function.__module__ = __name__
    return function, {name: variables[name] for name in code.co_varnames if name in variables}
