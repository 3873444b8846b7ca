"""Every fused function, with `out=`, `dtype=`, `casting=` and `where=`, against NumPy. The suite
takes a share of the cases, and `make test-sweeps` all of them."""

import itertools
import warnings
import zlib

import numpy as np
import pytest
from calls import CALLS, FORMS, KEYWORDS, SCALARS, Out, arrays_of, positional
from odd_calls import Odd

import gpunum as gn


def filled_in(thing, arrays):
    if type(thing) is Odd:
        return thing.make(arrays)
    if type(thing) in (list, tuple):
        return type(thing)(filled_in(each, arrays) for each in thing)
    if isinstance(thing, str) and thing in SCALARS:
        return SCALARS[thing](arrays)
    return arrays.get(thing, thing) if isinstance(thing, str | Out) else thing


def perform(hidden, arrays):
    call = hidden()  # so that its lists are not taken for arrays
    function = call.function or getattr(np, call.name[3:])
    keywords = {name: filled_in(each, arrays) for name, each in call.keywords.items()}
    result = function(*filled_in(call.arguments, arrays), **keywords)
    results = result if isinstance(result, tuple | list) else [result]
    return [(x, [x is each for each in arrays.values()], layout_of(x)) for x in results]


def layout_of(thing):
    """Whether it is in C's or Fortran's order, which decides if a later `ravel` gives a view.
    Where NumPy's is in neither, any order will do."""
    if not np.ndim(thing) or not thing.size:
        return None
    steps = [step for step, length in zip(thing.strides, thing.shape, strict=True) if length > 1]
    lengths = [length for length in thing.shape if length > 1]
    packed = [np.empty(lengths, thing.dtype, order).strides for order in "CF"]
    return "".join(order for order, each in zip("CF", packed, strict=True) if each == tuple(steps))


def on_own_arrays(hidden, arrays):
    """The arrays are the function's own, and all is returned."""
    arrays = {name: x if isinstance(name, Out) else x.copy("K") for name, x in arrays.items()}
    return perform(hidden, arrays), list(arrays.values())


def outcome(function, *arguments, **keywords):
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            return error


def difference(actual, expected):
    """In words; or None."""
    if isinstance(expected, Exception) or isinstance(actual, Exception):
        kinds = [x for x in type(expected).__mro__ if x.__module__ == "builtins"]
        is_alike = isinstance(expected, Exception) and isinstance(actual, kinds[0])
        return None if is_alike else f"{actual!r:.200}, not {expected!r:.200}"
    if isinstance(expected, tuple | list):
        pairs = itertools.zip_longest(actual or [], expected)
        return next(filter(None, itertools.starmap(difference, pairs)), None)
    actual = gn.to_host(actual) if isinstance(actual, gn.DeviceArray) else actual
    if not isinstance(expected, np.ndarray | np.generic):
        return None if expected in ("", actual) else f"{actual!r}, not {expected!r}"
    forms = [(np.asarray(x).dtype, np.shape(x)) for x in (actual, expected)]
    if forms[0] != forms[1]:
        return f"{forms[0]}, not {forms[1]}"
    if expected.dtype.kind in "fc":
        scale = abs(expected[np.isfinite(expected)]).max(initial=0)
        is_close = np.allclose(actual, expected, 1e-5, 1e-6 * scale, equal_nan=True)
    else:
        is_close = np.array_equal(actual, expected)
    return None if is_close else f"{actual.ravel()[:12]}, not {expected.ravel()[:12]}"


def is_defined(call, plain):
    """A ufunc leaves junk where `where=` is false unless it has an `out`, and in that `out` if it
    raises half-way. The methods `any` and `all` take a `dtype` only by accident."""
    function = getattr(call.function, "__self__", call.function)
    is_ufunc = isinstance(function, np.ufunc) and not call.name.endswith("reduce")
    is_ufunc |= call.name.endswith(("clip", "conj", "conjugate"))
    has_out = "out" in call.keywords and getattr(function, "nout", 1) == 1
    writes = has_out or call.name == "ipow"
    return not (
        (is_ufunc and "where" in call.keywords and not has_out)
        or (writes and "negative integer powers" in str(plain))
        or (call.name in ("x.any", "x.all") and "dtype" in call.keywords)
        or "unexpected keyword" in str(plain)
    )


def can_crash(call, like, form):
    """NumPy's scans do not check the shape of their `out`."""
    out = call.keywords.get("out")
    shape = out.like(like).shape if isinstance(out, Out) else form.shape
    return out is not None and "cum" in call.name and shape != like.shape


def cases(base, share):
    """One in `share`; but of those with no more keywords, ten times as many."""
    rng = np.random.default_rng(zlib.crc32(str(base).encode()))
    are_taken = rng.random((len(FORMS), len(KEYWORDS))) * share < [1 if x else 10 for x in KEYWORDS]
    for form, taken in zip(FORMS, are_taken, strict=True):
        plain = outcome(perform, lambda: base, arrays_of(form)) if taken.any() else None
        is_sound = type(plain) is list
        like = np.asarray(plain[0][0] if is_sound and plain else np.ones(form.shape))
        like = np.ones(form.shape) if like.dtype == object else like
        if like.dtype == np.float16:  # docs/accuracy.md says that it is float32
            continue
        for extra in itertools.compress(KEYWORDS, taken):
            call = base._replace(keywords=extra | base.keywords)
            outs = [x for x in extra.values() if isinstance(x, Out)]

            def make(form=form, outs=outs, like=like):
                return arrays_of(form) | {out: out.like(like) for out in outs}

            # A call that is wrong in two ways may report either.
            if (extra and not is_sound) or can_crash(call, like, form):
                continue
            if is_defined(call, outcome(perform, lambda call=call: call, make())):
                yield from ((each, form, make) for each in (call, positional(call)) if each)


def on_arguments(call, make, function, put=lambda x: x, **keywords):
    arrays = {name: put(x) for name, x in make().items()}
    return outcome(function, lambda: call, arrays, **keywords), list(arrays.values())


def fused(call, make):
    return difference(on_arguments(call, make, gn.fuse(perform)), on_arguments(call, make, perform))


def on_its_own(call, make):
    actual = outcome(gn.fuse(on_own_arrays), lambda: call, make())
    return difference(actual, outcome(on_own_arrays, lambda: call, make()))


def on_device_arrays(call, make):
    """Nothing is handed over, so they may refuse, as long as they change nothing. Their results may
    lie in another order."""

    def put(array):
        made = gn.to_device(array, device="cpu")
        return made if array.flags.writeable else np.broadcast_to(made, made.shape)

    def packed(array):
        return np.array(array, order="K") if array.flags.writeable else array

    if call.function is None:
        return None
    actual, after = on_arguments(call, make, perform, put)
    expected, plain = on_arguments(call, make, perform, packed)
    if isinstance(actual, Exception) and (
        isinstance(actual, TypeError | AttributeError)
        or isinstance(expected, Exception)
        or "out has shape" in str(actual)
    ):
        return difference(after, list(make().values()))
    if type(actual) is type(expected) is list:
        actual, expected = ([x for x, _, _ in each] for each in (actual, expected))
    return difference((actual, after), (expected, plain))


WAYS = [fused, on_its_own, on_device_arrays]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("batch", range(4))
def test_as_in_numpy(way, batch, share):
    wrong = [
        f"{call} of {form}: {text}"
        for base in CALLS[batch::4]
        for call, form, make in cases(base, share)
        if (text := way(call, make))
    ]
    assert not wrong, "\n".join(wrong[:20])


@pytest.mark.parametrize("scan", [np.cumsum, np.nancumprod, np.maximum.accumulate])
def test_a_scan_checks_the_shape_of_its_out(scan):
    with pytest.raises(ValueError, match="out has shape"):
        gn.fuse(lambda x: scan(x, out=np.zeros((2, 3))))(np.ones(3))


def _resized(x):
    y = x * 1
    y.resize(2, 2)
    return y


def _grown(x):
    y = x * 1
    for size in (8, 16):
        y.resize(size, refcheck=False)
        y[-1] = size
    return y


def _unlocked(x):
    y = x + 1
    y.flags.writeable = False
    y.flags.writeable = True
    y += 1
    return y


def _written_in_pieces(x):
    for piece in np.split(x, 3):
        piece += 1
    return x


def _reshaped_selection(x):
    chosen = x[x > 0]
    chosen.shape = (-1, 1)
    return chosen


def _frozen(x):
    y = 2 * x
    y.flags.writeable = False
    y[0] = 1


def _assign_mean(counts, x):
    counts[0] = x.mean()


FRAMES, PIXELS = np.full((6, 50, 100), 60000, np.uint16), np.ones((50, 100), bool)
LONG = np.arange(300_000.0)
# Each once gave another answer than NumPy, without a word.
CASES = {
    "einsum to a wider out": (
        lambda frames, mask, out: np.einsum("ijk,jk->i", frames, mask, out=out),
        (FRAMES, PIXELS, np.zeros(6, np.int64)),
    ),
    "scan to a wider out": (
        lambda k, out: np.cumprod(k, out=out),
        (np.arange(1, 26), np.zeros(25)),
    ),
    "out of the wrong shape": (
        lambda x: np.concatenate([x, x], out=np.empty((3, 2 * len(x)))),
        (LONG,),
    ),
    "layout": (
        lambda a: np.einsum("ij,ij->ij", a, a).flags.f_contiguous,
        (np.ones((60, 50), order="F"),),
    ),
    "norm of nothing": (lambda x: np.linalg.norm(x[x < 0], np.inf), (LONG,)),
    "integers added to floats": (
        lambda x, i, v: np.add.at(x, i, v),
        (np.zeros(1), np.zeros(6, int), np.full(6, 1_700_000_000 * 10**9)),
    ),
    "adding what does not fit": (lambda x: np.add.at(x, [0, 0], 300), (np.zeros(2, "u1"),)),
    "an element that does not fit": (_assign_mean, (np.zeros(2, int), np.array([np.nan]))),
    "filling with NaN": (lambda i: np.full_like(i, np.nan), (np.arange(3),)),
    "same value": (lambda x: x.astype(int, casting="same_value"), (LONG,)),
    "weights that sum to zero": (lambda x: np.average(x, weights=x * 0), (LONG,)),
    "resize": (_resized, (np.ones(4),)),
    "resize twice": (_grown, (np.ones(4),)),
    "unlocking": (_unlocked, (LONG,)),
    "pieces of nothing": (_written_in_pieces, (np.ones((0, 4)),)),
    "masking a selection": (lambda x: np.ma.masked_less(x[x > 2], 5).mean(), (np.arange(9.0),)),
    "a complex out": (lambda x, o: np.prod(x, out=o), (np.full(12, 64), np.zeros((), complex))),
    "shape of a selection": (_reshaped_selection, (LONG,)),
    "read-only flag": (_frozen, (LONG,)),
    "flag of an argument": (lambda x: x.setflags(write=False), (np.ones(3),)),
}


@pytest.mark.parametrize("name", CASES)
def test_case(device, name):
    def run(function, **keywords):
        given = [each.copy("K") for each in CASES[name][1]]
        return outcome(function, *given, **keywords), given, [x.flags.writeable for x in given]

    assert difference(run(gn.fuse(CASES[name][0]), device=device), run(CASES[name][0])) is None
