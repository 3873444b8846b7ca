"""Calls that a compiled loop makes through Python, of functions that have no effect. They get views
that cannot be written, and a result that is not new refuses the round."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._loops import arrays, forms, ordered
from gpunum._loops.values import (
    UNBOUNDED,
    Array,
    Constant,
    Either,
    Number,
    Tuple,
    Uncompiled,
    Value,
    described,
)

if TYPE_CHECKING:
    from gpunum._loops.code import Code

_WITH_EFFECTS = ("save", "copyto", "put", "place", "fill_diagonal", "empty", "shares", "may_share")
_PURE_BUILTINS = (round, pow, divmod, complex)
_TRIALS = [(False, 5), (False, 7), *((True, length) for length in (5, 7, 2, 3, 4))]


def is_pure(function: Any) -> bool:
    name, module = getattr(function, "__name__", ""), str(getattr(function, "__module__", ""))
    if type(function) is type(np.sum):
        return module in ("numpy", "numpy.linalg", "numpy.fft") and not name.startswith(
            _WITH_EFFECTS
        )
    is_maths = module in ("math", "cmath") and type(function) is type(math.sin)
    return is_maths or any(
        function is each for each in (*_PURE_BUILTINS, np.arange, np.eye, np.identity)
    )


def _example(value: Value, length: int, are_shares: bool) -> Any:
    """With shares, it suits a function of probabilities."""
    if isinstance(value, Number) and value.constant is not None:
        return value.kind(value.constant)
    if isinstance(value, Number):
        whole, real = (length, 0.5) if are_shares else (length // 3, 1)
        return value.kind(whole if value.dtype.kind in "biu" else real)
    if isinstance(value, Array):
        shape = [length if each.constant is None else each.constant for each in value.shape]
        made = np.ones(shape, value.dtype, "F" if value.order[0] else "C")
        if len(shape) > 1 and value.dtype.kind in "fc":
            made += np.eye(*shape[-2:], dtype=value.dtype)  # which makes it regular
        if are_shares and value.dtype.kind == "f":
            made /= made.sum()
        made.flags.writeable = False
        return made
    if isinstance(value, Tuple) and value.kind in (tuple, list):
        return value.kind(_example(each, length, are_shares) for each in value.items)
    if isinstance(value, Constant) and (
        isinstance(value.object, type) or not callable(value.object)
    ):
        return value.object
    if isinstance(value, Either):
        return _example([*value.options.values()][-1], length, are_shares)
    raise Uncompiled(f"{described(value)} as an argument")


def _loosened(form: forms.Form, other: forms.Form) -> forms.Form:
    """What holds for any result of that function."""
    if isinstance(form, forms.ArrayForm) and isinstance(other, forms.ArrayForm):
        rank = len(form.order)
        lengths = (
            1 if a == b == 1 else None for a, b in zip(form.axes[:rank], other.axes, strict=False)
        )
        return form._replace(axes=(*lengths, *[None] * rank))
    if isinstance(form, forms.TupleForm) and isinstance(other, forms.TupleForm):
        pairs = zip(form.items, other.items, strict=False)
        return form._replace(items=tuple((_loosened(a[0], b[0]),) for a, b in pairs))
    return form._replace(bound=UNBOUNDED) if isinstance(form, forms.NumberForm) else form


def _result_form(
    function: Callable[..., Any], given: Sequence[Value], names: Sequence[str], site: int
) -> forms.Form | None:
    found: list[forms.Form | None] = []
    for are_shares, length in _TRIALS:
        if len(found) == 2:
            break
        examples = [_example(each, length, are_shares) for each in given]
        count = len(given) - len(names)
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                result = function(
                    *examples[:count], **dict(zip(names, examples[count:], strict=True))
                )
        except Exception as error:
            _core.pass_on_interrupt(error)
            continue
        parts = result if isinstance(result, tuple) else (result,)
        is_view = any(isinstance(x, np.ndarray) and not x.flags.writeable for x in parts)
        found.append(None if is_view or result is None else forms.form_of_sample(result, site))
    return _loosened(found[0], found[-1]) if found and found[0] and found[-1] else None


def _copied(code: Code, value: Value) -> Value:
    """The next call frees the result."""
    if isinstance(value, Tuple):
        return Tuple(tuple(_copied(code, each) for each in value.items), value.kind)
    return arrays.copy(code, value) if isinstance(value, Array) else value


def call(
    code: Code,
    function: Callable[..., Any],
    arguments: Sequence[Value],
    keywords: Mapping[str, Value],
    is_ordered: bool = True,
    receiver: tuple[Value, Any] | None = None,
) -> Value:
    """A method's receiver comes with one that it can be tried on."""
    name = getattr(function, "__name__", "a function")
    if code.teams:
        raise code.teams.lack(name)
    function = ordered.FUNCTIONS.get(function, function) if is_ordered else function
    tried = partial(function, receiver[1]) if receiver else function
    given = [code.stored(each) for each in (*arguments, *keywords.values())]
    if "out" in keywords or not (form := _result_form(tried, given, [*keywords], code.count())):
        raise Uncompiled(f"this call of {name}")
    everything = Tuple(
        (Constant(function), *(receiver or ())[:1], *given, Tuple(tuple(map(Constant, keywords))))
    )
    type_ = forms.type_of(everything, -1)
    words, result = (
        code.buffer("long", forms.words_of(type_)),
        code.buffer("long", forms.words_of((form,))),
    )
    code.to_words(everything, words)
    code.array_steps += any(isinstance(each, Array) for each in given)
    code.out.append("fuel -= 2000;")
    code.accesses.touched_objects += receiver is not None
    kinds = code.type_number(type_), code.type_number((form,))
    code.require(
        f"batch->call(batch, {kinds[0]}, {words}, {kinds[1]}, {result})",
        f"a call of {name} that went otherwise",
    )
    return _copied(code, code.from_words((form,), result))
