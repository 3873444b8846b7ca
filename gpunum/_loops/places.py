"""The places that a loop reads and writes: variables, globals, cells, attributes and items. Each is
read once in a batch, and its type then is a condition of the variant."""

from __future__ import annotations

import enum
import itertools
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._core import C, hooks
from gpunum._loops import forms
from gpunum._loops.values import (
    DTYPES,
    KEPT,
    Array,
    Constant,
    Either,
    Lanes,
    Place,
    Slice,
    Thing,
    Tuple,
    Uncompiled,
    Value,
)

if TYPE_CHECKING:
    from gpunum._core import Trace
    from gpunum._loops.code import Code, Key

MISSING = object()
RESULT = Place(C.GNLP_RESULT, None, None)
LONGEST_TUPLE = 16
_CONSTANTS = (type, types.ModuleType, np.ufunc, np.dtype, enum.Enum, type(np.sum))
_CONSTANTS += (types.CodeType, types.MethodDescriptorType, types.EllipsisType)  # type: ignore[assignment]


def _is_constant(sample: Any) -> bool:
    kind = type(sample)
    is_function = kind is types.BuiltinFunctionType and isinstance(
        sample.__self__, types.ModuleType | None
    )
    is_numpys = (
        kind is types.FunctionType and sample.__globals__.get("__name__", "")[:6] == "numpy."
    )
    return kind is str or issubclass(kind, _CONSTANTS) or is_function or is_numpys


def class_attribute(kind: type, name: str) -> Any:
    return next((vars(each)[name] for each in kind.__mro__ if name in vars(each)), MISSING)


@dataclass
class _Entry:
    type: forms.Type | tuple[forms.Record]
    word: int
    value: Value = KEPT
    is_written: bool = False
    is_restored: bool = False


class Samples:
    """What is in the places now."""

    def __init__(self, trace: Trace, variables: dict[str, Any], roots: Sequence[Any]) -> None:
        self._trace, self.variables, self.roots = trace, variables, roots
        self._found: dict[Place, Any] = {}

    def _reach(self, place: Place) -> Any:
        parent: Any = place.parent and self[place.parent]
        key = place.key.object if isinstance(place.key, Constant) else place.key
        ways: dict[int, Callable[[], Any]] = {
            C.GNLP_VARIABLE: lambda: self.variables[key],
            C.GNLP_ROOT: lambda: self.roots[key],
            C.GNLP_CONSTANT: lambda: key,
            C.GNLP_RESULT: lambda: MISSING,
            C.GNLP_ITEM: lambda: parent[key],
            C.GNLP_ATTRIBUTE: lambda: getattr(parent, key),
            C.GNLP_CLASS_ATTRIBUTE: lambda: class_attribute(parent, key),
            C.GNLP_CALL: lambda: key(parent),
        }
        try:
            return ways[place.way]()
        except (LookupError, AttributeError, ValueError):
            return MISSING

    def real(self, given: Any) -> Any:
        if type(given) is tuple and len(given) <= LONGEST_TUPLE:
            return tuple(hooks.real(self._trace, each) for each in given)
        return hooks.real(self._trace, given)

    def __getitem__(self, place: Place) -> Any:
        if place not in self._found:
            self._found[place] = self._reach(place)
        return self._found[place]


class Outlines(Samples):
    """The same for a kernel, with no array computed or copied: its memory is never touched."""

    def __init__(self, trace: Trace, variables: dict[str, Any], roots: Sequence[Any]) -> None:
        super().__init__(trace, variables, roots)
        self._outlines: dict[int, tuple[object, Any]] = {}

    def real(self, given: Any) -> Any:
        if type(given) is tuple and len(given) <= LONGEST_TUPLE:
            return tuple(map(self.real, given))
        if type(given) is np.ndarray:
            return given
        if not isinstance(given, _core.Value | _core.DeviceStorage) or not given.ndim:
            return super().real(given)
        if id(given) not in self._outlines:
            reaches = [
                max(n - 1, 0) * step for n, step in zip(given.shape, given.strides, strict=True)
            ]
            memory = np.empty(sum(map(abs, reaches)) + given.dtype.itemsize, np.uint8)
            offset = -sum(each for each in reaches if each < 0)
            made = np.ndarray(given.shape, given.dtype, memory, offset, given.strides)
            made.flags.writeable = not given._is_read_only
            self._outlines[id(given)] = given, made
        return self._outlines[id(given)][1]


class Places:
    """Those of one pass."""

    def __init__(self, code: Code, samples: Samples) -> None:
        self._code, self.samples = code, samples
        self._entries: dict[Place, _Entry] = {}
        self._things: dict[int, Thing] = {}
        self._words = 0
        self.changed_lists: set[Place] = set()
        self.fixed_lists: set[Place] = set()
        self.reads_lists = False
        self.called_generators: set[Place] = set()
        self.spare_generators: set[Place] = set()
        """Those whose spare normal number is in a variable, where no call would find it."""

    def _add(self, place: Place, type_: Any, words: int, value: Value = KEPT) -> _Entry:
        entry = self._entries[place] = _Entry(type_, self._words, value)
        self._words += words
        return entry

    @property
    def words(self) -> int:
        return self._words

    def _number_of(self, place: Place) -> int:
        return list(self._entries).index(place)

    def of_constant(self, given: Any) -> Place:
        return self.thing(Place(C.GNLP_CONSTANT, None, Constant(given))).place

    def expect(self, place: Place) -> Any:
        """The variant holds only for the very object that is there now, or for none."""
        sample = self.samples[place]
        if place not in self._entries:
            form = forms.record(C.GNLP_MISSING if sample is MISSING else C.GNLP_EXACT, sample)
            self._add(place, (form,), 1, KEPT if sample is MISSING else Constant(sample))
        return sample

    def address(self, place: Place, is_touched: bool = True) -> str:
        """Of a thing; or what a capsule holds."""
        if is_touched and self._code.teams:
            raise self._code.teams.lack(
                "a list" if type(self.samples[place]) in (list, tuple) else "a random draw"
            )
        self._code.accesses.touched_objects += is_touched
        if place not in self._entries:
            self._add(place, (forms.record(C.GNLP_CAPSULE),), 2)
        entry = self._entries[place]
        entry = self._entries[entry.value.place] if isinstance(entry.value, Thing) else entry
        return f"(void *)words[{entry.word + 1}]"

    def restore(self, place: Place) -> None:
        """After a refusal."""
        if place not in self._entries:
            self._add(place, (KEPT,), 1).is_restored = True

    def thing(self, place: Place) -> Thing:
        """Two places that hold one object give one thing."""
        sample = self.samples[place]
        thing = self._things.setdefault(id(sample), Thing(place, sample))
        if place not in self._entries and thing.place == place:
            self._add(place, (forms.record(C.GNLP_OBJECT, type(sample)),), 2, thing)
        elif place not in self._entries:
            self._add(place, (thing,), 1, thing)
        return thing

    def item(self, holder: Thing, key: object) -> Place:
        return Place(C.GNLP_ITEM, holder.place, key)

    def attribute(self, holder: Thing, name: str) -> Place:
        return Place(C.GNLP_ATTRIBUTE, holder.place, name)

    def items(self, holder: Thing) -> tuple[Value, ...]:
        """Of a tuple, or of a list that nothing may change."""
        length = self.expect(Place(C.GNLP_CALL, holder.place, Constant(len)))
        if type(holder.sample) is list:
            self.fixed_lists.add(holder.place)
        return tuple(self.first(self.item(holder, index)) for index in range(length))

    def _form_of(self, place: Place, real: Any) -> forms.Form | None:
        if type(real) is np.ndarray and (not real.flags.writeable or forms.overlaps_itself(real)):
            self._code.read_only.add(place)
        return forms.form_of_sample(real, place)

    def _import(self, place: Place) -> Value:
        sample = self.samples[place]
        real: Any = sample if isinstance(sample, tuple) else self.samples.real(sample)
        if not isinstance(sample, tuple) and (form := self._form_of(place, real)):
            entry = self._add(place, (form,), forms.words_of((form,)))
            with self._code.at_start():
                value = self._code.from_words((form,), "words", entry.word)
                if isinstance(value, Array):
                    self._code.lanes[value] = Lanes(value)
                    self._code.accesses.add_given(place, value, real)
                return value
        if sample is MISSING or _is_constant(sample):
            self.expect(place)
            return self._entries[place].value
        if type(real) is np.ndarray:
            self._add(place, (forms.record(C.GNLP_ODD),), 1)
            raise Uncompiled(
                f"an array of {real.dtype} with {real.ndim} dimensions, as it is stored"
            )
        thing = self.thing(place)
        if type(sample) is slice:
            return Slice(*(self.first(self.attribute(thing, x)) for x in ("start", "stop", "step")))
        is_tuple = type(sample) is tuple or (
            isinstance(sample, tuple) and hasattr(sample, "_fields")
        )
        if is_tuple and len(sample) <= LONGEST_TUPLE and not hasattr(sample, "__dict__"):
            return Tuple(self.items(thing), type(sample))
        return thing

    def first(self, place: Place) -> Value:
        """What it holds when the batch begins."""
        if place not in self._entries:
            value = self._import(place)
            self._entries[place].value = value
        return self._entries[place].value

    def first_type(self, place: Place) -> forms.Type:
        """Of one that the loop writes."""
        is_certain = self._code.findings.read.get(place)
        sample = MISSING if is_certain is None else self.samples.real(self.samples[place])
        form = self._form_of(place, sample) or (type(sample) is str and Constant(sample))
        if not form:
            return (KEPT,)
        return (form,) if is_certain else (KEPT, form)

    def carry(self, place: Place, type_: forms.Type) -> int:
        """For one that the loop writes. Returns its first word."""
        self._reach_parents(place)
        for form in type_:
            self._reach_things(form)
        entry = self._add(place, type_, forms.words_of(type_))
        entry.is_written = True
        return entry.word

    def _reach_things(self, form: forms.Form) -> None:
        if isinstance(form, Thing):
            self._reach_parents(form.place)
            self.thing(form.place)
        for each in itertools.chain(*form.items) if isinstance(form, forms.TupleForm) else ():
            self._reach_things(each)

    def _reach_parents(self, place: Place) -> None:
        if (parent := place.parent) and parent not in self._entries:
            self._reach_parents(parent)
            self.thing(parent)

    def _note_read(self, place: Place, is_certain: bool) -> None:
        findings = self._code.findings
        if place not in findings.read:
            findings.read[place] = is_certain
            findings.have_grown |= place in findings.carried.get((), ()) or not is_certain

    def read(self, key: Key) -> Value:
        code = self._code
        value = code.variables.get(key)
        code.accesses.uses.reads[key] += 1
        code.flow.note_read(key)
        if isinstance(key, Place) and value is None:
            self._note_read(key, True)
            value = self.first(key)
        if value is None or value == KEPT:
            if isinstance(key, Place):
                self._note_read(key, False)
            sample = self.samples[key] if isinstance(key, Place) else MISSING
            is_odd = sample is not MISSING
            raise Uncompiled(
                f"a variable that holds a {type(sample).__name__}" if is_odd else "an unbound name"
            )
        if isinstance(value, Either) and KEPT in value.options.values():
            if isinstance(key, Place):
                self._note_read(key, False)
            options = {tag: each for tag, each in value.options.items() if each != KEPT}
            (kept,) = value.options.keys() - options
            code.check(f"{value.tag} != {kept}", "a variable whose first value has another type")
            value = Either(value.tag, options) if len(options) > 1 else options.popitem()[1]
        code.held.append(value)
        return value

    def check(self) -> None:
        """A thing stands for what was in its place when the batch began."""
        written = {place for place, entry in self._entries.items() if entry.is_written}
        things = {each.place for each in self._things.values()}
        if written & things or self.changed_lists & self.fixed_lists:
            raise Uncompiled("an object that is replaced or changed")
        if self.called_generators & self.spare_generators:
            raise Uncompiled("normal numbers among rarer draws from a RandomState")

    def _pairs_apart(self) -> list[Place]:
        """One object in two places would make one variable of two."""
        found = [x for a in self.changed_lists for b in self.fixed_lists for x in (a, b)]
        found += [x for a in self.called_generators for b in self.spare_generators for x in (a, b)]
        for a in (place for place, entry in self._entries.items() if entry.is_written):
            for b in self._entries:
                if a.parent and b.parent and a.parent != b.parent and a.key == b.key:
                    is_made = a.parent.way == b.parent.way == C.GNLP_CALL
                    found += [a.parent.parent, b.parent.parent] if is_made else [a.parent, b.parent]  # type: ignore[list-item]
        return found

    def records(self, type_: Any, is_written: bool = False) -> tuple[forms.Record, ...]:
        return (
            type_ if type(type_[0]) is tuple else forms.records(type_, is_written, self._number_of)
        )

    def for_variant(
        self, is_whole: bool, roles: Mapping[Key, int]
    ) -> tuple[tuple[Any, ...], tuple[int, ...]]:
        """As csrc/loops/variant.c reads them: the places, and those that must stay apart."""
        numbers = {place: number for number, place in enumerate(self._entries)}
        places = tuple(
            (
                place.way,
                numbers[place.parent] if place.parent else -1,
                place.key.object if isinstance(place.key, Constant) else place.key,
                self.records(entry.type, is_whole and place in self._code.written),
                entry.is_written,
                entry.is_restored,
                roles.get(place, 0),
            )
            for place, entry in self._entries.items()
        )
        return places, tuple(numbers[each] for each in self._pairs_apart() if is_whole)


def is_number(given: object) -> bool:
    return type(given) in DTYPES
