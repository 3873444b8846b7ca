"""Tracing an integrand, with stand-ins for one point of one integral."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._graph.decode import decode, numbers_of
from gpunum._graph.expand import expand
from gpunum._graph.nodes import FLOAT64, Input, Scalar, Variable, supported
from gpunum._trace import labels, ufuncs, views
from gpunum._trace.call import Recording, record
from gpunum._trace.containers import is_array
from gpunum._trace.context import COPIED_BYTES, current, lift

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from gpunum._graph.nodes import DType, Node

MAX_BATCH_ARGUMENTS = 40  # a pass has 48 inputs
_ONE_POINT = (
    "An integrand gets one point, and one element of each array or list in the tuple args=. Take "
    "coefficients and tables from the closure."
)
_NO_NESTING = (
    "An integral cannot depend on a traced value. For a double integral, do the inner ones as a "
    "batch over a grid of the outer variable."
)


class Integrand:
    """Its variables are its formula's inputs, in order. All but the first have an operand."""

    def __init__(self, f: Callable[..., Any], args: Sequence[Any], dtype: DType) -> None:
        self.trace = _core.Trace("integrate", False, COPIED_BYTES)
        self.operands: list[Any] = []
        self.dtype = dtype
        self._f = f
        self._args = args
        self._nested = _core.current_trace() is not None

    def first_variable(self, dtype: DType) -> Any:
        return self.trace.add(Variable(0, uniform=False), dtype, (), ())

    def variable(self, operand: Any, uniform: bool) -> Any:
        """What stands for one integral's element of an array. Anything else stands for itself."""
        if not is_array(operand):
            return operand
        self.operands.append(operand)
        if len(self.operands) > MAX_BATCH_ARGUMENTS:
            raise ValueError(f"integrate: a batch can have {MAX_BATCH_ARGUMENTS} arrays at most")
        variable = Variable(len(self.operands), uniform or not operand.shape)
        return self.trace.add(variable, supported(operand.dtype), (), ())

    def _argument(self, given: Any, uniform: bool) -> Any:
        argument = self.variable(given, uniform)
        if argument is not given:
            return ufuncs.cast(argument, self.dtype) if given.dtype.kind == "f" else argument
        return self.dtype.type(given) if issubclass(type(given), np.floating) else given

    def at(self, x: Any, uniform_args: bool) -> Any:
        """Its value as a float64. Call this once, while the trace records."""
        args = [self._argument(each, uniform_args) for each in self._args]
        try:
            returned = self._f(x if self.dtype is FLOAT64 else ufuncs.cast(x, self.dtype), *args)
        except (TypeError, ValueError, IndexError) as error:
            if self._nested:
                error.add_note(_NO_NESTING)
            elif isinstance(error, IndexError) or any(map(is_array, self._args)):
                error.add_note(_ONE_POINT)
            raise
        y = None if returned is None or isinstance(returned, tuple | list) else lift(returned)
        if y is None or y.shape:
            what = type(returned).__name__ if y is None else f"an array of shape {y.shape}"
            raise ValueError(
                f"the integrand must return one number, not {what}. For a batch of integrals, put "
                "arrays in args=."
            )
        if y.dtype.kind == "c":
            raise TypeError("an integrand must be real; integrate its two parts one by one")
        labels.warn_of_units(self.trace, stacklevel=6)
        return y if y.dtype is FLOAT64 else ufuncs.cast(y, FLOAT64)

    def record(self) -> Recording:
        """Traces it for the adaptive method."""
        return record(self.trace, self.at, self.first_variable(FLOAT64), True)

    def frozen(self) -> Frozen:
        words, details, *_ = self.trace.key(self.record().results)
        nodes = expand(decode(words, details), keep_commands=False)
        numbers = numbers_of(nodes, self.trace.numbers)
        constants = {}
        for number, (op, _, shape, _) in enumerate(nodes):
            if isinstance(op, Scalar):
                constants[number] = numbers[op.number]
            elif isinstance(op, Input):
                part = views.strided(self.trace.arrays[op.array], op.offset, shape, op.strides)
                constants[number] = np.array(_core.to_host(part))
        return Frozen(nodes, constants)


@dataclass(frozen=True)
class Frozen:
    """An integrand as it was when it was traced. Its arguments are only those that were arrays."""

    nodes: list[Node]
    constants: dict[int, Any]
    """What each input and scalar held, by its node."""

    def __call__(self, *variables: Any) -> Any:
        trace = current()
        made: list[Any] = []
        for number, (op, dtype, shape, operands) in enumerate(self.nodes[:-1]):
            if isinstance(op, Variable):
                made.append(variables[op.number])
            elif isinstance(op, Scalar):
                made.append(trace.scalar(self.constants[number], dtype))
            elif isinstance(op, Input):
                made.append(trace.array(self.constants[number]))
            else:
                made.append(trace.add(op, dtype, shape, tuple(made[n] for n in operands)))
        return made[self.nodes[-1].operands[0]]
