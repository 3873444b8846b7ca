"""`x[mask]`, which is compacted only if its shape is needed. Until then it is all of `x` and the
mask, so arithmetic on it, its reductions and its assignment through the same mask fuse."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpunum._core import Masked, Value, current_trace
from gpunum._ir.nodes import BOOL
from gpunum._ir.operations import NUMBERS
from gpunum._numpy import (
    assignments,
    indexing,
    indirect,
    reductions,
    ufuncs,
    views,
    writes,
)
from gpunum._numpy.arguments import Arguments, Keywords, xp
from gpunum._numpy.registry import rule_for
from gpunum._trace.containers import Deferred, map_items, resolved
from gpunum._trace.context import asked_for, materialise, refuse_if
from gpunum._trace.errors import Unsupported
from gpunum._trace.kinds import READ

WHERE = NUMBERS["where"]  # for csrc/array/selection.c
_SCALARS = (int, float, complex, bool, np.generic, type(None))
_ELEMENTWISE = {np.clip, np.round, np.where, np.nan_to_num, np.angle, np.sinc, np.isclose}


def _over(mask: Value, values: Value) -> Value:
    extra = values.ndim - mask.ndim
    return mask[(..., *[None] * extra)] if extra else mask


class Selection(Masked, Deferred):
    """It passes for an ndarray. Once it has been compacted it only forwards to that array."""

    __slots__ = ()
    _is_selection = True  # for csrc/python/defer.c

    @property
    def _snapshot(self) -> Value:
        return self._chooser[0]

    def _is_by(self, snapshot: Value, given: Value, version: int) -> bool:
        is_unchanged = given is self._chooser[1] and version == self._chooser[2] >= 0
        return is_unchanged or self._snapshot._is_same_as(snapshot)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    def _is_lazy(self) -> bool:
        if self._values is None:
            return False
        trace: Any = self._values._trace
        return not trace.is_direct and trace is current_trace()

    def _parts(self) -> list[Any]:
        if self._values is None:
            return list(self._started or [self._compacted])
        return [self._values, self._snapshot]

    def _array(self) -> Any:
        if self._is_lazy():
            self._started = indirect.start_compacting(self._values, self._snapshot)
            self._forget()  # or the segment would store them
        if self._started is not None and self._started[0]._trace is current_trace():
            self._compacted, self._started = indirect.finish_compacting(*self._started), None
        elif self._started is not None:  # the call ended in between
            roomy, count = (materialise(each, READ) for each in self._started)
            self._compacted, self._started = roomy[:count].copy(), None
        elif self._values is not None:
            self._compacted = materialise(self._values, READ)[materialise(self._snapshot, READ)]
            self._forget()
        return self._compacted

    @property
    def dtype(self) -> Any:
        return self._parts()[0].dtype

    @property
    def ndim(self) -> Any:
        if self._values is None:
            return self._parts()[0].ndim
        return self._values.ndim - self._snapshot.ndim + 1

    def _lined_up(self, operands: Arguments) -> list[Any] | None:
        """What to compute with in place of each, if the operation can wait."""
        if not self._is_lazy():
            return None
        made = []
        for each in operands:
            if type(each) is Selection:
                fits = each is self or (
                    each._is_lazy()
                    and each._values.ndim == self._values.ndim
                    and self._is_by(*each._chooser)
                )
            else:
                is_array = isinstance(each, Value) or type(each) is np.ndarray
                fits = each.ndim < self.ndim if is_array else isinstance(each, _SCALARS)
            if not fits:
                return None
            made.append(each._values if type(each) is Selection else each)
        return made

    def _map(
        self, lazily: Callable[..., Any], plainly: Callable[..., Any], operands: Arguments
    ) -> Any:
        if (values := self._lined_up(operands)) is not None:
            with suppress(Unsupported):
                if isinstance(result := lazily(*values), Value):
                    return Selection(result, self._chooser)
        return plainly(*map(resolved, operands))

    # csrc/array/operators.c calls these two for what it does not do itself.

    def _operate(self, ufunc: np.ufunc, *operands: object) -> Any:
        if _may_raise(ufunc, operands):
            self._array()
        return self._map(ufuncs.IN_PYTHON[ufunc], ufuncs.IN_PYTHON[ufunc], operands)

    def _operate_in_place(self, ufunc: np.ufunc, other: object) -> Any:
        values = None if _may_raise(ufunc, (self, other)) else self._lined_up((self, other))
        ufuncs.in_place(ufunc)(*(values or (self._array(), resolved(other))))
        return self

    def _reduce(self, name: str, along: reductions.Along) -> Value | None:
        is_whole = along.axis is None or (self.ndim == 1 and along.axis in (0, -1))
        is_extreme = name in ("min", "max")
        is_known = name in reductions.TOTALS and not (is_extreme and self.dtype.kind == "c")
        if along.keepdims or not (is_known and is_whole and self._is_lazy() and self._values.size):
            return None
        mask = _over(self._snapshot, self._values)
        if not is_extreme:
            return reductions.masked(name, self._values, mask, along._replace(axis=None))
        text = f"zero-size array to reduction operation {name}imum which has no identity"
        refuse_if(~xp.any(mask), text)
        return reductions.extreme(name, self._values, mask)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, **keywords: object
    ) -> object:
        is_plain = method == "__call__" and not keywords and not ufunc.signature
        if is_plain and not _may_raise(ufunc, inputs):
            return self._map(lambda *values: ufuncs.apply(ufunc, *values), ufunc, inputs)
        given, named = map_items(resolved, (inputs, keywords))
        return getattr(ufunc, method)(*given, **named)

    def __array_function__(
        self,
        function: Callable[..., object],
        types: object,
        arguments: Arguments,
        keywords: Keywords,
    ) -> object:
        is_elementwise = function in _ELEMENTWISE and (function is not np.where or arguments[2:])
        if is_elementwise and not keywords:
            return self._map(function, function, arguments)
        rule, is_first = rule_for(function), bool(arguments) and arguments[0] is self
        with suppress(Unsupported):
            is_plain = len(arguments) == 1 and keywords.keys() <= {"axis", "ddof", "dtype"}
            if is_first and rule.total and is_plain:
                return rule.result(arguments, keywords)
            is_unweighted = len(arguments) < 5 and "weights" not in keywords
            if is_first and function is np.histogram and is_unweighted and self._is_lazy():
                mask = _over(self._snapshot, self._values)
                return rule.signature.call((self._values, *arguments[1:]), keywords, mask=mask)
        given, named = map_items(resolved, (arguments, keywords))
        return function(*given, **named)

    def astype(self, dtype: DTypeLike, *arguments: object, **keywords: object) -> object:
        if arguments or keywords:
            return self._array().astype(dtype, *arguments, **keywords)
        return self._map(
            lambda x: views.astype(x, asked_for(dtype)), lambda x: x.astype(dtype), [self]
        )

    def __setattr__(self, name: str, value: object) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            setattr(self._array(), name, value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__array"):  # NumPy would look for memory before it tried __array__
            raise AttributeError(name)
        return getattr(self._array(), name)


def _may_raise(ufunc: np.ufunc, operands: Arguments) -> bool:
    """For an element that the mask leaves out, as a negative power of an integer would."""
    is_array = ufunc is np.power and getattr(operands[1], "ndim", 0) > 0
    return is_array and operands[1].dtype.kind == "i"


def _forwarding(name: str) -> Callable[..., object]:
    return lambda self, *arguments, **keywords: getattr(self._array(), name)(*arguments, **keywords)


def _as_function(function: Callable[..., object]) -> Callable[..., object]:
    return lambda self, *arguments, **keywords: function(self, *arguments, **keywords)


for _name in ["sum", "prod", "mean", "var", "std", "min", "max", "any", "all"]:
    setattr(Selection, _name, _as_function(getattr(np, _name)))
_FORWARDED = """len iter getitem setitem contains bool int float complex index repr str format
matmul rmatmul imatmul copy deepcopy reduce_ex array dlpack dlpack_device buffer"""
for _name in _FORWARDED.split():
    setattr(Selection, f"__{_name}__", _forwarding(f"__{_name}__"))


def _is_leading_mask(a: Value, key: Value) -> bool:
    return key.dtype == BOOL and 0 < key.ndim <= a.ndim and key._trace is a._trace


def subscript(a: Value, key: object) -> object:
    """`a[key]`, for a key with an array in it."""
    if not isinstance(key, Value) or not _is_leading_mask(a, key):
        return indexing.subscript(a, key)
    if key.shape != a.shape:
        indexing.check_mask(key, a.shape, 0)
    mask = (key._copy(BOOL, key._order, False), key, key._version)
    return Selection(a._copy(a.dtype, a._order, False), mask)


def assign(a: Value, key: Any, value: Any) -> None:
    is_lazy = type(value) is Selection and value._is_lazy() and value._values.shape == a.shape
    is_mask = is_lazy and isinstance(key, Value) and _is_leading_mask(a, key)
    if is_mask and value._is_by(key, key, key._version):
        values = value._values if value.dtype == a.dtype else ufuncs.cast(value._values, a.dtype)
        chosen = [_over(value._snapshot, a), values, a]
        writes.overwrite(a, ufuncs.elementwise("where", a.dtype, chosen, [BOOL, a.dtype, a.dtype]))
    else:
        assignments.assign(a, key, value)
