"""Decides which of a kernel's loops divide their rounds, from a pass in which none did."""

from __future__ import annotations

import ast
import dis
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpunum._core import C
from gpunum._loops.values import DTYPES, Place

if TYPE_CHECKING:
    from gpunum._ir.nodes import DType
    from gpunum._loops import forms
    from gpunum._loops.accesses import Uses
    from gpunum._loops.code import Key, Scope

# Numbers whose order is the same for any two of them.
ORDERED: list[set[type]] = [{float, np.float64}, {np.float32}, {int, np.int64}]
_SEES_VARIABLES = {"locals", "vars", "eval", "exec", "evaluate", "query", "f_locals", "breakpoint"}


class Plan(NamedTuple):
    dead: frozenset[Key] = frozenset()
    """Each round assigns to these before it reads them, and nothing reads them afterwards."""
    roles: dict[Key, int] | None = None
    """Of the other variables that it changes, if its rounds are divided."""
    sums: frozenset[tuple[Key, DType]] = frozenset()
    """Totals of floats, and their dtypes. The rounds keep their addends, which are added after."""


class Survey(NamedTuple):
    """Of one loop."""

    around: frozenset[Scope]
    uses: Uses
    is_independent: bool
    """As far as its arrays and its control go."""


@dataclass
class Flow:
    """Which rounds a variable's values pass between."""

    loops: list[Scope] = field(default_factory=list)
    assigned: frozenset[tuple[Scope, Key]] = frozenset()
    """On every path since the head of that loop's round."""
    reads: dict[Key, set[tuple[frozenset[Scope], frozenset[Scope]]]] = field(default_factory=dict)
    """For each, the loops around it, and those of them whose round has assigned the variable."""
    surveys: dict[Scope, Survey] = field(default_factory=dict)

    def note_assignment(self, key: Key) -> None:
        self.assigned |= {(loop, key) for loop in self.loops}

    def note_read(self, key: Key) -> None:
        own = frozenset(loop for loop in self.loops if (loop, key) in self.assigned)
        self.reads.setdefault(key, set()).add((frozenset(self.loops), own))


def _are_real(kinds: Iterable[type | None], among: str = "iuf") -> bool:
    return all(each in DTYPES and DTYPES[each].kind in among for each in kinds)


def _float_total(uses: Uses, key: Key, type_: forms.Type) -> DType | None:
    """One thread adds in order, more slowly than a core does. So a round must have few addends."""
    sums, kinds = uses.sums.get(key, ()), (getattr(each, "kind", None) for each in type_)
    is_total = uses.only_role(key) == C.GNLP_TOTAL and _are_real(kinds)
    dtypes = {DTYPES[each] for each in sums if each} if _are_real(sums, "f") else set()
    return dtypes.pop() if is_total and len(dtypes) == 1 else None


def _role(uses: Uses, key: Key, type_: forms.Type) -> int | None:
    role, kinds = uses.only_role(key), [getattr(each, "kind", None) for each in type_]
    if not _are_real(kinds):
        return None
    if role == C.GNLP_TOTAL:
        return role if len(kinds) == 1 and _are_real(kinds, "iu") else None
    return role if any(uses.candidates.get(key, set()) <= each for each in ORDERED) else None


def plan_for(flow: Flow, loop: Scope, carried: dict[Key, forms.Type], unused: set[Place]) -> Plan:
    survey, dead, roles, sums = flow.surveys[loop], set(), {}, set()
    for key, type_ in carried.items():
        reads = flow.reads.get(key, ())
        is_wanted = isinstance(key, Place) and key not in unused
        if not loop and (dtype := _float_total(survey.uses, key, type_)):
            roles[key] = C.GNLP_PRIVATE  # which gives it its type
            sums.add((key, dtype))
        elif any(loop in around and loop not in own for around, own in reads):
            roles[key] = _role(survey.uses, key, type_) or 0
        elif is_wanted or any(loop not in around and own <= survey.around for around, own in reads):
            roles[key] = C.GNLP_PRIVATE
        else:
            dead.add(key)
    is_divided = survey.is_independent and all(roles.values())
    return Plan(frozenset(dead), roles if is_divided else None, frozenset(sums))


def _names(nodes: Iterable[ast.AST], context: type = ast.expr_context) -> set[str]:
    found = (each for node in nodes for each in ast.walk(node))
    return {x.id for x in found if isinstance(x, ast.Name) and isinstance(x.ctx, context)}


def _read_first(body: Sequence[ast.stmt], assigned: set[str]) -> Iterator[str]:
    """Perhaps before they are assigned. It adds to that set what all paths assign."""
    for node in body:
        if isinstance(node, ast.For | ast.While | ast.If):
            targets = [node.target] if isinstance(node, ast.For) else []
            head = node.iter if isinstance(node, ast.For) else node.test
            yield from (_names([head]) | _names(targets, ast.Load)) - assigned
            first, second = assigned | _names(targets, ast.Store), set(assigned)
            yield from (*_read_first(node.body, first), *_read_first(node.orelse, second))
            assigned |= first & second if isinstance(node, ast.If) else set()
        elif isinstance(node, ast.Assign):
            yield from (_names([node.value]) | _names(node.targets, ast.Load)) - assigned
            assigned |= _names(node.targets, ast.Store)
        else:
            yield from _names([node]) - assigned


def unused_variables(node: ast.For | ast.While, code: CodeType) -> set[Place]:
    """Those that a kernel need not give back. Python may take any round, so the source decides."""
    if not _SEES_VARIABLES.isdisjoint(code.co_names):
        return set()
    lines = range(node.lineno, (node.body[-1].end_lineno or 0) + 1)
    used = {*_read_first([node], set()), *code.co_cellvars}
    for each in dis.get_instructions(code):
        is_outside = not each.positions or each.positions.lineno not in lines
        if is_outside and ("LOAD_FAST" in each.opname or each.opname == "DELETE_FAST"):
            used.update(each.argval if isinstance(each.argval, tuple) else [each.argval])
    names = {x for x in _names([node], ast.Store) if x in code.co_varnames} - used
    return {Place(C.GNLP_VARIABLE, None, name) for name in names}
