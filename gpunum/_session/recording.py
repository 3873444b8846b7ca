"""What a function has recorded and returned, with its results picked out."""

from __future__ import annotations

import copy
import enum
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._core import Value
from gpunum._numpy import views
from gpunum._plain import has_own_meaning
from gpunum._trace.containers import (
    DEEPEST,
    Deferred,
    as_operand,
    attributes,
    can_stand_for,
    is_array,
    items_of,
    replace,
)
from gpunum._trace.context import lift, warn_of_dropping
from gpunum._trace.kinds import EAGER

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._core import Trace, Uploader
    from gpunum._types import Device


@dataclass(frozen=True, slots=True)
class _Placeholder:
    """Stands for the result of this number in what the function returned."""

    number: int


_IMMUTABLE = (
    _Placeholder,
    int,
    float,
    complex,
    str,
    bytes,
    type(None),
    type,
    range,
    enum.Enum,
    np.number,
    np.bool_,
    np.dtype,
)


def argument(trace: Trace, leaf: object) -> Any:
    """What a function gets for one of its arguments, in a trace that has no segments."""
    operand = as_operand(leaf)
    if not is_array(operand):
        return operand
    if trace.mode != EAGER and has_own_meaning(leaf):
        warn_of_dropping(trace.name, leaf)
    return trace.array(operand)


def _each_out(out: object) -> tuple[Any, ...]:
    return out if isinstance(out, tuple) else (out,)


def _count_results(thing: object, depth: int) -> int | None:
    """None if a part that can change has no result in it, and so would not be copied."""
    if isinstance(thing, _IMMUTABLE):
        return int(type(thing) is _Placeholder)
    parts = [*items_of(thing).values(), *attributes(thing).values()]
    counts = [_count_results(each, depth - 1) for each in parts] if depth else [None]
    total = sum(each or 0 for each in counts)
    return total if None not in counts and (total or isinstance(thing, tuple)) else None


class Recording:
    """What a function did to arrays of certain layouts. It can be run on any such arrays."""

    __slots__ = ("_returned", "is_single", "results", "trace")

    def __init__(self, trace: Trace, returned: object, takes_numbers: bool = False) -> None:
        """The trace must still be open."""
        self.trace = trace
        self.is_single = isinstance(returned, Value | Deferred)
        if self.is_single:
            self.results: tuple[Any, ...] = (lift(returned),)
            return
        results: list[Any] = []

        def is_result(thing: object, is_in_object: bool) -> bool:
            if (is_traced := isinstance(thing, Value | Deferred)) or is_in_object:
                return is_traced
            if takes_numbers and has_own_meaning(thing):
                return True
            if is_array(thing):
                return (
                    can_stand_for(thing) if trace.has_segments else not np.ma.isMaskedArray(thing)
                )
            return takes_numbers and isinstance(thing, np.number | np.bool_)

        def collect(leaf: object) -> Any:
            results.append(
                lift(np.asarray(leaf) if takes_numbers and has_own_meaning(leaf) else leaf)
            )
            return _Placeholder(len(results) - 1)

        self._returned = replace(returned, collect, is_result)
        self.results = tuple(results)

    def check_outs(self, out: object) -> tuple[Any, ...] | None:
        """`out`, which is as the caller gave it, with an array or None for each result."""
        if out is None:
            return None
        name = self.trace.name
        outs = tuple(map(_core.check_out, _each_out(out)))
        if len(outs) != len(self.results):
            raise ValueError(
                f"{name}: out needs an array or None for each of {len(self.results)} results"
            )
        for result, each in zip(self.results, outs, strict=True):
            if each is not None:
                views.check_cast(result.dtype, each.dtype)
                if each.shape != result.shape:
                    raise ValueError(
                        f"{name}: out has shape {each.shape}, "
                        f"but the result has shape {result.shape}"
                    )
        return outs

    def run(
        self,
        out: object = None,
        device: Device | None = None,
        given: tuple[object, ...] | None = None,
        uploaded: Uploader | None = None,
    ) -> Any:
        """As one program."""
        results = self.trace.run(self.results, self.check_outs(out), device, given, uploaded)
        return self.present(results, out)

    def is_all_rebuilt(self) -> bool:
        """Whether `present` gives nothing twice that its receiver could change."""
        return self.is_single or _count_results(self._returned, DEEPEST) is not None

    def detach_results(self) -> None:
        """Makes each a new array, which no write to another can change."""
        self.results = tuple(
            x._copy(x.dtype, x._order, x._is_scalar or not x.ndim) for x in self.results
        )

    def without_numbers(self) -> Recording:
        """For a script, which needs only the results' dtypes, shapes and nesting."""
        made = copy.copy(self)
        made.trace = _core.Trace(self.trace.name, EAGER)
        made.results = tuple(np.broadcast_to(x.dtype.type(0), x.shape) for x in self.results)
        return made

    def deliver(self, results: list[Any], out: object) -> Any:
        """Of several segments."""
        for result, each in zip(results, self.check_outs(out) or (), strict=False):
            if each is not None:
                each[...] = _core.to_host(result) if isinstance(each, np.ndarray) else result
        return self.present(tuple(results), out)

    def present(self, results: tuple[Any, ...], out: object = None) -> Any:
        if out is not None:  # another library's array is returned as it was given
            pairs = zip(results, _each_out(out), strict=True)
            results = tuple(result if each is None else each for result, each in pairs)
        if self.is_single:
            return results[0]
        return replace(
            self._returned,
            lambda placeholder: results[placeholder.number],
            lambda thing, _: type(thing) is _Placeholder,
        )


def record(
    trace: Trace, function: Callable[..., Any], /, *arguments: object, **keywords: object
) -> Recording:
    with trace:
        return Recording(trace, function(*arguments, **keywords))
