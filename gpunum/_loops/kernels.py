"""Makes the variant that runs the rest of a loop as one kernel."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any

from gpunum._core import C
from gpunum._loops import plans
from gpunum._loops.code import Code, Findings, lines_of
from gpunum._loops.values import HostOnly
from gpunum._loops.variants import Subject, Translation, translate, variant_of

if TYPE_CHECKING:
    from gpunum import _core
    from gpunum._convert.loops import Loop
    from gpunum._core import Trace

MOST_ATTEMPTS = 6
MOST_VARIABLES = 4000  # which take NVRTC a few seconds
_OPENING = """template <int ROUND, int THREADS>
GN_INLINE int run(Team<THREADS> &team, long *left) const {
Batch *const batch = &team.batch; long views = 0; int ending = 0;"""


def _translate(subject: Subject) -> Translation | None:
    """First with no loop divided, which shows those that can be."""
    made = translate(subject, findings := Findings(is_kernel=True))
    if made.refusal:
        return made
    flow, unused = made.code.flow, plans.unused_variables(subject.node, subject.frame.f_code)
    all_plans = {x: plans.plan_for(flow, x, findings.carried[x], unused) for x in flow.surveys}
    shared: set[int] = set()
    for _ in range(MOST_ATTEMPTS):
        made = translate(subject, Findings(is_kernel=True, plans=all_plans, shared=shared))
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
    return None


def _map_of(code: Code, words: int) -> tuple[str, str]:
    """The name and the definition of its type."""
    assert code.teams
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
    _: int,
) -> _core.Variant | None:
    """None if it cannot be one. csrc/loops/variant.h describes what is said of it."""
    try:
        made = _translate(Subject(trace, loop, frame, variables, roots))
    except HostOnly:
        return None
    if not made or made.refusal:
        return None
    code, words = made.code, made.places.words
    if words > C.GN_MOST_BATCH_WORDS or len(code.declarations) > MOST_VARIABLES:
        return None
    assert code.teams
    team, is_divided = code.teams.now, code.findings.plans[()].roles is not None
    traits = is_divided, code.teams.round_height, team.divisions, bool(team.loops), all(team.loops)
    return variant_of(made, 0, (*_map_of(code, words), *traits))
