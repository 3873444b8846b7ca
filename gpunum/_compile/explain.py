"""What `f.explain` says."""

from __future__ import annotations

from typing import NamedTuple

from gpunum._codegen.formula import Formula
from gpunum._compile.commands import Command
from gpunum._ir.index_maps import Shape
from gpunum._ir.nodes import (
    Assemble,
    Call,
    Dot,
    Draw,
    IndexedWrite,
    Node,
    Polynomial,
    Reduce,
    Scan,
    SparseSums,
)

MOST_SEGMENTS = 12  # that are listed
LONGEST_ROUND = 12  # passes
FEWEST_ROUNDS = 4


class Summary(NamedTuple):
    """Of a pass."""

    shape: Shape
    reduced: Shape
    inputs: int
    outputs: list[Node]
    commands: list[Command]
    in_place: bool = False

    @property
    def formulas(self) -> list[Formula]:
        return list(dict.fromkeys(each.formula for each in self.commands if each.formula))


class Notes(NamedTuple):
    """What a program keeps for this."""

    passes: list[Summary]
    temporary_bytes: int


def joined(stages: list[Notes]) -> Notes:
    """Those of a segment."""
    passes = [each for notes in stages for each in notes.passes]
    return Notes(passes, max(notes.temporary_bytes for notes in stages))


class Facts(NamedTuple):
    """What the text is made from. Each segment and handover comes with how many times it runs."""

    segments: list[tuple[Notes, int]]
    handovers: list[tuple[str, str, object, int]]
    device: str

    @property
    def passes(self) -> int:
        return sum(len(notes.passes) * times for notes, times in self.segments)

    @property
    def temporary_bytes(self) -> int:
        return max((notes.temporary_bytes for notes, _ in self.segments), default=0)


class Explanation(str):
    """Text that also shows as itself at a prompt and in a notebook. Only the text is pickled."""

    _facts: Facts

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Explanation, (str(self),)

    def __repr__(self) -> str:
        return str(self)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def _describe(summary: Summary, sources: list[str]) -> str:
    work = f"over {summary.shape}, {_counted(summary.inputs, 'input')}"
    for formula in summary.formulas:
        number = sources.index(formula.source) + 1
        work += f", formula {number} ({_counted(formula.operations, 'operation')})"
    match summary.outputs[0].op:
        case Reduce(name):
            work += f", {name} along {summary.reduced}"
        case Dot():
            work += f", sum of products along {summary.reduced}"
        case Polynomial():
            work += ", polynomial"
        case SparseSums():
            work += ", sums along sparse rows"
        case Draw():
            work += ", NumPy's random numbers"
        case Scan(how, axis):
            work += f", running {how.name.lower()} along axis {axis}"
        case Call(step):
            work += f", {step} by a library"
        case IndexedWrite():
            work += ", scattered" + " in place" * summary.in_place
        case Assemble(regions=regions):
            work += f", {_counted(len(regions), 'region')} written" + " in place" * summary.in_place
    return f"{work} -> {', '.join(f'{node.dtype} {node.shape}' for node in summary.outputs)}"


def _passes(notes: Notes, sources: list[str]) -> list[str]:
    """Rounds of a loop repeat the same few lines, which are then given once."""
    lines = [_describe(each, sources) for each in notes.passes]
    listed = []
    start = 0
    while start < len(lines):
        period, rounds = max(
            ((n, _repeats(lines, start, n)) for n in range(1, LONGEST_ROUND + 1)),
            key=lambda found: (found[1] >= FEWEST_ROUNDS) * found[0] * found[1],
        )
        period, rounds = (period, rounds) if rounds >= FEWEST_ROUNDS else (1, 1)
        listed += [f"  {n + 1}. {lines[n]}" for n in range(start, start + period)]
        if rounds > 1:
            listed.append(f"  {start + period + 1} to {start + period * rounds}. the same again")
        start += period * rounds
    return listed


def _repeats(lines: list[str], start: int, period: int) -> int:
    first, rounds = lines[start : start + period], 1
    while lines[start + rounds * period : start + (rounds + 1) * period] == first:
        rounds += 1
    return rounds


def explain(
    name: str,
    segments: list[tuple[Notes, int]],
    handovers: list[tuple[str, str, object, int]],
    device: str,
    reason: str,
) -> Explanation:
    facts = Facts(segments, handovers, device)
    formulas = (x for notes, _ in segments for each in notes.passes for x in each.formulas)
    sources = list(dict.fromkeys(each.source for each in formulas))
    passes, temporaries = _counted(facts.passes, "pass"), _counted(facts.temporary_bytes, "byte")
    lines = [
        f"{name} runs on {device}, because {reason}.",
        f"{passes}, with {temporaries} of temporaries:",
    ]
    for number, (notes, times) in enumerate(segments[:MOST_SEGMENTS], 1):
        if len(segments) > 1 or times > 1:
            lines.append(f"Segment {number}, {_counted(times, 'time')}:")
        lines += _passes(notes, sources)
    if len(segments) > MOST_SEGMENTS:
        lines.append(f"And {_counted(len(segments) - MOST_SEGMENTS, 'other segment')}.")
    for library in sorted({each[0] for each in handovers}):
        own = (each[1:] for each in handovers if each[0] == library)
        lines.append(f"Handed to {library}:")
        lines += [f"  {what} at {line}, {_counted(times, 'time')}" for what, line, times in own]
    for number, text in enumerate(sources if device != "cpu" else (), 1):
        lines.append(f"\n// Formula {number}, in CUDA\n{text.rstrip()}")
    made = Explanation("\n".join(lines))
    made._facts = facts
    return made
