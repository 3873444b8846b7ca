"""What `f.explain` says."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpunum._formula.layout import Program, Summary


class Explanation(str):
    """Text that also shows as itself at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def _describe(summary: Summary, sources: list[str]) -> str:
    work = f"over {summary.shape}, {_counted(summary.inputs, 'input')}"
    if summary.formula:
        number = sources.index(summary.formula.source) + 1
        work += f", formula {number} ({_counted(summary.formula.operations, 'operation')})"
    if summary.reduction:
        work += f", {summary.reduction.name} along {summary.reduction.axes}"
    return f"{work} -> {', '.join(f'{node.dtype} {node.shape}' for node in summary.outputs)}"


def explain(name: str, program: Program, device: str, reason: str) -> Explanation:
    sources = list(dict.fromkeys(each.formula.source for each in program.passes if each.formula))
    passes = _counted(len(program.passes), "pass")
    lines = [
        f"{name} runs on {device}, because {reason}.",
        f"{passes}, with {_counted(program.slot_bytes, 'byte')} of temporaries:",
        *(f"  {n}. {_describe(each, sources)}" for n, each in enumerate(program.passes, 1)),
        *(f"\n// Formula {n}, in CUDA\n{source.rstrip()}" for n, source in enumerate(sources, 1)),
    ]
    return Explanation("\n".join(lines))
