"""What `integrate` and `integrate_nd` share: their checks, and how a method gets its engine."""

from __future__ import annotations

import math
import operator
import time
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._integrate.engine import Engine
from gpunum._integrate.integrand import Nested, Untraceable
from gpunum._integrate.parts import Outcome, home_of
from gpunum._integrate.result import IntegrationStatus, IntegrationWarning, complaint, integral
from gpunum._interop import report
from gpunum._options import in_force
from gpunum._trace.containers import as_operand, is_array, resolved
from gpunum._trace.context import depth_of_caller, lift, materialise
from gpunum._trace.kinds import READ

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from gpunum._core import Trace
    from gpunum._integrate.result import Integral
    from gpunum._types import Device

    Method = Callable[[Engine, list[Any]], Outcome]

NAMES = ("integrate", "integrate_nd")
MOST_ARRAYS = 42  # a formula has 48 inputs, and a method adds some
SECONDS_EACH = 1e-5  # for an easy integral, on one core
_ONE_POINT = (
    "An integrand gets one point, and one element of each array or list in the tuple args=. Take "
    "coefficients and tables from the closure."
)


def checked_count(name: str, given: Any, least: int, most: int) -> int:
    try:
        count = operator.index(given)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {given!r}") from None
    if not least <= count <= most:
        raise ValueError(f"{name} must be from {least:,} to {most:,}, not {count:,}")
    return count


def check_call(name: str, f: Any, rtol: float | None, atol: float) -> None:
    if not callable(f):
        raise TypeError(f"{name}: f must be a function, not {f!r}")
    if not (0 <= atol < math.inf and (rtol is None or 0 <= rtol < math.inf)):
        raise ValueError(f"{name}: rtol={rtol} and atol={atol} must be finite and not negative")


def check_operands(given: Sequence[Any]) -> None:
    """A tuple among the arguments is no array: it reaches the integrand as it is."""
    for each in given:
        if not isinstance(each, tuple):
            _core.check_plain(each)


def checked_limit(given: Any) -> Any:
    """A limit of integration, as an array of float64."""
    if type(given) is float or type(given) is int:
        limit, has_nan = np.array(float(given)), given != given
    else:
        limit = _core.as_array(given)
        if limit.dtype.kind == "c":
            raise TypeError("a limit of integration must be real, not complex")
        limit = limit.astype(float, copy=False)
        has_nan = limit.size and math.isnan(np.max(limit))
    if has_nan:
        raise ValueError("a limit of integration is NaN")
    return limit


def asked_device(device: Device | None) -> int:
    return in_force("device") if device is None else _core.device_code(device)


def _by_calling(name: str, method: Method, operands: Any, device: Any, cause: Any) -> Outcome:
    from gpunum._integrate.untraced import Calling

    home = home_of(operands)
    if asked_device(home or device) not in map(_core.device_code, ["auto", "cpu"]):
        cause.add_note('An integrand that cannot be traced runs only on the CPU: use device="cpu".')
        raise cause from None
    if (trace := _core.current_trace()) is not None:
        report.check_not_strict(trace, name, str(cause))
    engine, started = Calling(name), time.perf_counter()
    try:
        outcome = method(engine, [_core.to_host(x) if is_array(x) else x for x in operands])
        if engine.first_error and np.any(outcome.status == IntegrationStatus.NON_FINITE):
            raise engine.first_error
    except (TypeError, ValueError, IndexError) as error:
        if any(map(is_array, operands)):
            error.add_note(_ONE_POINT)
        raise
    if (record := _core.recorder.get(None)) is not None:
        are_arrays = all(each.takes_arrays is not False for each in engine.functions)
        how = "with arrays" if are_arrays else "point by point"
        reason = f"the integrand cannot be traced, so it is called {how}"
        record(name, "cpu", time.perf_counter() - started, 0, (0.0,) * 5, reason, 0, 0)
    return outcome.on_host().on(home)


def _by_any_engine(name: str, method: Method, given: Sequence[Any], device: Any) -> Outcome:
    operands = [x if type(x) in (int, float) else as_operand(x) for x in given]
    try:
        return method(Engine(name, device), operands)
    except Untraceable as refusal:
        cause = refusal.__cause__
    return _by_calling(name, method, operands, device, cause)


def _on_gpu(trace: Trace, given: list[Any]) -> list[Any] | None:
    """With DeviceArrays for the batch, if the fused call is on a GPU or should move there."""
    batch = {n: lift(x) for n, x in enumerate(given) if isinstance(x, _core.Value) and x.ndim}
    if not batch or trace.is_direct:
        return None
    size = math.prod(np.broadcast_shapes(*(each.shape for each in batch.values())))
    whole = tuple(x._copy(x.dtype, None, False) if x._which_part else x for x in batch.values())
    seconds = SECONDS_EACH * size / in_force("cpu_threads")
    lent = trace.lend_on_gpu(whole, seconds) if trace.goes_to_gpu(seconds) else None
    if not lent:
        return None
    arrays = dict(zip(batch, lent[1], strict=True))
    return [arrays[n] if n in arrays else _real(x) for n, x in enumerate(given)]


def _real(thing: Any) -> Any:
    return materialise(thing, READ) if isinstance(thing, _core.Value) else as_operand(thing)


def _in_fused(trace: Trace, name: str, method: Method, given: Any, device: Any) -> Outcome:
    """It ends a segment, and a batch then runs where the fused call does."""
    trace.can_replay = False  # a replay would not run it
    given = list(map(resolved, given))
    on_gpu = _on_gpu(trace, given) if device is None else None
    was_handing, trace.is_handing = trace.is_handing, True
    try:
        if on_gpu:
            with suppress(Untraceable):
                return method(Engine(name, None), on_gpu)
        if device is None and any(isinstance(x, _core.Value) and x.ndim for x in given):
            device = "cpu"
        operands = [_core.to_host(x) if is_array(x) else x for x in map(_real, given)]
        return _by_any_engine(name, method, operands, device)
    finally:
        trace.is_handing = was_handing


def _adopted(trace: Trace, array: Any) -> Any:
    """As a value that does not tie the fused call's results to the GPU."""
    if not isinstance(array, _core.DeviceStorage):
        return array
    if array.device == "cpu" or trace.last_device < 0 or not array.size:
        return lift(array)
    return trace.take_from_gpu(array, array._address, array.dtype, (0, array.shape, array.strides))


def solve(name: str, method: Method, given: Sequence[Any], device: Device | None) -> Integral:
    """`method` gets an engine, and the limits and arguments that were `given` as real arrays."""
    if len(given) > MOST_ARRAYS and sum(map(is_array, given)) > MOST_ARRAYS:
        raise ValueError(f"{name}: a batch can have 40 arrays at most, besides two of limits")
    trace = _core.current_trace()
    if trace is None:
        outcome = _by_any_engine(name, method, given, device)
    elif trace.has_segments:
        outcome = _in_fused(trace, name, method, given, device)
    else:
        try:
            outcome = _by_any_engine(name, method, given, device)
        except (TypeError, ValueError) as error:
            if trace.name not in NAMES:
                raise
            raise Nested(
                "an integral inside an integrand cannot depend on its point. For a double "
                "integral, use gn.integrate_nd."
            ) from error
    result = integral(*outcome)
    if result.converged is not True and (text := complaint(result, name)):
        warnings.warn(text, IntegrationWarning, depth_of_caller())
    if trace is not None and trace.has_segments:
        for field in result.__slots__:
            setattr(result, field, _adopted(trace, getattr(result, field)))
    return result
