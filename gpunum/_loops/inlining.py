"""Writes out functions and comprehensions where they are used, each with variables of its own."""

from __future__ import annotations

import ast
import dis
import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from types import CodeType
from typing import TYPE_CHECKING, Any

from gpunum._convert.callees import is_wanted
from gpunum._convert.source import Source, source_of
from gpunum._loops import builtin, composites, comprehensions
from gpunum._loops.expressions import Frame, construct
from gpunum._loops.places import LONGEST_TUPLE
from gpunum._loops.statements import Statements
from gpunum._loops.values import (
    NONE,
    Place,
    Thing,
    Tuple,
    Uncompiled,
    Value,
    whole,
)

if TYPE_CHECKING:
    from gpunum._loops.code import Code, Key
    from gpunum._loops.places import Places

DEEPEST = 12
_NOT_PLAIN = inspect.CO_GENERATOR | inspect.CO_VARKEYWORDS


def own_names(code: CodeType) -> set[str]:
    """From Python 3.12 on, a comprehension's variable is among them, and may hide a global."""
    names = {*code.co_varnames, *code.co_cellvars}
    if names.isdisjoint(code.co_names):
        return names
    return names - {x.argval for x in dis.get_instructions(code) if x.opname.endswith("_GLOBAL")}


class Translator(Statements):
    def __init__(
        self, code: Code, places: Places, frame: Frame, sources: dict[CodeType, Source | None]
    ) -> None:
        super().__init__(code, places, frame)
        self._sources = sources
        self._inlined: list[CodeType] = []

    # Comprehensions.

    @contextmanager
    def _inside(self, node: ast.GeneratorExp | ast.ListComp) -> Iterator[None]:
        code, outer, names = self.code, self.frame, comprehensions.names_in(node)
        scope, jumps = (*code.scope, id(node)), code.jumps
        self.frame = replace(
            outer, key_of=lambda x: (scope, x) if x in names else outer.key_of(x), scope=scope
        )
        loops, self.loops = self.loops, []
        try:
            yield
            _forget(code.variables, self.frame)
        finally:
            self.frame, self.loops, code.jumps = outer, loops, jumps

    def _ListComp(self, node: ast.ListComp) -> Value:
        """A short one is written out."""
        first, *others = node.generators
        items = self.sequences.items_of(self.value_of(first.iter))
        length, found, scope = items.length().constant, [], self.code.scope
        if others or first.ifs or length is None or length > LONGEST_TUPLE:
            raise Uncompiled(construct(node))
        with self._inside(node):
            for index in range(length):
                self.code.scope = (*scope, index)
                self.assign(first.target, items.item(whole(index)))
                found.append(self.code.stored(self.value_of(node.elt)))
        self.code.scope = scope
        return Tuple(tuple(found), list)

    def reduced(self, function: object, node: Any) -> Value:
        code = self.code
        loops = vars(node).setdefault("loops", {})  # every pass must meet the same nodes
        if function not in loops:
            loops[function] = comprehensions.as_loop(function, node)
        first = self.sequences.items_of(self.value_of(node.generators[0].iter))
        with self._inside(node):
            code.variables[self.key_of(comprehensions.ITEMS)] = first
            self.run(loops[function])
            total = self.places.read(self.key_of(comprehensions.TOTAL))
        if function is sum:
            code.each(builtin.check_sum, total)
        return total

    # Functions.

    def _parameters(
        self,
        function: Thing,
        given: ast.arguments,
        arguments: Sequence[Value],
        keywords: Mapping[str, Value],
    ) -> dict[str, Value]:
        places, name = self.places, function.sample.__name__
        by_position = [each.arg for each in (*given.posonlyargs, *given.args)]
        bound = dict(zip(by_position, arguments, strict=False))
        by_name = {each.arg for each in (*given.args, *given.kwonlyargs)} - bound.keys()
        if not keywords.keys() <= by_name or (len(arguments) > len(bound) and not given.vararg):
            raise Uncompiled(f"this call of {name}")
        bound |= keywords
        if given.vararg:
            bound[given.vararg.arg] = Tuple(
                tuple(map(self.code.stored, arguments[len(by_position) :]))
            )
        if not bound.keys() >= set(by_position):
            defaults = places.first(places.attribute(function, "__defaults__"))
            bound = (
                dict(zip(by_position[::-1], getattr(defaults, "items", ())[::-1], strict=False))
                | bound
            )
        for each in (
            x.arg for x in given.kwonlyargs if x.arg not in bound and function.sample.__kwdefaults__
        ):
            bound[each] = places.read(
                places.item(places.thing(places.attribute(function, "__kwdefaults__")), each)
            )
        if len(bound) < len(by_position) + len(given.kwonlyargs) + bool(given.vararg):
            raise Uncompiled(f"this call of {name}")
        return bound

    def _frame_of(self, function: Thing, source: Source) -> Frame:
        places, own = self.places, function.sample.__code__
        scope = (*self.code.scope, id(own))
        names, is_ours = own_names(own), function.sample.__globals__ is vars(composites)

        def key_of(name: str) -> Key | None:
            if name in own.co_freevars:
                return cell_of(places, function, own.co_freevars.index(name))
            return (scope, name) if name in names else None

        def its_globals() -> Thing:
            return places.thing(places.attribute(function, "__globals__"))

        file = None if is_ours else own.co_filename
        return Frame(
            key_of, its_globals, file, source.private, scope, [], f"return{self.code.count()}"
        )

    def inline(
        self, function: Thing, arguments: Sequence[Value], keywords: Mapping[str, Value]
    ) -> Value:
        code, sample = self.code, function.sample
        own = self.places.expect(self.places.attribute(function, "__code__"))
        if own not in self._sources:
            is_plain = not own.co_flags & _NOT_PLAIN and (
                sample.__globals__ is vars(composites) or is_wanted(sample)
            )
            self._sources[own] = source_of(sample) if is_plain else None
        if own in self._inlined or len(self._inlined) > DEEPEST:
            raise Uncompiled(f"the recursion of {sample.__name__}")
        if not (source := self._sources[own]):
            raise Uncompiled(f"a call of {sample.__name__}")
        definition, outer, loops = source.definition, self.frame, self.loops
        bound = self._parameters(function, definition.args, arguments, keywords)
        body = definition.body
        body = [ast.copy_location(ast.Return(body), body)] if isinstance(body, ast.expr) else body
        frame = self._frame_of(function, source)
        for name, value in bound.items():
            self.bind((frame.scope, frame.mangled(name)), value)
        self.frame, self.loops, jumps = frame, [], code.jumps
        scope, code.scope = code.scope, frame.scope
        self._inlined.append(own)
        try:
            if (
                type(body[-1]) is ast.Return
                and [x for x in ast.walk(ast.Module(body, [])) if type(x) is ast.Return]
                == body[-1:]
            ):
                self.run(body[:-1])
                self.at_line(body[-1])
                made = self.value_of(body[-1].value) if body[-1].value else NONE
            else:
                with code.inside("{", f"}} {frame.label}:;"), code.until_ended():
                    frame.returns.append(code.exit(self.run(body)))
                for each in frame.returns:
                    _forget(each.variables, frame)
                made = code.merge(frame.returns)
        finally:
            self.frame, self.loops, code.jumps, code.scope = outer, loops, jumps, scope
            self._inlined.pop()
        _forget(code.variables, frame)
        code.held.append(made)
        return made


def _forget(variables: dict[Key, Value], frame: Frame) -> None:
    for key in [each for each in variables if len(each) == 2 and each[0] == frame.scope]:
        del variables[key]


def cell_of(places: Places, function: Thing, number: int) -> Place:
    cells = places.thing(places.attribute(function, "__closure__"))
    return places.attribute(places.thing(places.item(cells, number)), "cell_contents")
