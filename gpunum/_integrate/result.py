"""What `integrate` returns, and its warning."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum._core import C

if TYPE_CHECKING:
    from collections.abc import Iterator


class IntegrationWarning(UserWarning):
    """An integral did not converge, so its value cannot be trusted."""

    __module__ = "gpunum"


class IntegrationStatus(enum.IntEnum):
    """Why an integral stopped. A batch has these numbers in an int8 array."""

    __module__ = "gpunum"

    CONVERGED = C.GN_CONVERGED
    SUBDIVISION_LIMIT = C.GN_SUBDIVISION_LIMIT
    ROUND_OFF = C.GN_ROUND_OFF
    DIVERGENT = C.GN_DIVERGENT
    NON_FINITE = C.GN_NON_FINITE
    FIXED_RULE = C.GN_FIXED_RULE
    UNRESOLVED = C.GN_UNRESOLVED


_ADVICE = {
    IntegrationStatus.SUBDIVISION_LIMIT: (
        "ran into the subdivision limit: raise limit=, or give jumps and peaks as points="
    ),
    IntegrationStatus.ROUND_OFF: (
        "stopped at round-off: loosen rtol=, set atol=, or give singularities as points="
    ),
    IntegrationStatus.DIVERGENT: (
        "seemed to diverge: check the integrand at the limits and at its poles"
    ),
    IntegrationStatus.NON_FINITE: (
        "met a NaN or an infinity: keep the limits within the integrand's domain, and rewrite what "
        "overflows"
    ),
    IntegrationStatus.UNRESOLVED: (
        "may have missed what lies between the samples: narrow the limits to where the integrand "
        "is not zero, or to its peaks"
    ),
}
_IN_SEVERAL = {
    IntegrationStatus.SUBDIVISION_LIMIT: (
        "ran out of evaluations: raise max_evaluations=, loosen rtol=, "
        "or set atol= if it may be zero"
    ),
    IntegrationStatus.ROUND_OFF: (
        "stopped at round-off: loosen rtol=, set atol=, or check that the integral is finite"
    ),
}


@dataclass(slots=True, eq=False)
class Integral:
    """Numbers for one integral, or arrays for a batch. It unpacks as `value, error`."""

    value: Any
    error: Any
    converged: Any
    status: Any
    evaluations: Any

    def __float__(self) -> float:
        return float(self.value)

    def __complex__(self) -> complex:
        return complex(self.value)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.value, self.error))


def integral(value: Any, error: Any, status: Any, evaluations: Any) -> Integral:
    if value.ndim:
        return Integral(value, error, status == 0, status, evaluations)
    number = int(status)
    return Integral(value, error, number == 0, IntegrationStatus(number), int(evaluations))


def complaint(result: Integral, name: str) -> str | None:
    """The text of the warning that the result calls for, if any."""
    known = _ADVICE if name == "integrate" else _ADVICE | _IN_SEVERAL
    if isinstance(result.status, IntegrationStatus):
        advice = known.get(result.status)
        return advice and f"the integral {advice}."
    if np.all(result.converged):
        return None
    counts = {
        text: int(np.count_nonzero(result.status == int(each))) for each, text in known.items()
    }
    if not (failures := sum(counts.values())):
        return None
    causes = " ".join(f"{count:,} {text}." for text, count in counts.items() if count)
    return f"{failures:,} of {result.value.size:,} integrals failed; .status says which. {causes}"
