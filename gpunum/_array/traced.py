"""The traced value. It takes part in NumPy's protocols, and what it cannot record it hands over."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache, partial
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpunum._array import in_place, selection
from gpunum._array.methods import ArrayMethods
from gpunum._array.selection import Selection
from gpunum._core import C, Trace, Value, current_trace, hooks
from gpunum._interop import libraries
from gpunum._interop.handover import give_out, hand_over
from gpunum._numpy import outs, reductions, ufunc_methods, ufuncs, views, writes
from gpunum._numpy.arguments import Arguments, Keywords
from gpunum._numpy.registry import RULES, Rule, rule, rule_for
from gpunum._trace.containers import map_items
from gpunum._trace.context import lift, materialise, outside, real, refuse_numbers, unsupported
from gpunum._trace.errors import Unsupported
from gpunum._trace.kinds import EXPOSE, LEND, READ, STEP

_SCATTERS = (".at", ".putmask", ".place", ".put_along_axis")
_PYTHON_NUMBERS = {"f": float, "i": int, "b": bool}


def _prepare_scatter(trace: Trace, target: object) -> None:
    if trace.is_converted and isinstance(
        value := hooks.traced(trace, target, C.GNCV_TARGET), Value
    ):
        value._prepare_scatter()


def _attempt(
    value: Value, rule: Rule, plain: Callable[..., Any], arguments: Arguments, keywords: Keywords
) -> Any:
    """Records a step if it can. If not, NumPy does it, or says what is wrong with it."""
    trace = value._trace
    if trace is not current_trace():
        given, named = map_items(outside, (arguments, keywords))
        return plain(*given, **named)
    if not trace.has_segments or (trace.mode == STEP and rule.name not in libraries.LISTED):
        return outs.record(rule, arguments, keywords)
    refusal = ""
    if trace.step(value.size, 2) and rule.record:
        if rule.name.endswith(_SCATTERS) or "where" in keywords:
            _prepare_scatter(trace, rule.target(arguments, keywords))
        try:
            return outs.record(rule, arguments, keywords)
        except Unsupported as error:
            refusal = str(error)
    if trace.is_direct and trace.keeps_order:
        from gpunum._loops.ordered import FUNCTIONS  # most calls have no such loop

        plain = FUNCTIONS.get(rule.key, plain)
    target = rule.target(arguments, keywords)
    written = target if type(target) is tuple else (target,)
    return hand_over(trace, rule.name, plain, arguments, keywords, written, refusal)


def _operate_in_place(ufunc: np.ufunc, target: Value, other: object) -> object:
    result = ufuncs.operate(ufunc, target, other)
    return result if target._is_scalar else writes.overwrite(target, result)


@cache
def _operator(ufunc: np.ufunc, is_in_place: bool) -> Rule:
    record = partial(_operate_in_place if is_in_place else ufuncs.operate, ufunc)
    return Rule(f"np.{ufunc.__name__}", record, writes_first=is_in_place)


@rule("x[array]")
def _subscript(array: Value, key: object) -> object:
    is_advanced = array._trace.has_segments and views.has_index_array(key)
    return selection.subscript(array, key) if is_advanced else views.subscript(array, key)


@rule("x[...] = y", writes_first=True)
def _assign(array: Value, key: object, value: ArrayLike) -> None:
    if array._is_scalar:
        raise Unsupported("a scalar cannot be written to")
    if array._trace.has_segments and views.has_index_array(key):
        selection.assign(array, key, value)
    elif writes.is_mask(key):
        writes.overwrite(array, writes.with_masked(array, key, value))
    else:
        target = writes.target_of(array, key, value)
        writes.copy_into(target, value, writes.assigned(value, array.dtype, target.ndim))


@rule("x.__imatmul__", writes_first=True)
def _multiply_in_place(array: Value, other: ArrayLike) -> Value:
    if not array.ndim or np.shape(other) != array.shape[-1:] * 2:
        raise unsupported("this form of @=")
    return writes.overwrite(array, lift(np.matmul(array, other)))


@rule("x.fill", writes_first=True)
def _fill(array: Value, value: ArrayLike) -> None:
    if np.ndim(value):
        raise unsupported("x.fill with an array")
    _assign(array, ..., value)


@rule("x.view")
def _view(array: Value, *, type: Any = np.ndarray) -> Value:
    if array._is_scalar or type not in (np.ndarray, array.__class__, builtins.type(array)):
        raise unsupported("a view of another type")
    return array._view(0, array.shape, array.strides)


def _method(name: str) -> Callable[..., Any]:
    """NumPy's method of that name, which takes other arguments than its function does."""
    own = rule_for(f"x.{name}")

    def plain(self: object, *arguments: object, **keywords: object) -> object:
        return getattr(self, name)(*arguments, **keywords)

    def method(self: Traced, *arguments: object, **keywords: object) -> object:
        return _attempt(self, own, plain, (self, *arguments), keywords)

    return method


def _changing(change: Callable[..., None], plain: Callable[..., None]) -> Callable[..., None]:
    """For what changes the array itself. NumPy would change only the one that it is lent."""

    def method(self: Traced, *arguments: object, **keywords: object) -> None:
        if self._trace is current_trace():
            change(self, *arguments, **keywords)
        else:
            array = materialise(self, LEND)
            plain(array, *arguments, **keywords)
            self._stand_for(array)

    return method


def _converter(convert: Callable[..., Any], attempt: str) -> Callable[..., Any]:
    """For what needs the value's numbers. That ends a segment, but is no step of NumPy's."""

    def method(self: Traced, *arguments: object) -> Any:
        if (self._is_weak and self._trace.is_open) or not self._trace.has_segments:
            refuse_numbers(self, attempt)
        found = materialise(self, READ)
        if self._trace.symbols is not None and self._store and self._store.is_symbolic:
            refuse_numbers(self, attempt)
        return convert(found, *arguments)

    return method


def _shown(convert: Callable[..., str]) -> Callable[..., str]:
    def method(self: Traced, *arguments: object) -> str:
        trace, found = self._trace, None
        if trace.has_segments and not trace.is_busy:
            # An array that was lost must not break a traceback or a debugger.
            with suppress(*[] if trace.is_open else [Exception]):
                found = materialise(self, READ)
        if found is None:
            return f"<traced {self.dtype} array of shape {self.shape}, whose values are not known>"
        return convert(found, *arguments)

    return method


class Traced(Value, ArrayMethods):
    """csrc/array/operators.c calls the private methods for what it does not do itself."""

    __slots__ = ("__weakref__",)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What the plain function would have, so that isinstance takes the same branch."""
        if self._is_weak:
            return _PYTHON_NUMBERS[self.dtype.kind]
        return self.dtype.type if self._is_scalar else np.ndarray

    _real = real

    def _operate(self, ufunc: np.ufunc, *operands: object) -> Any:
        is_count = self._is_scalar and self.dtype.kind in "iu" and ufunc is np.multiply
        if is_count and any(type(each) in (list, tuple, str) for each in operands):
            return operator.mul(*(int(self) if each is self else each for each in operands))
        return _attempt(self, _operator(ufunc, False), ufuncs.IN_PYTHON[ufunc], operands, {})

    def _operate_in_place(self, ufunc: np.ufunc, other: object) -> object:
        return _attempt(self, _operator(ufunc, True), ufuncs.in_place(ufunc), (self, other), {})

    def _call_ufunc(self, ufunc: np.ufunc, method: str, *inputs: object, **keywords: Any) -> object:
        if Selection in map(type, (*inputs, *keywords.get("out", ()))):
            return NotImplemented
        own = ufunc_methods.rule_of(ufunc, method)
        return _attempt(self, own, getattr(ufunc, method), inputs, outs.unpacked(keywords))

    def __array_function__(
        self,
        function: Callable[..., object],
        types: Collection[type],
        arguments: Arguments,
        keywords: Keywords,
    ) -> object:
        if Selection in types:
            return NotImplemented
        trace, own = self._trace, rule_for(function)
        is_here = trace is current_trace()
        is_total = own.total and len(arguments) == 1 and not keywords
        if is_total and is_here and not trace.is_direct and trace.step(0, 1):
            return reductions.total(own.total, self)
        # The arguments may hold values where none is looked for, which would lead back here.
        plain = getattr(function, "_implementation", function) if is_here else function
        return _attempt(self, own, plain, arguments, keywords)

    def _subscript(self, key: object) -> object:
        return _attempt(self, RULES["x[array]"], operator.getitem, (self, key), {})

    def _assign(self, key: object, value: object) -> None:
        _attempt(self, RULES["x[...] = y"], operator.setitem, (self, key, value), {})

    def __imatmul__(self, other: ArrayLike) -> Any:
        return _attempt(self, RULES["x.__imatmul__"], operator.imatmul, (self, other), {})

    _set_shape = _changing(in_place.set_shape, lambda a, shape: setattr(a, "shape", shape))
    resize = _changing(in_place.resize, np.ndarray.resize)
    setflags = _changing(in_place.setflags, np.ndarray.setflags)
    tolist = _converter(lambda found: found.tolist(), "made a list")
    item = _converter(lambda found, *index: found.item(*index), "made a Python number")

    __bool__ = _converter(bool, "tested by if, while, and, or, not, min or max")
    __float__ = _converter(float, "given to float() or the math module")
    __int__ = _converter(int, "given to int()")
    __complex__ = _converter(complex, "given to complex()")
    __round__ = _converter(round, "given to round()")
    __trunc__ = _converter(lambda found: found.__trunc__(), "given to math.trunc")
    _index = _converter(operator.index, "used as an index or a count")
    _hash = _converter(hash, "hashed")
    __repr__ = _shown(repr)
    __str__ = _shown(str)
    __format__ = _shown(format)

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return int(self._index())

    def __hash__(self) -> int:  # type: ignore[override]
        if not self._is_scalar:
            raise TypeError("unhashable type: 'numpy.ndarray'")
        return int(self._hash())

    def __deepcopy__(self, memo: object) -> Any:
        return self.copy("K")

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return give_out(self, "pickle", READ).copy().__reduce_ex__(protocol)

    def _as_buffer(self) -> Any:
        return give_out(self, "a NumPy array of it", LEND)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Any:
        return np.array(self._as_buffer(), dtype, copy=copy)

    def __dlpack_device__(self) -> Any:
        return (1, 0) if self._trace.is_open else materialise(self, LEND).__dlpack_device__()

    def __dlpack__(self, **keywords: object) -> Any:
        return self._as_buffer().__dlpack__(**keywords)

    @property
    def base(self) -> Any:
        return self._base

    @property
    def device(self) -> Any:
        return "cpu" if self._trace.is_open else materialise(self, LEND).device

    @property
    def flags(self) -> Any:
        return (
            in_place.Flags(self)
            if self._trace is current_trace()
            else materialise(self, LEND).flags
        )

    @property
    def flat(self) -> Any:
        return _Flat(self)

    @flat.setter
    def flat(self, value: object) -> None:
        _Flat(self)[:] = value


class _Flat:
    """NumPy's own would keep the memory lent for as long as it lived."""

    def __init__(self, array: Traced) -> None:
        self.base = array

    def __getitem__(self, key: object) -> Any:
        return _attempt(self.base, Rule("x.flat"), lambda x, i: x.flat[i], (self.base, key), {})

    def __setitem__(self, key: object, value: object) -> None:
        own, given = Rule("x.flat", writes_first=True), (self.base, key, value)
        _attempt(self.base, own, lambda x, i, y: x.flat.__setitem__(i, y), given, {})

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Any:
        return iter(give_out(self.base, "x.flat", LEND).flat)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Any:
        return np.array(self[:], dtype)

    def copy(self) -> Any:
        return self.base.flatten()


def _attribute(name: str, access: int) -> property:
    def get(self: Traced) -> Any:
        return getattr(give_out(self, f"x.{name}", access), name)

    def put(self: Traced, value: object) -> None:
        setattr(give_out(self, f"x.{name}", access), name, value)

    return property(get, put)


# One by one rather than by __getattr__, which would slow every other attribute down.
for _name in ("ctypes", "__array_interface__"):
    setattr(Traced, _name, _attribute(_name, EXPOSE))
Traced.data = _attribute("data", LEND)  # type: ignore[attr-defined]
for _name in {*dir(np.ndarray), "is_integer", "as_integer_ratio", "hex", "bit_count"}:
    if not _name.startswith("_") and (f"x.{_name}" in RULES or not hasattr(Traced, _name)):
        setattr(Traced, _name, _method(_name))
