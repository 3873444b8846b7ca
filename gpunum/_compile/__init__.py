"""From a trace to a prepared program: decode, rewrite, schedule, lower."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from gpunum._compile.lower import lower
from gpunum._compile.schedule import schedule
from gpunum._core import Program
from gpunum._ir.decode import decode
from gpunum._ir.nodes import Node, Op
from gpunum._ir.rewrite import rewritten
from gpunum._passes.assemble import ASSEMBLE
from gpunum._passes.complex_numbers import in_parts
from gpunum._passes.expand import EXPAND
from gpunum._passes.indirect import INDIRECT
from gpunum._passes.short_sums import SHORT_SUMS

REWRITES = (INDIRECT, ASSEMBLE, in_parts(), EXPAND, SHORT_SUMS)
SHORT_KEY = 1024  # bytes, of a dozen steps or so, whose program takes some 10 KB
MUCH_MEMORY = 256 << 20  # bytes of temporaries, past which a second schedule is tried


@lru_cache(maxsize=512)
def program_for(words: bytes, details: tuple[Op, ...], arrays: int, fastmath: bool) -> Program:
    """C calls this with a record's key."""
    make = _short_program if len(words) <= SHORT_KEY else _short_program.__wrapped__
    return make(words, details, arrays, fastmath)


@lru_cache(maxsize=4096)
def _short_program(words: bytes, details: tuple[Op, ...], arrays: int, fastmath: bool) -> Program:
    """A key holds sizes, so a loop over growing slices needs a program for each round."""
    return compiled(decode(words, details), arrays, fastmath)


def compiled(graph: Sequence[Node], arrays: int, fastmath: bool) -> Program:
    nodes = rewritten(list(graph), *REWRITES)
    program = lower(schedule(nodes), arrays, fastmath)
    # A pass runs as late as it can, which fuses most. But a running total of a loop's arrays then
    # keeps every one of them until the end, where NumPy would keep one.
    if (room := program.notes.temporary_bytes) > MUCH_MEMORY:
        in_order = lower(schedule(nodes, keeps_order=True), arrays, fastmath)
        return in_order if 2 * in_order.notes.temporary_bytes <= room else program
    return program
