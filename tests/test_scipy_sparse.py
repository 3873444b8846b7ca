"""Sparse products and solvers, against SciPy itself."""

import itertools

import numpy as np
import pytest
from offered import check, sample
from scipy import sparse
from scipy.sparse import linalg

import gpunum as gn

FORMATS = ["csr", "csc", "coo", "dia"]


def scattered(shape, dtype=float, share=0.2):
    return sample(shape, dtype) * (np.random.default_rng(1).random(shape) < share)


def uneven(longest):
    """Some rows are empty, and some need several levels of leaves."""
    rng = np.random.default_rng(0)
    lengths = np.concatenate([rng.integers(0, 9, 700), [63, 64, 65, 0, 4096, 4097, longest, 0]])
    starts = np.concatenate([[0], np.cumsum(rng.permutation(lengths))])
    return sparse.csr_array(
        (sample(starts[-1]), rng.integers(0, 900, starts[-1]), starts), (708, 900)
    )


def all_products(a, x, y):
    return a @ x, a @ x[:, 0], y @ a, y[0] @ a, a.T @ y.T, a.T.dot(y[1]), a @ x[::-1, :1]


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("name", FORMATS)
def test_short_rows_have_scipys_bits(name, kind, device):
    a = getattr(sparse, f"{name}_{kind}")(scattered((17, 23)))
    # To transpose diagonals, SciPy calls np.unique on their offsets.
    check(all_products, a, sample((23, 11)), sample((3, 17)), device=device, strict=name != "dia")
    check(lambda a, x: (a @ x, a @ x[:, 0]), a, sample((23, 11)), device=device)


@pytest.mark.parametrize(
    "dtypes", ["f4 f4", "f4 f8", "i1 i1", "u8 u2", "? f8", "i4 f4", "f8 c16", "c16 f8", "c8 c8"]
)
def test_dtypes(dtypes, device):
    first, second = dtypes.split()
    a = sparse.csr_array(scattered((17, 23), first))
    check(lambda a, x: (a @ x, a @ x[:, 1]), a, sample((23, 2), second), device=device, rtol=1e-15)


def test_long_rows_have_the_order_of_leaves(device):
    def in_leaves(terms):
        for leaf in (64, 4096, 4096):
            terms = [np.cumsum(terms[i : i + leaf])[-1] for i in range(0, len(terms), leaf)]
        return sum(terms)

    a, x = uneven(300_000), sample(900)
    terms = np.split(a.data * x[a.indices], a.indptr[1:-1])
    product = gn.fuse(lambda a, x: a @ x, strict=True, device=device)
    assert product(a, x).tolist() == list(map(in_leaves, terms))
    assert np.array_equal(product(a, np.stack([x, x, x], 1))[:, 2], product(a, x))
    a.indptr, a.indices = a.indptr.astype(np.int32), a.indices.astype(np.int32)
    assert product(a, x).tolist() == list(map(in_leaves, terms))


def test_entries_with_one_place_and_zeros_that_meet_an_infinity():
    twice = sparse.coo_array(([np.inf, -1.0, 1e16, 1, -1e16], ([0, 0, 1, 1, 1], [1, 1, 0, 0, 0])))
    zeros = sparse.dia_array((np.array([[0.0, 0, 1], [2, 3, 4]]), [0, -1]), (4, 5))
    for a, x in itertools.product([twice, zeros], [1.0, np.inf, 0]):
        check(lambda a, x: a @ x, a, np.full(a.shape[1], x))


@pytest.mark.parametrize("name", FORMATS)
def test_a_matrix_that_changes_between_products(name):
    def f(a, x):
        for step in range(14):
            x = a @ x
            if step == 5:
                a.data *= 0.5
            if step == 10:
                a.data[...] = np.sort(a.data)
        return x

    a = sparse.diags_array([0.3, 0.5, -0.2], offsets=[-70, 0, 1], shape=(9000, 9000))
    check(f, a.asformat(name), sample(9000), strict=False)
    check(f, a.asformat(name), sample(9000), strict=False, device=None)


def test_what_no_rule_covers():
    a = sparse.csr_array(scattered((17, 23), bool))
    check(lambda a, x: a @ x, a, sample(23, bool), strict=False)
    check(lambda a, x: a @ x, sparse.csr_array((17, 23)), sample(23), strict=False)
    check(lambda a, x: a @ x, a, sample(22), strict=False)
    check(lambda a, x: (x * a, x + a, (a @ a.T).toarray())[1:], a, sample((17, 23)), strict=False)


@pytest.mark.parametrize("solver", ["cg", "bicgstab", "gmres"])
def test_scipys_solvers_are_fused_as_they_are(solver, device):
    def f(a, b):
        return getattr(linalg, solver)(a, b, rtol=1e-12)[0]

    a = sparse.diags_array([-1.0, 5, -1], offsets=[-1, 0, 1], shape=(9000, 9000), format="csr")
    with gn.profile() as profile:
        check(f, a, sample(9000), device=device, strict=solver != "gmres", rtol=1e-10)
    handed = [each.name for each in profile.calls if "hands it" in each.reason]
    if (solver, device) != (
        "gmres",
        "cpu",
    ):  # SciPy's products are as quick, between its small steps
        assert not any("matvec" in each for each in handed)


@pytest.mark.gpu
def test_the_matrix_goes_up_once():
    def f(a, x):
        for _ in range(12):
            x = a @ x
            x /= float(abs(x).max())
        return x

    a = uneven(50_000)[:, :708]
    with gn.profile() as profile:
        gn.fuse(f, strict=True)(a, sample(708), device="cuda")
    assert sum(each._stage_bytes["upload"] for each in profile.calls) < 3 * a.data.nbytes


@pytest.mark.parametrize("name", ["csr", "csc", "coo"])
def test_scipy_takes_only_the_first_products_of_a_loop(name):
    def f(a, x):
        for _ in range(12):
            x = a @ x / 99
        return x

    a = sparse.block_diag([uneven(5000)[:, :708]] * 99, name)
    with gn.profile() as profile:
        check(f, a, sample(a.shape[1]), strict=False, rtol=1e-13)
    assert 0 < sum("matvec" in each.name for each in profile.calls) <= 4
