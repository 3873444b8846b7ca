"""Translates statements: assignments, branches and loops."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from gpunum._core import C
from gpunum._loops import arrays, indexing, totals, ufuncs
from gpunum._loops.code import Ended
from gpunum._loops.divided import rounds_for
from gpunum._loops.expressions import OPERATORS, Expressions, Frame, construct
from gpunum._loops.places import RESULT
from gpunum._loops.rounds import Outermost, Rounds
from gpunum._loops.values import (
    NONE,
    Array,
    Constant,
    Either,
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
)

if TYPE_CHECKING:
    from gpunum._loops.code import Code, Key
    from gpunum._loops.places import Places


@functools.lru_cache(256)
def _weight(node: ast.AST) -> int:
    return sum(1 for _ in ast.walk(node)) // 4


class Statements(Expressions):
    def __init__(self, code: Code, places: Places, frame: Frame) -> None:
        super().__init__(code, places, frame)
        self.loops: list[Rounds] = []
        self.outermost: Outermost | None = None
        self._may_keep = False
        """Whether the assignment that is under way seldom changes its variable."""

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

    def bind(self, key: Key, value: Value) -> Value:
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
        if self.code.teams:
            self.code.flow.note_assignment(key)
            self.code.out.append(self.code.teams.now.rounds.get(key, ""))
        uses = self.code.accesses.uses
        uses.writes[key] += 1
        if not self.code.scope and not self._may_keep:
            uses.always_changed.add(key)
        return NONE

    def _put_attribute(self, name: str, value: Value, holder: Value) -> Value:
        return self.bind(self.attribute_place(holder, name, "__setattr__"), value)

    def _put_item(self, holder: Value, key: Value, value: Value) -> Value:
        if isinstance(holder, Elements):
            key, value = self.sequences.as_tuple(key), self.sequences.as_tuple(value)
            return indexing.put(self.code, arrays.stored(self.code, holder), key, value)
        if place := self.item_place(holder, key):
            return self.bind(place, value)
        if isinstance(holder, Thing) and type(holder.sample) is list:
            return self.sequences.put(holder, key, value)
        raise Uncompiled(f"a write to an item of {described(holder)}")

    def assign(self, target: ast.expr, value: Value) -> None:
        code = self.code
        if type(target) is ast.Name:
            self.bind(self.key_of(target.id), value)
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

    def _update(
        self,
        key: Key,
        role: int,
        operands: Callable[[], list[Value]],
        operate: Callable[..., Value],
    ) -> Value:
        """For a statement that reads that variable first, and then assigns to it."""
        uses = self.code.accesses.uses
        writes, given = uses.writes[key], operands()
        is_alone = uses.writes[key] == writes  # or else Python loses that write
        self._may_keep = role != C.GNLP_TOTAL
        try:
            self.bind(key, operate(*given))
        finally:
            self._may_keep = False
        uses.updates.setdefault(key, []).extend([role] * is_alone)
        return NONE

    def _add_to(
        self,
        key: Key,
        op: ast.operator,
        operands: Callable[[], list[Value]],
        add: Callable[..., Value],
    ) -> Value:
        def added(before: Value, other: Value) -> Value:
            assert self.outermost
            sum_ = totals.Sum(op, before, other, add(before, other))
            totals.add_to_variable(self.code, key, self.outermost.total, sum_)
            return sum_.after

        return self._update(key, C.GNLP_TOTAL, operands, partial(self.code.each, added))

    def _keep_extreme(self, key: Key, callee: Constant, nodes: Sequence[ast.expr]) -> None:
        def extreme(before: Value, other: Value) -> Value:
            options = other.options.values() if isinstance(other, Either) else [other]
            kinds = (each.kind if isinstance(each, Number) else object for each in options)
            self.code.accesses.uses.candidates.setdefault(key, set()).update(kinds)
            return self.call(callee, [before, other], {})

        role = C.GNLP_HIGHEST if callee.object is max else C.GNLP_LOWEST
        self._update(key, role, partial(self.operands, nodes), extreme)

    def _Assign(self, node: ast.Assign) -> None:
        match node.targets, node.value:
            case [ast.Name(name)], ast.BinOp(
                ast.Name(first) as left, ast.Add() | ast.Sub() as op, right
            ) if name == first:
                operands = partial(self.operands, [left, right])
                self._add_to(
                    self.key_of(name), op, operands, partial(self.binary, OPERATORS[type(op)])
                )
                return
            case [ast.Name(name)], ast.Call(
                ast.Name("max" | "min") as function, [ast.Name(first), other] as both, []
            ) if name == first and type(other) is not ast.Starred:
                callee = self.value_of(function)
                if isinstance(callee, Constant) and callee.object in (max, min):
                    self._keep_extreme(self.key_of(name), callee, both)
                    return
        value = self.value_of(node.value)
        if len(node.targets) > 1:
            self.code.held.append(value := self.code.stored(value))
        self._may_keep = _is_extreme(node.value)
        try:
            for target in node.targets:
                self.assign(target, value)
        finally:
            self._may_keep = False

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
        code, target, op = self.code, node.target, node.op
        in_place, is_addition = partial(self._in_place, op), isinstance(op, ast.Add | ast.Sub)

        def operands(before: Value) -> list[Value]:
            return [code.stored(before), self.value_of(node.value)]

        def updated(before: Value) -> Any:
            return code.each(in_place, *operands(before))

        def update_attribute(holder: Value) -> Value:
            name = self.frame.mangled(target.attr)  # type: ignore[union-attr]
            if is_addition:
                key = self.attribute_place(holder, name, "__setattr__")
                return self._add_to(
                    key, op, lambda: operands(self.attribute(holder, name)), in_place
                )
            return self._put_attribute(name, updated(self.attribute(holder, name)), holder)

        def update_element(array: Array, key: Value, before: Number) -> Any:
            element = totals.Element(code, array, key)

            def update(other: Value) -> Value:
                sum_ = totals.Sum(op, before, other, in_place(before, other))
                return element.put(
                    sum_, partial(code.each, partial(self._put_item, array, key), sum_.after)
                )

            return code.each(update, self.value_of(node.value))

        def update_item(holder: Value, key: Value) -> Any:
            holder, key = code.stored(holder), code.stored(key)
            before = self.item(holder, key)
            if isinstance(holder, Array) and isinstance(before, Number):
                return update_element(holder, key, before)
            after = updated(before)
            if (
                after is before
                and isinstance(before, Array)
                and not (
                    isinstance(holder, Tuple)
                    or (isinstance(holder, Thing) and type(holder.sample) is tuple)
                )
            ):
                return NONE  # it is a view, which has been written
            return code.each(partial(self._put_item, holder, key), after)

        if type(target) is ast.Attribute:
            code.each(update_attribute, self.value_of(target.value))
        elif type(target) is ast.Subscript:
            code.each(update_item, *self.operands([target.value, target.slice]))
        elif type(target) is ast.Name and is_addition:
            self._add_to(
                self.key_of(target.id), op, lambda: operands(self.value_of(target)), in_place
            )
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

        rounds.write(items, body, _weight(node))
        if self.loops:
            self.loops[-1].expect_changes_by(rounds)

    def _For(self, node: ast.For | ast.While) -> None:
        def over(iterable: Value) -> Value:
            items = self.sequences.items_of(iterable) if isinstance(node, ast.For) else None
            rounds = rounds_for(self.code, (*self.code.scope, id(node)))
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
        for each in self.loops:
            each.can_be_left = True
        if self.frame.label:
            self.frame.returns.append(self.code.exit(value, self.frame.label))
            raise Ended
        self.bind(RESULT, value)
        assert self.outermost
        self.outermost.return_()


def _calls(node: ast.AST) -> bool:
    return any(type(each) is ast.Call for each in ast.walk(node))


def _is_extreme(node: ast.expr) -> bool:
    """It only looks like a minimum or a maximum, so this can only be a hint."""
    callee = node.func if isinstance(node, ast.Call) else None
    return getattr(callee, "id", getattr(callee, "attr", "")).lstrip("f")[:3] in ("min", "max")
