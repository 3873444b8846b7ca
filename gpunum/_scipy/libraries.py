"""SciPy's functions that go to a GPU's library, if the call is on one. Those of cupyx are listed
with the arguments for which tests/test_scipy_on_gpu.py has found them to agree with SciPy."""

from __future__ import annotations

import importlib
import inspect
import time
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpunum import _core, _machine
from gpunum._core import Trace, Value
from gpunum._interop import cupy_link, fourier, libraries, report
from gpunum._interop.cupy_link import Refusal, require
from gpunum._interop.handover import hand_over
from gpunum._numpy.offers import OFFERS, SECOND_OFFERS, size_of, taker
from gpunum._options import in_force
from gpunum._trace.containers import holds_value, is_array, is_traceable
from gpunum._trace.context import lift, materialise
from gpunum._trace.kinds import READ


def _is_plain(thing: object) -> bool:
    return isinstance(thing, Value) or (is_array(thing) and is_traceable(thing))


def _transform(name: str, function: Any, /, x: object = None, *given: Any, **named: Any) -> Any:
    """SciPy's own takes it on the CPU, with the same bits on any number of threads."""
    names = ("s", "axes", "norm") if name[-1] in "2n" else ("n", "axis", "norm")
    options = dict(zip(names, given, strict=False)) | named
    is_usual = len(options) == len(given) + len(named) and options.keys() <= {
        *names,
        "workers",
        "overwrite_x",
    }
    trace = taker(size_of(x)) if is_usual and _is_plain(x) and not holds_value(options) else None
    if trace is None or not trace.has_segments:
        return NotImplemented
    a, workers = lift(x), options.pop("workers", None)
    options.pop("overwrite_x", None)
    if (
        name[-1] == "n"
        and isinstance(options.get("s"), tuple | list)
        and options.get("axes") is None
    ):
        options["axes"] = tuple(range(-len(options["s"]), 0))
    threads = max(min(in_force("cpu_threads"), a.size // fourier.ELEMENTS_PER_THREAD), 1)
    on_host = partial(function, workers=threads if workers is None else workers)
    return hand_over(trace, f"scipy.fft.{name}", on_host, (a,), options, ())


for _name in fourier.FORMS:
    OFFERS[f"scipy.fft._basic.{_name}"] = partial(_transform, _name)


Options = dict[str, tuple[object, ...] | None]


class _Listed(NamedTuple):
    module: str
    """SciPy's own, which is private."""
    names: str
    arrays: tuple[str, ...]
    """The parameters that take them."""
    dtypes: str
    """Of the first."""
    options: Options
    """The other parameters that may be given, with the values that they may have; None for any."""
    seconds: float
    """About SciPy's, for each element of the first array."""


_EDGES = ("reflect", "constant", "nearest", "mirror")
_WINDOWS: Options = {
    "size": None,
    "footprint": None,
    "mode": (*_EDGES, "wrap"),
    "cval": (0,),
    "origin": None,
}
_SPLINES: Options = {
    "order": (0, 1, 2, 3, 4, 5),
    "mode": ("constant", "mirror"),
    "cval": None,
    "prefilter": None,
}
LISTED = [
    _Listed("ndimage._filters", "median_filter", ("input",), "BHhifd", _WINDOWS, 1e-7),
    _Listed(
        "ndimage._filters", "rank_filter", ("input",), "BHhifd", _WINDOWS | {"rank": None}, 1e-7
    ),
    _Listed(
        "ndimage._filters",
        "percentile_filter",
        ("input",),
        "BHhifd",
        _WINDOWS | {"percentile": None},
        1e-7,
    ),
    _Listed(
        "ndimage._morphology",
        "binary_erosion binary_dilation binary_opening binary_closing",
        ("input",),
        "?",
        {"structure": None, "border_value": (0, 1), "origin": None},
        1e-8,
    ),
    _Listed("ndimage._morphology", "binary_fill_holes", ("input",), "?", {}, 3e-8),
    _Listed("signal._signaltools", "medfilt", ("volume",), "Bfd", {"kernel_size": None}, 1e-7),
    _Listed("ndimage._morphology", "distance_transform_edt", ("input",), "?", {}, 5e-8),
    _Listed(
        "ndimage._interpolation",
        "map_coordinates",
        ("input", "coordinates"),
        "d",
        _SPLINES | {"order": (2, 3, 4, 5)},
        1e-7,
    ),
    _Listed(
        "ndimage._interpolation",
        "shift",
        ("input",),
        "d",
        _SPLINES | {"shift": None, "order": (1, 2, 3, 4, 5)},
        1e-7,
    ),
    _Listed(
        "ndimage._interpolation",
        "spline_filter",
        ("input",),
        "d",
        {"order": (2, 3, 4, 5), "mode": ("mirror",)},
        2e-8,
    ),
    _Listed("signal._signaltools", "medfilt2d", ("input",), "Bfd", {"kernel_size": None}, 1e-7),
    _Listed(
        "signal._signaltools",
        "convolve2d correlate2d",
        ("in1", "in2"),
        "d",
        {"mode": ("full", "same", "valid"), "boundary": ("fill", "wrap", "symm")},
        3e-7,
    ),
    _Listed(
        "linalg._basic",
        "solve_triangular",
        ("a", "b"),
        "d",
        {"lower": (False, True), "trans": (0, 1, "N", "T"), "unit_diagonal": (False, True)},
        1e-9,
    ),
]


def _small(thing: Any) -> Any:
    """SciPy checks the options on arrays with few elements."""
    shape = [min(length, 4) for length in thing.shape]
    return (
        1 + np.eye(shape[-2], shape[-1]) * np.ones(shape) if thing.ndim > 1 else np.ones(shape)
    ).astype(thing.dtype)


def _on_gpu(trace: Trace, how: _Listed, function: Any, named: dict[str, Any]) -> Any:
    name, arrays = function.__name__, tuple(lift(named.pop(each)) for each in how.arrays)
    require(all(x.size and x.ndim and not x._which_part for x in arrays), "an array is empty")
    require(all(each.dtype == arrays[0].dtype for each in arrays), "the dtypes differ")
    seconds = how.seconds * arrays[0].size
    library = libraries.CUSOLVER if how.module == "linalg" else libraries.CUPY
    require(trace.goes_to_gpu(seconds, library) and cupy_link.module(), "the call is on the CPU")
    try:
        theirs = importlib.import_module(f"cupyx.scipy.{how.module.partition('.')[0]}")
    except ImportError as error:
        raise Refusal(str(error)) from error
    options = {key: materialise(x, READ) if isinstance(x, Value) else x for key, x in named.items()}
    require(not holds_value(options), "an option is computed")
    try:
        like = function(*map(_small, arrays), **options)
    except Exception as error:  # SciPy will word it for the real arrays
        _core.pass_on_interrupt(error)
        raise Refusal(str(error)) from error
    lent = trace.lend_on_gpu(arrays, seconds)
    require(lent, "its arrays must stay on the host")
    assert lent

    def work(*given: Any) -> Any:
        cupy = cupy_link.module()
        _check(name, given, options)
        masks = {
            x: cupy.asarray(options[x])
            for x in ("footprint", "structure")
            if options.get(x) is not None
        }
        found = getattr(theirs, name)(*given, **options | masks)
        require(found.dtype.kind != "f" or cupy_link.is_finite(found), "its result is not finite")
        return libraries.taken(trace, given, found, like)

    return cupy_link.call(trace.last_device, lent[0], work, lent[1])


def _check(name: str, arrays: tuple[Any, ...], options: dict[str, Any]) -> None:
    first, last = arrays[0], arrays[-1]
    require(first.dtype.kind != "f" or cupy_link.is_finite(*arrays), "an array is not finite")
    windows = [np.shape(options.get(x, ())) for x in ("footprint", "structure")]
    sizes = [np.ravel(options[x]) for x in ("size", "kernel_size") if options.get(x) is not None]
    widest = max([3, *(n for each in (*windows, *sizes) for n in each)])
    require(widest <= min(*first.shape, 15), "the window is wide")
    if name == "distance_transform_edt":
        require(first.ndim in (2, 3) and not first.all(), "there is no background")
    elif name.endswith("2d") and first is not last:
        require(all(map(int.__le__, last.shape, first.shape)), "the second array is the larger")
    elif name == "solve_triangular":
        require(first.ndim == 2 >= last.ndim and first.diagonal().all(), "the matrix is singular")


def _attempt(how: _Listed, function: Any, /, *given: Any, **keywords: Any) -> Any:
    try:
        named = dict(inspect.signature(function).bind(*given, **keywords).arguments)
    except TypeError:
        return NotImplemented
    allowed = {key: how.options.get(key, ()) for key in named.keys() - set(how.arrays)}
    is_swept = all(
        values is None or (isinstance(named[key], int | float | str) and named[key] in values)
        for key, values in allowed.items()
    ) and all(_is_plain(named[each]) for each in how.arrays)
    first = named[how.arrays[0]]
    is_wanted = is_swept and first.dtype.char in how.dtypes and _machine.has_cupy()
    trace = taker(first.size) if is_wanted else None
    if not trace or not trace.has_segments or trace.is_strict:
        return NotImplemented
    started = time.perf_counter()
    try:
        result = _on_gpu(trace, how, function, named)
    except Refusal:
        return NotImplemented
    what = f"scipy.{how.module.partition('.')[0]}.{function.__name__}"
    report.note_on_gpu(trace, what, "CuPy", time.perf_counter() - started)
    return result


def register() -> None:
    """After gpunum's own rules."""
    for how in LISTED:
        for name in (f"scipy.{how.module}.{each}" for each in how.names.split()):
            (SECOND_OFFERS if name in OFFERS else OFFERS)[name] = partial(_attempt, how)
