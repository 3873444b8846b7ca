"""What a function has recorded and returned, with its results picked out."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._core import Value
from gpunum._numpy import views
from gpunum._plain import extra_of
from gpunum._trace import labels
from gpunum._trace.captured import captured_by
from gpunum._trace.containers import Deferred, as_operand, can_stand_for, is_array, replace
from gpunum._trace.context import lift
from gpunum._trace.kinds import EAGER

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._convert.scope import Scope
    from gpunum._core import Trace, Uploader
    from gpunum._types import Device


@dataclass(frozen=True, slots=True)
class _Placeholder:
    """Stands for the result of this number in what the function returned."""

    number: int


def argument(trace: Trace, leaf: object) -> Any:
    """What a function gets for one of its arguments, in a trace that has no segments."""
    operand = as_operand(leaf)
    if not is_array(operand):
        return operand
    if labels.has_own_meaning(leaf):
        captured_by(trace).labelled.append(leaf)
    return trace.array(operand)


def _each_out(out: object) -> tuple[Any, ...]:
    return out if isinstance(out, tuple) else (out,)


class Recording:
    """What a function did to arrays of certain layouts. It can be run on any such arrays."""

    __slots__ = ("_returned", "is_single", "results", "trace")

    def __init__(
        self, trace: Trace, returned: object, scope: Scope | None = None, has_out: bool = False
    ) -> None:
        """The trace must still be open. What was there before the call is returned as it is."""
        self.trace = trace
        self.is_single = isinstance(returned, Value | Deferred)
        if self.is_single:
            self.results: tuple[Any, ...] = (lift(returned),)
            return
        results: list[Any] = []
        # Once a segment has run, NumPy's arrays are as good as ours, unless they must be copied.
        takes_arrays = (
            has_out or trace.is_plain or trace.resident_on != _core.C.GN_AUTO or trace.symbols
        )

        def is_result(thing: object, is_in_object: bool) -> bool:
            if (is_traced := isinstance(thing, Value | Deferred)) or is_in_object:
                return is_traced
            if is_array(thing) and not ((extra := extra_of(thing)) and extra.kind == "mask"):
                return bool(not trace.has_segments or (takes_arrays and can_stand_for(thing)))
            return has_out and trace.has_segments and isinstance(thing, np.number | np.bool_)

        def collect(leaf: object) -> Any:
            if scope and not has_out and (original := scope.original_of(leaf)) is not None:
                return original
            results.append(lift(leaf))
            return _Placeholder(len(results) - 1)

        self._returned = replace(returned, collect, is_result, scope.reach.objects if scope else ())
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

    def is_one_program(self) -> bool:
        return not self.trace.has_segments or self.trace.is_only(self.results)

    def keep_results(self) -> None:
        """Before the last of several segments. A result is a new array, unless it is a view of one
        that the function made or wrote to."""
        results = []
        for result in self.results:
            store = result._store
            is_untouched = (
                store and not store.is_written and (store.given is not None or store.is_borrowed)
            )
            if is_untouched:
                result = result._copy(result.dtype, result._order, True)
            elif (
                not result.ndim
                and not result._is_scalar
                and not (store and store.given is not None)
            ):
                result = result._copy(result.dtype, (), True)
            result._is_wanted = True
            results.append(result)
        self.results = tuple(results)

    def detach_results(self) -> bool:
        """For a replay, which must keep no argument alive, as a view of one would. False if the
        function has left a result somewhere else too."""
        self.results = tuple(x._copy(x.dtype, x._order, True) for x in self.results)
        return self.is_one_program()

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


def without_labels(name: str, returned: object) -> Recording:
    numbers = replace(returned, np.asarray, lambda x, _: labels.has_own_meaning(x))
    return record(_core.Trace(name, EAGER), lambda: numbers)
