"""What a loop goes over, and the lists and tuples that it reads and extends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from gpunum._loops import arrays, forms, indexing, numbers
from gpunum._loops.places import LONGEST_TUPLE, is_number
from gpunum._loops.values import (
    NONE,
    UNBOUNDED,
    Array,
    Elements,
    Items,
    Number,
    Slice,
    Thing,
    Tuple,
    Uncompiled,
    Value,
    arrays_in,
    described,
    whole,
)

if TYPE_CHECKING:
    from gpunum._loops.code import Code
    from gpunum._loops.places import Places

_LONGEST_RANGE = UNBOUNDED >> 3  # so that sums of a few indices need no check
_SAMPLES = 4


def _fixed(length: Number, item: Callable[[Number], Value]) -> Items:
    return Items(lambda: length, item)


def of_range(code: Code, *given: Value) -> Items:
    if not 1 <= len(given) <= 3:
        raise Uncompiled("this call of range")
    bounds = [
        numbers.within(code, numbers.as_index(code, x), _LONGEST_RANGE, "a long range")
        for x in given
    ]
    start, stop, step = (*[whole(0)] * (len(given) == 1), *bounds, whole(1))[:3]
    if step.constant == 0:
        raise Uncompiled("a step of zero")
    if all(each.constant is not None for each in (start, stop, step)):
        length = whole(len(range(start.constant, stop.constant, step.constant)))
    else:
        code.check(f"{step.text} != 0", "a step of zero")
        span = code.let(
            "long", f"{step.text} < 0 ? {start.text} - {stop.text} : {stop.text} - {start.text}"
        )
        size = f"({step.text} ? magnitude({step.text}) : 1)"
        length = numbers.make(
            code, int, f"{span} > 0 ? ({span} - 1) / {size} + 1 : 0", start.bound + stop.bound
        )

    def item(index: Number) -> Number:
        if index.constant is not None and start.constant is not None and step.constant:
            return whole(start.constant + index.constant * step.constant)
        text, terms = code.let("long", f"{start.text} + {index.text} * {step.text}"), None
        if step.constant:
            moved = {x: -step.constant * factor for x, factor in numbers.terms_of(index).items()}
            terms = numbers.difference(start, Number(int, "", terms=moved))
        else:
            how = f"range {start.text} {step.text}"
            code.accesses.split(index, how, [(text, f"magnitude({step.text})")])
        return Number(int, text, max(start.bound, stop.bound), terms)

    return Items(lambda: length, item, is_range=True)


def pick(code: Code, items: Sequence[Value], index: Number) -> Value:
    """The index is in bounds."""
    if not items:
        raise Uncompiled(indexing.OUT_OF_BOUNDS)
    if index.constant is not None:
        return items[int(index.constant)]
    cases = ((f"{index.text} == {i}", partial(items.__getitem__, i)) for i in range(len(items)))
    return code.branch(*cases)


class Sequences:
    def __init__(self, code: Code, places: Places) -> None:
        self._code, self._places = code, places

    def _length(self, thing: Thing) -> Number:
        text = self._code.load(
            "long", f"*(long *)({self._places.address(thing.place)} + batch->length_offset)"
        )
        return Number(int, text, _LONGEST_RANGE)

    def _holds_numbers(self, thing: Thing) -> list[Any] | None:
        """A few of them."""
        ends = [*thing.sample[:_SAMPLES], *thing.sample[-_SAMPLES:]]
        found = [self._places.samples.real(each) for each in ends]
        return found if all(map(is_number, found)) else None

    def _read(self, thing: Thing, index: Number) -> Value:
        code, samples = self._code, self._holds_numbers(thing) or ()
        own = tuple(forms.NumberForm(type(each), UNBOUNDED) for each in samples)
        if not (type_ := forms.join(own, code.findings.listed.get(thing.place, ()))):
            raise Uncompiled("an item of an empty list")
        self._places.reads_lists = True
        words = code.buffer("long", forms.words_of(type_))
        given = (
            f"{self._places.address(thing.place)}, {index.text}, {code.type_number(type_)}, {words}"
        )
        code.require(f"batch->get(batch, {given})", "a list with items of several kinds")
        return code.from_words(type_, words)

    def _write(self, thing: Thing, index: str, value: Value) -> Value:
        code, value = self._code, self._code.stored(value)
        type_, findings = forms.type_of(value), code.findings
        if isinstance(value, Tuple) and value.kind is list and any(x is value for x in code.held):
            raise Uncompiled("a list that is put in a list")
        numeric = tuple(
            forms.NumberForm(x.kind, UNBOUNDED) for x in type_ if isinstance(x, forms.NumberForm)
        )
        listed = forms.join(findings.listed.get(thing.place, ()), numeric)
        findings.have_grown |= self._places.reads_lists and listed != findings.listed.get(
            thing.place, ()
        )
        findings.listed[thing.place] = listed
        self._places.changed_lists.add(thing.place)
        words = code.buffer("long", forms.words_of(type_))
        code.to_words(value, words)
        address = self._places.address(thing.place, is_touched=index != "-1")  # a task can append
        if code.teams:
            if any(arrays_in(value)):
                raise Uncompiled("an array that is appended")
            code.accesses.touched_objects += 1
            given = f"{code.teams.now.name}, (long){address}, {code.type_number(type_)}, {words}"
            code.require(f"gn_append({given})", arrays.MEMORY)
            return NONE
        given = f"{address}, {index}, {code.type_number(type_)}, {words}"
        code.require(f"batch->put(batch, {given})", arrays.MEMORY)
        code.out.append("fuel -= 32;")
        return NONE

    def append(self, thing: Thing, value: Value) -> Value:
        return self._write(thing, "-1", value)

    def put(self, thing: Thing, key: Value, value: Value) -> Value:
        if any(arrays_in(value)):
            raise Uncompiled("an array that replaces an item of a list")
        index = indexing.position(
            self._code, numbers.as_index(self._code, key), self._length(thing)
        )
        return self._write(thing, index.text, value)

    def items_of(self, value: Value) -> Items:
        code = self._code
        if isinstance(value, Items):
            return value
        if isinstance(value, Elements):
            array = arrays.stored(code, value)
            code.held.append(array)
            return _fixed(array.shape[0], lambda index: indexing.get(code, array, index))
        if isinstance(value, Tuple):
            return _fixed(whole(len(value.items)), lambda index: pick(code, value.items, index))
        if isinstance(value, Thing) and type(value.sample) is range:
            places = (self._places.attribute(value, each) for each in ("start", "stop", "step"))
            start, stop, step = places
            return of_range(
                code, self._places.first(start), self._places.first(stop), self._step(step)
            )
        if isinstance(value, Thing) and type(value.sample) in (list, tuple):
            if self._holds_numbers(value) is not None:
                return Items(
                    lambda: self._length(value), lambda i: self._read(value, i), is_fixed=False
                )
            if len(value.sample) <= LONGEST_TUPLE:
                return self.items_of(Tuple(self._places.items(value)))
            raise Uncompiled(f"a long {type(value.sample).__name__} that holds more than numbers")
        raise Uncompiled(f"the items of {described(value)}")

    def length_of(self, value: Value) -> Number:
        is_list = isinstance(value, Thing) and type(value.sample) in (list, tuple)
        return self._length(value) if is_list else self.items_of(value).length()  # type: ignore[arg-type]

    def _step(self, place: Any) -> Value:
        """One that is compiled in lets checks be hoisted."""
        is_unit = self._places.samples[place] in (1, -1)
        return whole(self._places.expect(place)) if is_unit else self._places.first(place)

    def get(self, value: Value, key: Value) -> Value:
        code = self._code
        if isinstance(value, Items) and not value.is_range:
            raise Uncompiled("an item of an iterator")
        if isinstance(value, Tuple) and isinstance(key, Slice):
            given = key.start, key.stop, key.step
            bounds: list[Any] = [
                x.constant if isinstance(x, Number) and x.constant is not None else x for x in given
            ]
            bounds = [None if each == NONE else each for each in bounds]
            if all(type(each) is int or each is None for each in bounds) and bounds[2] != 0:
                return Tuple(value.items[slice(*bounds)], list if value.kind is list else tuple)
        items = self.items_of(value)
        return items.item(indexing.position(code, numbers.as_index(code, key), items.length()))

    def unpacked(self, value: Value, count: int) -> Value:
        if isinstance(value, Tuple) and len(value.items) == count:
            return value
        items = self.items_of(value)
        arrays.same_length(self._code, items.length(), whole(count))
        return Tuple(tuple(items.item(whole(index)) for index in range(count)))

    def as_tuple(self, value: Value) -> Value:
        """A short list of the user's, for NumPy to read."""
        if (
            isinstance(value, Thing)
            and type(value.sample) is list
            and 0 < len(value.sample) <= LONGEST_TUPLE
        ):
            return Tuple(self._places.items(value), list)
        return value

    def enumerate(self, iterable: Value, start: Value = whole(0)) -> Items:  # noqa: B008
        code, items = self._code, self.items_of(iterable)
        first = numbers.as_index(code, start)

        def item(index: Number) -> Value:
            return Tuple((numbers.arithmetic(code, "add", index, first), items.item(index)))

        return Items(items.length, item, items.is_fixed)

    def zip(self, *iterables: Value, strict: Value = NONE) -> Items:
        code, all_of_them = self._code, [self.items_of(each) for each in iterables]
        is_strict = strict != NONE and getattr(strict, "constant", None) is not False
        if not iterables:
            raise Uncompiled("a zip of nothing")

        def length() -> Number:
            least, *others = (each.length() for each in all_of_them)
            for each in others:
                if is_strict:
                    arrays.same_length(code, least, each)
                elif least.constant is None or least.constant != each.constant:
                    least = numbers.make(
                        code,
                        int,
                        f"{each.text} < {least.text} ? {each.text} : {least.text}",
                        least.bound,
                    )
            return least

        def item(index: Number) -> Value:
            return Tuple(tuple(each.item(index) for each in all_of_them))

        return Items(length, item, all(each.is_fixed for each in all_of_them))

    def reversed(self, sequence: Value, /) -> Items:
        code, items = self._code, self.items_of(sequence)
        if not items.is_fixed or (isinstance(sequence, Items) and not sequence.is_range):
            raise Uncompiled(f"reversed of {described(sequence)}")
        last = numbers.arithmetic(code, "sub", length := items.length(), whole(1))
        return _fixed(
            length, lambda index: items.item(numbers.arithmetic(code, "sub", last, index))
        )

    def product(self, *iterables: Value, repeat: Value = whole(1)) -> Items:  # noqa: B008
        """It copies its iterables, so none may be one that a round could change."""
        code, times = self._code, getattr(repeat, "constant", None)
        is_safe = all(isinstance(x, Tuple) or _is_range(x) for x in iterables)
        if not is_safe or type(times) is not int or not 0 < times * len(iterables) <= LONGEST_TUPLE:
            raise Uncompiled("such a product")
        factors = [self.items_of(each) for each in iterables] * times
        lengths = [each.length() for each in factors]

        def item(index: Number) -> Value:
            rest, digits = index.text, []
            for length in lengths[:0:-1]:
                own = Number(
                    int, code.load("long", f"(unsigned long){rest} % {length.text}"), length.bound
                )
                rest = code.load("long", f"(unsigned long){rest} / {length.text}")
                digits.append(own)
            digits = [Number(int, rest, lengths[0].bound), *digits[::-1]]
            if len(digits) > 1:
                how = " ".join(x.text for x in lengths)
                code.accesses.split(index, how, [(each.text, "1L") for each in digits])
            return Tuple(tuple(x.item(own) for x, own in zip(factors, digits, strict=True)))

        return _fixed(arrays.size_of(code, lengths), item)

    def ndindex(self, *given: Value) -> Items:
        shape = arrays.shape_from(self._code, given[0] if len(given) == 1 else Tuple(given))
        return self.product(*(of_range(self._code, each) for each in shape))

    def ndenumerate(self, array: Array) -> Items:
        indices = self.ndindex(Tuple(array.shape))
        self._code.held.append(array)

        def item(index: Number) -> Value:
            own = indices.item(index)
            return Tuple((own, indexing.get(self._code, array, own)))

        return Items(indices.length, item)


def _is_range(value: Value) -> bool:
    return (
        value.is_range
        if isinstance(value, Items)
        else isinstance(value, Thing) and type(value.sample) is range
    )
