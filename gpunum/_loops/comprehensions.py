"""A comprehension that `sum`, `min`, `max`, `any` or `all` takes, as a loop."""

from __future__ import annotations

import ast
from typing import Any

TOTAL, ITEM, ITEMS = ".total", ".item", ".items"  # names that no program can have
# The first value, what each item does, and what is done at the end.
_STEPS = {
    sum: ("0", "TOTAL = TOTAL + ITEM", "pass"),
    min: ("None", "if TOTAL is None or ITEM < TOTAL: TOTAL = ITEM", "assert TOTAL is not None"),
    max: ("None", "if TOTAL is None or ITEM > TOTAL: TOTAL = ITEM", "assert TOTAL is not None"),
    any: ("False", "if ITEM: TOTAL = True; break", "pass"),
    all: ("True", "if not ITEM: TOTAL = False; break", "pass"),
}


def takes(function: object, node: ast.expr) -> bool:
    """`any` and `all` stop early, but not in making a list."""
    if function is any or function is all:
        return type(node) is ast.GeneratorExp and len(node.generators) == 1
    return any(function is x for x in _STEPS) and isinstance(node, ast.GeneratorExp | ast.ListComp)


def names_in(node: ast.GeneratorExp | ast.ListComp) -> set[str]:
    targets = (x for each in node.generators for x in ast.walk(each.target))
    return {x.id for x in targets if isinstance(x, ast.Name)} | {TOTAL, ITEM, ITEMS}


def _parsed(text: str, place: ast.AST) -> Any:
    made = ast.parse(text).body[0]
    for each in ast.walk(made):
        ast.copy_location(each, place)
        if isinstance(each, ast.Name):
            each.id = f".{each.id.lower()}"
    return made


def as_loop(function: Any, node: ast.GeneratorExp | ast.ListComp) -> list[ast.stmt]:
    """The first iterable, which is worked out in the scope around it, must be in ITEMS."""
    first, step, last = _STEPS[function]
    take = _parsed("ITEM = 0", node)
    take.value = node.elt
    body: list[ast.stmt] = [take, _parsed(step, node)]
    for each in reversed(node.generators):
        for test in reversed(each.ifs):
            body = [ast.copy_location(ast.If(test, body, []), node)]
        loop = _parsed("for _ in ITEMS: pass", node)
        loop.target, loop.body = each.target, body
        loop.iter = loop.iter if each is node.generators[0] else each.iter
        body = [loop]
    return [_parsed(f"TOTAL = {first}", node), *body, _parsed(last, node)]
