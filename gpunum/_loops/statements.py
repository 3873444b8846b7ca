"""Translates statements, and the user's functions, which are written out where they are called."""

from __future__ import annotations

import ast
import dis
import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import CodeType
from typing import TYPE_CHECKING, Any

from gpunum._convert.callees import is_wanted
from gpunum._convert.source import Source, source_of
from gpunum._loops import arrays, composites, comprehensions, indexing, library, ufuncs
from gpunum._loops.code import Ended
from gpunum._loops.expressions import OPERATORS, Expressions, Frame, construct
from gpunum._loops.places import LONGEST_TUPLE, RESULT
from gpunum._loops.rounds import Outermost, Rounds
from gpunum._loops.values import (
    NONE,
    Array,
    Elements,
    Items,
    Method,
    Number,
    Place,
    Slice,
    Thing,
    Tuple,
    Uncompiled,
    Value,
    described,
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


class Statements(Expressions):
    def __init__(
        self, code: Code, places: Places, frame: Frame, sources: dict[CodeType, Source | None]
    ) -> None:
        super().__init__(code, places, frame)
        self._sources = sources
        self._inlined: list[CodeType] = []
        self.loops: list[Rounds] = []
        self.outermost: Outermost | None = None

    def run(self, body: Sequence[ast.stmt]) -> Value:
        code = self.code
        for node in body:
            outer, held, line = code.out, len(code.held), code.line
            self.at_line(node)
            code.results.clear()
            outer.append(own := [])  # type: ignore[var-annotated]
            code.out = own
            try:
                if not (method := getattr(self, f"_{type(node).__name__}", None)):
                    raise Uncompiled(construct(node))
                method(node)
            except Uncompiled as error:
                code.out = own
                own.clear()
                code.refuse(str(error))
                raise Ended from None
            finally:
                code.out, code.line = outer, line
                del code.held[held:]
                code.results.clear()
        return NONE

    # Assignments.

    def _bind(self, key: Key, value: Value) -> Value:
        value = self.code.stored(value)
        is_shared_list = (
            isinstance(value, Tuple)
            and value.kind is list
            and any(x is value for x in self.code.held)
        )
        if (isinstance(value, Items) and not value.is_range) or (
            isinstance(key, Place) and (is_shared_list or isinstance(value, Items | Method | Slice))
        ):
            raise Uncompiled(f"{described(value)} that is kept")
        self.code.variables[key] = value
        return NONE

    def _put_attribute(self, name: str, value: Value, holder: Value) -> Value:
        return self._bind(self.attribute_place(holder, name, "__setattr__"), value)

    def _put_item(self, holder: Value, key: Value, value: Value) -> Value:
        if isinstance(holder, Elements):
            key, value = self.sequences.as_tuple(key), self.sequences.as_tuple(value)
            return indexing.put(self.code, arrays.stored(self.code, holder), key, value)
        if place := self.item_place(holder, key):
            return self._bind(place, value)
        if isinstance(holder, Thing) and type(holder.sample) is list:
            return self.sequences.put(holder, key, value)
        raise Uncompiled(f"a write to an item of {described(holder)}")

    def assign(self, target: ast.expr, value: Value) -> None:
        code = self.code
        if type(target) is ast.Name:
            self._bind(self.key_of(target.id), value)
        elif isinstance(target, ast.Tuple | ast.List):
            parts = code.each(lambda x: self.sequences.unpacked(x, len(target.elts)), value)
            for each, part in zip(target.elts, parts.items, strict=True):
                self.assign(each, part)
        elif type(target) is ast.Attribute:
            put = partial(self._put_attribute, self.frame.mangled(target.attr), code.stored(value))
            code.each(put, self.value_of(target.value))
        elif type(target) is ast.Subscript:
            value = code.stored(value) if _calls(target) else value
            code.each(self._put_item, *self.operands([target.value, target.slice]), value)
        else:
            raise Uncompiled(construct(target))

    def _Assign(self, node: ast.Assign) -> None:
        value = self.value_of(node.value)
        if len(node.targets) > 1:
            self.code.held.append(value := self.code.stored(value))
        for target in node.targets:
            self.assign(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        is_kept = type(node.target) is ast.Name and not self.frame.key_of(node.target.id)
        if not node.value or is_kept:  # by a module
            raise Uncompiled("an annotation")
        self.assign(node.target, self.value_of(node.value))

    def _NamedExpr(self, node: ast.NamedExpr) -> Value:
        self.assign(node.target, value := self.code.stored(self.value_of(node.value)))
        return value

    def _in_place(self, op: ast.operator, target: Value, other: Value) -> Value:
        if not isinstance(target, Elements):
            return self.binary(OPERATORS[type(op)], target, other)
        if type(op) is ast.MatMult:
            raise Uncompiled("`@=`")
        array = arrays.stored(self.code, target)
        return ufuncs.write_result(self.code, array, self.binary(OPERATORS[type(op)], array, other))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        code, target = self.code, node.target

        def updated(before: Value) -> Any:
            return code.each(
                partial(self._in_place, node.op), code.stored(before), self.value_of(node.value)
            )

        def update_attribute(holder: Value) -> Value:
            name = self.frame.mangled(target.attr)  # type: ignore[union-attr]
            return self._put_attribute(name, updated(self.attribute(holder, name)), holder)

        def update_item(holder: Value, key: Value) -> Value:
            holder, key = code.stored(holder), code.stored(key)
            after = updated(before := self.item(holder, key))
            if (
                after is before
                and isinstance(before, Array)
                and not (
                    isinstance(holder, Tuple)
                    or (isinstance(holder, Thing) and type(holder.sample) is tuple)
                )
            ):
                return NONE  # it is a view, which has been written
            made: Value = code.each(partial(self._put_item, holder, key), after)
            return made

        if type(target) is ast.Attribute:
            code.each(update_attribute, self.value_of(target.value))
        elif type(target) is ast.Subscript:
            code.each(update_item, *self.operands([target.value, target.slice]))
        else:
            self.assign(target, updated(self.value_of(target)))

    # Control.

    def _Expr(self, node: ast.Expr) -> None:
        self.code.stored(self.value_of(node.value))

    def _Pass(self, node: ast.stmt) -> None:
        pass

    _Global = _Nonlocal = _Pass

    def _Assert(self, node: ast.Assert) -> None:
        if __debug__:
            self.code.check(self.test(node.test).text, "an assertion that fails")

    def _If(self, node: ast.If) -> None:
        self.code.select(
            self.test(node.test), lambda: self.run(node.body), lambda: self.run(node.orelse)
        )

    def loop(self, node: ast.For | ast.While, rounds: Rounds, items: Items | None) -> None:
        """Its body, without its `else`."""

        def body(index: Number) -> None:
            self.loops.append(rounds)
            self.code.results.clear()
            try:
                if isinstance(node, ast.While):
                    self.code.select(self.test(node.test), lambda: NONE, rounds.finish)
                elif items:
                    self.assign(node.target, items.item(index))
                self.run(node.body)
            finally:
                self.loops.pop()

        rounds.write(items, body, sum(1 for _ in ast.walk(node)) // 4)

    def _For(self, node: ast.For | ast.While) -> None:
        def over(iterable: Value) -> Value:
            items = self.sequences.items_of(iterable) if isinstance(node, ast.For) else None
            rounds = Rounds(self.code, (*self.code.scope, id(node)))
            self.loop(node, rounds, items)
            return rounds.leave(lambda: self.run(node.orelse))

        self.code.each(over, self.value_of(node.iter) if isinstance(node, ast.For) else NONE)

    _While = _For

    def _Break(self, node: ast.Break) -> None:
        self.loops[-1].break_()

    def _Continue(self, node: ast.Continue) -> None:
        self.loops[-1].continue_()

    def _Return(self, node: ast.Return) -> None:
        value = self.value_of(node.value) if node.value else NONE
        if self.frame.label:
            self.frame.returns.append(self.code.exit(value, self.frame.label))
            raise Ended
        self._bind(RESULT, value)
        assert self.outermost
        self.outermost.return_()

    # Comprehensions.

    @contextmanager
    def _inside(self, node: ast.GeneratorExp | ast.ListComp) -> Iterator[None]:
        code, outer, names = self.code, self.frame, comprehensions.names_in(node)
        scope, jumps = (*code.scope, id(node)), code.jumps
        self.frame = replace(
            outer, key_of=lambda x: (scope, x) if x in names else outer.key_of(x), scope=scope
        )
        try:
            yield
            _forget(code.variables, self.frame)
        finally:
            self.frame, code.jumps = outer, jumps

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
            code.each(library.check_sum, total)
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
            self._bind((frame.scope, frame.mangled(name)), value)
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


def _calls(node: ast.AST) -> bool:
    return any(type(each) is ast.Call for each in ast.walk(node))


def cell_of(places: Places, function: Thing, number: int) -> Place:
    cells = places.thing(places.attribute(function, "__closure__"))
    return places.attribute(places.thing(places.item(cells, number)), "cell_contents")
