"""The rules, each with what its callers must know of it."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, Literal, TypeVar

import numpy as np

from gpunum._core import current_trace
from gpunum._numpy.arguments import Arguments, Keywords, Signature
from gpunum._trace.containers import holds_value
from gpunum._trace.context import unsupported

F = TypeVar("F", bound=Callable[..., object])
Key = Callable[..., object] | str
"""NumPy's function; or a name, for a method, an operator or another library's function."""


@dataclass(frozen=True)
class Rule:
    key: Key
    record: Callable[..., Any] | None = None
    """None if the step is always handed over."""
    needs_segments: bool | Callable[..., bool] = False
    """It writes, may need numbers, or has no counterpart in an integrand or a Dask chunk."""
    is_untraced: bool | Callable[..., bool] = False
    """It takes DeviceArrays as they are, being a view or a built-in job."""
    is_hidden: bool = False
    """No protocol of NumPy's sees a call of it, so the user's code is given a stand-in."""
    writes_first: bool = False
    out: Literal["no", "safe", "same_kind", "ufunc"] | None = None
    """With this, the caller writes the result to `out`: by a cast of that kind, which is what NumPy
    leaves until the end; or as a ufunc does, which also broadcasts."""
    total: str = ""
    """The reduction, if it is one that needs no positions and can be taken under a mask."""

    @cached_property
    def name(self) -> str:
        if isinstance(self.key, str):
            return self.key
        module = getattr(self.key, "__module__", None) or "numpy"
        return f"{module}.{self.key.__name__}".replace("numpy.", "np.", 1)

    @cached_property
    def signature(self) -> Signature:
        if self.record is None:
            raise unsupported(self.name)
        return Signature(self.name, self.record, self.key)

    def result(self, arguments: Arguments, keywords: Keywords) -> Any:
        if self.needs_segments is True:
            need_segments(self.name, arguments, keywords)
        return self.signature.call(arguments, keywords)

    def target(self, arguments: Arguments, keywords: Keywords) -> Any:
        """What the call writes to, or None."""
        if not self.writes_first:
            named = self.signature.named(arguments, keywords)[1] if self.record else keywords
            return named.get("out")
        if arguments or isinstance(self.key, str):
            return arguments[0]
        return keywords[next(iter(inspect.signature(self.record or self.key).parameters))]


RULES: dict[Key, Rule] = {}


def rule(*keys: Key, **traits: Any) -> Callable[[F], F]:
    """Registers a rule. Its annotations must be kinds that arguments.py knows."""

    def register(record: F) -> F:
        RULES.update({key: Rule(key, record, **traits) for key in keys})
        return record

    return register


def family(names: str, **traits: Any) -> Callable[[F], F]:
    """The same for those of these functions that this NumPy has. The rule is told which it is."""

    def register(record: F) -> F:
        for name in names.split():
            if hasattr(np, name.partition(".")[0]):
                rule(operator.attrgetter(name)(np), **traits)(partial(record, name))
        return record

    return register


_without_rule = lru_cache(maxsize=1024)(Rule)


def rule_for(key: Key) -> Rule:
    """For a call that has come through one of NumPy's protocols."""
    found = RULES.get(key)
    return _without_rule(key) if found is None or found.is_hidden else found


def need_segments(what: str, *operands: object) -> None:
    trace = current_trace()
    if (trace is None or not trace.has_segments) and holds_value(operands):
        raise unsupported(what)
