"""Additions that many rounds make to one variable or element. A task defers them until it counts,
so they are made in Python's order, and give Python's bits."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpunum._loops import arrays, indexing, ufuncs
from gpunum._loops.values import NONE, Array, Number, Value

if TYPE_CHECKING:
    from gpunum._loops.code import Code, Key

_KINDS = {"d": "GN_ADD_DOUBLE", "f": "GN_ADD_FLOAT"}
_KINDS |= dict.fromkeys("lL", "GN_ADD_LONG") | dict.fromkeys("iI", "GN_ADD_INT")


class Sum(NamedTuple):
    op: ast.operator
    before: Value
    other: Value
    after: Value

    @property
    def kind(self) -> type | None:
        """Of the total, if it keeps that."""
        if not (isinstance(self.before, Number) and isinstance(self.after, Number)):
            return None
        is_plain = isinstance(self.other, Number) and isinstance(self.op, ast.Add | ast.Sub)
        keeps = self.before.kind is self.after.kind and self.before.dtype.char in _KINDS
        return self.before.kind if is_plain and keeps else None

    def defer(self, code: Code, address: str) -> None:
        assert isinstance(self.before, Number)
        assert isinstance(self.other, Number)
        dtype, sign = self.before.dtype, "-" * isinstance(self.op, ast.Sub)
        if code.teams:
            addend = ufuncs.cast(code, self.other, dtype, True).text
            code.out.append(
                f"gn_add_at_once({code.teams.now.name}, {address}, {sign}wrapping({addend}));"
            )
            return
        field = "real" if dtype.kind == "f" else "whole"
        addend = f".addend.{field} = {sign}({ufuncs.cast(code, self.other, dtype, True).text})"
        given = f"{address}, {_KINDS[dtype.char]}, (gn_addition){{{addend}}}"
        code.require(f"gn_defer(batch, {given})", arrays.MEMORY)


def _keep_addend(code: Code, key: Key, sum_: Sum) -> None:
    assert code.teams
    uses, other, after = code.accesses.uses, sum_.other, sum_.after
    if not (isinstance(other, Number) and isinstance(after, Number)) or len(code.flow.loops) > 1:
        uses.sums.setdefault(key, set()).add(None)
        return
    uses.sums.setdefault(key, set()).add(after.kind)
    if addends := code.teams.addends.get(key):
        addend = (
            "-" * isinstance(sum_.op, ast.Sub) + f"({ufuncs.cast(code, other, addends.dtype).text})"
        )
        slot = f"{addends.slots}[{len(uses.updates.get(key, ()))}]"
        code.out.append(f"if ({code.teams.now.name}.leads()) {slot} = {addend};")


def add_to_variable(
    code: Code, key: Key, address_of: Callable[[Key, type], str | None], sum_: Sum
) -> None:
    """Integers need nothing, since their order is free."""
    kind, defers = sum_.kind, code.accesses.uses.defers
    if code.teams:
        _keep_addend(code, key, sum_)
    elif kind and np.dtype(kind).kind == "f" and (address := address_of(key, kind)):
        if key not in defers:
            with code.at_start():
                defers[key] = code.new("_Bool")
        with code.inside(f"if ({defers[key]}) {{"):
            sum_.defer(code, address)


class Element:
    """One that has just been read, by a statement that will write it."""

    def __init__(self, code: Code, array: Array, key: Value) -> None:
        self._code, self._array, self._key = code, array, key
        self._given = code.accesses.given.get(array)
        self._read = self._given.marks[-1:] if self._given else []
        self._additions = code.accesses.additions

    def put(self, sum_: Sum, put: Callable[[], object]) -> Value:
        code, given = self._code, self._given
        can_defer = sum_.kind and not (code.teams and self._array.dtype.kind == "f")
        if not given or not can_defer or code.accesses.additions != self._additions:
            put()
            return NONE
        self._additions = code.accesses.additions = self._additions + 1
        first = len(given.marks)
        with code.inside(f"if ({given.defers}) {{"):
            if code.teams:
                code.teams.write(self._array)
            sum_.defer(code, indexing.element_address(code, self._array, self._key))
        with code.inside("else {"):
            put()
        code.accesses.added.update(self._read, given.marks[first:])
        return NONE
