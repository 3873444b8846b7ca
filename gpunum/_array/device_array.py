"""DeviceArray. Each operation is traced and run by itself, as a fused function of one step."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from gpunum import _core, _exchange
from gpunum._array.methods import ArrayMethods
from gpunum._convert.known import WRITTEN
from gpunum._interop import libraries
from gpunum._ir.nodes import DType
from gpunum._numpy import outs, ufunc_methods, ufuncs, views, writes
from gpunum._numpy.arguments import Arguments, Keywords
from gpunum._numpy.registry import Rule, rule_for
from gpunum._session import eager
from gpunum._session.call import Call, Options
from gpunum._trace.containers import Deferred, holds_value, map_items
from gpunum._trace.context import lift
from gpunum._trace.kinds import EAGER

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    from gpunum._array.traced import Traced

SHOWN_ELEMENTS = 64  # a repr shows no more, so that it never costs a large download


def _any_traced(*things: object) -> bool:
    return _core.current_trace() is not None and holds_value(things)


def _traced(array: DeviceArray) -> Traced:
    return cast("Traced", lift(array))


def _run(
    name: str, rule: Rule, function: Callable[..., object], arguments: Arguments, keywords: Keywords
) -> object:
    """`function` comes back to the rule, if it is given traced values."""
    untraced, needs_segments = rule.is_untraced, rule.needs_segments
    if callable(needs_segments):
        needs_segments = needs_segments(*arguments, **keywords)
        untraced = untraced and not needs_segments
    if untraced(*arguments, **keywords) if callable(untraced) else untraced:
        return rule.result(arguments, keywords)
    if needs_segments or (rule.record is None and rule.name in libraries.LISTED):
        target = rule.target(arguments, keywords)
        return eager.run_in_segments(name, function, arguments, keywords, target)
    out, arguments, keywords = outs.split(rule, arguments, keywords)
    record = rule.result if out is None else partial(outs.result_for, rule, _core.check_out(out))
    return eager.run(name, record, arguments, keywords, out=out)


def _placed(device: str, result: object) -> object:
    """NumPy may have taken the last steps, if they were small."""
    return _core.to_device(result, device) if type(result) is np.ndarray else result


def _unpickled(values: ArrayLike, device: str) -> DeviceArray:
    """Stored pickles name this function."""
    try:
        _core.require_device(device)
    except _core.Error:
        device = "auto"
    return _core.to_device(values, device)


class DeviceArray(_core.DeviceStorage, ArrayMethods):
    """An array that stays on its device between calls.

    Make one with `to_device`, `arange`, `empty`, `zeros` or `full`, and read it with `to_host`.
    It has NumPy's operators, indexing and assignment, and works with every ufunc and NumPy
    function that `fuse` does. On "cpu" it behaves just as it does on a GPU.

    >>> d = gn.arange(6.0).reshape(2, 3)
    >>> d[:, 0] = 9
    >>> gn.to_host(np.sqrt(d[1] - d[0]))
    array([0.        , 1.73205081, 1.73205081])
    """

    __slots__ = ()
    __module__ = "gpunum"
    _is_scalar = False

    # csrc/array/operators.c calls the private methods for what it does not do itself.

    def _operate(self, ufunc: np.ufunc, *operands: object) -> Any:
        if _any_traced(operands):
            return _traced(self)._operate(ufunc, *operands)
        return eager.run(ufunc.__name__, ufuncs.operate, ufunc, *operands)

    def _operate_in_place(self, ufunc: np.ufunc, other: object) -> Any:
        if _any_traced(other):
            _traced(self)._operate_in_place(ufunc, other)
            return self
        return eager.run(ufunc.__name__, ufuncs.operate, ufunc, self, other, out=self)

    def _call_ufunc(self, ufunc: np.ufunc, method: str, *inputs: object, **keywords: Any) -> object:
        if _any_traced(inputs, keywords):
            return NotImplemented
        rule = ufunc_methods.rule_of(ufunc, method)
        return _run(ufunc.__name__, rule, getattr(ufunc, method), inputs, outs.unpacked(keywords))

    def __array_function__(
        self,
        function: Callable[..., object],
        types: Collection[type],
        arguments: Arguments,
        keywords: Keywords,
    ) -> Any:
        rule = rule_for(function)
        if _core.current_trace() is None or not holds_value((arguments, keywords)):
            if rule.is_untraced is True and not rule.needs_segments:  # the usual reduction or view
                return rule.signature.call(arguments, keywords)
            if function in WRITTEN and _core.current_trace() is None:
                options = Options.of(function, function.__name__, False, False)
                found = Call(options, arguments, keywords, None, None).run()
                return map_items(partial(_placed, self.device), found)
            return _run(function.__name__, rule, function, arguments, keywords)
        if any(issubclass(each, _core.Value | Deferred) for each in types):
            return NotImplemented
        return rule.result(arguments, keywords)

    def _subscript(self, key: object) -> Any:
        if _any_traced(key):
            return lift(self)[key]
        if views.has_index_array(key):
            return eager.run_in_segments("getitem", operator.getitem, (self, key), {})
        return views.subscript(self, key)

    def _assign(self, key: object, value: ArrayLike) -> None:
        if _any_traced(key, value):
            _traced(self)._assign(key, value)
        elif writes.is_mask(key) and not np.ndim(value):
            eager.run("setitem", writes.with_masked, self, key, value, out=self)
        elif views.has_index_array(key):
            eager.run_in_segments("setitem", operator.setitem, (self, key, value), {}, self)
        else:
            target = writes.target_of(self, key, value)
            eager.run("setitem", writes.assigned, value, self.dtype, target.ndim, out=target)

    def _copy(self, dtype: DType, order: Sequence[int] | None, as_scalar: bool) -> Any:
        trace = _core.Trace("copy" if dtype == self.dtype else "astype", EAGER)
        return trace.run((trace.array(self)._copy(dtype, order, as_scalar),))[0]

    def __repr__(self) -> str:
        values = ""
        if 0 < self.size <= SHOWN_ELEMENTS:
            with suppress(_core.Error):  # a lost GPU must not break a traceback or a debugger
                host = _core.to_host(self)
                values = np.array2string(host, separator=", ", prefix="DeviceArray(") + ", "
        return (
            f"DeviceArray({values}shape={self.shape}, dtype={self.dtype}, device={self.device!r})"
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """Copy the array to the host. NumPy casts it itself if it asked for another dtype."""
        if copy is False:
            raise ValueError(
                "a DeviceArray cannot become a NumPy array without a copy; use gn.to_host"
            )
        return _core.to_host(self)

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                "only a DeviceArray of one element has a truth value; use gn.any or gn.all"
            )
        return bool(self.item())

    def item(self) -> Any:
        """The one element, as a Python number."""
        if self.size != 1:
            raise TypeError("only a DeviceArray of one element is a number; use gn.to_host")
        return _core.to_host(self).item()

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def fill(self, value: complex) -> None:
        """As `ndarray.fill`."""
        if np.ndim(value):
            raise ValueError("fill takes one number; to write an array, assign to x[...]")
        self[...] = value

    def tolist(self) -> Any:
        """The elements, as nested lists of Python numbers."""
        return _core.to_host(self).tolist()

    def __dlpack_device__(self) -> tuple[int, int]:
        return _exchange.dlpack_device(self)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Lend the memory to another library's `from_dlpack`."""
        return _exchange.dlpack(self, stream, max_version, dl_device, copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.device == "cpu":
            raise AttributeError
        return _exchange.interface(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (_core.to_host(self), self.device)

    if not TYPE_CHECKING:  # which would take it to have every attribute

        def __getattr__(self, name: str) -> Any:
            lacking = f"a DeviceArray has no attribute {name!r}"
            if hasattr(np.ndarray, name):
                lacking += "; copy it to NumPy with gn.to_host"
            raise AttributeError(lacking)
