"""A mask or a unit is never dropped in silence: a job refuses it, and a fused function heeds it."""

import re
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
from places import assert_identical
from pytest import importorskip as library  # noqa: PT013

import gpunum as gn

X, HIDDEN = np.array([1.0, 999, 3]), [False, True, False]
ONES = np.ones(3)
pytestmark = pytest.mark.filterwarnings("ignore:The unit of the quantity is stripped")


class Tagged(np.ndarray):
    """Of no library that gpunum could know."""


def tagged(**attributes):
    array = X.copy().view(Tagged)
    vars(array).update(attributes)
    return array


class Dataset:
    """As a netCDF variable, which turns out to be masked only when it is read."""

    def __array__(self, dtype=None, copy=None):
        return np.ma.array(X, mask=HIDDEN)


def astropy_masked():
    return library("astropy.utils.masked").Masked(X.copy(), mask=HIDDEN)


def quantity(unit="km"):
    return library("astropy.units").Quantity(X, unit)


def pint(numbers=X, unit="km"):
    return library("pint").Quantity(numbers.copy(), unit)


def nullable(dtype, middle=None):
    return library("pandas").Series([1, middle, 3], dtype=dtype)


def in_xarray(array):
    return library("xarray").DataArray(array)


WORDS = {"mask": r"drop the mask.*\.filled", "units": r"drop the units \(k.*np\.asarray"}
WORDS["NA"] = r"drop the missing values.*\.dropna"
REFUSED = {
    "np.ma": ("mask", lambda: np.ma.array(X.copy(), mask=HIDDEN)),
    "Masked": ("mask", astropy_masked),
    "MaskedColumn": ("mask", lambda: library("astropy.table").MaskedColumn(X, mask=HIDDEN)),
    "unknown mask": ("mask", lambda: tagged(mask=HIDDEN)),
    "Quantity": ("units", quantity),
    "Column": ("units", lambda: library("astropy.table").Column(X, unit="km")),
    "pint": ("units", pint),
    "unyt": ("units", lambda: library("unyt").unyt_array(X, "km")),
    "unknown units": ("units", lambda: tagged(units="km")),
    "Int64": ("NA", lambda: nullable("Int64")),
    "Float64 array": ("NA", lambda: nullable("Float64").array),
    "Series of Quantity": ("units", lambda: library("pandas").Series(quantity())),
    "xarray of Masked": ("mask", lambda: in_xarray(astropy_masked())),
    "xarray of Quantity": ("units", lambda: in_xarray(quantity())),
    "xarray of pint": ("units", lambda: in_xarray(pint())),
    "xarray of Int64": ("NA", lambda: in_xarray(nullable("Int64").array)),
    "list of rows": ("mask", lambda: [X, np.ma.array(X, mask=HIDDEN)]),
    "list of elements": ("mask", lambda: [1.0, np.ma.masked, 3.0]),
    "list of quantities": ("units", lambda: [[X, pint()]]),
    "deque": ("units", lambda: deque([tagged(unit="km")])),
}
JOBS = {
    "mean": gn.mean,
    "minmax": gn.minmax,
    "with where": lambda a: gn.sum(a, where=ONES > 0),
    "where": lambda a: gn.sum(ONES, where=a),
    "initial": lambda a: gn.max(ONES, initial=a),
    "out": lambda a: gn.sum(np.eye(3), 0, out=a),
    "out, with where": lambda a: gn.sum(np.eye(3), 0, out=a, where=ONES > 0),
    "fused out": lambda a: gn.fuse(np.negative)(ONES, out=a),
    "matvec": lambda a: gn.matvec(np.eye(3), a),
    "complex vecdot": lambda a: gn.vecdot(a, 1j * ONES),
    "coefficients": lambda a: gn.polyval(a, ONES),
    "polyval": lambda a: gn.polyval(ONES, a),
    "to_device": gn.to_device,
    "full": lambda a: gn.full((2, 3), a, float),
    "arange": gn.arange,
    "limit": lambda a: gn.integrate(np.sin, 0, a),
    "args": lambda a: gn.integrate(np.multiply, 0, 1, (a,)),
    "points": lambda a: gn.integrate(np.sin, 0, 1, points=a),
    "captured": lambda a: gn.integrate(lambda x: np.sum(x * a), 0, 1),
    "table": lambda a: gn.integrate(lambda x: np.interp(x, [0, 1, 2], a), 0, 2),
    "returned": lambda a: gn.integrate(lambda x: a if x else 0, 0, 1),
    "nd limit": lambda a: gn.integrate_nd(np.add, [(0, 1), (0, a)]),
    "nd limit's function": lambda a: gn.integrate_nd(np.add, [(0, 1), (0, lambda x: a)]),
    "nd args": lambda a: gn.integrate_nd(lambda x, y, k: k, [(0, 1)] * 2, (a,)),
    "loc": lambda a: gn.default_rng(0).normal(a),
    "scale": lambda a: gn.default_rng(0).exponential(a),
    "uniform": lambda a: gn.default_rng(0).uniform(0, a),
    "integers": lambda a: gn.default_rng(0).integers(a),
    "random out": lambda a: gn.default_rng(0).random(out=a),
}


@pytest.fixture(params=REFUSED)
def refused(request):
    kind, make = REFUSED[request.param]
    return make(), WORDS[kind]


def error_of(job, array):
    try:
        job(array)
    except TypeError as error:
        return str(error)
    return "no error"


def test_every_job_refuses(refused):
    array, words = refused
    errors = {name: error_of(job, array) for name, job in JOBS.items()}
    assert {name: text for name, text in errors.items() if not re.search(words, text)} == {}


def test_a_table_is_refused_for_one_column():
    table = nullable("Int64").to_frame().assign(other=X)
    assert re.search(WORDS["NA"], error_of(gn.sum, table))


def test_a_kernel_refuses(refused):
    array, words = refused
    kernel = gn.Module.from_source("__global__ void k(const double* x, int n) {}").kernel("k")
    for arguments in [(array, 3), (ONES, array)]:
        with pytest.raises(TypeError, match=words):
            kernel(*arguments, threads=1)


def test_a_dataset_that_reads_as_masked_is_refused():
    for name in ("mean", "polyval", "full", "points", "args", "loc", "integers"):
        assert re.search(WORDS["mask"], error_of(JOBS[name], Dataset())), name


def test_units_around_a_device_array_are_refused(device):
    with pytest.raises(TypeError, match=WORDS["units"]):
        gn.sum(pint(gn.to_device(X, device=device)))


def test_to_host_passes_a_subclass_through_and_strips_nothing():
    masked = np.ma.array(X, mask=HIDDEN)
    assert gn.to_host(masked) is masked
    with pytest.raises(TypeError, match=WORDS["mask"]):
        gn.to_host([masked])


def test_a_list_that_holds_itself():
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="dimensions"):
        gn.sum(endless)


@pytest.mark.parametrize("name", ["np.ma", "Masked", "Quantity", "pint", "unknown units"])
@pytest.mark.parametrize("knows_its_chunks", [True, False])
def test_dask_chunks_are_refused(name, knows_its_chunks):
    da = library("dask.array")
    kind, make = REFUSED[name]
    chunk = make()
    meta = chunk if knows_its_chunks else np.empty(0)
    lazy = da.ones(6, chunks=3).map_blocks(lambda _: chunk, meta=meta, name="given")
    for job in [
        gn.sum,
        lambda a: gn.polyval(ONES, a),
        lambda a: gn.matvec(da.ones((2, 6), chunks=2), a),
        lambda a: gn.integrate(np.sin, 0, a).value,
        gn.fuse(lambda a: np.roll(a, 1)),
    ]:
        with pytest.raises(TypeError, match=WORDS[kind]):
            job(lazy).compute(scheduler="synchronous")


def test_a_numpy_operand_beside_a_dask_array_is_refused():
    lazy = library("dask.array").ones(3)
    with pytest.raises(TypeError, match=WORDS["units"]):
        gn.vecdot(lazy, tagged(unit="km"))


def in_a_file(folder):
    X.tofile(folder / "x")
    return np.memmap(folder / "x", float, "r")


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "make",
    [
        in_a_file,
        lambda _: np.matrix(X),
        lambda _: tagged(name="height", mask=None, unit=None),
        lambda _: [[1, np.float32(999), np.array(3.0)]],
        lambda _: quantity(""),
        lambda _: library("astropy.table").Column(X),
        lambda _: nullable("Int64", 999),
        lambda _: library("pandas").Series(X, ["mask", "unit", "units"]),
        lambda _: library("pandas").DataFrame([X], columns=["mask", "unit", "data"]),
        lambda _: in_xarray(X).assign_attrs(units="km").assign_coords(mask=True),
    ],
)
def test_plain_numbers_are_taken(make, tmp_path):
    array = make(tmp_path)
    assert gn.sum(array) == gn.sum(array, where=ONES > 0) == 1003
    assert gn.integrate(lambda x: x, 0, array).value.ravel() == pytest.approx(X**2 / 2)
    assert_identical(gn.to_host(gn.default_rng(0).normal(array, 0)).ravel(), X)


def test_an_argument_that_is_no_array_may_have_any_attribute():
    model = SimpleNamespace(unit="km", mask=HIDDEN, slope=4)
    assert gn.integrate(lambda x, m: m.slope * x, 0, 1, (model,)).value == pytest.approx(2)
    assert_identical(gn.fuse(lambda x, m: m.slope * x)(X, model), 4 * X)


def test_an_integrand_may_use_units_and_return_a_number():
    units = library("astropy.units")
    area = gn.integrate(lambda x: (x * units.km).to_value(units.m), 0, 1).value
    assert area == pytest.approx(500)
    with pytest.raises(TypeError, match=WORDS["units"]):
        gn.integrate(lambda x: x * units.km, 0, 1)


@pytest.mark.parametrize("retrace", [True, False])
@pytest.mark.parametrize("name", ["np.ma", "Masked", "MaskedColumn", "xarray of Masked"])
def test_a_fused_function_keeps_a_mask(name, retrace):
    masked = REFUSED[name][1]()
    for function in [
        lambda x, m: x + 2 * m,
        lambda x, m: m * x,
        lambda x, m: masked - x,
        lambda x, m: np.add(x, masked),
    ]:
        found, expected = gn.fuse(function, retrace=retrace)(ONES, masked), function(ONES, masked)
        assert type(found) is type(expected)
        assert (found.data if name.startswith("x") else found).mask.tolist() == HIDDEN
        assert_identical(np.asarray(found)[::2], np.asarray(expected)[::2])


@pytest.mark.parametrize("retrace", [True, False])
@pytest.mark.parametrize("wrap", [lambda x: x, in_xarray])
@pytest.mark.parametrize("make", [quantity, lambda unit: pint(X, unit)])
def test_a_fused_function_converts_units(make, wrap, retrace):
    found = gn.fuse(lambda a, b: a + b, retrace=retrace)(wrap(make("km")), wrap(make("m")))
    assert type(found) is type(wrap(make("km")))
    assert repr(found) == repr(wrap(make("km")) + wrap(make("m")))


def test_a_fused_function_skips_what_pandas_skips():
    assert gn.fuse(lambda s: s.sum())(nullable("Int64")) == 4
    s = nullable("Float64")
    assert gn.fuse(lambda s: s**0)(s).equals(s**0)
    assert gn.fuse(lambda s: s > 2)(s).equals(s > 2)


def test_a_fused_function_keeps_a_mask_beside_labels():
    masked, series = np.ma.array(X, mask=HIDDEN), library("pandas").Series(X)
    assert gn.fuse(lambda m, s: m * s.sum())(masked, series).mask.tolist() == HIDDEN


@pytest.mark.hardware
@pytest.mark.slow
def test_a_symbol_refuses():
    symbol = gn.Module.from_source("__constant__ double c[3];").symbol("c")
    with pytest.raises(TypeError, match=WORDS["units"]):
        symbol.write(tagged(unit="km"))
    with pytest.raises(TypeError, match=WORDS["mask"]):
        symbol[:] = np.ma.array(X, mask=HIDDEN)


@pytest.mark.parametrize("unit", ["mag", "dex", "%"])
def test_units_that_can_be_called_and_arithmetic_on_a_device(unit):
    for call in (gn.mean, gn.to_device(ONES).__add__, lambda q: np.dot(gn.to_device(ONES), q)):
        with pytest.raises(TypeError, match="drop the units"):
            call(quantity(unit))
