"""However a call ends, what its function has done must show, as it would in NumPy."""

from __future__ import annotations

import gc
import traceback
import types
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING

from gpunum import _core
from gpunum._trace.kinds import CALL, DELIVER, STEP

if TYPE_CHECKING:
    from gpunum._core import Trace

_LOSS = (
    "The last steps of {} could not be finished. The arrays that it writes are behind its other "
    "variables, and may be half-written."
)


def abandon(trace: Trace, error: BaseException) -> None:
    """After an exception. It raises another if the steps before that one fail."""
    if trace.mode in (STEP, CALL):
        trace.is_interrupted = isinstance(error, KeyboardInterrupt)
        if trace.mode == CALL and not trace.is_converted:
            _note_holders(trace)
        _salvage(trace, error, has_failed=False)


def _forget_our_variables(error: BaseException) -> None:
    """Their values would count as the function's, and be computed."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if _core.is_our_frame(frame):
            with suppress(RuntimeError):  # it is still running
                frame.clear()


def _finish(trace: Trace, error: BaseException, has_failed: bool) -> None:
    """After a failure the CPU takes over, and computes each array by itself, so that one which is
    too large does not hold up the rest."""
    left = trace.leftovers(None)
    for value in left:
        value._is_wanted = not has_failed
    trace.has_left_gpu |= has_failed
    trace.freeze(has_failed)
    trace.finish()
    for value in left if has_failed else ():
        with suppress(MemoryError):
            value._materialise(DELIVER)
    if trace.settle(None, has_failed):
        error.add_note(_LOSS.format(trace.name))


def _give_up(trace: Trace, error: BaseException) -> None:
    if trace.may_write:
        error.add_note(_LOSS.format(trace.name))
    with suppress(Exception):  # the note covers an array that is lost with its GPU
        trace.give_up()
    trace.settle(None, True)


def _salvage(trace: Trace, error: BaseException, has_failed: bool) -> None:
    """It takes a second Ctrl-C or a second failure to give up."""
    _forget_our_variables(error)
    try:
        _finish(trace, error, has_failed)
    except BaseException as later:
        is_interrupt = isinstance(later, KeyboardInterrupt)
        is_repeat = not is_interrupt and (type(later), later.args) == (type(error), error.args)
        if trace.is_interrupted if is_interrupt else has_failed:
            _give_up(trace, error if is_repeat else later)
        else:
            trace.is_interrupted |= is_interrupt
            _salvage(trace, error if is_repeat else later, has_failed or not is_interrupt)
        if not is_repeat:
            raise


def _note_holders(trace: Trace) -> None:
    """Nothing notes where a function with no source has left its values, so all objects are asked.
    That is slow, but only done if there are any."""
    alive = trace.alive
    for holder in gc.get_referrers(*alive) if alive else ():
        is_container = isinstance(holder, dict | list | tuple | deque | types.CellType)
        held = holder if is_container else getattr(holder, "__dict__", None)
        if holder is not alive and (is_container or type(held) is dict):
            trace.note_holder(held)


def settle_unnoted(trace: Trace) -> None:
    _note_holders(trace)
    trace.settle(None, True)
    trace.release()
