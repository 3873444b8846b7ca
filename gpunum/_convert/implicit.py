"""What converted code calls in place of built-ins that would call other functions unseen."""

from __future__ import annotations

import operator
import sys
import types
import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._core import Array, hooks

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

_MISSING: Any = object()
_TRIALS = 4  # calls of a callback, after which one that traces nothing runs unconverted


def _special(thing: object, name: str) -> Any:
    """As Python finds it: in the class."""
    kind = type(thing)
    for base in kind.__mro__:
        if (found := vars(base).get(name)) is not None:
            return hooks.call(found.__get__(thing, kind) if hasattr(found, "__get__") else found)
    return None


class _Managed:
    """Python finds the callees themselves in these slots, so no frame of ours is in between."""

    __slots__ = ("__enter__", "__exit__")

    def __init__(self, enter: object, leave: object) -> None:
        self.__enter__, self.__exit__ = enter, leave


def manage(manager: object) -> object:
    """For `with`. Python words the error for what is no context manager."""
    enter, leave = _special(manager, "__enter__"), _special(manager, "__exit__")
    return manager if enter is None or leave is None else _Managed(enter, leave)


def length(thing: Any, /) -> int:
    method = _special(thing, "__len__")
    if method is None:
        return len(thing)
    count = operator.index(method())
    if count < 0:
        raise ValueError("__len__() should return >= 0")
    return count


def has_attribute(thing: object, name: str, /) -> bool:
    return hooks.attribute(thing, name, _MISSING) is not _MISSING


def set_attribute(thing: object, name: str, value: object, /) -> None:
    hooks.set_attribute(value, thing, name)


def set_item(thing: object, key: object, value: object, /) -> None:
    hooks.set_item(value, thing, key)


def iterator(thing: Any, sentinel: object = _MISSING, /) -> Any:
    return hooks.iterator(thing) if sentinel is _MISSING else iter(hooks.call(thing), sentinel)


def is_iterable(y: Any) -> bool:
    if isinstance(y, Array):
        return y.ndim > 0
    try:
        hooks.iterator(y)
    except TypeError:
        return False
    return True


def chained(iterables: object, /) -> Iterator[Any]:
    return hooks.trust(x for each in hooks.iterate(iterables) for x in hooks.iterate(each))  # type: ignore[no-any-return]


def default_item(holder: Any, key: object, /) -> object:
    if holder.default_factory is None:
        raise KeyError(key)
    made = hooks.call(holder.default_factory)()
    hooks.set_item(made, holder, key)
    return made


def getter(original: Any) -> Callable[[Any], Any]:
    """For operator's itemgetter and attrgetter."""
    keys = original.__reduce__()[1]

    def one(thing: object, key: Any) -> object:
        if type(original) is operator.itemgetter:
            return hooks.item(thing, key)
        for name in key.split("."):
            thing = hooks.attribute(thing, name)
        return thing

    return lambda x: one(x, keys[0]) if len(keys) == 1 else tuple(one(x, key) for key in keys)


def _references(array: object) -> int:
    return sys.getrefcount(array)


def _references_of_one_name() -> int:
    array = object()
    return types.MethodType(_references, array)()  # type: ignore[no-any-return]


def _resize(array: Any, shape: tuple[Any, ...], refcheck: bool) -> None:
    array.resize(*shape, refcheck=refcheck)


def resize(array: Any, /, *shape: Any, refcheck: bool = True) -> None:
    """NumPy would count our references too, so they are counted here."""
    if type(array) is np.ndarray:
        hooks.yield_all()
        is_shared = sys.getrefcount(array) > _references_of_one_name()
        refcheck = refcheck and (is_shared or weakref.getweakrefcount(array) > 0)
    is_only_traced = isinstance(array, _core.Value) and array._twin is None
    (_resize if is_only_traced else hooks.call(_resize))(array, shape, refcheck)


class _Blank:
    """Takes the place of a dataclass's instance, to find what its `__init__` would do."""

    def __post_init__(self, *arguments: object) -> None:
        vars(self)[""] = arguments


def dataclass_init(function: types.FunctionType) -> Callable[..., None]:
    """The generated code has no source."""
    original = weakref.ref(function)  # its code keeps what this returns
    is_frozen = "__setattr__" in function.__code__.co_names
    held = [cell.cell_contents for cell in function.__closure__ or ()]
    calls_others = any(callable(x) and x not in (object, list, dict, set) for x in held)

    def initialise(self: object, /, *arguments: object, **keywords: object) -> None:
        if calls_others:  # a default factory
            hooks.yield_all()
        blank = _Blank()
        original()(blank, *arguments, **keywords)  # type: ignore[misc]
        for name, value in vars(blank).items():
            if not name:
                hooks.method(self, "__post_init__")(*value)
            elif is_frozen:
                hooks.set_own_attribute(self, name, value)
            else:
                hooks.set_attribute(value, self, name)

    return initialise


def timer(clock: Callable[[], object]) -> Callable[[], object]:
    """It would otherwise time only the recording of the steps before it."""

    def read() -> object:
        if trace := hooks.converted():
            trace.can_replay = False
            trace.wait()
        return clock()

    return read


class Unconverted:
    """Around a statement that runs other code: an import, or a class's body."""

    def __enter__(self) -> None:
        self._trace = hooks.converted()
        if self._trace:
            self._trace.is_handing = True

    def __exit__(self, *_: object) -> None:
        if self._trace:
            self._trace.is_handing = False


def _hand_back(result: object, *arguments: object) -> object:
    """known.py lists this as other code, so it is given real arrays."""
    return result


def callback(trace: _core.Trace, function: Callable[..., Any]) -> Callable[..., Any]:
    """For compiled code that can reach only what it is given. The function goes on with the call
    that is being recorded, so its other arrays stay where they are."""
    calls, steps = 0, trace.steps

    def fused(*arguments: Any, **keywords: Any) -> Any:
        nonlocal calls
        calls += 1
        if (calls > _TRIALS and trace.steps == steps) or not (trace.is_here and trace.is_handing):
            return function(*arguments, **keywords)
        # The library may free the memory that it has lent.
        given = [
            x.copy() if type(x) is np.ndarray and x.base is None and not x.flags.owndata else x
            for x in arguments
        ]
        arrays = [x for x in given[:2] if type(x) is np.ndarray]  # any others are the user's own
        trace.is_handing = False
        try:
            return hooks.call(_hand_back)(hooks.call(function)(*given, **keywords), *arrays)
        finally:
            trace.is_handing = True

    return fused
