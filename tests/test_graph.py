"""The graph's printer and its verifier."""

import numpy as np
import pytest

import gpunum as gn
from gpunum import _compile
from gpunum._ir import nodes as ir
from gpunum._ir.nodes import BOOL, FLOAT32, FLOAT64, INT64, UINT64, Node
from gpunum._ir.printer import show
from gpunum._ir.regions import Region
from gpunum._ir.rewrite import Rewrite, rewritten
from gpunum._ir.verify import COMPLEX_ARITHMETIC, verify

COMPLEX128 = np.dtype("c16")
INPUTS = [
    Node(ir.Input(0, 0, (32, 8)), FLOAT64, (3, 4)),
    Node(ir.Input(1, 0, (8,)), FLOAT64, (4,)),
    Node(ir.Input(2, 0, (8,)), INT64, (4,)),
    Node(ir.Input(3, 0, (16,)), COMPLEX128, (4,)),
]
GRID, ROW, INDICES, Z = range(4)
ADD = ir.Elementwise("add")
LAST_ROW, PAST_THE_END = Region(64, (4,), (8,)), Region(72, (4,), (8,))
ORDER = (0, 1)

# Each kind: a sound node, and changes that each spoil it.
KINDS = {
    "input": (INPUTS[GRID], {"op": ir.Input(0, 0, (8,))}, {"operands": (ROW,)}),
    "scalar": (Node(ir.Scalar(0), FLOAT64, ()), {"shape": (1,)}, {"dtype": COMPLEX128}),
    "iota": (Node(ir.Iota(), INT64, (5,)), {"shape": (5, 1)}, {"dtype": FLOAT64}),
    "ufunc": (
        Node(ADD, FLOAT64, (3, 4), (GRID, ROW)),
        *({"operands": x} for x in [(GRID, 4), (GRID, -1), (GRID,), (), (GRID, INDICES)]),
        {"dtype": FLOAT32},
        {"shape": (4,)},
        {"op": ir.Elementwise("less")},
        {"op": ir.Elementwise("plus")},
    ),
    "own operation": (
        Node(ir.Elementwise("multiply_add"), FLOAT64, (4,), (ROW, ROW, ROW)),
        {"op": ir.Elementwise("where")},
        {"operands": (ROW, ROW, INDICES)},
    ),
    "view": (
        Node(ir.View(((2, -1), (1, 0))), FLOAT64, (3,), (GRID,)),
        {"shape": (4,)},
        {"op": ir.View(((2, -1), (4, 0)))},
        {"op": ir.View(((2, -1),))},
        {"dtype": INT64},
    ),
    "roll": (Node(ir.Roll((1,)), FLOAT64, (4,), (ROW,)), {"op": ir.Roll((1, 1))}, {"shape": (3,)}),
    "pack": (
        Node(ir.Pack(), FLOAT64, (12,), (GRID,)),
        {"shape": (11,)},
        {"op": ir.Address(), "dtype": UINT64, "shape": ()},
    ),
    "pairs": (Node(ir.Pairs(), FLOAT64, (4, 2), (Z,)), {"operands": (ROW,)}, {"shape": (4,)}),
    "slice": (
        Node(ir.Slice(LAST_ROW, ORDER), FLOAT64, (4,), (GRID,)),
        {"op": ir.Slice(PAST_THE_END, ORDER)},
        {"op": ir.Slice(LAST_ROW, (0, 0))},
    ),
    "update": (
        Node(ir.Update(LAST_ROW, ORDER), FLOAT64, (3, 4), (GRID, ROW)),
        {"op": ir.Update(PAST_THE_END, ORDER)},
        *({"operands": x} for x in [(GRID, GRID), (GRID, INDICES)]),
    ),
    "assemble": (
        Node(ir.Assemble(ORDER, (LAST_ROW,), True), FLOAT64, (3, 4), (GRID, ROW)),
        {"op": ir.Assemble(ORDER, (LAST_ROW,), False), "operands": (ROW,)},
        {"op": ir.Assemble(ORDER, (PAST_THE_END,), True)},
        *({"operands": x} for x in [(GRID,), (ROW, ROW), (GRID, INDICES)]),
    ),
    "gather": (
        Node(ir.Gather(), FLOAT64, (4,), (GRID, INDICES)),
        *({"operands": x} for x in [(GRID, ROW), (Z, INDICES)]),
        {"shape": (3, 4)},
    ),
    "scatter": (
        Node(ir.Scatter(ir.ScatterOp.LAST, ORDER), FLOAT64, (3, 4), (GRID, INDICES, ROW)),
        *({"operands": x} for x in [(ROW, INDICES, ROW), (GRID, ROW, ROW), (INDICES, GRID)]),
        {"operands": (INDICES, Z)},
        {"op": ir.Scatter(ir.ScatterOp.ADD, ORDER)},
    ),
    "indexed write": (
        Node(ir.IndexedWrite((0,), (), True), FLOAT64, (4,), (ROW, INDICES, ROW)),
        {"op": ir.IndexedWrite((0,), (), True, how=ir.ScatterOp.ADD)},
        {"operands": (INDICES, ROW)},
        {"dtype": COMPLEX128, "operands": (Z, INDICES, Z)},
    ),
    "reduce": (
        Node(ir.Reduce("sum", (0,), FLOAT64), FLOAT64, (4,), (GRID,)),
        {"shape": (3,)},
        {"op": ir.Reduce("sum", (2,), FLOAT64), "shape": (3, 4)},
    ),
    "scan": (
        Node(ir.Scan(ir.ScanOp.SUM, 0), FLOAT64, (4,), (ROW,)),
        {"op": ir.Scan(ir.ScanOp.SUM, 1)},
    ),
    "dot": (Node(ir.Dot(), FLOAT64, (3,), (GRID, ROW)), {"shape": (4,)}, {"operands": (GRID,)}),
    "polynomial": (
        Node(ir.Polynomial(False, None), FLOAT64, (3, 4), (GRID, ROW)),
        {"operands": (GRID, GRID)},
    ),
    "result": (
        Node(ir.Result(0, (8,), False), FLOAT64, (4,), (ROW,)),
        {"dtype": BOOL},
        {"operands": (GRID,)},
    ),
}


def test_a_graph_prints_a_line_for_each_node():
    graph = [*INPUTS[:2], *(KINDS[name][0] for name in ("ufunc", "scan", "pack"))]
    assert show(graph).splitlines() == [
        "%0 = Input<array=0, offset=0, strides=(32, 8)>(): float64[3, 4]",
        "%1 = Input<array=1, offset=0, strides=(8,)>(): float64[4]",
        "%2 = add(%0, %1): float64[3, 4]",
        "%3 = Scan<how=SUM, axis=0>(%1): float64[4]",
        "%4 = Pack(%0): float64[12]",
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_a_faulty_node_is_refused(kind):
    sound, *faults = KINDS[kind]
    verify([*INPUTS, sound])
    for fault in faults:
        with pytest.raises(AssertionError, match=r"^%4 "):
            verify([*INPUTS, sound._replace(**fault)])


def test_a_kind_that_was_removed_is_refused():
    real = Node(ir.Elementwise("real"), FLOAT64, (4,), (Z,))
    verify([*INPUTS, real, KINDS["ufunc"][0]], {COMPLEX_ARITHMETIC, ir.Update})
    for node in (real._replace(op=ir.Elementwise("absolute")), KINDS["update"][0]):
        verify([*INPUTS, node])
        with pytest.raises(AssertionError, match=r"^%4 "):
            verify([*INPUTS, node], {COMPLEX_ARITHMETIC, ir.Update})


def test_no_later_rewrite_may_bring_a_kind_back():
    back = Rewrite({ir.Scan: lambda graph, _, node: graph.roll(node.operands[0], (1,))})
    graph = [*INPUTS, KINDS["scan"][0]]
    assert rewritten(graph, back)[-1] == KINDS["roll"][0]
    with pytest.raises(AssertionError, match=r"^%4 "):
        rewritten(graph, Rewrite({}, removes=(ir.Roll,)), back)


def test_the_suite_verifies_what_it_compiles(monkeypatch):
    narrow = Rewrite({ir.Roll: lambda graph, _, node: graph.add(node._replace(dtype=FLOAT32))})
    monkeypatch.setattr(_compile, "REWRITES", (narrow,))
    with pytest.raises(AssertionError, match="should have dtype float64"):
        gn.fuse(lambda x: np.roll(x, 17))(np.ones(1717), device="cpu")
