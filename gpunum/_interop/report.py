"""Steps that are handed to NumPy are never quiet: `explain` and `profile` list each with its line,
`strict=True` raises, and a long call that goes mostly to them warns."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from gpunum import _core, _timeline
from gpunum._core import C, hooks
from gpunum._lines import Line, users_line
from gpunum._trace.kinds import CALL, EXPLAIN

if TYPE_CHECKING:
    from gpunum._core import Trace

COMPILER = "the C compiler, if they take long enough"
LONG = 0.25  # seconds that must be lost before a warning
COPY_RATE = 5e9  # bytes a second, to the host and back
LARGE = 2048  # elements, of an array whose steps are reported wherever they run

_SHOWN: dict[str, dict[Any, Any]] = {}  # each file's registry of warnings
_NOT_STEPS = (
    "gpunum._convert.implicit",
    "gpunum._fuse",
    "gpunum._loops.as_written",
    "gpunum._loops.ordered",
)
_PRODUCTS = ("np.matmul", "np.dot", "np.tensordot", "np.inner")
_ADVICE = "docs/fuse.md lists what is fused, and what goes to CuPy."


class PerformanceWarning(UserWarning):
    """A step of a fused function is right, but much slower than it could be."""

    __module__ = "gpunum"


@dataclass
class Tally:
    times: int = 0
    computing: float = 0
    copying: float = 0
    advice: str = ""


class Handovers(dict[tuple[str, str, Line], Tally]):
    """Those of one call, by the library, what was handed to it, and where."""

    lost = 0.0
    has_warned = False


class Refusal(NamedTuple):
    """Why a round of a loop is left to Python."""

    construct: str
    line: Line
    log: str = ""
    """The compiler's, if that failed."""

    @property
    def what(self) -> str:
        return f"a loop that is not compiled because of {self.construct} at {self.line}"

    @property
    def advice(self) -> str:
        return "docs/loops.md lists what is compiled."


def warn(line: Line, text: str) -> None:
    warnings.warn_explicit(text, PerformanceWarning, *line, _SHOWN.setdefault(line.file, {}))


def _warn_if_slow(trace: Trace, tally: Tally, computing: float, copying: float) -> None:
    tally.computing += computing
    tally.copying += copying
    all_of_them: Handovers = trace.handovers
    all_of_them.lost += computing + copying
    is_most = all_of_them.lost >= LONG and (not LONG or all_of_them.lost > trace.seconds / 2)
    if not is_most or all_of_them.has_warned or trace.mode == EXPLAIN or not computing + copying:
        return
    all_of_them.has_warned = True
    (_, what, line), worst = max(all_of_them.items(), key=lambda x: x[1].computing + x[1].copying)
    lost = (
        "copying arrays from the GPU and back, for"
        if worst.copying > worst.computing
        else "NumPy, above all for"
    )
    warn(line, f"{trace.name}: most of the time goes to {lost} {what}. {worst.advice}".rstrip())


def check_not_strict(trace: Trace, what: str, why: str = "") -> None:
    if trace.is_strict:
        raise TypeError(
            f"{trace.name}: {what} at {users_line()} cannot be fused, and strict=True "
            f"forbids handing it to NumPy or CuPy. {why}".rstrip()
        )


def announce(
    trace: Trace, what: str, why: str = "", library: str = "NumPy", line: Line | None = None
) -> Tally:
    """Before a step is handed over."""
    if library != COMPILER:
        check_not_strict(trace, what, why)
    if trace.handovers is None:
        trace.handovers = Handovers()
    tally: Tally = trace.handovers.setdefault((library, what, line or users_line()), Tally())
    tally.times += 1
    return tally


def record(
    trace: Trace,
    what: str,
    library: str,
    seconds: float,
    line: Line | None = None,
    advice: str = "",
) -> None:
    if (recorder := _core.recorder.get(None)) is not None:
        line = line or users_line()
        device = "cpu" if library == "NumPy" else f"cuda:{trace.last_device}"
        reason = f"{trace.name} hands it to {library} at {line}"
        where, why = (
            ("NumPy", f"{what} is not fused")
            if library == "NumPy"
            else ("GPU", f"{what}, by {library}")
        )
        recorder(
            what,
            device,
            seconds,
            0,
            (0.0,) * 5,
            reason,
            0,
            0,
            _timeline.Cause(line, where, why, advice),
        )


def account(
    trace: Trace,
    what: str,
    tally: Tally,
    fetched: int,
    seconds: float,
    advice: str = "",
    line: Line | None = None,
) -> None:
    """After a step of NumPy's, which took so long once its arrays were there."""
    is_best = what in _PRODUCTS and not fetched and not advice
    tally.advice = "On the CPU, BLAS does it best." if is_best else advice or _ADVICE
    record(trace, what, "NumPy", seconds, line, tally.advice)
    _warn_if_slow(trace, tally, 0 if is_best else seconds, fetched / COPY_RATE)


def _holds_large(thing: Any, depth: int = 3) -> bool:
    if type(thing) in (tuple, list):
        return depth > 0 and any(_holds_large(each, depth - 1) for each in thing[:LARGE])
    is_array = hasattr(type(thing), "__array__") and not isinstance(thing, _core.Array)
    return is_array and isinstance(size := getattr(thing, "size", 0), int) and size >= LARGE


def _name_of(function: object) -> str:
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    module = str(getattr(function, "__module__", ""))
    if module == "_operator":
        return f"operator.{name}"
    is_numpys = module.partition(".")[0] == "numpy" and "." not in str(name)
    return f"np{module[5:]}.{name}" if is_numpys else str(name or type(function).__name__)


def note_other_code(
    trace: Trace,
    function: object,
    things: Any,
    took_array: bool,
    fetched: int,
    seconds: float,
    may_not_compute: bool,
) -> None:
    """C calls this after code that is not converted; and before it too, under `strict`. The things
    are its arguments and its result. Of a callee that may only be plotting, the copies count."""
    is_ours = getattr(function, "__module__", None) in _NOT_STEPS
    if (took_array or fetched or _holds_large(things)) and not is_ours:
        what = _name_of(function)
        if function is getattr:
            what = f"x.{(things[0] if type(things[0]) is tuple else things)[1]}"
        tally = announce(trace, what)
        if may_not_compute:
            tally.advice = "It is other code, which could reach any array. Call it less often."
            record(trace, what, "NumPy", 0.0, advice=tally.advice)
            _warn_if_slow(trace, tally, 0.0, fetched / COPY_RATE)
        else:
            is_draw = "andom" in f"{what} {getattr(function, '__module__', '')}" or what.startswith(
                "Generator."
            )
            account(
                trace,
                what,
                tally,
                fetched,
                seconds,
                "docs/scipy.md lists the draws that are fused." * is_draw,
            )


def note_on_gpu(trace: Trace, what: str, library: str, seconds: float | None) -> None:
    """After a step of CuPy's or cuFFT's. One that has only been recorded is timed when it runs."""
    if trace.mode == EXPLAIN:
        announce(trace, what, library=library)
    if seconds is not None:
        record(trace, what, library, seconds)


def note_loop(trace: Trace, refusal: Refusal, seconds: float) -> None:
    """After rounds that were left to Python for that reason."""
    tally = announce(trace, refusal.what, refusal.advice)
    tally.advice = refusal.advice
    if tally.times == 1:
        record(trace, refusal.what, "NumPy", 0.0, advice=refusal.advice)
    _warn_if_slow(trace, tally, seconds, 0.0)


def note_compiled_loop(
    trace: Trace, seconds: float, was_shared: bool, dependence: str | None
) -> None:
    if (recorder := _core.recorder.get(None)) is not None:
        line, what = users_line(), "a compiled loop"
        why = f", because {dependence}" if dependence else ""
        cause = _timeline.Cause(
            line, "cores", f"{what}, on {'all' if was_shared else 'one'} of them{why}"
        )
        recorder(what, "cpu", seconds, 0, (0.0,) * 5, f"{trace.name} has it at {line}", 0, 0, cause)


def note_no_kernel(refusal: Refusal) -> None:
    why = f"a loop that is no kernel because of {refusal.construct} at {refusal.line}"
    for timeline in _timeline.current.get():
        timeline.remarks[users_line()] = why, "docs/loops.md lists what a kernel lacks."


def note_slow_loop(trace: Trace, kind: int, seconds: float | None) -> None:
    """C calls this before it leaves a loop to NumPy, and then now and again with the time since."""
    what, advice = _timeline.SLOW_LOOPS[kind]
    is_errstate = kind == C.GNTR_RAISING_ERRSTATE
    if trace.refusal and not is_errstate:
        note_loop(trace, trace.refusal, seconds or 0.0)
    elif is_errstate or not trace.undecided_loops:
        tally = announce(trace, what, advice)
        if seconds is None:
            account(trace, what, tally, 0, 0.0, advice)
        elif kind != C.GNTR_SMALL_SEGMENTS:  # those are as fast as they can be
            tally.advice = advice
            _warn_if_slow(trace, tally, seconds, 0.0)
    if seconds is None and trace.mode == CALL and trace.small_steps:
        hooks.yield_all()  # NumPy is quicker on real arrays
