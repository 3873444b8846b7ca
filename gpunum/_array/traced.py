"""The traced value. It takes part in NumPy's protocols, and what it cannot record it hands over."""

from __future__ import annotations

import operator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum._array import in_place
from gpunum._array.methods import ArrayMethods
from gpunum._core import Value, current_trace
from gpunum._interop import libraries
from gpunum._interop.handover import EVERYTHING, give_out, hand_over
from gpunum._numpy import functions, jobs, outs, selection, ufuncs, views, writes
from gpunum._numpy.selection import Selection
from gpunum._trace.containers import map_items, resolved
from gpunum._trace.context import real, refuse_numbers, unsupported
from gpunum._trace.kinds import EXPOSE, LEND, READ, STEP

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

_PYTHON_NUMBERS = {"f": float, "i": int, "b": bool}
_TOTALS = {getattr(np, name): name for name in ["sum", "mean", "min", "max", "any", "all"]}
_WRITING_METHODS = {"sort", "partition", "put", "setfield", "byteswap", "__imatmul__"}


def _outside(thing: Any) -> Any:
    """What stands for a value of a call that has ended, or that is not being recorded here."""
    thing = resolved(thing)
    is_outside = isinstance(thing, Value) and thing._trace is not current_trace()
    return real(thing, LEND) if is_outside else thing


def _attempt(
    value: Traced,
    what: str,
    record: Callable[..., Any],
    plain: Callable[..., Any],
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    written: Sequence[Any] | None = (),
) -> Any:
    """Records a step if it can. If not, NumPy does it, or says what is wrong with it."""
    trace = value._trace
    if trace is not current_trace():
        given, named = map_items(_outside, (arguments, keywords))
        return plain(*given, **named)
    if not trace.has_segments or (trace.mode == STEP and what not in libraries.LISTED):
        return record(*arguments, **keywords)
    if trace.step(value.size, 2):
        # An AttributeError comes of a part of the step that NumPy has done.
        with suppress(TypeError, AttributeError):
            return record(*arguments, **keywords)
    return hand_over(trace, what, plain, arguments, keywords, written)


def _record_ufunc(ufunc: Any, method: str, /, *inputs: Any, **keywords: Any) -> Any:
    out = functions.only_out(ufunc, keywords.pop("out", None))
    if job := functions.job_for(ufunc, method, keywords):
        return functions.call(job, inputs, {**keywords, "out": out})
    result = functions.call_ufunc(ufunc, method, *inputs, before=out, **keywords)
    return result if out is None else writes.overwrite(out, result)


def _record_function(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    out, arguments, keywords = outs.split(function, arguments, keywords)
    if out is None:
        return functions.call(function, arguments, keywords)
    return writes.overwrite(out, outs.result_for(out, function, arguments, keywords))


def _record_in_place(ufunc: Any, target: Any, other: Any) -> Any:
    result = ufuncs.operate(ufunc, target, other)
    return result if target._is_scalar else writes.overwrite(target, result)


def _record_assignment(array: Any, key: Any, value: Any) -> None:
    if array._is_scalar:
        raise TypeError("a scalar cannot be written to")
    if array._trace.has_segments and views.has_index_array(key):
        selection.assign(array, key, value)
    elif writes.is_mask(key):
        writes.overwrite(array, writes.with_masked(array, key, value))
    else:
        target = writes.target_of(array, key, value)
        writes.overwrite(target, writes.assigned(value, array.dtype, target.ndim))


def _record_product_in_place(array: Any, other: Any) -> Any:
    if not array.ndim or np.shape(other) != array.shape[-1:] * 2:
        raise unsupported("this form of @=")
    return writes.overwrite(array, array @ other)


def _record_filling(array: Any, value: Any) -> None:
    if np.ndim(value):
        raise unsupported("x.fill with an array")
    _record_assignment(array, ..., value)


def _record_subscript(array: Any, key: Any) -> Any:
    is_advanced = array._trace.has_segments and views.has_index_array(key)
    return selection.subscript(array, key) if is_advanced else views.subscript(array, key)


def _refusing(what: str) -> Callable[..., Any]:
    def refuse(*arguments: Any, **keywords: Any) -> Any:
        raise unsupported(what)

    return refuse


def _method(name: str, function: Callable[..., Any] | None) -> Callable[..., Any]:
    """NumPy's method of that name, which takes other arguments than its function does."""

    def plain(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return getattr(self, name)(*arguments, **keywords)

    def method(self: Traced, *arguments: Any, **keywords: Any) -> Any:
        written = (self,) if name in _WRITING_METHODS else (keywords.get("out"),)
        return _attempt(
            self,
            f"x.{name}",
            function or _refusing(f"x.{name}"),
            plain,
            (self, *arguments),
            keywords,
            written,
        )

    return method


def _changing(change: Callable[..., None], plain: Callable[..., None]) -> Callable[..., None]:
    """For what changes the array itself. NumPy would change only the one that it is lent."""

    def method(self: Traced, *arguments: Any, **keywords: Any) -> None:
        if self._trace is current_trace():
            change(self, *arguments, **keywords)
        else:
            array = real(self, LEND)
            plain(array, *arguments, **keywords)
            self._stand_for(array)

    return method


def _function_method(name: str) -> Callable[..., Any]:
    return _method(name, partial(_record_function, getattr(np, name)))


def _flat_method(plain: Callable[..., Any], writes_to_it: bool) -> Callable[..., Any]:
    def method(self: _Flat, *arguments: Any) -> Any:
        given = (self.base, *arguments)
        return _attempt(
            self.base, "x.flat", _refusing("x.flat"), plain, given, {}, given[:writes_to_it]
        )

    return method


def _converter(convert: Callable[..., Any], attempt: str) -> Callable[..., Any]:
    """For what needs the value's numbers. That ends a segment, but is no step of NumPy's."""

    def method(self: Traced, *arguments: Any) -> Any:
        if (self._is_weak and self._trace.is_open) or not self._trace.has_segments:
            refuse_numbers(self, attempt)
        found = real(self, READ)
        if self._trace.symbols is not None and self._store and self._store.is_symbolic:
            refuse_numbers(self, attempt)
        return convert(found, *arguments)

    return method


def _shown(convert: Callable[..., str]) -> Callable[..., str]:
    def method(self: Traced, *arguments: Any) -> str:
        trace, found = self._trace, None
        if trace.has_segments and not trace.is_busy:
            # An array that was lost must not break a traceback or a debugger.
            with suppress(*[] if trace.is_open else [Exception]):
                found = real(self, READ)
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

    def _operate(self, ufunc: Any, *operands: Any) -> Any:
        is_count = self._is_scalar and self.dtype.kind in "iu" and ufunc is np.multiply
        if is_count and any(type(each) in (list, tuple, str) for each in operands):
            return operator.mul(*(int(self) if each is self else each for each in operands))
        record = partial(ufuncs.operate, ufunc)
        return _attempt(self, f"np.{ufunc.__name__}", record, ufuncs.IN_PYTHON[ufunc], operands, {})

    def _operate_in_place(self, ufunc: Any, other: Any) -> Any:
        plain = ufuncs.in_place(ufunc)
        record = partial(_record_in_place, ufunc)
        return _attempt(self, f"np.{ufunc.__name__}", record, plain, (self, other), {}, (self,))

    def _call_ufunc(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        if Selection in map(type, (*inputs, *keywords.get("out", ()))):
            return NotImplemented
        what = functions.name_of(ufunc) + f".{method}" * (method != "__call__")
        written = inputs[:1] if method == "at" else keywords.get("out", ())
        record = partial(_record_ufunc, ufunc, method)
        return _attempt(self, what, record, getattr(ufunc, method), inputs, keywords, written)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        if Selection in types:
            return NotImplemented
        trace = self._trace
        is_total = function in _TOTALS and len(arguments) == 1 and not keywords
        if is_total and trace is current_trace() and not trace.is_direct and trace.step(0, 1):
            return jobs.total(_TOTALS[function], self)
        writes_to_any = function in functions.WRITE_TO_FIRST or (
            function is np.dot and arguments[2:]
        )
        written = EVERYTHING if writes_to_any else (keywords.get("out"),)
        record = partial(_record_function, function)
        # The arguments may hold values where none is looked for, which would lead back here.
        is_here = trace is current_trace()
        plain = getattr(function, "_implementation", function) if is_here else function
        what = functions.name_of(function)
        return _attempt(self, what, record, plain, arguments, keywords, written)

    def _subscript(self, key: Any) -> Any:
        return _attempt(self, "x[array]", _record_subscript, operator.getitem, (self, key), {})

    def _assign(self, key: Any, value: Any) -> None:
        given = (self, key, value)
        _attempt(self, "x[...] = y", _record_assignment, operator.setitem, given, {}, (self,))

    _set_shape = _changing(in_place.set_shape, lambda a, shape: setattr(a, "shape", shape))
    resize = _changing(in_place.resize, np.ndarray.resize)
    setflags = _changing(in_place.setflags, np.ndarray.setflags)
    __imatmul__ = _method("__imatmul__", _record_product_in_place)
    copy = _method("copy", ArrayMethods.copy)
    transpose = _method("transpose", ArrayMethods.transpose)
    reshape = _method("reshape", ArrayMethods.reshape)
    flatten = _method("flatten", ArrayMethods.flatten)
    astype = _function_method("astype")
    clip = _function_method("clip")
    repeat = _function_method("repeat")
    fill = _method("fill", _record_filling)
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

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy("K")

    def __reduce_ex__(self, protocol: Any) -> Any:
        return give_out(self, "pickle", READ).copy().__reduce_ex__(protocol)

    def _as_buffer(self) -> Any:
        return give_out(self, "a NumPy array of it", LEND)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self._as_buffer(), dtype, copy=copy)

    def __dlpack_device__(self) -> Any:
        return (1, 0) if self._trace.is_open else real(self, LEND).__dlpack_device__()

    def __dlpack__(self, **keywords: Any) -> Any:
        return self._as_buffer().__dlpack__(**keywords)

    @property
    def base(self) -> Any:
        return self._base

    @property
    def device(self) -> Any:
        return "cpu" if self._trace.is_open else real(self, LEND).device

    @property
    def flags(self) -> Any:
        return in_place.Flags(self) if self._trace is current_trace() else real(self, LEND).flags

    @property
    def flat(self) -> Any:
        return _Flat(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        _Flat(self)[:] = value


class _Flat:
    """NumPy's own would keep the memory lent for as long as it lived."""

    def __init__(self, array: Traced) -> None:
        self.base = array

    __getitem__ = _flat_method(lambda array, key: array.flat[key], writes_to_it=False)
    __setitem__ = _flat_method(
        lambda array, key, x: array.flat.__setitem__(key, x), writes_to_it=True
    )

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Any:
        return iter(give_out(self.base, "x.flat", LEND).flat)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self[:], dtype)

    def copy(self) -> Any:
        return self.base.flatten()


def _attribute(name: str, access: int) -> property:
    def get(self: Traced) -> Any:
        return getattr(give_out(self, f"x.{name}", access), name)

    def put(self: Traced, value: Any) -> None:
        setattr(give_out(self, f"x.{name}", access), name, value)

    return property(get, put)


# One by one rather than by __getattr__, which would slow every other attribute down.
for _name in ("ctypes", "__array_interface__"):
    setattr(Traced, _name, _attribute(_name, EXPOSE))
Traced.data = _attribute("data", LEND)  # type: ignore[attr-defined]
for _name in {*dir(np.ndarray), "is_integer", "as_integer_ratio", "hex", "bit_count"}:
    if not _name.startswith("_") and not hasattr(Traced, _name):
        setattr(Traced, _name, _method(_name, None))
