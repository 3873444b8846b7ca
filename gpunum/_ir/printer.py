"""A graph as text, with a line for each node: `%2 = add(%0, %1): float64[3, 4]`."""

from __future__ import annotations

from dataclasses import fields
from enum import Enum

from gpunum._ir.nodes import Elementwise, Node, Op


def _name(op: Op) -> str:
    if isinstance(op, Elementwise):
        return op.name
    given = [(x.name, getattr(op, x.name), x.default) for x in fields(op)]  # type: ignore[arg-type]
    shown = ", ".join(
        f"{name}={value.name if isinstance(value, Enum) else value}"
        for name, value, default in given
        if value is not default
    )
    return type(op).__name__ + (f"<{shown}>" if shown else "")


def show(nodes: list[Node]) -> str:
    return "\n".join(
        f"%{number} = {_name(op)}({', '.join(f'%{x}' for x in operands)}): {dtype}{list(shape)}"
        for number, (op, dtype, shape, operands) in enumerate(nodes)
    )
