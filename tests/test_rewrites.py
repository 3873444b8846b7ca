"""Each rewrite, on a small graph."""

import re
from collections import Counter

import numpy as np
import pytest
from formulas import facts, forget_programs, passes, summaries
from oracle import check_program

import gpunum as gn
from gpunum import _compile
from gpunum._ir import nodes as ir
from gpunum._ir.growth import Growth
from gpunum._ir.printer import show
from gpunum._ir.rewrite import Rewrite, rewritten
from gpunum._passes.assemble import ASSEMBLE
from gpunum._passes.complex_numbers import in_parts
from gpunum._passes.expand import EXPAND, EXPAND_ALL
from gpunum._passes.indirect import INDIRECT
from gpunum._passes.short_sums import SHORT_SUMS

X = np.ones(8)


def graph_of(function, *operands):
    """That of the call's last segment, as it is decoded."""
    found = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_compile, "rewritten", lambda *x: found.append(x[0]) or rewritten(*x))
        forget_programs()
        gn.fuse(function, strict=True).explain(*operands)
    return found[-1]


def live(nodes):
    """Without the nodes that no result needs, which a rewrite leaves to the scheduler."""
    needed = {n for n, node in enumerate(nodes) if isinstance(node.op, ir.Result)}
    for number in reversed(range(len(nodes))):
        needed.update(nodes[number].operands if number in needed else ())
    new = {old: place for place, old in enumerate(sorted(needed))}
    return [nodes[n]._replace(operands=tuple(map(new.get, nodes[n].operands))) for n in new]


def lines(nodes):
    """Without the ops' fields."""
    return re.sub("<.*>", "", show(live(nodes))).splitlines()


def kinds(nodes):
    return Counter(type(node.op) for node in live(nodes))


def test_the_driver_passes_on_what_a_rule_returns_and_keeps_the_rest():
    def cancel(graph, op, node):
        inner = graph.nodes[node.operands[0]]
        return inner.operands[0] if op == inner.op == ir.Elementwise("negative") else None

    nodes = graph_of(lambda x: np.negative(-x[::-1]) * np.negative(-x)[::-1], X)
    assert rewritten(nodes, Rewrite({ir.Dot: cancel})) is nodes
    assert lines(rewritten(nodes, Rewrite({ir.Elementwise: cancel}))) == [
        "%0 = Input(): float64[8]",
        "%1 = Input(): float64[8]",
        "%2 = View(%1): float64[8]",
        "%3 = multiply(%0, %2): float64[8]",
        "%4 = Result(%3): float64[8]",
    ]


def test_a_gather_is_one_node_until_it_is_lowered():
    nodes = graph_of(lambda x, i: np.take(x, i, mode="wrap"), X, np.arange(3))
    assert (kinds(nodes)[ir.Gather], kinds(nodes)[ir.Address]) == (1, 0)
    assert lines(rewritten(nodes, INDIRECT))[-6:] == [
        "%6 = Pack(%5): float64[8]",
        "%7 = Address(%6): uint64[]",
        "%8 = Constant(): int64[]",
        "%9 = Constant(): float64[]",
        "%10 = gather(%4, %7, %8, %9): float64[3]",
        "%11 = Result(%10): float64[3]",
    ]


@pytest.mark.parametrize(
    ("dtype", "writes"),
    [("i2", {"ADD": 1}), ("f4", {"RAISE": 1, "ADD": 2}), ("c16", {"RAISE": 2, "ADD": 4})],
)
def test_totals_are_one_node_until_they_are_lowered_to_sums_of_integers(dtype, writes):
    nodes = graph_of(lambda x: np.add.at(x, np.arange(8) % 3, x), X.astype(dtype))
    assert [x.op.how for x in nodes if isinstance(x.op, ir.Scatter)] == [ir.ScatterOp.ADD]
    lowered = [x for x in live(rewritten(nodes, INDIRECT)) if isinstance(x.op, ir.IndexedWrite)]
    assert Counter(each.op.how.name for each in lowered) == writes


def test_a_loop_is_cut_by_the_size_that_it_has_when_lowered():
    def deposit(x, rounds):
        for _ in range(rounds):
            x = np.bincount(np.arange(1000) % 7, np.resize(x, 1000), 7)
        return x

    segments = facts(deposit, X, 100).segments
    assert max(len(notes.passes) for notes, _ in segments) <= 12 * passes(deposit, X, 1)[0]


def test_a_stencil_and_its_boundary_are_one_write():
    def diffuse(u):
        u[1:-1] = u[2:] + u[:-2]
        u[0] = u[1]

    nodes = graph_of(diffuse, np.ones(100))
    assert kinds(nodes)[ir.Update] == 2
    (write,) = (x.op for x in live(rewritten(nodes, ASSEMBLE)) if isinstance(x.op, ir.Assemble))
    assert [each[:2] for each in write.regions] == [(8, (98,)), (0, (1,))]
    assert [each[:2] for each in write.kept] == [(792, (1,))]


def test_a_small_write_stores_a_value_that_it_would_spoil():
    def shift(u, start):
        u[1:5] = u[start : start + 4] * 2

    for start, writes in [(0, 2), (1, 1), (5, 1)]:
        nodes = rewritten(graph_of(shift, np.ones(100), start), ASSEMBLE)
        assert kinds(nodes)[ir.Assemble] == writes


def test_complex_arithmetic_is_done_on_the_parts():
    assert lines(rewritten(graph_of(lambda z: (z + z).conj(), X + 0j), in_parts())) == [
        "%0 = Input(): complex128[8]",
        "%1 = real(%0): float64[8]",
        "%2 = imag(%0): float64[8]",
        "%3 = add(%1, %1): float64[8]",
        "%4 = add(%2, %2): float64[8]",
        "%5 = negative(%4): float64[8]",
        "%6 = complex(%3, %5): complex128[8]",
        "%7 = Result(%6): complex128[8]",
    ]


def test_a_product_is_written_out_if_there_is_something_to_fuse():
    a = np.ones((40, 40))
    alone = graph_of(lambda a, x: gn.matvec(a, x), a, a[0].copy())
    assert kinds(rewritten(alone, EXPAND))[ir.Dot] == 1
    assert lines(rewritten(alone, EXPAND_ALL))[2:4] == [
        "%2 = multiply(%0, %1): float64[40, 40]",
        "%3 = Reduce(%2): float64[40]",
    ]
    fusing = kinds(rewritten(graph_of(lambda a: gn.matvec(-a, a[0]), a), EXPAND))
    assert (fusing[ir.Dot], fusing[ir.Reduce]) == (0, 1)


def test_a_polynomial_is_written_out_if_there_is_something_to_fuse():
    x = np.ones(5000)
    assert kinds(rewritten(graph_of(lambda x: gn.polyval([1, 2, 3], x), x), EXPAND))[ir.Polynomial]
    nodes = live(rewritten(graph_of(lambda x: -gn.polyval([1, 2, 3], x), x), EXPAND))
    names = [node.op.name for node in nodes if isinstance(node.op, ir.Elementwise)]
    assert names == ["multiply_add", "multiply_add", "negative"]


@pytest.mark.parametrize(
    ("function", "shape", "sums"),
    [
        (lambda x: -(x[:, None] - x).sum(2), (50, 3), 0),
        (lambda x: (x[:, None] - x).sum(2), (50, 3), 1),  # it is stored anyway
        (lambda x: -(x[:, None] - x).sum(2), (50, 17), 1),  # it is added up in lanes
        (lambda x: -(x * x).sum(1), (50, 3), 1),  # it is smaller than its source
    ],
)
def test_a_short_sum_over_pairs_is_computed_in_line(function, shape, sums):
    assert kinds(rewritten(graph_of(function, np.ones(shape)), SHORT_SUMS))[ir.Reduce] == sums


def test_growth_is_against_the_largest_array_in_memory():
    nodes = graph_of(lambda x: ((x[:, None] - x[:2]).sum(1) * x, np.ones((9, 9)) * 2), X)
    growth = Growth(nodes)
    found = {(type(x.op), x.shape): growth.of(n) for n, x in enumerate(nodes)}
    assert [found[ir.Elementwise, shape] for shape in [(8, 2), (8,), (9, 9)]] == [2, 1, 0]
    assert found[ir.Reduce, (8,)] == 1


def lennard_jones(x, w):
    gap = x[:, None] - x
    near = 1 / ((gap * gap).sum(-1, keepdims=True) + 0.5)
    return (gap * (2 * near**7 - near**4)).sum(axis=0)


def mean_shift(x, w):
    weights = np.exp(-(np.linalg.norm(x[:, None] - x[::2], axis=2) ** 2))
    return (weights[..., None] * x[::2]).sum(1) / weights.sum(1)[:, None]


def flocks(x, w):
    """A batch of two, in which each bird turns towards its neighbours' velocities."""
    x, v = x.reshape(2, -1, x.shape[1]), (w[:, None] * x).reshape(2, -1, x.shape[1])
    is_near = np.abs(x[:, :, None] - x[:, None]).sum(3) < 0.9
    return np.where(is_near[..., None], v[:, None] - v[:, :, None], 0).sum(2, keepdims=True)


@pytest.mark.parametrize(("components", "dtype"), [(2, "f4"), (3, "f8"), (4, "f8")])
@pytest.mark.parametrize("function", [lennard_jones, mean_shift, flocks])
def test_vectors_over_pairs_are_summed_by_component(place, function, components, dtype):
    rng = np.random.default_rng(0)
    x, w = rng.random((120, components), dtype), rng.random(120, dtype)
    found = (each for summary in summaries(function, x, w) for each in summary.commands)
    assert max(each.fused_commands for each in found) >= components
    check_program(place, function, lambda: (x, w), strict=True)


def test_a_thousand_sizes_are_each_scheduled_once(monkeypatch):
    made, x, fused = [], np.ones(1000), gn.fuse(lambda x: x * 3 - 7, device="cpu")
    monkeypatch.setattr(_compile, "rewritten", lambda *x: made.append(1) or rewritten(*x))
    forget_programs()
    for length in [*range(2, 1000)] * 2:
        fused(x[:length])
    assert len(made) == 998
