"""What cannot be fused goes to CuPy if libraries.py lists it, and otherwise to the very function
that the user called, on NumPy arrays."""

from __future__ import annotations

import time
import types
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpunum import _core
from gpunum._core import C, Value, hooks
from gpunum._interop import fourier, libraries, linear_algebra, report
from gpunum._interop.cupy_link import Refusal
from gpunum._numpy.arguments import Arguments, Keywords
from gpunum._trace.containers import can_stand_for, map_items, resolved
from gpunum._trace.context import materialise, unsupported
from gpunum._trace.kinds import LEND, OWNED, READ, STEP

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from gpunum._core import Trace

EVERYTHING = None
"""For what a function may write to."""
_THREADED = 200e-6  # seconds, from which a call of BLAS has probably used its threads
_CALLBACKS = (types.FunctionType, types.MethodType, partial)


def checksum(array: NDArray[Any]) -> int:
    return _core.checksum(array if array.flags.forc else np.array(array, order="K"))


def _same_view(given: _core.Array, mirror: NDArray[Any], view: NDArray[Any]) -> _core.Array:
    """Of an array that stays on its GPU, and of which NumPy has only had a copy."""
    if view.dtype != given.dtype:
        raise TypeError("an array on a GPU that overlaps another cannot be viewed as another dtype")
    offset = view.__array_interface__["data"][0] - mirror.__array_interface__["data"][0]
    return given._view(offset, view.shape, view.strides, not view.flags.writeable)


def _is_view(view: NDArray[Any], array: NDArray[Any]) -> bool:
    """An empty one shares no memory."""
    has_same_base = view.base is not None and view.base is array.base
    return bool(np.may_share_memory(np.asarray(view), array) if view.size else has_same_base)


def _holds_arrays(result: object) -> bool:
    is_of_objects = isinstance(result, np.ndarray) and result.dtype == object
    return is_of_objects and any(isinstance(each, np.ndarray) for each in np.asarray(result).flat)


class _Loan:
    """The real arrays of one step."""

    def __init__(self, trace: Trace, written: Sequence[object] | None) -> None:
        self._trace = trace
        self._written = None if written is None else {id(resolved(each)) for each in written}
        self._pairs: dict[int, tuple[Any, Any]] = {}
        self._mirrored: set[int] = set()
        self._others: list[Any] = []
        self._downloads: list[tuple[Any, Any, int]] = []

    def lend(self, thing: object) -> Any:
        thing = resolved(thing)
        if id(thing) in self._pairs:
            return self._pairs[id(thing)][1]
        is_known = self._trace.is_converted and isinstance(thing, np.ndarray | _core.DeviceStorage)
        value = hooks.traced(self._trace, thing, C.GNCV_TARGET) if is_known else thing
        if isinstance(value, _core.Array):
            self._pairs[id(thing)] = thing, self._on_host(thing, value)
            return self._pairs[id(thing)][1]
        if isinstance(thing, np.ndarray):
            self._others.append(thing)
        return thing

    def _on_host(self, thing: object, value: object) -> Any:
        writes = self._written is None or id(thing) in self._written
        array = materialise(value, LEND if writes else READ) if isinstance(value, Value) else value
        if not isinstance(array, _core.DeviceStorage):
            return array
        host = _core.download_with_gaps(array)
        self._mirrored.add(id(thing))
        if writes:
            self._downloads.append((array, host, checksum(host)))
        return host

    def upload_changes(self) -> None:
        for array, host, before in self._downloads:
            if checksum(host) != before:
                array[...] = host

    def is_viewed_by(self, thing: object) -> bool:
        arrays = (each for _, each in self._pairs.values() if type(each) is np.ndarray)
        return isinstance(thing, np.ndarray) and any(_is_view(thing, x) for x in arrays)

    def take_back(self, thing: object, is_alone: bool) -> Any:
        """A value for one of the step's results, so that tracing goes on."""
        if type(thing) is not np.ndarray:
            return thing
        for given, array in self._pairs.values():
            if thing is array:
                return given
            if id(given) in self._mirrored and np.may_share_memory(thing, array):
                return _same_view(given, array, thing)
        is_shared = self.is_viewed_by(thing) or any(
            thing is each or np.may_share_memory(thing, each) for each in self._others
        )
        is_new = not is_shared and thing.flags.writeable and (is_alone or thing.flags.owndata)
        is_wanted = is_new and can_stand_for(thing) and not self._trace.is_direct
        return self._trace.array(thing, OWNED) if is_wanted else thing


def _call(
    trace: Trace,
    function: Callable[..., Any],
    arguments: Arguments,
    keywords: Keywords,
    written: Sequence[object] | None,
    seconds: list[float] | None = None,
) -> Any:
    """`seconds` gets the function's own time."""
    for each in (*arguments, *keywords.values()):
        if type(each) in _CALLBACKS or hasattr(each, "__next__"):
            written = EVERYTHING  # so that it is never tried again
    loan = _Loan(trace, written)
    given, named = map_items(loan.lend, (arguments, keywords))
    was_handing, trace.is_handing = trace.is_handing, True
    try:
        started = time.perf_counter()
        returned = function(*given, **named)
        if seconds:
            seconds[0] += time.perf_counter() - started
    except ValueError as error:
        # Some of NumPy's functions write to an argument only if they are told to.
        if written is EVERYTHING or "read-only" not in str(error):
            raise
        return _call(trace, function, arguments, keywords, EVERYTHING, seconds)
    finally:
        trace.is_handing = was_handing
        loan.upload_changes()
    results = returned if isinstance(returned, tuple | list) else (returned,)
    if results and not isinstance(results[0], np.ndarray | np.generic):
        return returned
    if written is not EVERYTHING and any(
        (loan.is_viewed_by(each) and not each.flags.writeable) or _holds_arrays(each)
        for each in results
    ):
        # What it keeps must be writable.
        return _call(trace, function, arguments, keywords, EVERYTHING, seconds)
    return map_items(lambda each: loan.take_back(each, len(results) == 1), returned)


def hand_over(
    trace: Trace,
    what: str,
    function: Callable[..., Any],
    arguments: Arguments,
    keywords: Keywords,
    written: Sequence[object] | None = EVERYTHING,
    refusal: str = "",
) -> Any:
    """The refusal is the rule's, if there is one."""
    cause = (
        f"The cause: {refusal.partition('. ')[0].rstrip('.')}."
        if refusal and what not in libraries.LISTED
        else ""
    )
    if trace.is_direct or trace.is_handing:  # it is part of a step that has been reported
        return _call(trace, function, arguments, keywords, written)
    report.check_not_strict(trace, what, cause)
    started, advice, library, result = time.perf_counter(), "", "NumPy", None
    try:
        if what in libraries.LISTED:
            library, result = libraries.run(trace, what, arguments, keywords)
    except Refusal as error:
        advice = f"The GPU's library could not do it: {error}."
    if result is not None:
        taken = None if what in libraries.RECORDED else time.perf_counter() - started
        report.note_on_gpu(trace, what, library, taken)
        return result
    if trace.mode == STEP and trace.resident_on >= 0 and not advice:
        raise unsupported(what, f"{libraries.advice(what)} Or copy it to NumPy with gn.to_host.")
    if fourier.is_plain(what, arguments, keywords):
        function = partial(fourier.on_threads, what, function)
    elif what in ("np.matmul", "np.dot") and len(arguments) == 2 and not keywords:
        function = partial(linear_algebra.multiply_stack, function)
    tally, fetched = report.announce(trace, what), trace.fetched
    seconds = [0.0]
    result = _call(trace, function, arguments, keywords, written, seconds)
    sizes = [
        each.size
        for each in (*arguments, result)
        if type(each) is np.ndarray or isinstance(each, Value)
    ]
    trace.note_hand_over(max(sizes, default=0))
    if seconds[0] > _THREADED and what.startswith(("np.linalg.", "np.matmul", "np.dot")):
        trace.note_blas()
    fetched = trace.fetched - fetched
    advice = advice or cause or (libraries.advice(what) if fetched else "")
    report.account(trace, what, tally, fetched, seconds[0], advice)
    return result


def give_out(value: Value, what: str, access: int) -> Any:
    """The value's memory, for code that may keep it."""
    trace = value._trace
    is_step = trace.has_segments and trace.is_here and value.ndim > 0
    if not is_step or trace.is_direct or trace.is_handing:
        return materialise(value, access)
    tally, fetched = report.announce(trace, what), trace.fetched
    array = materialise(value, access)
    report.account(trace, what, tally, trace.fetched - fetched, 0.0, libraries.advice(what))
    if isinstance(array, _core.DeviceStorage):  # it overlaps another, which a copy would not
        array = _core.to_host(array)
        array.flags.writeable = False
    return array
