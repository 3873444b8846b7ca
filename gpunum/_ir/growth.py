"""What it means to be larger than one's sources, as the distances between N points are."""

from __future__ import annotations

from gpunum._ir.nodes import COMPUTED, Node


class Growth:
    """A node's sources are the arrays in memory that views and element-wise operations make it
    from. It is expanded if it is larger than each of them."""

    def __init__(self, nodes: list[Node]) -> None:
        self._nodes = nodes  # it may get longer
        self._largest: list[int] = []

    def of(self, number: int) -> float:
        """Its size over that of its largest source; or zero if it is made from numbers alone."""
        largest = self._largest
        for node in self._nodes[len(largest) : number + 1]:
            operands = node.operands if isinstance(node.op, COMPUTED) else ()
            largest.append(max([largest[each] for each in operands]) if operands else node.size)
        return self._nodes[number].size / largest[number] if largest[number] > 1 else 0

    def is_expanded(self, number: int) -> bool:
        return self.of(number) > 1
