"""The two things that every method is made of, adaptive integrals and sums, for a traced integrand.
untraced.py has the same for a function that is called."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum import _core
from gpunum._integrate import program
from gpunum._integrate.integrand import Integrand
from gpunum._integrate.parts import Outcome
from gpunum._integrate.program import Method

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from gpunum._integrate.unroll import Captured
    from gpunum._types import Device


class Settings(NamedTuple):
    rtol: float
    atol: float
    limit: int
    """On subdivisions along a line, and else on evaluations."""
    table: Any
    """The break points or the rule, in float64; or an empty tuple."""
    method: Method


def number_of(trace: _core.Trace, extra: Captured | float) -> Any:
    if isinstance(extra, float):
        return extra
    array = trace.arrays[extra.array]
    within = extra.offset % array.itemsize if array.dtype.kind == "c" else 0
    if isinstance(array, np.ndarray):
        element = _core.element(array, extra.offset - within)
    else:
        element = array._view(extra.offset - within, (), ())[()]
    return element.imag if within else element.real


class Engine:
    is_traced = True

    def __init__(self, name: str, device: Device | None) -> None:
        self.name = name
        self.device = device

    def prepared(self, f: Callable[..., Any], coordinates: int) -> Callable[..., Any]:
        """One of the user's functions, in a form that takes this engine's points."""
        return f

    def adapt(
        self, f: Callable[..., Any], limits: Sequence[Any], args: Sequence[Any], settings: Settings
    ) -> Outcome:
        """Between two limits; or over those of the rule's first regions that the limits count."""
        return self.adapt_traced(self.traced(f, settings.method.dimensions, args), limits, settings)

    def traced(self, f: Callable[..., Any], dimensions: int, args: Sequence[Any]) -> Integrand:
        integrand = Integrand(self.name, f, dimensions or 1, args)
        if dimensions:  # a cubature's bookkeeping is on the host, and so are its results
            arrays = integrand.trace.arrays
            arrays[:] = map(_core.to_host, arrays)
        return integrand

    def adapt_traced(self, integrand: Integrand, limits: Sequence[Any], how: Settings) -> Outcome:
        """This uses the integrand up."""
        return Outcome(*self._run(integrand, limits, program.adaptive, how.method, how))

    def add_up(self, f: Callable[..., Any], args: Sequence[Any], points: int) -> Any:
        """The sum of `f(i, *args)` for each `i` below `points`."""
        return self._run(Integrand(self.name, f, None, args), (), program.summing, points)[0]

    def _run(
        self,
        integrand: Integrand,
        limits: Sequence[Any],
        make: Any,
        how: Any,
        settings: Any = (0, 0, 0, ()),
    ) -> tuple[Any, ...]:
        trace = integrand.trace
        operands = [*limits, *integrand.operands]
        made = make(
            integrand.graph(), tuple([(x.dtype, x.shape, x.strides) for x in operands]), how
        )
        trace.append_numbers(*settings[:3], *[number_of(trace, each) for each in made.notes])
        trace.arrays.extend([*operands, settings[3]] if len(settings[3]) else operands)
        return trace.run((), None, self.device, None, None, made)
