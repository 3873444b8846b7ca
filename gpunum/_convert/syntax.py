"""Rewrites a function so that each operation that could touch an array calls a hook.

The hooks are constants of the new code, so that it needs no names of its own. A function or a class
that is defined inside is left as it is: a function is converted when converted code calls it.
"""

from __future__ import annotations

import ast
from types import CodeType
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from gpunum._convert import implicit, loops
from gpunum._convert.numbers import Numbers
from gpunum._convert.source import Source, compiled, source_of
from gpunum._core import C, Site, hooks

if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import FunctionType

Copy = tuple[CodeType, bool, tuple[str, ...], tuple[int, ...]]
"""As csrc/convert/callees.c describes it."""
Node = TypeVar("Node", bound=ast.AST)

_MARK = "\0gpunum's hook "
_HOOKS = {
    f"{_MARK}{name}": hook
    for name, hook in {
        **vars(hooks),
        "manage": implicit.manage,
        "unconverted": implicit.Unconverted,
    }.items()
}
_COMPREHENSIONS = ("<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>")
_ARRAYS_ARE_SEQUENCES = bool(np.ndarray.__flags__ & 1 << 5)  # for `match`, in newer NumPy
_SPARE = ".value"  # a variable that no program can name
_LOAD, _STORE = ast.Load(), ast.Store()
_OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Mod: "mod"},
    **{ast.FloorDiv: "floordiv", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift"},
    **{ast.RShift: "rshift", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
    **{ast.In: "is_in", ast.NotIn: "is_in", ast.Is: "is_same", ast.IsNot: "is_same"},
}


def _at(place: Any, node: Node) -> Node:
    made: Any = node
    made.lineno, made.col_offset = place.lineno, place.col_offset
    made.end_lineno, made.end_col_offset = place.end_lineno, place.end_col_offset
    return node


def _constant(place: ast.AST, value: Any) -> ast.expr:
    return _at(place, ast.Constant(value))


def _hook(place: Any, name: str, *arguments: ast.expr) -> ast.expr:
    """There are thousands of these, and a constructor takes four times as long."""
    hook, call = ast.AST.__new__(ast.Constant), ast.AST.__new__(ast.Call)
    where = {
        "lineno": place.lineno,
        "col_offset": place.col_offset,
        "end_lineno": place.end_lineno,
        "end_col_offset": place.end_col_offset,
    }
    hook.__dict__ = {**where, "value": _MARK + name}
    where["func"], where["args"], where["keywords"] = hook, list(arguments), []
    call.__dict__ = where
    return call


def _move_to_name(node: ast.expr, attribute: ast.Attribute) -> None:
    """In a chain over several lines, Python reports the line of the attribute's name."""
    if attribute.end_lineno and attribute.end_lineno != node.lineno:
        node.lineno = attribute.end_lineno
        node.col_offset = max((attribute.end_col_offset or 0) - len(attribute.attr), 0)


def _is_unpacked(target: ast.AST | None) -> bool:
    return isinstance(target, ast.Tuple | ast.List)


def _pattern(target: Any) -> tuple[Any, ...]:
    """As csrc/convert/iteration.c describes it."""
    parts = target.elts
    star = next((i for i, each in enumerate(parts) if type(each) is ast.Starred), None)
    nested = [
        x
        for i, each in enumerate(parts)
        if _is_unpacked(each)
        for x in (i if star is None or i < star else i - len(parts), _pattern(each))
    ]
    return (len(parts) if star is None else -1, *nested) if nested else ()


class _Converter(ast.NodeTransformer):
    visitors: ClassVar[dict[Any, Any]]

    def __init__(self, numbers: Numbers, private: str, cells: set[str]) -> None:
        self._cells = cells
        self._numbers = numbers
        self._private = private
        self.may_write = False
        self.globals: list[str] = []
        self.nonlocals: list[str] = []
        self.sites: dict[str, Site] = {}

    def visit(self, node: ast.AST) -> Any:
        return self.visitors.get(type(node), _Converter.generic_visit)(self, node)

    def _mangled(self, name: str) -> str:
        is_private = self._private and name.startswith("__") and not name.endswith("__")
        return f"_{self._private}{name}" if is_private else name

    def _name(self, node: ast.Attribute) -> ast.expr:
        return _constant(node, self._mangled(node.attr))

    def _fit(self, use: str, node: ast.expr) -> Any:
        """For what Python itself goes on to do with it."""
        is_plain = type(node) in (ast.Constant, ast.Starred) or self._numbers.gives(node)
        return self.visit(node) if is_plain else _hook(node, use, self.visit(node))

    def _test(self, node: ast.expr) -> Any:
        if type(node) is ast.BoolOp:
            node.values = list(map(self._test, node.values))
            return node
        return self.visit(node) if type(node) is ast.Compare else self._fit("test", node)

    def _items(self, node: ast.expr, target: ast.expr | None = None) -> Any:
        if _is_unpacked(target):
            return _hook(node, "unpack_each", self.visit(node), _constant(node, _pattern(target)))
        return self.visit(node) if self._numbers.is_range(node) else self._fit("iterate", node)

    # Expressions.

    def visit_Name(self, node: ast.expr) -> ast.expr:
        return node

    visit_Constant = visit_Name

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if self._numbers.gives(node):
            return self.generic_visit(node)
        return _hook(node, _OPERATORS[type(node.op)], self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if type(node.op) is ast.Not:
            node.operand = self._test(node.operand)
            return node
        if self._numbers.gives(node):
            return self.generic_visit(node)
        return _hook(node, _OPERATORS[type(node.op)], self.visit(node.operand))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        *tested, last = node.values
        node.values = [*(self._fit("choice", each) for each in tested), self.visit(last)]
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        operands, kind = [node.left, *node.comparators], type(node.ops[0])
        if len(operands) > 2 or all(map(self._numbers.gives, operands)):
            node.left, *node.comparators = [self._fit("compared", each) for each in operands]
            return node
        if kind in (ast.Is, ast.IsNot) and ast.Constant in map(type, operands):
            return self.generic_visit(node)
        made = _hook(node, _OPERATORS[kind], *map(self.visit, operands))
        return _at(node, ast.UnaryOp(ast.Not(), made)) if kind in (ast.NotIn, ast.IsNot) else made

    def visit_Call(self, node: ast.Call) -> ast.AST:
        callee = node.func
        if self._numbers.is_plain_call(node):
            pass
        elif type(callee) is ast.Attribute:
            _move_to_name(node, callee)
            node.func = _hook(node, "method", self.visit(callee.value), self._name(callee))
        else:
            node.func = _hook(node, "call", self.visit(callee))
        node.args = list(map(self.visit, node.args))
        for each in node.keywords:
            self.may_write |= each.arg == "out"
            each.value = self.visit(each.value) if each.arg else self._fit("mapping", each.value)
        return node

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        node.value = (
            self._items(node.value) if type(node.ctx) is ast.Load else self.visit(node.value)
        )
        return node

    def _as_target(self, node: ast.Attribute | ast.Subscript) -> ast.AST:
        self.may_write = True
        self.generic_visit(node)
        node.value = _hook(node, "target", node.value)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if type(node.ctx) is not ast.Load:
            return self._as_target(node)
        _move_to_name(node, node)
        holder = self.visit(node.value)
        if node.attr == "__annotations__":  # from Python 3.14 on, that runs their code
            holder = _at(node, ast.BoolOp(ast.Or(), [_hook(node, "yield_all"), holder]))
        return _hook(node, "attribute", holder, self._name(node))

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        if type(node.ctx) is not ast.Load:
            return self._as_target(node)
        if self._numbers.is_own_container(node.value) and self._numbers.gives(node.slice):
            return self.generic_visit(node)
        return _hook(node, "item", self.visit(node.value), self.visit(node.slice))

    def visit_Dict(self, node: ast.Dict) -> ast.AST:
        pairs = zip(node.keys, node.values, strict=True)
        node.values = [self.visit(x) if key else self._fit("mapping", x) for key, x in pairs]
        node.keys = [key and self._fit("hashed", key) for key in node.keys]
        return node

    def visit_Set(self, node: ast.Set) -> ast.AST:
        node.elts = [self._fit("hashed", each) for each in node.elts]
        return node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        node.value = self._fit("printed", node.value)
        node.format_spec = node.format_spec and self.visit(node.format_spec)
        return node

    def visit_Yield(self, node: ast.Yield) -> ast.AST:
        node.value = node.value and self._fit("yielded", node.value)
        return node

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.AST:
        node.value = self._items(node.value)
        return node

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        node.iter = self.visit(node.iter) if node.is_async else self._items(node.iter, node.target)
        node.target = self.visit(node.target)
        node.ifs = list(map(self._test, node.ifs))
        return node

    def _comprehension(self, node: Any, use: str, field: str) -> ast.AST:
        node.generators = list(map(self.visit, node.generators))
        setattr(node, field, self._fit(use, getattr(node, field)))
        return node  # type: ignore[no-any-return]

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        return self._comprehension(node, "yielded", "elt")

    def visit_SetComp(self, node: ast.SetComp) -> ast.AST:
        return self._comprehension(node, "hashed", "elt")

    def visit_DictComp(self, node: ast.DictComp) -> ast.AST:
        node.value = self.visit(node.value)
        return self._comprehension(node, "hashed", "key")

    # Assignments.

    def _place(self, action: str, target: Any, *first: ast.expr) -> ast.expr:
        self.may_write = True
        holder = self.visit(target.value)
        if type(target) is ast.Attribute:
            return _hook(target, f"{action}_attribute", *first, holder, self._name(target))
        return _hook(target, f"{action}_item", *first, holder, self.visit(target.slice))

    def _store(self, target: ast.expr, value: ast.expr, place: ast.AST) -> ast.stmt:
        """The value has been converted."""
        if isinstance(target, ast.Attribute | ast.Subscript):
            return _at(place, ast.Expr(self._place("set", target, value)))
        if _is_unpacked(target) and (_pattern(target) or type(value) is not ast.Tuple):
            value = _hook(target, "unpack", value, _constant(target, _pattern(target)))
        return _at(place, ast.Assign([self.visit(target)], value))

    def _from_spare(self, targets: list[ast.expr], place: ast.AST) -> list[ast.stmt]:
        stores = [self._store(x, _at(place, ast.Name(_SPARE, _LOAD)), place) for x in targets]
        return [*stores, _at(place, ast.Delete([_at(place, ast.Name(_SPARE, ast.Del()))]))]

    def visit_Assign(self, node: ast.Assign) -> ast.AST | list[ast.stmt]:
        if len(node.targets) == 1:
            return self._store(node.targets[0], self.visit(node.value), node)
        if not any(map(_is_unpacked, node.targets)):
            return self.generic_visit(node)
        kept = ast.Assign([_at(node, ast.Name(_SPARE, _STORE))], self.visit(node.value))
        return [_at(node, kept), *self._from_spare(node.targets, node)]

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        return self._store(node.target, self.visit(node.value), node) if node.value else node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        target, name = node.target, "i" + _OPERATORS[type(node.op)]
        if type(target) is not ast.Name:
            update = "update_attribute" if type(target) is ast.Attribute else "update_item"
            place, operate = self._place("fetch", target), _constant(node, _MARK + name)
            return _at(node, ast.Expr(_hook(node, update, place, self.visit(node.value), operate)))
        # Python extends a string in place only in this form.
        if self._numbers.gives(target) or target.id in self._numbers.texts:
            node.value = self._fit("compared", node.value)
            return node
        self.may_write = True
        made = _hook(node, name, _at(target, ast.Name(target.id, _LOAD)), self.visit(node.value))
        return _at(node, ast.Assign([target], made))

    def visit_Global(self, node: ast.Global) -> ast.AST:
        self.globals += map(self._mangled, node.names)
        return node

    def visit_Nonlocal(self, node: ast.Nonlocal) -> ast.AST:
        self.nonlocals += map(self._mangled, node.names)
        return node

    # Control.

    def _with_field(self, node: Any, field: str, converted: ast.expr | None) -> Any:
        """Converts all its other fields."""
        setattr(node, field, None)
        self.generic_visit(node)
        setattr(node, field, converted)
        return node

    def visit_If(self, node: ast.If | ast.While | ast.IfExp | ast.Assert) -> Any:
        return self._with_field(node, "test", self._test(node.test))

    visit_IfExp = visit_Assert = visit_If

    def _closure(self, node: ast.AST, used: Iterable[str]) -> ast.expr:
        """A function that has the cells of those variables; or None."""
        if not (names := [x for x in sorted(used) if self._mangled(x) in self._cells]):
            return _constant(node, None)
        closure: Any = ast.parse("lambda: ()", mode="eval").body
        closure.body.elts = [ast.Name(name, _LOAD) for name in names]
        for each in (closure, closure.body, *closure.body.elts):
            _at(node, each)
        return closure  # type: ignore[no-any-return]

    def _recipe(self, node: ast.expr) -> Any:
        if not loops.is_recipe(node):
            return self.visit(node)
        made: Any = _hook(node, "recipe", self.visit(node.func), *map(self._recipe, node.args))
        for each in node.keywords:
            each.value = self.visit(each.value)
        made.keywords = node.keywords
        return made

    def _site(self, node: ast.For | ast.While, outline: loops.Outline) -> ast.expr:
        name = f"{_MARK}site {len(self.sites)}"
        self.sites[name] = loops.site_for(node, outline, self._private)
        return _constant(node, name)

    def _after(self, loop: ast.For, outline: loops.Outline) -> ast.For:
        """Its `else` is also reached when rounds that ran elsewhere have left it."""

        def has(ending: int) -> ast.expr:
            return _hook(loop.iter, "has_ended_by", _constant(loop.iter, ending))

        if outline.breaks and loop.orelse:
            nothing = _at(loop.iter, ast.Pass())
            loop.orelse = [_at(loop.iter, ast.If(has(C.GN_BROKE), [nothing], loop.orelse))]
        if outline.returns:
            leave = _at(loop.iter, ast.Return(_hook(loop.iter, "returned")))
            loop.orelse[:0] = [_at(loop.iter, ast.If(has(C.GN_RETURNED), [leave], []))]
        return loop

    def visit_For(self, node: ast.For) -> Any:
        if not (outline := loops.outline_of(node)):
            return self._with_field(node, "iter", self._items(node.iter, node.target))
        site, place = self._site(node, outline), node.iter
        pattern = _constant(place, _pattern(node.target) if _is_unpacked(node.target) else None)
        closure = self._closure(place, outline.names)
        rounds = _hook(place, "loop", site, self._recipe(place), pattern, closure)
        return self._after(self._with_field(node, "iter", rounds), outline)

    def visit_While(self, node: ast.While) -> Any:
        """It becomes `for () in rounds: if not test: break`."""
        if not (outline := loops.outline_of(node)):
            return self.visit_If(node)
        site, place = self._site(node, outline), node.test
        closure = self._closure(place, outline.names)
        self.visit_If(node)
        leave = ast.If(_at(place, ast.UnaryOp(ast.Not(), node.test)), [_at(place, ast.Break())], [])
        rounds = _hook(place, "loop", site, site, _constant(place, None), closure)
        loop = ast.For(
            _at(place, ast.Tuple([], _STORE)), rounds, [_at(place, leave), *node.body], []
        )
        return self._after(_at(node, loop), outline)

    def visit_With(self, node: ast.With) -> ast.AST:
        item, *others = node.items
        if others:
            node.body = [_at(node, ast.With(others, node.body))]
        manager = _hook(item.context_expr, "manage", self.visit(item.context_expr))
        target, node.items = item.optional_vars, []
        self.generic_visit(node)
        if target and _is_unpacked(target):
            node.body[:0] = self._from_spare([target], target)
            target = _at(target, ast.Name(_SPARE, _STORE))
        node.items = [ast.withitem(manager, target and self.visit(target))]
        return node

    def visit_Match(self, node: ast.Match) -> Any:
        """A class's pattern may read properties, as printing may, and a sequence's an array."""
        patterns = [x for case in node.cases for x in ast.walk(case.pattern)]
        reads = any(type(x) is ast.MatchClass and (x.patterns or x.kwd_attrs) for x in patterns)
        if _ARRAYS_ARE_SEQUENCES and ast.MatchSequence in map(type, patterns):
            subject = _hook(node, "printed", self._fit("hashed", node.subject))
        else:
            subject = self._fit("printed" if reads else "compared", node.subject)
        return self._with_field(node, "subject", subject)

    def visit_match_case(self, node: Any) -> Any:
        guard, pattern = node.guard and self._test(node.guard), node.pattern
        node.pattern = None
        self._with_field(node, "guard", guard).pattern = pattern
        return node

    # Definitions.

    def _decorate(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
        node.decorator_list = [_hook(x, "call", self.visit(x)) for x in node.decorator_list]

    def visit_Lambda(self, node: ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        node.args.defaults = list(map(self.visit, node.args.defaults))
        node.args.kw_defaults = [x and self.visit(x) for x in node.args.kw_defaults]
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        self._decorate(node)
        return self.visit_Lambda(node)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> list[ast.stmt]:
        """Its body is other code."""
        self._decorate(node)
        closure = self._closure(node, {x.id for x in ast.walk(node) if type(x) is ast.Name})
        return [_at(node, ast.Expr(_hook(node, "yield_all", closure))), node]

    def visit_TypeAlias(self, node: ast.stmt) -> ast.AST:
        return node


class _ModuleConverter(_Converter):
    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        """A module keeps its annotations."""
        if type(node.target) is not ast.Name:
            return super().visit_AnnAssign(node)
        node.value = node.value and self.visit(node.value)
        return node

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> ast.AST:
        if getattr(node, "module", None) == "__future__":
            return node
        return _at(node, ast.With([ast.withitem(_hook(node, "unconverted"))], [node]))

    visit_ImportFrom = visit_Import


for _kind in (_Converter, _ModuleConverter):
    _names = (name for name in dir(_kind) if name.startswith("visit_"))
    _kind.visitors = {getattr(ast, name[6:], None): getattr(_kind, name) for name in _names}


def _with_hooks(code: CodeType, sites: dict[str, Site]) -> CodeType:
    def constant(given: object) -> object:
        if isinstance(given, CodeType) and given.co_name in _COMPREHENSIONS:
            return _with_hooks(given, {})
        return _HOOKS.get(given, sites.get(given, given)) if type(given) is str else given

    made = code.replace(co_consts=tuple(map(constant, code.co_consts)))
    hooks.remember(made, True)
    return made


def convert(function: FunctionType) -> Copy | None:
    """None if it has no source that can be trusted."""
    if not (source := source_of(function)):
        return None
    original, definition = function.__code__, source.definition
    body: Any = definition.body if isinstance(definition, ast.FunctionDef) else [definition.body]
    converter = _Converter(
        Numbers(original, function.__globals__, body),
        source.private,
        {*original.co_cellvars, *original.co_freevars},
    )
    converter.generic_visit(definition)
    code = _with_hooks(compiled(source, original), converter.sites)
    cells = tuple(map(original.co_freevars.index, converter.nonlocals))
    may_write = converter.may_write or bool(converter.globals or cells)
    return code, may_write, tuple(converter.globals), cells


def convert_module(tree: ast.Module, original: CodeType, names: dict[str, Any]) -> CodeType:
    """The tree, which this changes, is that of the original. The names are its globals."""
    converter = _ModuleConverter(Numbers(original, names, tree.body), "", set())
    converter.generic_visit(tree)
    return _with_hooks(compiled(Source(tree, None, 0, ""), original), converter.sites)
