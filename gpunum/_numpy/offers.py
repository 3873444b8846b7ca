"""Rules for functions that no protocol of NumPy's sees. Converted code offers them its large steps.
If one declines, its function is called as any other is, and so also words the errors."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from gpunum._core import Array, Trace, hooks
from gpunum._numpy.registry import F, Rule
from gpunum._trace.containers import is_array
from gpunum._trace.errors import Unsupported

FEWEST = 1 << 13  # elements, for which "auto" records a step that has many operations

Offer = Callable[..., Any]
"""It takes the function and its arguments, and may give NotImplemented."""

OFFERS: dict[str, Offer] = {}
"""By the function's module and qualified name."""
SECOND_OFFERS: dict[str, Offer] = {}
"""For what a rule declines."""


def size_of(thing: object) -> int:
    if isinstance(thing, tuple | list):
        return max(map(size_of, thing[:8]), default=0)
    return thing.size if isinstance(thing, Array) or is_array(thing) else 0  # type: ignore[attr-defined]


def taker(size: int, fewest: int = FEWEST) -> Trace | None:
    """The trace, if it should record a step on so many elements."""
    trace: Trace | None = hooks.converted()
    is_small = trace and trace.small_steps and trace.has_segments and size < fewest
    return trace if trace and not is_small and trace.step(size, 2) else None


def _attempt(own: Rule, function: object, /, *arguments: object, **keywords: object) -> Any:
    if taker(max(map(size_of, (*arguments, *keywords.values())))):
        try:
            return own.result(arguments, keywords)
        except Unsupported:
            pass
    other = SECOND_OFFERS.get(own.name)
    return other(function, *arguments, **keywords) if other else NotImplemented


def offered(module: str, names: str, **traits: Any) -> Callable[[F], F]:
    """Registers a rule. One that serves several functions is told which it is. It must raise
    Unsupported before it writes anything."""

    def register(record: F) -> F:
        for name in names.split():
            own = partial(record, name.rpartition(".")[2]) if " " in names else record
            OFFERS[f"{module}.{name}"] = partial(_attempt, Rule(f"{module}.{name}", own, **traits))
        return record

    return register
