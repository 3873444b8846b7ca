"""`fuse`: runs a plain NumPy function as fused kernels."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

import numpy as np

from gpunum import _core
from gpunum._convert.known import INERT, replaced
from gpunum._core import Trace, current_trace, hooks
from gpunum._numpy import writes
from gpunum._options import in_force
from gpunum._plain import is_foreign_array
from gpunum._session.call import Call, Options, SymbolicCall
from gpunum._session.replay import Replays
from gpunum._trace.containers import holds_value, is_array, map_leaves
from gpunum._trace.context import lift
from gpunum._trace.kinds import EXPLAIN, FORMULA

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpunum._array.device_array import DeviceArray
    from gpunum._numpy.arguments import Arguments, Keywords
    from gpunum._types import Device

    class _Decorator(Protocol):
        def __call__(self, f: Callable[P, R], /) -> Fused[P, R]: ...


P = ParamSpec("P")
Rest = ParamSpec("Rest")
R = TypeVar("R", covariant=True)

_UNEVALUATED: dict[str, Any] = {}
"""An annotation may name what is not defined."""
if sys.version_info >= (3, 14):
    import annotationlib

    _UNEVALUATED["annotation_format"] = annotationlib.Format.STRING


def _own_parameters(function: Callable[..., Any]) -> set[str]:
    if isinstance(function, np.ufunc):  # its `out` means what ours does
        return set()
    try:
        return set(inspect.signature(function, **_UNEVALUATED).parameters)
    except ValueError:  # a built-in
        return set()


class Fused(Generic[P, R]):
    """A fused function. Call it as the original, with `out=` and `device=` if you wish."""

    def __init__(
        self,
        function: Callable[P, R],
        fastmath: bool,
        retrace: bool,
        strict: bool = False,
        device: Device | None = None,
    ) -> None:
        if not callable(function):
            raise TypeError(f"fuse needs a function, not {function!r}; its options are keywords")
        functools.update_wrapper(self, function, updated=())
        self._function: Callable[..., Any] = function
        self._name = str(getattr(function, "__name__", type(function).__name__))
        self._fastmath = bool(fastmath)
        self._replays = None if retrace else Replays(self._name)
        self._strict = bool(strict)
        self._device = device
        if device is not None:
            _core.device_code(device)  # a mistake shows here, and not at the first call
        self._own_parameters = _own_parameters(function)
        if autoreload := sys.modules.get("IPython.extensions.autoreload"):
            rules = autoreload.UPDATE_RULES
            rules += [] if _RELOADING in rules else [_RELOADING]

    @functools.cached_property
    def _options(self) -> Options:
        return Options.of(self._function, self._name, self._fastmath, self._strict)

    def __repr__(self) -> str:
        return f"<fused function {self._name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle finds a function by its name, which the decorator has given to this instead.
        path = getattr(self._function, "__qualname__", "")
        named: Any = sys.modules.get(getattr(self._function, "__module__", ""))
        for name in path.split("."):
            named = getattr(named, name, None)
        if isinstance(named, Fused) and named._function is self._function:
            self._function.__qualname__ = f"{path}.__wrapped__"
        how = (self._function, self._fastmath, self._replays is None)
        if self._device is not None:
            return Fused, (*how, self._strict, self._device)
        return Fused, (*how, True) if self._strict else how

    @overload
    def __get__(self, instance: None, owner: Any = None) -> Fused[P, R]: ...
    @overload
    def __get__(
        self: Fused[Concatenate[Any, Rest], R], instance: object, owner: Any = None
    ) -> Fused[Rest, R]: ...
    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else _Method(self, instance)

    @overload
    def __call__(self, /, *arguments: P.args, **keywords: P.kwargs) -> R: ...
    @overload
    def __call__(self, first: DeviceArray, /, *arguments: Any, **keywords: Any) -> Any: ...
    @overload
    def __call__(self, /, *arguments: Any, device: Device | None, **keywords: Any) -> R: ...
    @overload
    def __call__(self, /, *arguments: Any, out: Any, **keywords: Any) -> R: ...
    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        out, device = self._take_ours(keywords) if keywords else (None, self._device)
        if current_trace() is not None and holds_value((arguments, keywords, out)):
            return self._in_unconverted(arguments, keywords, out)
        if self._replays is not None and not keywords:
            replay = self._replays.get(_core.signature(arguments))
            if replay is not None and replay.takes(arguments):
                return replay.run(arguments, out, device)
        if _core.any_dask(arguments) or (keywords and _core.any_dask(keywords)):
            from gpunum import _dask

            lazy = Trace(self._name, FORMULA, self._fastmath)
            return _dask.call(lazy, self._function, arguments, keywords, out, device)
        if self._replays is None or not self._options.has_source:
            return Call(self._options, arguments, keywords, out, device).run()
        return self._replay_or_keep(self._replays, arguments, keywords, out, device)

    def explain(self, /, *arguments: Any, **keywords: Any) -> str:
        """The passes that this call would take, where it would run and why, the steps that it would
        hand to NumPy, and for a GPU the CUDA source. The arguments are left as they are."""
        out, device = self._take_ours(keywords)
        if _core.any_dask((arguments, keywords)):
            raise TypeError("explain takes no Dask array. Pass one chunk: x.blocks[0].compute()")
        if self._replays is None or not self._options.has_source:
            return Call(self._options, arguments, keywords, out, device, EXPLAIN).explain()
        call = SymbolicCall(self._options, arguments, keywords, out, device, EXPLAIN)
        return call.with_leaves(self._replays.key_for(arguments, keywords)[1]).explain()

    def _take_ours(self, keywords: dict[str, Any]) -> tuple[Any, Any]:
        out = None if "out" in self._own_parameters else keywords.pop("out", None)
        device = None if "device" in self._own_parameters else keywords.pop("device", None)
        return out, self._device if device is None else device

    def _in_converted(self, /, *arguments: Any, **keywords: Any) -> Any:
        """Inside another fused function, this one is only more of its steps."""
        trace = hooks.converted()
        if trace and trace.is_script and self._asks_for_more(arguments, keywords):
            return hooks.call(_by_itself)(self, *arguments, **keywords)
        out, _ = self._take_ours(keywords) if keywords else (None, None)
        result = hooks.call(self._function)(*arguments, **keywords)
        if out is None:
            return result
        for target, each in (
            zip(out, result, strict=True) if type(out) is tuple else [(out, result)]
        ):
            hooks.call(np.copyto)(target, each)
        return out

    def _asks_for_more(self, arguments: Arguments, keywords: Keywords) -> bool:
        """Than a script's own call would give it."""
        device = self._take_ours(dict(keywords))[1]
        if device not in (None, "auto") and _core.device_code(device) != in_force("device"):
            return True
        given = (*arguments, *keywords.values())
        is_elsewhere = any(is_foreign_array(type(x)) and not holds_value(x) for x in given)
        return self._strict or self._fastmath or is_elsewhere or _core.any_dask(given)

    def _in_unconverted(self, arguments: Arguments, keywords: Keywords, out: Any) -> Any:
        """The same inside an integrand, or a function of Dask's arrays or with no source."""

        def traced(leaf: Any) -> Any:
            return lift(leaf) if is_array(leaf) and leaf.ndim else leaf

        if not current_trace().has_segments:  # type: ignore[union-attr]
            arguments, keywords = map_leaves(traced, (arguments, keywords))
        result = self._function(*arguments, **keywords)
        return result if out is None else writes.overwrite(out, lift(result))

    def _replay_or_keep(
        self,
        replays: Replays,
        arguments: Arguments,
        keywords: Keywords,
        out: object,
        device: Device | None,
    ) -> Any:
        key, leaves = replays.key_for(tuple(arguments), keywords)
        if key is None:
            return Call(self._options, arguments, keywords, out, device).run()
        if (replay := replays.get(key)) is not None and replay.takes(leaves):
            return replay.run(leaves, out, device)
        call = SymbolicCall(self._options, arguments, keywords, out, device)
        result, made = call.with_leaves(leaves).run_and_keep()
        if made is not None:
            replays.keep(key, made)
        return result


def _by_itself(fused: Fused[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Converted code takes this for other code."""
    return fused(*arguments, **keywords)


def _take_over(old: Fused[..., Any], new: Fused[..., Any]) -> None:
    old.__dict__ = new.__dict__


_RELOADING = (lambda old, new: type(old) is type(new) is Fused, _take_over)
"""With this rule, IPython's %autoreload updates a fused function as it does a plain one."""


class _Method:
    """A fused function with its instance. Python's own bound method would not bind `explain`."""

    def __init__(self, function: Fused[..., Any], instance: Any) -> None:
        self.__func__ = function
        self.__self__ = instance
        self.__doc__ = function.__doc__
        self.__wrapped__ = types.MethodType(function._function, instance)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self.__func__(self.__self__, *arguments, **keywords)

    def _in_converted(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self.__func__._in_converted(self.__self__, *arguments, **keywords)

    def explain(self, /, *arguments: Any, **keywords: Any) -> str:
        return self.__func__.explain(self.__self__, *arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__func__, name)

    def __eq__(self, other: object) -> bool:
        is_alike = isinstance(other, _Method) and other.__func__ is self.__func__
        return is_alike and getattr(other, "__self__", None) is self.__self__

    def __hash__(self) -> int:
        return hash((self.__func__, id(self.__self__)))

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.__self__, self.__func__._name)

    def __repr__(self) -> str:
        return f"<fused method {self.__func__._name} of {self.__self__!r}>"


hooks.remember(Fused.__call__.__code__, replaced(Fused._in_converted))
hooks.remember(_Method.__call__.__code__, replaced(_Method._in_converted))
hooks.remember(Fused.__get__.__code__, INERT)


@overload
def fuse(
    f: Callable[P, R],
    *,
    fastmath: bool = False,
    retrace: bool = True,
    strict: bool = False,
    device: Device | None = None,
) -> Fused[P, R]: ...
@overload
def fuse(
    *,
    fastmath: bool = False,
    retrace: bool = True,
    strict: bool = False,
    device: Device | None = None,
) -> _Decorator: ...
def fuse(
    f: Any = None,
    *,
    fastmath: bool = False,
    retrace: bool = True,
    strict: bool = False,
    device: Device | None = None,
) -> Any:
    """Run a NumPy function in a few passes with no temporaries, on a GPU or on all cores.

    The function, and the Python functions that it calls, record their steps on arrays and run them
    together. What cannot be fused is handed to CuPy or NumPy. The result takes `out=` and
    `device=`, unless the function has parameters of those names, and has an `explain` method.

    Args:
        fastmath: Lets a GPU contract a multiply and an add, divide by multiplying, and approximate
            float32 division and `exp`. The CPU takes `sin`, `exp` and the like from a SIMD library.
            docs/accuracy.md has the bounds.
        retrace: If False, a function with no side effects is called only once for each signature.
            That is quicker, but float arguments have no value then, and later changes to globals
            are not seen.
        strict: If True, a step that would not be fused is a TypeError instead.
        device: Where its calls run, unless one names another.

    >>> @gn.fuse
    ... def standardised(x):
    ...     return (x - x.mean()) / x.std()
    >>> standardised(np.array([1.0, 3.0]))
    array([-1.,  1.])
    """
    if f is None:
        return functools.partial(
            Fused, fastmath=fastmath, retrace=retrace, strict=strict, device=device
        )
    return Fused(f, fastmath, retrace, strict, device)
