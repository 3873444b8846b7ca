"""A kernel's loop whose independent rounds smaller teams take. Afterwards all threads of the team
must hold the same values again."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from gpunum._codegen.c import c_type
from gpunum._core import C
from gpunum._loops import arrays, forms, teams
from gpunum._loops.code import Block
from gpunum._loops.rounds import Body, Rounds
from gpunum._loops.values import Either, Items, Number, Place, Value, arrays_in

if TYPE_CHECKING:
    from gpunum._ir.nodes import DType
    from gpunum._loops.code import Code, Key, Scope

_SMALL_CHANGE = 1 << 40  # so that those of all teams cannot overflow
_FAR_FROM_OVERFLOW = 1 << 62


def _as_one(value: Value, c_type: str) -> str:
    """A number of several types."""
    if not isinstance(value, Either):
        return f"({c_type}){getattr(value, 'text', 0)}"
    cases = (f"{value.tag} == {tag} ? {_as_one(x, c_type)} : " for tag, x in value.options.items())
    return f"({''.join(cases)}0)"


class _Sum:
    """A total of floats, whose addends are added in Python's order once all rounds have run."""

    def __init__(self, code: Code, key: Key, dtype: DType, head: Value, rounds: str) -> None:
        assert code.teams
        self._code, self._key, self._rounds = code, key, rounds
        self._teams, self._team, name = code.teams, code.teams.now.name, c_type(dtype)
        options = head.options.values() if isinstance(head, Either) else [head]
        self._totals = [x.text for x in options if isinstance(x, Number) and x.dtype == dtype]
        self._start, self._width = code.load(name, _as_one(head, name)), code.new("long")
        code.out.append(opening := Block())
        self._opening, size = opening, f"{rounds} * {self._width} * sizeof({name})"
        block = code.load("gn_owner *", f"gn_grow({self._team}, nullptr, {size})")
        code.require(block, arrays.MEMORY)
        self._all = code.load(f"{name} *", f"({name} *)gn_data(batch, {block})")
        self._own = code.new(f"{name} *")
        self._teams.addends[key] = teams.Addends(self._own, dtype)

    def begin_round(self, number: str) -> None:
        where = f"{self._all} + {number} * {self._width}"
        self._code.out.append(
            f"{self._own} = gn_no_addends({self._teams.now.name}, {where}, {self._width});"
        )

    def add_up(self) -> None:
        code = self._code
        self._opening.append(
            f"{self._width} = {len(code.accesses.uses.updates.get(self._key, ()))};"
        )
        given = f"{self._team}, {self._start}, {self._all}, {self._rounds} * {self._width}"
        code.out.append(" = ".join([*self._totals, f"gn_in_turn({given});"]))


class Divided(Rounds):
    def __init__(self, code: Code, key: Scope) -> None:
        super().__init__(code, key)
        assert code.teams
        self._teams, self._roles = code.teams, self._plan.roles or {}
        self._last_rounds: dict[Key, str] = {}
        """In which this team has changed each variable."""

    def _size(self, height: int) -> str:
        if self._key or not height:
            return (teams.THREAD, teams.WARP, teams.BLOCK)[min(height, 2)]
        self._teams.round_height = height
        return "ROUND"

    def _extreme(self, key: Key, value: Value) -> str:
        """It rises with each better value."""
        is_whole = all(
            each.__name__[:3] == "int" for each in self._code.accesses.uses.candidates[key]
        )
        text = _as_one(value, "long" if is_whole else "double")
        text = text if is_whole else f"gn_order_key({text} + 0.0, 0)"
        return text if self._roles[key] == C.GNLP_HIGHEST else f"~{text}"

    def _carry(self) -> None:
        code = self._code
        if not self._key:
            code.variables = {key: x for key, x in code.variables.items() if isinstance(key, Place)}
        extremes = [x for x in self._last_rounds if self._roles[x] != C.GNLP_PRIVATE]
        before = {
            key: [(name, code.load(kind, name)) for kind, name in forms.variables(self._head[key])]
            for key in extremes
        }
        super()._carry()
        for key, pairs in before.items():
            changed = " || ".join(f"{a} != {b}" for a, b in pairs)
            code.out.append(f"if ({changed}) {self._last_rounds[key]} = {self._counter};")

    def _add_up(self, part: str, total: Number, start: str) -> None:
        code, team, kind = self._code, self._teams.now.name, c_type(total.dtype)
        change = code.load(
            "long", f"{part}.leads() ? wrapping({total.text}) - wrapping({start}) : 0"
        )
        if total.kind is int:
            is_far = (
                f"!({start} / 2 > -{_FAR_FROM_OVERFLOW // 2}L && {start} < {_FAR_FROM_OVERFLOW}L)"
            )
            is_large = f"{change} < -{_SMALL_CHANGE}L || {change} > {_SMALL_CHANGE}L"
            code.require(f"!{team}.meet({is_far} || {is_large})", "a long integer")
        code.out.append(
            f"{total.text} = wrapping({start}) + wrapping(({kind}){team}.sum({change}));"
        )

    def _pick(self, part: str, key: Key) -> None:
        code, team, last = self._code, self._teams.now, self._last_rounds[key]
        best = last if self._roles[key] == C.GNLP_PRIVATE else self._extreme(key, self._head[key])
        if key in self._teams.addends and isinstance(total := self._head[key], Either):
            # One addend of NumPy's makes the total NumPy's.
            tags = (x for x, y in total.options.items() if getattr(y, "kind", None) is np.float64)
            best = f"{total.tag} == {next(tags, -1)}"
        winner = code.load("int", f"gn_winner({team.name}, {part}, {best}, {last})")
        with code.inside(f"if ({winner} != GN_NOBODY) {{ {team.rounds.get(key, '')}"):
            for _, name in forms.variables(self._head[key]):
                code.out.append(f"{name} = {team.name}.picked({winner} == GN_THIS_THREAD, {name});")
        for array in arrays_in(self._head[key]):
            self._teams.share(array)

    def write(self, items: Items | None, body: Body, weight: int) -> None:
        assert items
        code, length = self._code, items.length()
        first, end = "0L", length
        if not self._key:
            first = "batch->round"
            end = Number(int, code.load("long", f"gn_min(batch->stop, {length.text})"))
        self._enter()
        self._head, starts = code.variables, {}
        for key in (each for each in self._roles if each in self._carried):
            if self._roles[key] != C.GNLP_TOTAL:
                self._last_rounds[key] = code.load("long", "-1")
            elif isinstance(total := self._head[key], Number):
                starts[key] = total, code.load(c_type(total.dtype), total.text)
        dtypes, count = dict(self._plan.sums), f"gn_max({end.text} - {first}, 0L)"
        sums = [
            _Sum(code, x, dtypes[x], self._head[x], count) for x in self._last_rounds if x in dtypes
        ]
        team, inner = self._teams.now, Block()
        with (
            self._surveyed(length, inner, first) as footprint,
            self._teams.divided(end, self._size, first) as self._counter,
        ):
            part = self._teams.now
            part.refusals += 1  # the checks of independence come later
            for key, name in self._last_rounds.items():
                if self._roles[key] == C.GNLP_PRIVATE:
                    part.rounds[key] = f"{name} = {self._counter};"
            footprint.begin(self._counter, f"{part.name}.size() < {team.name}.size()")
            inner.append(code.out)
            code.out.append(self._poll(str(weight)))
            for each in sums:
                each.begin_round(f"({self._counter} - {first})")
            self._round(body, Number(int, self._counter, length.bound), "next")
        code.variables = dict(self._head)
        for total, start in starts.values():
            self._add_up(part.name, total, start)
        for key in self._last_rounds:
            self._pick(part.name, key)
        for each in sums:
            each.add_up()
        code.inner_loops += 1

    def leave(self, otherwise: Callable[[], Value]) -> Value:
        return otherwise()


def rounds_for(code: Code, key: Scope) -> Rounds:
    plan = code.findings.plans.get(key)
    return (Divided if plan and plan.roles is not None else Rounds)(code, key)
