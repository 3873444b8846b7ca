"""Makes the variant for the rest of a loop, from what its variables hold now."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import partial
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from gpunum import _core
from gpunum._codegen import host
from gpunum._core import C
from gpunum._interop import report
from gpunum._lines import Line
from gpunum._loops import arrays, independence
from gpunum._loops.code import Code, Ended, Findings, Key, lines_of
from gpunum._loops.divided import Divided
from gpunum._loops.expressions import Frame
from gpunum._loops.inlining import Translator, cell_of, own_names
from gpunum._loops.places import Places, Samples
from gpunum._loops.plans import Plan
from gpunum._loops.rounds import Outermost
from gpunum._loops.values import Constant, Place, Thing, Uncompiled, Value

if TYPE_CHECKING:
    from gpunum._convert.loops import Loop
    from gpunum._convert.source import Source
    from gpunum._core import Trace

MOST_PASSES = 64
_OPENING = """__attribute__((always_inline)) static inline int
rounds(gn_batch *restrict batch, long *restrict words, const _Bool is_task) {
long fuel = GN_FUEL, last = 0, views = batch->views; int ending = 0;"""
_ONCE = "rounds(batch, words, batch->totals)"
# For a loop in which the test would keep an element out of a register.
_TWICE = "batch->totals ? rounds(batch, words, 1) : rounds(batch, words, 0)"


class Translation(NamedTuple):
    code: Code
    places: Places
    refusal: report.Refusal | None
    roles: dict[Key, int] | str = "it is not compiled"
    """Or why its rounds are not independent."""


def _frame_of(loop: Loop, frame: FrameType, places: Places, closure: Any) -> Frame:
    names = own_names(frame.f_code)
    cells = closure.__code__.co_freevars if closure else ()

    def key_of(name: str) -> Key | None:
        if name in cells:
            return cell_of(
                places, places.thing(Place(C.GNLP_ROOT, None, C.GNLP_CELLS)), cells.index(name)
            )
        return Place(C.GNLP_VARIABLE, None, name) if name in names else None

    def its_globals() -> Thing:
        return places.thing(Place(C.GNLP_ROOT, None, C.GNLP_GLOBALS))

    return Frame(key_of, its_globals, frame.f_code.co_filename, loop.private)


def _iterable(at: Translator, place: Place) -> Value:
    """A recipe is called again, as csrc/loops/site.h describes."""
    places, sample = at.places, at.places.samples[place]
    if (
        type(sample) is not tuple
        or len(sample) != C.GNLP_RECIPE_PARTS
        or sample[C.GNLP_MARK] is not _core.Site
    ):
        return places.first(place)
    recipe = places.thing(place)
    places.expect(places.item(recipe, C.GNLP_MARK))
    callee, names = (places.first(places.item(recipe, x)) for x in (C.GNLP_CALLEE, C.GNLP_KEYWORDS))
    if not isinstance(callee, Constant):
        raise Uncompiled("the items of a generator")
    given = places.thing(places.item(recipe, C.GNLP_ARGUMENTS))
    count = places.expect(Place(C.GNLP_CALL, given.place, Constant(len)))
    values = [_iterable(at, places.item(given, index)) for index in range(count)]
    keywords = [each.object for each in getattr(names, "items", ())]
    count -= len(keywords)
    return at.call(callee, values[:count], dict(zip(keywords, values[count:], strict=True)))


class Subject:
    """A loop at the head of a round. Every pass must meet the same nodes."""

    def __init__(self, loop: Loop, frame: FrameType, samples: Samples) -> None:
        self.loop, self.node, self.frame, self.samples = loop, loop.tree(), frame, samples
        self.sources: dict[CodeType, Source | None] = {}


def translate(subject: Subject, findings: Findings) -> Translation:
    """Each pass finds more of the types that the variables take, until they are all known."""
    node, frame = subject.node, subject.frame
    line = Line(frame.f_code.co_filename, node.lineno, str(frame.f_globals.get("__name__")))
    for _ in range(MOST_PASSES):
        findings.have_grown, written = False, len(findings.carried.get((), ()))
        code = Code(findings, line, arrays.copy)
        places = Places(code, subject.samples)
        own = _frame_of(subject.loop, frame, places, subject.samples.roots[C.GNLP_CELLS])
        at = Translator(code, places, own, subject.sources)
        rounds = at.outermost = Outermost(code, places)
        try:
            if subject.samples.variables and frame.f_code.co_name == "<module>":
                raise Uncompiled("locals that are not its globals")
            recipe = Place(C.GNLP_ROOT, None, C.GNLP_RECIPE)
            items = (
                at.sequences.items_of(_iterable(at, recipe)) if isinstance(node, ast.For) else None
            )
            length = items.length() if items and items.is_fixed else None
            code.prologue.append(before := code.out)
            code.out = []
            rounds.take_variables()
            if length and findings.plans.get((), Plan()).roles is not None:
                rounds.around(length, partial(at.loop, node, Divided(code, ()), items))
            else:
                at.loop(node, rounds, items)
            rounds.give_variables()
            places.check()
        except (Uncompiled, Ended, RecursionError) as error:
            construct = "its depth" if isinstance(error, RecursionError) else str(error)
            return Translation(
                code, places, report.Refusal(construct, line) if construct else code.last_refusal
            )
        if not findings.have_grown and not rounds.repeats:
            return Translation(code, places, code.last_refusal)
        if not findings.have_grown and code.teams:
            return Translation(code, places, None)
        if not findings.have_grown:
            try:
                roles = independence.share(
                    code, [before, code.out], length.text if length else None
                )
                return Translation(code, places, None, roles)
            except independence.Dependent as error:
                return Translation(code, places, None, str(error))
        if len(findings.carried[()]) > written:  # this pass took some places for unassigned
            findings.carried = {x: dict.fromkeys(keys, ()) for x, keys in findings.carried.items()}
    return Translation(code, places, report.Refusal("types that keep changing", line))


def source_of(code: Code) -> str:
    lines = [
        *code.prototypes,
        _OPENING,
        *code.declarations,
        *lines_of([code.prologue, code.out]),
        "}",
        "int gn_generated(gn_batch *restrict batch, long *restrict words) {",
        f"return {_TWICE if code.accesses.defers_elements else _ONCE};",
        "}\n",
    ]
    return "\n".join(lines)


def variant_for(
    trace: Trace,
    loop: Loop,
    frame: FrameType,
    variables: dict[str, Any],
    roots: Sequence[Any],
    wanted: tuple[int, float],
) -> _core.Variant | int | None:
    """`wanted` is a condition of csrc/loops/site.h, and the longest source that is worth compiling.
    None if the condition does not hold, and the source's length if that is more."""
    condition, longest = wanted
    code, places, refusal, roles = translate(
        Subject(loop, frame, Samples(trace, variables, roots)), Findings()
    )
    if condition == C.GNLP_IF_SHAPES_CHANGE and (refusal or not code.shapes_change):
        return None
    dependence = roles if isinstance(roles, str) else None
    if condition == C.GNLP_IF_INDEPENDENT and (dependence or not host.compiler()):
        return None
    address, source = 0, "" if refusal else source_of(code)
    if len(source) > longest and host.compiler():
        return len(source)
    try:
        address = 0 if refusal else host.address_of(source, may_mix_lanes=True)
    except _core.CompileError as error:
        cause = "a C compiler that fails" if host.compiler() else "the lack of a C compiler"
        refusal = report.Refusal(cause, next(iter(code.reasons)).line, str(error))
    return variant_of(Translation(code, places, refusal, roles), address)


def variant_of(translation: Translation, address: int, kernel: object = None) -> _core.Variant:
    code, places, refusal, roles = translation
    dependence = roles if isinstance(roles, str) else None
    records, apart = places.for_variant(not refusal, {} if isinstance(roles, str) else roles)
    types = () if refusal else tuple(map(places.records, code.types))
    reasons = (refusal,) if refusal else tuple(code.reasons)
    flags = bool(code.array_steps), code.shapes_change, places.reads_lists, dependence
    return _core.Variant(address, reasons, records, apart, types, tuple(code.loops), *flags, kernel)


def explain(
    trace: Trace,
    loop: Loop,
    frame: FrameType,
    variables: dict[str, Any],
    roots: Sequence[Any],
    is_large: bool,
) -> None:
    """Says what a call would do with it, if it took long enough."""
    code, _, refusal, _ = translate(
        Subject(loop, frame, Samples(trace, variables, roots)), Findings()
    )
    if refusal:
        report.announce(trace, refusal.what)
    elif code.shapes_change or not is_large:
        report.announce(trace, "a loop", library=report.COMPILER)
