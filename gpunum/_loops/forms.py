"""Types. Where paths meet, a value moves into variables of a type that holds for all of them. A
type is a tuple of forms, and csrc/loops/forms.h lays its words out."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpunum._codegen.c import c_type
from gpunum._core import C
from gpunum._ir.nodes import DType
from gpunum._loops.values import (
    DTYPES,
    SMALL,
    UNBOUNDED,
    Array,
    Constant,
    Either,
    Kept,
    Number,
    Place,
    Thing,
    Tuple,
    Uncompiled,
    Value,
    described,
    whole,
)

FEW = 4  # elements along an axis, whose number is compiled in
MOST_FORMS = 6
MOST_DEPTH = 3


class NumberForm(NamedTuple):
    kind: type
    bound: int


class ArrayForm(NamedTuple):
    dtype: DType
    order: tuple[int, ...]
    axes: tuple[int | None, ...]
    """The lengths and then the strides, where they are known."""
    origins: frozenset[Place | int]


class TupleForm(NamedTuple):
    kind: type
    items: tuple[Type, ...]


Form = NumberForm | ArrayForm | TupleForm | Constant | Thing | Kept
Type = tuple[Form, ...]
Maker = Callable[[str, int], str]
"""Gives a variable of a C type, for the word with that number."""


def _key(form: Form) -> object:
    if isinstance(form, NumberForm):
        return form.kind
    if isinstance(form, ArrayForm):
        return form.dtype.char, form.order
    return (form.kind, len(form.items)) if isinstance(form, TupleForm) else form


def _joined(a: Form, b: Form) -> Form:
    if isinstance(a, NumberForm) and isinstance(b, NumberForm):
        return NumberForm(a.kind, max(a.bound, b.bound))
    if isinstance(a, ArrayForm) and isinstance(b, ArrayForm):
        axes = tuple(x if x == y else None for x, y in zip(a.axes, b.axes, strict=True))
        return a._replace(axes=axes, origins=a.origins | b.origins)
    if isinstance(a, TupleForm) and isinstance(b, TupleForm):
        return TupleForm(a.kind, tuple(map(join, a.items, b.items)))
    return a


def join(*types: Type) -> Type:
    forms: dict[object, Form] = {}
    for form in (each for one in types for each in one):
        key = _key(form)
        forms[key] = _joined(forms[key], form) if key in forms else form
    if len(forms) > MOST_FORMS:
        raise Uncompiled("a variable of many types")
    return tuple(forms.values())


def _options(value: Value) -> dict[int, Value]:
    return value.options if isinstance(value, Either) else {0: value}


def _form_of(value: Value, depth: int) -> Form:
    if isinstance(value, Number):
        is_small = value.kind is int and value.bound <= SMALL
        return NumberForm(value.kind, SMALL if is_small else UNBOUNDED)
    if isinstance(value, Array):
        axes = tuple(each.constant for each in value.shape + value.strides)
        return ArrayForm(value.dtype, value.order, axes, value.origins)
    if isinstance(value, Tuple) and depth < MOST_DEPTH:
        return TupleForm(value.kind, tuple(type_of(each, depth + 1) for each in value.items))
    if isinstance(value, Constant | Thing | Kept):
        return value
    raise Uncompiled(f"{described(value)} that is kept")


def type_of(value: Value, depth: int = 0) -> Type:
    return tuple(_form_of(each, depth) for each in _options(value).values())


def is_plain_array(given: Any) -> bool:
    """As in csrc/loops/forms.c."""
    if type(given) is not np.ndarray or given.dtype.type not in DTYPES:
        return False
    fits = 0 < given.ndim <= C.GNLP_MOST_RANK and max(given.shape) < SMALL
    return fits and given.flags.aligned and given.dtype.isnative


def overlaps_itself(given: NDArray[Any]) -> bool:
    """As in csrc/loops/forms.c."""
    reach = given.itemsize
    for stride, length in sorted(zip(map(abs, given.strides), given.shape, strict=True)):
        if length > 1 and stride < reach and given.size:
            return True
        reach += (length - 1) * stride
    return False


def form_of_sample(given: Any, origin: Place | int, depth: int = 0) -> Form | None:
    """None unless it is a number, an array, None or a short tuple of those."""
    kind = type(given)
    if kind is int and not -UNBOUNDED <= given < UNBOUNDED:
        return None
    if kind in DTYPES:
        return NumberForm(kind, SMALL if kind is int and abs(given) < SMALL else UNBOUNDED)
    if is_plain_array(given):
        long = [axis for axis, length in enumerate(given.shape) if length > 1]
        by_stride = iter(sorted(long, key=lambda axis: -abs(given.strides[axis])))
        order = tuple(next(by_stride) if axis in long else axis for axis in range(given.ndim))
        lengths = [each if 0 < each <= FEW else None for each in given.shape]
        strides, packed = [None] * given.ndim, given.itemsize
        for axis in reversed(order):
            strides[axis] = packed if given.strides[axis] == packed else None
            packed = packed and lengths[axis] and packed * lengths[axis]
        dtype = DTYPES[given.dtype.type]
        return ArrayForm(dtype, order, (*lengths, *strides), frozenset([origin]))
    is_tuple = kind is tuple or (isinstance(given, tuple) and not hasattr(given, "__dict__"))
    if is_tuple and (kind is tuple or hasattr(kind, "_fields")) and depth < MOST_DEPTH:
        items = [form_of_sample(each, origin, depth + 1) for each in given[: 2 * FEW]]
        known = tuple((each,) for each in items if each is not None)
        return TupleForm(kind, known) if len(known) == len(given) else None
    return Constant(None) if given is None else None


def _words(form: Form) -> int:
    if isinstance(form, ArrayForm):
        return 3 + len(form.axes)
    if isinstance(form, TupleForm):
        return sum(map(words_of, form.items))
    return 2 * isinstance(form, NumberForm)


def words_of(type_: Type) -> int:
    return 1 + sum(map(_words, type_))


def word_of(type_: Type, kind: type) -> int:
    """Of a number of that kind; or zero."""
    keys = [_key(each) for each in type_]
    return words_of(type_[: keys.index(kind)]) if kind in keys else 0


def _instance_of(form: Form, new: Maker, word: int) -> Value:
    if isinstance(form, NumberForm):
        return Number(form.kind, new(c_type(DTYPES[form.kind]), word), form.bound)
    if isinstance(form, ArrayForm):
        rank = len(form.order)
        axes = tuple(
            Number(int, new("long", word + 3 + i), SMALL if i < rank else UNBOUNDED)
            if each is None
            else whole(each)
            for i, each in enumerate(form.axes)
        )
        memory = new("char *", word), new("gn_owner *", word + 1), new("long", word + 2)
        return Array(form.dtype, axes[:rank], form.order, axes[rank:], *memory, form.origins)
    if isinstance(form, TupleForm):
        items = []
        for each in form.items:
            items.append(instance(each, new, word))
            word += words_of(each)
        return Tuple(tuple(items), form.kind)
    return form


def instance(type_: Type, new: Maker, word: int = 0) -> Value:
    tag, options = new("long", word) if len(type_) > 1 else "", {}
    word += 1
    for number, form in enumerate(type_):
        options[number] = _instance_of(form, new, word)
        word += _words(form)
    return Either(tag, options) if tag else options[0]


def _parts(value: Value) -> list[tuple[str, str]]:
    """The C types and the texts of a number or an array."""
    if isinstance(value, Array):
        axes = [("long", each.text) for each in value.shape + value.strides]
        return [("char *", value.data), ("gn_owner *", value.owner), ("long", value.view), *axes]
    return [(c_type(value.dtype), value.text)] if isinstance(value, Number) else []


def variables(value: Value) -> Iterator[tuple[str, str]]:
    """The C types and the names of those that an instance has."""
    if isinstance(value, Either):
        yield "long", value.tag
    for option in _options(value).values():
        yield from (each for each in _parts(option) if each[1].isidentifier())
        for each in option.items if isinstance(option, Tuple) else ():
            yield from variables(each)


def moves(target: Value, source: Value) -> Iterator[tuple[str, str, str]]:
    """Each has a C type, a variable and its new text. What has no room there is left out."""
    room = {_key(_form_of(each, 0)): (tag, each) for tag, each in _options(target).items()}
    tags = []
    for own, option in _options(source).items():
        tag, into = room.get(_key(_form_of(option, 0)), (0, option))
        tags.append((own, tag))
        if isinstance(into, Tuple) and isinstance(option, Tuple):
            for pair in zip(into.items, option.items, strict=True):
                yield from moves(*pair)
        for (kind, name), (_, text) in zip(_parts(into), _parts(option), strict=True):
            if name != text and name.isidentifier():
                yield kind, name, text
    if isinstance(target, Either):
        text = str(tags[-1][1])
        for own, tag in tags[:-1] if isinstance(source, Either) else ():
            text = f"{source.tag} == {own} ? {tag} : {text}"  # type: ignore[union-attr]
        yield "long", target.tag, text


def stores(value: Value, word: int = 0) -> Iterator[tuple[str, int, str]]:
    """Each has a C type, a word's number and its text, in the layout of the value's own type."""
    tag = "0"
    for number, own in enumerate(value.options) if isinstance(value, Either) else ():
        tag = f"{value.tag} == {own} ? {number} : {tag}"  # type: ignore[union-attr]
    yield "long", word, tag
    word += 1
    for option in _options(value).values():
        yield from ((kind, word + i, text) for i, (kind, text) in enumerate(_parts(option)))
        inner = word
        for each in option.items if isinstance(option, Tuple) else ():
            yield from stores(each, inner)
            inner += words_of(type_of(each))
        word += _words(_form_of(option, 0))


Record = tuple[int, object, DType | None, int, tuple[Any, ...], tuple[int, ...]]


def record(kind: int, given: object = None, number: int = 0) -> Record:
    return kind, given, None, number, (), ()


def records(type_: Type, is_written: bool, number_of: Callable[[Place], int]) -> tuple[Record, ...]:
    """For csrc/loops/forms.c."""

    def record_of(form: Form) -> Record:
        if isinstance(form, NumberForm):
            dtype = DTYPES[form.kind] if issubclass(form.kind, np.generic) else None
            return C.GNLP_NUMBER, form.kind, dtype, form.bound <= SMALL, (), ()
        if isinstance(form, ArrayForm):
            axes = tuple(C.GNLP_ANY if each is None else each for each in form.axes)
            return C.GNLP_ARRAY, None, form.dtype, is_written, form.order, axes
        if isinstance(form, TupleForm):
            items = tuple(records(each, is_written, number_of) for each in form.items)
            return C.GNLP_TUPLE, form.kind, None, 0, items, ()
        if isinstance(form, Thing):
            return record(C.GNLP_SAME, None, number_of(form.place))
        return record(C.GNLP_KEPT) if isinstance(form, Kept) else record(C.GNLP_EXACT, form.object)

    return tuple(map(record_of, type_))
