"""One-line programs for indexing, masks, scans, products and the small rewrites. Each names the
arrays that it takes, and must give what it gives in NumPy with nothing handed over."""

import inspect
import operator

import numpy as np
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view


def _arrays():
    rng = np.random.default_rng(5)
    x, a = rng.standard_normal(300), rng.standard_normal((12, 7))
    return {
        "x": x,
        "y": rng.random(300),
        "f": x.astype(np.float32),
        "g": np.where(x > 1.5, np.nan, np.where(x < -2, np.inf, x)),
        "a": a,
        "b": rng.standard_normal((7, 9)),
        "t": np.asfortranarray(rng.standard_normal((12, 7))),
        "c": rng.standard_normal((4, 12, 7)),
        "v": rng.standard_normal((20, 3)),
        "z": x + 1j * rng.standard_normal(300),
        "w": (a + 1j * rng.standard_normal((12, 7))).astype(np.complex64),
        "n": rng.integers(0, 40, 300),
        "u": rng.integers(0, 255, (12, 7), np.uint8),
        "i": rng.integers(-7, 7, 50),
        "j": rng.integers(0, 7, (5, 10), np.int16),
        "m": x > 0.2,
        "k": a > 0,
    }


def arguments_of(function):
    arrays = _arrays()
    return tuple(arrays[name] for name in inspect.signature(function).parameters)


put = operator.setitem


def add_through(x, key, value):
    x[key] += value


def scale_parts(z):
    z.real *= 2
    z.imag = z.real + 1
    z[::2].imag[3:] = 0


def keep_a_selection(x, m):
    chosen = x[m]
    x[:] = 0
    m[:] = True
    chosen[0] = 7
    return chosen + 1, chosen


def write_under_a_changed_mask(x, m):
    chosen = x[m] * 2
    m[:] = np.roll(m, 3)
    x[m] = chosen


def write_through_a_diagonal(a):
    np.einsum("ii->i", a[:7])[:] = 3
    return a.sum()


GATHERS = {
    "vector": lambda x, i: x[i],
    "of_computed": lambda x, n: (2 * x)[n * 7] + x,
    "rows": lambda a, i: a[i],
    "columns": lambda t, j: t[:, j],
    "two_arrays": lambda a, i, j: a[i.reshape(5, 10), j],
    "separated": lambda c, j: c[j % 4, :, j],
    "with_an_integer": lambda c, i: (c[1, :, i], c[:, -2, i], c[..., i], c[None, 2:0:-1, i, None]),
    "of_a_view": lambda c, i: c[::2, 1:, ::-1][1].T[i, 2:9:3],
    "a_list": lambda a: (a[[0, -1, 3]], a[[[0], [2]], [1, 2, 3]], a[[]], a[:, (0, 2)]),
    "bytes_by_bytes": lambda u: u.ravel()[u % 84],
    "bools": lambda m, n: m[n],
    "complex": lambda w, j: w[j, 1:],
    "by_argmin": lambda a, t: a[np.argmin(t, axis=0)],
    "take": lambda a, i: (np.take(a, i), a.take(i, 1), np.take(a, 3), np.take(a, [1], 0)),
    "take_modes": lambda a, n: (np.take(a, n, 0, mode="wrap"), np.take(a, n - 9, 1, mode="clip")),
    "take_along_axis": lambda a, u: np.take_along_axis(a, u % 7, 1),
    "searchsorted": lambda y, g: np.searchsorted(np.cumsum(y), g * 99),
    "searchsorted_ties": lambda n: [
        np.searchsorted(np.cumsum(n % 2), n, s) for s in ("left", "right")
    ],
    "digitize": lambda g: (np.digitize(g, [-1, 0, 0.5]), np.digitize(g, [2, 1, 1, -1], True)),
}
SCATTERS = {
    "last_wins": lambda x, n, y: put(x, n, y),
    "a_number": lambda a, i: put(a, i, 2.5),
    "rows": lambda t, n, y: put(t, n % 12, y[:, None] + t[0]),
    "into_a_view": lambda c, j: put(c[1:, ::-2], (0, j % 6, j), j),
    "from_itself": lambda x, n: put(x, n, x[::-1]),
    "bytes": lambda u, i: put(u, (slice(2, 5), i), i),
    "complex": lambda z, n: put(z, n, 1j * n),
    "once_for_duplicates": lambda x, n, y: add_through(x, n, y),
    "put_along_axis": lambda a, u, t: np.put_along_axis(a, u % 7, t, 1),
    "add_at": lambda x, n, y: np.add.at(x, n, y),
    "add_at_rows": lambda t, i, x: np.add.at(t, i, x[:50, None] * t[0]),
    "add_at_pairs": lambda a, j: np.subtract.at(a, (j, j[::-1]), 1.5),
    "add_at_integers": lambda u, j: np.add.at(u, j, np.uint8(200)),
    "add_at_complex": lambda z, n: np.add.at(z, n, z),
    "add_at_infinities": lambda x, n, g: np.add.at(x, n * 3, np.where(n % 4, g, -g)),
    "bincount": lambda n: (np.bincount(n), np.bincount(n, minlength=99), np.bincount(n[:0])),
    "bincount_weights": lambda n, f: np.bincount(n, f),
    "bincount_many": lambda n: np.bincount(n * 1000),
    "histogram": lambda x, f, n: (np.histogram(x), np.histogram(f, 33), np.histogram(n, 39)),
    "histogram_range": lambda g: np.histogram(np.round(g, 1), 20, (-1, 1)),
    "histogram_on_edges": lambda n, f: [
        np.histogram(x, 30, ends)
        for x, ends in [(n * 0.1, (0.3, 3.3)), (f + 1e5, None), (f.round(1), (-1.5, 1.5))]
    ],
    "histogram_edges": lambda g, y: np.histogram(g, [-1, 0, 0, 1.2], weights=y),
    "histogram_density": lambda x, m: np.histogram(x[m], 7, density=True),
}
MASKS = {
    "alone": lambda x, m: x[m],
    "two_dimensions": lambda t, k: t[k],
    "rows": lambda a, k: a[k[:, 0]],
    "columns": lambda c, k: (c[:, k], c[1, :, k[0]]),
    "none": lambda x: x[x > 99],
    "complex": lambda z, m: z[m] * 1j,
    "nonzero": lambda k, x: (np.nonzero(k), np.where(x > 1), np.flatnonzero(k), np.argwhere(k)),
    "formula": lambda x, y, m: put(x, m, np.exp(x[m]) * y[m] - 1),
    "written_twice": lambda x: put(x, x > 0, np.sqrt(x[x > 0])),
    "in_place": lambda a, k: add_through(a, k[:, 0], a[0]),
    "centred": lambda x, m: put(x, m, x[m] - x[m].mean()),
    "an_array": lambda x, m: put(x, m, np.arange(int(m.sum()))),
    "in_a_key": lambda c, k: (put(c, (0, k), 1), put(c, (slice(None), k[:, 0]), c[0, 0])),
    "another_mask": lambda x, m: put(x, m, x[m[::-1]]),
    "totals": lambda x, m: [getattr(x[m], name)() for name in ("sum", "mean", "std", "min", "max")],
    "totals_of_rows": lambda a, k: (a[k[:, 0]].mean(), a[k[:, 0]].mean(axis=0), len(a[k])),
    "totals_of_others": lambda u, k, w: (u[k].max(), u[k].sum(), np.var(w[k], ddof=1)),
    "integer_powers": lambda i: 2 ** i[i >= 0],
    "operators": lambda x, m, a, k: (-x[m] < 1 - x[m] ** 0.5, divmod(x[m], 2), a[0] + a[k[:, 0]]),
    "added_to_a_sum": lambda x, m: (x.sum() + x[m], operator.iadd(x[m] * 2, x[m])),
    "kept": keep_a_selection,
    "changed": write_under_a_changed_mask,
    "where": lambda a, k: [f(a, 1, where=k) for f in (np.sum, np.prod, np.mean, np.var, np.any)],
    "where_nan": lambda g, m: [f(g, where=m & (g != np.inf)) for f in (np.nansum, np.nanstd)],
    "initial": lambda a, k: (
        a.max(0, initial=0.5, where=k),
        a.sum(initial=2),
        a[:0].min(0, initial=3),
    ),
    "correction": lambda a: np.std(a, 0, correction=1, keepdims=True),
    "ufunc_where": lambda x, y, m: np.divide(x, y, out=y, where=m),
    "ufunc_reduce": lambda u, k: np.maximum.reduce(u, 1, initial=9, where=k),
}
SCANS = {
    "sum": lambda x, f: (np.cumsum(x), np.exp(f).cumsum()),
    "each_axis": lambda c, t: [np.cumsum(c, n) for n in range(3)] + [t.cumsum(1), t.cumsum()],
    "product": lambda a, y: (np.cumprod(a, 0), np.cumprod(y + 0.5)),
    "extremes": lambda g, u: (np.maximum.accumulate(g), np.minimum.accumulate(u, 1)),
    "integers": lambda u, m: (
        u.cumsum(0),
        u.cumprod(1, np.int8),
        m.cumsum(),
        np.logical_or.accumulate(m),
    ),
    "unsigned": lambda i: np.maximum.accumulate(i.astype(np.uint64)),
    "complex": lambda w: w.cumsum(1),
    "nan": lambda g: np.nancumsum(g[g != np.inf]),
    "empty": lambda a: a[:0].cumsum(1),
}
PRODUCTS = {
    "matrices": lambda a, b, t: (a @ b, np.dot(a.T, t), np.tanh(a @ b).sum(1)),
    "stacks": lambda c, b: (c @ b, np.dot(c, b), c[:, None] @ c.mT),
    "long": lambda x: x.reshape(3, 100) @ x.reshape(100, 3),
    "integers": lambda u, k: (u.T @ u, k.T @ k),
    "complex": lambda w, z: (w.T @ w, w @ w[0], w[:, 0] @ w, z @ z, np.vdot(z, z), np.vecdot(w, w)),
    "tensordot": lambda c, a: (
        np.tensordot(c, a),
        np.tensordot(c, a, (1, 0)),
        np.tensordot(a, a, 0),
    ),
    "einsum": lambda a, b, c: (np.einsum("ij,jk", a, b), np.einsum("...ij,ij->j...", c, a)),
    "einsum_of_one": lambda a: (
        np.einsum("ii", a[:7] * 2),
        np.einsum("ij->ji", a),
        np.einsum("ij->", a),
    ),
    "einsum_of_three": lambda a, b: np.einsum("ij,jk,lk->il", a, b, b),
    "inner": lambda a, t: (np.inner(a, t), np.vdot(a, t), np.kron(a[:2], t[0])),
}
REWRITES = {
    "at_least": lambda x: (np.atleast_1d(x[0]), np.atleast_2d(x), np.atleast_3d(x)),
    "broadcast_arrays": lambda a: np.broadcast_arrays(a[:, :1], a[0]),
    "isclose": lambda g, f: (
        np.isclose(g, f),
        np.isclose(g, g, equal_nan=True),
        np.isclose(f, 1, 0.5),
    ),
    "allclose": lambda x, f: (np.allclose(x, f), np.array_equal(x, f), np.array_equal(x, x)),
    "nan_to_num": lambda g, z: (np.nan_to_num(-g), np.nan_to_num(g * z, nan=1, posinf=2, neginf=3)),
    "gradient": lambda a, n: (np.gradient(a, 0.5), np.gradient(n, edge_order=2)),
    "gradient_uneven": lambda x, y: [np.gradient(x, np.cumsum(y), edge_order=n) for n in (1, 2)],
    "trapezoid": lambda a, x, y: (np.trapezoid(a, dx=0.1, axis=0), np.trapezoid(x, y)),
    "cross": lambda v: (np.cross(v, v[::-1]), np.cross(v.T, v[0], axisa=0, axisc=0)),
    "diag": lambda a: (np.diag(a[0]), np.diag(a[0], -2), np.diag(a * 2, 1), np.diag(a[0], 1)),
    "diagonal": lambda c, a: (
        c.diagonal(-1, 2, 1),
        np.trace(a + 1, 2),
        np.triu(c, 1),
        np.tril(a, -2),
    ),
    "fill_diagonal": lambda a, t: (np.fill_diagonal(a, 0), np.fill_diagonal(t, [1, 2, 3])),
    "written_diagonal": write_through_a_diagonal,
    "putmask": lambda x, m, y: (np.putmask(x, m, y), np.putmask(y, m, [1, 2])),
    "copyto": lambda a, t, k: (np.copyto(a, t[0], where=k), np.copyto(t, 1)),
    "windows": lambda x, a: (sliding_window_view(x * x, 5).mean(1), sliding_window_view(a, (2, 3))),
    "convolve": lambda g, f, y: [
        np.convolve(*pair, mode)
        for pair in [(g, y[:4]), (y[:5], f), (f[:6], f[:6]), (y, 1 / (y[:3] * [1, 0, 1]))]
        for mode in ("full", "same", "valid")
    ],
    "correlate": lambda x, n: [np.correlate(n, x[:4], "same"), np.correlate(x, [1, 2, 3])],
    "may_share_memory": lambda x: [np.may_share_memory(x[:9], y) for y in (x[8:], x[9:], x + 1)],
    "tolist": lambda u: (u + 1).tolist(),
    "frequencies": lambda x: (x * np.fft.fftfreq(300, 0.1), x[:4] * np.fft.rfftfreq(7)),
    "logsumexp": lambda a, g, f: [scipy.special.logsumexp(x, 0) for x in (a * 999, g[g < 9], f)],
    "logsumexp_weighted": lambda a, t: scipy.special.logsumexp(a, 1, t * (t > -1), True),
    "logsumexp_infinite": lambda g: scipy.special.logsumexp(np.stack([g, -abs(g) * np.inf]), 0),
    "shifts": lambda a: (np.fft.fftshift(a), np.fft.ifftshift(a, 1)),
    "joins": lambda a, w: (np.concatenate([a, w]), np.pad(w, 1), np.roll(w, 2, 1)),
}
COMPLEX = {
    "numbers": lambda x, f, w: (1j * x, f + 2j, w * 0.5, np.complex128(2) / w, -w == w),
    "parts": lambda z, w: (
        z.real,
        z.imag + 1,
        np.imag(w),
        np.angle(z),
        abs(w),
        w.conj(),
        z[3].real,
    ),
    "written_parts": scale_parts,
    "powers": lambda z: (z**2, z**3, z**-2, z**0, z**0.5, z**1.7, 2**z, z**z, np.power(z, 7)),
    "casts": lambda z, n: (z.astype(np.complex64), n.astype(complex), z.astype(bool)),
    "totals": lambda z, w: [f(x) for f in (np.sum, np.mean, np.std, np.prod) for x in (z, w)],
    "totals_on_axes": lambda w: (w.sum(0), w.mean(1, keepdims=True), w.var(0), w.prod(1), w.all(0)),
    "extremes": lambda w: [f(np.round(w), 0) for f in (np.min, np.max, np.argmin, np.argmax)],
    "nan": lambda g, y: [
        f(np.where(g > 9, 0, g) * 1j + y) for f in (np.nanmean, np.nanmax, np.argmin)
    ],
    "norm": lambda w: (np.linalg.norm(w), np.linalg.norm(w, 1, 0), np.average(w, 0)),
    "polyval": lambda z, x: (np.polyval([1, 2j, 3], x), np.polyval(z[:4], z)),
    "where": lambda z, m: (np.where(m, z, 0), np.full_like(z, 1j), np.diff(z), np.outer(z[:3], z)),
}
GROUPS = [GATHERS, SCATTERS, MASKS, SCANS, PRODUCTS, REWRITES, COMPLEX]
_NAMES = ["gather", "scatter", "mask", "scan", "product", "rewrite", "complex"]
CASES = {
    f"{kind}_{name}": function
    for kind, group in zip(_NAMES, GROUPS, strict=True)
    for name, function in group.items()
}
