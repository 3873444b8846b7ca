"""Makes the variant that runs the rest of a loop as one kernel."""

from __future__ import annotations

import ast
import hashlib
from collections.abc import Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, cast

from gpunum._core import C
from gpunum._interop.report import Refusal
from gpunum._lines import users_line
from gpunum._loops import plans
from gpunum._loops.code import Code, Findings, lines_of
from gpunum._loops.forms import ArrayForm
from gpunum._loops.places import Outlines
from gpunum._loops.values import HostOnly, Place
from gpunum._loops.variants import Subject, Translation, translate, variant_of

if TYPE_CHECKING:
    from gpunum import _core
    from gpunum._convert.loops import Loop
    from gpunum._core import Trace

MOST_ATTEMPTS = 6
MOST_VARIABLES = 4000  # which take NVRTC a few seconds
# NVRTC's time grows with the square of a kernel's length. These count characters.
LENGTH_OF_A_SECOND, LENGTH_OF_A_FOLD = 25_000, 4000
_OPENING = """template <int ROUND, int THREADS>
GN_INLINE int run(Team<THREADS> &team, long *left) const {
Batch *const batch = &team.batch; long views = 0; int ending = 0;"""


def _translate(subject: Subject, are_apart: bool) -> Translation:
    """First with no loop divided, which shows those that can be."""
    made = translate(subject, findings := Findings(is_kernel=True, are_places_apart=are_apart))
    if made.refusal:
        return made
    flow, unused = made.code.flow, plans.unused_variables(subject.node, subject.frame.f_code)
    all_plans = {x: plans.plan_for(flow, x, findings.carried[x], unused) for x in flow.surveys}
    shared: set[int] = set()
    for _ in range(MOST_ATTEMPTS):
        made = translate(
            subject,
            Findings(is_kernel=True, are_places_apart=are_apart, plans=all_plans, shared=shared),
        )
        assert made.code.teams
        wrong = [
            key
            for key, survey in made.code.flow.surveys.items()
            if key in all_plans and all_plans[key].roles is not None and not survey.is_independent
        ]
        if made.refusal or not (wrong or made.code.teams.must_share):
            return made
        all_plans |= {key: all_plans[key]._replace(roles=None) for key in wrong}
        shared |= made.code.teams.must_share
    return made._replace(refusal=Refusal("its depth", made.code.line))


def _is_uniform(subject: Subject, made: Translation) -> bool:
    """Whether each round takes the same steps with the same numbers, unless it tests an element."""
    code, node = made.code, subject.node
    if not isinstance(node, ast.For) or code.has_gaps or code.accesses.touched_objects:
        return False
    names = {each.id for each in ast.walk(node.target) if isinstance(each, ast.Name)}
    read = {key.key for key in code.flow.reads if isinstance(key, Place)}
    carried = (x for key, x in code.findings.carried[()].items() if key in code.findings.read)
    is_plain = isinstance(node.target, ast.Name) and names.isdisjoint(read)
    return is_plain and all(isinstance(form, ArrayForm) for each in carried for form in each)


def _map_of(code: Code, words: int) -> tuple[str, str]:
    """The name and the definition of its type."""
    assert code.teams
    code.teams.place_barriers()
    parts = [_OPENING, *code.teams.declarations, *code.declarations]
    body = "\n".join([*parts, *lines_of([code.prologue, code.out])])
    members = f"gn_kernel_batch given; long words[{words}];\n{body}\n}}"
    name = f"Loop{hashlib.sha256(members.encode()).hexdigest()[:32]}"
    return name, f"struct {name} {{\n{members}\n}};\n"


def kernel_for(
    trace: Trace,
    loop: Loop,
    frame: FrameType,
    variables: dict[str, Any],
    roots: Sequence[Any],
    has_aliases: int,
) -> _core.Variant | Refusal:
    """Or why it cannot be one. csrc/loops/variant.h describes what is said of it."""
    subject, line = Subject(loop, frame, Outlines(trace, variables, roots)), users_line()
    try:
        code, places, refusal, _ = made = _translate(subject, not has_aliases)
    except HostOnly as error:
        return cast("Refusal", error.args[0])
    except MemoryError:
        return Refusal("the size of its arrays", line)
    words = places.words
    if refusal or words > C.GN_MOST_BATCH_WORDS or len(code.declarations) > MOST_VARIABLES:
        return refusal or Refusal("its length", line)
    assert code.teams
    team, is_divided = code.teams.now, code.findings.plans[()].roles is not None
    name, definition = _map_of(code, words)
    traits = (
        ((len(definition) + LENGTH_OF_A_FOLD * code.teams.folds) / LENGTH_OF_A_SECOND) ** 2,
        is_divided,
        code.teams.round_height,
        sum(len(code.accesses.uses.updates[key]) for key in code.teams.addends),
        team.divisions,
        bool(team.loops),
        max(team.loops) if team.loops and all(team.loops) else 0,
        code.teams.only_sweeps(),
        has_aliases,
        _is_uniform(subject, made),
    )
    return variant_of(made, 0, (name, definition, *traits))
