"""Loops over an array's elements, and memory for new arrays. Each step that makes one has a few
blocks, of which it takes one that nothing holds, so that no round allocates."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gpunum._codegen.c import c_type, load
from gpunum._core import C
from gpunum._loops import numbers, teams
from gpunum._loops.forms import FEW
from gpunum._loops.values import (
    SMALL,
    UNBOUNDED,
    Array,
    Elements,
    Lanes,
    Lazy,
    Number,
    Operand,
    Tuple,
    Uncompiled,
    Value,
    arrays_in,
    described,
    truth,
    whole,
)

if TYPE_CHECKING:
    from gpunum._ir.nodes import DType
    from gpunum._loops.code import Code

Shape = tuple[Number, ...]
MEMORY = "the memory that a round needs"
MISMATCH = "shapes that do not match"


def size_of(code: Code, shape: Sequence[Number]) -> Number:
    size = whole(1)
    for each in shape:
        size = numbers.arithmetic(code, "mul", size, each)
    return size


def shape_of(operand: Operand) -> Shape:
    return () if isinstance(operand, Number) else operand.shape


def address(array: Array, indices: Sequence[str]) -> str:
    pairs = zip(indices, array.strides, strict=True)
    return " + ".join(
        [array.data, *(f"{i} * {x.text}" for i, x in pairs if "0L" not in (i, x.text))]
    )


def read(code: Code, array: Array, indices: Sequence[str]) -> str:
    if code.teams:
        code.teams.read(array, indices)
    return code.load(c_type(array.dtype), load(array.dtype, address(array, indices)))


def element(code: Code, operand: Operand, indices: Sequence[str]) -> Number:
    """The indices are those of a shape to which it is broadcast."""
    if isinstance(operand, Number):
        return operand
    last = indices[len(indices) - len(operand.shape) :]
    own = ["0L" if n.constant == 1 else i for i, n in zip(last, operand.shape, strict=True)]
    if isinstance(operand, Lazy):
        return Number(operand.dtype.type, operand.element(own))
    return Number(operand.dtype.type, read(code, operand, own))


def same_length(code: Code, a: Number, b: Number) -> Number:
    if a.constant is not None and b.constant not in (None, a.constant):
        raise Uncompiled(MISMATCH)
    if a.text != b.text:
        code.check(f"{a.text} == {b.text}", MISMATCH)
    return a if b.constant is None else b


def broadcast(code: Code, shapes: Sequence[Shape]) -> Shape:
    """Only an axis that is known to have one element is stretched."""
    shape = [whole(1)] * max(map(len, shapes))
    for own in shapes:
        for axis, length in enumerate(own, len(shape) - len(own)):
            if length.constant != 1:
                shape[axis] = (
                    length if shape[axis].constant == 1 else same_length(code, shape[axis], length)
                )
    return tuple(shape)


def order_for(rank: int, operands: Sequence[Operand]) -> tuple[int, ...]:
    """NumPy's "K": that of the operands, and C's where they disagree."""
    orders = [
        [axis + rank - len(x.shape) for axis in x.order if x.shape[axis].constant != 1]
        for x in operands
        if not isinstance(x, Number)
    ]
    fastest_first = list(reversed(range(rank)))
    for place in range(1, rank):
        axis, into = fastest_first[place], place
        for other in reversed(range(place)):
            pair = axis, fastest_first[other]
            votes = [x.index(pair[0]) > x.index(pair[1]) for x in orders if set(pair) <= set(x)]
            if not all(votes):
                break
            into = other if votes else into
        fastest_first.insert(into, fastest_first.pop(place))
    return tuple(reversed(fastest_first))


def reads_of(*operands: Operand, are_aligned: bool = True) -> tuple[tuple[Array, bool], ...]:
    found = [(x, True) for x in operands if isinstance(x, Array)]
    found += [each for x in operands if isinstance(x, Lazy) for each in x.reads]
    return tuple((array, is_aligned and are_aligned) for array, is_aligned in found)


def mapped(code: Code, dtype: DType, compute: Callable[..., Number], *operands: Operand) -> Operand:
    """Applies it to each element."""
    if not (shape := broadcast(code, [shape_of(each) for each in operands])):
        return compute(*operands)

    def one(indices: Sequence[str]) -> str:
        return compute(*(element(code, each, indices) for each in operands)).text

    return Lazy(dtype, shape, order_for(len(shape), operands), one, reads_of(*operands))


def digits(code: Code, shape: Shape, axes: Sequence[int], number: str) -> list[str]:
    """The indices of the element with that number, if those axes are gone through."""
    indices, long = ["0L"] * len(shape), [each for each in axes if shape[each].constant != 1]
    for axis in long[:0:-1]:
        quotient = code.load("long", f"(unsigned){number} / (unsigned){shape[axis].text}")
        indices[axis] = code.load("long", f"{number} - {quotient} * {shape[axis].text}")
        number = quotient
    for axis in long[:1]:
        indices[axis] = number
    return indices


def is_divided(code: Code, target: Array) -> bool:
    """Whether the threads of a team write different parts of it."""
    return bool(code.teams and not code.teams.now.is_thread and not teams.is_local(target))


@contextmanager
def by_one_thread(code: Code, target: Array) -> Iterator[None]:
    with ExitStack() as stack:
        if code.teams and is_divided(code, target):
            stack.enter_context(code.teams.divided(whole(1)))
        yield


@contextmanager
def over(
    code: Code,
    shape: Shape,
    axes: Sequence[int],
    target: Array | None = None,
    size: str = teams.THREAD,
) -> Iterator[list[str]]:
    """Gives an index for every axis of the shape, which is zero for those that are not named. With
    a target, of which each writes another element, their order is free."""
    indices, is_parallel = ["0L"] * len(shape), target and not code.teams
    code.array_steps += 1
    if code.teams and target and is_divided(code, target):
        count = numbers.within(code, size_of(code, [shape[x] for x in axes]), SMALL, MEMORY)
        with code.teams.divided(count, size) as number:
            indices = digits(code, shape, axes, number)
            code.teams.now.step = (indices, axes) if size == teams.THREAD else None
            yield indices
        return
    with ExitStack() as stack:
        for axis in (each for each in axes if shape[each].constant != 1):
            i = indices[axis] = code.new("long")
            if is_parallel and axis == axes[-1] and shape[axis].constant is None:
                code.out.append("#pragma GCC ivdep")
            stack.enter_context(code.inside(f"for ({i} = 0; {i} < {shape[axis].text}; {i}++) {{"))
        yield indices


def burn(code: Code, shape: Shape) -> None:
    count = " * ".join(each.text for each in shape)
    code.out.append(f"{code.teams.now.name}.burn({count});" if code.teams else f"fuel -= {count};")


def _packed(code: Code, dtype: DType, shape: Shape, order: Sequence[int]) -> tuple[Shape, Number]:
    """The strides, and the bytes."""
    strides, step = [whole(0)] * len(shape), whole(dtype.itemsize)
    for axis in reversed(order):
        strides[axis], step = step, numbers.arithmetic(code, "mul", step, shape[axis])
    return tuple(strides), step


def _site(code: Code, size: Number, like: Array | None) -> int:
    site = code.count()
    if not code.teams:
        return site
    is_small = (size.constant or 1 << 62) <= teams.LOCAL_BYTES
    is_local = teams.is_local(like) if like else 2 * site + 1 not in code.findings.shared
    return 2 * site + (is_small and is_local)


def _block(code: Code, size: str, holders: Sequence[str]) -> tuple[str, str]:
    """Its data and its owner."""
    count, none = len(holders) + 1, "0" if code.teams else "&batch->none"
    block = code.load("gn_owner **", code.buffer("gn_owner *", count, ", ".join([none] * count)))
    if holders:
        is_held = " || ".join(f"*{block} == {x}" for x in holders)
        code.out.append(f"while (*{block} && ({is_held})) {block}++;")
    grow = f"gn_grow({code.teams.now.name}" if code.teams else "batch->grow(batch"
    fits = f"__builtin_expect(gn_capacity(*{block}) >= {size}, 1)"
    code.require(f"{fits} || (*{block} = {grow}, *{block}, {size}))", MEMORY)
    owner = code.load("gn_owner *", f"*{block}")
    return code.load("char *", f"gn_data(batch, {owner})"), owner


def _local_block(code: Code, dtype: DType, size: int, holders: Sequence[str]) -> tuple[str, str]:
    room = code.buffer(c_type(dtype), size // dtype.itemsize * (len(holders) + 1))
    data = code.load("char *", f"(char *){room}")
    if holders:
        is_held = " || ".join(f"{data} == (char *){x}" for x in holders)
        code.out.append(f"while ({is_held}) {data} += {size};")
    return data, code.load("gn_owner *", f"(gn_owner *){data}")


def allocate(
    code: Code, dtype: DType, shape: Shape, order: Sequence[int] = (), like: Array | None = None
) -> Array:
    """In a kernel it is local if `like` is."""
    order = tuple(order or range(len(shape)))
    strides, size = _packed(code, dtype, shape, order)
    numbers.within(code, size, UNBOUNDED >> 8, MEMORY)
    site = _site(code, size, like)
    in_use = (array for each in (*code.variables.values(), *code.held) for array in arrays_in(each))
    holders = list({array.owner: None for array in in_use if site in array.origins})
    if code.teams and site % 2:
        data, owner = _local_block(code, dtype, size.constant, holders)
    else:
        data, owner = _block(code, size.text, holders)
    code.array_steps += 1
    made = Array(dtype, shape, order, strides, data, owner, "0L", frozenset([site]))
    if code.teams:  # an element's thread goes by its place in the block, whatever the shape
        code.lanes[made] = Lanes(site)
    return made


def put(code: Code, array: Array, indices: Sequence[str], text: str) -> None:
    with by_one_thread(code, array):
        if code.teams and not teams.is_local(array):
            code.teams.write(array, indices)
        code.out.append(f"*({c_type(array.dtype)} *)({address(array, indices)}) = {text};")


def _fill(code: Code, target: Array, source: Operand) -> None:
    burn(code, target.shape)
    with over(code, target.shape, target.order, target) as indices:
        put(code, target, indices, element(code, source, indices).text)


def copy(code: Code, source: Operand, order: Sequence[int] = (), shape: Shape = ()) -> Array:
    """It keeps its order, unless one is given."""
    own = () if isinstance(source, Number) or shape else source.order
    made = allocate(code, source.dtype, shape or shape_of(source), order or own)
    _fill(code, made, source)
    return made


def stored(code: Code, value: Value) -> Array:
    if not isinstance(value, Elements):
        raise Uncompiled(f"{described(value)} in place of an array")
    return copy(code, value) if isinstance(value, Lazy) else value


def axes_text(array: Array) -> str:
    pairs = (f"{array.shape[axis].text}, {array.strides[axis].text}" for axis in array.order)
    return f"{len(array.order)}, (long[]){{{', '.join(pairs)}}}"


def span(array: Array) -> tuple[str, str]:
    """Its lowest address, and the first above it."""
    low, high = [array.data], [array.data, str(array.dtype.itemsize)]
    for length, stride in zip(array.shape, array.strides, strict=True):
        reach = f"({length.text} - 1) * {stride.text}"
        if stride.constant is None:
            low.append(f"({stride.text} < 0 ? {reach} : 0)")
            high.append(f"({stride.text} < 0 ? 0 : {reach})")
        else:
            (low if stride.constant < 0 else high).append(reach)
    return " + ".join(low), " + ".join(high)


def is_logged(code: Code, array: Array) -> bool:
    """A batch makes its blocks anew, and a GPU keeps a copy of all that it may write."""
    return not code.teams and not all(isinstance(each, int) for each in array.origins)


def before_write(code: Code, target: Array) -> None:
    if not code.read_only.isdisjoint(target.origins):
        raise Uncompiled("a write to an array that is read-only, or overlaps itself")
    code.written |= target.origins
    for each in code.accesses.footprints:
        each.written |= target.origins
    code.results.clear()
    for node, lazy in code.pending:
        if any(code.may_overlap(array.origins, target.origins) for array, _ in lazy.reads):
            code.findings.have_grown |= node not in code.findings.stored
            code.findings.stored.add(node)


def write_element(
    code: Code, target: Array, indices: Sequence[str], text: str, is_saved: str = "0"
) -> None:
    before_write(code, target)
    if is_logged(code, target):
        note = f"gn_note(batch, {address(target, indices)}, {target.dtype.itemsize})"
        code.require(f"{is_saved} || {note}", MEMORY)
    put(code, target, indices, text)


def fitted(code: Code, source: Operand, shape: Shape) -> Shape:
    """Checks that it can be broadcast to that shape."""
    own = shape_of(source)
    if len(own) > len(shape):
        raise Uncompiled(MISMATCH)
    for a, b in zip(reversed(own), reversed(shape), strict=False):
        if a.constant != 1:
            same_length(code, a, b)
    return shape


def _assign_few(code: Code, target: Array, source: Operand) -> None:
    places = [[f"{i}L" for i in each] for each in np.ndindex(*(x.constant for x in target.shape))]
    with by_one_thread(code, target):
        for indices, number in [(each, element(code, source, each)) for each in places]:
            write_element(code, target, indices, number.text)


def _save(code: Code, target: Array) -> None:
    if is_logged(code, target):
        saved = f"batch->save(batch, {target.data}, {target.dtype.itemsize}, {axes_text(target)})"
        may_be_new = any(isinstance(each, int) for each in target.origins)
        code.require(f"gn_capacity({target.owner}) >= 0 || " * may_be_new + saved, MEMORY)


def _overlaps(code: Code, target: Array, risks: Sequence[Array]) -> str:
    (low, high), *spans = ([code.let("char *", x) for x in span(y)] for y in (target, *risks))
    return code.let("_Bool", " | ".join(f"(({a} < {high}) & ({low} < {b}))" for a, b in spans))


def _assign_by_buffer(code: Code, target: Array, source: Operand, risks: Sequence[Array]) -> None:
    """One loop writes to the target, or to a buffer if the target overlaps one of those arrays."""
    overlaps = _overlaps(code, target, risks)
    packed, _ = _packed(code, target.dtype, target.shape, target.order)
    data = code.load("char *", target.data)
    with code.inside(f"if ({overlaps}) {{"):
        buffer = allocate(code, target.dtype, target.shape, target.order, target)
        code.out.append(f"{data} = {buffer.data};")
    strides = tuple(
        a if a.text == b.text else numbers.make(code, int, f"{overlaps} ? {a.text} : {b.text}")
        for a, b in zip(packed, target.strides, strict=True)
    )
    origins = target.origins | buffer.origins
    _fill(code, replace(target, strides=strides, data=data, origins=origins), source)
    with code.inside(f"if ({overlaps}) {{"):
        if code.teams:
            _fill(code, target, buffer)
        else:
            given = f"{target.data}, {data}, {target.dtype.itemsize}, {axes_text(target)}"
            code.out.append(f"batch->copy({given});")


def assign(code: Code, target: Array, source: Operand) -> None:
    """The source has the target's dtype. As in NumPy, it is read before any of it is written."""
    fitted(code, source, target.shape)
    before_write(code, target)
    lanes, size = code.lanes.get(target), size_of(code, target.shape).constant
    reads = {
        x: None
        for x, is_aligned in reads_of(source)
        if not (is_aligned and (x is target or (lanes and lanes == code.lanes.get(x))))
    }
    risks = [x for x in reads if code.may_overlap(x.origins, target.origins)]

    def as_usual() -> Value:
        if size is not None and size <= FEW:
            _assign_few(code, target, source)
            return target
        _save(code, target)
        _assign_by_buffer(code, target, source, risks) if risks else _fill(code, target, source)
        return target

    if not (risks and isinstance(source, Array) and len(target.shape) == 1):
        as_usual()
        return
    a, b = target.strides[0].text, source.strides[0].text

    def in_place() -> Value:
        _save(code, target)
        burn(code, target.shape)
        given = f"{target.data}, {a}, {source.data}, {b}, {target.shape[0].text}"
        with by_one_thread(code, target):
            if code.teams and not teams.is_local(target):
                code.teams.write(target)
            if code.teams:
                code.teams.read(risks[0])
            code.out.append(f"gn_copy_vector({given}, {target.dtype.itemsize});")
        return target

    is_alike = a == b or source.shape[0].constant == 1
    crosses = f"{a} != {b} && ({a} < 0) == ({b} < 0)"
    crosses += f" && {_overlaps(code, target, risks)}" if code.teams else ""
    code.select(truth(False) if is_alike else Number(bool, crosses), in_place, as_usual)


def view(code: Code, of: Array, data: str, axes: Sequence[tuple[Number, Number, float]]) -> Array:
    """Each axis has a length, a stride, and the place in the array's order that it comes from."""
    order = tuple(sorted(range(len(axes)), key=lambda axis: axes[axis][2]))
    shape, strides = tuple(each[0] for each in axes), tuple(each[1] for each in axes)
    number = code.load("long", "++views") if axes else ""
    return replace(of, shape=shape, order=order, strides=strides, data=data, view=number)


def axes_of(array: Array) -> list[tuple[Number, Number, float]]:
    return [
        (array.shape[i], array.strides[i], array.order.index(i)) for i in range(len(array.shape))
    ]


def transposed(code: Code, array: Array, axes: Sequence[int]) -> Array:
    return view(code, array, array.data, [axes_of(array)[axis] for axis in axes])


def reshaped(code: Code, array: Array, shape: Shape) -> Array:
    """Of one that lies in C's order with no gaps, since others may or may not be copied."""
    rank = len(array.shape)
    packed, _ = _packed(code, array.dtype, array.shape, range(rank))
    for length, a, b in zip(array.shape, packed, array.strides, strict=True):
        if a.text != b.text:
            code.check(f"{length.text} < 2 || {a.text} == {b.text}", "a reshape that may copy")
    same_length(code, size_of(code, shape), size_of(code, array.shape))
    strides, _ = _packed(code, array.dtype, shape, range(len(shape)))
    return view(code, array, array.data, list(zip(shape, strides, range(len(shape)), strict=True)))


def length_from(code: Code, value: Value) -> Number:
    if isinstance(value, Number) and value.kind is bool:
        raise Uncompiled("a bool as a length")
    length: Number = code.each(lambda each: numbers.as_index(code, each), value)
    if length.constant is not None and 0 <= length.constant < SMALL:
        return length
    code.check(f"(unsigned long){length.text} < {SMALL}", "a length that is negative or too large")
    return Number(int, length.text, SMALL)


def shape_from(code: Code, value: Value) -> Shape:
    lengths = value.items if isinstance(value, Tuple) else (value,)
    if not 0 < len(lengths) <= C.GNLP_MOST_RANK:
        raise Uncompiled(f"an array of {len(lengths)} dimensions")
    return tuple(length_from(code, each) for each in lengths)
