"""What the converter keeps of a loop, so that gpunum/_loops/ can take it over later."""

from __future__ import annotations

import ast
import pickle
from dataclasses import dataclass, field
from typing import Any, TypeGuard

from gpunum._core import Site

_RECIPES = {"enumerate", "zip", "reversed", "ndindex", "ndenumerate", "product"}
_OPERATIONS = {ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.Call, ast.AugAssign}
_SCOPES = {ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef}
_SUSPENDS = {ast.Yield, ast.YieldFrom, ast.Await, ast.AsyncFor, ast.AsyncWith}


@dataclass
class Outline:
    weight: int = 1
    """Operations in a round, apart from those of inner loops."""
    breaks: bool = False
    returns: bool = False
    suspends: bool = False
    names: set[str] = field(default_factory=set)

    def add(self, node: Any, is_inner: bool, is_own_scope: bool) -> None:
        kind = type(node)
        if kind is ast.Name:
            self.names.add(node.id)
            return
        self.weight += kind in _OPERATIONS and not is_inner
        self.breaks |= kind is ast.Break and not is_inner
        self.returns |= kind is ast.Return and is_own_scope
        self.suspends |= kind in _SUSPENDS
        is_own_scope &= kind not in _SCOPES
        for name in node._fields:
            within = (
                is_inner or not is_own_scope or (kind in (ast.For, ast.While) and name == "body")
            )
            part = getattr(node, name, None)
            for each in part if type(part) is list else (part,):
                if (isinstance(each, ast.AST) and each._fields) or type(each) is ast.Break:
                    self.add(each, within, is_own_scope)


def outline_of(loop: ast.For | ast.While) -> Outline | None:
    """None if its rounds must stay in its frame."""
    outline = Outline()
    for each in (loop.target if isinstance(loop, ast.For) else loop.test, *loop.body):
        outline.add(each, False, True)
    return None if outline.suspends or (loop.orelse and type(loop) is ast.While) else outline


def is_recipe(node: ast.expr) -> TypeGuard[ast.Call]:
    """Whether it looks like a call whose items a compiled loop could make by itself."""
    if not isinstance(node, ast.Call):
        return False
    is_named = getattr(node.func, "id", getattr(node.func, "attr", None)) in _RECIPES
    return (
        is_named and ast.Starred not in map(type, node.args) and all(x.arg for x in node.keywords)
    )


class Loop:
    """The converter changes the tree, and a pickle is the quickest copy."""

    def __init__(self, node: ast.For | ast.While, private: str) -> None:
        self._pickle = pickle.dumps(node)
        self.private = private
        self.as_written: Any = None
        """gpunum/_loops/as_written.py keeps its code here."""

    def tree(self) -> ast.For | ast.While:
        node: ast.For | ast.While = pickle.loads(self._pickle)
        return node


def site_for(node: ast.For | ast.While, outline: Outline, private: str) -> Site:
    can_leave = outline.breaks or outline.returns
    return Site(Loop(node, private), outline.weight, can_leave, bool(node.orelse))
