"""The trace that is being recorded, and how arrays and numbers get into it."""

from __future__ import annotations

import dis
import sys
import warnings
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from gpunum import _core
from gpunum._core import C, Value, hooks
from gpunum._ir.nodes import BOOL, Failure, Reduce, part_dtype, supported
from gpunum._ir.operations import NUMBERS
from gpunum._plain import has_only_labels, has_own_meaning
from gpunum._trace.containers import Deferred, resolved
from gpunum._trace.errors import Unsupported, ask
from gpunum._trace.kinds import ARGUMENT, DELIVER, EAGER, LEND, READ, SHARED, STEP

if TYPE_CHECKING:
    from types import CodeType, FrameType

    from gpunum._core import Trace
    from gpunum._ir.nodes import DType


def escaped() -> TypeError:
    return TypeError(
        "a traced value was used on another thread than its fused function's, or outside its "
        "integrand. Pass np.array(x) to the thread, or return the value and use the result."
    )


def refuse_numbers(value: Value, attempt: str = "made a NumPy array or a number") -> NoReturn:
    trace = value._trace
    if trace.has_segments:
        reason = "With retrace=False, floats and arrays that are arguments have no numbers"
    elif trace.is_open:
        reason = "In an integrand, and on Dask's arrays, a value has no numbers"
    else:
        raise escaped()
    raise Unsupported(
        f"{reason}, so this cannot be {attempt}. Use np.where(x > 0, a, b) to choose; &, | and ~ "
        "to combine conditions; np.maximum for max; and np.exp and its kin, or scipy.special, for "
        "the math module's functions."
    )


def materialise(value: Value, access: int) -> Any:
    """The array or the number that a value stands for. It may take a segment to find."""
    trace = value._trace
    if value._is_weak and trace.symbols is not None:
        trace.can_replay = False
        return trace.symbols.given[value._position]
    found = value._materialise(access)
    return found.item() if value._is_weak else found


def real(value: Value) -> Any:
    """What other code is given for a value that is not the current call's own."""
    return materialise(value, LEND if value._trace.is_open else DELIVER)


def is_eager(trace: Trace) -> bool:
    """Whether it is of one operation, during which no code of the user's runs."""
    return trace.mode in (EAGER, STEP)


def depth_of_caller() -> int:
    """The `stacklevel` of the first frame that is not gpunum's."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and _core.is_our_frame(frame):
        frame, level = frame.f_back, level + 1
    return level


def warn_of_dropping(name: str, labelled: object) -> None:
    warnings.warn(
        f"{name} took only the numbers of a {type(labelled).__name__}, and dropped its labels or "
        "operators. If that is what you mean, pass np.asarray of it.",
        stacklevel=depth_of_caller(),
    )


def current() -> Trace:
    trace = _core.current_trace()
    if trace is None:
        raise escaped()
    return trace


def recording() -> Trace | None:
    """The trace, if the code that asks is a fused function's own."""
    trace = _core.current_trace()
    is_ours = trace is not None and trace.has_segments and trace.is_here
    return trace if is_ours else None


def outside(thing: object) -> Any:
    """What stands for a value of a call that has ended, or that is not being recorded here."""
    thing = resolved(thing)
    if isinstance(thing, Value) and thing._trace is not _core.current_trace():
        return materialise(thing, LEND)
    return thing


def _on_device(trace: Trace, array: _core.DeviceStorage) -> Value:
    key = (array.dtype, array.shape, array.strides, array.device, array._address)
    known = trace.snapshots = trace.snapshots or {}
    if key not in known:
        known[key] = trace.array(array, ARGUMENT if trace.mode == STEP else SHARED)
    return known[key]


def value_of(trace: Trace, array: Any) -> Value:
    """For reading. An array is read only when a segment runs, so it is copied if code that we
    cannot see may change it until then."""
    if trace.is_converted:
        for role in (C.GNCV_OPERAND, C.GNCV_TARGET):
            if isinstance(value := hooks.traced(trace, array, role), Value):
                return value
    if isinstance(array, _core.DeviceStorage):
        return _on_device(trace, array)
    return trace.array(array) if is_eager(trace) else trace.snapshot(array)


def lift(thing: object) -> Value:
    """`thing` as a value of the current trace. A Python number gets its default dtype."""
    if isinstance(thing, Value) and thing._trace is _core.current_trace():
        return thing
    trace = current()
    if isinstance(thing, _core.DeviceStorage):
        return value_of(trace, thing)
    if issubclass(type(thing), Deferred):
        return lift(resolved(thing))
    thing = materialise(thing, READ) if isinstance(thing, Value) else thing
    is_special = type(thing) is not np.ndarray and has_own_meaning(thing)
    if is_special and can_hand_over():
        raise unsupported(f"a {type(thing).__name__}")
    try:
        array = ask(_core.as_array, thing)
    except ValueError as error:  # some of NumPy's functions take a ragged list
        raise Unsupported(str(error)) if can_hand_over() else error from None
    if is_special and not has_only_labels(thing):
        warn_of_dropping(trace.name, thing)
    if array.ndim or isinstance(array, _core.DeviceStorage):
        return value_of(trace, array)
    if array is thing and trace.is_converted:  # a write to it may be pending
        return value_of(trace, array)
    dtype = supported(array.dtype)
    return scalar(trace, dtype.type(array.item()), dtype)


def scalar(trace: Trace, number: Any, dtype: DType) -> Value:
    if dtype.kind != "c":
        return trace.scalar(number, dtype)
    part, number = part_dtype(dtype), complex(number)
    parts = (trace.scalar(number.real, part), trace.scalar(number.imag, part))
    return trace.elementwise(NUMBERS["complex"], dtype, parts, (part, part))


def number_of(value: Value) -> Any:
    """For a shape that depends on data. With retrace=False, no such call is replayed."""
    return (materialise(value, READ) if isinstance(value, Value) else value).item()


@cache
def _checked(dtype: DType) -> DType:
    if not dtype.isnative:
        raise unsupported(f"dtype={dtype.str!r}, whose byte order is not the machine's,")
    return ask(supported, dtype)


def asked_for(given: Any) -> DType:
    """The user's `dtype=`, or one that follows from the user's operands."""
    if isinstance(given, np.dtype):
        if given.fields or given.metadata:  # it is equal to the plain one
            raise unsupported("a dtype with fields or metadata")
        return _checked(given)
    if isinstance(given, np.ndarray):  # np.dtype refuses an array, but would take a value's dtype
        raise unsupported("an array as a dtype")
    return _checked(ask(np.dtype, given))


def can_hand_over() -> bool:
    trace = _core.current_trace()
    return trace is not None and trace.has_segments and trace.mode != STEP


def warn_if_discarding(source: DType, target: DType) -> None:
    if source.kind == "c" and target.kind not in "cb":
        text = "Casting complex values to real discards the imaginary part"
        warnings.warn(text, np.exceptions.ComplexWarning, depth_of_caller())


def refuse_if(condition: Value, text: str, error: type[Exception] = ValueError) -> None:
    """Make the call raise if any element of `condition` turns out true."""
    trace = current()
    if waits_for_errors(trace):
        if number_of(condition.any()):
            raise error(text)
        return
    check = Reduce("any", tuple(range(condition.ndim)), BOOL, failure=Failure(text, error))
    trace.add(check, BOOL, (), (condition,), None, True)
    if is_exact_about_errors(trace):  # a replay then stops here too
        trace.flush()


@lru_cache(maxsize=4096)
def _has_handler(code: CodeType) -> bool:
    """Whether it has an `except`, a `finally` or a `with`."""
    return dis.opmap["PUSH_EXC_INFO"] in code.co_code[::2]


def _can_catch(trace: Trace) -> bool:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and id(frame) != trace.opener:
        is_ours = _core.is_our_frame(frame)
        if not is_ours and _has_handler(frame.f_code):
            return True
        frame = frame.f_back
    return False


def is_exact_about_errors(trace: Trace) -> bool:
    """Whether the function must stop at the very line of an error in its data. Otherwise nothing
    can tell that it went on, and the check is one more pass of its segment."""
    return trace.has_segments and (trace.may_write or _can_catch(trace))


def waits_for_errors(trace: Trace) -> bool:
    """For the numbers that show such an error, which rules out a replay."""
    if trace.symbols is None:
        return is_exact_about_errors(trace)
    return trace.has_segments and _can_catch(trace)


def unsupported(what: str, instead: str = "") -> Unsupported:
    """The error for something that neither a fused function nor a DeviceArray can do."""
    trace = _core.current_trace()
    if trace is None or is_eager(trace):
        where, otherwise = "on a DeviceArray", "Copy the array to NumPy with gn.to_host."
    else:
        where = "in a fused function"
        where += "" if trace.has_segments else " on Dask's arrays, nor in an integrand"
        otherwise = "Do it outside, on the arguments or the results."
    return Unsupported(f"{what} is not supported {where}. {instead or otherwise}")


def check_not_traced(target: _core.DeviceStorage) -> None:
    """Before a write: what an open trace has recorded must read the array first."""
    trace = _core.current_trace()
    while trace is not None:
        if not trace.has_segments:
            if any(getattr(each, "_root", None) is target._root for each in trace.arrays):
                what = "a write to a DeviceArray that the formula reads"
                raise unsupported(what, "Write x = x + y.")
        elif not trace.is_busy:
            for store in trace.homes:
                if getattr(store.given, "_root", None) is target._root:
                    trace.flush()
                    trace.pin(store)
        trace = trace.outer


def may_choose_library() -> bool:
    """Whether a step that could be fused may be handed over for the sake of speed."""
    trace = current()
    return trace.has_segments and trace.mode != STEP and not trace.is_strict


def require_gpu(numpy_seconds: float) -> None:
    """For a rule that NumPy's own code beats on the CPU."""
    if may_choose_library() and not current().goes_to_gpu(numpy_seconds):
        raise Unsupported("gpunum would be slower, without a GPU")
