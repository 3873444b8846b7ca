"""A tape as C. Each run of entries that C has expressions for becomes one loop over a strip."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpunum import _core
from gpunum._codegen import host
from gpunum._codegen.c import c_type, expression, load

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from gpunum._codegen.tape import Argument, Entry, Tape

LONGEST = 255  # entries of a run
_OPENING = "void gn_generated(int first, char *const *place, long count) {"


def _expression(entry: Entry, operands: Sequence[str] = "abcd") -> str | None:
    *given, result = (each.dtype for each in entry.arguments)
    name = entry.loop if isinstance(entry.loop, str) else entry.loop.__name__
    if name in ("cast", "spread"):
        if given[0].itemsize < 4 and result.kind == "f":  # GCC has SIMD for it only by way of int
            return f"(int){operands[0]}"
        return None if given[0].kind == "f" and result.kind in "iu" else operands[0]
    is_mixed = len(set(given[name == "where" :])) > 1
    has_no_simd = name in ("floor_divide", "remainder")
    return None if is_mixed or has_no_simd else expression(name, given[0], operands)


def _runs(entries: Sequence[Entry]) -> Iterator[range]:
    """Within a run, a register cannot be given larger elements than those that are read from it."""
    first, read = 0, dict[int, int]()
    for number, entry in enumerate(entries):
        *given, result = entry.arguments
        size = result.dtype.itemsize
        if (
            not _expression(entry)
            or read.get(result.place, size) != size
            or number - first >= LONGEST
        ):
            yield range(first, number)
            first, read = number + (not _expression(entry)), {}
        if number >= first:
            written = {each.arguments[-1].place for each in entries[first:number]}
            read |= {
                x.place: x.dtype.itemsize for x in given if not x.uniform and x.place not in written
            }
    yield range(first, len(entries))


def _is_read_later(place: int, entries: Sequence[Entry]) -> bool:
    for entry in entries:
        if any(each.place == place for each in entry.arguments[:-1]):
            return True
        if entry.arguments[-1].place == place:
            return False
    return False


def _loop(tape: Tape, run: range, repeated: int) -> list[str]:
    before, body, after = list[str](), list[str](), list[str]()
    values: dict[int, str] = {}
    results: dict[int, Argument] = {}

    def define(of: Argument, text: str) -> str:
        name = values[of.place] = f"v{len(before) + len(body)}"
        kind = "unsigned char" if of.dtype.kind == "b" else c_type(of.dtype)  # _Bool has no SIMD
        (before if of.uniform else body).append(
            f"const {kind} {name} = ({c_type(of.dtype)})({text});"
        )
        return name

    def address(of: Argument) -> str:
        if of.uniform:
            return f"place[{of.place}]"
        before.append(f"char *const p{len(before)} = place[{of.place}];")
        return f"p{len(before) - 1} + i * {of.dtype.itemsize}"

    def value_of(of: Argument) -> str:
        if of.place in values:
            return values[of.place]
        own = of._replace(uniform=True) if repeated >> of.place & 1 else of
        return define(own, load(of.dtype, address(own)))

    for entry in tape.entries[run.start : run.stop]:
        *given, result = entry.arguments
        define(result, _expression(entry, [*map(value_of, given)]) or "")
        results[result.place] = result
    for place, each in results.items():
        if place < tape.first_register or _is_read_later(place, tape.entries[run.stop :]):
            kind = "char" if each.dtype.kind == "b" else c_type(each.dtype)
            (after if each.uniform else body).append(
                f"*({kind} *)({address(each)}) = {values[place]};"
            )
    loop = ["#pragma GCC ivdep", "for (long i = 0; i < count; i++) {", *body, "}"]
    return [f"if (first == {run.start}) {{", *before, *loop, *after, "}"]


def compiled(tape: Tape, repeated: int) -> tuple[int, bytes] | None:
    """Its address, and for each entry the length of the run that begins there, if any.
    `repeated` has a bit for each input that has one value for a whole strip."""
    runs = [each for each in _runs(tape.entries) if each]
    if all(len(each) == 1 for each in runs):
        return None
    source = "\n".join(
        [_OPENING, *(line for run in runs for line in _loop(tape, run, repeated)), "}\n"]
    )
    lengths = {run.start: len(run) for run in runs}
    try:
        address = host.address_of(source, may_mix_lanes=False)
    except _core.CompileError:
        return None
    return address, bytes(lengths.get(number, 0) for number in range(len(tape.entries)))
