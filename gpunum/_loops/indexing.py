"""Subscripts of arrays: elements, slices whose bounds move, arrays of indices, and masks."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum._core import C
from gpunum._loops import arrays, numbers, ufuncs
from gpunum._loops.values import (
    NONE,
    SMALL,
    Array,
    Constant,
    Elements,
    Lanes,
    Lazy,
    Number,
    Operand,
    Slice,
    Tuple,
    Uncompiled,
    Value,
    described,
    whole,
)

if TYPE_CHECKING:
    from gpunum._loops.accesses import Reaches
    from gpunum._loops.code import Code

OUT_OF_BOUNDS = "an index that is out of bounds"
_ELLIPSIS = Constant(...)
_ALL = Slice(NONE, NONE, NONE)
_INDICES = np.dtype(np.int64)
_FEW_WRITES = 1024


def position(code: Code, index: Number, length: Number) -> Number:
    """Counted from the start, and in bounds."""
    if index.constant is not None:
        if length.constant is None:
            code.check(f"{length.text} > {max(index.constant, ~index.constant)}L", OUT_OF_BOUNDS)
        elif not -length.constant <= index.constant < length.constant:
            raise Uncompiled(OUT_OF_BOUNDS)
        return index if index.constant >= 0 else numbers.arithmetic(code, "add", length, index)
    hoisting = code.hoisting
    if (
        hoisting
        and not hoisting.is_invariant(index.text)
        and hoisting.is_invariant(length.text)
        and (ends := hoisting.at_ends(index))
    ):
        hoisting.conditions |= {f"(unsigned long){x} < {length.text}": None for x in ends}
        return index
    made = numbers.make(code, int, f"{index.text} + ({index.text} < 0 ? {length.text} : 0)", SMALL)
    code.check(f"(unsigned long){made.text} < {length.text}", OUT_OF_BOUNDS)
    return made


def _bound(code: Code, value: Value) -> Number | None:
    if value == NONE:
        return None
    bound: Number = code.each(lambda each: numbers.as_index(code, each), value)
    return bound


def _note_changes(code: Code, start: Number | None, stop: Number | None) -> None:
    zero = whole(0)
    code.shapes_change |= not code.is_fixed(
        " ".join(numbers.difference(stop or zero, start or zero))
    )


def _sliced(code: Code, key: Slice, length: Number) -> tuple[Number, Number, Number]:
    """Its first index, its length and its step."""
    start, stop, step = (_bound(code, each) for each in (key.start, key.stop, key.step))
    step = numbers.within(code, step or whole(1), SMALL, "a long step")
    if step.constant is None:
        code.check(f"{step.text} > 0", "a step that varies and is not positive")
    elif not step.constant:
        raise Uncompiled("a step of zero")
    if all(each is None or each.constant is not None for each in (start, stop, step, length)):
        given: list[Any] = [each and each.constant for each in (start, stop, step)]
        known = range(length.constant)[slice(*given)]
        return whole(known.start if known else 0), whole(len(known)), step
    if start is None and stop is None and step.constant == 1:
        return whole(0), length, step
    _note_changes(code, start, stop)
    is_one = start and stop and step.constant == 1 and numbers.difference(stop, start) == {"": 1}
    if start and is_one and start.constant != -1:  # so that it can be broadcast
        code.check(f"{start.text} != -1", OUT_OF_BOUNDS)
        return position(code, start, length), whole(1), step
    low = -int(step.constant is not None and step.constant < 0)
    ends = [f"{length.text} - 1", "-1L"] if low else ["0L", length.text]
    first, last = (
        code.let("long", f"gn_slice_bound({x.text}, {length.text}, {low})") if x else f"({end})"
        for x, end in zip((start, stop), ends, strict=True)
    )
    span, size = (f"{first} - {last}", f"-{step.text}") if low else (f"{last} - {first}", step.text)
    size = size if step.constant else f"({size} > 0 ? {size} : 1)"
    count = span if step.constant in (1, -1) else f"({span} + {size} - 1) / {size}"
    begin = Number(int, first, SMALL) if start or low else whole(0)
    return begin, numbers.make(code, int, f"{span} > 0 ? {count} : 0", SMALL), step


def _compact(code: Code, mask: Elements, size: Number, found: Sequence[Array]) -> str:
    assert code.teams
    axes, last = range(len(mask.shape)), found[-1]

    def term(number: str) -> str:
        assert code.teams
        for each in found:
            code.teams.write(each)
        indices = arrays.digits(code, mask.shape, axes, number)
        return f"{arrays.element(code, mask, indices).text} != 0"

    count = code.teams.folded("long", f"gn_compact({{}}, {last.data}", size, "bool", term)
    if len(found) > 1:
        with arrays.over(code, (Number(int, count, SMALL),), [0], last) as place:
            indices = arrays.digits(code, mask.shape, axes, arrays.read(code, last, place))
            for each, index in zip(found, indices, strict=True):
                arrays.put(code, each, place, index)
    return count


def nonzero(code: Code, mask: Elements) -> list[Array]:
    rank, count = len(mask.shape), code.load("long", "0")
    size = numbers.within(code, arrays.size_of(code, mask.shape), SMALL - 1, arrays.MEMORY)
    room = numbers.arithmetic(code, "add", size, whole(1))  # each index is stored before it counts
    found = [arrays.allocate(code, _INDICES, (room,)) for _ in range(rank)]
    arrays.burn(code, mask.shape)
    if any(arrays.is_divided(code, each) for each in found):
        count = _compact(code, mask, size, found)
    elif not code.teams and isinstance(mask, Array) and [x.constant for x in mask.strides] == [1]:
        code.out.append(f"{count} = gn_nonzero((long *){found[0].data}, {mask.data}, {size.text});")
    else:
        with arrays.over(code, mask.shape, range(rank)) as indices:
            for each, index in zip(found, indices, strict=True):
                arrays.put(code, each, [count], index)
            code.out.append(f"{count} += {arrays.element(code, mask, indices).text} != 0;")
    shape = (Number(int, count, SMALL),)
    return [
        Array(x.dtype, shape, x.order, x.strides, x.data, x.owner, x.view, x.origins) for x in found
    ]


class _Selection(NamedTuple):
    array: Array
    view: Array
    """Before the arrays of indices are applied."""
    tables: dict[int, Elements]
    """For its axes."""
    are_adjacent: bool
    positions: list[Number]
    """In the array itself, if there are only integers."""


def _axes_taken(key: Value) -> int:
    if isinstance(key, Elements) and key.dtype.kind == "b":
        return len(key.shape)
    return key not in (NONE, _ELLIPSIS)


def _keys(code: Code, array: Array, key: Value) -> list[Value]:
    """One for each axis, and None for each that is new."""
    given = key.items if isinstance(key, Tuple) and key.kind is not list else (key,)
    keys = [ufuncs.from_items(code, x) if isinstance(x, Tuple) else x for x in given]
    spare = len(array.shape) - sum(map(_axes_taken, keys))
    is_empty_ellipsis = _ELLIPSIS in keys and not spare and not any(type(x) is Slice for x in keys)
    if spare < 0 or keys.count(_ELLIPSIS) > 1 or is_empty_ellipsis:
        raise Uncompiled("such an index")
    place = keys.index(_ELLIPSIS) if _ELLIPSIS in keys else len(keys)
    keys[place : place + 1] = [_ALL] * spare
    found: list[Value] = []
    for each in keys:
        if isinstance(each, Elements) and each.dtype.kind == "b":
            first = sum(x != NONE for x in found)
            for a, b in zip(each.shape, array.shape[first:], strict=False):
                arrays.same_length(code, a, b)
            found += code.once(each, partial(nonzero, code, each))
            code.of_masks.update(x for x in found[-len(each.shape) :] if isinstance(x, Array))
        elif isinstance(each, Elements) and (
            each.dtype.kind not in "iu" or each.dtype == np.uint64
        ):
            raise Uncompiled(f"indices of {each.dtype}")
        else:
            found.append(each)
    return found


def _integer(code: Code, key: Value) -> Number:
    if isinstance(key, Number) and key.kind is bool:
        raise Uncompiled("a bool as an index")
    return numbers.as_index(code, key)


def _slice_reach(code: Code, key: Slice, first: Number, count: Number, step: Number) -> Reaches:
    if not step.constant or step.constant < 0 or key.start == key.stop == NONE:
        return {}
    written = key.start if isinstance(key.start, Number) else first
    ends = (each.text if isinstance(each, Number) else "" for each in (key.start, key.stop))
    return code.accesses.reach(written, first, f"(({count.text} - 1) * {step.text} + 1)", *ends)


def _select(code: Code, array: Array, key: Value) -> _Selection:
    keys, old = _keys(code, array, key), iter(arrays.axes_of(array))
    axes: list[tuple[Number, Number, float]] = []
    tables: dict[int, Elements] = {}
    positions: list[Number] = []
    reaches: list[Reaches] = []
    parts: list[str] = []
    for each in keys:
        if each == NONE:
            axes.append((whole(1), whole(0), axes[-1][2] if axes else -1))
            parts.append("new")
            continue
        length, stride, place = next(old)
        if isinstance(each, Elements):
            tables[len(axes)] = each
            positions.append(whole(0))
            reaches.append({})
            axes.append((length, stride, place))
        elif isinstance(each, Slice):
            first, count, step = _sliced(code, each, length)
            positions.append(first)
            parts.append(f"{first.text}:{count.text}:{step.text}")
            reaches.append(_slice_reach(code, each, first, count, step))
            axes.append((count, numbers.arithmetic(code, "mul", stride, step), place))
        else:
            index = code.each(lambda x: _integer(code, x), each)
            positions.append(position(code, index, length))
            parts.append("one")
            reaches.append(code.accesses.reach(index, positions[-1], "1L"))
    if len(axes) > C.GNLP_MOST_RANK:
        raise Uncompiled(f"an array of {len(axes)} dimensions")
    lanes = Lanes(array, ", ".join([array.data, arrays.axes_text(array), *parts]))
    array = code.accesses.subscript(array, reaches)
    data = arrays.address(array, [each.text for each in positions])
    picking = [i for i, each in enumerate(keys) if each != NONE and not isinstance(each, Slice)]
    view = arrays.view(code, array, code.let("char *", data) if axes else data, axes)
    if not tables:
        code.lanes[view] = lanes
    return _Selection(
        array, view, tables, not picking or picking[-1] - picking[0] < len(picking), positions
    )


class _Picked:
    """The elements that arrays of indices pick."""

    def __init__(self, code: Code, selection: _Selection) -> None:
        self._code, self._selection = code, selection
        view, tables = selection.view, selection.tables
        common = arrays.broadcast(code, [each.shape for each in tables.values()])
        self._rest = [axis for axis in range(len(view.shape)) if axis not in tables]
        first = min(tables) if selection.are_adjacent else 0
        self._picking = slice(first, first + len(common))
        lengths = [view.shape[axis] for axis in self._rest]
        self.shape = (*lengths[:first], *common, *lengths[first:])
        rest = [self._rest.index(axis) for axis in view.order if axis not in tables]
        own = (
            range(first, first + len(common))
            if rest
            else arrays.order_for(len(common), [*tables.values()])
        )
        self.order = (*own, *(i + len(common) * (i >= first) for i in rest))
        for each in lengths:  # NumPy checks the indices even so
            code.check(f"{each.text} > 0", "indices that pick empty rows")

    def indices(self, own: Sequence[str]) -> list[str]:
        code, (_, view, tables, *_) = self._code, self._selection
        found = dict(
            zip(self._rest, [*own[: self._picking.start], *own[self._picking.stop :]], strict=True)
        )
        for axis, table in tables.items():
            index = numbers.as_int(code, arrays.element(code, table, own[self._picking]))
            is_of_mask = table in code.of_masks
            found[axis] = (index if is_of_mask else position(code, index, view.shape[axis])).text
        return [found[axis] for axis in range(len(view.shape))]


def get(code: Code, array: Array, key: Value) -> Operand:
    selection = _select(code, array, key)
    view, dtype = selection.view, array.dtype
    if not view.shape:
        return Number(dtype.type, arrays.read(code, view, ()))
    if not selection.tables:
        return view
    picked = _Picked(code, selection)

    def element(indices: Sequence[str]) -> str:
        return arrays.read(code, view, picked.indices(indices))

    reads = arrays.reads_of(view, *selection.tables.values(), are_aligned=False)
    return Lazy(dtype, picked.shape, picked.order, element, reads)


def element_address(code: Code, array: Array, key: Value) -> str:
    return _select(code, array, key).view.data


def _save_ahead(code: Code, array: Array, positions: Sequence[Number]) -> str:
    """Saves what the rounds of a quick copy will write before it, if that can be done. Returns the
    condition on which it has been."""
    hoisting, size = code.hoisting, array.dtype.itemsize
    is_invariant = hoisting and hoisting.is_invariant(f"{array.data} {arrays.axes_text(array)}")
    if not hoisting or not is_invariant or not arrays.is_logged(code, array):
        return "0"
    firsts = [next(iter(hoisting.at_ends(each)), "") for each in positions]
    rounds = f"last - {hoisting.counter}"
    if not all(firsts):  # all of it, if it is as small as a histogram
        is_small, elements = code.new("_Bool"), " * ".join(each.text for each in array.shape)
        all_of_it = f"batch->save(batch, {array.data}, {size}, {arrays.axes_text(array)})"
        hoisting.saves[f"!({is_small} = !is_task && {elements} <= {rounds}) || {all_of_it}"] = None
        return is_small
    steps = [numbers.terms_of(each).get(hoisting.counter, 0) for each in positions]
    stride = " + ".join(f"{n}L * {x.text}" for n, x in zip(steps, array.strides, strict=True))
    first = arrays.address(array, firsts)
    run = f"batch->save(batch, {first}, {size}, 1, (long[]){{{rounds}, {stride}}})"
    save = run if any(steps) else f"gn_note(batch, {first}, {size})"
    for given in (each for each in code.accesses.given.values() if each.alias == array.data):
        given.is_written_in_runs |= any(steps)
        save = f"{given.defers} || {save}"
    hoisting.saves[save] = None
    return "1"


def _scatter(code: Code, selection: _Selection, source: Operand) -> None:
    def apart(operand: Elements) -> Elements:
        is_risky = any(
            code.may_overlap(each.origins, selection.view.origins)
            for each, _ in arrays.reads_of(operand)
        )
        return arrays.copy(code, operand) if is_risky else operand

    tables = {axis: apart(each) for axis, each in selection.tables.items()}
    source = source if isinstance(source, Number) else apart(source)
    picked = _Picked(code, selection._replace(tables=tables))
    arrays.burn(code, arrays.fitted(code, source, picked.shape))
    view, axes = selection.view, range(len(picked.shape))

    def write(target: Array | None = None) -> Value:
        with arrays.over(code, picked.shape, axes, target) as indices:
            text = arrays.element(code, source, indices).text
            arrays.write_element(code, view, picked.indices(indices), text)
        return NONE

    if not code.teams or not arrays.is_divided(code, view):
        write()
        return
    if isinstance(source, Number) or code.of_masks.issuperset(tables.values()):
        write(view)
        return
    # Of several writes to one element the last counts, so only rising addresses are divided.
    teams, size = code.teams, arrays.size_of(code, picked.shape)

    def rises(number: str) -> str:
        both = (arrays.digits(code, picked.shape, axes, x) for x in (number, f"({number} + 1)"))
        return " < ".join([arrays.address(view, picked.indices(each)) for each in both])

    def in_turn() -> Value:
        is_brief = f"{teams.now.name}.size() == 1 || {size.text} <= {_FEW_WRITES}"
        code.require(is_brief, "indices that do not rise")
        with arrays.by_one_thread(code, view):
            return write()

    pairs = numbers.arithmetic(code, "sub", size, whole(1))
    all_rise = teams.folded("_Bool", "gn_extreme<true>({}, true", pairs, "bool", rises)
    code.select(Number(bool, all_rise), partial(write, view), in_turn)


def put(code: Code, array: Array, key: Value, value: Value) -> Value:
    if isinstance(value, Tuple):
        value = ufuncs.from_items(code, value, array.dtype)
    if not isinstance(value, Operand):
        raise Uncompiled(f"{described(value)} that is put in an array")
    selection = _select(code, array, key)
    source = ufuncs.converted(code, value, array.dtype, wraps=False)
    if selection.tables:
        _scatter(code, selection, source)
    elif selection.view.shape:
        arrays.assign(code, selection.view, source)
    elif isinstance(source, Number):
        array, indices = selection.array, [each.text for each in selection.positions]
        arrays.write_element(
            code, array, indices, source.text, _save_ahead(code, array, selection.positions)
        )
    else:
        raise Uncompiled("an array that is put in an element")
    return NONE
