"""The graph that tracing records.

A node never changes; an in-place operation only points its Value at a new one. So an assignment to
a slice could be one more kind of node, with the old array and the new part as its operands.
"""

from __future__ import annotations

import sys
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpunum import _core

if TYPE_CHECKING:
    from collections.abc import Callable
    from weakref import ref

    from gpunum._formula.indexing import Shape

MAX_NODES = 50_000
CALLER = object()
COPIED_BYTES = 1 << 20  # a larger captured array is locked for the trace, and not copied
BOOL, INT64, UINT64, FLOAT32, FLOAT64 = map(np.dtype, ["?", "i8", "u8", "f4", "f8"])
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_SCALARS = (float, np.generic)
_OWN_PACKAGES = {"gpunum", __package__}

DType = np.dtype[Any]
active: ContextVar[Graph | None] = ContextVar("gpunum.graph", default=None)


class Node(NamedTuple):
    """`op` is an element-wise operation from the table, or one of these, with its `detail`:

    input    (number among the graph's values, byte offset, strides)
    lazy     its number among the graph's values. It is a Dask array, which gpunum/_dask/ runs
    scalar   its number among the graph's values
    view     an IndexMap
    roll     a shift for each axis
    pack     whether it is a table. It holds its operand's elements in C order, in its own shape
    address  None. It is where its operand, a table, lies
    reduce   a Reduction
    """

    op: str
    dtype: DType
    shape: Shape
    operands: tuple[int, ...]
    detail: Any


class Reduction(NamedTuple):
    name: str
    axes: Shape
    dtype: DType
    """That it computes in. The node's may be narrower."""
    ddof: float = 0
    failure: str | None = None
    """If given, a true result is a ValueError with this text."""


class Value:
    """What a fused function has in place of an array."""

    __slots__ = ("__weakref__", "dtype", "graph", "kind", "node", "shape", "source", "views")

    def __init__(self, graph: Graph, node: int, dtype: DType, shape: Shape) -> None:
        self.graph = graph
        self.node = node
        self.dtype = dtype
        self.shape = shape
        # For promotion: the dtype, or `float` if this stands for a Python float.
        self.kind: Any = dtype
        # Whose memory NumPy would have shared with this: a Value's, or the CALLER's.
        self.source: Any = None
        # Each with the function that derives it again after this has been written to.
        self.views: list[tuple[ref[Value], Callable[[Value], Value] | None]] | None = None


@cache
def supported(dtype: Any) -> DType:
    """The dtype in the machine's byte order, or a TypeError that names the way out."""
    return _core.supported_dtype(dtype)


class Graph:
    def __init__(self, value_type: type[Value], copied_bytes: float) -> None:
        self.value_type = value_type
        self.copied_bytes = copied_bytes
        """Captured arrays up to this size are copied; if it is negative, none need protecting."""
        self.nodes: list[tuple[Any, ...]] = []
        """As plain tuples, which are quicker to make than Nodes."""
        self.values: list[Any] = []
        """The arrays and scalars that nodes refer to. They may differ between equal graphs."""
        self.checks: list[int] = []
        self.locked: list[Any] = []
        self._numbers: dict[tuple[Any, ...], int] = {}
        self._seen: dict[Any, int] = {}
        self._site: tuple[int, int] | None = None
        self._scalars_at_site = 0

    def intern(self, node: tuple[Any, ...]) -> int:
        count = len(self.nodes)
        number = self._numbers.setdefault(node, count)
        if number == count:
            if count == MAX_NODES:
                raise ValueError(
                    f"a fused function can have {MAX_NODES:,} operations at most. Its loops are "
                    "unrolled, so fuse a few steps and call that in a loop."
                )
            self.nodes.append(node)
        return number

    def add(self, op: str, dtype: DType, shape: Shape, *operands: int, detail: Any = None) -> Any:
        return self.value_type(
            self, self.intern((op, dtype, shape, operands, detail)), dtype, shape
        )

    def input(self, array: Any, number: int) -> Any:
        value = self.add(
            "input", supported(array.dtype), array.shape, detail=(number, 0, array.strides)
        )
        value.source = CALLER
        return value

    def scalar(self, number: Any, dtype: DType) -> int:
        """The node of a kernel parameter.

        Equal numbers share one only if they come from the same place in the user's code, as in a
        loop. A mere coincidence would change the graph, and with it the kernel.
        """
        frame = sys._getframe(2)
        while frame.f_back and frame.f_globals.get("__package__") in _OWN_PACKAGES:
            frame = frame.f_back
        site = (id(frame.f_code), frame.f_lasti)
        self._scalars_at_site = self._scalars_at_site + 1 if site == self._site else 0
        self._site = site
        key = (site, self._scalars_at_site, dtype, number or str(number))  # -0.0 equals 0.0
        node = self._seen.get(key)
        if node is None:
            if dtype == FLOAT32 and abs(number) > _FLOAT32_MAX:
                with np.errstate(over="ignore"):
                    number = np.float32(number)
            self.values.append(dtype.type(number))
            node = self._seen[key] = self.intern(("scalar", dtype, (), (), len(self.values) - 1))
        return node

    def lift(self, thing: Any) -> Any:
        """`thing` as a Value. A Python number gets its default dtype."""
        if isinstance(thing, Value):
            if thing.graph is not self:
                raise escaped()
            return thing
        array = _core.as_array(thing)
        if array.ndim or isinstance(array, _core.DeviceStorage):
            return self._capture(array)
        dtype = supported(array.dtype)
        return self.value_type(self, self.scalar(array.item(), dtype), dtype, ())

    def refuse_if(self, condition: Value, failure: str) -> None:
        """Make the call raise a ValueError if any element of `condition` turns out true."""
        check = Reduction("any", tuple(range(len(condition.shape))), BOOL, failure=failure)
        self.checks.append(self.intern(("reduce", BOOL, (), (condition.node,), check)))

    def may_fail(self) -> bool:
        """Whether a pass can raise after others have written their results."""
        searches = (node[4].name for node in self.nodes if node[0] == "reduce")
        return bool(self.checks) or any(name.startswith("nanarg") for name in searches)

    def kinds(self) -> str:
        """What each value is, as in csrc/python/program.h."""
        return "".join(
            [
                "-" if each is None else "s" if isinstance(each, _SCALARS) else "a"
                for each in self.values
            ]
        )

    def forget_values(self) -> None:
        """Let go of the arrays, and keep only their kinds."""
        self.values = [
            each if each is None or isinstance(each, _SCALARS) else () for each in self.values
        ]
        self._seen.clear()

    def _capture(self, array: Any) -> Any:
        """An array that the function did not get as an argument, with the values it has now."""
        on_host = isinstance(array, np.ndarray)
        copied = on_host and array.nbytes <= self.copied_bytes
        key: tuple[Any, ...] = (array.dtype, array.shape, array.tobytes() if copied else id(array))
        if key not in self._seen:
            self._seen[key] = len(self.values)
            if copied:
                array = np.frombuffer(key[2], array.dtype).reshape(array.shape)
            elif on_host and self.copied_bytes >= 0:
                self._lock(array)
            self.values.append(array)
        return self.input(self.values[self._seen[key]], self._seen[key])

    def _lock(self, array: Any) -> None:
        owner = array if array.base is None else array.base
        # Only over memory that NumPy owns can the flag be set again.
        if isinstance(owner, np.ndarray) and owner.flags.owndata and owner.flags.writeable:
            self.locked.append(owner)
            owner.flags.writeable = False
        if array.flags.writeable and any(owner is each for each in self.locked):
            self.locked.append(array)
            array.flags.writeable = False

    def unlock(self) -> None:
        for array in self.locked:
            array.flags.writeable = True


def escaped() -> TypeError:
    return TypeError(
        "a traced value was used outside the call, or the thread, of the fused function that made "
        "it. Return it from that function, and use the result."
    )


def current() -> Graph:
    graph = active.get()
    if graph is None:
        raise escaped()
    return graph


def lift(thing: Any) -> Any:
    return current().lift(thing)


def unsupported(what: str, instead: str = "") -> TypeError:
    """The error for something that neither a fused function nor a DeviceArray can do."""
    graph = active.get()
    if graph is None or graph.copied_bytes < 0:
        where, otherwise = "on a DeviceArray", "Copy the array to NumPy with gn.to_host."
    else:
        where, otherwise = "in a fused function", "Do it outside, on the arguments or the results."
    return TypeError(f"{what} is not supported {where}. {instead or otherwise}")
