"""What an integrand returns, as real parts; and the four arrays that every method gives."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum import _core
from gpunum._core import C
from gpunum._integrate.result import IntegrationStatus as Status
from gpunum._ir.nodes import FLOAT64, INT64
from gpunum._trace.containers import is_array

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from gpunum._integrate.engine import Settings
    from gpunum._ir.index_maps import Shape
    from gpunum._ir.nodes import DType

MOST_PARTS = C.GN_MOST_PARTS  # on the same points
COMPLEX128, INT8 = np.dtype(np.complex128), np.dtype(np.int8)


class Form(NamedTuple):
    numbers: int | None = None
    """In the tuple; None if the integrand returns one number."""
    is_complex: bool = False

    @property
    def parts(self) -> int:
        return (self.numbers or 1) * (1 + self.is_complex)

    @property
    def dtypes(self) -> tuple[DType, ...]:
        """As in kernels/portable/integral.h."""
        return COMPLEX128 if self.is_complex else FLOAT64, FLOAT64, INT8, INT64

    def shape(self, batch: Shape) -> Shape:
        return batch if self.numbers is None else (self.numbers, *batch)

    def groups(self, size: int = MOST_PARTS) -> Iterator[range]:
        return (range(n, min(n + size, self.parts)) for n in range(0, self.parts, size))


class Outcome(NamedTuple):
    value: Any
    error: Any
    status: Any
    evaluations: Any

    def on_host(self) -> Outcome:
        """Copies, which can be written to."""
        return Outcome(*(np.array(_core.to_host(each)) for each in self))

    def on(self, device: Any) -> Outcome:
        """From the host, as a call on that device's arrays gives it."""
        if not self.value.ndim:
            return Outcome(*(each[()] for each in self))
        return self if device is None else Outcome(*(_core.to_device(x, device) for x in self))

    def put(self, chosen: Any, other: Outcome, is_taken: Any) -> None:
        """`other` has the members that the mask has `chosen`, along its last axis."""
        for own, new in zip(self, other, strict=True):
            own[..., chosen] = np.where(is_taken, new, own[..., chosen])


class NotANumber(ValueError):
    def __str__(self) -> str:
        return (
            f"the integrand must return one number or a tuple of them, not {self.args[0]}. For a "
            "batch of integrals, put arrays in args=."
        )


def numbers_in(returned: Any) -> tuple[Any, ...]:
    if returned is None or (isinstance(returned, tuple | list) and not returned):
        raise NotANumber(repr(returned))
    return tuple(returned) if isinstance(returned, tuple | list) else (returned,)


def form_of(returned: Any, numbers: Iterable[Any]) -> Form:
    count = len(returned) if isinstance(returned, tuple | list) else None
    return Form(count, any(each.dtype.kind == "c" for each in numbers))


def for_each(returned: Any, function: Callable[[Any], Any]) -> Any:
    made = tuple(map(function, numbers_in(returned)))
    return made if isinstance(returned, tuple | list) else made[0]


def batch_shape(operands: Iterable[Any]) -> Shape:
    return np.broadcast_shapes(*(each.shape for each in operands if is_array(each)))


def members_of(operands: Iterable[Any], chosen: Any) -> tuple[Any, ...]:
    """On the host, with one axis for the members that the mask has `chosen`."""
    return tuple(
        np.broadcast_to(_core.to_host(x), chosen.shape)[chosen] if is_array(x) else x
        for x in operands
    )


def home_of(operands: Iterable[Any]) -> Any:
    """The device of the first DeviceArray among them; or None."""
    return next((x.device for x in operands if isinstance(x, _core.DeviceStorage)), None)


def tolerance_of(outcome: Outcome, how: Settings) -> Any:
    return np.fmax(how.atol, how.rtol * abs(outcome.value))


def with_doubts(outcome: Outcome, is_doubted: Any, is_blind: Any) -> None:
    """Marks what may have missed something, as zeros may have where the formula cannot be read."""
    is_zero = (outcome.value == 0) & (outcome.error == 0)
    is_marked = (is_doubted | (is_zero & is_blind)) & (outcome.status != Status.NON_FINITE)
    outcome.error[is_marked] = np.inf
    outcome.status[is_marked & (outcome.status == Status.CONVERGED)] = Status.UNRESOLVED


def retry(outcome: Outcome, args: Any, method: Callable[[Any, int], Outcome], adds: bool) -> None:
    """Gives the members that have not converged to another method, and keeps what is better."""
    if outcome.status.any():
        chosen = (outcome.status != Status.CONVERGED).reshape(-1, outcome.status.shape[-1]).any(0)
        before = Outcome(*(each[..., chosen] for each in outcome))
        after = method(members_of(args, chosen), int(chosen.sum()))
        # A rule's nodes come far nearer to a pole, or into a corner, than a lattice's points.
        is_open = np.isin(before.status, [Status.SUBDIVISION_LIMIT, Status.UNRESOLVED])
        outcome.put(chosen, after, ((after.error < before.error) & is_open) | (not adds))
        outcome.evaluations[..., chosen] = after.evaluations + adds * before.evaluations
