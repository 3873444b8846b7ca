"""Finds the expressions that can only give Python's own numbers, which need no hook."""

from __future__ import annotations

import ast
import inspect
import math
from collections import defaultdict
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from types import CodeType

_GIVE_NUMBERS = {"len", "int", "float", "ord"}
_TAKE_NUMBERS = {"abs", "min", "max", "range", "round", "str", "chr", "divmod", "int", "float"}
_ANY_RESULT = {"prod", "sumprod", "floor", "ceil", "trunc", "frexp", "modf"}  # of the math module
_NUMBER = ast.Constant(0)
_UNKNOWN = ast.Constant(None)


class Numbers:
    """A variable holds numbers if all that is ever assigned to it is one."""

    def __init__(self, code: CodeType, names: dict[str, Any], body: list[Any]) -> None:
        """The names are its globals. A module's own variables are all among its `co_names`."""
        self._globals = names
        self._assigned: dict[str, list[ast.expr]] = defaultdict(list)
        nodes = _inner_nodes(body)
        self._bound = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        self._bound |= {x.id for x in nodes if type(x) is ast.Name and type(x.ctx) is ast.Store}
        self._find_assignments(nodes)
        self._bound |= self._assigned.keys()
        starred = bool(code.co_flags & inspect.CO_VARARGS) + bool(
            code.co_flags & inspect.CO_VARKEYWORDS
        )
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]
        # A comprehension's variable may have the name of a global.
        own = self._assigned.keys() - {*parameters, *code.co_freevars, *code.co_names}
        self._names = {name for name in own if not name.startswith("_")}  # which may be mangled
        self.texts = {name for name in self._names if self._is_text(name)}
        """The variables that start as a string, and are only added to."""
        self._containers = {
            x for x in self._names if all(map(self._is_new_container, self._assigned[x]))
        }
        while others := {x for x in self._names if not all(map(self.gives, self._assigned[x]))}:
            self._names -= others

    def _find_assignments(self, nodes: list[ast.AST]) -> None:
        """A statement comes before its targets."""
        values: dict[ast.AST, ast.expr] = {}
        for node in nodes:
            kind = type(node)
            if type(node) is ast.Name:
                if type(node.ctx) is ast.Store:
                    self._assigned[node.id].append(values.get(node, _UNKNOWN))
            elif type(node) is ast.Assign:
                for target in node.targets:
                    _pair(target, node.value, values)
            elif type(node) is ast.AugAssign:
                values[node.target] = ast.BinOp(node.target, node.op, node.value)
            elif type(node) is ast.For or type(node) is ast.comprehension:
                values[node.target] = _NUMBER if self.is_range(node.iter) else _UNKNOWN
            elif kind in _BINDING:
                bound = getattr(node, "asname", None) or getattr(node, _BINDING[kind]) or ""
                self._assigned[bound.partition(".")[0]].append(_UNKNOWN)

    def _is_text(self, name: str) -> bool:
        return all(
            type(x) is ast.JoinedStr
            or (type(x) is ast.Constant and type(x.value) is str)
            or (type(x) is ast.BinOp and type(x.op) is ast.Add and getattr(x.left, "id", 0) == name)
            for x in self._assigned[name]
        )

    def _is_new_container(self, node: ast.expr) -> bool:
        return type(node) in (ast.List, ast.ListComp, ast.Dict, ast.DictComp)

    def is_own_container(self, node: ast.expr) -> bool:
        """A list or a dict that the function has made."""
        return type(node) is ast.Name and node.id in self._containers

    def is_plain_call(self, node: ast.Call) -> bool:
        """Whether it can neither be given an array nor call anything."""
        callee = node.func
        if node.keywords or not all(map(self.gives, node.args)):
            is_length = self._is_built_in(callee, {"len"}) and not node.keywords
            return is_length and all(map(self.is_own_container, node.args))
        if type(callee) is ast.Attribute and self.is_own_container(callee.value):
            return callee.attr in ("append", "get")
        return self._is_of_math(callee) or self._is_built_in(callee, _TAKE_NUMBERS)

    def _is_built_in(self, node: ast.expr, names: set[str]) -> bool:
        is_named = type(node) is ast.Name and node.id in names
        return is_named and self._bound.isdisjoint((node.id, "*")) and node.id not in self._globals  # type: ignore[attr-defined]

    def is_range(self, node: ast.expr) -> bool:
        return type(node) is ast.Call and self._is_built_in(node.func, {"range"})

    def _is_of_math(self, node: ast.expr) -> bool:
        if type(node) is not ast.Attribute or type(node.value) is not ast.Name:
            return False
        is_math = node.value.id not in self._bound and self._globals.get(node.value.id) is math
        return is_math and node.attr not in _ANY_RESULT

    def gives(self, node: ast.expr) -> bool:
        if type(node) is ast.Name:
            return node.id in self._names
        if type(node) is ast.Constant:
            return type(node.value) in (int, float, complex, bool)
        if type(node) is ast.BinOp:
            return self.gives(node.right) and self.gives(node.left)
        if type(node) is ast.UnaryOp:
            return type(node.op) is ast.Not or self.gives(node.operand)
        if type(node) is ast.IfExp:
            return self.gives(node.body) and self.gives(node.orelse)
        if type(node) is ast.Call:
            if self._is_built_in(node.func, {"abs", "min", "max", "round"}):
                return not node.keywords and all(map(self.gives, node.args))
            return self._is_built_in(node.func, _GIVE_NUMBERS) or self._is_of_math(node.func)
        return self._is_of_math(node) and node.attr in ("pi", "e", "tau", "inf", "nan")  # type: ignore[attr-defined]


_FIELDS: dict[type, tuple[str, ...]] = {
    ast.Name: (),
    ast.BinOp: ("left", "right"),
    ast.UnaryOp: ("operand",),
    ast.Attribute: ("value",),
    ast.Subscript: ("value", "slice"),
}
_BINDING: dict[type, str] = {
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.alias), "name"),
    **dict.fromkeys((ast.ExceptHandler, ast.MatchAs, ast.MatchStar), "name"),
    ast.MatchMapping: "rest",
}


def _pair(target: ast.expr, value: ast.expr, values: dict[ast.AST, ast.expr]) -> None:
    values[target] = value
    if type(target) is ast.Tuple and type(value) is ast.Tuple:
        has_star = ast.Starred in map(type, target.elts + value.elts)
        for each, own in () if has_star else zip(target.elts, value.elts, strict=False):
            _pair(each, own, values)


def _inner_nodes(body: list[Any]) -> list[Any]:
    """As ast.walk gives them, but much sooner, and without constants and names that are read."""
    nodes = list(body)
    for node in nodes:
        for name in _FIELDS.get(type(node), node._fields):
            field: Any = getattr(node, name, None)
            for each in field if type(field) is list else (field,):
                kind = type(each)
                is_read = kind is ast.Constant or (kind is ast.Name and type(each.ctx) is ast.Load)
                if not is_read and isinstance(each, ast.AST):
                    nodes.append(each)
    return nodes
