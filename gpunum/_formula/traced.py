"""The traced value: it takes part in NumPy's protocols, and explains what it cannot do."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from gpunum import _core
from gpunum._formula import functions, ufuncs, views
from gpunum._formula.graph import Value, unsupported
from gpunum._formula.methods import ArrayMethods

if TYPE_CHECKING:
    from collections.abc import Callable


def call_ufunc(ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
    """What `ufunc.method(*inputs)` gives, with `out` left to the caller."""
    if method == "reduce" and ufunc in functions.REDUCERS:
        return functions.call(functions.REDUCERS[ufunc], inputs, {"axis": 0, **keywords})
    if method == "outer":
        return functions.outer(ufunc, *inputs, **keywords)
    if method != "__call__":
        raise unsupported(f"np.{ufunc.__name__}.{method}")
    if ufunc.signature:
        return functions.call(ufunc, inputs, keywords)
    dtype = keywords.pop("dtype", None)
    if "where" in keywords:
        raise unsupported("where=", "Choose between two results with np.where.")
    if keywords:
        raise unsupported(f"{ufunc.__name__} with {', '.join(keywords)}=")
    return ufuncs.apply(ufunc, *inputs, dtype=dtype if dtype is None else np.dtype(dtype))


class Traced(Value, ArrayMethods):
    __slots__ = ()

    _operate = staticmethod(ufuncs.operate)
    __getitem__ = views.getitem

    def _operate_in_place(self, ufunc: Any, other: Any) -> Any:
        result = ufuncs.operate(ufunc, self, other)
        return views.overwrite(self, result) if self.shape else result  # a scalar is immutable

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        if not keywords and method == "__call__" and not ufunc.signature:
            return ufuncs.apply(ufunc, *inputs)
        outs = keywords.pop("out", None)
        result = call_ufunc(ufunc, method, *inputs, **keywords)
        if outs is None:
            return result
        if len(outs) > 1:
            raise unsupported(f"{ufunc.__name__} with out=", "Use the results that it returns.")
        return views.overwrite(outs[0], result)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        if function in functions.TRACED and keywords.get("out") is not None:
            keywords = dict(keywords)
            return views.overwrite(
                keywords.pop("out"), functions.call(function, arguments, keywords)
            )
        return functions.call(function, arguments, keywords)

    def __setitem__(self, key: Any, value: Any) -> None:
        if not views.is_mask(key):
            raise unsupported(
                "assignment to a slice or an element",
                "Choose the part with a mask, as in np.where(np.arange(len(x)) == 0, y, x).",
            )
        views.overwrite(self, views.with_masked(self, key, value))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<traced {self.dtype} array of shape {self.shape}, whose values are not known yet>"

    def _refuse(self, attempt: str, instead: str) -> NoReturn:
        symbolic = " With retrace=False, a float argument is traced too." * (self.kind is float)
        raise TypeError(
            f"a traced value has no number yet, so it cannot be {attempt}.{symbolic} {instead}"
        )

    def __bool__(self) -> NoReturn:
        self._refuse(
            "tested by if, while, and, or, not, min or max",
            "Use np.where(x > 0, a, b) to choose; &, | and ~ to combine conditions; and np.minimum "
            "or np.maximum.",
        )

    def __float__(self) -> NoReturn:
        self._refuse(
            "given to float() or the math module",
            "Use NumPy's function, such as np.exp for math.exp, or x.astype(float).",
        )

    def __index__(self) -> NoReturn:
        self._refuse(
            "used as an int, an index or a count",
            "Pass a Python int for a count or an index, and convert with x.astype(int).",
        )

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        self._refuse(
            "made a NumPy array, stored in one, or used to index one",
            "If you call np.asarray or np.array, drop it: x is an array already, and several "
            "results can be returned as a tuple. If a library such as scipy.stats calls it, write "
            "the formula with scipy.special instead.",
        )


def _lacking(name: str) -> Callable[[Traced], NoReturn]:
    def refuse(self: Traced) -> NoReturn:
        raise unsupported(f"x.{name}")

    return refuse


# Properties rather than __getattr__, which would slow every other attribute down.
_LACKING = """argsort cumprod cumsum diagonal fill flat item nonzero repeat searchsorted sort take
tolist trace view"""
for _name in _LACKING.split():
    setattr(Traced, _name, property(_lacking(_name)))

_core.set_traced_type(Traced)
