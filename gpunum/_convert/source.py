"""A function's syntax tree. It is trusted only if it compiles to the function's very code."""

from __future__ import annotations
import __future__

import ast
import copy
import inspect
import itertools
import linecache
import sys
import threading
import warnings
from collections import deque
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Iterator

Definition = ast.FunctionDef | ast.Lambda
_ONE_AT_A_TIME = threading.RLock()  # catch_warnings changes what all threads share
_WITHOUT_TEXT: deque[tuple[str, Definition, set[str]]] = deque(maxlen=256)


class Source(NamedTuple):
    module: ast.Module
    """Scopes like those that the function was written in, and nothing else."""
    definition: Any
    depth: int
    """Of the function's code within the module's."""
    private: str
    """The name of the class that its private names belong to, if any."""


def _compile(source: str | bytes | ast.Module, file: str, flags: int) -> Any:
    """The user has had the compiler's warnings already."""
    with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
        return compile(source, file, "exec", flags, dont_inherit=True)


def parsed(text: str | bytes, file: str) -> ast.Module:
    tree: ast.Module = _compile(text, file, ast.PyCF_ONLY_AST)
    return tree


def compiled(source: Source, original: CodeType) -> CodeType:
    flags = original.co_flags & __future__.annotations.compiler_flag
    code: CodeType = _compile(source.module, original.co_filename, flags)
    for _ in range(source.depth):
        code = next(each for each in reversed(code.co_consts) if isinstance(each, CodeType))
    flags = code.co_flags & ~inspect.CO_NESTED | original.co_flags & inspect.CO_NESTED
    return code.replace(co_flags=flags, co_qualname=original.co_qualname)


def _lines_of(function: FunctionType) -> list[str]:
    file = function.__code__.co_filename
    if file.startswith("<frozen "):
        file = function.__globals__.get("__file__", file)
    elif file == "<string>" and sys.argv[:1] == ["-c"]:
        return sys.orig_argv[-len(sys.argv)].splitlines(keepends=True)
    return linecache.getlines(file, function.__globals__)


def _first_line(definition: Definition) -> int:
    return min(each.lineno for each in (definition, *getattr(definition, "decorator_list", ())))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _by_itself(code: CodeType, lines: list[str]) -> Definition | None:
    """From its own lines, since a library's file may take a tenth of a second to parse."""
    first = code.co_firstlineno - 1
    end = max((last or 0 for _, last, _, _ in code.co_positions()), default=0)
    if code.co_name == "<lambda>" or not first < end <= len(lines):
        return None
    indent = _indent(lines[first])
    while end < len(lines) and (_indent(lines[end]) > indent or lines[end].lstrip()[:1] in "#)"):
        end += 1
    before = "\n" * (first - 1) + "if 1:\n" if indent else "\n" * first
    found = _compile(before + "".join(lines[first:end]), code.co_filename, ast.PyCF_ONLY_AST).body
    found = getattr(found[0], "body", ()) if found and indent else found
    return found[0] if found and isinstance(found[0], ast.FunctionDef) else None


def _imported(node: ast.AST) -> Iterator[str]:
    """The names that a module binds by importing. A call of their methods has other bytecode."""
    if isinstance(node, ast.alias):
        yield (node.asname or node.name).partition(".")[0]
    elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _imported(child)


@lru_cache(maxsize=8)
def _whole_file(text: str, file: str) -> tuple[list[Definition], set[str]]:
    tree = parsed(text, file)
    return [x for x in ast.walk(tree) if isinstance(x, Definition)], set(_imported(tree)) - {"*"}


def _candidates(function: FunctionType, lines: list[str]) -> Iterator[tuple[Definition, set[str]]]:
    """IPython compiles each statement alone, so its functions know of no imports."""
    code = function.__code__
    modules = {name for name, x in [*function.__globals__.items()] if isinstance(x, ModuleType)}
    guesses = [modules, set[str]()] if "__file__" in function.__globals__ else [set[str](), modules]
    for imported in guesses:
        definition = None
        with suppress(SyntaxError):  # a yield within it would lose a Ctrl-C as the generator closes
            definition = _by_itself(code, lines)
        if definition:
            yield definition, imported
    definitions, imports = _whole_file("".join(lines), code.co_filename)
    for imported, each in itertools.product((imports, set()), definitions):
        if (getattr(each, "name", "<lambda>"), _first_line(each)) == (
            code.co_name,
            code.co_firstlineno,
        ):
            yield copy.deepcopy(each), imported


def _strip(definition: Definition) -> None:
    """Of all that is worked out where it is defined. A decorator decides its first line."""
    parameters = definition.args
    parameters.defaults, parameters.kw_defaults = [], [None] * len(parameters.kwonlyargs)
    for each in ast.iter_child_nodes(parameters):
        each.annotation = None  # type: ignore[attr-defined]
    if isinstance(definition, ast.FunctionDef):
        decorators = definition.decorator_list
        definition.decorator_list = [ast.copy_location(ast.Constant(None), x) for x in decorators]
        vars(definition).update(returns=None, type_params=[])


def _in_scopes(definition: Definition, code: CodeType, imported: set[str]) -> Source:
    """Its qualified name shows the classes and functions around it."""
    _strip(definition)
    path = code.co_qualname.split(".")
    module: Any = ast.parse("def _(): global _")
    scope, depth, private = module.body[0], 2, ""
    scope.args.args = [ast.arg(name) for name in code.co_freevars]
    scope.body[0].names = [path[0] if path[0] not in code.co_freevars else "."]
    for name, after in itertools.pairwise(path):
        if name != "<locals>":
            is_class = after != "<locals>" and not name.startswith("<")
            inner: Any = ast.parse("class _: pass" if is_class else "def _(): pass").body[0]
            inner.name, private = name, name if is_class else private
            scope.body.append(inner)
            scope, depth = inner, depth + 1
    names = [ast.alias(name) for name in imported if name.isidentifier()]
    module.body[:0] = [ast.Import(names)] if names else []
    ast.fix_missing_locations(module)
    if isinstance(definition, ast.Lambda):
        scope.body.append(ast.copy_location(ast.Expr(definition), definition))
    else:
        scope.body.append(definition)
    return Source(module, definition, depth, private.lstrip("_"))


def _verified(function: FunctionType, lines: list[str]) -> Source | None:
    code = function.__code__
    rewriter = function.__globals__.get("@pytest_ar")
    with suppress(SyntaxError, ValueError):  # the file is no longer what it was
        for definition, imported in _candidates(function, lines):
            source = _in_scopes(definition, code, imported)
            if rewriter:
                rewriter.rewrite_asserts(source.module, "".join(lines).encode())
            if compiled(source, code) == code:
                return source
    return None


def keep_definitions(tree: ast.Module, file: str) -> None:
    """Of code that has no text under its file's name, as in IPython's %%time."""
    found = [copy.deepcopy(x) for x in ast.walk(tree) if isinstance(x, Definition)]
    _WITHOUT_TEXT.extend((file, each, set(_imported(tree))) for each in found)


def source_of(function: FunctionType) -> Source | None:
    code = function.__code__
    for file, definition, imported in list(_WITHOUT_TEXT):
        if file == code.co_filename and _first_line(definition) == code.co_firstlineno:
            kept = _in_scopes(copy.deepcopy(definition), code, imported - {"*"})
            with suppress(SyntaxError):
                if compiled(kept, code) == code:
                    return kept
    lines = _lines_of(function)
    if lines and (source := _verified(function, lines)):
        return source
    linecache.checkcache(function.__code__.co_filename)  # its module may have been reloaded
    newer = _lines_of(function)
    return _verified(function, newer) if newer != lines else None
