"""Tracing an integrand, with stand-ins for one point of one integral."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum import _core
from gpunum._integrate.parts import COMPLEX128, Form, NotANumber, form_of, numbers_in
from gpunum._ir.decode import decode, numbers_of
from gpunum._ir.nodes import FLOAT64, INT64, Input, Result, Scalar, Variable, supported
from gpunum._ir.rewrite import rewritten
from gpunum._numpy import ufuncs, views
from gpunum._passes.expand import EXPAND_ALL
from gpunum._plain import is_refusal
from gpunum._trace.containers import is_array
from gpunum._trace.context import current, lift
from gpunum._trace.kinds import FORMULA

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from gpunum._ir.nodes import Node, Op

_REAL_NUMBER = Form()


class Untraceable(Exception):
    """Its cause says why the integrand has no formula."""


class Nested(TypeError):
    """An integral inside an integrand depends on the outer one's point."""


class Graph(NamedTuple):
    """A traced integrand, without its numbers."""

    words: bytes
    details: tuple[Op, ...]
    arrays: int
    numbers: int
    form: Form


class Integrand:
    """`f(*coordinates, *args)`, traced. Its variables are its formula's inputs, in order, and all
    but the coordinates have an operand. With no `dimensions`, the one coordinate counts points."""

    def __init__(
        self, name: str, f: Callable[..., Any], dimensions: int | None, args: Sequence[Any]
    ) -> None:
        trace = self.trace = _core.Trace(name, FORMULA)
        self.operands: list[Any] = []
        self._coordinates = 1 if dimensions is None else dimensions
        self._is_uniform = dimensions is not None
        dtype = INT64 if dimensions is None else FLOAT64
        with trace:
            point = [trace.add(Variable(n, False), dtype, (), ()) for n in range(self._coordinates)]
            given = list(map(self._variable, args))
            try:
                returned = f(*point, *given)
            except (Nested, NotANumber):
                raise
            except Exception as error:
                _core.pass_on_interrupt(error)
                if is_refusal(error):  # NumPy may drop a mask too, as np.interp does
                    raise
                raise Untraceable from error
            is_plain = isinstance(returned, _core.Value) and returned._trace is trace
            if is_plain and returned.dtype is FLOAT64 and not returned.ndim:
                self.form, self.results = _REAL_NUMBER, (returned,)
            else:
                self.form, self.results = _as_results(returned)

    def _variable(self, operand: Any) -> Any:
        """What stands for one integral's element of an array. Anything else stands for itself."""
        if not is_array(operand):
            return operand
        dtype = supported(operand.dtype)
        if dtype.kind == "c":
            return ufuncs.paired(self._variable(operand.real), self._variable(operand.imag), dtype)
        number = self._coordinates + len(self.operands)
        self.operands.append(operand)
        return self.trace.add(
            Variable(number, self._is_uniform or not operand.shape), dtype, (), ()
        )

    def graph(self) -> Graph:
        words, details, arrays, _ = self.trace.key(self.results)
        return Graph(words, details, arrays, self.trace.number_count, self.form)

    def frozen(self, is_variable: tuple[bool, ...]) -> Frozen:
        words, details, *_ = self.trace.key(self.results)
        nodes = rewritten(decode(words, details), EXPAND_ALL)
        numbers = numbers_of(nodes, self.trace.numbers)
        constants: dict[int, Any] = {}
        for number, (op, _, shape, _) in enumerate(nodes):
            if isinstance(op, Scalar):
                constants[number] = numbers[op.number]
            elif isinstance(op, Input):
                part = views.strided(self.trace.arrays[op.array], op.offset, shape, op.strides)
                constants[number] = np.array(_core.to_host(part))
        return Frozen(nodes, constants, self.form.numbers is not None, is_variable)


def _as_results(returned: Any) -> tuple[Form, tuple[Any, ...]]:
    numbers = list(map(lift, numbers_in(returned)))
    if shapes := [each.shape for each in numbers if each.shape]:
        raise NotANumber(f"an array of shape {shapes[0]}")
    form = form_of(returned, numbers)
    dtype = COMPLEX128 if form.is_complex else FLOAT64
    return form, tuple([ufuncs.cast(each, dtype) for each in numbers])


@dataclass(frozen=True)
class Frozen:
    """An integrand as it was when it was traced."""

    nodes: list[Node]
    constants: dict[int, Any]
    """What each input and scalar held, by its node."""
    gives_tuple: bool
    is_variable: tuple[bool, ...]
    """For each coordinate and argument. The others are among the constants."""

    def __call__(self, *given: Any) -> Any:
        trace = current()
        variables = [
            part
            for each in map(lift, itertools.compress(given, self.is_variable))
            for part in ((each.real, each.imag) if each.dtype.kind == "c" else (each,))
        ]
        made: list[Any] = []
        results = []
        for number, (op, dtype, shape, operands) in enumerate(self.nodes):
            if isinstance(op, Result):
                results.append(made[operands[0]])
            elif isinstance(op, Variable):
                made.append(ufuncs.cast(variables[op.number], dtype))
            elif isinstance(op, Scalar):
                made.append(trace.scalar(self.constants[number], dtype))
            elif isinstance(op, Input):
                made.append(trace.array(self.constants[number]))
            else:
                made.append(trace.add(op, dtype, shape, tuple(made[n] for n in operands)))
        return tuple(results) if self.gives_tuple else results[0]
