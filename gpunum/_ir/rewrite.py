"""The one driver of rewrites. It copies a graph node by node, and asks a table of rules first."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from gpunum._ir.builder import Builder
from gpunum._ir.nodes import Node, Op, Result, View
from gpunum._ir.verify import verify

VERIFIES = "_GPUNUM_VERIFY" in os.environ  # tests/conftest.py sets it, also for child processes

Rules = Mapping[type[Op], Callable[[Any, Any, Node], int | None]]
"""A rule takes the new graph, a node's op, and that node with its operands in the new graph. It
returns what stands for the node, or None to keep it."""


class Rewriter(Builder):
    def add_all(self, nodes: list[Node], rules: Rules) -> list[int]:
        """Returns what each of those nodes has become."""
        self.old = nodes
        self.numbers: list[int] = []
        for op, dtype, shape, operands in nodes:
            node = Node(op, dtype, shape, tuple([self.numbers[each] for each in operands]))
            rule = rules.get(type(op))
            made = rule(self, op, node) if rule else None
            self.numbers.append(self.keep(node) if made is None else made)
        return self.numbers

    def keep(self, node: Node) -> int:
        if isinstance(node.op, View):
            return self.view(node.operands[0], node.shape, node.op.index_map)
        return self.add(node)

    @property
    def current(self) -> int:
        """The old number of the node that a rule has been given."""
        return len(self.numbers)

    def is_last(self) -> bool:
        """Whether only results read that node."""
        return all(isinstance(each.op, Result) for each in self.readers[self.current])

    @cached_property
    def readers(self) -> list[list[Node]]:
        """Of each old node."""
        found: list[list[Node]] = [[] for _ in self.old]
        for node in self.old:
            for operand in node.operands:
                found[operand].append(node)
        return found


class Rewrite(NamedTuple):
    rules: Rules
    removes: tuple[object, ...] = ()
    """The kinds that neither it nor a later rewrite may leave."""
    is_needed: Callable[[list[Node]], bool] | None = None
    """Without this, it is needed if a node has a rule."""
    graph: type[Rewriter] = Rewriter
    """A subclass holds what the rules share."""


def rewritten(nodes: list[Node], *rewrites: Rewrite) -> list[Node]:
    if VERIFIES:
        verify(nodes)
    kinds = {type(node.op) for node in nodes}
    for done, (rules, _, is_needed, new_graph) in enumerate(rewrites, 1):
        if is_needed(nodes) if is_needed else not kinds.isdisjoint(rules):
            graph = new_graph()
            graph.add_all(nodes, rules)
            nodes, kinds = graph.nodes, {type(node.op) for node in graph.nodes}
        if VERIFIES:
            verify(nodes, {kind for each in rewrites[:done] for kind in each.removes})
    return nodes
