"""The arithmetic of a pass, for one element."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from gpunum._ir.nodes import DType


class Instruction(NamedTuple):
    op: str
    """An operation, or "input" or "scalar", which are numbered as they come."""
    dtype: DType
    operands: tuple[int, ...]
    uniform: bool
    """Whether it is the same for every element of the pass."""
