"""For each reduction: what a chunk leaves, how such states merge, and how one becomes the result.

`start` is traced with the chunk's formula. The others run in NumPy, on structured arrays. The
reduced axes are kept throughout, with length one.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._ir.nodes import FLOAT32, FLOAT64, INT64
from gpunum._trace.context import lift

if TYPE_CHECKING:
    from gpunum._ir.nodes import DType, Reduce

Fields = dict[str, Any]


class State:
    """For a reduction that merges as it starts: the extremes, truth, counts, and exact totals."""

    def __init__(self, how: Reduce, element: DType) -> None:
        self.how = how
        self.element = element
        self.skips_nan = how.name.startswith("nan") and element.kind == "f"
        self.along: dict[str, Any] = {"axis": how.axes, "keepdims": True}

    def reduce(self, name: str, x: Any, dtype: Any = None) -> Any:
        return _core.reduce(name, x, self.how.axes, dtype, None, True, 0, "cpu")

    def count(self, x: Any) -> Any:
        if self.skips_nan:
            return self.reduce("count_nonzero", ~np.isnan(x))
        return np.int64(math.prod(x.shape[axis] for axis in self.how.axes))

    def rounded(self, x: Any) -> Any:
        """NumPy rounds each float to `dtype=` before it reduces them."""
        return x.astype(FLOAT32) if self.how.dtype == FLOAT32 and self.element == FLOAT64 else x

    def start(self, x: Any) -> Fields:
        return {"value": self.reduce(self.how.name, x, self._dtype_argument())}

    def merge(self, states: Any) -> Fields:
        name = "sum" if self.how.name == "count_nonzero" else self.how.name
        return {"value": self.reduce(name, states["value"], self._dtype_argument())}

    def finish(self, state: Any) -> Any:
        return state["value"]

    def _dtype_argument(self) -> DType | None:
        return self.how.dtype if self.how.name.endswith(("sum", "prod")) else None


class Total(State):
    """Float sums, and means."""

    def start(self, x: Any) -> Fields:
        wide = FLOAT64 if self.how.dtype.kind == "f" else self.how.dtype
        total = self.reduce("nansum" if self.skips_nan else "sum", self.rounded(x), wide)
        return {"total": total, "count": self.count(x) if "mean" in self.how.name else np.int64(0)}

    def merge(self, states: Any) -> Fields:
        return {
            name: self.reduce("sum", states[name], states[name].dtype)
            for name in ("total", "count")
        }

    def finish(self, state: Any) -> Any:
        return state["total"] / state["count"] if "mean" in self.how.name else state["total"]


class Product(State):
    """The exponent is held apart, so that only the final value can overflow."""

    def start(self, x: Any) -> Fields:
        mantissa, exponent = np.frexp(self.rounded(x).astype(FLOAT64))
        # Mantissas lie in [1/2, 1). Doubling the right number of them brings their product near 1.
        ordinary = np.isfinite(mantissa) & (mantissa != 0)
        doubled = np.rint(-self.reduce("sum", np.log2(np.where(ordinary, abs(mantissa), 1))))
        position: Any = 0
        for axis in self.how.axes:
            along = np.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - 1 - axis))
            position = position * x.shape[axis] + lift(along)
        return {
            "mantissa": self.reduce("prod", np.where(position < doubled, 2 * mantissa, mantissa)),
            "exponent": self.reduce("sum", np.where(ordinary, exponent, 0)) - doubled.astype(INT64),
        }

    def merge(self, states: Any) -> Fields:
        mantissa, exponent = np.frexp(states["mantissa"])
        return {
            "mantissa": self.reduce("prod", mantissa),
            "exponent": self.reduce("sum", states["exponent"] + exponent),
        }

    def finish(self, state: Any) -> Any:
        return np.ldexp(state["mantissa"], np.clip(state["exponent"], -4096, 4096))


class Moments(State):
    """The mean is `shift + rest`. In one float its rounding would spoil data far from zero."""

    def start(self, x: Any) -> Fields:
        prefix = "nan" if self.skips_nan else ""
        count = self.count(x)
        shift = self.reduce(prefix + "mean", x, FLOAT64)
        return {
            "count": count,
            "shift": shift,
            "rest": self.reduce(prefix + "mean", x - shift),
            "squares": self.reduce(prefix + "var", x, FLOAT64) * count,
        }

    def merge(self, states: Any) -> Fields:
        def total(values: Any) -> Any:
            return np.sum(values, where=states["count"] > 0, **self.along)

        count = total(states["count"])
        weight = states["count"] / count
        shift = total(weight * states["shift"])
        offset = (states["shift"] - shift) + states["rest"]
        rest = total(weight * offset)
        squares = total(states["squares"] + states["count"] * (offset - rest) ** 2)
        return {"count": count, "shift": shift, "rest": rest, "squares": squares}

    def finish(self, state: Any) -> Any:
        freedom = np.maximum(state["count"] - self.how.ddof, 0)
        variance = state["squares"] / freedom
        variance = np.where(freedom > 0, variance, np.nan) if self.skips_nan else variance
        return np.sqrt(variance) if self.how.name.endswith("std") else variance


class Search(State):
    """`index` starts as the chunk's own, and partials.py moves it to the whole array's."""

    def start(self, x: Any) -> Fields:
        end = self.how.name[-3:]
        found = self.count(x) > 0
        if self.skips_nan:
            x = np.where(np.isnan(x), np.inf if end == "min" else -np.inf, x)
        axis = self.how.axes[0] if len(self.how.axes) == 1 else None
        index = _core.reduce("arg" + end, x, axis, None, None, True, 0, None)
        return {"best": self.reduce(end, x), "index": index, "found": found}

    def merge(self, states: Any) -> Fields:
        best = self.reduce(self.how.name[-3:], states["best"])
        wins = (states["best"] == best) | np.isnan(states["best"])
        index = np.min(states["index"], where=wins, initial=np.iinfo(INT64).max, **self.along)
        return {"best": best, "index": index, "found": self.reduce("any", states["found"])}

    def finish(self, state: Any) -> Any:
        if not state["found"].all():
            raise ValueError("All-NaN slice encountered")
        return state["index"]


def state_for(how: Reduce, element: DType) -> State:
    name, inexact = how.name.removeprefix("nan"), how.dtype.kind == "f"
    kinds = {
        "sum": Total if inexact else State,
        "mean": Total,
        "prod": Product if inexact else State,
        "var": Moments,
        "std": Moments,
        "argmin": Search,
        "argmax": Search,
    }
    return kinds.get(name, State)(how, element)
